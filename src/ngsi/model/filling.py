"""From guesses at single cells to rows that hold together: one value of a category, totals and formulas."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ngsi.io.table import Table, UpperLimits
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.prepare.closure import round_shares, share_out
from ngsi.matrix.prepare.non_detects import only
from ngsi.matrix.prepare.relations import agree, rounded
from ngsi.matrix.prepare.sentinels import sentinel_mask
from ngsi.model.distribution import Distribution
from ngsi.model.levels import Levels
from ngsi.model.relations import Constants, equalise
from ngsi.model.schema import NewRows, Schema

Kind = Literal["expected", "likeliest", "drawn"]

ROUNDING_ERRORS = 3
"""By how many of its usual errors a filled row may miss its total."""


@dataclass
class Fills:
    """The modelled numbers of some rows, in the input's units. Each step works in place."""

    schema: Schema
    values: Array
    gaps: Array
    """Those that are left to be guessed."""
    settled: Array
    """The gaps that the table has filled."""
    spreads: Array
    """0 for a known cell."""
    constants: Constants
    sentinels: tuple[tuple[Array, ...], Array]
    """Their cells and codes. Until the end they are gaps, so that no formula takes them for values."""

    @classmethod
    def around(cls, schema: Schema, given: Array, table: Table) -> Fills:
        """With all filled that the ``table`` settles. A constant column has no spread to give."""
        encoding, relations = schema.encoding, schema.relations
        coded = np.nonzero(sentinel_mask(given, encoding.sentinels))
        values, constants = encoding.known(given), relations.units(table)
        gaps, spreads = np.isnan(values), np.zeros(values.shape)
        spreads[gaps], unknown = np.nan, gaps.copy()
        relations.settle(values, spreads, gaps, constants)
        np.maximum(values, 0, out=values, where=unknown & ~gaps & (schema.floors >= 0))
        np.copyto(values, encoding.constants, where=gaps)
        return cls(schema, values, gaps, unknown & ~gaps, spreads, constants, (coded, given[coded]))

    @property
    def known(self) -> Array:
        return np.where(self.gaps, np.nan, self.values)

    def copy(self) -> Fills:
        return replace(self, values=self.values.copy(), gaps=self.gaps.copy(), spreads=self.spreads.copy())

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

    def reconcile(self, upper_limits: UpperLimits, kind: Kind) -> None:
        """The last step."""
        schema, encoding, values, gaps = self.schema, self.schema.encoding, self.values, self.gaps
        decimals = np.where(
            (kind == "drawn") | ((kind == "likeliest") & (schema.decimals == 0)), schema.decimals, np.nan
        )
        # A ratio of rounded values gives a count only roughly.
        own = np.nonzero(self.settled)
        values[own] = rounded(values[own], decimals[own[1]])
        censored = upper_limits.rows, upper_limits.columns
        gaps[censored] &= encoding.column_index[upper_limits.columns] < 0
        if encoding.total is not None:
            free = gaps & (encoding.column_index >= 0)
            share_out(values, free, encoding.total, ROUNDING_ERRORS * encoding.total_error)
            lone = free & (free.sum(axis=1, keepdims=True) == 1)
            self.spreads[lone] = np.minimum(self.spreads[lone], encoding.total_error)
            round_shares(values, free, decimals)
        averaged = np.full(len(decimals), kind != "drawn")
        averaged[[at for choice in encoding.choices for at in choice.columns]] = False
        shared = equalise(values, gaps, self.constants, averaged) if self.constants else np.zeros(1, bool)
        if kind != "expected":
            self._round(decimals)
        if formulas := schema.relations.formulas:
            is_result = np.isin(np.arange(len(decimals)), [own.columns[-1] for own in formulas])
            ends = np.array([schema.floors, schema.ceilings])
            steady = schema.relations.within_units(self.constants, len(decimals))
            agree(formulas, values, self.spreads, gaps & (is_result | steady | ~shared), ends, decimals)
            equalise(values, gaps & steady, self.constants, np.zeros_like(averaged))
            np.maximum(values, 0, out=values, where=gaps & (schema.floors >= 0))
        self._keep_below(upper_limits, (schema.decimals == 0) & (kind == "likeliest"))
        self.spreads[np.isnan(values)] = np.nan
        values[self.sentinels[0]], self.spreads[self.sentinels[0]] = self.sentinels[1], 0

    def _round(self, decimals: Array) -> None:
        """Move each fill to the nearest value that its column takes."""
        encoding, values, gaps = self.schema.encoding, self.values, self.gaps
        # Counts that share a total were rounded together.
        is_count = encoding.types.is_discrete & encoding.types.has_log_link & (encoding.total is None)
        discrete, measured = np.flatnonzero(encoding.types.is_scale | is_count), ~np.isnan(decimals)
        measured[encoding.columns[discrete]] = False
        own = np.nonzero(gaps & measured)
        values[own] = rounded(values[own], decimals[own[1]])
        for at in discrete[np.asarray(gaps.any(axis=0))[encoding.columns[discrete]]]:
            cells = gaps[:, encoding.columns[at]], encoding.columns[at]
            values[cells] = Levels.of(self.schema, at).nearest(values[cells])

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


def filled(distribution: Distribution, rows: NewRows, hidden: Array, kind: Kind) -> Fills:
    """The rows with every unknown number, and the ``hidden`` ones, at what the model expects."""
    given, encoding, limits = rows.given(), distribution.encoding, rows.upper_limits
    given[:, hidden] = np.nan
    fills = Fills.around(rows.schema, given, rows.table)
    for block, known in rows.blocks(hidden, settled=fills.known):
        # The answer to a category's question is known if another cell of its row implies it.
        mean, variance = distribution.completed(known)
        own = np.nonzero(fills.gaps[block][:, encoding.columns])
        fills.guess(own[0] + block.start, own[1], mean[own], variance[own])
    fills.choose()
    fills.reconcile(only(limits, ~np.isin(limits.columns, hidden)), kind)
    return fills
