"""``G`` at the root: ``cell[i, j] ~ N(offset[j], noise[j])``, all independent."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import LOG_2PI, Array
from ngsi.matrix.algebra.noise import NoisePrior
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.models.base import BlockFit, Expectation
from ngsi.matrix.observe.cells import Cells


class Independent(BlockFit):
    def __init__(self, block: Cells) -> None:
        self.block = block
        freedom = np.maximum(block.counts - 1, 0)
        self.noise_prior = NoisePrior.estimate(block.spreads, freedom, block.floor)
        self.noise = self.noise_prior.variances(block.spreads, freedom, block.floor)
        self.predictive_noise = self.noise * (1 + 1 / np.maximum(block.counts, 1))

    def score_rows(self, block: Cells) -> Array:
        return gaussian_rows(block, self.block.means, self.predictive_noise)

    def score_columns(self, block: Cells) -> Array:
        freedom = np.maximum(block.counts - 1, 0)
        variances = self.noise_prior.variances(block.spreads, freedom, block.floor)
        return self.noise_prior.log_factor(variances, freedom) - 0.5 * block.spreads / variances

    def expect(self, block: Cells) -> Expectation:
        return Expectation(None, np.broadcast_to(self.block.means, block.shape), self.predictive_noise)

    def row_model(self) -> RowModel:
        return RowModel.independent(self.block.means, self.predictive_noise)

    def components(self, structure: Structure) -> dict[Path, Array]:
        return {(): self.block.centred()}


def gaussian_rows(block: Cells, offsets: Array, variances: Array) -> Array:
    """The log density of each row's observed cells under independent Gaussians."""
    squares = block.masked((block.values - offsets) ** 2) @ (1 / variances)
    return -0.5 * (squares + block.row_sums(np.log(variances) + LOG_2PI))
