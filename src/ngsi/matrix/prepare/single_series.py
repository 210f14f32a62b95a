"""A lone column has no other to show its scale or its cell outliers. Its own past shows them."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import median_filter

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.positions import ticks_at
from ngsi.matrix.columns.types import ColumnTypes
from ngsi.matrix.series.scales import Scale, possible_powers

FEWEST_STEPS, MOST_STEPS, LONGEST_PERIOD = 12, 5000, 60
POWER_EVIDENCE = 4.0
"""The nats by which another scale must steady the changes, to be preferred to that of the histogram."""
OUTLYING, BEYOND_THE_TAIL = 10.0, 4.0
"""A spike lies this many robust deviations from its neighbours, and this many times as far as a twentieth
of the cells do. So the peaks of a season, or of a series with heavy tails, are none."""


def steady_the_swings(types: ColumnTypes, values: Array, positions: Array) -> None:
    """Give it the warp under which its season and its noise do not grow with its level. In place."""
    column = values[-MOST_STEPS:]
    is_free = (types.is_plain | (types.power != 1)) & ~types.declared & ~types.is_cut
    if not is_free[0] or np.nanmin(values) <= 0 or (~np.isnan(column)).sum() < FEWEST_STEPS:
        return
    powers = np.append(types.power, possible_powers(column)[1])
    tried = np.repeat(column, len(powers), axis=1)
    scale = Scale.of(tried, powers)
    ticks = np.rint(ticks_at(positions[-MOST_STEPS:])).astype(int)
    changes = np.diff(scale.forward(tried), axis=0)
    kept = (np.diff(positions[-MOST_STEPS:]) < 1.5) & ~np.isnan(changes[:, 0])
    if (count := int(kept.sum())) < FEWEST_STEPS - 1:
        return
    # With the right period and on the right scale, a fixed season leaves only noise of the changes.
    periods = range(1, min(count // 3, LONGEST_PERIOD) + 1)
    sizes = np.min([_left_by_season(changes[kept], ticks[1:][kept] % period) for period in periods], axis=0)
    costs = count * (np.log(sizes + 1e-9) + scale.log_stretch(tried, np.ones((len(tried), 1))))
    costs[0] -= POWER_EVIDENCE
    if (power := powers[costs.argmin()]) != types.power[0]:
        types.power[0], types.least[0] = power, np.nanmin(values) / 2 * (power == 0)
        types.assign(
            0, next(own for own in types.legend if own.is_measured and own.is_curved == (power != 1))
        )


def spikes(values: Array, positions: Array) -> Array:
    """The cells, (count, 2), that leap far from the steps on both sides and are back at once."""
    rows = np.flatnonzero(~np.isnan(values[:, 0]))
    if len(rows) < FEWEST_STEPS:
        return np.empty((0, 2), int)
    cells, gaps = Scale.of(values, np.ones(1)).forward(values)[rows, 0], np.diff(positions[rows])
    changes = np.abs(np.diff(cells))[is_near := gaps <= 3 * np.median(gaps)]
    typical = np.median(changes) / 0.954
    # A spike makes two changes, so those of a twentieth of the cells are a tenth of the changes.
    limit = max(OUTLYING * typical, BEYOND_THE_TAIL * np.quantile(changes, 0.9))
    far = np.abs(cells - median_filter(cells, 5, mode="nearest")) > limit
    found = rows[far & np.r_[False, is_near[1:] & is_near[:-1], False]]
    # A feast comes again after the same number of steps.
    apart = np.diff(positions[found])
    recurs = len(apart) > 1 and np.ptp(apart) <= 0.02 * apart.max()
    found = found[:0] if recurs or not typical or len(found) > max(2, len(rows) // 25) else found
    return np.column_stack([found, 0 * found])


def _left_by_season(changes: Array, phases: Array) -> Array:
    """The mean size of each change's distance from the mean of the others at its phase."""
    counts = np.bincount(phases)[phases, None]
    sums = np.column_stack([np.bincount(phases, column) for column in changes.T])[phases]
    return np.asarray(np.abs(changes - (sums - changes) / np.maximum(counts - 1, 1)).mean(axis=0))
