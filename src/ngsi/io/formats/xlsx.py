"""Excel workbooks."""

import datetime
import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ngsi.errors import InputError
from ngsi.io.cells.numbers import NumberReader
from ngsi.io.cells.original import LARGEST_EXACT, ErrorCell, Place, Workbook
from ngsi.io.files.source import Source, open_archive
from ngsi.io.formats.xlsx_parts import Details, Parts
from ngsi.io.grid.assemble import read_grid
from ngsi.io.grid.decimal_mark import choose_decimal, find_list_columns
from ngsi.io.grid.records import SAMPLE_ROWS, Grid, TextRecord
from ngsi.io.options import ReadOptions, choose_one
from ngsi.io.table import Table
from ngsi.io.wording import counted, listed, quoted


@dataclass
class _Sheet:
    #: The cells of the used area, by row number.
    rows: dict[int, list[Any]]
    #: The number of columns before that area.
    left: int
    #: The first and the last cell of each merged range.
    merged: list[tuple[Place, Place]]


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
        is_copied = options.keep_original and parts.is_plain
    if not sheet.rows:
        raise InputError(f"{source.name} is empty: the sheet {chosen!r} has no cells")
    table = _table_of(sheet, details, source.name, options)
    if len(sheets) > 1:
        table.notes.append(f"Used the sheet {chosen!r}, one of {len(sheets)}.")
    if (original := table.original) is None:
        return table
    if len(sheets) > 1:
        original.left_out.append(counted(len(sheets) - 1, "other sheet"))
    if details.formulas:
        original.left_out.append(f"{counted(len(details.formulas), 'formula')}, but not the results")
    if is_copied:
        original.workbook = Workbook(
            source.path.read_bytes(),
            parts.member_of(chosen),
            sheet.left + original.first_column,
            details.formulas,
            sheet.merged,
        )
    else:
        original.left_out.append("the workbook's formatting, and any macros")
    return table


def _load(workbook: CalamineWorkbook, parts: Parts, name: str, source: str) -> _Sheet:
    parts.check_extent(name)
    try:
        sheet = workbook.get_sheet_by_name(name)
        rows, ranges = sheet.to_python(), sheet.merged_cell_ranges or []
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # which cannot be imported, and is no Exception
            raise
        raise InputError(
            f"cannot read the sheet {name!r} of {source} ({error}). A cell with a date format may hold a "
            "number that is no date: give it a number format"
        ) from error
    top, left = sheet.start or (0, 0)
    _restore_midnights(rows)
    merged = [((first[0] + 1, first[1]), (last[0] + 1, last[1])) for first, last in ranges]
    return _Sheet(dict(enumerate(rows, start=top + 1)), left, merged)


def _restore_midnights(rows: list[list[Any]]) -> None:
    """Calamine gives a date for any time that falls on midnight."""
    for at, column in enumerate(zip(*rows, strict=True)):
        if {datetime.date, datetime.datetime} <= set(map(type, column)):
            for row in (row for row in rows if type(row[at]) is datetime.date):
                row[at] = datetime.datetime.combine(row[at], datetime.time())


def _sheet_with_table(workbook: CalamineWorkbook, parts: Parts, names: list[str], source: str) -> str:
    if len(names) == 1:
        return names[0]
    found: list[dict[str, str]] = [{}, {}, {}]
    for name in names:
        try:
            rows = list(_load(workbook, parts, name, source).rows.values())
        except InputError:  # it may be the one that is meant, so the user has to choose
            for own in found:
                own[name] = "unreadable or too large"
            continue
        if len(rows) < 2:
            continue
        counts = (sum(isinstance(cell, int | float) for cell in row) for row in rows)
        # Two rows with several numbers make a table, and failing that two with one make a series.
        richness = min(heapq.nlargest(2, counts)[-1], 2)
        found[richness][name] = f"{len(rows):,} x {len(rows[0]):,}"
    return choose_one(found[2] or found[1] or found[0], None, source, "sheet")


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
    placed = replace(
        options, keep_original=bool(options.keep_original or details.percent_columns or sheet.merged)
    )
    try:
        table = read_grid(_grid_of(sheet, source, options), placed)
        if n_merged := _spread_merged(sheet, table):
            table = read_grid(_grid_of(sheet, source, options), placed)
            table.notes.append(f"Read the value of {counted(n_merged, 'merged range')} in each of its cells.")
    except InputError as error:
        raise InputError(advice or str(error)) from error
    if advice:
        # A copy would have guesses in their place.
        if options.keep_original and _lines(table) & {row for row, _ in details.uncalculated}:
            raise InputError(advice)
        table.notes.append(f"{advice}. Until then they are missing.")
    if details.percent_columns:
        _scale_percent_text(table, sheet, details)
    return table if options.keep_original else replace(table, original=None)


def _lines(table: Table) -> set[int]:
    assert table.original is not None
    return set(table.original.lines)


def _data_columns(table: Table, sheet: _Sheet) -> list[int]:
    """Where each column of the numeric matrix lies in the sheet."""
    assert table.original is not None
    shift = sheet.left + table.original.first_column + len(table.original.columns) - len(table.all_columns)
    return [shift + at for at in table.data_positions.tolist()]


def _spread_merged(sheet: _Sheet, table: Table) -> int:
    """Put the value of each merged range into all its cells, and count those ranges.

    `table` was read without that, and tells the rows of data from titles, groups of names and footnotes.
    """
    if not sheet.merged:
        return 0
    lines, data, reader = _lines(table), _data_columns(table, sheet), NumberReader(table.decimal)
    count, last_row = 0, max(sheet.rows)
    for (top, first), (bottom, last) in sheet.merged:
        if top not in lines or not 0 <= first - sheet.left < len(sheet.rows[top]):
            continue
        value = sheet.rows[top][first - sheet.left]
        is_word = reader.read(_as_text(value, table.decimal)) is None
        if is_word and any(first <= at <= last for at in data):  # a heading or a label, given more room
            last = first
        span = slice(first - sheet.left, last - sheet.left + 1)
        for row in range(top, min(bottom, last_row) + 1):
            sheet.rows[row][span] = [value] * len(sheet.rows[row][span])
        count += value != "" and (top, first) != (bottom, last)
    return count


def _grid_of(sheet: _Sheet, source: str, options: ReadOptions) -> Grid:
    rows = [(number, row) for number, row in sheet.rows.items() if number > (options.skip_rows or 0)]

    def records(decimal: str) -> Iterator[TextRecord]:
        return (TextRecord(number, [_as_text(cell, decimal) for cell in row]) for number, row in rows)

    lists = find_list_columns(list(islice(records("."), SAMPLE_ROWS)), None, options.decimal)
    # Only numbers that were stored as text can be in doubt.
    texts = (
        TextRecord(number, [cell if isinstance(cell, str) else "" for cell in row]) for number, row in rows
    )
    decimal, notes = (options.decimal, []) if options.decimal else choose_decimal(texts, None, source, lists)
    return Grid(
        source,
        lambda: records(decimal),
        len(rows),
        decimal,
        notes,
        line_word="sheet row",
        columns_before=sheet.left,
        list_columns=lists,
        is_private=bool(options.drop),
        typed_cells=lambda line: list(map(_typed, sheet.rows[line])),
    )


def _scale_percent_text(table: Table, sheet: _Sheet, details: Details) -> None:
    """A cell that shows 20% holds 0.2, so the text "15%" beside it is 0.15."""
    assert table.original is not None
    reader, scaled = NumberReader(table.decimal), []
    for column, at in enumerate(_data_columns(table, sheet)):
        if at not in details.percent_columns:
            continue
        cells = table.original.columns[at - sheet.left - table.original.first_column]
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
    return "#N/A" if isinstance(cell, ErrorCell) else str(cell)
