"""The type of each modelled column, and the warp of those that are skewed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import TYPES, ColumnType
from ngsi.matrix.columns.continuous import CONTINUOUS
from ngsi.matrix.observe.likelihood import NODES, WEIGHTS
from ngsi.saved import Saved, UnknownClass


@dataclass
class ColumnTypes(Saved, saved_as="column types"):
    """Each array has a line for each prepared column. Values are in the input's units."""

    legend: tuple[ColumnType, ...]
    kinds: Array
    """Indices into the legend."""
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
    def of(cls, count: int, declared: Mapping[int, str] | None = None) -> ColumnTypes:
        """Continuous, but for the columns that are declared to be of another type."""
        legend, ends = tuple(TYPES.values()), np.tile([-np.inf, np.inf], (count, 1))
        places = {name: at for at, name in enumerate(TYPES)}
        kinds, given = np.full(count, places[CONTINUOUS.name]), np.zeros(count, bool)
        for column, name in (declared or {}).items():
            kinds[column], given[column] = places[name], True
        return cls(
            legend, kinds, given, np.ones(count), ends, ends.copy(), np.zeros(count), np.zeros((count, 2))
        )

    def state(self) -> dict[str, Any]:
        """The legend holds the names of the types in use, so that a file needs no other to be known."""
        used, kinds = np.unique(self.kinds, return_inverse=True)
        return super().state() | {"legend": [self.legend[at].name for at in used], "kinds": kinds}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if unknown := [name for name in state["legend"] if name not in TYPES]:
            raise UnknownClass(f"column type {unknown[0]!r}")
        return cls(**{**state, "legend": tuple(TYPES[name] for name in state["legend"])})

    def __getitem__(self, column: int) -> ColumnType:
        return self.legend[int(self.kinds[column])]

    def take(self, columns: Array | slice) -> ColumnTypes:
        by_column = {name: own[columns] for name, own in vars(self).items() if name != "legend"}
        return ColumnTypes(self.legend, **by_column)

    def where(self, test: Callable[[ColumnType], bool]) -> Array:
        """The columns whose type passes the test."""
        return np.array([test(kind) for kind in self.legend], bool)[self.kinds]

    def are(self, kind: ColumnType) -> Array:
        return self.where(lambda own: own.name == kind.name)

    def assign(self, columns: Array | int, kind: ColumnType) -> None:
        self.kinds[columns] = self.legend.index(kind)

    @property
    def is_plain(self) -> Array:
        return self.where(lambda kind: kind.is_plain)

    @property
    def is_measured(self) -> Array:
        return self.where(lambda kind: kind.is_measured)

    @property
    def is_discrete(self) -> Array:
        return self.where(lambda kind: kind.is_discrete)

    @property
    def is_curved(self) -> Array:
        return self.where(lambda kind: kind.is_curved)

    @property
    def is_scale(self) -> Array:
        return self.where(lambda kind: kind.is_scale)

    @property
    def has_log_link(self) -> Array:
        return self.where(lambda kind: kind.has_log_link)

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

    def warped_steps(self, warped: Array, steps: Array) -> Array:
        """What the warp makes of each warped column's step, at the median of these cells above its floor."""
        own = self.warped
        above = warped > warp(np.maximum(self.censored[own, 0], self.least[own]), self.power[own])
        middle = np.ma.median(np.ma.masked_array(warped, ~above), axis=0).filled(np.nan)  # type: ignore[no-untyped-call]
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.exp(np.log(steps) + self.log_slopes(middle)))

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
