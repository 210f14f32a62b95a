"""How many clusters some points hold, and which point is in which."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, evenly, square_root
from ngsi.matrix.algebra.batch import renumbered
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.mixture import Partition, centres_of, closeness, fit_mixture
from ngsi.matrix.starts.residual import Residual

TREE_POINTS = 700
"""Ward's tree is quadratic, so it is built on at most this many points."""
FIRST_COUNTS = [round(2 * 1.6**step) for step in range(14)]
TRIAL_STEPS, FINAL_STEPS, K_MEANS_STEPS = 2, 8, 30
CLOSE = 5.0
"""In nats."""
NEARLY_ROUND = 2.5
"""Noise whose variances differ by less than this factor gives much the same tree as round noise."""


def ward_cut(tree: Array, count: int) -> Array:
    """The memberships of so many clusters, by pointer jumping. SciPy's cuts take longer than their EM."""
    leaves = len(tree) + 1
    top, merges = np.arange(2 * leaves - 1), tree[: max(leaves - count, 0), :2].astype(int)
    top[merges] = (leaves + np.arange(len(merges)))[:, None]
    for _ in range(leaves.bit_length()):
        top = top[top]
    return np.eye(count).take(renumbered(top[:leaves]), axis=0)


def find_clusters(points: Array, residual: Residual, size: int | None) -> tuple[Array, bool]:
    """Memberships for points with unit noise, and whether they beat a single cluster.

    Cuts of Ward's tree are refined by EM and compared by BIC.
    """
    if len(points) < 2:
        return np.ones((len(points), 1)), False
    cloud = Cloud.exact(points - points.mean(axis=0))
    single = fit_mixture(cloud, np.ones((len(points), 1)), 1, covariances=residual).evidence

    def merit(found: Partition) -> float:
        gain = found.evidence - single
        return (
            gain * float(np.exp(-policy.PARSIMONY * max(found.size - policy.FEW_CLUSTERS, 0)))
            if gain > 0
            else gain
        )

    best = _best_cut(cloud, cloud.points, residual, size, merit)
    if residual.full and np.linalg.cond(best.mixture.precisions[0]) > NEARLY_ROUND:
        # Distances mean most in the metric of the noise within clusters, which is only now known.
        white = cloud.points @ square_root(best.mixture.precisions[0])
        best = max(best, _best_cut(cloud, white, residual, size, merit), key=merit)
    return best.memberships, best.size > 1 and best.evidence > single


def _best_cut(
    cloud: Cloud, metric: Array, residual: Residual, size: int | None, merit: Callable[[Partition], float]
) -> Partition:
    some = evenly(len(metric), max(TREE_POINTS, size or 0))
    tree = linkage(pdist(metric[some]), "ward")
    most = min(len(some), size or max(2, len(some) // 2))

    def from_cut(count: int, steps: int) -> Partition:
        memberships = np.zeros((len(metric), count))
        memberships[some] = ward_cut(tree, count)
        return fit_mixture(cloud, memberships, steps, covariances=residual, prune=size is None)

    if size is not None:
        return from_cut(most, 2 * TRIAL_STEPS)
    tried: dict[int, Partition] = {}

    @cache
    def attempt(count: int) -> float:
        tried[count] = from_cut(count, TRIAL_STEPS)
        return merit(tried[count])

    best = 2
    for step, count in enumerate([*(count for count in FIRST_COUNTS if count < most), most]):
        if attempt(count) > attempt(best):
            best = count
        elif step > 3:
            break
    stride = max(1, round(best / 4))
    while stride:
        near = [count for count in (best - stride, best + stride) if 2 <= count <= most]
        moved = max([best, *near], key=attempt)
        stride, best = (stride if moved != best else stride // 2), moved
    # Overlapping clusters settle slowly, so a close second may yet overtake.
    close = [count for count in tried if attempt(count) >= attempt(best) - CLOSE]
    hopeful = (tried[count].memberships for count in sorted(close, key=attempt)[-2:])
    return max(
        (fit_mixture(cloud, own, FINAL_STEPS, covariances=residual, prune=True) for own in hopeful), key=merit
    )


def filled_labels(points: Array, labels: Array, size: int) -> Array:
    """K-means from these labels, with ``size`` clusters in use as far as there are distinct points."""
    labels = _halved(points, labels, size)
    for _ in range(K_MEANS_STEPS):
        nearest = closeness(points, centres_of(points, np.eye(labels.max() + 1)[labels])).argmax(axis=1)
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
