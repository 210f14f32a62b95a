"""One column of values is a table, alone or beside its dates and units."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ngsi.errors import InputError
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


def read(folder, lines, **options):
    (folder / "t.csv").write_text("".join(f"{line}\n" for line in lines))
    return load_table(folder / "t.csv", **options)


@pytest.mark.parametrize("keys", [MONTHS.date, range(1950, 2010), ["Ann", "Bo", "Cy"] * 20])
def test_a_word_for_the_first_value_is_named_like_any_other(keys, tmp_path):
    lines = [
        "key,sales",
        *(f"{key},{cell}" for key, cell in zip(keys, ["pending", *VALUES[1:]], strict=True)),
    ]
    with pytest.raises(InputError, match=r"line 2 .* 'pending' among numbers"):
        read(tmp_path, lines)
    sales = read(tmp_path, lines, missing=["pending"]).numeric_frame()["sales"]
    np.testing.assert_array_equal(sales, [np.nan, *VALUES[1:]])


def test_a_first_word_that_comes_again_is_no_unit(tmp_path):
    with pytest.raises(InputError, match=r"line 2 .* 'shut' among numbers"):
        read(tmp_path, ["sales", "shut", *VALUES, "shut", *VALUES])


@pytest.mark.parametrize("units", [",kg", "yyyy-mm-dd,kg", "unit,kg"])
def test_a_row_of_units_over_one_value_is_no_data(units, tmp_path):
    lines = ["date,sales", units, *(f"{day},{cell}" for day, cell in zip(MONTHS.date, VALUES, strict=True))]
    assert read(tmp_path, lines).numeric_frame()["sales"].tolist() == VALUES.tolist()


@pytest.mark.parametrize(("values", "spelling"), [(VALUES, "g"), ((VALUES / 7).round(2), ".2f")])
def test_decimal_commas_under_no_header_are_one_column(values, spelling, tmp_path):
    table = read(tmp_path, [format(value, spelling).replace(".", ",") for value in values])
    np.testing.assert_array_equal(table.values, values[:, None])


def test_lines_that_could_be_one_number_or_two_need_an_option(tmp_path):
    lines = [f"{value:.1f}".replace(".", ",") for value in VALUES]
    with pytest.raises(InputError, match="one number or two"):
        read(tmp_path, lines)
    np.testing.assert_array_equal(read(tmp_path, lines, decimal=",").values, VALUES[:, None])
    assert read(tmp_path, lines, delimiter=",").shape == (60, 2)
    ratings = np.random.default_rng(0).integers(1, 6, (60, 2))
    np.testing.assert_array_equal(read(tmp_path, [f"{a},{b}" for a, b in ratings]).values, ratings)


@pytest.mark.parametrize("header", [True, False])
def test_the_gaps_that_pandas_writes_at_either_end_are_kept(header, tmp_path):
    values = np.r_[np.nan, np.nan, VALUES, np.nan, np.nan]
    pd.Series(values, name="sales").to_csv(tmp_path / "t.csv", index=False, header=header)
    np.testing.assert_array_equal(load_table(tmp_path / "t.csv").values[:, 0], values)


def test_a_blank_first_cell_is_kept_and_a_blank_end_is_named(tmp_path):
    table = read(tmp_path, ["sales", "", *VALUES, ""])
    np.testing.assert_array_equal(table.values[:, 0], [np.nan, *VALUES])
    assert "blank end of the file" in " ".join(table.notes)
    assert "blank" not in " ".join(read(tmp_path, ["sales", *VALUES]).notes)


@pytest.mark.parametrize("count", [12, 300])
@pytest.mark.parametrize("tails", [range(10), [0, 5], [5], [0, 3, 7]])
def test_single_digits_on_both_sides_of_a_comma_need_an_option(tails, count, tmp_path):
    rng = np.random.default_rng(0)
    pairs = np.column_stack([rng.integers(0, 10, count), rng.choice(tails, count)])
    with pytest.raises(InputError, match="one number or two"):
        read(tmp_path, lines := [f"{a},{b}" for a, b in pairs])
    np.testing.assert_allclose(read(tmp_path, lines, decimal=",").values[:, 0], pairs @ [1, 0.1])


def test_two_columns_of_single_digits_that_are_no_decimals_are_read(tmp_path):
    rng = np.random.default_rng(0)
    first = rng.integers(0, 10, 80)
    related = (first + rng.integers(-2, 3, 80)).clip(0, 9)
    for second in (rng.integers(0, 2, 80), rng.integers(1, 8, 80), rng.poisson(3, 80).clip(0, 9), related):
        table = read(tmp_path, [f"{a},{b}" for a, b in zip(first, second, strict=True)])
        np.testing.assert_array_equal(table.values.T, [first, second])
