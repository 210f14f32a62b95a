"""Rows under a Gaussian, ``centre + std * (loadings @ code + noise)``, with standard normal code and noise.

NaN is a gap. A row's code has the posterior precision ``I + loadings' diag(seen) loadings``, and rows that
have the same gaps share it. All else follows by Woodbury's identity.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.gaussians import times
from ngsi.matrix.algebra.stacks import in_pieces, inverse_roots
from ngsi.matrix.generative.propagation import distinct_patterns, gram, without

RIDGE, WIDEST = 1e-9, 1e6
"""A variance past the second owes too much to the first: the row's cells do not fix its code."""


class GaussianRows(NamedTuple):
    centre: Array
    std: Array
    loadings: Array

    def distances(self, rows: Array) -> tuple[Array, Array]:
        """Mahalanobis, squared; and the log determinant of each row's covariance, over that of its noise."""
        apart, codes = _whitened(rows, self.centre, self.std, self.loadings, 1.0)
        return dot_rows(apart, apart) - dot_rows(codes.steps, codes.steps), codes.log_volumes[codes.places]

    def from_the_rest(self, rows: Array) -> tuple[Array, Array]:
        """Each cell's mean and standard deviation, given the rest of its row."""
        apart, codes = _whitened(rows, self.centre, self.std, self.loadings, 1.0)
        width, size = self.loadings.shape

        def variances(some: slice) -> tuple[Array]:
            spread = (codes.roots[some].reshape(-1, size) @ self.loadings.T).reshape(-1, size, width)
            return (np.einsum("nkp,nkp->np", spread, spread),)

        variance = in_pieces(variances, len(codes.roots), self.loadings.size)[0][codes.places]
        mean, variance = without(codes.means() @ self.loadings.T, variance, apart, codes.seen[codes.places])
        return self.centre + self.std * mean, self.std * np.sqrt(variance + 1)


def likelihood_bounds(rows: Array, std: Array, axes: Array, gaussians: Sequence[GaussianRows]) -> Array:
    """The least and the most that each Gaussian's log-likelihood can be, (2, gaussians, rows), less a term in
    each row. They are equal in a complete row. All Gaussians differ only along these orthonormal ``axes``.

    Least squares gives a row's coordinates with a covariance between ``I`` and ``widest * I``. So one solve
    for each row serves all Gaussians.
    """
    (count, size), origin = (len(rows), axes.shape[1]), gaussians[0].centre
    codes, widest, slack = np.zeros((count, size)), np.ones(count), np.zeros(count)
    gaps = np.isnan(rows).sum(axis=1)
    codes[gaps == 0] = (rows[gaps == 0] - origin) @ (axes / std[:, None])
    widest[gaps > 0] = np.inf
    if len(some := np.flatnonzero((gaps > 0) & (len(std) - gaps > size))):
        found = _whitened(rows[some], origin, std, axes, RIDGE)[1]
        excess = np.einsum("nij,nij->n", found.roots, found.roots) - size
        codes[some], slack[some] = found.means(), -found.log_volumes[found.places]
        widest[some] = 1 + np.abs(excess[found.places])
    bounds = np.empty((2, len(gaussians), count))
    for at, own in enumerate(gaussians):
        turn, spreads, _ = np.linalg.svd(axes.T @ own.loadings)
        along = np.square(turn.T @ (codes - (own.centre - origin) / std @ axes).T)
        variances = spreads[:, None] ** 2
        bounds[:, at] = (along / (variances + 1)).sum(axis=0), (along / (variances + widest)).sum(axis=0)
        bounds[:, at] += np.log1p(variances).sum()
    bounds[0] += np.where(widest < WIDEST, np.abs(slack), np.inf)
    return -bounds / 2


class _Codes(NamedTuple):
    seen: Array
    roots: Array
    log_volumes: Array
    """These three have an entry for each pattern of gaps."""
    places: Array | slice
    """Each row's pattern."""
    steps: Array
    """Its mean code, in the coordinates in which that is standard normal."""

    def means(self) -> Array:
        return np.asarray(times(self.roots[None, self.places].mT, self.steps[None])[0])


def _whitened(rows: Array, centre: Array, std: Array, loadings: Array, prior: float) -> tuple[Array, _Codes]:
    """The rows for unit noise, with 0 in their gaps, and their codes under a prior of this precision."""
    apart = rows - centre
    apart /= std
    if (gaps := np.isnan(apart)).any():
        np.putmask(apart, gaps, 0)
    seen, places = distinct_patterns(~gaps) if gaps.any() else (~gaps[:1], slice(None))
    roots, log_volumes = inverse_roots(gram(seen * 1.0, loadings) + prior * np.eye(loadings.shape[1]))
    steps = times(roots[None, places], (apart @ loadings)[None])[0]
    return apart, _Codes(seen, roots, log_volumes, places, steps)
