"""Workbooks as people lay them out, and their filled copies."""

import datetime
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from ngsi import read_matrix, read_table
from ngsi.cli import main
from ngsi.io.read import load_table
from ngsi.io.write import check_copy, write_table

NUMBERS = np.round(np.random.default_rng(0).normal(size=(10, 3)), 3)
SHEET = "xl/worksheets/sheet1.xml"


def sheet_of(*rows, merged=()):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(list(row))
    for cells in merged:
        sheet.merge_cells(cells)
    return sheet


def files_in(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def rewrite(path, changes):
    """Gives a workbook what spreadsheets write and openpyxl does not."""
    files = files_in(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name in {*files, *changes}:
            archive.writestr(name, changes.get(name, str)(files.get(name, "")))


def fill(path, name="out.xlsx"):
    """The gaps get 0.25, 1.25 and so on, row by row. Gives the output and the notes."""
    table = load_table(path, keep_original=True)
    filled, gaps = table.values.copy(), np.isnan(table.values)
    filled[gaps] = 0.25 + np.arange(gaps.sum())
    write_table(table, filled, path.with_name(name))
    return path.with_name(name), " ".join(check_copy(table, name))


def test_a_merged_value_stands_in_all_its_cells_but_a_title_does_not(tmp_path):
    sheet_of(
        ["Survey of 2024"],
        [],
        ["name", "site", "before", None, "dose"],
        [None, None, "height", "weight", None],
        *([f"p{at}", "north" if at < 5 else "south", *row] for at, row in enumerate(NUMBERS)),
        ["Source: our own"],
        merged=["A1:E1", "A3:A4", "C3:D3", "B5:B9", "B10:B14", "E6:E10", "C12:D13", "A15:E15"],
    ).parent.save(tmp_path / "t.xlsx")
    expected = NUMBERS.copy()
    expected[1:6, 2], expected[7:9, :2] = NUMBERS[1, 2], NUMBERS[7, 0]
    frame = read_table(tmp_path / "t.xlsx")
    assert list(frame) == ["site", "before height", "before weight", "dose"]
    assert frame.pop("site").tolist() == ["north"] * 5 + ["south"] * 5
    np.testing.assert_array_equal(frame, expected)
    written = pd.read_csv(fill(tmp_path / "t.xlsx", "out.csv")[0], skiprows=2, header=None)
    np.testing.assert_array_equal(written.iloc[:, 2:], expected)


def test_a_heading_merged_over_numbers_is_no_value(tmp_path):
    rows = [[f"p{at}", *row] for at, row in enumerate(NUMBERS)]
    sheet_of("nabc", *rows[:5], ["Controls"], *rows[5:], merged=["A7:D7"]).parent.save(tmp_path / "t.xlsx")
    np.testing.assert_array_equal(read_matrix(tmp_path / "t.xlsx").drop("Controls"), NUMBERS)


def test_midnight_is_a_time_among_times(tmp_path):
    times = pd.date_range("2024-03-01", periods=10, freq="6h")
    rows = ([time, time.date(), *row] for time, row in zip(times, NUMBERS, strict=True))
    sheet_of(["at", "day", *"abc"], *rows).parent.save(path := tmp_path / "t.xlsx")
    written = pd.read_parquet(fill(path, "out.parquet")[0])
    assert written.index.tolist() == times.tolist() and written["day"].iloc[0] == datetime.date(2024, 3, 1)
    assert fill(path, "out.csv")[0].read_text().splitlines()[1].startswith("2024-03-01 00:00:00,2024-03-01,")


@pytest.fixture
def styled(tmp_path):
    """A table at B3, with gaps in D5 (absent), E6 (bold) and E7 (formatted as a date)."""
    rows = ([None, f"p{at}", 1000 + at**2, *row] for at, row in enumerate(NUMBERS.tolist()))
    sheet = sheet_of(["Shares"], [], [None, "name", "post", *"abc"], *rows, merged=["A1:F1", "F8:F10"])
    for row in sheet["C4:E13"]:
        for cell, code in zip(row, ("00000", "0.0%", "0.00"), strict=True):
            cell.number_format = code
    del sheet["D5"]
    sheet["E6"], sheet["E7"] = "NA", None
    sheet["E6"].font, sheet["E7"].number_format = Font(bold=True), "yyyy-mm-dd"
    sheet.column_dimensions["C"].hidden = sheet.row_dimensions[5].hidden = True
    sheet.column_dimensions["B"].width = 31
    chart = BarChart()
    chart.add_data(Reference(sheet, 4, 4, 4, 13))
    sheet.parent.create_sheet("About").add_chart(chart)
    sheet.parent.save(tmp_path / "in.xlsx")
    return tmp_path / "in.xlsx"


def test_a_copy_is_the_same_workbook_but_for_its_fills(styled):
    output, notes = fill(styled)
    before, after = files_in(styled), files_in(output)
    assert not notes and list(before) == list(after)
    assert {name for name in before if before[name] != after[name]} <= {
        SHEET,
        "xl/styles.xml",
        "xl/workbook.xml",
    }
    given, written = (openpyxl.load_workbook(path).active for path in (styled, output))
    changed = {
        cell.coordinate: (cell.value, cell.number_format, cell.font.b)
        for row in written
        for cell in row
        if (cell.value, cell._style) != (given[cell.coordinate].value, given[cell.coordinate]._style)
        and (cell.value is not None or given[cell.coordinate].value is not None)
    }
    assert changed == {"D5": (0.25, "0.0%", False), "E6": (1.25, "0.00", True), "E7": (2.25, "0.00", False)}
    assert written.column_dimensions["C"].hidden and written.row_dimensions[5].hidden
    assert written.column_dimensions["B"].width == 31 and written.merged_cells == given.merged_cells
    assert read_matrix(output).loc["p1", "a"] == 0.25


def test_the_deviations_have_the_same_layout(styled):
    workbook = openpyxl.load_workbook(styled)
    workbook.active["E6"].number_format = "0"
    for row in (4, 5, *range(8, 14)):
        workbook.active[f"E{row}"].value /= 100
    workbook.save(styled)
    arguments = ["impute", styled, "-o", styled.with_name("o.xlsx"), "--std", styled.with_name("s.xlsx")]
    assert CliRunner().invoke(main, [*map(str, arguments), "--structure", "G"]).exit_code == 0
    np.testing.assert_array_equal(read_matrix(arguments[-1]) > 0, read_matrix(styled).isna())
    sheet = openpyxl.load_workbook(arguments[-1]).active
    assert sheet.merged_cells == workbook.active.merged_cells and sheet.row_dimensions[5].hidden
    assert [sheet[at].number_format for at in ("D4", "D5", "E6")] == ["0.0%", "0.0%", "General"]


def test_formulas_keep_their_text_and_their_results(tmp_path):
    sheet_of("abcd", *([*row, 9] for row in NUMBERS)).parent.save(path := tmp_path / "in.xlsx")
    first = '<c r="D2" t="e"><f t="shared" ref="D2:D11" si="0">1/A2</f><v>#DIV/0!</v></c>'
    later = r'<c r="D\1"><f t="shared" si="0"/><v>\1\1.5</v></c>'
    chain = '<Override PartName="/xl/calcChain.xml" ContentType="application/xml"/></Types>'
    changes = {
        SHEET: lambda xml: re.sub(
            r'<c r="D(\d+)" t="n">.*?</c>', later, re.sub(r'<c r="D2".*?</c>', first, xml)
        ),
        "xl/calcChain.xml": lambda _: '<calcChain><c r="D2" i="1"/></calcChain>',
        "[Content_Types].xml": lambda xml: xml.replace("</Types>", chain),
    }
    rewrite(path, changes)
    output, notes = fill(path)
    assert "loses its formula, as will 'D2'" in notes
    pd.testing.assert_frame_equal(
        pd.read_excel(output, engine="openpyxl"), pd.read_excel(path, engine="openpyxl").fillna(0.25)
    )
    pd.testing.assert_frame_equal(read_matrix(output), read_matrix(path).fillna(0.25))
    assert [cell.value for cell in openpyxl.load_workbook(output).active["D"][1:4]] == [
        0.25,
        "=1/A3",
        "=1/A4",
    ]
    files = files_in(output)
    assert 'calcId="0"' in files["xl/workbook.xml"] and "calcChain" not in str(files)


def test_a_formula_outside_the_table_needs_no_result(tmp_path):
    sheet_of(["=TODAY()"], [], "abc", *NUMBERS, [1.5, None, 2]).parent.save(tmp_path / "in.xlsx")
    sheet = openpyxl.load_workbook(fill(tmp_path / "in.xlsx")[0]).active
    assert (sheet["A1"].value, sheet["B14"].value) == ("=TODAY()", 0.25)


def test_merged_gaps_are_parted(tmp_path):
    sheet = sheet_of("abc", *NUMBERS, merged=["B3:B4"])
    sheet["B3"] = None
    sheet.parent.save(tmp_path / "in.xlsx")
    output, notes = fill(tmp_path / "in.xlsx")
    assert "parts 1 merged range" in notes and "mergeCells" not in files_in(output)[SHEET]
    assert read_matrix(output)["b"][1:3].tolist() == [0.25, 1.25]


def test_prefixes_and_cells_without_references(tmp_path):
    sheet_of("abc", *NUMBERS, [1.5, 2.5]).parent.save(path := tmp_path / "in.xlsx")
    declared = 'xmlns:mc="urn:mc" xmlns:later="urn:later" mc:Ignorable="later" xmlns:x='

    def prefixed(xml):
        return re.sub(r' r="\w+"', "", re.sub(r"<(/?)(?=\w)", r"<\1x:", xml)).replace("xmlns=", declared)

    rewrite(path, {SHEET: prefixed})
    output, _ = fill(path)
    np.testing.assert_array_equal(pd.read_excel(output, engine="openpyxl"), [*NUMBERS, [1.5, 2.5, 0.25]])
    assert declared in files_in(output)[SHEET]


def test_a_workbook_with_macros_gives_a_plain_one(styled):
    macros = "ms-excel.sheet.macroEnabled.main"
    plain = "openxmlformats-officedocument.spreadsheetml.sheet.main"
    rewrite(styled, {"[Content_Types].xml": lambda xml: xml.replace(plain, macros)})
    output, notes = fill(styled)
    assert "formatting, and any macros" in notes and plain in files_in(output)["[Content_Types].xml"]
