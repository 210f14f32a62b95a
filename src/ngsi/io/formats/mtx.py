"""Matrix Market files, with the lists of names that single-cell tools save beside them."""

from pathlib import Path

import pandas as pd
from scipy import io

from ngsi.errors import InputError
from ngsi.io.convert import from_matrix
from ngsi.io.options import ReadOptions
from ngsi.io.source import Source, open_source
from ngsi.io.table import Table
from ngsi.limits import check_size

_ROW_LISTS = ("features", "genes")
_COLUMN_LISTS = ("barcodes", "cells")
_LIST_EXTENSIONS = (".tsv", ".tsv.gz", ".txt")


def read(source: Source, options: ReadOptions) -> Table:
    n_rows, n_columns, entries, layout, _, _ = io.mminfo(source.path)
    is_sparse = layout == "coordinate"
    check_size((n_rows, n_columns), stored=entries if is_sparse else None, source=source.name)
    if entries > source.size + n_rows:
        raise InputError(
            f"{source.name} is truncated: it is too short for the {entries:,} entries it declares"
        )
    table = from_matrix(io.mmread(source.path), source=source.name)
    if source.origin is not None:
        rows = _names_beside(source.origin, _ROW_LISTS, n_rows)
        columns = _names_beside(source.origin, _COLUMN_LISTS, n_columns)
        if rows is not None and columns is not None:
            (row_file, table.row_labels), (column_file, table.column_labels) = rows, columns
            table.is_frame = table.has_header = table.has_row_labels = True
            table.notes.append(f"Took the row names from {row_file} and the column names from {column_file}.")
    return table.without(options.drop).checked()


def _names_beside(matrix: Path, stems: tuple[str, ...], length: int) -> tuple[str, pd.Index] | None:
    """The first column of a neighbouring list, if it has just as many lines as the axis."""
    for path in (matrix.with_name(stem + extension) for stem in stems for extension in _LIST_EXTENSIONS):
        try:
            with open_source(path) as names:
                lines = names.path.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, ValueError, EOFError):  # names are a courtesy: the matrix reads without them
            continue
        if len(lines) == length:
            return path.name, pd.Index([line.partition("\t")[0] for line in lines])
    return None
