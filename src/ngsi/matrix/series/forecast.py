"""The steps to come, for every column of every unit, with their standard deviations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series import blend
from ngsi.matrix.series.blend import Backtest, ErrorScale, Tried
from ngsi.matrix.series.forecaster import Forecaster
from ngsi.matrix.series.magnitudes import magnitudes
from ngsi.matrix.series.periods import Periods
from ngsi.matrix.series.positions import STRIDE, ticks_at, units_at
from ngsi.matrix.series.season import Season, distinct, fit_season, harmonics
from ngsi.matrix.series.structured import RegimeForecaster, through_regimes, through_signals
from ngsi.saved import Saved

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


@dataclass(frozen=True)
class Outlook(Saved, saved_as="outlook"):
    """The forecasters at their last states. Its size grows with the series, but not with their rows."""

    ends: Array
    sizes: Array
    centre: Array
    spread: Array
    logs: Array
    """The columns that grow in proportion, and so are forecast by their logarithm."""
    season: Season
    waits: Array
    """For how many steps each series has been empty. It is forecast from that much further back."""
    forecaster: Forecaster
    regimes: RegimeForecaster | None
    errors: ErrorScale
    optimism: float

    def ahead(self, steps: int) -> tuple[Array, Array]:
        """The means and the standard deviations, (steps, units, columns)."""
        horizon = steps + int(self.waits.max())
        mean, variance = self.forecaster.ahead(horizon)
        variance = variance * self.errors.variances(horizon) * self.optimism
        if self.regimes is not None:
            variance = variance * self.regimes.from_origins(self.regimes.chances[None], horizon)[1][0]
        variance = np.take_along_axis(variance, np.arange(steps)[:, None, None] + self.waits, 0)
        future = self.ends + np.arange(1, steps + 1)[:, None]
        # The waves of all the steps to come might not fit in memory at once.
        parts = np.array_split(future.ravel(), future.size * len(self.season.frequencies) // WINDOW_CELLS + 1)
        mean = mean[:steps] + np.concatenate([self.season.at(part) for part in parts]).reshape(
            *future.shape, -1
        )
        grown = np.exp(np.minimum(mean, 700 - np.log(np.maximum(self.sizes, 1))))
        # In a skewed forecast, 1.645 of these reach the upper end of the interval as nearly as the lower.
        relative = np.sinh(blend.NORMAL_QUANTILE * np.sqrt(np.minimum(variance, 4))) / blend.NORMAL_QUANTILE
        std = np.where(self.logs, grown * relative, np.sqrt(variance) * self.spread)
        return np.where(self.logs, grown, mean * self.spread + self.centre) * self.sizes, std * self.sizes

    def after(self, values: Array, ticks: Array) -> Outlook:
        """With the states of one unit moved on through further rows. Nothing is fitted again."""
        steps, following = np.rint(ticks).astype(int), int(np.rint(self.ends[0])) + 1
        first = max(min(steps.min(), following), steps.max() - WINDOW + 1)
        values, own = values / self.sizes, steps >= first
        values = np.where(
            self.logs, np.log(np.where(values > 0, values, np.nan)), (values - self.centre) / self.spread
        )
        places = steps[own] - first, np.zeros(own.sum(), int)
        series = _laid_out((values - self.season.at(ticks))[own], places, (steps.max() - first + 1, 1))
        waits = np.where(np.isnan(series).all(axis=0), self.waits + len(series), _waits(series))
        return replace(
            self,
            ends=ticks.max(keepdims=True),
            waits=np.minimum(waits, LONGEST_GAP),
            forecaster=self.forecaster.after(series, first - following),
            regimes=self.regimes and self.regimes.after(series, first - following),
        )


def fit_outlook(history: History) -> Outlook:
    grid = _Grid(history)
    values, width = history.values[grid.rows], history.values.shape[1]
    sizes = magnitudes(values)
    values = values / sizes
    centre, spread = _location(values)
    with np.errstate(invalid="ignore"):
        low = np.fmin.reduce(values)
        positive = np.flatnonzero((low > 0) & (np.fmax.reduce(values) > LOG_RANGE * low))
    both, positions = np.hstack([(values - centre) / spread, np.log(values[:, positive])]), history.positions
    season = Season(grid.frequencies, np.zeros((0, both.shape[1])))
    if len(grid.frequencies):
        season = fit_season(both, positions[grid.rows], grid.frequencies)
    series = grid.laid_out(both - season.at(positions[grid.rows]))
    trial = Backtest(series, grid.period, series[0].size)
    banks, losses = blend.smoothed(trial)
    own = np.arange(width)
    typical = np.exp(
        np.nansum(np.log(values[:, positive]) * grid.recency(trial), axis=0)
        / np.sum(~np.isnan(values[:, positive]) * grid.recency(trial), axis=0)
    )
    logged = losses[width:] * typical < losses[positive] * spread[positive]
    own[positive[logged]] = width + np.flatnonzero(logged)
    trial = replace(trial, series=series[:, :, own])
    members = [blend.blend(trial, [(past[..., own], bank.of_columns(own)) for past, bank in banks])]
    if history.rank and width > 2:
        members.append(through_signals(trial, history.rank, losses[own] + 1e-9))
    regimes, ratios = None, np.ones(1)
    if history.memberships is not None and history.transitions is not None:
        memberships = grid.laid_out(history.memberships[grid.rows])
        regimes, past, ratios = through_regimes(
            trial, memberships, history.transitions, history.regimes_of_steps
        )
        members += [] if regimes.of_steps else [Tried(past, regimes)]
    found = blend.blend(trial, members)
    return Outlook(
        history.ends,
        sizes,
        centre,
        spread,
        own >= width,
        season.of_columns(own),
        np.minimum(_waits(trial.series), LONGEST_GAP),
        found.forecaster,
        regimes,
        blend.error_scale(trial, found, ratios),
        grid.optimism,
    )


def _waits(series: Array) -> Array:
    return np.asarray((~np.isnan(series[::-1])).argmax(axis=0))


def _laid_out(values: Array, places: tuple[Array, Array], shape: tuple[int, int]) -> Array:
    """Rows that fall on one step are averaged."""
    sums, counts = np.zeros((2, *shape, values.shape[1]))
    np.add.at(sums, places, np.nan_to_num(values))
    np.add.at(counts, places, ~np.isnan(values))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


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
        return _laid_out(values, self.places, self.shape)

    def recency(self, trial: Backtest) -> Array:
        return np.asarray(trial.recency[self.places[0], None])
