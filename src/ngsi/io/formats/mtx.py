"""Matrix Market files, with the lists of names that single-cell tools save beside them."""

import os
import re
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from scipy import io

from ngsi.errors import InputError
from ngsi.io.files.source import BLOCK_BYTES, Source, open_source
from ngsi.io.formats.feature_types import wanted_features
from ngsi.io.frames.arrays import from_matrix
from ngsi.io.options import ReadOptions
from ngsi.io.table import Table
from ngsi.io.wording import counted, quoted
from ngsi.limits import check_memory, check_size

_ROW_LISTS = ("features", "genes")
_COLUMN_LISTS = ("barcodes", "cells")
_LIST_EXTENSIONS = (".tsv", ".tsv.gz", ".txt", ".txt.gz")
# With every digit made 0, millions of lines have only a few shapes to check.
_SHAPE = bytes.maketrans(b"123456789", b"0" * 9)
_NUMBER = rb"(?i:[+-]?(?:(?:0+\.?0*|\.0+)(?:e[+-]?0+)?|nan|inf|infinity))"


class _List(NamedTuple):
    file: str
    #: The fields of each: a name, and for a feature perhaps a symbol and a type.
    lines: list[list[str]]


def read(source: Source, options: ReadOptions) -> Table:
    n_rows, n_columns, entries, layout, field, _ = io.mminfo(source.path)
    is_sparse = layout == "coordinate"
    check_size((n_rows, n_columns), stored=entries if is_sparse else None, source=source.name)
    if entries > source.size + n_rows:
        raise InputError(
            f"{source.name} is truncated: it is too short for the {entries:,} entries it declares"
        )
    only_digits = _check_entries(source, 2 * is_sparse, {"pattern": 0, "complex": 2}.get(field, 1))
    stream: Path | BytesIO = source.path
    if field.endswith("integer") and not only_digits:  # R writes 100000 as 1e+05
        check_memory(2 * source.size, source.name)
        stream = BytesIO(re.sub(rb"(?i)\S*integer", b"real", source.path.read_bytes(), count=1))
    table = from_matrix(io.mmread(stream), source=source.name, keep_original=options.keep_original)
    for prefix in _prefixes(source.origin) if source.origin else ():
        features, cells = _list(prefix, _ROW_LISTS, n_rows), _list(prefix, _COLUMN_LISTS, n_columns)
        # Under any of these names, a new file could take the place of a list.
        table.paths += map(os.path.abspath, _spellings(prefix, _ROW_LISTS) if features else [])
        table.paths += map(os.path.abspath, _spellings(prefix, _COLUMN_LISTS) if cells else [])
        if features and cells:
            _name_axes(table, features, cells, options)
            break
    return table.without(options.drop).checked()


def _name_axes(table: Table, features: _List, cells: _List, options: ReadOptions) -> None:
    table.row_labels, table.column_labels = (
        pd.Index([fields[0] for fields in own.lines]) for own in (features, cells)
    )
    table.is_frame = table.has_header = table.has_row_labels = True
    if table.original is not None:
        table.original.columns.insert(0, table.row_labels.to_numpy(object))
    rows, notes = wanted_features(["".join(fields[2:3]) for fields in features.lines], options)
    if rows is not None:
        table.values, table.row_labels = table.values[rows], table.row_labels[rows]
    table.notes += [
        f"Took the row names from {features.file} and the column names from {cells.file}.",
        *notes,
        "The rows, and so the observations, are genes. For cells as rows, use --transpose.",
    ]


def _check_entries(source: Source, n_indices: int, n_values: int) -> bool:
    """Refuse a line that SciPy would read only the start of, and say whether all values are bare digits."""
    entry = re.compile(rb"\s*(?:%b|%%.*)?\s*" % rb"\s+".join([rb"0+"] * n_indices + [_NUMBER] * n_values))
    only_digits = True
    with source.path.open("rb") as file:
        above = next(
            at for at, line in enumerate(file, 1) if line.strip() and not line.lstrip().startswith(b"%")
        )
        while block := file.read(BLOCK_BYTES) + file.readline():
            lines = block.translate(_SHAPE).split(b"\n")
            shapes = set(lines)
            if faulty := {shape for shape in shapes if not entry.fullmatch(shape)}:
                at = next(at for at, shape in enumerate(lines) if shape in faulty)
                text = block.split(b"\n")[at].decode(errors="replace").strip()
                raise InputError(
                    f"{source.name}: line {above + at + 1} reads {quoted(text)}, but each entry is "
                    f"{counted(n_indices + n_values, 'number')}, written like 1.5 or 2.5e-02"
                )
            only_digits = only_digits and not any(shape.translate(None, b"0+- \t\r") for shape in shapes)
            above += len(lines) - 1
    return only_digits


def _prefixes(matrix: Path) -> list[str]:
    """How the paths of this matrix's lists may start: GSM1_matrix.mtx has GSM1_genes.tsv."""
    stem = re.sub(r"(?i)\.mtx.*", "", matrix.name)
    prefixes = [re.sub(r"(?i)matrix$|[^._-]*$", "", stem, count=1), f"{stem}_", f"{stem}."]
    if not any(matrix.parent.glob("matrix.mtx*")):  # which would own the lists that have no prefix
        prefixes.append("")
    return [f"{matrix.parent}/{prefix}" for prefix in prefixes]


def _spellings(prefix: str, stems: tuple[str, ...]) -> list[Path]:
    return [Path(prefix + stem + extension) for stem, extension in product(stems, _LIST_EXTENSIONS)]


def _list(prefix: str, stems: tuple[str, ...], length: int) -> _List | None:
    """A neighbouring list, if it has just as many lines as the axis."""
    for path in _spellings(prefix, stems):
        try:
            with open_source(path) as names:
                lines = names.path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, ValueError, EOFError):  # names are a courtesy: the matrix reads without them
            continue
        if len(lines) == length:
            return _List(path.name, [line.split("\t") for line in lines])
    return None
