"""``XY+G`` at the root, for cells that have a likelihood. The sweeps see its sites, with unit noise.

A new row or column scores the variational bound ``sum E[log p(y | f)] - KL(q || prior)``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, variances_along
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.noise import MAX_SHAPE, NoisePrior
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.models.base import Expectation
from ngsi.matrix.models.factorisation import ROUGH, Factorisation
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sites import ANCHOR, SETTLED, Sites
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior

MOST_ROUNDS = 6


class Rows(NamedTuple):
    sites: Sites
    evidence: Evidence
    codes: Posterior


class Columns(NamedTuple):
    sites: Sites
    evidence: Evidence
    loadings: Posterior
    offsets: Array


def typed_rows(
    factors: Factors,
    data: Cells,
    observation: Observation,
    infer: Callable[[Evidence], Posterior],
    rounds: int = MOST_ROUNDS,
    near: Posterior | None = None,
) -> Rows:
    """The codes of rows, by sites that start from an earlier posterior, or else from the prior."""
    (mean, covariance), loadings = factors.left.moments(), factors.loadings.mean
    start = loadings @ mean + factors.offsets, dot_rows(loadings @ covariance, loadings)
    if near is not None:
        start = near.mean @ loadings.T + factors.offsets, variances_along(near.covariance, loadings)
    sites = Sites.of(data, observation, *start, "rows")
    for done in range(1, rounds + 1):
        evidence = factors.evidence(sites.cells)
        codes = infer(evidence)
        if done == rounds or sites.movement < 3 * SETTLED:
            break
        sites = sites.moved(
            codes.mean @ loadings.T + factors.offsets, variances_along(codes.covariance, loadings), "rows"
        )
    return Rows(sites, evidence, codes)


def typed_columns(
    factors: Factors, data: Cells, observation: Observation, infer: Callable[[Evidence], Posterior]
) -> Columns:
    """The loadings of columns. Doubt about the codes is noise as far as they are concerned."""
    codes = factors.codes.mean
    certain = np.zeros((1, codes.shape[1], codes.shape[1]))
    sites = Sites.of(data, observation, observation.offsets, np.zeros(1), "columns")
    for done in range(1, MOST_ROUNDS + 1):
        regression = anchored(Regression.of(sites.cells, codes, certain), observation)
        evidence = regression.evidence(np.ones(data.shape[1]))
        loadings = infer(evidence)
        offsets = regression.offsets(loadings)
        if done == MOST_ROUNDS or sites.movement < 3 * SETTLED:
            break
        doubt = variances_along(loadings.covariance, codes - codes.mean(axis=0)).T
        sites = sites.moved(codes @ loadings.mean.T + offsets, doubt, "columns")
    return Columns(sites, evidence, loadings, offsets)


def anchored(regression: Regression, observation: Observation) -> Regression:
    counts = regression.counts
    return replace(
        regression, means=(counts * regression.means + ANCHOR * observation.offsets) / (counts + ANCHOR)
    )


@dataclass(frozen=True)
class TypedFactorisation(Factorisation):
    """``block`` holds the cells of ``sites``."""

    sites: Sites = field(kw_only=True)

    @classmethod
    def around(
        cls, sites: Sites, left: Prior, right: Prior, codes: Posterior, visible: bool
    ) -> TypedFactorisation:
        ones = np.ones(sites.cells.shape[1])
        regression = anchored(Regression.of(sites.cells, codes.mean, codes.covariance), sites.observation)
        right, loadings = right.learn(regression.evidence(ones))
        factors = left, right, codes, loadings, regression.offsets(loadings), ones, ones
        return cls(*factors, sites.cells, NoisePrior(MAX_SHAPE, 1.0), regression, visible, sites=sites)

    def holding(self, block: Cells) -> Factorisation:
        return self

    def swept(self, most: int) -> TypedFactorisation:
        model = self
        for _ in range(most):
            left, codes = model.left.learn(model.row_evidence())
            loadings = model.loadings
            variance = variances_along(codes.covariance, loadings.mean)
            variance += variances_along(loadings.covariance, codes.mean - codes.mean.mean(axis=0)).T
            sites = model.sites.moved(codes.mean @ loadings.mean.T + model.offsets, variance, "both")
            model = replace(
                self.around(sites, left, model.right, codes, self.visible), movement=sites.movement / SETTLED
            )
            if model.settled:
                break
        return model

    def _rows(self, block: Cells) -> Rows:
        assert block.observation is not None
        return typed_rows(self, block, self.sites.observation.for_rows(block.observation), self.left.infer)

    def infer_rows(self, block: Cells) -> Posterior:
        return self._rows(block).codes

    def score_rows(self, block: Cells) -> Array:
        return _row_bound(self, self._rows(block))

    def expect(self, block: Cells) -> Expectation:
        codes, loadings = self.infer_rows(block), self.loadings.mean
        return Expectation(
            codes.mean, codes.mean @ loadings.T + self.offsets, variances_along(codes.covariance, loadings)
        )

    def row_model(self) -> RowModel:
        return RowModel.of(self.left, self.loadings.mean, self.offsets, self.sites.observation)

    def training_score(self) -> float:
        """The bound on the training rows, with the loadings at their means."""
        evidence = self.evidence(self.block)
        return float(_row_bound(self, Rows(self.sites, evidence, self.left.infer(evidence))).sum())

    def marginal_score(self) -> float:
        """The same, less what the loadings and the prior's weights cost."""
        evidence, (rows, size) = self.column_evidence(), self.codes.mean.shape
        loadings = self.right.infer(evidence)
        doubt = 0.5 * (evidence.stacked() * loadings.covariance).sum()
        return self.training_score() - float(
            evidence.divergence(loadings).sum() + doubt + size * np.log(rows)
        )

    def score_columns(self, block: Cells) -> Array:
        """The column's offset and noise are fitted to it, as they are under every other structure."""
        assert block.observation is not None
        found = typed_columns(
            self, block, block.observation.for_rows(self.sites.observation), self.right.infer
        )
        codes = self.codes.mean
        doubt = variances_along(found.loadings.covariance, codes - codes.mean(axis=0)).T
        fit = found.sites.log_densities(codes @ found.loadings.mean.T + found.offsets, doubt)
        return fit.sum(axis=0) - found.evidence.divergence(found.loadings)

    def summary(self, structure: Structure) -> Summary:
        summary = typed_summary(
            replace(self.presented(structure), converged=self.movement < ROUGH), self.sites.observation
        )
        if (seen := self.sites.data.weights) is not None:
            summary.gap_variance = variances_along(self.codes.covariance, self.loadings.mean)[seen == 0]
        return summary


def _row_bound(factors: Factors, rows: Rows) -> Array:
    (sites, evidence, codes), loadings = rows, factors.loadings.mean
    fit = sites.log_densities(
        codes.mean @ loadings.T + factors.offsets, variances_along(codes.covariance, loadings)
    )
    return fit.sum(axis=1) - evidence.divergence(codes) - sites.observation.exposure_cost()


def typed_summary(summary: Summary, observation: Observation) -> Summary:
    return replace(summary, noise_variance=observation.noise, observation=observation)
