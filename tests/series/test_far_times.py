"""Stray times, jumps, and forecasts that reach too far or come in extreme units."""

import os
import sys
import tracemalloc

import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

import ngsi
from ngsi import analysis, limits
from ngsi.cli import main
from ngsi.io.times.strays import stray_times

DAYS = pd.date_range("2023-01-01", periods=41)
SECONDS = pd.date_range("2025-03-01 10:00", periods=41, freq="s")
MONTH_ENDS = pd.date_range("2015-01-31", periods=41, freq="ME")


def notes(found):
    return " ".join(found.notes)


@pytest.mark.parametrize(
    ("times", "stray"),
    [
        (SECONDS, "1970-01-01 00:00:00"),
        (DAYS, "9999-12-31"),
        (DAYS, "0001-01-01"),
        (MONTH_ENDS, "1900-01-01"),
        (pd.Index(np.arange(41)), 10**12),
        (pd.Index(np.arange(41) / 4), 99999.5),
    ],
)
def test_a_stray_time_is_named_and_the_series_goes_on_without_it(make, times, stray):
    frame = make.named(make.drifting(40, 2))
    frame.insert(0, "time", times[:40].astype(str) if isinstance(stray, str) else times[:40])
    frame.loc[12, "time"], frame.loc[[12, 20], "a"] = stray, np.nan
    found = ngsi.fit(frame, "CG+G")
    assert str(stray) in notes(found) and "row 13" in notes(found) and "out of order" not in notes(found)
    filled, ahead = found.impute(), found.forecast(1)
    assert filled.notna().all(axis=None) and filled["time"].tolist() == frame["time"].tolist()
    assert ahead.index[0] == times[40]
    pd.testing.assert_frame_equal(ahead, ngsi.fit(frame.drop(index=12), "CG+G").forecast(1))


@pytest.mark.parametrize(
    ("times", "strays"),
    [
        ([-9999, *range(40), 9999, 9999], [-9999, 9999, 9999]),
        ([1, 2, 3, *range(10**9, 10**9 + 40)], [1, 2, 3]),
        ([0, 0.5, 1, 2, 4, 8, 12, 24, 72], []),
        ([*range(100), 220, 221, 222], []),
        ([*range(100), *range(10**9, 10**9 + 12)], []),
    ],
)
def test_only_a_few_times_far_from_all_the_rest_are_stray(times, strays):
    assert pd.Series(times)[stray_times(pd.Series(times))].tolist() == strays


def test_in_a_panel_a_unit_of_another_era_is_no_stray(make):
    panel = make.panel(units=3).drop(index=range(43, 60))
    panel.loc[40:, "year"] += 900
    panel.loc[5, "year"] = 9999
    found = ngsi.fit(panel, "CG+G")
    assert "9999" in notes(found) and "2900" not in notes(found)
    assert found.forecast(1).index.tolist() == [("firm 0", 2020), ("firm 1", 2020), ("firm 2", 2903)]


def test_two_quick_recordings_a_year_apart_keep_their_step(make, tmp_path, shortcuts):
    first, second = (pd.date_range(start, periods=42, freq="10ms") for start in ("2024", "2025"))
    times = [*first[:40].astype(str), *second[:40].astype(str), "9999-12-31"]
    found = ngsi.fit(make.named(make.drifting(81, 2)).assign(when=times), "CG+G")
    assert "steps of 0.01 seconds" in notes(found) and "to '2025-01-01 00:00:00'" in notes(found)
    assert found.forecast(2).index.tolist() == second[40:].tolist()
    found.report(tmp_path / "page.html")
    page = " ".join((tmp_path / "page.html").read_text(encoding="utf-8").split())
    assert "after the last jump" in page and "Fan charts" in page and "9999-12-31" in page


def test_nanosecond_dates_go_on_past_their_last_year(make):
    years = pd.date_range("2000", periods=20, freq="YS", unit="ns")
    found = ngsi.fit(make.named(make.drifting(20, 2)).set_index(years), "CG+G")
    assert found.forecast(2).index.dtype == years.dtype
    assert str(found.forecast(300).index[-1]) == "2319-01-01 00:00:00"


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2000", periods=20, freq="YS", tz="Europe/Berlin"),
        pd.period_range("2000", periods=20, freq="Y"),
        pd.to_timedelta(np.arange(20) * (10**16 + 1), "ns"),
        pd.Index(np.arange(20) * 10**16, name="time"),
    ],
)
def test_times_that_cannot_be_written_are_refused(make, times):
    found = ngsi.fit(make.named(make.drifting(20, 2)).set_index(times), "CG+G")
    with pytest.raises(ngsi.InputError, match="at most") as refusal:
        found.forecast(9000)
    most = int(str(refusal.value).split()[-1].strip(".").replace(",", ""))
    assert most > 800 and found.forecast(most).index.is_monotonic_increasing


def test_a_vast_forecast_is_refused_before_the_search(make, tmp_path, monkeypatch):
    found = ngsi.fit(make.panel(), "CG+G")
    with pytest.raises(ngsi.InputError, match=r"limit is 1,000,000 steps .* 20 series is 500,000 steps"):
        found.forecast(500_001)
    make.panel().to_csv(tmp_path / "panel.csv", index=False)
    monkeypatch.delattr(analysis, "analyse")
    outcome = CliRunner().invoke(main, ["forecast", str(tmp_path / "panel.csv"), "--steps", "500001"])
    assert outcome.exit_code == 2 and "500,000 steps" in outcome.stderr


def test_a_forecast_needs_no_more_memory_than_was_checked(make, monkeypatch):
    found = ngsi.fit(np.exp(make.drifting(100, 2) + make.season(100, 7, 2)), "CG+G")
    tracemalloc.start()
    found.forecast(8000, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr(limits, "available_memory", lambda: peak)
    with pytest.raises(ngsi.InputError, match="of memory"):
        found.forecast(8000)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="no cap on the address space here")
def test_a_cap_on_the_address_space_counts(monkeypatch):
    cap = psutil.Process().memory_info().vms + 10**8
    monkeypatch.setattr(psutil.Process, "rlimit", lambda self, kind: (cap, cap))
    assert limits.available_memory() == pytest.approx(10**8, rel=0.1)


@pytest.mark.parametrize("structure", ["CG+G", "G"])
@pytest.mark.filterwarnings("ignore:G has no order")
def test_extreme_units_give_the_rescaled_answer(make, structure):
    frame = make.named(make.drifting(60, 3) + make.season(60, 7, 3) * (structure != "G") + [0, 0, 9])
    frame.iloc[30:32] = np.nan

    def answers(unit):
        result = ngsi.fit(frame * unit, structure)
        return (*result.forecast(3, return_std=True), *result.impute(return_std=True))

    plain = answers(1)
    for unit in (1e200, 1e-200):
        for scaled, expected in zip(answers(unit), plain, strict=True):
            np.testing.assert_allclose(scaled / unit, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="no terminal to open here")
@pytest.mark.parametrize("by_name", [False, True])
def test_escape_codes_do_not_reach_a_terminal(make, tmp_path, monkeypatch, by_name):
    panel = make.panel(units=2).rename(columns={"a": "a\x1b]0;x\x07", "firm": "firm\x1b[2J"})
    panel.replace("firm 0", "firm\x9b31m").to_csv(tmp_path / "panel.csv", index=False)
    screen, device = os.openpty()
    output = os.ttyname(device) if by_name else "-"
    with open(device, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        patch.setattr(sys, "stderr", terminal)
        options = ["--steps", "1", "--structure", "CG+G", "-q", "-o", output]
        main(["forecast", str(tmp_path / "panel.csv"), *options], standalone_mode=False)
    shown = ""
    while "Structure" not in shown:
        shown += os.read(screen, 2**16).decode()
    os.close(screen)
    assert r"a\x1b]0;x\x07" in shown and r"firm\x9b31m" in shown and not set(shown) & set("\x1b\x07\x9b")
