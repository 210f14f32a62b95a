"""A table as its correlations, with what a paper needs of factors that were fitted to them.

Standard errors are the sandwich's: each row's *influence* is its gradient times the inverse of the
information, and an estimate varies as the mean of those does. So they hold for cells that are not Gaussian.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.linalg import cho_factor, cho_solve, null_space

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly
from ngsi.matrix.explain.maximum import Estimate
from ngsi.matrix.explain.rotation import rotated_changes

INFLUENCE_ROWS, INFLUENCE_CELLS = 10_000, 20_000_000
"""The second is rows times the square of the columns. Further rows would hardly change a mean square."""


class Correlations(ABC):
    matrix: Array
    """In units that are near, or exactly, each column's standard deviation."""

    test_name: ClassVar[str]

    def __init__(self, cells: Array) -> None:
        self.count, self.width = cells.shape
        self.has_gaps = bool(np.isnan(cells).any())
        self.some_rows = evenly(self.count, min(INFLUENCE_ROWS, INFLUENCE_CELLS // self.width**2))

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
    def _changes(self, estimate: Estimate) -> tuple[Array, Array]:
        """The influence of each of ``some_rows`` on the loadings, and on the noise."""

    @abstractmethod
    def _statistics(self, estimate: Estimate) -> tuple[float, float]:
        """Chi-squared for these factors, and for none."""

    def stderr(self, estimate: Estimate, pattern: Array, rotation: str | None) -> Array:
        """Of a ``pattern`` that is the estimate's standardised loadings under this rotation."""
        loadings, (changes, noise_changes) = estimate.loadings, self._changes(estimate)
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
    return np.asarray(cho_solve(cho_factor(scaled), (gradients / scale).T).T / scale)


def shared_influence(precision: Array, estimate: Estimate, gradients: Array) -> tuple[Array, Array]:
    """Up to a rotation, where all rows have one precision ``P``. Only the noise takes a solve.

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
