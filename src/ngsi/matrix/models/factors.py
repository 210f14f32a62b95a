"""Two fitted factors, and all that can be done with them once the training cells are out of sight."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ngsi.matrix.arrays import Array, outer_rows
from ngsi.matrix.block import Block
from ngsi.matrix.evidence import Evidence, Posterior
from ngsi.matrix.models.base import Expectation
from ngsi.matrix.models.independent import gaussian_rows
from ngsi.matrix.models.presentation import Basis, present
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.stacks import masked_moments
from ngsi.matrix.structure import Structure

_ALL = slice(None)


@dataclass(frozen=True)
class Factors:
    """Cells are ``codes @ loadings.T + offsets`` plus noise whose variance differs by column."""

    left: Prior
    right: Prior
    codes: Posterior
    loadings: Posterior
    offsets: Array
    noise: Array
    predictive_noise: Array
    """The noise, plus what doubt about the loadings and offsets adds for a new row."""

    def evidence(self, block: Block, columns: Array | slice = _ALL) -> Evidence:
        """What cells in these columns say about their rows' codes, with the loadings at their means."""
        loadings, offsets, noise = (
            x[columns] for x in (self.loadings.mean, self.offsets, self.predictive_noise)
        )
        weighted = loadings / noise[:, None]
        if block.weights is None:
            return Evidence(
                block.values @ weighted - offsets @ weighted, loadings.T @ weighted, None, block.rows
            )
        precision = masked_moments(block.weights, loadings / np.sqrt(noise)[:, None])
        return Evidence(block.masked(block.values - offsets) @ weighted, precision, None, block.rows)

    def infer_rows(self, block: Block) -> Posterior:
        return self.left.infer(self.evidence(block))

    def score_rows(self, block: Block) -> Array:
        return gaussian_rows(block, self.offsets, self.predictive_noise) + self.infer_rows(block).log_evidence

    def expect(self, block: Block) -> Expectation:
        codes = self.infer_rows(block)
        signal = codes.mean @ self.loadings.mean.T + self.offsets
        return Expectation(codes.mean, signal, self.cell_variance(codes))

    def cell_variance(self, codes: Posterior, columns: Array | slice = _ALL) -> Array:
        noise = self.predictive_noise[columns]
        seconds = outer_rows(self.loadings.mean[columns]).reshape(len(noise), -1)
        return codes.covariance.reshape(len(codes.covariance), -1) @ seconds.T + noise

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(
            self.left, self.right, self.codes.mean, self.loadings.mean / np.sqrt(self.noise.mean())
        )

    def presented(self, structure: Structure) -> Summary:
        sides = (self.left, self.codes), (self.right, self.loadings)
        return present(structure, self.basis, *sides, self.offsets, self.noise)
