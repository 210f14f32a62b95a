"""``M``: each row picks one cluster, ``q(k) ∝ weights[k] exp(h[k] - J[k, k] / 2)``."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, normalise
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.priors.base import Nearby, Prior, without_rare


@dataclass(frozen=True)
class OneHot(Prior, saved_as="one hot"):
    weights: Array
    supported: bool = True
    """Whether these clusters beat a single one when they were found."""

    kind, discrete = "clusters", True

    @classmethod
    def around(cls, memberships: Array, supported: bool = True) -> OneHot:
        counts = memberships.sum(axis=0) + 1
        return cls(counts / counts.sum(), supported)

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        corners = np.eye(len(self.weights))
        return Gaussians.points(corners, self.weights, memberships=corners)

    def without_rare(self, share: float) -> OneHot:
        return replace(self, weights=without_rare(self.weights, share))

    def infer(self, evidence: Evidence) -> Posterior:
        quadratic = np.diagonal(evidence.precision, axis1=-2, axis2=-1)
        if evidence.scale is not None:
            quadratic = quadratic * evidence.scale[:, None]
        return categorical(evidence, *normalise(evidence.linear - 0.5 * quadratic + np.log(self.weights)))

    def learn(self, evidence: Evidence) -> tuple[OneHot, Posterior]:
        posterior = self.infer(evidence)
        return self.around(posterior.mean, self.supported), posterior

    def moments(self) -> tuple[Array, Array]:
        return self.weights, np.diag(self.weights) - np.outer(self.weights, self.weights)

    def parts(self, posterior: Posterior) -> dict[str, Array]:
        return {"memberships": posterior.mean}

    def degeneracy(self) -> str:
        return "" if self.supported else "one cluster fits as well as several"

    def quadrature_nodes(self) -> tuple[Array, Array]:
        return np.eye(len(self.weights)), np.log(self.weights)


def categorical(evidence: Evidence, chances: Array, log_evidence: Array) -> Posterior:
    """The moments of one-hot codes that have these chances."""
    if evidence.per_row:
        covariance = np.einsum("nj,nk->njk", -chances, chances)
        np.einsum("nkk->nk", covariance)[...] += chances
    else:
        shared = chances * evidence.shares()[:, None]
        covariance = (np.diag(shared.sum(axis=0)) - shared.T @ chances)[None]
    return Posterior(chances, covariance, log_evidence)
