"""Exponential smoothers, many at once, run forward through many series.

With the running mean ``m``, a smoother predicts ``m + keep * (level - m) + damping * slope + season``. Each
state then moves by its own share of the error. ``keep < 1`` is the steady state of a chain's Kalman filter,
and the rest are Holt-Winters' methods. Series are (steps, units, columns), with NaN for gaps.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array

FAMILIES = ("reverting", "level", "drift", "trend")
_GAINS = (0.03, 0.08, 0.15, 0.3, 0.5, 0.75, 1.0)
_TRENDS = ((0.03, 1.0), (0.1, 0.98), (0.25, 0.95), (0.25, 0.8), (0.6, 0.9), (0.5, 1.0))
HUBER = 2.5
"""A robust smoother follows an error no further than this many typical changes."""


class Settings(NamedTuple):
    """Each broadcasts against (smoothers, units, columns)."""

    family: Array
    gain: Array
    keep: Array
    slope_gain: Array
    """As a share of the level's gain."""
    damping: Array
    season_gain: Array
    reach: Array

    def take(self, chosen: Array) -> Settings:
        """For each column its own smoothers, (smoothers, columns)."""
        return Settings(*(field[:, 0, 0][chosen][:, None] for field in self))


def all_settings(seasonal: bool) -> Settings:
    shapes = [
        (0, 0.0, 0.0, 0.0, 0.0),
        *((0, gain, keep, 0.0, 0.0) for gain in (0.15, 0.4, 0.7, 1.0) for keep in (0.5, 0.8, 0.92, 0.98)),
        *((1, gain, 1.0, 0.0, 0.0) for gain in _GAINS),
        *((2, gain, 1.0, 0.0, 1.0) for gain in _GAINS),
        *((3, gain, 1.0, *trend) for gain in _GAINS[2:] for trend in _TRENDS),
    ]
    seasons = (0.0, 0.08, 0.25, 0.6) if seasonal else (0.0,)
    rows = [(*shape, *rest) for shape in shapes for rest in product(seasons, (np.inf, HUBER))]
    return Settings(*np.array(rows).T[:, :, None, None])


def few_settings(seasonal: bool) -> Settings:
    """Enough to compare scales by."""
    every = all_settings(seasonal)
    kept = np.isinf(every.reach) & np.isin(every.season_gain, (0, 0.25)) & np.isin(every.keep, (0, 0.8, 1))
    kept &= np.isin(every.gain, (0, 0.15, 0.5, 0.7, 1)) & np.isin(every.slope_gain, (0, 0.25))
    return every.take(np.flatnonzero(kept)[:, None])


class SmootherRun(NamedTuple):
    losses: Array
    """The weighted sum of absolute one-step errors, (smoothers, units, columns)."""
    states: Array
    """At each origin the mean, the level and the slope, (origins, 3, smoothers, units, columns)."""
    seasons: Array
    """At each origin the season of the steps to come, (origins, period, smoothers, units, columns)."""


class LastStates(NamedTuple):
    """Where an earlier run ended."""

    states: Array
    seasons: Array
    """As at one origin of a ``SmootherRun``."""
    counts: Array
    """How many steps each series has had observed."""
    typical_change: Array


def run(
    series: Array,
    settings: Settings,
    period: int,
    weights: Array,
    origins: Array,
    start: LastStates | None = None,
) -> SmootherRun:
    """``weights`` has a line for each step. An origin is the last step that a forecast has seen."""
    seen, start = ~np.isnan(series), start or _cold_start(series, settings, period)
    values, counts = np.where(seen, series, 0), start.counts + np.cumsum(seen, axis=0)
    (mean, level, slope), season = start.states.copy(), start.seasons.copy()
    shape, mean = level.shape, mean[0]
    means = np.where(
        counts > 0, (start.counts * mean + np.cumsum(values, axis=0)) / np.maximum(counts, 1), mean
    )
    losses, reach = np.zeros(shape), settings.reach * start.typical_change
    drifts, learns_slope = settings.family == 2, 1.0 * (settings.family >= 2)
    season_gain = settings.season_gain * (1 - 0.8 * settings.gain)
    steady = settings.gain, settings.gain * settings.slope_gain
    wanted, states, seasons = set(origins.tolist()), [], []
    weights, turns, least = weights[:, None, None] * (counts > 2), np.arange(period), -reach
    first_gain, slope_lag = 1.0 + learns_slope, 2.0 - drifts
    for step, (value, known, count) in enumerate(
        zip(values, 1.0 * seen, np.maximum(counts, 1.0), strict=True)
    ):
        slope = settings.damping * slope
        level = mean + settings.keep * (level - mean) + slope
        error = (value - level - season[step % period]) * known
        losses += np.abs(error) * weights[step]
        error = np.minimum(np.maximum(error, least), reach)
        # Early on the states are plain averages, which needs no starting values. A drift stays one.
        gain = np.maximum(steady[0], first_gain / (count + learns_slope))
        level = level + gain * error
        slope += np.maximum(steady[1], learns_slope * gain / (count + slope_lag)) * error
        if period > 1:
            season[step % period] += season_gain * error
        mean = means[step]
        if step in wanted:
            states.append([mean + np.zeros(shape), level, slope.copy()])
            seasons.append(season[(turns + step + 1) % period])
    return SmootherRun(losses, np.array(states), np.array(seasons))


def _cold_start(series: Array, settings: Settings, period: int) -> LastStates:
    first = np.nan_to_num(np.take_along_axis(series, np.isnan(series).argmin(axis=0)[None], 0)[0])
    states = np.zeros((3, *np.broadcast_shapes(settings.gain.shape, first.shape)))
    states[:2] = first
    return LastStates(
        states, np.zeros((period, *states.shape[1:])), np.zeros(first.shape, int), typical_change(series)
    )


def typical_change(series: Array) -> Array:
    """The mean absolute change from one observed step to the next, (units, columns)."""
    changes = np.abs(np.diff(series, axis=0))
    counts = (~np.isnan(changes)).sum(axis=0)
    return np.where(counts > 0, np.nansum(changes, axis=0) / np.maximum(counts, 1), np.inf) + 1e-12


def ahead(states: Array, seasons: Array, settings: Settings, weights: Array, horizon: int) -> Array:
    """The smoothers' forecasts from some origins, weighted and summed: (origins, horizon, units, columns)."""
    steps = np.arange(1, horizon + 1)[:, None, None, None]
    mean, level, slope = states.swapaxes(0, 1)
    found = np.einsum("oksc,hkxc->ohsc", (level - mean) * weights, settings.keep**steps)
    found += np.einsum("oksc,hkxc->ohsc", slope * weights, np.cumsum(settings.damping**steps, axis=0))
    repeated = (seasons * weights).sum(axis=2)[:, np.arange(horizon) % seasons.shape[1]]
    return np.asarray(found + repeated + (mean * weights).sum(axis=1)[:, None])


def growth(settings: Settings, period: int, count: int, horizon: int) -> Array:
    """The variance of the error at each horizon over that of one step, (horizon, smoothers, 1, columns).

    It is ``1 + sum of the squared responses to an earlier error``, plus the variance of a drift or a mean.
    """
    steps = np.arange(1, horizon + 1)[:, None, None, None]
    response = settings.gain * (
        settings.keep**steps + settings.slope_gain * np.cumsum(settings.damping**steps, axis=0)
    )
    response = response + settings.season_gain * (1 - 0.8 * settings.gain) * (steps % period == 0)
    state_variance = (settings.family == 2) * (settings.gain * steps) ** 2 / count
    return np.asarray(1 + np.cumsum(response**2, axis=0) - response**2 + state_variance)
