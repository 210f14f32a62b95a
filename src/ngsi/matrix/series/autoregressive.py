"""Forecasts by regression on the last few values, or on their changes. Unlike a smoother it follows cycles.

The units of a panel share the coefficients, and each has its own mean. Series are (steps, units, columns).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series.forecaster import FAR_AHEAD, Forecaster, on_grid

MOST_LAGS, CLEAR_LAG = 10, 1.5
"""A forecaster must keep a value for each lag, so it ends at the last with this many standard errors."""
MOST_REFITS, REFIT_CELLS = 6, 1_000_000
LARGEST_ROOT, LONGEST_MEMORY = 0.995, 2000
"""With no root above the first, nothing is left of a shock after the second's steps."""


@dataclass(frozen=True)
class Autoregressive(Forecaster, saved_as="autoregressive forecaster"):
    coefficients: Array
    """(lags, columns), from the latest."""
    mean: Array
    """Of the values or of their changes, (units, columns)."""
    recent: Array
    """The last steps, one more than there are lags. Those that no forecast reads are NaN."""
    of_changes: bool
    length: int

    def ahead(self, horizon: int) -> tuple[Array, Array]:
        shock = np.zeros((len(self.coefficients), 1, self.mean.shape[1]))
        shock[-1] = 1
        response = np.concatenate([shock[-1:], _continued(self.coefficients, shock, horizon - 1)])
        if self.of_changes:
            response = response.cumsum(axis=0)
        of_the_drift = self.of_changes * np.arange(1, horizon + 1)[:, None, None] ** 2 / self.length
        return self.means(self.recent, horizon), (response**2).cumsum(axis=0) + of_the_drift

    def means(self, recent: Array, horizon: int) -> Array:
        """From other last steps, which may have an axis of origins after the first."""
        lagged = np.diff(recent, axis=0) if self.of_changes else recent[1:]
        found = _continued(self.coefficients, np.nan_to_num(lagged - self.mean), horizon) + self.mean
        return np.asarray(np.nan_to_num(recent[-1]) + found.cumsum(axis=0) if self.of_changes else found)

    def coarsened(self, steps: Array) -> Autoregressive:
        size, _, width = self.recent.shape
        impulses = np.eye(size)[:, :, None, None] * np.ones(width)
        responses = replace(self, mean=np.zeros((1, width))).means(impulses, FAR_AHEAD)
        return replace(self, recent=on_grid(self.recent, steps, np.abs(responses).max(axis=0)))

    def after(self, series: Array, skipped: int) -> Autoregressive:
        size = len(self.recent)
        if skipped >= 0:
            before = np.concatenate([self.recent, np.repeat(self.recent[-1:], min(skipped, size), axis=0)])
        else:
            before = np.concatenate([np.nan * self.recent, self.recent[:skipped]])
        recent = _carried(np.concatenate([before, series]))[-size:]
        recent = np.where(np.isnan(recent[-1]), self.recent, recent)
        return replace(self, recent=recent, length=self.length + len(series))


def autoregressive(
    series: Array, recency: Array, origins: Array, reach: int, of_changes: bool
) -> tuple[Array, Autoregressive]:
    """What it made of the past, from all origins but the last, and the forecaster at that one.

    No origin is served by coefficients that saw what followed it.
    """
    filled, size = _carried(series), int(np.clip(len(series) // 6, 2, MOST_LAGS)) + 1
    padded = np.concatenate([np.full((size, *series.shape[1:]), np.nan), filled])
    # Changes across a gap count toward the mean, which is then that from end to end.
    values = np.diff(padded, axis=0, prepend=np.nan) if of_changes else padded
    counted = ~np.isnan(np.diff(series, axis=0, prepend=np.nan)) & (np.arange(len(series)) > 1)[:, None, None]

    def fitted(origin: int, least: float = 0) -> Autoregressive:
        own, weights = values[: size + origin + 1], recency[: origin + 1, None, None] / recency[origin]
        known = (~np.isnan(own[size:]) * weights).sum(axis=0)
        mean = np.nansum(own[size:] * weights, axis=0) / np.maximum(known, 1e-9)
        coefficients = _ridge(np.nan_to_num(own - mean), weights * counted[: origin + 1], of_changes, least)
        return Autoregressive(coefficients, mean, padded[origin + 1 :][:size].copy(), of_changes, origin + 1)

    refits = min(int(np.clip(REFIT_CELLS // series.size, 2, MOST_REFITS)), len(origins) - 1)
    past = [
        fitted(part[0]).means(padded[part + np.arange(1, size + 1)[:, None]], reach).swapaxes(0, 1)
        for part in np.array_split(origins[:-1], refits)
    ]
    last = fitted(origins[-1], CLEAR_LAG)
    kept = np.maximum(_orders(last.coefficients != 0) + of_changes, 1)
    recent = np.where(np.arange(size)[::-1, None, None] < kept, last.recent, np.nan)
    return np.concatenate(past), replace(last, coefficients=_stable(last.coefficients), recent=recent)


def _ridge(centred: Array, weights: Array, of_changes: bool, least: float) -> Array:
    """Up to the last lag that reaches ``least`` standard errors. ``centred`` starts before ``weights`` do."""
    count, width = len(weights), centred.shape[2]
    lags = np.arange(1, len(centred) - count)
    shifted = np.sqrt(weights) * [centred[len(centred) - count - lag :][:count] for lag in (0, *lags)]
    design = shifted.reshape(len(shifted), -1, width).transpose(2, 0, 1).copy()
    gram = design @ design.swapaxes(1, 2)
    squares = gram[:, 0, 0]
    if not of_changes:
        squares = np.minimum(squares, squares + gram[:, 1, 1] - 2 * gram[:, 0, 1])
    noise = np.abs(squares) / np.maximum(weights.sum(axis=(0, 1)), 1e-9) + 1e-9 * gram[:, 0, 0] + 1e-100
    # The prior holds far lags nearer to 0 (Litterman 1986).
    penalties = 2 * lags**1.5 * (1 if of_changes else np.where(lags == 1, 0.3, 0.5))
    precision, linear = gram[:, 1:, 1:] + noise[:, None, None] * np.diag(penalties), gram[:, 1:, :1]
    if least:
        # In the Cholesky basis, each term is what its lag adds to the nearer ones.
        added = np.linalg.solve(np.linalg.cholesky(precision), linear)[..., 0] ** 2
        used = lags <= np.maximum(_orders(least**2 * noise < added.T), 1)[:, None]
        precision = np.where(used[:, None] & used[:, :, None], precision, np.eye(len(lags)))
        linear = linear * used[:, :, None]
    return np.linalg.solve(precision, linear)[..., 0].T


def _orders(needed: Array) -> Array:
    """For each column, the furthest of the lags that it needs."""
    return np.asarray((needed * np.arange(1, len(needed) + 1)[:, None]).max(axis=0))


def _stable(coefficients: Array) -> Array:
    """With all roots drawn in alike, if one is too large."""
    size, width = coefficients.shape
    companions = np.tile(np.eye(size, k=-1), (width, 1, 1))
    companions[:, 0] = coefficients.T
    largest = np.maximum(np.abs(np.linalg.eigvals(companions)).max(axis=1), LARGEST_ROOT)
    return np.asarray(coefficients * (LARGEST_ROOT / largest) ** np.arange(1, size + 1)[:, None])


def _continued(coefficients: Array, lagged: Array, horizon: int) -> Array:
    size = len(coefficients)
    path = np.concatenate([lagged, np.zeros((horizon, *lagged.shape[1:]))])
    for step in range(min(horizon, LONGEST_MEMORY)):
        path[size + step] = np.einsum("l...c,lc->...c", path[step : size + step], coefficients[::-1])
    return path[size:]


def _carried(series: Array) -> Array:
    """Each gap with the last value before it."""
    steps = np.arange(len(series))[:, None, None]
    return np.take_along_axis(series, np.maximum.accumulate(steps * ~np.isnan(series), axis=0), 0)
