"""The law of written tables: whatever was not filled comes back as it was, in every pair of formats."""

import csv
import datetime
import errno
import io
import os
import subprocess
import sys

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
from pyarrow import parquet

from ngsi import InputError
from ngsi.io.read import load_table
from ngsi.io.roles.aside import with_labels_as_columns
from ngsi.io.write import check_copy, write_table

N_ROWS = 14
WORDS = [
    "#REF!",
    "1,3",
    "Köln; Süd",
    'say "hi"',
    "two\nlines",
    "NA",
    "007",
    "None",
    "1e5",
    "TRUE",
    "a\tb",
    None,
]
TEXT_FORMATS = {"csv": ",", "tsv": "\t", "txt": ";"}
OUTPUTS = ["csv", "tsv", "xlsx", "parquet", "npy"]


def random_columns(seed):
    """Data columns, whose names start with x, among others, in random order."""
    rng = np.random.default_rng(seed)

    def with_gaps(cells):
        return [
            None if at in gaps else cell for gaps in [rng.choice(N_ROWS, 2)] for at, cell in enumerate(cells)
        ]

    days = [datetime.timedelta(int(day)) for day in rng.choice(2_900_000, N_ROWS, replace=False)]
    columns = {
        "x_real": with_gaps((rng.normal(size=N_ROWS) * 10.0 ** rng.integers(-20, 20, N_ROWS)).tolist()),
        "x_whole": with_gaps(rng.integers(1990, 2020, N_ROWS).tolist()),
        "x_full": rng.integers(-9, 9, N_ROWS).tolist(),
        "x_plain": rng.normal(size=N_ROWS).tolist(),
        "user_id": with_gaps((2**60 + rng.permutation(N_ROWS)).tolist()),
        "name": [f"row {at}" for at in rng.permutation(N_ROWS)],
        "remark": ["some words"] * 6 + [WORDS[at] for at in rng.permutation(len(WORDS))[: N_ROWS - 6]],
        "when": with_gaps([datetime.datetime(1901, 1, 1, 8, 30) + day for day in days]),
    }
    return {name: columns[name] for name in rng.permutation(list(columns)).tolist()}


def save(columns, path):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    if path.suffix == ".parquet":
        parquet.write_table(pa.table(columns), path)
    elif path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(
                [str(cell) if type(cell) is int and cell > 2**53 else cell for cell in row]
            )
        for cell in (cell for row in workbook.active for cell in row if cell.data_type == "e"):
            cell.data_type = "s"
        workbook.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=TEXT_FORMATS[path.suffix[1:]]).writerows(rows)


def spelled(path, delimiter=None):
    """The file's rows as text, read without ngsi."""
    if path.suffix == ".parquet":
        table = parquet.read_table(path)
        rows = [table.column_names, *zip(*table.to_pydict().values(), strict=True)]
    elif path.suffix == ".xlsx":
        sheet = openpyxl.load_workbook(path).active
        assert all(cell.data_type not in "ef" for row in sheet for cell in row)
        rows = sheet.values
    else:
        with path.open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file, delimiter=delimiter or TEXT_FORMATS[path.suffix[1:]]))
    return [["" if cell is None else str(cell) for cell in row] for row in rows]


def fill(path, output, value=0.25, **options):
    table = load_table(path, keep_original=True, **options)
    write_table(table, np.nan_to_num(table.values, nan=value), output)
    return table


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("source", [*TEXT_FORMATS, "xlsx", "parquet"])
def test_whatever_was_not_filled_comes_back(source, output, tmp_path):
    given, written = tmp_path / f"in.{source}", tmp_path / f"out.{output}"
    for seed in range(4):
        save(random_columns(seed), given)
        fill(given, written)
        names, *rows = spelled(given)
        data = [at for at, name in enumerate(names) if name.startswith("x_")]
        rows = [["0.25" if at in data and not cell else cell for at, cell in enumerate(row)] for row in rows]
        if output == "npy":
            assert np.load(written).tolist() == [[float(row[at]) for at in data] for row in rows]
            continue
        found_names, *found = spelled(written, ";" if (source, output) == ("txt", "csv") else None)
        assert found_names == names
        for at, name in enumerate(names):
            # A typed column that holds fractions cannot tell 2007 from 2007.0.
            read = float if name == "x_real" or (name == "x_whole" and output == "parquet") else str
            assert [read(row[at]) for row in found] == [read(row[at]) for row in rows], (seed, name)


def save_h5ad(path, matrix):
    with h5py.File(path, "w") as file:
        file["X"] = matrix


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("source", ["npy", "npz", "mat", "mtx", "h5ad"])
def test_bare_matrices_come_back(source, output, tmp_path):
    given, written = tmp_path / f"in.{source}", tmp_path / f"out.{output}"
    rng = np.random.default_rng(0)
    matrix = np.column_stack([rng.normal(size=(N_ROWS, 2)), rng.integers(1990, 2020, N_ROWS)])
    matrix[[3, 8], [0, 2]] = np.nan
    savers = {"npy": np.save, "npz": np.savez, "mtx": scipy.io.mmwrite, "h5ad": save_h5ad}
    savers.get(source, lambda path, values: scipy.io.savemat(path, {"X": values}))(given, matrix)
    before = fill(given, written).values
    np.testing.assert_allclose(before, matrix, rtol=1e-15)
    rows = np.load(written) if output == "npy" else spelled(written)[-N_ROWS:]
    assert np.array(rows, float).tolist() == np.nan_to_num(before, nan=0.25).tolist()
    assert output in ("npy", "parquet") or rows[0][2] == str(int(matrix[0, 2]))


def test_text_keeps_its_spelling_and_its_header(tmp_path):
    text = "site,a,b,c\n,mg,kg,s\nx,1.50,<0.5,14.9 p\ny,1e3,2,\nz,NA,$3,7\nw,2,4,8\n"
    (tmp_path / "in.csv").write_text(text)
    table = load_table(tmp_path / "in.csv", keep_original=True)
    filled = table.values.copy()
    filled[1, 2] = 6
    write_table(table, filled, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text.replace("2,\n", "2,6\n")


def test_workbook_cells_keep_their_types(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["day", "a", "b", "at", "remark"])
    for day in range(1, 6):
        moment = datetime.datetime(2020, 1, day, 9, 15)
        workbook.active.append(
            [moment.date(), day**2 / 4, day % 2 == 0, moment, "fine" if day > 1 else "#DIV/0!"]
        )
    workbook.save(tmp_path / "in.xlsx")
    fill(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    written = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.data_type for cell in written[2]] == list("dnbde")
    assert list(written.values) == list(openpyxl.load_workbook(tmp_path / "in.xlsx").active.values)


def test_parquet_keeps_its_types_and_its_index(tmp_path):
    frame = pd.DataFrame(
        {
            "name": list("abcd"),
            "single": np.array([0.1, np.nan, 3, 2], np.float32),
            "count": pd.array([1, None, 5, 2]),
            "flag": pd.array([True, None, False, True]),
            "tags": [[1], [], [2, 3], None],
        },
        pd.RangeIndex(100, 104, name="visit"),
    )
    frame.to_parquet(tmp_path / "in.parquet")
    expected = pd.read_parquet(tmp_path / "in.parquet").astype({"count": float, "flag": float})
    expected.iloc[1, 1:4] = 0.25
    for options in ({}, {"row_labels": "name"}):
        fill(tmp_path / "in.parquet", tmp_path / "out.parquet", **options)
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected)
        fill(tmp_path / "in.parquet", tmp_path / "out.csv", **options)
        assert spelled(tmp_path / "out.csv")[2] == ["101", "b", "0.25", "0.25", "0.25", "[]"]


def test_parquet_with_levels_of_names(tmp_path):
    rows, columns = (pd.MultiIndex.from_product([list(a), list(b)]) for a, b in (("ab", "cd"), ("pq", "xy")))
    frame = pd.DataFrame(np.where(np.eye(4), np.nan, 1.5), rows, columns)
    frame.to_parquet(tmp_path / "in.parquet")
    fill(tmp_path / "in.parquet", tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame.fillna(0.25))


def test_far_dates_from_spark(tmp_path):
    dates = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1), datetime.datetime(2020, 5, 1)]
    table = pa.table({"a": [1.5, None, 2], "until": dates})
    parquet.write_table(
        table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    fill(tmp_path / "in.parquet", tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet")["until"].to_pylist() == dates
    read = fill(tmp_path / "in.parquet", tmp_path / "out.xlsx")
    assert "dates before 1900" in check_copy(read, "out.xlsx")[0]
    assert [row[1][:10] for row in spelled(tmp_path / "out.xlsx")[1:]] == [str(date.date()) for date in dates]


@pytest.mark.parametrize(
    ("text", "name", "loss"),
    [
        ("id,a\n1152921504606846977,1.5\n1152921504606846978,2.5\n", "o.xlsx", "'id' as text"),
        ("n,a\nx,1.5\ny,2.5\n", "o.npy", "numbers alone"),
        ("n,a\nx,1.5 p\ny,2.5\n", "o.parquet", "without their flags"),
        ("n,a\n=x(),1.5\ny,2.5\n", "o.csv", "apostrophe"),
        ("Title\n\nn,a,b\nx,1.5,1\ny,2.5,4\n", "o.csv", "1 line above the table"),
        ("n,a\nx\x1b,1.5\ny,2.5\n", "o.xlsx", "cannot write o.xlsx.*control characters"),
        ("a,a\n1.5,4\n2.5,3\n", "o.parquet", "cannot write o.parquet.*'a' repeats"),
    ],
)
def test_what_a_format_cannot_hold_is_known_beforehand(text, name, loss, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    table = load_table(tmp_path / "in.csv", keep_original=True)
    if loss.startswith("cannot"):
        with pytest.raises(InputError, match=loss):
            check_copy(table, name)
    else:
        assert loss in " ".join(check_copy(table, name))


@pytest.mark.parametrize("output", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("source", ["csv", "xlsx", "parquet"])
def test_words_can_be_fills(source, output, tmp_path):
    columns = {
        "colour": ["red", None, "red", "blue"],
        "size": ["big", "small", None, "big"],
        "pet": ["cat"] * 4,
    }
    save(columns, tmp_path / f"in.{source}")
    table = load_table(tmp_path / f"in.{source}", keep_original=True, allow_text_only=True)
    table = with_labels_as_columns(table, pd.RangeIndex(4)) if table.has_row_labels else table
    filled = table.full_frame(table.values)
    filled.loc[1, "colour"], filled.loc[2, "size"] = "green", "tiny"
    write_table(table, filled, tmp_path / f"out.{output}")
    columns["colour"][1], columns["size"][2] = "green", "tiny"
    assert spelled(tmp_path / f"out.{output}") == [
        list(columns),
        *map(list, zip(*columns.values(), strict=True)),
    ]


@pytest.mark.parametrize(("terminal", "label"), [(True, r"\x1b[2Jx"), (False, "\x1b[2Jx")])
def test_escape_codes_reach_a_pipe_but_not_a_terminal(terminal, label, tmp_path, monkeypatch):
    (tmp_path / "in.csv").write_text("n,a\n\x1b[2Jx,1.5\nyyyyyyyyyyyyyyyy,2.5\n")
    monkeypatch.setattr(sys, "stdout", screen := io.StringIO())
    monkeypatch.setattr(screen, "isatty", lambda: terminal)
    fill(tmp_path / "in.csv", "-")
    assert screen.getvalue().splitlines()[1] == f"{label},1.5"


@pytest.mark.bench_but("simulate G -o --standard output")
@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(
    ("arguments", "place"),
    [
        ("simulate G -o out.xlsx", "temporary folder"),
        ("simulate G --shape 2 2 -o out.xlsx", "out.xlsx"),
        ("simulate G -o -", "standard output"),
        ("discover -", "temporary folder"),
    ],
)
def test_a_full_disk_is_named_in_one_line(arguments, place, tmp_path):
    program = (
        "from resource import *; import ngsi.cli; setrlimit(RLIMIT_FSIZE, (3000, 3000)); ngsi.cli.main()"
    )
    with (tmp_path / "printed").open("w") as printed:
        done = subprocess.run(
            [sys.executable, "-B", "-c", program, *arguments.split()],
            input="1,2\n" * 5000,
            stdout=printed,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
        )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and place in line and os.strerror(errno.EFBIG) in line
    assert os.listdir(tmp_path) == ["printed"]
