"""The steps to come, for every column of every unit, with their standard deviations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series import blend, structured
from ngsi.matrix.series.blend import Forecaster, Mood, Trial
from ngsi.matrix.series.magnitudes import magnitudes
from ngsi.matrix.series.periods import Periods
from ngsi.matrix.series.positions import STRIDE, ticks_at, units_at
from ngsi.matrix.series.season import distinct, fit_season, harmonics

WINDOW, LEAST_WINDOW, WINDOW_CELLS = 1500, 100, 400_000
"""Smoothers forget, so only the last steps are run through: fewer where there are very many series."""
LONGEST_CHANGING_SEASON = 200
LONGEST_GAP = 50
LOG_RANGE = 1.15
"""Over a narrower range than this ratio, a logarithm is as good as a straight line."""


@dataclass(frozen=True)
class History:
    """Rows in the order of their positions, in the user's units, and what was found of them."""

    values: Array
    positions: Array
    ends: Array
    """The position from which each unit is forecast, in increasing order."""
    periods: Periods = field(default_factory=Periods.none)
    cycles: Sequence[float] = ()
    """The calendar's periods. One that is too faint to report may still help."""
    rank: int = 0
    memberships: Array | None = None
    transitions: Array | None = None
    regimes_of_steps: bool = False
    """Whether the regimes set how the series moves, rather than where it lies."""


def forecast(history: History, steps: int) -> tuple[Array, Array]:
    """(steps, units, columns) twice. A column that grows in proportion is forecast by its logarithm."""
    grid = _Grid(history)
    values, width = history.values[grid.rows], history.values.shape[1]
    sizes = magnitudes(values)
    values = values / sizes
    centre, spread = _location(values)
    with np.errstate(invalid="ignore"):
        low = np.fmin.reduce(values)
        positive = np.flatnonzero((low > 0) & (np.fmax.reduce(values) > LOG_RANGE * low))
    both = np.hstack([(values - centre) / spread, np.log(values[:, positive])])
    future = history.ends + np.arange(1, steps + 1)[:, None]
    both, seasons = _without_season(both, history, grid, future)
    series = grid.laid_out(both)
    # A unit whose last rows are empty is forecast from further back.
    waits = np.minimum((~np.isnan(series[::-1])).argmax(axis=0), LONGEST_GAP)
    trial = Trial(series, grid.period, steps + int(waits.max()), series[0].size)
    members, losses = blend.smoothed(trial)
    own = np.arange(width)
    typical = np.exp(
        np.nansum(np.log(values[:, positive]) * grid.recency(trial), axis=0)
        / np.sum(~np.isnan(values[:, positive]) * grid.recency(trial), axis=0)
    )
    logged = losses[width:] * typical < losses[positive] * spread[positive]
    own[positive[logged]] = width + np.flatnonzero(logged)
    trial = replace(trial, series=series[:, :, own])
    members = [Forecaster(m.past[..., own], m.future[..., own], m.growth[..., own]) for m in members]
    members, mood = [blend.blend(trial, members)], Mood(np.ones(1), np.ones(1))
    if history.rank and width > 2:
        members.append(structured.through_signals(trial, history.rank, losses[own] + 1e-9))
    if history.memberships is not None and history.transitions is not None:
        memberships = grid.laid_out(history.memberships[grid.rows])
        if history.regimes_of_steps:
            changes = replace(trial, series=np.diff(trial.series, axis=0, prepend=np.nan))
            mood = structured.through_regimes(changes, memberships, history.transitions)[1].accumulated()
        else:
            member, mood = structured.through_regimes(trial, memberships, history.transitions)
            members.append(member)
    found = blend.blend(trial, members)
    variance = blend.variances(trial, found, mood) * grid.optimism
    variance = np.take_along_axis(variance, np.arange(steps)[:, None, None] + waits[:, own], 0)
    mean = found.future[:steps] + seasons[..., own]
    logs, safe = own >= width, np.minimum(variance, 4)
    grown = np.exp(np.minimum(mean, 700 - np.log(np.maximum(sizes, 1))))
    # In a skewed forecast, 1.645 of these reach the upper end of the interval as nearly as the lower.
    relative = np.sinh(blend.NORMAL_QUANTILE * np.sqrt(safe)) / blend.NORMAL_QUANTILE
    std = np.where(logs, grown * relative, np.sqrt(variance) * spread)
    return np.where(logs, grown, mean * spread + centre) * sizes, std * sizes


def _location(values: Array) -> tuple[Array, Array]:
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    centre = np.nansum(values, axis=0) / counts
    spread = np.nansum(np.abs(values - centre), axis=0) / counts
    return centre, np.where(spread > 0, spread, np.maximum(np.abs(centre), 1) * 1e-12)


class _Grid:
    """The last rows of each unit on even steps, with every unit ending on the last line."""

    def __init__(self, history: History) -> None:
        ticks, span = np.rint(ticks_at(history.positions)), np.ptp(ticks_at(history.positions)) + 1
        whole = [p for p in history.periods.lengths if p == round(p) and p <= LONGEST_CHANGING_SEASON]
        faint = [p for p in history.cycles if p <= 12 and p == round(p) and 2 * p + 2 <= span][:1]
        self.period = int([*whole, *faint, 1][0])
        self.frequencies = distinct(np.append(history.periods.frequencies, harmonics(self.period, 12)))
        units = np.searchsorted(history.ends // STRIDE, units_at(history.positions))
        before = (np.rint(ticks_at(history.ends))[units] - ticks).astype(int)
        # Long absences are shortened by whole seasons.
        lags, which = np.unique(np.append(0, before), return_inverse=True)
        gaps = np.diff(lags, prepend=0)
        before = np.cumsum(gaps - np.maximum(gaps - LONGEST_GAP, 0) // self.period * self.period)[which[1:]]
        series = len(history.ends) * history.values.shape[1]
        window = np.clip(WINDOW_CELLS // series, LEAST_WINDOW, WINDOW)
        window = max(window, 4 * history.periods.lengths.max(initial=0))
        self.rows = np.flatnonzero(before < window)
        self.shape = max(int(before[self.rows].max()) + 1, 4), len(history.ends)
        self.places = self.shape[0] - 1 - before[self.rows], units[self.rows]
        waves = min(2 * len(self.frequencies), len(self.rows) / 2) / 2
        self.optimism = (len(self.rows) + waves) / (len(self.rows) - waves)
        """The season was fitted to the very rows on which the errors are measured."""

    def laid_out(self, values: Array) -> Array:
        """Rows that fall on one step are averaged."""
        sums, counts = np.zeros((2, *self.shape, values.shape[1]))
        np.add.at(sums, self.places, np.nan_to_num(values))
        np.add.at(counts, self.places, ~np.isnan(values))
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)

    def recency(self, trial: Trial) -> Array:
        return np.asarray(trial.recency[self.places[0], None])


def _without_season(values: Array, history: History, grid: _Grid, future: Array) -> tuple[Array, Array]:
    """The values less their fixed season, and that season at the future positions."""
    if not len(grid.frequencies):
        return values, np.zeros((*future.shape, values.shape[1]))
    positions = history.positions[grid.rows]
    season = fit_season(values, positions, grid.frequencies)
    # The waves of all the steps to come might not fit in memory at once.
    parts = np.array_split(future.ravel(), future.size * len(grid.frequencies) // WINDOW_CELLS + 1)
    ahead = np.concatenate([season.at(part) for part in parts])
    return values - season.at(positions), ahead.reshape(*future.shape, -1)
