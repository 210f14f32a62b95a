"""The type of each modelled column, and the warp of those that are skewed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.saved import Saved

TYPES = ("continuous", "positive", "binary", "ordinal", "category", "count")
DISCRETE = TYPES[2:]

NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(20)
WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
"""With the nodes, they average over a standard Gaussian."""


@dataclass
class ColumnTypes(Saved, saved_as="column types"):
    """Each array has a line for each prepared column. Values are in the input's units."""

    kinds: Array
    """Indices into ``TYPES``."""
    declared: Array
    power: Array
    """A positive column is modelled as ``x ** power``, or as ``log(x)`` where that is 0. Others have 1."""
    censored: Array
    """The floor and the ceiling on which cells pile up, or infinities; (columns, 2)."""
    limits: Array
    """The range that the column can hold, (columns, 2)."""
    least: Array
    """What stands for 0 under a logarithm."""
    levels: Array
    """The values of a binary or ordinal column in order, with the last repeated to fill the line."""

    @classmethod
    def continuous(cls, count: int) -> ColumnTypes:
        ends = np.tile([-np.inf, np.inf], (count, 1))
        return cls(
            np.zeros(count, int),
            np.zeros(count, bool),
            np.ones(count),
            ends,
            ends.copy(),
            np.zeros(count),
            np.zeros((count, 2)),
        )

    def take(self, columns: Array | slice) -> ColumnTypes:
        return ColumnTypes(**{name: own[columns] for name, own in vars(self).items()})

    def are(self, *names: str) -> Array:
        return np.isin(self.kinds, [TYPES.index(name) for name in names])

    def assign(self, columns: Array | int, name: str) -> None:
        self.kinds[columns] = TYPES.index(name)

    @property
    def is_cut(self) -> Array:
        return np.isfinite(self.censored[:, 0]) | np.isfinite(self.censored[:, 1])

    @property
    def warped(self) -> Array:
        return np.flatnonzero(self.power != 1)

    def warp(self, values: Array) -> Array:
        """In place. A new value that a column cannot hold counts as the nearest that it can."""
        if len(own := self.warped):
            values[:, own] = warp(np.maximum(values[:, own], self.least[own]), self.power[own])
        return values

    def log_slopes(self, warped: Array) -> Array:
        """The log of the warp's derivative at each of the warped columns' values."""
        power = self.power[self.warped]
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(
                power == 0, -warped, np.log(power) + (1 - 1 / power) * np.log(np.maximum(warped, 1e-12))
            )

    def relative_moments(
        self, mean: Array, variance: Array, centre: Array, top: Array
    ) -> tuple[Array, Array]:
        """For the warped columns: a Gaussian's moments once unwarped, in units of the unwarped centre.

        Its upper tail ends at ``top``, since a wide log-normal owes its mean to values beyond any cell.
        """
        own = self.warped
        power, (floor, ceiling) = self.power[own], self.censored[own].T
        first, second, unit = np.zeros(mean.shape), np.zeros(mean.shape), unwarp(centre, power)
        ceiling = np.minimum(ceiling, np.maximum(top, unwarp(mean, power)))
        for node, weight in zip(NODES, WEIGHTS, strict=True):
            value = np.minimum(unwarp(mean + node * np.sqrt(variance), power), ceiling)
            value = np.where(value <= np.maximum(floor, self.least[own]), np.maximum(floor, 0), value) / unit
            first, second = first + weight * value, second + weight * value**2
        return first, np.maximum(second - first**2, 0)


def warp(values: Array, power: Array | float) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(power == 0, np.log(values), np.abs(values) ** power)


def unwarp(warped: Array, power: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.where(
            power == 0,
            np.exp(np.minimum(warped, 700)),
            np.maximum(warped, 0) ** (1 / np.where(power, power, 1)),
        )


def zero_floors(lowest: Array, seen: Array) -> Array:
    """0 for a column that is never negative, unless it has so few values that this may be luck; else -inf."""
    never_negative = ~(lowest < 0)
    return np.where(
        never_negative & (never_negative.all() | (seen >= policy.ENOUGH_TO_SHOW_A_FLOOR)), 0, -np.inf
    )
