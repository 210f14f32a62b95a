"""The factors that go into a paper: one set of names, and what a table cannot give."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import FactorAnalysis

import ngsi
from benchmarks.factor_tables import PATTERN, battery, ratings, turn_to, with_gaps

NAMES = ["factor_0", "factor_1", "factor_2"]


@pytest.fixture(scope="module")
def tests():
    values = battery(np.random.default_rng(0), 400)
    return pd.DataFrame(values, [f"p{at}" for at in range(400)], [f"t{at}" for at in range(15)])


@pytest.fixture(scope="module")
def found(tests):
    return ngsi.fit(tests, "GG+G", sizes=5)


def test_a_factor_is_the_same_everywhere(found, tests, tmp_path, shortcuts):
    factors = found.factors()
    assert list(factors.scores) == NAMES and factors.scores.index.equals(tests.index)
    pd.testing.assert_frame_equal(factors.loadings, found.loadings())
    found.export(tmp_path)
    found.model.save(tmp_path / "model.ngsi")
    files = {path.stem: pd.read_csv(path, index_col=0) for path in tmp_path.glob("*.csv")}
    for scores in (
        files["factor_scores"],
        files["row_factors"],
        ngsi.load(tmp_path / "model.ngsi").transform(tests),
    ):
        assert_allclose(scores[NAMES], factors.scores, atol=1e-6)
    described = json.loads(json.dumps(found.to_dict(), allow_nan=False))["factors"]
    for name, file in (
        ("loadings", "loadings"),
        ("stderr", "loading_stderr"),
        ("reliability", "reliability"),
    ):
        for table in (files[file], pd.DataFrame(described[name])):
            pd.testing.assert_frame_equal(table, getattr(factors, name), atol=1e-5, check_names=False)
    assert described["fit"] == pytest.approx(factors.fit, abs=1e-5)
    assert_allclose(files["column_factors"][NAMES].div(tests.std(), axis=0), factors.loadings, atol=0.05)
    signal = files["row_factors"] @ files["column_factors"].T + files["column_noise"]["offset"]
    assert_allclose(signal, found.reconstruct(), atol=1e-6)


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("rotation", ["oblimin", "varimax", None])
def test_scores_are_the_regression_on_the_columns(found, tests, k, rotation):
    factors = found.factors(k, rotation)
    weights = np.linalg.solve(tests.corr(), factors.loadings @ factors.correlations)
    expected = (tests - tests.mean()) / tests.std() @ weights
    assert np.sqrt(((expected.to_numpy() - factors.scores.to_numpy()) ** 2).mean(axis=0)).max() < 0.12


@pytest.mark.parametrize("structure", ["s(G)G+G", "GM'+G"])
def test_factors_are_numbered_as_those_of_a_pick_with_its_own_axes(structure):
    rng = np.random.default_rng(0)
    values = rng.laplace(size=(300, 3)) @ np.kron(np.eye(3), np.ones(5)) + 0.3 * rng.normal(size=(300, 15))
    found = ngsi.fit(values, structure, sizes=3, types="continuous")
    factors = found.factors(3)
    assert factors.scores.corrwith(found.components["row_factors"]).min() > 0.95
    assert "other axes" not in str(factors.notes)


def test_a_released_file_says_that_its_own_factors_are_others():
    found = ngsi.load(Path(__file__).parents[1] / "released" / "version2-final" / "total.ngsi")
    assert "other axes" in str(found.factors(2, "varimax").notes)


def test_the_figures_follow_the_textbook(found, tests):
    factors, (count, width), seen = found.factors(), tests.shape, tests.corr().to_numpy()
    peer = FactorAnalysis(3, svd_method="lapack", tol=1e-9).fit(tests / tests.std(ddof=0))
    assert_allclose(factors.communalities, 1 - peer.noise_variance_, atol=1e-4)
    chi2 = count * np.log(np.linalg.det(peer.get_covariance()) / np.linalg.det(seen))
    baseline, residuals = -count * np.log(np.linalg.det(seen)), np.tril(seen - peer.get_covariance())
    expected = {
        "chi2": chi2,
        "df": 63,
        "rmsea": np.sqrt(max(chi2 - 63, 0) / (63 * count)),
        "cfi": 1 - max(chi2 - 63, 0) / (baseline - 105),
        "tli": (baseline / 105 - chi2 / 63) / (baseline / 105 - 1),
        "srmr": np.sqrt((residuals**2).sum() / (width * (width + 1) / 2)),
    }
    assert factors.fit == pytest.approx(expected, rel=1e-3)
    for name, (alpha, omega) in factors.reliability.iterrows():
        own = factors.loadings[name][factors.loadings.abs().idxmax(axis=1) == name]
        items = tests[own.index] * np.sign(own)
        assert len(own) == 5 and own.min() < 0
        assert alpha == pytest.approx(5 / 4 * (1 - items.var().sum() / items.sum(axis=1).var()))
        assert 1 / omega - 1 == pytest.approx(
            (1 - factors.communalities[own.index]).sum() / own.abs().sum() ** 2
        )


def test_alpha_is_standardised_where_units_differ(found, tests):
    factors = ngsi.fit(tests * np.geomspace(1e-9, 1e9, 15), "G").factors(3)
    assert_allclose(factors.reliability, found.factors().reliability, atol=0.01)
    assert "Alpha is standardised" in str(factors.notes) and not found.factors().notes


def test_gaps_may_depend_on_the_cells_that_were_seen():
    values = battery(np.random.default_rng(1), 3000)
    values[values[:, 1] > 0, 0] = np.nan
    factors = ngsi.fit(values, "G").factors(3)
    assert_allclose(factors.loadings @ turn_to(PATTERN, factors.loadings), PATTERN, atol=0.05)
    assert factors.fit["rmsea"] < 0.015 and "full-information" in str(factors)


def test_ratings_with_gaps_pass_the_test_with_their_own_factors_and_fail_with_fewer():
    rng = np.random.default_rng(2)
    latent = battery(rng, 1500)
    found = ngsi.fit(with_gaps(ratings(latent), rng), "G")
    factors = found.factors()
    assert_allclose(factors.loadings @ turn_to(PATTERN, factors.loadings), PATTERN, atol=0.08)
    assert factors.fit["rmsea"] < 0.02 and found.factors(2).fit["rmsea"] > 0.08
    assert "polychoric" in str(factors) and "WLSMV" in str(factors)
    sums = pd.DataFrame(latent @ factors.loadings.to_numpy(), columns=NAMES)
    assert factors.scores.corrwith(sums).min() > 0.88


def test_the_print_and_the_report_hold_the_table(tests, tmp_path, shortcuts):
    found = ngsi.fit(tests.rename(columns={"t0": "<b>\x1b[2J"}), "GG+G", sizes=3)
    factors = found.factors()
    found.report(tmp_path / "report.html")
    page, largest = (tmp_path / "report.html").read_text(encoding="utf-8"), factors.loadings.iloc[0].idxmax()
    cell = f"{factors.loadings[largest].iloc[0]:.2f}* ({factors.stderr[largest].iloc[0]:.2f})".replace(
        "0.", "."
    )
    for text in (str(factors), page):
        assert cell in text and f"chi2(63) = {factors.fit['chi2']:.1f}" in text and "Omega" in text
        assert "\x1b" not in text
    assert "&lt;b&gt; [2J" in page


def test_without_degrees_of_freedom_there_are_loadings_and_a_reason(tests):
    found = ngsi.fit(tests.iloc[:, :3], "GG+G", sizes=1)
    assert (found.factors().stderr < 0.1).all(axis=None) and found.to_dict()["factors"]["fit"] is None
    with pytest.raises(ngsi.InputError, match="1 factor of 3 columns leaves no degrees of freedom"):
        _ = found.factors().fit
    with pytest.warns(UserWarning, match="other loadings would fit"):
        factors = found.factors(2)
    with pytest.raises(ngsi.InputError, match="no standard errors, since 2 factors of 3 columns"):
        _ = factors.stderr
    assert "no degrees of freedom" in " ".join(str(factors).split()) and factors.scores.shape == (400, 2)


def test_a_wide_table_has_all_but_errors_and_fit():
    rng = np.random.default_rng(0)
    pattern = np.kron(np.eye(2), np.full((80, 1), 0.7))
    found = ngsi.fit(battery(rng, 100, pattern), "GG+G", sizes=2)
    factors = found.factors()
    assert factors.reliability.min(axis=None) > 0.95 and "150 columns of 160" in " ".join(
        str(factors).split()
    )
    assert_allclose(factors.scores, found.components["row_factors"])
    assert_allclose(factors.scores.std(), 1, atol=0.05)
    with pytest.raises(ngsi.InputError, match="160 columns, and the limit is 150"):
        _ = factors.fit


def test_a_heywood_case_is_named():
    correlations = np.array(
        [[1, 0.8, 0.8, 0.7], [0.8, 1, 0.5, 0.4], [0.8, 0.5, 1, 0.45], [0.7, 0.4, 0.45, 1]]
    )
    values = np.random.default_rng(0).multivariate_normal(np.zeros(4), correlations, 300)
    with pytest.warns(UserWarning, match="Heywood case: no unique variance is left in 'a',"):
        factors = ngsi.fit(pd.DataFrame(values, columns=list("abcd")), "G").factors(1)
    assert 0.99 < factors.communalities["a"] <= 1 and np.isfinite(factors.stderr).all(axis=None)
