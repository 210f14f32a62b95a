"""Statistics of a cloud's outline: whether its points lie along a bent line, or fill a simplex."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import pdist, squareform

from ngsi.matrix.algebra.arrays import Array, dot_rows

COUNT = 19
MOST_CORNERS, NEIGHBOURS = 12, 16
TINY = 1e-9


def outline(points: Array, rank: int) -> list[float]:
    """``points`` are principal components, of which ``rank`` stand above the noise."""
    if points.shape[1] < 2 or len(points) <= NEIGHBOURS:
        return [0.0] * COUNT
    points = points - points.mean(axis=0)
    white, kept = points / (points.std(axis=0) + TINY), max(rank, 2)
    return [
        *_bend(white[:, [0, 1, min(2, white.shape[1] - 1)]]),
        *_thickness(points[:, :kept]),
        *_corners(white[:, : min(kept, MOST_CORNERS - 1)]),
    ]


def _bend(white: Array) -> list[float]:
    """A gradient makes a horseshoe: later components are functions of the first, and the middle is empty."""
    plane = white[:, 0] + 1j * white[:, 1]
    radii = np.abs(plane)

    def roughness(values: Array, along: Array) -> float:
        steps = np.diff(values[np.argsort(along)])
        return float(np.log(np.mean(steps * steps) / (2 * values.var() + TINY) + 0.01))

    return [
        *(roughness(own, white[:, 0]) for own in white.T[1:]),
        *(roughness(own, np.angle(plane)) for own in (radii, white[:, 2])),
        *np.quantile(radii, [0.05, 0.25, 0.98]).tolist(),
        *np.abs(np.mean([plane**3, plane**3 / (radii**3 + TINY), plane * radii**2], axis=1)).tolist(),
    ]


def _thickness(points: Array) -> list[float]:
    """How fast the neighbours recede, which they do fastest along a line."""
    squares = squareform(pdist(points, "sqeuclidean"))
    steps = [NEIGHBOURS // 4, NEIGHBOURS // 2, NEIGHBOURS]
    near, middle, far = np.partition(squares, steps, axis=1)[:, steps].T + TINY * squares.mean() + 1e-100
    return [
        np.log(far / middle).mean(),
        np.log(np.median((far - middle) / (middle - near + TINY * far)) + 0.1),
        np.log(np.median(middle) / (squares.mean() + 1e-100) + 1e-4),
        np.log(middle).std(),
    ]


def _corners(white: Array) -> list[float]:
    """How well the simplex of the outermost points, by successive projection, holds the others."""
    lifted = np.column_stack([white, np.ones(len(white))])
    rest, corners = lifted, []
    for _ in range(lifted.shape[1]):
        corners.append(int((lengths := dot_rows(rest, rest)).argmax()))
        line = rest[corners[-1]] / np.sqrt(lengths.max() + TINY)
        rest = rest - np.outer(rest @ line, line)
    shares = lifted @ np.linalg.pinv(lifted[corners])
    outside, means = np.maximum(-shares, 0).sum(axis=1), shares.mean(axis=0)
    standard = (shares - means) / (shares.std(axis=0) + TINY)
    return [
        np.log(outside.mean() + 1e-3),
        np.log(np.quantile(outside, 0.95) + 1e-3),
        means.min() * len(means),
        (standard**3).mean(),
        np.quantile(standard, 0.02, axis=0).mean(),
    ]
