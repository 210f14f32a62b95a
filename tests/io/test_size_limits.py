"""Oversized input is refused before it is allocated."""

import gzip
import tracemalloc

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.lib import format as npy_format
from scipy import io, sparse

from ngsi import InputError, limits
from ngsi.io.frames.convert import as_table
from ngsi.io.grid import body, plain_lines
from ngsi.io.read import load_table

ZEROS = np.zeros((2000, 500))


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_stated_limits_hold_whatever_the_memory(monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 10**15)
    limits.check_size((1_000_000, 2000))
    limits.check_size((2_000_000, 30_000), stored=10**9)
    for shape, stored in [((10**6, 2001), None), ((10**8, 2), None), ((10**6, 10**6), 3)]:
        with pytest.raises(InputError, match="big.npy.*the limit is"):
            limits.check_size(shape, stored=stored, source="big.npy")


def test_memory_at_hand_limits_only_what_is_held_whole(monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 10**9)
    assert as_table(sparse.eye_array(100_000, 5000)).shape == (100_000, 5000)
    limits.check_size((100_000, 50_000), tiled=True)
    with pytest.raises(InputError, match="100,000 x 5,000.*1.0 GB is free"):
        limits.check_size((100_000, 5000))
    with pytest.raises(InputError, match="500 x 1,000,000.*1.0 GB is free"):
        as_table(np.broadcast_to(np.float32(1), (500, 1_000_000)))


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        ("0::/jobs/mine", "jobs", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/mine",
            "memory/mine",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file"),
        ),
    ],
)
def test_a_container_has_less_than_its_host(membership, folder, files, tmp_path, monkeypatch):
    (tmp_path / folder).mkdir(parents=True)
    for name, text in {files[0]: "9000", files[1]: "5000", "memory.stat": f"{files[2]} 2000\n"}.items():
        (tmp_path / folder / name).write_text(text)
    (tmp_path / "cgroup").write_text(membership)
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "cgroup")
    assert limits.available_memory() == 6000


def save_h5ad(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", shape=ZEROS.shape, dtype=float, chunks=True)


EXPANDING = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(b"0,0,0,0\n" * 10**6)),
    "a.npz": lambda path: np.savez_compressed(path, ZEROS),
    "a.mat": lambda path: io.savemat(path, {"nested": {"X": ZEROS}}, do_compression=True),
    "a.parquet": lambda path: pd.DataFrame({"a": ZEROS.ravel(), "b": 0.0}).to_parquet(path),
    "text.parquet": lambda path: pd.DataFrame({"a": np.zeros(2000), "b": "x" * 4000}).to_parquet(path),
    "a.h5ad": save_h5ad,
}


@pytest.mark.parametrize("name", EXPANDING)
def test_small_files_that_expand_hugely(name, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_EXPANSION", 10**6)
    EXPANDING[name](tmp_path / name)
    with pytest.raises(InputError, match=f"{name} is too large.*expand"):
        load_table(tmp_path / name)


def test_one_far_cell_in_a_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    for row in ([1, 2], [4, 3]):
        workbook.active.append(row)
    workbook.active["XFD1048576"].number_format = "0.00"  # formatting alone costs nothing
    workbook.save(tmp_path / "a.xlsx")
    assert load_table(tmp_path / "a.xlsx").shape == (2, 2)
    workbook.active["XFD1048576"] = 1
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="XFD1048576.*too large"):
        load_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize(("side", "complaint"), [(10**6, "too large"), (3000, "truncated")])
def test_headers_that_claim_too_much(side, complaint, tmp_path):
    with (tmp_path / "a.npy").open("wb") as handle:
        npy_format.write_array_header_1_0(
            handle, {"descr": "<f8", "fortran_order": False, "shape": (side, side)}
        )
    (tmp_path / "dense.mtx").write_text(f"%%MatrixMarket matrix array real general\n{side} {side}\n1\n")
    banner = "%%MatrixMarket matrix coordinate real general"
    (tmp_path / "sparse.mtx").write_text(f"{banner}\n{side} {side} {side * side}\n1 1 1\n")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=complaint):
            load_table(path)


def test_text_is_read_into_one_matrix(tmp_path, monkeypatch):
    # Chunks are to be a small part of these files, as they are of a large one.
    monkeypatch.setattr(body, "_LEAST_CHUNK_ROWS", 500)
    monkeypatch.setattr(body, "_LEAST_CHUNK_CELLS", 0)
    monkeypatch.setattr(plain_lines, "BLOCK_BYTES", 2**16)
    row = ",".join(f"{x:.12f}" for x in np.random.default_rng(0).normal(size=40))
    for n_rows in (1000, 6000):
        (tmp_path / f"{n_rows}.csv").write_text(f"x,{row}\n" * n_rows)
    load_table(tmp_path / "1000.csv")  # imports are not part of the cost
    small, large = (peak_memory(lambda n=n: load_table(tmp_path / f"{n}.csv")) for n in (1000, 6000))
    assert large - small < 2 * 5000 * 40 * 8
