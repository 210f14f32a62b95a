"""``T``: a row has one position ``t`` from 0 to 1, and its code is ``t - 1/2, sin(πt), sin(2πt), ...``.

The positions follow a histogram. Within a bin the code is taken to move along its tangent, so the prior is a
mixture of Gaussians of rank 1. A grid of points alone would have to be finer than the noise.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array, normalise, outer_rows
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

    @cached_property
    def _bins(self) -> tuple[Array, Array]:
        """The code at the middle of each bin, and its change over one standard deviation."""
        count, frequencies = len(self.weights), np.pi * np.arange(1, self.waves + 1)
        middles = (np.arange(count) + 0.5) / count
        slopes = np.cos(np.outer(middles, frequencies)) * frequencies * _damping(self.waves)
        return codes_at(middles, self.waves), np.column_stack([np.ones(count), slopes]) * SPREAD / count

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        middles, tangents = self._bins
        return Gaussians(np.log(self.weights)[:, None], middles[:, None], tangents[:, None, :, None])

    def infer(self, evidence: Evidence) -> Posterior:
        return self.learn(evidence)[1]

    def learn(self, evidence: Evidence) -> tuple[Curve, Posterior]:
        """What ``gaussians`` would give, without a matrix for each pair of a row and a bin."""
        (middles, tangents), count = self._bins, len(self.weights)
        crossed = middles[:, :, None] * tangents[:, None]
        products = np.concatenate([outer_rows(middles), crossed + crossed.mT, outer_rows(tangents)])
        products, precisions = products.reshape(3 * count, -1), evidence.stacked()
        level, cross, steep = np.hsplit(precisions.reshape(len(precisions), -1) @ products.T, 3)
        pull, variance = evidence.linear @ tangents.T - cross / 2, 1 / (1 + np.maximum(steep, 0))
        step = pull * variance
        at_middles = evidence.linear @ middles.T - level / 2 + np.log(self.weights)
        chances, log_evidence = normalise(at_middles + (step * pull + np.log(variance)) / 2)
        moments = np.hstack([chances, chances * step, chances * (step**2 + variance)])
        mean = chances @ middles + (chances * step) @ tangents
        if evidence.per_row:
            covariance = (moments @ products).reshape(evidence.precision.shape) - outer_rows(mean)
        else:
            shares = evidence.shares()
            covariance = (shares @ moments @ products).reshape(1, evidence.size, -1) - mean.T * shares @ mean
        return replace(self, weights=_smoothed(chances.sum(axis=0))), Posterior(
            mean, covariance, log_evidence
        )

    def sizes(self, axis: str) -> dict[str, int]:
        return {}

    def signs(self, codes: Array, loadings: Array) -> Array:
        """The first column with a clear trend rises. A reversal negates the line and every other wave."""
        trends = loadings @ (codes.T @ (codes[:, 0] - codes[:, 0].mean()))
        first = trends[np.argmax(np.abs(trends) >= np.abs(trends).max() / 2)]
        return np.where((first < 0) & (np.arange(self.waves + 1) % 2 == 0), -1.0, 1.0)


def _smoothed(counts: Array) -> Array:
    """Left to itself, EM would gather the weight in a few bins."""
    weights = np.convolve(np.r_[counts[0], counts, counts[-1]], [0.15, 0.7, 0.15], "valid") + 5 / len(counts)
    return np.asarray(weights / weights.sum())
