"""Read a table from a file of any supported format."""

import importlib
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.atomic import PathLike
from ngsi.io.options import ReadOptions
from ngsi.io.source import detect_format, open_source
from ngsi.io.table import ColumnNames, Table, as_names

# Past this many cells, a sparse file gives a DataFrame of sparse columns.
_LARGEST_DENSIFIED = 25_000_000


def read_table(path: PathLike, **overrides: Any) -> Table:
    """Read a file, or standard input for `-`. The overrides are the keywords of `read_matrix`.

    A number given as `missing` is left in place, for the analysis to treat as it does in any other data.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, not {type(path).__name__}")
    options = ReadOptions(**overrides)
    name = "standard input" if str(path) == "-" else str(path)
    described = "file"
    try:
        with open_source(path) as source:
            file_format = options.format or detect_format(source)
            options.check_apply_to(file_format, name)
            described = f"{file_format} file"
            table: Table = importlib.import_module(f"ngsi.io.formats.{file_format}").read(source, options)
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
    table.path = None if source.origin is None else os.path.abspath(source.origin)
    return table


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
    """
    table = read_table(
        path,
        format=format,
        select=select,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        skip_rows=skip_rows,
        header=header,
        row_labels=row_labels,
        keep=keep,
        drop=drop,
        missing=missing,
        pad_rows=pad_rows,
    )
    is_sparse = sparse.issparse(table.values)
    if is_sparse and table.shape[0] * table.shape[1] <= _LARGEST_DENSIFIED:
        table, is_sparse = replace(table, values=table.values.toarray()), False
    if sentinels := ReadOptions(missing=missing).missing_numbers:
        cells = table.values.data if is_sparse else table.values
        cells[np.isin(cells, sentinels)] = np.nan
        table = replace(table, notes=table.notes[1:]).checked()  # counts the gaps again
    frame = _sparse_frame(table) if is_sparse else table.numeric_frame()
    frame.attrs["notes"] = table.notes
    if keep is not None or ReadOptions(row_labels=row_labels).wants_no_row_labels:
        # The analysis looks for ID columns again, and must not undo this choice.
        frame.attrs["keep"] = [str(name) for name in as_names(keep)] + [str(frame.columns[0])]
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
