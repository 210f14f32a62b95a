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
from ngsi.io.roles.long_format import long_format_advice
from ngsi.io.roles.remarks import with_remarks
from ngsi.io.table import ColumnNames, Table
from ngsi.io.wording import listed, quoted

if TYPE_CHECKING:
    from ngsi.io.frames.other_libraries import FrameKind

_SOURCE = "the data"


def as_table(
    data: Any, *, drop: ColumnNames = None, missing: Any = None, categories: ColumnNames | bool = None
) -> Table:
    """An array, nested lists, a data frame, a sparse matrix or a Table, as a Table. `data` is not changed.

    `missing` is a number or word that marks a gap, or several. A frame of text alone gives no numeric column.
    One that looks long and has a single numeric column is refused, unless `categories` are asked for.
    """
    options = ReadOptions(missing=missing, categories=categories, allow_text_only=True)
    table = _table_of(data, drop, options)
    if table.is_frame and not isinstance(data, Table) and (advice := long_format_advice(table)):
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
