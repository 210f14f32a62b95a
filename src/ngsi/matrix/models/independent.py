"""``G`` at the root: independent Gaussian cells, with an offset and a variance for each column."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.arrays import LOG_2PI, Array
from ngsi.matrix.block import Block
from ngsi.matrix.models.base import Expectation, Model, codeless_summary
from ngsi.matrix.noise import NoisePrior
from ngsi.matrix.outcome import Summary
from ngsi.matrix.structure import Path, Structure


class Independent(Model):
    def __init__(self, block: Block) -> None:
        self.block = block
        freedom = np.maximum(block.counts - 1, 0)
        self.noise_prior = NoisePrior.estimate(block.spreads, freedom, block.floor)
        self.noise = self.noise_prior.variances(block.spreads, freedom, block.floor)
        self.predictive_noise = self.noise * (1 + 1 / np.maximum(block.counts, 1))

    def score_rows(self, block: Block) -> Array:
        return gaussian_rows(block, self.block.means, self.predictive_noise)

    def score_columns(self, block: Block) -> Array:
        freedom = np.maximum(block.counts - 1, 0)
        variances = self.noise_prior.variances(block.spreads, freedom, block.floor)
        return self.noise_prior.log_factor(variances, freedom) - 0.5 * block.spreads / variances

    def expect(self, block: Block) -> Expectation:
        return Expectation(None, np.broadcast_to(self.block.means, block.shape), self.predictive_noise)

    def summary(self, structure: Structure) -> Summary:
        return codeless_summary(structure, self.block.shape, self.block.means, self.noise)

    def components(self, structure: Structure) -> dict[Path, Array]:
        return {(): self.block.centred()}


def gaussian_rows(block: Block, offsets: Array, variances: Array) -> Array:
    """The log density of each row's observed cells under independent Gaussians."""
    squares = block.masked((block.values - offsets) ** 2) @ (1 / variances)
    return -0.5 * (squares + block.row_sums(np.log(variances) + LOG_2PI))
