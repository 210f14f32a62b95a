"""The correlations of Gaussian values that were cut into levels, in two steps (Olsson 1979).

Each column's cuts come from its own shares, and each pair's correlation is its table's likeliest.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from ngsi.matrix.algebra.arrays import Array

FAR, MOST_CORRELATED = 8.0, 0.999
MOST_STEPS, TOLERANCE = 40, 1e-6


def cuts_of(levels: Array, total: int) -> Array:
    """With the two ends, (columns, total + 1). Levels count from 0, and a gap has the level ``total``."""
    counts = np.array([np.bincount(own, minlength=total + 1)[:total] for own in levels.T])
    shares = np.pad(counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True), ((0, 0), (1, 0)))
    cuts = ndtri(shares).clip(-FAR, FAR)
    # Owen's formula divides by the cuts.
    return np.where(cuts == 0, 1e-9, cuts)


def polychoric(levels: Array, cuts: Array) -> tuple[Array, Array]:
    """For each pair of the upper triangle: its correlation, and a row's influence by its two levels."""
    first, second = (cuts[own] for own in np.triu_indices(len(cuts), 1))
    tables = _tables(levels, cuts.shape[1])
    counts = _off_the_bounds(tables[:, :-1, :-1])
    found = _likeliest(counts, first, second)
    chances, slopes = _chances(first, second, found)
    shares = counts / counts.sum(axis=(1, 2), keepdims=True)
    influence = np.pad(slopes / counts.sum(axis=(1, 2), keepdims=True), ((0, 0), (0, 1), (0, 1)))
    weighted = slopes * shares / chances
    influence[:, :-1] -= _through_cuts(weighted, tables[:, :-1].sum(axis=(1, 2)), first, second, found)[
        ..., None
    ]
    influence[:, :, :-1] -= _through_cuts(
        weighted.swapaxes(1, 2), tables[:, :, :-1].sum(axis=(1, 2)), second, first, found
    )[:, None]
    return found, len(levels) * influence / (shares * slopes**2).sum(axis=(1, 2), keepdims=True)


def _tables(levels: Array, side: int) -> Array:
    columns = np.ascontiguousarray(levels.T)
    found = [
        np.bincount(first + second, minlength=side**2)
        for at, first in enumerate(columns * side)
        for second in columns[at + 1 :]
    ]
    return np.array(found, float).reshape(-1, side, side)


def _off_the_bounds(counts: Array) -> Array:
    """A table whose rows all stand in one order, as where one cell of four is empty, would give 1 or -1.

    It moves toward independence by half a row, or by half the way if that is less. Its margins stay.
    """
    above = counts.cumsum(axis=1) - counts
    left = above.cumsum(axis=2) - above
    right = above.sum(axis=2, keepdims=True) - left - above
    is_ordered = np.minimum(*((counts * side).sum(axis=(1, 2), keepdims=True) for side in (left, right))) == 0
    margins = counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True)
    way = margins / counts.sum(axis=(1, 2), keepdims=True) - counts
    return counts + is_ordered * way / np.maximum(np.abs(way).sum(axis=(1, 2), keepdims=True) / 2, 2)


def _likeliest(counts: Array, first: Array, second: Array) -> Array:
    """By scoring, within an interval that is halved whenever a step would leave it."""
    found, moving = np.zeros(len(counts)), np.arange(len(counts))
    low, high = found - MOST_CORRELATED, found + MOST_CORRELATED
    for _ in range(MOST_STEPS):
        now, own = found[moving], counts[moving]
        slopes = _chances(first[moving], second[moving], now)[1]
        step = (own * slopes).sum(axis=(1, 2)) / ((own * slopes**2).sum(axis=(1, 2)) + 1e-12)
        low[moving], high[moving] = (
            np.where(step > 0, now, low[moving]),
            np.where(step > 0, high[moving], now),
        )
        inside = (now + step >= low[moving]) & (now + step <= high[moving])
        found[moving] = np.where(inside, now + step, (low + high)[moving] / 2)
        if not len(moving := moving[np.abs(found[moving] - now) > TOLERANCE]):
            break
    return found


def _chances(first: Array, second: Array, correlations: Array) -> tuple[Array, Array]:
    """The probability of each pair of levels, and the slope of its logarithm by the correlation."""
    x, y, r = first[:, :, None], second[:, None, :], correlations[:, None, None]
    rest = np.sqrt(1 - r**2)
    # Owen's function is slow, and not needed at the ends, with which most columns' cuts are padded.
    below, inner = np.minimum(ndtr(x), ndtr(y)), (np.abs(x) < FAR) & (np.abs(y) < FAR)
    below[inner] = ((ndtr(x) + ndtr(y) - (x * y < 0)) / 2)[inner]
    for own, other in ((x, y), (y, x)):
        slopes = (other - r * own) / (own * rest)
        below[inner] -= owens_t(np.broadcast_to(own, inner.shape)[inner], slopes[inner])
    density = np.exp(-(x**2 - 2 * r * x * y + y**2) / (2 * rest**2)) / (2 * np.pi * rest)
    chances, slopes = (np.diff(np.diff(own, axis=1), axis=2) for own in (below, density))
    chances = np.maximum(chances, 1e-14)
    return chances, slopes / chances


def _through_cuts(slopes: Array, seen: Array, own: Array, other: Array, correlations: Array) -> Array:
    """What a row at each level of a pair's first column takes from its score, by moving the cuts."""
    inner, r = own[:, 1:-1, None], correlations[:, None, None]
    at_cuts = np.diff(ndtr((other[:, None] - r * inner) / np.sqrt(1 - r**2)), axis=2)
    jumps = -(at_cuts * np.diff(slopes, axis=1)).sum(axis=2, keepdims=True) * (inner < FAR)
    is_below = np.arange(slopes.shape[1]) <= np.arange(inner.shape[1])[:, None]
    return (jumps * (is_below - ndtr(inner))).sum(axis=1) / seen[:, None]
