"""From a user's rows to the cells that a model knows, and back. It holds no rows."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.frames.attributes import with_remembered_limits
from ngsi.io.frames.convert import as_column, as_pandas, as_table
from ngsi.io.frames.from_pandas import from_frame
from ngsi.io.frames.own_types import OwnTypes
from ngsi.io.options import ReadOptions
from ngsi.io.table import Table, UpperLimits
from ngsi.io.wording import counted, listed, quoted
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.prepare.encoding import Encoding
from ngsi.matrix.prepare.outliers import OutlierScreen
from ngsi.matrix.prepare.screening import Places
from ngsi.matrix.series.season import waves
from ngsi.model.coding import Coded, Coding, column_of, gaps_of
from ngsi.model.distribution import Known
from ngsi.model.relations import Relations
from ngsi.model.timing import Timing
from ngsi.progress import stage, steps
from ngsi.saved import Saved


@dataclass(frozen=True)
class Schema(Saved, saved_as="schema"):
    blank: Table
    """The input without its rows, and without the names of the columns that play no part."""
    coding: Coding
    words: dict[int, pd.Series]
    """By position, each value of a modelled column of words, as the input wrote it."""
    wave_terms: Array
    """What the fit made of the periods' waves, and then a line of constants: (waves + 1, terms)."""
    encoding: Encoding
    screen: OutlierScreen | None
    floors: Array
    ceilings: Array
    """The least and the most that each of the modelled numbers can be."""
    decimals: Array
    """The decimals to which each was written; NaN if there were many."""
    limits: Array
    """The lowest detection limit of each, or infinity."""
    timing: Timing
    relations: Relations

    def __getstate__(self) -> dict[str, Any]:
        """The input's path only keeps a save from landing on it, and stays on this machine."""
        return self.state() | {"blank": replace(self.blank, paths=[])}

    @cached_property
    def spans(self) -> dict[int, Array]:
        """For each modelled column of the input, by position and in order, the numbers that stand for it."""
        found = {int(position): np.array([at]) for at, position in enumerate(self.blank.data_positions)}
        return dict(
            sorted((found | {coded.position: span for coded, span in self.coding.spans(self.blank)}).items())
        )

    @property
    def used(self) -> list[int]:
        return sorted({*self.spans, *(coded.position for coded in self.coding.covariates)})

    @cached_property
    def labels(self) -> pd.Index:
        """Of the modelled numbers: a category has one for each value."""
        return self.coding.labels(self.blank)

    def seasons(self, positions: Array) -> Array:
        """The last columns of the design, at these places in time."""
        return np.asarray(
            waves(self.encoding.periods.frequencies, positions) @ self.wave_terms[:-1] + self.wave_terms[-1]
        )

    def positions(self, names: Any, purpose: str, among: Mapping[int, Any] | list[int]) -> list[int]:
        known = {str(self.blank.all_columns[at]): at for at in among}
        for name in (name for name in names if str(name) not in known):
            raise InputError(
                f"The model has no column {quoted(name)} to {purpose}. It has {listed(known, 12)}."
            )
        return [known[str(name)] for name in names]

    @stage("Reading the rows")
    def read(self, rows: Any, *, expected: list[int] | None = None) -> NewRows:
        """A warning names the ``expected`` columns that are absent: by default, all that the model uses."""
        # A vector is one row, unless the model has but one column.
        column = as_column(rows) if len(self.used) == 1 else None
        table, places = self._matched(_as_rows(rows) if column is None else column)
        table = replace(table, is_vector=column is not None)
        numbers = {places[at] for at in self.blank.data_positions.tolist() if at in places}
        table = table.setting_aside([at for at in table.data_positions.tolist() if at not in numbers])
        if words := sorted(numbers & table.set_aside.keys()):
            raise InputError(
                f"{table.source}: the model needs numbers in {listed(table.all_columns[words])}."
            )
        table = table.with_gaps(ReadOptions(missing=self.blank.missing).missing_numbers)
        found = NewRows(self, replace(table, missing=[*table.missing, *self.blank.missing]), places)
        if absent := [at for at in (self.used if expected is None else expected) if at not in places]:
            _warn(self.lack_of(absent))
        for coded in (*self.coding.words, *self.coding.covariates):
            if coded.position in (self.used if expected is None else expected) and (
                unseen := found.unseen(coded)
            ):
                _warn(self.unseen_in(coded.position, listed(unseen)))
        return found

    def lack_of(self, positions: list[int]) -> str:
        return f"The rows lack {listed(self.blank.all_columns[positions])}, which the model takes as unknown."

    def unseen_in(self, position: int, words: str) -> str:
        name = quoted(self.blank.all_columns[position])
        return f"The model has not seen {words} in {name}, and takes it as unknown."

    def _matched(self, rows: Any) -> tuple[Table, dict[int, int]]:
        """The rows, and the position there of each of the model's columns that they have."""
        frame, kind = as_pandas(rows) or (rows, None)
        if not isinstance(frame, pd.DataFrame):
            table = frame if isinstance(frame, Table) else as_table(frame, missing=self._missing_words)
            return table, self.places(table.all_columns, table.has_header)
        if len(frame.columns) and not set(map(str, self.blank.all_columns[self.used])).isdisjoint(
            frame.index.names
        ):
            frame = frame.reset_index(allow_duplicates=True).set_axis(frame.index)
        places = self.places(frame.columns, not frame.columns.equals(pd.RangeIndex(frame.shape[1])))
        numbers = [places[at] for at in self.blank.data_positions.tolist() if at in places]
        options = ReadOptions(keep=frame.columns[numbers], missing=self._missing_words, allow_text_only=True)
        others = sorted(set(range(frame.shape[1])) - set(numbers))
        table = with_remembered_limits(
            from_frame(_readable(frame, numbers), options, source="the table", labels=others), frame
        )
        return replace(table, frame_kind=kind, own_types=OwnTypes.of_frame(frame, table)), places

    @property
    def _missing_words(self) -> tuple[str, ...]:
        return ReadOptions(missing=self.blank.missing).missing_words

    def places(self, columns: pd.Index, named: bool) -> dict[int, int]:
        """By name where both have names, and otherwise by position."""
        blank = self.blank
        if named and blank.has_header:
            there: dict[str, list[int]] = {}
            for at, name in enumerate(columns):
                there.setdefault(str(name), []).append(at)
            # Columns that share a name are matched in their order.
            places = {at: own.pop(0) for at in self.used if (own := there.get(str(blank.all_columns[at])))}
            if not places:
                raise InputError(
                    f"The rows have none of the model's columns, {listed(blank.all_columns[self.used])}. "
                    f"Theirs are {listed(columns)}."
                )
            return places
        for positions in (range(len(blank.all_columns)), self.used):
            if len(positions) == len(columns):
                return {position: at for at, position in enumerate(positions) if position in self.used}
        raise InputError(
            f"The rows have {counted(len(columns), 'column')}, but the model needs {len(self.used)}. Without "
            "names, columns are matched by position."
        )

    def columns(self, numbers: Array, positions: list[int], spreads: bool = False) -> dict[int, Any]:
        """Some of the input's columns, from the modelled numbers. Words get the likeliest, or a spread."""
        words = {coded.position: coded for coded in self.coding.words if not spreads}
        return {
            at: self.words[at].iloc[words[at].places(numbers[:, self.spans[at]])].reset_index(drop=True)
            if at in words
            else numbers[:, self.spans[at]].max(axis=1)
            for at in positions
        }


@dataclass(frozen=True)
class NewRows:
    schema: Schema
    table: Table
    """As given. Its numeric matrix has the model's numeric columns, as far as the rows have them."""
    places: dict[int, int]

    @cached_property
    def numeric(self) -> Array:
        """Which of the modelled numbers each column of the table's matrix is."""
        own = {self.places[at]: span[0] for at, span in self.schema.spans.items() if at in self.places}
        return np.array([own[at] for at in self.table.data_positions.tolist()], int)

    def _coded(self, coded: Coded) -> Array:
        if coded.position not in self.places:
            return np.full((self.table.shape[0], coded.width), np.nan)
        column = column_of(self.table, self.places[coded.position])
        # Booleans are read as numbers before they are known to be a category.
        if set(coded.levels) <= {"0", "1"} and pd.api.types.infer_dtype(column) == "boolean":
            column = column.astype("boolean").astype(float)
        found = coded.numbers(column)
        if coded.is_measured:
            return found
        # Among a few rows, a word that the model knows may pass for a gap or a number: NA, or 1.10.
        written = coded.numbers(self.table.set_aside[self.places[coded.position]])
        return np.where(np.isnan(written), found, written)

    @cached_property
    def _words(self) -> Array:
        return np.hstack([np.empty((self.table.shape[0], 0)), *map(self._coded, self.schema.coding.words)])

    @cached_property
    def covariates(self) -> Array:
        """As the fit coded them, with NaN for what is unknown."""
        parts = [(self._coded(coded) - coded.centre) / coded.scale for coded in self.schema.coding.covariates]
        return np.hstack([np.empty((self.table.shape[0], 0)), *parts])

    @cached_property
    def _design(self) -> Array:
        seasons = np.empty((self.table.shape[0], 0))
        if self.schema.wave_terms.shape[1]:
            seasons = self.schema.seasons(self.schema.timing.ticks(self.table))
        return np.hstack([self.covariates, seasons])

    def unseen(self, coded: Coded) -> list[Any]:
        if (at := self.places.get(coded.position)) is None:
            return []
        unknown = np.isnan(self._coded(coded)[:, 0]) & ~gaps_of(self.table, at)
        return list(pd.unique(self.table.set_aside[at][unknown].astype(str)))

    @property
    def is_empty(self) -> Array:
        """For each row, whether none of its modelled cells is known."""
        blocks = self.blocks(settle=False, outliers_as_gaps=False)
        return np.concatenate([np.isnan(known.cells).all(axis=1) for _, known in blocks])

    @property
    def upper_limits(self) -> UpperLimits:
        rows, columns, limits = self.table.upper_limits
        return UpperLimits(rows, self.numeric[columns], limits)

    def numbers(self, rows: slice = slice(None)) -> Array:
        """The modelled numbers in the input's units, with NaN for what is unknown."""
        return self.schema.encoding.known(self.given(rows))

    def given(self, rows: slice = slice(None)) -> Array:
        """The same with their sentinels."""
        words = self._words[rows]
        numbers, width = dense(self.table.values[rows]), self.schema.blank.shape[1]
        if np.array_equal(self.numeric, np.arange(width)):
            return np.hstack([numbers, words])
        found = np.hstack([np.full((len(words), width), np.nan), words])
        found[:, self.numeric] = numbers
        return found

    def blocks(
        self,
        hidden: Array | None = None,
        *,
        settled: Array | None = None,
        settle: bool = True,
        outliers_as_gaps: bool = True,
        however_far: bool = False,
    ) -> Iterator[tuple[slice, Known]]:
        """Without the ``hidden`` numbers. With ``settle``, the gaps that a derived column gives are known.

        ``settled`` stands for the numbers, where more of them have been worked out.
        """
        schema, (rows, columns, limits) = self.schema, self.upper_limits
        for block in steps(list(row_blocks(self.table, len(schema.floors)))):
            numbers, own = self.numbers(block), (rows >= block.start) & (rows < block.stop)
            bounds = np.full(numbers.shape, np.nan)
            bounds[rows[own] - block.start, columns[own]] = limits[own]
            if hidden is not None:
                numbers[:, hidden] = bounds[:, hidden] = np.nan
            if settled is not None:
                numbers = settled[block]
            elif settle:
                numbers = schema.relations.settled(numbers, schema.encoding.derived.columns)
            places = Places(self.table.row_labels[block], list(schema.labels))
            cells, below = schema.encoding.encode(numbers, bounds, places, however_far=however_far)
            if schema.screen is not None and outliers_as_gaps:
                cells = np.where(below, cells, schema.screen.masked(cells))
            yield block, Known(cells, self._design[block], below)

    def labelled(self, values: Array | pd.DataFrame, names: list[Any]) -> Any:
        """A table of the rows' own kind, with their labels."""
        if not self.table.is_frame:
            return np.asarray(values)
        frame = pd.DataFrame(values).set_axis(self.table.row_labels)
        return self.table.in_input_library(frame.set_axis(pd.Index(names, tupleize_cols=False), axis=1))

    def series(self, values: Array, name: str) -> Any:
        """A Series for rows that have an index, and otherwise an array."""
        has_index = self.table.is_frame and self.table.frame_kind is None
        return pd.Series(values, self.table.row_labels, name=name) if has_index else values


def _as_rows(rows: Any) -> Any:
    """One row may come as a dict, a Series or a vector."""
    if isinstance(rows, str | os.PathLike):
        raise InputError(f"expected rows, not the text {quoted(rows)}. Read a file with ngsi.read_table")
    if isinstance(rows, Mapping):
        return pd.DataFrame(dict(rows), [0] if all(map(pd.api.types.is_scalar, rows.values())) else None)
    if isinstance(rows, pd.Series):
        return rows.to_frame().T.infer_objects()
    if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
        return pd.DataFrame(list(rows))
    if isinstance(rows, list | tuple) and rows and all(map(pd.api.types.is_scalar, rows)):
        return [rows]
    return rows[None] if isinstance(rows, np.ndarray) and rows.ndim == 1 else rows


def _readable(frame: pd.DataFrame, numbers: list[int]) -> pd.DataFrame:
    """A few rows may give a column of numbers any type: one that is empty, above all."""
    frame = frame.copy(deep=False)
    for at in numbers:
        if frame.dtypes.iloc[at].kind not in "biuf":
            column = frame.iloc[:, at]
            frame.isetitem(at, column.astype(object) if column.notna().any() else np.full(len(frame), np.nan))
    return frame


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=4)
