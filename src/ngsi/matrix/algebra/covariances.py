"""The families of covariances that a mixture's components can have. Each is the last part of an M-step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from ngsi.matrix.algebra.arrays import Array, outer_rows
from ngsi.matrix.algebra.cloud import Shapes, WeightedPoints
from ngsi.matrix.algebra.spectrum import low_rank_covariance

DEGREES = 6.0
"""Of freedom. Tails this heavy keep stray points from founding clusters, and cost Gaussian ones little."""
STRENGTHS = np.array([1.0, 3.0, 10.0, 30.0, 300.0])
"""The choices of ``m``, for each dimension."""
SPREAD_PRIOR = 3.0
"""The points' worth of belief that a cluster has the common spread."""
PRIOR_ROWS = 4
"""A regime's spread is drawn toward the pooled one, as if by this many rows."""


@dataclass(frozen=True)
class PartlyPooled:
    """Each component has its own spread and, as far as the points support it, shape.

    Component ``k`` has the scale matrix ``(scatter[k] + m * spread[k] * tied) / (count[k] + m)``. ``tied`` is
    the pooled one, drawn toward its diagonal, and ``m`` maximises the inverse Wishart evidence. So one family
    runs from clusters that differ only in spread to those that share nothing.
    """

    own_shapes: bool = True
    degrees: ClassVar[Sequence[float]] = (DEGREES,)

    def shapes(self, weighted: WeightedPoints) -> Shapes:
        counts, scatters, batch = weighted.counts, weighted.scatters, weighted.batch
        (total, size), owners = weighted.cloud.points.shape, batch.owners
        tied = batch.sums(scatters) / np.maximum(total - batch.sizes, 1)[:, None, None]
        # With few points for each dimension, the smallest variances would be chance.
        tied += np.eye(size) * ((size / (size + 2 * total)) ** 2 * tied + 1e-6)
        root = np.linalg.cholesky(tied)
        whiten = np.linalg.inv(root)
        precisions, freedom = (whiten.mT @ whiten)[owners], np.maximum(counts - 1, 0)
        traces = np.maximum(np.einsum("kij,kij->k", scatters, precisions), 0)
        spreads = (traces / size + SPREAD_PRIOR) / (freedom + SPREAD_PRIOR)
        log_volumes = 2 * np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)[owners]

        def cost() -> Array:
            return batch.sums(0.5 * size * (np.log1p(counts) + 1) + np.log(total))

        if not self.own_shapes:
            return Shapes(precisions / spreads[:, None, None], log_volumes + size * np.log(spreads), cost)
        whiten = whiten[owners]
        sums, axes = np.linalg.eigh(whiten @ scatters @ whiten.mT)
        sums = np.maximum(sums, 0)
        evidences = batch.sums(_wishart_evidence(sums / spreads[:, None], freedom, STRENGTHS * size).T)
        strengths = STRENGTHS[evidences.argmax(axis=1)][owners] * size
        variances = (sums + (strengths * spreads)[:, None]) / (freedom + strengths)[:, None]
        plugged = (freedom[:, None] * np.log(variances / spreads[:, None]) + sums / variances).sum(axis=1)
        halves = whiten.mT @ axes / np.sqrt(variances)[:, None, :]
        return Shapes(
            halves @ halves.mT,
            log_volumes + np.log(variances).sum(axis=1),
            lambda: cost() - 0.5 * batch.sums(plugged) - evidences.max(axis=1),
        )


def _wishart_evidence(sums: Array, counts: Array, strengths: Array) -> Array:
    """For each strength and scatter with these eigenvalues, its log density about a prior mean of I."""
    size, strength = sums.shape[1], strengths[:, None, None]
    before = (strength + size + 1 - np.arange(size)) / 2
    shape, added = (strength + size + 1) / 2, counts[:, None] / 2
    terms = gammaln(before + added) + (shape * np.log(strength / 2) - gammaln(before))
    return (terms - (shape + added) * np.log((strength + sums) / 2)).sum(axis=2)


@dataclass(frozen=True)
class SharedCorrelations:
    """Component ``k`` has the covariance ``D[k] R D[k]``, and the correlations ``R`` have a few factors.

    The diagonal ``D[k]`` is shared, shared up to a factor, or the component's own. BIC chooses.
    """

    spreads_may_differ: bool

    @property
    def degrees(self) -> Sequence[float]:
        """Without Student's tails, one component would be spent on the outliers."""
        return (np.inf, 12.0, 5.0, 2.0) if self.spreads_may_differ else (np.inf,)

    def shapes(self, weighted: WeightedPoints) -> Shapes:
        cloud, counts, sums = weighted.cloud, weighted.counts, weighted.scatters
        (count, width), size, unseen = cloud.points.shape, len(counts), cloud.unseen
        squares = np.maximum(sums.diagonal(axis1=1, axis2=2), 0)
        rest = np.zeros(size) if cloud.rest is None else cloud.rest @ weighted.weights
        pooled = squares.sum(axis=0) / max(count - size, 1) + 1e-3
        pooled_rest = rest.sum() / count / unseen + 1e-3 if unseen else 1.0

        def fitted(variances: Array, ratios: Array, parameters: int) -> tuple[float, Shapes]:
            products = np.sqrt(outer_rows(variances))
            standard = (sums / products).sum(axis=0) / count
            correlations, more = low_rank_covariance(standard, count)
            inverse, cost = np.linalg.inv(correlations), 0.5 * (parameters + more) * np.log(count)
            volumes = np.linalg.slogdet(correlations)[1] + np.log(variances).sum(axis=1)
            volumes += unseen * np.log(ratios * pooled_rest)
            distances = count * np.vdot(inverse, standard) + (rest / ratios).sum() / pooled_rest
            return counts @ volumes + distances + 2 * cost, Shapes(
                inverse / products,
                volumes,
                lambda: cost + 0.5 * width * np.log1p(counts).sum(),
                ratios * pooled_rest,
                ratios if parameters else None,
            )

        options = [fitted(np.tile(pooled, (size, 1)), np.ones(size), 0)]
        if self.spreads_may_differ and size > 1:
            distances = (sums * options[0][1].precisions).sum(axis=(1, 2)) + rest / pooled_rest
            ratios = (distances / (width + unseen) + PRIOR_ROWS) / (counts + PRIOR_ROWS)
            scaled = ratios[:, None] * pooled
            own = (squares + PRIOR_ROWS * scaled) / (counts + PRIOR_ROWS)[:, None]
            options += [fitted(scaled, ratios, size - 1), fitted(own, ratios, (size - 1) * width)]
        return min(options, key=lambda option: option[0])[1]
