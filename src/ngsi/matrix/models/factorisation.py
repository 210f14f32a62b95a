"""``XY+G`` at the root, by variational EM. Only this level touches the data, twice a sweep.

With ``cell[i, j] ~ N(u[i] @ v[j] + offset[j], noise[j] / weight[i, j])``, a sweep updates ``q(u)`` given
``q(v)``, then ``q(v)`` and the noise given ``q(u)``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.evidence import Blur, Evidence, Posterior
from ngsi.matrix.algebra.noise import NoisePrior
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior, under

SETTLED_NOISE = 1.5e-3
ROUGH = 12.0
"""A final fit that still moves this many times more than a settled one is said not to have converged."""


@dataclass(frozen=True)
class Factorisation(Factors, BlockFit):
    block: Cells
    noise_prior: NoisePrior
    regression: Regression
    visible: bool
    movement: float = np.inf
    """How much its last sweep changed it, against the change at which sweeping stops."""

    @property
    def settled(self) -> bool:
        return self.movement < 1

    @classmethod
    def start(
        cls, block: Cells, left: Prior, right: Prior, codes: Posterior, noise: Array, visible: bool
    ) -> Factorisation:
        """Fit the columns to given row codes: the second half of a sweep."""
        regression = Regression.of(block, codes.mean, codes.covariance)
        right, loadings = right.learn(regression.evidence(noise))
        prior, *noises = regression.noise(loadings, noise)
        offsets = regression.offsets(loadings)
        return cls(
            left, right, codes, loadings, offsets, noises[0], noises[1], block, prior, regression, visible
        )

    def holding(self, block: Cells) -> Factorisation:
        """The same fit, with its cells left out for a journey or put back after one."""
        return replace(self, block=block)

    def row_evidence(self) -> Evidence:
        return self.evidence(self.block, centre=self.regression.code_means)

    def column_evidence(self) -> Evidence:
        return self.regression.evidence(self.noise)

    def leftover(self) -> tuple[Array, int]:
        """Each row's sum of squares about the signal in units of the noise, and its degrees of freedom."""
        errors = self.block.masked(self.block.values - self.offsets - self.codes.mean @ self.loadings.mean.T)
        width = len(self.noise)
        seen = np.maximum(self.block.row_sums(np.ones(width)), 1) / width
        return errors**2 @ (1 / self.noise) / seen, max(width - self.codes.mean.shape[1], 0)

    def swept(self, most: int) -> Factorisation:
        """Sweep until the noise settles."""
        model = self
        for _ in range(most):
            left, codes = model.left.learn(model.row_evidence())
            before = model.noise
            model = self.start(self.block, left, model.right, codes, before, self.visible)
            model = replace(
                model, movement=float(np.abs(np.log(model.noise / before)).mean()) / SETTLED_NOISE
            )
            if model.settled:
                break
        return model

    def score_columns(self, block: Cells) -> Array:
        if (levels := self.left.row_noise(self.codes)) is None:
            return self._score_columns(block)
        # Precisions with a mean of 1 in each column leave its count, and so its degrees of freedom, alone.
        seen = block.masked(np.ones(block.shape))
        precisions = 1 / levels[:, None] * block.counts / np.maximum(1 / levels @ seen, 1e-12)
        log_jacobian = 0.5 * (seen * np.log(np.maximum(precisions, 1e-300))).sum(axis=0)
        return self._score_columns(replace(block, weights=seen * precisions)) + log_jacobian

    def _score_columns(self, block: Cells) -> Array:
        size = self.codes.mean.shape[1]
        regression = Regression.of(block, self.codes.mean, np.zeros((1, size, size)))
        # Doubt about the row codes is noise as far as a new column is concerned.
        loadings = self.loadings.mean
        prior = self.noise_prior.raised(
            dot_rows(loadings @ self.codes.covariance.mean(axis=0), loadings), self.noise
        )
        freedom = np.maximum(block.counts - 1, 0)
        mean, covariance = self.right.moments()
        noise = np.full(block.shape[1], prior.typical)
        for _ in range(3):
            guess = Blur(regression.evidence(noise), covariance).given(mean)
            noise = prior.variances(np.add(*regression.squares(guess, noise)), freedom, block.floor)
        explained = self.right.infer(regression.evidence(noise)).log_evidence
        return explained - 0.5 * block.spreads / noise + prior.log_factor(noise, freedom)

    def summary(self, structure: Structure) -> Summary:
        summary = replace(self.presented(structure), converged=self.movement < ROUGH)
        if self.block.weights is None:
            return summary
        variances = np.broadcast_to(self.cell_variance(self.codes), self.block.shape)
        return replace(summary, gap_variance=variances[self.block.weights == 0])

    def components(self, structure: Structure) -> dict[Path, Array]:
        found = under(0, self.left.components(self._seen(self.left, self.row_evidence()), self.codes))
        right = self.right.components(self._seen(self.right, self.column_evidence()), self.loadings)
        held = structure.children[1].T
        return found | under(1, {held.mirrored(path): values.T for path, values in right.items()})

    @staticmethod
    def _seen(prior: Prior, evidence: Evidence) -> Array:
        """A factor's values with unit noise, and without the pull of its prior."""
        mean, covariance = prior.moments()
        return Blur(evidence, covariance).observations(mean).whitened()

    def looseness(self, side: int) -> float:
        """The share of a factor's directions in which its inner noise is at least half that of the cells."""
        prior, evidence = (self.right, self.column_evidence) if side else (self.left, self.row_evidence)
        if (noise := prior.own_noise()) is None:
            return 0.0
        return float(np.mean(np.linalg.eigvals(evidence().stacked().mean(axis=0) @ noise).real > 0.5))

    def weakness(self) -> str:
        return (
            self.left.weakness()
            or self.right.weakness()
            or ("" if self.visible else "no factor stands above the noise")
        )

    def scenarios(self, positions: Array | None, count: int) -> tuple[Array, Array, Array]:
        codes, log_weights = self.left.scenarios()
        shifts = (codes - np.exp(log_weights) @ codes) @ self.loadings.mean.T
        return shifts[None], log_weights, np.exp(log_weights) @ shifts**2
