import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.decomposition import FactorAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import ngsi


@pytest.mark.bench
@pytest.mark.parametrize("options", [{"structure": "GG+G"}, {}], ids=["given", "searched"])
def test_the_scikit_learn_checks_pass_with_no_exemption(options):
    outcomes = check_estimator(ngsi.StructureModel(**options), on_skip=None, on_fail=None)
    failed = {o["check_name"]: o["exception"] for o in outcomes if o["status"] not in ("passed", "skipped")}
    assert len(outcomes) > 30 and failed == {}


def test_a_pipeline_finds_clusters_and_labels_new_rows_with_gaps():
    data, parts = ngsi.simulate("MG+G", shape=(160, 30), size=4, noise=0.3, return_components=True)
    data[np.random.default_rng(0).random(data.shape) < 0.2] = np.nan
    classes = parts["row_clusters"]
    pipeline = make_pipeline(ngsi.StructureModel(depth=1), LogisticRegression()).fit(
        data[:100], classes[:100]
    )
    assert pipeline[0].structure_ == "MG+G"
    assert pipeline.score(data[100:], classes[100:]) == 1
    assert_allclose(pipeline[0].transform(data[100:]).sum(axis=1), 1)


def test_codes_decode_to_the_signal_and_scores_match_factor_analysis():
    data, parts = ngsi.simulate("GG+G", shape=(500, 20), size=3, noise=0.2, return_components=True)
    units = np.geomspace(0.01, 1000, 20)
    train, test = np.split(data * units + 5, [400])
    model = ngsi.StructureModel("GG+G").fit(train)
    decoded = (model.inverse_transform(model.transform(test)) - 5) / units
    assert np.std(decoded - parts["signal"][400:]) < 0.25
    reference = FactorAnalysis(3).fit(data[:400]).score(data[400:]) - np.log(units).sum()
    assert model.score(test) == pytest.approx(reference, abs=0.5)


def test_the_density_under_a_log_is_lognormal():
    data = np.exp(ngsi.simulate("G", shape=(2000, 3)))
    scores = ngsi.StructureModel("G", log=True).fit(data).score_samples(data[:50])
    assert_allclose(scores, stats.lognorm.logpdf(data[:50], 1).sum(axis=1), atol=0.4)


def test_feature_names_and_pandas_output():
    frame = pd.DataFrame(ngsi.simulate("GG+G", shape=(40, 6), size=2), range(100, 140), list("abcdef"))
    codes = ngsi.StructureModel("GG+G", sizes=2).set_output(transform="pandas").fit_transform(frame)
    assert list(codes.columns) == ["factor_0", "factor_1"] and codes.index.equals(frame.index)


@pytest.mark.parametrize("structure", ["G", "s(G)", "CG+G", "GC'+G"])
def test_without_a_row_code_transform_gives_whole_rows(structure):
    frame = pd.DataFrame(ngsi.simulate(structure, shape=(40, 6)) + 100, columns=list("abcdef"))
    frame["c"], frame.iloc[0, 0] = 3.0, np.nan
    model = ngsi.StructureModel(structure).fit(frame)
    rows = model.transform(frame)
    assert list(model.get_feature_names_out()) == list("abcdef")
    assert_allclose(rows, frame.fillna(100), atol=6)
    assert np.corrcoef(rows[:, 3:].ravel(), frame.to_numpy()[:, 3:].ravel())[0, 1] > 0.5
    assert_array_equal(model.inverse_transform(rows), rows)


def test_rows_are_unordered_by_default():
    walk = ngsi.simulate("CG+G", shape=(100, 12), noise=0.1)
    assert "C" not in ngsi.StructureModel(depth=1).fit(walk).structure_
    assert ngsi.StructureModel(depth=1, order="rows").fit(walk).structure_ == "CG+G"


def test_transform_ignores_a_cell_outlier_row_by_row_and_the_score_flags_it():
    data = ngsi.simulate("GG+G", shape=(120, 20), size=3, noise=0.1, seed=11)
    data[[4, 110], [6, 2]] = 1e3
    model = ngsi.StructureModel("GG+G").fit(data[:100])
    codes = model.transform(data)
    assert_allclose(codes, model.transform(np.where(data == 1e3, np.nan, data)))
    assert_allclose(model.transform(data[[110]]), codes[[110]])
    assert set(np.argsort(model.score_samples(data))[:2]) == {4, 110}


def test_transform_keeps_heavy_tails_and_far_rows():
    data = ngsi.simulate("s(G)", shape=(200, 20))
    data[150] = 100 * np.random.default_rng(0).normal(size=20)
    assert_allclose(ngsi.StructureModel("s(G)").fit(data[:100]).transform(data), data)
