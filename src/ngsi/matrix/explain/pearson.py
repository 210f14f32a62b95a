"""Measurements: the likelihood of every observed cell, so gaps may depend on the cells that were seen."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.algebra.stacks import PIECE_CELLS, inverse_roots, masked_moments, triangle
from ngsi.matrix.explain.correlations import Correlations, shared_influence, solved
from ngsi.matrix.explain.maximum import Estimate, likeliest, posterior_means

MOST_ROUNDS, SETTLED, SETTLED_EACH = 200, 1e-3, 2e-5
"""EM for the gaps stops when chi-squared has less than this left to fall, in all or for each covariance. The
second leaves an estimate within a two-hundredth of its standard error."""


class Moments(NamedTuple):
    mean: Array
    covariance: Array
    deviance: float
    """Minus twice the log-likelihood, less a constant, of the Gaussian under which they were expected."""


class Pearson(Correlations):
    test_name = "likelihood-ratio test"

    def __init__(self, cells: Array) -> None:
        super().__init__(cells)
        self._seen = seen = ~np.isnan(cells)
        self._cells, self._blocks, counts = np.where(seen, cells, 0.0), _by_gaps(seen), seen.sum(axis=0)
        self._centre = self._cells.sum(axis=0) / counts
        self._cells -= self._centre
        self._cells *= seen
        covariance = self._cells.T @ self._cells / self.count
        self._scale = np.sqrt(np.diag(covariance) * self.count / counts)
        self._cells /= self._scale
        self._saturated = Moments(
            np.zeros(self.width), covariance / np.outer(self._scale, self._scale), np.inf
        )
        self._saturated = self._settled(self._saturated, lambda covariance: covariance)
        self.matrix = self._saturated.covariance

    @property
    def method(self) -> str:
        return "full-information maximum likelihood" if self.has_gaps else "maximum likelihood"

    def fitted(self, size: int) -> Estimate:
        estimates: list[Estimate] = []

        def fit(covariance: Array) -> Array:
            estimates.append(likeliest(covariance, size, start=estimates.pop() if estimates else None))
            return estimates[0].covariance

        deviance = self._settled(self._saturated, fit).deviance
        return estimates[0]._replace(deviance=deviance)

    def scores(self, estimate: Estimate, cells: Array) -> Array:
        centred = (cells - self._centre) / self._scale - self._saturated.mean
        return posterior_means(centred, estimate.loadings, estimate.noise)

    def _changes(self, estimate: Estimate) -> tuple[Array, Array]:
        cells, loadings = self._cells[self.some_rows] - self._saturated.mean, estimate.loadings
        weights = self._seen[self.some_rows if self.has_gaps else slice(1)] / estimate.noise
        # By Woodbury's identity, the cells that are seen have the precision diag(weights) - shared' shared.
        roots = inverse_roots(masked_moments(weights, loadings) + np.eye(loadings.shape[1]))[0]
        shared = roots @ loadings.T * weights[:, None]
        weighted, diagonals = shared.mT @ roots, weights - dot_rows(shared.mT, shared.mT)
        slopes = weights * cells - dot_rows(shared.mT, dot_rows(shared, cells[:, None])[:, None])
        by_loading = slopes[..., None] * (slopes @ loadings)[:, None] - weighted
        found = np.hstack([by_loading.reshape(len(cells), -1), (slopes**2 - diagonals) / 2])
        if not self.has_gaps:
            return shared_influence(np.linalg.inv(estimate.covariance), estimate, found)
        free = np.concatenate([np.ones(loadings.size, bool), ~estimate.heywood])
        information = _information(weights, shared, weighted, loadings)[np.ix_(free, free)]
        found[:, free], found[:, ~free] = solved(information, found[:, free]), 0
        return found[:, : loadings.size].reshape(-1, *loadings.shape), found[:, loadings.size :]

    def _statistics(self, estimate: Estimate) -> tuple[float, float]:
        fitted, independent = estimate.deviance, float(self._seen.sum())
        return max(fitted - self._saturated.deviance, 0.0), independent - self._saturated.deviance

    def _settled(self, moments: Moments, fit: Callable[[Array], Array]) -> Moments:
        """EM over the gaps, for the model that ``fit`` makes of a complete table's covariance."""
        before, last, settled = np.inf, np.inf, max(SETTLED, SETTLED_EACH * self.width**2 / 2)
        for _ in range(MOST_ROUNDS if self.has_gaps else 1):
            moments = self._expected(moments.mean, fit(moments.covariance))
            fall = before - moments.deviance
            # Where the falls shrink quickly, those to come are a geometric series (Aitken).
            if (fall**2 / (last - fall) if 0 < 2 * fall < last < np.inf else fall) < settled:
                break
            before, last = moments.deviance, fall
        return moments

    def _expected(self, mean: Array, covariance: Array) -> Moments:
        """The table's moments, with each gap distributed as this Gaussian has it, given its row."""
        precision, volume = np.linalg.inv(covariance), self.count * np.linalg.slogdet(covariance)[1]
        if not self.has_gaps:
            misfit = self.count * np.vdot(precision, self._saturated.covariance)
            return self._saturated._replace(deviance=float(volume + misfit))
        step, (squares, spread) = np.zeros(self.width), np.zeros((2, *covariance.shape))
        for rows, gaps in self._blocks:
            errors = self._cells.take(rows, axis=0) - mean
            if gaps.size:
                places = gaps[:, :, None] * self.width + gaps[:, None]
                errors.put(cells := gaps + np.arange(len(rows))[:, None] * self.width, 0)
                roots, volumes = inverse_roots(precision.take(places))
                covariances = roots.mT.copy() @ roots
                errors.put(cells, -dot_rows(covariances, (errors @ precision).take(cells)[:, None]))
                spread += np.bincount(places.ravel(), covariances.ravel(), spread.size).reshape(spread.shape)
                volume += volumes.sum()
            step += errors.sum(axis=0) / self.count
            squares += errors.T @ errors
        covariance = (squares + spread) / self.count - np.outer(step, step)
        return Moments(mean + step, covariance, float(volume + np.vdot(precision, squares)))


def _information(weights: Array, shared: Array, weighted: Array, loadings: Array) -> Array:
    """What a Gaussian row is expected to tell of the loadings and the noise.

    ``weighted`` is each row's precision times the loadings.
    """
    (count, width, rank), (first, second, places) = weighted.shape, triangle(loadings.shape[1])
    flat, inner = weighted.reshape(count, -1), (loadings.T @ weighted)[:, first, second]
    own, cross, noise = (
        np.zeros((len(first), width**2)),
        np.zeros((width, rank, width)),
        np.zeros((width, width)),
    )
    for rows in row_blocks(weights, width**2):
        precisions = -shared[rows].mT @ shared[rows]
        np.einsum("mii->mi", precisions)[...] += weights[rows]
        own += inner[rows].T @ precisions.reshape(len(precisions), -1)
        cross += weighted[rows].transpose(1, 2, 0) @ precisions.swapaxes(0, 1)
        noise += np.einsum("mij,mij->ij", precisions, precisions) / 2
    own = own[places].reshape(rank, rank, width, width).transpose(2, 0, 3, 1)
    own = own + (flat.T @ flat).reshape(width, rank, width, rank).swapaxes(1, 3)
    mixed = cross.T.reshape(loadings.size, width)
    return np.block([[own.reshape(len(mixed), -1), mixed], [mixed.T, noise]]) / count


def _by_gaps(seen: Array) -> list[tuple[Array, Array]]:
    """Blocks of rows with equally many gaps, and the columns of those."""
    counts = (~seen).sum(axis=1)
    return [
        (block, np.nonzero(~seen[block])[1].reshape(len(block), count))
        for count in np.unique(counts)
        for rows in [np.flatnonzero(counts == count)]
        for block in np.array_split(rows, 1 + len(rows) * (count**2 + seen.shape[1]) // PIECE_CELLS)
    ]
