"""Forecasts and outages, and how a series is saved and shown."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ngsi


def test_a_trend_and_a_season_go_on(make):
    truth = 50 + np.outer(np.arange(84), [0.2, -0.1, 0.05, 0]) + 2 * make.season(84, 12)
    frame = make.named(truth + 0.2 * make.rng.normal(size=truth.shape), "MS")
    ahead = ngsi.discover(frame[:72], depth=1).forecast(12)
    assert ahead.index.equals(frame.index[72:]) and ahead.columns.equals(frame.columns)
    assert np.abs(ahead - truth[72:]).mean(axis=None) < 0.25


def test_growth_in_proportion_goes_on_and_units_do_not_matter(make):
    truth = 100 * np.exp(np.outer(np.arange(70), [0.03, 0.05]))
    values = truth[:60] * np.exp(0.01 * make.rng.normal(size=(60, 2)))
    ahead = ngsi.fit(values, "CG+G").forecast(10)
    assert isinstance(ahead, np.ndarray) and np.allclose(ahead, truth[60:], rtol=0.04)
    mean, std = ngsi.fit(values * [1e-4, 1e5], "CG+G").forecast(60, return_std=True)
    assert np.allclose(mean[:10], ahead * [1e-4, 1e5], rtol=1e-3)
    # The noise is a hundredth of each value, and the doubt grows faster than the value does.
    assert np.allclose(std[0] / mean[0], 0.01, rtol=0.5) and (np.diff(std / mean, axis=0) > 0).all()


def test_a_dozen_years_show_a_trend_whatever_is_picked(make):
    frame = make.named(np.outer(np.arange(13), [1, 2, -1, 3]) + 0.2 * make.rng.normal(size=(13, 4)), "YS")
    assert np.allclose(ngsi.discover(frame[:12], depth=1).forecast(1), frame[12:], atol=1)


@pytest.mark.bench_but("reverting")
@pytest.mark.parametrize("kind", ["walks", "reverting", "counts"])
def test_intervals_cover_nine_in_ten(make, kind):
    """With 400 series, the share at one horizon has a standard error of 0.015."""
    values = make.drifting(158, 400, persistence=0.7)
    if kind != "reverting":
        values = make.rng.poisson(np.exp(2 + values / 3)) if kind == "counts" else values.cumsum(axis=0)
    mean, std = ngsi.fit(values[:150], "CG+G", types="continuous").forecast(8, return_std=True)
    covered = (np.abs(values[150:] - mean) < 1.645 * std).mean(axis=1)
    assert 0.85 < covered.mean() < 0.95 and covered.min() > 0.82


@pytest.fixture
def typed(make):
    latent = make.drifting(140, 6) + make.season(140, 7, 6)
    columns = {
        "level": latent[:, 0],
        "sales": np.exp(latent[:, 1]),
        "visits": make.rng.poisson(np.exp(latent[:, 2])),
        "open": (latent[:, 3] > 0) * 1,
        "rating": np.digitize(latent[:, 4], [-1, 0, 1]) + 1,
        "sky": np.array(["rain", "cloud", "sun"])[np.digitize(latent[:, 5], [-0.5, 0.5])],
    }
    return pd.DataFrame(columns, pd.date_range("2023", periods=140, name="date"))


@pytest.mark.usefixtures("shortcuts")
def test_every_type_is_forecast_and_filled_within_its_range(typed):
    gappy = typed.copy()
    gappy.iloc[[30, 31]] = np.nan
    found = ngsi.fit(gappy, "CG+G", categories=["sky"])
    assert set(found.types) == {"continuous", "positive", "count", "binary", "ordinal", "category"}
    mean, std = found.forecast(14, return_std=True)
    for rows in (mean, found.impute().iloc[[30, 31]]):
        assert rows.columns.equals(typed.columns) and rows.notna().all(axis=None)
        assert (rows[["sales", "visits"]] >= 0).all(axis=None) and set(rows["sky"]) <= set(typed["sky"])
        assert rows["open"].between(0, 1).all() and rows["rating"].between(1, 4).all()
    assert found.periods == [7] and (std >= 0).all(axis=None) and mean["rating"].std() > 0.2
    assert (std[["level", "sales", "visits", "rating"]] > 0).all(axis=None)
    assert np.allclose(std["open"] ** 2, mean["open"] * (1 - mean["open"]))


def test_without_an_order_the_forecast_is_each_columns_distribution(make):
    frame = make.named(make.rng.normal(size=(200, 4)) * [1, 2, 3, 4] + 10, "D")
    with pytest.warns(UserWarning, match="no order"):
        mean, std = ngsi.discover(frame, depth=1).forecast(3, return_std=True)
    assert np.allclose(mean, frame.mean()) and np.allclose(std, frame.std(), rtol=0.01)


def test_a_polars_panel_gets_its_units_and_dates_as_columns(make):
    panel = make.panel()
    ahead = ngsi.fit(pl.DataFrame(panel.to_dict("list")), "CG+G").forecast(2)
    assert isinstance(ahead, pl.DataFrame) and ahead.columns == ["firm", "year", *"abcd"]
    assert np.allclose(ahead[:, 2:].to_numpy(), ngsi.fit(panel, "CG+G").forecast(2))


@pytest.mark.parametrize("steps", [0, -1, 2.5, "3", 10**12])
def test_bad_steps_are_refused(make, steps):
    found = ngsi.fit(make.drifting(30), "G")
    with pytest.raises(ngsi.InputError, match="steps"):
        found.forecast(steps)


@pytest.mark.usefixtures("shortcuts")
def test_an_outage_is_filled_from_both_sides_and_is_least_sure_in_its_middle(make):
    frame = make.named(make.drifting(140, noise=0.1) + 2 * make.season(140, 7), "D")
    gappy, out = frame.copy(), [0, 60, 61, 62, 63, 64, 139]
    gappy.iloc[out] = np.nan
    found = ngsi.discover(gappy, depth=1)
    filled, std = found.impute(return_std=True)
    assert any("neighbours in time" in note for note in found.notes)
    assert np.abs(filled - frame).iloc[out].mean(axis=None) < 0.5
    assert (np.abs(filled - frame) <= 4 * std).all(axis=None) and (std.iloc[62] > std.iloc[60]).all()
    # The 28 errors come in runs, so their size is known only to within half of itself.
    assert 0.5 < np.sqrt(((filled - frame) / std).iloc[out].pow(2).mean(axis=None)) < 1.5


@pytest.mark.usefixtures("shortcuts")
def test_an_empty_row_of_a_table_with_no_order_stays_empty(make):
    values = make.rng.normal(size=(60, 4))
    values[7] = np.nan
    assert np.isnan(ngsi.discover(values, depth=1).impute()[7]).all()


@pytest.fixture
def cases(make, typed):
    levels = 3 * make.regimes(150, 2)[:, None] + make.season(150, 7) + make.rng.normal(size=(150, 4))
    hours = pd.date_range("2023-03-24", periods=100, freq="h", tz="Europe/Berlin")
    quarters = pd.period_range("1959Q1", periods=100, freq="Q")
    shared = make.drifting(100, 1) @ make.rng.normal(size=(1, 6)) + 0.1 * make.rng.normal(size=(100, 6))
    return {
        "regimes": (make.named(levels, "D").sample(frac=0.9, random_state=0), "HG+G", {}),
        "steps": (make.named(levels.cumsum(axis=0)), "C(HG+G)+G", {}),
        "zone": (make.named(shared).set_index(hours), "(CG+G)G+G", {}),
        "quarters": (make.named(shared).set_index(quarters), "C(GG+G)+G", {}),
        "panel": (make.panel().rename(columns={"year": "when"}), "CG+G", {"time": "when", "unit": "firm"}),
        "typed": (typed, "CG+G", {"categories": ["sky"]}),
    }


@pytest.mark.bench_but("brief-zone", "brief-regimes")
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize("case", ["regimes", "steps", "zone", "quarters", "panel", "typed"])
def test_a_saved_series_gives_the_same_answers(cases, case, tmp_path):
    frame, structure, options = cases[case]
    frame.iloc[10] = frame.iloc[10].where(frame.columns.isin(["when", "firm"]))
    found = ngsi.fit(frame, structure, **options)
    found.save(tmp_path / "series.ngsi")
    again = ngsi.load(tmp_path / "series.ngsi")
    assert again.to_dict() == found.to_dict() and again.components.keys() == found.components.keys()

    def answers(result):
        return (
            *result.forecast(3, return_std=True),
            result.impute(),
            result.sample(5),
            *result.components.values(),
        )

    for loaded, own in zip(answers(again), answers(found), strict=True):
        pd.testing.assert_frame_equal(loaded, own)


@pytest.mark.bench_but("brief-zone")
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize("case", ["zone", "quarters"])
def test_the_hidden_trajectory_of_either_chain_is_exported(cases, case, tmp_path):
    frame, structure, _ = cases[case]
    ngsi.fit(frame, structure, sizes={"rank": 1}).export(tmp_path)
    hidden, signal = (
        pd.read_csv(tmp_path / f"{name}.csv", index_col=0) for name in ("row_factors", "trajectories")
    )
    assert signal.shape == frame.shape
    assert abs(np.corrcoef(hidden["factor_0"], frame[frame.std().idxmax()])[0, 1]) > 0.9


@pytest.mark.bench_but("brief-panel-phrases1")
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize(
    ("case", "phrases"),
    [
        (
            "regimes",
            ["regimes shaded", "seasonal shape", "Fan charts", "Regime 1", "Explained by the seasons alone"],
        ),
        ("panel", ["one of 5 units", "Fan charts"]),
    ],
)
def test_the_report_shows_the_series(cases, case, phrases, tmp_path):
    frame, structure, options = cases[case]
    ngsi.fit(frame, structure, **options).report(tmp_path / "page.html")
    page = re.sub(r"\s+", " ", (tmp_path / "page.html").read_text(encoding="utf-8"))
    assert [phrase for phrase in phrases if phrase not in page] == []


@pytest.mark.bench
@pytest.mark.usefixtures("shortcuts")
def test_the_report_of_a_long_seasonal_chain_shows_some_of_its_columns(make, tmp_path):
    found = ngsi.fit(make.named(make.drifting(450, 6) + make.season(450, 7, 6), "D"), "CG+G")
    found.report(tmp_path / "page.html")
    assert "Their first 200 rows" in (tmp_path / "page.html").read_text(encoding="utf-8")
