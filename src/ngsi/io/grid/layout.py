"""Work out from the top of a grid where the table starts, what names its columns, and which hold text."""

from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader, are_codes
from ngsi.io.grid.header import Header, count_code_rows, find_header
from ngsi.io.grid.names import header_cells, name_columns
from ngsi.io.grid.records import Grid, TextRecord, is_blank, used_width
from ngsi.io.grid.sample import Sample, is_labelled_row, take_sample
from ngsi.io.options import ReadOptions
from ngsi.io.roles.identifiers import find_identifiers
from ngsi.io.roles.panel import names_period
from ngsi.io.wording import counted, listed, quoted
from ngsi.limits import check_size


@dataclass
class Layout:
    width: int
    #: Rows may leave out the cells from here on, which only a trailing separator made.
    least_width: int
    first_line: int
    #: The first column after any empty margin.
    first_column: int
    text_columns: set[int]
    #: Columns of digits that are no amounts, such as postcodes and 64-bit IDs.
    code_columns: set[int]
    names: list[str] | None = None
    #: The rows of names, groups, units and codes, each with one cell per column.
    header_rows: list[TextRecord] = field(default_factory=list)
    #: The cells of the row that names the columns best.
    main_header: list[str] = field(default_factory=list)
    #: How many lines above the table belong neither to it nor to its header.
    n_titles: int = 0
    #: The first columns, if the header has no names for them, which is how R and pandas write row names.
    unnamed_labels: set[int] = field(default_factory=set)
    #: Numeric columns that may turn out to be labels, so that their spelling is worth keeping.
    likely_labels: set[int] = field(default_factory=set)
    #: Columns with no name and nothing in them at the top, which may be mere spacing.
    blank_columns: set[int] = field(default_factory=set)
    #: How gaps are spelled at the top.
    gaps: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def find_layout(grid: Grid, reader: NumberReader, options: ReadOptions) -> Layout:
    sample = take_sample(grid, reader, options)
    check_size((grid.most_rows, sample.width), source=grid.source)
    if len(sample.records) == 1 and options.header is not False and not options.known_names:
        raise InputError(f"{grid.source} has too few rows: its only one is {grid.cited(sample.records[0])}")
    text = {*np.flatnonzero(sample.is_text).tolist(), *grid.list_columns}
    header = find_header(sample, grid, options)
    # Above a header, a full row that opens with a mark is metadata. Anywhere else it is data.
    for row in np.flatnonzero(sample.comment).tolist():
        if header.main is None or row > header.main:
            sample.comment[row] = not is_labelled_row(
                sample.records[row].cells, sample.width, text, grid, reader
            )
    header = find_header(sample, grid, options)
    if header.start >= len(sample.records):
        raise InputError(f"{grid.source} has a header but no rows of data")
    body = [sample.records[row].cells for row in sample.body]
    numeric = [at for at in np.flatnonzero(sample.is_numeric).tolist() if at < sample.width]
    layout = Layout(
        width=sample.width,
        least_width=sample.used_width,
        first_line=sample.records[header.start].line,
        first_column=sample.first_column,
        text_columns={at for at in text if at < sample.width},
        code_columns={at for at in numeric if are_codes([cells[at] for cells in body])},
        n_titles=header.start,
    )
    if header.main is None:
        _note_skipped(layout, sample.records[: header.start], grid)
        if options.header is None:
            layout.notes.append("Found no header. If the first row names the columns, use --header.")
    else:
        _read_header(layout, sample, header, header.main, grid, options)
    unnamed = (at for at in range(layout.width) if not (layout.names and layout.names[at]))
    layout.blank_columns = {at for at in unnamed if not any(cells[at].strip() for cells in body)}
    gaps = np.argwhere(sample.filled & ~sample.word & ~sample.number).tolist()
    spellings = {sample.records[row].cells[at] for row, at in gaps}
    layout.gaps = {cell for cell in spellings if reader.read_plain(cell) is not None}
    names = [layout.names[at] if layout.names else None for at in numeric]
    verdicts = find_identifiers(list(names), [sample.values[sample.body, at] for at in numeric])
    layout.likely_labels = {numeric[at] for at in verdicts} | layout.code_columns
    layout.likely_labels.update(at for at, name in zip(numeric, names, strict=True) if names_period(name))
    return layout


def _read_header(
    layout: Layout, sample: Sample, header: Header, main: int, grid: Grid, options: ReadOptions
) -> None:
    first, start = sample.first_column, header.start
    rows = header_cells(sample, header, grid)
    named = name_columns(rows, main, first)
    names, accounted = named.names, set(named.rows)
    if len(named.rows) > 1:
        layout.notes.append(
            f"Joined {len(named.rows)} rows of the header into names such as {quoted(names[-1])}."
        )
    if options.skip_rows is None or options.header is None:
        n_codes = count_code_rows(sample, start)
        cells = sample.records[start].cells
        is_lone = len(cells) == sample.width and is_blank(cells[first + 1 :])
        corners = {bool(rows[row][first].strip()) for row in named.rows}
        # Under several levels of names, pandas gives the name of the row labels a row of its own.
        if is_lone and len(rows) > 1 and (n_codes or (len(named.rows) > 1 and len(corners) == 1)):
            names[first], n_codes = cells[first].strip(), 1
        elif n_codes:
            labels = listed(sample.first_cells(np.arange(start, start + n_codes)))
            labels = counted(n_codes, grid.line_word) if grid.is_private else labels
            layout.notes.append(
                f"Skipped {labels} under the header, as describing the columns. If that is data, use "
                f"--skip-rows {sample.records[main].line - 1} --header."
            )
        codes = range(start, min(start + n_codes, len(sample.records) - 1))
        rows |= {row: sample.records[row].cells for row in codes}
        accounted.update(codes)
        layout.first_line = sample.records[start + len(codes)].line
    layout.names, layout.main_header = names, rows[main]
    layout.header_rows = [_as_written(sample.records[row], cells) for row, cells in rows.items()]
    layout.n_titles = sum(row not in rows for row in range(start))
    layout.least_width = max(layout.least_width, used_width(names))
    layout.first_column = min(first, next((at for at, name in enumerate(names) if name), first))
    layout.unnamed_labels = _unnamed_labels(sample, names)
    _note_skipped(layout, [sample.records[row] for row in range(start) if row not in accounted], grid)
    is_guessed = options.header is None and set(options.known_names).isdisjoint(names)
    if is_guessed and sample.is_all_text:
        layout.notes.append("Took the first row as the header. If it is data, use --no-header.")
    elif is_guessed and len(named.rows) == 1 and sample.n_numbers[main] > sample.n_words[main]:
        layout.notes.append("Took the first row of numbers as the header. If it is data, use --no-header.")


def _as_written(record: TextRecord, cells: list[str]) -> TextRecord:
    """The mark of "# sample" is no part of the name, but a written copy keeps it."""
    is_cut = cells[0] and record.cells[0].endswith(cells[0])
    return TextRecord(record.line, [record.cells[0], *cells[1:]] if is_cut else cells)


def _note_skipped(layout: Layout, above: list[TextRecord], grid: Grid) -> None:
    if above:
        layout.notes.append(
            f"Skipped {counted(len(above), grid.line_word)} above the data, from "
            f"{grid.cited(above[0])}. --skip-rows says where the table starts."
        )


def _unnamed_labels(sample: Sample, names: list[str]) -> set[int]:
    filled = np.flatnonzero(sample.filled[sample.body].any(axis=0)[: sample.width]).tolist()
    unnamed = [column for column in filled if not names[column]]
    leading = list(takewhile(lambda column: not names[column], filled))
    return set(leading) if 2 * len(unnamed) <= len(filled) else set()
