"""``XY+G`` at the root, by variational EM. Only this level touches the data, twice a sweep."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngsi.matrix.arrays import Array, dot_rows, outer_rows
from ngsi.matrix.block import Block
from ngsi.matrix.evidence import Blur, Evidence, Posterior
from ngsi.matrix.models.base import Expectation, Model
from ngsi.matrix.models.independent import gaussian_rows
from ngsi.matrix.models.presentation import Basis, present
from ngsi.matrix.noise import NoisePrior
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior, under
from ngsi.matrix.structure import Path, Structure


@dataclass(frozen=True)
class Regression:
    """The sums for regressing each column on the row codes, with its offset integrated out."""

    cross: Array
    gram: Array
    code_means: Array
    """The mean code over each column's observed rows; a single one when nothing is missing."""

    @classmethod
    def of(cls, block: Block, codes: Array, covariance: Array) -> Regression:
        count, size = codes.shape
        if block.weights is None:
            mean = codes.mean(axis=0)
            centred = codes - mean
            cross = (centred.T @ block.values).T
            return cls(cross, centred.T @ centred + count * covariance.mean(axis=0), mean)
        means = block.weights.T @ codes / np.maximum(block.counts, 1)[:, None]
        gram = (block.weights.T @ (outer_rows(codes) + covariance).reshape(count, -1)).reshape(-1, size, size)
        gram -= block.counts[:, None, None] * outer_rows(means)
        return cls(block.values.T @ codes - (block.counts * block.means)[:, None] * means, gram, means)

    def evidence(self, block: Block, noise: Array) -> Evidence:
        if np.ptp(noise) == 0 and self.gram.ndim == 2:
            return Evidence(self.cross / noise[0], self.gram / noise[0], None, block.columns)
        return Evidence(self.cross / noise[:, None], self.gram, 1 / noise, block.columns)

    def squares(self, block: Block, loadings: Posterior, noise: Array) -> tuple[Array, Array]:
        """Each column's residual sum of squares at the mean loadings, and what their doubt adds to it."""
        if self.gram.ndim == 2:
            fitted = loadings.mean @ self.gram
            doubt = float((loadings.covariance[0] * self.gram).sum()) * noise * np.mean(1 / noise)
        else:
            fitted = (self.gram @ loadings.mean[..., None])[..., 0]
            doubt = (loadings.covariance * self.gram).sum(axis=(1, 2))
        return np.maximum(block.spreads + dot_rows(loadings.mean, fitted - 2 * self.cross), 0), doubt


@dataclass(frozen=True)
class Factorisation(Model):
    """Cells are ``codes @ loadings.T + offsets`` plus noise whose variance differs by column."""

    block: Block
    left: Prior
    right: Prior
    codes: Posterior
    loadings: Posterior
    noise: Array
    noise_prior: NoisePrior
    regression: Regression
    predictive_noise: Array
    """The noise, plus what doubt about the loadings and offsets adds for a new row."""
    visible: bool = True

    @classmethod
    def start(
        cls, block: Block, left: Prior, right: Prior, codes: Posterior, noise: Array, visible: bool = True
    ) -> Factorisation:
        """Fit the columns to given row codes: the second half of a sweep."""
        regression = Regression.of(block, codes.mean, codes.covariance)
        right, loadings = right.learn(regression.evidence(block, noise))
        squares, doubt = regression.squares(block, loadings, noise)
        freedom = np.maximum(block.counts - 1, 0)
        # Loadings use up degrees of freedom, so a column tells less about its noise than its length suggests.
        left_over = np.maximum(freedom - doubt / noise, 0.05 * freedom)
        prior = NoisePrior.estimate(squares, left_over, block.floor)
        updated = prior.variances(squares, left_over, block.floor)
        predictive = updated * (1 + (1 + doubt / noise) / np.maximum(left_over, 1))
        return cls(block, left, right, codes, loadings, updated, prior, regression, predictive, visible)

    def row_evidence(self, block: Block | None = None) -> Evidence:
        """What the training rows, or those of a block with the same columns, say about their codes."""
        block = block or self.block
        loadings, size = self.loadings.mean, self.loadings.mean.shape[1]
        weighted = loadings / self.noise[:, None]
        linear = block.values @ weighted
        if block.weights is None and self.block.weights is None:
            precision = loadings.T @ weighted + self.loadings.covariance[0] * (1 / self.noise).sum()
            linear += precision @ self.regression.code_means - self.block.means @ weighted
            return Evidence(linear, precision, None, block.rows)
        weights = np.ones(block.shape) if block.weights is None else block.weights
        seconds = self.loadings.second_moments() / self.noise[:, None, None]
        pull = (seconds @ self.regression.code_means[..., None])[..., 0] - self.block.means[
            :, None
        ] * weighted
        precision = (weights @ seconds.reshape(len(seconds), -1)).reshape(-1, size, size)
        return Evidence(linear + weights @ pull, precision, None, block.rows)

    def column_evidence(self) -> Evidence:
        return self.regression.evidence(self.block, self.noise)

    def swept(self, most: int, block: Block | None = None) -> Factorisation:
        """Sweep until the noise settles. A block with other rows takes the place of the training block."""
        model = self
        for _ in range(most):
            left, codes = model.left.learn(model.row_evidence(block))
            before = model.noise
            model = self.start(block or self.block, left, model.right, codes, before, self.visible)
            if np.abs(np.log(model.noise / before)).mean() < 1.5e-3:
                break
        return model

    @cached_property
    def offsets(self) -> Array:
        return self.block.means - dot_rows(self.loadings.mean, self.regression.code_means)

    def infer_rows(self, block: Block) -> Posterior:
        """The posterior codes of new rows, with the loadings at their means so that the density is exact."""
        loadings = self.loadings.mean
        weighted = loadings / self.predictive_noise[:, None]
        if block.weights is None:
            precision = loadings.T @ weighted
        else:
            precision = np.tensordot(block.weights / self.predictive_noise, outer_rows(loadings), 1)
        linear = block.masked(block.values - self.offsets) @ weighted
        return self.left.infer(Evidence(linear, precision, None, block.rows))

    def score_rows(self, block: Block) -> Array:
        return gaussian_rows(block, self.offsets, self.predictive_noise) + self.infer_rows(block).log_evidence

    def score_columns(self, block: Block) -> Array:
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
            guess = Blur(regression.evidence(block, noise), covariance).given(mean)
            noise = prior.variances(sum(regression.squares(block, guess, noise)), freedom, block.floor)
        explained = self.right.infer(regression.evidence(block, noise)).log_evidence
        return explained - 0.5 * block.spreads / noise + prior.log_factor(noise, freedom)

    def expect(self, block: Block) -> Expectation:
        codes = self.infer_rows(block)
        signal = codes.mean @ self.loadings.mean.T + self.offsets
        return Expectation(codes.mean, signal, self._cell_variance(codes))

    def _cell_variance(self, codes: Posterior) -> Array:
        seconds = outer_rows(self.loadings.mean).reshape(len(self.noise), -1)
        return codes.covariance.reshape(len(codes.covariance), -1) @ seconds.T + self.predictive_noise

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(
            self.left, self.right, self.codes.mean, self.loadings.mean / np.sqrt(self.noise.mean())
        )

    def summary(self, structure: Structure) -> Summary:
        summary = present(
            structure,
            self.basis,
            (self.left, self.codes),
            (self.right, self.loadings),
            self.offsets,
            self.noise,
        )
        if self.block.weights is None:
            return summary
        return replace(summary, gap_variance=self._cell_variance(self.codes)[self.block.weights == 0])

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
