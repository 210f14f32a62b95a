"""The steps to come, for every column of every unit: the choice of a scale, and the forecasters on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.positions import STRIDE, ticks_at, units_at
from ngsi.matrix.series import blend
from ngsi.matrix.series.blend import ErrorScale, RollingOrigins, Tried
from ngsi.matrix.series.forecaster import Forecaster
from ngsi.matrix.series.periods import Periods
from ngsi.matrix.series.predictive import Predictive
from ngsi.matrix.series.scales import Scale, possible_powers
from ngsi.matrix.series.season import Season, distinct, fit_effects, harmonics
from ngsi.matrix.series.structured import RegimeForecaster, through_regimes, through_signals
from ngsi.saved import Saved

WINDOW, LEAST_WINDOW, WINDOW_CELLS = 1500, 100, 400_000
"""Smoothers forget, so only the last steps are run through: fewer where there are very many series."""
LONGEST_CHANGING_SEASON = 200
LONGEST_GAP = 50


@dataclass(frozen=True)
class History:
    """Rows in the order of their positions, in the user's units, and what was found of them."""

    values: Array
    positions: Array
    ends: Array
    """The position from which each unit is forecast, in increasing order."""
    design: Array
    """The covariates of each row, which may be none."""
    periods: Periods = field(default_factory=Periods.none)
    cycles: Sequence[float] = ()
    """The calendar's periods. One that is too weak to report may still help."""
    rank: int = 0
    memberships: Array | None = None
    transitions: Array | None = None
    regimes_of_steps: bool = False
    """Whether the regimes set how the series moves, rather than where it lies."""


class OneStep(NamedTuple):
    """How the last steps were forecast, each from the one before: (steps, units, columns), on their scale."""

    values: Array
    errors: Array
    scores: Array
    """The errors over the spread that was expected of them."""


@dataclass(frozen=True)
class Outlook(Saved, saved_as="outlook"):
    """The forecasters at their last states. Its size grows with the series, but not with their rows."""

    ends: Array
    scale: Scale
    season: Season
    effects: Array
    """(covariates, columns). One that never changes within a unit has none, as it is part of the level."""
    waits: Array
    """For how many steps each series has been empty. It is forecast from that much further back."""
    forecaster: Forecaster
    regimes: RegimeForecaster | None
    errors: ErrorScale
    optimism: float

    def ahead(self, steps: int, design: Array | None = None) -> Predictive:
        """``design`` has the covariates to come, (steps, units, covariates)."""
        horizon = steps + int(self.waits.max())
        mean, growth = self.forecaster.ahead(horizon)
        variance = growth * self.errors.variances(horizon) * self.optimism
        if self.regimes is not None:
            variance = variance * self.regimes.from_origins(self.regimes.chances[None], horizon)[1][0]
        variance = np.take_along_axis(variance, np.arange(steps)[:, None, None] + self.waits, 0)
        future = self.ends + np.arange(1, steps + 1)[:, None]
        # The waves of all the steps to come might not fit in memory at once.
        parts = np.array_split(future.ravel(), future.size * len(self.season.frequencies) // WINDOW_CELLS + 1)
        known = np.concatenate([self.season.at(part) for part in parts]).reshape(*future.shape, -1)
        if design is not None:
            known += design @ self.effects
        shaped = np.minimum(growth[0] / growth[:steps], 1)
        return Predictive(mean[:steps] + known, np.sqrt(variance), self.errors.shape, shaped, self.scale)

    def after(self, values: Array, ticks: Array, design: Array) -> Outlook:
        """With the states of one unit moved on through further rows. Nothing is fitted again."""
        steps, following = np.rint(ticks).astype(int), int(np.rint(self.ends[0])) + 1
        first = max(min(steps.min(), following), steps.max() - WINDOW + 1)
        rest, own = self.scale.forward(values) - self.season.at(ticks) - design @ self.effects, steps >= first
        series = _laid_out(
            rest[own], (steps[own] - first, np.zeros(own.sum(), int)), (steps.max() - first + 1, 1)
        )
        waits = np.where(np.isnan(series).all(axis=0), self.waits + len(series), _waits(series))
        return replace(
            self,
            ends=ticks.max(keepdims=True),
            waits=np.minimum(waits, LONGEST_GAP),
            forecaster=self.forecaster.after(series, first - following),
            regimes=self.regimes and self.regimes.after(series, first - following),
        )


def fit_outlook(history: History) -> tuple[Outlook, OneStep]:
    grid = _Grid(history)
    scale, season, effects, trial = _on_the_best_scale(history, grid)
    own, losses = blend.from_own_past(trial)
    members = [own]
    if history.rank and len(losses) > 2:
        members.append(through_signals(trial, history.rank, losses + 1e-9))
    regimes, ratios = None, np.ones(1)
    if history.memberships is not None and history.transitions is not None:
        memberships = grid.laid_out(history.memberships[grid.rows])
        regimes, past, ratios = through_regimes(
            trial, memberships, history.transitions, history.regimes_of_steps
        )
        members += [] if regimes.of_steps else [Tried(past, regimes)]
    found = blend.blend(trial, members)
    errors = trial.truth - found.past
    scores = errors / np.sqrt(found.forecaster.ahead(trial.reach)[1] * ratios)
    outlook = Outlook(
        history.ends,
        scale,
        season,
        effects,
        np.minimum(_waits(trial.series), LONGEST_GAP),
        found.forecaster,
        regimes,
        blend.error_scale(trial, scores),
        grid.optimism,
    )
    values = grid.laid_out(scale.forward(history.values[grid.rows]))[trial.origins[:-1] + 1]
    return outlook, OneStep(values, errors[:, 0].copy(), scores[:, 0].copy())


def _on_the_best_scale(history: History, grid: _Grid) -> tuple[Scale, Season, Array, RollingOrigins]:
    """That on which each column's next step is best foreseen, and what its season and covariates leave."""
    values, positions, design = (
        own[grid.rows] for own in (history.values, history.positions, history.design)
    )
    columns, powers = possible_powers(values)
    width, values = values.shape[1], values[:, columns]
    scale = Scale.of(values, powers)
    scores = scale.forward(values)
    season, effects = fit_effects(scores, positions, grid.frequencies, design)
    trial = RollingOrigins(
        grid.laid_out(scores - season.at(positions) - design @ effects), grid.period, grid.breadth
    )
    own = np.arange(width)
    if len(columns) > width:
        stretch = scale.log_stretch(values, trial.recency[grid.places[0], None])
        order = np.lexsort((np.log(blend.rough_losses(trial) + 1e-12) + stretch, columns))
        own = order[np.searchsorted(columns[order], own)]
    return (
        scale.of_columns(own),
        season.of_columns(own),
        effects[:, own],
        replace(trial, series=trial.series[:, :, own]),
    )


def _waits(series: Array) -> Array:
    return np.asarray((~np.isnan(series[::-1])).argmax(axis=0))


def _laid_out(values: Array, places: tuple[Array, Array], shape: tuple[int, int]) -> Array:
    """Rows that fall on one step are averaged."""
    sums, counts = np.zeros((2, *shape, values.shape[1]))
    np.add.at(sums, places, np.nan_to_num(values))
    np.add.at(counts, places, ~np.isnan(values))
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


class _Grid:
    """The last rows of each unit on even steps, with every unit ending on the last line."""

    def __init__(self, history: History) -> None:
        ticks, span = np.rint(ticks_at(history.positions)), np.ptp(ticks_at(history.positions)) + 1
        whole = [p for p in history.periods.lengths if p == round(p) and p <= LONGEST_CHANGING_SEASON]
        weak = [p for p in history.cycles if p <= 12 and p == round(p) and 2 * p + 2 <= span][:1]
        self.period = int([*whole, *weak, 1][0])
        self.frequencies = distinct(np.append(history.periods.frequencies, harmonics(self.period, 12)))
        units = np.searchsorted(history.ends // STRIDE, units_at(history.positions))
        before = (np.rint(ticks_at(history.ends))[units] - ticks).astype(int)
        # Long absences are shortened by whole seasons.
        lags, which = np.unique(np.append(0, before), return_inverse=True)
        gaps = np.diff(lags, prepend=0)
        before = np.cumsum(gaps - np.maximum(gaps - LONGEST_GAP, 0) // self.period * self.period)[which[1:]]
        self.breadth = len(history.ends) * history.values.shape[1]
        window = np.clip(WINDOW_CELLS // self.breadth, LEAST_WINDOW, WINDOW)
        window = max(window, 4 * history.periods.lengths.max(initial=0))
        self.rows = np.flatnonzero(before < window)
        self.shape = max(int(before[self.rows].max()) + 1, 4), len(history.ends)
        self.places = self.shape[0] - 1 - before[self.rows], units[self.rows]
        terms = min(2 * len(self.frequencies) + history.design.shape[1], len(self.rows) / 2) / 2
        self.optimism = (len(self.rows) + terms) / (len(self.rows) - terms)
        """The season and the effects were fitted to the very rows on which the errors are measured."""

    def laid_out(self, values: Array) -> Array:
        return _laid_out(values, self.places, self.shape)
