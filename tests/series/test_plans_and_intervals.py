"""Quantiles, covariates that are known ahead, and the backtest."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import ngsi
from ngsi.matrix.series.autoregressive import autoregressive


def test_intervals_nest_and_lean_with_a_column_that_grows_in_proportion(make):
    found = ngsi.fit(np.exp(0.3 * make.rng.normal(size=120).cumsum()), "CG+G")
    (mean, lower, upper), (_, inner_lower, inner_upper) = (found.forecast(9, level=p) for p in (95, 50))
    assert (np.diff([0 * mean, lower, inner_lower, mean, inner_upper, upper], axis=0) > 0).all()
    assert upper[-1] - mean[-1] > 2 * (mean[-1] - lower[-1])


def test_the_bounds_of_unordered_rows_are_each_columns_quantiles(make):
    frame = make.named(make.rng.exponential(size=(2000, 2)) * [1, -1] - 5)
    with pytest.warns(UserWarning, match="no order"):
        _, lower, upper = ngsi.fit(frame, "G").model.forecast(1, level=90)
    assert np.allclose([lower.iloc[0], upper.iloc[0]], frame.quantile([0.05, 0.95]), atol=0.03)


def test_bounds_are_values_that_the_column_can_hold(make):
    fading = np.linspace(2, -3, 120)
    frame = pd.DataFrame(
        {
            "sold": make.rng.poisson(np.exp(fading)),
            "open": (fading > 0.5) * 1,
            "stars": 10 * np.digitize(fading + make.rng.normal(size=120), [-2, -1, 0, 1]),
        }
    )
    found = ngsi.fit(frame, "CG+G", types={"sold": "count", "stars": "ordinal"})
    mean, lower, upper = found.forecast(20, level=90)
    assert ((lower <= mean) & (mean <= upper)).all(axis=None)
    for bound in (lower, upper):
        assert all(bound[name].isin(frame[name]).all() for name in frame)
    assert (found.forecast(20, return_std=True)[1]["open"] > 0.05).all()


@pytest.mark.parametrize(
    "options", [{"level": 0.9}, {"level": 100}, {"level": "90"}, {"level": 90, "return_std": True}]
)
def test_a_bad_level_is_refused(make, options):
    with pytest.raises(ngsi.InputError, match="level"):
        ngsi.fit(make.drifting(30), "G").forecast(2, **options)


def test_an_autoregression_finds_a_cycle_and_sees_nothing_after_an_origin(make):
    series = lfilter([1], [1, -1.5, 0.8], make.rng.normal(size=(600, 1, 1)), axis=0)
    setting = np.ones(600), np.array([400, 500, 599]), 5, False
    past, found = autoregressive(series, *setting)
    expected = lfilter(
        [1],
        [1, -1.5, 0.8],
        [0.0] * 5,
        zi=[1.5 * series[-1, 0, 0] - 0.8 * series[-2, 0, 0], -0.8 * series[-1, 0, 0]],
    )[0]
    mean, growth = found.ahead(5)
    assert np.allclose(mean.ravel(), expected, atol=0.7)
    assert np.allclose(growth.ravel()[:3], np.cumsum([1, 1.5**2, 1.45**2]), rtol=0.15)
    series[401:] = 0
    assert np.array_equal(autoregressive(series, *setting)[0][0], past[0])


@pytest.fixture(scope="module")
def shops():
    """Two shops, in which a promotion adds 8, with a fit to all but their last 5 days."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "shop": np.repeat(["Leeds", "York"], 65),
            "day": np.tile(pd.date_range("2024-01-01", periods=65), 2),
            "offer": rng.choice(["none", "half price"], 130),
        }
    )
    level = 0.3 * rng.normal(size=130).cumsum() + 20 * (frame.shop == "York")
    frame["sales"] = 50 + level + 8 * (frame.offer != "none") + 0.3 * rng.normal(size=130)
    past, later = frame[frame.index % 65 < 60], frame[frame.index % 65 >= 60]
    return past, later, ngsi.fit(past, "CG+G", covariates="offer", unit="shop")


def test_planned_covariates_are_matched_by_unit_and_time(shops, tmp_path):
    past, later, found = shops
    plan = later.drop(columns="sales").sample(frac=1, random_state=0)
    mean, lower, upper = found.forecast(5, level=90, future=plan)
    assert np.abs(mean.sales.to_numpy() - later.sales).max() < 2 and (upper - lower).sales.max() < 5
    found.model.save(tmp_path / "model.ngsi")
    pd.testing.assert_frame_equal(ngsi.load(tmp_path / "model.ngsi").forecast(5, past, future=plan), mean)
    offers, none = (found.forecast(2, future={"offer": [own] * 2}) for own in ("half price", "none"))
    assert np.allclose(offers - none, 8, atol=0.4)


def test_without_its_plan_a_forecast_says_so_and_is_wider(shops):
    with pytest.warns(UserWarning, match="'offer'.*future="):
        _, lower, upper = shops[2].forecast(1, level=90)
    assert (upper - lower).sales.min() > 8


def test_a_plan_that_falls_short_is_refused(shops, make):
    past, later, found = shops
    for future, message in [
        (later[:-1], "lacks 'offer' for 1 of the 10 rows.*'York', '[-0-9]+'\\.$"),
        (past, "lacks 'offer' for 10 of"),
        (later.assign(offer="free"), "not seen 'free'"),
        (later.drop(columns="shop"), "several rows.*'shop'"),
    ]:
        with pytest.raises(ngsi.InputError, match=message):
            found.forecast(5, future=future)
    with pytest.raises(ngsi.InputError, match="covariates="):
        ngsi.fit(make.drifting(30), "G").forecast(2, future=later)


def test_a_model_moves_on_through_new_rows_with_their_covariates(shops):
    leeds = shops[0][:60].drop(columns="shop")
    model = ngsi.fit(leeds[:50], "CG+G", covariates="offer").model
    ahead = model.forecast(4, leeds[50:56], future=leeds[56:].offer.tolist())
    assert np.abs(ahead.sales.to_numpy() - leeds.sales[56:]).max() < 2


def test_a_gap_is_filled_with_its_covariates(shops):
    gappy = shops[0].assign(sales=lambda frame: frame.sales.mask(frame.index % 9 == 4))
    filled = ngsi.fit(gappy, "CG+G", covariates="offer", unit="shop").impute()
    assert np.abs(filled.sales - shops[0].sales).max() < 1.5


def test_a_backtest_is_the_forecast_of_fits_that_end_at_each_origin(make):
    frame = make.named(make.drifting(90, 2) + 2 * make.season(90, 7, 2), "D")
    by_hand = []
    for end in (85, 80):
        past, truth = frame[:end], frame[end : end + 5]
        mean, lower, upper = ngsi.fit(past, "CG+G").forecast(5, level=90)
        scale, naive = past.diff(7).abs().mean(), past[-7:-2].to_numpy()
        errors = (mean - truth).abs() / scale, (truth - naive).abs() / scale
        by_hand.append([own.mean() for own in (*errors, (lower <= truth) & (truth <= upper))])
    scores = ngsi.fit(frame[::-1], "CG+G").backtest(5, origins=2)
    assert scores.columns.tolist() == ["mase", "naive_mase", "coverage"] and scores.index.tolist() == [
        "a",
        "b",
    ]
    assert np.allclose(scores, np.mean(by_hand, axis=0).T)


def test_a_backtest_of_a_panel_knows_its_plans_and_needs_enough_rows(shops):
    scores = shops[2].backtest(4, origins=1).loc["sales"]
    assert scores.mase < 0.3 * scores.naive_mase
    with pytest.raises(ngsi.InputError, match="at least 65 steps, and this has 60"):
        shops[2].backtest(55)
