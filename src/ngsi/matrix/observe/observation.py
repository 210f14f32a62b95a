"""How the cells of a block were observed, where that is not plainly as Gaussians.

A cell's latent value is ``signal + design @ effects + exposure``: the structure, the covariates, and in the
exposed columns the row's own level, such as the log of its depth. The column's likelihood does the rest.
A signal that mixes in the cells' means goes through a ``Link`` first.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.observe.continuous import Continuous
from ngsi.matrix.observe.likelihood import Likelihood
from ngsi.matrix.observe.link import Link
from ngsi.saved import Saved


@dataclass(frozen=True)
class Observation(Saved, saved_as="observation"):
    groups: tuple[tuple[Array, Likelihood], ...]
    """Some columns, in increasing order, and their likelihood."""
    offsets: Array
    """Each column's latent value where there is no structure."""
    effects: Array
    """(covariates, columns)"""
    exposed: Array
    """1 for a column that the exposure applies to, else 0."""
    design: Array
    """Centred covariates, (rows, covariates)."""
    exposure: Array
    """Each row's posterior mean and variance, (rows, 2)."""
    exposure_spread: float
    """The variance of its prior."""
    link: Link | None = None

    @classmethod
    def gaussian(cls, offsets: Array, noise: Array, rounding: Array | float = 0.0) -> Observation:
        """Of no rows, and of columns that are Gaussian as they stand."""
        groups, width = ((np.arange(len(noise)), Continuous(noise, rounding + 0 * noise)),), len(noise)
        return cls(
            groups, offsets, np.zeros((0, width)), np.zeros(width), np.zeros((0, 0)), np.zeros((0, 2)), 1.0
        )

    def take(self, rows: Array | slice, columns: Array) -> Observation:
        groups = []
        for own, likelihood in self.groups:
            if len(kept := np.flatnonzero(np.isin(columns, own))):
                groups.append((kept, likelihood.take(np.searchsorted(own, columns[kept]))))
        by_column = self.offsets[columns], self.effects[:, columns], self.exposed[columns]
        by_row, link = (self.design[rows], self.exposure[rows]), self.link and self.link.take(columns)
        return Observation(tuple(groups), *by_column, *by_row, self.exposure_spread, link)

    def for_rows(self, other: Observation) -> Observation:
        """These columns, in the other's rows."""
        return replace(self, design=other.design, exposure=other.exposure)

    def in_rows(self, rows: Array | slice) -> Observation:
        return replace(self, design=self.design[rows], exposure=self.exposure[rows])

    def for_average_rows(self, count: int) -> Observation:
        return replace(self, design=np.zeros((count, len(self.effects))), exposure=np.zeros((count, 2)))

    def by_column(self, of: Callable[[Likelihood], Array | bool]) -> Array:
        found = np.empty(len(self.offsets))
        for columns, likelihood in self.groups:
            found[columns] = of(likelihood)
        return found

    @property
    def noise(self) -> Array:
        return self.by_column(lambda kind: kind.noise)

    def widened(self, offsets: Array, variance: Array) -> tuple[Observation, Array]:
        """With this variance of each column's latent value taken into its noise, and the offsets then."""
        groups, moved = [], offsets.copy()
        for own, kind in self.groups:
            wide, moved[own] = kind.widened(offsets[own], variance[own])
            groups.append((own, wide))
        return replace(self, groups=tuple(groups)), moved

    def signals(self, values: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of each cell's signal given that cell alone, from those before."""
        latent, variance = self.latent(mean)[0], np.broadcast_to(variance, values.shape)
        slope, precision = self.each(
            lambda kind, *x: np.broadcast_arrays(*kind.tilted(*x)[1]), values, latent, variance
        )
        return mean + variance * slope, np.maximum(variance - variance**2 * precision, 0)

    def with_noise(self, noise: Array) -> Observation:
        return replace(
            self, groups=tuple((own, replace(kind, noise=noise[own])) for own, kind in self.groups)
        )

    def latent(self, signal: Array, variance: Array | float = 0.0) -> tuple[Array, Array]:
        """The mean and variance of the latent values, from those of the signal."""
        return self.shifted(*self.through_link(signal, variance))

    def through_link(self, signal: Array, variance: Array | float = 0.0) -> tuple[Array, Array | float]:
        return (signal, variance) if self.link is None else self.link(signal, variance)[:2]

    def shifted(self, signal: Array, variance: Array | float = 0.0) -> tuple[Array, Array]:
        """With the covariates' effects and the exposure added."""
        shape = len(self.design), len(self.offsets)
        if len(self.effects):
            signal = signal + self.design @ self.effects
        if self.exposed.any():
            signal = signal + self.exposure[:, :1] * self.exposed
            variance = variance + self.exposure[:, 1:] * self.exposed
        return np.broadcast_to(signal, shape), np.broadcast_to(variance, shape)

    def each(self, call: Callable[..., Any], *cells: Array) -> Any:
        """``call(likelihood, *cells)`` for each group of columns, with the answers laid side by side."""
        if len(self.groups) == 1:
            return call(self.groups[0][1], *cells)
        parts = [np.array(call(kind, *(x[:, own] for x in cells))) for own, kind in self.groups]
        order = np.argsort(np.concatenate([own for own, _ in self.groups]))
        return np.concatenate(parts, axis=-1).take(order, axis=-1)

    def moments(self, signal: Array, variance: Array | float = 0.0) -> tuple[Array, Array]:
        first, second = self.each(lambda kind, *x: kind.moments(*x), *self.latent(signal, variance))
        return first, second

    def draw(self, signal: Array, rng: np.random.Generator) -> Array:
        return self.each(lambda kind, latent: kind.draw(latent, rng), self.latent(signal)[0])

    def pseudo_observations(self, values: Array) -> Array:
        """What each cell alone shows of its signal and noise together; NaN for a gap."""
        latent = self.latent(self.offsets)[0]
        found = self.each(lambda kind, *x: kind.pseudo_observation(*x), np.nan_to_num(values), latent)
        return np.where(np.isnan(values), np.nan, found - latent + self.offsets)

    def quantiles(self, values: Array, signal: Array) -> Array:
        """Standard normal if the cells follow this signal."""
        uniform = np.random.default_rng([*values.shape, 7]).random(values.shape)
        return self.each(lambda kind, *x: kind.quantiles(*x), values, self.latent(signal)[0], uniform)

    def exposure_cost(self) -> Array:
        """Each row's divergence from the prior of its exposure."""
        if not self.exposed.any():
            return np.zeros(len(self.exposure))
        mean, ratio = self.exposure[:, 0], self.exposure[:, 1] / self.exposure_spread
        return 0.5 * (mean**2 / self.exposure_spread + ratio - 1 - np.log(ratio))
