"""The faults that people report against PCA, mixture and factor tools, end to end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import ngsi

pytestmark = pytest.mark.filterwarnings("error")
SHAPE = (100, 40)


def with_cells(data, value, share, rng):
    return np.where(rng.random(data.shape) < share, value, data)


def with_dead_lines(data, rng):
    data = data.copy()
    data[:, 3], data[:, 4], data[5] = 1e9, np.nan, np.nan
    return data


DISGUISES = {
    "huge": lambda data, rng: data * 1e200,
    "tiny": lambda data, rng: data * 1e-200,
    "mixed units": lambda data, rng: (data + rng.normal(0, 1e6, 40)) * 10.0 ** rng.uniform(-100, 100, 40),
    "half precision": lambda data, rng: (data + 300).astype(np.float16),
    "half missing": lambda data, rng: with_cells(data, np.nan, 0.5, rng),
    "cell outliers": lambda data, rng: with_cells(data, rng.normal(0, 500, SHAPE), 0.005, rng),
    "dead lines": with_dead_lines,
    "copied rows": lambda data, rng: np.vstack([data, data]),
}


@pytest.mark.bench_but("MG+G-row_clusters-mixed units", "GG+G-rank-copied rows", "GG+G-rank-half precision")
@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize(("structure", "size_name"), [("GG+G", "rank"), ("MG+G", "row_clusters")])
def test_a_disguise_does_not_change_what_is_found(disguise, structure, size_name):
    data = ngsi.simulate(structure, shape=SHAPE, size=4, noise=0.5)
    found = ngsi.discover(DISGUISES[disguise](data, np.random.default_rng(1)), depth=1)
    assert (str(found.structure), found.sizes[size_name]) == (structure, 4)


@pytest.mark.bench_but("GG+G-shape4-0.05", "G-shape5-1")
@pytest.mark.parametrize(
    ("structure", "shape", "noise"),
    [
        ("GG+G", SHAPE, 0),
        ("MG+G", SHAPE, 0),
        ("GG+G", (8, 400), 0.3),
        ("MG+G", (150, 2), 0.01),
        ("GG+G", (150, 5), 0.05),
        ("G", (4, 2), 1),
    ],
)
def test_extreme_shapes_and_noise_free_data_get_finite_scores(structure, shape, noise):
    found = ngsi.discover(ngsi.simulate(structure, shape=shape, size=3, noise=noise), depth=1)
    assert str(found.structure) == structure
    assert np.isfinite(found.candidates.score[found.candidates.picked]).all()
    assert np.isfinite(found.reconstruct()).all()


@pytest.mark.bench
@pytest.mark.parametrize(
    "observe",
    [
        lambda data, rng: data > 0,
        lambda data, rng: np.clip(np.rint(data + 3), 1, 5).astype(int),
        lambda data, rng: rng.poisson(np.exp(data / 2 + 1)),
    ],
    ids=["binary", "ratings", "counts"],
)
def test_clusters_show_through_discrete_data(observe):
    data, parts = ngsi.simulate("MG+G", shape=SHAPE, size=3, noise=0.3, return_components=True)
    found = ngsi.discover(observe(data, np.random.default_rng(0)), depth=1)
    assert adjusted_rand_score(found.row_clusters, parts["row_clusters"]) > 0.9


def test_a_sentinel_is_filled_in_and_a_cell_outlier_is_kept():
    data = ngsi.simulate("GG+G", shape=SHAPE, size=2, noise=0.01)
    coded = data.copy()
    coded[3, 3], coded[8, 1] = -999, 5000
    found = ngsi.fit(coded, "GG+G", missing=-999)
    filled = found.impute()
    assert filled[3, 3] == pytest.approx(data[3, 3], abs=0.4) and found.to_dict()["missing"] == 1
    assert_array_equal(filled[coded != -999], coded[coded != -999])
    assert found.reconstruct()[8, 1] == pytest.approx(data[8, 1], abs=0.4)


def test_a_log_reveals_the_structure_of_skewed_data():
    data = ngsi.simulate("GG+G", shape=SHAPE, size=2, noise=0.2)
    found, plain = ngsi.discover(np.exp(2 * data), log=True, depth=1), ngsi.discover(data, depth=1)
    assert (str(found.structure), found.sizes) == ("GG+G", plain.sizes)
    low, high = np.exp(2 * data.min(axis=0)), np.exp(2 * data.max(axis=0))
    least, most = found._record.prepared.reach.T
    assert ((low / 2 <= least) & (least < low) & (high < most) & (most <= high + (high - low) / 2)).all()
    expected = np.exp(2 * plain.reconstruct()).clip(least, most)
    assert_allclose(found.reconstruct(), expected, rtol=1e-4)
