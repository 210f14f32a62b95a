"""Two values or a short scale: ``P(y <= level[k]) = Phi((cut[k] - f) / sqrt(noise))``."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ngsi.matrix.algebra.arrays import LOG_2PI, Array, dot_rows
from ngsi.matrix.algebra.normal import blurred, log_between, log_cdf
from ngsi.matrix.observe.likelihood import Likelihood, Site

FAR = 1e3
"""Stands for an infinite cut, which would make differences undefined."""


@dataclass(frozen=True)
class Probit(Likelihood):
    """The cuts fix the latent scale, so their common stretch is learned as the noise. One cut has none."""

    levels: Array
    """Each column's values in increasing order, with the last repeated to fill the line."""
    cuts: Array

    name = "probit"

    @classmethod
    def of(cls, values: Array, levels: Array) -> Probit:
        """Cuts under which standard normal values give each level its share."""
        seen = (~np.isnan(values)).sum(axis=0)
        real = levels[:, 1:] > levels[:, :-1]
        below = np.transpose([(values <= level).sum(axis=0) for level in levels.T[:-1]])
        shares = (below + 0.25 * np.cumsum(real, axis=1)) / (seen + 0.25 * (real.sum(axis=1) + 1))[:, None]
        return cls(np.ones(len(levels)), levels, np.where(real, ndtri(shares), FAR))

    @property
    def least_noise(self) -> Array:
        return np.array(0.02)

    def _bounds(self, values: Array, latent: Array) -> tuple[Array, Array]:
        count, width = self.levels.shape
        lower, upper = self.levels.T[:-1], self.levels.T[1:]
        middles = np.where(upper > lower, (lower + upper) / 2, np.inf)
        place = (values > middles[:, None]).sum(axis=0, dtype=np.int16) + np.arange(count) * (width + 1)
        edges = np.column_stack([np.full(count, -FAR), self.cuts, np.full(count, FAR)])
        scale = 1 / np.sqrt(self.noise)
        return (edges.take(place) - latent) * scale, (edges.take(place + 1) - latent) * scale

    def _signs(self, values: Array) -> Array:
        """Where there is one cut: 1 for a cell above it and -1 for one below, over the noise's deviation."""
        is_upper = (values > (self.levels[:, 0] + self.levels[:, 1]) / 2) & (self.cuts[:, 0] < FAR)
        return np.asarray((2.0 * is_upper - 1) / np.sqrt(self.noise))

    def log_density(self, values: Array, latent: Array) -> Array:
        if self.cuts.shape[1] == 1:
            return log_cdf((latent - self.cuts[:, 0]) * self._signs(values))
        return log_between(*self._bounds(values, latent))

    def expected_log_density(self, values: Array, mean: Array, variance: Array) -> Array:
        return self._blurred(values, mean, variance)[0]

    def site(self, values: Array, mean: Array, variance: Array) -> Site:
        return self._blurred(values, mean, variance)[1]

    def tilted(self, values: Array, mean: Array, variance: Array) -> tuple[Array, Site]:
        """From the moments of a truncated Gaussian."""
        precision = 1 / (self.noise + variance)
        shrinkage = np.sqrt(self.noise * precision)
        if self.cuts.shape[1] == 1:
            scale = self._signs(values) * shrinkage
            log_density = log_cdf(score := (mean - self.cuts[:, 0]) * scale)
            hazard = _density(score, log_density)
            return log_density, Site(hazard * scale, (hazard * (hazard + score)).clip(0, 1) * precision)
        low, high = (end * shrinkage for end in self._bounds(values, mean))
        log_density = log_between(low, high)
        at_low, at_high = _density(low, log_density), _density(high, log_density)
        bend = (at_low - at_high) ** 2 + high * at_high - low * at_low
        return log_density, Site((at_low - at_high) * np.sqrt(precision), bend.clip(0, 1) * precision)

    def _blurred(self, values: Array, mean: Array, variance: Array) -> tuple[Array, Site]:
        if self.cuts.shape[1] == 1:
            scale = self._signs(values)
            level, slope, bend = blurred(log_cdf, variance / self.noise, (mean - self.cuts[:, 0]) * scale)
        else:
            scale = -1 / np.sqrt(self.noise)
            level, slope, bend = blurred(log_between, variance / self.noise, *self._bounds(values, mean))
        return level, Site(slope * scale, bend / self.noise)

    def learned(self, values: Array, seen: Array, mean: Array, variance: Array, site: Site) -> Self:
        if self.cuts.shape[1] == 1:
            return self
        noise = super().learned(values, seen, mean, variance, site).noise
        return replace(self, noise=np.where(self.cuts[:, 1] < FAR, noise, self.noise))

    def quantiles(self, values: Array, latent: Array, uniform: Array) -> Array:
        low, high = map(ndtr, self._bounds(values, latent))
        return ndtri((low + uniform * (high - low)).clip(1e-12, 1 - 1e-12))

    def chances(self, mean: Array, variance: Array) -> Array:
        """The probability of each level, along a further, last axis."""
        below = ndtr((self.cuts - mean[..., None]) / np.sqrt(variance + self.noise)[..., None])
        return np.diff(below, prepend=0, append=1)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        chances = self.chances(mean, variance)
        first = dot_rows(chances, self.levels).clip(self.levels[:, 0], self.levels[:, -1])
        return first, dot_rows(chances, (self.levels - first[..., None]) ** 2)

    def at_scores(self, scores: Array, latent: Array) -> Array:
        noisy = latent + np.sqrt(self.noise) * scores
        return self.levels[np.arange(len(self.levels)), (noisy[..., None] > self.cuts).sum(axis=-1)]


def _density(scores: Array, log_chance: Array) -> Array:
    """The standard normal's, over a probability. The floor avoids subnormal numbers, which are slow."""
    return np.exp(np.maximum(-0.5 * (scores * scores + LOG_2PI) - log_chance, -60))
