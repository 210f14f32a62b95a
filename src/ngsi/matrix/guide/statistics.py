"""What the default guider sees of a component: statistics that ignore its units and suit any shape."""

from __future__ import annotations

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly
from ngsi.matrix.algebra.sources import fixed_point_rotation
from ngsi.matrix.algebra.spectrum import Gram, visible_rank
from ngsi.matrix.guide import outline

STATISTICS_VERSION = 2
"""Trained weights record this. Users keep such files, so a new version only adds statistics at the end."""

PLACES = ("root", "factor", "beside groups", "log-scales", "steps", "inner")

MOST_POINTS = 400
MOST_DIMENSIONS = 40
MOST_SOURCES = 24
TINY = 1e-12


def statistics_of(component: Array, place: str) -> Array:
    cells = component - component.mean(axis=0)
    cells = cells / (cells.std() + 1e-100)
    order = [*_order(cells), *_order(cells.T)]
    whole = place not in ("factor", "beside groups", "inner")
    rows, columns = cells.shape
    part = cells[
        np.ix_(evenly(rows, 2 * MOST_POINTS), evenly(columns, 2 * MOST_POINTS if rows < 300 else 300))
    ]
    gram = Gram(part)
    squares = np.maximum(gram.squares, TINY * gram.squares[0] + 1e-100)
    rank = visible_rank(squares, max(part.shape[0] - 1, 1), part.shape[1])
    # A factor holds no noise directions, and a narrow table may not either.
    kept = min(
        max(rank, 1) if whole and len(squares) > 6 else len(squares), MOST_DIMENSIONS, max(len(part) - 2, 1)
    )
    # A horseshoe's second component can be too weak to count, and still tell.
    shown = min(max(rank, 3), len(squares)) if place == "root" else 0
    leading = np.sqrt(squares[: max(kept, shown)])
    lefts, rights = gram.sides(leading)
    left, right, values = lefts[:, :kept], rights[:, :kept], leading[:kept]
    residual = part - (left * values) @ right.T
    noise = float((residual**2).mean()) + TINY if whole else 1 / (component.var(axis=0).mean() + TINY)
    shares = squares / squares.sum()
    spectrum = [
        *np.log([rows, columns, 1 + rank, kept, noise + 1e-4, shares[0], shares[kept - 1] + 1e-6]),
        rank / len(squares),
        np.log(squares[kept - 1] / squares[min(kept, len(squares) - 1)]),
        np.log(squares[0] / squares.mean() / (1 + np.sqrt(min(part.shape) / max(part.shape))) ** 2),
        np.log(len(shares) * (shares**2).sum()),
    ]
    found = [
        *(place == name for name in PLACES),
        *spectrum,
        *order,
        *(tails := _tails(part)),
        *(_tails(residual) if whole and kept < len(squares) else tails),
        *_subspace(left, values, noise),
        *_subspace(right, values, noise),
    ]
    if place == "root":
        points = (lefts * leading)[:, :shown]
        found += outline.outline(points[evenly(len(points), MOST_POINTS)], rank)
    else:
        found += [0.0] * outline.COUNT
    return np.nan_to_num(np.array(found, dtype=float), posinf=0, neginf=0)


def _squash(value: float) -> float:
    return float(np.arcsinh(value))


def _order(cells: Array) -> list[float]:
    """How alike neighbouring rows are."""
    if len(cells) < 4:
        return [0.0] * 4
    clipped = np.clip(cells, -3, 3)
    clipped = clipped - clipped.mean(axis=0)
    total = (clipped * clipped).sum() + TINY
    one, two = ((clipped[lag:] * clipped[:-lag]).sum() / total + 1 / len(cells) for lag in (1, 2))
    products = dot_rows(clipped[1:], clipped[:-1])
    strength = (products.mean() + total / len(cells) ** 2) / (products.std() + TINY) * np.sqrt(len(products))
    return [one, two, _squash(strength), _squash(one * np.sqrt(cells.size))]


def _tails(cells: Array) -> list[float]:
    """How heavy the cells' tails are, and whether whole rows or columns share a scale."""
    squares = cells * cells + TINY
    squares = (squares / squares.mean()).astype(np.float32)
    within = squares / squares.mean(axis=0)
    logs = np.log(squares + 1e-3 * np.exp(np.log(squares).mean()))
    excess = np.sqrt(np.pi / 2) * np.sqrt(within).mean() - 1
    return [
        np.log((squares * squares).mean() / 3),
        np.log((within * within).mean() / 3),
        _squash(excess * np.sqrt(cells.size)),
        logs.var(),
        np.log(logs.mean(axis=0).var() * len(logs) + 0.1),
        np.log(logs.mean(axis=1).var() * logs.shape[1] + 0.1),
    ]


def _subspace(basis: Array, values: Array, noise: float) -> list[float]:
    """The shape of the cloud that the rows form in the leading subspace."""
    count = len(basis)
    if count < 5:
        return [0.0] * 31
    centred = basis - basis.mean(axis=0)
    lags = dot_rows(centred[1:].T, centred[:-1].T) / (dot_rows(centred.T, centred.T) + TINY)
    order = [lags.mean(), lags[0], lags.max(), lags.min(), _squash(lags.mean() * np.sqrt(centred.size))]
    points = centred[evenly(count, MOST_POINTS)] * values
    count = len(points)
    white = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0][:, : count - 2] * np.sqrt(
        count
    )
    size = white.shape[1]
    gram = white @ white.T
    lengths = np.diagonal(gram)
    skew = (gram * gram * gram).mean() * count / (size * (size + 1) * (size + 2))
    kurtosis = (lengths**2).mean() / (size * (size + 2)) * (count + 1) / (count - 1)
    logs = np.log(lengths / size + 1e-3)
    shape = [
        np.log(skew + 0.05),
        np.log(kurtosis),
        _squash((kurtosis - 1) * np.sqrt(count * size * (size + 2) / 8)),
        np.log(logs.var() * size + 0.01),
        logs.mean(),
    ]
    distances = lengths[:, None] + lengths - 2 * gram
    np.fill_diagonal(distances, np.inf)
    nearest = np.log(distances.min(axis=1) / size + 1e-4)
    neighbours = [nearest.mean(), nearest.std(), nearest.mean() + 2 / size * np.log(count)]
    white = white[:, :MOST_SOURCES]
    return [*order, *shape, *neighbours, *_tree(points, noise), *_sources(white, 2), *_sources(white, 3)]


def _tree(points: Array, noise: float) -> list[float]:
    """How much spread Ward's clusters leave, against the total and against the noise."""
    count, size = points.shape
    merges = linkage(pdist(points), "ward")[::-1, 2] ** 2 / 2 + TINY
    left = np.cumsum(merges[::-1])[::-1]
    cuts = np.minimum([1, size, 2 * size + 1, count // 4], count - 2)
    top = np.log(merges[: max(count // 3, 3)])
    gaps = top[:-1] - top[1:]
    knee = int(gaps.argmax()) + 1
    within = np.log(left[[knee, cuts[1]]] / ((count - np.array([knee, cuts[1]]) - 0.9) * size * noise) + 1e-3)
    return [*np.log(left[cuts] / left[0] + 1e-5), gaps.max(), np.log((knee + 1) / (size + 1)), *within]


def _sources(white: Array, power: int) -> list[float]:
    """How skewed, peaked and two-valued the independent components are."""
    sources = np.sort(white @ fixed_point_rotation(white, power, None, steps=12), axis=0)
    count = len(sources)
    below = np.arange(1, count)[:, None]
    split = (np.cumsum(sources, axis=0)[:-1] ** 2 / (below * (count - below))).max(axis=0)
    squares = sources * sources
    skew, kurtosis = np.abs((squares * sources).mean(axis=0)), (squares * squares).mean(axis=0)
    return [
        split.mean(),
        split.min(),
        skew.mean(),
        np.log(kurtosis + TINY).mean(),
        np.log(np.maximum(kurtosis - skew**2 - 1, 0) + 0.01).mean(),
    ]
