"""The top of a grid, with each cell classed as a number, a word or a gap."""

from collections import Counter
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.grid.records import (
    COMMENT_MARKS,
    SAMPLE_COLUMNS,
    SAMPLE_ROWS,
    Grid,
    TextRecord,
    is_blank,
    used_width,
)
from ngsi.io.options import WHITESPACE, ReadOptions

_SAMPLE_CELLS = 1_000_000
_LEAST_TABLE_ROWS = 3


def take_sample(grid: Grid, reader: NumberReader, options: ReadOptions) -> "Sample":
    """The first records, short of a second table that would outvote the first on the number of columns."""
    records = _first_records(grid)
    sample = Sample(records, grid, reader, options)
    start = sample.first_full_row()
    end = next(
        (row for row in range(start + 1, len(records)) if not grid.adjoin(*records[row - 1 : row + 1])), 0
    )
    if end - start >= _LEAST_TABLE_ROWS and sample.lengths[start] != sample.width and sample.body[0] >= end:
        return Sample(records[:end], grid, reader, options)
    return sample


def is_labelled_row(
    cells: list[str], width: int, texts: Collection[int], grid: Grid, reader: NumberReader
) -> bool:
    """Whether a line that opens as a comment does is a full row, with a label such as "% fat"."""
    is_bare_mark = grid.delimiter == WHITESPACE and cells[0] in COMMENT_MARKS
    if 0 not in texts or len(cells) != width or is_bare_mark or is_blank(cells[1:]):
        return False
    others = [cell for at, cell in enumerate(cells) if at not in texts]
    return sum(map(reader.is_number, others)) >= [*map(reader.read, others)].count(None)


class Sample:
    """Arrays have a row for each record that is not blank. `body` lists the rows that are surely data."""

    def __init__(
        self, records: list[TextRecord], grid: Grid, reader: NumberReader, options: ReadOptions
    ) -> None:
        self.records = records
        if options.pad_rows:
            widest = max(len(cells) for _, cells in self.records)
            self.records = [
                TextRecord(line, cells + [""] * (widest - len(cells))) for line, cells in self.records
            ]
        self.lengths = np.array([len(cells) for _, cells in self.records])
        self.values = np.full((len(self.records), min(SAMPLE_COLUMNS, self.lengths.max())), np.nan)
        self.word = np.zeros(self.values.shape, dtype=bool)
        self.filled = np.zeros(self.values.shape, dtype=bool)
        for row, (_, cells) in enumerate(self.records):
            readings = [reader.read(cell) for cell in cells[:SAMPLE_COLUMNS]]
            self.values[row, : len(readings)] = readings
            self.word[row, : len(readings)] = [reading is None for reading in readings]
            self.filled[row, : len(readings)] = [bool(cell.strip()) for cell in cells[:SAMPLE_COLUMNS]]
        lists = [at for at in grid.list_columns if at < SAMPLE_COLUMNS]
        self.word[:, lists] |= ~np.isnan(self.values[:, lists])
        self.values[:, lists] = np.nan
        self.number = ~np.isnan(self.values)
        self.values[np.isinf(self.values)] = np.nan  # refused later, with its place
        marked = np.array([cells[0].lstrip().startswith(COMMENT_MARKS) for _, cells in self.records])
        self.comment = marked & self.word[:, 0]
        has_numbers = self.number.any(axis=1)
        if np.count_nonzero(has_numbers & ~self.comment) < 2:
            self.comment &= ~has_numbers  # labels such as #1 and #2
        is_prose = grid.delimiter == WHITESPACE and len(set(self.lengths)) > 1
        self.is_all_text = options.allow_text_only and not (is_prose or self._has_numeric_column())
        telling = self.filled if self.is_all_text else self.number
        rows = np.flatnonzero(telling.any(axis=1) & ~self.comment)
        if not len(rows):
            raise _no_numbers(grid, self.records)
        # Weighing rows by their numbers keeps a long preamble from outvoting a short table.
        weights: Counter[int] = Counter()
        for row in rows.tolist():
            weights[int(self.lengths[row])] += int(telling[row].sum())
        self.width = weights.most_common(1)[0][0]
        typical = rows[self.lengths[rows] == self.width]
        self.body = typical[1:] if len(typical) > 1 else typical
        words, numbers = self.word[self.body].sum(axis=0), self.number[self.body].sum(axis=0)
        self.is_text = (words > 0) & (words >= numbers)
        self.is_numeric = (numbers > 0) & ~self.is_text
        self.n_numbers = self.number[:, ~self.is_text].sum(axis=1)
        self.n_words = self.word[:, ~self.is_text].sum(axis=1)
        self.used_width = max(used_width(self.records[row].cells) for row in typical)
        self.first_column = int(self.filled[self.body].any(axis=0).argmax())

    def _has_numeric_column(self) -> bool:
        table = ~self.comment & (self.filled.sum(axis=1) > 1 if self.filled[:, 1:].any() else True)
        numbers, words = self.number[table].sum(axis=0), self.word[table].sum(axis=0)
        return bool(np.any((numbers > 0) & (numbers >= words)))

    def first_cells(self, rows: NDArray[np.intp]) -> list[str]:
        return [self.records[row].cells[self.first_column].strip() for row in rows]

    def first_full_row(self) -> int:
        """The first row with about as many numbers as the rows of the table have."""
        enough = max(1.0, float(np.median(self.n_numbers[self.body])) / 2)
        full = (self.n_numbers >= enough) & (self.n_numbers > self.n_words) & ~self.comment
        # One word beside measurements is a stray word, not a header.
        fractional = (np.nan_to_num(self.values) % 1 != 0).any(axis=1)
        full |= (self.n_words == 1) & fractional & (self.lengths == self.width) & ~self.comment
        return int(full.argmax()) if full.any() else int(self.body[0])

    def first_column_can_name_rows(self) -> bool:
        column = self.values[self.body, self.first_column]
        distinct = len(set(self.first_cells(self.body))) == len(self.body)
        return bool(self.is_text[self.first_column] or (distinct and np.all(column == np.rint(column))))


def _first_records(grid: Grid) -> list[TextRecord]:
    records: list[TextRecord] = []
    size = 0
    for record in grid.records():
        if is_blank(record.cells):
            continue
        records.append(record)
        size += len(record.cells)
        if len(records) >= SAMPLE_ROWS or (size > _SAMPLE_CELLS and len(records) > 2):
            break
    if not records:
        raise InputError(f"{grid.source} is empty: all its cells are blank")
    return records


def _no_numbers(grid: Grid, records: list[TextRecord]) -> InputError:
    if len(records) == 1:
        return InputError(f"{grid.source} has no rows of numbers, only {grid.cited(records[0])}")
    reads = "" if grid.is_private else f"It reads {grid.cited(records[-1])}. "
    return InputError(
        f"{grid.place(records[-1].line)} and those above hold no numbers, so this is not a numeric table. "
        f"{reads}If there is a table, see --delimiter and --skip-rows"
    )
