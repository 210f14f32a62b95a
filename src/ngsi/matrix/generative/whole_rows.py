"""Rows without gaps under one Gaussian. They all have the same posterior covariance, so one row serves all.

If ``S S'`` is that covariance, a row's precision is ``P = diag(1 / noise) - U U'``, where
``U = loadings S / noise`` (Woodbury).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.generative.row_model import RowModel


class WholeRows(NamedTuple):
    centre: Array
    inverse_noise: Array
    shared: Array
    """``U``"""
    peak: float
    """The log density at the centre."""

    @classmethod
    def of(cls, model: RowModel) -> WholeRows:
        """Of a model whose prior and cells are Gaussian, at average covariates."""
        centre = model.loadings @ model.prior.moments()[0] + model.observation.offsets
        noise = model.observation.noise
        found = model.condition(centre[None], np.zeros((1, len(model.observation.effects))))
        shared = found.loadings @ found.cases[0].found.posterior.roots[0, 0] / noise[:, None]
        return cls(centre, 1 / noise, shared, float(found.log_density[0]))

    def distances(self, rows: Array) -> Array:
        """Mahalanobis, squared."""
        apart = rows - self.centre
        along = apart @ self.shared
        return np.asarray(np.square(apart, out=apart) @ self.inverse_noise - dot_rows(along, along))

    def log_likelihoods(self, rows: Array) -> Array:
        """Less a term in each row that is the same for all models with this noise."""
        pull = self.centre * self.inverse_noise - self.shared @ (self.centre @ self.shared)
        along = rows @ self.shared
        return np.asarray(self.peak + rows @ pull + (dot_rows(along, along) - self.centre @ pull) / 2)

    def from_the_rest(self, rows: Array) -> tuple[Array, Array]:
        """Each cell's mean given the rest of its row, and each column's standard deviation then."""
        apart, own = rows - self.centre, self.inverse_noise
        diagonal = np.maximum(own - dot_rows(self.shared, self.shared), 1e-12 * own)
        others = apart @ self.shared @ self.shared.T - apart * (own - diagonal)
        return self.centre + others / diagonal, diagonal**-0.5
