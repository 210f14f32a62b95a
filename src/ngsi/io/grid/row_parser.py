"""Turn rows of text cells into floats: a batch at a time where possible, else cell by cell."""

import csv
import io
from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.cells import NumberReader

_CELLS_PER_BATCH = 50_000
# Before version 3.1, pandas misses the nearest float unless it is asked not to.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


class RowParser:
    """Fills a preallocated matrix from the top. A word becomes NaN, and is counted against its column."""

    def __init__(self, most_rows: int, width: int, reader: NumberReader) -> None:
        self.n_words: Counter[int] = Counter()
        #: The row and the text of each column's first word.
        self.first_words: dict[int, tuple[int, str]] = {}
        self._reader = reader
        self._values = np.empty((most_rows, width))
        self._n_parsed = 0
        self._waiting: list[list[str]] = []
        self._rows_per_batch = _CELLS_PER_BATCH // width
        # The spellings of a gap met so far.
        self._gaps = {"", "nan", "NaN", "NA"}
        self._gaps.update(
            form for word in reader.named_missing for form in (word, word.lower(), word.title())
        )

    def add(self, cells: list[str]) -> None:
        self._waiting.append(cells)
        if len(self._waiting) > self._rows_per_batch:
            self._parse_waiting()

    def values(self) -> NDArray[np.float64]:
        """Every row added so far."""
        self._parse_waiting()
        return self._values[: self._n_parsed]

    def _parse_waiting(self) -> None:
        rows, self._waiting = self._waiting, []
        target = self._values[self._n_parsed : self._n_parsed + len(rows)]
        if rows and not self._parse_plainly(rows, target):
            for offset, cells in enumerate(rows):
                self._parse_each(cells, self._n_parsed + offset)
        self._n_parsed += len(rows)

    def _parse_plainly(self, rows: list[list[str]], target: NDArray[np.float64]) -> bool:
        """Give pandas the cells as one long column, since it pays a fixed price for each column."""
        text = "\n".join(map("\n".join, rows)) + "\n"
        if "\0" in text:  # pandas would end the cell there
            return False
        try:
            column = pd.read_csv(
                io.BytesIO(text.encode()),
                sep="\0",
                names=["cell"],
                dtype=np.float64,
                decimal=self._reader.decimal,
                na_values=self._gaps,
                keep_default_na=False,
                skip_blank_lines=False,
                quoting=csv.QUOTE_NONE,
                low_memory=False,
                **_EXACT,
            )
            target[:] = column.to_numpy().reshape(target.shape)
        except ValueError:
            return False
        return True

    def _parse_each(self, cells: list[str], row: int) -> None:
        readings = list(map(self._reader.read, cells))
        self._values[row] = readings
        for column in np.flatnonzero(np.isnan(self._values[row])).tolist():
            if readings[column] is None:
                self.n_words[column] += 1
                self.first_words.setdefault(column, (row, cells[column]))
            else:
                self._gaps.add(cells[column])
