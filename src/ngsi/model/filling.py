"""From guesses at single cells to rows that hold together: one value of a category, totals and formulas."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.io.table import UpperLimits
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.prepare.closure import round_shares, share_out
from ngsi.matrix.prepare.non_detects import only
from ngsi.model.distribution import Distribution
from ngsi.model.schema import NewRows, Schema

ROUNDING_ERRORS = 3
"""By how many of its usual errors a filled row may miss its total."""


@dataclass
class Fills:
    """The modelled numbers of some rows, in the input's units. Each step works in place."""

    schema: Schema
    values: Array
    gaps: Array
    spreads: Array
    """0 for a known cell."""

    @classmethod
    def around(cls, schema: Schema, known: Array) -> Fills:
        """It takes over ``known``. A constant column is filled at once, and has no spread to give."""
        gaps, spreads = np.isnan(known), np.zeros(known.shape)
        np.copyto(known, schema.encoding.constants, where=gaps)
        spreads[gaps] = np.nan
        return cls(schema, known, gaps, spreads)

    def guess(self, rows: Array, columns: Array, mean: Array, variance: Array) -> None:
        """For some gaps, by prepared column and in linear units."""
        encoding = self.schema.encoding
        cells = rows, encoding.columns[columns]
        self.values[cells] = encoding.to_units(np.clip(mean, *encoding.linear_reach[:, columns]), columns)
        self.spreads[cells] = encoding.spread_in_units(mean, variance, columns)

    def choose(self) -> None:
        """Give each category its likeliest value."""
        values, gaps = self.values, self.gaps
        np.clip(values, self.schema.floors, self.schema.ceilings, out=values, where=gaps)
        choices = [choice for choice in self.schema.encoding.choices if gaps[:, choice.columns].any()]
        for choice in choices:
            own, chances = gaps[:, choice.columns], choice.chances(values)
            values[:, choice.columns] = np.where(own, chances, values[:, choice.columns])
            self.spreads[:, choice.columns] = np.sqrt(chances * (1 - chances)) * own
        for choice in choices:
            choice.settle(values, gaps)

    def reconcile(self, upper_limits: UpperLimits, likeliest: bool) -> None:
        encoding, values, gaps = self.schema.encoding, self.values, self.gaps
        censored = upper_limits.rows, upper_limits.columns
        gaps[censored] &= encoding.column_index[upper_limits.columns] < 0
        if encoding.total is not None:
            free = gaps & (encoding.column_index >= 0)
            share_out(values, free, encoding.total, ROUNDING_ERRORS * encoding.total_error)
            lone = free & (free.sum(axis=1, keepdims=True) == 1)
            self.spreads[lone] = np.minimum(self.spreads[lone], encoding.total_error)
            if likeliest:
                round_shares(values, free, np.where(self.schema.decimals == 0, 0, np.nan))
        if likeliest:
            self._round()
        if len(encoding.derived.columns):
            encoding.derived.fill(values, self.spreads, gaps)
            np.maximum(values, self.schema.floors, out=values, where=gaps)
        self._keep_below(upper_limits, (self.schema.decimals == 0) & likeliest)
        self.spreads[np.isnan(values)] = np.nan

    def _round(self) -> None:
        """Move each fill to the nearest value that its column takes."""
        encoding, values, gaps = self.schema.encoding, self.values, self.gaps
        scales, counted = np.flatnonzero(encoding.types.is_scale), self.schema.decimals == 0
        counted[encoding.columns[scales]] = False
        np.rint(values, out=values, where=gaps & counted)
        for at in scales:
            column, levels = encoding.columns[at], encoding.types.levels[at]
            rows = gaps[:, column] & ~np.isnan(values[:, column])
            values[rows, column] = levels[np.abs(values[rows, column, None] - levels).argmin(axis=1)]

    def _keep_below(self, upper_limits: UpperLimits, whole: Array) -> None:
        """In a column that was not fitted as censored, a fill that reaches its limit becomes half of it."""
        rows, columns, limits = upper_limits
        cells, usual = self.values[rows, columns], np.abs(limits) / 2
        unknown = (cells >= limits) | (np.isnan(self.spreads[rows, columns]) & ~np.isnan(cells))
        self.spreads[rows[unknown], columns[unknown]] = usual[unknown] / np.sqrt(3)
        cells = np.where(cells >= limits, np.minimum(limits - usual, np.nextafter(limits, -np.inf)), cells)
        self.values[rows, columns] = np.where(
            whole[columns], np.minimum(np.rint(cells), np.ceil(limits) - 1), cells
        )


def filled(distribution: Distribution, rows: NewRows, hidden: Array, likeliest: bool) -> Fills:
    """The rows with every unknown number, and the ``hidden`` ones, at what the model expects."""
    numbers, encoding, limits = rows.numbers(), distribution.encoding, rows.upper_limits
    numbers[:, hidden] = np.nan
    fills = Fills.around(rows.schema, numbers)
    for block, known in rows.blocks(hidden):
        # A gap that a formula settled is known by now, and will be filled by that formula.
        mean, variance = distribution.completed(known)
        own = np.nonzero(fills.gaps[block][:, encoding.columns])
        fills.guess(own[0] + block.start, own[1], mean[own], variance[own])
    fills.choose()
    fills.reconcile(only(limits, ~np.isin(limits.columns, hidden)), likeliest)
    return fills
