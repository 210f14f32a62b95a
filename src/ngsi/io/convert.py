"""Turn the arrays, DataFrames and sparse matrices of a Python session into Tables."""

import numbers
import os
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.cells import NumberReader
from ngsi.io.identifiers import Verdict, judge_column
from ngsi.io.roles import assign_roles, suspicion_note
from ngsi.io.table import ColumnNames, Table, as_names, locate_columns
from ngsi.io.wording import quoted
from ngsi.limits import check_size

_REAL_KINDS = "biuf"
_LARGE_CELLS = 4_000_000


def as_table(data: Any, *, drop: ColumnNames = None) -> Table:
    """An array, nested lists, a DataFrame, a sparse matrix or a Table, as a Table. `data` is not changed."""
    source = "the data"
    if isinstance(data, Table):
        return data.without(drop)
    if isinstance(data, str | os.PathLike):
        raise InputError(f"expected a matrix, not the text {quoted(data)}. Read a file with ngsi.read_matrix")
    if isinstance(data, pd.DataFrame):
        keep = data.attrs.get("keep")  # left by read_matrix
        present = [name for name in data.columns if str(name) in keep] if isinstance(keep, list) else None
        return from_frame(data, drop=drop, keep=present, source=source)
    return from_matrix(data, source=source, keep_single=True).without(drop).checked()


def from_matrix(data: Any, *, source: str, keep_single: bool = False) -> Table:
    """An unlabelled, unchecked Table of an array, nested lists or a sparse matrix.

    ``keep_single`` leaves a large float32 array as it is, which spares twice its memory.
    """
    if keep_single and type(data) is np.ndarray and data.dtype == np.float32 and data.size > _LARGE_CELLS:
        check_matrix(data.shape, data.dtype, source)
        check_size(data.shape, source=source, loaded=True)
        values = data
    else:
        values = _sparse_values(data, source) if sparse.issparse(data) else _dense_values(data, source)
    table = Table(values, pd.RangeIndex(values.shape[0]), pd.RangeIndex(values.shape[1]), source=source)
    # An array is taken as all data, so its first column can only earn a warning.
    if not sparse.issparse(values) and values.size and np.isfinite(first := values[:, 0]).all():
        whole = np.array_equal(first, np.rint(first))
        if whole and judge_column(None, first, leading=True) is not Verdict.DATA:
            table.notes.append(suspicion_note(table.column_labels[:1]))
    return table


def from_frame(
    frame: pd.DataFrame,
    *,
    source: str,
    drop: ColumnNames = None,
    keep: ColumnNames = None,
    missing: tuple[str, ...] = (),
    from_file: bool = False,
) -> Table:
    """A checked Table of a DataFrame's numeric columns."""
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
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes):
        return replace(blank, values=_sparse_values(frame.sparse.to_coo(), source)).without(drop).checked()

    check_size(frame.shape, source=source, loaded=True)
    if isinstance(drop, tuple) and isinstance(frame.columns, pd.MultiIndex) and drop in frame.columns:
        drop = [drop]
    names = [name for name in as_names(drop) if name not in frame.index.names or name in frame.columns]
    dropped = set(locate_columns(frame.columns, names, source, "drop"))
    block = None
    if all(isinstance(dtype, np.dtype) and dtype.kind in _REAL_KINDS for dtype in dtypes):
        block = frame.to_numpy(dtype=np.float64)  # a view when the frame is one block of float64
        numeric = dict(enumerate(block.T))
    else:
        reader = NumberReader(missing=missing)
        numeric = {
            position: floats
            for position, (_, column) in enumerate(frame.items())
            if position not in dropped and (floats := _column_floats(column, reader, source)) is not None
        }
    kept = locate_columns(frame.columns, keep, source, "keep")
    roles = assign_roles(
        frame.columns, numeric, source=source, named=named, dropped=dropped, kept=kept, from_file=from_file
    )
    aside = sorted(set(range(frame.shape[1])) - set(roles.data))
    first, last = roles.data[0], roles.data[-1]
    if block is not None and last - first + 1 == len(roles.data):
        values = block[:, first : last + 1]
    else:
        values = np.array([numeric[position] for position in roles.data]).T
    return replace(
        blank,
        values=values,
        column_labels=frame.columns[roles.data] if aside else frame.columns,
        notes=roles.notes,
        input_columns=frame.columns if aside else None,
        set_aside={at: frame.iloc[:, at].reset_index(drop=True).copy() for at in aside},
    ).checked()


def _column_floats(column: pd.Series, reader: NumberReader, source: str) -> NDArray[np.float64] | None:
    """The column's numbers, or None if it holds text, categories or dates."""
    if column.dtype.kind == "c":
        raise InputError(f"{source}: column {quoted(column.name)} holds complex numbers")
    if isinstance(column.dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.IntervalDtype):
        return None
    if column.dtype.kind in _REAL_KINDS:
        return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    if column.dtype.kind in "mM":
        return None
    cells = column.to_numpy(dtype=object)
    floats, words = _object_floats(cells, reader)
    n_numbers = np.count_nonzero(~np.isnan(floats))
    if not len(words):
        # Digits with leading zeros, such as postcodes, were kept as text on purpose.
        codes = any(isinstance(cell, str) and cell.isdigit() and cell[0] == "0" != cell for cell in cells)
        return None if codes or (not n_numbers and column.dtype != object) else floats
    if len(words) >= n_numbers:
        return None
    raise InputError(
        f"{source}: row {words[0] + 1} ({quoted(column.index[words[0]])}), column {quoted(column.name)} "
        f"holds {quoted(cells[words[0]])} among numbers. Correct it, make it NaN, or drop the column"
    )


def _object_floats(cells: NDArray[Any], reader: NumberReader) -> tuple[NDArray[np.float64], list[int]]:
    """The numbers in a vector of Python objects, and the positions of the cells that are not numbers."""
    floats = np.full(len(cells), np.nan)
    words = []
    for position in np.flatnonzero(~pd.isna(cells)).tolist():
        cell = cells[position]
        if isinstance(cell, str):
            number = reader.read(cell)
        elif isinstance(cell, numbers.Real | Decimal | np.bool_):
            number = reader.read(str(cell)) if isinstance(cell, int) else float(cell)
        else:
            number = None
        if number is None:
            words.append(position)
        else:
            floats[position] = number
    return floats, words


def _dense_values(data: Any, source: str) -> NDArray[np.float64]:
    try:
        array = np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        cause = "its rows differ in length" if "inhomogeneous" in str(error) else str(error)
        raise InputError(f"{source} is not a matrix: {cause}") from error
    if array.ndim == 0:
        raise InputError(
            f"{source} must be an array, a DataFrame or a sparse matrix, not {type(data).__name__}"
        )
    check_matrix(array.shape, array.dtype, source, allowed=_REAL_KINDS + "OU")
    check_size(array.shape, source=source, loaded=array.dtype == np.float64)
    if array.dtype.kind in "OU":
        floats, words = _object_floats(array.astype(object).ravel(), NumberReader())
        if words:
            row, column = divmod(words[0], array.shape[1])
            raise InputError(
                f"{source} is not numeric: row {row + 1}, column {column + 1} (counting from 1) holds "
                f"{quoted(array[row, column])}"
            )
        array = floats.reshape(array.shape)
    with np.errstate(over="ignore"):  # a long double past float64 is then refused as infinite
        values = array.astype(np.float64, copy=False)
    return np.where(np.ma.getmaskarray(data), np.nan, values) if np.ma.isMaskedArray(data) else values


def _sparse_values(data: Any, source: str) -> sparse.csr_array:
    check_matrix(data.shape, data.dtype, source)
    check_size(data.shape, stored=data.nnz, source=source, loaded=True)
    values = sparse.csr_array(data, dtype=np.float64)
    if not values.has_canonical_format:
        values = values.copy()  # the arrays may be the caller's, and summing works in place
        values.sum_duplicates()
    return values


def check_matrix(
    shape: tuple[int, ...], dtype: np.dtype[Any], source: str, allowed: str = _REAL_KINDS
) -> None:
    """Refuse anything but two dimensions of real numbers."""
    if len(shape) != 2:
        raise InputError(
            f"{source} must have 2 dimensions (rows and columns), but has {len(shape)}: its shape is {shape}"
        )
    if dtype.kind == "c":
        raise InputError(f"{source} holds complex numbers. Take the real part or the magnitude first")
    if dtype.kind not in allowed:
        raise InputError(f"{source} is not numeric: its type is {dtype}")
