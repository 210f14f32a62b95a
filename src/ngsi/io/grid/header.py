"""Find the rows that name a table's columns, and the first row of data under them."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ngsi.errors import InputError
from ngsi.io.grid.numeric_header import are_years, looks_like_header
from ngsi.io.grid.records import COMMENT_MARKS, Grid, is_blank
from ngsi.io.grid.sample import Sample
from ngsi.io.options import WHITESPACE, ReadOptions
from ngsi.io.wording import counted

_RULE = re.compile(r"[-=:+–—\s]*")
_LEADING_MARK = re.compile(r"^(#+|//)\s+(?=\S)(?!of\s)")  # "# of children" is a name
_CORNER_NAME = re.compile(r"(?i)(\w+[ _.])?(name|id|label)s?|sample|gene|country|date|time|index|subject")
_UNIT_LABEL = re.compile(r"(?i)[-(\[]|(units?|type|format|text|string)\b")
_DATE = re.compile(
    r"(?i)\d{4}[-/.:_ ]?[qmw]\d|\d{4}[-/]\d\d?|\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d\d|[a-z]{3,9}[- ]\d{4}"
)
_MOST_CODE_ROWS = 3


@dataclass
class Header:
    """Rows are positions in the sample."""

    #: The first row of data.
    start: int
    #: The row whose cells differ most from each other, if there is a header.
    main: int | None = None
    #: The first row of the header, which runs from here to `start`.
    top: int = 0


def find_header(sample: Sample, grid: Grid, options: ReadOptions) -> Header:
    known = {name.casefold() for name in options.known_names if options.header is not False}
    counts = [
        len(known & {cell.strip().casefold() for cell in cells}) for _, cells in sample.records if known
    ]
    if not any(counts) or (max(counts) < 2 and not counts[0]):
        return _guessed_header(sample, grid, options)
    named = counts.index(max(counts))
    with suppress(InputError):
        guess = _guessed_header(sample, grid, options)
        if guess.main is not None and guess.top <= named < guess.start < len(sample.records):
            return guess
    return Header(named + 1, named, named)


def _guessed_header(sample: Sample, grid: Grid, options: ReadOptions) -> Header:
    top = int((~sample.comment).argmax())
    if options.skip_rows is not None and options.header is not None:
        return Header(1, 0) if options.header else Header(0)
    if sample.is_all_text:
        n_filled = sample.filled.sum(axis=1)
        full = int(((2 * n_filled > np.median(n_filled[sample.body])) & ~sample.comment).argmax())
        return Header(full) if options.header is False else Header(full + 1, full, full)
    full = sample.first_full_row()
    candidates = [] if options.header is False else range(full)
    worded = [row for row in candidates if _is_worded_header(sample, row, grid)]
    worded = [row for row in worded if not sample.comment[row]] or [row for row in worded if row == full - 1]
    block = _adjoining(sample, worded, grid)
    if stray := next((row for row in block[1:] if _is_row_with_a_word(sample, row)), 0):
        main = max((row for row in block if row < stray), key=lambda row: _distinct_names(sample, row))
        return Header(min(stray, _first_row_under(sample, main)), main, _top(sample, block[0], grid))
    if block:
        # Of names, groups and units, the names vary most.
        ranked = block
        if grid.delimiter == WHITESPACE:  # a title may have as many words as the table has columns
            ranked = sorted(block, key=lambda row: ("(" in grid.text_of(sample.records[row]), -row))
        main = max(ranked, key=lambda row: _distinct_names(sample, row))
        only_groups = _distinct_names(sample, main) < sample.used_width - sample.first_column - 1
        years = _holds_years(sample, full)
        if not ((only_groups and years) or ((only_groups or years) and _is_numeric_header(sample, full))):
            return Header(_first_row_under(sample, worded[-1]), main, _top(sample, block[0], grid))
        return Header(_first_row_under(sample, full), full, _top(sample, full, grid))
    years_over_names = _holds_years(sample, full) and _is_worded_header(sample, full + 1, grid)
    if options.header or (options.header is None and (years_over_names or _is_numeric_header(sample, full))):
        return Header(_first_row_under(sample, full), full, _top(sample, full, grid))
    if options.skip_rows is not None:
        return Header(top)
    start = full
    while start > 0 and _may_be_data(sample, start - 1, options):
        start -= 1
    if start and options.header is None:
        _refuse_misfit_header(sample, start - 1, grid)
    return Header(start)


def count_code_rows(sample: Sample, start: int) -> int:
    """How many rows from `start` on describe the columns, as "Transform:" does above a column of dates."""
    rows = np.flatnonzero(~sample.comment & (sample.lengths == sample.width))
    rows = rows[rows >= start]
    labels = sample.first_cells(rows)
    if len(rows) < 2 * _MOST_CODE_ROWS or rows[0] != start or not sample.is_text[sample.first_column]:
        return 0
    below = labels[_MOST_CODE_ROWS:]
    dated = sum(_DATE.match(label) is not None for label in below) > 0.9 * len(below)
    colons = any(label.endswith(":") for label in below)

    def is_code_row(label: str) -> bool:
        worded = any(map(str.isalpha, label)) and not any(map(str.isdigit, label))
        return worded and (dated or (label.endswith(":") and not colons))

    return next((at for at, label in enumerate(labels[: _MOST_CODE_ROWS + 1]) if not is_code_row(label)), 0)


def _adjoining(sample: Sample, rows: list[int], grid: Grid) -> list[int]:
    """The last of `rows` with no blank line among them, which would part a title from the header."""
    top = rows[-1] if rows else 0
    while top > 0 and grid.adjoin(*sample.records[top - 1 : top + 1]):
        top -= 1
    return [row for row in rows if row >= top]


def _top(sample: Sample, row: int, grid: Grid) -> int:
    """Go up from `row` over rows of group names, which stand over some of the numbers only."""
    while row > 0 and grid.delimiter != WHITESPACE and grid.adjoin(*sample.records[row - 1 : row + 1]):
        over_numbers = sample.filled[row - 1, sample.first_column + 1 :].any()
        if sample.comment[row - 1] or sample.lengths[row - 1] != sample.width or not over_numbers:
            break
        row -= 1
    return row


def _holds_years(sample: Sample, row: int) -> bool:
    return are_years(sample.values[row], sample.values[sample.body[sample.body > row]])


def _is_worded_header(sample: Sample, row: int, grid: Grid) -> bool:
    cells = without_mark(sample.records[row].cells, grid)
    named = sample.filled[row, sample.is_numeric].sum() + (len(cells) < sample.used_width)
    if not sample.n_words[row] or 2 * named < sample.is_numeric.sum() or is_rule(cells):
        return False
    if len(cells) == sample.used_width - 1:
        return len(cells) > 1 and not sample.comment[row] and sample.first_column_can_name_rows()
    lone_title = sum(map(bool, cells)) == 1 and sample.used_width - sample.first_column > 1 and cells[0]
    return len(cells) >= sample.used_width and is_blank(cells[sample.width :]) and not lone_title


def _is_row_with_a_word(sample: Sample, row: int) -> bool:
    """Whether a row under the header is data with a word for its one value, and no row of units or names.

    Its keys then look like those below. Where there are none, only the word's return shows it.
    """
    below = [sample.records[other].cells for other in sample.body[sample.body > row]]
    cells = [cell.strip() for cell in sample.records[row].cells]
    # A second column of numbers may be the year.
    is_one_value = sample.n_words[row] == 1 and sample.n_numbers[row] + 1 == sample.is_numeric.sum() <= 2
    if not is_one_value or len(cells) != sample.width or not below:
        return False
    keys = np.flatnonzero(sample.is_text).tolist()
    if not keys and not sample.n_numbers[row]:
        return any(sample.records[row].cells == other.cells for other in sample.records[row + 1 :])

    def is_key(at: int) -> bool:
        has_digits = {any(map(str.isdigit, other[at])) for other in below}
        is_heading = _CORNER_NAME.fullmatch(cells[at]) or _UNIT_LABEL.match(cells[at])
        return bool(cells[at]) and not is_heading and any(map(str.isdigit, cells[at])) in has_digits

    return all(map(is_key, keys))


def _is_numeric_header(sample: Sample, row: int) -> bool:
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


def _first_row_under(sample: Sample, header: int) -> int:
    """The first row after the header and any units or ruled lines that belong to it."""
    row = header + 1
    while row < len(sample.records) and not sample.n_numbers[row]:
        if not (sample.n_words[row] or is_rule(sample.records[row].cells)):
            break
        row += 1
    return row


def _may_be_data(sample: Sample, row: int, options: ReadOptions) -> bool:
    """Whether a row above the first full one belongs to a table that has no header."""
    if sample.comment[row]:
        return False
    if not sample.word[row].any():
        return not is_rule(sample.records[row].cells)
    labelled_gaps = not sample.n_words[row] and sample.filled[row].sum() > 1
    fits = sample.lengths[row] == sample.width
    return bool(fits and (labelled_gaps or (options.header is False and sample.filled[row].sum() > 1)))


def _refuse_misfit_header(sample: Sample, row: int, grid: Grid) -> None:
    """A line of names that does not match the rows below means that something was split wrongly."""
    line, cells = sample.records[row]
    n_names = sum(bool(cell.strip()) for cell in cells)
    if grid.delimiter != WHITESPACE and not sample.comment[row] and n_names >= max(2, sample.used_width / 2):
        short = ", or if the rows leave out their last cells, --pad-rows" if len(cells) > sample.width else ""
        raise InputError(
            f"{grid.place(line)} has {counted(len(cells), 'field')}, but the rows below have {sample.width}. "
            f"If it is a title, use --skip-rows {sample.records[row].next_line - 1}{short}. "
            "Otherwise check --delimiter and --decimal"
        )


def without_mark(cells: list[str], grid: Grid) -> list[str]:
    """NumPy and gnuplot write the header as a comment."""
    if grid.delimiter == WHITESPACE and cells[0] in COMMENT_MARKS:
        return cells[1:]
    return [_LEADING_MARK.sub("", cells[0]), *cells[1:]] if grid.delimiter else cells


def _distinct_names(sample: Sample, row: int) -> int:
    cells = sample.records[row].cells
    return len({cell.strip() for cell in cells} - {""}) + (len(cells) == sample.used_width - 1)


def is_rule(cells: list[str]) -> bool:
    return all(map(_RULE.fullmatch, cells))
