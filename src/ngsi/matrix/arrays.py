"""Small array helpers shared by the matrix modules."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dtrtri

Array = Any
"""A NumPy array. NumPy's own annotations lose the type at most operators, so they would check nothing."""

LOG_2PI = float(np.log(2 * np.pi))


def dot_rows(first: Array, second: Array) -> Array:
    return np.einsum("...k,...k->...", first, second)


def outer_rows(rows: Array) -> Array:
    return rows[:, :, None] * rows[:, None, :]


def masked_moments(weights: Array, vectors: Array, covariance: Array | None = None) -> Array:
    """For each row of 0s and 1s, the sum of the second moments of the vectors that it selects."""
    size = vectors.shape[1]
    first, second = np.triu_indices(size)
    # This product is most of what gaps cost, so it covers only one triangle.
    moments = vectors.take(first, axis=1) * vectors.take(second, axis=1)
    if covariance is not None:
        moments += covariance.reshape(-1, size * size).take(first * size + second, axis=1)
    if size > 12 and weights.mean() > 0.97:
        sums = moments.sum(axis=0) - sparse.csr_array(weights == 0, dtype=float) @ moments
    else:
        sums = weights @ moments
    places = np.empty((size, size), int)
    places[first, second] = places[second, first] = np.arange(len(first))
    return sums.take(places, axis=1)


def normalise(log_weights: Array) -> tuple[Array, Array]:
    """Probabilities along the last axis, and the log of the total weight."""
    peak = log_weights.max(axis=-1, keepdims=True)
    # The floor keeps exp away from subnormal numbers, which are many times slower.
    weights = np.exp(np.maximum(log_weights - peak, -60))
    total = weights.sum(axis=-1, keepdims=True)
    weights /= total
    return weights, (np.log(total) + peak)[..., 0]


def square_root(covariance: Array) -> Array:
    """A matrix ``L`` with ``L @ L.T`` equal to the covariance, less any negative part."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(covariance)
        return axes * np.sqrt(np.maximum(variances, 0))


def inverse_roots(precisions: Array) -> tuple[Array, Array]:
    """For a stack of precisions, each ``R`` with ``R.T @ R`` the covariance, and the log determinants."""
    if precisions.shape[1] <= 12:
        roots = np.linalg.inv(np.linalg.cholesky(precisions))
    else:
        # NumPy has no triangular inverse, and its general one costs several times as much.
        roots = precisions.copy()
        for root in roots:
            upper, failed = dpotrf(root.T, overwrite_a=True)
            if failed:
                raise np.linalg.LinAlgError("a precision matrix is not positive definite")
            dtrtri(upper, overwrite_c=True)
    return roots, -2 * np.log(np.einsum("...kk->...k", roots)).sum(axis=1)


def scatter(rows: Array) -> Array:
    """The covariance of the rows about their mean."""
    centred = rows - rows.mean(axis=0)
    return centred.T @ centred / len(rows)


def evenly(count: int, most: int) -> Array:
    """At most ``most`` indices below ``count``, evenly spread."""
    return np.arange(count) if count <= most else np.linspace(0, count - 1, most).astype(int)
