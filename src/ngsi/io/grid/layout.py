"""Work out from the top of a grid where the table starts, what names its columns, and which hold text."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from ngsi.errors import InputError
from ngsi.io.cells import NumberReader
from ngsi.io.grid.numeric_header import are_years, looks_like_header
from ngsi.io.grid.records import (
    COMMENT_MARKS,
    SAMPLE_COLUMNS,
    SAMPLE_ROWS,
    Grid,
    Record,
    is_blank,
)
from ngsi.io.identifiers import find_identifiers
from ngsi.io.options import WHITESPACE, ReadOptions
from ngsi.io.wording import counted, quoted
from ngsi.limits import check_size

_SAMPLE_CELLS = 1_000_000
_RULE = re.compile(r"[-=:+–—\s]*")
_LEADING_MARK = re.compile(r"^(#+|//)\s+(?=\S)")
_CORNER_NAME = re.compile(r"(?i)(\w+[ _.])?(name|id|label)s?|sample|gene|country|date|time|index|subject")
_ZERO_PADDED = re.compile(r"0\d\d+")


@dataclass
class Layout:
    width: int
    #: Rows may leave out the cells from here on, which only a trailing separator made.
    least_width: int
    first_line: int
    #: The first column after any empty margin.
    first_column: int
    names: list[str] | None
    #: The first columns, if the header has no names for them, which is how R and pandas write row names.
    unnamed_labels: set[int]
    text_columns: set[int]
    #: Numeric columns that may turn out to be labels, so that their spelling is worth keeping.
    likely_labels: set[int]
    notes: list[str] = field(default_factory=list)


class _Sample:
    """The first records, with each cell classed as a number, a word or a gap."""

    def __init__(self, grid: Grid, reader: NumberReader, pad_rows: bool) -> None:
        self.records = _first_records(grid)
        if pad_rows:
            widest = max(len(cells) for _, cells in self.records)
            self.records = [
                Record(line, cells + [""] * (widest - len(cells))) for line, cells in self.records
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
        self.number = ~np.isnan(self.values)
        self.values[np.isinf(self.values)] = np.nan  # refused later, with its place
        marked = np.array([cells[0].lstrip().startswith(COMMENT_MARKS) for _, cells in self.records])
        self.comment = marked & self.word[:, 0]
        has_numbers = self.number.any(axis=1)
        if np.count_nonzero(has_numbers & ~self.comment) < 2:
            self.comment &= ~has_numbers  # labels such as #1 and #2
        rows = np.flatnonzero(has_numbers & ~self.comment)
        if not len(rows):
            raise _no_numbers(grid, self.records)
        # Weighing rows by their numbers keeps a long preamble from outvoting a short table.
        weights: Counter[int] = Counter()
        for row in rows.tolist():
            weights[int(self.lengths[row])] += int(self.number[row].sum())
        self.width = weights.most_common(1)[0][0]
        typical = rows[self.lengths[rows] == self.width]
        self.body = typical[1:] if len(typical) > 1 else typical
        words, numbers = self.word[self.body].sum(axis=0), self.number[self.body].sum(axis=0)
        self.is_text = (words > 0) & (words >= numbers)
        self.is_numeric = (numbers > 0) & ~self.is_text
        self.n_numbers = self.number[:, ~self.is_text].sum(axis=1)
        self.n_words = self.word[:, ~self.is_text].sum(axis=1)
        self.used_width = max(_used_width(self.records[row].cells) for row in typical)
        self.first_column = int(self.filled[self.body].any(axis=0).argmax())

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
        distinct = len({self.records[row].cells[self.first_column] for row in self.body}) == len(self.body)
        return bool(self.is_text[self.first_column] or (distinct and np.all(column == np.rint(column))))


def find_layout(grid: Grid, reader: NumberReader, options: ReadOptions) -> Layout:
    sample = _Sample(grid, reader, options.pad_rows)
    check_size((grid.most_rows, sample.width), source=grid.source)
    header, start = _find_header(sample, grid, options)
    if len(sample.records) == 1:
        raise InputError(
            f"{grid.source} has too few rows: its only one is {quoted(grid.text_of(sample.records[0]))}"
        )
    if start >= len(sample.records):
        raise InputError(f"{grid.source} has a header but no rows of data")
    names = None if header is None else _names(sample, header, grid)
    first = sample.first_column
    if names is not None:
        first = min(first, next((at for at, name in enumerate(names) if name), first))
    layout = Layout(
        width=sample.width,
        least_width=max(sample.used_width, _used_width(names or [])),
        first_line=sample.records[start].line,
        first_column=first,
        names=names,
        unnamed_labels=_unnamed_labels(sample, names) if names else set(),
        text_columns={at for at in np.flatnonzero(sample.is_text).tolist() if at < sample.width},
        likely_labels=_likely_labels(sample, names),
    )
    if above := [record for row, record in enumerate(sample.records[:start]) if row != header]:
        layout.notes.append(
            f"Skipped {counted(len(above), grid.line_word)} above the data, from "
            f"{quoted(grid.text_of(above[0]))}. --skip-rows says where the table starts."
        )
    if header is None and options.header is None:
        layout.notes.append("Found no header. If the first row names the columns, use --header.")
    elif header is not None and options.header is None and sample.n_numbers[header] > sample.n_words[header]:
        layout.notes.append("Took the first row of numbers as the header. If it is data, use --no-header.")
    return layout


def has_zero_padded_codes(cells: list[str]) -> bool:
    """Whether these are codes such as 00501, which are labels however numeric they look."""
    return all(map(str.isdigit, cells)) and any(map(_ZERO_PADDED.fullmatch, cells))


def _find_header(sample: _Sample, grid: Grid, options: ReadOptions) -> tuple[int | None, int]:
    """The header's row, if any, and the first row of data, both as positions in the sample."""
    top = int((~sample.comment).argmax())
    if options.skip_rows is not None and options.header is not None:
        return (0, 1) if options.header else (None, 0)
    full = sample.first_full_row()
    worded = (
        []
        if options.header is False
        else [row for row in range(full) if _is_worded_header(sample, row, grid)]
    )
    worded = [row for row in worded if not sample.comment[row]] or [row for row in worded if row == full - 1]
    if worded:
        # Of names, groups and units, the names vary most. A blank line parts a title from all of them.
        block = [
            row
            for row in worded
            if sample.records[worded[-1]].line - sample.records[row].line == worded[-1] - row
        ]
        if grid.delimiter == WHITESPACE:  # a title may have as many words as the table has columns
            block.sort(key=lambda row: ("(" in grid.text_of(sample.records[row]), -row))
        header = max(block, key=lambda row: _distinct_names(sample, row))
        only_groups = _distinct_names(sample, header) < sample.used_width - sample.first_column - 1
        years_follow = are_years(sample.values[full], sample.values[sample.body[sample.body > full]])
        if not ((only_groups or years_follow) and _is_numeric_header(sample, full)):
            return header, _first_row_under(sample, worded[-1])
    if options.header or (options.header is None and _is_numeric_header(sample, full)):
        return full, _first_row_under(sample, full)
    if options.skip_rows is not None:
        return None, top
    start = full
    while start > 0 and _may_be_data(sample, start - 1, options):
        start -= 1
    if start and options.header is None:
        _refuse_misfit_header(sample, start - 1, grid)
    return None, start


def _is_worded_header(sample: _Sample, row: int, grid: Grid) -> bool:
    cells = _without_mark(sample.records[row].cells, grid)
    named = sample.filled[row, sample.is_numeric].sum() + (len(cells) < sample.used_width)
    if not sample.n_words[row] or 2 * named < sample.is_numeric.sum() or _is_rule(cells):
        return False
    if len(cells) == sample.used_width - 1:
        return len(cells) > 1 and not sample.comment[row] and sample.first_column_can_name_rows()
    lone_title = sum(map(bool, cells)) == 1 and sample.used_width - sample.first_column > 1 and cells[0]
    return len(cells) >= sample.used_width and is_blank(cells[sample.width :]) and not lone_title


def _is_numeric_header(sample: _Sample, row: int) -> bool:
    cells, first = sample.records[row].cells, sample.first_column
    below = sample.body[sample.body > row]
    if not len(below):
        return False
    if len(cells) == sample.used_width - 1:
        names = sample.values[row, : len(cells)]
        in_order = bool(np.all(np.diff(names) > 0))
        return in_order and bool(np.all(names == np.rint(names))) and sample.first_column_can_name_rows()
    corner = cells[first].strip() if first < len(cells) else ""
    counter = bool(np.all(np.diff(sample.values[below, first]) == 1)) and len(below) > 2
    if (sample.is_text[first] or counter) and (not corner or _CORNER_NAME.fullmatch(corner)):
        unique = sample.filled[below, first].all() and sample.records[below[0]].cells[first] != cells[first]
        if unique and len(set(cells[first : sample.used_width])) == sample.used_width - first:
            return True
    columns = sample.is_numeric.copy()
    columns[first] &= not counter
    has_words = bool(sample.n_words[row])
    return looks_like_header(
        sample.values[row, columns], sample.values[below][:, columns], has_words=has_words
    )


def _first_row_under(sample: _Sample, header: int) -> int:
    """The first row after the header and any units or ruled lines that belong to it."""
    row = header + 1
    while row < len(sample.records) and not sample.n_numbers[row]:
        if not (sample.n_words[row] or _is_rule(sample.records[row].cells)):
            break
        row += 1
    return row


def _may_be_data(sample: _Sample, row: int, options: ReadOptions) -> bool:
    """Whether a row above the first full one belongs to a table that has no header."""
    if sample.comment[row]:
        return False
    if not sample.word[row].any():
        return not _is_rule(sample.records[row].cells)
    labelled_gaps = not sample.n_words[row] and sample.filled[row].sum() > 1
    fits = sample.lengths[row] == sample.width
    return bool(fits and (labelled_gaps or (options.header is False and sample.filled[row].sum() > 1)))


def _refuse_misfit_header(sample: _Sample, row: int, grid: Grid) -> None:
    """A line of names that does not match the rows below means that something was split wrongly."""
    line, cells = sample.records[row]
    n_names = sum(bool(cell.strip()) for cell in cells)
    if grid.delimiter != WHITESPACE and not sample.comment[row] and n_names >= max(2, sample.used_width / 2):
        raise InputError(
            f"{grid.place(line)} has {counted(len(cells), 'field')}, but the rows below have {sample.width}. "
            f"If it is a title, use --skip-rows {line}; if the rows leave out their last cells, --pad-rows; "
            "otherwise check --delimiter and --decimal"
        )


def _names(sample: _Sample, row: int, grid: Grid) -> list[str]:
    """One name per column, empty where there is none."""
    line, cells = sample.records[row]
    names = [cell.strip() for cell in _without_mark(cells, grid)]
    if len(names) == sample.used_width - 1:
        names.insert(0, "")
    if len(names) < sample.used_width or not is_blank(names[sample.width :]):
        raise InputError(
            f"{grid.place(line)}, the header, has {counted(len(names), 'field')}, but the rows below have "
            f"{sample.width}. Check --skip-rows and --delimiter"
        )
    return (names + [""] * sample.width)[: sample.width]


def _unnamed_labels(sample: _Sample, names: list[str]) -> set[int]:
    filled = np.flatnonzero(sample.filled[sample.body].any(axis=0)[: sample.width]).tolist()
    unnamed = [column for column in filled if not names[column]]
    leading = list(takewhile(lambda column: not names[column], filled))
    return set(leading) if 2 * len(unnamed) <= len(filled) else set()


def _likely_labels(sample: _Sample, names: list[str] | None) -> set[int]:
    columns = np.flatnonzero(sample.is_numeric).tolist()
    verdicts = find_identifiers(
        [names[at] if names else None for at in columns if at < sample.width],
        [sample.values[sample.body, at] for at in columns if at < sample.width],
    )
    likely = {columns[at] for at in verdicts}
    first, last = ([sample.records[row].cells[at] for row in sample.body] for at in (sample.first_column, -1))
    if has_zero_padded_codes(first) and not has_zero_padded_codes(last):
        likely.add(sample.first_column)
    return likely


def _without_mark(cells: list[str], grid: Grid) -> list[str]:
    """NumPy and gnuplot write the header as a comment."""
    if grid.delimiter == WHITESPACE and cells[0] in COMMENT_MARKS:
        return cells[1:]
    return [_LEADING_MARK.sub("", cells[0]), *cells[1:]] if grid.delimiter else cells


def _distinct_names(sample: _Sample, row: int) -> int:
    cells = sample.records[row].cells
    return len({cell.strip() for cell in cells} - {""}) + (len(cells) == sample.used_width - 1)


def _used_width(cells: list[str]) -> int:
    return next((at + 1 for at in reversed(range(len(cells))) if cells[at].strip()), 0)


def _is_rule(cells: list[str]) -> bool:
    return all(map(_RULE.fullmatch, cells))


def _first_records(grid: Grid) -> list[Record]:
    records: list[Record] = []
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


def _no_numbers(grid: Grid, records: list[Record]) -> InputError:
    if len(records) == 1:
        return InputError(f"{grid.source} has no rows of numbers, only {quoted(grid.text_of(records[0]))}")
    return InputError(
        f"{grid.place(records[-1].line)} and those above hold no numbers, so this is not a numeric table. "
        f"It reads {quoted(grid.text_of(records[-1]))}. If there is a table, see --delimiter and --skip-rows"
    )
