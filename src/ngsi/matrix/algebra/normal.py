"""The standard normal distribution function from tables, to nine digits. SciPy's takes four times as long.

These are most of what binary, ordinal and censored cells cost.
"""

from __future__ import annotations

import numpy as np
from scipy.special import log_ndtr, ndtr

from ngsi.matrix.algebra.arrays import LOG_2PI, Array

END, STEPS = 9, 512
"""The tables reach this far both ways, with so many points in each unit."""
TAIL = -4.5
"""Below this, a difference of two tabulated probabilities has too few digits for its curvature."""

_GRID = np.arange(-END * STEPS, END * STEPS + 1) / STEPS
_DENSITY = np.exp(-0.5 * (_GRID**2 + LOG_2PI))
_HAZARD = _DENSITY / ndtr(_GRID)
_CDF = ndtr(_GRID), _DENSITY / STEPS, -_GRID * _DENSITY / (2 * STEPS**2)
_LOG_CDF = log_ndtr(_GRID), _HAZARD / STEPS, -_HAZARD * (_GRID + _HAZARD) / (2 * STEPS**2)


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
