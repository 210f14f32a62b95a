import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngsi
from ngsi.matrix.prepare.steps import prepare

# An old matplotlib calls names that a new pyparsing has deprecated.
pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:matplotlib")


def clusters(shape=(200, 30)):
    return ngsi.simulate("MG+G", shape=shape, size=3, noise=0.5, seed=1)


def with_gaps(data, share):
    return np.where(np.random.default_rng(5).random(data.shape) < share, np.nan, data)


ADDITIONS = {
    "copy": (lambda x: np.c_[x, x[:, 2]], [-1]),
    "unit": (lambda x: np.c_[x, 32 - 1.8 * x[:, 0]], [-1]),
    "total": (lambda x: np.c_[x, x.sum(axis=1)], [-1]),
    "total first": (lambda x: np.c_[x.sum(axis=1), x], [0]),
    "several": (lambda x: np.c_[x, x.sum(axis=1), x.mean(axis=1)], [-2, -1]),
}


@pytest.mark.parametrize("addition", ADDITIONS)
@pytest.mark.parametrize(("shape", "gaps"), [((200, 30), 0), ((200, 30), 0.05), ((20, 700), 0), ((60, 6), 0)])
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_derived_columns_are_left_out_and_put_back(addition, shape, gaps, precision):
    add, places = ADDITIONS[addition]
    data = with_gaps(add(clusters(shape)), gaps).astype(precision)
    prepared = prepare(data)
    assert_array_equal(prepared.derived.columns, np.arange(data.shape[1])[places])
    assert any("derived column" in note for note in prepared.notes)
    whole = ~np.isnan(data).any(axis=1)
    assert_allclose(prepared.restore(prepared.values)[whole], data[whole], atol=1e-3)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_subtotals_and_differences_are_found_in_any_unit(unit):
    x = clusters()
    data = np.c_[x, x[:, :5].sum(axis=1), x[:, 3] - x[:, 9], x @ np.arange(30)] * unit
    assert prepare(data[:, :32]).derived.columns.tolist() == [30, 31]
    assert prepare(data[:, [*range(30), 32]]).derived.columns.tolist() == [30]


@pytest.mark.bench_but("MG+G-shape13-3", "GG+G-shape10-3", "GG+G-shape6-10")
@pytest.mark.parametrize(
    ("structure", "shape", "size"),
    [
        *((s, (200, 200), 10) for s in ("GG+G", "MG+G", "GM'+G", "BG+G", "GB'+G", "M(GM'+G)+G")),
        *((s, (100, 12), 10) for s in ("GG+G", "MG+G", "BG+G")),
        *((s, (150, 5), size) for s in ("GG+G", "MG+G") for size in (2, 3, 4)),
        ("GG+G", (60, 3), 1),
        ("GB'+G", (60, 30), 10),
    ],
)
def test_noise_free_structure_is_not_taken_for_derived_columns(structure, shape, size):
    assert not len(prepare(ngsi.simulate(structure, shape=shape, size=size, noise=0)).derived.columns)


def test_a_near_copy_a_shared_sentinel_and_matching_votes_stay():
    data = clusters((60, 8))
    near, coded, votes = np.c_[data, data[:, 0].round(1)], data.copy(), np.sign(np.c_[data, data[:, 0]])
    coded[:5, :2] = -9999999
    assert [len(prepare(table).derived.columns) for table in (near, coded, votes)] == [0, 0, 0]


@pytest.mark.bench
@pytest.mark.usefixtures("shortcuts")
def test_every_output_holds_the_derived_columns(tmp_path):
    x = clusters()
    truth = np.c_[x, x.sum(axis=1), 1.8 * x[:, 0] + 32]
    data = truth.copy()
    data[1, 30] = data[2, 7] = data[3, 0] = data[4, [0, 1, 30, 31]] = np.nan
    model = ngsi.StructureModel(depth=1).fit(data)
    assert (model.structure_, model.sizes_["row_clusters"]) == ("MG+G", 3)
    model.result_.save(tmp_path / "model.ngsi")
    found = ngsi.load(tmp_path / "model.ngsi")
    filled, spread = found.impute(return_std=True)
    decoded = model.inverse_transform(model.transform(data))
    offsets = found.components["column_noise"][["offset"]].T
    for table in map(
        np.asarray, (found.reconstruct(), filled, decoded, offsets, found.components["cluster_centres"])
    ):
        assert_allclose(table[:, 30:], np.c_[table[:, :30].sum(axis=1), 1.8 * table[:, 0] + 32], atol=1e-9)
    assert_allclose(filled[:4], truth[:4])
    assert spread[4, 31] == pytest.approx(1.8 * spread[4, 0]) and not spread[:4].any()
    found.report(tmp_path / "report.html")
    assert "derived column" in (tmp_path / "report.html").read_text()


@pytest.mark.usefixtures("shortcuts")
def test_a_copy_shares_its_originals_loadings_and_cluster(tmp_path):
    x = ngsi.simulate("GM'+G", shape=(60, 20), size=3, noise=0.1)
    data = np.c_[x, 2 * x[:, 4]]
    loadings = ngsi.fit(data, "GG+G").components["column_factors"]
    assert_allclose(loadings.iloc[20], 2 * loadings.iloc[4])
    found = ngsi.fit(data, "GM'+G")
    assert found.column_clusters[20] == found.column_clusters[4] >= 0
    found.report(tmp_path / "report.html")


@pytest.mark.usefixtures("shortcuts")
def test_a_total_that_skips_gaps_does_not_fill_them_with_zero():
    x = clusters() + 50
    x[:10, 3] = np.nan
    assert_allclose(ngsi.fit(np.c_[x, np.nansum(x, axis=1)], "MG+G").impute()[:10, 3], 50, atol=5)


def test_a_column_beside_its_logarithm_is_named():
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(60, 3)), columns=list("abc"))
    frame["size"] = np.log10(frame["b"]).round(3)
    assert "'b' twice, also as the logarithm 'size'" in " ".join(ngsi.fit(frame, "G").notes)
    assert "twice" not in " ".join(ngsi.fit(frame, "G", drop="b").notes)
