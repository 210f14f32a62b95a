"""CSV and TSV, in a file or on standard output."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader, may_hold_formulas, with_formula_guard
from ngsi.io.options import WHITESPACE
from ngsi.io.wording import for_a_terminal, listed
from ngsi.io.writers.copy import Column, Copy
from ngsi.progress import steps

DELIMITERS = {".csv": ",", "": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", ".dat": "\t"}
COMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# The input's separators that a name allows; other names allow any. Where the comma is the decimal mark,
# spreadsheets take .csv to mean semicolons.
_ALLOWED_DELIMITERS = {".csv": ",;", ".tsv": "\t", ".tab": "\t"}
_CELLS_PER_BLOCK = 2**20


def check(copy: Copy) -> list[str]:
    texts = (column for column in copy.columns if column.numbers is None and column.cells.dtype.kind in "OT")
    guarded = [
        column.name
        for column in texts
        if may_hold_formulas(words := [cell for cell in column.cells.tolist() if isinstance(cell, str)])
        and any(with_formula_guard(word) != word for word in words)
    ]
    if not guarded:
        return []
    return [f"gets an apostrophe before text in {listed(guarded)} that a spreadsheet would run as a formula"]


def write(copy: Copy, target: Path, extension: str) -> None:
    write_all([copy], target, extension)


def write_all(copies: Iterable[Copy], target: Path, extension: str) -> None:
    with COMPRESSORS.get(target.suffix.lower(), open)(target, "wb") as file:
        for block in _all_blocks(copies, extension):
            file.write(block.encode())


def print_out(copies: Iterable[Copy]) -> None:
    """As bytes where possible, so that the output is UTF-8 like a file's, whatever the locale."""
    binary = getattr(sys.stdout, "buffer", None)
    try:
        for block in _all_blocks(copies, ""):
            if sys.stdout.isatty():
                block = for_a_terminal(block)
            if binary is None:
                sys.stdout.write(block)
                continue
            rest = memoryview(block.encode())
            while rest:  # unbuffered, a write may take only a part
                rest = rest[binary.write(rest) :]
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again as it exits, and complain
        raise InputError(f"cannot write to standard output: {error.strerror or error}") from error


def _dialect(copy: Copy, extension: str) -> tuple[str, str]:
    """The separator and the decimal mark: the input's, unless the name asks for another separator."""
    if copy.delimiter is not None:
        # An empty cell would vanish between blanks.
        delimiter = "\t" if copy.delimiter == WHITESPACE else copy.delimiter
        if delimiter in _ALLOWED_DELIMITERS.get(extension, delimiter):
            return delimiter, "." if delimiter == "," else copy.decimal
    return DELIMITERS[extension], "."


def _all_blocks(copies: Iterable[Copy], extension: str) -> Iterator[str]:
    for at, copy in enumerate(copies):
        yield from _blocks(replace(copy, header=[]) if at else copy, extension)


def _blocks(copy: Copy, extension: str) -> Iterator[str]:
    delimiter, decimal = _dialect(copy, extension)
    yield _lines([[_spelled(cell, decimal) for cell in row] for row in copy.header], delimiter)
    blank, step = ("",) * len(copy.columns), max(1, _CELLS_PER_BLOCK // len(copy.columns))
    blanks = Counter(copy.blank_rows)
    spellers = [_speller(column, copy.decimal, decimal) for column in copy.columns]
    for start in steps(range(0, copy.n_rows, step)):
        columns = []
        for column, spell in zip(copy.columns, spellers, strict=True):
            columns.append(spell(column.cells[start : start + step]))
            for at in range(*column.filled.searchsorted([start, start + step])):
                columns[-1][column.filled[at] - start] = _spelled(column.fills[at], decimal, bare_whole=True)
        if blanks:
            rows = enumerate(zip(*columns, strict=True), start)
            yield _lines([own for at, row in rows for own in [blank] * blanks[at] + [row]], delimiter)
        else:
            yield _joined(columns, delimiter) or _lines(zip(*columns, strict=True), delimiter)
    yield _lines([blank] * blanks[copy.n_rows], delimiter)


def _joined(columns: list[list[str]], delimiter: str) -> str | None:
    """Joining is several times as quick as the csv module, and the same. None if a cell needs quotes."""
    text, count = "\n".join(map(delimiter.join, zip(*columns, strict=True))) + "\n", len(columns[0])
    is_plain = text.count("\n") == count and text.count(delimiter) == count * (len(columns) - 1)
    return text if is_plain and len(columns) > 1 and '"' not in text and "\r" not in text else None


def _lines(rows: Iterable[Sequence[str]], delimiter: str) -> str:
    quoted = io.StringIO()
    csv.writer(quoted, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return quoted.getvalue()


def _speller(column: Column, own_decimal: str, decimal: str) -> Callable[[NDArray[Any]], list[str]]:
    """How to write runs of a column's cells that were not filled."""
    is_data, kind = column.numbers is not None, column.cells.dtype.kind
    all_whole = column.numbers is not None and not np.any(np.floor(column.numbers) < column.numbers)
    has_times = kind == "O" and not is_data and any(map(_has_time, column.cells))
    reader, swapped_marks = NumberReader(own_decimal), str.maketrans(",", ".", ".")
    swaps_marks = is_data and own_decimal != decimal

    def spell(cell: Any) -> str:
        if isinstance(cell, datetime.date) and not is_data:
            return _spelled_date(cell, has_times)
        if not (is_data and isinstance(cell, str)):
            return _spelled(cell, decimal, bare_whole=all_whole)
        if swaps_marks and any(map(str.isdigit, cell)):
            return cell.translate(swapped_marks)
        return cell if reader.read(cell) is not None else with_formula_guard(cell)

    def spell_run(run: NDArray[Any]) -> list[str]:
        if kind == "f":
            return _spelled_floats(run.astype(np.float64), decimal, all_whole)
        cells: list[Any] = run.tolist()
        if kind in "biu":
            return list(map(str, cells))
        if column.is_spelled and not swaps_marks and not may_hold_formulas(cells):
            return cells
        return list(map(spell, cells))

    return spell_run


def _spelled_floats(run: NDArray[np.float64], decimal: str, bare_whole: bool) -> list[str]:
    """Each distinct one is spelled once, since that is most of the work. By its bits, so -0.0 stays."""
    places, distinct = pd.factorize(run.view(np.int64))
    numbers = distinct.view(np.float64)
    spelled = _shortest(numbers)
    if bare_whole:
        spelled[:] = [text.removesuffix(".0") for text in spelled]
    if decimal != ".":
        spelled[:] = [text.replace(".", decimal) for text in spelled]
    spelled[np.isnan(numbers)] = ""
    return list(spelled[places].tolist())


def _shortest(numbers: NDArray[np.float64]) -> NDArray[np.object_]:
    """The ``repr`` of each. Arrow, if it is installed, finds the same digits four times as quickly."""
    try:
        import pyarrow
    except ImportError:
        return np.array(list(map(repr, numbers.tolist())), object)
    spelled = np.array(pyarrow.array(numbers).cast(pyarrow.string()), object)
    # It has other habits for whole numbers, for exponents of one digit, and for when to use an exponent.
    sizes = np.abs(np.nan_to_num(numbers))
    unlike = (sizes == np.floor(sizes)) | (sizes >= 1e10) | ((sizes >= 1e-9) & (sizes < 1e-4))
    spelled[unlike] = list(map(repr, numbers[unlike].tolist()))
    return spelled


def _has_time(cell: Any) -> bool:
    return isinstance(cell, datetime.datetime) and not str(cell).endswith(" 00:00:00")


def _spelled_date(cell: datetime.date, with_time: bool) -> str:
    """A workbook gives a bare date for midnight."""
    text = str(cell) if isinstance(cell, datetime.datetime) else f"{cell} 00:00:00"
    return text if with_time else text.removesuffix(" 00:00:00")


def _spelled(cell: Any, decimal: str, bare_whole: bool = False) -> str:
    if isinstance(cell, float):
        text = str(cell).removesuffix(".0" if bare_whole else "")
        return text.replace(".", decimal) if cell == cell else ""
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()  # NumPy would round its numbers, and leave out the middle of a long one
    return "" if cell is None else with_formula_guard(str(cell))
