"""Two laws, for random tables of every kind in memory and in every format of file.

Filling changes no observed cell, label or type; and a dropped value is in no output but the filled table.
"""

import base64
import re
import warnings
import zipfile
from itertools import product
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from safetensors.numpy import load_file
from scipy import io, sparse

import ngsi
from ngsi.cli import main

ROWS = 30
FIT = ("--structure", "G", "-q")
# Exact in single precision, and far from any other number that an output could hold.
SECRET_NUMBERS = 7654321 + 2 * (np.arange(ROWS) % 2)
SECRET_NUMBER = re.compile(r"(?<![\d.])(7,?654,?32[13]|7\.654\d*e\+06)")


def random_table(seed):
    """Labels, floats with gaps, whole numbers, truth values, words with gaps, and two columns to drop."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(ROWS)
    latent = 3.0 * (order % 2)[:, None] + rng.normal(size=(ROWS, 6))
    floats = np.where(rng.random((ROWS, 3)) < [0.15, 0.15, 0], np.nan, latent[:, :3].round(3))
    words = rng.permutation([["Na", "K", "Ca"], ["NA", "EU", "APAC"], ["AA", "Aa", "aa"]])[0]
    columns = {
        "email": [f"secret{row}@example.org" for row in rng.permutation(ROWS)],
        **dict(zip("abc", floats.T, strict=True)),
        "whole": (40 + 9 * latent[:, 3]).astype(np.int64),
        "flag": latent[:, 4] > 1.5,
        "word": pd.Series(words[order % 3]).mask(np.arange(ROWS) == rng.integers(ROWS)),
        "illness": np.take(["secret flu", "secret gout"], order % 2),
        "pay": SECRET_NUMBERS[order],
    }
    return pd.DataFrame(columns)[["email", *rng.permutation(list(columns)[1:])]]


def numbers_of(table):
    return table[["pay", "a", "b", "c", "whole"]].to_numpy(float)


def save_h5ad(path, values):
    with h5py.File(path, "w") as file:
        file["X"] = values
        for axis, count in zip(("obs", "var"), values.shape, strict=True):
            file.create_group(axis).attrs["_index"] = "_index"
            file[axis]["_index"] = [str(at) for at in range(count)]


FRAMES = {
    "pandas": lambda table: table,
    "indexed": lambda table: table.set_index("email"),
    "two levels": lambda table: table.set_index(["illness", "email"]),
    "nullable": lambda table: table.convert_dtypes(),
    "arrow-backed": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda table: pl.from_pandas(table).cast({"illness": pl.Categorical, "word": pl.Categorical}),
    "lazy": lambda table: (
        pl.from_pandas(table).cast({"illness": pl.Enum(table["illness"].unique().tolist())}).lazy()
    ),
    "arrow": lambda table: pa.Table.from_pandas(table.astype({"illness": "category"}).set_index("email")),
}
MATRICES = {
    "array": numbers_of,
    "single": lambda table: numbers_of(table).astype(np.float32),
    "sparse": lambda table: sparse.csr_array(numbers_of(table)),
}
TABLE_FILES = {
    "t.csv": lambda path, table: table.to_csv(path, index=False),
    "t.tsv.gz": lambda path, table: table.to_csv(path, sep="\t", index=False),
    "t.xlsx": lambda path, table: table.to_excel(path, index=False),
    "t.parquet": lambda path, table: table.to_parquet(path),
    "indexed.parquet": lambda path, table: table.set_index("email").to_parquet(path),
}
MATRIX_FILES = {
    "t.npy": np.save,
    "t.npz": np.savez,
    "t.mat": lambda path, values: io.savemat(path, {"X": values}),
    "t.mtx": lambda path, values: io.mmwrite(path, sparse.coo_array(values)),
    "t.h5ad": save_h5ad,
}
CONVERSIONS = [
    *product(["t.csv", "t.xlsx", "t.parquet"], ["o.csv", "o.xlsx", "o.parquet"]),
    ("t.tsv.gz", "o.tsv"),
    ("indexed.parquet", "o.parquet"),
]
DROPPED = ["email", "illness", "pay"]


def read(name):
    if name.endswith(".npy"):
        return pd.DataFrame(np.load(name))
    if name.endswith(".parquet"):
        return as_pandas(pd.read_parquet(name))
    gaps = {"keep_default_na": False, "na_values": [""]}
    if name.endswith(".xlsx"):
        return pd.read_excel(name, engine="openpyxl", **gaps)
    return pd.read_csv(name, sep="\t" if ".tsv" in name else ",", **gaps)


def as_pandas(answer):
    if isinstance(answer, pl.LazyFrame):
        answer = answer.collect()
    if sparse.issparse(answer):
        answer = answer.toarray()
    frame = answer.to_pandas() if hasattr(answer, "to_pandas") else pd.DataFrame(answer)
    return frame.reset_index(drop=frame.index.names == [None])


def types_of(data):
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.collect_schema()
    if isinstance(data, pd.DataFrame):
        return data.dtypes.to_dict(), data.index.names
    return data.schema.remove_metadata() if isinstance(data, pa.Table) else data.dtype


def assert_only_gaps_differ(filled, given):
    assert given.isna().any(axis=None) and filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(given.isna()), given, check_exact=True)


def text_of(path):
    """All that a file holds, with whatever is packed unpacked."""
    path = Path(path)
    if path.suffix == ".ngsi":
        arrays = load_file(path)
        document = arrays.pop("document").tobytes().decode()
        schema = [base64.b64decode(own) for own in re.findall(r'"frame_schema": "(.*?)"', document)]
        assert "frame_schema" in document
        return f"{document} {schema} {[array.tolist() for array in arrays.values()]}"
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            return str([archive.read(name) for name in archive.namelist()])
    return read(str(path)).to_csv() if path.suffix in (".parquet", ".npy") else path.read_text("utf-8")


def assert_no_secret(*texts):
    for text in texts:
        assert "secret" not in text and not SECRET_NUMBER.search(text)


def run(*args):
    outcome = CliRunner().invoke(main, args, catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # These laws hold whichever clusters are picked, so one fold will do for those too.
    monkeypatch.setattr("ngsi.matrix.select.folds.ENOUGH_HELD_OUT", 1)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(FRAMES | MATRICES)))
def test_in_memory(seed, kind):
    data = (FRAMES | MATRICES)[kind](random_table(seed))
    options = {"drop": DROPPED, "categories": "word"} if kind in FRAMES else {"drop": 0}
    found = ngsi.fit(data, "MG+G", sizes=2, **options)
    filled, std = found.impute(return_std=True)
    assert types_of(filled) == types_of(data)
    assert_only_gaps_differ(as_pandas(filled), as_pandas(data))

    found.save("m.ngsi")
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        tables = [std, found.reconstruct(), found.sample(3), found.forecast(1), ngsi.load("m.ngsi").impute()]
    tables += [found.profile(), found.odd_rows(), found.odd_cells(), *found.components.values()]
    texts = [as_pandas(table).to_csv() + repr(getattr(table, "index", "")) for table in tables]
    assert_no_secret(str(found), str(found.to_dict()), text_of("m.ngsi"), *texts)


@pytest.mark.parametrize(("name", "output"), CONVERSIONS)
def test_files_of_tables(name, output):
    table, std = random_table(CONVERSIONS.index((name, output))), f"std_{output}"
    TABLE_FILES[name](name, table)
    options = [word for column in DROPPED for word in ("--drop", column)]
    said = run("impute", name, "-o", output, "--std", std, "--categories", "word", *options, *FIT)
    assert_only_gaps_differ(read(output), table)
    gaps = table.isna().to_numpy().sum()
    assert f"Filled {gaps} of {gaps} gaps" in said
    assert list(read(std)) == list(table)
    assert_no_secret(said, text_of(std))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MATRIX_FILES)))
def test_files_of_matrices(seed, name):
    values = numbers_of(random_table(seed))
    MATRIX_FILES[name](name, values)
    output = "o.parquet" if name == "t.h5ad" else "o.npy"  # which holds only what was modelled of a frame
    said = run("impute", name, "-o", output, "--std", f"std_{output}", "--drop", "0", *FIT)
    filled = read(output).iloc[:, -values.shape[1] :].set_axis(range(values.shape[1]), axis=1)
    assert_only_gaps_differ(filled, pd.DataFrame(values))
    assert_no_secret(said, text_of(f"std_{output}"))


def test_a_word_that_stays_empty_is_not_counted_as_filled():
    table = random_table(0)[["email", *"abc", "word"]]
    table.iloc[5, 1:] = None
    table.to_csv("t.csv", index=False)
    gaps = table.isna().to_numpy().sum()
    assert f"Filled {gaps - 4} of {gaps} gaps" in run(
        "impute", "t.csv", "-o", "o.csv", "--categories", "word", *FIT
    )


def test_the_report_and_the_exports():
    random_table(0).to_parquet("t.parquet")
    options = [word for column in DROPPED for word in ("--drop", column)]
    options += ["--structure", "MG+G", "--size", "2", "--report", "r.html", "--export", "out"]
    said = run("discover", "t.parquet", "--save", "m.ngsi", *options)
    assert_no_secret(said, *map(text_of, ["r.html", "m.ngsi", *Path("out").glob("*.csv")]))


@pytest.mark.parametrize("layout", ["transposed", "long", "unnamed"])
def test_dropped_labels_in_other_layouts(layout):
    table, options = random_table(0)[["email", *"abc", "whole"]], ["--drop", "email"]
    if layout == "long":
        table.melt("email").assign(illness="secret flu").to_csv("t.csv", index=False)
        options += ["--long", "email,variable,value", "--drop", "illness"]
    elif layout == "unnamed":
        table.rename(columns={"email": ""}).to_csv("t.csv", index=False)
        options = ["--drop", "column 1"]
    else:
        table.to_csv("t.csv", index=False)
        options.append("--transpose")
    said = run("impute", "t.csv", "-o", "o.csv", "--std", "std.csv", *options, *FIT)
    said += run("discover", "t.csv", "--save", "m.ngsi", *options, *FIT)
    assert read("o.csv").iloc[:, 0].tolist() == table["email"].tolist()
    assert_no_secret(said, text_of("std.csv"), text_of("m.ngsi"))
