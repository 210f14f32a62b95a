"""An AR(1) chain seen through white noise, solved by tridiagonal LAPACK calls."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.lapack import dpttrf, dtbtrs

from ngsi.matrix.algebra.arrays import Array, scatter

NO_ORDER = "neighbours are no more alike than any other pair"


@dataclass(frozen=True)
class Autoregression:
    """``z[t] = persistence * z[t-1] + N(0, 1)``, seen with noise of variance ``noise / weight``.

    Series are columns, with a position for each row. Each parameter is one number, or one for each series.
    """

    persistence: Array
    noise: Array

    @property
    def stationary_variance(self) -> Array:
        return 1 / (1 - self.persistence**2)

    def forecast(self, values: Array, weights: Array, positions: Array) -> tuple[Array, Array]:
        """The mean and variance of each ``z[t]`` given the rows before it.

        ``weights`` has one column when all series share it, and then one factorisation serves them all.
        """
        count, width = values.shape
        carry = np.zeros((count + 1, np.size(self.persistence)))
        carry[1:-1] = self.persistence ** np.abs(np.diff(positions))[:, None]
        step = (1 - carry**2) * self.stationary_variance
        ahead = carry[1:] ** 2 / step[1:]
        precision = weights / self.noise
        diagonal = 1 / step[:-1] + ahead + precision
        link = np.broadcast_to(-carry[1:] / step[1:], diagonal.shape)
        # Series with their own weights are laid end to end; the link between two of them is 0.
        pivots, lower, _ = dpttrf(diagonal.T.ravel(), link.T.ravel()[: max(link.size - 1, 1)])
        band = np.ones((2, len(pivots)), order="F")
        band[1, :-1] = lower[: len(pivots) - 1]
        right = (values * precision).T.reshape(-1, len(pivots)).T
        linear = dtbtrs(band, right, uplo="L", diag="U", overwrite_b=1)[0].T.reshape(width, count).T
        filtered = 1 / (pivots.reshape(-1, count).T - ahead)
        mean = np.zeros((count, width), order="F")
        mean[1:] = (carry[1:-1] * filtered[:-1]) * linear[:-1]
        variance = np.broadcast_to(step[:-1], filtered.shape).copy()
        variance[1:] += carry[1:-1] ** 2 * filtered[:-1]
        return mean, variance

    def bridge(self, values: Array, weights: Array, positions: Array) -> tuple[Array, Array]:
        """The mean and variance of each ``z[t]`` given all the other rows."""
        before, before_variance = self.forecast(values, weights, positions)
        after, after_variance = (x[::-1] for x in self.forecast(values[::-1], weights[::-1], positions[::-1]))
        variance = 1 / (1 / before_variance + 1 / after_variance - 1 / self.stationary_variance)
        return (before / before_variance + after / after_variance) * variance, variance

    def interpolate(
        self, values: Array, weights: Array, positions: Array, wanted: Array | None, count: int
    ) -> tuple[Array, Array]:
        """The mean and variance of ``z`` at ``count`` new positions, or with no position at all."""
        if wanted is None:
            return np.zeros((count, values.shape[1])), np.ones((count, 1)) * self.stationary_variance
        grid = np.union1d(positions, wanted)
        known = np.searchsorted(grid, positions)
        spread_values, spread_weights = (np.zeros((len(grid), x.shape[1])) for x in (values, weights))
        spread_values[known], spread_weights[known] = values, weights
        mean, variance = self.bridge(spread_values, spread_weights, grid)
        at = np.searchsorted(grid, wanted)
        return mean[at], variance[at]

    def innovations(self, values: Array, weights: Array, positions: Array) -> tuple[Array, Array]:
        """Standardised one-step errors, 0 in gaps, and the log of each series' Jacobian."""
        mean, variance = self.forecast(values, weights, positions)
        seen = weights > 0
        variance += self.noise / np.where(seen, weights, 1)
        return (values - mean) * (seen / np.sqrt(variance)), -0.5 * (seen * np.log(variance)).sum(axis=0)

    def contrasts(self, values: Array, weights: Array, positions: Array) -> tuple[Array, Array]:
        """Like ``innovations``, with each series' unknown offset integrated out.

        These are recursive residuals. The first observed cell only locates the offset, and gives 0.
        """
        errors, log_jacobian = self.innovations(values, weights, positions)
        shape = np.broadcast_shapes(weights.shape, np.shape(self.persistence), np.shape(self.noise))
        level = self.innovations(np.ones(shape), weights, positions)[0]
        known = np.maximum(np.cumsum(level**2, axis=0), 1e-200)
        known_before = np.vstack([np.zeros_like(known[:1]), known[:-1]])
        pull = errors * level
        offset = (np.cumsum(pull, axis=0) - pull) / np.maximum(known_before, 1e-200)
        residuals = (errors - level * offset) * np.sqrt(known_before / known)
        return residuals, log_jacobian - 0.5 * np.log(
            known[-1] / np.maximum((weights > 0).sum(axis=0), 1e-200)
        )

    def profile(self, values: Array, weights: Array, positions: Array, offsets: bool) -> Array:
        """Each series' log-likelihood at its own best scale, up to a constant."""
        errors, log_jacobian = (self.contrasts if offsets else self.innovations)(values, weights, positions)
        freedom = np.maximum((weights > 0).sum(axis=0) - offsets, 0)
        squares = (errors**2).sum(axis=0)
        if np.median(freedom) < 12:
            # Very short series cannot each afford a scale.
            squares = np.full(len(squares), squares.mean())
        return log_jacobian - 0.5 * freedom * np.log(squares + 1e-100)


def _at(point: Array) -> Autoregression:
    """The chain with this log time constant and log noise."""
    return Autoregression(np.exp(-np.exp(-point[0])), np.exp(point[1]))


_LOWEST, _HIGHEST = np.array([-1.5, -7.0]), np.array([9.0, 7.0])


def fit_shared(
    values: Array, weights: Array, positions: Array, offsets: bool
) -> tuple[Autoregression, float]:
    """One chain for all series, by pattern search, and its advantage in nats over white noise."""
    scores: dict[tuple[float, float], float] = {}

    def score(point: Array) -> float:
        key = (point[0], point[1])
        if key not in scores:
            scores[key] = float(_at(point).profile(values, weights, positions, offsets).sum())
        return scores[key]

    best = max(np.array([[0.5, -1.0], [2.0, 0.0], [4.0, 3.0]]), key=score)
    directions = [np.array(x) for x in ((1, 0), (-1, 0), (0, 1.5), (0, -1.5), (1, 1.5), (-1, -1.5))]
    for stride in (1.0, 0.5, 0.25):
        for _ in range(12):
            trials = (np.clip(best + stride * x, _LOWEST, _HIGHEST) for x in directions)
            better = next((x for x in trials if score(x) > score(best) + 0.3), None)
            if better is None:
                break
            best = better
    white = float(
        Autoregression(np.array(0.0), np.array(1.0)).profile(values, weights, positions, offsets).sum()
    )
    return _at(best), score(best) - white


def fit_each(values: Array, weights: Array, positions: Array) -> tuple[Autoregression, float]:
    """A chain for each series, kept near the shared one unless its own data object."""
    shared, advantage = fit_shared(values, weights, positions, True)
    centre = np.array([-np.log(-np.log(shared.persistence)), np.log(shared.noise)])
    shifts = np.array([(time, noise) for time in (-2.5, -1.2, 0, 1.5) for noise in (-4, -2, 0, 2)])
    points = np.clip(centre + shifts, _LOWEST, _HIGHEST)
    scores = np.array([_at(point).profile(values, weights, positions, True) for point in points])
    moved = np.abs(shifts).sum(axis=1) > 0
    scores -= 2.0 * moved[:, None]
    extra = float((scores.max(axis=0) - scores[~moved][0]).clip(2).sum()) - 2 * values.shape[1]
    return _at(points[scores.argmax(axis=0)].T), advantage + extra


def slow_basis(values: Array) -> Array:
    """Slow feature analysis: signals that are uncorrelated, now and a step apart. The slowest is first."""
    ridge = 1e-6 * np.eye(values.shape[1])
    return np.asarray(eigh(scatter(np.diff(values, axis=0)), scatter(values) + ridge, check_finite=False)[1])


def lag_correlations(values: Array, lags: int) -> Array:
    """Each series' mean autocorrelation over the first lags. For noise it is within ``1 / sqrt(lags *
    rows)``."""
    centred = values - values.mean(axis=0)
    products = sum((centred[lag:] * centred[:-lag]).sum(axis=0) for lag in range(1, lags + 1))
    return np.asarray(products / (lags * (centred**2).sum(axis=0) + 1e-300))
