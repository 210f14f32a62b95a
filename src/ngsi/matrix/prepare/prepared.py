"""The matrix on which every candidate is scored, and the way back to the input's units."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self, TypedDict

import numpy as np
from scipy import sparse

from ngsi.io.table import UpperLimits
from ngsi.matrix.algebra.arrays import Array, Matrix, dense
from ngsi.matrix.algebra.lazy import DENSE, row_blocks
from ngsi.matrix.generative.row_scale import RowScale
from ngsi.matrix.observe.link import Link
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.outcome import Summary
from ngsi.matrix.prepare import amendments, stored
from ngsi.matrix.prepare.blocks import ColumnBlock, disjoint_blocks, paired
from ngsi.matrix.prepare.encoding import Encoding
from ngsi.matrix.prepare.linking import link_of
from ngsi.matrix.prepare.non_detects import JUST_UNDER
from ngsi.matrix.series.season import Season


class Setting(TypedDict):
    """What every fit must be told, besides the values."""

    steps: Array
    observation: Observation | None
    positions: Array | None
    link: Link | None


@dataclass(kw_only=True)
class Prepared(Encoding, saved_as="prepared"):
    """An encoding with the rows that it was made for. Linear units undo their seasons and scales too."""

    values: Matrix
    """A float64 array with NaN for gaps and cell outliers, a lazy one if it is large, or a CSR matrix."""
    rows: Array
    """The input row behind each prepared row."""
    row_index: Array
    """The prepared row that stands for each input row: -1 if set aside, and shared by exact copies."""
    outliers: Array
    """The input row and column of each cell outlier, (count, 2)."""
    notes: list[str] = field(default_factory=list)
    observation: Observation | None = None
    """The likelihoods under ``G``; None if every column is Gaussian as it stands."""
    row_scale: RowScale | None = None
    row_divisors: Array | None = None
    positions: Array | None = None
    """Each prepared row's place in time, increasing. None stands for one step each."""
    season: Season | None = None
    """What was taken out of Gaussian cells. Where there is an observation, that has it as covariates."""
    non_detects: UpperLimits = field(default_factory=UpperLimits.of)
    """The cells that are fitted as censored, by input row and column. ``values`` holds their limits."""

    @property
    def encoding(self) -> Encoding:
        return Encoding(**{own.name: getattr(self, own.name) for own in fields(Encoding)})

    def state(self) -> dict[str, Any]:
        """Without the values, which ``replay`` works out again. Only whether they are sparse is kept."""
        return super().state() | {"values": sparse.issparse(self.values), "row_divisors": None}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        nothing = sparse.csr_array((1, 1)) if state["values"] else np.empty((0, 0))
        return cls(**{**state, "values": nothing, "non_detects": UpperLimits(*state["non_detects"])})

    @property
    def setting(self) -> Setting:
        # What is left of a cell without its season or its row's scale is no amount of anything.
        is_amount = self.season is None and self.row_scale is None
        link = link_of(self, self.observation) if is_amount else None
        return Setting(steps=self.steps, observation=self.observation, positions=self.positions, link=link)

    @cached_property
    def blocks(self) -> list[ColumnBlock]:
        """Of prepared rows that share no observed column with the rest. Most tables have none."""
        return disjoint_blocks(self.values) if isinstance(self.values, DENSE) else []

    def joined_rows(self, rows: Array) -> Array:
        """Dense cells of some rows, from which it cannot be told to which block a row belongs."""
        cells = dense(self.values[rows])
        return (
            paired(cells, self.values, self.blocks)
            if isinstance(self.values, DENSE) and self.blocks
            else cells
        )

    def replay(self, source: Any) -> Prepared:
        """This preparation with ``values`` worked out again from the input, which a saved file holds."""
        if sparse.issparse(self.values):
            matrix = stored.copy_of_columns(sparse.csr_array(source, dtype=float), self.columns)
            if self.log_shift is not None:
                amendments.take_log(self.log_shift, matrix.data)
            stored.divide_columns(matrix, self.scale)
            return replace(self, values=matrix)
        work = amendments.without_sentinels(amendments.working_copy(source, self.missing), self.sentinels)
        work = amendments.as_indicators(work, self.choices)
        work = amendments.logged(amendments.kept(work, self.rows, self.columns), self.log_shift)
        outliers = self.row_index[self.outliers[:, 0]], self.column_index[self.outliers[:, 1]]
        work = amendments.without_cells(amendments.warped(work, self.types), *outliers)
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

    def season_of(self, rows: Array | slice | None) -> Array | float:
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
        signal_variance: Array | float = 0.0,
        rows: Array | slice | None = None,
    ) -> tuple[Array, Array]:
        """The mean and variance of cells in linear units, given their signal and its variance.

        ``rows`` says whose they are: prepared rows, or by default an average one.
        A prepared row's mean stays within ``reach``.
        """
        if (observation := summary.observation) is None:
            factor = (
                self.row_divisors[rows, None]
                if self.row_divisors is not None and isinstance(rows, np.ndarray | slice)
                else 1.0
            )
            mean = latent = signal * factor + self.season_of(rows)
            variance = spread = (signal_variance + summary.noise_variance) * factor**2
        else:
            if isinstance(rows, np.ndarray | slice):
                observation = observation.in_rows(rows)
            else:
                observation = observation.for_average_rows(len(signal))
            (mean, variance), (latent, spread) = (
                observation.moments(signal, signal_variance),
                observation.latent(signal, signal_variance),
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
