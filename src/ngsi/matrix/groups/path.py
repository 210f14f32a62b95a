"""The model path: for each number of groups, the few partitions that unlike methods propose."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, outer_rows
from ngsi.matrix.algebra.batch import Batch, renumbered
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.mixture import ONE_SHAPE, Mixture, Partition, centres_of, closeness, fit_mixture
from ngsi.matrix.groups.cuts import Cutter
from ngsi.matrix.groups.dip import dips, spanning_trees
from ngsi.matrix.starts.clusters import ward_cut

FEWEST_TRIED, FEW_CLUSTERS, MOST_CLUSTERS = 5, 16, 40
"""Past a few, fewer starts are tried, and only the counts around the likeliest are proposed."""
PATIENCE, WORTH_GOING_ON = 3, 0.05
"""The path ends where so many more components have added less than this share of its gain."""
TREE_POINTS = 400
K_MEANS_STEPS, SHARED_STEPS, OWN_STEPS = 10, 4, 2
"""Clusters share one shape at first, or each would fit itself to whatever it started with."""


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


class _Round(NamedTuple):
    """A fit of k-means."""

    explained: float
    centres: Array
    labels: Array


class ModelPath:
    """It draws nothing at random, so the same points always give the same partitions.

    Each count starts from Ward's tree and from a divisive one, so that many can be fitted in one batch.
    """

    def __init__(self, cloud: Cloud, reach: Collection[int] = ()) -> None:
        """It goes as far as further components gain anything, and also to each count in ``reach``."""
        count = len(cloud.points)
        self.cloud, self._cutter = cloud, Cutter(cloud)
        self._own = {1: fit_mixture(cloud, np.ones((count, 1)), SHARED_STEPS + OWN_STEPS)}
        self._shared: dict[int, Partition] = {}
        self._round: dict[int, _Round] = {}
        self._from_round: dict[int, Partition] = {}
        self._tried: set[bytes] = set()
        self._leaves = evenly(count, max([TREE_POINTS, *reach]))
        self._tree, self._divided = linkage(pdist(cloud.points[self._leaves]), "ward"), [np.zeros(count, int)]
        size, most = 1, min(MOST_CLUSTERS, max(count // 5, 2))
        while size < most and not self._end(size):
            goal = min(max(size + PATIENCE, size + size // 3, FEWEST_TRIED + 1), most)
            self._climb(range(size + 1, goal + 1))
            size = goal
        self._refine(end := self._end(size) or size)
        peak = self._likeliest(size).size
        self._merged = self._likeliest(end := max(end, peak + 1) if peak < size - 1 else end)
        hopeful = range(self._merged.size - PATIENCE, self._merged.size + PATIENCE)
        self._counts = {*(own for own in range(2, end + 1) if own <= FEW_CLUSTERS or own in hopeful), *reach}
        if beyond := sorted(own for own in reach if own > size):
            self._climb(beyond)

    def proposals(self) -> list[tuple[Groups, Array]]:
        """K-means, mixtures with one shape and with their own, and the likeliest one's components joined.

        Each comes with its labels of the points, and has at least two groups, none of them empty.
        """
        fits, merged = (*self._shared.values(), *self._own.values(), *self._from_round.values()), self._merged
        found = [
            *((Groups(own.centres, np.arange(len(own.centres))), own.labels) for own in self._round.values()),
            *((Groups(fit.mixture, np.arange(fit.size)), fit.labels) for fit in fits),
            *((Groups(merged.mixture, joins), joins[merged.labels]) for joins in _merges(self.cloud, merged)),
        ]
        return [
            (groups, labels)
            for groups, labels in found
            if (count := groups.joins.max() + 1) in self._counts and _fills(labels, count)
        ]

    def _likeliest(self, most: int) -> Partition:
        return max((fit for fit in self._own.values() if fit.size <= most), key=lambda fit: fit.evidence)

    def _end(self, size: int) -> int | None:
        """The count at which the path could have stopped, if it has gone far enough to show one."""
        evidences = np.full(size + 1, -np.inf)
        for fit in (*self._own.values(), *self._shared.values()):
            evidences[fit.size] = max(evidences[fit.size], fit.evidence)
        gains = evidences - evidences[1]
        # Among many clusters, each is a small part of the gain.
        little = WORTH_GOING_ON * np.minimum(1, FEW_CLUSTERS / np.arange(1, size + 2)) ** 2
        end = max(int(np.argmax(gains >= (1 - little) * gains.max())) + PATIENCE, FEWEST_TRIED)
        return end if end <= size else None

    def _climb(self, sizes: Sequence[int]) -> None:
        while len(self._divided) < min(sizes[-1], MOST_CLUSTERS):
            self._divided.append(self._cutter.split(self._divided[-1]))
        divided = [self._divided[size - 1] for size in sizes if size <= MOST_CLUSTERS]
        tried = _k_means(self.cloud.points, [*map(self._ward, sizes), *divided])
        rounds = [max(tried[at :: len(sizes)], key=lambda own: own.explained) for at in range(len(sizes))]
        self._round.update(zip(sizes, rounds, strict=True))
        self._offer([own.labels for own in rounds], (own for own in divided if own.max() < FEW_CLUSTERS))

    def _ward(self, size: int) -> Array:
        points, members = self.cloud.points, ward_cut(self._tree, min(size, len(self._leaves)))
        if len(members) == len(points):
            return members.argmax(axis=1)
        return renumbered(closeness(points, centres_of(points[self._leaves], members)).argmax(axis=1))

    def _refine(self, end: int) -> None:
        """Around the likeliest count, the fits with a cluster more or fewer are further starts."""
        best = self._likeliest(end).size
        near = {size - best: fit for size, fit in self._own.items() if size <= end}
        splits = [self._cutter.split(near[x].labels) for x in (-1, 0, 1) if x in near and 1 < best + x < end]
        self._offer([], [*splits, *(_joined(near[x]) for x in (0, 1, 2) if x in near and best + x > 2)])

    def _offer(self, rounds: Iterable[Array], others: Iterable[Array]) -> None:
        """All get one shape. Those from k-means and the best of each size then get their own."""
        starts = [renumbered(labels) for labels in rounds if self._is_new(labels)]
        from_round = len(starts)
        if not (starts := starts + [renumbered(labels) for labels in others if self._is_new(labels)]):
            return
        batch = Batch.of(starts)
        shared = fit_mixture(
            self.cloud, batch.members(starts), SHARED_STEPS, covariances=ONE_SHAPE, batch=batch
        )
        fresh = {
            at: fit
            for at, fit in enumerate(shared.each())
            if np.array_equal(fit.labels, starts[at]) or self._is_new(fit.labels)
        }
        for fit in fresh.values():
            _keep_if_best(self._shared, fit)
        if not (
            kept := [at for at, fit in fresh.items() if at < from_round or self._shared.get(fit.size) is fit]
        ):
            return
        assert shared.t_weights is not None
        components = np.isin(batch.owners, kept)
        memberships, t_weights = (own.T[components].T for own in (shared.memberships, shared.t_weights))
        own = fit_mixture(self.cloud, memberships, OWN_STEPS, t_weights, batch=Batch(batch.sizes[kept]))
        for at, fit in zip(kept, own.each(), strict=True):
            _keep_if_best(self._own, fit)
            if at < from_round:
                self._from_round[fit.size] = fit

    def _is_new(self, labels: Array) -> bool:
        is_new = (key := partition_key(labels)) not in self._tried
        self._tried.add(key)
        return is_new


def _fills(labels: Array, count: int) -> bool:
    return bool(np.count_nonzero(np.bincount(labels)) == count > 1)


def _keep_if_best(best: dict[int, Partition], fit: Partition) -> None:
    if _fills(fit.labels, fit.size) and fit.evidence > best.setdefault(fit.size, fit).evidence:
        best[fit.size] = fit


def partition_key(labels: Array) -> bytes:
    """The same for any numbering of the same groups."""
    first = np.full(labels.max() + 1, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return bytes(first[labels].tobytes())


def one_hot(labels: Array) -> Array:
    return (labels[:, None] == np.unique(labels)).astype(float)


def _k_means(points: Array, starts: Sequence[Array]) -> list[_Round]:
    """From each of these labellings, in one batch."""
    batch, padded = Batch.of(starts), np.column_stack([points, np.ones(len(points), points.dtype)])
    sums = batch.members(starts).T @ padded
    for _ in range(K_MEANS_STEPS):
        centres = sums[:, :-1] / np.maximum(sums[:, -1:], 1e-9)
        near = np.column_stack([centres, -0.5 * dot_rows(centres, centres)]) @ padded.T
        nearest = batch.most(near)
        sums, before = (near == nearest[batch.owners]).astype(points.dtype) @ padded, sums
        if np.array_equal(sums, before):
            break
    explained, each = nearest.sum(axis=1, dtype=float), (centres[own] for own in batch.slices)
    return list(map(_Round, explained, each, batch.labels(near.T)))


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


def _merges(cloud: Cloud, partition: Partition) -> Iterator[Array]:
    """The group of each cluster, as neighbours are joined across ever deeper dips."""
    if partition.size < 3:
        return
    joins, (edges, gaps, _) = np.arange(partition.size), spanning_trees(partition.mixture)
    densities = dips(cloud, *(partition.labels == edges[:, :, None])).densities
    for first, second in edges.T[np.lexsort([gaps, -densities])][:-1]:
        yield (joins := renumbered(np.where(joins == joins[first], joins[second], joins)))
