"""Many small mixtures or partitions of the same points, laid end to end so that one array holds them all."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array

LEAST_LOG = -40
"""This floor keeps exp away from subnormal numbers, which are many times slower."""


class Batch:
    """Which of the clusters belong to which partition.

    An array of (points, clusters) is held a cluster at a time, as NumPy is slow along a short last axis.
    """

    def __init__(self, sizes: Sequence[int] | Array) -> None:
        self.sizes = np.asarray(sizes)
        ends = self.sizes.cumsum()
        self.starts, self.owners = ends - self.sizes, np.arange(len(ends)).repeat(self.sizes)
        self.slices = list(map(slice, self.starts.tolist(), ends.tolist()))

    @classmethod
    def of(cls, labellings: Sequence[Array] | Array) -> Batch:
        return cls(np.max(labellings, axis=1) + 1)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def _summing(self) -> Array:
        return (self.owners == np.arange(len(self))[:, None]).astype(np.float32)

    def sums(self, values: Array) -> Array:
        """Over each partition's clusters, which are the first axis."""
        if len(self) == 1:
            return np.asarray(values.sum(axis=0, keepdims=True))
        return np.asarray(self._summing @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    def least(self, values: Array) -> Array:
        return np.minimum.reduceat(values, self.starts)

    def most(self, values: Array) -> Array:
        if values.ndim == 1:
            return np.maximum.reduceat(values, self.starts)
        return np.array([values[own].max(axis=0) for own in self.slices])

    def padded(self, values: Array) -> Array:
        """With an axis for the partitions before that of the clusters, and zeros to make up their number."""
        padded = np.zeros((len(self), self.sizes.max(), *values.shape[1:]), values.dtype)
        padded[self.owners, np.arange(len(values)) - self.starts[self.owners]] = values
        return padded

    def clusters(self, labellings: Sequence[Array] | Array) -> Array:
        """Each point's cluster in each partition, numbered through the whole batch."""
        return np.asarray(labellings + self.starts[:, None])

    def members(self, labellings: Sequence[Array] | Array) -> Array:
        """1 where a point is in a cluster, (points, clusters)."""
        clusters = self.clusters(labellings)
        members = np.zeros((len(self.owners), clusters.shape[1]), np.float32)
        members[clusters, np.arange(clusters.shape[1])] = 1
        return members.T

    def labels(self, scores: Array) -> Array:
        """Each point's best cluster in each partition, (partitions, points)."""
        return np.array([scores[:, own].argmax(axis=1) for own in self.slices])

    def normalise(self, log_weights: Array) -> tuple[Array, Array]:
        """In place, each point's probabilities in each partition. Also the logs of their total weights."""
        weights, owners = log_weights.T, self.owners if len(self) > 1 else 0
        peaks = self.most(weights)
        weights -= peaks[owners]
        np.exp(np.maximum(weights, LEAST_LOG, out=weights), out=weights)
        totals = self.sums(weights)
        weights *= (1 / totals)[owners]
        return log_weights, np.log(totals) + peaks


def renumbered(labels: Array) -> Array:
    """From 0 up, without the numbers that no point has."""
    return np.asarray((np.bincount(labels) > 0).cumsum() - 1)[labels]
