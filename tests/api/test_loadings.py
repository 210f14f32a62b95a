"""Main factors, their loadings, and the scores of other sizes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import FactorAnalysis

import ngsi
from benchmarks import everyday
from ngsi.matrix.explain.rotation import rotated

PATTERN = np.kron(np.eye(3), [[0.8], [0.7], [0.6], [-0.7]])
CORRELATIONS = 0.7 * np.eye(3) + 0.3


def battery(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    factors = rng.multivariate_normal(np.zeros(3), CORRELATIONS, rows)
    return factors @ PATTERN.T + rng.normal(size=(rows, 12)) * np.sqrt(1 - (PATTERN**2).sum(axis=1))


def matched(loadings):
    """In the order of the planted factors."""
    values = np.asarray(loadings)
    return values[:, np.abs(values[::4]).argmax(axis=1)]


@pytest.mark.bench_but("units")
@pytest.mark.parametrize(
    "observe",
    [
        lambda z: z * np.geomspace(0.01, 100, 12) + 5,
        lambda z: np.digitize(z, [-1.5, -1, -0.3, 0.5]),
        np.exp,
        np.sign,
    ],
    ids=["units", "ratings", "skewed", "binary"],
)
def test_the_planted_pattern_comes_back_whatever_the_type(observe):
    found = ngsi.fit(observe(battery()), "GG+G").loadings()
    np.testing.assert_allclose(matched(found), PATTERN, atol=0.1)


def test_oblimin_recovers_an_exact_pattern_and_its_correlations():
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
    pattern, correlations = rotated(PATTERN @ np.linalg.cholesky(CORRELATIONS) @ turn, "oblimin")
    np.testing.assert_allclose(matched(pattern), PATTERN, atol=1e-4)
    np.testing.assert_allclose(correlations, CORRELATIONS, atol=1e-4)


@pytest.mark.parametrize("rotation", ["varimax", None])
def test_uncorrelated_factors_give_the_covariances_of_scikit_learn(rotation):
    data = battery()
    own = ngsi.fit(data, "GG+G").loadings(rotation=rotation).to_numpy()
    reference = FactorAnalysis(3).fit(data / data.std(axis=0)).components_
    np.testing.assert_allclose(own @ own.T, reference.T @ reference, atol=0.04)


def test_weak_factors_are_counted_apart():
    rng = np.random.default_rng(0)
    data = battery(3000)
    data[:, [0, 5, 10]] += 0.4 * rng.normal(size=(3000, 1)) * [1, -1, 1]
    found = ngsi.fit(data, "GG+G", sizes=4)
    assert found.loadings().shape == (12, 3) and found.loadings(4).shape == (12, 4)
    assert str(found).startswith("3 main factors (and 1 weak one) account")


def test_a_plain_factor_counts_beside_a_dominant_one():
    rng = np.random.default_rng(0)
    data = 2 * rng.normal(size=(400, 1)) + 0.6 * np.outer(rng.normal(size=400), [1, -1] * 5)
    assert ngsi.fit(data + 0.3 * rng.normal(size=(400, 10)), "GG+G").loadings().shape[1] == 2


def test_factors_are_fitted_if_the_pick_has_none_and_set_aside_columns_keep_their_place():
    frame = pd.DataFrame(battery(500), columns=list("abcdefghijkl")).assign(flat=1.0, minus=lambda f: -f["a"])
    found = ngsi.fit(frame, "G").loadings()
    assert list(found.index) == list(frame) and found.loc["flat"].isna().all()
    np.testing.assert_allclose(found.loc["minus"], -found.loc["a"])
    np.testing.assert_allclose(matched(found[:12]), PATTERN, atol=0.15)


def test_noise_has_no_main_factor_and_bad_requests_are_refused():
    found = ngsi.fit(everyday.draw(everyday.depth_alone, 0).frame.iloc[:200, :20], "G")
    with pytest.warns(UserWarning, match="evidence for factors is weak"):
        assert found.loadings().shape == (20, 1)
    for options, words in [
        ({"k": 0}, "whole number"),
        ({"k": 21}, "more than"),
        ({"rotation": "promax"}, "oblimin"),
    ]:
        with pytest.raises(ngsi.InputError, match=words):
            found.loadings(**options)
    assert found.size_scores.empty


def test_size_scores_peak_at_the_planted_size():
    found = ngsi.fit(ngsi.simulate("MG+G", shape=(120, 20), size=4, noise=0.3), "MG+G")
    scores = found.size_scores.set_index("value")
    assert set(scores["size"]) == {"row_clusters"} and (scores["stderr"] > 0).all()
    assert scores.loc[4, "score"] == pytest.approx(found.candidates["score"][0], abs=0.05)
    assert scores.loc[4, "score"] > scores.loc[3, "score"] + 2 * scores.loc[3, "stderr"]
    assert scores.loc[4, "level"] and not scores.loc[:3, "level"].any()


def test_sizes_are_scored_on_the_sample_of_a_search_that_tried_chains(tmp_path):
    ngsi.discover(battery(2600)[:, ::2], order="rows", depth=1).save(tmp_path / "long.ngsi")
    found = ngsi.load(tmp_path / "long.ngsi")
    own = found.size_scores.set_index("value")["score"][found.sizes["rank"]]
    assert own == pytest.approx(found.candidates["score"][0], abs=0.02)
