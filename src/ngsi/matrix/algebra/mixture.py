"""A mixture of Student t clusters, each with its own spread and, as far as the points support it, shape.

Cluster ``k`` has the scale matrix ``(scatter[k] + m * spread[k] * tied) / (count[k] + m)``. ``tied`` is the
pooled one, drawn toward its diagonal, and ``m`` maximises the inverse Wishart evidence. So one family runs
from clusters that differ only in spread to those that share nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise, outer_rows
from ngsi.matrix.algebra.student import student_kernel, student_weights

DEGREES = 6.0
"""Of freedom. Tails this heavy keep stray points from founding clusters, and cost Gaussian ones little."""
STRENGTHS = np.array([1.0, 3.0, 10.0, 30.0, 300.0])
"""The choices of ``m``, for each dimension."""
SPREAD_PRIOR = 3.0
"""The points' worth of belief that a cluster has the common spread."""
SETTLED = 2e-3
MOST_DIMENSIONS = 16
"""A shape costs their square, so a mixture sees only this many of a cloud's leading dimensions."""


@dataclass(frozen=True)
class Cloud:
    """Points, and the covariance of the jitter that would undo their rounding."""

    points: Array
    rounding: Array

    def leading(self, size: int) -> Cloud:
        return Cloud(self.points[:, :size], self.rounding[:size, :size])

    @cached_property
    def squares(self) -> Array:
        return outer_rows(self.points).reshape(len(self.points), -1)


@dataclass(frozen=True)
class Mixture:
    centres: Array
    precisions: Array
    log_heights: Array
    """Each cluster's log weight, less half the log determinant of its scale matrix."""

    def distances(self, cloud: Cloud) -> Array:
        """Squared, and averaged over the jitter; (points, clusters)."""
        flat = self.precisions.reshape(len(self.centres), -1)
        pulls = (self.precisions @ self.centres[..., None])[..., 0]
        constant = dot_rows(pulls, self.centres) + flat @ cloud.rounding.ravel()
        return np.maximum(cloud.squares @ flat.T - 2 * cloud.points @ pulls.T + constant, 0)

    def memberships(self, distances: Array) -> tuple[Array, Array]:
        """Also each point's log density, up to a constant."""
        return normalise(self.log_heights - student_kernel(distances, self.centres.shape[1], DEGREES) / 2)


@dataclass(frozen=True)
class Partition:
    mixture: Mixture
    memberships: Array
    t_weights: Array
    """How much each point counts in each cluster's scatter: little, if it lies far out."""
    evidence: float

    @property
    def size(self) -> int:
        return int(self.memberships.shape[1])

    @cached_property
    def labels(self) -> Array:
        return self.memberships.argmax(axis=1)


def fit_mixture(
    cloud: Cloud, memberships: Array, steps: int, t_weights: Array | None = None, own_shapes: bool = True
) -> Partition:
    """EM from these memberships."""
    t_weights = np.ones(memberships.shape) if t_weights is None else t_weights
    for _ in range(steps):
        mixture, cost = _estimate(cloud, memberships, t_weights, own_shapes)
        distances, before = mixture.distances(cloud), memberships
        memberships, log_densities = mixture.memberships(distances)
        t_weights = student_weights(distances, cloud.points.shape[1], DEGREES)
        if np.abs(memberships - before).sum() < SETTLED * len(memberships):
            break
    return Partition(mixture, memberships, t_weights, float(log_densities.sum() - cost))


def _estimate(cloud: Cloud, memberships: Array, t_weights: Array, own_shapes: bool) -> tuple[Mixture, float]:
    """The mixture that fits weighted points, and the Occam factor of its parameters in nats."""
    total, size = cloud.points.shape
    counts, weights = memberships.sum(axis=0) + 1e-9, memberships * t_weights
    masses = weights.sum(axis=0) + 1e-9
    centres = weights.T @ cloud.points / masses[:, None]
    scatters = (weights.T @ cloud.squares).reshape(-1, size, size)
    scatters += masses[:, None, None] * (cloud.rounding - outer_rows(centres))
    # Dividing by the mean t weight has the same fixed point as plain EM, and reaches it sooner.
    scatters *= (counts / masses)[:, None, None]
    tied = scatters.sum(axis=0) / max(total - len(counts), 1)
    # With few points for each dimension, the smallest variances would be chance.
    tied += np.diag((size / (size + 2 * total)) ** 2 * np.diagonal(tied) + 1e-6)
    root = np.linalg.cholesky(tied)
    whiten = np.linalg.inv(root).T
    precision, freedom = whiten @ whiten.T, np.maximum(counts - 1, 0)
    traces = np.maximum(scatters.reshape(len(counts), -1) @ precision.ravel(), 0)
    spreads = (traces / size + SPREAD_PRIOR) / (freedom + SPREAD_PRIOR)
    log_heights = np.log(counts / total) - np.log(root.diagonal()).sum()
    cost = 0.5 * size * (np.log1p(counts) + 1).sum() + len(counts) * np.log(total)
    if not own_shapes:
        return Mixture(
            centres, precision / spreads[:, None, None], log_heights - size / 2 * np.log(spreads)
        ), cost
    sums, axes = np.linalg.eigh(whiten.T @ scatters @ whiten)
    sums = np.maximum(sums, 0)
    evidences = _wishart_evidence(sums / spreads[:, None], freedom, STRENGTHS * size)
    strength = STRENGTHS[evidences.argmax()] * size
    variances = (sums + strength * spreads[:, None]) / (freedom + strength)[:, None]
    plugged = -0.5 * (freedom @ np.log(variances / spreads[:, None]).sum(axis=1) + (sums / variances).sum())
    halves = whiten @ axes / np.sqrt(variances)[:, None, :]
    log_heights -= 0.5 * np.log(variances).sum(axis=1)
    return Mixture(centres, halves @ halves.transpose(0, 2, 1), log_heights), float(
        cost + plugged - evidences.max()
    )


def _wishart_evidence(sums: Array, counts: Array, strengths: Array) -> Array:
    """For each strength, the log density of scatters with these eigenvalues, about a prior mean of I."""
    size, strength = sums.shape[1], strengths[:, None, None]
    before = (strength + size + 1 - np.arange(size)) / 2
    shape, added = (strength + size + 1) / 2, counts[:, None] / 2
    terms = gammaln(before + added) - gammaln(before) + shape * np.log(strength / 2)
    return (terms - (shape + added) * np.log((strength + sums) / 2)).sum(axis=(1, 2))
