"""Matrix Market files, with the lists of names that single-cell tools save beside them."""

import re
from io import BytesIO
from itertools import product
from pathlib import Path

import pandas as pd
from scipy import io

from ngsi.errors import InputError
from ngsi.io.files.source import BLOCK_BYTES, Source, open_source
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
        rows, columns = _names(prefix, _ROW_LISTS, n_rows), _names(prefix, _COLUMN_LISTS, n_columns)
        if rows is not None and columns is not None:
            (row_file, table.row_labels), (column_file, table.column_labels) = rows, columns
            table.is_frame = table.has_header = table.has_row_labels = True
            table.notes += [
                f"Took the row names from {row_file} and the column names from {column_file}.",
                "The rows, and so the observations, are genes. For cells as rows, use --transpose.",
            ]
            break
    return table.without(options.drop).checked()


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


def _names(prefix: str, stems: tuple[str, ...], length: int) -> tuple[str, pd.Index] | None:
    """The first column of a neighbouring list, if it has just as many lines as the axis."""
    for stem, extension in product(stems, _LIST_EXTENSIONS):
        path = Path(prefix + stem + extension)
        try:
            with open_source(path) as names:
                lines = names.path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, ValueError, EOFError):  # names are a courtesy: the matrix reads without them
            continue
        if len(lines) == length:
            return path.name, pd.Index([line.partition("\t")[0] for line in lines])
    return None
