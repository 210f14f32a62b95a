"""Workbooks, arrays and sparse formats."""

import datetime
import gzip
import pickle

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import io, sparse

from ngsi import InputError, read_matrix
from ngsi.io import read
from ngsi.io.frames.convert import as_table
from ngsi.io.read import load_table

NUMBERS = np.round(np.random.default_rng(0).normal(size=(9, 4)), 6)
COUNTS = np.random.default_rng(0).poisson(0.7, size=(9, 4)).astype(float)
FRAME = pd.DataFrame(NUMBERS, list("abcdefghi"), list("wxyz"))


def save_h5ad(path, matrix, **layers):
    with h5py.File(path, "w") as file:
        for name, values in {"X": matrix, **{f"layers/{k}": v for k, v in layers.items()}}.items():
            if sparse.issparse(values):
                group = file.create_group(name)
                group.attrs.update({"encoding-type": f"{values.format}_matrix", "shape": values.shape})
                group.update({part: getattr(values, part) for part in ("data", "indices", "indptr")})
            else:
                file[name] = values
        for axis, names in (("obs", FRAME.index), ("var", FRAME.columns)):
            file.create_group(axis).attrs["_index"] = "names"
            file[axis]["names"] = list(names)


DENSE_WRITERS = {
    "a.npy": lambda path: np.save(path, NUMBERS),
    "fortran_big_endian.npy": lambda path: np.save(path, np.asfortranarray(NUMBERS).astype(">f8")),
    "records.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "a.npz": lambda path: np.savez_compressed(path, X=NUMBERS, y=np.arange(9), names=list("wxyz")),
    "a.mat": lambda path: io.savemat(path, {"X": NUMBERS, "k": 3, "note": "hi"}, do_compression=True),
    "struct.mat": lambda path: io.savemat(path, {"study": {"data": NUMBERS, "year": 2020}}),
    "old.mat": lambda path: io.savemat(path, {"X": NUMBERS}, format="4"),
    "dense.mtx": lambda path: io.mmwrite(path, NUMBERS),
    "a.parquet": FRAME.to_parquet,
    "names_in_column.parquet": lambda path: FRAME.reset_index(names="who").convert_dtypes().to_parquet(path),
    "a.h5ad": lambda path: save_h5ad(path, NUMBERS),
    "a.xlsx": FRAME.to_excel,
    "offset.xlsx": lambda path: FRAME.to_excel(path, startrow=4, startcol=2),
    "bare.xlsx": lambda path: FRAME.to_excel(path, header=False, index=False),
    "years.xlsx": lambda path: FRAME.set_axis(range(2001, 2005), axis=1).to_excel(path, index=False),
    "as_text.xlsx": lambda path: FRAME.map(lambda x: str(x).replace(".", ",")).to_excel(path),
}
SPARSE_WRITERS = {
    "a.mtx": lambda path: io.mmwrite(path, sparse.coo_array(COUNTS)),
    "a.npz": lambda path: sparse.save_npz(path, sparse.csc_matrix(COUNTS)),
    "a.mat": lambda path: io.savemat(path, {"X": sparse.csc_matrix(COUNTS)}),
    "csr.h5ad": lambda path: save_h5ad(path, sparse.csr_array(COUNTS)),
    "csc.h5ad": lambda path: save_h5ad(path, sparse.csc_array(COUNTS)),
}


@pytest.mark.parametrize("name", DENSE_WRITERS)
def test_dense_formats(name, tmp_path):
    DENSE_WRITERS[name](tmp_path / name)
    shouted = (tmp_path / name).rename(tmp_path / name.upper())
    frame = read_matrix(shouted)
    np.testing.assert_array_equal(frame.to_numpy(), NUMBERS)
    if name.endswith((".parquet", ".h5ad", "offset.xlsx")):
        assert list(frame.index) == list(FRAME.index) and list(frame.columns) == list(FRAME.columns)


@pytest.mark.parametrize("name", DENSE_WRITERS)
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_truncated_files_are_refused(name, share, tmp_path):
    DENSE_WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        load_table(path)


@pytest.mark.parametrize("name", SPARSE_WRITERS)
def test_sparse_formats_stay_sparse(name, tmp_path):
    SPARSE_WRITERS[name](path := tmp_path / name)
    assert sparse.issparse(load_table(path).values)
    np.testing.assert_array_equal(read_matrix(path).to_numpy(), COUNTS)


def test_large_sparse_file_gives_sparse_columns_of_zeros(tmp_path, monkeypatch):
    monkeypatch.setattr(read, "_LARGEST_DENSIFIED", 10)
    SPARSE_WRITERS["a.mtx"](tmp_path / "a.mtx")
    frame = read_matrix(tmp_path / "a.mtx")
    np.testing.assert_array_equal(frame.to_numpy(), COUNTS)
    np.testing.assert_array_equal(as_table(frame).values.toarray(), COUNTS)


def test_compressed_matrix_market_with_names_beside_it(tmp_path):
    SPARSE_WRITERS["a.mtx"](tmp_path / "a.mtx")
    (tmp_path / "matrix.mtx.gz").write_bytes(gzip.compress((tmp_path / "a.mtx").read_bytes()))
    (tmp_path / "features.tsv").write_text("".join(f"g{n}\tGene\n" for n in range(9)))
    (tmp_path / "barcodes.tsv.gz").write_bytes(gzip.compress(b"A\nC\nG\nT\n"))
    assert read_matrix(tmp_path / "matrix.mtx.gz").loc["g2", "G"] == COUNTS[2, 2]


def test_several_matrices_are_listed_and_can_be_selected(tmp_path):
    np.savez(tmp_path / "two.npz", first=COUNTS, second=NUMBERS)
    cells = np.empty(2, dtype=object)
    cells[:] = [COUNTS, NUMBERS]
    io.savemat(tmp_path / "two.mat", {"runs": cells})
    with pd.ExcelWriter(tmp_path / "two.xlsx") as workbook:
        pd.DataFrame(COUNTS).to_excel(workbook, sheet_name="first")
        FRAME.to_excel(workbook, sheet_name="second")
    for name, wanted in {"two.npz": "second", "two.mat": "runs{2}", "two.xlsx": "second"}.items():
        with pytest.raises(InputError, match="--select") as refusal:
            read_matrix(tmp_path / name)
        assert wanted in str(refusal.value)
        np.testing.assert_array_equal(read_matrix(tmp_path / name, select=wanted).to_numpy(), NUMBERS)
        with pytest.raises(InputError, match="has no .* 'third'"):
            read_matrix(tmp_path / name, select="third")
    save_h5ad(tmp_path / "two.h5ad", COUNTS, scaled=NUMBERS)
    assert "'scaled'" in load_table(tmp_path / "two.h5ad").notes[-1]
    np.testing.assert_array_equal(read_matrix(tmp_path / "two.h5ad", select="scaled").to_numpy(), NUMBERS)


def test_workbook_as_people_keep_it(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this file", "version", 2])
    workbook.active.append(["Contact", "someone"])
    sheet = workbook.create_sheet("Data")
    for row in (["Monthly figures"], [], [None, "day", "a", "b", "ok"]):
        sheet.append(row)
    sheet.append([None, datetime.date(2020, 1, 1), 1.5, "#DIV/0!", True])
    sheet.append([None, datetime.date(2020, 1, 2), "2.25", 4, False])
    sheet.append([None, datetime.date(2020, 1, 3), 1e-30, 5, True])
    sheet.append([])
    sheet.append(["Checked by us"])
    workbook.save(path := tmp_path / "book.xlsx")
    frame = read_matrix(path)
    np.testing.assert_array_equal(frame.to_numpy(), [[1.5, np.nan, 1], [2.25, 4, 0], [1e-30, 5, 1]])
    assert frame.index[0] == "2020-01-01"
    sheet["D6"], sheet["D4"] = "oops", 3
    workbook.save(path)
    with pytest.raises(InputError, match=r"sheet row 6 .*column 4 \('b'\) holds 'oops'"):
        read_matrix(path)


@pytest.mark.parametrize(
    ("array", "complaint"),
    [
        (np.zeros(()), "2 dimensions"),
        (np.zeros((2, 2, 2)), "2 dimensions"),
        (np.zeros((0, 3)), "is empty"),
        (NUMBERS * 1j, "complex"),
        (np.array([["a", "b"], ["c", "d"]]), "not numeric"),
        (np.array([[1, {}], [2, 3]], dtype=object), "never loaded"),
        (np.array([[1, 2], [3, np.inf]]), "row 2, column '1' is infinite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unfit_arrays(array, complaint, tmp_path):
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", array)
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match=f"{name}.*{complaint}"):
            load_table(tmp_path / name)


def test_pickle_is_never_loaded(tmp_path):
    (tmp_path / "a.npy").write_bytes(pickle.dumps(NUMBERS))
    with pytest.raises(InputError, match="pickle"):
        load_table(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "shape", "gaps", "corner"),
    [
        ("mocap/mocap_200_noisy.csv", (200, 45), 0, -0.14759),
        ("patches/patches.csv", (1000, 144), 0, 0.9671),
        ("senate/senate111_fullterm.csv", (91, 696), 1562, -1),
        ("golub/ALL_AML_data.txt", (5000, 38), 0, 1080),
        ("pbmc/counts.mtx", (230, 80), 0, 0),
        ("fertility/fertility.csv", (219, 54), 1542, 4.82),
        ("bfi/bfi.csv", (2800, 28), 731, 2),
        ("gasoline/gasoline.csv", (60, 402), 0, 85.3),
        ("gasoline/octane.xlsx", (39, 227), 0, 88.6),
        ("animals/animals.csv", (50, 85), 0, 0),
    ],
)
def test_real_files(name, shape, gaps, corner, shared_data):
    table = load_table(shared_data / name)
    assert (table.shape, table.n_missing) == (shape, gaps)
    assert table.values[0, 0] == pytest.approx(corner)
