"""The one mixture: EM for Student t components, of which the Gaussian is a case.

Its options are a family of ``Covariances``, and whether the components follow each other as a Markov chain.
Groups with shapes, first guesses of clusters and those of regimes are all fitted by it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise
from ngsi.matrix.algebra.cloud import Cloud, Shapes, WeightedPoints
from ngsi.matrix.algebra.covariances import PartlyPooled
from ngsi.matrix.algebra.markov import forward_backward, transitions_from
from ngsi.matrix.algebra.student import best_degrees, student_deviances, student_weights

SETTLED, SETTLED_CHAIN = 2e-3, 0.2
"""EM stops once this share of the memberships changes, or a chain's log-likelihood by so many nats."""

OWN_SHAPES, ONE_SHAPE = PartlyPooled(), PartlyPooled(own_shapes=False)


class Covariances(Protocol):
    """A family of them. ``algebra.covariances`` has two, and a ``Residual`` is a round or a tied one."""

    @property
    def degrees(self) -> Sequence[float]:
        """Of freedom, among which BIC chooses."""

    def shapes(self, weighted: WeightedPoints) -> Shapes: ...


@dataclass(frozen=True)
class Mixture:
    shares: Array
    centres: Array
    shapes: Shapes
    degrees: float

    @property
    def precisions(self) -> Array:
        return self.shapes.precisions

    def distances(self, cloud: Cloud) -> Array:
        """Squared, and averaged over the jitter; (points, components)."""
        tied = len(self.precisions) == 1
        pulls = self.centres @ self.precisions[0] if tied else (self.centres[:, None] @ self.precisions)[:, 0]
        # Held a component at a time, since NumPy's loops over a short last axis are slow.
        found = (-2 * pulls @ cloud.points.T).T
        found += cloud.quadratics(self.precisions)
        found += dot_rows(pulls, self.centres) + (self.precisions * cloud.rounding).sum(axis=(1, 2))
        if cloud.rest is not None:
            found += cloud.rest[:, None] / self.shapes.unseen_variances
        return np.maximum(found, 0, out=found)

    def log_likelihoods(self, distances: Array, unseen: int = 0, log_prior: Array | float = 0.0) -> Array:
        """Of each point under each component, up to a constant."""
        logs = -0.5 * student_deviances(distances, self.centres.shape[1] + unseen, self.degrees)
        logs += log_prior - 0.5 * self.shapes.log_volumes
        return logs

    def memberships(self, distances: Array, unseen: int = 0) -> tuple[Array, Array]:
        """Also each point's log density, up to a constant."""
        return normalise(self.log_likelihoods(distances, unseen, np.log(self.shares)))


@dataclass(frozen=True)
class Partition:
    mixture: Mixture
    memberships: Array
    t_weights: Array | None
    """How much each point counts in each component's scatter: little, if it lies far out."""
    log_likelihood: float
    moves: Array | None = None
    """In a chain, the expected number of steps from each component to each."""

    @property
    def size(self) -> int:
        return int(self.memberships.shape[1])

    @cached_property
    def labels(self) -> Array:
        return self.memberships.argmax(axis=1)

    @property
    def transitions(self) -> Array:
        assert self.moves is not None
        return transitions_from(self.moves)

    @property
    def cost(self) -> float:
        # A transition that never happens is not estimated, and a rare one only from its few occurrences.
        chain = 0 if self.moves is None else np.log1p(self.moves).sum() / 2 + self.size
        return float(self.mixture.shapes.cost() + chain)

    @cached_property
    def evidence(self) -> float:
        return self.log_likelihood - self.cost


def fit_mixture(
    cloud: Cloud,
    memberships: Array,
    steps: int,
    t_weights: Array | None = None,
    *,
    covariances: Covariances = OWN_SHAPES,
    ordered: bool = False,
    prune: bool = False,
) -> Partition:
    """EM from these memberships, which may leave points out. ``prune`` drops the components that empty."""
    moves, fit = memberships[:-1].T @ memberships[1:] if ordered else None, -np.inf
    counts, most = _sums(memberships), SETTLED * len(memberships)
    for _ in range(steps):
        if prune and 2 <= (kept := counts >= 0.5).sum() < len(kept):
            assert t_weights is None and moves is None
            memberships, counts = memberships[:, kept], counts[kept]
        weighted = WeightedPoints(cloud, _weights(memberships, counts, t_weights), counts)
        shapes = covariances.shapes(weighted)
        mixture = Mixture(counts / counts.sum(), weighted.centres, shapes, covariances.degrees[0])
        distances, before, earlier = mixture.distances(cloud), memberships, fit
        if len(covariances.degrees) > 1:
            degrees = best_degrees(distances, cloud.dimensions, memberships, covariances.degrees)
            mixture = replace(mixture, degrees=degrees)
        if moves is None:
            memberships, log_densities = mixture.memberships(distances, cloud.unseen)
        else:
            logs, gaps = mixture.log_likelihoods(distances, cloud.unseen), np.ones(len(distances) - 1, int)
            chain = forward_backward(logs, transitions_from(moves), gaps)
            memberships, log_densities, moves = chain.smoothed, chain.log_evidence, chain.moves
        is_gaussian, fit = np.isinf(mixture.degrees), float(log_densities.sum())
        t_weights = None if is_gaussian else student_weights(distances, cloud.dimensions, mixture.degrees)
        counts = _sums(memberships)
        if ordered and abs(fit - earlier) < SETTLED_CHAIN:
            break
        # The counts are a quick test, and change by no more than the memberships.
        if not ordered and _change(counts, weighted.counts) < most and _change(memberships, before) < most:
            break
    return Partition(mixture, memberships, t_weights, fit, moves)


def _weights(memberships: Array, counts: Array, t_weights: Array | None) -> Array:
    if t_weights is None:
        return memberships
    # Weights with a mean of 1 lead to the same fit in far fewer steps (Kent, Tyler and Vardi 1994).
    weights = memberships * t_weights
    weights *= counts / _sums(weights)
    return weights


def _sums(weights: Array) -> Array:
    return np.asarray(np.ones(len(weights)) @ weights + 1e-9)


def _change(new: Array, old: Array) -> float:
    return float(np.abs(new - old).sum())


def closeness(points: Array, centres: Array) -> Array:
    """Log-likelihoods under round components with unit noise, less what is the same for all of them."""
    return np.asarray(points @ centres.T - 0.5 * dot_rows(centres, centres))


def centres_of(points: Array, memberships: Array) -> Array:
    return np.asarray(memberships.T @ points / memberships.sum(axis=0)[:, None])
