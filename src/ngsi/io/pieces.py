"""A file as runs of rows with their own cells, for a caller that knows what the columns are."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.cells.irregular import IrregularCells
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.cells.original import Original
from ngsi.io.files.atomic import PathLike
from ngsi.io.files.source import Source
from ngsi.io.formats import parquet, text
from ngsi.io.grid.assemble import column_labels
from ngsi.io.grid.body import chunks_of
from ngsi.io.grid.layout import find_layout
from ngsi.io.grid.records import Grid, is_blank
from ngsi.io.grid.rows import Rows, sums_of
from ngsi.io.options import ReadOptions
from ngsi.io.read import finished, opened, read_source
from ngsi.io.table import Table, UpperLimits
from ngsi.io.writers.copy import Column, Copy, copy_of_frame, copy_of_table
from ngsi.limits import is_large

PIECE_CELLS, FEWEST_ROWS = 2**18, 64


@dataclass
class Piece:
    """A column's `numbers` are what is plain without knowing it: the rest is in its `cells`."""

    copy: Copy
    source: str = ""
    #: As in `Table`.
    paths: list[str] = field(default_factory=list)
    #: How many rows came before.
    start: int = 0

    def place(self, row: int) -> str:
        lines = self.copy.original.lines if self.copy.original else []
        number = f"data row {self.start + row + 1:,}"
        return f"{self.source}: " + (f"line {lines[row]} ({number})" if lines else number)


def read_pieces(
    path: PathLike, options: ReadOptions, notes: list[str], *, transpose: bool = False
) -> Iterator[Piece]:
    """At least one. Text, Parquet and .npy files are never held whole, unless they are to be reshaped.

    After the last, `notes` says what was guessed and which lines were skipped.
    """
    options = replace(options, allow_text_only=True, allow_mixed_columns=True)
    with opened(path, options) as (source, file_format):
        if file_format == "text" and not (options.long or transpose):
            pieces = _of_text(source, options, notes)
        elif file_format == "parquet" and not (options.long or transpose):
            pieces = _of_parquet(source)
        else:
            is_mapped = file_format == "npy" and is_large((source.size // 8,))
            table = read_source(source, file_format, replace(options, keep_original=not is_mapped))
            table = finished(table, options)
            pieces = _of_table(table.transposed() if transpose else table)
        start, paths = 0, source.own_paths()
        for piece in pieces:
            yield replace(piece, source=source.name, paths=[*paths, *piece.paths], start=start)
            start += piece.copy.n_rows
        if not start:
            raise InputError(f"{source.name} has no rows of data")


def _height(width: int) -> int:
    return max(PIECE_CELLS // max(width, 1), FEWEST_ROWS)


def _of_parquet(source: Source) -> Iterator[Piece]:
    for arrow, frame, labelled in parquet.pieces(source, _height):
        copy = copy_of_frame(frame, header=True, index=labelled)
        for column in (column for column in copy.columns if column.cells.dtype.kind == "f"):
            column.numbers = column.cells.astype(np.float64)
        yield Piece(replace(copy, original=Original([], arrow=arrow)))


def _of_table(table: Table) -> Iterator[Piece]:
    original, height = table.original, _height(len(table.all_columns))
    if table.blank_rows or (original and original.lines):  # a sheet, which is in memory anyway
        yield Piece(copy_of_table(table), paths=table.paths)
        return
    for rows in (slice(start, start + height) for start in range(0, table.shape[0], height)):
        part = replace(
            table,
            values=table.values[rows],
            row_labels=table.row_labels[rows],
            set_aside={at: own.iloc[rows].reset_index(drop=True) for at, own in table.set_aside.items()},
            original=original and Original([cells[rows] for cells in original.columns], original.header),
            upper_limits=UpperLimits.of(),
        )
        copy = copy_of_table(part)
        # A reshaped table has no cells of its own, in which a limit would still be written.
        for row, at, limit in zip(*table.upper_limits, strict=True) if original is None else ():
            if rows.start <= row < rows.stop:
                column = copy.columns[copy.n_labels + table.data_positions[at]]
                column.cells = column.cells.astype(object, copy=False)
                column.cells[row - rows.start] = f"<{limit:.15g}".replace(".", table.decimal)
        yield Piece(copy, paths=table.paths)


def _of_text(source: Source, options: ReadOptions, notes: list[str]) -> Iterator[Piece]:
    with text.open_grid(source, options, whole=False) as grid:
        top = list(islice((record for record in grid.records() if not is_blank(record.cells)), 2))
        if len(top) == 1 and options.header is None and not options.known_names:
            options = replace(options, header=False)
        yield from _of_grid(grid, options, notes)


def _of_grid(grid: Grid, options: ReadOptions, notes: list[str]) -> Iterator[Piece]:
    reader = NumberReader(grid.decimal, options.missing_words)
    layout = find_layout(grid, reader, options)
    rows, names = Rows(grid, layout, reader, layout.text_columns, options.pad_rows), column_labels(layout)
    labels = layout.text_columns | layout.code_columns | layout.blank_columns
    sums, start = np.zeros((layout.width, 3)), 0

    def chunks() -> Iterator[pd.DataFrame]:
        spellings = partial(chunks_of, rows, height=_height(layout.width), dtype=object, na_filter=False)
        yield from spellings(rows.text())
        yield from spellings(rows.last_unless_summary(lambda at: sums[at] if at < len(sums) else np.zeros(3)))

    for chunk in chunks():
        columns, irregular = [], IrregularCells(reader)
        for at, (name, (_, cells)) in enumerate(zip(names, chunk.items(), strict=True)):
            numbers = None if at in labels else irregular.read_column(cells, 0, at)
            sums[at] += 0 if numbers is None else sums_of(numbers)
            # A column without a name stays so.
            name = "" if layout.names and not layout.names[at] else str(name)
            spelled = cells.to_numpy().astype(np.dtypes.StringDType())
            columns.append(Column(name, spelled, None if irregular.n_words[at] else numbers))
        copy = Copy(columns, [row.cells for row in layout.header_rows], 0, None, grid.delimiter, grid.decimal)
        copy.original = Original([], lines=rows.take_lines(len(chunk)))
        copy.blank_rows = [above - start for above in rows.blank_rows if 0 <= above - start < len(chunk)]
        start += len(chunk)
        yield Piece(copy)
    notes += [*layout.notes, *rows.notes, *grid.notes]
