"""Counts: negative binomial, with the mean ``mu = exp(f)`` and the variance ``mu + noise * mu**2``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betainc, digamma, gammaln, ndtr, ndtri

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise
from ngsi.matrix.observe.likelihood import NODES, WEIGHTS, Likelihood, Site

LEAST_DISPERSION, MOST_DISPERSION = 1e-4, 50.0
NEWTON_STEPS, LONGEST_STEP = 5, 2.0
LAPLACE_STEPS, ROUGH = 2, 0.01
TABULATED = 48
CLEAR_SPREADS, CLEAR_TAILS = 3, 10
"""A bound that lies so many standard deviations, and lengths of the tail, above the mean cuts nothing off."""
NARROW = 0.25
"""The latent variance below which a capped moment needs only three nodes."""
_FEW = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
LARGEST_LOG_RATE = 40


def _rate(mean: Array, variance: Array | float = 0.0) -> Array:
    return np.exp(np.minimum(mean + variance / 2, LARGEST_LOG_RATE))


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    name = "negative binomial"

    def log_density(self, values: Array, latent: Array) -> Array:
        return self._log_ways(values) + self._log_kernel(values, latent)

    def _log_ways(self, values: Array) -> Array:
        return _where_counted(
            lambda y, r: gammaln(y + r) - gammaln(r) - gammaln(y + 1), values, 1 / self.noise
        )

    def _log_kernel(self, values: Array, latent: Array) -> Array:
        odds = np.minimum(latent, 40) + np.log(self.noise)
        return np.asarray(values * odds - (values + 1 / self.noise) * np.log(1 + np.exp(odds)))

    def site(self, values: Array, mean: Array, variance: Array) -> Site:
        """Fisher's site at the expected rate. It is exact for a Poisson."""
        rate = _rate(mean)
        if variance.any():
            rate = _rate(mean, variance / (1 + self.noise * rate))
        damping = 1 / (1 + self.noise * rate)
        return Site((values - rate) * damping, rate * damping)

    def first_guess(self, values: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Roughly the posterior given each count alone. From a wide prior, sites take dozens of steps."""
        error = 1 / (values + 0.5) + self.noise
        share = variance / (variance + error)
        step = share * (np.log(values + 0.5) - mean)
        return mean + np.where(values > 0, step, np.minimum(step, 0)), share * error

    @property
    def latent_variance(self) -> Array:
        return np.log1p(self.noise)

    def widened(self, mean: Array, variance: Array) -> tuple[Self, Array]:
        """With the same mean and variance."""
        return replace(
            self, noise=(1 + self.noise) * np.exp(np.minimum(variance, 20)) - 1
        ), mean + variance / 2

    def tilted(self, values: Array, mean: Array, variance: Array) -> tuple[Array, Site]:
        """By Laplace's method with its next terms, or by quadrature in the cells where that is rough."""
        variance, trials = np.maximum(variance, 1e-6), values + 1 / self.noise
        inverse, moved, step = 1 / variance, np.zeros(1), np.zeros(1)
        for _ in range(LAPLACE_STEPS):
            moved = moved + step
            odds = self.noise * _rate(mean + moved)
            rest = 1 / (1 + odds)
            pull = trials * odds * rest
            bend, slope = pull * rest, values - pull - moved * inverse
            step = (slope / (bend + inverse)).clip(-1, 1)
        third, fourth = bend * (1 - 2 * rest), bend * (6 * rest * (1 - rest) - 1)
        width = 1 / (bend + inverse - third * step)
        shift, stretch = third * (square := width * width) / 2, fourth * square
        skew = 2 * shift * third * width
        logs = values * (np.minimum(mean + moved, LARGEST_LOG_RATE) + np.log(self.noise)) + trials * np.log(
            rest
        )
        logs += (
            slope * step - moved * moved * inverse + np.log(width * inverse) + stretch / 4 + skew / 2.4
        ) / 2
        moved, left = moved + step + shift, width * (1 + stretch / 2 + skew)
        # About how far a further step or term would move the mean, in standard deviations.
        if (rough := (bend + np.abs(slope)) * np.sqrt(width) * (step * step + square) > ROUGH).any():
            noise, *cells = (x[rough] for x in np.broadcast_arrays(self.noise, values, mean, variance))
            logs[rough], moved[rough], left[rough] = NegativeBinomial(noise)._by_nodes(*cells)  # noqa: SLF001
        return self._log_ways(values) + logs, Site(moved * inverse, (1 - left * inverse) * inverse)

    def _by_nodes(self, values: Array, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """The kernel's log mean, and the tilted shift and variance, by Gauss-Hermite about the mode."""
        mode = self.first_guess(values, mean, variance)[0]
        for _ in range(NEWTON_STEPS):
            slope, precision = self.site(values, mode, np.zeros(1))
            width = 1 / (precision + 1 / variance)
            mode = mode + np.clip((slope - (mode - mean) / variance) * width, -LONGEST_STEP, LONGEST_STEP)
        steps = mode - mean + _NODES[:, None] * np.sqrt(width)
        logs = self._log_kernel(values, mean + steps) - 0.5 * steps**2 / variance
        weights, log_total = normalise(logs.T + np.log(_WEIGHTS / _WEIGHTS.sum()) + _NODES**2 / 2)
        moved = dot_rows(weights, steps.T)
        return log_total + 0.5 * np.log(width / variance), moved, dot_rows(weights, (steps - moved).T ** 2)

    def pseudo_observation(self, values: Array, mean: Array) -> Array:
        return mean + np.log1p(self.noise * values) - np.log1p(self.noise * _rate(mean))

    def learned(self, values: Array, seen: Array, mean: Array, variance: Array, site: Site) -> Self:
        """A scoring step for the log dispersion, which is drawn a little toward the columns' typical one."""
        shape, rate = 1 / self.noise, _rate(mean)
        damping = 1 / (1 + self.noise * rate)
        by_shape = _where_counted(lambda y, r: digamma(y + r) - digamma(r), values, shape)
        by_shape += np.log(damping) + (rate - values) * self.noise * damping
        share = self.noise * site.precision
        # The latent value's posterior variance is misfit that the fit has absorbed.
        score = (0.5 * variance * site.precision * share - shape * by_shape * seen).sum(axis=0)
        information = 0.5 * (share * share).sum(axis=0) / (1 + 0.25 * self.noise) + 1e-9
        typical = np.average(np.log(self.noise), weights=np.minimum(information, 5))
        step = (score + 0.3 * (typical - np.log(self.noise))) / (information + 0.3)
        noise = self.noise * np.clip(1 + step, 0.25, 3)
        return replace(self, noise=noise.clip(LEAST_DISPERSION, MOST_DISPERSION))

    def quantiles(self, values: Array, latent: Array, uniform: Array) -> Array:
        shape, failure = np.broadcast_arrays(1 / self.noise, 1 / (1 + self.noise * _rate(latent)))
        below, counted = np.zeros(values.shape), values > 0
        below[counted] = betainc(shape[counted], values[counted], failure[counted])
        return ndtri((below + uniform * np.exp(self.log_density(values, latent))).clip(1e-12, 1 - 1e-12))

    def at_scores(self, scores: Array, latent: Array) -> Array:
        from scipy.stats import nbinom

        failure = 1 / (1 + self.noise * _rate(latent))
        return np.asarray(nbinom.ppf(ndtr(scores.clip(-7, 7)), 1 / self.noise, failure))

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        rate = _rate(mean, variance)
        return rate, rate + rate**2 * ((1 + self.noise) * np.exp(np.minimum(variance, 20)) - 1)

    def capped_moments(self, mean: Array, variance: Array, top: Array) -> tuple[Array, Array]:
        mean, variance, top, noise = np.broadcast_arrays(mean, variance, top, self.noise)
        first, second = self.moments(mean, variance)
        own = first + CLEAR_SPREADS * np.sqrt(second) + CLEAR_TAILS * (second / (first + 1e-300) - 1) > top
        # Few nodes serve a narrow log-normal, once the dispersion takes in enough of it to smooth them.
        narrow = variance < NARROW
        for some, (nodes, weights), taken in (
            (own & narrow, _FEW, 0.25),
            (own & ~narrow, (NODES, WEIGHTS), 0),
        ):
            spread = variance[some].clip(0)
            wide, latent = replace(self, noise=noise[some]).widened(mean[some], taken * spread)
            rates = _rate(latent + nodes[:, None] * np.sqrt((1 - taken) * spread))
            means, variances = _capped(rates, wide.noise, top[some])
            first[some] = weights @ means
            second[some] = weights @ (variances + (means - first[some]) ** 2)
        return first, second

    def draw(self, latent: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(np.minimum(rng.gamma(1 / self.noise, self.noise * _rate(latent)), 1e15)) * 1.0


def _capped(rate: Array, noise: Array, top: Array) -> tuple[Array, Array]:
    """A count's factorial moments below a bound are tails of negative binomials with larger shapes."""
    within, single, pairs = (
        np.where(top > less, betainc(1 / noise + less, np.maximum(top - less, 1), 1 / (1 + noise * rate)), 0)
        for less in range(3)
    )
    mean = rate * single + top * (1 - within)
    squares = rate * single + rate**2 * (1 + noise) * pairs + top**2 * (1 - within)
    return mean, np.maximum(squares - mean**2, 0)


def _where_counted(term: Callable[[Array, Array], Array], values: Array, shape: Array) -> Array:
    """A term that is 0 for a count of 0, as most cells often are. Small counts have it from a table."""
    found, left = np.zeros(values.shape), values > 0
    if shape.ndim == 1 and (size := min(len(values) // 8, TABULATED)) > 1:
        small = values.clip(0, size - 1).astype(np.intp)
        table = term(np.arange(size)[:, None] * 1.0, shape)
        found, left = table.take(small * len(shape) + np.arange(len(shape))), small != values
    found[left] = term(values[left], np.broadcast_to(shape, values.shape)[left])
    return found
