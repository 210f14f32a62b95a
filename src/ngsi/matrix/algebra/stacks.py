"""Algebra on a stack of small matrices, one for each row. It is most of what gaps cost."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, reduce
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from ngsi.matrix.algebra.arrays import Array, outer_rows

Answer = TypeVar("Answer")

PIECE_CELLS = 250_000
"""A stack is worked through in pieces that stay in the processor's cache."""

FEW, SMALL = 40, 13
"""So few vectors are not worth the symmetry of their moments, and so small a matrix is not worth LAPACK."""

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc stops returning every smaller one to the system."""
    np.empty(30_000_000, np.uint8)


def one_thread() -> AbstractContextManager[Any]:
    """Small products gain nothing from threads, and their sums must not depend on how many there are."""
    _keep_freed_memory()
    return _thread_pools().limit(limits=1, user_api="blas")


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Share the pieces among threads. They are cut alike for any number, so the results are the same."""
    with ThreadPoolExecutor(count) as pool:
        token = _pool.set(pool if count > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def in_pieces(function: Callable[[slice], tuple[Array, ...]], count: int, cells: int) -> tuple[Array, ...]:
    """The function's arrays for all rows, from those for runs of rows that hold ``cells`` numbers each."""
    step = max(PIECE_CELLS // cells, 16)
    if count <= step:
        return function(slice(None))
    wholes = tuple(np.empty((count, *part.shape[1:]), part.dtype) for part in function(slice(1)))

    def fill(start: int) -> None:
        with np.errstate(all="ignore"):
            for whole, part in zip(wholes, function(slice(start, start + step)), strict=True):
                whole[start : start + step] = part

    each(fill, range(0, count, step))
    return wholes


def summed(function: Callable[[slice], tuple[Array, ...]], count: int, cells: int) -> list[Array]:
    """Each of the function's arrays, added up over runs of rows that hold ``cells`` numbers each."""
    step = max(PIECE_CELLS // cells, 16)

    @np.errstate(all="ignore")
    def run(start: int) -> tuple[Array, ...]:
        return function(slice(start, start + step))

    return [reduce(np.add, parts) for parts in zip(*each(run, range(0, count, step)), strict=True)]


def each(function: Callable[[int], Answer], starts: range) -> list[Answer]:
    pool = _pool.get()
    return list(map(function, starts) if pool is None or len(starts) < 2 else pool.map(function, starts))


def product(*factors: Array) -> Array:
    """The product of matrices and stacks, from left to right."""
    count = max(len(factor) for factor in factors if factor.ndim == 3)

    def piece(rows: slice) -> tuple[Array]:
        first, *rest = (x[rows] if x.ndim == 3 and len(x) > 1 else x for x in factors)
        for factor in rest:
            first = first @ factor
        return (first,)

    return in_pieces(piece, count, max(x.shape[-1] * x.shape[-2] for x in factors))[0]


def masked_moments(weights: Array, vectors: Array, covariance: Array | None = None) -> Array:
    """For each row of weights, the weighted sum of the second moments of the vectors."""
    size = vectors.shape[1]
    first, second, places = triangle(size)
    if len(vectors) <= FEW:
        moments = (outer_rows(vectors) + (0 if covariance is None else covariance)).reshape(-1, size * size)
        return np.asarray(weights @ moments).reshape(-1, size, size)

    def triangles(rows: slice) -> tuple[Array]:
        # Whole lines are gathered several times as quickly as single numbers.
        turned = vectors[rows].T.copy()
        found = turned[first] * turned[second]
        if covariance is not None:
            own = covariance[rows] if len(covariance) > 1 else covariance
            found += own.reshape(-1, size * size).T[first * size + second]
        return (found.T,)

    (moments,) = in_pieces(triangles, len(vectors), len(first))
    total = moments.sum(axis=0) if size > 12 and (weights == 1).mean() > 0.97 else None

    def sums(rows: slice) -> tuple[Array]:
        if total is None:
            return ((weights[rows] @ moments).take(places, axis=1),)
        return ((total - sparse.csr_array(1 - weights[rows]) @ moments).take(places, axis=1),)

    # A product with few rows would spend its time reading the moments.
    return in_pieces(sums, len(weights), min(size * size, PIECE_CELLS // 128))[0]


@cache
def triangle(size: int) -> tuple[Array, Array, Array]:
    """The rows and columns of an upper triangle, and the place in it of each cell of a symmetric matrix."""
    first, second = np.triu_indices(size)
    places = np.empty((size, size), int)
    places[first, second] = places[second, first] = np.arange(len(first))
    return first, second, places


def inverse_roots(precisions: Array) -> tuple[Array, Array]:
    """For each precision, an ``R`` such that ``R.T @ R`` is the covariance, and the log determinant."""

    def piece(rows: slice) -> tuple[Array, Array]:
        stack = precisions[rows]
        if stack.shape[1] <= SMALL and len(stack) > 16 * stack.shape[1]:
            roots, log_determinants = bordered(stack.transpose(1, 2, 0).copy())
            if np.isfinite(log_determinants).all():
                return roots.transpose(2, 0, 1).copy(), log_determinants
        roots = _cholesky(stack)
        log_determinants = 2 * np.log(np.einsum("...kk->...k", roots)).sum(axis=1)
        _invert_lower(roots)
        return roots, log_determinants

    roots, log_determinants = in_pieces(piece, len(precisions), precisions[0].size)
    return roots, log_determinants


@np.errstate(all="ignore")
def bordered(turned: Array) -> tuple[Array, Array]:
    """The same with the matrices along the last axis, a row at a time for all of them at once.

    LAPACK's cost for each call would be most of it.
    """
    roots = np.zeros(turned.shape)
    for row, line in enumerate(turned):
        known = roots[:row, :row]
        reached = np.einsum("ikn,kn->in", known, line[:row])
        roots[row, row] = 1 / np.sqrt(line[row] - np.einsum("in,in->n", reached, reached))
        np.einsum("in,ikn->kn", reached * -roots[row, row], known, out=roots[row, :row])
    return roots, -2 * np.log(np.einsum("kkn->kn", roots)).sum(axis=0)


def _cholesky(stack: Array) -> Array:
    try:
        return np.linalg.cholesky(stack)
    except np.linalg.LinAlgError:
        # Without noise, rounding can leave a direction that has no evidence slightly negative.
        slack = 1e-9 * np.trace(stack, axis1=1, axis2=2)
        return np.linalg.cholesky(stack + slack[:, None, None] * np.eye(stack.shape[1]))


def _invert_lower(lower: Array) -> None:
    """In place. NumPy has only a general inverse, which costs several times as much."""
    size = lower.shape[1]
    if size > 16:
        half = size // 2
        top, corner, bottom = lower[:, :half, :half], lower[:, half:, :half], lower[:, half:, half:]
        _invert_lower(top)
        _invert_lower(bottom)
        corner[...] = -(bottom @ corner @ top)
        return
    diagonal = np.einsum("...kk->...k", lower)
    diagonal[...] = 1 / diagonal
    for row in range(1, size):
        reached = (lower[:, row, None, :row] @ lower[:, :row, :row])[:, 0]
        lower[:, row, :row] = reached * -diagonal[:, row, None]
