"""Turn whatever a Python session holds into a Table."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.frames.arrays import from_matrix
from ngsi.io.frames.attributes import (
    annotation_columns,
    kept_columns,
    remembered_paths,
    with_remembered_limits,
)
from ngsi.io.frames.from_pandas import from_frame
from ngsi.io.frames.own_types import OwnTypes
from ngsi.io.options import ReadOptions
from ngsi.io.roles.long_format import LONG_FORMAT, long_format_advice
from ngsi.io.roles.remarks import with_remarks
from ngsi.io.table import ColumnNames, Table
from ngsi.io.wording import listed, quoted

if TYPE_CHECKING:
    from ngsi.io.frames.other_libraries import FrameKind

_SOURCE = "the data"


def as_table(
    data: Any,
    *,
    drop: ColumnNames = None,
    missing: Any = None,
    categories: ColumnNames | bool = None,
    is_keyed: bool = False,
) -> Table:
    """An array, nested lists, a data frame, a Series, a sparse matrix or a Table. `data` is not changed.

    `missing` is a number or word that marks a gap, or several. A frame of text alone gives no numeric column.
    One that looks long and has a single numeric column is refused, unless `categories` are asked for or
    the caller has named its time or its units (`is_keyed`).
    """
    options = ReadOptions(missing=missing, categories=categories, allow_text_only=True)
    column = as_column(data)
    table = _table_of(data if column is None else column, drop, options)
    if column is not None:
        table.is_vector = True
    elif is_keyed:
        table = replace(table, notes=[note for note in table.notes if LONG_FORMAT not in note])
    elif not isinstance(data, Table) and (advice := long_format_advice(table)):
        if table.shape[1] == 1 and not categories:
            raise InputError(f"{advice}, or with DataFrame.pivot")
        table.notes.append(f"It seems that {advice}, or with DataFrame.pivot.")
    table = table.with_gaps(options.missing_numbers)
    return replace(table, missing=[*table.missing, *options.missing_spellings])


def _table_of(data: Any, drop: ColumnNames, options: ReadOptions) -> Table:
    if isinstance(data, Table):
        return data.without(drop)
    if isinstance(data, str | os.PathLike):
        raise InputError(f"expected a matrix, not the text {quoted(data)}. Read a file with ngsi.read_matrix")
    if isinstance(data, pd.DataFrame):
        return replace(_table_of_frame(data, drop, options), paths=remembered_paths(data))
    if converted := as_pandas(data):
        return replace(_table_of_frame(converted[0], drop, options), frame_kind=converted[1])
    words = options.missing_words
    table = from_matrix(data, source=_SOURCE, missing_words=words, keep_single=True).without(drop).checked()
    return with_remarks(replace(table, own_types=OwnTypes.of_array(data)))


def as_column(data: Any) -> Any:
    """A Series or a vector as a table of one column. Anything else gives None."""
    if isinstance(data, pd.Series):
        return data.to_frame()
    if isinstance(data, list | tuple | range):
        return [[cell] for cell in data] if data and all(map(pd.api.types.is_scalar, data)) else None
    if isinstance(data, Table) or sparse.issparse(data):
        return None
    # A lazy frame has no __array__, and asking for its shape would set it to work.
    is_vector = hasattr(data, "__array__") and len(getattr(data, "shape", (0,))) == 1
    return np.asanyarray(data)[:, None] if is_vector and np.ndim(data) == 1 else None


def as_pandas(data: Any) -> "tuple[pd.DataFrame, FrameKind] | None":
    """A frame of another library as a DataFrame, with its kind. Anything else gives None."""
    if isinstance(data, np.ndarray | list | tuple | pd.DataFrame) or sparse.issparse(data):
        return None
    from ngsi.io.frames.other_libraries import to_pandas  # keeps narwhals out of every other run

    return to_pandas(data)


def _table_of_frame(frame: pd.DataFrame, drop: ColumnNames, options: ReadOptions) -> Table:
    if isinstance(drop, tuple) and isinstance(frame.columns, pd.MultiIndex) and drop in frame.columns:
        drop = [drop]
    options = replace(options, drop=drop, keep=kept_columns(frame))
    annotations = annotation_columns(frame)
    table = with_remembered_limits(from_frame(frame, options, source=_SOURCE, labels=annotations), frame)
    if annotations:
        table.notes.append(f"Set aside, as in the file: {listed(frame.columns[annotations])}.")
    return with_remarks(replace(table, own_types=OwnTypes.of_frame(frame, table)))
