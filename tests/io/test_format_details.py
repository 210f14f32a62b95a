"""What each binary format allows, and other programs write, beyond a plain matrix."""

import gzip
import re
import struct
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import io, sparse

from ngsi import InputError, read_matrix, read_table
from ngsi.io.read import load_table

NUMBERS = np.round(np.random.default_rng(0).normal(size=(12, 4)), 3)
FRAME = pd.DataFrame(NUMBERS, columns=list("abcd"))


def notes(frame):
    return " ".join(frame.attrs["notes"])


def test_parquet_of_strings_is_all_data(tmp_path):
    FRAME.astype(str).to_parquet(tmp_path / "t.parquet")
    np.testing.assert_array_equal(read_matrix(tmp_path / "t.parquet"), NUMBERS)


def test_parquet_folders(tmp_path):
    (folder := tmp_path / "t.parquet").mkdir()
    (folder / "_SUCCESS").touch()
    for at in range(12):
        FRAME[at : at + 1].to_parquet(folder / f"part.{at}.parquet", index=False)
    np.testing.assert_array_equal(read_matrix(folder), NUMBERS)
    FRAME.assign(site=["x y"] * 6 + ["z"] * 6).to_parquet(
        tmp_path / "split", partition_cols=["site"], index=False
    )
    assert read_table(tmp_path / "split")["site"].tolist() == ["x y"] * 6 + ["z"] * 6
    FRAME[["a"]].to_parquet(folder / "other.parquet")
    with pytest.raises(InputError, match="different tables"):
        read_matrix(folder)


def workbook_of(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(list(row))
    return workbook


def rezip(path, change):
    with zipfile.ZipFile(path) as archive:
        members = [change(name, archive.read(name)) for name in archive.namelist()]
    with zipfile.ZipFile(path, "w") as archive:
        for member in members:
            archive.writestr(*member)


@pytest.mark.parametrize(("result", "calculated"), [(b"", False), (b"0", False), (b"7", True)])
def test_formulas_without_results(result, calculated, tmp_path):
    workbook_of("abcde", *([*row, "=A2+B2"] for row in NUMBERS)).save(path := tmp_path / "t.xlsx")
    rezip(path, lambda name, xml: (name, re.sub(rb"<v ?/>|<v></v>", b"<v>%b</v>" % result, xml)))
    frame = read_matrix(path)
    np.testing.assert_array_equal(frame["e"], [7 if calculated else np.nan] * 12)
    assert ("never calculated, in 'E2'" in notes(frame)) != calculated
    if not calculated:
        with pytest.raises(InputError, match="never calculated"):
            load_table(path, keep_original=True)


@pytest.mark.parametrize("first", [[], ["age"]])
def test_merged_headers(first, tmp_path):
    ages = [[age] * len(first) for age in (31, 45, 27, 60, 38, 52, 29, 41, 33, 58, 24, 47)]
    workbook_of(
        [*first, "before", None, "after", None],
        [None] * len(first) + ["height", "weight"] * 2,
        *([*age, *row] for age, row in zip(ages, NUMBERS, strict=True)),
    ).save(tmp_path / "t.xlsx")
    frame = read_matrix(tmp_path / "t.xlsx")
    assert list(frame) == [*first, "before height", "before weight", "after height", "after weight"]
    np.testing.assert_array_equal(frame, np.hstack([ages, NUMBERS]))


def test_percent_as_text_takes_the_scale_of_its_column(tmp_path):
    workbook = workbook_of(
        [None, "n", "5%", "b"], [None, "x", "15%", 20], [None, "y", 0.2, "15%"], [None, "z", 0.35, 35]
    )
    for cell in workbook.active["C"]:
        cell.number_format = "0.0%"
    workbook.save(tmp_path / "t.xlsx")
    frame = read_matrix(tmp_path / "t.xlsx")
    assert frame.to_dict("list") == {"5%": [0.15, 0.2, 0.35], "b": [20, 15, 35]}
    assert "'15%' as 0.15" in notes(frame)


def test_only_the_sheet_that_is_read_must_be_small(tmp_path):
    workbook = workbook_of("abcd", *NUMBERS)
    far = workbook.create_sheet("far")
    far["A1"] = far["XFD1048576"] = "x"
    workbook.save(path := tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="--select.*'Sheet'.*too large"):
        read_matrix(path)
    np.testing.assert_array_equal(read_matrix(path, select="Sheet"), NUMBERS)


def test_workbook_zipped_with_backslashes(tmp_path):
    workbook_of("abcd", *NUMBERS).save(path := tmp_path / "t.xlsx")
    rezip(path, lambda name, xml: (name.replace("/", "\\"), xml))
    np.testing.assert_array_equal(read_matrix(path), NUMBERS)


@pytest.mark.parametrize("number", [-1.7e12, 3e6])
def test_a_date_format_on_a_number_that_is_no_date(number, tmp_path):
    workbook = workbook_of("abcd", *NUMBERS)
    workbook.active["B3"] = number
    workbook.active["B3"].number_format = "yyyy-mm-dd"
    workbook.save(tmp_path / "t.xlsx")
    try:
        assert read_matrix(tmp_path / "t.xlsx").loc[1, "b"] == number
    except InputError as error:  # which of the two depends on calamine's version
        assert "date format" in str(error)


def test_single_cell_folders_and_prefixes(tmp_path):
    for prefix in ("", "GSM1_", "GSM2_"):
        io.mmwrite(tmp_path / f"{prefix}matrix.mtx", sparse.coo_array(NUMBERS))
        (tmp_path / f"{prefix}genes.tsv").write_text("".join(f"{prefix}g{n}\n" for n in range(12)))
        cells = "".join(f"{prefix}c{n}\n" for n in range(4))
        (tmp_path / f"{prefix}barcodes.tsv.gz").write_bytes(gzip.compress(cells.encode()))
        if not prefix:
            assert "--transpose" in notes(read_matrix(tmp_path))
    assert read_matrix(tmp_path / "GSM1_matrix.mtx").loc["GSM1_g2", "GSM1_c1"] == NUMBERS[2, 1]
    (tmp_path / "GSM2_genes.tsv").unlink()
    assert read_matrix(tmp_path / "GSM2_matrix.mtx").index[0] == 0
    with pytest.raises(InputError, match="GSM1_matrix.mtx"):
        read_matrix(tmp_path)


@pytest.mark.parametrize(
    ("field", "cell", "expected"),
    [("integer", "1e+05", 1e5), ("integer", "1.5", 1.5), ("real", "-.5E-1", -0.05)]
    + [("real", cell, None) for cell in ("1,5", "1D3", "2.5D-02", "1.5-100", "1 5", "1.2.3")],
)
def test_matrix_market_numbers_are_never_cut(field, cell, expected, tmp_path):
    (path := tmp_path / "t.mtx").write_text(
        f"%%MatrixMarket matrix coordinate {field} general\n%\n2 2 2\n1 1 3\n2 2 {cell}\n"
    )
    if expected is None:
        with pytest.raises(InputError, match="line 5 "):
            read_matrix(path)
    else:
        assert read_matrix(path).iloc[1, 1] == expected


def test_anndata_categorical_names_and_raw(tmp_path):
    with h5py.File(path := tmp_path / "t.h5ad", "w") as file:
        file["X"], file["raw/X"] = NUMBERS[:3, :2], NUMBERS[:3]
        file["obs/_index/codes"], file["obs/_index/categories"] = [2, 0, 1], list("pqr")
        file["var/_index"], file["var/__categories/_index"] = [1, 0], list("ba")
        file["var/_index"].attrs["categories"] = file["var/__categories/_index"].ref
        file["raw/var/_index"] = list("abcd")
    expected = FRAME[:3].set_axis(list("rpq"))
    pd.testing.assert_frame_equal(read_matrix(path), expected[["a", "b"]])
    pd.testing.assert_frame_equal(read_matrix(path, select="raw"), expected)


def test_matlab_objects_do_not_hide_the_matrix(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def array(array_class, *parts):
        return element(14, element(6, struct.pack("<II", array_class, 0)) + b"".join(parts))

    handle = array(13, element(5, struct.pack("<ii", 6, 1)), element(1, b""), element(6, bytes(24)))
    strings = [
        array(17, *(element(1, text) for text in (name, b"MCOS", b"string")), handle) for name in (b"s", b"t")
    ]
    io.savemat(path := tmp_path / "t.mat", {"X": NUMBERS})
    saved = path.read_bytes()
    path.write_bytes(saved[:128] + strings[0] + saved[128:] + strings[1])
    np.testing.assert_array_equal(read_matrix(path), NUMBERS)
