"""What the picked structure adds to a forecast: signals that the columns share, and regimes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, normalise
from ngsi.matrix.algebra.markov import stationary
from ngsi.matrix.series.blend import RollingOrigins, Tried, from_own_past
from ngsi.matrix.series.forecaster import Forecaster

MOST_SIGNALS = 8


@dataclass(frozen=True)
class Signals(Forecaster, saved_as="forecaster of signals"):
    """The leading signals stand far above the noise, so they are forecast apart from each column's rest."""

    of_parts: Forecaster
    centre: Array
    noise: Array
    directions: Array
    errors: Array
    """The mean squared one-step error of each part."""

    @property
    def back(self) -> Array:
        return np.asarray(np.vstack([self.directions, np.eye(len(self.noise))]) * self.noise)

    def ahead(self, horizon: int) -> tuple[Array, Array]:
        (mean, growth), back = self.of_parts.ahead(horizon), self.back
        shares = self.errors[:, None] * back**2 + 1e-100
        return mean @ back + self.centre, growth @ shares / shares.sum(axis=0)

    def after(self, series: Array, skipped: int) -> Signals:
        parts = _parts((series - self.centre) / self.noise, self.directions)
        return replace(self, of_parts=self.of_parts.after(parts, skipped))


def through_signals(trial: RollingOrigins, rank: int, noise: Array) -> Tried:
    series = trial.series
    centre = np.nansum(series, axis=0) / np.maximum((~np.isnan(series)).sum(axis=0), 1)
    white = (series - centre) / noise
    flat = np.nan_to_num(white.reshape(-1, series.shape[2])[-2000:])
    directions = np.linalg.svd(flat, full_matrices=False)[2][: min(rank, MOST_SIGNALS, series.shape[2] - 1)]
    parts = replace(trial, series=_parts(white, directions))
    past, of_parts = from_own_past(parts)[0]
    errors = (np.nan_to_num(past - parts.truth)[:, 0] ** 2).mean(axis=(0, 1))
    found = Signals(of_parts, centre, noise, directions, errors)
    return Tried(past @ found.back + centre, found)


def _parts(white: Array, directions: Array) -> Array:
    """The signals, and then what each column has left."""
    seen, white = ~np.isnan(white), np.nan_to_num(white)
    for _ in range(10 * (not seen.all())):
        white = np.where(seen, white, white @ directions.T @ directions)
    signals = np.where(seen.mean(axis=2, keepdims=True) >= 0.5, white @ directions.T, np.nan)
    return np.concatenate([signals, np.where(seen, white - signals @ directions, np.nan)], 2)


@dataclass(frozen=True)
class RegimeForecaster(Forecaster, saved_as="forecaster of regimes"):
    """``E[row t + h] = chances[t] @ transitions ** h @ centres``; and the variances that go with it."""

    transitions: Array
    centres: Array
    spreads: Array
    of_steps: bool
    """Whether they set how the series moves, rather than where it lies. Then only the ratios are of use."""
    chances: Array
    """After the last step, (units, regimes)."""

    def ahead(self, horizon: int) -> tuple[Array, Array]:
        usual = self._usual(powers := self._powers(horizon))
        return self.chances @ powers @ self.centres, (usual / usual[0])[:, None]

    def after(self, series: Array, skipped: int) -> RegimeForecaster:
        start = self if skipped == 0 else replace(self, chances=stationary(self.transitions))
        return replace(self, chances=start.filtered(series)[-1])

    def filtered(self, series: Array) -> Array:
        values = _changes(series) if self.of_steps else series
        seen = ~np.isnan(values)[:, :, None]
        squares = (np.nan_to_num(values)[:, :, None] - self.centres) ** 2 * seen
        found, chances = [], self.chances
        for likelihood in normalise(
            -0.5 * (squares / self.spreads + seen * np.log(self.spreads)).sum(axis=3)
        )[0]:
            chances = chances @ self.transitions * likelihood
            found.append(chances := chances / chances.sum(axis=1, keepdims=True))
        return np.array(found)

    def from_origins(self, chances: Array, horizon: int) -> tuple[Array, Array]:
        """The means, and the variances over the usual ones: (origins, horizon, units, columns)."""
        powers = self._powers(horizon)
        later = chances[:, None] @ powers
        ratios = self._variance(later) / self._usual(powers)[:, None]
        if self.of_steps:
            ratios = ratios.cumsum(axis=1) / np.arange(1, horizon + 1)[:, None, None]
        return later @ self.centres, ratios

    def _powers(self, horizon: int) -> Array:
        powers = [self.transitions]
        while len(powers) < horizon:
            powers.append(powers[-1] @ self.transitions)
        return np.array(powers)

    def _variance(self, chances: Array) -> Array:
        return np.asarray(chances @ (self.spreads + self.centres**2) - (chances @ self.centres) ** 2)

    def _usual(self, powers: Array) -> Array:
        usual = stationary(self.transitions)
        foreseen = usual @ (powers @ self.centres - usual @ self.centres) ** 2
        return np.asarray(self._variance(usual @ powers) - foreseen)


def through_regimes(
    trial: RollingOrigins, memberships: Array, transitions: Array, of_steps: bool
) -> tuple[RegimeForecaster, Array, Array]:
    """With what they made of the past: the means, and the variances over the usual ones.

    ``memberships`` (steps, units, regimes) saw both sides, so they only give each regime's mean and spread.
    """
    series = _changes(trial.series) if of_steps else trial.series
    seen, values, memberships = ~np.isnan(series), np.nan_to_num(series), np.nan_to_num(memberships)
    counts = np.einsum("tuk,tuc->kc", memberships, seen) + 1e-9
    centres = np.einsum("tuk,tuc->kc", memberships, values) / counts
    sums = np.einsum("tuk,tukc->kc", memberships, (values[:, :, None] - centres) ** 2 * seen[:, :, None])
    spreads = (sums + 2 * sums.sum(axis=0) / counts.sum(axis=0)) / (counts + 2) + 1e-100
    found = RegimeForecaster(transitions, centres, spreads, of_steps, stationary(transitions))
    filtered = found.filtered(trial.series)
    past = found.from_origins(filtered[trial.origins[:-1]], trial.reach)
    return replace(found, chances=filtered[-1].copy()), *past


def _changes(series: Array) -> Array:
    return np.diff(series, axis=0, prepend=np.nan)
