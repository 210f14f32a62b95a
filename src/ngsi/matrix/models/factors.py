"""Two fitted factors, and all that can be done with them once the training cells are out of sight."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array, variances_along
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.stacks import masked_moments
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.models.base import Expectation
from ngsi.matrix.models.independent import gaussian_rows
from ngsi.matrix.models.presentation import Basis, present
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior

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

    def evidence(self, block: Cells, columns: Array | slice = _ALL, centre: Array | None = None) -> Evidence:
        """What cells in these columns say about their rows' codes.

        Training rows give the ``centre`` of the codes, for all columns or for each. The loadings were fitted
        to these same cells, and without the doubt about them, weak codes would swell.
        """
        noise = (self.predictive_noise if centre is None else self.noise)[columns]
        plain = self._evidence(block, columns, centre, noise)
        return self.left.with_noise(plain, block, self.offsets[columns], self.loadings.mean[columns], noise)

    def _evidence(self, block: Cells, columns: Array | slice, centre: Array | None, noise: Array) -> Evidence:
        loadings, doubt = self.loadings.mean[columns], self.loadings.covariance
        weighted = loadings / noise[:, None]
        linear, pull = block.weighted @ weighted, -self.offsets[columns, None] * weighted
        doubt = doubt[columns] if len(doubt) > 1 else doubt
        if block.weights is None:
            precision, pull = loadings.T @ weighted, pull.sum(axis=0)
            if centre is not None:
                extra = np.tensordot(1 / noise, doubt, 1) if len(doubt) > 1 else doubt[0] * (1 / noise).sum()
                precision, pull = precision + extra, pull + extra @ centre
            return Evidence(linear + pull, precision, None, block.rows)
        own = None
        if centre is not None:
            own = doubt / noise[:, None, None]
            pull += (own @ centre[..., None])[..., 0]
        precision = masked_moments(block.weights, loadings / np.sqrt(noise)[:, None], own)
        return Evidence(linear + block.weights @ pull, precision, None, block.rows)

    def infer_rows(self, block: Cells) -> Posterior:
        return self.left.infer(self.evidence(block))

    def score_rows(self, block: Cells) -> Array:
        return gaussian_rows(block, self.offsets, self.predictive_noise) + self.infer_rows(block).log_evidence

    def expect(self, block: Cells) -> Expectation:
        codes = self.infer_rows(block)
        signal = codes.mean @ self.loadings.mean.T + self.offsets
        return Expectation(codes.mean, signal, self.cell_variance(codes))

    def cell_variance(self, codes: Posterior, columns: Array | slice = _ALL) -> Array:
        return variances_along(codes.covariance, self.loadings.mean[columns]) + self.predictive_noise[columns]

    def row_model(self) -> RowModel:
        if (whole := self.left.of_cells(self.loadings.mean, self.offsets)) is not None:
            return RowModel.of(whole, np.eye(len(self.noise)), 0 * self.offsets, 1e-4 * self.noise)
        return RowModel.of(self.left, self.loadings.mean, self.offsets, self.predictive_noise)

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(
            self.left, self.right, self.codes.mean, self.loadings.mean / np.sqrt(self.noise.mean())
        )

    def presented(self, structure: Structure) -> Summary:
        sides = (self.left, self.codes), (self.right, self.loadings)
        return present(structure, self.basis, *sides, self.offsets, self.noise)
