"""Columns that are not plain data, as numbers: words to model, and covariates."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ngsi.io.files.scratch import allocate, float_type, runs_of_rows
from ngsi.io.roles.aside import typed
from ngsi.io.table import Table
from ngsi.io.words.spelling import places_in, spellings_of
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.columns.base import TYPES
from ngsi.matrix.columns.category import CATEGORY
from ngsi.matrix.prepare.encoding import Encoding
from ngsi.saved import Saved


@dataclass
class Coded(Saved, saved_as="coded column"):
    """One set-aside column and how it becomes numbers."""

    position: int
    kind: str
    """Binary, ordinal or category; for a covariate, category or continuous."""
    levels: list[str]
    """Its values in order, as ``levels_of`` gives them. An answer that is off its scale is not among them."""
    centre: list[float] = field(default_factory=list)
    scale: float = 1.0

    @property
    def has_dummies(self) -> bool:
        return TYPES[self.kind].has_dummies

    @property
    def is_measured(self) -> bool:
        return TYPES[self.kind].is_measured

    @property
    def width(self) -> int:
        return len(self.levels) if self.has_dummies else 1

    def numbers(self, column: pd.Series) -> Array:
        """A column for a scale, and dummies for a category. An unknown word is a gap."""
        if self.is_measured:
            return as_numbers(column)[:, None]
        places = places_in(self.levels, column)
        found = places[:, None] == np.arange(self.width) if self.has_dummies else places[:, None]
        return np.where(places[:, None] >= 0, found, np.nan)

    def examples(self, table: Table) -> pd.Series:
        """Each of its values, written as the column writes it."""
        # A new Series, since a part of the column would bring its frame's attrs along.
        found = pd.Series(table.set_aside[self.position].array.take(self._example_rows(table)))
        return found.cat.remove_unused_categories() if isinstance(found.dtype, pd.CategoricalDtype) else found

    def places(self, numbers: Array) -> Array:
        """The likeliest of its values for each line of numbers."""
        chosen = np.nan_to_num(numbers, nan=-1)
        places = chosen.argmax(axis=1) if self.has_dummies else np.rint(chosen[:, 0]).astype(int)
        return np.asarray(places.clip(0, len(self.levels) - 1))

    def words(self, table: Table, numbers: Array, where: Array | bool = True) -> pd.Series:
        """The column with the likeliest value in some rows."""
        rows = np.flatnonzero(where & ~np.isnan(numbers).all(axis=1))
        source = np.arange(table.shape[0])
        source[rows] = self._example_rows(table)[self.places(numbers[rows])]
        return table.set_aside[self.position].iloc[source].reset_index(drop=True)

    def _example_rows(self, table: Table) -> Array:
        """For each value, a row that has it in its commonest spelling."""
        column = column_of(table, self.position)
        spellings = pd.factorize(column.astype(str))[0] + 1
        uses, own = np.bincount(spellings)[spellings], places_in(self.levels, column)
        return np.array([np.argmax(uses * (own == place)) for place in range(len(self.levels))])


@dataclass
class Coding(Saved, saved_as="coding"):
    words: list[Coded] = field(default_factory=list)
    covariates: list[Coded] = field(default_factory=list)

    def spans(self, table: Table) -> Iterator[tuple[Coded, Array]]:
        """Each modelled word column with its columns in ``modelled``."""
        start = table.shape[1]
        for coded in self.words:
            yield coded, start + np.arange(coded.width)
            start += coded.width

    def count_gaps(self, table: Table) -> int:
        """In the modelled words."""
        return sum(int(gaps_of(table, coded.position).sum()) for coded in self.words)

    def labels(self, table: Table) -> pd.Index:
        """Of the columns of ``modelled``."""
        labels = list(table.column_labels)
        for coded in self.words:
            name = table.all_columns[coded.position]
            labels += [f"{name}={level}" for level in coded.levels] if coded.has_dummies else [name]
        return pd.Index(labels, tupleize_cols=False) if self.words else table.column_labels

    def types(self, table: Table, encoding: Encoding) -> pd.Series:
        """The type of each modelled column of the input."""
        kinds = {int(column): encoding.types[at].name for at, column in enumerate(encoding.columns)}
        kinds |= {at: CATEGORY.name for choice in encoding.choices for at in choice.columns}
        found = {int(position): kinds[at] for at, position in enumerate(table.data_positions) if at in kinds}
        found |= {coded.position: coded.kind for coded, span in self.spans(table) if kinds.keys() & set(span)}
        return pd.Series(
            [found[at] for at in sorted(found)], table.all_columns[sorted(found)], dtype=object, name="type"
        )

    def modelled(self, table: Table) -> Table:
        """The numeric matrix, followed by the numbers that stand for words."""
        if not self.words:
            return table
        labels = self.labels(table)
        extra = [coded.numbers(column_of(table, coded.position)) for coded in self.words]
        shape = table.shape[0], len(labels)
        values = allocate(shape, float_type(shape, table.values.dtype))
        for rows in runs_of_rows(shape):
            values[rows] = np.hstack([dense(table.values[rows]), *(own[rows] for own in extra)])
        return Table(
            values,
            table.row_labels,
            labels,
            source=table.source,
            is_frame=True,
            upper_limits=table.upper_limits,
        )

    def design(self, column_at: Callable[[int], pd.Series]) -> Array | None:
        """The covariates, centred. A gap counts as the average."""
        parts = [
            (coded.numbers(column_at(coded.position)) - coded.centre) / coded.scale
            for coded in self.covariates
        ]
        return np.nan_to_num(np.hstack(parts)) if parts else None

    def like_input(self, table: Table, values: Array) -> Any:
        """Values of the ``modelled`` columns in the input's form, with the likeliest words."""
        aside = {coded.position: coded.words(table, values[:, span]) for coded, span in self.spans(table)}
        return replace(table, set_aside=table.set_aside | aside).like_input(values[:, : table.shape[1]])

    def filled(self, table: Table, values: Array) -> Any:
        """The input in its own types, with its gaps filled from values of the ``modelled`` columns."""
        words = {
            coded.position: coded.words(table, values[:, span], gaps_of(table, coded.position))
            for coded, span in self.spans(table)
        }
        return table.filled(values[:, : table.shape[1]], words)

    def spreads_like_input(self, table: Table, spreads: Array) -> Any:
        """Words get numbers: steps of their scale, or for a category the largest of its dummies'."""
        aside = {coded.position: pd.Series(spreads[:, span].max(axis=1)) for coded, span in self.spans(table)}
        return replace(table, set_aside=table.set_aside | aside).like_input(spreads[:, : table.shape[1]])


def column_of(table: Table, position: int) -> pd.Series:
    return typed(table.set_aside[position], table)


def gaps_of(table: Table, position: int) -> Array:
    return spellings_of(column_of(table, position))[0] < 0


def as_numbers(column: pd.Series) -> Array:
    if pd.api.types.is_datetime64_any_dtype(column):
        column = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
    return np.asarray(pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan))
