"""Cells as a file or a command line writes them, read as a model knows their columns.

Each cell is read by itself, so the answer does not depend on which other rows come with it.
"""

from __future__ import annotations

import math
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.cells.irregular import IrregularCells
from ngsi.io.cells.numbers import NumberReader, without_formula_guard
from ngsi.io.options import ReadOptions
from ngsi.io.pieces import Piece
from ngsi.io.table import Table, UpperLimits, locate_columns
from ngsi.io.times.dates import date_readings
from ngsi.io.wording import listed, quoted
from ngsi.io.words.gaps import gap_words
from ngsi.io.words.spelling import places_in, spelled
from ngsi.io.writers.copy import Column
from ngsi.matrix.algebra.arrays import Array
from ngsi.model.coding import Coded
from ngsi.model.schema import Schema

MOST_UNSEEN = 6


class PieceReader:
    """Gives each piece of a file the model's own columns, and gathers what the model could not use."""

    def __init__(
        self, schema: Schema, options: ReadOptions, dropped: Collection[str], in_order: bool = False
    ) -> None:
        self.schema, self.dropped = schema, dropped
        self._timed = schema.blank.has_header and (in_order or schema.wave_terms.shape[1] > 0)
        names = [str(name).strip() for name in schema.blank.all_columns[schema.used]]
        self.options = replace(
            options,
            missing=[*options.missing_spellings, *schema.blank.missing],
            known_names=tuple(names) if schema.blank.has_header else (),
        )
        self._coded = {own.position: own for own in (*schema.coding.words, *schema.coding.covariates)}
        self._places: dict[int, int] | None = None
        self._absent: list[int] = []
        self._unseen: dict[int, dict[str, None]] = defaultdict(dict)
        self._unlimited: set[int] = set()

    def table(self, piece: Piece) -> Table:
        """The piece as the model's input was, with NaN for all that is unknown."""
        blank, count = self.schema.blank, piece.copy.n_rows
        self._places = self._matched(piece) if self._places is None else self._places
        columns = {position: piece.copy.columns[at] for position, at in self._places.items()}
        reader = NumberReader(piece.copy.decimal, self.options.missing_words)
        values, limits = np.full((count, blank.shape[1]), np.nan), []
        for at, position in enumerate(blank.data_positions.tolist()):
            if position in columns:
                values[:, at], own = _numbers(columns[position], reader, piece, self.schema.limits[at])
                limits += [(row, at, limit) for row, limit in own.items() if math.isfinite(limit)]
                self._unlimited.update([position] if math.inf in own.values() else [])
        aside = dict.fromkeys(blank.set_aside, pd.Series(np.full(count, np.nan)))
        for position in columns.keys() & self._coded.keys():
            aside[position] = self._words(self._coded[position], columns[position], reader, piece)
        times = self._times(piece)
        aside |= {len(blank.all_columns) + at: _as_text(column) for at, column in enumerate(times)}
        names = pd.Index([*blank.all_columns, *(column.name for column in times)], tupleize_cols=False)
        table = replace(
            blank,
            input_columns=names,
            values=values,
            row_labels=pd.RangeIndex(count),
            set_aside=aside,
            source=piece.source,
            is_frame=True,
            frame_kind=None,
            missing=self.options.missing_spellings,
            upper_limits=UpperLimits.of(*zip(*sorted(limits), strict=True)),
        )
        return table.with_gaps(self.options.missing_numbers)

    def doubts(self, unneeded: Collection[int]) -> list[str]:
        """On the pieces so far. The columns at the ``unneeded`` positions may well be absent."""
        names, found = self.schema.blank.all_columns, []
        if absent := [at for at in self._absent if at not in unneeded]:
            found.append(self.schema.lack_of(absent))
        for at, words in sorted(self._unseen.items()):
            shown = listed(list(words)[:MOST_UNSEEN], MOST_UNSEEN) + " and more" * (len(words) > MOST_UNSEEN)
            found.append(self.schema.unseen_in(at, shown))
        if self._unlimited:
            found.append(
                f"The model knows no detection limit for {listed(names[sorted(self._unlimited)])}, so a mark "
                "such as ND is unknown there. Write the limit, as in <0.5."
            )
        return found

    def _matched(self, piece: Piece) -> dict[int, int]:
        schema, copy = self.schema, piece.copy
        names = pd.Index([column.name for column in copy.columns])
        dropped = locate_columns(names, self.dropped, piece.source, "drop")
        if copy.header and schema.blank.has_header:
            own = list(map(str, schema.blank.all_columns[schema.used]))
            # Exports change the case of names, and a file's lose the blanks around them.
            absent = {name.strip().casefold(): name for name in set(own).difference(names)}
            respelled = {
                name: absent.get(name.strip().casefold(), name) for name in set(names).difference(own)
            }
            places = schema.places(pd.Index([respelled.get(name, name) for name in names]), named=True)
        else:
            kept = [at for at, column in enumerate(copy.columns) if not _is_margin(column, copy.header)]
            if len(kept) not in (len(schema.used), len(schema.blank.all_columns)) and (
                copy.n_labels or copy.columns[kept[0]].numbers is None
            ):
                kept = kept[max(copy.n_labels, 1) :]
            places = {position: kept[at] for position, at in schema.places(names[kept], named=False).items()}
        self._absent = [position for position in schema.used if position not in places]
        return {position: at for position, at in places.items() if at not in dropped}

    def _times(self, piece: Piece) -> list[Column]:
        """The columns of the time and the unit, where those count. An index was written first."""
        timing, columns = self.schema.timing, piece.copy.columns
        if not self._timed:
            return []
        own = [column for column in columns if column.name in {*timing.columns, *map(str, timing.unit)}]
        if len(timing.time) and not timing.columns:
            own = [columns[0], *own]
        used = {str(name) for name in self.schema.blank.all_columns[self.schema.used]}
        return [column for column in own if column.name not in {*used, *self.dropped}]

    def _words(self, coded: Coded, column: Column, reader: NumberReader, piece: Piece) -> pd.Series:
        if coded.is_measured:
            return _covariate(column, reader, piece)
        codes, distinct = pd.factorize(pd.Series(column.cells.astype(object), dtype=object))
        places = places_among(coded.levels, pd.Series(distinct, dtype=object), reader)
        others = spelled(pd.Series(distinct[places < 0], dtype=object)).dropna().tolist()
        named = self.options.missing_spellings
        for word in (word for word in others if not gap_words([word], named)):
            if len(self._unseen[coded.position]) <= MOST_UNSEEN:
                self._unseen[coded.position][word] = None
        return pd.Series(pd.Categorical.from_codes(np.append(places, -1)[codes], coded.levels))


def _as_text(column: Column) -> pd.Series:
    return spelled(pd.Series(column.cells.astype(object), dtype=object))


def _is_margin(column: Column, header: list[list[Any]]) -> bool:
    """Such as a separator at the end of each line makes."""
    is_empty = column.is_spelled and not any(map(str.strip, column.cells))
    return is_empty and (not column.name if header else column.numbers is None)


def places_among(levels: list[str], cells: pd.Series, reader: NumberReader) -> Array:
    """Each cell's place among the levels, or -1: as it is written, or else as the number or date it is."""

    def as_number(cell: Any) -> Any:
        number = reader.read_plain(str(cell))
        return _with_other_mark(reader).read_plain(str(cell)) if number is None else number

    def as_date(cell: Any) -> Any:
        readings = date_readings(pd.Series([str(cell)]))
        return next((own[0] for own in readings if str(own[0]).casefold() in levels), None)

    places = np.full(len(cells), -1)
    readings: list[Callable[[Any], Any]] = [
        lambda cell: without_formula_guard(cell) if isinstance(cell, str) else cell,
        as_number,
        lambda cell: {0: False, 1: True}.get(as_number(cell)),
        *([as_date] if date_readings(pd.Series(levels)) else []),
    ]
    for reading in readings:
        left = pd.Series([reading(cell) for cell in cells[places < 0]], dtype=object)
        places[places < 0] = places_in(levels, left)
    return places


def _numbers(
    column: Column, reader: NumberReader, piece: Piece, limit: float = math.inf
) -> tuple[Array, dict[int, float]]:
    """The numbers, and by row the limits that some gaps lie below. "ND" gets ``limit``."""
    numbers, limits = np.full(len(column.cells), np.nan), {}
    if column.numbers is not None or column.cells.dtype.kind in "biuf":
        numbers[:] = column.cells if column.numbers is None else column.numbers
    if column.cells.dtype.kind not in "biuf":
        rows, irregular = np.flatnonzero(np.isnan(numbers)), IrregularCells(reader)
        cells = ["" if cell is None else _in_marks(cell, reader) for cell in column.cells[rows].tolist()]
        numbers[rows] = irregular.read_column(pd.Series(cells, dtype=object), 0, 0) if cells else []
        if irregular.n_words[0]:
            word, row = irregular.first_word(0)
            is_number = _with_other_mark(reader).is_number(word)
            advice = "see --decimal" if is_number else f"call it missing with --missing {shlex.quote(word)}"
            raise InputError(
                f"{piece.place(rows[row])}, column {quoted(column.name)} holds {quoted(word)}, where the "
                f"model needs a number. Correct it, or {advice}"
            )
        limits = {int(rows[row]): own for row, own in irregular.limits_in(0, limit).items()}
    if np.isinf(numbers).any():
        raise InputError(
            f"{piece.place(int(np.isinf(numbers).argmax()))}, column {quoted(column.name)} is infinite. "
            "Replace infinities with numbers, or leave those cells empty"
        )
    return numbers, limits


def _with_other_mark(reader: NumberReader) -> NumberReader:
    return NumberReader("," if reader.decimal == "." else ".")


def _in_marks(cell: Any, reader: NumberReader) -> str:
    return cell if isinstance(cell, str) else str(cell).replace(".", reader.decimal)


def _covariate(column: Column, reader: NumberReader, piece: Piece) -> pd.Series:
    """Numbers, or else dates."""
    try:
        return pd.Series(_numbers(column, reader, piece)[0])
    except InputError:
        cells = _as_text(column)
        readings = date_readings(cells.mask(cells.isin(gap_words(cells.dropna().unique(), ()))))
        if len(readings) > 1:
            raise InputError(
                f"{piece.source}: day and month cannot be told apart in {quoted(column.name)}. Write the "
                "dates as 2024-01-31"
            ) from None
        if not readings:
            raise
    return readings[0]


def given_values(schema: Schema, texts: Iterable[str]) -> dict[Hashable, Any]:
    """From texts such as ``age=70``. A name may hold ``=``, and so may a word."""
    names = {str(name): at for at in schema.used for name in [schema.blank.all_columns[at]]}
    coded = {own.position: own for own in (*schema.coding.words, *schema.coding.covariates)}
    given: dict[Hashable, Any] = {}
    for text in texts:
        starts = [
            own for at, sign in enumerate(text) if sign == "=" for own in (text[:at], text[:at].strip())
        ]
        name = next((own for own in reversed(starts) if own in names), starts[1] if starts else None)
        if name is None:
            raise InputError(f"cannot read --given {text}. Write COLUMN=VALUE, as in --given age=70")
        (position,) = schema.positions([name], "be given", schema.used)
        if name in given:
            raise InputError(f"--given names {quoted(name)} twice")
        value = text[text.index("=", text.index(name) + len(name)) + 1 :].strip()
        given[name] = _given_value(name, value, coded.get(position))
    return given


def _given_value(name: str, text: str, coded: Coded | None) -> Any:
    point, comma = NumberReader("."), NumberReader(",")
    if coded is not None and not coded.is_measured:
        if (place := places_among(coded.levels, pd.Series([text]), point)[0]) < 0:
            raise InputError(
                f"The model has not seen {quoted(text)} in {quoted(name)}. It has {listed(coded.levels, 12)}"
            )
        return coded.levels[place]
    numbers = [own for own in (point.read_plain(text), comma.read_plain(text)) if own is not None]
    if len(set(numbers)) > 1 and "," in text:
        raise InputError(
            f"--given {name}={text} could be {numbers[0]:.12g} or {numbers[1]:.12g}. Write one of those"
        )
    if numbers and math.isfinite(numbers[0]):
        return numbers[0]
    if coded is not None and len(dates := date_readings(pd.Series([text]))) == 1:
        return dates[0][0]
    raise InputError(f"--given needs a number for {quoted(name)}, not {quoted(text)}")
