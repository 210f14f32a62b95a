"""Columns that are not plain data, as numbers: words to model, and covariates."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.files.scratch import allocate, float_type, runs_of_rows
from ngsi.io.roles.aside import typed
from ngsi.io.table import Table, locate_columns
from ngsi.io.wording import listed, quoted
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.prepare.steps import MIN_COLUMNS
from ngsi.options import Options
from ngsi.record.worded_scales import in_scale_order

MOST_LEVELS, MOST_ASKED_LEVELS = 30, 200
_LEADING_NUMBER = re.compile(r"\(?(-?\d+(?:\.\d+)?)(?![\d.,/]?\d)")


@dataclass
class Coded:
    """One set-aside column and how it becomes numbers."""

    position: int
    kind: str
    """Binary, ordinal or category; for a covariate, category or continuous."""
    levels: list[str]
    """Its values in order, as ``_spelled`` gives them."""
    centre: list[float] = field(default_factory=list)
    scale: float = 1.0

    @property
    def width(self) -> int:
        return len(self.levels) if self.kind == "category" else 1

    def numbers(self, column: pd.Series) -> Array:
        """A column for a scale, and dummies for a category. An unknown word is a gap."""
        if self.kind == "continuous":
            return _as_numbers(column)[:, None]
        places = pd.Index(self.levels).get_indexer(_spelled(column))
        found = places[:, None] == np.arange(self.width) if self.kind == "category" else places[:, None]
        return np.where(places[:, None] >= 0, found, np.nan)

    def words(self, column: pd.Series, numbers: Array, where: Array | bool = True) -> pd.Series:
        """The column with the likeliest value in some rows, written as the column writes it."""
        where = where & ~np.isnan(numbers).all(axis=1)
        source = np.arange(len(column))
        source[where] = self._examples(column, numbers[where])
        return column.iloc[source].reset_index(drop=True)

    def spelled_as(self, column: pd.Series, numbers: Array) -> pd.Series:
        """The likeliest value for each line of numbers, written as the column writes it."""
        return column.iloc[self._examples(column, numbers)].reset_index(drop=True)

    def _examples(self, column: pd.Series, numbers: Array) -> Array:
        chosen = np.nan_to_num(numbers, nan=-1)
        places = chosen.argmax(axis=1) if self.kind == "category" else np.rint(chosen[:, 0]).astype(int)
        spelled = _spelled(column).to_numpy(object, na_value=None)
        examples = np.array([np.flatnonzero(spelled == level)[0] for level in self.levels])
        return examples[places.clip(0, len(examples) - 1)]


@dataclass
class Coding:
    words: list[Coded] = field(default_factory=list)
    covariates: list[Coded] = field(default_factory=list)

    def spans(self, table: Table) -> Iterator[tuple[Coded, Array]]:
        """Each modelled word column with its columns in ``modelled``."""
        start = table.shape[1]
        for coded in self.words:
            yield coded, start + np.arange(coded.width)
            start += coded.width

    def modelled(self, table: Table) -> Table:
        """The numeric matrix, followed by the numbers that stand for words."""
        if not self.words:
            return table
        labels = list(table.column_labels)
        for coded in self.words:
            name = table.all_columns[coded.position]
            labels += [f"{name}={level}" for level in coded.levels] if coded.kind == "category" else [name]
        extra = [coded.numbers(column_of(table, coded.position)) for coded in self.words]
        shape = table.shape[0], len(labels)
        values = allocate(shape, float_type(shape, table.values.dtype))
        for rows in runs_of_rows(shape):
            values[rows] = np.hstack([dense(table.values[rows]), *(own[rows] for own in extra)])
        return Table(
            values,
            table.row_labels,
            pd.Index(labels, tupleize_cols=False),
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
        aside = {
            coded.position: coded.words(table.set_aside[coded.position], values[:, span])
            for coded, span in self.spans(table)
        }
        return replace(table, set_aside=table.set_aside | aside).like_input(values[:, : table.shape[1]])

    def filled(self, table: Table, values: Array) -> Any:
        """The input in its own types, with its gaps filled from values of the ``modelled`` columns."""
        words = {
            coded.position: coded.words(
                table.set_aside[coded.position], values[:, span], gaps_of(table, coded.position)
            )
            for coded, span in self.spans(table)
        }
        return table.filled(values[:, : table.shape[1]], words)

    def spreads_like_input(self, table: Table, spreads: Array) -> Any:
        """Words get numbers: steps of their scale, or for a category the largest of its dummies'."""
        aside = {coded.position: pd.Series(spreads[:, span].max(axis=1)) for coded, span in self.spans(table)}
        return replace(table, set_aside=table.set_aside | aside).like_input(spreads[:, : table.shape[1]])


def plan(table: Table, options: Options, keys: Sequence[int] = ()) -> tuple[Table, Coding, dict[int, str]]:
    """The table with every coded column set aside, the coding, and the declared types by modelled column.

    ``keys`` are the columns of the time and the unit, which are never modelled.
    """

    def located(names: Any, purpose: str) -> list[int]:
        return list(dict.fromkeys(locate_columns(table.all_columns, names, table.source, purpose)))

    declared = {}
    if isinstance(options.types, dict):
        declared = {
            at: kind
            for name, kind in options.types.items()
            for at in located([name], "give a type")
            if kind != "auto"
        }
    elif options.types != "auto":
        declared = dict.fromkeys(table.data_positions.tolist(), options.types)
    covariates = located(options.covariates, "use as a covariate")
    named = [] if options.categories is True else located(options.categories, "model as a category")
    named += [at for at, kind in declared.items() if kind == "category" or at in table.set_aside]
    dropped = table.dropped_positions
    if isinstance(options.types, str):
        named = [at for at in named if at not in covariates and at not in keys]
    if clash := sorted(set(named) & {*keys}):
        raise InputError(
            f"{listed(table.all_columns[clash])} cannot be modelled and also be the time or the unit."
        )
    if clash := sorted(set(named) & {*covariates, *dropped}):
        raise InputError(
            f"{listed(table.all_columns[clash])} cannot be modelled and also be dropped or be a covariate."
        )
    table = table.setting_aside([*covariates, *named, *keys])
    fit = [
        at
        for at in sorted(table.set_aside)
        if at not in {*covariates, *dropped, *named, *keys} and _is_fit(column_of(table, at))
    ]
    if options.categories is True or table.shape[1] + len(named) < MIN_COLUMNS:
        named, fit = named + fit, []
    coding = Coding(
        [_words(table, at, declared.get(at)) for at in sorted(set(named))],
        [_covariate(table, at) for at in covariates],
    )
    kinds = {
        column: declared[at] for column, at in enumerate(table.data_positions.tolist()) if at in declared
    }
    kinds |= {int(span[0]): coded.kind for coded, span in coding.spans(table) if coded.kind != "category"}
    return replace(table, notes=_notes(table, coding, fit)), coding, kinds


def _notes(table: Table, coding: Coding, fit: list[int]) -> list[str]:
    def names(positions: Iterable[int]) -> str:
        return listed(table.all_columns[list(positions)])

    notes = list(table.notes)
    if coding.words or coding.covariates:
        # The reader's note would name them as unused.
        used = {coded.position for coded in (*coding.words, *coding.covariates)}
        notes = [
            note
            for note in notes
            if not (
                note.startswith("Set aside") and any(quoted(table.all_columns[at]) in note for at in used)
            )
        ]
        if len(notes) < len(table.notes) and (rest := sorted(table.set_aside.keys() - used)):
            notes.append(f"Set aside: {names(rest)}.")
    if coding.words:
        notes.append(f"Modelled the values of {names(coded.position for coded in coding.words)} as words.")
    if coding.covariates:
        notes.append(
            f"Fitted the effects of {names(coded.position for coded in coding.covariates)}, and kept "
            "them out of the structure."
        )
    if fit:
        notes.append(
            f"{names(fit)} could be modelled too: pass categories=True (--categories all), or name "
            "the columns."
        )
    return notes


def column_of(table: Table, position: int) -> pd.Series:
    return typed(table.set_aside[position], table)


def gaps_of(table: Table, position: int) -> Array:
    return _spelled(column_of(table, position)).isna().to_numpy()


def _spelled(column: pd.Series) -> pd.Series:
    """Case, spacing and the way that accents are stored make no difference, and 2.0 is 2."""

    def spell(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:.15g}"
        return " ".join(unicodedata.normalize("NFC", str(cell)).casefold().split())

    text = column.astype(object).map(spell, na_action="ignore")
    return text.where(column.notna() & (text != ""))


def _as_numbers(column: pd.Series) -> Array:
    if pd.api.types.is_datetime64_any_dtype(column):
        column = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _is_fit(column: pd.Series) -> bool:
    """Whether it holds a few words, each used several times. Names, dates and remarks do not."""
    if pd.api.types.is_datetime64_any_dtype(column) or (
        pd.api.types.is_numeric_dtype(column) and column.dtype != bool
    ):
        return False
    if column.iloc[:2000].astype(str).nunique() > 10 * MOST_LEVELS:
        return False
    text = _spelled(column)
    return bool(2 <= text.nunique() <= min(MOST_LEVELS, text.count() / 3))


def _levels(table: Table, position: int, purpose: str) -> list[str]:
    levels = sorted(_spelled(column_of(table, position)).dropna().unique())
    if not 0 < len(levels) <= MOST_ASKED_LEVELS:
        raise InputError(
            f"Column {quoted(table.all_columns[position])} has {len(levels):,} different values, and "
            f"{purpose} may have from 1 to {MOST_ASKED_LEVELS}."
        )
    return levels


def _words(table: Table, position: int, declared: str | None) -> Coded:
    column, name = column_of(table, position), quoted(table.all_columns[position])
    levels = _levels(table, position, "a category")
    ordered = _in_order(column, levels)
    if declared == "category" or (
        declared is None and len(levels) > 2 and (ordered is None or pd.api.types.is_numeric_dtype(column))
    ):
        return Coded(position, "category", levels)
    if declared == "ordinal" and ordered is None and len(levels) > 2:
        raise InputError(
            f"The words of column {name} have no known order. Begin each with its number, as in "
            "'1 poor', or pass an ordered pandas Categorical."
        )
    if declared not in (None, "ordinal") and not (declared == "binary" and len(levels) <= 2):
        text = _spelled(column)
        row = int((text == text.value_counts().index[-1]).to_numpy(bool, na_value=False).argmax())
        raise InputError(
            f"The value {quoted(column.iloc[row])} at row {quoted(table.row_labels[row])}, column "
            f"{name} contradicts the declared type {declared}."
        )
    return Coded(position, declared or ("binary" if len(levels) <= 2 else "ordinal"), ordered or levels)


def _in_order(column: pd.Series, levels: list[str]) -> list[str] | None:
    if isinstance(column.dtype, pd.ArrowDtype) and getattr(column.dtype.pyarrow_dtype, "ordered", False):
        column = column.array.__arrow_array__().to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return [
            level for level in dict.fromkeys(_spelled(column.cat.categories.to_series())) if level in levels
        ]
    numbers = {level: float(found[1]) for level in levels if (found := _LEADING_NUMBER.match(level))}
    return (
        sorted(numbers, key=numbers.__getitem__)
        if len(set(numbers.values())) == len(levels)
        else in_scale_order(levels)
    )


def _covariate(table: Table, position: int) -> Coded:
    column = column_of(table, position)
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        values = _as_numbers(column)
        if not np.isfinite(values).any() or np.isinf(values).any():
            raise InputError(
                f"The covariate {quoted(table.all_columns[position])} is empty or has an infinite value."
            )
        return Coded(position, "continuous", [], [float(np.nanmean(values))], float(np.nanstd(values)) or 1.0)
    coded = Coded(position, "category", _levels(table, position, "a covariate"))
    if len(coded.levels) > len(column) / 2:
        raise InputError(
            f"The covariate {quoted(table.all_columns[position])} has nearly a value for each row, "
            "which would leave nothing to explain."
        )
    return replace(coded, centre=np.nanmean(coded.numbers(column), axis=0).tolist())
