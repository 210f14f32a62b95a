"""``T``: a row has one position ``t`` from 0 to 1, and its code is ``t - 1/2, sin(πt), sin(2πt), ...``.

The positions follow a histogram. Within a bin the code is taken to move along its tangent, so the prior is a
mixture of Gaussians of rank 1. A grid of points alone would have to be finer than the noise.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ngsi.matrix.algebra.arrays import Array, outer_rows
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.priors.base import Nearby, Prior

GRID = np.linspace(0, 1, 101).round(2)
"""The positions at which a curve is measured and shown."""
MOST_BINS = 120
SPREAD = 0.5
"""Of a bin's Gaussian, in bin widths. Equal neighbours then add up to a density that is flat within 2%."""


def codes_at(positions: Array, waves: int) -> Array:
    angles = np.pi * np.outer(positions, np.arange(1, waves + 1))
    return np.column_stack([positions - 0.5, np.sin(angles) * _damping(waves)])


def _damping(waves: int) -> Array:
    """With loadings of one size, the short waves then have a cubic spline's prior."""
    return 0.7 / (1 + (4 * np.arange(waves) / waves) ** 2)


@dataclass(frozen=True)
class Curve(Prior, saved_as="curve"):
    weights: Array
    """Of equal bins of the position."""
    waves: int

    kind, discrete, keeps_order = "gradient", True, True
    is_screened = True

    @classmethod
    def around(cls, positions: Array, waves: int, curvature: float = 0.0) -> Curve:
        """``curvature`` is the mean square of the curve's second derivative, in units of the noise.

        A tangent misses by ``curvature * width**4 / 320`` in the mean square, which is kept to about 0.02.
        """
        bins = int(np.clip((curvature / 6) ** 0.25, 2 * waves + 8, MOST_BINS))
        return cls(_smoothed(np.histogram(positions, bins, (0, 1))[0]), waves)

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        middles, tangents, _ = _bins(len(self.weights), self.waves)
        return Gaussians(np.log(self.weights)[:, None], middles[:, None], tangents[:, None, :, None])

    def infer(self, evidence: Evidence) -> Posterior:
        return self.learn(evidence)[1]

    def learn(self, evidence: Evidence) -> tuple[Curve, Posterior]:
        """What ``gaussians`` would give, without a matrix for each pair of a row and a bin."""
        (middles, tangents, products), precisions = _bins(len(self.weights), self.waves), evidence.stacked()
        # The rows lie along the last axis, where sums over the bins are quicker.
        level, cross, steep = products @ precisions.reshape(len(precisions), -1).T
        pull, variance = tangents @ evidence.linear.T - cross / 2, 1 / (1 + np.maximum(steep, 0))
        step = pull * variance
        logs = middles @ evidence.linear.T + (np.log(self.weights[:, None] * np.sqrt(variance)) - level / 2)
        logs += step * pull / 2
        # The floor spares the exponential its slow underflow.
        chances = np.exp(np.maximum(logs - (top := logs.max(axis=0)), -50))
        chances /= (total := chances.sum(axis=0))
        moments = chances, (moved := chances * step), moved * step + chances * variance
        mean = chances.T @ middles + moved.T @ tangents
        if evidence.per_row:
            second = np.concatenate(moments).T @ np.concatenate(products)
            covariance = second.reshape(evidence.precision.shape) - outer_rows(mean)
        else:
            shares = evidence.shares()
            second = np.tensordot([own @ shares for own in moments], products)
            covariance = second.reshape(1, evidence.size, -1) - mean.T * shares @ mean
        found = Posterior(mean, covariance, top + np.log(total))
        return replace(self, weights=_smoothed(chances.sum(axis=1))), found

    def sizes(self, axis: str) -> dict[str, int]:
        return {}

    def signs(self, codes: Array, loadings: Array) -> Array:
        """The first column with a clear trend rises. A reversal negates the line and every other wave."""
        trends = loadings @ (codes.T @ (codes[:, 0] - codes[:, 0].mean()))
        first = trends[np.argmax(np.abs(trends) >= np.abs(trends).max() / 2)]
        return np.where((first < 0) & (np.arange(self.waves + 1) % 2 == 0), -1.0, 1.0)


@lru_cache(8)
def _bins(count: int, waves: int) -> tuple[Array, Array, Array]:
    """The code at the middle of each bin, its change over one standard deviation, and their products."""
    places, frequencies = (np.arange(count) + 0.5) / count, np.pi * np.arange(1, waves + 1)
    slopes = np.cos(np.outer(places, frequencies)) * frequencies * _damping(waves)
    middles, tangents = codes_at(places, waves), np.column_stack([np.ones(count), slopes]) * SPREAD / count
    crossed = middles[:, :, None] * tangents[:, None]
    products = np.array([outer_rows(middles), crossed + crossed.mT, outer_rows(tangents)])
    return middles, tangents, products.reshape(3, count, -1)


def _smoothed(counts: Array) -> Array:
    """Left to itself, EM would gather the weight in a few bins."""
    weights = np.convolve(np.r_[counts[0], counts, counts[-1]], [0.15, 0.7, 0.15], "valid") + 5 / len(counts)
    return np.asarray(weights / weights.sum())
