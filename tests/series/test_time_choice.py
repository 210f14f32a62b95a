"""Which columns are the time and the units, and that the choice holds after saving and for newer rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import ngsi
from ngsi.cli import main
from ngsi.io.frames.convert import as_table
from ngsi.io.read import load_table
from ngsi.model import time_choice
from ngsi.model.time_choice import read_timeline
from ngsi.model.timing import Timing
from ngsi.options import Options
from ngsi.store.state import decoded, encoded

DAYS = pd.date_range("2024-01-01", periods=60)


def measured(columns, seed=0):
    frame = pd.DataFrame(columns)
    frame[["x", "y"]] = np.random.default_rng(seed).normal(size=(len(frame), 2))
    return frame


def timeline(frame, **options):
    return read_timeline(as_table(frame, is_keyed=bool(options)), Options(**options))


def scattered(count, span, seed=0):
    return DAYS[0] + pd.to_timedelta(np.random.default_rng(seed).integers(span, size=count), "D")


@pytest.mark.bench_but("date-100", "date-2000", "dob-250")
@pytest.mark.parametrize("span", [100, 250, 2000, 20_000])
@pytest.mark.parametrize("name", ["date", "dob"])
def test_dates_that_fall_by_chance_do_not_order_the_rows(name, span):
    for seed in range(3):
        frame = measured({name: scattered(100, span, seed), "sex": list("fm") * 50})
        line = timeline(frame)
        assert line.time is None and (np.diff(line.positions) > 0).all()
        assert f"{name!r} are irregular" in line.doubt and line.notes == [line.doubt]
    assert timeline(frame, time=name).time.name == name


def test_sorted_irregular_dates_are_a_log_unless_they_tell_of_a_subject(tmp_path):
    dates = scattered(80, 2000).sort_values()
    assert timeline(measured({"sampled": dates})).time.name == "sampled"
    assert timeline(measured({"enrolled_on": dates})).time is None
    measured({"d1": dates.unique(), "d2": scattered(dates.nunique(), 9000, 1)}).to_csv(tmp_path / "t.csv")
    assert read_timeline(load_table(tmp_path / "t.csv"), Options()).time is None


def test_a_shuffled_log_shows_in_its_values(make):
    frame = make.named(make.drifting(80)).assign(when=scattered(80, 2000).sort_values())
    assert timeline(frame.sample(frac=1, random_state=0)).time.name == "when"


def test_the_regular_dates_are_chosen_among_several():
    columns = {"born": scattered(60, 9000), "month": DAYS.strftime("%Y-%m"), "admission_date": DAYS}
    line = timeline(measured(columns | {"year": DAYS.year}).sample(frac=1, random_state=0))
    assert line.time.name == "admission_date" and line.columns == [2, 3]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"date": [*DAYS[:40].astype(str), *["tbd"] * 20]}, "'tbd' is not a date"),
        ({"Datum": [f"Oktober {year}" for year in range(2000, 2020)]}, "'Oktober 2000' is not a date"),
        ({"date": DAYS.strftime("%b %d")}, "lack a year"),
        ({"date": DAYS.strftime("%m/%d")}, "is not a date"),
        ({"Month": DAYS.month[::-1], "Day": DAYS.day[::-1]}, "no year"),
    ],
)
def test_a_time_that_cannot_be_read_is_named(columns, cause):
    line = timeline(measured(columns))
    assert line.time is None and cause in line.doubt and repr(next(iter(columns))) in line.doubt


def test_numbers_under_the_name_of_a_time_need_even_steps_in_order():
    rng = np.random.default_rng(0)
    for cells in (np.sort(rng.exponential(300, 60)).round(), rng.permutation(60), np.arange(6, 18) % 12 + 1):
        assert timeline(measured({"age": rng.normal(size=len(cells)), "month": cells})).time is None
    assert timeline(measured({"age": rng.normal(size=60), "time": np.arange(60) / 2})).time.name == "time"


@pytest.mark.parametrize(
    "spelled",
    [
        lambda days: {"when": days.strftime("%d/%m/%Y")},
        lambda days: {"when": days.strftime("%m/%d/%y")},
        lambda days: {"when": days.strftime("%y-%m-%d")},
        lambda days: {"year": days.year, "month": days.strftime("%b"), "day": days.day},
        lambda days: {"date": (days - pd.Timestamp("1899-12-30")).days},
    ],
)
def test_one_new_row_is_read_as_the_fitted_ones_were(spelled):
    arrays, timing = {}, Timing.of(timeline(measured(spelled(DAYS))))
    timing = decoded(encoded(timing, arrays), arrays)
    new = as_table(measured(spelled(pd.DatetimeIndex(["2024-03-02"]))))
    assert timing.ticks(new).tolist() == [61]


@pytest.fixture(scope="module")
def shops():
    keys = pd.MultiIndex.from_product(
        [["north", "south"], [7, 8, 9], DAYS[:12]], names=["shop", "item", "date"]
    )
    frame = measured(keys.to_frame(index=False))
    frame[["x", "y"]] += 10 * np.arange(6).repeat(12)[:, None]
    return frame.drop(index=[70, 71])


@pytest.mark.parametrize(
    ("shape", "names"),
    [
        (lambda frame: frame.sample(frac=1, random_state=0), ["shop", "item"]),
        (lambda frame: pl.DataFrame(frame.drop(columns="y").to_dict("list")), ["shop", "item"]),
        (lambda frame: frame.assign(shop=1 + (frame.shop == "south")), ["shop", "item"]),
        (
            lambda frame: frame.assign(date=frame.date.dt.day + 2000).rename(columns={"date": "year"}),
            ["shop", "item"],
        ),
        (lambda frame: frame.set_index(["shop", "item", "date"]).x.rename_axis([None] * 3), [None, None]),
    ],
)
def test_several_keys_are_found_where_they_tell_the_rows_apart(shops, shape, names):
    line = timeline(shape(shops))
    assert list(line.units[1].names) == names and len(line.units[1]) == 6 and line.repeats == 0


def test_a_forecast_is_labelled_by_every_key_and_the_choice_is_saved(shops, tmp_path, monkeypatch):
    found = ngsi.fit(shops, "CG+G", unit=["shop", "item"])
    ahead = found.forecast(1)
    assert ahead.index.names == ["shop", "item", "date"] and np.allclose(ahead.x, 10 * np.arange(6), atol=3)
    assert ahead.index[[0, -1]].tolist() == [("north", 7, DAYS[12]), ("south", 9, DAYS[10])]
    assert ahead.index.levels[1].dtype == np.int64
    found.save(tmp_path / "result.ngsi")
    found.model.save(tmp_path / "model.ngsi")
    monkeypatch.delattr(time_choice, "_Chooser")
    pd.testing.assert_frame_equal(ngsi.load(tmp_path / "result.ngsi").forecast(1), ahead)
    pd.testing.assert_frame_equal(ngsi.load(tmp_path / "model.ngsi").forecast(1, history=shops), ahead)


def test_a_slip_in_a_name_starts_no_series(shops):
    typed = shops.assign(shop=shops.shop.mask(shops.index == 3, "North "))
    assert timeline(typed).units[1].equals(timeline(shops).units[1])


def test_a_minimum_beside_the_hour_is_no_minute():
    hours, rng = pd.date_range("2024", periods=96, freq="h"), np.random.default_rng(0)
    frame = measured({"date": hours.normalize(), "hour": hours.hour, "min": rng.integers(20, size=96)})
    assert timeline(frame).columns == [0, 1]
    times = pd.date_range("2024", periods=200, freq="15min")
    logged = measured({"date": times.normalize(), "hour": times.hour, "min": times.minute})
    assert timeline(logged).clock.step == "15 minutes"


def test_months_come_to_polars_as_dates():
    months = pd.period_range("2020-01", periods=20, freq="M")
    frame = pl.DataFrame(measured({"year": months.year, "month": months.month}).to_dict("list"))
    found = ngsi.fit(frame, "CG+G")
    assert found.forecast(1)["year and month"].dt.to_string("%F").to_list() == ["2021-09-01"]


def test_the_flag_may_be_repeated(shops, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shops.to_csv("shops.csv", index=False, sep=";", decimal=",")
    command = "forecast shops.csv --unit item --unit shop --steps 1 --structure CG+G -o ahead.csv"
    assert CliRunner().invoke(main, command).exit_code == 0
    written = pd.read_csv("ahead.csv", sep=";", decimal=",")
    assert written.iloc[0, :3].to_dict() == {"item": 7, "shop": "north", "date": "2024-01-13"}
    assert np.allclose(written.x, 10 * np.arange(6), atol=3)


def test_a_column_that_numbers_the_weekdays_is_no_data():
    assert timeline(measured({"date": DAYS, "day_of_week": (DAYS.day_of_week + 1) % 7 + 1})).spare == [1]
    assert (
        timeline(measured({"date": DAYS, "dow": np.random.default_rng(0).integers(7, size=60)})).spare == []
    )


def test_the_names_of_the_weekdays_are_not_modelled_unless_asked_for():
    frame = measured({"date": DAYS, "weekday": DAYS.day_name()}).drop(columns="y")
    assert list(ngsi.fit(frame, "G").types.index) == ["x"]
    assert (
        timeline(frame, categories=["weekday"]).spare == timeline(frame, covariates=["weekday"]).spare == []
    )


@pytest.mark.parametrize("start", ["2023-05-01", "2024-02-01", "2023-11-20"])
def test_a_month_and_a_day_that_run_forward_need_no_year(start):
    days = pd.date_range(start, periods=121).delete([5, 6, 40])
    frame = measured({"Month": days.month, "Day": days.day})
    line = timeline(frame[:-1])
    assert line.clock.ticks.tolist() == (days - days[0]).days[:-1].tolist() and line.clock.step == "1 day"
    assert timeline(frame[:-1], time="Day").columns == line.columns == [0, 1]
    arrays = {}
    timing = decoded(encoded(Timing.of(line), arrays), arrays)
    assert [timing.ticks(as_table(frame.iloc[[row]]))[0] for row in (0, -1)] == [0, 120]


def test_days_without_a_year_may_have_hours_or_units_but_not_come_round_again():
    hours = pd.date_range("2023-05-30", periods=200, freq="h")
    assert (
        timeline(measured({"month": hours.month, "day": hours.day, "hour": hours.hour})).clock.step
        == "1 hour"
    )
    twice = measured({"month": np.tile(DAYS.month, 2), "day": np.tile(DAYS.day, 2)})
    assert timeline(twice).time is None
    assert timeline(twice.assign(site=np.repeat(["p", "q"], 60))).unit.name == "site"


@pytest.mark.parametrize("step", ["B", "W", "MS"])
def test_a_year_with_the_rows_of_a_calendar_is_no_data(step):
    frame = measured({"Year": pd.date_range("2001-03-01", "2004-06-01", freq=step).year})
    assert timeline(frame).spare == [0] and "Set aside 'Year'" in timeline(frame).notes[0]
    assert timeline(frame, types={"Year": "ordinal"}).spare == []
    assert timeline(frame.sample(frac=1, random_state=0)).spare == []


def test_a_model_year_stays_with_a_note():
    line = timeline(measured({"year": np.repeat(range(1970, 1975), [29, 27, 28, 40, 26])}))
    assert line.spare == [] and "sorted by 'year', which was modelled" in line.notes[0]
