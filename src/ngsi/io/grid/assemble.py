"""Build a Table from a grid: find the layout, read the rows, and give each column its role."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader, counting_numbers, whole_numbers, without_formula_guard
from ngsi.io.cells.option_lists import option_list_note
from ngsi.io.cells.original import Original
from ngsi.io.grid.body import Body
from ngsi.io.grid.layout import Layout, find_layout
from ngsi.io.grid.records import Grid
from ngsi.io.grid.rows import Rows
from ngsi.io.grid.words import find_text_columns, refuse_infinity
from ngsi.io.options import ReadOptions
from ngsi.io.roles.assignment import Roles, assign_roles
from ngsi.io.table import Table, locate_columns
from ngsi.io.wording import counted, listed


def read_grid(grid: Grid, options: ReadOptions) -> Table:
    reader = NumberReader(grid.decimal, options.missing_words)
    layout = find_layout(grid, reader, options)
    labels, first = column_labels(layout), layout.first_column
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

    texts = layout.text_columns | dropped | forced
    unread = texts | layout.blank_columns
    body = Body(
        lambda: Rows(grid, layout, reader, texts, options.pad_rows),
        unread=unread,
        spelled=layout.likely_labels,
    )
    if not body.n_rows:
        raise InputError(f"{grid.source} has no rows of data")
    spacing = body.blank_among(
        {at for at in range(layout.width) if not _name_of(layout, at)} - dropped - forced
    )
    text, mixed, doubts = find_text_columns(
        body, grid, layout, labels, unread - dropped - forced - lists - spacing, options
    )
    numeric = sorted(set(range(layout.width)) - text - lists - dropped - forced - spacing)
    roles = assign_roles(
        labels,
        {column: body.numbers[column] for column in numeric},
        lambda column: body.spelled([column])[column],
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
        *body.rows.notes,
        *grid.notes,
    ]
    upper_limits = body.irregular.upper_limits(roles.data, body.numbers.__getitem__)
    values = body.matrix(roles.data)
    spelled = body.spelled(not_data | spacing)
    if options.row_labels is None and not keys:
        candidates = sorted(not_data - dropped - lists - mixed)
        label_columns = _choose_label_columns(spelled, layout, roles, candidates, text)
    table = _table(values, spelled, layout, labels, roles, label_columns, spacing, grid.source)
    table.blank_rows = body.rows.blank_rows
    table.delimiter, table.decimal, table.upper_limits = grid.delimiter, grid.decimal, upper_limits
    table.notes += notes
    if lists:
        table.notes.append(option_list_note(listed(labels[sorted(lists)])))
    unexplained = ((forced | {first}) & not_data) - dropped - lists - keys - mixed
    if unexplained := unexplained - {*label_columns, *roles.identifiers, *roles.panel_keys}:
        table.notes.append(f"Set aside as labels: {listed(labels[sorted(unexplained)])}.")
    if options.keep_original:
        table.original = _original(body, grid, layout, spacing)
    try:
        return table.checked()
    except InputError:
        refuse_infinity(values, roles.data, body, grid, labels)  # which can name the line
        raise


def _name_of(layout: Layout, column: int) -> str:
    return layout.names[column] if layout.names else ""


def column_labels(layout: Layout) -> pd.Index:
    if layout.names is None:
        return pd.RangeIndex(-layout.first_column, layout.width - layout.first_column)
    return pd.Index(
        [without_formula_guard(name) or f"column {at + 1}" for at, name in enumerate(layout.names)]
    )


def _choose_label_columns(
    spelled: dict[int, pd.Series], layout: Layout, roles: Roles, candidates: list[int], text: set[int]
) -> list[int]:
    """The first column that tells all rows apart, or else the keys of a panel, or else the first column."""
    if candidates == [layout.first_column]:
        return candidates
    # Real names beat the row numbers that R and pandas add.
    ranked = (
        sorted(candidates, key=lambda column: column not in text) if layout.unnamed_labels else candidates
    )
    for column in ranked:
        if spelled[column].is_unique:
            return [column]
    if roles.panel_keys and all(column in spelled for column in roles.panel_keys):
        return roles.panel_keys
    return [layout.first_column] if layout.first_column in candidates else []


def _table(
    values: NDArray[np.float64],
    spelled: dict[int, pd.Series],
    layout: Layout,
    labels: pd.Index,
    roles: Roles,
    label_columns: list[int],
    spacing: Collection[int],
    source: str,
) -> Table:
    used = [column for column in range(layout.width) if column not in spacing]
    leads = label_columns == used[:1] and len(used) > 1
    columns = range(used[0] + leads, used[-1] + 1)
    data = set(roles.data)
    aside = {at - columns[0]: _typed(spelled[at]) for at in columns if at not in data}
    notes = []
    rows = pd.RangeIndex(len(values))
    if label_columns:
        levels = [
            pd.Index(_typed(spelled[at]), name=without_formula_guard(_name_of(layout, at)) or None)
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
        values,
        rows,
        labels[roles.data],
        notes=notes,
        source=source,
        is_frame=True,
        input_columns=written[columns[0] : columns[-1] + 1] if aside else None,
        set_aside=aside,
        has_header=layout.names is not None,
        has_row_labels=leads,
    )


def _original(body: Body, grid: Grid, layout: Layout, spacing: Collection[int]) -> Original:
    used = [column for column in range(layout.width) if column not in spacing]
    left, right = used[0], used[-1] + 1
    if grid.typed_cells is None:
        header, cells = [row.cells for row in layout.header_rows], body.every_cell()
    else:
        header = [grid.typed_cells(row.line) for row in layout.header_rows]
        cells = np.array([grid.typed_cells(line) for line in body.rows.lines], dtype=object)
    titles = [f"{counted(layout.n_titles, grid.line_word)} above the table"] if layout.n_titles else []
    return Original(
        list(cells.T[left:right]),
        [row[left:right] for row in header],
        titles + body.rows.left_out,
        left,
        body.rows.lines,
        [row.line for row in layout.header_rows],
    )


def _typed(cells: pd.Series) -> pd.Series:
    """Whole numbers where that loses nothing of their spelling, and otherwise text."""
    text = cells.str.strip().rename(None)
    if (counts := counting_numbers(text)) is not None:
        return pd.Series(counts)
    may_be_whole = not text[0] or whole_numbers([text[0]])
    if may_be_whole and (numbers := whole_numbers(text.tolist())) is not None:
        return pd.Series(numbers, dtype=object).convert_dtypes() if None in numbers else pd.Series(numbers)
    return text.map(without_formula_guard) if text.str.startswith("'").any() else text
