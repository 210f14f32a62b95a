"""Turn rows of text cells into floats: a batch at a time where possible, else cell by cell."""

import math

import numpy as np
from numpy.typing import NDArray

from ngsi.io.cells.irregular import IrregularCells
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.grid.bulk import parse_numbers

_CELLS_PER_BATCH = 50_000
# A call to pandas costs as much as reading this many cells one by one.
_LEAST_BATCH = 500


class RowParser:
    """Fills a preallocated matrix from the top. A word becomes NaN, and is counted against its column."""

    def __init__(self, most_rows: int, width: int, reader: NumberReader) -> None:
        self.irregular = IrregularCells(reader)
        #: The spellings of a gap met so far.
        self.gaps = {"", "nan", "NaN", "NA"}
        self.gaps.update(form for word in reader.named_missing for form in (word, word.lower(), word.title()))
        self._reader = reader
        self._values = np.empty((most_rows, width))
        self._n_parsed = 0
        self._waiting: list[list[str]] = []
        self._rows_per_batch = _CELLS_PER_BATCH // width

    def add(self, cells: list[str]) -> None:
        self._waiting.append(cells)
        if len(self._waiting) > self._rows_per_batch:
            self._parse_waiting()

    def add_parsed(self, rows: NDArray[np.float64]) -> None:
        self._parse_waiting()
        self._values[self._n_parsed : self._n_parsed + len(rows)] = rows
        self._n_parsed += len(rows)

    def values(self) -> NDArray[np.float64]:
        """Every row added so far."""
        self._parse_waiting()
        return self._values[: self._n_parsed]

    def _parse_waiting(self) -> None:
        rows, self._waiting = self._waiting, []
        target = self._values[self._n_parsed : self._n_parsed + len(rows)]
        numbers = None
        if target.size >= _LEAST_BATCH:
            lines = "\n".join(map("\n".join, rows)) + "\n"
            if "\0" not in lines:
                numbers = parse_numbers(lines.encode(), self._reader.decimal, self.gaps)
        if numbers is not None and numbers.size == target.size:
            target[:] = numbers.reshape(target.shape)
        else:
            for offset, cells in enumerate(rows):
                self._parse_each(cells, self._n_parsed + offset)
        self._n_parsed += len(rows)

    def _parse_each(self, cells: list[str], row: int) -> None:
        readings = list(map(self._reader.read_plain, cells))
        for column, reading in enumerate(readings):
            if reading is None:
                readings[column] = self.irregular.read(cells[column], row, column)
            elif math.isnan(reading):
                self.gaps.add(cells[column])
        self._values[row] = readings
