"""Read the rows of a table with pandas: numbers into one matrix, and other columns as they are spelled."""

import warnings
from collections.abc import Callable, Collection, Iterator
from itertools import chain, repeat
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.cells.irregular import GAP_OR_ZERO, IrregularCells
from ngsi.io.grid.rows import FOR_NUL, Rows, sums_of
from ngsi.io.options import WHITESPACE

# Before version 3.1, pandas misses the nearest float unless it is asked not to.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
# pandas pays a fixed price for each column of each chunk, which takes about this many rows to earn back.
_LEAST_CHUNK_ROWS = 10_000
_LEAST_CHUNK_CELLS = 2**21


class Body:
    """The cells of the rows. Columns are positions in the grid.

    `unread` columns are kept as text only, and `spelled` ones both as text and as numbers.
    """

    def __init__(
        self, find_rows: Callable[[], Rows], *, unread: Collection[int], spelled: Collection[int]
    ) -> None:
        self._find_rows = find_rows
        self.rows = rows = find_rows()
        self.irregular = IrregularCells(rows.reader)
        self._parsed = [column for column in range(rows.layout.width) if column not in unread]
        # A row for each column, which is how pandas gives and takes them.
        self._values = np.empty((len(self._parsed), rows.grid.most_rows))
        self.n_rows = 0
        texts: dict[int, list[pd.Series]] = {column: [] for column in (*unread, *spelled)}
        for chunk in self._chunks_short_of_totals(set(texts)):
            self._add(chunk)
            for column, parts in texts.items():
                parts.append(chunk[column])
            del chunk  # so that the next one can have its memory
        self.numbers = self._numbers()
        # Where a chunk of a text column held nothing but numbers, pandas has not kept their spelling.
        self._spelled = {
            column: pd.concat(parts, ignore_index=True).astype(str)
            for column, parts in texts.items()
            if parts and all(pd.api.types.infer_dtype(part) == "string" for part in parts)
        }

    def spelled(self, columns: Collection[int]) -> dict[int, pd.Series]:
        """These columns as written. The rows are read again for any whose spelling was not kept."""
        if absent := sorted(set(columns) - self._spelled.keys()):
            self._spelled |= dict(pd.concat(self._spellings(absent), ignore_index=True).items())
        return {column: self._spelled[column] for column in columns}

    def blank_among(self, columns: Collection[int]) -> set[int]:
        """Those with nothing written in them, not even NA."""
        gaps = [at for at in columns if at not in self.numbers or np.isnan(self.numbers[at]).all()]
        return {at for at, cells in self.spelled(gaps).items() if not any(map(str.strip, cells))}

    def every_cell(self) -> NDArray[Any]:
        cells = np.empty((self.n_rows, self.rows.layout.width), np.dtypes.StringDType())
        for chunk in self._spellings(None, object):
            cells[chunk.index] = chunk.to_numpy()
        return cells

    def matrix(self, columns: list[int]) -> NDArray[np.float64]:
        """These columns side by side. They are moved up in place if possible, which spoils `numbers`."""
        if not set(columns).issubset(self._parsed):
            return np.array([self.numbers[column] for column in columns]).T
        values = self._values[: len(columns), : self.n_rows]
        for at, column in enumerate(columns):
            if column != self._parsed[at]:
                values[at] = self.numbers[column]
        return values.T

    def _numbers(self) -> dict[int, NDArray[np.float64]]:
        return dict(zip(self._parsed, self._values[:, : self.n_rows], strict=True))

    def _chunks_short_of_totals(self, texts: set[int]) -> Iterator[pd.DataFrame]:
        rows, layout = self.rows, self.rows.layout
        named = rows.reader.named_missing
        # Our reader keeps account of the words that may mean 0.
        plain = (word for word in layout.gaps if word.strip().lower() not in GAP_OR_ZERO)
        gaps = ["", *plain, *(form for word in named for form in (word, word.lower(), word.title()))]
        options: dict[str, Any] = {
            "na_values": {column: gaps for column in self._parsed if column not in texts},
            # Left to itself, pandas keeps words as they are, and is quicker than if it is told to.
            "converters": dict.fromkeys(texts - layout.text_columns - layout.blank_columns, str),
            "decimal": rows.reader.decimal,
            **_EXACT,
        }
        yield from chunks_of(rows, rows.text(), **options)
        numbers = self._numbers()
        last = rows.last_unless_summary(lambda at: sums_of(numbers.get(at, np.empty(0))))
        yield from chunks_of(rows, last, **options)

    def _spellings(self, columns: list[int] | None, dtype: type = str) -> Iterator[pd.DataFrame]:
        rows = self._find_rows()
        text = rows.text(with_summary=True)
        return chunks_of(rows, text, usecols=columns, dtype=dtype, na_filter=False, nrows=self.n_rows)

    def _add(self, chunk: pd.DataFrame) -> None:
        """Put a chunk's numbers into the matrix. Our reader gets the columns that pandas could not take."""
        start, self.n_rows = self.n_rows, self.n_rows + len(chunk)
        if self.n_rows > self._values.shape[1]:  # lines that end in several ways are undercounted
            self._values = np.pad(self._values, [(0, 0), (0, self.n_rows)])
        parsed = set(self._parsed)
        columns = ((column, cells) for column, cells in chunk.items() if column in parsed)
        for target, (column, cells) in zip(self._values[:, start : self.n_rows], columns, strict=True):
            is_read = cells.dtype.kind in "biuf"
            target[:] = cells.to_numpy() if is_read else self.irregular.read_column(cells, start, column)


def chunks_of(rows: Rows, text: Iterator[bytes], height: int = 0, **options: Any) -> Iterator[pd.DataFrame]:
    if (first := next(text, None)) is None:
        return
    pieces = chain([first], text)

    def with_nul(chunk: pd.DataFrame) -> pd.DataFrame:
        return chunk.replace(FOR_NUL, "\0", regex=True) if rows.has_nul else chunk

    with pd.read_csv(
        SimpleNamespace(read=lambda size: next(pieces, b""), __iter__=None),
        sep=r"\s+" if rows.delimiter == WHITESPACE else rows.delimiter,
        names=range(rows.layout.width),
        index_col=False,
        keep_default_na=False,
        skip_blank_lines=False,
        chunksize=height or max(_LEAST_CHUNK_ROWS, _LEAST_CHUNK_CELLS // rows.layout.width),
        **options,
    ) as reader:
        yield from map(with_nul, map(_quietly, repeat(reader)))


def _quietly(reader: Iterator[pd.DataFrame]) -> pd.DataFrame:
    """The next chunk, or StopIteration. A column of both numbers and words is no cause for a warning."""
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return next(reader)
