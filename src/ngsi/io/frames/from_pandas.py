"""Turn a DataFrame into a Table: its numbers as data, and its other columns set aside."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.cells.irregular import IrregularCells
from ngsi.io.cells.numbers import MISSING_WORDS, NumberReader
from ngsi.io.cells.option_lists import lists_options, option_list_note
from ngsi.io.cells.original import LARGEST_EXACT, Original, cells_of, columns_of
from ngsi.io.files.scratch import allocate, float_type, runs_of_rows
from ngsi.io.frames.arrays import REAL_KINDS, is_plain, object_floats, sparse_values
from ngsi.io.options import ReadOptions, has_few_levels
from ngsi.io.roles.assignment import assign_roles
from ngsi.io.table import Table, as_names, locate_columns
from ngsi.io.wording import listed, quoted
from ngsi.limits import check_size, is_large

_SHORTEST_READ = 1024


def from_frame(
    frame: pd.DataFrame,
    options: ReadOptions,
    *,
    source: str,
    from_file: bool = False,
    labels: Collection[int] = (),
) -> Table:
    """A checked Table of a DataFrame's numeric columns. Those at the positions `labels` are never data."""
    if 0 in frame.shape:
        raise InputError(f"{source} is empty: its shape is {frame.shape[0]} x {frame.shape[1]}")
    labelled = frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame)))
    named = not frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    blank = Table(
        None,
        frame.index,
        frame.columns,
        source=source,
        is_frame=True,
        has_header=named,
        has_row_labels=labelled,
    )
    dtypes = set(frame.dtypes)
    others = np.delete(np.arange(frame.shape[1]), list(labels))
    if len(others) and all(map(_is_sparse, set(frame.dtypes.iloc[others]))):
        stored = frame.iloc[:, others]
        blank.values, blank.column_labels = sparse_values(stored.sparse.to_coo(), source), stored.columns
        blank.set_aside = {at: frame.iloc[:, at].reset_index(drop=True).copy() for at in labels}
        blank.input_columns = frame.columns if labels else None
        return blank.without(options.drop).checked()

    check_size(frame.shape, source=source, loaded=True, tiled=True)
    blank.dropped = [str(name) for name in as_names(options.drop)]
    dropped, kept, keys = (
        set(locate_columns(frame.columns, blank.not_labels(names), source, purpose))
        for names, purpose in (
            (options.drop, "drop"),
            (options.keep, "keep"),
            (options.key_columns, "make it wide by"),
        )
    )
    keys.update(labels)
    irregular = IrregularCells(NumberReader(missing=options.missing_words))
    block = None
    lists: list[int] = []
    if is_large(frame.shape) and _is_one_array(frame):
        block = frame.to_numpy()
    elif not is_large(frame.shape) and all(map(_is_real, dtypes)):
        block = frame.to_numpy(dtype=np.float64)  # a view when the frame is one block of float64
    if block is not None:
        numeric = {at: column for at, column in enumerate(block.T) if at not in keys}
    else:
        numeric, lists = _numeric_columns(frame, dropped | keys, irregular, options, blank)
    kinds = [dtype.kind for dtype in frame.dtypes]
    roles = assign_roles(
        frame.columns,
        numeric,
        lambda at: frame.iloc[:, at],
        source=source,
        named=named,
        dropped=dropped,
        kept=kept,
        codes=[at for at, floats in numeric.items() if kinds[at] != "f" and _mostly_rounded(floats)],
        unmentioned=keys.union(lists),
        from_file=from_file,
        allow_text_only=options.allow_text_only,
    )
    data = roles.data
    aside = sorted(set(range(frame.shape[1])) - set(data))
    if block is not None and data and data[-1] - data[0] + 1 == len(data):
        values = block[:, data[0] : data[-1] + 1]
    else:
        values = _side_by_side([numeric[at] for at in data], len(frame))
    table = replace(
        blank,
        values=values,
        column_labels=frame.columns[data] if aside else frame.columns,
        notes=[*roles.notes, *irregular.notes(data)],
        input_columns=frame.columns if aside else None,
        set_aside={at: frame.iloc[:, at].reset_index(drop=True).copy() for at in aside},
        upper_limits=irregular.upper_limits(data, numeric.__getitem__),
    )
    if blank.dropped_levels:
        levels = listed(frame.index.names[level] for level in blank.dropped_levels)
        table.notes.append(f"Dropped from the row labels, as asked: {levels}.")
    if lists:
        table.notes.append(option_list_note(listed(frame.columns[lists])))
    if from_file and roles.panel_keys and not labelled and options.row_labels is None:
        table.row_labels = pd.MultiIndex.from_frame(frame.iloc[:, roles.panel_keys])
    if options.keep_original:
        table.original = Original(list(map(cells_of, columns_of(frame, index=labelled))))
    return table.checked()


def _is_sparse(dtype: object) -> bool:
    return isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0


def _is_real(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in REAL_KINDS


def _is_one_array(frame: pd.DataFrame) -> bool:
    """Whether ``to_numpy`` is a view, as its first row shows."""
    if len(set(frame.dtypes)) > 1 or not (_is_real(frame.dtypes.iloc[0]) and is_plain(frame.dtypes.iloc[0])):
        return False
    return frame.shape[1] > 1 and bool(
        np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())
    )


def _side_by_side(columns: list[NDArray[Any]], count: int) -> NDArray[Any]:
    shape = count, len(columns)
    if not is_large(shape):
        return np.array(columns, float).reshape(shape[::-1]).T
    values = allocate(shape, float_type(shape, *{column.dtype for column in columns}))
    for rows in runs_of_rows(shape, _SHORTEST_READ):
        values[rows] = np.array([column[rows] for column in columns], values.dtype).T
    return values


def _mostly_rounded(floats: NDArray[np.float64]) -> bool:
    """Whether these are long whole numbers, which only IDs are, and which floats cannot tell apart."""
    floats = floats.astype(float, copy=False)
    long = (np.abs(floats) >= LARGEST_EXACT) & (np.abs(floats) <= 2.0**64)
    return bool(2 * np.count_nonzero(long) > np.count_nonzero(~np.isnan(floats)))


def _numeric_columns(
    frame: pd.DataFrame, unread: set[int], irregular: IrregularCells, options: ReadOptions, table: Table
) -> tuple[dict[int, NDArray[np.float64]], list[int]]:
    """The numbers of the columns that hold numbers, and the positions of those that list options."""
    numeric, lists = {}, []
    for at, (name, column) in enumerate(frame.items()):
        if at in unread or isinstance(column.dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.IntervalDtype):
            continue
        if column.dtype.kind == "c":
            raise InputError(f"{table.source}: column {quoted(name)} holds complex numbers")
        if is_large(frame.shape) and _is_real(column.dtype):
            numeric[at] = column.to_numpy()
        elif column.dtype.kind in REAL_KINDS:
            numeric[at] = np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
        elif column.dtype.kind not in "mM":
            answers = (
                text for text in map(str, column.dropna()) if text.strip().lower() not in MISSING_WORDS
            )
            if lists_options(answers, comma_may_be_decimal=False):
                lists.append(at)
            elif (floats := _parsed(column, at, irregular, options, table)) is not None:
                numeric[at] = floats
    counts = {at: np.count_nonzero(~np.isnan(numeric.get(at, []))) for at in irregular.n_flagged}
    with_units = irregular.columns_with_units({at: int(count) for at, count in counts.items()})
    return {at: floats for at, floats in numeric.items() if at not in with_units}, lists


def _parsed(
    column: pd.Series, at: int, irregular: IrregularCells, options: ReadOptions, table: Table
) -> NDArray[np.float64] | None:
    """The numbers in a column of text or objects, or None if it is not a column of numbers."""
    cells = column.to_numpy(dtype=object)
    floats = object_floats(cells, at, irregular)
    n_numbers = np.count_nonzero(~np.isnan(floats))
    if not irregular.n_words[at]:
        # Digits with leading zeros, such as postcodes, were kept as text on purpose.
        codes = any(isinstance(cell, str) and cell.isdigit() and cell[0] == "0" != cell for cell in cells)
        return None if codes or (not n_numbers and column.dtype != object) else floats
    if irregular.n_words[at] >= n_numbers or options.allows_words_among(floats, column.name):
        return None
    word, row = irregular.first_word(at)
    raise InputError(
        f"{table.source}: {table.row_in_words(row)}, column {quoted(column.name)} "
        f"holds {quoted(word)} among numbers. Correct it, make it NaN, or drop the column"
        + (". If its values are categories, name it in categories=" if has_few_levels(floats) else "")
    )
