"""The distribution of each value to come."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series.scales import NORMAL_QUANTILE, Scale
from ngsi.saved import Saved

KNOTS = np.array([-2.3263, -NORMAL_QUANTILE, -1.15, -0.6745, 0, 0.6745, 1.15, NORMAL_QUANTILE, 2.3263])
"""The normal scores at which the shape of a distribution is kept."""
GAUSSIAN_ROWS = 5
"""A column's own shape is drawn toward a Gaussian's as if by so many."""


@dataclass(frozen=True)
class Predictive:
    """A centre and a spread on the columns' scales, (steps, units, columns), and a shape about them."""

    centre: Array
    spread: Array
    shape: Array
    """The quantiles of one step's error at the ``KNOTS``, in spreads: (knots, columns)."""
    shaped: Array
    """How much of that shape is left. Errors that add up over many steps come to be Gaussian."""
    scale: Scale

    def expected(self, of_counts: Array) -> Array:
        """On a curved scale this is the median, but for counts, which must add up."""
        scale, spread = self.scale, self.scale.bounded(self.spread) * of_counts
        above, below = scale.back(self.centre + spread), scale.back(self.centre - spread)
        return np.where(of_counts & (scale.powers != 1), above / 2 + below / 2, scale.back(self.centre))

    @property
    def std(self) -> Array:
        return self.scale.spreads(self.centre, self.spread)

    def quantile(self, share: float) -> Array:
        score = float(ndtri(share))
        at = int(np.clip(np.searchsorted(KNOTS, score), 1, len(KNOTS) - 1))
        # Past the last knot the tail goes on as it began, and no thinner than a Gaussian's.
        slope = (self.shape[at] - self.shape[at - 1]) / (KNOTS[at] - KNOTS[at - 1])
        inside = np.clip(score, KNOTS[0], KNOTS[-1])
        own = self.shape[at] + slope * (inside - KNOTS[at]) + np.maximum(slope, 1) * (score - inside)
        return self.scale.back(
            self.centre + self.scale.bounded(self.spread) * (score + self.shaped * (own - score))
        )


def shape_of(scores: Array, worth: float) -> Array:
    """The quantiles of each column at the ``KNOTS``, drawn toward a Gaussian's as if by so many rows."""
    ordered, counts = np.sort(scores, axis=0), (~np.isnan(scores)).sum(axis=0)
    # With these places a new score falls below each as often as it should.
    places = np.clip(ndtr(KNOTS)[:, None] * (counts + 1) - 1, 0, np.maximum(counts - 1, 0))
    below, above = (np.take_along_axis(ordered, at(places).astype(int), 0) for at in (np.floor, np.ceil))
    own = np.nan_to_num(below + places % 1 * (above - below))
    return np.asarray((counts * own + worth * KNOTS[:, None]) / (counts + worth))


@dataclass(frozen=True)
class PredictiveMargins(Saved, saved_as="margins of a forecast"):
    """Each column's own distribution, which is every step's where the rows have no order."""

    scale: Scale
    std: Array
    shape: Array

    @classmethod
    def of(cls, values: Array) -> PredictiveMargins:
        scale = Scale.of(values, np.ones(values.shape[1]))
        scores, counts = scale.forward(values), (~np.isnan(values)).sum(axis=0)
        std = np.sqrt(
            np.nansum(scores**2, axis=0) / np.maximum(counts - 1, 1) * (1 + 1 / np.maximum(counts, 1))
        )
        return cls(scale, np.where(counts > 0, std, np.nan), shape_of(scores / (std + 1e-100), GAUSSIAN_ROWS))

    def ahead(self, steps: int, units: int) -> Predictive:
        std = np.broadcast_to(self.std, (steps, units, len(self.std)))
        return Predictive(0 * std, std, self.shape, np.ones(1), self.scale)
