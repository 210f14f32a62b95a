"""An AR(1) chain seen through white noise, solved by tridiagonal LAPACK calls."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy.fft import dct
from scipy.linalg import eigh
from scipy.linalg.lapack import dpttrf, dpttrs, dtbtrs

from ngsi.matrix.algebra.arrays import Array, dot_rows, scatter

NO_ORDER = "neighbours are no more alike than any other pair"
NO_FURTHER_ORDER = "its steps show no further order"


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
        system = _System(self, weights, positions)
        return system.forecast(values), system.forecast_variance

    def bridge(self, values: Array, weights: Array, positions: Array) -> tuple[Array, Array]:
        """The mean and variance of each ``z[t]`` given all the other rows."""
        return _System(self, weights, positions).bridge(values)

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
        system = _System(self, weights, positions)
        return system.innovations(values), system.log_jacobian

    def contrasts(self, values: Array, weights: Array, positions: Array) -> tuple[Array, Array]:
        """Like ``innovations``, with each series' unknown offset integrated out.

        These are recursive residuals. The first observed cell only locates the offset, and gives 0.
        """
        system = _System(self, weights, positions)
        errors, level = system.innovations(values), system.innovations(np.ones(system.shape, order="F"))
        known = np.maximum(np.cumsum(level**2, axis=0), 1e-200)
        offsets = np.cumsum(errors[:-1] * level[:-1], axis=0) / known[:-1]
        errors[0] = 0
        errors[1:] -= level[1:] * offsets
        errors[1:] *= np.sqrt(known[:-1] / known[1:])
        seen = np.maximum((weights > 0).sum(axis=0), 1e-200)
        return errors, system.log_jacobian - 0.5 * np.log(known[-1] / seen)


class _System:
    """The tridiagonal precision of the ``z`` of each series, given its observations, as ``L D L'``.

    Series with their own weights are laid end to end, with a link of 0 between them. So that this copies
    nothing, every array is in Fortran order. Several chains are tried at once on an axis before the series.
    """

    def __init__(self, chain: Autoregression, weights: Array, positions: Array) -> None:
        persistence = np.atleast_1d(chain.persistence)
        carry = np.zeros((len(weights) + 1, *persistence.shape), order="F")
        carry[1:-1] = np.power.outer(persistence.T, np.abs(np.diff(positions))).T
        self.carry, self.step = carry, (1 - carry**2) * chain.stationary_variance
        self.ahead = carry[1:] ** 2 / self.step[1:]
        self.precision = np.divide(weights, chain.noise, order="F")
        self.diagonal = np.add(1 / self.step[:-1] + self.ahead, self.precision, order="F")
        self.shape = self.diagonal.shape
        self.link = _flat(np.broadcast_to(-carry[1:] / self.step[1:], self.shape))[
            : self.diagonal.size - 1 or 1
        ]
        self.pivots, self.lower, _ = dpttrf(_flat(self.diagonal), self.link)

    def _right_side(self, values: Array) -> Array:
        return np.multiply(values, self.precision, order="F").reshape(len(self.pivots), -1, order="F")

    @cached_property
    def _filtered_variance(self) -> Array:
        return np.asarray(1 / (self.pivots.reshape(self.shape, order="F") - self.ahead))

    @cached_property
    def forecast_variance(self) -> Array:
        variance = np.array(np.broadcast_to(self.step[:-1], self.shape), order="F")
        variance[1:] += self.carry[1:-1] ** 2 * self._filtered_variance[:-1]
        return variance

    @cached_property
    def _band(self) -> Array:
        """Of ``L``. LAPACK reads neither the unit diagonal nor the last cell."""
        band = np.empty((2, len(self.pivots)), order="F")
        band[1, :-1] = self.lower[: len(self.pivots) - 1]
        return band

    def forecast(self, values: Array) -> Array:
        linear = dtbtrs(self._band, self._right_side(values), uplo="L", diag="U", overwrite_b=1)[0]
        shape = *self.shape[:-1], values.shape[-1]
        mean, gain = np.empty(shape, order="F"), self.carry[1:-1] * self._filtered_variance[:-1]
        mean[0] = 0
        np.multiply(gain, linear.reshape(shape, order="F")[:-1], out=mean[1:])
        return mean

    @cached_property
    def _error_scale(self) -> Array:
        """One over the standard deviation of a one-step error; 0 in a gap."""
        return np.sqrt(self.precision / (self.precision * self.forecast_variance + 1))

    def innovations(self, values: Array) -> Array:
        errors = self.forecast(values)
        np.subtract(values, errors, out=errors)
        errors *= self._error_scale
        return errors

    @property
    def log_jacobian(self) -> Array:
        return np.asarray(np.log(self._error_scale + (self.precision == 0)).sum(axis=0))

    def likelihood(self, values: Array, offsets: bool) -> tuple[Array, Array]:
        """The sum of squares and the log Jacobian of the ``innovations``, or of the ``contrasts``.

        Sums need no errors one by one: ``y' inv(covariance) y = y' precision (y - E[z | y])``.
        """

        def whitened(cells: Array | float) -> Array:
            weighted = np.multiply(cells, self.precision, order="F")
            right = weighted.reshape(len(self.pivots), -1, order="F")
            mean = dpttrs(self.pivots, self.lower, right, overwrite_b=True)[0].reshape(
                weighted.shape, order="F"
            )
            return np.asarray(np.multiply(np.subtract(cells, mean, out=mean), self.precision, out=mean))

        seen = self.precision > 0
        volumes = self.pivots.reshape(self.shape, order="F") * self.step[:-1] / (self.precision + ~seen)
        squares, log_volume = dot_rows(whitened(values).T, values.T).T, np.log(volumes).sum(axis=0)
        if offsets:
            level = whitened(1.0)
            known = np.maximum(level.sum(axis=0), 1e-200)
            squares -= dot_rows(level.T, values.T).T ** 2 / known
            log_volume += np.log(known / np.maximum(seen.sum(axis=0), 1e-200))
        return np.maximum(squares, 0), -0.5 * log_volume

    def bridge(self, values: Array) -> tuple[Array, Array]:
        """The posterior given every row, less each row's own observation."""
        flat, right = _flat(self.diagonal), self._right_side(values)
        total = (self.pivots + dpttrf(flat[::-1], self.link[::-1])[0][::-1] - flat).reshape(
            self.shape, order="F"
        )
        variance = 1 / (total - self.precision)
        mean = dpttrs(self.pivots, self.lower, right)[0].reshape(values.shape, order="F")
        mean *= total
        mean -= right.reshape(values.shape, order="F")
        mean *= variance
        return mean, variance


def _flat(cells: Array) -> Array:
    return cells.ravel(order="F")


def _at(point: Array) -> Autoregression:
    """The chain with this log time constant and log noise."""
    return Autoregression(np.exp(-np.exp(-point[0])), np.exp(point[1]))


_LOWEST, _HIGHEST = np.array([-1.5, -7.0]), np.array([9.0, 7.0])
_WHITE = (-4.0, 0.0)
_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1.5), (0, -1.5), (1, 1.5), (-1, -1.5)])
FEW_CELLS, MOST_CELLS = 4000, 30_000
"""Under the first, a call costs as much as its arithmetic, so chains are tried before they are known to be
needed. The second bounds the cells of all the chains that are tried side by side."""
FEWEST_FOR_A_SCALE = 12


def _profiles(points: Array, values: Array, weights: Array, positions: Array, offsets: bool) -> Array:
    """The log-likelihoods at the best scales, up to a constant: (points, series)."""
    freedom, step = np.maximum((weights > 0).sum(axis=0) - offsets, 0), max(MOST_CELLS // values.size, 1)
    squares, log_jacobians = np.empty((2, len(points), values.shape[1]))
    if offsets:
        # A constant series then leaves no rounding error, which would pass for order.
        values = values - values[(weights > 0).argmax(axis=0), np.arange(values.shape[1])]
    for own in (slice(start, start + step) for start in range(0, len(points), step)):
        system = _System(_at(points[own].T[..., None]), weights[:, None], positions)
        squares[own], log_jacobians[own] = system.likelihood(values[:, None], offsets)
    if 2 * np.count_nonzero(freedom < FEWEST_FOR_A_SCALE) > len(freedom):
        # Very short series cannot each afford a scale.
        squares = squares.mean(axis=1, keepdims=True)
    return np.asarray(log_jacobians - 0.5 * freedom * np.log(squares + 1e-100))


def fit_shared(
    values: Array, weights: Array, positions: Array, offsets: bool
) -> tuple[Autoregression, float]:
    """One chain for all series, by pattern search, and its advantage in nats over white noise."""
    scores: dict[tuple[float, ...], float] = {}
    values, weights = np.asfortranarray(values), np.asfortranarray(weights)

    def score(point: tuple[float, ...], among: list[tuple[float, ...]]) -> float:
        if point not in scores:
            new = [point] if values.size > FEW_CELLS else [own for own in among if own not in scores]
            found = _profiles(np.array(new), values, weights, positions, offsets).sum(axis=1)
            scores.update(zip(new, found.tolist(), strict=True))
        return scores[point]

    first: list[tuple[float, ...]] = [_WHITE, (0.5, -1.0), (2.0, 0.0), (4.0, 3.0)]
    best = max(first[1:], key=lambda point: score(point, first))
    for stride in (1.0, 0.5, 0.25):
        for _ in range(12):
            trials = list(map(tuple, np.clip(stride * _DIRECTIONS + best, _LOWEST, _HIGHEST).tolist()))
            better = next((x for x in trials if score(x, trials) > scores[best] + 0.3), None)
            if better is None:
                break
            best = better
    return _at(np.array(best)), scores[best] - score(_WHITE, first)


def fit_each(values: Array, weights: Array, positions: Array) -> tuple[Autoregression, float]:
    """A chain for each series, kept near the shared one unless its own data object."""
    shared, advantage = fit_shared(values, weights, positions, True)
    centre = np.array([-np.log(-np.log(shared.persistence)), np.log(shared.noise)])
    shifts = np.array([(time, noise) for time in (-2.5, -1.2, 0, 1.5) for noise in (-4, -2, 0, 2)])
    points = np.clip(centre + shifts, _LOWEST, _HIGHEST)
    scores = _profiles(points, values, weights, positions, True)
    moved = np.abs(shifts).sum(axis=1) > 0
    scores -= 2.0 * moved[:, None]
    extra = float((scores.max(axis=0) - scores[~moved][0]).clip(2).sum()) - 2 * values.shape[1]
    return _at(points[scores.argmax(axis=0)].T), advantage + extra


_GRID = np.array([(time, noise) for time in (-4, *np.arange(-1, 7), 9) for noise in np.arange(-6, 8, 1.5)]).T


def fit_evenly_spaced(values: Array) -> Autoregression:
    """A rough chain for each complete series, by Whittle's likelihood, at a twentieth of the cost.

    Cosines make the covariance of a walk with an unknown offset diagonal, and nearly that of any other chain.
    """
    count, (persistence, noise) = len(values), astuple(_at(_GRID[..., None]))
    # Higher frequencies are pooled in ever wider bands.
    edges = np.unique(np.geomspace(1, count, 80).round().astype(int))
    powers, widths = np.add.reduceat(dct(values, axis=0) ** 2, edges[:-1]), np.diff(edges)
    cosines = np.cos(np.pi * (edges[:-1] + edges[1:] - 1) / (2 * count))
    spectra = 1 / (1 + persistence**2 - 2 * persistence * cosines) + noise
    costs = (np.log(spectra) @ widths)[:, None] + (count - 1) * np.log(1 / spectra @ powers + 1e-100)
    # As in ``fit_each``, a series keeps the shared chain unless its own data object.
    costs[costs.sum(axis=1).argmin()] -= 4.0
    return _at(_GRID[:, costs.argmin(axis=0)])


def bridged(values: Array, positions: Array) -> Array:
    """Gaps filled along straight lines."""
    filled = values.copy()
    for column in filled.T if np.isnan(values).any() else ():
        seen = ~np.isnan(column)
        column[~seen] = np.interp(positions[~seen], positions[seen], column[seen]) if seen.any() else 0
    return filled


def slow_basis(values: Array) -> Array:
    """Slow feature analysis: signals that are uncorrelated, now and a step apart. The slowest is first."""
    ridge = 1e-6 * np.eye(values.shape[1])
    return np.asarray(eigh(scatter(np.diff(values, axis=0)), scatter(values) + ridge, check_finite=False)[1])


def lag_correlations(values: Array, lags: int) -> Array:
    """Each series' mean autocorrelation over the first lags: for noise, within ``1 / sqrt(lags * rows)``."""
    centred = values - values.mean(axis=0)
    products = sum((centred[lag:] * centred[:-lag]).sum(axis=0) for lag in range(1, lags + 1))
    return np.asarray(products / (lags * (centred**2).sum(axis=0) + 1e-300))


def stationary_run(persistence: Array, count: int, rng: np.random.Generator) -> Array:
    """Standard normal series, (count, series), with these correlations between neighbours."""
    run = rng.standard_normal((count, len(persistence)))
    for step in range(1, count if persistence.any() else 0):
        run[step] = persistence * run[step - 1] + np.sqrt(1 - persistence**2) * run[step]
    return run
