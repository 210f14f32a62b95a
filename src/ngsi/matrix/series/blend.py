"""Forecasters that were tried on the past, and their blend.

Filling a gap from both sides flatters any smoother, so all that is chosen here is chosen by prediction from
one side: from many origins in the series itself, over several horizons.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ngsi.matrix.algebra.arrays import Array, normalise
from ngsi.matrix.series import smoothers
from ngsi.matrix.series.autoregressive import autoregressive
from ngsi.matrix.series.forecaster import Bank, Forecaster
from ngsi.matrix.series.predictive import KNOTS, shape_of
from ngsi.matrix.series.scales import NORMAL_QUANTILE, QUANTILE
from ngsi.saved import Saved

MOST_ORIGINS, BEST_OF_A_FAMILY = 300, 4
WORKING_CELLS = 300_000
TEMPER = 0.35
"""One-step errors are neither independent nor Laplace, so their likelihood counts for only this much."""
TRUST, POOLING = 1.0, 0.35
"""How firmly past errors set the weights, and how much of a column's record is that of all the columns."""
MOST_REGRESSED_CELLS = 1_000_000
LEAST_WORTH, SIZE_VARIANCE = 0.3, 0.57
"""The second is the variance of a Gaussian error's size, over its mean squared."""
GAUSSIAN_STEPS = 40
"""The shape of the errors is drawn toward a Gaussian's as if by so many."""
STATE_STEP, LATEST_ORIGINS = 0.1, 20
"""States are rounded to this share of a usual one-step error, which adds about 0.1% to a squared error."""


@dataclass(frozen=True)
class RollingOrigins:
    """Series (steps, units, columns), and where forecasts of them are checked."""

    series: Array
    period: int
    """The length of the season that may change, or 1."""
    breadth: int
    """The number of series, or more. The more there are, the fewer origins each needs."""

    @cached_property
    def reach(self) -> int:
        return int(np.clip(max(12, min(self.period, 24)), 1, max(len(self.series) // 4, 1)))

    @cached_property
    def origins(self) -> Array:
        """Those of the past, and then the last step. An odd stride visits every phase of most seasons."""
        count = len(self.series)
        most = int(np.clip(WORKING_CELLS // (self.breadth * self.reach), 8, MOST_ORIGINS))
        span = min(count - 1 - min(max(count // 4, 2), count - 2), MOST_ORIGINS)
        stride = next(s for s in range(max(span // most, 1), count + 2) if np.gcd(s, self.period) == 1)
        return np.append(np.arange(count - 2, count - 2 - span, -stride)[::-1], count - 1)

    @cached_property
    def truth(self) -> Array:
        """(past origins, reach, units, columns)"""
        padded = np.concatenate([self.series, np.full((self.reach, *self.series.shape[1:]), np.nan)])
        found = padded[self.origins[:-1, None] + np.arange(1, self.reach + 1)]
        begun = np.cumsum(~np.isnan(self.series), axis=0)[self.origins[:-1], None] > 1
        return np.where(begun, found, np.nan)

    @cached_property
    def recency(self) -> Array:
        """A weight for each step. The last counts most, as it is most like what is to come."""
        count = len(self.series)
        return 0.5 ** (np.arange(count)[::-1] / max(count / 2, 30))


class Tried(NamedTuple):
    past: Array
    """What it made of the past, (past origins, reach, units, columns)."""
    forecaster: Forecaster


@dataclass(frozen=True)
class Blend(Forecaster, saved_as="blend of forecasters"):
    members: list[Forecaster]
    weights: Array
    """(members, columns)"""

    def ahead(self, horizon: int) -> tuple[Array, Array]:
        means, growths = zip(*(member.ahead(horizon) for member in self.members), strict=True)
        return _mixed(self.weights, means), _mixed(self.weights, growths)

    def coarsened(self, steps: Array) -> Blend:
        # The members' rounding errors are independent, so their weighted squares add up to that of one.
        pairs = zip(self.members, np.sqrt(self.weights).clip(1e-6), strict=True)
        return replace(self, members=[member.coarsened(steps / share) for member, share in pairs])

    def after(self, series: Array, skipped: int) -> Blend:
        return replace(self, members=[member.after(series, skipped) for member in self.members])


def _mixed(weights: Array, parts: Sequence[Array]) -> Array:
    return np.asarray(sum(weight * part for weight, part in zip(weights, parts, strict=True)))


@dataclass(frozen=True)
class ErrorScale(Saved, saved_as="scale of forecast errors"):
    """What past errors say of a forecaster's variances: their size, and their pace with the horizon."""

    size: Array
    """(units, columns)"""
    slopes: Array
    reach: int
    shape: Array
    """As in a ``Predictive``."""

    def variances(self, horizon: int) -> Array:
        """To be multiplied by the forecaster's own growth."""
        return np.asarray((self.size * _pace(self.slopes, self.reach, horizon)) ** 2)


def _lags(reach: int, horizon: int) -> Array:
    lags = np.log(np.arange(1, max(horizon, reach) + 1))
    return np.asarray(np.minimum(lags, lags[reach - 1] + 1) - lags[:reach].mean())[:horizon]


def _pace(slopes: Array, reach: int, horizon: int) -> Array:
    return np.asarray(np.exp(_lags(reach, horizon)[:, None, None] * slopes))


def from_own_past(trial: RollingOrigins) -> tuple[Tried, Array]:
    """The average of smoothers and autoregressions, and each column's best mean absolute one-step error."""
    members, losses = _smoothed(trial)
    for of_changes in (False, True) if trial.series.size <= MOST_REGRESSED_CELLS else ():
        setting = trial.series, trial.recency, trial.origins, trial.reach
        members.append(Tried(*autoregressive(*setting, of_changes)))
    past, forecaster = blend(trial, members)
    return Tried(
        past, forecaster.coarsened(STATE_STEP * _usual_error(past[:, 0] - trial.truth[:, 0]))
    ), losses


def _usual_error(errors: Array) -> Array:
    """Each series' median size of error, or that of late if it is less, as after a stormy past."""
    sizes = np.abs(errors).reshape(len(errors), -1)
    medians = [pd.DataFrame(own).median().to_numpy() for own in (sizes, sizes[-LATEST_ORIGINS:])]
    return np.nan_to_num(np.fmin(*medians)).reshape(errors.shape[1:])


def rough_losses(trial: RollingOrigins) -> Array:
    """In proportion to each column's one-step errors under the best of a few smoothers."""
    losses = _losses(trial, smoothers.few_settings(trial.period > 1)).sum(axis=1).min(axis=0)
    # A smoother is slow to learn a steep line, and would favour any scale that bends it flat.
    seen, changes = ~np.isnan(trial.series), np.diff(trial.series, axis=0)
    rests = np.abs(changes - np.nansum(changes, axis=0) / np.maximum((~np.isnan(changes)).sum(axis=0), 1))[1:]
    straight = np.nansum(rests * trial.recency[2:, None, None], axis=(0, 1))
    is_whole = (~np.isnan(rests)).sum(axis=(0, 1)) >= 0.9 * (seen & (seen.cumsum(axis=0) > 2)).sum(
        axis=(0, 1)
    )
    return np.where(is_whole, np.minimum(losses, straight), losses)


def _smoothed(trial: RollingOrigins) -> tuple[list[Tried], Array]:
    """One for each family of smoothers."""
    series, period = trial.series, trial.period
    every = smoothers.all_settings(period > 1)
    losses = _losses(trial, every)
    counted = (
        trial.recency[:, None, None] * (np.cumsum(~np.isnan(series), axis=0) > 2) * ~np.isnan(series)
    ).sum(0)
    total = np.maximum(counted.sum(axis=0), 1e-9)
    fit = -TEMPER * (counted * np.log(losses + 1e-3 * losses.mean(axis=(0, 1)) + 1e-100)).sum(axis=1)
    fit = fit - fit.max(axis=0)
    # Short series borrow from each other. A robust or changing season must show that it is needed.
    fit += np.maximum(fit, -10).mean(axis=1, keepdims=True) * min(series.shape[2] - 1, 3) / 6
    fit -= 0.5 * np.isfinite(every.reach[:, 0])
    families = [np.where(every.family[:, 0] == at, fit, -np.inf) for at in range(len(smoothers.FAMILIES))]
    chosen = np.concatenate([np.argsort(-own, axis=0, kind="stable")[:BEST_OF_A_FAMILY] for own in families])
    settings, scores = every.take(chosen), np.take_along_axis(fit, chosen, 0)
    _, states, seasons = smoothers.run(series, settings, period, trial.recency, trial.origins)
    counts, change, found = (~np.isnan(series)).sum(axis=0), smoothers.typical_change(series), []
    for start in range(0, len(chosen), BEST_OF_A_FAMILY):
        own = slice(start, start + BEST_OF_A_FAMILY)
        part, weights = (
            smoothers.Settings(*(x[own] for x in settings)),
            normalise(scores[own].T)[0].T[:, None],
        )
        last = states[-1, :, own].copy(), seasons[-1, :, own].copy()
        found.append(
            Tried(
                smoothers.ahead(states[:-1, :, own], seasons[:-1, :, own], part, weights, trial.reach),
                Bank(np.array(part), weights, *last, counts, change, len(series)),
            )
        )
    return found, losses.sum(axis=1).min(axis=0) / total


def _losses(trial: RollingOrigins, settings: smoothers.Settings) -> Array:
    """A few series at a time, since all the smoothers of all of them might not fit in memory."""
    steps, *shape = trial.series.shape
    flat = trial.series.reshape(steps, 1, -1)
    most = max(WORKING_CELLS // 10 // len(settings.gain), 1)
    parts = [
        smoothers.run(flat[:, :, at : at + most], settings, trial.period, trial.recency, np.zeros(0)).losses
        for at in range(0, flat.shape[2], most)
    ]
    return np.concatenate(parts, axis=2).reshape(-1, *shape)


def blend(trial: RollingOrigins, members: Sequence[Tried]) -> Tried:
    """Weights fall with a member's past errors, the faster the more independent trials there were."""
    errors = np.abs(np.array([past for past, _ in members]) - trial.truth)
    seen = ~np.isnan(trial.truth) * trial.recency[trial.origins[:-1], None, None, None]
    errors = np.nan_to_num(errors) * seen
    # Every horizon and every unit counts alike, whatever the size of its errors.
    errors /= np.median(errors.mean(axis=1, keepdims=True), axis=0) + 1e-100
    losses = np.log(errors.mean(axis=(1, 2, 3)) + 1e-3)
    losses -= losses.min(axis=0)
    losses = (1 - POOLING) * losses + POOLING * losses.mean(axis=1, keepdims=True)
    trials = np.sqrt(np.ptp(trial.origins) * trial.series.shape[1] / np.sqrt(trial.reach))
    weights = normalise(-TRUST * 2 * trials * losses.T)[0].T
    pasts, forecasters = zip(*members, strict=True)
    return Tried(_mixed(weights, pasts), Blend(list(forecasters), weights))


def error_scale(trial: RollingOrigins, scores: Array) -> ErrorScale:
    """That with which 90% intervals would have covered 90% of the past.

    ``scores`` are the past errors, over the growth that the forecaster and the regimes led one to expect.
    """
    errors = np.abs(scores)
    weights = ~np.isnan(errors) * trial.recency[trial.origins[:-1], None, None, None] ** 2
    errors = np.nan_to_num(errors)

    def mean(axes: tuple[int, ...], prior: Array | float, worth: Array | float) -> Array:
        return np.asarray(
            ((errors * weights).sum(axes, keepdims=True) + worth * prior)
            / (weights.sum(axes, keepdims=True) + worth)
        )

    fallback = np.nan_to_num(smoothers.typical_change(trial.series), posinf=1.0).mean(axis=0)
    pooled = mean((0, 1, 2), fallback, 1e-3)
    worth = _worth_of_the_pool(mean((0, 1), pooled, LEAST_WORTH)[0, 0], weights[:, 0].sum(axis=0))
    size = mean((0, 1), pooled, worth) + 1e-100
    # Each origin is judged by the size that the others show, or a short unit's errors would all look usual.
    sums, counts = ((own.sum(axis=(0, 1)) - own.sum(axis=1))[:, None] for own in (errors * weights, weights))
    errors = errors / np.maximum((sums + worth * pooled) / (counts + worth), 0.2 * size)
    lags = _lags(trial.reach, trial.reach)
    slopes = lags @ np.log(mean((0, 2), 1.0, 2.0))[0, :, 0] / (lags @ lags + 0.2)
    slopes = np.clip((2 * slopes + slopes.mean()) / 3, -0.1, 0.5)
    errors = errors / _pace(slopes, trial.reach, trial.reach)
    trials = weights[:, 0].sum(axis=(0, 1)) / np.sqrt(trial.reach)
    own = _quantiles(errors.reshape(-1, errors.shape[3]), weights.reshape(-1, errors.shape[3]))
    # For a Gaussian the quantile is 2.06 mean absolute errors.
    tail = (trials * own + 10 * (own.mean() + 2.06) / 2) / (trials + 10)
    # A scale that was estimated from few errors, by a forecaster that was chosen on them, is too small.
    widening = 1.03 + 1.5 / (trials + 2)
    spread = size[0, 0] * tail * widening / NORMAL_QUANTILE
    return ErrorScale(spread, slopes, trial.reach, _shape(scores[:, 0]))


def _worth_of_the_pool(sizes: Array, counts: Array) -> Array:
    """For how many errors of its own a unit takes the size of all: the more, the less the units differ."""
    if len(sizes) < 3:
        return np.full(sizes.shape[1], LEAST_WORTH)
    between = np.log(sizes + 1e-100).var(axis=0, ddof=1) - (SIZE_VARIANCE / (counts + 1)).mean(axis=0)
    return np.maximum(SIZE_VARIANCE / np.maximum(between, 0.05), LEAST_WORTH)


def _shape(scores: Array) -> Array:
    """Of one-step errors. Its 90% interval is as wide as a Gaussian's, since the spread was set by that."""
    counts = np.maximum((~np.isnan(scores)).sum(axis=0), 1)
    # That past forecasts ran high or low says little of the next.
    centred = scores - np.nansum(scores, axis=0) / counts
    centred /= np.sqrt(np.pi / 2) * np.nansum(np.abs(centred), axis=0) / counts + 1e-100
    shape = shape_of(centred.reshape(-1, scores.shape[2]), GAUSSIAN_STEPS)
    return np.asarray(2 * NORMAL_QUANTILE * shape / np.ptp(shape[np.abs(KNOTS) == NORMAL_QUANTILE], axis=0))


def _quantiles(errors: Array, weights: Array) -> Array:
    order = np.argsort(errors, axis=0)
    running = np.cumsum(np.take_along_axis(weights, order, 0), axis=0)
    at = (running >= QUANTILE * running[-1]).argmax(axis=0)
    return np.take_along_axis(errors, np.take_along_axis(order, at[None], 0), 0)[0]
