"""Monotone maps that give measured columns the shapes of their own histograms.

A structure says how the columns go together, and leaves each one a mixture of Gaussians. Where that misses a
column's shape, its quantiles are mapped to those of the fit: straight between knots, and beyond the last.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from ngsi.matrix.algebra.arrays import Array
from ngsi.saved import Saved

FEWEST_CELLS, FEWEST_KNOTS, MOST_KNOTS = 12, 4, 24
TAIL_CELLS = 4
"""The cells beyond the last knot, so that no one row sets a knot or a tail."""
STEEPEST = 25.0
"""Against the whole column's slope. It keeps a value that often recurs from getting an endless density."""
KNOT_PRICE, WARP_PRICE = 1.0, 3.0


@dataclass(frozen=True)
class Warps(Saved, saved_as="warps"):
    knots: dict[int, Array] = field(default_factory=dict)
    """By column: its quantiles and the fit's, (2, knots)."""

    def forward(self, cells: Array) -> tuple[Array, Array]:
        """The cells on the fit's scale, and the log of the slope at each."""
        cells, log_slopes = cells.copy(), np.zeros(cells.shape)
        for column, (given, fitted) in self.knots.items():
            cells[:, column], slopes = _along(cells[:, column], given, fitted)
            log_slopes[:, column] = np.log(slopes)
        return cells, log_slopes

    def backward(self, cells: Array, column: int) -> Array:
        return _along(cells, *self.knots[column][::-1])[0] if column in self.knots else cells

    def only(self, kept: Array) -> Warps:
        return Warps({column: knots for column, knots in self.knots.items() if kept[column]})


def matching_knots(given: Array, drawn: Array, floor: float, ceiling: float) -> Array | None:
    """From a column's values and the fit's draws. A floor and a ceiling go where they keep their masses."""
    given, drawn = np.sort(given[~np.isnan(given)]), np.sort(drawn)
    low, high = _quantiles(drawn, np.array([np.mean(given <= floor), np.mean(given < ceiling)]))
    given, drawn = given[(given > floor) & (given < ceiling)], drawn[(drawn > low) & (drawn < high)]
    if min(len(given), len(drawn)) < FEWEST_CELLS:
        return None
    count, reach = (
        int(np.clip(np.sqrt(len(given)) / 1.5, FEWEST_KNOTS, MOST_KNOTS)),
        -ndtri(TAIL_CELLS / len(given)),
    )
    scores, spacing = np.linspace(-reach, reach, count, retstep=True)
    # Each knot averages the quantiles around it, which smooths the map.
    shares = ndtr(scores[:, None] + spacing * np.linspace(-0.4, 0.4, 5))
    own, fitted = (_quantiles(x, shares).mean(axis=1) for x in (given, drawn))
    if not own[-1] > own[0]:
        return None
    least = np.diff(fitted) * np.ptp(own) / np.ptp(fitted) / STEEPEST
    widened = np.concatenate([[0], np.maximum(np.diff(own), least).cumsum()])
    knots = np.array([own[0] + widened * np.ptp(own) / widened[-1], fitted])
    knots = np.column_stack([(floor, low), knots, (ceiling, high)])
    # Beyond a floor or a ceiling, the slope of the piece next to it goes on; the likelihood cuts that off.
    return knots[:, np.isfinite(knots[0])]


def _quantiles(ordered: Array, shares: Array) -> Array:
    """NumPy's would partition the values anew for each share."""
    return np.asarray(np.interp(shares * (len(ordered) - 1), np.arange(len(ordered)), ordered))


def warp_price(knots: Array) -> float:
    """The nats that a warp must gain. Chance gives it about half a nat for each knot."""
    return float(WARP_PRICE + KNOT_PRICE * knots.shape[1])


def _along(values: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    piece = np.searchsorted(starts[1:-1], values)
    slopes = (np.diff(ends) / np.diff(starts))[piece]
    found = ends[piece] + slopes * (values - starts[piece])
    # A ceiling must map to itself exactly, or its cells would pass for measured ones.
    return np.where(values == starts[-1], ends[-1], found), slopes
