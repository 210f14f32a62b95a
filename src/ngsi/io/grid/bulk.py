"""Read many lines of plain numbers in one go, with no Python code run for each cell."""

import csv
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.grid.records import COMMENT_MARKS
from ngsi.io.options import WHITESPACE

# Before version 3.1, pandas misses the nearest float unless it is asked not to.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
_LINE_END, _QUOTE, _SPACE, _ZERO = b'\n" 0'
# pandas pays a fixed price for each column, so the cells of fewer lines go to it as one long column.
_LINES_TO_PAY_FOR_A_COLUMN = 2000
_COMMENT_STARTS = [ord(mark[0]) for mark in COMMENT_MARKS]


def parse_numbers(
    lines: bytes, decimal: str, gaps: Collection[str], columns: Sequence[int] = (0,)
) -> NDArray[np.float64] | None:
    """These columns of lines whose cells are parted by NUL; None if a cell is neither number nor gap."""
    try:
        frame = pd.read_csv(
            io.BytesIO(lines),
            sep="\0",
            names=range(max(columns) + 1),
            usecols=columns,
            dtype=np.float64,
            decimal=decimal,
            na_values=gaps,
            keep_default_na=False,
            skip_blank_lines=False,
            quoting=csv.QUOTE_NONE,
            low_memory=False,
            **_EXACT,
        )
    except ValueError:
        return None
    return np.asarray(frame)


@dataclass
class Lines:
    """Lines that each have the same number of cells."""

    _data: bytes
    #: Where each cell ends in `_data`, of shape (n_lines, width).
    _ends: NDArray[np.intp]

    @classmethod
    def split(cls, data: bytes, delimiter: str, width: int) -> "Lines | None":
        """None unless every line has `width` cells, and any quotes are of the plain kind."""
        if delimiter == WHITESPACE and b'"' not in data:
            data, delimiter = b"\n".join(map(b"\t".join, map(bytes.split, data.split(b"\n")))), "\t"
        if b"\0" in data or not (data.endswith(b"\n") and delimiter.isascii()):
            return None
        characters = np.frombuffer(data, np.uint8)
        is_end = characters == _LINE_END
        n_lines = np.count_nonzero(is_end)
        is_end |= characters == ord(delimiter)
        ends = np.flatnonzero(is_end)
        if b'"' in data:
            quotes = np.flatnonzero(characters == _QUOTE)
            is_end[quotes] = True  # a doubled quote closes one span and opens the next
            if len(quotes) % 2 or not (is_end[quotes[::2] - 1].all() and is_end[quotes[1::2] + 1].all()):
                return None
            ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
        if len(ends) != n_lines * width or np.any(characters[ends[width - 1 :: width]] != _LINE_END):
            return None
        lines = cls(data, ends.reshape(n_lines, width))
        # Two blanks in a row are one separator, not an empty cell.
        return None if delimiter == WHITESPACE and np.diff(ends, prepend=-1).min() == 1 else lines

    def numbers(self, unread: Collection[int], decimal: str, gaps: set[str]) -> NDArray[np.float64] | None:
        """The matrix, with NaN in the `unread` columns; None if another column has an unusual cell."""
        characters = np.frombuffer(self._data, np.uint8).copy()
        if b'"' in self._data:
            characters[characters == _QUOTE] = _SPACE
            gaps = gaps | {f" {gap} " for gap in gaps}
        n_lines, width = self._ends.shape
        values = np.empty((n_lines, width))
        columns = [column for column in range(width) if column not in unread]
        if columns and n_lines >= _LINES_TO_PAY_FOR_A_COLUMN:
            characters[self._ends[:, :-1]] = 0
            if (cells := parse_numbers(characters.tobytes(), decimal, gaps, columns)) is None:
                return None
            values[:, columns] = cells
        else:
            for column in unread:
                characters[self._places(column)] = _ZERO
            characters[self._ends] = _LINE_END
            if (cells := parse_numbers(characters.tobytes(), decimal, gaps)) is None:
                return None
            values[:] = cells.reshape(n_lines, width)
        values[:, list(unread)] = np.nan
        return values

    def column(self, column: int) -> list[str]:
        characters = np.frombuffer(self._data, np.uint8)[self._places(column, with_end=True)]
        characters[np.cumsum(self._ends[:, column] + 1 - self._starts(column)) - 1] = _LINE_END
        text = characters.tobytes().decode()
        cells = text.split("\n")
        cells.pop()
        return list(map(_unquoted, cells)) if '"' in text else cells

    def cells(self, line: int) -> list[str]:
        ends = self._ends[line].tolist()
        before = [int(self._ends[line - 1, -1]) if line else -1, *ends]
        return [
            _unquoted(self._data[start + 1 : end].decode()) for start, end in zip(before, ends, strict=False)
        ]

    def may_be_comments(self) -> NDArray[np.bool_]:
        return np.isin(np.frombuffer(self._data, np.uint8)[self._starts(0)], _COMMENT_STARTS)

    def _starts(self, column: int) -> NDArray[np.intp]:
        return (self._ends[:, column - 1] if column else np.append(-1, self._ends[:-1, -1])) + 1

    def _places(self, column: int, with_end: bool = False) -> NDArray[np.intp]:
        """The position of every byte of a column."""
        starts = self._starts(column)
        lengths = self._ends[:, column] + with_end - starts
        places: NDArray[np.intp] = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return places + np.arange(len(places))


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell.startswith('"') else cell
