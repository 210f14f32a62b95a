"""Two fitted factors, and all that can be done with them once the training cells are out of sight."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, variances_along
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.stacks import masked_moments
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.models.emission import MOST_ROUNDS, SETTLED_LINES, Emission, RowFit
from ngsi.matrix.models.presentation import Basis, present
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior

_ALL = slice(None)


@dataclass(frozen=True)
class Factors:
    """The latent values ``codes @ loadings.T + offsets``, and how the cells arise from them."""

    left: Prior
    right: Prior
    codes: Posterior
    loadings: Posterior
    offsets: Array
    emission: Emission

    @property
    def size(self) -> int:
        return int(self.codes.mean.shape[1])

    @cached_property
    def centre(self) -> Array:
        return np.asarray(self.codes.mean.mean(axis=0))

    def in_columns(self, columns: Array) -> Factors:
        loadings, emission = self.loadings.take(columns), self.emission.in_columns(columns)
        return replace(self, loadings=loadings, offsets=self.offsets[columns], emission=emission)

    def latent(self, codes: Posterior | None) -> tuple[Array, Array]:
        """The mean and variance of each cell's signal, in rows with these codes or else under the prior."""
        loadings = self.loadings.mean
        if codes is not None:
            return codes.mean @ loadings.T + self.offsets, variances_along(codes.covariance, loadings)
        mean, covariance = self.left.moments()
        return loadings @ mean + self.offsets, dot_rows(loadings @ covariance, loadings)

    def evidence(self, block: Cells, columns: Array | slice = _ALL, centre: Array | None = None) -> Evidence:
        """What sites in these columns say about their rows' codes.

        Training rows give the ``centre`` of the codes, for all columns or for each. The loadings were fitted
        to these same cells, and without their posterior variance, weak codes would swell.
        """
        noise = (self.emission.predictive_noise if centre is None else self.emission.noise)[columns]
        plain = self._evidence(block, columns, centre, noise)
        return self.left.with_noise(plain, block, self.offsets[columns], self.loadings.mean[columns], noise)

    def _evidence(self, block: Cells, columns: Array | slice, centre: Array | None, noise: Array) -> Evidence:
        loadings, covariance = self.loadings.mean[columns], self.loadings.covariance
        weighted = loadings / noise[:, None]
        linear, pull = block.weighted @ weighted, -self.offsets[columns, None] * weighted
        covariance = covariance[columns] if len(covariance) > 1 else covariance
        if block.weights is None:
            precision, pull = loadings.T @ weighted, pull.sum(axis=0)
            if centre is not None:
                extra = (
                    np.tensordot(1 / noise, covariance, 1)
                    if len(covariance) > 1
                    else covariance[0] * (1 / noise).sum()
                )
                precision, pull = precision + extra, pull + extra @ centre
            return Evidence(linear + pull, precision, None, block.rows)
        own = None
        if centre is not None:
            own = covariance / noise[:, None, None]
            pull += (own @ centre[..., None])[..., 0]
        precision = masked_moments(block.weights, loadings / np.sqrt(noise)[:, None], own)
        return Evidence(linear + block.weights @ pull, precision, None, block.rows)

    def rows(
        self,
        block: Cells,
        infer: Callable[[Evidence], Posterior],
        rounds: int = MOST_ROUNDS,
        near: Posterior | None = None,
    ) -> RowFit:
        """The codes of rows, by sites that start from an earlier posterior, or else from the prior."""
        emission = self.emission.of_rows(block, partial(self.latent, near), near is None)
        for done in range(1, rounds + 1):
            evidence = self.left.with_data(self.evidence(emission.cells), block)
            codes = infer(evidence)
            if done == rounds or emission.movement < SETTLED_LINES:
                break
            emission = emission.moved(partial(self.latent, codes), "rows")
        return RowFit(emission, evidence, codes)

    def score_rows(self, block: Cells) -> Array:
        emission, evidence, codes = self.rows(block, self.left.infer)
        return emission.row_scores(self, evidence, codes)

    def score_columns(self, block: Cells) -> Array:
        return self.emission.column_scores(self, block)

    def cell_variance(self, codes: Posterior, columns: Array | slice = _ALL) -> Array:
        noise = self.emission.gap_noise[columns]
        return variances_along(codes.covariance, self.loadings.mean[columns]) + noise

    def row_model(self) -> RowModel:
        if (whole := self.left.of_cells(self.loadings.mean, self.offsets)) is not None:
            noise = self.emission.noise
            return RowModel.of(whole, np.eye(len(noise)), 0 * self.offsets, 1e-4 * noise)
        return RowModel.of(self.left, self.loadings.mean, self.offsets, self.emission.likelihoods)

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(
            self.left, self.right, self.codes.mean, self.loadings.mean / np.sqrt(self.emission.noise.mean())
        )

    def presented(self, structure: Structure) -> Summary:
        sides = (self.left, self.codes), (self.right, self.loadings)
        return self.emission.reported(
            present(structure, self.basis, *sides, self.offsets, self.emission.noise)
        )
