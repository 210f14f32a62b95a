"""Profiles, odd rows and cells, drawn rows, and their export."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ngsi
from benchmarks import everyday
from benchmarks.answers import forest_auc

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
    assert list(profile) == ["size", "stability", *"abcde", "region", "region share", "opened"]
    assert profile["size"].tolist() == [90, 60]
    assert profile["region"].tolist() == ["north", "south"] and profile["opened"].dt.year.tolist() == [
        2001,
        2020,
    ]
    tame = frame[list("abcde")].mask(lambda cells: cells > 1e5)
    np.testing.assert_allclose(profile[list("abcde")], tame.groupby(found.row_clusters).mean())


def test_a_cell_outlier_comes_first(shops):
    _, found = shops
    row, column, value, expected, _ = found.odd_cells(1).iloc[0]
    assert (row, column, value) == ("shop 3", "b", 1e6) and abs(expected) < 1
    assert found.odd_rows().index[0] == "shop 3" and found.odd_rows().is_monotonic_decreasing
    assert len(found.odd_cells(10**6)) == 150 * 5 - 1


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
    frame = everyday.draw(getattr(everyday, kind), 0).frame.iloc[:250, :16]
    found = ngsi.fit(frame, structure)
    drawn = found.sample(250)
    assert list(drawn) == list(frame) and (drawn.dtypes == frame.dtypes).all()
    assert forest_auc(frame, drawn) < 0.62
    for name in found.types.index[found.types.isin(["binary", "ordinal", "category"])]:
        assert set(drawn[name]) <= set(frame[name])


@pytest.mark.bench_but("MG+G")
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


@pytest.mark.bench_but("co_clusters", "total", "features")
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
