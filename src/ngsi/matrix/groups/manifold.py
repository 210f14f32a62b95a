"""Thin manifolds bent through many dimensions, as a network's activations and noiseless curves are."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows

FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 5, 20
"""The most must span the widest gap that chance leaves between points on a line."""


def pieces_of_a_manifold(points: Array, memberships: Array, rank: int) -> Array | None:
    """The unbroken piece that each group lies on, or None if the points form no thin, bent manifold.

    Some straight line shows a dip between any two parts of such a manifold. So two parts are joined if many
    of their points are each other's near neighbours.
    """
    points, first = np.unique(points, axis=0, return_index=True)
    labels, size = memberships[first].argmax(axis=1), memberships.shape[1]
    # With as many neighbours as its group has members, a point would have to reach across any gap.
    others = np.bincount(labels) - 1
    count = min(MOST_NEIGHBOURS, int(np.median(others)))
    if count < FEWEST_NEIGHBOURS:
        return None
    distances, nearest = _neighbours(points, count)
    dimensions = _dimensions(distances)
    if not dimensions < min(policy.MANIFOLD_DIMENSIONS, rank / 2):
        return None
    reach = distances[np.arange(len(points)), np.clip(others[labels], 1, count) - 1]
    mutual = distances <= np.minimum(reach[:, None], reach[nearest])
    here, there = np.broadcast_arrays(labels[:, None], labels[nearest])
    pairs = np.zeros((size, size))
    np.add.at(pairs, (here[mutual], there[mutual]), 1)
    # A group that wins no point goes with the one that shares most of its members.
    for group in np.setdiff1d(np.arange(size), labels):
        pairs[group, np.bincount(labels, memberships[first, group]).argmax()] = np.inf
    needed = count * (policy.PAIRS_ACROSS_A_LINE if dimensions < 1.5 else policy.PAIRS_ACROSS_A_MANIFOLD)
    return np.asarray(connected_components(pairs >= needed, directed=False)[1])


def _dimensions(distances: Array) -> float:
    """Those in which points with such neighbours lie."""
    if distances.shape[1] == MOST_NEIGHBOURS:
        # Noise adds alike to every squared distance and hides a thick line, but not from their differences.
        near, middle, far = (distances[:, MOST_NEIGHBOURS // share - 1] ** 2 for share in (4, 2, 1))
        if np.mean(far - middle > policy.LINE_GROWTH * (middle - near)) > 0.5:
            return 1.0
    closest = distances[:, :FEWEST_NEIGHBOURS]
    return float(1 / np.log(closest[:, -1:] / closest[:, :-1]).mean())  # Levina and Bickel (2004)


def _neighbours(points: Array, count: int) -> tuple[Array, Array]:
    """The distances and indices of each point's nearest others. In many dimensions a tree is no quicker."""
    centred = points - points.mean(axis=0)
    lengths = dot_rows(centred, centred)
    squares = np.maximum(lengths[:, None] + lengths - 2 * centred @ centred.T, 1e-12 * lengths.mean())
    np.fill_diagonal(squares, np.inf)
    nearest = np.argpartition(squares, np.arange(count), axis=1)[:, :count]
    return np.sqrt(np.take_along_axis(squares, nearest, axis=1)), nearest
