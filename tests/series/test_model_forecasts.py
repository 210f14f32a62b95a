"""A model forecasts without the table: from its last states, or from newer rows."""

import datetime
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import ngsi
from ngsi.cli import main
from ngsi.io.times.clock import clock_of
from ngsi.matrix.series import smoothers
from ngsi.matrix.series.autoregressive import autoregressive
from ngsi.store.state import decoded, encoded


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.ngsi")
    return ngsi.load(tmp_path / "model.ngsi")


@pytest.fixture(scope="module")
def weekly():
    """A wandering signal and a week, and a fit to the first 140 days."""
    rng = np.random.default_rng(0)
    values = np.outer(rng.normal(size=220).cumsum(), [1, 0.8, -0.6]) + 0.2 * rng.normal(size=(220, 3))
    values += 3 * rng.normal(size=(7, 3))[np.arange(220) % 7]
    frame = pd.DataFrame(values, pd.date_range("2023-01-01", periods=220, name="date"), list("abc"))
    return frame, ngsi.fit(frame[:140], "(CG+G)G+G", sizes={"rank": 1})


def test_a_saved_model_forecasts_as_its_result_does(weekly, tmp_path):
    frame, found = weekly
    model = reloaded(found.model, tmp_path)
    for history in (None, frame[:140]):
        pair = model.forecast(9, history, return_std=True)
        for own, expected in zip(pair, found.forecast(9, return_std=True), strict=True):
            pd.testing.assert_frame_equal(own, expected)


@pytest.mark.parametrize("rows", [(140, 141), (140, 200), (195, 200), (125, 150), (0, 200), (0, 100)])
def test_a_history_moves_the_forecast_to_its_own_end(weekly, rows):
    frame, found = weekly
    mean, std = found.model.forecast(3, frame.iloc[slice(*rows)].iloc[::-1], return_std=True)
    truth = frame[rows[1] : rows[1] + 3]
    assert mean.index.equals(truth.index)
    assert (np.abs(mean - truth) < 3 * std).all(axis=None) and (std < 2.5).all(axis=None)


def test_rows_that_follow_on_need_no_dates_and_bring_their_level(make):
    values = make.drifting(126, 3) + 3 * make.season(126, 6, 3)
    model = ngsi.fit(values[:108], "CG+G").model
    assert np.abs(model.forecast(6, values[108:119]) - values[119:125]).mean() < 0.7
    assert (model.forecast(1, values[108:119] + 2) - model.forecast(1, values[108:119])).min() > 1
    assert model.forecast(2, pd.DataFrame(values[108:119])).index.tolist() == [119, 120]


def test_a_run_that_is_resumed_ends_where_one_run_does(make):
    series, settings = make.drifting(40, 2)[:, None], smoothers.all_settings(True)
    settings = settings._replace(reach=settings.reach + np.inf)
    series[[3, 29, 30]] = np.nan
    whole = smoothers.run(series, settings, 4, np.ones(40), np.array([29, 39]))
    start = smoothers.LastStates(whole.states[0], whole.seasons[0], np.full((1, 2), 28), np.ones((1, 2)))
    rest = smoothers.run(series[30:], settings, 4, np.ones(10), np.array([9]), start)
    assert np.allclose(rest.states[0], whole.states[1]) and np.allclose(rest.seasons[0], whole.seasons[1])


def test_new_rows_switch_the_regime(make, tmp_path):
    values = 4 * make.regimes(150, 2)[:, None] + make.rng.normal(size=(150, 4))
    found = ngsi.fit(values, "HG+G", sizes=2)
    model = reloaded(found.model, tmp_path)
    assert np.allclose(model.forecast(3), found.forecast(3))
    for count in (2, 60):
        low, high = (model.forecast(1, np.vstack([values[: count - 2], [[to] * 4] * 2])) for to in (0, 4))
        assert (high - low).min() > 2.5


def test_a_panel_needs_its_history_and_the_file_names_no_unit(make, tmp_path):
    panel = make.panel()
    found = ngsi.fit(panel, "CG+G")
    model = reloaded(found.model, tmp_path)
    assert b"firm 1" not in (tmp_path / "model.ngsi").read_bytes()
    pd.testing.assert_frame_equal(model.forecast(2, panel), found.forecast(2))
    newcomer = model.forecast(1, panel[34:40].assign(firm="new"))
    assert newcomer.index.tolist() == [("new", 2020)] and np.allclose(newcomer, panel.iloc[39, :4], atol=2)
    for history, message in [
        (None, "history=rows"),
        (panel.drop(columns="firm"), "unit, in 'firm'"),
        (panel[:3], "at least 4 rows"),
    ]:
        with pytest.raises(ngsi.InputError, match=message):
            model.forecast(2, history)


def test_the_file_does_not_grow_with_the_rows(make, tmp_path):
    frame, sizes = make.named(make.drifting(600, 2), "D"), []
    for count in (60, 600):
        ngsi.fit(frame[:count], "CG+G").model.save(tmp_path / "model.ngsi")
        sizes.append((tmp_path / "model.ngsi").stat().st_size)
    assert sizes[1] < sizes[0] + 1000


def test_a_history_must_be_dated_as_the_fit_was(weekly):
    frame, found = weekly
    for history, message in [
        (frame.reset_index(drop=True), "each row's time, in 'date'"),
        (frame.reset_index(drop=True).assign(date=np.arange(220)), "not of the model's kind"),
    ]:
        with pytest.raises(ngsi.InputError, match=message):
            found.model.forecast(2, history)


def test_a_frame_without_an_index_gets_the_dates_as_a_column(make, tmp_path):
    days = [datetime.datetime(2024, 1, 1) + datetime.timedelta(day) for day in range(30)]
    frame = pl.DataFrame({"day": days} | make.named(make.drifting(30, 2)).to_dict("list"))
    ahead = reloaded(ngsi.fit(frame, "CG+G").model, tmp_path).forecast(1)
    assert ahead["day"].to_list() == [datetime.datetime(2024, 1, 31)] and ahead.columns == frame.columns


@pytest.mark.parametrize(
    ("times", "has_rule"),
    [
        (pd.date_range("2024-01-31", periods=40, freq="BME"), True),
        (pd.date_range("2024-01-01", periods=40, freq="SMS"), True),
        (pd.date_range("2024-01-31", periods=40, freq="ME"), False),
        (pd.bdate_range("2024-01-01", periods=40), False),
        (pd.date_range("2024-03-30", periods=40, freq="h", tz="Europe/Berlin"), False),
        (pd.date_range("2024-03-01 09:00", periods=40, tz="Europe/Berlin"), True),
        (pd.period_range("1959Q1", periods=40, freq="Q"), False),
        (pd.timedelta_range("0s", periods=40, freq="5min"), False),
        (pd.Index(np.arange(40) / 4), False),
    ],
)
def test_a_saved_clock_names_and_places_other_times(times, has_rule):
    arrays = {}
    clock = clock_of(pd.Series(times[5:25]), 1e6, times.freq if has_rule else None).at_end()
    clock = decoded(encoded(clock, arrays), arrays)
    assert clock.labels(np.arange(20.0, 35)).tolist() == times[25:].tolist()
    assert clock.ticks_of(pd.Series(times)).tolist() == list(range(-5, 35))


def test_a_dated_row_gets_its_season(weekly, tmp_path, monkeypatch):
    frame, _ = weekly
    table = frame.reset_index().assign(date=frame.index.strftime("%d/%m/%Y"))
    model, rows = reloaded(ngsi.fit(table[70:], "GG+G", sizes=1).model, tmp_path), table[:70]
    dated, undated = (
        np.abs(model.predict(own, "a").a - rows.a).mean() for own in (rows, rows.drop(columns="date"))
    )
    assert dated < 0.5 < undated
    # The second of January alone could be the first of February.
    monkeypatch.chdir(tmp_path)
    rows[1:2].to_csv("new.csv", index=False)
    CliRunner().invoke(main, ["apply", "model.ngsi", "new.csv", "--predict", "a", "-o", "out.csv"])
    assert pd.read_csv("out.csv").predicted_a[0] == pytest.approx(model.predict(rows, "a").a[1])


def test_a_model_keeps_only_the_last_values_that_a_forecast_reads(make):
    series = lfilter([1], [1, -1.5, 0.8], make.rng.normal(size=(400, 1, 1)), axis=0)
    series = np.concatenate([series, lfilter([1], [1, -0.7], make.rng.normal(size=series.shape), axis=0)], 2)
    found = autoregressive(series, np.ones(400), np.array([300, 399]), 5, False)[1]
    kept = (~np.isnan(found.recent)).sum(axis=(0, 1))
    assert np.array_equal(kept, (found.coefficients != 0).sum(axis=0)) and 2 <= kept[0] < 10
    whole = replace(found, recent=series[-len(found.recent) :])
    assert np.array_equal(found.ahead(20)[0], whole.ahead(20)[0])
    assert np.array_equal(*(own.after(series[:1], 0).ahead(3)[0] for own in (found, whole)))
    assert np.array_equal(found.after(np.nan * series[:15], -15).ahead(3)[0], found.ahead(3)[0])
