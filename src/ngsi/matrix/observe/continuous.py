"""Measurements: ``y = f + N(0, noise)``, either as it is or cut off at a floor and a ceiling."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ngsi.matrix.algebra.arrays import LOG_2PI, Array
from ngsi.matrix.algebra.normal import blurred, log_cdf
from ngsi.matrix.observe.likelihood import Likelihood, Site

ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class Continuous(Likelihood):
    """The Gaussian. Its site is the cell itself, so a table of nothing else is fitted directly."""

    rounding: Array
    """The least variance that a column's grid allows."""

    name, has_constant_sites = "continuous", True

    @property
    def least_noise(self) -> Array:
        return np.maximum(self.rounding, 1e-4)

    def log_density(self, values: Array, latent: Array) -> Array:
        return -0.5 * ((values - latent) ** 2 / self.noise + np.log(self.noise) + LOG_2PI)

    def site(self, values: Array, mean: Array, variance: Array) -> Site:
        return Site((values - mean) / self.noise, np.broadcast_to(1 / self.noise, values.shape))

    def quantiles(self, values: Array, latent: Array, uniform: Array) -> Array:
        return (values - latent) / np.sqrt(self.noise)

    def at_scores(self, scores: Array, latent: Array) -> Array:
        return latent + np.sqrt(self.noise) * scores

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        return mean, variance + self.noise

    def below(self, limits: Array) -> Likelihood:
        ends = {"floor": np.full(len(self.noise), -np.inf), "ceiling": np.full(len(self.noise), np.inf)}
        return DetectionLimits(**ends | vars(self) | {"limits": np.tile(limits, (len(self.noise), 1))})


@dataclass(frozen=True)
class Censored(Continuous):
    """A cell on a limit only says that the measurement lay at or beyond it."""

    floor: Array
    ceiling: Array

    name, has_constant_sites = "censored", False

    def _side(self, values: Array) -> Array:
        return (values <= self.floor).astype(float) - (values >= self.ceiling)

    def log_density(self, values: Array, latent: Array) -> Array:
        found, (cut, scale) = super().log_density(values, latent), self._cut(values)
        found[..., *cut] = log_cdf((values - latent)[..., *cut] * scale)
        return found

    def expected_log_density(self, values: Array, mean: Array, variance: Array) -> Array:
        found = Continuous.log_density(self, values, mean) - variance / (2 * self.noise)
        cut, level, _ = self._blurred(values, mean, variance)
        found[cut] = level
        return found

    def site(self, values: Array, mean: Array, variance: Array) -> Site:
        slope, precision = super().site(values, mean, variance)
        precision, (cut, _, own) = precision.copy(), self._blurred(values, mean, variance)
        slope[cut], precision[cut] = own
        return Site(slope, precision)

    def _blurred(
        self, values: Array, mean: Array, variance: Array
    ) -> tuple[tuple[Array, Array], Array, Site]:
        """The cells on a limit, with their expected log densities and their sites."""
        cut, scale = self._cut(values)
        variance = np.broadcast_to(variance, values.shape)[cut] * scale**2
        level, slope, bend = blurred(log_cdf, variance, (values - mean)[cut] * scale)
        return cut, level, Site(-slope * scale, bend * scale**2)

    def _cut(self, values: Array) -> tuple[tuple[Array, Array], Array]:
        """The cells on a limit, and for each its side over the noise's standard deviation."""
        side = self._side(values)
        cut = np.divmod(np.flatnonzero(side != 0), side.shape[1])
        return cut, side[cut] / np.sqrt(np.broadcast_to(self.noise, side.shape)[cut])

    def quantiles(self, values: Array, latent: Array, uniform: Array) -> Array:
        scores, side = super().quantiles(values, latent, uniform), self._side(values)
        return np.where(
            side == 0, scores, side * ndtri((ndtr(side * scores) * uniform).clip(1e-12, 1 - 1e-12))
        )

    def at_scores(self, scores: Array, latent: Array) -> Array:
        return np.clip(super().at_scores(scores, latent), self.floor, self.ceiling)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        spread = np.sqrt(variance + self.noise)
        low, high = (np.clip((limit - mean) / spread, -9, 9) for limit in (self.floor, self.ceiling))
        below, above = ndtr(low), ndtr(-high)
        at_low, at_high = (np.exp(-0.5 * (x * x + LOG_2PI)) for x in (low, high))
        first = low * below + high * above + at_low - at_high
        second = low**2 * below + high**2 * above + 1 - below - above + low * at_low - high * at_high
        expected = np.clip(mean + spread * first, self.floor, self.ceiling)
        return expected, spread**2 * np.maximum(second - first**2, 0)


@dataclass(frozen=True)
class DetectionLimits(Censored):
    """A cell that holds one of the limits lay below it. Draws and moments are of the measurement itself."""

    limits: Array
    """(columns, limits), with infinities to fill a line. No measured value equals one."""

    name = "detection limits"

    def _side(self, values: Array) -> Array:
        limits = np.append(np.unique(self.limits), np.inf)
        # A saved fit prepares its table again, perhaps with another machine's logarithm.
        nearest = limits[np.searchsorted(limits[:-1], values - ROUNDING_ERROR)]
        return np.where(nearest <= values + ROUNDING_ERROR, 1.0, super()._side(values))
