"""Build a Table from a grid: find the layout, read the rows, and give each column its role."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader, whole_numbers, without_formula_guard
from ngsi.io.cells.option_lists import option_list_note
from ngsi.io.cells.original import Original
from ngsi.io.grid.body import Body, BodyReader
from ngsi.io.grid.layout import Layout, find_layout
from ngsi.io.grid.records import Grid
from ngsi.io.grid.words import find_text_columns, refuse_infinity
from ngsi.io.options import ReadOptions
from ngsi.io.roles.assignment import Roles, assign_roles
from ngsi.io.table import Table, locate_columns
from ngsi.io.wording import counted, listed

_CELLS_PER_MOVE = 2**18


def read_grid(grid: Grid, options: ReadOptions) -> Table:
    reader = NumberReader(grid.decimal, options.missing_words)
    layout = find_layout(grid, reader, options)
    labels, first = _column_labels(layout), layout.first_column
    dropped = set(locate_columns(labels, options.drop, grid.source, "drop"))
    kept = set(locate_columns(labels, options.keep, grid.source, "keep"))
    keys = set(locate_columns(labels, options.key_columns, grid.source, "make it wide by"))
    label_columns = []
    if options.wants_no_row_labels:
        kept.add(first)
    elif options.row_labels is not None:
        named = locate_columns(labels, options.row_labels, grid.source, "take the row labels from")
        label_columns = named[:1]
    forced = {*label_columns, *keys} | (layout.unnamed_labels - kept)
    lists = (
        (grid.list_columns & layout.text_columns)
        - dropped
        - forced
        - (kept if grid.decimal == "," else set())
    )

    def read_body(unread: set[int], spelled: set[int]) -> Body:
        return BodyReader(grid, layout, reader, options, unread=unread, spelled=spelled).read()

    unread = layout.text_columns | dropped | forced
    body = read_body(unread, unread | layout.likely_labels)
    if not len(body.values):
        raise InputError(f"{grid.source} has no rows of data")
    text, mixed, doubts = find_text_columns(
        body, grid, layout, labels, unread - dropped - forced - lists, options
    )
    body.values[:, sorted(text)] = np.nan
    refuse_infinity(body, grid, labels)

    spacing = {column for column in body.blank_columns - dropped - forced if not _name_of(layout, column)}
    numeric = sorted(set(range(layout.width)) - text - lists - dropped - forced - spacing)
    roles = assign_roles(
        labels,
        {column: body.values[:, column] for column in numeric},
        lambda column: body.spelled.get(column, body.values[:, column]),
        source=grid.source,
        named=layout.names is not None,
        dropped=dropped,
        kept=kept,
        codes=layout.code_columns.intersection(numeric),
        unmentioned=forced | spacing | lists | {first},
        from_file=True,
        allow_text_only=options.allow_text_only,
    )
    not_data = set(range(layout.width)) - set(roles.data) - spacing
    notes = [
        *roles.notes,
        *doubts,
        *body.irregular.notes(roles.data),
        *layout.notes,
        *body.notes,
        *grid.notes,
    ]
    upper_limits = body.irregular.upper_limits(roles.data, body.values.T.__getitem__)
    if not not_data <= body.spelled.keys():
        del body  # the top of the file hid a text column, and two matrices need not be held at once
        body = read_body(not_data, not_data)
    if options.row_labels is None and not keys:
        candidates = sorted(not_data - dropped - lists - mixed)
        label_columns = _choose_label_columns(body, layout, roles, candidates, text)
    table = _table(body, layout, labels, roles, label_columns, spacing, grid.source)
    table.delimiter, table.decimal, table.upper_limits = grid.delimiter, grid.decimal, upper_limits
    table.notes += notes
    if lists:
        table.notes.append(option_list_note(listed(labels[sorted(lists)])))
    unexplained = ((forced | {first}) & not_data) - dropped - lists - keys - mixed
    if unexplained := unexplained - {*label_columns, *roles.identifiers, *roles.panel_keys}:
        table.notes.append(f"Set aside as labels: {listed(labels[sorted(unexplained)])}.")
    if options.keep_original:
        table.original = _original(body, grid, layout, spacing)
    return table.checked()


def _name_of(layout: Layout, column: int) -> str:
    return layout.names[column] if layout.names else ""


def _column_labels(layout: Layout) -> pd.Index:
    if layout.names is None:
        return pd.RangeIndex(-layout.first_column, layout.width - layout.first_column)
    return pd.Index(
        [without_formula_guard(name) or f"column {at + 1}" for at, name in enumerate(layout.names)]
    )


def _choose_label_columns(
    body: Body, layout: Layout, roles: Roles, candidates: list[int], text: set[int]
) -> list[int]:
    """The first column that tells all rows apart, or else the keys of a panel, or else the first column."""
    if candidates == [layout.first_column]:
        return candidates
    # Real names beat the row numbers that R and pandas add.
    ranked = (
        sorted(candidates, key=lambda column: column not in text) if layout.unnamed_labels else candidates
    )
    for column in ranked:
        if len(set(body.spelled[column])) == len(body.values):
            return [column]
    if roles.panel_keys and all(column in body.spelled for column in roles.panel_keys):
        return roles.panel_keys
    return [layout.first_column] if layout.first_column in candidates else []


def _table(
    body: Body,
    layout: Layout,
    labels: pd.Index,
    roles: Roles,
    label_columns: list[int],
    spacing: Collection[int],
    source: str,
) -> Table:
    n_rows = len(body.values)
    used = [column for column in range(layout.width) if column not in spacing]
    leads = label_columns == used[:1] and len(used) > 1
    columns = range(used[0] + leads, used[-1] + 1)
    data = set(roles.data)
    aside = {at - columns[0]: _typed(body.spelled.get(at, [""] * n_rows)) for at in columns if at not in data}
    notes = []
    rows = pd.RangeIndex(n_rows)
    if label_columns:
        levels = [
            pd.Index(_typed(body.spelled[at]), name=without_formula_guard(_name_of(layout, at)) or None)
            for at in label_columns
        ]
        rows = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
        described = "the first column" if rows.name is None and leads else listed(labels[label_columns])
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


def _original(body: Body, grid: Grid, layout: Layout, spacing: Collection[int]) -> Original:
    used = [column for column in range(layout.width) if column not in spacing]
    left, right = used[0], used[-1] + 1
    header, cells = [row.cells for row in layout.header_rows], body.cells
    if grid.typed_cells is not None:
        header = [grid.typed_cells(row.line) for row in layout.header_rows]
        cells = np.array([grid.typed_cells(line) for line in body.lines.tolist()], dtype=object)
    assert cells is not None
    titles = [f"{counted(layout.n_titles, grid.line_word)} above the table"] if layout.n_titles else []
    return Original(
        list(cells.T[left:right]),
        [row[left:right] for row in header],
        titles + body.left_out,
        left,
        body.lines.tolist(),
    )


def _typed(cells: list[str]) -> pd.Series:
    """Whole numbers where that loses nothing of their spelling, and otherwise text."""
    stripped = list(map(str.strip, cells))
    if (numbers := whole_numbers(stripped)) is not None:
        return pd.Series(numbers, dtype=object).convert_dtypes() if None in numbers else pd.Series(numbers)
    return pd.Series(list(map(without_formula_guard, stripped)) if "'" in "".join(stripped) else stripped)


def _keep_columns(values: NDArray[np.float64], columns: list[int]) -> NDArray[np.float64]:
    """values[:, columns], packed into the same memory so that a large matrix never exists twice."""
    if len(columns) == values.shape[1]:
        return values
    packed = values.reshape(-1)[: len(values) * len(columns)].reshape(len(values), len(columns))
    step = max(1, _CELLS_PER_MOVE // values.shape[1])
    positions = np.array(columns, dtype=np.intp)
    for start in range(0, len(values), step):
        packed[start : start + step] = values[start : start + step].take(positions, axis=1)
    return packed
