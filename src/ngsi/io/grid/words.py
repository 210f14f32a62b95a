"""Decide which columns of a grid are text, and refuse a word or an infinity among numbers."""

import shlex
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells.irregular import MOST_WORDS
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.grid.body import Body
from ngsi.io.grid.layout import Layout
from ngsi.io.grid.records import SAMPLE_ROWS, Grid
from ngsi.io.options import ReadOptions, has_few_levels
from ngsi.io.wording import counted, quoted


def find_text_columns(
    body: Body, grid: Grid, layout: Layout, labels: pd.Index, unparsed: Collection[int], options: ReadOptions
) -> tuple[set[int], set[int], list[str]]:
    """The columns with no more numbers than words, those with words among numbers if allowed, and notes.

    The `unparsed` columns looked like text at the top, and may yet be mostly numbers further down.
    """
    irregular, first = body.irregular, layout.first_column
    for column, cells in body.spelled(unparsed).items():
        _parse(body, column, cells)
    n_words = +irregular.n_words
    n_numbers = {
        at: int(np.count_nonzero(~np.isnan(body.numbers.get(at, []))))
        for at in {*n_words, *irregular.n_flagged}
    }
    text = {column for column, words in n_words.items() if words >= n_numbers[column]}
    # Numbers with the other decimal mark are not text, unless they lead the row, as section numbers do.
    misread = {at for at in text - {first} if _has_other_mark(irregular.first_word(at)[0], grid)}
    faulty = (n_words.keys() - text) | misread
    if refused := {
        at for at in faulty if not options.allows_words_among(body.numbers.get(at, np.empty(0)), labels[at])
    }:
        raise _word_among_numbers(body, grid, layout, labels, refused, text)
    notes = [
        f"Column {quoted(labels[at])} is text: beside {counted(n_numbers[at], 'number')} it has "
        f"{counted(n_words[at], 'word')}, such as {quoted(irregular.first_word(at)[0])}. If a word means "
        "missing, name it with --missing."
        for at in sorted(faulty | (text - {first}))
        if 5 * n_numbers[at] > n_words[at]
    ]
    return text | faulty | irregular.columns_with_units(n_numbers), faulty, notes[:3]


def _parse(body: Body, column: int, cells: pd.Series) -> None:
    irregular, step = body.irregular, max(1, len(cells) // SAMPLE_ROWS)
    readings = list(map(irregular.reader.read, cells[::step]))
    # A column in which words abound, and no number is seen from top to bottom, need not be read in full.
    if 2 * readings.count(None) < len(readings) or np.isfinite(np.array(readings, dtype=float)).any():
        body.numbers[column] = irregular.read_column(cells, 0, column)
    else:
        row = step * readings.index(None)
        irregular.add_word(cells[row], row, column)


def _has_other_mark(word: str, grid: Grid) -> bool:
    return NumberReader("," if grid.decimal == "." else ".").is_number(word)


def _word_among_numbers(
    body: Body, grid: Grid, layout: Layout, labels: pd.Index, faulty: set[int], text: set[int]
) -> InputError:
    """The advice covers every such word in the file, so that following it does not lead to the next one."""
    irregular = body.irregular
    row, column = min((irregular.first_word(at)[1], at) for at in faulty)
    word = irregular.first_word(column)[0]
    words = list(dict.fromkeys(word for at in sorted(faulty) for word in irregular.words[at]))
    remedies = ["Correct it"]
    if _has_other_mark(word, grid):
        remedies = [f"Most numbers have {grid.decimal!r} as the decimal mark. Correct it"]
    elif len(words) <= MOST_WORDS and all(word.isprintable() and len(word) <= 40 for word in words):
        remedies.append("call it missing with " + _flags("--missing", words))
    if len(faulty) <= MOST_WORDS and len(faulty | text | layout.blank_columns) + 1 < layout.width:
        remedies.append("use " + _flags("--drop", labels[sorted(faulty)]))
    advice = ", or ".join(remedies)
    if has_few_levels(body.numbers.get(column, np.empty(0))) and not _has_other_mark(word, grid):
        advice += ". If its values are categories, use " + _flags("--categories", [labels[column]])
    if row == 0 and layout.names is None:
        advice += ". If this row names the columns, use --header"
    elif faulty == {layout.first_column}:
        advice += ". If this column names the rows, use " + _flags("--row-labels", [labels[column]])
    others = sum(irregular.n_words[at] for at in faulty) - 1
    also = f" (and {counted(others, 'more cell')} like it)" if others else ""
    return InputError(
        f"{_place(body, grid, labels, row, column)} holds {quoted(word)} among numbers{also}. {advice}"
    )


def _flags(flag: str, values: Collection[object]) -> str:
    return " ".join(f"{flag} {shlex.quote(str(value))}" for value in values)


def refuse_infinity(
    values: NDArray[np.float64], columns: list[int], body: Body, grid: Grid, labels: pd.Index
) -> None:
    if np.isinf(values).any():
        row, at = divmod(int(np.isinf(values).argmax()), values.shape[1])
        place = _place(body, grid, labels, row, columns[at])
        raise InputError(f"{place} is infinite. Replace infinities with numbers, or leave those cells empty")


def _place(body: Body, grid: Grid, labels: pd.Index, row: int, column: int) -> str:
    name = "" if isinstance(labels, pd.RangeIndex) else f" ({quoted(labels[column])})"
    line = body.rows.lines[row]
    return f"{grid.place(line)} (data row {row + 1}), column {column + 1 + grid.columns_before}{name}"
