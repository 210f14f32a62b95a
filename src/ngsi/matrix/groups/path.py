"""The model path: the best mixture for each number of clusters, from several starts."""

from __future__ import annotations

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import entr

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows, outer_rows, scatter
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.mixture import ONE_SHAPE, Partition, fit_mixture

MOST_CLUSTERS = 20
FEWEST_MEMBERS = 3
PATIENCE = 3
SHARED_STEPS, OWN_STEPS = 12, 6
"""Clusters share one shape at first, or each would fit itself to whatever it started with."""
CUT_PRICE = 0.73
"""With this share of its entropy to pay, a cut through one Gaussian gains nothing."""


class ModelPath:
    """It draws nothing at random, so the same points always give the same partitions."""

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.fits = {1: fit_mixture(cloud, np.ones((len(cloud.points), 1)), OWN_STEPS)}
        white = cloud.points @ _whitening(scatter(cloud.points))[1]
        self._trees = linkage(cloud.points, "ward"), linkage(white, "ward")
        self._tried: set[bytes] = set()

    def gain(self, size: int) -> float:
        """Of the best mixture with at most this many clusters, over a single one."""
        return max(fit.evidence for at, fit in self.fits.items() if at <= size) - self.fits[1].evidence

    def gain_of_three(self) -> float:
        """Three clusters side by side are fitted no better by two than by one."""
        for size in (2, 3):
            self._climb(size)
        return self.gain(3)

    def elbow(self) -> Partition:
        """The mixture past which clusters add little. It has two or more, if the points allow."""
        size = 1
        while size < min(MOST_CLUSTERS, max(len(self.cloud.points) // 5, 2)):
            size += 1
            self._climb(size)
            if size > PATIENCE and self.gain(size - PATIENCE) >= (1 - policy.COMPONENT_SHARE) * self.gain(
                size
            ):
                break
        self._descend(size, 2)
        price = policy.COMPONENT_SHARE * self.gain(size)
        return max(self.fits.values(), key=lambda fit: (fit.size > 1, fit.evidence - price * fit.size))

    def at(self, size: int) -> Partition:
        """The best with this many clusters, or with as many as could be kept from emptying."""
        for step in range(2 if size <= MOST_CLUSTERS else size, size + 2):
            self._climb(step)
        self._descend(size + 1, size)
        return self.fits[max(at for at in self.fits if at <= size)]

    def _climb(self, size: int) -> None:
        plain, white = (fcluster(tree, size, "maxclust") for tree in self._trees)
        self._offer(_k_means(self.cloud.points, plain))
        self._offer(white)
        if size - 1 in self.fits:
            self._offer(_split(self.cloud, self.fits[size - 1].labels))

    def _descend(self, top: int, bottom: int) -> None:
        for size in range(top, max(bottom, 1), -1):
            if size in self.fits:
                self._offer(_joined(self.fits[size]))

    def _offer(self, labels: Array) -> None:
        start = one_hot(labels)
        if (key := start.argmax(axis=0)[start.argmax(axis=1)].tobytes()) in self._tried:
            return
        self._tried.add(key)
        shared = fit_mixture(self.cloud, start, SHARED_STEPS, covariances=ONE_SHAPE)
        found = fit_mixture(self.cloud, shared.memberships, OWN_STEPS, shared.t_weights)
        known = self.fits.get(found.size)
        if len(np.unique(found.labels)) == found.size and (known is None or found.evidence > known.evidence):
            self.fits[found.size] = found


def one_hot(labels: Array) -> Array:
    return (labels[:, None] == np.unique(labels)).astype(float)


def _whitening(covariance: Array) -> tuple[Array, Array]:
    """The principal axes, the longest last, and the same scaled to give unit variance."""
    variances, axes = np.linalg.eigh(covariance)
    return axes, axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-12)


def _k_means(points: Array, labels: Array) -> Array:
    for _ in range(10):
        members = one_hot(labels)
        centres = members.T @ points / members.sum(axis=0)[:, None]
        labels, before = (points @ centres.T - 0.5 * dot_rows(centres, centres)).argmax(axis=1), labels
        if (labels == before).all():
            break
    return labels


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
