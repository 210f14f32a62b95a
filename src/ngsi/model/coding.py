"""Columns that are not plain data, as numbers: words to model, and covariates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.files.scratch import allocate, float_type, runs_of_rows
from ngsi.io.roles.aside import typed
from ngsi.io.roles.assignment import suspicion_note
from ngsi.io.table import Table, locate_columns
from ngsi.io.wording import counted, listed, quoted
from ngsi.io.words.numbered import in_numbered_order
from ngsi.io.words.scales import in_scale_order, true_answers
from ngsi.io.words.spelling import levels_of, places_in, spelled, spellings_of
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.columns.base import TYPES
from ngsi.matrix.columns.binary import BINARY
from ngsi.matrix.columns.category import CATEGORY
from ngsi.matrix.columns.continuous import CONTINUOUS
from ngsi.matrix.columns.ordinal import ORDINAL
from ngsi.matrix.prepare.encoding import Encoding
from ngsi.matrix.prepare.shared_steps import MIN_COLUMNS
from ngsi.model.logarithms import logarithm_notes
from ngsi.options import Options
from ngsi.saved import Saved

MOST_LEVELS, MOST_ASKED_LEVELS = 30, 200
FEWEST_ON_A_SCALE = 3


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
            return _as_numbers(column)[:, None]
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
    named += [at for at, kind in declared.items() if TYPES[kind].has_dummies or at in table.set_aside]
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
    outdated = [suspicion_note(table.all_columns[[at]]) for at in keys]
    table = replace(table, notes=[note for note in table.notes if note not in outdated])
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
    kinds |= {int(span[0]): coded.kind for coded, span in coding.spans(table) if not coded.has_dummies}
    return replace(table, notes=_notes(table, coding, fit)), coding, kinds


def _notes(table: Table, coding: Coding, fit: list[int]) -> list[str]:
    def names(positions: Iterable[int]) -> str:
        return listed(table.all_columns[list(positions)])

    notes = list(table.notes)
    if gaps := coding.count_gaps(table):
        notes = table.recounted(gaps, len(coding.words))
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
        notes += _unused_words(table, coding)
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
    return notes + logarithm_notes(table)


def _unused_words(table: Table, coding: Coding) -> list[str]:
    """Notes on the words that were taken for gaps, and on the answers that are off their scale."""
    as_gaps: dict[int, Array] = {}
    off_scale: dict[int, Array] = {}
    for coded in coding.words:
        column = column_of(table, at := coded.position)
        (codes, spellings), gaps = spellings_of(table.set_aside[at]), spellings_of(column)[0] < 0
        written = np.array(spellings, object)
        as_gaps[at] = written[codes[gaps & (codes >= 0)]]
        off_scale[at] = written[codes[~gaps & (places_in(coded.levels, column) < 0)]]

    def described(found: dict[int, Array]) -> tuple[str, int]:
        cells = [cell for own in found.values() for cell in own]
        names = table.all_columns[[at for at, own in found.items() if len(own)]]
        return f"{listed(dict.fromkeys(cells))} in {listed(names)}", len(cells)

    (words, n_gaps), (answers, n_off) = described(as_gaps), described(off_scale)
    notes = [f"Took {words} as missing: {counted(n_gaps, 'cell')}."] * bool(n_gaps)
    return notes + [
        f"Left {answers} out of the fit, as no point on the scale: {counted(n_off, 'cell')}, which impute "
        "keeps. To model that answer, give the column the type category."
    ] * bool(n_off)


def column_of(table: Table, position: int) -> pd.Series:
    return typed(table.set_aside[position], table)


def gaps_of(table: Table, position: int) -> Array:
    return spellings_of(column_of(table, position))[0] < 0


def _as_numbers(column: pd.Series) -> Array:
    if pd.api.types.is_datetime64_any_dtype(column):
        column = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
    return np.asarray(pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan))


def _is_fit(column: pd.Series) -> bool:
    """Whether it holds a few words, each used several times. Names, dates and remarks do not."""
    if pd.api.types.is_datetime64_any_dtype(column) or (
        pd.api.types.is_numeric_dtype(column) and column.dtype != bool
    ):
        return False
    if len(spellings_of(column.iloc[:2000])[1]) > 10 * MOST_LEVELS:
        return False
    return bool(2 <= len(levels_of(column)) <= min(MOST_LEVELS, (spellings_of(column)[0] >= 0).sum() / 3))


def _levels(table: Table, position: int, purpose: str) -> list[str]:
    levels = levels_of(column_of(table, position))
    if not 0 < len(levels) <= MOST_ASKED_LEVELS:
        raise InputError(
            f"Column {quoted(table.all_columns[position])} has {len(levels):,} different values, and "
            f"{purpose} may have from 1 to {MOST_ASKED_LEVELS}."
        )
    return levels


def _words(table: Table, position: int, declared: str | None) -> Coded:
    column, name = column_of(table, position), quoted(table.all_columns[position])
    levels = _levels(table, position, "a category")
    ordered = _scale(column, levels)
    kind = None if declared is None else TYPES[declared]
    if (kind and kind.has_dummies) or (
        declared is None and len(levels) > 2 and (ordered is None or pd.api.types.is_numeric_dtype(column))
    ):
        return Coded(position, CATEGORY.name, levels)
    if kind is ORDINAL and ordered is None and len(levels) > 2:
        raise InputError(
            f"The words of column {name} have no known order. Begin each with its number, as in "
            "'1 poor', or pass an ordered pandas Categorical."
        )
    if kind and kind is not ORDINAL and len(levels) > kind.most_levels:
        text = spelled(column)
        row = int((text == text.value_counts().index[-1]).to_numpy(bool, na_value=False).argmax())
        raise InputError(
            f"The value {quoted(column.iloc[row])} at row {quoted(table.row_labels[row])}, column "
            f"{name} contradicts the declared type {declared}."
        )
    levels = ordered or levels
    return Coded(position, declared or (BINARY if len(levels) <= 2 else ORDINAL).name, levels)


def _scale(column: pd.Series, levels: list[str]) -> list[str] | None:
    """The levels in order, without such as "Don't know" unless the column gives it a place between others."""
    answers = true_answers(levels)
    ordered = _in_order(column, levels)
    if len(answers) == len(levels) or len(answers) < FEWEST_ON_A_SCALE:
        return ordered
    if ordered is None:
        return _in_order(column, answers)
    places = [ordered.index(answer) for answer in answers]
    return ordered[min(places) : max(places) + 1]


def _in_order(column: pd.Series, levels: list[str]) -> list[str] | None:
    if isinstance(column.dtype, pd.ArrowDtype) and getattr(column.dtype.pyarrow_dtype, "ordered", False):
        column = column.array.__arrow_array__().to_pandas()
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        places = places_in(levels, column.cat.categories.to_series())
        return [levels[place] for place in dict.fromkeys(places[places >= 0])]
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        return sorted(levels, key=float)
    return in_numbered_order(levels) or in_scale_order(levels)


def _covariate(table: Table, position: int) -> Coded:
    column = column_of(table, position)
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        values = _as_numbers(column)
        if not np.isfinite(values).any() or np.isinf(values).any():
            raise InputError(
                f"The covariate {quoted(table.all_columns[position])} is empty or has an infinite value."
            )
        return Coded(
            position, CONTINUOUS.name, [], [float(np.nanmean(values))], float(np.nanstd(values)) or 1.0
        )
    coded = Coded(position, CATEGORY.name, _levels(table, position, "a covariate"))
    if len(coded.levels) > len(column) / 2:
        raise InputError(
            f"The covariate {quoted(table.all_columns[position])} has nearly a value for each row, "
            "which would leave nothing to explain."
        )
    return replace(coded, centre=np.nanmean(coded.numbers(column), axis=0).tolist())
