"""Profiles, odd rows and cells, drawn rows, and their export."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ngsi
from benchmarks import everyday
from benchmarks.answers import contaminated, forest_auc
from ngsi.matrix.explain.cloud import Cloud

RELEASED = sorted((Path(__file__).parents[1] / "released" / "version1").glob("*.ngsi"))


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1], [90, 60])
    frame = pd.DataFrame(
        rng.normal(size=(150, 5)) + 6 * kind[:, None], [f"shop {i}" for i in range(150)], list("abcde")
    )
    frame["region"], frame["opened"] = (
        np.array(["north", "south"])[kind],
        pd.to_datetime(np.array(["2001", "2020"])[kind]),
    )
    frame.iloc[3, 1], frame.iloc[4, 2] = 1e6, np.nan
    return frame, ngsi.fit(frame, "MG+G", sizes=2)


def test_a_profile_has_sizes_means_and_the_set_aside_columns(shops):
    frame, found = shops
    profile = found.profile()
    assert list(profile) == ["size", *frame] and profile["size"].tolist() == [90, 60]
    assert profile["region"].tolist() == ["north", "south"] and profile["opened"].dt.year.tolist() == [
        2001,
        2020,
    ]
    tame = frame[list("abcde")].mask(lambda cells: cells > 1e5)
    np.testing.assert_allclose(profile[list("abcde")], tame.groupby(found.row_clusters).mean())


def test_a_wild_cell_comes_first(shops):
    _, found = shops
    row, column, value, expected, _ = found.odd_cells(1).iloc[0]
    assert (row, column, value) == ("shop 3", "b", 1e6) and abs(expected) < 1
    assert found.odd_rows().index[0] == "shop 3" and found.odd_rows().is_monotonic_decreasing
    assert len(found.odd_cells(10**6)) == 150 * 5 - 1


def test_each_cell_given_the_rest_is_that_of_dense_algebra():
    rng = np.random.default_rng(0)
    cloud, row = (
        Cloud(rng.normal(size=5), rng.normal(size=(5, 2)), rng.uniform(0.2, 1, 5)),
        rng.normal(size=5),
    )
    row[1], covariance = np.nan, cloud.loadings @ cloud.loadings.T + np.diag(cloud.noise)
    (mean,), (std,), (distance,) = cloud.predict(row[None])
    for column in range(5):
        rest = [other for other in (0, 2, 3, 4) if other != column]
        weights = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, column])
        assert mean[column] == pytest.approx(cloud.mean[column] + weights @ (row - cloud.mean)[rest])
        assert std[column] ** 2 == pytest.approx(
            covariance[column, column] - weights @ covariance[rest, column]
        )
    centred = np.delete(row - cloud.mean, 1)
    assert distance == pytest.approx(
        centred @ np.linalg.solve(np.delete(np.delete(covariance, 1, 0), 1, 1), centred)
    )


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


@pytest.mark.bench
@pytest.mark.parametrize(
    ("kind", "structure"),
    [
        *((kind, "GG+G") for kind in ("mixed", "floored", "multivariate_t")),
        ("count_clusters", "MG+G"),
        ("words", "MG+G"),
    ],
)
def test_a_forest_cannot_tell_drawn_rows_from_real_ones(kind, structure):
    frame = everyday.draw(getattr(everyday, kind), 0).frame.iloc[:250, :12]
    found = ngsi.fit(frame, structure)
    drawn = found.sample(250)
    assert list(drawn) == list(frame) and (drawn.dtypes == frame.dtypes).all()
    assert forest_auc(frame, drawn) < 0.62
    for name in found.types.index[found.types.isin(["binary", "ordinal", "category"])]:
        assert set(drawn[name]) <= set(frame[name])


@pytest.mark.bench_but("MG+G", "CG+G", "GM'+G", "G")
@pytest.mark.parametrize("structure", ["MG+G", "BG+G", "s(G)G+G", "CG+G", "(CG+G)G+G", "HG+G", "GM'+G", "G"])
def test_drawn_rows_are_new_and_have_the_structure(structure):
    data = ngsi.simulate(structure, shape=(200, 30), size=3, noise=0.3)
    drawn = ngsi.fit(data, structure).sample(200, seed=1)
    assert ngsi.discover(drawn, depth=2, order="rows").name == ngsi.fit(data, structure).name
    assert np.abs(drawn[:, None] - data).mean(axis=2).min() > 0.2


def test_drawn_shares_keep_their_total_and_a_seed_repeats():
    found = ngsi.fit(100 * np.random.default_rng(0).dirichlet(np.arange(1, 7), 100), "G")
    drawn = found.sample(50, seed=3)
    np.testing.assert_allclose(drawn.sum(axis=1), 100)
    assert (
        drawn.min() >= 0 and (drawn == found.sample(50, seed=3)).all() and (drawn != found.sample(50)).any()
    )
    with pytest.raises(ngsi.InputError, match="whole number"):
        found.sample(-1)


def test_drawn_rows_come_in_the_library_of_the_input():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(dict(zip("abc", np.random.default_rng(0).normal(size=(3, 40)), strict=True)))
    drawn = ngsi.fit(frame, "G").sample(7)
    assert isinstance(drawn, polars.DataFrame) and drawn.shape == (7, 3)


def test_a_loaded_result_gives_the_same_answers(shops, tmp_path):
    found = shops[1]
    found.save(tmp_path / "shops.ngsi")
    loaded = ngsi.load(tmp_path / "shops.ngsi")
    for ask in (ngsi.Result.profile, ngsi.Result.odd_cells, ngsi.Result.loadings, lambda own: own.sample(5)):
        pd.testing.assert_frame_equal(ask(loaded), ask(found))


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_file_answers_too(path):
    found = ngsi.load(path)
    rows = found.to_dict()["shape"][0]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert found.profile()["size"].sum() == (found.clusters() >= 0).sum()
        assert found.loadings().abs().max(axis=None) > 0
    assert len(found.odd_rows()) == rows and found.odd_cells(5)["surprise"].gt(1).sum() == 5
    assert found.sample(9).shape[0] == 9


def test_export_writes_the_answers_and_names_what_another_model_left(shops, tmp_path):
    frame, found = shops
    found.export(tmp_path)
    names = {path.stem for path in tmp_path.iterdir()}
    assert {"profile", "loadings", "size_scores", "odd_rows", "odd_cells"} <= names
    assert pd.read_csv(tmp_path / "odd_cells.csv").loc[0, "row"] == "shop 3"
    (tmp_path / "mine.csv").write_text("keep")
    with pytest.warns(UserWarning, match="profile.csv.*row_clusters.csv") as caught:
        ngsi.fit(frame, "GG+G").export(tmp_path)
    assert "mine.csv" not in str(caught[0].message) and "loadings.csv" not in str(caught[0].message)
    assert (tmp_path / "mine.csv").read_text() == "keep"
