"""Text comes back from a written copy as it was, unless it could call something in a spreadsheet."""

import csv
import datetime

import openpyxl
import pytest

from ngsi.io.read import load_table
from ngsi.io.write import check_copy, write_table

HARMLESS = ["+/+", "-/-", "+/+ (wild type)", "+ve", "-", "--", "=", "@home", "- none", "-2+3", "-80 °C"]
HARMLESS += ["+44 20 7946 0958", "+44 (0)20 7946 0958", "+1 (555) 010-0100", "'+/+", "'=cmd()", "'tis"]
CALLS = ["=cmd()", "=1+1", "+SUM(A1)", "@SUM(A1:A9)", "-2+3+cmd|' /C calc'!A0", "\t=A1", " +LOG10 (A1)"]
CALLS += ["+'file:///notes.ods'#$Sheet1.A1", "-[book.xlsx]Sheet1!A1", '+1+\nHYPERLINK("x")']


def copied(path):
    table, output = load_table(path, keep_original=True), path.with_name("out.csv")
    write_table(table, table.values, output)
    with output.open(newline="") as file:
        return list(csv.reader(file)), " ".join(check_copy(table, output))


@pytest.mark.parametrize(("texts", "guard"), [(HARMLESS, ""), (CALLS, "'")], ids=["harmless", "calls"])
def test_only_what_could_call_something_gets_an_apostrophe(texts, guard, tmp_path):
    def rows(prefix):
        body = [[prefix + text, f"{row * 7 % 5}.5", prefix + text] for row, text in enumerate(texts)]
        return [["name", prefix + texts[0], "kind"], *body]

    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows(""))
    written, notes = copied(tmp_path / "in.csv")
    assert written == rows(guard)
    assert ("apostrophe" in notes) == bool(guard)


@pytest.mark.parametrize(
    ("hours", "first"), [(6, "2024-01-01 00:00:00"), (24, "2024-01-01")], ids=["six-hourly", "daily"]
)
def test_midnight_keeps_its_time_among_other_times(hours, first, tmp_path):
    times = [datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=hours * row) for row in range(6)]
    workbook = openpyxl.Workbook()
    for row in [["when", "a", "b"], *([time, at * 7 % 5 + 0.5, 1.5] for at, time in enumerate(times))]:
        workbook.active.append(row)
    workbook.save(tmp_path / "in.xlsx")
    written = [row[0] for row in copied(tmp_path / "in.xlsx")[0][1:]]
    assert written == [str(time)[: len(first)] for time in times] and written[0] == first
