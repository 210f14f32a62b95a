"""Odd rows and cells, of a result and of its model."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import ngsi
from benchmarks import everyday
from benchmarks.answers import contaminated
from ngsi.matrix.generative.reference import Reference
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.priors.student_mixture import StudentMixture


def in_order(surprises):
    return surprises.sort_index().to_numpy()


def test_each_cell_given_the_rest_is_that_of_dense_algebra():
    rng = np.random.default_rng(0)
    centre, loadings, noise = rng.normal(size=5), rng.normal(size=(5, 2)), rng.uniform(0.2, 1, 5)
    prior = StudentMixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None], np.inf, np.ones((1, 1)))
    model = RowModel.of(prior, loadings, centre, noise)
    reference = Reference(model, np.ones(5), np.array([True]), 0.0, np.zeros(3), np.ones(3))
    row, design = centre + 0.5 * rng.normal(size=5), np.zeros((1, 0))
    row[1], covariance = np.nan, loadings @ loadings.T + np.diag(noise)
    (mean,), (std,) = reference.from_the_rest(row[None], design)
    for column in range(5):
        rest = [other for other in (0, 2, 3, 4) if other != column]
        weights = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, column])
        assert mean[column] == pytest.approx(centre[column] + weights @ (row - centre)[rest])
        assert std[column] ** 2 == pytest.approx(
            covariance[column, column] - weights @ covariance[rest, column]
        )
    centred, known = np.delete(row - centre, 1), np.delete(np.delete(covariance, 1, 0), 1, 1)
    distances = reference.distances(row[None], design, np.zeros(1, int), np.ones(1))[:, 0]
    assert 4 * distances == pytest.approx(
        [centred @ np.linalg.solve(known + blur * np.eye(4), centred) for blur in (0, 1)]
    )


@pytest.mark.parametrize("kind", ["mixed", "multivariate_t", "count_factors"])
def test_a_model_judges_the_training_rows_as_its_result_does_and_each_alone(kind, tmp_path):
    frame = everyday.draw(getattr(everyday, kind), 0).frame.iloc[:120, :8].copy()
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    found = ngsi.fit(frame, "GG+G", sizes=2)
    found.model.save(tmp_path / "model.ngsi")
    model, own = ngsi.load(tmp_path / "model.ngsi"), found.odd_rows()
    np.testing.assert_allclose(in_order(model.odd_rows(frame)), in_order(own), rtol=1e-6)
    some = frame.iloc[[7, 3]]
    pd.testing.assert_series_equal(model.odd_rows(some), own[own.index.isin(some.index)], rtol=1e-6)


def test_they_agree_on_cell_outliers_empty_rows_and_sparse_tables():
    values = ngsi.simulate("GG+G", shape=(100, 20), size=2)
    stored = sparse.csr_array(np.where(np.abs(values) > 1.5, values, 0))
    values[3, 1], values[5] = 1e9, np.nan
    for data in (stored, values):
        found = ngsi.fit(data, "GG+G", sizes=2)
        np.testing.assert_allclose(in_order(found.model.odd_rows(data)), in_order(found.odd_rows()), 1e-6)
    assert found.model.odd_rows(values).index[[0, -1]].tolist() == [3, 5]


@pytest.mark.parametrize("width", [8, 60])
def test_new_rows_are_calibrated_with_gaps_or_without(width):
    values = ngsi.simulate("GG+G", shape=(1300, width), size=2)
    model, new = ngsi.fit(values[:300], "GG+G").model, values[300:]
    gappy = np.where(np.random.default_rng(0).random(new.shape) < 0.3, np.nan, new)
    for rows in (new, gappy):
        assert 0.02 < (model.odd_rows(rows) > -np.log(0.05)).mean() < 0.1


def test_an_absent_covariate_makes_no_row_odd():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=300)
    values = ngsi.simulate("GG+G", shape=(300, 6), size=1) + 3 * np.outer(dose, [1, -1, 1, 0, 0, 2])
    frame = pd.DataFrame(values, columns=list("abcdef")).assign(dose=dose)
    model = ngsi.fit(frame, "GG+G", covariates="dose").model
    assert model.odd_rows(frame.assign(dose=-dose)).median() > 10
    with pytest.warns(UserWarning, match="dose"):
        assert model.odd_rows(frame.drop(columns="dose")).quantile(0.9) < 4


def test_a_clump_is_found_though_it_made_its_columns_look_skewed():
    rng = np.random.default_rng(0)
    values = rng.uniform(0.02, 3.4, (120, 3))
    values[:20] = rng.normal([10, 20, 30], 1, (20, 3))
    found = ngsi.fit(values, "MG+G", sizes=2, types="positive")
    surprises = in_order(found.odd_rows())
    assert surprises[:20].min() > 2 * surprises[20:].max()


def test_a_third_of_the_rows_cannot_hide_as_a_factor():
    values = ngsi.simulate("GG+G", shape=(150, 5), size=1)
    values[:45] += 6 * np.array([1, -1, 1, -1, 1])
    surprises = in_order(ngsi.fit(values, "GG+G").odd_rows())
    assert surprises[:45].min() > max(surprises[45:].max(), np.log(150))


def test_a_far_handful_is_odd_beside_clusters_that_are_hardly_larger():
    rng = np.random.default_rng(0)
    values = np.repeat([0, 4, 8, 4], [22, 10, 9, 9])[:, None] + rng.normal(size=(50, 4))
    values[41:] += [12, -12, 12, -12]
    assert set(ngsi.fit(values, "MG+G", sizes=4).odd_rows().index[:9]) == set(range(41, 50))


def test_a_cell_outlier_does_not_pass_for_a_row_of_high_variance():
    rng = np.random.default_rng(0)
    values = ngsi.simulate("GG+G", shape=(300, 12), size=2) * np.sqrt(4 / rng.chisquare(4, (300, 1)))
    values[7, 3] = 1e7
    found = ngsi.fit(values, "GG+G")
    assert found._record.prepared.row_scale is not None
    first = found.odd_cells(1).iloc[0]
    assert (first.row, first.column) == (7, 3) and first.surprise > 1000 and found.odd_rows().index[0] == 7


def test_rows_in_many_tiny_clusters_are_not_all_odd():
    rng = np.random.default_rng(0)
    values = 5 * rng.normal(size=(10, 4)).repeat(3, axis=0) + rng.normal(size=(30, 4))
    assert ngsi.fit(values, "MG+G", sizes=10).odd_rows().median() < 2


@pytest.mark.parametrize("shape", [(4, 2), (5, 40), (12, 3)])
def test_a_tiny_table_has_finite_surprises(shape):
    found = ngsi.fit(np.random.default_rng(0).normal(size=shape), "G")
    assert np.isfinite(found.odd_rows()).all() and np.isfinite(found.odd_cells()["surprise"]).all()


@pytest.mark.parametrize(("seed", "structure"), [(0, "GG+G"), (0, "(MG+G)G+G"), (2, "(MG+G)G+G")])
def test_rows_that_mask_each_other_are_found(seed, structure):
    values, planted = contaminated("clump", np.random.default_rng(seed))
    rows = np.flatnonzero(planted[:, 0])
    assert set(ngsi.fit(values, structure).odd_rows().index[: len(rows)]) == set(rows)


def test_a_cell_that_is_odd_only_given_its_row_is_found_with_its_true_value():
    rng = np.random.default_rng(0)
    clean = np.exp(0.5 * (rng.normal(size=(300, 1)) + 0.15 * rng.normal(size=(300, 6))))
    data, row = clean.copy(), np.argsort(clean[:, 2])[40]
    data[row, 2] = np.quantile(clean[:, 2], 0.8)
    first, second = ngsi.fit(data, "GG+G").odd_cells(2).itertuples()
    assert (first.row, first.column) == (row, 2) and second.row != row
    assert first.expected == pytest.approx(clean[row, 2], rel=0.25)


def test_a_spike_in_a_series_is_odd_though_its_value_is_usual():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(200, 30)).cumsum(axis=0)
    data[100, 7] += 9
    assert tuple(ngsi.fit(data, "CG+G").odd_cells(1).iloc[0, :2]) == (100, 7)


def test_surprises_are_calibrated_on_clean_rows():
    found = ngsi.fit(ngsi.simulate("GG+G", shape=(600, 12), size=2), "GG+G")
    assert stats.kstest(np.exp(-found.odd_rows()), "uniform").statistic < 0.06
    assert stats.kstest(np.exp(-found.odd_cells(7200)["surprise"]), "uniform").statistic < 0.06


def test_an_odd_word_is_given_as_a_word():
    kind = np.arange(240) % 3
    rng, words = np.random.default_rng(0), np.array(["Red", "Green", "Blue"])
    frame = pd.DataFrame(rng.normal(size=(240, 6)) + 5 * np.eye(3)[kind].repeat(2, axis=1)).assign(
        colour=words[kind]
    )
    frame.loc[0, "colour"] = "Blue"
    cells = ngsi.fit(frame, "MG+G", sizes=3, categories=True).odd_cells(10)
    assert cells[cells["column"] == "colour"].iloc[:, :4].to_numpy().tolist() == [
        [0, "colour", "Blue", "Red"]
    ]


def test_a_cell_that_tips_its_row_into_another_cluster_is_blamed_itself():
    table = ngsi.simulate("MG+G", shape=(150, 8), size=3, noise=0.2)
    table[40, 2] += 4
    cells = ngsi.fit(table, "MG+G", sizes=3).odd_cells(3)
    assert cells.loc[cells["row"] == 40, "column"].tolist() == [2]
