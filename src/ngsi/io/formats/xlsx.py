"""Excel workbooks."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.cells.original import LARGEST_EXACT, ErrorCell
from ngsi.io.files.source import Source, open_archive
from ngsi.io.formats.xlsx_parts import Details, Parts
from ngsi.io.grid.assemble import read_grid
from ngsi.io.grid.decimal_mark import choose_decimal, find_list_columns
from ngsi.io.grid.records import SAMPLE_ROWS, Block, Grid, Record
from ngsi.io.options import ReadOptions, choose_one
from ngsi.io.table import Table
from ngsi.io.wording import counted, listed, quoted


@dataclass
class _Sheet:
    #: The cells of the used area, by row number.
    rows: dict[int, list[Any]]
    #: The number of columns before that area.
    left: int


def read(source: Source, options: ReadOptions) -> Table:
    with open_archive(source) as archive, source.path.open("rb") as handle:
        parts = Parts(archive, source)
        workbook = CalamineWorkbook.from_filelike(handle)
        sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if options.select is not None:
            chosen = choose_one(
                {sheet.name: "sheet" for sheet in sheets}, options.select, source.name, "sheet"
            )
        else:
            visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            chosen = _sheet_with_table(workbook, parts, visible, source.name)
        sheet = _load(workbook, parts, chosen, source.name)
        has_percent_text = any(_is_percent_text(cell) for row in sheet.rows.values() for cell in row)
        details = parts.details(chosen, with_formats=has_percent_text)
    if not sheet.rows:
        raise InputError(f"{source.name} is empty: the sheet {chosen!r} has no cells")
    table = _table_of(sheet, details, source.name, options)
    if len(sheets) > 1:
        table.notes.append(f"Used the sheet {chosen!r}, one of {len(sheets)}.")
    if table.original is not None and len(sheets) > 1:
        table.original.left_out.append(counted(len(sheets) - 1, "other sheet"))
    if table.original is not None and details.n_formulas:
        table.original.left_out.append(f"{counted(details.n_formulas, 'formula')}, but not the results")
    return table


def _load(workbook: CalamineWorkbook, parts: Parts, name: str, source: str) -> _Sheet:
    parts.check_extent(name)
    try:
        sheet = workbook.get_sheet_by_name(name)
        top, left = sheet.start or (0, 0)
        return _Sheet(dict(enumerate(sheet.to_python(), start=top + 1)), left)
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # which cannot be imported, and is no Exception
            raise
        raise InputError(
            f"cannot read the sheet {name!r} of {source} ({error}). A cell with a date format may hold a "
            "number that is no date: give it a number format"
        ) from error


def _sheet_with_table(workbook: CalamineWorkbook, parts: Parts, names: list[str], source: str) -> str:
    if len(names) == 1:
        return names[0]
    filled, numeric = {}, {}
    for name in names:
        try:
            rows = list(_load(workbook, parts, name, source).rows.values())
        except InputError:  # it may be the one that is meant, so the user has to choose
            filled[name] = numeric[name] = "unreadable or too large"
            continue
        if len(rows) > 1 and len(rows[0]) > 1:
            filled[name] = f"{len(rows):,} x {len(rows[0]):,}"
            with_numbers = (row for row in rows if sum(isinstance(cell, int | float) for cell in row) > 1)
            if next(with_numbers, None) and next(with_numbers, None):
                numeric[name] = filled[name]
    return choose_one(numeric or filled, None, source, "sheet")


def _table_of(sheet: _Sheet, details: Details, source: str, options: ReadOptions) -> Table:
    mended = dict.fromkeys(details.uncalculated, "") | {
        at: ErrorCell(text) for at, text in details.errors.items()
    }
    for (row, column), cell in mended.items():
        if row in sheet.rows and 0 <= column - sheet.left < len(sheet.rows[row]):
            sheet.rows[row][column - sheet.left] = cell
    advice = None
    if details.uncalculated:
        advice = (
            f"{source} has formulas that were never calculated, in {listed(details.uncalculated.values())}. "
            "Open and save it in a spreadsheet to store their results"
        )
        if options.keep_original:  # a copy would have guesses in their place
            raise InputError(advice)
    keep_original = options.keep_original or bool(details.percent_columns)
    try:
        table = read_grid(_grid_of(sheet, source, options), replace(options, keep_original=keep_original))
    except InputError as error:
        raise InputError(advice or str(error)) from error
    if advice:
        table.notes.append(f"{advice}. Until then they are missing.")
    if details.percent_columns:
        _scale_percent_text(table, sheet, details)
    return table


def _grid_of(sheet: _Sheet, source: str, options: ReadOptions) -> Grid:
    rows = [(number, row) for number, row in sheet.rows.items() if number > (options.skip_rows or 0)]

    def records(decimal: str) -> Iterator[Record]:
        return (Record(number, [_as_text(cell, decimal) for cell in row]) for number, row in rows)

    lists = find_list_columns(list(islice(records("."), SAMPLE_ROWS)), None, options.decimal)
    # Only numbers that were stored as text can be in doubt.
    texts = (Record(number, [cell if isinstance(cell, str) else "" for cell in row]) for number, row in rows)
    decimal, notes = (options.decimal, []) if options.decimal else choose_decimal(texts, None, source, lists)
    return Grid(
        source,
        lambda: iter([Block(0, None, records(decimal))]),
        len(rows),
        decimal,
        notes,
        line_word="sheet row",
        columns_before=sheet.left,
        list_columns=lists,
        typed_cells=lambda line: list(map(_typed, sheet.rows[line])),
    )


def _scale_percent_text(table: Table, sheet: _Sheet, details: Details) -> None:
    """A cell that shows 20% holds 0.2, so the text "15%" beside it is 0.15."""
    assert table.original is not None
    reader, shift = NumberReader(table.decimal), len(table.original.columns) - len(table.all_columns)
    scaled = []
    for column, position in enumerate(table.data_positions + shift):
        if sheet.left + table.original.first_column + position not in details.percent_columns:
            continue
        cells = table.original.columns[position]
        for row, cell in enumerate(cells):
            if _is_percent_text(cell) and reader.is_number(cell):
                cells[row] = table.values[row, column] = table.values[row, column] / 100
                scaled.append(f"{quoted(cell)} as {cells[row]:.12g}")
    if scaled:
        table.notes.append(f"Read text such as {scaled[0]}, like the cells in percent format beside it.")


def _is_percent_text(cell: Any) -> bool:
    return isinstance(cell, str) and cell.rstrip().endswith("%")


def _typed(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT:
        return int(cell)
    return None if cell == "" else cell


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return "#N/A" if isinstance(cell, ErrorCell) else str(cell)
