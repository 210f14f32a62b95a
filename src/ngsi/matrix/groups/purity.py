"""How far many clusters keep to themselves, by each point's nearest neighbours.

So many are small. A dip between two of them rests on about as many points as there are dimensions, and is
as easily missed as imagined.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist, squareform

from ngsi.matrix.algebra.arrays import Array, scatter


class Neighbourhoods:
    """Points, and their clusters, of which there are several."""

    def __init__(self, points: Array, labels: Array) -> None:
        self.labels, self.counts = np.unique(labels, return_inverse=True, return_counts=True)[1:]
        centres = np.eye(len(self.counts))[self.labels].T @ points / self.counts[:, None]
        # A factor that runs through every cluster would otherwise decide who is near.
        variances, axes = np.linalg.eigh(scatter(points - centres[self.labels]))
        evened = axes / np.sqrt(np.maximum(variances, variances.mean() + 1e-12))
        self.points, self.centres = points @ evened, centres @ evened

    @cached_property
    def purity(self) -> Array:
        """For each cluster of ``n``, the share of its members' ``n - 1`` nearest neighbours that it holds.

        It is 0 for the share that chance would give, and for a lone point.
        """
        distances = squareform(pdist(self.points, "sqeuclidean"))
        np.fill_diagonal(distances, np.inf)
        nearest, fellows = distances.argsort(axis=1)[:, : self.counts.max()], self.counts[self.labels] - 1
        own = self.labels[nearest] == self.labels[:, None]
        own &= np.arange(nearest.shape[1]) < fellows[:, None]
        held = np.bincount(self.labels, own.sum(axis=1) / np.maximum(fellows, 1)) / self.counts
        chance = (self.counts - 1) / (len(self.labels) - 1)
        return (held - chance) / (1 - chance)

    @cached_property
    def spacing(self) -> Array:
        """How far each cluster lies from the nearest other, over how far from the median one."""
        distances = np.sort(squareform(pdist(self.centres)), axis=1)[:, 1:]
        return distances[:, 0] / (np.median(distances, axis=1) + 1e-12)
