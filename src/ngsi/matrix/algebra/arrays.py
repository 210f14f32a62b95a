"""Small array helpers shared by the matrix modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ngsi.matrix.algebra.lazy import Lazy

Array = NDArray[Any]
Sparse: TypeAlias = "sparse.csr_array[np.float64]"
Matrix: TypeAlias = "Array | Lazy | Sparse"

Shape = tuple[int, int]

NUMERICAL_FAILURES = (np.linalg.LinAlgError, ArithmeticError)
"""What awkward data can raise in a correct fit. Anything else is a bug, and must be seen."""

LOG_2PI = float(np.log(2 * np.pi))


def dot_rows(first: Array, second: Array) -> Array:
    return np.einsum("...k,...k->...", first, second)


def outer_rows(rows: Array) -> Array:
    return np.einsum("nj,nk->njk", rows, rows)


def normalise(log_weights: Array) -> tuple[Array, Array]:
    """Probabilities along the last axis, and the log of the total weight."""
    # NumPy reduces a short last axis several times more slowly than a first one.
    turned = log_weights.ndim == 2 and log_weights.shape[1] < min(len(log_weights), 40)
    axis, weights = (0, np.array(log_weights.T, float, order="C")) if turned else (-1, log_weights * 1.0)
    peak = weights.max(axis=axis, keepdims=True)
    weights -= peak
    # The floor keeps exp away from subnormal numbers, which are many times slower.
    np.exp(np.maximum(weights, -60, out=weights), out=weights)
    total = weights.sum(axis=axis, keepdims=True)
    weights /= total
    return weights.T.copy() if turned else weights, (np.log(total) + peak).squeeze(axis)


def square_root(covariance: Array) -> Array:
    """A matrix ``L`` with ``L @ L.T`` equal to the covariance, less any negative part."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(covariance)
        return axes * np.sqrt(np.maximum(variances, 0))


def scatter(rows: Array) -> Array:
    """The covariance of the rows about their mean."""
    centred = rows - rows.mean(axis=0)
    return centred.T @ centred / len(rows)


def evenly(count: int, most: int) -> Array:
    """At most ``most`` indices below ``count``, evenly spread."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).astype(int)


def dense(values: Matrix) -> Array:
    return values if isinstance(values, np.ndarray) else values.toarray()


def variances_along(covariances: Array, vectors: Array) -> Array:
    """The variance along each vector under each covariance, (covariances, vectors)."""
    turned = vectors.T.copy()
    seconds = (turned[:, None] * turned).reshape(-1, len(vectors))
    return np.maximum(covariances.reshape(len(covariances), -1) @ seconds, 0)
