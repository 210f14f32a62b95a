"""The model path: for each number of groups, the few partitions that unlike methods propose."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import entr

from ngsi.matrix.algebra.arrays import Array, dot_rows, outer_rows, scatter
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.mixture import ONE_SHAPE, Mixture, Partition, centres_of, closeness, fit_mixture
from ngsi.matrix.groups.dip import dip

FEWEST_TRIED, MOST_CLUSTERS = 5, 20
FEWEST_MEMBERS = 3
PATIENCE, WORTH_GOING_ON = 3, 0.05
"""The path ends where so many more components have added less than this share of its gain."""
K_MEANS_STEPS, SHARED_STEPS, OWN_STEPS = 20, 9, 5
"""Clusters share one shape at first, or each would fit itself to whatever it started with."""
CUT_PRICE = 0.73
"""With this share of its entropy to pay, a cut through one Gaussian gains nothing."""


@dataclass(frozen=True)
class Groups:
    """Each group is some components of a mixture, or some centres of k-means."""

    mixture: Mixture | Array
    joins: Array
    """The group of each component."""

    def components(self, cloud: Cloud) -> Array:
        """The likeliest for each point."""
        if isinstance(self.mixture, np.ndarray):
            return closeness(cloud.points[:, : self.mixture.shape[1]], self.mixture).argmax(axis=1)
        distances = self.mixture.distances(cloud.leading(self.mixture.centres.shape[1]))
        return self.mixture.memberships(distances)[0].argmax(axis=1)

    def labels(self, cloud: Cloud) -> Array:
        return self.joins[self.components(cloud)]


class ModelPath:
    """It draws nothing at random, so the same points always give the same partitions."""

    def __init__(self, cloud: Cloud, reach: Collection[int] = ()) -> None:
        """It goes as far as further components gain anything, and also to each count in ``reach``."""
        self.cloud = cloud
        self._own = {1: fit_mixture(cloud, np.ones((len(cloud.points), 1)), OWN_STEPS)}
        self._shared: dict[int, Partition] = {}
        self._round: dict[int, Array] = {}
        self._from_round: dict[int, Mixture] = {}
        white = cloud.points @ _whitening(scatter(cloud.points))[1]
        self._trees = linkage(cloud.points, "ward"), linkage(white, "ward")
        self._tried: set[bytes] = set()
        size = 1
        while size < min(MOST_CLUSTERS, max(len(cloud.points) // 5, 2)):
            self._climb(size := size + 1)
            if size >= FEWEST_TRIED and self._gain(size - PATIENCE) >= (1 - WORTH_GOING_ON) * self._gain(
                size
            ):
                break
        for above in range(size, 2, -1):
            if above in self._own:
                self._offer(_joined(self._own[above]))
        self._likeliest = max(self._own.values(), key=lambda fit: fit.evidence)
        for count in sorted(count for count in reach if count > size):
            self._climb(count)

    def proposals(self) -> list[Groups]:
        """K-means, mixtures with one shape and with their own, and the likeliest one's components joined."""
        fits = [*self._shared.values(), *(fit for size, fit in self._own.items() if size > 1)]
        mixtures = [*(fit.mixture for fit in fits), *self._from_round.values()]
        return [
            *(Groups(centres, np.arange(len(centres))) for centres in self._round.values()),
            *(Groups(mixture, np.arange(len(mixture.centres))) for mixture in mixtures),
            *(
                Groups(self._likeliest.mixture, joins)
                for joins in _merges(self.cloud, self._likeliest.labels)
            ),
        ]

    def _gain(self, size: int) -> float:
        """Of the best mixture with at most this many clusters, over a single one."""
        fits = (*self._own.values(), *self._shared.values())
        return max(fit.evidence for fit in fits if fit.size <= size) - self._own[1].evidence

    def _climb(self, size: int) -> None:
        plain, white = (fcluster(tree, size, "maxclust") for tree in self._trees)
        grown = [_split(self.cloud, self._own[size - 1].labels)] if size - 1 in self._own else []
        tried = [_k_means(self.cloud.points, labels) for labels in (plain, *grown)]
        self._round[size] = centres = min(tried, key=lambda own: own[0])[1]
        if found := self._offer(closeness(self.cloud.points, centres).argmax(axis=1)):
            self._from_round[size] = found.mixture
        # Whitening shows a few long groups. More are lost in the noise that it raises.
        for labels in (*[white] * (size <= FEWEST_TRIED), *grown):
            self._offer(labels)

    def _offer(self, labels: Array) -> Partition | None:
        if not self._is_new(labels):
            return None
        shared = fit_mixture(self.cloud, one_hot(labels), SHARED_STEPS, covariances=ONE_SHAPE)
        if partition_key(shared.labels) != partition_key(labels) and not self._is_new(shared.labels):
            return None
        own = fit_mixture(self.cloud, shared.memberships, OWN_STEPS, shared.t_weights)
        for fit, best in ((shared, self._shared), (own, self._own)):
            known = best.get(fit.size)
            if len(np.unique(fit.labels)) == fit.size > 1 and (
                known is None or fit.evidence > known.evidence
            ):
                best[fit.size] = fit
        return own

    def _is_new(self, labels: Array) -> bool:
        is_new = (key := partition_key(labels)) not in self._tried
        self._tried.add(key)
        return is_new


def partition_key(labels: Array) -> bytes:
    """The same for any numbering of the same groups."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return bytes(first[inverse].tobytes())


def one_hot(labels: Array) -> Array:
    return (labels[:, None] == np.unique(labels)).astype(float)


def _whitening(covariance: Array) -> tuple[Array, Array]:
    """The principal axes, the longest last, and the same scaled to give unit variance."""
    variances, axes = np.linalg.eigh(covariance)
    return axes, axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-12)


def _k_means(points: Array, labels: Array) -> tuple[float, Array]:
    """The sum of squares that it leaves, and its centres."""
    for _ in range(K_MEANS_STEPS):
        centres = centres_of(points, one_hot(labels))
        labels, before = closeness(points, centres).argmax(axis=1), labels
        if (labels == before).all():
            break
    return float(((points - centres[labels]) ** 2).sum()), centres


def _split(cloud: Cloud, labels: Array) -> Array:
    """With the cluster that gains most by it cut in two."""
    cuts = [_best_cut(cloud.points[labels == cluster], cloud.rounding) for cluster in range(labels.max() + 1)]
    chosen = int(np.argmax([gain for gain, _ in cuts]))
    split = labels.copy()
    split[np.flatnonzero(labels == chosen)[cuts[chosen][1]]] = len(cuts)
    return split


def _best_cut(points: Array, rounding: Array) -> tuple[float, Array]:
    """The gain of a cut across one line, and the points beyond it.

    Long parallel clusters part along no principal axis, so the flattest and most skewed lines are tried too.
    """
    count, size = points.shape
    if count < 2 * FEWEST_MEMBERS:
        return -np.inf, np.zeros(count, bool)
    points = points - points.mean(axis=0)
    axes, whiten = _whitening(scatter(points) + rounding)
    lines = np.column_stack([axes[:, -3:], np.eye(size)])
    if count > 5 * size:
        white = points @ whiten
        lengths = dot_rows(white, white)
        weights = lengths * np.minimum(1, 2 * size / (lengths + 1e-9)) ** 2
        flattest = np.linalg.eigh((white.T * weights) @ white)[1][:, :2]
        lines = np.column_stack([lines, whiten @ flattest, whiten @ white.T @ weights])
    places = points @ lines
    ordered, below = np.sort(places, axis=0), np.arange(FEWEST_MEMBERS, count - FEWEST_MEMBERS + 1)
    between = ordered.cumsum(axis=0)[below - 1] ** 2 / (below * (count - below))[:, None]
    total = (places**2).mean(axis=0) + (rounding @ lines * lines).sum(axis=0) + 1e-12
    price = CUT_PRICE * (entr(below / count) + entr(1 - below / count))
    gains = -0.5 * np.log(np.maximum(1 - between / total, 1e-3)) - price[:, None]
    at, line = np.unravel_index(gains.argmax(), gains.shape)
    return float(count * gains[at, line]), places[:, line] > ordered[below[at] - 1, line]


def _joined(partition: Partition) -> Array:
    """Its labels, with the two clusters joined that lose least by it."""
    counts, centres = partition.memberships.sum(axis=0), partition.mixture.centres
    shapes, (first, second) = np.linalg.inv(partition.mixture.precisions), np.triu_indices(len(counts), 1)
    both = counts[first] + counts[second]
    share = (counts[first] / both)[:, None, None]
    offsets = outer_rows(centres[first] - centres[second])
    joined = share * shapes[first] + (1 - share) * (shapes[second] + share * offsets)
    own = counts * (np.linalg.slogdet(shapes)[1] - 2 * np.log(counts))
    pair = (both * (np.linalg.slogdet(joined)[1] - 2 * np.log(both)) - own[first] - own[second]).argmin()
    return np.where(partition.labels == second[pair], first[pair], partition.labels)


def _merges(cloud: Cloud, labels: Array) -> Iterator[Array]:
    """The group of each cluster, as the two groups with the shallowest dip are joined, time after time."""
    groups: list[tuple[int, ...]] = [(cluster,) for cluster in range(labels.max() + 1)]

    @cache
    def density(pair: tuple[tuple[int, ...], ...]) -> float:
        return dip(cloud, *((labels[:, None] == group).any(axis=1) for group in pair)).density

    while len(groups) > 2:
        first, second = max(combinations(groups, 2), key=density)
        groups = [*(group for group in groups if group not in (first, second)), first + second]
        yield np.repeat(np.arange(len(groups)), list(map(len, groups)))[np.argsort(np.concatenate(groups))]
