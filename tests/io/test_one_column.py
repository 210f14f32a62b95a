"""One column of values is a table, alone or beside its dates and units."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ngsi.io.frames.convert import as_table
from ngsi.io.read import load_table
from ngsi.io.saved.table import from_state, to_state
from ngsi.model.time_choice import read_timeline
from ngsi.options import Options

VALUES = (100 + 5 * np.random.default_rng(0).normal(size=60).cumsum()).round(1)
MONTHS = pd.date_range("2020", periods=60, freq="MS")


@pytest.mark.parametrize("vector", [VALUES, VALUES.astype(int), VALUES.tolist(), pl.Series(VALUES)])
def test_a_vector_is_one_column_and_comes_back_as_a_vector(vector):
    table = from_state(*to_state(as_table(vector)))
    assert table.shape == (60, 1)
    np.testing.assert_array_equal(table.filled(table.values, {}), np.asarray(vector), strict=True)


@pytest.mark.parametrize("name", [None, "sales"])
def test_a_series_keeps_its_name_and_dates(name):
    series = pd.Series(VALUES, MONTHS, name=name)
    table = as_table(series)
    pd.testing.assert_series_equal(table.filled(table.values, {}), series)
    assert read_timeline(table, Options()).clock.step == "1 month"


@pytest.mark.parametrize("shops", [list("abc"), [1, 2, 3]])
@pytest.mark.parametrize(("name", "times"), [("date", MONTHS[:20]), ("year", range(2000, 2020))])
def test_unit_time_and_one_value_are_a_panel(shops, name, times, tmp_path):
    frame = pd.DataFrame({"shop": np.repeat(shops, 20), name: np.tile(times, 3), "sales": VALUES})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for table in (as_table(frame), load_table(tmp_path / "t.csv")):
        line = read_timeline(table, Options())
        assert (line.time.name, line.units[1].tolist()) == (name, shops)
        assert list(table.setting_aside(line.columns).column_labels) == ["sales"]
        assert "--long" not in " ".join(table.notes)


@pytest.mark.parametrize(
    ("name", "mark", "gap", "end"),
    [
        ("sales", ".", '""', "\n"),
        ("Monthly sales", ".", "", "\r\n"),
        ("sales", ",", "", "\n"),
        ("sales", ".", "", ",\n"),
        ("a", ".", "NA", "\n\n"),
    ],
)
def test_a_file_of_one_column_keeps_its_name_and_its_gaps(name, mark, gap, end, tmp_path):
    values = np.where(np.isin(np.arange(60), [1, 30, 31]), np.nan, VALUES)
    cells = [gap if np.isnan(value) else str(value).replace(".", mark) for value in values]
    (tmp_path / "t.csv").write_text(end.join([name, *cells]) + 2 * end, newline="")
    pd.testing.assert_frame_equal(
        load_table(tmp_path / "t.csv").numeric_frame(), pd.DataFrame({name: values})
    )


def test_the_sheet_with_a_series_is_told_from_one_with_notes(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"Read me": ["Sales by month"], "By": ["us"]}).to_excel(
            workbook, sheet_name="notes", index=False
        )
        pd.DataFrame({"sales": VALUES}).to_excel(workbook, sheet_name="data", index=False)
    assert load_table(tmp_path / "t.xlsx").values[:, 0].tolist() == VALUES.tolist()
