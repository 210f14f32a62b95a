"""Read the rows of a table into one preallocated matrix."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells.irregular import IrregularCells
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.grid.bulk import Lines
from ngsi.io.grid.layout import Layout
from ngsi.io.grid.records import COMMENT_MARKS, Block, Grid, Record, is_blank
from ngsi.io.grid.row_parser import RowParser
from ngsi.io.grid.second_table import TableBreaks
from ngsi.io.options import WHITESPACE, ReadOptions
from ngsi.io.wording import counted, quoted

_FOOTNOTE = re.compile(
    r"(?i)\s*([#%*†©`]|//|(data )?(sources?|notes?)\b|(last updated|generated|exported)\b)"
)
_SUMMARY = re.compile(r"(?i)\s*((grand |column )?totals?|sum|summe|gesamt|all|mean|average):?\s*")


@dataclass
class Body:
    """The rows as read. Columns are positions in the grid."""

    values: NDArray[np.float64]
    #: The line on which each row starts.
    lines: NDArray[np.int64]
    #: The cells as written, of the columns for which they were asked.
    spelled: dict[int, list[str]]
    #: All the cells of a text file as written, if a copy is to be made.
    cells: NDArray[Any] | None
    irregular: IrregularCells
    #: Columns with nothing written in them, not even NA.
    blank_columns: set[int]
    #: For each row of bare separators, how many rows of data lie above it.
    blank_rows: list[int]
    notes: list[str]
    #: What was skipped among and under the rows.
    left_out: list[str]


class BodyReader:
    """One pass over a grid. `unread` columns are not parsed, and `spelled` ones are kept as text."""

    def __init__(
        self,
        grid: Grid,
        layout: Layout,
        reader: NumberReader,
        options: ReadOptions,
        *,
        unread: Collection[int],
        spelled: Collection[int],
    ) -> None:
        self.grid, self.layout, self.reader = grid, layout, reader
        self.unread, self.pad_rows = unread, options.pad_rows
        self.parser = RowParser(grid.most_rows, layout.width, reader)
        self.breaks = TableBreaks(grid, layout, reader)
        self.lines = np.empty(grid.most_rows, dtype=np.int64)
        self.spelled: dict[int, list[str]] = {column: [] for column in spelled}
        self.cells: NDArray[Any] | None = None
        if options.keep_original and grid.typed_cells is None:
            self.cells = np.empty((grid.most_rows, layout.width), np.dtypes.StringDType())
        self.blank_columns = set(range(layout.width))
        self.blank_rows: list[int] = []
        self.notes: list[str] = []
        self.left_out: list[str] = []
        self.n_rows = 0
        self.remarks: list[Record] = []
        self.repeated_headers: list[Record] = []
        # The last row waits, as it may turn out to be a row of totals, or the title of another table.
        self.previous: Record | None = None
        # A footer if nothing follows, and otherwise a fault.
        self.held: list[Record] = []

    def read(self) -> Body:
        for block in self.grid.blocks():
            if not (self._take_in_bulk(block) or all(map(self._take, block.records))):
                break
        if self.previous is not None and not self._is_summary(self.previous):
            self._add(self.previous, last=not self.held)
        return self._finished(self.remarks + self.held)

    def _take(self, record: Record) -> bool:
        """Deal with one record, and say whether the table goes on."""
        if record.line < self.layout.first_line:
            return True
        if is_blank(record.cells):
            if len(record.cells) > 1:
                self.blank_rows.append(self.n_rows + (self.previous is not None))
        elif self.previous is not None and self._starts_second_table(record, self.previous):
            return False
        elif self.breaks.repeats_header(record):
            self.repeated_headers.append(record)
        elif self._is_remark(record, self.previous):
            self.remarks.append(record)
        elif self.previous is not None and self._may_be_footer(record.cells):
            self.held.append(record)
        else:
            self._add_waiting()
            self.previous = record
        return True

    def _add_waiting(self) -> None:
        for row in filter(None, (self.previous, *self.held)):
            self._add(row)
        self.previous, self.held = None, []

    def _take_in_bulk(self, block: Block) -> bool:
        """Read a block at once, if it is nothing but rows of the table that follow on from the last one."""
        layout, delimiter = self.layout, self.grid.delimiter
        follows_on = (
            self.previous is not None and not self.held and self.previous.next_line == block.first_line
        )
        if block.data is None or delimiter is None or self.cells is not None or not follows_on:
            return False
        lines = Lines.split(block.data, delimiter, layout.width)
        values = None if lines is None else lines.numbers(self.unread, self.reader.decimal, self.parser.gaps)
        if lines is None or values is None:
            return False
        doubtful = (
            np.isnan(values).all(axis=1) | lines.may_be_comments() | self.breaks.may_repeat_header(values)
        )
        if not all(self._is_plain_row(lines.cells(row)) for row in np.flatnonzero(doubtful).tolist()):
            return False
        self._add_waiting()
        n_added = len(values) - 1
        self.blank_columns = {
            at for at in self.blank_columns if np.isnan(values[:, at]).all() and is_blank(lines.column(at))
        }
        for column, spellings in self.spelled.items():
            spellings += lines.column(column)[:n_added]
        self.parser.add_parsed(values[:n_added])
        self.lines[self.n_rows : self.n_rows + n_added] = block.first_line + np.arange(n_added)
        self.n_rows += n_added
        self.previous = Record(block.first_line + n_added, lines.cells(n_added))
        return True

    def _is_plain_row(self, cells: list[str]) -> bool:
        record = Record(0, cells)
        return not (is_blank(cells) or self._is_remark(record, None) or self.breaks.repeats_header(record))

    def _starts_second_table(self, record: Record, previous: Record) -> bool:
        if record.line == previous.line + 1 and not self.breaks.repeats_header(record):
            return False
        between = [row for row in (*self.remarks[-5:], *self.held) if row.line > previous.line]
        titled = self.breaks.repeats_header(record) and sum(map(bool, map(str.strip, previous.cells))) == 1
        # In a file with a blank line after every row, a blank line parts nothing.
        parted = not self.grid.adjoin(previous, record) and self._is_single_spaced(previous)
        if not (titled or (parted and self.breaks.heads_table(record))):
            return False
        if titled and not between:
            between, self.previous = [previous], None
        start = min(
            (row.line for row in between if not _FOOTNOTE.match(self.grid.text_of(row))), default=record.line
        )
        self.remarks, self.held = (
            [row for row in rows if row.line < start] for rows in (self.remarks, self.held)
        )
        word = self.grid.line_word
        self.notes.append(
            f"Read the first table only. A second table starts at {word} {start}, with its header on {word} "
            f"{record.line}: to read that one, use --skip-rows {start - 1}."
        )
        self.left_out.append(f"the second table, from {word} {start}")
        return True

    def _is_single_spaced(self, previous: Record) -> bool:
        return previous.line - self.layout.first_line < 1.5 * self.n_rows

    def _is_remark(self, record: Record, previous: Record | None) -> bool:
        """Whether this is a comment, or a lone phrase that is plainly not the label of an empty row."""
        cells, first = record.cells, self.layout.first_column
        opening = cells[0].lstrip()
        if opening.startswith(COMMENT_MARKS) and self.reader.read(opening) is None:
            could_be_label = first in self.unread and len(cells) == self.layout.width and opening[1:2].strip()
            return not (could_be_label and any(map(self.reader.is_number, cells)))
        if len(cells) > first + 1 and cells[first + 1] and cells[-1]:
            return False
        phrases = [cell for cell in cells if cell.strip()]
        if len(phrases) != 1 or self.reader.read(phrases[0]) is not None:
            return False
        set_apart = (
            previous is not None and self._is_single_spaced(previous) and record.line > previous.line + 1
        )
        return set_apart or bool(_FOOTNOTE.match(phrases[0]))

    def _may_be_footer(self, cells: list[str]) -> bool:
        if len(cells) == self.layout.width and cells[-1].strip():
            return False
        if not self._fits(cells):
            readings = [self.reader.read(cell) for cell in cells if cell.strip()]
            parsed = [self.reader.read(cell) for at, cell in enumerate(cells) if at not in self.unread]
            numbers = sum(reading is not None and not np.isnan(reading) for reading in parsed)
            return parsed.count(None) > numbers or (not numbers and None in readings and len(readings) == 1)
        first = self.layout.first_column
        return (
            first not in self.unread
            and is_blank(cells[first + 1 :])
            and self.reader.read(cells[first]) is None
        )

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.layout.least_width and is_blank(cells[self.layout.width :])

    def _add(self, record: Record, last: bool = False) -> None:
        cells = self._fitted(record, last)
        if self.blank_columns:
            self.blank_columns = {column for column in self.blank_columns if not cells[column].strip()}
        for column, spellings in self.spelled.items():
            spellings.append(cells[column])
        if self.cells is not None:
            self.cells[self.n_rows] = cells
        for column in self.unread:
            cells[column] = ""
        self.parser.add(cells)
        self.lines[self.n_rows] = record.line
        self.n_rows += 1

    def _fitted(self, record: Record, last: bool) -> list[str]:
        cells, width = record.cells, self.layout.width
        if len(cells) == width:
            return cells
        if self._fits(cells) or (self.pad_rows and len(cells) < width):
            return (cells + [""] * (width - len(cells)))[:width]
        if len(cells) > width:
            advice = "A label may hold an unquoted separator, or --delimiter may be needed"
        elif any(self.reader.read(cell) is None for at, cell in enumerate(cells) if at not in self.unread):
            advice = "If it is a remark, delete it or put # before it"
        elif last:
            advice = "The file looks truncated. To take the absent cells as missing, use --pad-rows"
        elif self.grid.delimiter == WHITESPACE:
            advice = "With spaces as separators, a missing cell must be written out, as NA"
        else:
            advice = "If its last cells are simply missing, use --pad-rows"
        raise InputError(
            f"{self.grid.place(record.line)} has {counted(len(cells), 'field')}, "
            f"but the table has {width}. {advice}"
        )

    def _is_summary(self, record: Record) -> bool:
        """Whether the last row is called a total or a mean, and really is one."""
        label = next(cell for cell in record.cells if cell.strip())
        if not _SUMMARY.fullmatch(label) or not self._fits(record.cells) or self.n_rows < 2:
            return False
        claimed = np.array(
            [self.reader.read(cell) for cell in record.cells[: self.layout.width]], dtype=float
        )
        given = np.flatnonzero(np.isfinite(claimed))
        rows = self.parser.values()
        cells = np.ma.masked_invalid(rows[:, given[:50]])
        claimed, slack = claimed[given[:50]], 0.01 * np.abs(cells).mean(axis=0)
        matches = (np.abs(claimed - cells.sum(axis=0)) <= slack + 0.005 * np.abs(claimed)) | (
            np.abs(claimed - cells.mean(axis=0)) <= slack
        )
        if not matches.count() or matches.mean() < 0.5:
            return False
        self.notes.append(f"Skipped the last row, {quoted(label)}, which sums up the others.")
        self.left_out.append(f"the row {quoted(label)}")
        return True

    def _finished(self, remarks: list[Record]) -> Body:
        blank_rows = [above for above in self.blank_rows if above < self.n_rows]
        if remarks:
            self.notes.append(
                f"Skipped {counted(len(remarks), 'comment or footnote line')}, from {self.grid.line_word} "
                f"{remarks[0].line}: {quoted(self.grid.text_of(remarks[0]))}."
            )
            self.left_out.append(counted(len(remarks), "comment or footnote line"))
        if repeats := self.repeated_headers:
            self.notes.append(
                f"Skipped {counted(len(repeats), 'repeat')} of the header, from {self.grid.line_word} "
                f"{repeats[0].line}, and read on."
            )
            self.left_out.append(f"{counted(len(repeats), 'repeat')} of the header")
        if blank_rows:
            self.notes.append(f"Skipped {counted(len(blank_rows), 'blank row')} inside the table.")
        return Body(
            values=self.parser.values(),
            lines=self.lines[: self.n_rows],
            spelled=self.spelled,
            cells=None if self.cells is None else self.cells[: self.n_rows],
            irregular=self.parser.irregular,
            blank_columns=self.blank_columns,
            blank_rows=blank_rows,
            notes=self.notes,
            left_out=self.left_out,
        )
