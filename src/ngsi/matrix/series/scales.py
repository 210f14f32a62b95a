"""The Box-Cox scale on which a series is forecast: the values, their root or their logarithm."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.types import unwarp, warp
from ngsi.matrix.series.magnitudes import magnitudes
from ngsi.saved import Saved

POWERS = (1.0, 0.5, 0.0)
QUANTILE, NORMAL_QUANTILE = 0.9, 1.6449
WIDEST_LOG = 2.0
LEAST_RANGE = 1.15
"""Over a narrower range than this ratio, a curve is as good as a straight line."""
FEW_VALUES, MOST_ZEROS = 7, 0.1
"""A rating has no more values than the first. With more zeros, a root would make too little of the mean."""


@dataclass(frozen=True)
class Scale(Saved, saved_as="scale of a series"):
    """``((x / size) ** power - centre) / spread`` for each column, where a power of 0 is the logarithm."""

    sizes: Array
    powers: Array
    centre: Array
    spread: Array

    @classmethod
    def of(cls, values: Array, powers: Array) -> Scale:
        sizes = magnitudes(values)
        curved = cls(sizes, powers, np.zeros(len(sizes)), np.ones(len(sizes))).forward(values)
        counts = np.maximum((~np.isnan(curved)).sum(axis=0), 1)
        centre = np.nansum(curved, axis=0) / counts
        spread = np.nansum(np.abs(curved - centre), axis=0) / counts
        return cls(sizes, powers, centre, np.where(spread > 0, spread, np.maximum(np.abs(centre), 1) * 1e-12))

    def of_columns(self, columns: Array) -> Scale:
        return Scale(*(own[columns] for own in self.state().values()))

    def forward(self, values: Array) -> Array:
        """A value that the scale cannot hold is a gap."""
        curved, own = values / self.sizes, self.powers != 1
        held = np.where(self.powers[own] == 0, curved[:, own] > 0, curved[:, own] >= 0)
        curved[:, own] = warp(np.where(held, curved[:, own], np.nan), self.powers[own])
        return (curved - self.centre) / self.spread

    def back(self, scores: Array) -> Array:
        curved, own = scores * self.spread + self.centre, self.powers != 1
        highest = np.where(self.powers == 0, 700 - np.log(np.maximum(self.sizes, 1)), np.inf)
        curved[..., own] = unwarp(np.minimum(curved[..., own], highest[own]), self.powers[own])
        return np.asarray(curved * self.sizes)

    def bounded(self, spreads: Array) -> Array:
        """A walk of logarithms soon has an upper end that means nothing."""
        return np.minimum(spreads, np.where(self.powers == 0, WIDEST_LOG / self.spread, np.inf))

    def spreads(self, scores: Array, spreads: Array) -> Array:
        """In the values' units. On a curve, 1.645 of them reach either end of a 90% interval as nearly."""
        reach = NORMAL_QUANTILE * self.bounded(spreads)
        curved = (self.back(scores + reach) - self.back(scores - reach)) / (2 * NORMAL_QUANTILE)
        return np.where(self.powers == 1, spreads * self.spread * self.sizes, curved)

    def log_stretch(self, values: Array, weights: Array) -> Array:
        """The mean log of how far a value moves with its score, which puts errors on any scale alike."""
        weights = weights * ~np.isnan(values)
        # At 0 a root is infinitely steep.
        logs = np.log(np.fmax(values / self.sizes, 1e-2 * (np.fmin.reduce(values) <= 0)))
        level = (logs * weights).sum(axis=0, where=weights > 0) / np.maximum(weights.sum(axis=0), 1e-100)
        return np.asarray(
            (1 - self.powers) * level + np.log(self.spread / np.where(self.powers, self.powers, 1))
        )


def possible_powers(values: Array) -> tuple[Array, Array]:
    """Each column with each power that it could take. The plain values come first."""
    ordered = np.sort(values, axis=0)
    low, high = ordered[0], np.fmax.reduce(ordered)
    graded = ((np.diff(ordered, axis=0) > 0).sum(axis=0) >= FEW_VALUES) & (high / LEAST_RANGE > low)
    rarely_zero = (ordered == 0).sum(axis=0) <= MOST_ZEROS * (~np.isnan(ordered)).sum(axis=0)
    kinds, columns = np.nonzero([np.ones(len(low)), graded & (low >= 0) & rarely_zero, graded & (low > 0)])
    return columns, np.array(POWERS)[kinds]
