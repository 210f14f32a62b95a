"""What the engine needs to know of one way of observing a latent value ``f``.

A cell's log density ``l(f)`` is replaced by a parabola, its *site*. Where the latent value is ``N(m, v)``,
the site has the slope ``E[l']`` and the precision ``-E[l'']``, which maximise the variational bound.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.saved import Saved

NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(20)
WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
"""With the nodes, they average over a standard Gaussian."""

_NODES = np.sqrt(3) * np.array([-1.0, 0.0, 1.0])[:, None, None]
"""Gauss-Hermite's three points, whose weights are 1/6, 2/3 and 1/6."""


class Site(NamedTuple):
    slope: Array
    precision: Array


@dataclass(frozen=True)
class Likelihood(Saved, ABC):
    """For some columns of one type. Each field is an array with a line for each column; cells are 2-D."""

    noise: Array
    """The spread that it learns: a variance, unless it says otherwise."""

    name: ClassVar[str]
    """Saved files hold it, so it never changes."""

    has_constant_sites: ClassVar[bool] = False
    """Whether a cell is its latent value plus Gaussian noise."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(saved_as=f"likelihood {cls.name}" if "name" in vars(cls) else "", **options)

    def take(self, columns: Array) -> Self:
        return replace(self, **{name: values[columns] for name, values in vars(self).items()})

    @abstractmethod
    def log_density(self, values: Array, latent: Array) -> Array:
        """The log of each cell's density or probability. ``latent`` may have a further, leading axis."""

    @abstractmethod
    def quantiles(self, values: Array, latent: Array, uniform: Array) -> Array:
        """Each cell's place in its own distribution as a normal score. ``uniform`` spreads out a step."""

    @abstractmethod
    def at_scores(self, scores: Array, latent: Array) -> Array:
        """The cells that have these normal scores: the inverse of ``quantiles``."""

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of a cell whose latent value is ``N(mean, variance)``."""
        wide, latent = self.widened(mean, variance)
        cells = np.array([wide.at_scores(np.full(latent.shape, node), latent) for node in NODES])
        first = np.tensordot(WEIGHTS, cells, 1)
        return first, np.tensordot(WEIGHTS, (cells - first) ** 2, 1)

    def capped_moments(self, mean: Array, variance: Array, top: Array) -> tuple[Array, Array]:
        """The same for the lesser of the cell and ``top``. It matters only where the tail is long."""
        return self.moments(mean, variance)

    def draw(self, latent: Array, rng: np.random.Generator) -> Array:
        return self.at_scores(rng.standard_normal(latent.shape), latent)

    def expected_log_density(self, values: Array, mean: Array, variance: Array) -> Array:
        below, middle, above = self.log_density(values, mean + _NODES * np.sqrt(variance))
        return (below + 4 * middle + above) / 6

    def site(self, values: Array, mean: Array, variance: Array) -> Site:
        spread = np.sqrt(variance + 1e-4 * self.noise)
        below, middle, above = self.log_density(values, mean + _NODES * spread)
        return Site((above - below) / (np.sqrt(12) * spread), (2 * middle - below - above) / (3 * spread**2))

    def first_guess(self, values: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The latent mean and variance at which to take a new row's first sites, from the prior's.

        They are those given each cell alone, but narrower, since the rest of its row will tell more.
        """
        slope, precision = self.tilted(values, mean, variance)[1]
        return mean + variance * slope, 0.3 * np.maximum(variance - variance**2 * precision, 0)

    @property
    def latent_variance(self) -> Array:
        """How much a latent value would have to vary to give the spread of the noise."""
        return self.noise

    def widened(self, mean: Array, variance: Array) -> tuple[Self, Array]:
        """The likelihood and the latent values that stand for latent values ``N(mean, variance)``."""
        return replace(self, noise=self.noise + variance), mean

    def tilted(self, values: Array, mean: Array, variance: Array) -> tuple[Array, Site]:
        """The log density of cells whose latent values are ``N(mean, variance)``, and its two derivatives."""
        wide, latent = self.widened(mean, variance)
        return wide.log_density(values, latent), wide.site(values, latent, np.zeros(1))

    def below(self, limits: Array) -> Likelihood | None:
        """The same, but that a cell which holds one of these limits lay below it. None if it cannot be."""
        return None

    def pseudo_observation(self, values: Array, mean: Array) -> Array:
        """The latent value with its noise, as far as the cell alone shows it."""
        return mean + self.noise * self.site(values, mean, np.zeros(1)).slope

    def learned(self, values: Array, seen: Array, mean: Array, variance: Array, site: Site) -> Self:
        """A scoring step for the variance of noise that is added to the latent value. Gaps have no site."""
        slope, precision = site
        known = precision * variance
        score = (slope * slope + precision * (known - 1)).sum(axis=0)
        information = (precision * precision * np.maximum(1 - known, 0.35)).sum(axis=0) + 1 / self.noise**2
        noise = np.clip(self.noise + score / information, self.noise / 4, self.noise * 30)
        return replace(self, noise=np.maximum(noise, self.least_noise))

    @property
    def least_noise(self) -> Array:
        return np.array(1e-4)
