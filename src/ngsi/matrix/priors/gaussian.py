"""``G``: rows drawn from ``N(mean, covariance)``."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Blur, Evidence, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.grammar.structure import Path
from ngsi.matrix.priors.base import Nearby, Prior

Form = Literal["round", "diagonal", "full", "shrunk"]
"""Cluster centres share a variance, features have one each, and a factor with a free basis has any.
Where rows may be fewer than dimensions, a full covariance about 0 is shrunk toward its diagonal."""

DIAGONAL_ROWS = 2
"""A shrunk covariance counts its diagonal as this many more rows."""


@dataclass(frozen=True)
class Gaussian(Prior, saved_as="gaussian"):
    mean: Array
    covariance: Array
    form: Form

    @classmethod
    def around(cls, rows: Array, form: Form, posterior_covariance: Array | float = 0.0) -> Gaussian:
        """The Gaussian of this form that fits rows whose own covariance is ``posterior_covariance``."""
        count, size = rows.shape
        if form == "shrunk":
            second = rows.T @ rows / count + posterior_covariance
            plain = np.diag(second.diagonal() + 1e-6 * second.diagonal().mean() + 1e-100)
            return cls(
                np.zeros(size), (count * second + DIAGONAL_ROWS * plain) / (count + DIAGONAL_ROWS), form
            )
        centred = rows - (mean := np.ones(count) @ rows / count)
        covariance = centred.T @ centred / count + posterior_covariance
        typical = covariance.trace() / size
        if form == "round":
            covariance = np.eye(size) * typical
        elif form == "diagonal":
            covariance = np.diag((count * covariance.diagonal() + 2 * typical) / (count + 2))
        return cls(mean, covariance + np.eye(size) * (1e-12 * typical + 1e-100), form)

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        return Gaussians.single(self.mean, self.covariance)

    def infer(self, evidence: Evidence) -> Posterior:
        return Blur(evidence, self.covariance).given(self.mean)

    def learn(self, evidence: Evidence) -> tuple[Gaussian, Posterior]:
        blur = Blur(evidence, self.covariance)
        posterior = blur.given(self.mean)
        return self.around(posterior.mean, self.form, blur.mean_covariance()), posterior

    def moments(self) -> tuple[Array, Array]:
        return self.mean, self.covariance

    def components(self, values: Array, posterior: Posterior) -> dict[Path, Array]:
        return {(): values}
