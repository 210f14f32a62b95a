"""Cells whose signal mixes in their means, and reaches their likelihoods through a link."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ngsi.matrix.algebra.arrays import LOG_2PI, Array
from ngsi.matrix.algebra.noise import NoisePrior
from ngsi.matrix.models.emission import Latent
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.tiles import Tiles
from ngsi.matrix.models.typed_emission import TypedEmission
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.link import Link
from ngsi.matrix.observe.observation import Observation


def linked(of: Cells | Tiles, link: Link, noise: float = 1.0) -> Observation:
    """Their likelihoods under ``G``, behind the link of the whole matrix. Gaussian cells get this noise."""
    own, count = link.take(of.columns), of.values.shape[0]
    if (found := of.observation) is None:
        found = Observation.gaussian(own.origin, np.full(len(of.columns), noise), of.floor)
        found = found.for_average_rows(count)
    return replace(found, link=own)


def with_depths(observation: Observation, block: Cells) -> Observation:
    """With each row's total as its depth, under which shares are shares of that total."""
    if observation.link is None or not observation.exposed.any():
        return observation
    depths = observation.link.depths(block.values, block.masked(np.ones(block.shape)) > 0)
    return replace(observation, exposure=np.column_stack([np.log(depths), observation.exposure[:, 1]]))


@dataclass(frozen=True)
class LinkedEmission(TypedEmission):
    def _observation(self, of: Cells | Tiles) -> Observation:
        assert self.data.link is not None
        return linked(of, self.data.link, float(np.median(self.likelihoods.noise)))

    def of_rows(self, block: Cells, latent: Latent, from_prior: bool) -> Self:
        observation = self.likelihoods.for_rows(self._observation(block))
        observation = with_depths(observation, block) if from_prior else observation
        return super().of_rows(replace(block, observation=observation, link=self.data.link), latent, False)

    def column_scores(self, factors: Factors, block: Cells) -> Array:
        """Other structures integrate out the offset and the noise of a Gaussian column, so this one must."""
        if block.observation is not None:
            return super().column_scores(factors, block)
        found = self._columns(factors.codes.mean, block, factors.right.infer)
        noise, freedom = found.sites.observation.noise, np.maximum(block.counts - 1, 0)
        fit = found.sites.log_densities(*found.latent).sum(axis=0)
        squares = -noise * (2 * fit + block.counts * (np.log(noise) + LOG_2PI))
        known = np.maximum(self.data.counts - factors.size, 1)
        prior = NoisePrior.estimate(self.likelihoods.noise * known, known, self.data.floor)
        noise = prior.variances(squares, freedom, block.floor)
        cost = found.evidence.divergence(found.loadings)
        return np.asarray(prior.log_factor(noise, freedom) - squares / noise / 2 - cost)
