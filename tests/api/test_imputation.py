import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern, WhiteKernel
from sklearn.linear_model import Ridge

import ngsi
from benchmarks import imputation as benchmark
from ngsi.matrix.algebra import extra_trees
from ngsi.matrix.algebra.gaussian_process import Points, Process
from ngsi.matrix.fit import imputation, predictors
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.outcome import PredictiveMoments
from ngsi.matrix.prepare.steps import prepare
from ngsi.record.guessing import from_signal


@pytest.mark.bench
@pytest.mark.usefixtures("shortcuts")
def test_the_structure_alone_fills_its_own_kind_of_data():
    given, hidden = benchmark.hide(ngsi.simulate("GG+G", shape=(120, 30), size=3), seed=0)
    found = ngsi.discover(given, depth=1)
    assert_allclose(found.impute(), found.model.impute(given))
    assert_allclose(found.impute()[hidden], found.reconstruct()[hidden], atol=0.1)


@pytest.mark.bench
@pytest.mark.usefixtures("shortcuts")
def test_local_predictors_step_in_where_the_structure_is_poor_and_are_saved(tmp_path):
    rng = np.random.default_rng(0)
    truth = np.sin(rng.uniform(-2, 2, (300, 2)) @ rng.normal(0, 3, (2, 16)) + rng.uniform(0, 6, 16))
    given, hidden = benchmark.hide(truth, seed=0)
    found = ngsi.discover(given, depth=1)
    filled, spread = found.impute(return_std=True)
    assert benchmark.rmse(filled, truth, hidden) < 0.9 * benchmark.rmse(found.reconstruct(), truth, hidden)
    assert np.mean((np.abs(filled - truth) < 1.645 * spread)[hidden]) == pytest.approx(0.9, abs=0.05)
    found.save(tmp_path / "model.ngsi")
    assert_array_equal(ngsi.load(tmp_path / "model.ngsi")._record.guesses.mean, found._record.guesses.mean)


@pytest.mark.bench
@pytest.mark.usefixtures("shortcuts")
def test_a_poor_structure_is_overruled_even_if_the_gaps_came_from_the_same_seed():
    truth = ngsi.simulate("GG+G", shape=(500, 50), size=2, noise=0.01, seed=1)
    given, hidden = benchmark.hide(truth, seed=0)

    prepared = prepare(given, scale="none")

    def no_structure(more):
        values = np.where(more, np.nan, prepared.values)
        return from_signal(prepared, fit_whole(values, G).summary, np.isnan(values))

    guesses = imputation.refined(prepared, prepared.values, no_structure(hidden), no_structure, seed=0)
    assert np.std(prepared.to_units(guesses.mean, np.nonzero(hidden)[1]) - truth[hidden]) < 0.15


@pytest.mark.usefixtures("shortcuts")
def test_ratings_are_filled_within_their_scale():
    ratings = np.clip(np.rint(3 * ngsi.simulate("GG+G", shape=(100, 20), size=1, noise=0.05) + 3), 1, 5)
    found = ngsi.fit(benchmark.hide(ratings, seed=0)[0], "GG+G", sizes=1, types="continuous")
    assert found.reconstruct().max() > 5.2
    assert_allclose([found.impute().min(), found.impute().max()], [1, 5])


def test_a_line_is_followed_for_a_far_row_but_not_for_one_that_contradicts_itself():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 1)) + 0.1 * rng.normal(size=(80, 4))
    values[:2] = [np.nan, 8, 8, 8], [np.nan, 8, 8, -1]
    found = imputation._restrained(values, PredictiveMoments(np.array([8.0, 5.0]), np.full(2, 0.01)))
    assert (found.mean[0], found.variance[0]) == (8, 0.01)
    assert found.mean[1] < np.nanmax(values[:, 0]) and found.variance[1] > 4


def test_the_ridge_and_its_leave_one_out_error_match_scikit_learn(monkeypatch):
    monkeypatch.setattr(predictors, "RIDGES", np.array([0.1]))
    rng = np.random.default_rng(0)
    inputs, outputs, queries = rng.normal(size=(20, 5)), rng.normal(size=20), rng.normal(size=(3, 5))
    guess, error = predictors._ridge(inputs, outputs, queries, np.full(3, -1), 0.0)
    assert_allclose(guess, Ridge(2.0).fit(inputs, outputs).predict(queries))
    guess = predictors._ridge(inputs, outputs, queries, np.full(3, 0), 0.0)[0]
    assert_allclose(guess, Ridge(2.0).fit(inputs[1:], outputs[1:]).predict(queries))
    left_out = [
        Ridge(2.0).fit(np.delete(inputs, i, 0), np.delete(outputs, i)).predict(inputs[[i]])[0]
        for i in range(20)
    ]
    assert error == pytest.approx(np.mean((left_out - outputs) ** 2))


def test_the_process_without_a_row_matches_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(43, 3))
    outputs, points = (
        np.sin(2 * scores[:40, 0]) + 0.2 * rng.normal(size=40),
        Points(*[np.float32(scores)] * 2),
    )
    process = Process.tuned(points.take(slice(40)), outputs)
    mean, variance = process.predict(points.take(slice(40, None)), np.array([-1, 0, 7]))
    kernel = Matern(3**0.5, nu=1.5) + DotProduct(0, "fixed") + WhiteKernel(process.noise)
    scaled, expected = scores * process.scales, []
    for query, kept in enumerate(np.arange(40) != np.array([[-1], [0], [7]]), 40):
        peer = GaussianProcessRegressor(kernel, optimizer=None).fit(scaled[:40][kept], outputs[kept])
        expected.append(np.ravel(peer.predict(scaled[[query]], return_std=True)))
    means, stds = np.transpose(expected)
    assert_allclose(mean, means, atol=1e-3)
    assert_allclose(variance / variance[0], (stds / stds[0]) ** 2, rtol=1e-2)


def tried(values):
    """Each predictor's root mean square error in a trial on the last column."""
    hidden = np.zeros(values.shape, bool)
    hidden[1::3, -1], values[0, -1] = True, np.nan
    own, refitted = (PredictiveMoments(np.zeros(count), np.ones(count)) for count in (1, hidden.sum() + 1))
    errors = imputation._tried(values, np.zeros(values.shape[1]), own, [(hidden, refitted)])[1].errors
    return np.sqrt(np.mean(errors**2, axis=1))


def test_no_predictor_sees_the_cell_that_it_is_tried_on():
    errors = tried(np.random.default_rng(0).normal(size=(600, 12)))
    assert errors.min() > 0.97 * errors[0]


def test_a_curve_is_found_among_idle_columns_although_it_has_no_slope():
    values = np.random.default_rng(0).uniform(-2, 2, size=(200, 8))
    values[:, -1] = np.cos(1.5 * values[:, 0])
    errors = tried(values)
    assert errors[-1] < 0.4 * errors[:-2].min() and errors[-2] < 0.6 * errors[:-2].min()


def votes(inputs, outputs, known, queries, left_out, rng):
    task = extra_trees.Task(inputs.shape[1], np.arange(known), queries, left_out)
    return next(extra_trees.votes(np.column_stack([inputs, outputs]), [task], rng))


def test_trees_vote_as_well_as_scikit_learns_but_never_on_a_row_that_they_saw():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(400, 4))
    truth = 2.0 * (inputs[:, 0] > 0.3) * (inputs[:, 1] < 0) + inputs[:, 2]
    found = votes(inputs, truth, 200, np.arange(200, 400), np.full(200, -1), rng)
    peer = (
        ExtraTreesRegressor(len(found), random_state=0).fit(inputs[:200], truth[:200]).predict(inputs[200:])
    )
    assert np.std(found.mean(axis=0) - truth[200:]) < 1.15 * np.std(peer - truth[200:])
    found = votes(inputs, truth, 400, np.arange(50), np.arange(50), rng)
    assert_array_equal(np.isnan(found).mean(axis=0), 0.5)
    assert not (found == np.float32(truth[:50])).any()


def test_intervals_are_set_for_as_many_gaps_as_a_row_has():
    rng = np.random.default_rng(0)
    row_gaps = rng.integers(1, 5, 4000)
    scores = row_gaps * rng.normal(size=4000) ** 2
    few, many, beyond = imputation._stretches(scores, row_gaps, np.array([1, 4, 40]))
    covered = [np.mean(scores[row_gaps == count] < 1.645**2 * own) for count, own in ((1, few), (4, many))]
    # One stretch for all would cover 99% and 80%.
    assert covered == pytest.approx([0.9, 0.9], abs=0.05) and beyond == many


@pytest.mark.bench
def test_a_real_table_is_filled_about_as_well_as_by_scikit_learn():
    truth = benchmark.standardised(load_wine().data)
    found = benchmark.ours(truth, seed=3)
    assert found.error < 1.1 * min(benchmark.baselines(truth, seed=3)) and 0.8 < found.coverage < 0.97


@pytest.mark.usefixtures("shortcuts")
def test_a_never_negative_column_gets_no_negative_fill_unless_it_has_few_values():
    truth = ngsi.simulate("GG+G", shape=(150, 12), size=1, noise=0.01)
    given, hidden = benchmark.hide(
        np.c_[truth[:, :6] - np.sort(truth[:, :6], axis=0)[3], truth[:, 6:]], seed=0
    )
    given[np.argsort(truth[:, 11])[:-10], 11] = np.nan
    given[np.argsort(truth[:, :6], axis=0)[:3], range(6)] = np.nan
    found = ngsi.fit(given, "GG+G", sizes=1, types="continuous")
    filled = found.impute()
    assert found.reconstruct()[:, :6][np.isnan(given[:, :6])].min() < 0 and filled[:, :6].min() == 0
    assert filled[:, 6:11][hidden[:, 6:11]].min() < 0
    assert filled[:, 11].min() < 0 < np.nanmin(given[:, 11])


def test_a_tree_that_is_left_without_rows_abstains():
    inputs, left_out = np.arange(6.0)[:, None], np.array([0, 1, 2, 3, -1, -1])
    for seed in range(30):
        found = votes(inputs, inputs[:, 0], 4, np.arange(6), left_out, np.random.default_rng(seed))
        assert 1 <= np.nanmean(found[:, 5]) <= 3


@pytest.mark.parametrize("batch_rows", [1, 100_000])
def test_trees_of_several_columns_each_predict_their_own_without_reading_it(monkeypatch, batch_rows):
    monkeypatch.setattr(extra_trees, "BATCH_ROWS", batch_rows)
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(400, 3))
    cells[:, 1] = np.sign(cells[:, 0] - 0.3)
    tasks = [
        extra_trees.Task(at, np.arange(100 + at, 400), np.arange(100 + at), np.full(100 + at, -1))
        for at in (1, 2)
    ]
    step, noise = (found.mean(axis=0) for found in extra_trees.votes(cells, tasks, rng))
    assert np.mean(np.sign(step) == cells[:101, 1]) > 0.95
    assert abs(np.corrcoef(noise, cells[:102, 2])[0, 1]) < 0.3
