"""The matrix on which every candidate is scored, and the way back to the input's units."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.table import UpperLimits
from ngsi.matrix.algebra.arrays import Array, Matrix, dense
from ngsi.matrix.algebra.lazy import DENSE, Dense, row_blocks
from ngsi.matrix.generative.row_scale import RowScale
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.outcome import Summary
from ngsi.matrix.prepare import amendments, stored
from ngsi.matrix.prepare.closure import Choice
from ngsi.matrix.prepare.derived import Derived
from ngsi.matrix.prepare.detection import check_declared
from ngsi.matrix.prepare.marginal import first_exposure
from ngsi.matrix.prepare.non_detects import JUST_UNDER
from ngsi.matrix.prepare.screening import Places, first_cell
from ngsi.matrix.prepare.types import DISCRETE, NODES, WEIGHTS, ColumnTypes, unwarp
from ngsi.matrix.series.periods import Periods
from ngsi.matrix.series.season import Season


class Setting(TypedDict):
    """What every fit must be told, besides the values."""

    steps: Array
    observation: Observation | None
    positions: Array | None


@dataclass
class Prepared:
    """The matrix to model: ``(input[rows][:, columns] - centre) / scale``, after any logarithm or warp.

    *Linear* units undo the warp and the row scales, and so differ from the input's only by a shift and a
    factor.
    """

    values: Matrix
    """A float64 array with NaN for gaps and wild cells, a lazy one if it is large, or a CSR matrix."""
    rows: Array
    """The input row behind each prepared row."""
    row_index: Array
    """The prepared row that stands for each input row: -1 if set aside, and shared by exact copies."""
    columns: Array
    """The input column behind each prepared column."""
    centre: Array
    scale: Array
    steps: Array
    """The spacing of each column's values where they lie on a grid, else 0; in prepared units."""
    constants: Array
    """For each input column, its one value if it is constant, else NaN."""
    wild: Array
    """The input row and column of each wild cell, (count, 2)."""
    missing: float | None = None
    log_shift: float | None = None
    """None without a logarithm; 0 for ``log(x)``; ``c`` for ``log(1 + x / c)``."""
    notes: list[str] = field(default_factory=list)
    derived: Derived = field(default_factory=Derived)
    types: ColumnTypes = field(kw_only=True)
    observation: Observation | None = None
    """The likelihoods under ``G``; None if every column is Gaussian as it stands."""
    choices: list[Choice] = field(default_factory=list)
    total: float | None = None
    """What the rows sum to, if they are shares."""
    row_scale: RowScale | None = None
    row_divisors: Array | None = None
    positions: Array | None = None
    """Each prepared row's place in time, increasing. None stands for one step each."""
    periods: Periods = field(default_factory=Periods.none)
    season: Season | None = None
    """What was taken out of Gaussian cells. Where there is an observation, that has it as covariates."""
    sentinels: Array = field(default_factory=lambda: np.empty((0, 2)))
    """An input column and a code for missing that was found in it, (count, 2). Such cells are not fitted."""
    non_detects: UpperLimits = field(default_factory=UpperLimits.of)
    """The cells that are fitted as censored, by input row and column. ``values`` holds their limits."""
    reach: Array = field(kw_only=True)
    """How low and how high an expected value can be, in the input's units, (prepared columns, 2)."""

    @property
    def setting(self) -> Setting:
        return Setting(steps=self.steps, observation=self.observation, positions=self.positions)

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

    def replay(self, source: Any, *, keep_sparse: bool) -> Prepared:
        """This preparation with ``values`` worked out again from the input, which a saved file holds."""
        if keep_sparse:
            matrix = stored.copy_of_columns(sparse.csr_array(source, dtype=float), self.columns)
            if self.log_shift is not None:
                amendments.take_log(self.log_shift, matrix.data)
            stored.divide_columns(matrix, self.scale)
            return replace(self, values=matrix)
        work = amendments.without_sentinels(amendments.working_copy(source, self.missing), self.sentinels)
        work = amendments.as_questions(work, self.choices)
        work = amendments.logged(amendments.kept(work, self.rows, self.columns), self.log_shift)
        wild = self.row_index[self.wild[:, 0]], self.column_index[self.wild[:, 1]]
        work = amendments.without_cells(amendments.warped(work, self.types), *wild)
        values = amendments.standardised(work, self.centre, self.scale)
        return replace(self, values=values).with_limits().remove_season().divided()

    def censored_cells(self) -> tuple[Array, Array, Array]:
        """The prepared row, column and value of each non-detect."""
        rows, columns, limits = self.non_detects
        columns = self.column_index[columns]
        return self.row_index[rows], columns, self.from_units(limits[None].copy(), columns)[0] - JUST_UNDER

    def with_limits(self) -> Prepared:
        """In place."""
        if isinstance(self.values, DENSE):
            self.values = amendments.with_cells(self.values, *self.censored_cells())
        return self

    @property
    def latent_units(self) -> tuple[Array, Array]:
        """The centre and scale in which a signal is reported. That of a discrete column has no unit."""
        discrete = self.types.are(*DISCRETE)
        return np.where(discrete, 0, self.centre), np.where(discrete, 1, self.scale)

    @property
    def is_curved(self) -> Array:
        """Which columns are fitted on a scale that squeezes their large values."""
        return self.types.are("positive", "count") | (self.log_shift is not None)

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

    def season_of(self, rows: Array | slice | Observation | None) -> Array | float:
        """That of some prepared rows. New and average rows have none."""
        if self.season is None or self.positions is None or not isinstance(rows, np.ndarray | slice):
            return 0.0
        return self.season.at(self.positions[rows])

    def remove_season(self) -> Prepared:
        """In place."""
        if self.season is not None and self.positions is not None and isinstance(self.values, DENSE):
            self.values = amendments.without_season(self.values, self.season, self.positions)
        return self

    def divided(self) -> Prepared:
        """With each row divided by its scale, in place, if rows have one."""
        if self.row_scale is not None and isinstance(self.values, DENSE):
            blocks = [self.row_scale.of(self.values[block]) for block in row_blocks(self.values)]
            self.row_divisors = np.concatenate(blocks)
            self.values = amendments.divided_by_row(self.values, self.row_divisors)
        return self

    def transform(self, new_rows: Any) -> Array:
        """Prepare further rows, as a dense array. They keep their own scales."""
        values = self.known(new_rows)
        if self.log_shift is not None:
            check_log_domain(values, Places(), zero_allowed=self.log_shift > 0, columns=self.columns)
        for choice in self.choices:
            choice.to_questions(values)
        values, types = values[:, self.columns], self.types
        if types.declared.any():
            check_declared(
                values,
                np.where(types.declared, types.kinds, -1),
                Places(None, list(self.columns)),
                types.levels,
            )
        if (own := types.are(*DISCRETE) | types.is_cut).any():
            values[:, own] = np.clip(
                values[:, own], *np.where(types.are(*DISCRETE)[:, None], types.limits, types.censored)[own].T
            )
        return self.from_units(values)

    def from_units(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        """Cells of some prepared columns, from the input's units to prepared ones. It overwrites them."""
        values = amendments.on_fitted_scale(values, self.types.take(columns), self.log_shift)
        return np.asarray((values - self.centre[columns]) / self.scale[columns])

    def to_linear(self, cells: Array, columns: Array | slice = slice(None)) -> Array:
        """Cells of some prepared columns with their warp undone, in place."""
        if len(own := np.flatnonzero(self.types.power[columns] != 1)):
            centre, scale, power = (x[columns][own] for x in (self.centre, self.scale, self.types.power))
            cells[..., own] = unwarp(cells[..., own] * scale + centre, power) / unwarp(centre, power)
        return cells

    def observed(self, rows: Array, design: Array | None) -> Observation | None:
        """The observation of further prepared rows, with these covariates."""
        if self.observation is None:
            return None
        design = np.zeros((len(rows), 0)) if design is None else design
        return replace(self.observation, design=design, exposure=first_exposure(rows, self.observation))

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

    def linear_values(self, source: Array) -> Array:
        """``values`` in linear units, from the input."""
        if self.row_divisors is None and self.season is None and not len(self.types.warped):
            return dense(self.values)
        values, own = (
            dense(self.values) * (1 if self.row_divisors is None else self.row_divisors[:, None]),
            self.types.warped,
        )
        values += self.season_of(slice(None))
        given = dense(source[self.rows][:, self.columns[own]]) / self._linear[1][own]
        values[:, own] = np.where(np.isnan(values[:, own]), np.nan, given)
        return values

    def moments(
        self,
        summary: Summary,
        signal: Array,
        doubt: Array | float = 0.0,
        rows: Array | slice | Observation | None = None,
    ) -> tuple[Array, Array]:
        """The mean and variance of cells in linear units, given their signal and its variance.

        ``rows`` says whose they are: prepared rows, new ones with their own observation, or an average one.
        A prepared row's mean stays within ``reach``.
        """
        if (observation := summary.observation) is None:
            factor = (
                self.row_divisors[rows, None]
                if self.row_divisors is not None and isinstance(rows, np.ndarray | slice)
                else 1.0
            )
            mean = latent = signal * factor + self.season_of(rows)
            variance = spread = (doubt + summary.noise_variance) * factor**2
        else:
            if isinstance(rows, np.ndarray | slice):
                observation = observation.in_rows(rows)
            else:
                observation = observation.for_rows(rows or observation.for_average_rows(len(signal)))
            (mean, variance), (latent, spread) = (
                observation.moments(signal, doubt),
                observation.latent(signal, doubt),
            )
            spread = spread + observation.noise
        if len(own := self.types.warped):
            mean, variance = np.array(mean), np.array(np.broadcast_to(variance, signal.shape))
            centre, scale = self.centre[own], self.scale[own]
            mean[:, own], variance[:, own] = self.types.relative_moments(
                latent[:, own] * scale + centre, spread[..., own] * scale**2, centre, self.reach[own, 1]
            )
        if isinstance(rows, np.ndarray | slice):
            mean = np.clip(mean, *self.linear_reach)
        return mean, np.broadcast_to(variance, signal.shape)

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

    def log_jacobian(self, prepared_rows: Array) -> Array:
        """What turns each row's log density in prepared units into one in the input's units."""
        slope = np.broadcast_to(-np.log(self.latent_units[1]), prepared_rows.shape)
        if self.log_shift is not None:
            slope = slope - (prepared_rows * self.scale + self.centre) - np.log(self.log_shift or 1.0)
        if len(own := self.types.warped):
            slope = slope.copy()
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
