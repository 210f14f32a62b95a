"""The fitted model: its answers agree with each other and with the result, and it holds no rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import ngsi


def customers(n, seed):
    rng = np.random.default_rng(seed)
    segment = rng.integers(3, size=n)
    taste = rng.normal(size=n)
    return pd.DataFrame(
        {
            "name": [f"customer-{seed}-{at}" for at in range(n)],
            "age": (np.array([25, 45, 68])[segment] + rng.normal(0, 4, n)).round(1),
            "income": np.exp(np.array([9.5, 11, 10.2])[segment] + 0.2 * taste + rng.normal(0, 0.1, n)),
            "basket": np.array([20, 60, 30])[segment] + 4 * taste + rng.normal(0, 2, n),
            "visits": rng.poisson(np.array([1, 3, 12])[segment]),
            "region": np.where(rng.random(n) < 0.85, np.array(["north", "south", "west"])[segment], "north"),
            "member": rng.random(n) < np.array([0.1, 0.5, 0.9])[segment],
        },
        index=pd.Index([f"id-{seed}-{at}" for at in range(n)], name="id"),
    ), segment


@pytest.fixture(scope="module")
def old():
    return customers(400, 0)[0]


@pytest.fixture(scope="module")
def found(old):
    return ngsi.fit(old, "MG+G", sizes=3, categories=["region", "member"])


@pytest.fixture(scope="module")
def new():
    return customers(150, 1)


def test_the_training_rows_get_the_results_own_answers(found, old):
    assert isinstance(found.model, ngsi.Model)
    assert np.array_equal(found.model.clusters(old), found.row_clusters)
    pd.testing.assert_frame_equal(found.model.memberships(old), found.memberships(), atol=1e-9)
    pd.testing.assert_series_equal(found.model.types, found.types)


def test_new_rows_are_placed_in_any_column_order(found, new):
    rows, segment = new
    labels = found.model.clusters(rows.iloc[:, ::-1].assign(other=1.0))
    assert labels.index.equals(rows.index) and labels.name == "cluster"
    assert pd.crosstab(labels, segment).max(axis=1).sum() >= 148
    assert found.model.clusters(rows.iloc[3].to_dict()).item() == labels.iloc[3]


def test_what_is_absent_or_unseen_is_unknown_with_a_warning(found, new):
    rows = new[0].iloc[:20]
    with pytest.warns(UserWarning, match="'age'"):
        lacking = found.model.memberships(rows.drop(columns="age"))
    pd.testing.assert_frame_equal(lacking, found.model.memberships(rows.assign(age=np.nan)))
    with pytest.warns(UserWarning, match="'east'.*'region'"):
        unseen = found.model.score_samples(rows.assign(region="east"))
    pd.testing.assert_series_equal(unseen, found.model.score_samples(rows.assign(region=None)))


@pytest.mark.parametrize(
    ("column", "grid"),
    [
        ("age", np.linspace(-20, 140, 801)),
        ("income", np.geomspace(1e3, 1e6, 801)),
        ("visits", np.arange(120)),
        ("region", np.array(["north", "south", "west"])),
    ],
)
def test_a_columns_density_sums_to_one_about_its_prediction(found, new, column, grid):
    model, row = found.model, new[0].iloc[[0]]
    rest = model.score_samples(row.assign(**{column: None})).item()
    density = np.exp(
        model.score_samples(row.iloc[[0] * len(grid)].assign(**{column: grid})).to_numpy() - rest
    )
    mass = density * (np.gradient(grid) if grid.dtype == float else 1)
    assert mass.sum() == pytest.approx(1, abs=0.03)
    mean, std = (part[column].item() for part in model.predict(row, column, return_std=True))
    if column == "region":
        assert mean == grid[mass.argmax()]
    else:
        assert mass @ grid / mass.sum() == pytest.approx(mean, abs=0.05 * std)


def test_draws_given_a_value_have_the_predicted_mean_and_spread(found):
    drawn = found.sample(6000, given={"age": 56, "region": "north"})
    assert (drawn["age"] == 56).all() and (drawn["region"] == "north").all()
    names = ["income", "basket", "visits"]
    with pytest.warns(UserWarning, match="'member'"):
        mean, std = found.model.predict({"age": 56, "region": "north"}, names, return_std=True)
    assert np.allclose((drawn[names].mean() - mean.iloc[0]) / std.iloc[0], 0, atol=0.05)
    assert np.allclose(drawn[names].std() / std.iloc[0], 1, atol=0.08)


def test_a_fill_is_the_prediction_and_leaves_the_rest_alone(found, new):
    rows = new[0].iloc[:30]
    holed = rows.assign(
        basket=rows["basket"].mask(np.arange(30) < 10), region=rows["region"].mask(np.arange(30) > 24)
    )
    filled, std = found.model.impute(holed, return_std=True)
    pd.testing.assert_frame_equal(filled.iloc[10:25], rows.iloc[10:25])
    assert np.allclose(filled["basket"][:10], found.model.predict(rows[:10], "basket")["basket"])
    assert filled["region"].isin(["north", "south", "west"]).all()
    assert (std["basket"][:10] > 0).all() and (std["basket"][10:] == 0).all()


def test_a_saved_model_answers_alike_and_holds_no_row(found, old, new, tmp_path):
    found.model.save(path := tmp_path / "model.ngsi")
    loaded, content = ngsi.load(path), path.read_bytes()
    pd.testing.assert_series_equal(loaded.score_samples(new[0]), found.model.score_samples(new[0]))
    pd.testing.assert_frame_equal(loaded.sample(20), found.sample(20))
    assert b"customer-" not in content and b"id-0-" not in content
    assert not any(value.tobytes() in content for value in old["income"].to_numpy())


@pytest.mark.bench
def test_the_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for count in (500, 20_000):
        ngsi.fit(ngsi.simulate("GG+G", shape=(count, 8), size=2), "GG+G", sizes=2).model.save(tmp_path / "m")
        sizes.append((tmp_path / "m").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def test_a_saved_result_has_the_same_model(found, new, tmp_path):
    found.save(tmp_path / "result.ngsi")
    loaded = ngsi.load(tmp_path / "result.ngsi").model
    pd.testing.assert_frame_equal(loaded.memberships(new[0]), found.model.memberships(new[0]))


@pytest.mark.bench_but("s(G)", "MG+G", "M(GM'+G)+G")
@pytest.mark.parametrize(
    "text",
    [
        "G",
        "s(G)",
        "GG+G",
        "MG+G",
        "BG+G",
        "GM'+G",
        "(MG+G)G+G",
        "M(GM'+G)+G",
        "CG+G",
        "GC'+G",
        "(CG+G)G+G",
        "HG+G",
    ],
)
def test_every_structure_has_a_model(text, tmp_path):
    values = ngsi.simulate(text, shape=(90, 20), size=3, noise=0.3)
    found = ngsi.fit(values[:80], text)
    found.model.save(tmp_path / "m")
    model, rows = ngsi.load(tmp_path / "m"), values[80:]
    assert np.isfinite(model.score_samples(rows)).all()
    assert len(model.transform(rows)) == 10 and model.sample(7).shape == (7, 20)
    assert np.allclose(
        model.predict(rows, [4])[:, 0], model.impute(np.where(np.arange(20) == 4, np.nan, rows))[:, 4]
    )


def test_a_model_without_clusters_says_how_to_fit_some():
    values = ngsi.simulate("GG+G", shape=(60, 8), size=2)
    with pytest.raises(ngsi.InputError, match=r"MG\+G"):
        ngsi.fit(values, "GG+G").model.clusters(values)


def test_sparse_rows_are_read_as_dense_ones():
    counts = np.random.default_rng(0).poisson(
        np.exp(ngsi.simulate("GG+G", shape=(80, 15), size=2, noise=0.1) - 1)
    )
    model = ngsi.fit(sparse.csr_array(counts), "GG+G", sizes=2).model
    assert np.allclose(model.transform(sparse.csr_array(counts[:5])), model.transform(counts[:5]))


def test_the_reported_groups_of_iris_are_the_models_own():
    values = load_iris().data
    found = ngsi.discover(values, order="none")
    assert found.model.memberships(values).shape[1] == found.sizes["row_clusters"]
    assert np.array_equal(found.model.clusters(values), found.row_clusters)


def test_a_pickled_estimator_holds_no_rows():
    values = ngsi.simulate("GG+G", shape=(300, 8), size=2)
    fitted = ngsi.StructureModel("GG+G").fit(values)
    content = pickle.dumps(fitted)
    assert not any(value.tobytes() in content for value in values[:, 0])
    assert np.array_equal((copy := pickle.loads(content)).transform(values), fitted.transform(values))
    with pytest.raises(ngsi.InputError, match="training rows"):
        _ = copy.result_


def test_a_model_keeps_nothing_else_that_came_with_the_rows(old, tmp_path):
    old.to_csv(path := tmp_path / "private-folder.csv")
    frame = ngsi.read_table(path)
    frame["region"] = pd.Categorical(frame["region"], ["north", "south", "west", "filtered-out"])
    frame.attrs["owner"] = "someone"
    model = ngsi.fit(frame, "GG+G", sizes=1, categories="region").model
    assert not any(word in pickle.dumps(model) for word in (b"private-folder", b"filtered-out", b"someone"))
    with pytest.raises(ngsi.InputError):
        model.save(path)


def test_a_cluster_of_one_row_neither_holds_that_row_nor_draws_it():
    values = ngsi.simulate("MG+G", shape=(120, 30), size=3, noise=0.3)
    values[0] = np.random.default_rng(0).choice([-3.0, 3.0], 30)
    found = ngsi.fit(values, "MG+G", sizes=4, types="continuous")
    assert np.bincount(found.row_clusters)[3] == 1 and found.model.clusters(values[0]) == 3
    assert np.abs(found.model._decoded(np.eye(4)[3:]) - values[0]).mean() > 0.25
    assert np.abs(found.sample(2000) - values[0]).mean(axis=1).min() > 1.5
