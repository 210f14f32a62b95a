"""Fills and draws keep to what ties a row together: a nesting, a total, a mass at 0."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import ngsi
from ngsi.matrix.prepare.closure import given_sum

pytestmark = pytest.mark.filterwarnings("error")


def stores(regions, rows=160):
    rng = np.random.default_rng(0)
    store, factor = rng.integers(8, size=rows), rng.normal(size=(rows, 1))
    frame = pd.DataFrame(factor + 0.5 * rng.normal(size=(rows, 3)), columns=["basket", "items", "minutes"])
    return frame.assign(
        region=np.array(list("NESW"))[store % regions], store=np.array(list("abcdefgh"))[store]
    )


@pytest.mark.parametrize("regions", [2, 4])
def test_a_store_stays_in_its_region(regions, tmp_path):
    frame, rows = stores(regions), np.arange(160)
    home = frame.groupby("store")["region"].first()
    given = frame.assign(
        region=frame["region"].mask(rows < 15), store=frame["store"].mask((rows >= 10) & (rows < 25))
    )
    ngsi.fit(given, "GG+G", sizes=1, categories=True).save(tmp_path / "stores.ngsi")
    found = ngsi.load(tmp_path / "stores.ngsi")
    filled, drawn = found.impute(), found.sample(400)
    pd.testing.assert_frame_equal(filled, found.model.impute(given))
    for own in (filled, drawn, *(found.sample(40, given=x) for x in ({"region": "E"}, {"store": "d"}))):
        assert (own["store"].map(home) == own["region"]).all()
    assert_allclose(drawn["store"].value_counts(normalize=True), 1 / 8, atol=0.08)


def test_independent_categories_are_not_nested():
    frame = stores(2).assign(region=np.random.default_rng(1).choice(list("NES"), 160))
    drawn = ngsi.fit(frame, "G", categories=True).sample(400)
    assert (drawn.groupby("store")["region"].nunique() == 3).all()


@pytest.mark.parametrize("spread", [1.0, 2.0])
def test_a_column_that_is_mostly_zeros_keeps_their_share_and_its_amounts(spread):
    rng = np.random.default_rng(3)
    values = rng.normal(size=(400, 1)) + 0.6 * rng.normal(size=(400, 4))
    values[:, 3] = np.where(np.arange(400) % 50 < 7, rng.lognormal(5, spread, 400), 0)
    found = ngsi.fit(rng.permutation(values), "GG+G", sizes=1)
    real, drawn = values[:, 3], found.sample(20_000)[:, 3]
    assert np.mean(drawn == 0) == pytest.approx(0.86, abs=0.015) and drawn.max() < 3 * real.max()
    for measure in (np.mean, np.median):
        assert measure(drawn[drawn > 0]) == pytest.approx(measure(real[real > 0]), rel=0.35)
    drawn = found.sample(40_000, given={0: 1.0})[:, 3]
    moments = found.model.predict([1.0, np.nan, np.nan, np.nan], [3], return_std=True)
    assert_allclose([drawn.mean(), drawn.std()], np.ravel(moments), rtol=0.12)


def test_a_far_row_is_never_drawn_nor_kept_as_the_top_of_the_range():
    values = 10 + np.random.default_rng(0).normal(size=(80, 6))
    values[7] += 40
    drawn = ngsi.fit(values, "MG+G", sizes=2).sample(3000)
    low, high = ngsi.fit(values, "G").model._schema.encoding.reach.T
    assert not np.isclose(high - (high - low) / 4, values[7], rtol=1e-4).any()
    assert np.abs(drawn / values[7] - 1).max(axis=1).min() > 0.05


def shares(rows=150):
    amounts = np.random.default_rng(0).lognormal([4, 3, 3, 2, -1], [0.3, 0.5, 0.5, 0.4, 0.2], (rows, 5))
    return 100 * amounts / amounts.sum(axis=1, keepdims=True)


def test_a_lone_gap_follows_from_the_total_as_far_as_rounding_allows():
    truth = np.column_stack([shares()[:, :4].round(), shares()[:, 4].round(2)])
    given = truth.copy()
    given[:20, 0] = given[20:40, 4] = given[40:60, :2] = np.nan
    found = ngsi.fit(given, "G")
    filled, std = found.impute(return_std=True)
    assert_allclose((filled, std), found.model.impute(given, return_std=True), atol=1e-9)
    error = (truth.sum(axis=1) - 100).std()
    assert_allclose(filled[:20].sum(axis=1), 100, atol=0.2)
    assert_allclose(std[:20, 0], error, rtol=0.2)
    # A trace is known better from its column than from a total that is rounded to whole numbers.
    assert (filled - truth)[20:40, 4].std() < 0.3 * error
    # Of two gaps, each is known as well as the other.
    assert_allclose(std[40:60, 0], std[40:60, 1], rtol=0.1)


def test_drawn_shares_are_like_the_real_ones_and_follow_a_given_one():
    found = ngsi.fit(real := shares(), "G")
    drawn = found.sample(3000)
    assert_allclose(drawn.mean(axis=0), real.mean(axis=0), rtol=0.05)
    assert_allclose(drawn.std(axis=0), real.std(axis=0), rtol=0.25)
    drawn = found.sample(3000, given={0: 35})[:, 1:]
    mean, std = found.model.predict([35, *[np.nan] * 4], [1, 2, 3, 4], return_std=True)
    assert_allclose((drawn.mean(axis=0) - mean) / std, 0, atol=0.15)
    assert_allclose(drawn.std(axis=0), std[0], rtol=0.15)


@pytest.mark.parametrize("counts", [False, True])
def test_a_drawn_series_has_its_season_and_persistence(counts):
    rng, steps = np.random.default_rng(0), np.arange(360)
    drift = lfilter([0.44], [1, -0.9], rng.normal(size=(360, 1)), axis=0) * np.ones(4)
    latent = 0.6 * np.sin(np.pi * steps / 6)[:, None] + 0.4 * drift
    values = rng.poisson(np.exp(2 + latent)) if counts else latent + rng.normal(0, 0.3, latent.shape)
    frame = pd.DataFrame(values, pd.date_range("1990", periods=360, freq="MS"))
    drawn = ngsi.fit(frame, "C(GG+G)+G").sample(3000)
    for lag in (1, 3, 6, 12):
        assert drawn.corrwith(drawn.shift(lag)).mean() == pytest.approx(
            frame.corrwith(frame.shift(lag)).mean(), abs=0.12
        )


def test_amounts_given_their_sum_are_near_those_of_a_gaussian():
    mean, variance = np.array([[50.0, 30.0, 20.0]]), np.array([[4.0, 1.0, 0.0]])
    found = given_sum(mean, variance, np.array([100.6]), 1.0)
    assert_allclose(found[0], mean + variance / 6 * 0.6, atol=0.005)
    assert_allclose(found[1], variance - variance**2 / 6, rtol=0.02)


def test_whole_shares_keep_their_total():
    values = np.floor(shares()[:, :4]).astype(int)
    values[:, 0] += 100 - values.sum(axis=1)
    found = ngsi.fit(values, "G")
    for drawn in (found.sample(200), found.sample(200, given={1: 20})):
        assert drawn.dtype == values.dtype and (drawn.sum(axis=1) == 100).all() and drawn.min() >= 0
    given = np.where(np.arange(4) < 3, np.nan, values[:20])
    filled = found.model.impute(given, values="likeliest")
    assert (filled % 1 == 0).all() and (filled.sum(axis=1) == 100).all()


def test_a_results_fills_are_its_models():
    rng = np.random.default_rng(0)
    along, side = rng.normal(size=(200, 1)), np.arange(200)[:, None] % 2
    truth = np.where(side, along * [1, 1, 1] + [8, 0, 0], along * [1, -1, 1]) + 0.1 * rng.normal(
        size=(200, 3)
    )
    truth = rng.permutation(np.column_stack([truth, truth[:, 0] + truth[:, 2]]))
    given = truth.copy()
    given[:20, 1] = given[10:30, 2] = np.nan
    found = ngsi.fit(given, "MG+G", sizes=2)
    filled = found.impute(return_std=True)
    assert_allclose(filled, found.model.impute(given, return_std=True), atol=1e-9)
    assert np.abs(filled[0] - truth)[:20, 1].mean() < 0.3
