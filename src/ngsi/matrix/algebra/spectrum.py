"""How many singular values stand above noise, whose largest is near ``sqrt(rows) + sqrt(columns)``."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dormqr, dstein, dsterf, dsytrd

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array

SMALL_GRAM = 50
"""Up to this size, finding every eigenvector is as quick as finding some."""


def noise_edge(rows: Array | int, columns: Array | int) -> Array:
    """The square of a singular value that unit noise seldom reaches."""
    root = np.sqrt(rows) + np.sqrt(columns)
    edge = root**2 + policy.NOISE_EDGE * root * np.cbrt(1 / np.sqrt(rows) + 1 / np.sqrt(columns))
    return np.maximum(edge, policy.LEAST_FACTOR * np.maximum(rows, columns))


class Gram:
    """An SVD by way of the Gram matrix: all the squared singular values, and only the vectors asked for."""

    def __init__(self, cells: Array) -> None:
        self.cells, self._is_tall = cells, len(cells) > cells.shape[1]
        self._gram = gram = cells.T @ cells if self._is_tall else cells @ cells.T
        self._vectors, failed = None, True
        if len(gram) > SMALL_GRAM:
            self._packed, main, side, self._factors, _ = dsytrd(gram.T, lower=1, lwork=32 * len(gram))
            self._bands = main, side
            squares, failed = dsterf(*self._bands)
        if failed:
            squares, self._vectors = np.linalg.eigh(gram)
        self.squares: Array = squares[::-1]
        """The largest first."""

    def sides(self, values: Array) -> tuple[Array, Array]:
        """The left and right vectors of the leading singular ``values``, which may have been floored."""
        count = len(values)
        vectors = (self._largest(count) if self._vectors is None else self._vectors[:, -count:])[:, ::-1]
        if self._is_tall:
            return self.cells @ vectors / values, vectors
        return vectors, self.cells.T @ vectors / values

    def _largest(self, count: int) -> Array:
        """By inverse iteration on the tridiagonal form, taken as one block."""
        blocks = np.ones(size := len(self.squares), np.intc)
        vectors, failed = dstein(*self._bands, self.squares[count - 1 :: -1], blocks, size * blocks)
        if failed or not np.isfinite(vectors).all():
            return np.linalg.eigh(self._gram)[1][:, -count:]
        vectors[1:] = dormqr("L", "N", self._packed[1:, :-1], self._factors, vectors[1:], 64 * size)[0]
        return vectors


def is_near_detection(square: float, rows: int, columns: int, limit: float = policy.NEAR_DETECTION) -> bool:
    """Whether a leading component, in a table that is large both ways, is not far above unit noise."""
    edge = float(noise_edge(rows, columns))
    return min(rows, columns) >= policy.DETECTION_SIDE and edge < square < limit * edge


def visible_rank(squares: Array, rows: int, columns: int, cells: float = np.inf) -> int:
    """The last component that is larger than noise of the remaining size would make it.

    The test is the Marchenko-Pastur edge plus a Tracy-Widom margin, with the noise level taken from the
    smaller components, so a slowly falling spectrum is followed far past its gap.
    """
    short = min(rows, columns)
    before = np.arange(short - 1)
    # A nearly square remainder has too few cells to tell its own noise level.
    before = before[((rows - before - 1) * (columns - before - 1) >= min(60, rows * columns / 3))]
    before = before[(before + 1) * (rows + columns - before - 1) <= cells]
    if not len(before):
        return 0
    tall, wide = rows - before, columns - before
    tails = np.cumsum(squares[:short][::-1])[::-1]
    noise = np.maximum(tails[before + 1] / ((tall - 1) * (wide - 1)), 1e-13 * squares[0])
    edge = noise_edge(tall, wide)
    passes = squares[before] > noise * edge
    # A lone pass far down the spectrum is chance, so it must make up for the failures before it.
    balance = np.cumsum(np.log(np.maximum(squares[before] / (noise * edge), 1e-9)) + 0.1)
    kept = np.flatnonzero(passes & (balance >= np.maximum.accumulate(balance) - 0.3))
    return int(kept[-1]) + 1 if len(kept) else 0


def supported_rank(squares: Array, rows: int, columns: int) -> int:
    """The rank with the best evidence, by the closed form of variational Bayes for a noisy low-rank matrix.

    A real spectrum falls so slowly that nearly every component is visible, yet most would not pay their way.
    """
    short, long = sorted((rows, columns))
    squares, ratio = squares[:short] / long, short / long
    crossing = 2.5129 * np.sqrt(ratio)
    threshold = (1 + crossing) * (1 + ratio / crossing)
    least = max(squares[short // 2 :].min(), 1e-13 * squares[0])
    noise = least * (squares.mean() / least) ** (np.arange(64) / 63)
    strengths = squares / noise[:, None]
    kept = strengths > threshold
    excess = strengths[kept] - 1 - ratio
    signal = (excess + np.sqrt(excess**2 - 4 * ratio)) / 2
    strengths[kept] += np.log1p(signal) + ratio * np.log1p(signal / ratio) - signal
    return int(kept[(strengths.sum(axis=1) + short * np.log(noise)).argmin()].sum())


def low_rank_covariance(covariance: Array, count: int) -> tuple[Array, int]:
    """That of standardised points under the factors that they support, and the number of its parameters."""
    if len(covariance) == 1:
        return np.maximum(covariance, 1.0), 0
    variances, axes = np.linalg.eigh(covariance)
    variances, size = np.maximum(variances, 1e-3), len(variances)
    rank = min(supported_rank(count * variances[::-1], max(count - 1, 1), size), size - 1)
    variances[: size - rank] = max(variances[: size - rank].mean(), 0.0 if rank else 1.0)
    return axes * variances @ axes.T, rank * size - rank * (rank - 1) // 2
