"""A table as its correlations, with what a paper needs of factors that were fitted to them.

Standard errors are the sandwich's: each row's *influence* is its gradient times the inverse of the
information, and an estimate varies as the mean of those does. So they hold for cells that are not Gaussian.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.linalg import null_space, solve

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly
from ngsi.matrix.algebra.stacks import triangle
from ngsi.matrix.explain.maximum import Estimate
from ngsi.matrix.explain.rotation import rotated_changes

INFLUENCE_CELLS = 20_000_000
"""Rows times the square of the columns. Further rows would hardly change a mean square."""


class Correlations(ABC):
    matrix: Array
    """In units that are near, or exactly, each column's standard deviation."""

    test_name: ClassVar[str]

    def __init__(self, cells: Array) -> None:
        self.count, self.width = cells.shape
        self.has_gaps = bool(np.isnan(cells).any())
        self.some_rows = evenly(self.count, INFLUENCE_CELLS // self.width**2)

    @property
    @abstractmethod
    def method(self) -> str:
        """How the loadings are estimated, in a paper's words."""

    @abstractmethod
    def fitted(self, size: int) -> Estimate: ...

    @abstractmethod
    def scores(self, estimate: Estimate, cells: Array) -> Array:
        """The regression scores of any rows."""

    @abstractmethod
    def _gradients(self, estimate: Estimate) -> tuple[Array, Array]:
        """The precisions of ``some_rows``, or one for all; and their gradients, by loading and then noise."""

    @abstractmethod
    def _statistics(self, estimate: Estimate) -> tuple[float, float]:
        """Chi-squared for these factors, and for none."""

    def stderr(self, estimate: Estimate, pattern: Array, rotation: str | None) -> Array:
        """Of a ``pattern`` that is the estimate's standardised loadings under this rotation."""
        loadings, (precisions, gradients) = estimate.loadings, self._gradients(estimate)
        if len(precisions) == 1:
            changes, noise_changes = _shared_influence(precisions[0], estimate, gradients)
        else:
            changes, noise_changes = _influence(precisions, estimate, gradients)
        variances = np.diag(estimate.covariance)[:, None]
        stretch = (dot_rows(changes, loadings) + noise_changes / 2)[..., None] / variances
        standardised = (changes - loadings * stretch) / np.sqrt(variances)
        found = rotated_changes(loadings / np.sqrt(variances), pattern, rotation, standardised)
        return np.sqrt((found**2).mean(axis=0) / self.count)

    def fit_indices(self, estimate: Estimate) -> dict[str, float]:
        (chi2, baseline), size = self._statistics(estimate), estimate.loadings.shape[1]
        df, baseline_df = degrees_of_freedom(self.width, size), degrees_of_freedom(self.width, 0)
        misfit, spreads = max(chi2 - df, 0), np.sqrt(np.diag(self.matrix))
        residuals = (self.matrix - estimate.covariance) / np.outer(spreads, spreads)
        return {
            "chi2": chi2,
            "df": df,
            "rmsea": float(np.sqrt(misfit / (df * self.count))),
            "cfi": 1 - misfit / max(baseline - baseline_df, misfit, 1e-12),
            "tli": (baseline / baseline_df - chi2 / df) / (baseline / baseline_df - 1),
            "srmr": float(np.sqrt(np.mean(residuals[np.tril_indices(self.width)] ** 2))),
        }


def degrees_of_freedom(width: int, size: int) -> int:
    """The correlations, less the loadings that are free once the rotation is fixed."""
    return ((width - size) ** 2 - width - size) // 2


def solved(information: Array, gradients: Array) -> Array:
    """For each row of gradients. No data tell rotations apart, so only a trace of a ridge holds those."""
    scale = np.sqrt(np.diag(information)) + 1e-100
    scaled = information / np.outer(scale, scale) + 1e-9 * np.eye(len(scale))
    return solve(scaled, (gradients / scale).T, assume_a="pos").T / scale


def _influence(precisions: Array, estimate: Estimate, gradients: Array) -> tuple[Array, Array]:
    """Each row's, on the loadings and on the noise."""
    loadings, found = estimate.loadings, np.zeros(gradients.shape)
    free = np.concatenate([np.ones(loadings.size, bool), ~estimate.heywood])
    found[:, free] = solved(_information(precisions, loadings)[np.ix_(free, free)], gradients[:, free])
    return found[:, : loadings.size].reshape(-1, *loadings.shape), found[:, loadings.size :]


def _shared_influence(precision: Array, estimate: Estimate, gradients: Array) -> tuple[Array, Array]:
    """The same but for a rotation, where all rows have one precision ``P``. Only the noise takes a solve.

    With the noise held, a gradient ``G`` moves the loadings ``L`` by ``(inv(P) - L V L' / 2) G V``, where
    ``V = inv(L' P L)``. The noise is told by the directions that the loadings do not span (Lawley 1967).
    """
    loadings, free, covariance = estimate.loadings, ~estimate.heywood, np.linalg.inv(precision)
    weighted, others = precision @ loadings, null_space(loadings.T)
    right = np.linalg.pinv(loadings.T @ weighted)
    left = covariance - loadings @ right @ loadings.T / 2
    by_loading, by_noise = np.split(gradients, [loadings.size], axis=1)
    coupling = ((left @ precision).T[:, :, None] * (weighted @ right)[:, None]).reshape(len(loadings), -1)
    unspanned = others @ np.linalg.solve(others.T @ covariance @ others, others.T)
    noise = np.zeros(by_noise.shape)
    noise[:, free] = solved(
        unspanned[np.ix_(free, free)] ** 2 / 2, (by_noise - by_loading @ coupling.T)[:, free]
    )
    changes = left @ by_loading.reshape(-1, *loadings.shape) @ right
    return changes - (noise @ coupling).reshape(changes.shape), noise


def _information(precisions: Array, loadings: Array) -> Array:
    """What a Gaussian row is expected to tell of the loadings and the noise."""
    (width, rank), size, (first, second, places) = loadings.shape, loadings.size, triangle(loadings.shape[1])
    weighted = (precisions.reshape(-1, width) @ loadings).reshape(-1, width, rank)
    flat, inner = weighted.reshape(-1, size), (loadings.T @ weighted)[:, first, second]
    own = (inner.T @ precisions.reshape(len(inner), -1))[places].reshape(rank, rank, width, width)
    own = own.transpose(2, 0, 3, 1) + (flat.T @ flat).reshape(width, rank, width, rank).swapaxes(1, 3)
    cross = (weighted.transpose(1, 2, 0) @ precisions.swapaxes(0, 1)).T.reshape(size, -1)
    noise = np.einsum("mij,mij->ij", precisions, precisions) / 2
    return np.block([[own.reshape(size, size), cross], [cross.T, noise]]) / len(precisions)
