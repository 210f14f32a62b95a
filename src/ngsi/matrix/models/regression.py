"""Each column regressed on the row codes: the half of an EM iteration that finds loadings and noise levels.

About the means, ``cross[j] = sum_i w[i, j] y[i, j] u[i]`` and ``gram[j] = sum_i w[i, j] E[u u']``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, outer_rows, variances_along
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.noise import NoisePrior
from ngsi.matrix.algebra.stacks import masked_moments
from ngsi.matrix.observe.cells import Cells

MANY_FACTORS, FEW_GAPS = 30, 0.3


@dataclass(frozen=True)
class Regression:
    """Sums about the means of each column's observed rows, so that its offset is integrated out."""

    cross: Array
    gram: Array
    code_means: Array
    """The mean code for each column. It and ``gram`` are shared when nothing is missing."""
    code_covariance: Array
    """The mean over the rows."""
    counts: Array
    means: Array
    spreads: Array
    floor: Array
    positions: Array

    @classmethod
    def of(cls, block: Cells, codes: Array, covariance: Array) -> Regression:
        pooled = covariance[0] if len(covariance) == 1 else covariance.mean(axis=0)
        if block.weights is None:
            means = np.ones(len(codes)) @ codes / len(codes)
            centred = codes - means
            cross = (centred.T @ block.values).T
            gram = centred.T @ centred + len(codes) * pooled
        else:
            means = block.weights.T @ codes / np.maximum(block.counts, 1)[:, None]
            gram = _moments(block.weights.T, codes, covariance)
            gram -= outer_rows(means * np.sqrt(block.counts)[:, None])
            cross = block.weighted.T @ codes - (block.counts * block.means)[:, None] * means
        return cls(
            cross, gram, means, pooled, block.counts, block.means, block.spreads, block.floor, block.columns
        )

    def joined(self, other: Regression) -> Regression:
        """The sums over the rows of both."""
        counts = self.counts + other.counts
        share = other.counts / np.maximum(counts, 1)
        weight = self.counts * share
        step, code_step = other.means - self.means, other.code_means - self.code_means
        if code_step.ndim == 1:
            between, moved = weight[0] * np.outer(code_step, code_step), share[0] * code_step
        else:
            between, moved = outer_rows(code_step * np.sqrt(weight)[:, None]), share[:, None] * code_step
        return replace(
            self,
            cross=self.cross + other.cross + (weight * step)[:, None] * code_step,
            gram=self.gram + other.gram + between,
            code_means=self.code_means + moved,
            counts=counts,
            means=self.means + share * step,
            spreads=self.spreads + other.spreads + weight * step**2,
        )

    def evidence(self, noise: Array) -> Evidence:
        if self.gram.ndim == 2 and noise[0] == noise[-1] and np.ptp(noise) == 0:
            return Evidence(self.cross / noise[0], self.gram / noise[0], None, self.positions)
        return Evidence(self.cross / noise[:, None], self.gram, 1 / noise, self.positions)

    def offsets(self, loadings: Posterior) -> Array:
        return self.means - dot_rows(loadings.mean, self.code_means)

    def variances(self, loadings: Posterior, codes: Array) -> Array:
        """What the loadings' variance adds to each cell's signal. A column is surest at its own mean code."""
        pulls = (loadings.covariance @ self.code_means[..., None])[..., 0]
        about_zero = variances_along(loadings.covariance, codes).T
        return np.maximum(about_zero - 2 * codes @ pulls.T + dot_rows(pulls, self.code_means), 0)

    def squares(self, loadings: Posterior, noise: Array) -> tuple[Array, Array]:
        """Each column's residual sum of squares at the mean loadings, and what their variance adds."""
        if self.gram.ndim == 2:
            fitted = loadings.mean @ self.gram
            added = float((loadings.covariance[0] * self.gram).sum()) * noise * np.mean(1 / noise)
        else:
            fitted = (self.gram @ loadings.mean[..., None])[..., 0]
            added = np.einsum("...jk,...jk->...", loadings.covariance, self.gram)
        return np.maximum(self.spreads + dot_rows(loadings.mean, fitted - 2 * self.cross), 0), added

    def noise(self, loadings: Posterior, before: Array) -> tuple[NoisePrior, Array, Array]:
        """The noise's prior, its variances, and those plus what the loadings' variance adds for a new row."""
        squares, added = self.squares(loadings, before)
        freedom = np.maximum(self.counts - 1, 0)
        # Loadings use up degrees of freedom, so a column tells less about its noise than its length suggests.
        left_over = np.maximum(freedom - added / before, 0.05 * freedom)
        prior = NoisePrior.estimate(squares, left_over, self.floor)
        variances = prior.variances(squares, left_over, self.floor)
        return prior, variances, variances * (1 + (1 + added / before) / np.maximum(left_over, 1))


def _moments(weights: Array, codes: Array, covariance: Array) -> Array:
    """As ``masked_moments``. With many factors, it is quicker to take a column's few gaps from the total."""
    if codes.shape[1] < MANY_FACTORS or len(covariance) > 1:
        return masked_moments(weights, codes, covariance)
    if (gaps := weights != 1).mean() > FEW_GAPS or weights[gaps].any():
        return masked_moments(weights, codes, covariance)
    moments = codes.T @ codes + weights.sum(axis=1)[:, None, None] * covariance
    for own, lost in zip(moments, map(codes.__getitem__, gaps), strict=True):
        own -= lost.T @ lost
    return np.asarray(moments)
