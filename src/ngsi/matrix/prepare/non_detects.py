"""Non-detects: cells that are known only to lie below a detection limit.

They are gaps while the types and scales are found. Then each takes its limit as its value, which the
column's likelihood reads as "below this".
"""

from __future__ import annotations

import numpy as np
from scipy.special import log_ndtr

from ngsi.io.table import UpperLimits
from ngsi.matrix.algebra.arrays import LOG_2PI, Array
from ngsi.matrix.algebra.lazy import Dense, part, row_blocks
from ngsi.matrix.prepare.screening import Places

FEWEST_DETECTED = 5
"""With fewer values, the spread below a limit cannot be fitted."""
EM_ROUNDS = 300
JUST_UNDER = 1e-8
"""In prepared units. It tells a non-detect from a value that was measured at the very limit."""


def only(limits: UpperLimits, kept: Array) -> UpperLimits:
    return UpperLimits.of(*(own[kept] for own in limits))


def least_limits(limits: UpperLimits, width: int) -> Array:
    """Each column's lowest limit, or infinity."""
    least = np.full(width, np.inf)
    np.minimum.at(least, limits.columns, limits.limits)
    return least


def undetected_shares(work: Dense, columns: Array) -> Array:
    """The share of non-detects among each column's cells that are no gaps, given the column of each."""
    shares = np.zeros(work.shape[1])
    own, counts = np.unique(columns, return_counts=True)
    shares[own] = counts / (counts + _values_in(work, own))
    return shares


def scarcely_detected(
    work: Dense, limits: UpperLimits, places: Places, notes: list[str]
) -> tuple[Array, Array]:
    """The columns that are nearly all non-detects, and the customary half limit that stands in for each."""
    own, counts = np.unique(limits.columns, return_counts=True)
    least = least_limits(limits, work.shape[1])
    own = own[(_values_in(work, own) < np.minimum(counts, FEWEST_DETECTED)) & (least[own] > 0)]
    if len(own):
        notes.append(
            f"Too little was detected in {places.columns(own)} to be modelled, so half the limit stands in, "
            "as a constant."
        )
    return own, least[own] / 2


def _values_in(work: Dense, columns: Array) -> Array:
    if not len(columns):
        return np.zeros(0)
    cells = part(work, columns=columns)
    return np.sum([(~np.isnan(cells[block])).sum(axis=0) for block in row_blocks(cells)], axis=0)


def with_the_undetected(
    centre: Array, spread: Array, undetected: Array, columns: Array, limits: Array
) -> tuple[Array, Array]:
    """Each column's mean and standard deviation by EM for a censored Gaussian, from those of its values.

    The fit's own steps settle too early to make up for a start that leaves out most of a column.
    """
    width = len(centre)
    pairs, counts = np.unique(
        [columns, (limits - centre[columns]) / spread[columns]], axis=1, return_counts=True
    )
    own, limits = pairs[0].astype(int), pairs[1]
    weights = counts * undetected[own] / np.bincount(columns, minlength=width)[own]
    mean: Array = np.zeros(width)
    std: Array = np.ones(width)
    for _ in range(EM_ROUNDS * bool(len(own))):
        score = ((limits - mean[own]) / std[own]).clip(-1e3, 1e3)
        depth = np.exp(-0.5 * (score**2 + LOG_2PI) - log_ndtr(score))
        first = mean[own] - std[own] * depth
        second = first**2 + std[own] ** 2 * (1 - score * depth - depth**2).clip(0)
        mean = np.bincount(own, weights * first, width)
        std = np.sqrt(np.bincount(own, weights * second, width) + 1 - undetected - mean**2)
    return centre + spread * mean, spread * std


def limits_by_column(columns: Array, limits: Array, width: int) -> Array:
    """The distinct limits of each column, with infinities to fill the line."""
    columns, limits = np.unique(np.array([columns, limits]), axis=1)
    places = np.arange(len(columns)) - np.searchsorted(columns, columns)
    found = np.full((width, places.max(initial=0) + 1), np.inf)
    found[columns.astype(int), places] = limits
    return found
