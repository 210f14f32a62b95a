"""What a fit says of its non-detects: each follows the fit's Gaussian, cut off at its limit."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ngsi.matrix.algebra.arrays import Array, scatter, square_root, variances_along
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.algebra.stacks import masked_moments
from ngsi.matrix.outcome import Summary
from ngsi.matrix.prepare.prepared import Prepared

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)


class BelowLimits(NamedTuple):
    """Arrays have a value for each of ``prepared.non_detects``, in prepared units."""

    prepared: Prepared
    columns: Array
    mean: Array
    std: Array
    floor: Array
    limit: Array

    @classmethod
    def of(cls, prepared: Prepared, summary: Summary) -> Self:
        rows, columns, limit = prepared.censored_cells()
        lines, line_of = np.unique(rows, return_inverse=True)
        mean, variance = np.empty((2, len(rows)))
        width = len(prepared.columns) + summary.rows.codes.shape[1] ** 2
        for block in row_blocks(lines, 4 * width):
            own = (line_of >= block.start) & (line_of < block.stop)
            at = line_of[own] - block.start, columns[own]
            mean[own], variance[own] = (cells[at] for cells in _latent(prepared, summary, lines[block]))
        return cls(prepared, columns, mean, np.sqrt(variance), prepared.zeros[columns], limit)

    def quantile(self, share: Array | float) -> Array:
        """In linear units."""
        low, high = ((end - self.mean) / self.std for end in (self.floor, self.limit))
        # Logarithms keep their precision in the lower tail, so an interval in the upper one is mirrored.
        side = np.where(low > 0, -1, 1)
        chance = np.logaddexp(np.log1p(-share) + log_ndtr(side * low), np.log(share) + log_ndtr(side * high))
        cells = np.clip(self.mean + self.std * side * ndtri_exp(chance), self.floor, self.limit)
        return self.prepared.to_linear(cells, self.columns)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the standard deviation, in the input's units."""
        limits = self.prepared.non_detects.limits
        unit = np.abs(limits) + np.abs(self.prepared.to_units(self.quantile(0.5), self.columns) - limits)
        first, second = np.zeros((2, len(limits)))
        for node, weight in zip((_NODES + 1) / 2, _WEIGHTS / 2, strict=True):
            depth = (limits - self.prepared.to_units(self.quantile(node), self.columns)) / unit
            first, second = first + weight * depth, second + weight * depth**2
        mean = np.minimum(limits - first * unit, np.nextafter(limits, -np.inf))
        return mean, np.sqrt(np.maximum(second - first**2, 0)) * unit


def completed(prepared: Prepared, summary: Summary, source: Array, seed: int) -> Array:
    """The prepared matrix in linear units, with each non-detect drawn from below its limit."""
    values, (rows, columns, _) = prepared.linear_values(source), prepared.censored_cells()
    if len(rows):
        shares = np.random.default_rng([seed, *b"limits"]).uniform(1e-6, 1, len(rows))
        values = values.copy()
        values[rows, columns] = BelowLimits.of(prepared, summary).quantile(shares)
    return values


def _latent(prepared: Prepared, summary: Summary, rows: Array) -> tuple[Array, Array]:
    """The mean and variance of the cells of some rows, before any limit."""
    assert summary.observation is not None and prepared.observation is not None
    observation, values = summary.observation.in_rows(rows), np.asarray(prepared.values[rows])
    mean, doubt = observation.latent(summary.signal(rows))
    _, precision = observation.each(lambda kind, *x: kind.site(*x), np.nan_to_num(values), mean, doubt)
    precision = np.where(np.isnan(values), 0, np.maximum(precision, 0))
    # A fit keeps no variance for the signal of a cell that it saw, so a Gaussian prior stands in for its own.
    if summary.dense_signal is not None:
        prior = np.maximum(prepared.observation.noise - observation.noise, 0)
        doubt = doubt + prior / (1 + prior * precision)
    elif size := summary.rows.codes.shape[1]:
        loadings = summary.columns.codes @ square_root(scatter(summary.rows.codes))
        covariances = np.linalg.inv(masked_moments(precision, loadings) + np.eye(size))
        doubt = doubt + variances_along(covariances, loadings)
    return mean, doubt + observation.noise
