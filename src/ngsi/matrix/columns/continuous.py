"""A measurement: Gaussian, but for the cells that pile up on a floor or a ceiling, or were not detected."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import ColumnType, Latent, Margins
from ngsi.matrix.columns.survey import Survey
from ngsi.matrix.observe.continuous import Censored, Continuous, DetectionLimits
from ngsi.matrix.observe.likelihood import Likelihood

if TYPE_CHECKING:
    from ngsi.matrix.columns.types import ColumnTypes


class ContinuousType(ColumnType):
    """The type of a column that no other claims. Where it is declared, the column is taken as it stands."""

    name, meaning, is_measured = "continuous", "a measurement", True

    @property
    def family(self) -> str:
        return "gaussian"

    def fit(self, types: ColumnTypes, survey: Survey) -> None:
        own = survey.statistics
        tied = np.maximum(own.at_low, own.at_high) > 4
        for column in np.flatnonzero(types.are(self) & ~self._as_they_stand(types) & tied):
            ordered = survey.ordered[: own.seen[column], column]
            types.censored[column] = _piles(ordered, survey.low[column], survey.high[column])
        # Non-detects lie below the lowest value, unless that is 0.
        types.censored[(survey.undetected > 0) & (survey.low != 0), 0] = -np.inf

    def limits(self, types: ColumnTypes, survey: Survey) -> Array:
        floor, high = survey.floors, survey.high
        # Marks and percentages end at a round number, whether or not many cells reach it.
        ceiling = np.where((floor == 0) & np.isin(high, (1, 10, 20, 100)), high, np.inf)
        limits = np.where(np.isfinite(types.censored), types.censored, np.column_stack([floor, ceiling]))
        return np.where(self._as_they_stand(types)[:, None], self.bounds, limits)

    def _as_they_stand(self, types: ColumnTypes) -> Array:
        return types.declared & self.is_plain

    def variants(self, margins: Margins) -> Array:
        limited, cut = np.isfinite(margins.detection_limits[:, 0]), np.isfinite(margins.cuts).any(axis=1)
        return np.select([limited, cut], [0, 1], 2)

    def likelihood(self, margins: Margins) -> Likelihood:
        noise, (floor, ceiling) = np.ones(margins.width), margins.cuts.T
        if np.isfinite(margins.detection_limits).any():
            return DetectionLimits(noise, margins.rounding, floor, ceiling, margins.detection_limits)
        if np.isfinite(margins.cuts).any():
            return Censored(noise, margins.rounding, floor, ceiling)
        return Continuous(noise, margins.rounding)

    def simulate(self, latent: Latent, rng: np.random.Generator) -> Array:
        return latent.values


CONTINUOUS = ContinuousType()


def _piles(ordered: Array, low: float, high: float) -> list[float]:
    """A floor and a ceiling, where far more cells sit on an end than on the values next to it."""
    values, counts = np.unique(ordered, return_counts=True)
    found = [-np.inf, np.inf]
    for side, (end, own, at) in enumerate(((low, counts, values[0]), (high, counts[::-1], values[-1]))):
        usual = own[1:6].mean() if len(own) > 4 else np.inf
        if at == end and own[0] >= max(5, 0.015 * len(ordered), 2 * usual + 3 * np.sqrt(usual)):
            found[side] = end
    return found
