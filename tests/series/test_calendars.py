"""Dates in many spellings and calendars go on as pandas would have them, also after saving."""

import datetime

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from dateutil import tz

import ngsi
from ngsi.cli import main
from ngsi.io.frames.convert import as_table
from ngsi.io.saved.labels import decode_index, encode_column
from ngsi.io.times import calendars
from ngsi.model.time_choice import read_timeline
from ngsi.options import Options

BERLIN = "Europe/Berlin"
AHEAD = 9
DAYS = pd.date_range("2024-04-25", periods=70)
HOURS = pd.date_range("2024-01-12", periods=70, freq="h")
MONDAYS = pd.date_range("2020-09-07", periods=70, freq="W-MON")
MONTHS = pd.date_range("2002-05", periods=70, freq="MS")
QUARTERS = pd.date_range("1960", periods=129, freq="QS")
OFFICE = pd.date_range("2025-03-10 09:00", periods=160 + AHEAD, freq="bh")


def timeline(columns, index=None):
    frame = pd.DataFrame(columns, index)
    frame[["x", "y", "z"]] = np.random.default_rng(0).normal(size=(len(frame), 3))
    return read_timeline(as_table(frame), Options())


def following(line):
    assert line.time is not None and line.unit is None
    return line.clock.labels(np.nanmax(line.clock.ticks) + np.arange(1, AHEAD + 1)).tolist()


def newest_first(times):
    return times[:-AHEAD][::-1]


@pytest.mark.parametrize(
    ("times", "spelling"),
    [
        (DAYS.tz_localize("UTC"), "%Y-%m-%d %H:%M:%S UTC"),
        (DAYS.tz_localize("UTC"), "%a, %d %b %Y %H:%M:%S GMT"),
        (DAYS, "%a, %d %b %Y"),
        (DAYS, "%A, %B %d, %Y"),
        (DAYS, "%Y/%m/%d"),
        (HOURS, "%m/%d/%Y %I:%M %p"),
        (HOURS, "%Y-%m-%d %I:%M:%S %p"),
        (MONDAYS, "%G-W%V"),
        (MONTHS, "%Y %b"),
        (MONTHS, "%B %Y"),
        (MONTHS, "%m/%Y"),
        (QUARTERS, "%m/%d/%y"),
        (pd.date_range("1951", periods=50, freq="QS"), "%m/%d/%y"),
        (pd.date_range("1900", periods=130, freq="YS"), "%d-%b-%y"),
        (pd.date_range("2024-01-01", periods=96, freq="h"), "%m/%d/%y %H:%M"),
        (HOURS, "%Y-%m-%d %H:%M:%S CET"),
        (HOURS, "%Y%m%d%H"),
        (DAYS, "%d %b %y"),
        (MONTHS, "%b %y"),
        (MONTHS, "%y-%b"),
        (QUARTERS[:70].to_period(), "Q%q-%y"),
        (MONDAYS, "Week %V, %G"),
        (pd.date_range("2020", periods=50, freq="SMS").delete(7), "%Y-%m-%d"),
        (pd.date_range("2020", periods=50, freq="SME"), "%Y-%m-%d"),
        (pd.date_range("2020", periods=50, freq="BMS").delete(7), "%Y-%m-%d"),
        (pd.date_range("2020", periods=50, freq="LWOM-FRI"), "%Y-%m-%d"),
        (MONTHS[~MONTHS.month.isin([7, 8])], "%Y-%m"),
        (OFFICE[: 80 + AHEAD].delete(range(30)), "%Y-%m-%d %H:%M"),
        (pd.bdate_range("2024", periods=70).union([pd.Timestamp("2024-01-13")]), "%Y-%m-%d"),
        (pd.date_range("2020", periods=70, freq="BME"), "%Y-%m-%d"),
        (pd.bdate_range("2025-02-04", periods=70, freq="C", weekmask="0111111"), "%Y-%m-%d"),
        (OFFICE, "%Y-%m-%d %H:%M"),
        (OFFICE.tz_localize(BERLIN), "%Y-%m-%d %H:%M%z"),
    ],
)
def test_text_goes_on_from_its_newest_row(times, spelling):
    assert following(timeline({"when": newest_first(times).strftime(spelling)})) == times[-AHEAD:].tolist()


@pytest.mark.parametrize(
    ("times", "fields"),
    [
        (DAYS, {"year": "%Y", "month": "%m", "day": "%d"}),
        (MONTHS.to_period(), {"month": "%Y%m"}),
        (MONTHS.to_period(), {"Year": "%Y", "Month": "%b"}),
        (QUARTERS.to_period(), {"year": "%Y", "quarter": "Q%q"}),
        (MONDAYS, {"year": "%G", "week": "%V"}),
        (MONDAYS - pd.Timedelta(weeks=52), {"year": "%Y", "week": "%V"}),
        (MONDAYS, {"week": "%G%V"}),
        (MONDAYS, {"week": "%G-%V"}),
        (MONTHS.to_period(), {"Monat": "%m.%Y"}),
        (MONTHS.to_period(), {"month": "%m/%y"}),
        (MONTHS.to_period(), {"Year": "%Y", "Period": "M%m"}),
        (DAYS, {"yr": "%Y", "doy": "%j"}),
        (HOURS, {"Date": "%d/%m/%Y", "Time": "%I:%M %p"}),
        (HOURS, {"date": "%Y-%m-%d", "time": "%H%M"}),
        (HOURS, {"date": "%Y-%m-%d", "hour": "%H"}),
        (HOURS, {"date": "%Y-%m-%d", "time": "%H:%M"}),
    ],
)
def test_a_date_may_be_split_over_columns(times, fields):
    texts = {name: newest_first(times).strftime(spelling) for name, spelling in fields.items()}
    line = timeline({name: text.astype(int) if text[0].isdigit() else text for name, text in texts.items()})
    assert following(line) == times[-AHEAD:].tolist() and line.columns == list(range(len(fields)))


@pytest.mark.parametrize(("name", "first", "step"), [("timestamp", 1_700_000_000, 60), ("date", 45_000, 1)])
def test_unix_seconds_and_serial_days_go_on_as_numbers(name, first, step):
    numbers = first + step * np.arange(50)
    assert following(timeline({name: newest_first(numbers)})) == numbers[-AHEAD:].tolist()


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("timestamp", MONTHS.as_unit("ms").asi8),
        ("date", (pd.bdate_range("2024", periods=50) - pd.Timestamp("1899-12-30")).days.to_numpy()),
        ("time", 1949 + np.arange(50) / 12),
    ],
)
def test_numbered_dates_keep_to_their_calendar(name, numbers):
    line = timeline({name: newest_first(numbers).round(3)})
    assert following(line) == pytest.approx(numbers[-AHEAD:], abs=1e-6) and line.clock.cycles[0] in (5, 12)


def test_a_column_may_be_partly_in_iso_form():
    cells = [*DAYS[:30].strftime("%Y-%m-%d"), *DAYS[30:-AHEAD].strftime("%d/%m/%Y")]
    assert following(timeline({"when": cells[::-1]})) == DAYS[-AHEAD:].tolist()


def test_times_of_day_go_on_past_midnight():
    line = timeline({"time": HOURS[20:30].strftime("%H:%M")})
    assert following(line)[0] == pd.Timedelta(hours=30)


def test_measurements_named_as_parts_of_a_date_stay_data():
    rng = np.random.default_rng(0)
    assert timeline({"year": rng.integers(1950, 2000, 40), "month": rng.integers(1, 13, 40)}).time is None
    shops = {"shop": list("abcd") * 10, "date": DAYS[:10].repeat(4), "hour": rng.integers(8, 20, 40)}
    assert timeline(shops).columns == [1, 0]


def test_seasons_are_years():
    line = timeline({"season": [f"{year}-{year % 100 + 1:02}" for year in range(2000, 2012)]})
    assert following(line)[0] == pd.Period("2012", "Y")


def test_months_with_offsets_keep_their_day():
    months = pd.date_range("2020", periods=40, freq="MS", tz=BERLIN)
    assert str(following(timeline({"when": months.astype(str)}))[0]) == "2023-05-01 00:00:00+02:00"
    assert following(timeline({"when": months.tz_convert("UTC")}))[0] == pd.Timestamp("2023-05", tz=BERLIN)


@pytest.mark.parametrize("step", ["6h", "2h"])
def test_local_hours_stay_local_across_a_change_of_clocks(step):
    times = pd.date_range("2023-03-24 01:00", periods=70, freq=step).tz_localize(BERLIN)
    assert following(timeline({"when": times[:-AHEAD]})) == times[-AHEAD:].tolist()


@pytest.mark.parametrize(
    "frequency",
    ["SMS", "-1BMS", "6h", pd.offsets.CDay(holidays=["2023-03-08", "2023-04-07"]), pd.DateOffset(months=2)],
)
def test_an_index_keeps_its_own_frequency(frequency):
    dates = pd.date_range("2023-03-01", periods=20 + AHEAD, freq=frequency, tz=BERLIN)
    known = dates[:-AHEAD] if dates.is_monotonic_increasing else dates[AHEAD:]
    for index in (known, decode_index(encode_column(known))):
        assert following(timeline({}, index)) == sorted(dates)[-AHEAD:]


def test_days_that_are_absent_by_chance_are_not_closed():
    for seed in range(20):
        days = DAYS[:28][np.random.default_rng(seed).random(28) < 0.7]
        assert timeline({"when": days}).clock.step == "1 day"


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y"])
def test_an_impossible_date_is_named(spelling):
    cells = newest_first(DAYS).strftime(spelling).tolist()
    cells[0] = spelling.replace("%Y", "2024").replace("%m", "06").replace("%d", "31")
    line = timeline({"when": cells})
    assert f"data row 1: '{cells[0]}'" in line.notes[0] and following(line)[0] == DAYS[-AHEAD - 1]


@pytest.mark.parametrize("cells", [["12-3456", "11-2001"], ["today", "1/1/2020"]])
def test_codes_and_words_are_no_dates(cells):
    assert timeline({"when": cells * 4}).time is None


ZONES = [
    tz.gettz(BERLIN),
    tz.tzlocal(),
    tz.tzoffset("odd", 5400),
    datetime.timezone(-datetime.timedelta(hours=3), "x"),
]


@pytest.mark.parametrize("zone", ZONES, ids=["dateutil", "local", "offset", "named offset"])
def test_a_zone_survives_saving(make, zone, tmp_path):
    days = pd.date_range("2023-03-10", periods=250, tz=zone)
    ngsi.fit(make.named(make.drifting(30, 2)).set_index(days[:30]), "CG+G").save(tmp_path / "a.ngsi")
    found = ngsi.load(tmp_path / "a.ngsi")
    assert list(map(str, found.impute().index.append(found.forecast(220).index))) == list(map(str, days))


def test_decimal_commas_in_the_time_survive_saving_and_reach_the_output(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = make.named(make.drifting(30, 2)).round(2).set_index(pd.Index(np.arange(30) / 2, name="t"))
    frame.to_csv("log.csv", sep=";", decimal=",")
    for command in ("discover log.csv --save a.ngsi", "forecast log.csv --steps 2 -o ahead.csv"):
        assert CliRunner().invoke(main, f"{command} --time t --structure CG+G").exit_code == 0
    written = pd.read_csv("ahead.csv", sep=";", decimal=",", index_col="t")
    assert written.index.tolist() == [15, 15.5]
    pd.testing.assert_frame_equal(ngsi.load("a.ngsi").forecast(2), written, check_column_type=False)


@pytest.mark.parametrize("counted_otherwise", [False, True])
def test_a_weekly_shape_goes_on_over_closed_days(make, counted_otherwise, monkeypatch, tmp_path):
    """Also from a saved result whose period is in calendar days."""
    days = pd.bdate_range("2025-02-04", periods=96, freq="C", weekmask="0111111")
    truth = make.named(5 * make.season(96, 6, 2)).set_index(pd.DatetimeIndex(days, freq=None))
    with monkeypatch.context() as patch:
        if counted_otherwise:
            patch.setattr(calendars, "_has_closures", lambda *_: False)
        ngsi.fit(truth[:90] + 0.1 * make.drifting(90, 2), "CG+G").save(tmp_path / "a.ngsi")
    found = ngsi.load(tmp_path / "a.ngsi")
    assert found.periods == [6 + counted_otherwise]
    pd.testing.assert_frame_equal(found.forecast(6), truth[90:], atol=0.5)
