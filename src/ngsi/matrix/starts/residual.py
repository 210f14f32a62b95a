"""The noise model under which first guesses are compared."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.arrays import Array


@dataclass(frozen=True)
class Residual:
    """What is left of points once their centres or features are taken away."""

    full: bool
    """Whether it has a full covariance of at least the unit noise, as inside a factor; else it is round."""
    unseen: int = 0
    """Further dimensions, holding only noise, in which every centre must be estimated too."""

    def whitening(self, covariance: Array) -> tuple[Array, float]:
        """A map that makes the residual standard normal, and its log determinant."""
        size = len(covariance)
        if not self.full:
            # With few columns the level that the spectrum called noise may itself be structure.
            variance = max(float(np.trace(covariance)) / size, 0.5 if self.unseen > 2 * size else 1e-4)
            return np.eye(size) / np.sqrt(variance), -0.5 * size * float(np.log(variance))
        variances, axes = np.linalg.eigh(covariance)
        variances = np.maximum(variances, 1)
        return axes / np.sqrt(variances), -0.5 * float(np.log(variances).sum())

    def cost(self, vectors: Array, counts: Array) -> float:
        """The Occam factor, in nats, of whitened vectors that were each estimated from ``counts`` points."""
        if self.full:
            spreads = np.maximum(np.linalg.eigvalsh(vectors.T @ vectors) / len(vectors), 1.0)
            return 0.5 * float((np.log1p(counts[:, None] * spreads)).sum())
        size = vectors.shape[1]
        spread = max(float((vectors**2).mean()), 0.3)
        return 0.5 * (size * float(np.log1p(counts * spread).sum()) + self.unseen * len(counts))
