"""The multivariate Student t, from squared Mahalanobis distances. Clusters and regimes both emit it.

Infinite ``degrees`` of freedom give the Gaussian.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from ngsi.matrix.algebra.arrays import Array


def student_deviances(squares: Array, dimensions: Array | int, degrees: float) -> Array:
    """What stands for a Gaussian row's sum of squares in ``-2 log p``."""
    if np.isinf(degrees):
        return squares
    gammas = 2 * (gammaln(degrees / 2) - gammaln((degrees + dimensions) / 2))
    # NumPy's log1p is several times slower than its log.
    deviances = np.log(np.maximum(squares, 0) + degrees)
    deviances *= degrees + dimensions
    deviances += np.asarray(gammas - degrees * np.log(degrees) - dimensions * np.log(2), deviances.dtype)
    return np.asarray(deviances)


def student_weights(squares: Array, dimensions: int, degrees: float) -> Array:
    """How much each point counts in EM's next centre and scatter: little, if it lies far out."""
    return (1 + dimensions / degrees) / (1 + squares / degrees)


def best_degrees(squares: Array, dimensions: int, chances: Array, choices: Sequence[float]) -> float:
    """Those that BIC prefers. Each point has several ``squares``, with these ``chances``."""

    def criterion(degrees: float) -> float:
        deviance = np.vdot(student_deviances(squares, dimensions, degrees), chances)
        return float(deviance + np.isfinite(degrees) * np.log(len(squares)))

    return min(choices, key=criterion)
