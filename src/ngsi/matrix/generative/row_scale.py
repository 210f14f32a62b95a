"""Rows that have a scale of their own: ``row = centre + s * (factors + noise)``, a multivariate t."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.stacks import masked_moments
from ngsi.saved import Saved

GRID = np.arange(-5, 10)[:, None]


@dataclass
class RowScale(Saved, saved_as="row scale"):
    directions: Array
    """The factors' loadings over the noise's standard deviation, (columns, factors)."""
    noise_std: Array
    degrees: Array
    """The degrees of freedom of ``1 / s**2``, as one number."""

    def of(self, rows: Array) -> Array:
        """The scale of each centred row."""
        seen = ~np.isnan(rows)
        white = np.nan_to_num(rows) / self.noise_std
        linear = white @ self.directions
        precision = masked_moments(seen * 1.0, self.directions) + np.eye(linear.shape[1])
        distance = dot_rows(white, white) - dot_rows(
            linear, np.linalg.solve(precision, linear[..., None])[..., 0]
        )
        return np.sqrt((self.degrees + np.maximum(distance, 0)) / (self.degrees + seen.sum(axis=1)))

    def nodes(self, rows: Array) -> tuple[Array, Array]:
        """An even grid of log-scales about each row's likeliest, and their log prior weights."""
        half, width = self.degrees / 2, 0.9 / np.sqrt(2 * (self.degrees + (~np.isnan(rows)).sum(axis=1)))
        logs = np.log(self.of(rows)) + GRID * width
        return logs, half * (np.log(half) - 2 * logs - np.exp(-2 * logs)) - gammaln(half) + np.log(2 * width)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return np.sqrt(self.degrees / rng.chisquare(self.degrees, (count, 1)))
