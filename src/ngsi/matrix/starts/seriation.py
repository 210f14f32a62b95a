"""First guesses of the order in which some points lie along a curve."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, pdist

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, normalise
from ngsi.matrix.algebra.mixture import centres_of
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.starts.clusters import ward_cut

SAME_ORDER = 0.98
"""Two orders that correlate more are one."""
TREE_POINTS = 400


def lengths_along(path: Array) -> Array:
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))]


def first_orders(cells: Cells) -> Iterator[Array]:
    """First guesses of how far along each point lies.

    One stray point cuts a corner in a graph of neighbours, so the paths run through the centres of clusters.
    """
    points = cells.centred()
    yield points @ np.linalg.svd(points, full_matrices=False)[2][0]
    known = np.broadcast_to(cells.row_sums(np.ones(cells.shape[1])), len(points))
    some = points[known >= np.quantile(known, 0.4)]
    if len(some := some[evenly(len(some), TREE_POINTS)]) < 12:
        return
    tree = linkage(pdist(some), "ward")
    for count in (max(4, round(0.5 * len(some) ** 0.5)), round(1.6 * len(some) ** 0.5)):
        memberships = ward_cut(tree, count)
        # A stray row or two would draw the path to themselves.
        centres = centres_of(some, memberships[:, memberships.sum(axis=0) >= 0.2 * len(some) / count])
        if len(centres) < 3:
            continue
        squares = cdist(points, centres, "sqeuclidean")
        shares = normalise(-squares / (np.median(np.partition(squares, 1)[:, 1]) + 1e-100))[0]
        spectral = _fiedler_vector(shares.T @ shares)
        path = centres[_shortened(np.argsort(spectral), cdist(centres, centres))]
        yield _projected(points, path)
        if count > len(some) ** 0.5:
            yield shares @ spectral


def _fiedler_vector(links: Array) -> Array:
    """The slowest mode of a random walk. A trace of a link between any two nodes keeps the graph whole."""
    links = links + 1e-6 * links.mean()
    roots = np.sqrt(links.sum(axis=1))
    return np.asarray(np.linalg.eigh(links / np.outer(roots, roots))[1][:, -2] / roots)


def _shortened(order: Array, distances: Array) -> Array:
    """An open path, with stretches reversed for as long as that shortens it (2-opt)."""
    # A node at no distance from any other closes the path, so that its ends can change too.
    distances, tour = np.pad(distances, (0, 1)), np.r_[len(order), order]
    for _ in range(4 * len(order)):
        after = np.roll(tour, -1)
        steps = distances[tour, after]
        gains = steps[:, None] + steps - distances[np.ix_(tour, tour)] - distances[np.ix_(after, after)]
        first, last = np.unravel_index(np.triu(gains, 1).argmax(), gains.shape)
        if first >= last or gains[first, last] <= 1e-9 * steps.max():
            break
        tour[first + 1 : last + 1] = tour[last:first:-1]
    return tour[1:]


def _projected(points: Array, path: Array) -> Array:
    """How far along a broken line each point's nearest place lies. Its ends run on."""
    steps, lengths = np.diff(path, axis=0), lengths_along(path)
    squares = dot_rows(steps, steps) + 1e-100
    shares = (points @ steps.T - dot_rows(path[:-1], steps)) / squares
    inside = shares.clip(0, 1)
    misses = cdist(points, path[:-1], "sqeuclidean") + inside * (inside - 2 * shares) * squares
    inside[:, 0], inside[:, -1] = shares[:, 0].clip(-1, 1), shares[:, -1].clip(0, 2)
    return (lengths[:-1] + inside * np.diff(lengths))[np.arange(len(points)), misses.argmin(axis=1)]


def distinct(orders: Iterator[Array]) -> list[Array]:
    kept: list[Array] = []
    for order in orders:
        if not any(abs(np.corrcoef(order, other)[0, 1]) > SAME_ORDER for other in kept):
            kept.append(order)
    return kept
