"""A table that is read a tile at a time gives the answers of one that is held in memory."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ngsi
from ngsi import limits, progress
from ngsi.analysis import analyse
from ngsi.io.files import scratch
from ngsi.io.read import load_table
from ngsi.io.write import write_table
from ngsi.matrix.algebra import lazy
from ngsi.matrix.groups import finder
from ngsi.matrix.models import smoothing, tiles
from ngsi.matrix.observe import sample
from ngsi.matrix.prepare import marginal, screening, seasons
from ngsi.matrix.prepare.steps import prepare

ROWS, COLUMNS = 660, 12


def by_tiles(monkeypatch, on_disk=True):
    monkeypatch.setattr(limits, "LARGE_CELLS", 1000)
    monkeypatch.setattr(lazy, "BLOCK_CELLS", 500)
    monkeypatch.setattr(scratch, "_CELLS_PER_BLOCK", 500)
    monkeypatch.setattr(limits, "stays_in_memory", lambda n_bytes: not (on_disk and n_bytes > 1000))


def drawn(structure="MG+G", shape=(ROWS, COLUMNS), types="continuous"):
    return ngsi.simulate(structure, shape=shape, size=3, noise=0.3, seed=1, types=types)


def with_gaps(values):
    return np.where(np.random.default_rng(1).random(values.shape) < 0.1, np.nan, values)


def untidy():
    values = drawn("GG+G")
    values[:, 3], values[:, 5], values[:, 7] = 2.0, np.nan, values[:, 0] + values[:, 1]
    values[40], values[90], values[17, 2], values[18, 4] = values[7], np.nan, 1e6, -999
    return values


def with_dummies():
    return np.hstack([drawn(), np.eye(3)[np.random.default_rng(0).integers(3, size=ROWS)]])


def seasonal():
    return drawn("CG+G") + 3 * np.outer(np.sin(np.arange(ROWS) * np.pi / 6), np.linspace(1, 2, COLUMNS))


def scaled_rows():
    return drawn("GG+G") / np.sqrt(np.random.default_rng(0).chisquare(3, (ROWS, 1)) / 3)


TABLES = {
    "gaps": (lambda: with_gaps(drawn()), {}, lambda p: np.isnan(p.values).any()),
    "untidy": (untidy, {"missing": -999}, lambda p: len(p.outliers) and len(p.derived.columns)),
    "logarithm": (lambda: np.exp(drawn()), {"log": True}, lambda p: p.log_shift == 0),
    "typed": (
        lambda: with_gaps(drawn("GG+G", types=["binary", "ordinal", "count", "positive"])),
        {"declared": {1: "ordinal", 2: "count"}},
        lambda p: len(set(p.types.kinds)) == 4,
    ),
    "dummies": (with_dummies, {}, lambda p: p.choices),
    "season": (seasonal, {"cycles": [12], "positions": np.arange(ROWS, 0.0, -1)}, lambda p: p.season),
    "scaled rows": (scaled_rows, {}, lambda p: p.row_scale),
    "bytes": (lambda: drawn(types="count").clip(0, 255).astype(np.uint8), {}, lambda p: p.observation),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_lazy_preparation_is_the_eager_one(name, monkeypatch):
    make, options, is_exercised = TABLES[name]
    values = make()
    eager = prepare(values, **options)
    assert is_exercised(eager)
    by_tiles(monkeypatch)
    tiled = prepare(values, **options)
    assert isinstance(tiled.values, lazy.Lazy)
    assert tiled.notes == eager.notes
    np.testing.assert_array_equal(tiled.types.kinds, eager.types.kinds)
    rows, columns = np.array([300, 17, 2, 3]), np.array([6, 2, eager.values.shape[1] - 1])
    for own in (tiled.values, tiled.replay(values).values):
        for index in (slice(None), rows, np.ix_(rows, columns), (slice(-50, None), columns), (rows, 2)):
            np.testing.assert_allclose(own[index], eager.values[index], atol=1e-8)


@pytest.mark.parametrize(
    ("value", "options", "complaint"),
    [
        (np.inf, {}, "row 501, column '1' is infinite"),
        (-1, {"log": True}, "logarithm of -1 at row 500, column 1"),
        (0.5, {"types": "count"}, "0.5 at row 500, column 1 contradicts"),
        (2, {"types": "binary"}, "2 at row 500, column 1 contradicts"),
    ],
)
def test_a_wrong_cell_is_named_in_whichever_tile_it_lies(value, options, complaint, monkeypatch):
    values = drawn(types="binary")
    values[500, 1] = value
    by_tiles(monkeypatch)
    with pytest.raises(ngsi.InputError, match=complaint):
        ngsi.discover(values, **options)


@pytest.mark.bench
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.filterwarnings("ignore:The evidence for clusters")
@pytest.mark.parametrize(("structure", "types"), [("MG+G", "continuous"), ("CG+G", ["ordinal", "count"])])
def test_every_answer_is_the_same(structure, types, monkeypatch, tmp_path):
    values = with_gaps(drawn(structure, types=types)).astype(np.float32)
    np.save(tmp_path / "a.npy", values)

    def answers(data):
        found = ngsi.fit(data, structure)
        found.save(tmp_path / "a.ngsi")
        return [
            *(found.impute(), found.reconstruct(), found.clusters(k=2), found.odd_rows().sort_index()),
            *(ngsi.load(tmp_path / "a.ngsi").impute(), found.to_dict()["missing"]),
        ]

    expected = answers(values)
    by_tiles(monkeypatch)
    for own, other in zip(answers(np.load(tmp_path / "a.npy", mmap_mode="r")), expected, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-5)


def write_h5ad(path, values, **storage):
    with h5py.File(path, "w") as file:
        if not sparse.issparse(values):
            file.create_dataset("X", data=values, **storage)
            return
        file.create_group("X").attrs.update({"shape": values.shape, "encoding-type": "csr_matrix"})
        for part in ("data", "indices", "indptr"):
            file["X"].create_dataset(part, data=getattr(values, part), compression="gzip")


def mixed_frame(values):
    frame = pd.DataFrame(values).add_prefix("x").set_axis(pd.Index(np.arange(ROWS) * 3, name="key"))
    frame.insert(0, "user_id", 2**60 + np.arange(ROWS))
    frame.insert(3, "word", ["a", "b"] * (ROWS // 2))
    return frame.assign(score=pd.array([1, None, 3] * (ROWS // 3), "Int8"), flag=values[:, 0] > 0)


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values)),
    "plain.h5ad": write_h5ad,
    "packed.h5ad": lambda path, values: write_h5ad(path, values, compression="gzip"),
    "sparse.h5ad": lambda path, values: write_h5ad(path, sparse.csr_array(values)),
    "a.parquet": lambda path, values: pd.DataFrame(values).add_prefix("x").to_parquet(path, index=False),
    "mixed.parquet": lambda path, values: mixed_frame(values).to_parquet(path, row_group_size=250),
    "folder": lambda path, values: mixed_frame(values).to_parquet(path, partition_cols=["word"]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_large_file_is_the_same_table_and_lies_on_disk(name, tmp_path, monkeypatch):
    WRITERS[name](tmp_path / name, with_gaps(drawn()).astype(np.float32))
    options = {"drop": "x2" if "parquet" in name or name == "folder" else None}
    expected = load_table(tmp_path / name, **options)
    by_tiles(monkeypatch)
    table = load_table(tmp_path / name, **options)
    assert table.notes == expected.notes
    frames = (own.full_frame(own.values.astype(float)) for own in (table, expected))
    pd.testing.assert_frame_equal(*frames)
    owner = table.values.data if sparse.issparse(table.values) else table.values
    while type(owner) is np.ndarray:
        owner = owner.base
    assert isinstance(owner, np.memmap)


@pytest.mark.bench_but("brief-a.npy")
@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize("name", ["a.npy", "mixed.parquet"])
def test_a_large_file_that_fits_in_memory_can_be_filled(name, tmp_path, monkeypatch):
    WRITERS[name](tmp_path / name, with_gaps(drawn()).astype(np.float32))

    def filled(output):
        table = load_table(tmp_path / name, keep_original=True)
        write_table(table, ngsi.fit(table, "MG+G").impute(), output)
        return ngsi.read_table(output)

    expected = filled(tmp_path / f"whole-{name}")
    by_tiles(monkeypatch)
    pd.testing.assert_frame_equal(filled(tmp_path / f"tiled-{name}"), expected, check_dtype=False)


def test_a_sparse_matrix_is_prepared_by_runs(monkeypatch):
    values = sparse.random_array((3000, 1500), density=0.002, random_state=0, format="csr")
    expected = prepare(values, log=True)
    assert len(expected.columns) < 1500
    by_tiles(monkeypatch)
    assert abs(prepare(values, log=True).values - expected.values).max() < 1e-10


@pytest.mark.bench_but("GG+G-binary")
@pytest.mark.parametrize(
    ("structure", "types"), [("MG+G", "continuous"), ("C(GG+G)+G", "continuous"), ("GG+G", "binary")]
)
def test_the_table_is_never_read_whole_and_only_a_few_times(structure, types, monkeypatch):
    values, shares = with_gaps(drawn(structure, (4000, 150), types)), []
    by_tiles(monkeypatch)
    for module, name in (
        *((lazy, "BLOCK_CELLS"), (screening, "BLOCK_CELLS"), (marginal, "MOST_CELLS")),
        *((tiles, "TILE_CELLS"), (smoothing, "SERIES_CELLS"), (finder, "MOST_CELLS")),
    ):
        monkeypatch.setattr(module, name, 20_000)
    monkeypatch.setattr(sample, "SAMPLE_SIDE", 200)
    monkeypatch.setattr(finder, "MOST_ROWS", 200)
    monkeypatch.setattr(seasons, "MOST_ROWS", 200)
    monkeypatch.setattr(progress, "advance", shares.append)
    copies = []
    monkeypatch.setattr(limits, "check_copies", lambda shape, _: copies.append(np.prod(shape) / values.size))
    ngsi.fit(values, structure, sizes=3)
    assert max(copies + shares) < 0.5
    assert 3 < sum(shares) < 15


def test_what_needs_the_whole_table_is_refused_when_memory_is_short(monkeypatch, tmp_path):
    by_tiles(monkeypatch)
    values = with_gaps(drawn())
    np.save(tmp_path / "a.npy", values)
    found = ngsi.fit(values, "MG+G")
    monkeypatch.setattr(limits, "available_memory", lambda: values.nbytes // 2)
    monkeypatch.setattr(limits, "_NEGLIGIBLE_BYTES", 0)
    for ask in (found.impute, found.reconstruct, lambda: load_table(tmp_path / "a.npy", keep_original=True)):
        with pytest.raises(ngsi.InputError, match="too large: it needs about"):
            ask()
    assert len(found.profile()) == len(found.components["cluster_centres"]) == 3


def test_a_full_temporary_folder_is_named(monkeypatch):
    by_tiles(monkeypatch)
    with pytest.raises(ngsi.InputError, match="Set TMPDIR"):
        scratch.allocate((10**9, 10**8))


def test_long_passes_show_their_progress(monkeypatch):
    by_tiles(monkeypatch)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_REPORTS", 0)
    # The final fit reads the table again only if the search saw just a sample of it.
    monkeypatch.setattr("ngsi.matrix.observe.sample.SAMPLE_SIDE", 200)
    messages = []
    analyse(drawn(), structure="MG+G", progress=messages.append)
    assert messages[:2] == ["Preparing the data: pass 1, 0%", "Preparing the data: pass 1, 6%"]
    assert any(message.startswith("Fitting MG+G to all the data: pass 1") for message in messages)
