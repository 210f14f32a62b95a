"""Excel workbooks."""

import datetime
import re
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ngsi.errors import InputError
from ngsi.io.grid.assemble import read_grid
from ngsi.io.grid.decimal_mark import choose_decimal
from ngsi.io.grid.records import Grid, Record
from ngsi.io.options import ReadOptions, choose_one
from ngsi.io.source import BLOCK_BYTES, Source, open_archive
from ngsi.io.table import Table
from ngsi.limits import check_expansion, check_memory

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>""")
_BYTES_PER_CELL = 64


def read(source: Source, options: ReadOptions) -> Table:
    _check_extent(source)
    with source.path.open("rb") as handle:
        workbook = CalamineWorkbook.from_filelike(handle)
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if options.select is not None:
        names = {sheet.name: "sheet" for sheet in sheets}
        chosen = choose_one(names, options.select, source.name, "sheet")
    else:
        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        chosen = _sheet_with_table(workbook, visible, source.name)
    table = read_grid(_grid_of(workbook.get_sheet_by_name(chosen), source.name, options), options)
    if len(sheets) > 1:
        table.notes.append(f"Used the sheet {chosen!r}, one of {len(sheets)}.")
    return table


def _sheet_with_table(workbook: CalamineWorkbook, names: list[str], source: str) -> str:
    if len(names) == 1:
        return names[0]
    filled, numeric = {}, {}
    for name in names:
        sheet = workbook.get_sheet_by_name(name)
        if sheet.height > 1 and sheet.width > 1:
            filled[name] = f"{sheet.height:,} x {sheet.width:,}"
            rows = (
                row for row in sheet.iter_rows() if sum(isinstance(cell, int | float) for cell in row) > 1
            )
            if next(rows, None) and next(rows, None):
                numeric[name] = filled[name]
    return choose_one(numeric or filled, None, source, "sheet")


def _grid_of(sheet: CalamineSheet, source: str, options: ReadOptions) -> Grid:
    if sheet.start is None:
        raise InputError(f"{source} is empty: the sheet {sheet.name!r} has no cells")
    top, left = sheet.start
    rows = list(enumerate(sheet.to_python(), start=top + 1))[max(0, (options.skip_rows or 0) - top) :]
    # Only numbers that were stored as text can be in doubt.
    texts = (Record(number, [cell if isinstance(cell, str) else "" for cell in row]) for number, row in rows)
    decimal, notes = (options.decimal, []) if options.decimal else choose_decimal(texts, None, source)

    def records() -> Iterator[Record]:
        return (Record(number, [_as_text(cell, decimal) for cell in row]) for number, row in rows)

    return Grid(source, records, len(rows), decimal, notes, line_word="sheet row", columns_before=left)


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return str(cell)


def _check_extent(source: Source) -> None:
    """Calamine allocates the whole rectangle around a sheet's cells: one far-off cell can cost 500 GB."""
    with open_archive(source) as archive:
        check_memory(sum(member.file_size for member in archive.infolist()), source.name)
        for member in archive.namelist():
            last_row, letters, carried = 0, {b""}, b""
            # Every member is read to its end, which also proves that its declared size is true.
            with archive.open(member) as part:
                while block := part.read(BLOCK_BYTES):
                    if cells := _FILLED_CELL.findall(carried + block):
                        columns, rows = zip(*cells, strict=True)
                        letters.update(columns)
                        last_row = max(last_row, *map(int, set(rows)))
                    carried = block[-256:]
            last_letters = max(letters, key=lambda column: (len(column), column))
            last_column = sum(
                (letter - 64) * 26**place for place, letter in enumerate(reversed(last_letters))
            )
            described = f"{source.name}, with cells as far out as {last_letters.decode()}{last_row},"
            check_expansion(last_row * last_column * _BYTES_PER_CELL // 2, source.size, described)
            check_memory(last_row * last_column * _BYTES_PER_CELL, described)
