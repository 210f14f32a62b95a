"""Build a Table from a grid: find the layout, read the rows, and give each column its role."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells import NumberReader, without_formula_guard
from ngsi.io.grid.body import Body, BodyReader
from ngsi.io.grid.layout import Layout, find_layout, has_zero_padded_codes
from ngsi.io.grid.records import Grid
from ngsi.io.options import ReadOptions
from ngsi.io.roles import Roles, assign_roles
from ngsi.io.table import Table, locate_columns
from ngsi.io.wording import counted, listed, quoted

_CELLS_PER_MOVE = 2**18


def read_grid(grid: Grid, options: ReadOptions) -> Table:
    reader = NumberReader(grid.decimal, options.missing_words)
    layout = find_layout(grid, reader, options)
    labels = _column_labels(layout)
    dropped = set(locate_columns(labels, options.drop, grid.source, "drop"))
    kept = set(locate_columns(labels, options.keep, grid.source, "keep"))
    label_column = None
    if options.row_labels is not None and not options.wants_no_row_labels:
        label_column = locate_columns(labels, options.row_labels, grid.source, "take the row labels from")[0]
    forced = {label_column} if label_column is not None else set()
    if options.wants_no_row_labels:
        kept.add(layout.first_column)
    forced |= layout.unnamed_labels - kept

    def read_body(unread: set[int], spelled: set[int]) -> Body:
        body_reader = BodyReader(
            grid, layout, reader, unread=unread, spelled=spelled, pad_rows=options.pad_rows
        )
        return body_reader.read()

    unread = layout.text_columns | dropped | forced
    body = read_body(unread, unread | layout.likely_labels)
    if not len(body.values):
        raise InputError(f"{grid.source} has no rows of data")
    for column in layout.text_columns - dropped - forced:
        _count_words(body, column, reader)
    text = _text_columns(body, grid, labels, reader, layout)
    first = layout.first_column
    doubts = _partly_numeric_notes(body, labels, text - {first})
    body.values[:, sorted(text)] = np.nan
    _refuse_infinity(body, grid, labels)
    if first in body.spelled and first not in kept and has_zero_padded_codes(body.spelled[first]):
        forced.add(first)

    spacing = {column for column in body.blank_columns - dropped - forced if not _name_of(layout, column)}
    numeric = sorted(set(range(layout.width)) - text - dropped - forced - spacing)
    roles = assign_roles(
        labels,
        {column: body.values[:, column] for column in numeric},
        source=grid.source,
        named=layout.names is not None,
        dropped=dropped,
        kept=kept,
        unmentioned=forced | spacing | {first},
        from_file=True,
    )
    not_data = set(range(layout.width)) - set(roles.data) - spacing
    if not not_data <= body.spelled.keys():
        del body  # the top of the file hid a text column, and two matrices need not be held at once
        body = read_body(not_data, not_data)
    if label_column is None and not options.wants_no_row_labels:
        label_column = _choose_label_column(body, layout, sorted(not_data - dropped), text)
    table = _table(body, layout, labels, roles, label_column, spacing, grid.source)
    table.delimiter, table.decimal = grid.delimiter, grid.decimal
    table.notes += [*roles.notes, *doubts, *layout.notes, *body.notes, *grid.notes]
    unexplained = (forced | {first}) & not_data - dropped - {label_column, *roles.identifiers}
    if unexplained:
        table.notes.append(f"Set aside as labels: {listed(labels[sorted(unexplained)])}.")
    return table.checked()


def _name_of(layout: Layout, column: int) -> str:
    return layout.names[column] if layout.names else ""


def _column_labels(layout: Layout) -> pd.Index:
    if layout.names is None:
        return pd.RangeIndex(-layout.first_column, layout.width - layout.first_column)
    return pd.Index(
        [without_formula_guard(name) or f"column {at + 1}" for at, name in enumerate(layout.names)]
    )


def _count_words(body: Body, column: int, reader: NumberReader) -> None:
    """Parse a column that looked like text at the top, in case it is mostly numbers further down."""
    cells = body.spelled[column]
    readings = {cell: reader.read(cell) for cell in set(cells)}
    words = [row for row, cell in enumerate(cells) if readings[cell] is None]
    body.values[:, column] = [readings[cell] for cell in cells]
    if words:
        body.n_words[column] = len(words)
        body.first_words[column] = words[0], cells[words[0]]


def _text_columns(body: Body, grid: Grid, labels: pd.Index, reader: NumberReader, layout: Layout) -> set[int]:
    """The columns with no more numbers than words. A word in any other column is an error."""
    n_numbers = Counter({at: np.count_nonzero(~np.isnan(body.values[:, at])) for at in body.n_words})
    text = {column for column, words in body.n_words.items() if words >= n_numbers[column]}
    other_mark = NumberReader("," if reader.decimal == "." else ".")
    # Numbers with the other decimal mark are not text, unless they lead the row, as section numbers do.
    misread = {
        at for at in text if at != layout.first_column and other_mark.is_number(body.first_words[at][1])
    }
    faulty = (body.first_words.keys() - text) | misread
    if not faulty:
        return text
    row, column = min((body.first_words[at][0], at) for at in faulty)
    word = body.first_words[column][1]
    if other_mark.is_number(word):
        advice = f"Most numbers have {reader.decimal!r} as the decimal mark. Correct it, see --decimal,"
    else:
        advice = f"Correct it, call it missing with --missing {quoted(word.strip())},"
    advice += f" or use --drop {quoted(labels[column])}"
    if row == 0 and layout.names is None:
        advice += ". If this row names the columns, use --header"
    elif column == layout.first_column:
        advice += ". If this column names the rows, use --row-labels"
    others = sum(body.n_words[at] for at in faulty) - 1
    also = f" (and {counted(others, 'more cell')} like it)" if others else ""
    place = _place(body, grid, labels, row, column)
    raise InputError(f"{place} holds {quoted(word)} among numbers{also}. {advice}")


def _partly_numeric_notes(body: Body, labels: pd.Index, text: set[int]) -> list[str]:
    """Point to text columns that may be measurements with a word, such as <0.1, for most of their cells."""
    return [
        f"Column {quoted(labels[column])} has {counted(numbers, 'number')} but more words, such as "
        f"{quoted(body.first_words[column][1])}. If a word means missing, name it with --missing."
        for column in sorted(text)
        if 5 * (numbers := int(np.isfinite(body.values[:, column]).sum())) > body.n_words[column]
    ][:3]


def _refuse_infinity(body: Body, grid: Grid, labels: pd.Index) -> None:
    infinite = np.isinf(np.fmax.reduce(body.values, axis=1)) | np.isinf(np.fmin.reduce(body.values, axis=1))
    if infinite.any():
        row = int(infinite.argmax())
        place = _place(body, grid, labels, row, int(np.isinf(body.values[row]).argmax()))
        raise InputError(f"{place} is infinite. Replace infinities with numbers, or leave those cells empty")


def _place(body: Body, grid: Grid, labels: pd.Index, row: int, column: int) -> str:
    name = "" if isinstance(labels, pd.RangeIndex) else f" ({quoted(labels[column])})"
    return (
        f"{grid.place(body.lines[row])} (data row {row + 1}), column {column + 1 + grid.columns_before}{name}"
    )


def _choose_label_column(body: Body, layout: Layout, candidates: list[int], text: set[int]) -> int | None:
    """The first column that tells all rows apart. Real names beat the row numbers that R and pandas add."""
    unique = [column for column in candidates if len(set(body.spelled[column])) == len(body.values)]
    if layout.unnamed_labels:
        unique.sort(key=lambda column: column not in text)
    return next(iter(unique), layout.first_column if layout.first_column in candidates else None)


def _table(
    body: Body,
    layout: Layout,
    labels: pd.Index,
    roles: Roles,
    label_column: int | None,
    spacing: Collection[int],
    source: str,
) -> Table:
    n_rows = len(body.values)
    used = [column for column in range(layout.width) if column not in spacing]
    leads = label_column == used[0]
    columns = range(used[0] + leads, used[-1] + 1)
    data = set(roles.data)
    aside = {at - columns[0]: _typed(body.spelled.get(at, [""] * n_rows)) for at in columns if at not in data}
    notes = []
    rows = pd.RangeIndex(n_rows)
    if label_column is not None:
        rows = pd.Index(_typed(body.spelled[label_column]))
        rows.name = without_formula_guard(_name_of(layout, label_column)) or None
        described = "the first column" if rows.name is None and leads else quoted(labels[label_column])
        notes.append(f"Rows are labelled by {described}.")
    if inner_spacing := sum(column in spacing for column in columns):
        notes.append(f"Skipped {counted(inner_spacing, 'blank column')} with no name.")
    written = (
        labels
        if layout.names is None
        else pd.Index([label if at in data or layout.names[at] else "" for at, label in enumerate(labels)])
    )
    return Table(
        _keep_columns(body.values, roles.data),
        rows,
        labels[roles.data],
        notes=notes,
        source=source,
        is_frame=True,
        input_columns=written[columns[0] : columns[-1] + 1] if aside else None,
        set_aside=aside,
        has_header=layout.names is not None,
        has_row_labels=leads,
        blank_rows=body.blank_rows,
    )


def _typed(cells: list[str]) -> pd.Series:
    """Whole numbers where that loses nothing of their spelling, and otherwise text."""
    stripped = list(map(str.strip, cells))
    try:
        numbers = np.array(stripped, dtype=np.int64)
        if list(map(str, numbers.tolist())) == stripped:
            return pd.Series(numbers)
    except (ValueError, OverflowError):
        pass
    return pd.Series(map(without_formula_guard, stripped))


def _keep_columns(values: NDArray[np.float64], columns: list[int]) -> NDArray[np.float64]:
    """values[:, columns], packed into the same memory so that a large matrix never exists twice."""
    if len(columns) == values.shape[1]:
        return values
    packed = values.reshape(-1)[: len(values) * len(columns)].reshape(len(values), len(columns))
    step = max(1, _CELLS_PER_MOVE // values.shape[1])
    positions = np.array(columns)
    for start in range(0, len(values), step):
        packed[start : start + step] = values[start : start + step].take(positions, axis=1)
    return packed
