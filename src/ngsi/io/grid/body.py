"""Read the rows of a table into one preallocated matrix."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells import NumberReader
from ngsi.io.grid.layout import Layout
from ngsi.io.grid.records import COMMENT_MARKS, Grid, Record, is_blank
from ngsi.io.grid.row_parser import RowParser
from ngsi.io.options import WHITESPACE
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
    n_words: Counter[int]
    #: The row and the text of each column's first word.
    first_words: dict[int, tuple[int, str]]
    #: Columns with nothing written in them, not even NA.
    blank_columns: set[int]
    #: For each row of bare separators, how many rows of data lie above it.
    blank_rows: list[int]
    notes: list[str]


class BodyReader:
    """One pass over a grid. `unread` columns are not parsed, and `spelled` ones are kept as text."""

    def __init__(
        self,
        grid: Grid,
        layout: Layout,
        reader: NumberReader,
        *,
        unread: Collection[int],
        spelled: Collection[int],
        pad_rows: bool,
    ) -> None:
        self.grid, self.layout, self.reader = grid, layout, reader
        self.unread, self.pad_rows = unread, pad_rows
        self.parser = RowParser(grid.most_rows, layout.width, reader)
        self.lines = np.empty(grid.most_rows, dtype=np.int64)
        self.spelled: dict[int, list[str]] = {column: [] for column in spelled}
        self.blank_columns = set(range(layout.width))
        self.blank_rows: list[int] = []
        self.notes: list[str] = []
        self.n_rows = 0

    def read(self) -> Body:
        remarks: list[Record] = []
        held: list[Record] = []  # a footer if nothing follows, and otherwise a fault
        previous: Record | None = None
        for record in self.grid.records():
            if record.line < self.layout.first_line:
                continue
            if is_blank(record.cells):
                if len(record.cells) > 1:
                    self.blank_rows.append(self.n_rows + (previous is not None))
            elif self._is_remark(record, previous):
                remarks.append(record)
            elif previous is not None and self._may_be_footer(record.cells):
                held.append(record)
            else:
                # The last row waits, as it may turn out to be a row of totals.
                for row in filter(None, (previous, *held)):
                    self._add(row)
                previous, held = record, []
        if previous is not None and not self._is_summary(previous):
            self._add(previous, last=not held)
        return self._finished(remarks + held)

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
        single_spaced = previous is not None and previous.line - self.layout.first_line < 1.5 * self.n_rows
        set_apart = previous is not None and single_spaced and record.line > previous.line + 1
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
        return True

    def _finished(self, remarks: list[Record]) -> Body:
        blank_rows = [above for above in self.blank_rows if above < self.n_rows]
        if remarks:
            self.notes.append(
                f"Skipped {counted(len(remarks), 'comment or footnote line')}, from {self.grid.line_word} "
                f"{remarks[0].line}: {quoted(self.grid.text_of(remarks[0]))}."
            )
        if blank_rows:
            self.notes.append(f"Skipped {counted(len(blank_rows), 'blank row')} inside the table.")
        return Body(
            values=self.parser.values(),
            lines=self.lines[: self.n_rows],
            spelled=self.spelled,
            n_words=self.parser.n_words,
            first_words=self.parser.first_words,
            blank_columns=self.blank_columns,
            blank_rows=blank_rows,
            notes=self.notes,
        )
