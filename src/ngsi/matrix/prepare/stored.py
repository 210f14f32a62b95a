"""Passes over the stored cells of a sparse matrix, a run at a time, since they may lie in a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from ngsi.io.files.scratch import allocate, runs_of_rows
from ngsi.matrix.algebra.arrays import Array, Sparse


def stored_runs(matrix: Sparse) -> Iterator[tuple[Array, Array]]:
    """Views of the values, and the column of each."""
    return ((matrix.data[run], matrix.indices[run]) for run in runs_of_rows(matrix.data.shape))


def first_stored(matrix: Sparse, test: Callable[[Array], Array]) -> tuple[float, int, int] | None:
    """The value, row and column of the first cell that passes the test."""
    for run in runs_of_rows(matrix.data.shape):
        if (found := test(matrix.data[run])).any():
            at = run.start + int(found.argmax())
            return matrix.data[at], int(np.searchsorted(matrix.indptr, at, "right")) - 1, matrix.indices[at]
    return None


def sparse_ends(matrix: Sparse) -> tuple[Array, Array]:
    """Each column's least and greatest value."""
    height, width = matrix.shape
    low, high, counts = np.full(width, np.inf), np.full(width, -np.inf), np.zeros(width, int)
    for values, columns in stored_runs(matrix):
        np.minimum.at(low, columns, values)
        np.maximum.at(high, columns, values)
        counts += np.bincount(columns, minlength=width)
    has_zero = counts < height
    return np.where(has_zero, np.minimum(low, 0), low), np.where(has_zero, np.maximum(high, 0), high)


def copy_of_columns(matrix: Sparse, columns: Array) -> Sparse:
    """Without stored zeros."""
    data, indices = allocate(matrix.data.shape), allocate(matrix.data.shape, matrix.indices.dtype)
    ends = np.zeros_like(matrix.indptr)
    for rows in runs_of_rows((matrix.shape[0], matrix.nnz // matrix.shape[0])):
        run, start = matrix[rows][:, columns], ends[rows.start]
        run.eliminate_zeros()
        data[start : start + run.nnz], indices[start : start + run.nnz] = run.data, run.indices
        ends[1:][rows] = start + run.indptr[1:]
    return sparse.csr_array((data[: ends[-1]], indices[: ends[-1]], ends), (matrix.shape[0], len(columns)))


def divide_columns(matrix: Sparse, divisors: Array) -> None:
    for values, columns in stored_runs(matrix):
        values /= divisors[columns]
