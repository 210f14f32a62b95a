"""The standard normal distribution function from tables, to nine digits. SciPy's takes four times as long.

These are most of what binary, ordinal and censored cells cost.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr, ndtr

from ngsi.matrix.algebra.arrays import LOG_2PI, Array

END, STEPS = 9, 512
"""The tables reach this far both ways, with so many points in each unit."""
TAIL = -4.5
"""Below this, a difference of two tabulated probabilities has too few digits for its curvature."""
LEAST_VARIANCE = 1e-4
"""Derivatives are taken over at least this, and the mean is corrected for it."""
WIDE = 1.0
"""Three points average a log probability over so wide a Gaussian. Past it they miss the bend at its end, and
sites that are taken from them swing."""

_GRID = np.arange(-END * STEPS, END * STEPS + 1) / STEPS
_DENSITY = np.exp(-0.5 * (_GRID**2 + LOG_2PI))
_HAZARD = _DENSITY / ndtr(_GRID)
_CDF = ndtr(_GRID), _DENSITY / STEPS, -_GRID * _DENSITY / (2 * STEPS**2)
_LOG_CDF = log_ndtr(_GRID), _HAZARD / STEPS, -_HAZARD * (_GRID + _HAZARD) / (2 * STEPS**2)


def _rule(count: int) -> tuple[Array, Array]:
    """Gauss-Hermite's points, and their weights for a mean and, by Stein's lemma, for two derivatives."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes[:, None], weights / weights.sum() * np.array([np.ones(count), nodes, 1 - nodes**2])


_FEW, _MANY = _rule(3), _rule(7)


def log_cdf(scores: Array) -> Array:
    found = _near(_LOG_CDF, scores)
    if scores.min(initial=0) < -END:
        far = scores < -END
        found[far] = log_ndtr(scores[far])
    return found


def log_between(low: Array, high: Array) -> Array:
    """The log probability of each interval."""
    # Mirrored into the lower tail, where a difference of probabilities keeps its digits.
    low, high = np.minimum(low, -high), np.minimum(high, -low)
    found = np.log(np.maximum(_near(_CDF, high) - _near(_CDF, low), 1e-300))
    if high.min(initial=0) < TAIL:
        far = high < TAIL
        upper = log_ndtr(high[far])
        found[far] = upper + np.log1p(-np.exp(log_ndtr(low[far]) - upper))
    return found


def blurred(log_chance: Callable[..., Array], variance: Array, *ends: Array) -> tuple[Array, Array, Array]:
    """The mean, slope and negated curvature of a log probability, as its ends move by a Gaussian step."""
    spread = np.broadcast_to(np.sqrt(np.maximum(variance, LEAST_VARIANCE)), ends[0].shape).ravel()
    flat, found = [end.ravel() for end in ends], np.empty((3, len(spread)))
    wide = np.flatnonzero(spread > WIDE)
    # Where most are narrow, it is quicker to do the others twice than to pick those out.
    narrow = slice(None) if 4 * len(wide) < len(spread) else np.flatnonzero(~(spread > WIDE))
    for own, (nodes, weights) in ((narrow, _FEW), (wide, _MANY)):
        if (steps := nodes * spread[own]).size:
            found[:, own] = weights @ log_chance(*(end[own] + steps for end in flat))
    found[1] /= spread
    found[2] /= spread * spread
    level, slope, bend = found.reshape(3, *ends[0].shape)
    return level + bend * np.maximum(LEAST_VARIANCE - variance, 0) / 2, slope, bend


def _near(table: tuple[Array, Array, Array], scores: Array) -> Array:
    """Taylor's parabola about the nearest point of the grid. NaN stays NaN."""
    steps = scores.clip(-END, END)
    steps *= STEPS
    nearest = np.rint(steps)
    steps -= nearest
    with np.errstate(invalid="ignore"):
        places = nearest.astype(np.intp)
    places += END * STEPS
    value, slope, found = (part.take(places, mode="clip") for part in table)
    found *= steps
    found += slope
    found *= steps
    found += value
    return found
