"""``impute(draws=)`` and ``pool``. benchmarks/pooling.py measures the coverage on real tables."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter

import ngsi
from ngsi.matrix.algebra.gaps import Gaps
from ngsi.matrix.augmentation.regressions import Regressions
from ngsi.matrix.augmentation.sampler import GibbsSampler, RowTies
from ngsi.record import completions

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def short_chains(monkeypatch):
    monkeypatch.setattr(completions, "MOST_SWEEPS", completions.FEWEST_SWEEPS)


def hide(data, share=0.2):
    return np.where(np.random.default_rng(9).random(data.shape) < share, np.nan, data)


def scores(draws, truth, given):
    """The error of the draws' mean, and that error over what their spread promises."""
    draws, gaps = np.array(draws, float), np.isnan(np.asarray(given, float))
    errors = (draws.mean(axis=0) - np.asarray(truth))[gaps]
    promised = draws.var(axis=0, ddof=1)[gaps].mean() * (1 + 1 / len(draws))
    return np.sqrt(np.mean(errors**2)), np.sqrt(np.mean(errors**2) / promised)


def test_pooling_follows_the_formulas():
    estimates, stderrs = [1.0, 1.4, 0.9, 1.3], [0.5, 0.4, 0.6, 0.5]
    within, between = np.mean(np.square(stderrs)), 1.25 * np.var(estimates, ddof=1)
    old, error = 3 * (1 + within / between) ** 2, np.sqrt(within + between)
    observed = 21 / 23 * 20 * within / (within + between)
    for df, freedom in ((None, old), (20, old * observed / (old + observed))):
        information = (between / within + 2 / (freedom + 3)) / (1 + between / within)
        expected = [1.15, error, freedom, *stats.t.interval(0.9, freedom, 1.15, error), information]
        found = ngsi.pool(estimates, stderrs, level=90, df=df)
        assert list(found) == ["estimate", "stderr", "df", "lower", "upper", "missing_information"]
        assert_allclose(found.iloc[0], expected)


def test_pooling_agrees_with_statsmodels():
    from statsmodels.api import MI, OLS

    tables = np.random.default_rng(0).normal(size=(5, 30, 3))
    source, turns = SimpleNamespace(data=None), iter(tables)
    source.update = lambda: setattr(source, "data", next(turns))
    theirs = MI(source, OLS, lambda rows: (rows[:, 0], rows[:, 1:]), burn=0, nrep=5, skip=0).fit()
    fits = [OLS(rows[:, 0], rows[:, 1:]).fit() for rows in tables]
    found = ngsi.pool([fit.params for fit in fits], [fit.bse for fit in fits])
    assert_allclose(found[["estimate", "stderr", "df"]].T, [theirs.params, theirs.bse, 4 / theirs.fmi**2])


def test_terms_are_matched_by_name_and_equal_estimates_lose_nothing():
    estimates = [pd.Series({"a": 1.0, "b": 2.0}), {"b": 2.0, "a": 1.0}]
    found = ngsi.pool(estimates, pd.DataFrame({"b": [0.2, 0.2], "a": [0.1, 0.1]}))
    assert_allclose(found.loc["b"], [2, 0.2, np.inf, *stats.norm.interval(0.95, 2, 0.2), 0])


@pytest.mark.parametrize(
    ("estimates", "stderrs", "options", "message"),
    [
        ([1], [1], {}, "at least 2 tables"),
        ([1, 2, 3], [1, 1], {}, "for 3 tables of 1 term, but stderrs for 2"),
        ([{"a": 1}, {"b": 1}], [1, 1], {}, "same terms"),
        ([{"a": 1}] * 2, [{"b": 1}] * 2, {}, "estimates are of 'a'"),
        ([1, np.nan], [1, 1], {}, "table 2 have no finite value"),
        ([1, 2], [1, -1], {}, "negative"),
        (["x", "y"], [1, 1], {}, "must be a number"),
        (3, 1, {}, "must be a list"),
        ([1, 2], [1, 1], {"level": 0.95}, "percentage"),
        ([1, 2], [1, 1], {"df": 0}, "above 0"),
    ],
)
def test_pooling_names_what_is_wrong(estimates, stderrs, options, message):
    with pytest.raises(ngsi.InputError, match=message):
        ngsi.pool(estimates, stderrs, **options)


def test_the_band_is_the_gaps_part_of_the_whole_precision():
    rng = np.random.default_rng(0)
    gaps, follows, kinds = rng.random((7, 3)) < 0.6, np.arange(7) % 4 > 0, np.arange(7) % 2
    own, tie = rng.normal(size=(2, 3, 3)), rng.normal(size=(3, 3))
    own = own @ own.mT + 9 * np.eye(3)
    whole = np.kron(np.diag(follows[1:], 1), tie)
    whole = whole + whole.T + sum(np.kron(np.diag(kinds == at), own[at]) for at in (0, 1))
    band, slopes = Gaps(gaps, kinds, follows), rng.normal(size=gaps.sum())
    root = band.root(own, tie)
    expected = np.linalg.solve(whole[np.ix_(gaps.ravel(), gaps.ravel())], slopes)
    assert_allclose(band.steps(root, band.whitened(root, slopes)), expected)


def test_heavy_tails_leave_a_variance_unsure():
    cells, rng = stats.t.ppf((np.arange(500) + 0.5) / 500, 3)[:, None], np.random.default_rng(0)
    regressions, variances = Regressions(np.ones((500, 1), bool), np.zeros(1, bool)), []
    for _ in range(400):
        regressions.draw(np.ones((500, 1)), cells, rng)
        variances.append(regressions.own[0, 0] ** -2)
    # A normal's chi-square would give less than half of this standard error.
    assert np.std(variances) == pytest.approx(stats.sem(cells[:, 0] ** 2), rel=0.2)


def test_a_mean_is_as_uncertain_as_the_known_cells_leave_it():
    rng, ones = np.random.default_rng(0), np.ones((200, 1))
    cells = np.where(np.arange(200)[:, None] < 40, rng.normal(size=(200, 1)), np.nan)
    chain, means = GibbsSampler(cells, cells, ones, RowTies(np.zeros(200, bool)), rng), []
    for _ in range(600):
        chain.sweep(ones)
        means.append(chain.cells.mean())
    # With the parameters fixed, it would be less than half as much.
    assert np.std(means) == pytest.approx(np.nanstd(cells) * np.sqrt(1 / 40 - 1 / 200), rel=0.12)


def slope_errors(seed, structure, sizes):
    """Of the pooled slopes, against those of the whole table."""
    rng = np.random.default_rng(seed)
    inputs, group = rng.normal(size=(1200, 1)) + rng.normal(size=(1200, 4)), rng.integers(2, size=1200)
    inputs[:, 0] += 2 * group
    outcome = inputs @ [1, -1, 0.5, 0] - 2 * group + rng.normal(size=1200)
    given = pd.DataFrame(inputs, columns=[*"abcd"]).assign(y=outcome, group=np.array(["x", "z"])[group])
    given[["a", "b"]] = given[["a", "b"]].mask(
        rng.random((1200, 2)) < np.where(outcome > 0, 0.6, 0.1)[:, None]
    )
    slopes = [
        np.linalg.lstsq(np.column_stack([table, group, 0 * group + 1]), outcome)[0][:5]
        for table in (
            inputs,
            *(own[[*"abcd"]] for own in ngsi.fit(given, structure, sizes=sizes).impute(draws=8)),
        )
    ]
    return np.mean(slopes[1:], axis=0) - slopes[0]


@pytest.mark.bench_but("GG+G-1")
@pytest.mark.parametrize(("structure", "sizes"), [("G", None), ("GG+G", 1), ("MG+G", 3)])
def test_slopes_are_unbiased_whatever_is_picked(structure, sizes):
    # One table cannot show a bias: its gaps move even the maximum-likelihood slope of the group by 0.06.
    errors = np.mean([slope_errors(seed, structure, sizes) for seed in range(4)], axis=0)
    assert_allclose(errors[:4], 0, atol=0.04)
    assert errors[4] == pytest.approx(0, abs=0.1)


def test_a_skewed_column_is_drawn_on_the_scale_on_which_its_line_holds():
    rng = np.random.default_rng(0)
    logs, noise = rng.normal(size=600), 0.2 * rng.normal(size=600)
    gaps = rng.random(600) < 0.35
    for scale in (np.log, np.asarray):
        given = np.column_stack([np.where(gaps, np.nan, np.exp(logs)), scale(np.exp(logs)) + noise - 5])
        drawn = np.array(ngsi.fit(given, "G").impute(draws=3))[:, gaps]
        assert np.std(drawn[..., 1] - scale(drawn[..., 0])) == pytest.approx(0.2, rel=0.2)


def test_a_pile_of_zeros_does_not_bend_the_line_of_the_other_rows():
    rng = np.random.default_rng(0)
    means = rng.normal(size=600)
    truth = np.column_stack([means + 0.3 * rng.normal(size=600), means.clip(0)])
    given = np.column_stack([hide(truth[:, 0], 0.4), truth[:, 1]])
    errors = np.mean(ngsi.fit(given, "G", types="continuous").impute(draws=8), axis=0)[:, 0] - truth[:, 0]
    assert abs(errors[np.isnan(given[:, 0]) & (means > 0) & (means < 0.5)].mean()) < 0.2


def test_every_type_gets_values_that_it_can_hold(tmp_path, monkeypatch):
    monkeypatch.setattr(completions, "BURN_IN", 1)
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(240, 1)) + 0.7 * rng.normal(size=(240, 8))
    numbers = {
        "length": latent[:, 0].round(1),
        "income": np.exp(3 + latent[:, 1]).round(2),
        "visits": rng.poisson(np.exp(0.5 * latent[:, 2])),
        "rating": np.digitize(latent[:, 3], [-1, 0, 1]) * 2,
        "vote": latent[:, 4] > 0,
        "spent": latent[:, 5].clip(0).round(3),
    }
    given = pd.DataFrame(hide(np.column_stack(list(numbers.values()))), columns=list(numbers))
    given["colour"] = pd.Series(np.array([*"rgb"])[np.digitize(latent[:, 6], [-0.5, 0.5])]).mask(
        rng.random(240) < 0.2
    )
    given["lead"] = np.where(latent[:, 7] < -1, "<0.37", np.exp(latent[:, 7]).round(3).astype(str))
    given["site"] = rng.choice(["here", "there"], 240)
    given.to_csv(tmp_path / "mixed.csv", index=False)
    table = ngsi.read_table(tmp_path / "mixed.csv")
    found = ngsi.fit(table, "GG+G", sizes=1, categories=["colour"], covariates=["site"])
    first, second = found.impute(draws=2)
    known, below = given.drop(columns="lead"), latent[:, 7] < -1
    pd.testing.assert_frame_equal(first[list(known)].where(known.notna()), known, check_dtype=False)
    assert first.notna().all(axis=None) and all(
        (first[name] != second[name]).any() for name in list(given)[:-1]
    )
    for name in ("visits", "rating", "vote", "colour"):
        assert set(first[name]) <= set(given[name])
    assert first["income"].min() > 0 and first["length"].equals(first["length"].round(1))
    assert np.mean(first["spent"][given["spent"].isna()] == 0) == pytest.approx(0.5, abs=0.2)
    assert first["lead"][below].between(0, 0.37, "neither").all() and first["lead"][below].nunique() > 20
    found.save(tmp_path / "mixed.ngsi")
    pd.testing.assert_frame_equal(ngsi.load(tmp_path / "mixed.ngsi").impute(draws=2)[1], second)
    assert not found.impute(draws=1, seed=5)[0].equals(first)


def test_shares_keep_their_total_and_sentinels_their_code():
    amounts = np.random.default_rng(0).lognormal([3, 2, 2, 1], 0.4, (100, 4))
    given = hide(100 * amounts / amounts.sum(axis=1, keepdims=True), 0.15)
    (drawn,) = ngsi.fit(given, "G").impute(draws=1)
    assert_allclose(drawn.sum(axis=1), 100)
    given = hide(amounts)
    given[:8, 0] = -999
    assert_array_equal(ngsi.fit(given, "G").impute(draws=1)[0][:8, 0], -999)


def test_draws_lie_in_the_clusters():
    rng = np.random.default_rng(0)
    corners = 8.0 * np.array([[0, 0, 0], [1, 1, 0], [1, 0, 1], [0, 1, 1]])
    given = hide(truth := corners[rng.integers(4, size=300)] + rng.normal(size=(300, 3)), 0.1)
    given = np.where(np.isnan(given).sum(axis=1, keepdims=True) > 1, truth, given)
    error, ratio = scores(ngsi.fit(given, "MG+G", sizes=4).impute(draws=8), truth, given)
    # The columns are uncorrelated, so no line would do better than 4.
    assert error < 1.4 and 0.75 < ratio < 1.25


def test_copied_rows_get_draws_of_their_own():
    given = hide(ngsi.simulate("MG+G", shape=(100, 4), size=2, noise=0.2), 0.1)
    (drawn,) = ngsi.fit(np.vstack([given, given[:30]]), "MG+G", sizes=2).impute(draws=1)
    assert_array_equal(drawn[:30] != drawn[100:], np.isnan(given[:30]))


def test_draws_follow_a_curve():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, np.pi, (300, 1)) * [1, 1, 2, 2, 3]
    truth = np.cos(angles + [0, 1.5, 0, 1.5, 0]) + 0.1 * rng.normal(size=(300, 5))
    given = hide(truth, 0.1)
    curved, straight = (
        np.median(
            np.abs(ngsi.fit(given, own, types="continuous").impute(draws=4) - truth)[:, np.isnan(given)]
        )
        for own in ("TG+G", "G")
    )
    # Two values with this noise differ by a median of 0.095.
    assert curved < 0.14 and straight > 0.2


def test_a_series_draws_on_its_neighbours_and_bridges_an_outage():
    truth = lfilter([1], [1, -0.97], np.random.default_rng(0).normal(size=(300, 3)), axis=0)
    given = hide(truth)
    given[100:106] = np.nan
    draws = ngsi.fit(pd.DataFrame(given, pd.date_range("2020", periods=300)), "CG+G").impute(draws=8)
    error, ratio = scores(draws, truth, given)
    assert error < 0.35 * truth.std() and 0.8 < ratio < 1.25
    assert np.diff(draws[0], axis=0).std() == pytest.approx(1, abs=0.1)


def test_a_panel_keeps_its_units_levels():
    rng, who = np.random.default_rng(0), np.tile(np.arange(50), 5)
    truth = 4 * rng.normal(size=(50, 3))[who] + rng.normal(size=(250, 3))
    given = hide(truth)
    given[who < 3, 0], given[:, 2] = np.nan, truth[:, 2]
    frame = pd.DataFrame(given, columns=[*"abc"]).assign(firm=[f"f{at}" for at in who])
    draws = np.array([own[[*"abc"]] for own in ngsi.fit(frame, "G", unit="firm").impute(draws=10)])
    error, ratio = scores(draws[:, who >= 3], truth[who >= 3], given[who >= 3])
    assert error < 1.4 and 0.8 < ratio < 1.25
    assert 2.5 < draws[:, :3, 0].std(axis=0).mean() < 6


def test_a_wide_table_draws_on_its_factors(monkeypatch):
    monkeypatch.setattr(completions, "BURN_IN", 1)
    given = hide(truth := ngsi.simulate("GG+G", shape=(50, 60), size=3, noise=0.2), 0.1)
    found = ngsi.fit(given, "GG+G", sizes=3)
    error, ratio = scores(found.impute(draws=6), truth, given)
    assert error < 1.3 * np.std((found.impute() - truth)[np.isnan(given)]) and 0.8 < ratio < 1.2


def test_bad_options_are_named_and_a_whole_table_is_repeated():
    found = ngsi.fit(data := ngsi.simulate("G", shape=(20, 3)), "G")
    assert_array_equal(found.impute(draws=2), [data, data])
    for options in ({"draws": 0}, {"draws": True}, {"draws": 2, "return_std": True}, {"seed": 1}):
        with pytest.raises(ngsi.InputError, match="draws"):
            found.impute(**options)
