"""Groups of any shape: a row's code is one of some Student t components, and each belongs to a group."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammainc

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.priors.base import Nearby, Prior, without_rare

_CUTS = np.array([0.0, 0.12, 0.6, np.inf])
"""A t is a Gaussian with a Gamma precision. That is binned, finely where it is low and makes the tails."""


@dataclass(frozen=True)
class StudentMixture(Prior, saved_as="student mixture"):
    weights: Array
    centres: Array
    roots: Array
    """Of each component's scale matrix."""
    degrees: float
    joins: Array
    """1 where a component belongs to a group, (components, groups)."""

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        shares, variances = student_scales(self.degrees)
        roots = self.roots[:, None] * np.sqrt(variances)[:, None, None]
        centres, joins = (np.repeat(x, len(shares), axis=0)[:, None] for x in (self.centres, self.joins))
        return Gaussians(
            np.log(np.outer(self.weights, shares)).reshape(-1, 1),
            centres,
            roots.reshape(-1, 1, *self.roots.shape[1:]),
            {"memberships": joins} if self.joins.shape[1] > 1 else {},
        )

    def without_rare(self, share: float) -> StudentMixture:
        return replace(self, weights=without_rare(self.weights, share))

    def ungrouped(self) -> tuple[Prior, Array]:
        return replace(self, joins=np.eye(len(self.joins))), self.joins

    def sizes(self, axis: str) -> dict[str, int]:
        return {f"{axis}_clusters": self.joins.shape[1]}


def student_scales(degrees: float) -> tuple[Array, Array]:
    """The weights and variances of a few Gaussians that together have the variance of a t of scale 1."""
    if np.isinf(degrees):
        return np.ones(1), np.ones(1)
    half = degrees / 2
    shares, lower = (np.diff(gammainc(shape, half * _CUTS)) + 1e-100 for shape in (half, half - 1))
    return shares, half / (half - 1) * lower / shares
