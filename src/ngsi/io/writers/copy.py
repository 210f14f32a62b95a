"""A table on its way to a file: the input's own cells, and the fills that replace some of them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ngsi.io.cells.numbers import NumberReader, exact_numbers, whole_numbers, without_formula_guard
from ngsi.io.cells.original import LARGEST_EXACT, Original, cells_of, columns_of
from ngsi.io.table import Table
from ngsi.limits import check_memory

_TRUTHS = {"true": True, "false": False}


@dataclass
class Column:
    name: str
    #: As in `Original.columns`.
    cells: NDArray[Any]
    #: What was read from the cells, if the column is data.
    numbers: NDArray[np.float64] | None = None
    #: The rows that get a new value, in order, and those values.
    filled: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    fills: NDArray[Any] = field(default_factory=lambda: np.empty(0))

    @property
    def is_spelled(self) -> bool:
        """Whether the column comes from a text file, in which cells have no type."""
        return isinstance(self.cells.dtype, np.dtypes.StringDType)

    @property
    def exceeds_floats(self) -> bool:
        """Whether it is data with whole numbers that a float would round."""
        if self.numbers is None or self.cells.dtype.kind == "f":
            return False
        long = map(str, self.cells[np.abs(self.numbers) >= LARGEST_EXACT])
        return any(cell.strip().lstrip("-").isdigit() and int(cell) != float(cell) for cell in long)

    def plain_numbers(self, decimal: str) -> NDArray[np.float64] | None:
        """What `typed` gives, at once, if it is data whose cells spell nothing but gaps and short numbers."""
        if not self.is_spelled or self.numbers is None or len(self.filled):
            return None
        numbers = NumberReader(decimal).read_many(self.cells.tolist())
        return None if numbers is None or (np.abs(numbers) >= LARGEST_EXACT).any() else numbers

    def typed(self, decimal: str) -> list[Any]:
        """The cells and fills as Python objects, with None for a gap. Spelled numbers become numbers."""
        cells: list[Any] = self.cells.tolist()
        if self.cells.dtype.kind == "f":
            cells = [cell if cell == cell else None for cell in cells]
        elif self.is_spelled and self.numbers is not None:
            reader = NumberReader(decimal)
            cells = [_typed_number(cell, reader) for cell in cells]
        elif self.is_spelled:
            cells = exact_numbers(cells, decimal) or [without_formula_guard(cell) or None for cell in cells]
        for row, fill in zip(self.filled.tolist(), self.fills.tolist(), strict=True):
            cells[row] = int(fill) if isinstance(fill, float) and _is_whole(fill) else fill
        return cells


@dataclass
class Copy:
    columns: list[Column]
    #: The rows above the data. There are none if the input has no header.
    header: list[list[Any]]
    #: How many of the first columns are row labels.
    n_labels: int
    #: The table that is copied, if this is not a frame of ngsi's own.
    table: Table | None = None
    #: The separator and the decimal mark of the input, if it was a text file.
    delimiter: str | None = None
    decimal: str = "."
    original: Original | None = None
    #: As in `Table`.
    blank_rows: list[int] = field(default_factory=list)
    #: How many of the last columns the input does not have.
    n_added: int = 0

    @property
    def n_rows(self) -> int:
        return len(self.columns[0].cells)

    def with_columns(self, added: dict[str, NDArray[Any]]) -> "Copy":
        """With further columns. Their names join the header's most varied row, or else start a header."""
        header = self.header or [[column.name for column in self.columns]]
        main = max(header, key=lambda row: len(set(map(str, row))))
        columns = [
            Column(name, cells, cells.astype(np.float64) if cells.dtype.kind in "if" else None)
            for name, cells in added.items()
        ]
        return replace(
            self,
            columns=self.columns + columns,
            header=[[*row, *(added if row is main else [None] * len(added))] for row in header],
            n_added=len(added),
        )


def joined(copies: list[Copy]) -> Copy:
    """Consecutive runs of the rows of one table."""
    if len(copies) == 1:
        return copies[0]
    columns, starts = [], np.cumsum([0, *(copy.n_rows for copy in copies)]).tolist()
    for parts in zip(*(copy.columns for copy in copies), strict=True):
        numbers = [part.numbers for part in parts if part.numbers is not None]
        alike = len({part.cells.dtype for part in parts}) == 1
        cells = np.concatenate([part.cells if alike else part.cells.astype(object) for part in parts])
        filled = np.concatenate([start + part.filled for start, part in zip(starts, parts, strict=False)])
        read = np.concatenate(numbers) if len(numbers) == len(parts) else None
        columns.append(Column(parts[0].name, cells, read, filled, np.concatenate([p.fills for p in parts])))
    blanks = [start + row for start, copy in zip(starts, copies, strict=False) for row in copy.blank_rows]
    return replace(copies[0], columns=columns, blank_rows=blanks, original=None)


def copy_of_frame(frame: pd.DataFrame, *, header: bool, index: bool) -> Copy:
    columns = [Column(_name(column.name), cells_of(column)) for column in columns_of(frame, index=index)]
    n_labels = len(columns) - frame.shape[1]
    corner = [column.name for column in columns[:n_labels]]
    levels = range(frame.columns.nlevels if header else 0)
    return Copy(columns, [corner + frame.columns.get_level_values(at).tolist() for at in levels], n_labels)


def copy_of_table(table: Table, filled: Any = None) -> Copy:
    """`filled` is a matrix in place of `table.values`, or a frame as `Table.full_frame` gives it.

    Only its cells that hold something new are taken.
    """
    if sparse.issparse(table.values):
        check_memory(24 * table.shape[0] * table.shape[1], f"A written copy of {table.source}")
    frame = table.full_frame(table.values)
    copy = copy_of_frame(frame, header=table.has_header, index=table.has_row_labels)
    copy.table, copy.delimiter, copy.decimal = table, table.delimiter, table.decimal
    copy.original, copy.blank_rows = table.original, table.blank_rows
    if filled is not None and not isinstance(filled, pd.DataFrame):
        filled = table.full_frame(filled)
    answers = [] if filled is None else columns_of(filled, index=table.has_row_labels)
    data = set((table.data_positions + copy.n_labels).tolist())
    for at, column in enumerate(copy.columns):
        column.numbers = column.cells if at in data else None
        if answers:
            _take_fills(column, answers[at])
        if table.original is not None:
            column.cells = table.original.columns[at]
    if table.original is not None and table.original.header is not None:
        copy.header = table.original.header
    return copy


def _take_fills(column: Column, answer: pd.Series) -> None:
    if column.numbers is not None:
        new = answer.to_numpy(np.float64, na_value=np.nan)
        column.filled = np.flatnonzero(~np.isnan(new) & (new != column.numbers))
    else:
        new = cells_of(answer)
        # Only a word or a number can be a fill. Comparing other cells, such as arrays, may raise.
        changed = [
            isinstance(cell, str | int | float) and cell == cell and cell != old
            for cell, old in zip(new.tolist(), column.cells.tolist(), strict=True)
        ]
        column.filled = np.flatnonzero(changed)
    column.fills = new[column.filled]


def _name(label: Any) -> str:
    if isinstance(label, tuple):
        return " ".join(map(str, label)).strip()
    return "" if label is None else str(label)


def _is_whole(number: float) -> bool:
    return number.is_integer() and abs(number) < LARGEST_EXACT


def _typed_number(cell: str, reader: NumberReader) -> Any:
    """A cell that says more than its number, such as "NA", "<0.5" or "14.9 p", stays text."""
    text = cell.strip()
    number = reader.read_plain(text)
    if number is None or number != number:
        return text or None
    if abs(number) >= LARGEST_EXACT and (whole := whole_numbers([text])):
        return whole[0]
    is_whole = _is_whole(number) and reader.decimal not in text
    return _TRUTHS.get(text.lower(), int(number) if is_whole else number)
