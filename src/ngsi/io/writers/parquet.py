"""Parquet files, through the `parquet` extra."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import parquet

from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.formats.parquet import described_anew
from ngsi.io.wording import listed
from ngsi.io.writers.copy import Column, Copy


def check(copy: Copy) -> list[str]:
    notes = []
    long = (column for column in copy.columns if column.exceeds_floats)
    if rounded := [c.name for c in long if c.numbers is not None and not np.all(c.numbers % 1 == 0)]:
        notes.append(
            f"rounds whole numbers of over 15 digits in {listed(rounded)}, to hold fractions there too"
        )
    if _own_arrow(copy) is not None:
        return notes
    if repeated := [name for name, count in Counter(_names(copy)).items() if count > 1]:
        raise InputError(f"Parquet needs a different name for each column, but {listed(repeated)} repeats")
    reader = NumberReader(copy.decimal)
    flagged, mixed = [], []
    for column in (column for column in copy.columns if column.cells.dtype.kind in "OT"):
        cells = column.typed(copy.decimal) if column.plain_numbers(copy.decimal) is None else []
        if column.numbers is None and not _has_one_type(cells):
            mixed.append(column.name)
        elif column.numbers is not None and any(
            isinstance(cell, str) and reader.read_flagged(cell) is not None for cell in cells
        ):
            flagged.append(column.name)
    if flagged:
        notes.append(f"holds the numbers of {listed(flagged)} without their flags")
    if mixed:
        notes.append(f"holds {listed(mixed)} as text, since a column has one type")
    if len(copy.header) > 1 or copy.blank_rows:
        notes.append("has one name for each column, and no blank rows or further rows of the header")
    return notes


def write(copy: Copy, target: Path, extension: str) -> None:
    with target.open("wb") as file:
        parquet.write_table(_as_arrow(copy), file)


def write_all(copies: Iterable[Copy], target: Path, extension: str) -> None:
    """A column's type is known only after its last row, so the runs of rows wait in a temporary file."""
    schemas, varied = [], set[int]()
    with tempfile.TemporaryFile(dir=target.parent) as waiting, target.open("wb") as file:
        for arrow in map(_as_arrow, copies):
            schemas.append(arrow.schema)
            varied = varied if len(schemas) > 1 else _varied_floats(arrow)
            with pyarrow.ipc.new_stream(waiting, arrow.schema) as stream:
                stream.write_table(arrow)
        fields = [_common_field(own) for own in zip(*schemas, strict=True)]
        schema = described_anew(pyarrow.schema(fields, schemas[0].metadata).empty_table(), schemas[0]).schema
        waiting.seek(0)
        repeating = [name for at, name in enumerate(schema.names) if at not in varied]
        with parquet.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
            for _ in schemas:
                arrow = pyarrow.ipc.open_stream(waiting).read_all()
                cast = [own.cast(to.type, safe=False) for own, to in zip(arrow.columns, fields, strict=True)]
                writer.write_table(pyarrow.Table.from_arrays(cast, schema=schema))


def _varied_floats(arrow: Any) -> set[int]:
    """The columns for which a dictionary would take most of the time to write, and save no space."""
    floats = ((at, own) for at, own in enumerate(arrow.columns) if pyarrow.types.is_float64(own.type))
    return {at for at, own in floats if 2 * len(own.unique()) > len(own)}


def _common_field(fields: Sequence[Any]) -> Any:
    """Text, if no other type holds them all."""
    try:
        return pyarrow.unify_schemas([pyarrow.schema([own]) for own in fields], promote_options="permissive")[
            0
        ]
    except (pyarrow.ArrowTypeError, pyarrow.ArrowInvalid):
        return pyarrow.field(fields[0].name, pyarrow.string())


def _as_arrow(copy: Copy) -> Any:
    if (arrow := _own_arrow(copy)) is None:
        return _built(copy)
    own = len(copy.columns) - copy.n_added
    arrow = _with_fills(arrow, copy.columns[:own])
    for column in copy.columns[own:]:
        arrow = arrow.append_column(column.name, pyarrow.array(column.cells, from_pandas=True))
    return arrow


def _own_arrow(copy: Copy) -> Any:
    return copy.original.arrow if copy.original else None


def _names(copy: Copy) -> list[str]:
    """pandas knows its own names for row labels that have none."""
    return [
        column.name or (f"__index_level_{at}__" if at < copy.n_labels else f"column {at + 1}")
        for at, column in enumerate(copy.columns)
    ]


def _built(copy: Copy) -> Any:
    names = _names(copy)
    frame = pd.DataFrame(
        {name: _series(c, copy.decimal) for name, c in zip(names, copy.columns, strict=True)}
    )
    if copy.n_labels:
        labels = [column.name or None for column in copy.columns[: copy.n_labels]]
        frame = frame.set_index(names[: copy.n_labels]).rename_axis(labels)
    return pyarrow.Table.from_pandas(frame, preserve_index=bool(copy.n_labels)).select(names)


def _series(column: Column, decimal: str) -> pd.Series:
    if column.cells.dtype.kind in "biuf" and not len(column.filled):
        return pd.Series(column.cells)
    if (numbers := column.plain_numbers(decimal)) is not None:
        gaps = np.isnan(numbers)
        if gaps.all() or (numbers % 1 > 0).any() or decimal in "".join(column.cells.tolist()):
            return pd.Series(numbers)
        return pd.Series(numbers).astype("Int64" if gaps.any() else "int64")
    cells = column.typed(decimal)
    if column.numbers is not None:
        read = zip(cells, column.numbers.tolist(), strict=True)
        cells = [(number if number == number else None) if isinstance(c, str) else c for c, number in read]
    kinds = set(map(type, cells)) - {type(None)}
    if kinds in ({int}, {bool}):
        with suppress(OverflowError, TypeError):
            return pd.Series(pd.array(cells) if None in cells else cells)
    if column.numbers is not None:
        return pd.Series(cells, dtype=np.float64)
    if not _has_one_type(cells):
        cells = [None if cell is None else str(cell) for cell in cells]
    return pd.Series(cells, dtype=object)


def _has_one_type(cells: list[Any]) -> bool:
    kinds = set(map(type, cells)) - {type(None)}
    return len(kinds) < 2 or kinds == {int, float}


def _with_fills(arrow: Any, columns: list[Column]) -> Any:
    """The input's own table, in which only the columns with fills are touched."""
    before = arrow.schema
    index = (before.pandas_metadata or {}).get("index_columns", [])
    # In the copy, the stored index comes first. A range is only described, and has no field.
    fields = [at for at, name in enumerate(arrow.column_names) if name not in index]
    levels = [arrow.column_names.index(name) if isinstance(name, str) else None for name in index]
    for column, at in zip(reversed(columns), reversed(levels + fields), strict=False):
        if len(column.filled):
            cells = _filled(arrow.column(at), column)
            arrow = arrow.set_column(at, arrow.field(at).with_type(cells.type), cells)
    return described_anew(arrow, before)


def _filled(own: Any, column: Column) -> Any:
    """The column in its own type if that can hold the fills, and otherwise as floats."""
    fills, order = pyarrow.array(column.fills), np.arange(len(own))
    order[column.filled] = len(own) + np.arange(len(fills))
    if pyarrow.types.is_dictionary(own.type):
        fills = fills.cast(own.type.value_type).dictionary_encode()
    with suppress(pyarrow.ArrowException):
        cast = fills.cast(own.type)
        # Arrow refuses to cut a fraction off for an integer type, but not for these.
        rounds = pyarrow.types.is_boolean(own.type) or (
            pyarrow.types.is_decimal(own.type) and not own.type.scale
        )
        if not rounds or cast.cast(fills.type).equals(fills):
            return pyarrow.chunked_array([*own.chunks, cast]).take(order)
    assert column.numbers is not None
    return pyarrow.array(np.append(column.numbers, column.fills)[order], from_pandas=True)
