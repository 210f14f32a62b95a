"""A table as its correlations, with what a paper needs of factors that were fitted to them.

Standard errors are the sandwich's: each row's *influence* is its gradient times the inverse of the
information, and an estimate varies as the mean of those does. So they hold for cells that are not Gaussian.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.linalg import solve

from ngsi.matrix.algebra.arrays import Array, evenly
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
        free = np.concatenate([np.ones(loadings.size, bool), ~estimate.heywood])
        influence = np.zeros(gradients.shape)
        influence[:, free] = solved(
            _information(precisions, loadings)[np.ix_(free, free)], gradients[:, free]
        )
        changes = influence[:, : loadings.size].reshape(-1, *loadings.shape)
        variances = np.diag(estimate.covariance)[:, None]
        stretch = ((changes * loadings).sum(axis=2) + influence[:, loadings.size :] / 2)[
            ..., None
        ] / variances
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


def _information(precisions: Array, loadings: Array) -> Array:
    """What a Gaussian row is expected to tell of the loadings and the noise."""
    weighted, size = precisions @ loadings, loadings.size
    own = np.einsum("mij,mab->iajb", precisions, loadings.T @ weighted, optimize=True)
    own += np.einsum("mib,mja->iajb", weighted, weighted, optimize=True)
    cross = np.einsum("mij,mja->iaj", precisions, weighted, optimize=True).reshape(size, -1)
    noise = (precisions**2).sum(axis=0) / 2
    return np.block([[own.reshape(size, size), cross], [cross.T, noise]]) / len(precisions)
