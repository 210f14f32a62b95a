"""Parquet files and folders of them, through the `parquet` extra."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi import progress
from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.files.scratch import allocate
from ngsi.io.files.source import Source, parts_of
from ngsi.io.frames.from_pandas import from_frame
from ngsi.io.options import ReadOptions
from ngsi.io.table import Table, as_names, locate_columns
from ngsi.limits import check_expansion, check_size, is_large

_ROWS_PER_BATCH = 4096
_READ_BYTES = 2**16
"""Of each column at a time. Without a buffer, a whole row group is read, which may be the whole file."""
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read(source: Source, options: ReadOptions) -> Table:
    paths = _paths(source)
    headers = [_header(path, source.name) for path in paths]
    shape = sum(header.num_rows for header in headers), max(header.num_columns for header in headers)
    tiled = is_large(shape) and not options.keep_original
    numbers = _Numbers(headers if tiled else [], shape[0])
    check_size(shape, source=source.name, tiled=tiled)
    check_size((shape[0], shape[1] - len(numbers.columns)), source=source.name)
    arrow = _joined(source, paths, numbers)
    frame = numbers.put_back(_frame(arrow))
    arrow = arrow if options.keep_original else None
    table = _labelled(frame, source.name, options)
    if table.original is not None:
        table.original.arrow = arrow
    return table


def pieces(source: Source, height: Callable[[int], int]) -> Iterator[tuple[Any, pd.DataFrame, bool]]:
    """Runs of rows in Arrow and in pandas, and whether they have labels. `height` follows from the width."""
    paths, names = _paths(source), None
    import pyarrow

    total, done = sum(_header(path, source.name).num_rows for path in paths), 0
    for path in paths:
        with _opened(path) as file:
            schema = file.schema_arrow
            stored = (schema.pandas_metadata or {}).get("index_columns", [])
            labels = _range(stored, file.metadata.num_rows) if len(paths) == 1 else None
            labelled = labels is not None or any(name in schema.names for name in stored)
            for batch in _batches(file, height(len(schema)), path, source.name):
                part = _with_keys(pyarrow.Table.from_batches([batch], schema), path, source, ())
                _check_columns(part, names := names or part.column_names, path, source)
                frame = _frame(part := part if part.column_names == names else part.select(names))
                if labels is not None:
                    frame.index, labels = labels[: len(part)], labels[len(part) :]
                yield part, frame, labelled
                done += len(part)
                progress.describe(f"{100 * done // max(total, 1)}%")


def _range(stored: list[Any], count: int) -> pd.RangeIndex | None:
    """Labels that pandas only described, unless they merely count the rows."""
    for own in (own for own in stored if isinstance(own, dict)):
        labels = pd.RangeIndex(own["start"], own["stop"], own["step"], name=own["name"])
        if len(labels) == count and (labels.name is not None or not labels.equals(pd.RangeIndex(count))):
            return labels
    return None


def _paths(source: Source) -> list[Path]:
    try:
        import pyarrow  # noqa: F401
    except ImportError as error:
        raise InputError(f"reading {source.name} needs pyarrow: pip install 'ngsi[parquet]'") from error
    return parts_of(source.path) if source.path.is_dir() else [source.path]


def _frame(arrow: Any) -> pd.DataFrame:
    from pyarrow.types import is_integer

    # By default, whole numbers beside a null would become floats.
    nullable = {
        column.type: pd.api.types.pandas_dtype(str(column.type).replace("u", "U").replace("i", "I"))
        for column in arrow.columns
        if column.null_count and is_integer(column.type)
    }
    return arrow.to_pandas(types_mapper=nullable.get)


class _Numbers:
    """The numeric columns of a large table. They leave each batch at once, as memory may not hold them."""

    def __init__(self, headers: list[Any], count: int) -> None:
        schemas = [header.schema.to_arrow_schema() for header in headers]
        self.names: list[str] = schemas[0].names if schemas else []
        kinds = [_numeric_types(header, schema) for header, schema in zip(headers, schemas, strict=True)]
        shared = [name for name in self.names if all(name in own for own in kinds)]
        types = {name: np.result_type(*{own[name] for own in kinds}) for name in shared}
        self.columns: dict[str, NDArray[Any]] = {}
        for dtype in set(types.values()):
            names = [name for name in shared if types[name] == dtype]
            self.columns |= zip(names, allocate((len(names), count), dtype), strict=True)
        self._count, self._done = count, 0

    def take_from(self, batch: Any) -> Any:
        """Gives the batch's other columns."""
        if not self.columns:
            return batch
        progress.advance(batch.num_rows / self._count)
        rows, self._done = slice(self._done, self._done + batch.num_rows), self._done + batch.num_rows
        for name, column in self.columns.items():
            column[rows] = batch.column(name).to_numpy(zero_copy_only=False)
        return batch.select([name for name in batch.schema.names if name not in self.columns])

    def put_back(self, rest: pd.DataFrame) -> pd.DataFrame:
        if not self.columns:
            return rest
        index = rest.index if len(rest) == self._count else pd.RangeIndex(self._count)
        found = {str(name): column.array for name, column in rest.items()} | self.columns
        return pd.DataFrame(
            {name: found[name] for name in (*self.names, *found) if name in found}, index, copy=False
        )


def _numeric_types(header: Any, schema: Any) -> dict[str, np.dtype[Any]]:
    """Of the columns that hold plain numbers. Whole numbers need a floating type if they may have gaps."""
    from pyarrow import types

    if header.num_columns != len(set(schema.names)):  # nested or repeated names
        return {}
    index, found = (schema.pandas_metadata or {}).get("index_columns", []), {}
    groups = [header.row_group(number) for number in range(header.num_row_groups)]
    for at, field in enumerate(schema):
        is_whole = types.is_integer(field.type) or types.is_boolean(field.type)
        if field.name in index or not (is_whole or types.is_floating(field.type)):
            continue
        found[field.name] = np.dtype(field.type.to_pandas_dtype())
        counts = (group.column(at).statistics for group in groups)
        if is_whole and any(own is None or own.null_count != 0 for own in counts):
            found[field.name] = np.promote_types(found[field.name], np.float32)
    return found


def _header(path: Path, name: str) -> Any:
    from pyarrow import parquet

    with path.open("rb") as handle:
        header = parquet.read_metadata(handle)
    check_size((header.num_rows, header.num_columns), source=name, tiled=True)
    stored = sum(header.row_group(number).total_byte_size for number in range(header.num_row_groups))
    check_expansion(max(stored, header.num_rows * header.num_columns), path.stat().st_size, name)
    return header


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    from pyarrow import parquet

    # A scanner of pyarrow.dataset would decode the whole file ahead of the batches, past every check.
    with path.open("rb") as handle:
        # Nanoseconds, the default for Spark's timestamps, wrap around outside the years 1677 to 2262.
        yield parquet.ParquetFile(
            handle, coerce_int96_timestamp_unit="us", buffer_size=_READ_BYTES, pre_buffer=False
        )


def _batches(file: Any, height: int, path: Path, name: str) -> Iterator[Any]:
    # Repeated values are stored once, so the true size shows only while decoding.
    size, expanded = path.stat().st_size, 0
    for batch in file.iter_batches(height):
        expanded += batch.nbytes
        check_expansion(expanded, size, name)
        yield batch


def _file(path: Path, name: str, numbers: _Numbers) -> Any:
    import pyarrow

    with _opened(path) as file:
        batches = [numbers.take_from(batch) for batch in _batches(file, _ROWS_PER_BATCH, path, name)]
        schema = file.schema_arrow
    others = pyarrow.schema([own for own in schema if own.name not in numbers.columns], schema.metadata)
    return pyarrow.Table.from_batches(batches, others)


def _joined(source: Source, paths: list[Path], numbers: _Numbers) -> Any:
    """The parts in order of name."""
    parts: list[Any] = []
    for path in paths:
        parts.append(_with_keys(_file(path, source.name, numbers), path, source, numbers.columns))
        _check_columns(parts[-1], parts[0].column_names, path, source)
    return parts[0] if len(parts) == 1 else described_anew(_stacked(parts, source.name), parts[0].schema)


def _with_keys(part: Any, path: Path, source: Source, taken: Collection[str]) -> Any:
    """A folder such as year=2020 holds a column that its files leave out."""
    import pyarrow

    for key, value in re.findall(r"([^/=]+)=([^/]*)/", path.relative_to(source.path).as_posix()):
        if key not in part.column_names and key not in taken:
            cell = pyarrow.scalar(None if value == _NULL_PARTITION else unquote(value), pyarrow.string())
            part = part.append_column(key, pyarrow.repeat(cell, len(part)))
    return part


def _check_columns(part: Any, names: list[str], path: Path, source: Source) -> None:
    if set(part.column_names) != set(names):
        raise InputError(f"{source.name} holds different tables, such as {path.name}. Name one file")


def _stacked(parts: list[Any], name: str) -> Any:
    """Each column gets a type that holds it in all parts, as double does for int64 and double."""
    import pyarrow
    from pyarrow.types import is_dictionary, is_null

    fields = [field for part in parts for field in part.schema]
    plain = {field.name for field in fields if not (is_dictionary(field.type) or is_null(field.type))}

    def decoded(field: Any) -> Any:
        return (
            field.with_type(field.type.value_type)
            if field.name in plain and is_dictionary(field.type)
            else field
        )

    try:
        parts = [part.cast(pyarrow.schema(map(decoded, part.schema), part.schema.metadata)) for part in parts]
        return pyarrow.concat_tables(parts, promote_options="permissive")
    except (pyarrow.ArrowTypeError, pyarrow.ArrowInvalid) as error:
        raise InputError(f"{name} has a column that no one type holds in all parts: {error}") from error


def described_anew(arrow: Any, before: Any) -> Any:
    """The table, with pandas' record of a column's type made void where the schema `before` has another."""
    described = before.pandas_metadata
    if not described:
        return arrow
    changed = {field.name for field in before if field.type != arrow.schema.field(field.name).type}
    for entry in described["columns"]:
        if entry.get("field_name") in changed:
            entry.update(pandas_type="object", numpy_type="object", metadata=None)
    return arrow.replace_schema_metadata(before.metadata | {b"pandas": json.dumps(described)})


def _labelled(frame: pd.DataFrame, name: str, options: ReadOptions) -> Table:
    """The stored index labels the rows, or else a first column of distinct names or dates."""
    has_index = frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame)))
    if options.row_labels is None or 0 in frame.shape:
        if not has_index and frame.shape[1] > 1 and _names_rows(frame.iloc[:, 0], options):
            frame = frame.set_index(frame.columns[0])
        return from_frame(frame, options, source=name, from_file=True)
    levels = frame.index.nlevels if has_index else 0
    frame = frame.reset_index(drop=not has_index, allow_duplicates=True)
    labels = list(range(levels))
    if not options.wants_no_row_labels:
        labels += locate_columns(frame.columns, options.row_labels, name, "take the row labels from")[:1]
    table = from_frame(frame, options, source=name, from_file=True, labels=labels)
    return (
        table
        if options.wants_no_row_labels
        else replace(table, row_labels=pd.Index(frame.iloc[:, labels[-1]]))
    )


def _names_rows(column: pd.Series, options: ReadOptions) -> bool:
    if str(column.name) in map(str, as_names(options.drop)):
        return False
    kind = pd.api.types.infer_dtype(column)
    if kind not in ("string", "date", "datetime64") or not column.is_unique:
        return False
    reader = NumberReader(missing=options.missing_words)
    return kind != "string" or any(reader.read(cell) is None for cell in column.dropna())
