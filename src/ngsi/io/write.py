"""Write tables in the format that the file name asks for."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from ngsi.errors import InputError
from ngsi.io.files.atomic import PathLike, atomic_path, check_writable
from ngsi.io.table import Table
from ngsi.io.writers import text
from ngsi.io.writers.copy import Copy, copy_of_frame, copy_of_table, joined
from ngsi.progress import silenced, stage

_BINARY_FORMATS = (".npy", ".xlsx", ".parquet")


def check_output(path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Raise InputError now if no table could be written to `path` later."""
    if str(path) != "-":
        check_writable(path, inputs=inputs)
        _writer_of(path)


def writing(name: str, path: PathLike) -> AbstractContextManager[Any]:
    """A stage that writes to `path`. Rows that are printed to the screen show their own progress."""
    return silenced() if str(path) == "-" and sys.stdout.isatty() else stage(name)


def check_copy(table: Table, path: PathLike) -> list[str]:
    """Notes on what a copy of `table` at `path` cannot keep as it is. InputError if there can be no copy."""
    with stage("Checking the output"):
        return _losses(copy_of_table(table), path)


def _losses(copy: Copy, path: PathLike) -> list[str]:
    writer, extension = _writer_of(path, copy)
    with _naming(path):
        losses = writer.check(copy)
    if copy.original is not None and copy.original.left_out and not _is_own_workbook(copy, extension):
        losses.append(f"leaves out {'; '.join(copy.original.left_out)}")
    return [f"{'The output' if str(path) == '-' else path} {loss}." for loss in losses]


def write_table(table: Table, filled: Any, path: PathLike) -> None:
    """Write the table, with the cells of `filled` that hold something new in place of its own.

    `filled` is a matrix like `table.values`, or a frame like `table.full_frame`, which may fill words too.
    """
    check_output(path, inputs=table.paths)
    _write(copy_of_table(table, filled), path)


def write_frame(
    frame: pd.DataFrame, path: PathLike, *, header: bool = True, index: bool = True, like: Table | None = None
) -> None:
    """Write a DataFrame atomically, as text in the dialect of the table `like`. `-` is standard output."""
    copy = copy_of_frame(frame, header=header, index=index)
    if like is not None:
        copy.delimiter, copy.decimal = like.delimiter, like.decimal
    _write(copy, path)


def write_pieces(copies: Iterator[Copy], path: PathLike) -> list[str]:
    """Write runs of rows as one table, and give notes on what it cannot keep as it is.

    Text and Parquet are written as the rows come.
    """
    notes: dict[str, None] = {}

    def checked(copy: Copy) -> Copy:
        notes.update(dict.fromkeys(_losses(copy, path)))
        return copy

    writer, extension = _writer_of(path)
    if str(path) == "-":
        text.print_out(map(checked, copies))
    elif hasattr(writer, "write_all"):
        with atomic_path(path) as temporary:
            writer.write_all(map(checked, copies), temporary, extension)
    else:
        _write(checked(joined(list(copies))), path)
    return list(notes)


def _write(copy: Copy, path: PathLike) -> None:
    if str(path) == "-":
        with writing("Writing", path):
            text.print_out([copy])
        return
    writer, extension = _writer_of(path, copy)
    with writing("Writing", path), atomic_path(path) as temporary, _naming(path):
        writer.check(copy)
        writer.write(copy, temporary, extension)


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot write {path}: {error}") from error


def _is_own_workbook(copy: Copy | None, extension: str) -> bool:
    """A sheet without a header has no row for the names of added columns."""
    if extension != ".xlsx" or copy is None or copy.original is None:
        return False
    return copy.original.workbook is not None and bool(copy.original.header_lines or not copy.n_added)


def _writer_of(path: PathLike, copy: Copy | None = None) -> tuple[ModuleType, str]:
    name = Path(Path(path).name.lower())
    compressed = name.suffix in text.COMPRESSORS
    extension = Path(name.stem).suffix if compressed else name.suffix
    if extension in text.DELIMITERS:
        return text, extension
    if compressed or extension not in _BINARY_FORMATS:
        raise InputError(
            f"cannot write {path}: use a name that ends in .csv, .tsv or .txt (each may add .gz), "
            ".npy, .xlsx or .parquet"
        )
    module = ".own_workbook" if _is_own_workbook(copy, extension) else extension
    try:
        return importlib.import_module(f"ngsi.io.writers{module}"), extension
    except ImportError as error:
        raise InputError(f"writing {path} needs {error.name}: pip install 'ngsi[parquet]'") from error
