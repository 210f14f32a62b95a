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
        counts, scatters = weighted.counts, weighted.scatters
        total, size = weighted.cloud.points.shape
        tied = scatters.sum(axis=0) / max(total - len(counts), 1)
        # With few points for each dimension, the smallest variances would be chance.
        tied += np.diag((size / (size + 2 * total)) ** 2 * np.diagonal(tied) + 1e-6)
        root = np.linalg.cholesky(tied)
        whiten = np.linalg.inv(root).T
        precision, freedom = whiten @ whiten.T, np.maximum(counts - 1, 0)
        traces = np.maximum(scatters.reshape(len(counts), -1) @ precision.ravel(), 0)
        spreads = (traces / size + SPREAD_PRIOR) / (freedom + SPREAD_PRIOR)
        log_volume = 2 * np.log(root.diagonal()).sum()
        cost = 0.5 * size * (np.log1p(counts) + 1).sum() + len(counts) * np.log(total)
        if not self.own_shapes:
            return Shapes(
                precision / spreads[:, None, None], log_volume + size * np.log(spreads), lambda: cost
            )
        sums, axes = np.linalg.eigh(whiten.T @ scatters @ whiten)
        sums = np.maximum(sums, 0)
        evidences = _wishart_evidence(sums / spreads[:, None], freedom, STRENGTHS * size)
        strength = STRENGTHS[evidences.argmax()] * size
        variances = (sums + strength * spreads[:, None]) / (freedom + strength)[:, None]
        plugged = freedom @ np.log(variances / spreads[:, None]).sum(axis=1) + (sums / variances).sum()
        halves = whiten @ axes / np.sqrt(variances)[:, None, :]
        return Shapes(
            halves @ halves.transpose(0, 2, 1),
            log_volume + np.log(variances).sum(axis=1),
            lambda: cost - 0.5 * plugged - evidences.max(),
        )


def _wishart_evidence(sums: Array, counts: Array, strengths: Array) -> Array:
    """For each strength, the log density of scatters with these eigenvalues, about a prior mean of I."""
    size, strength = sums.shape[1], strengths[:, None, None]
    before = (strength + size + 1 - np.arange(size)) / 2
    shape, added = (strength + size + 1) / 2, counts[:, None] / 2
    terms = gammaln(before + added) - gammaln(before) + shape * np.log(strength / 2)
    return (terms - (shape + added) * np.log((strength + sums) / 2)).sum(axis=(1, 2))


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
