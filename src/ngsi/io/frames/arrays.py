"""Turn arrays, nested lists and sparse matrices into Tables."""

import numbers
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.cells.irregular import IrregularCells
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.cells.original import Original
from ngsi.io.roles.assignment import suspicion_note
from ngsi.io.roles.identifiers import Role, judge_column
from ngsi.io.table import Table
from ngsi.io.wording import quoted
from ngsi.limits import check_size, is_large

REAL_KINDS = "biuf"
_MOST_SINGLES_COPIED = 4_000_000


def from_matrix(
    data: Any,
    *,
    source: str,
    missing_words: Iterable[str] = (),
    keep_single: bool = False,
    keep_original: bool = False,
) -> Table:
    """An unlabelled, unchecked Table of an array, nested lists or a sparse matrix.

    A large array keeps its own type and is not copied. ``keep_single`` spares a smaller float32 array too.
    """
    irregular = IrregularCells(NumberReader(missing=missing_words))
    values: Any
    if type(data) in (np.ndarray, np.memmap) and _is_kept(data, keep_single):
        check_matrix(data.shape, data.dtype, source)
        check_size(data.shape, source=source, loaded=True, tiled=True)
        values = np.asarray(data)
    else:
        values = (
            sparse_values(data, source) if sparse.issparse(data) else _dense_values(data, source, irregular)
        )
    table = Table(values, pd.RangeIndex(values.shape[0]), pd.RangeIndex(values.shape[1]), source=source)
    if not sparse.issparse(values):
        columns = range(values.shape[1])
        table.upper_limits = irregular.upper_limits(columns, values.T.__getitem__)
        table.notes = irregular.notes(columns)
    if keep_original and isinstance(data, np.ndarray) and data.dtype.kind in REAL_KINDS:
        table.original = Original(list(data.T))
    # An array is taken as all data, so its first column can only earn a warning.
    if not sparse.issparse(values) and values.size and np.isfinite(first := values[:, 0].astype(float)).all():
        whole = np.array_equal(first, np.rint(first))
        if whole and judge_column(None, first, leading=True) is not Role.DATA:
            table.notes.append(suspicion_note(table.column_labels[:1]))
    return table


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether an array of this type can be analysed as it lies."""
    return dtype.kind in REAL_KINDS and dtype.isnative and dtype.itemsize <= 8


def _is_kept(data: NDArray[Any], keep_single: bool) -> bool:
    single = keep_single and data.dtype == np.float32 and data.size > _MOST_SINGLES_COPIED
    return single or (is_large(data.shape) and is_plain(data.dtype))


def object_floats(cells: NDArray[Any], column: int, irregular: IrregularCells) -> NDArray[np.float64]:
    """The numbers in a column of Python objects, with NaN for all else."""
    if pd.api.types.infer_dtype(cells) == "string":
        return irregular.read_column(
            pd.Series(np.where(pd.isna(cells), np.nan, cells), dtype=object), 0, column
        )
    floats = np.full(len(cells), np.nan)
    for row in np.flatnonzero(~pd.isna(cells)).tolist():
        cell = cells[row]
        if isinstance(cell, str | int):  # float() fails on a huge int, where its text reads as infinite
            floats[row] = irregular.read(str(cell), row, column)
        elif isinstance(cell, numbers.Real | Decimal | np.bool_):
            floats[row] = float(cell)
        else:
            irregular.add_word(str(cell), row, column)
    return floats


def _dense_values(data: Any, source: str, irregular: IrregularCells) -> NDArray[np.float64]:
    try:
        array = np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        cause = "its rows differ in length" if "inhomogeneous" in str(error) else str(error)
        raise InputError(f"{source} is not a matrix: {cause}") from error
    if array.ndim == 0:
        raise InputError(
            f"{source} must be an array, a DataFrame or a sparse matrix, not {type(data).__name__}"
        )
    check_matrix(array.shape, array.dtype, source, allowed=REAL_KINDS + "OU")
    check_size(array.shape, source=source, loaded=array.dtype == np.float64)
    if array.dtype.kind in "OU":
        cells, array = array.astype(object), np.empty(array.shape)
        for column in range(len(cells.T)):
            array[:, column] = object_floats(cells[:, column], column, irregular)
            if irregular.n_words[column]:
                word, row = irregular.first_word(column)
                raise InputError(
                    f"{source} is not numeric: row {row + 1}, column {column + 1} (counting from 1) holds "
                    f"{quoted(word)}"
                )
    with np.errstate(over="ignore"):  # a long double past float64 is then refused as infinite
        values = array.astype(np.float64, copy=False)
    return np.where(np.ma.getmaskarray(data), np.nan, values) if np.ma.isMaskedArray(data) else values


def sparse_values(data: Any, source: str) -> sparse.csr_array:
    check_matrix(data.shape, data.dtype, source)
    as_it_is = data.format == "csr" and data.dtype == np.float64
    check_size(data.shape, stored=data.nnz, source=source, loaded=True, tiled=as_it_is)
    values = sparse.csr_array(data, dtype=np.float64)
    if not values.has_canonical_format:
        values = values.copy()  # the arrays may be the caller's, and summing works in place
        values.sum_duplicates()
    return values


def check_matrix(
    shape: tuple[int, ...], dtype: np.dtype[Any], source: str, allowed: str = REAL_KINDS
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
