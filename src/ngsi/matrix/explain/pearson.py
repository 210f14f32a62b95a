"""Measurements: the likelihood of every observed cell, so gaps may depend on the cells that were seen."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, scatter
from ngsi.matrix.explain.correlations import Correlations
from ngsi.matrix.explain.maximum import Estimate, likeliest, posterior_means

MOST_ROUNDS, SETTLED = 200, 1e-3
"""EM for the gaps stops when a round lowers chi-squared by less than this."""
BLOCK_CELLS = 2_000_000


class Moments(NamedTuple):
    mean: Array
    covariance: Array
    deviance: float
    """Minus twice the log-likelihood, less a constant, of the Gaussian under which they were expected."""


class Pearson(Correlations):
    test_name = "likelihood-ratio test"

    def __init__(self, cells: Array) -> None:
        super().__init__(cells)
        seen = ~np.isnan(cells)
        self._centre = cells.mean(axis=0, where=seen)
        self._cells = cells - self._centre
        covariance = scatter(np.where(seen, self._cells, 0) if self.has_gaps else cells)
        self._scale = np.sqrt(np.diag(covariance) / seen.mean(axis=0))
        self._cells /= self._scale
        self._blocks = _by_gaps(seen)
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

        self._settled(self._saturated, fit)
        return estimates[0]

    def scores(self, estimate: Estimate, cells: Array) -> Array:
        centred = (cells - self._centre) / self._scale - self._saturated.mean
        return posterior_means(centred, estimate.loadings, estimate.noise)

    def _gradients(self, estimate: Estimate) -> tuple[Array, Array]:
        cells, covariance = self._cells[self.some_rows] - self._saturated.mean, estimate.covariance
        seen = ~np.isnan(cells if self.has_gaps else cells[:1])
        precision = np.linalg.inv(covariance)
        precisions = np.tile(precision, (len(seen), 1, 1))
        for rows, gaps in _by_gaps(seen):
            # The precision of the cells that are seen is a Schur complement, so only the gaps take a solve.
            for row, own, inverse in zip(
                rows, gaps, np.linalg.inv(precision[gaps[..., None], gaps[:, None]]), strict=True
            ):
                precisions[row] -= precision[own].T @ (inverse @ precision[own])
                precisions[row, own] = precisions[row, :, own] = 0
        slopes = (precisions @ np.nan_to_num(cells)[..., None])[..., 0]
        by_loading = (
            slopes[..., None] * (slopes @ estimate.loadings)[:, None] - precisions @ estimate.loadings
        )
        by_noise = (slopes**2 - np.diagonal(precisions, axis1=1, axis2=2)) / 2
        return precisions, np.hstack([by_loading.reshape(len(cells), -1), by_noise])

    def _statistics(self, estimate: Estimate) -> tuple[float, float]:
        fitted = self._settled(self._saturated, lambda _: estimate.covariance).deviance
        independent = float((~np.isnan(self._cells)).sum())
        return max(fitted - self._saturated.deviance, 0.0), independent - self._saturated.deviance

    def _settled(self, moments: Moments, fit: Callable[[Array], Array]) -> Moments:
        """EM over the gaps, for the model that ``fit`` makes of a complete table's covariance."""
        before = np.inf
        for _ in range(MOST_ROUNDS if self.has_gaps else 1):
            moments = self._expected(moments.mean, fit(moments.covariance))
            if before - moments.deviance < SETTLED:
                break
            before = moments.deviance
        return moments

    def _expected(self, mean: Array, covariance: Array) -> Moments:
        """The table's moments, with each gap distributed as this Gaussian has it, given its row."""
        precision, volume = np.linalg.inv(covariance), self.count * np.linalg.slogdet(covariance)[1]
        if not self.has_gaps:
            misfit = self.count * np.vdot(precision, self._saturated.covariance)
            return self._saturated._replace(deviance=float(volume + misfit))
        errors, spread = np.where(np.isnan(self._cells), 0, self._cells - mean), np.zeros(self.width**2)
        for rows, gaps in self._blocks:
            places = gaps[:, :, None] * self.width + gaps[:, None, :]
            covariances = np.linalg.inv(precision.take(places))
            pull = np.take_along_axis(errors[rows] @ precision, gaps, axis=1)
            errors[rows[:, None], gaps] = -(covariances @ pull[..., None])[..., 0]
            spread += np.bincount(places.ravel(), covariances.ravel(), len(spread))
            volume -= np.linalg.slogdet(covariances)[1].sum()
        return Moments(
            mean + errors.mean(axis=0),
            scatter(errors) + spread.reshape(covariance.shape) / self.count,
            float(volume + dot_rows(errors @ precision, errors).sum()),
        )


def _by_gaps(seen: Array) -> list[tuple[Array, Array]]:
    """Blocks of rows with equally many gaps, and the columns of those."""
    counts = (~seen).sum(axis=1)
    return [
        (block, np.nonzero(~seen[block])[1].reshape(-1, count))
        for count in np.unique(counts[counts > 0])
        for rows in [np.flatnonzero(counts == count)]
        for block in np.array_split(rows, 1 + len(rows) * count**2 // BLOCK_CELLS)
    ]
