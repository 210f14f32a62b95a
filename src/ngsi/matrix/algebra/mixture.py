"""The one mixture: EM for Student t components, of which the Gaussian is a case.

Its options are a family of ``Covariances``, and whether the components follow each other as a Markov chain.
Groups with shapes, first guesses of clusters and those of regimes are all fitted by it. One small
mixture costs little but NumPy's calls, so it takes a whole ``Batch`` of them in the same steps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.batch import Batch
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
    """Or the components of a batch of them."""

    shares: Array
    centres: Array
    shapes: Shapes
    degrees: float
    batch: Batch

    @property
    def precisions(self) -> Array:
        return self.shapes.precisions

    def distances(self, cloud: Cloud) -> Array:
        """Squared, and averaged over the jitter; (points, components)."""
        tied = len(self.precisions) == 1
        pulls = self.centres @ self.precisions[0] if tied else (self.centres[:, None] @ self.precisions)[:, 0]
        jitter = self.precisions.reshape(len(self.precisions), -1) @ cloud.rounding.ravel()
        found = cloud.products(-2 * pulls)
        found += cloud.quadratics(self.precisions)
        found += (dot_rows(pulls, self.centres) + jitter).astype(found.dtype)
        if cloud.rest is not None:
            found += cloud.rest[:, None] / self.shapes.unseen_variances
        return np.maximum(found, 0, out=found)

    def log_likelihoods(self, distances: Array, unseen: int = 0, log_prior: Array | float = 0.0) -> Array:
        """Of each point under each component, up to a constant."""
        logs = -0.5 * student_deviances(distances, self.centres.shape[1] + unseen, self.degrees)
        logs += (log_prior - 0.5 * self.shapes.log_volumes).astype(logs.dtype)
        return logs

    def memberships(self, distances: Array, unseen: int = 0) -> tuple[Array, Array]:
        """Also each point's log density in each mixture, up to a constant."""
        return self.batch.normalise(self.log_likelihoods(distances, unseen, np.log(self.shares)))


@dataclass(frozen=True)
class Partition:
    mixture: Mixture
    memberships: Array
    t_weights: Array | None
    """How much each point counts in each component's scatter: little, if it lies far out."""
    log_likelihoods: Array
    """Of each mixture in the batch."""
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

    @cached_property
    def evidences(self) -> Array:
        # A transition that never happens is not estimated, and a rare one only from its few occurrences.
        chain = 0 if self.moves is None else np.log1p(self.moves).sum() / 2 + self.size
        return np.asarray(self.log_likelihoods - self.mixture.shapes.cost() - chain)

    @property
    def evidence(self) -> float:
        return float(self.evidences.item())

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods.item())

    @property
    def cost(self) -> float:
        return self.log_likelihood - self.evidence

    def each(self) -> Iterator[Partition]:
        """Those of the batch, one by one."""
        whole, costs = self.mixture, self.log_likelihoods - self.evidences
        for at, own in enumerate(whole.batch.slices):
            shapes = Shapes(whole.precisions[own], whole.shapes.log_volumes[own], costs[at].item)
            batch = Batch(whole.batch.sizes[at : at + 1])
            yield Partition(
                Mixture(whole.shares[own], whole.centres[own], shapes, whole.degrees, batch),
                self.memberships[:, own],
                None if self.t_weights is None else self.t_weights[:, own],
                self.log_likelihoods[at : at + 1],
            )


def fit_mixture(
    cloud: Cloud,
    memberships: Array,
    steps: int,
    t_weights: Array | None = None,
    *,
    covariances: Covariances = OWN_SHAPES,
    batch: Batch | None = None,
    ordered: bool = False,
    prune: bool = False,
) -> Partition:
    """EM from these memberships, which may leave points out. ``prune`` drops the components that empty.

    A ``batch`` needs ``PartlyPooled`` covariances, and goes on until all of it has settled.
    """
    memberships, batch = (
        memberships.astype(cloud.points.dtype, copy=False),
        batch or Batch(memberships.shape[1:]),
    )
    moves, fits = memberships[:-1].T @ memberships[1:] if ordered else None, np.full(len(batch), -np.inf)
    counts, most = _sums(memberships), SETTLED * len(memberships)
    for left in reversed(range(steps)):
        if prune and 2 <= (kept := counts >= 0.5).sum() < len(kept):
            assert t_weights is None and moves is None
            memberships, counts, batch = memberships[:, kept], counts[kept], Batch([kept.sum()])
        weighted = WeightedPoints(cloud, _weights(memberships, counts, t_weights), counts, batch)
        shapes, shares = covariances.shapes(weighted), counts * (len(batch) / counts.sum())
        mixture = Mixture(shares, weighted.centres, shapes, covariances.degrees[0], batch)
        distances, before, earlier = mixture.distances(cloud), memberships, fits
        if len(covariances.degrees) > 1:
            degrees = best_degrees(distances, cloud.dimensions, memberships, covariances.degrees)
            mixture = replace(mixture, degrees=degrees)
        if moves is None:
            memberships, log_densities = mixture.memberships(distances, cloud.unseen)
        else:
            logs, gaps = mixture.log_likelihoods(distances, cloud.unseen), np.ones(len(distances) - 1, int)
            chain = forward_backward(logs, transitions_from(moves), gaps)
            memberships, log_densities, moves = chain.smoothed, chain.log_evidence[None], chain.moves
        is_gaussian, fits = mixture.degrees == np.inf, log_densities.sum(axis=1, dtype=float)
        t_weights = None if is_gaussian else student_weights(distances, cloud.dimensions, mixture.degrees)
        if not left or (ordered and abs(fits - earlier).item() < SETTLED_CHAIN):
            break
        counts = _sums(memberships)
        # The counts are a quick test, and change by no more than the memberships.
        is_near = not ordered and batch.sums(abs(counts - weighted.counts)).max() < most
        if is_near and batch.sums(_sums(abs(memberships - before))).max() < most:
            break
    return Partition(mixture, memberships, t_weights, fits, moves)


def _weights(memberships: Array, counts: Array, t_weights: Array | None) -> Array:
    if t_weights is None:
        return memberships
    # Weights with a mean of 1 lead to the same fit in far fewer steps (Kent, Tyler and Vardi 1994).
    weights = memberships * t_weights
    weights *= (counts / _sums(weights)).astype(weights.dtype)
    return weights


def _sums(weights: Array) -> Array:
    return np.add(np.ones(len(weights), weights.dtype) @ weights, 1e-9, dtype=float)


def closeness(points: Array, centres: Array) -> Array:
    """Log-likelihoods under round components with unit noise, less what is the same for all of them."""
    return np.asarray(points @ centres.T - 0.5 * dot_rows(centres, centres))


def centres_of(points: Array, memberships: Array) -> Array:
    return np.asarray(memberships.T @ points / memberships.sum(axis=0)[:, None])
