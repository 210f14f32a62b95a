"""Parquet files and folders of them, through the `parquet` extra."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from ngsi.errors import InputError
from ngsi.io.cells import NumberReader
from ngsi.io.frames import from_frame
from ngsi.io.options import ReadOptions
from ngsi.io.source import Source, parts_of
from ngsi.io.table import Table, locate_columns
from ngsi.limits import check_expansion, check_size

_ROWS_PER_BATCH = 4096
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read(source: Source, options: ReadOptions) -> Table:
    try:
        import pyarrow
    except ImportError as error:
        raise InputError(f"reading {source.name} needs pyarrow: pip install 'ngsi[parquet]'") from error

    arrow = _folder(source) if source.path.is_dir() else _file(source.path, source.name, 0)
    # By default, whole numbers beside a null would become floats.
    nullable = {
        column.type: pd.api.types.pandas_dtype(str(column.type).replace("u", "U").replace("i", "I"))
        for column in arrow.columns
        if column.null_count and pyarrow.types.is_integer(column.type)
    }
    frame = arrow.to_pandas(types_mapper=nullable.get)
    arrow = arrow if options.keep_original else None
    table = _labelled(frame, source.name, options)
    if table.original is not None:
        table.original.arrow = arrow
    return table


def _file(path: Path, name: str, rows_before: int) -> Any:
    import pyarrow
    from pyarrow import parquet

    size = path.stat().st_size
    with path.open("rb") as handle:
        # Nanoseconds, the default for Spark's timestamps, wrap around outside the years 1677 to 2262.
        file = parquet.ParquetFile(handle, coerce_int96_timestamp_unit="us")
        metadata = file.metadata
        check_size((rows_before + metadata.num_rows, metadata.num_columns), source=name)
        stored = sum(metadata.row_group(number).total_byte_size for number in range(metadata.num_row_groups))
        check_expansion(max(stored, metadata.num_rows * metadata.num_columns), size, name)
        # Repeated values are stored once, so the true size shows only while decoding.
        batches, expanded = [], 0
        for batch in file.iter_batches(_ROWS_PER_BATCH):
            expanded += batch.nbytes
            check_expansion(expanded, size, name)
            batches.append(batch)
        return pyarrow.Table.from_batches(batches, file.schema_arrow)


def _folder(source: Source) -> Any:
    """The parts in order of name. A folder such as year=2020 holds a column that its files leave out."""
    import pyarrow

    parts: list[Any] = []
    for path in parts_of(source.path):
        part = _file(path, source.name, sum(map(len, parts)))
        for key, value in re.findall(r"([^/=]+)=([^/]*)/", path.relative_to(source.path).as_posix()):
            if key not in part.column_names:
                cell = pyarrow.scalar(None if value == _NULL_PARTITION else unquote(value), pyarrow.string())
                part = part.append_column(key, pyarrow.repeat(cell, len(part)))
        if parts and set(part.column_names) != set(parts[0].column_names):
            raise InputError(f"{source.name} holds different tables, such as {path.name}. Name one file")
        parts.append(part)
    return pyarrow.concat_tables(parts, promote_options="default")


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
    kind = pd.api.types.infer_dtype(column)
    if kind not in ("string", "date", "datetime64") or not column.is_unique:
        return False
    reader = NumberReader(missing=options.missing_words)
    return kind != "string" or any(reader.read(cell) is None for cell in column.dropna())
