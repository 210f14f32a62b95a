"""The noise model under which first guesses are compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.cloud import Shapes, WeightedPoints

LEAST_NOISE = 0.1
"""The share of the noise that factor analysis left in a column, which groups must leave too."""


@dataclass(frozen=True)
class Residual:
    """What is left of points once their centres or features are taken away."""

    full: bool
    """Whether it has a full covariance of at least the unit noise, as inside a factor; else it is round."""
    unseen: int = 0
    """Further dimensions, holding only noise, in which every centre must be estimated too."""

    degrees: ClassVar[Sequence[float]] = (np.inf,)

    def shapes(self, weighted: WeightedPoints) -> Shapes:
        """As a mixture's covariance, which all of its components share."""
        counts, size = weighted.counts, len(weighted.counts)
        whitening, log_scale = self.whitening(weighted.pooled_scatter / max(counts.sum() - size, 1))

        def cost() -> float:
            centres = self.cost(weighted.centres @ whitening, counts, np.full(size, 1 / size))
            return float(centres + 0.5 * size * np.log(len(weighted.weights)))

        return Shapes((whitening @ whitening.T)[None], np.array([-2 * log_scale]), cost)

    def whitening(self, covariance: Array) -> tuple[Array, float]:
        """A map that makes the residual standard normal, and the rest of a point's log density."""
        size = len(covariance)
        if not self.full:
            variance = max((float(np.trace(covariance)) + self.unseen) / (size + self.unseen), 1e-4)
            rest = (size + self.unseen) * float(np.log(variance)) + self.unseen / variance
            return np.eye(size) / np.sqrt(variance), -0.5 * rest
        variances, axes = np.linalg.eigh(covariance)
        variances = np.maximum(variances, 1)
        return axes / np.sqrt(variances), -0.5 * float(np.log(variances).sum())

    def cost(self, vectors: Array, counts: Array, shares: Array) -> float:
        """The Occam factor, in nats, of whitened vectors that were each estimated from ``counts`` points.

        Their prior is fitted to them, weighted by ``shares``.
        """
        if self.full:
            spreads = np.maximum(np.linalg.eigvalsh((vectors.T * shares) @ vectors), 1.0)
            return 0.5 * float((np.log1p(counts[:, None] * spreads)).sum())
        size = vectors.shape[1]
        strengths = counts * (float(shares @ dot_rows(vectors, vectors)) / (size + self.unseen) + 1e-9)
        each = np.log1p(strengths)
        # Unseen dimensions cannot be overfitted, and cost nothing once the other axis has groups too. So a
        # large group pays half for them. A lone point pays extra, or any outlier would get its own group.
        unseen = np.minimum(each, np.maximum(each / 2, 1.3)) + 0.6 / np.maximum(counts, 1) ** 2
        return 0.5 * float((size * (each + 1) + self.unseen * unseen).sum())


@dataclass(frozen=True)
class ColumnNoise(Residual):
    """That of a narrow table's own columns, each with its own level."""

    full: bool = False

    def whitening(self, covariance: Array) -> tuple[Array, float]:
        # Without a floor, a column of two values would become a feature with an endless density.
        variances = np.maximum(covariance.diagonal(), LEAST_NOISE)
        return np.diag(variances**-0.5), -0.5 * float(np.log(variances).sum())
