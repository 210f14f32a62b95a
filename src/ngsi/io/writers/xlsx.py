"""Excel workbooks."""

import datetime
import io
import math
import tempfile
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from ngsi.errors import InputError
from ngsi.io.cells.numbers import without_formula_guard
from ngsi.io.cells.original import ErrorCell
from ngsi.io.wording import listed, quoted
from ngsi.io.writers.copy import Copy

_SHEET_SHAPE = (1_048_576, 16_384)
_LONGEST_TEXT = 32_767
# Spreadsheets round away any further digits.
_LARGEST_WHOLE = 10**15 - 1


def check(copy: Copy) -> list[str]:
    n_rows = len(copy.header) + copy.n_rows + len(copy.blank_rows)
    if n_rows > _SHEET_SHAPE[0] or len(copy.columns) > _SHEET_SHAPE[1]:
        raise InputError("the table is larger than a worksheet. Use .csv")
    as_text = []
    for at, column in enumerate(copy.columns):
        cells = [row[at] for row in copy.header]
        cells += [] if column.cells.dtype.kind == "f" else column.typed(copy.decimal)
        for text in (cell for cell in cells if isinstance(cell, str)):
            if len(text) > _LONGEST_TEXT or ILLEGAL_CHARACTERS_RE.search(text):
                raise InputError(
                    f"a cell cannot hold control characters or over {_LONGEST_TEXT:,} characters, as "
                    f"{quoted(text)} in column {at + 1} does. Use .csv or .parquet"
                )
        if not all(map(_has_cell_type, cells)):
            as_text.append(column.name)
    if not as_text:
        return []
    return [
        f"holds cells of {listed(as_text)} as text, since a workbook has no exact type for numbers of over "
        "15 digits, dates before 1900, time zones and the like"
    ]


def write(copy: Copy, target: Path, extension: str) -> None:
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Sheet1")
    blanks, packed = Counter(copy.blank_rows), io.BytesIO()
    try:
        for names in copy.header:
            plain = (without_formula_guard(name) if isinstance(name, str) else name for name in names)
            sheet.append([_cell(sheet, name) for name in plain])
        for number, row in enumerate(zip(*(c.typed(copy.decimal) for c in copy.columns), strict=True)):
            for _ in range(blanks[number]):
                sheet.append([])
            sheet.append([_cell(sheet, value) for value in row])
        sheet.close()
        workbook.save(packed)
    except OSError as error:
        with suppress(Exception):  # left open, the sheet would fail again when it is collected
            sheet.close()
        raise InputError(
            f"the workbook is put together in the temporary folder {tempfile.gettempdir()}: "
            f"{error.strerror or error}. Set TMPDIR to a larger one"
        ) from error
    target.write_bytes(packed.getbuffer())


def _has_cell_type(value: Any) -> bool:
    match value:
        case int():
            return abs(value) <= _LARGEST_WHOLE
        case float():
            return math.isfinite(value)
        case Decimal():
            return Decimal(f"{value:.15g}") == value
        case datetime.date() if value.isoformat() < "1900-03":  # Excel takes 1900 for a leap year
            return False
        case datetime.datetime() | datetime.time():
            return (
                value.tzinfo is None and not value.microsecond % 1000 and not getattr(value, "nanosecond", 0)
            )
    return value is None or isinstance(value, str | datetime.date | datetime.timedelta)


def _cell(sheet: Any, value: Any) -> Any:
    if value is None or (isinstance(value, str) and not value):
        return None
    if isinstance(value, str) or not _has_cell_type(value):
        # Left to itself, openpyxl takes "=a" for a formula and "#REF!" for an error.
        text, kind = str(value), "e" if isinstance(value, ErrorCell) else "s"
    elif isinstance(value, float):
        text, kind = repr(value).removesuffix(".0"), "n"  # and it writes 16 digits, where a float may need 17
    else:
        return value
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = kind
    return cell
