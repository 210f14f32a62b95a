"""Cells that are their latent values plus Gaussian noise, whose level in each column is integrated out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from ngsi.matrix.algebra.arrays import LOG_2PI, Array, dot_rows
from ngsi.matrix.algebra.downdate import downdated, is_quicker
from ngsi.matrix.algebra.evidence import Blur, Evidence, Posterior
from ngsi.matrix.algebra.lazy import as_slice
from ngsi.matrix.algebra.noise import MAX_SHAPE, NoisePrior
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.models.emission import Emission, Latent, Lines, Summarise
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.models.tiles import TILE_CELLS, Tiles, keeps_covariances
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.sites import Learning
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Gaussian

SETTLED_NOISE = 1.5e-3
LONGEST_STEP = 2.0
"""For the noise, in steps of EM. Longer ones swing where a column is nearly exact."""


@dataclass(frozen=True)
class GaussianEmission(Emission):
    noise_prior: NoisePrior

    has_constant_sites, cell_work = True, 0

    @classmethod
    def around(cls, block: Cells, noise: Array) -> Self:
        """A start, from first guesses of the noise."""
        return cls(block, noise, noise, np.inf, NoisePrior(MAX_SHAPE, 1.0))

    @classmethod
    def without_structure(cls, block: Cells) -> tuple[Self, Array]:
        freedom = np.maximum(block.counts - 1, 0)
        prior = NoisePrior.estimate(block.spreads, freedom, block.floor)
        noise = prior.variances(block.spreads, freedom, block.floor)
        return cls(block, noise, noise * (1 + 1 / np.maximum(block.counts, 1)), 0.0, prior), block.means

    def independent_row_scores(self, block: Cells, offsets: Array) -> Array:
        squares = block.masked((block.values - offsets) ** 2) @ (1 / self.predictive_noise)
        return -0.5 * (squares + block.row_sums(np.log(self.predictive_noise) + LOG_2PI))

    def independent_column_scores(self, block: Cells) -> Array:
        freedom = np.maximum(block.counts - 1, 0)
        variances = self.noise_prior.variances(block.spreads, freedom, block.floor)
        return self.noise_prior.log_factor(variances, freedom) - 0.5 * block.spreads / variances

    @staticmethod
    def normal_scores(block: Cells) -> Cells:
        return block

    @staticmethod
    def summarised(summarise: Summarise, structure: Structure, tiles: Tiles) -> Summary:
        return summarise(structure, tiles)

    def moved(self, latent: Latent, learning: Learning) -> Self:
        return self

    def regression(self, codes: Posterior) -> Regression:
        return Regression.of(self.cells, codes.mean, codes.covariance)

    def learned(self, regression: Regression, loadings: Posterior) -> Self:
        """EM's step falls short by the share of the noise that is only the variance of the codes."""
        prior, noise, predictive = regression.noise(loadings, self.noise)
        step = np.log(noise / self.noise)
        unknown = dot_rows(loadings.mean @ regression.code_covariance, loadings.mean) / noise
        further = step / np.maximum(1 - unknown, 1 / LONGEST_STEP) - step
        ratio = np.maximum(np.exp(np.minimum(np.maximum(further, -0.7), 0.7)), regression.floor / noise)
        movement = float(np.abs(step).mean()) / SETTLED_NOISE
        return type(self)(self.cells, ratio * noise, ratio * predictive, movement, prior)

    def gain(
        self, before: float, evidence: Evidence, codes: Posterior, loadings: Posterior
    ) -> tuple[float, float]:
        """The rise of the variational bound."""
        cells = self.cells.spreads / self.noise + (self.cells.counts - 1) * np.log(self.noise)
        bound = float(loadings.log_evidence.sum() - 0.5 * cells.sum() - evidence.divergence(codes).sum())
        return bound - before, bound

    def of_rows(self, block: Cells, latent: Latent, from_prior: bool) -> Self:
        return replace(self, cells=block, movement=0.0)

    def row_scores(self, factors: Factors, evidence: Evidence, codes: Posterior) -> Array:
        return self.independent_row_scores(self.cells, factors.offsets) + codes.log_evidence

    def column_scores(self, factors: Factors, block: Cells) -> Array:
        if (levels := factors.left.row_noise(factors.codes)) is None:
            return self._column_scores(factors, block)
        # Precisions with a mean of 1 in each column leave its count, and so its degrees of freedom, alone.
        seen = block.masked(np.ones(block.shape))
        precisions = 1 / levels[:, None] * block.counts / np.maximum(1 / levels @ seen, 1e-12)
        log_jacobian = 0.5 * (seen * np.log(np.maximum(precisions, 1e-300))).sum(axis=0)
        return self._column_scores(factors, replace(block, weights=seen * precisions)) + log_jacobian

    def _column_scores(self, factors: Factors, block: Cells) -> Array:
        codes, loadings = factors.codes, factors.loadings.mean
        regression = Regression.of(block, codes.mean, Posterior.known(codes.mean).covariance)
        # The posterior variance of the row codes is noise as far as a new column is concerned.
        added = dot_rows(loadings @ codes.covariance.mean(axis=0), loadings)
        prior, freedom = self.noise_prior.raised(added, self.noise), np.maximum(block.counts - 1, 0)
        mean, covariance = factors.right.moments()
        noise = np.full(block.shape[1], prior.typical)
        for _ in range(3):
            guess = Blur(regression.evidence(noise), covariance).given(mean)
            noise = prior.variances(np.add(*regression.squares(guess, noise)), freedom, block.floor)
        explained = factors.right.infer(regression.evidence(noise)).log_evidence
        return explained - 0.5 * block.spreads / noise + prior.log_factor(noise, freedom)

    @property
    def data(self) -> Cells:
        return self.cells

    @property
    def likelihoods(self) -> Array:
        return self.predictive_noise

    @property
    def gap_noise(self) -> Array:
        return self.predictive_noise

    @property
    def settles_slowly(self) -> bool:
        return self.cells.weights is not None

    def reported(self, summary: Summary) -> Summary:
        return summary

    def holding(self, block: Cells) -> Self:
        return replace(self, cells=block)

    def row_runs(self, tiles: Tiles, width: int, size: int, ordered: bool) -> list[Array]:
        runs, gappy = tiles.runs(tiles.rows, width, size), tiles.gaps_by_row > 0
        if len(runs) == 1 or ordered:
            return runs
        # Complete rows share one precision, which is many times quicker.
        return [run for own in (~gappy, gappy) for run in tiles.runs(tiles.rows[own], width, size)]

    def column_runs(self, tiles: Tiles, height: int, size: int, ordered: bool) -> list[Array]:
        runs = tiles.runs(tiles.columns, height, size)
        return [tiles.columns] if len(self.noise) == len(tiles.columns) <= 2 * len(runs[0]) else runs

    def fit_rows(
        self, factors: Factors, tiles: Tiles, rows: Array, columns: Array, near: Factors | None
    ) -> Lines:
        """Constant sites give evidence that adds up, so a wide run is read a piece at a time."""
        if _has_few_gaps(factors, tiles, rows, columns):
            return self._downdated(factors, tiles.block(rows, columns))
        pieces = tiles.pieces(columns, len(rows), factors.size)
        evidence = reduce(
            _added,
            (factors.evidence(tiles.block(rows, some), as_slice(some), factors.centre) for some in pieces),
        )
        if len(pieces) == 1 and factors.left.discrete:
            evidence = factors.left.with_data(evidence, tiles.block(rows, columns))
        return Lines(*_inferred(factors.left, evidence, len(tiles.rows)), np.zeros((len(rows), 0)))

    def _downdated(self, factors: Factors, block: Cells) -> Lines:
        assert block.weights is not None
        gaps = block.weights == 0
        filled = replace(block, values=np.where(gaps, factors.offsets, block.values), weights=None)
        complete = factors.left.infer(factors.evidence(filled, centre=factors.centre))
        codes, variances = downdated(complete, factors.loadings.mean / np.sqrt(self.noise)[:, None], gaps)
        return Lines(factors.left, codes, np.zeros((len(gaps), 0)), variances * self.noise + self.gap_noise)

    def fit_columns(self, factors: Factors, tiles: Tiles, rows: Array, columns: Array) -> Lines:
        regression = tiles.regression(rows, columns, factors.codes)
        if len(self.noise) == len(tiles.columns):
            noise = self.noise[columns]
        else:
            # New columns get their noise levels from plain Gaussian loadings before they meet the real prior.
            noise = np.maximum(regression.spreads / np.maximum(regression.counts, 1), regression.floor)
            plain = Gaussian(*factors.right.moments(), "full")
            for _ in range(2):
                noise = regression.noise(plain.infer(regression.evidence(noise)), noise)[1]
        right, loadings = _inferred(factors.right, regression.evidence(noise), len(tiles.columns))
        noises = regression.noise(loadings, noise)[1:]
        return Lines(right, loadings, np.column_stack([regression.offsets(loadings), *noises]))

    def with_rows(self, tiles: Tiles, parameters: Array) -> Self:
        return self

    def with_columns(self, tiles: Tiles, parameters: Array) -> Self:
        return replace(self, noise=parameters[:, 0], predictive_noise=parameters[:, 1])

    def in_columns(self, columns: Array) -> Self:
        return replace(self, noise=self.noise[columns], predictive_noise=self.predictive_noise[columns])


def _has_few_gaps(factors: Factors, tiles: Tiles, rows: Array, columns: Array) -> bool:
    """Whether these rows are best fitted as complete ones, and then corrected for their gaps."""
    gaps, (count, width) = tiles.gaps_by_row[rows], tiles.values.shape
    is_one_tile = len(columns) == width <= 2 * TILE_CELLS // len(rows)
    is_pooled = not keeps_covariances(count, factors.size)
    is_possible = isinstance(factors.left, Gaussian) and is_one_tile and is_pooled and gaps.any()
    return bool(is_possible) and is_quicker(gaps, width, factors.size)


def _inferred(prior: Prior, evidence: Evidence, count: int) -> tuple[Prior, Posterior]:
    """Only a run that holds all ``count`` lines of its axis changes the prior."""
    return prior.learn(evidence) if evidence.count == count else (prior, prior.fitted(evidence))


def _added(first: Evidence, second: Evidence) -> Evidence:
    if first.totals is not None and second.totals is not None:
        first = replace(first, totals=first.totals + second.totals)
    return replace(first, linear=first.linear + second.linear, precision=first.precision + second.precision)
