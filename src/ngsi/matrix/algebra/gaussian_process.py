"""Regression of standardised outputs by a Gaussian process: Matérn's kernel of order 3/2, and a linear one.

Single precision is ample for its noise, and is three times as quick.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg.blas import strsm
from scipy.linalg.lapack import spotrf, spotrs

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly
from ngsi.matrix.algebra.lazy import row_blocks

NOISES, USUAL_NOISE = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.002, 0.0004), 0.3
DECAY, LINEAR_SHARE, LEAST_RELEVANCE = 0.7, 0.3, 0.3
TUNING_ROWS = (100, 400)
"""The first fit has half of the rows, within these limits."""


class Points(NamedTuple):
    """Rows as each part of the kernel sees them."""

    curved: Array
    straight: Array

    @classmethod
    def of(cls, scores: Array) -> Points:
        """Halfway to the ranks, a long tail no longer squeezes the other rows together."""
        straight = scores.astype(np.float32)
        ranks = pd.DataFrame(straight).rank().to_numpy()
        curved = (scores + (ranks - ranks.mean(axis=0)) / ranks.std(axis=0).clip(1e-12)) / 2
        return cls((DECAY * curved).astype(np.float32), np.float32(LINEAR_SHARE**0.5) * straight)

    def take(self, rows: Array | slice) -> Points:
        return Points(self.curved[rows], self.straight[rows])

    def without(self, column: int) -> Points:
        return Points(*(np.delete(part, column, axis=1) for part in self))

    def scaled(self, scales: Array) -> Points:
        return Points(self.curved * scales, self.straight * scales)

    def distances(self, other: Points) -> Array:
        squares = self.curved @ (-2 * other.curved.T)
        squares += dot_rows(self.curved, self.curved)[:, None]
        squares += dot_rows(other.curved, other.curved)
        return np.asarray(np.sqrt(np.abs(squares, out=squares), out=squares))

    def kernel(self, other: Points) -> Array:
        found = self.distances(other)
        decays = np.exp(-found)
        found *= decays
        found += decays
        found += self.straight @ other.straight.T
        return found


@dataclass(frozen=True)
class Process:
    points: Points
    """The training rows, with their columns at these ``scales``."""
    scales: Array
    noise: float
    root: Array
    """The Cholesky factor of the kernel and the noise, in its lower triangle."""
    weights: Array
    amplitude: float
    """The likeliest factor on the kernel and the noise."""
    cost: float
    """Twice the negative log evidence, at that amplitude."""

    @classmethod
    def tuned(cls, points: Points, outputs: Array) -> Process:
        """A column's relevance is the size of the slope along it: in a ridge, then in a first fit."""
        some = evenly(len(outputs), int(np.clip(len(outputs) // 2, *TUNING_ROWS)))
        outputs = outputs.astype(np.float32)
        inputs = points.curved[some].astype(float)
        ridge = 0.01 * len(some) * np.eye(inputs.shape[1])
        slopes = np.linalg.solve(inputs.T @ inputs + ridge, outputs[some] @ inputs)
        first = cls.fitted(points.take(some), outputs[some], np.abs(slopes), USUAL_NOISE)
        return cls.fitted(points, outputs, np.linalg.norm(first.gradients(), axis=0), first.noise)

    @classmethod
    def fitted(cls, points: Points, outputs: Array, relevance: Array, start: float) -> Process:
        """With the likeliest of the ``NOISES``, which is sought step by step from ``start``."""
        shares = relevance / (relevance.sum() + 1e-12) + LEAST_RELEVANCE / len(relevance)
        points = points.scaled(scales := np.sqrt(shares).astype(np.float32))
        kernel = points.kernel(points)

        @cache
        def with_noise(at: int) -> Process:
            noisy = kernel.copy()
            noisy.flat[:: len(noisy) + 1] += NOISES[at]
            root, failed = spotrf(noisy.T, lower=True, clean=False, overwrite_a=True)
            weights = spotrs(root, outputs, lower=True)[0]
            amplitude = float(weights @ outputs + 1e-12) / len(outputs)
            cost = len(outputs) * np.log(amplitude) + 2 * np.log(root.diagonal()).sum()
            return cls(
                points, scales, NOISES[at], root, weights, amplitude, np.inf if failed else float(cost)
            )

        at = NOISES.index(start)
        while at and with_noise(at).cost == np.inf:
            at -= 1
        for step in (1, -1):
            while 0 <= at + step < len(NOISES) and with_noise(at + step).cost < with_noise(at).cost:
                at += step
        return with_noise(at)

    def gradients(self) -> Array:
        """At each training row, by the standardised columns."""
        curved, straight = self.points
        pulls = np.exp(-self.points.distances(self.points)) * self.weights
        bent = pulls @ curved - pulls.sum(axis=1, keepdims=True) * curved
        return np.asarray((DECAY * bent + LINEAR_SHARE**0.5 * self.weights @ straight) * self.scales)

    def predict(self, queries: Points, left_out: Array) -> tuple[Array, Array]:
        """Means and variances. Each query is answered without its row of ``left_out``, unless that is -1."""
        mean, variance = np.empty((2, len(left_out)))
        for block in row_blocks(left_out, len(self.weights)):
            own, tried = queries.take(block).scaled(self.scales), np.flatnonzero(left_out[block] >= 0)
            cross, absent = own.kernel(self.points), left_out[block][tried]
            units = absent[:, None] == np.arange(len(self.weights))
            white, lone = np.split(
                strsm(1.0, self.root, np.vstack([cross, units]).T, lower=True).T, [len(cross)]
            )
            mean[block] = cross @ self.weights
            variance[block] = 1 + dot_rows(own.straight, own.straight) - dot_rows(white, white)
            lost, precisions = dot_rows(white[tried], lone), dot_rows(lone, lone)
            mean[block][tried] -= lost * self.weights[absent] / precisions
            variance[block][tried] += lost**2 / precisions
        return mean, (variance.clip(0) + self.noise) * self.amplitude
