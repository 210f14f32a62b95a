"""Keep account of the cells that are not plain numbers: words, flags and detection limits."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import multimode
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.cells.numbers import NumberReader
from ngsi.io.table import UpperLimits
from ngsi.io.wording import counted, listed, quoted

#: More different words than this in a column are not spellings of "missing".
MOST_WORDS = 6
# More different values than this at or below zero are measurements, such as logarithms.
_MOST_CODES = 2
# Programs write these for a gap, and people for 0.
GAP_OR_ZERO = frozenset({"none", "nil"})


class IrregularCells:
    """Reads cells, and remembers by column what was odd about them."""

    def __init__(self, reader: NumberReader) -> None:
        self.reader = reader
        self.n_words: Counter[int] = Counter()
        #: The first few different words of each column, with the row in which each first stands.
        self.words: dict[int, dict[str, int]] = defaultdict(dict)
        self.n_flagged: Counter[int] = Counter()
        self._first_flagged: dict[int, str] = {}
        self._gaps_or_zeros: dict[int, Counter[str]] = defaultdict(Counter)
        # By column, and then by row.
        self._non_detects: dict[int, dict[int, str]] = defaultdict(dict)
        self._limits: dict[int, dict[int, float]] = defaultdict(dict)

    def read(self, cell: str, row: int, column: int) -> float:
        """The cell's number, and NaN for anything else."""
        number = self.reader.read_plain(cell)
        if number is not None and math.isnan(number) and self._may_be_zero(cell):
            self._gaps_or_zeros[column][cell.strip()] += 1
        return self._read_irregular(cell, [row], column) if number is None else number

    def read_column(self, cells: pd.Series, first_row: int, column: int) -> NDArray[np.float64]:
        """The same for consecutive cells, of which some may be numbers already. A spelling is read once."""
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        read, spellings = self.reader.read_plain, distinct.tolist()
        if set(map(type, spellings)) == {str} and (numbers := self.reader.read_many(spellings)) is not None:
            return np.asarray(numbers[codes])
        readings = [cell if isinstance(cell, float) else read(str(cell)) for cell in spellings]
        is_irregular = np.array([reading is None for reading in readings])
        numbers = np.array(readings, np.float64)
        for code in np.flatnonzero(np.isnan(numbers)).tolist():
            if isinstance(cell := spellings[code], str) and self._may_be_zero(cell):
                self._gaps_or_zeros[column][cell.strip()] += int((codes == code).sum())
        rows_of: dict[int, list[int]] = defaultdict(list)
        for row in np.flatnonzero(is_irregular[codes]).tolist():
            rows_of[codes[row]].append(first_row + row)
        for code, rows in rows_of.items():
            numbers[code] = self._read_irregular(spellings[code], rows, column)
        return np.asarray(numbers[codes])

    def _may_be_zero(self, cell: str) -> bool:
        word = cell.strip().lower()
        return word in GAP_OR_ZERO and word not in map(str.lower, self.reader.named_missing)

    def _read_irregular(self, cell: str, rows: list[int], column: int) -> float:
        if self.reader.is_non_detect(cell):
            self._non_detects[column] |= dict.fromkeys(rows, cell.strip())
        elif (limit := self.reader.read_limit(cell)) is not None:
            self._limits[column] |= dict.fromkeys(rows, limit)
        elif (number := self.reader.read_flagged(cell)) is not None:
            self.n_flagged[column] += 0 if math.isnan(number) else len(rows)
            self._first_flagged.setdefault(column, cell.strip())
            return number
        else:
            self.add_word(cell, rows[0], column, len(rows))
        return math.nan

    def add_word(self, word: str, row: int, column: int, count: int = 1) -> None:
        self.n_words[column] += count
        if len(self.words[column]) <= MOST_WORDS:
            self.words[column].setdefault(word.strip(), row)

    def first_word(self, column: int) -> tuple[str, int]:
        return next(iter(self.words[column].items()))

    def columns_with_units(self, n_numbers: dict[int, int]) -> set[int]:
        """Columns such as "5 s" or "1 a": where no number is bare, the letters are no flags."""
        flagged = {column for column, count in self.n_flagged.items() if count and not self.n_words[column]}
        return flagged if all(self.n_flagged[at] == n_numbers[at] for at in flagged) else set()

    def limits_in(self, column: int, unstated: float) -> dict[int, float]:
        """By row. "ND" and its like get the `unstated` limit."""
        return dict.fromkeys(self._non_detects.get(column, {}), unstated) | self._limits.get(column, {})

    def upper_limits(self, data: Sequence[int], numbers_of: Callable[[int], NDArray[Any]]) -> UpperLimits:
        """The limits in the `data` columns, which are counted anew from 0.

        "ND" and its like get the limit that its column states most often, or else the least detected value.
        """
        found: list[tuple[int, int, float]] = []
        for at, column in enumerate(data if self._limits or self._non_detects else ()):
            stated = self._limits.get(column, {})
            found += [(row, at, limit) for row, limit in stated.items()]
            if rows := self._non_detects.get(column):
                limit = min(multimode(stated.values())) if stated else _least_detected(numbers_of(column))
                found += [(row, at, limit) for row in rows if math.isfinite(limit)]
        return UpperLimits.of(*zip(*sorted(found), strict=True))

    def notes(self, data: Iterable[int]) -> list[str]:
        columns = set(data)
        notes = []
        if limits := [
            limit for at in sorted(columns & self._limits.keys()) for limit in self._limits[at].values()
        ]:
            notes.append(
                f"Took {counted(len(limits), 'cell')} below a detection limit, such as <{limits[0]:.12g}, "
                "as censored. Each is filled below its limit."
            )
        if marks := [
            mark
            for at in sorted(columns & self._non_detects.keys())
            for mark in self._non_detects[at].values()
        ]:
            notes.append(
                f"Took {counted(len(marks), 'cell')} marked {listed(dict.fromkeys(marks))} as censored. Each "
                "is filled below its column's stated limit, or else its least detected value. If the mark "
                "means only that there is no value, name it with --missing."
            )
        if words := sum(
            (self._gaps_or_zeros[at] for at in sorted(columns & self._gaps_or_zeros.keys())), Counter[str]()
        ):
            notes.append(
                f"Took {counted(words.total(), 'cell')} marked {listed(words)} among numbers as missing. "
                "If the word means zero, write 0 in its place."
            )
        if flagged := sorted(columns & self._first_flagged.keys()):
            notes.append(
                f"Dropped the flags after {counted(sum(self.n_flagged[at] for at in flagged), 'number')}, "
                f"as in {quoted(self._first_flagged[flagged[0]])}."
            )
        return notes


def _least_detected(numbers: NDArray[Any]) -> float:
    """NaN if there is none. A zero or a code such as -999 among amounts was not detected."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    amounts = distinct[distinct > 0]
    detected = amounts if len(amounts) and len(distinct) - len(amounts) <= _MOST_CODES else distinct
    return float(detected[0]) if len(detected) else math.nan
