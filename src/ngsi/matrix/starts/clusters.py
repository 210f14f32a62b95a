"""How many clusters some points hold, and which point is in which."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, evenly, square_root
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.mixture import Partition, centres_of, closeness, fit_mixture
from ngsi.matrix.starts.residual import Residual

TREE_POINTS = 700
"""Ward's tree is quadratic, so it is built on at most this many points."""
K_MEANS_STEPS = 30


def ward_cut(tree: Array, count: int) -> Array:
    """The memberships of so many clusters, by pointer jumping. SciPy's cuts take longer than their EM."""
    leaves = len(tree) + 1
    top, merges = np.arange(2 * leaves - 1), tree[: max(leaves - count, 0), :2].astype(int)
    top[merges] = (leaves + np.arange(len(merges)))[:, None]
    for _ in range(leaves.bit_length()):
        top = top[top]
    return np.eye(count)[np.unique(top[:leaves], return_inverse=True)[1]]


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
    if residual.full:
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
    tried: dict[int, Partition] = {}

    def attempt(count: int) -> float:
        if count not in tried:
            memberships = np.zeros((len(metric), count))
            memberships[some] = ward_cut(tree, count)
            tried[count] = fit_mixture(cloud, memberships, 4, covariances=residual, prune=size is None)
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
    return fit_mixture(cloud, tried[best].memberships, 6, covariances=residual, prune=True)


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
