"""Tell the rows of a table from what lies among and under them: remarks, totals and further tables."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import dropwhile, islice, takewhile

import numpy as np
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.files.source import BLOCK_BYTES
from ngsi.io.grid.layout import Layout
from ngsi.io.grid.records import COMMENT_MARKS, SAMPLE_ROWS, Grid, Run, TextRecord, is_blank
from ngsi.io.grid.sample import is_labelled_row
from ngsi.io.grid.second_table import TableBreaks
from ngsi.io.options import WHITESPACE
from ngsi.io.wording import counted, quoted

#: pandas cuts a cell short at NUL, so it gets this instead, which Unicode keeps for internal use.
FOR_NUL = "\uffff"
_FOOTNOTE = re.compile(
    r"(?i)\s*([#%*†©`]|//|(data )?(sources?|notes?)\b|(last updated|generated|exported)\b)"
)
_SUMMARY = re.compile(r"(?i)\s*((grand |column )?totals?|sum|summe|gesamt|all|mean|average):?\s*")


class Rows:
    """One pass over a grid. The `unread` columns are not expected to hold numbers."""

    def __init__(
        self, grid: Grid, layout: Layout, reader: NumberReader, unread: Collection[int], pad_rows: bool
    ) -> None:
        self.grid, self.layout, self.reader = grid, layout, reader
        self.unread, self.pad_rows = unread, pad_rows
        self.breaks = TableBreaks(grid, layout, reader)
        #: What parts the cells in `text`.
        self.delimiter = grid.delimiter if grid.delimiter and grid.runs else ","
        self.n_rows = 0
        self.has_nul = False
        #: For each row of bare separators, how many rows of data lie above it.
        self.blank_rows: list[int] = []
        self.notes: list[str] = []
        #: What was skipped among and under the rows.
        self.left_out: list[str] = []
        self.remarks: list[TextRecord] = []
        self.repeated_headers: list[TextRecord] = []
        # The last row waits, as it may turn out to be a row of totals, or the title of another table.
        self.previous: TextRecord | None = None
        # A footer if nothing follows, and otherwise a fault.
        self.held: list[TextRecord] = []
        self._is_one_column, self._n_gaps = layout.width - len(layout.blank_columns) == 1, 0
        self._last_blank = self._last_row = 0
        self._lines: list[range] = []
        self._added = io.StringIO()
        self._writer = csv.writer(self._added, delimiter=self.delimiter, quoting=csv.QUOTE_ALL)

    @property
    def lines(self) -> list[int]:
        """The line on which each row starts."""
        return [line for lines in self._lines for line in lines]

    def take_lines(self, count: int) -> list[int]:
        """The first of `lines`, which are then forgotten."""
        lines = self.lines
        self._lines = [range(line, line + 1) for line in lines[count:]]
        return lines[:count]

    def text(self, with_summary: bool = False) -> Iterator[bytes]:
        """The rows as CSV, each with one cell for each column, short of a last one that is called a total."""
        grid, layout = self.grid, self.layout
        pieces: Iterator[Run | TextRecord] = (
            grid.runs(layout.first_line, layout.width, self.breaks.first_name)
            if grid.runs
            else dropwhile(lambda record: record.line < layout.first_line, grid.records())
        )
        for piece in pieces:
            if isinstance(piece, Run):
                self._add_waiting()
                self._lines.append(range(piece.line, piece.line + piece.n_lines))
                self.n_rows += piece.n_lines
                yield from self._flushed()
                yield piece.text
            elif not self._take(piece):
                break
            elif self._added.tell() > BLOCK_BYTES:
                yield from self._flushed()
        if self.previous is not None and (with_summary or not _SUMMARY.fullmatch(_label(self.previous))):
            self._add(self.previous, last=not self.held)
            self.previous = None
        yield from self._flushed()

    def last_unless_summary(self, sums: Callable[[int], NDArray[np.float64]]) -> Iterator[bytes]:
        """What `text` kept back, unless it sums up the columns with these `sums_of`. The notes then end."""
        if self.previous is not None and not self._is_summary(self.previous, sums):
            self._add(self.previous, last=not self.held)
        self._note_skipped(self.remarks + self.held)
        return self._flushed()

    def _flushed(self) -> Iterator[bytes]:
        if text := self._added.getvalue():
            self._added.seek(0)
            self._added.truncate()
            yield text.encode(errors="replace")

    def _take(self, record: TextRecord) -> bool:
        """Deal with one record, and say whether the table goes on."""
        if is_blank(record.cells) and (self.held or not self._is_empty_cell(record)):
            self._last_blank = record.line
            if len(record.cells) > 1 and not self._is_one_column:
                self.blank_rows.append(self.n_rows + (self.previous is not None))
        elif self._is_empty_cell(record):
            self._take_row(record)
        elif self.previous is not None and self._starts_second_table(record, self.previous):
            return False
        elif self.breaks.repeats_header(record):
            self.repeated_headers.append(record)
        elif self._is_remark(record, self.previous):
            self.remarks.append(record)
        elif self.previous is not None and self._may_be_footer(record.cells):
            self.held.append(record)
        else:
            self._take_row(record)
        return True

    def _take_row(self, record: TextRecord) -> None:
        gaps = self._gaps_before(record)
        self._add_waiting()
        for line in gaps:
            self._add(TextRecord(line, [""] * self.layout.width))
        self._n_gaps += len(gaps)
        self.previous, self._last_row = record, record.line

    def _gaps_before(self, record: TextRecord) -> range:
        """In a table of one column, an empty cell is a blank line. Without it, later rows would move up."""
        if not self._is_one_column or self.held or self._has_spacing:
            return range(0)
        if self.previous is None:
            return range(self._top, record.line) if record.line == self.layout.first_line else range(0)
        above = max([self.previous, *self.remarks[-1:], *self.repeated_headers[-1:]])
        return range(self.previous.next_line, record.line) if above is self.previous else range(0)

    @property
    def _top(self) -> int:
        """The line of the one column's first cell: under the header, or else the first that is written."""
        first = self.layout.first_line
        above = takewhile(lambda own: own.line < first, self.grid.records())
        if self.layout.header_rows:
            return max(own.next_line for own in above if not is_blank(own.cells))
        return min((own.line for own in above if self._is_empty_cell(own)), default=first)

    def _is_empty_cell(self, record: TextRecord) -> bool:
        """Whether it is a pair of quotes, as pandas writes a gap in a table of one column."""
        return self._is_one_column and self.grid.delimiter is not None and record.cells == [""]

    @cached_property
    def _has_spacing(self) -> bool:
        """Whether a blank line follows every row."""
        rows = (
            own.line
            for own in self.grid.records()
            if own.line >= self.layout.first_line and not is_blank(own.cells)
        )
        steps = np.diff(list(islice(rows, SAMPLE_ROWS)))
        return bool(steps.min(initial=2) > 1)

    def _add_waiting(self) -> None:
        for row in filter(None, (self.previous, *self.held)):
            self._add(row)
        self.previous, self.held = None, []

    def _starts_second_table(self, record: TextRecord, previous: TextRecord) -> bool:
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

    def _is_single_spaced(self, previous: TextRecord) -> bool:
        return previous.line - self.layout.first_line < 1.5 * self.n_rows

    def _is_remark(self, record: TextRecord, previous: TextRecord | None) -> bool:
        """Whether this is a comment, or a lone phrase that is plainly not the label of an empty row."""
        cells, first = record.cells, self.layout.first_column
        opening = cells[0].lstrip()
        if opening.startswith(COMMENT_MARKS) and self.reader.read(opening) is None:
            return not is_labelled_row(cells, self.layout.width, self.unread, self.grid, self.reader)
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

    def _add(self, record: TextRecord, last: bool = False) -> None:
        cells = self._fitted(record, last)
        if "\0" in "".join(cells):
            if any("\0" in cell for at, cell in enumerate(cells) if at not in self.unread):
                raise InputError(f"{self.grid.place(record.line)} holds a NUL character among numbers")
            cells, self.has_nul = [cell.replace("\0", FOR_NUL) for cell in cells], True
        self._writer.writerow(cells)
        self._lines.append(range(record.line, record.line + 1))
        self.n_rows += 1

    def _fitted(self, record: TextRecord, last: bool) -> list[str]:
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

    def _is_summary(self, record: TextRecord, sums: Callable[[int], NDArray[np.float64]]) -> bool:
        """Whether a row that is called a total or a mean really is one."""
        if not self._fits(record.cells) or self.n_rows < 2:
            return False
        numbers = (at for at, cell in enumerate(record.cells) if self.reader.is_number(cell))
        given = dict(islice(((at, own) for at in numbers if (own := sums(at))[0]), 50))
        if not given:
            return False
        claimed = np.array([self.reader.read(record.cells[at]) for at in given])
        count, total, size = np.array(list(given.values())).T
        slack = 0.01 * size / count
        matches = (np.abs(claimed - total) <= slack + 0.005 * np.abs(claimed)) | (
            np.abs(claimed - total / count) <= slack
        )
        if matches.mean() < 0.5:
            return False
        self.notes.append(f"Skipped the last row, {quoted(_label(record))}, which sums up the others.")
        self.left_out.append(f"the row {quoted(_label(record))}")
        return True

    def _note_skipped(self, remarks: list[TextRecord]) -> None:
        self.blank_rows = [above for above in self.blank_rows if above <= self.n_rows]
        if remarks:
            opening = "" if self.grid.is_private else f": {self.grid.cited(remarks[0])}"
            self.notes.append(
                f"Skipped {counted(len(remarks), 'comment or footnote line')}, from {self.grid.line_word} "
                f"{remarks[0].line}{opening}."
            )
            self.left_out.append(counted(len(remarks), "comment or footnote line"))
        if repeats := self.repeated_headers:
            self.notes.append(
                f"Skipped {counted(len(repeats), 'repeat')} of the header, from {self.grid.line_word} "
                f"{repeats[0].line}, and read on."
            )
            self.left_out.append(f"{counted(len(repeats), 'repeat')} of the header")
        if self._n_gaps:
            self.notes.append(f"Took {counted(self._n_gaps, 'blank line')} in the one column as missing.")
        if (
            self._is_one_column
            and not self.left_out
            and self._last_blank > self._last_row + self._has_spacing
        ):
            self.notes.append(
                "Took the blank end of the file as no cells. If values are missing there, write NA."
            )
        if inside := sum(above < self.n_rows for above in self.blank_rows):
            self.notes.append(f"Skipped {counted(inside, 'blank row')} inside the table.")


def sums_of(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """How many are finite, their sum and that of their sizes. Those of a column's parts add up."""
    finite = numbers[np.isfinite(numbers)]
    return np.array([len(finite), finite.sum(), np.abs(finite).sum()])


def _label(record: TextRecord) -> str:
    return next(filter(str.strip, record.cells), "")
