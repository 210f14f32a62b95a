"""How many clusters some points hold, and which point is in which."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, normalise
from ngsi.matrix.starts.residual import Residual

TREE_POINTS = 700
"""Ward's tree is quadratic, so it is built on at most this many points."""
K_MEANS_STEPS = 30


@dataclass(frozen=True)
class Clustering:
    memberships: Array
    evidence: float
    whitening: Array

    @property
    def size(self) -> int:
        return int(self.memberships.shape[1])


def find_clusters(points: Array, residual: Residual, size: int | None) -> tuple[Array, bool]:
    """Memberships for points with unit noise, and whether they beat a single cluster.

    Cuts of Ward's tree are refined by EM and compared by BIC.
    """
    if len(points) < 2:
        return np.ones((len(points), 1)), False
    points = points - points.mean(axis=0)
    single = _refine(points, np.ones((len(points), 1)), residual, 1).evidence

    def merit(found: Clustering) -> float:
        gain = found.evidence - single
        return (
            gain * float(np.exp(-policy.PARSIMONY * max(found.size - policy.FEW_CLUSTERS, 0)))
            if gain > 0
            else gain
        )

    best = _best_cut(points, points, residual, size, merit)
    if residual.full:
        # Distances mean most in the metric of the noise within clusters, which is only now known.
        best = max(best, _best_cut(points, points @ best.whitening, residual, size, merit), key=merit)
    return best.memberships, best.size > 1 and best.evidence > single


def _best_cut(
    points: Array, metric: Array, residual: Residual, size: int | None, merit: Callable[[Clustering], float]
) -> Clustering:
    some = evenly(len(points), max(TREE_POINTS, size or 0))
    tree = linkage(pdist(metric[some]), "ward")
    most = min(len(some), size or max(2, len(some) // 2))
    ancestors = _Ancestors(tree)
    tried: dict[int, Clustering] = {}

    def attempt(count: int) -> float:
        if count not in tried:
            memberships = np.zeros((len(points), count))
            memberships[some, ancestors.labels(count)] = 1
            tried[count] = _refine(points, memberships, residual, 4, prune=size is None)
        return merit(tried[count])

    if size is not None:
        attempt(most)
        return tried[most]
    coarse = [count for count in np.unique(np.round(2 * 1.6 ** np.arange(14)).astype(int)) if count < most]
    best = 2
    for step, count in enumerate([*coarse, most]):
        if attempt(count) > attempt(best):
            best = count
        elif count > 2.2 * best and step > 3:
            break
    stride = max(1, round(best / 4))
    while stride:
        near = [count for count in (best - stride, best + stride) if 2 <= count <= most]
        moved = max([best, *near], key=attempt)
        stride, best = (stride if moved != best else stride // 2), moved
    return _refine(points, tried[best].memberships, residual, 6, prune=True)


def filled_labels(points: Array, labels: Array, size: int) -> Array:
    """K-means from these labels, with ``size`` clusters in use as far as there are distinct points."""
    labels = _halved(points, labels, size)
    for _ in range(K_MEANS_STEPS):
        members = np.eye(labels.max() + 1)[labels]
        centres = members.T @ points / members.sum(axis=0)[:, None]
        nearest = (points @ centres.T - 0.5 * dot_rows(centres, centres)).argmax(axis=1)
        if (nearest == labels).all():
            break
        labels = _halved(points, nearest, size)
    return labels


def _halved(points: Array, labels: Array, size: int) -> Array:
    """With the most spread clusters cut in two until there are so many, or only equal points share one."""
    labels, rounding = np.unique(labels, return_inverse=True)[1], 1e-24 * np.sum(points**2)

    def offsets(cluster: int) -> Array:
        own = points[labels == cluster]
        own = own - own[0]
        return np.asarray(own - own.mean(axis=0))

    scatters = [np.sum(offsets(cluster) ** 2) for cluster in range(labels.max() + 1)]
    while len(scatters) < size and max(scatters) > rounding:
        widest, new = int(np.argmax(scatters)), len(scatters)
        own = offsets(widest)
        labels[np.flatnonzero(labels == widest)[own @ np.linalg.svd(own, full_matrices=False)[2][0] > 0]] = (
            new
        )
        scatters[widest] = np.sum(offsets(widest) ** 2)
        scatters.append(np.sum(offsets(new) ** 2))
    return labels


class _Ancestors:
    """Cuts a linkage tree by pointer jumping, which is far quicker than scipy's ``cut_tree``."""

    def __init__(self, tree: Array) -> None:
        self.leaves = len(tree) + 1
        self.parents = np.arange(2 * self.leaves - 1)
        self.parents[tree[:, :2].astype(int)] = (self.leaves + np.arange(len(tree)))[:, None]

    def labels(self, count: int) -> Array:
        top = np.where(self.parents < 2 * self.leaves - count, self.parents, np.arange(len(self.parents)))
        for _ in range(self.leaves.bit_length()):
            top = top[top]
        return np.unique(top[: self.leaves], return_inverse=True)[1]


def _refine(
    points: Array, memberships: Array, residual: Residual, steps: int, prune: bool = False
) -> Clustering:
    used = points[memberships.any(axis=1)]
    total = used.T @ used
    for _ in range(steps):
        counts = memberships.sum(axis=0)
        if prune and counts.min() < 0.5 and (counts >= 0.5).sum() >= 2:
            memberships, counts = memberships[:, counts >= 0.5], counts[counts >= 0.5]
        counts = counts + 1e-9
        sums = memberships.T @ points
        centres = sums / counts[:, None]
        freedom = max(counts.sum() - len(counts), 1)
        whitening, log_scale = residual.whitening((total - centres.T @ sums) / freedom)
        white, centres = points @ whitening, centres @ whitening
        memberships, log_total = normalise(
            white @ centres.T + (np.log(counts / counts.sum()) - 0.5 * dot_rows(centres, centres))
        )
        if len(used) < len(points):
            used, total = points, points.T @ points
    fit = log_total.sum() - 0.5 * (white**2).sum() + len(points) * log_scale
    cost = residual.cost(centres, counts, np.full(len(counts), 1 / len(counts)))
    cost += 0.5 * len(counts) * np.log(len(points))
    return Clustering(memberships, float(fit - cost), whitening)
