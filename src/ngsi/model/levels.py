"""The values that a discrete column takes: the points of its scale, or whole numbers of its step."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.prepare.relations import rounded
from ngsi.model.schema import Schema


@dataclass(frozen=True)
class Levels:
    points: Array | None
    step: float
    decimals: Array

    @classmethod
    def of(cls, schema: Schema, at: int) -> Levels:
        """Of a prepared column."""
        encoding = schema.encoding
        points = np.unique(encoding.types.levels[at]) if encoding.types[at].most_levels else None
        return cls(points, encoding.scale[at], schema.decimals[encoding.columns[at]])

    def nearest(self, values: Array) -> Array:
        return self._at(np.rint(self._places(values)))

    def beyond(self, values: Array, centres: Array, side: int) -> Array:
        """The nearest to each value, of those at or above its centre. Below it, for a ``side`` of -1."""
        # A centre that misses a level only by rounding error must not widen the interval by a whole one.
        wanted, least = np.rint(side * self._places(values)), np.ceil(side * self._places(centres).round(9))
        return self._at(side * np.maximum(wanted, least) + 0.0)

    def _places(self, values: Array) -> Array:
        if self.points is None:
            return values / self.step
        return np.asarray(np.interp(values, self.points, np.arange(len(self.points))))

    def _at(self, places: Array) -> Array:
        if self.points is None:
            return rounded(places * self.step, self.decimals)
        return np.asarray(np.interp(places, np.arange(len(self.points)), self.points))
