"""Recognise a header further down a file: a repeat of the first, or that of another table."""

from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ngsi.io.cells.numbers import NumberReader
from ngsi.io.grid.layout import Layout
from ngsi.io.grid.numeric_header import are_years
from ngsi.io.grid.records import COMMENT_MARKS, Grid, TextRecord, is_blank, used_width


class TableBreaks:
    def __init__(self, grid: Grid, layout: Layout, reader: NumberReader) -> None:
        self._grid, self._layout, self._reader = grid, layout, reader
        header = [cell.strip() for cell in layout.main_header]
        self._header = header[: used_width(header)]
        # A row of data may well equal a header such as 1,2,3.
        self._is_telling = None in map(reader.read, header) or are_years(
            self._numbers_in(header), np.zeros(1)
        )
        #: How a repeat of the header starts, if one can be told from data.
        self.first_name = next(filter(None, header), "") if self._is_telling else ""

    def repeats_header(self, record: TextRecord) -> bool:
        cells, header = record.cells, self._header
        if not self._is_telling or len(cells) < len(header) or cells[len(header) - 1].strip() != header[-1]:
            return False
        return [cell.strip() for cell in cells[: used_width(cells)]] == header

    def heads_table(self, record: TextRecord) -> bool:
        """Whether a record that stands after a blank line or a title has names, and numbers under them."""
        if self.repeats_header(record):
            return True
        cells, first = record.cells, self._layout.first_column
        if cells[0].startswith(COMMENT_MARKS) or sum(map(bool, map(str.strip, cells))) < 2:
            return False
        over_numbers = [cell for at, cell in enumerate(cells) if at not in self._layout.text_columns]
        numbers = self._numbers_in(over_numbers)
        corner = cells[first].strip() if first < len(cells) else ""
        same_corner = (
            bool(corner) and [corner] == self._header[first : first + 1] and self._reader.read(corner) is None
        )
        worded = np.isnan(numbers).all() and None in map(self._reader.read, over_numbers)
        if not (same_corner or worded or are_years(numbers, np.zeros(1))):
            return False
        below = self._numbers_under(record)
        return bool(np.isfinite(below).any()) and (same_corner or bool(worded) or are_years(numbers, below))

    def _numbers_under(self, record: TextRecord) -> NDArray[np.float64]:
        following = (
            cells for line, cells in self._grid.records() if line > record.line and not is_blank(cells)
        )
        return self._numbers_in([cell for cells in islice(following, 2) for cell in cells])

    def _numbers_in(self, cells: list[str]) -> NDArray[np.float64]:
        return np.array([self._reader.read(cell) for cell in cells], dtype=float)
