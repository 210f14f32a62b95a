"""One number places a row in time: ``position = unit * STRIDE + tick``.

A tick counts steps from the first date. The units of a panel lie so far apart that no chain reaches from one
to the next, so the engine needs to know nothing of them.
"""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array

STRIDE = 2.0**26
MOST_TICKS = STRIDE / 2
LEAST_GAP = 2.0**-5
"""Rows of one date are set this far apart, as a chain could not tell them from each other."""


def positions_of(ticks: Array, units: Array) -> Array:
    """A row with no tick (NaN) or no unit (-1) stands alone, as a unit of its own."""
    alone = np.isnan(ticks) | (units < 0)
    units = np.where(alone, units.max() + np.cumsum(alone), units)
    positions = units * STRIDE + np.nan_to_num(ticks)
    order, ramp = np.argsort(positions, kind="stable"), np.arange(len(ticks)) * LEAST_GAP
    positions[order] = np.maximum.accumulate(positions[order] - ramp) + ramp
    return positions


def ticks_at(positions: Array) -> Array:
    """A time before the first has a negative one."""
    ticks = positions % STRIDE
    return np.where(ticks > 1.5 * MOST_TICKS, ticks - STRIDE, ticks)


def units_at(positions: Array) -> Array:
    return (positions // STRIDE).astype(int)


def fixed_traits(values: Array, weights: Array, positions: Array) -> Array:
    """The columns of a panel that never change within a unit, such as a firm's region."""
    if (within := np.diff(units_at(positions)) == 0).all():
        return np.zeros(values.shape[1], bool)
    pairs = within[:, None] & (weights[1:] > 0) & (weights[:-1] > 0)
    return np.asarray(pairs.any(axis=0) & (np.isclose(values[1:], values[:-1]) | ~pairs).all(axis=0))
