import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file
from scipy import sparse

import ngsi
from ngsi.store.file import VERSION

FIXTURE = Path(__file__).parent / "version1.ngsi"


def example_table():
    """The data inside the fixture: three groups of rows, with every kind of awkwardness."""
    group = np.arange(30) % 3
    cell = np.arange(240).reshape(30, 8)
    values = 10 + 3 * np.cos(np.outer(group + 1, np.arange(1, 9))) + 0.3 * np.sin(cell**2.0)
    frame = pd.DataFrame(values, pd.date_range("2020-01-01", periods=30, name="day"), list("abcdefgh"))
    frame["constant"] = 2.0
    frame.iloc[4, 1], frame.iloc[7], frame.iloc[9, 2], frame.iloc[12, 3] = np.nan, np.nan, -999, 1e4
    frame["site"] = pd.Categorical(["Łódź", "Oslo"] * 15)
    return frame


@pytest.mark.bench
def test_the_version_1_file_still_opens():
    """Never rewrite the fixture: it stands for the files that users have saved."""
    old, table = ngsi.load(FIXTURE), example_table()
    assert (str(old.structure), old.sizes["row_clusters"], old.complete) == ("MG+G", 3, True)
    labels = old.row_clusters
    assert labels[7] == -1 and len(set(labels[:3])) == 3
    assert_array_equal(np.delete(labels, 7), np.delete(np.tile(labels[:3], 10), 7))
    filled, spread = old.impute(return_std=True)
    assert list(filled.index) == list(table.index) and list(filled.site) == list(table.site)
    assert_allclose([filled.iloc[4, 1], filled.iloc[9, 2]], 10 + 3 * np.cos([4, 3]), atol=0.3)
    assert filled.iloc[12, 3] == 1e4 and 0.1 < spread.iloc[4, 1] < 0.5
    assert old.candidates.picked.sum() == 1 and old.stability.share[0] == 1
    assert old.components["cluster_centres"].shape == (3, 9)


@pytest.mark.bench_but("brief-CG+G")
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize("structure", ["G", "(MG+G)G+G", "CG+G", "GB'+G"])
def test_everything_is_restored(structure, tmp_path):
    saved = ngsi.fit(example_table(), structure, missing=-999, log=True)
    saved.save(tmp_path / "model.ngsi")
    loaded = ngsi.load(tmp_path / "model.ngsi")
    assert loaded.to_dict() == saved.to_dict() and loaded._record.options == saved._record.options
    assert_array_equal(loaded._record.prepared.values, saved._record.prepared.values)

    def frames(result):
        return [
            result.candidates,
            result.reconstruct(),
            *result.impute(return_std=True),
            *result.components.values(),
        ]

    for before, after in zip(frames(saved), frames(loaded), strict=True):
        pd.testing.assert_frame_equal(before, after)


@pytest.mark.bench
def test_a_loaded_sparse_result_can_still_fit_clusters(tmp_path):
    data = sparse.csr_array(ngsi.simulate("MG+G", shape=(60, 20), size=3, noise=0.05).clip(0))
    saved = ngsi.fit(data, "GG+G")
    saved.save(tmp_path / "before.ngsi")
    labels = saved.clusters("rows", k=3)
    saved.save(tmp_path / "after.ngsi")
    for name in ("before.ngsi", "after.ngsi"):
        assert_array_equal(ngsi.load(tmp_path / name).clusters("rows", k=3), labels)


@pytest.mark.parametrize(
    "damage",
    [
        lambda good: b"",
        lambda good: good[: len(good) // 2],
        lambda good: good[:-5] + b"wrong",
        lambda good: good.replace(np.float64(1e4).tobytes(), np.float64(2e4).tobytes()),
        lambda good: good.replace(b"fit.offsets", b"fit.offsetz"),
        lambda good: b"a,b\n1,2\n3,4\n",
        lambda good: pickle.dumps({"structure": "G"}),
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    (tmp_path / "bad.ngsi").write_bytes(damage(FIXTURE.read_bytes()))
    with pytest.raises(ngsi.InputError, match=r"bad\.ngsi is damaged"):
        ngsi.load(tmp_path / "bad.ngsi")


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"format": "ngsi-result", "version": str(VERSION + 1)}, "saved by a newer ngsi"),
        (None, "not a saved"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(metadata, message, tmp_path):
    save_file(load_file(FIXTURE), tmp_path / "other.ngsi", metadata)
    with pytest.raises(ngsi.InputError, match=message):
        ngsi.load(tmp_path / "other.ngsi")


def test_missing_places_are_named(tmp_path):
    with pytest.raises(ngsi.InputError, match="no such file"):
        ngsi.load(tmp_path / "absent.ngsi")
    with pytest.raises(ngsi.InputError, match="does not exist"):
        ngsi.load(FIXTURE).save(tmp_path / "absent" / "model.ngsi")


def test_a_result_that_was_cut_short_still_says_so(tmp_path):
    ngsi.discover(example_table(), time_limit=0).save(tmp_path / "model.ngsi")
    assert not ngsi.load(tmp_path / "model.ngsi").complete


def test_the_scales_of_rows_are_restored(tmp_path):
    scales = np.sqrt(3 / np.random.default_rng(0).chisquare(3, (300, 1)))
    saved = ngsi.fit(scales * ngsi.simulate("GG+G", shape=(300, 12), size=2, noise=0.3), "GG+G")
    assert saved._record.prepared.row_scale is not None
    saved.save(tmp_path / "model.ngsi")
    loaded = ngsi.load(tmp_path / "model.ngsi")
    assert_allclose(loaded._record.prepared.values, saved._record.prepared.values)
    assert_allclose(loaded.reconstruct(), saved.reconstruct())
