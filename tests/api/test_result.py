import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import ngsi

SHAPE = (80, 24)


@pytest.fixture(scope="module")
def planted():
    return ngsi.simulate("MG+G", shape=SHAPE, size=3, noise=0.1, return_components=True)


@pytest.fixture(scope="module")
def untidy(planted):
    """Clusters in odd units, with gaps, text, a constant column, an empty column and an empty row."""
    values = np.where(np.random.default_rng(0).random(SHAPE) < 0.1, np.nan, planted[0] * 50 + 1000)
    frame = pd.DataFrame(values, [f"=r{i}" for i in range(80)], [f"c{i}" for i in range(24)])
    frame.insert(3, "constant", 7.0)
    frame.insert(5, "empty", np.nan)
    frame.iloc[10], frame.iloc[2, 3] = np.nan, np.nan
    frame.insert(1, "town", ["Ayr", "Ely"] * 40)
    return frame


@pytest.fixture(scope="module")
def found(untidy):
    return ngsi.discover(untidy, depth=1)


def test_the_public_names_resolve_and_load_lazily():
    assert all(callable(getattr(ngsi, name)) for name in ngsi.__all__)
    check = "import sys, ngsi; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_the_pick_and_its_candidates(found):
    assert (str(found.structure), found.sizes["row_clusters"], found.complete) == ("MG+G", 3, True)
    candidates = found.candidates
    assert list(candidates.structure[candidates.picked]) == ["MG+G"]
    assert candidates.score.dropna().is_monotonic_decreasing and "G" in set(candidates.structure)


def test_labels_cover_every_input_row(found, planted):
    labels = found.row_clusters
    assert labels[10] == -1 and found.column_clusters is None
    assert adjusted_rand_score(np.delete(planted[1]["row_clusters"], 10), np.delete(labels, 10)) == 1
    assert_array_equal(found.clusters("rows"), labels)
    assert_allclose(found.memberships("rows").drop("=r10").sum(axis=1), 1)


def test_components_are_labelled_and_in_the_input_units(found, untidy):
    parts = found.components
    assert parts["row_memberships"].index.equals(untidy.index)
    means = untidy.drop(columns="town").groupby(found.row_clusters).mean().drop(-1)
    assert_allclose(parts["cluster_centres"], means, atol=5)
    assert parts["column_noise"].noise_std.median() == pytest.approx(50 * 0.1**0.5, rel=0.15)


@pytest.mark.usefixtures("shortcuts")
def test_impute_keeps_the_table_and_fills_what_it_can(found, untidy, planted):
    filled, spread = found.impute(return_std=True)
    pd.testing.assert_frame_equal(filled.where(untidy.notna()), untidy, check_exact=True)
    assert filled["empty"].isna().all() and filled.drop(columns="town").loc["=r10"].isna().all()
    assert filled.loc["=r2", "constant"] == 7
    data = untidy.filter(regex=r"c\d").columns
    gaps = untidy[data].isna().to_numpy() & (np.arange(80) != 10)[:, None]
    errors = (filled[data].to_numpy() - (planted[0] * 50 + 1000))[gaps] / spread[data].to_numpy()[gaps]
    assert errors.std() == pytest.approx(1, abs=0.2)
    assert not spread[data].to_numpy()[untidy[data].notna().to_numpy()].any()


def test_reconstruct_removes_the_noise(found, untidy, planted):
    signal = found.reconstruct()
    assert signal.columns.equals(untidy.columns) and signal.town.equals(untidy.town)
    error = signal.filter(regex=r"c\d").to_numpy() - (planted[1]["signal"] * 50 + 1000)
    assert np.nanstd(error) < 0.4 * 50 * 0.1**0.5


def test_to_dict_is_strict_json(found, untidy):
    record = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert record["shape"] == [80, 26] and record["missing"] == untidy.isna().sum().sum()
    assert record["row_clusters"] == found.row_clusters.tolist()


def test_export_writes_labelled_tables_that_hold_no_formula(found, tmp_path):
    found.export(tmp_path / "parts")
    answers = {"candidates", "loadings", "odd_cells", "odd_rows", "profile", "size_scores"}
    answers |= {
        "loading_stderr",
        "factor_scores",
        "factor_correlations",
        "communalities",
        "reliability",
        "factor_fit",
    }
    assert {path.stem for path in (tmp_path / "parts").glob("[!.]*")} == {*found.components, *answers}
    written = pd.read_csv(tmp_path / "parts" / "row_clusters.csv", index_col=0)
    assert written.index[0] == "'=r0"
    assert_array_equal(written.cluster, found.row_clusters)


def test_clusters_are_fitted_on_request_along_either_axis(planted):
    for axis, data in (("rows", planted[0]), ("columns", planted[0].T)):
        factors = ngsi.fit(data, "GG+G")
        assert factors.row_clusters is None and factors.column_clusters is None
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert adjusted_rand_score(factors.clusters(axis), planted[1]["row_clusters"]) == 1


@pytest.mark.bench
def test_clusters_stay_few_on_a_curve_but_many_real_ones_are_kept():
    rng = np.random.default_rng(0)
    curve = np.cos(np.outer(np.arange(144) % 36 / 36, rng.uniform(1, 8, 20)) + rng.uniform(0, 6, 20))
    scattered = rng.normal(size=(36, 20))[np.arange(144) % 36]
    counts = [
        len(set(ngsi.fit(x + rng.normal(0, 0.02, x.shape), "G").clusters())) for x in (curve, scattered)
    ]
    assert counts[0] <= 24 and 33 <= counts[1] <= 36


@pytest.mark.parametrize("structure", ["G", "GG+G"])
def test_clusters_of_a_continuum_come_with_a_warning(structure):
    found = ngsi.fit(ngsi.simulate(structure, shape=SHAPE, size=2), "GG+G")
    with pytest.warns(UserWarning, match="weak"):
        assert set(found.clusters("rows", k=3)) == {0, 1, 2}


@pytest.mark.parametrize(
    ("structure", "sizes", "role", "width"),
    [
        ("GG+G", 5, "row_factors", 5),
        ("MG+G", 2, "row_memberships", 2),
        ("GB'+G", 4, "column_features", 4),
        ("(MG+G)G+G", {"rank": 4, "row_clusters": 2}, "row_memberships", 2),
    ],
)
def test_sizes_can_be_fixed(planted, structure, sizes, role, width):
    assert ngsi.fit(planted[0], structure, sizes=sizes).components[role].shape[1] == width


def test_repeats_report_how_stable_the_pick_is(planted, found):
    repeated = ngsi.discover(planted[0], depth=1, repeats=2, seed=5)
    assert repeated.stability[["structure", "share", "seeds"]].to_numpy().tolist() == [["MG+G", 1.0, [5, 6]]]
    assert any("2 of 2 seeds" in note for note in repeated.notes) and found.stability is None


def test_a_time_limit_still_gives_a_usable_result(planted):
    hurried = ngsi.discover(planted[0], time_limit=0)
    assert not hurried.complete and np.isfinite(hurried.reconstruct()).all()


def test_ctrl_c_in_the_final_fit_still_gives_a_result(planted, monkeypatch):
    from ngsi.matrix.select import discovery as fitting

    original = fitting.fit_whole

    def interrupted(*arguments, hurry=False, **options):
        if not hurry:
            raise KeyboardInterrupt
        return original(*arguments, hurry=hurry, **options)

    monkeypatch.setattr(fitting, "fit_whole", interrupted)
    result = ngsi.fit(planted[0], "MG+G")
    assert not result.complete and len(result.row_clusters) == 80


def test_sparse_input_means_zeros_and_stays_sparse(planted):
    dense = planted[0].clip(0)
    result = ngsi.fit(sparse.csr_array(dense), "MG+G")
    assert_allclose(result.reconstruct(), ngsi.fit(dense, "MG+G").reconstruct())
    assert_array_equal(result.impute().toarray(), dense)


def test_a_result_neither_changes_nor_follows_the_input(planted):
    data = planted[0].copy()
    result = ngsi.fit(data, "GG+G")
    assert_array_equal(data, planted[0])
    data[:] = 0
    assert_array_equal(result.impute(), planted[0])


def test_simulate_follows_its_definition():
    data, parts = ngsi.simulate("M(GB'+G)+G", shape=(300, 100), size=4, noise=0.25, return_components=True)
    assert parts["signal"].std() == pytest.approx(1)
    assert (data - parts["signal"]).var() == pytest.approx(0.25, rel=0.05)
    assert parts["row_clusters"].shape == (300,) and parts["column_features"].shape == (100, 4)
    assert_array_equal(data, ngsi.simulate("m(gbᵀ+g)+g", shape=(300, 100), size=4, noise=0.25))


@pytest.mark.parametrize(
    "option",
    [
        *({"depth": 0}, {"depth": 1.5}, {"seed": -1}, {"beam": 0}, {"guider": "nowhere"}, {"scale": "z"}),
        *({"order": None}, {"time_limit": -1}, {"n_jobs": 0}, {"missing": object()}, {"log": "no"}),
        *({"repeats": 0}, {"drop": "absent"}, {"types": "words"}),
    ],
    ids=lambda option: next(iter(option)),
)
def test_a_bad_option_is_named(planted, option):
    with pytest.raises(ngsi.InputError, match=next(iter(option))):
        ngsi.discover(planted[0], **option)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: ngsi.fit(data, "MG+G", sizes={"rank": 2}), "row_clusters"),
        (lambda data: ngsi.fit(data, "GG+G", sizes=25), "too large"),
        (lambda data: ngsi.fit(data, "G", sizes=2), "no size"),
        (lambda data: ngsi.fit(data, "G").clusters("up"), "axis"),
        (lambda data: ngsi.fit(data, "G").clusters("columns", k=25), "24 columns"),
        (lambda data: ngsi.simulate("G", shape=(0, 3)), "shape"),
        (lambda data: ngsi.simulate("G", noise=-1), "noise"),
        (lambda data: ngsi.simulate("G", shape=(10**7, 10**7)), "too large"),
    ],
)
def test_a_bad_request_is_explained(planted, call, message):
    with pytest.raises(ngsi.InputError, match=message):
        call(planted[0])


@pytest.mark.bench_but("G-rows-4")
@pytest.mark.filterwarnings("ignore:The evidence for")
@pytest.mark.parametrize(
    ("structure", "axis", "k"), [("G", "rows", 4), ("MG+G", "rows", 7), ("G", "columns", 24)]
)
def test_k_clusters_are_never_empty(structure, axis, k):
    found = ngsi.fit(ngsi.simulate(structure, shape=(50, 24), size=3, noise=0.5, seed=11), structure)
    sizes = np.bincount(found.clusters(axis, k=k))
    assert len(sizes) == k and sizes.all()
    assert_allclose(found.memberships(axis, k=k).sum(axis=1), 1)


@pytest.mark.filterwarnings("ignore:The evidence for")
def test_equal_rows_are_never_split_to_reach_k():
    data, parts = ngsi.simulate("MG+G", shape=(30, 8), size=3, noise=0, return_components=True)
    assert adjusted_rand_score(ngsi.fit(data, "MG+G").clusters(k=5), parts["row_clusters"]) == 1


def test_a_large_single_precision_array_is_not_widened_and_gives_the_same_result(monkeypatch, tmp_path):
    values = ngsi.simulate("GG+G", shape=(60, 20), size=2).astype(np.float32)
    values[::7, 3] = -999.9
    expected = ngsi.fit(values, "GG+G", missing=-999.9)
    monkeypatch.setattr("ngsi.limits.LARGE_CELLS", 100)
    found = ngsi.fit(values, "GG+G", missing=-999.9)
    assert found._record.table.values.dtype == np.float32 and found.notes == expected.notes
    found.save(tmp_path / "single.ngsi")
    for result in (found, ngsi.load(tmp_path / "single.ngsi")):
        np.testing.assert_array_equal(result.impute(), expected.impute())
