"""Points, and the weighted moments from which a mixture's components are estimated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, outer_rows
from ngsi.matrix.algebra.batch import Batch
from ngsi.matrix.algebra.stacks import triangle

MOST_DIMENSIONS = 16
"""A shape costs their square, so clusters get shapes in only this many of a cloud's leading dimensions."""
SINGLE_JITTER = 1e-4
"""This share of each mean square hides the errors of single precision, however tight a cluster is."""


@dataclass(frozen=True)
class Cloud:
    """Points, and the covariance of the jitter that would undo their rounding."""

    points: Array
    rounding: Array
    rest: Array | None = None
    """Each point's sum of squares in ``unseen`` further dimensions, which hold only noise."""
    unseen: int = 0

    @classmethod
    def exact(cls, points: Array, rest: Array | None = None, unseen: int = 0) -> Cloud:
        return cls(points, np.zeros((points.shape[1],) * 2), rest, unseen)

    @property
    def dimensions(self) -> int:
        return int(self.points.shape[1]) + self.unseen

    def leading(self, size: int) -> Cloud:
        return Cloud(self.points[:, :size], self.rounding[:size, :size])

    def in_single_precision(self) -> Cloud:
        """EM is twice as quick, and points that differ only by rounding become equal."""
        points = np.asfortranarray(self.points, np.float32)
        rounding = self.rounding.astype(np.float32) + np.diag(SINGLE_JITTER * (points**2).mean(axis=0))
        return Cloud(points, rounding.astype(float))

    @cached_property
    def gram(self) -> Array:
        return np.asarray(self.points.T @ self.points)

    @cached_property
    def _squares(self) -> Array:
        """With these, all components take one product. In many dimensions they would fill the memory."""
        rows, columns, _ = triangle(self.points.shape[1])
        return np.asarray(self.points.T[rows] * self.points.T[columns])

    def _has_squares(self, components: int) -> bool:
        return components > 1 and self.points.shape[1] <= MOST_DIMENSIONS

    def second_moments(self, weights: Array) -> Array:
        """The sum of ``x x'`` under each column of weights, (components, size, size)."""
        if self._has_squares(weights.shape[1]):
            return np.asarray(weights.T @ self._squares.T)[:, triangle(self.points.shape[1])[2]]
        return np.asarray((self.points.T * weights.T[:, None]) @ self.points)

    def quadratics(self, precisions: Array) -> Array:
        """``x' P x`` for each point and symmetric ``P``, (points, components)."""
        if self._has_squares(len(precisions)):
            rows, columns, _ = triangle(self.points.shape[1])
            return self.products(precisions[:, rows, columns] * (2 - (rows == columns)), self._squares)
        return dot_rows(self.points @ precisions.astype(self.points.dtype), self.points).T

    def products(self, vectors: Array, features: Array | None = None) -> Array:
        """Of each point with each vector, (points, vectors), in the points' precision."""
        features = self.points.T if features is None else features
        return np.asarray(vectors.astype(features.dtype, copy=False) @ features).T


@dataclass(frozen=True)
class WeightedPoints:
    """What an E-step leaves for the M-step."""

    cloud: Cloud
    weights: Array
    """Of each point in each component, (points, components)."""
    counts: Array
    """Their sums."""
    batch: Batch

    @cached_property
    def centres(self) -> Array:
        return np.asarray(self.weights.T @ self.cloud.points / self.counts[:, None])

    @property
    def scatters(self) -> Array:
        """Each one's sum of squares and products about its centre."""
        own = self.counts[:, None, None] * (self.cloud.rounding - outer_rows(self.centres))
        return np.asarray(self.cloud.second_moments(self.weights) + own)

    @property
    def pooled_scatter(self) -> Array:
        """The sum of the ``scatters``, at the cost of one."""
        each = self.weights @ np.ones((len(self.counts), 1))
        total = self.cloud.gram if np.abs(each - 1).max() < 1e-12 else self.cloud.second_moments(each)[0]
        between = (self.centres.T * self.counts) @ self.centres
        return np.asarray(total - between + self.counts.sum() * self.cloud.rounding)


@dataclass(frozen=True)
class Shapes:
    """The scale matrices of a mixture's components. One stands for all if they are tied."""

    precisions: Array
    log_volumes: Array
    """Their log determinants, with the unseen dimensions."""
    cost: Callable[[], Array | float]
    """Each mixture's Occam factor for these and the centres, in nats. Only EM's last step needs it."""
    unseen_variances: Array | float = 1.0
    variance_ratios: Array | None = None
    """Each one's variance over the pooled one, where a family tells that they differ."""
