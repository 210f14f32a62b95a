"""Read a table from a file of any supported format."""

import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.files.atomic import PathLike
from ngsi.io.files.source import Source, detect_format, open_source
from ngsi.io.frames.attributes import remember
from ngsi.io.options import ReadOptions
from ngsi.io.roles.aside import aside_frame, doubtful_dates, typed, with_labels_as_columns
from ngsi.io.roles.dropped import withheld
from ngsi.io.roles.long_format import long_format_advice, widened
from ngsi.io.roles.remarks import with_remarks
from ngsi.io.table import ColumnNames, Table, as_names, is_sparse
from ngsi.io.wording import listed
from ngsi.limits import is_large, stays_in_memory
from ngsi.progress import Progress, silenced, stage

# Past this many cells, a sparse file gives a DataFrame of sparse columns.
_LARGEST_DENSIFIED = 25_000_000


def load_table(path: PathLike, log: Progress | None = None, **overrides: Any) -> Table:
    """Read a file, or standard input for `-`. The overrides are the fields of `ReadOptions`.

    A number given as `missing` is left in place, for the analysis to treat as it does in any other data.
    """
    options = ReadOptions(**overrides)
    is_typed = str(path) == "-" and os.isatty(0)
    with silenced() if is_typed else stage("Reading", log):
        with opened(path, options) as (source, file_format):
            table = read_source(source, file_format, options)
        return finished(table, options)


@contextmanager
def opened(path: PathLike, options: ReadOptions) -> Iterator[tuple[Source, str]]:
    """The file and its format. Any failure inside the block becomes an InputError that names the file."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, not {type(path).__name__}")
    name = "standard input" if str(path) == "-" else str(path)
    described = "file"
    try:
        with open_source(path) as source:
            file_format = options.format or detect_format(source)
            options.check_apply_to(file_format, name)
            described = f"{file_format} file"
            yield source, file_format
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{name} is too large for the memory at hand") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}") from error
    except Exception as error:
        # Each parsing library has many ways of failing on a damaged file, and documents few of them.
        raise InputError(
            f"cannot read {name}: it is truncated, damaged or not a valid {described} ({error})"
        ) from error


def read_source(source: Source, file_format: str, options: ReadOptions) -> Table:
    table: Table = importlib.import_module(f"ngsi.io.formats.{file_format}").read(source, options)
    table.paths += source.own_paths()
    return table


def finished(table: Table, options: ReadOptions) -> Table:
    """With what the options ask of a table of any format."""
    table.missing = options.missing_spellings
    table.dropped = [str(name) for name in as_names(options.drop)]
    if set(map(str, table.not_labels(table.dropped))) - set(map(str, table.all_columns)):
        table.dropped.append("")  # a column with no name is dropped as "column 1", and stays nameless
    if options.long:
        table = widened(table, options.long)
    elif advice := long_format_advice(table):
        table.notes.append(f"It seems that {advice}.")
    if table.dropped_levels and table.has_row_labels:
        table = with_labels_as_columns(table, table.shown_labels)
    return with_remarks(table)


def read_matrix(
    path: PathLike,
    *,
    format: str | None = None,
    select: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    header: bool | None = None,
    row_labels: str | int | None = None,
    keep: ColumnNames = None,
    drop: ColumnNames = None,
    missing: Any = None,
    pad_rows: bool = False,
    long: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read the numbers in a file as a labelled DataFrame of floats, with NaN for gaps.

    Text, date and ID columns are left out. `frame.attrs["notes"]` says what was read and what was set
    aside. A sparse file of more than 25 million cells gives sparse columns. An option left at None is
    guessed, and a file that is unreadable or ambiguous raises InputError.

    Args:
        path: A text, .xlsx, .npy, .npz, .mat, .mtx, Parquet or .h5ad file, or "-" for standard input.
        format: "text", "xlsx", "npy", "npz", "mat", "mtx", "parquet" or "h5ad".
        select: The sheet, variable, array or layer, in a file that holds several.
        delimiter: One character, "tab", or "space" for any run of blanks.
        decimal: "." or ",". The other mark may then group thousands.
        encoding: The text encoding, such as "cp1250".
        skip_rows: The number of lines above the table.
        header: Whether the table's first row names the columns.
        row_labels: The column that names the rows, or "none".
        keep: Columns that are data although they look like an ID or index.
        drop: Columns to leave out.
        missing: A further word or number that means missing, or a list of them.
        pad_rows: Take the cells that short rows lack as missing, rather than refusing the file.
        long: For a table with one cell to a line, the columns that hold each cell's row, column and value.
            It is made wide, and an absent cell is missing.
    """
    table, options = _load_for_frame(**locals())
    frame = _sparse_frame(table) if is_sparse(table.values) else table.numeric_frame()
    return remember(frame, table, options)


def read_table(
    path: PathLike,
    *,
    format: str | None = None,
    select: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    header: bool | None = None,
    row_labels: str | int | None = None,
    keep: ColumnNames = None,
    drop: ColumnNames = None,
    missing: Any = None,
    pad_rows: bool = False,
    long: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read every column of a file as a DataFrame: numbers, text and dates, with NaN for gaps.

    The reader and the options are those of `read_matrix`. A first column of names, dates or IDs that tells
    all rows apart is the index. Dates stay text where they could be read in two ways, as 01/02/2024 can.
    """
    table, options = _load_for_frame(**locals(), allow_text_only=True, allow_mixed_columns=True)
    if is_sparse(table.values):
        frame, aside = _sparse_frame(table), aside_frame(table).set_axis(table.row_labels)
        return remember(frame if aside.empty else pd.concat([frame, aside], axis=1), table, options)
    frame = _with_every_column(table, options)
    if doubtful := doubtful_dates(frame.reset_index(allow_duplicates=True)):
        table.notes.append(
            f"Left the dates in {listed(doubtful)} as text, since day and month could be either way round. "
            "Convert them with pandas.to_datetime and a format."
        )
    return remember(frame, table, options)


def _load_for_frame(path: PathLike, **overrides: Any) -> tuple[Table, ReadOptions]:
    table, options = load_table(path, **overrides), ReadOptions(**overrides)
    table = withheld(table)[0]
    if is_sparse(table.values) and table.shape[0] * table.shape[1] <= _LARGEST_DENSIFIED:
        table = replace(table, values=table.values.toarray())
    elif not is_sparse(table.values) and is_large(table.shape) and stays_in_memory(8 * table.values.size):
        # The frame is the caller's to edit, so it is backed by the file only where memory is short.
        table = replace(table, values=np.require(table.values, float, "W"))
    return table.with_gaps(options.missing_numbers), options


def _with_every_column(table: Table, options: ReadOptions) -> pd.DataFrame:
    aside = {at: typed(column, table) for at, column in table.set_aside.items()}
    frame = replace(table, set_aside=aside).full_frame(table.values)
    is_asked = options.row_labels is not None and not options.wants_no_row_labels
    # Spacing has no name, and labels that were asked for are in the index already.
    unwanted = {"", *table.dropped, *([str(options.row_labels)] if is_asked else [])}
    frame = frame.loc[
        :, [at not in aside or str(name) not in unwanted for at, name in enumerate(frame.columns)]
    ]
    if not (table.has_row_labels or is_asked):
        return frame.reset_index(drop=True)
    if frame.index.nlevels > 1:
        return frame
    labels = typed(pd.Series(frame.index), table)
    tells_rows_apart = frame.index.is_unique and not (frame.index.hasnans or (frame.index == "").any())
    if is_asked or labels.name is None or tells_rows_apart:
        # A label such as NA is a name, not a gap.
        return frame.set_axis(pd.Index(labels)) if labels.dtype.kind == "M" else frame
    frame = frame.reset_index(drop=True)
    frame.insert(0, labels.name, labels, allow_duplicates=True)
    return frame


def _sparse_frame(table: Table) -> pd.DataFrame:
    # DataFrame.sparse.from_spmatrix would make the absent cells NaN rather than 0.
    by_column = table.values.tocsc()
    columns = {
        at: pd.arrays.SparseArray.from_spmatrix(by_column[:, at : at + 1]) for at in range(table.shape[1])
    }
    frame = pd.DataFrame(columns, copy=False)
    frame.index, frame.columns = table.row_labels, table.column_labels
    return frame
