"""From the input's numbers to the cells that are modelled, and back. Nothing here is of any one row."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import Dense
from ngsi.matrix.columns.types import ColumnTypes, unwarp
from ngsi.matrix.observe.likelihood import NODES, WEIGHTS
from ngsi.matrix.prepare import amendments
from ngsi.matrix.prepare.closure import Choice, given_sum
from ngsi.matrix.prepare.derived import Derived
from ngsi.matrix.prepare.detection import check_declared
from ngsi.matrix.prepare.non_detects import JUST_UNDER
from ngsi.matrix.prepare.screening import Places, first_cell
from ngsi.matrix.series.periods import Periods
from ngsi.saved import Saved

FARTHEST, SPREADS = 1e5, 8
"""How many widths of its reach a new value may lie outside it, before rounding would swamp its row; and
roughly how many standard deviations that reach spans."""


@dataclass(kw_only=True)
class Encoding(Saved, saved_as="encoding"):
    """A *prepared* cell is ``(input[:, columns] - centre) / scale``, after any logarithm or warp.

    *Linear* units undo the warp, and so differ from the input's only by a shift and a factor.
    """

    columns: Array
    """The input column behind each prepared column."""
    centre: Array
    scale: Array
    steps: Array
    """The step to which each column is rounded, else 0; in prepared units. Under a warp it is that of a
    typical cell. Rounding adds a variance of ``steps**2 / 12``, which no noise can fall below."""
    constants: Array
    """For each input column, its one value if it is constant, else NaN."""
    types: ColumnTypes
    reach: Array
    """How low and how high an expected value can be, in the input's units, (prepared columns, 2)."""
    missing: float | None = None
    log_shift: float | None = None
    """None without a logarithm; 0 for ``log(x)``; ``c`` for ``log(1 + x / c)``."""
    derived: Derived = field(default_factory=Derived)
    choices: list[Choice] = field(default_factory=list)
    total: float | None = None
    """What the rows sum to, if they are shares."""
    total_error: float = 0.0
    """The standard deviation by which rounding makes a row miss that total."""
    periods: Periods = field(default_factory=Periods.none)
    sentinels: Array = field(default_factory=lambda: np.empty((0, 2)))
    """An input column and a code for missing that was found in it, (count, 2). Such cells are not fitted."""

    @property
    def column_index(self) -> Array:
        """The prepared column of each input column, or -1."""
        index = np.full(len(self.constants), -1)
        index[self.columns] = np.arange(len(self.columns))
        return index

    @property
    def shared_column_index(self) -> Array:
        """The same, but a copy takes its original's."""
        index = self.column_index
        for column, sources, _, _ in self.derived.formulas():
            if len(sources) == 1:
                index[column] = index[sources[0]]
        return index

    @property
    def latent_units(self) -> tuple[Array, Array]:
        """The centre and scale in which a signal is reported. Only that of a measurement has a unit."""
        measured = self.types.is_measured
        return np.where(measured, self.centre, 0), np.where(measured, self.scale, 1)

    @property
    def is_curved(self) -> Array:
        """Which columns are fitted on a scale that squeezes their large values."""
        return self.types.is_curved | (self.log_shift is not None)

    @property
    def zeros(self) -> Array:
        """Where 0 lies in each column that is never negative, in prepared units; else minus infinity."""
        zeros = (self.reach[:, 0] >= 0) & (self.types.power > 0) & (self.log_shift != 0)
        return np.where(zeros, -self.centre / self.scale, -np.inf)

    def known(self, rows: Any) -> Array:
        """A dense copy of some rows of the input, with NaN for gaps and sentinels."""
        values = amendments.dense_copy(rows, self.missing)
        amendments.without_sentinels(values, self.sentinels)
        return values

    def encode(
        self, numbers: Array, bounds: Array, places: Places | None = None, *, however_far: bool = False
    ) -> tuple[Array, Array]:
        """Prepared cells for new rows, and which of them hold the bound that a gap is known to lie below."""
        places = places or Places()
        below, types = np.isnan(numbers) & ~np.isnan(bounds), self.types
        values = np.where(below, bounds, numbers)
        if self.log_shift is not None:
            check_log_domain(values, places, zero_allowed=self.log_shift > 0, columns=self.columns)
        amendments.as_indicators(values, self.choices)
        values, below = values.take(self.columns, axis=1), below.take(self.columns, axis=1)
        measured = types.is_measured
        values[below & ~measured] = np.nan
        below &= measured
        if types.declared.any():
            names = [places.column_labels[at] if places.column_labels else at for at in self.columns.tolist()]
            check_declared(values, types, Places(places.row_labels, names), fitted=True)
        values = np.clip(values if however_far else values.clip(*self._farthest), *self._ends)
        return self.from_units(values) - JUST_UNDER * below, below

    @property
    def _ends(self) -> Array:
        """What a new value is moved within: a scale's ends, or a floor and a ceiling. (2, columns)."""
        return np.where(self.types.is_measured[:, None], self.types.censored, self.types.limits).T

    @property
    def _farthest(self) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(self.reach.T + [[-FARTHEST], [FARTHEST]] * np.ptp(self.reach, axis=1))

    def overshoots(self, numbers: Array) -> tuple[Array, Array]:
        """What each row's values beyond their ends add to its surprise, and to its log density.

        A floor or a ceiling stands for all that lies beyond, which is spread out there as a half normal. A
        discrete value keeps the probability of its nearest level.
        """
        if np.isinf(self._ends).all():
            return np.zeros(len(numbers)), np.zeros(len(numbers))
        values, spreads = numbers[:, self.columns].clip(*self._farthest), np.ptp(self.reach / SPREADS, axis=1)
        scores = np.nan_to_num((values - values.clip(*self._ends)) / spreads)
        surprises, spread_out = scores**2 / 2, (scores != 0) & self.types.is_measured
        log_densities = np.log(np.sqrt(2 / np.pi) / spreads) - surprises
        return surprises.sum(axis=1), log_densities.sum(axis=1, where=spread_out)

    def remainders(self, cells: Array) -> Array:
        """What the known cells of some rows of shares, in linear units, leave of the total."""
        known = np.nansum(self.to_units(cells), axis=1) + np.nansum(self.constants)
        return np.asarray((self.total or 0.0) - known)

    def given_total(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The moments of whole rows, in linear units, once they are known to have the total."""
        if self.total is None:
            return mean, variance
        # As shares of 1, whose squares are finite in any unit.
        centre, scale = (x / self.total for x in self._linear)
        left = np.full(len(mean), 1 - np.nansum(self.constants) / self.total)
        shares, spreads = mean * scale + centre, variance * scale**2
        shares, spreads = given_sum(shares, spreads, left, self.total_error / self.total)
        return (shares - centre) / scale, spreads / scale**2

    def closed(self, rows: Array) -> Array:
        """Whole rows in linear units, rescaled to the total if they are shares."""
        if self.total is None or self.log_shift is not None:
            return rows
        (centre, scale), amounts = self._linear, self.to_units(rows).clip(0)
        sums = amounts.sum(axis=1, keepdims=True).clip(1e-300)
        return np.asarray((amounts / sums * (self.total - np.nansum(self.constants)) - centre) / scale)

    def from_units(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        """Cells of some prepared columns, from the input's units to prepared ones. It overwrites them."""
        values = amendments.on_fitted_scale(values, self.types.take(columns), self.log_shift)
        return np.asarray((values - self.centre[columns]) / self.scale[columns])

    def to_linear(self, cells: Array, columns: Array | slice = slice(None)) -> Array:
        """Cells of some prepared columns with their warp undone, in place."""
        if len(own := np.flatnonzero(self.types.power[columns] != 1)):
            centre, scale, power = (x[columns][own] for x in (self.centre, self.scale, self.types.power))
            values = unwarp(cells[..., own] * scale + centre, power)
            # Under a logarithm, a small value stands for the zeros.
            zero = np.where(self.types.censored[:, 0] == 0, (1 + 1e-9) * self.types.least, 0)[columns][own]
            cells[..., own] = np.where(values <= zero, 0, values) / unwarp(centre, power)
        return cells

    @cached_property
    def _linear(self) -> tuple[Array, Array]:
        centre, scale, own = self.centre.copy(), self.scale.copy(), self.types.warped
        centre[own], scale[own] = 0, unwarp(self.centre[own], self.types.power[own])
        return centre, scale

    @cached_property
    def linear_reach(self) -> Array:
        """``reach`` in linear units, (2, prepared columns)."""
        ends, (centre, scale) = self.reach.T.copy(), self._linear
        if self.log_shift is not None:
            with np.errstate(divide="ignore"):
                amendments.take_log(self.log_shift, np.maximum(ends, 0, out=ends))
        return np.asarray((ends - centre) / scale)

    def to_units(self, signal: Array, columns: Array | slice = slice(None)) -> Array:
        """Values in linear units, of the given prepared columns, in the input's units and range."""
        centre, scale = self._linear
        values = np.clip(signal * scale[columns] + centre[columns], *self.types.limits[columns].T)
        if self.log_shift is None:
            return values
        with np.errstate(over="ignore"):
            return np.asarray(self.log_shift * np.expm1(values) if self.log_shift else np.exp(values))

    def spread_in_units(self, signal: Array, variance: Array, columns: Array) -> Array:
        """The root mean square error, in the input's units, of cells filled with ``to_units(signal)``."""
        spread: Array = np.sqrt(variance) * self._linear[1][columns]
        if self.log_shift is not None:
            room = (self.linear_reach[1, columns] - signal) * self.scale[columns]
            squares = sum(
                weight * np.expm1(np.minimum(node * spread, room.clip(0, 300))) ** 2
                for node, weight in zip(NODES, WEIGHTS, strict=True)
            )
            spread = (self.to_units(signal, columns) + self.log_shift) * np.sqrt(squares)
        # A value from 0 to some top cannot deviate by more than half of that.
        return np.minimum(spread, np.where(self.is_curved, self.reach[:, 1] / 2, np.inf)[columns])

    def restore(self, signal: Array) -> Array:
        """Rows in linear units as rows of the input, with the columns that were set aside put back."""
        restored = np.tile(self.constants, (len(signal), 1))
        restored[:, self.columns] = self.to_units(signal)
        for choice in self.choices:
            restored[:, choice.columns] = choice.chances(restored)
        self.derived.restore(restored)
        if self.total is not None:
            restored *= self.total / np.nansum(restored, axis=1, keepdims=True)
        return restored

    def log_jacobian(self, prepared_rows: Array, log_slopes: Array) -> Array:
        """What turns each row's log density into one in the input's units, after a further map's slopes."""
        slope = log_slopes - np.log(self.latent_units[1])
        if self.log_shift is not None:
            slope = slope - (prepared_rows * self.scale + self.centre) - np.log(self.log_shift or 1.0)
        if len(own := self.types.warped):
            slope[:, own] += self.types.log_slopes(prepared_rows[:, own] * self.scale[own] + self.centre[own])
        # A cell on a floor or a ceiling has a probability, which has no unit.
        floor, ceiling = self.cuts.T
        return np.sum(slope, axis=1, where=(prepared_rows > floor) & (prepared_rows < ceiling))

    @property
    def cuts(self) -> Array:
        """The floors and ceilings in prepared units, (columns, 2)."""
        given = self.types.censored.T
        cuts = (self.types.warp(np.where(np.isfinite(given), given, np.nan)) - self.centre) / self.scale
        return np.where(np.isfinite(given), cuts, given).T


def check_log_domain(work: Dense, places: Places, *, zero_allowed: bool, columns: Array) -> None:
    used = np.isin(np.arange(work.shape[1]), columns)
    if place := first_cell(work, lambda cells: (cells < 0 if zero_allowed else cells <= 0) & used):
        raise InputError(
            f"Cannot take the logarithm of {work[place[0] : place[0] + 1][0, place[1]]:g} at "
            f"{places.cell(*place)}. If that value stands for a gap, name it with the missing option."
        )
