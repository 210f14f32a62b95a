"""Write tables in the format that the file name asks for."""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.atomic import PathLike, atomic_path, check_writable
from ngsi.io.cells import with_formula_guard
from ngsi.io.options import WHITESPACE
from ngsi.io.table import Table

_DELIMITERS = {".csv": ",", "": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", ".dat": "\t"}
# The input's separators that a name allows; other names allow any. Where the comma is the decimal mark,
# spreadsheets take .csv to mean semicolons.
_ALLOWED_DELIMITERS = {".csv": ",;", ".tsv": "\t", ".tab": "\t"}
_COMPRESSIONS = (".gz", ".bz2", ".xz")
_BINARY_FORMATS = (".npy", ".xlsx", ".parquet")
_SHEET_SHAPE = (1_048_575, 16_384)


def check_output(path: PathLike, *, inputs: tuple[PathLike | None, ...] = ()) -> None:
    """Raise InputError now if a table could not be written to `path` later."""
    if str(path) != "-":
        check_writable(path, inputs=inputs)
        _format_of(path)


def write_table(table: Table, values: Any, path: PathLike) -> None:
    """Write `values` in place of the table's numbers, keeping its labels and set-aside columns."""
    check_output(path, inputs=(table.path,))
    extension = _format_of(path)
    if extension == ".npy" and table.is_frame:
        frame = pd.DataFrame(values, copy=False)  # the format has no room for text
    elif extension == ".parquet":
        frame = table.full_frame(values)
    else:
        frame = _with_blank_rows(table.full_frame(values), table.blank_rows)
    write_frame(frame, path, header=table.has_header, index=table.has_row_labels, like=table)


def write_frame(
    frame: pd.DataFrame, path: PathLike, *, header: bool = True, index: bool = True, like: Table | None = None
) -> None:
    """Write a DataFrame atomically. `-` is standard output. Text follows the dialect of `like` if it may."""
    if str(path) == "-":
        # As bytes where possible, so that the output is UTF-8 like a file's, whatever the locale.
        _write_text(frame, getattr(sys.stdout, "buffer", sys.stdout), _dialect("", like), header, index)
        return
    extension = _format_of(path)
    with atomic_path(path) as temporary:
        if extension == ".npy":
            with temporary.open("wb") as handle:  # given a name, NumPy would extend "OUT.NPY"
                np.save(handle, frame.select_dtypes(["number", "bool"]).to_numpy(float), allow_pickle=False)
        elif extension == ".xlsx":
            _write_workbook(frame, temporary, header, index)
        elif extension == ".parquet":
            try:
                frame.rename(columns=str).to_parquet(temporary, index=index)
            except (ValueError, TypeError) as error:
                raise InputError(f"cannot write {path} as Parquet: {error}") from error
        else:
            _write_text(frame, temporary, _dialect(extension, like), header, index)


def spreadsheet_safe(cell: Any) -> Any:
    """Keep text as text when a spreadsheet opens the file."""
    return with_formula_guard(cell) if isinstance(cell, str) else cell


def _with_blank_rows(frame: pd.DataFrame, blank_rows: list[int]) -> pd.DataFrame:
    """Put back the input's rows of bare separators, so that the two files line up."""
    if not blank_rows:
        return frame
    order = np.insert(np.arange(len(frame)), blank_rows, -1)
    spaced = frame.reset_index(drop=True).astype(object).reindex(order)
    spaced.index = pd.Index(np.insert(frame.index.to_numpy(object), blank_rows, ""), name=frame.index.name)
    return spaced


def _format_of(path: PathLike) -> str:
    name = Path(Path(path).name.lower())
    compressed = name.suffix in _COMPRESSIONS
    extension = Path(name.stem).suffix if compressed else name.suffix
    if extension not in _DELIMITERS and (compressed or extension not in _BINARY_FORMATS):
        raise InputError(
            f"cannot write {path}: use a name that ends in .csv, .tsv or .txt (each may add .gz), "
            ".npy, .xlsx or .parquet"
        )
    if extension == ".parquet":
        try:
            import pyarrow  # noqa: F401
        except ImportError as error:
            raise InputError(f"writing {path} needs pyarrow: pip install 'ngsi[parquet]'") from error
    return extension


def _dialect(extension: str, like: Table | None) -> tuple[str, str]:
    """The separator and the decimal mark: the input's, unless the name asks for another separator."""
    if like is not None and like.delimiter is not None:
        # An empty cell would vanish between blanks.
        delimiter = "\t" if like.delimiter == WHITESPACE else like.delimiter
        if delimiter in _ALLOWED_DELIMITERS.get(extension, delimiter):
            return delimiter, "." if delimiter == "," else like.decimal
    return _DELIMITERS[extension], "."


def _write_text(
    frame: pd.DataFrame, target: Any, dialect: tuple[str, str], header: bool, index: bool
) -> None:
    delimiter, decimal = dialect

    def spelled(cell: Any) -> Any:
        # pandas applies the decimal mark only to columns that hold nothing but floats.
        if isinstance(cell, float) and not math.isnan(cell):
            return str(cell).replace(".", decimal)
        return spreadsheet_safe(cell)

    safe = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufmM":
            # Not Series.map, which would turn whole numbers beside a gap into floats.
            safe.isetitem(position, np.fromiter(map(spelled, frame.iloc[:, position]), object))
    safe.index, safe.columns = _safe_labels(frame.index), _safe_labels(frame.columns)
    safe.to_csv(target, sep=delimiter, decimal=decimal, header=header, index=index)


def _safe_labels(labels: pd.Index) -> pd.Index:
    if isinstance(labels, pd.MultiIndex):
        return pd.MultiIndex.from_arrays(
            [_safe_labels(labels.get_level_values(at)) for at in range(labels.nlevels)]
        )
    safe = labels if labels.dtype.kind in "biufmM" else labels.astype(object).map(spreadsheet_safe)
    return safe.set_names([spreadsheet_safe(labels.name)])


def _write_workbook(frame: pd.DataFrame, target: Path, header: bool, index: bool) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError  # type: ignore[import-untyped]

    if frame.shape[0] > _SHEET_SHAPE[0] or frame.shape[1] + index > _SHEET_SHAPE[1]:
        raise InputError(f"cannot write {target.name}: the table is larger than a worksheet. Use .csv")
    try:
        with target.open("wb") as handle, pd.ExcelWriter(handle, engine="openpyxl") as workbook:
            frame.to_excel(workbook, header=header, index=index)
            for row in workbook.book.active.iter_rows():
                for cell in row:
                    if cell.data_type == "f":  # openpyxl takes any text that starts with = for a formula
                        cell.data_type = "s"
    except (IllegalCharacterError, ValueError) as error:
        raise InputError(f"cannot write {target.name} as a workbook: {error!r}. Use .csv") from error
