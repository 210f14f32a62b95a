"""No output replaces or adds to the input, or replaces a file of the user's own."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import io, sparse

import ngsi
from ngsi import analysis
from ngsi.cli import main

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)), columns=list("abcd"))


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)
    for folder in ("d.parquet", "cells"):
        os.mkdir(folder)
    FRAME[:6].to_parquet("d.parquet/part-0.parquet", index=False)
    FRAME[6:].to_parquet("elsewhere.parquet", index=False)
    os.symlink("../elsewhere.parquet", "d.parquet/part-1.parquet")
    os.symlink("d.parquet", "link")
    io.mmwrite("cells/matrix.mtx", sparse.coo_array(FRAME))
    Path("cells/features.tsv").write_text("".join(f"g{at}\n" for at in range(12)))
    Path("cells/barcodes.tsv.gz").write_bytes(gzip.compress(b"A\nC\nG\nT\n"))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refusal(command, monkeypatch):
    monkeypatch.setattr(analysis, "analyse", lambda *_, **__: pytest.fail("the search began"))
    before = contents()
    done = CliRunner().invoke(main, command.split())
    assert done.exit_code == 2 and contents() == before
    return done.output


@pytest.mark.parametrize(
    "command",
    [
        "impute d.parquet -o d.parquet/part-0.parquet",
        "impute d.parquet -o d.parquet/new.parquet",
        "impute d.parquet -o o.csv --std link/part-0.parquet",
        "impute link -o cells/../elsewhere.parquet",
        "forecast d.parquet --steps 1 -o d.parquet/next.parquet",
        "discover d.parquet --report d.parquet/report.html",
        "discover d.parquet --export d.parquet/new/tables",
        "discover cells --save cells/matrix.mtx",
        "impute cells -o cells/features.tsv",
        "impute cells/matrix.mtx -o cells/barcodes.tsv",
    ],
)
def test_commands_leave_every_part_of_the_input_alone(command, monkeypatch):
    assert "is the input" in refusal(command, monkeypatch)


def test_a_result_leaves_the_files_of_its_frame_alone():
    found, before = ngsi.fit(ngsi.read_table("d.parquet"), "G"), contents()
    for write in (found.save, found.report, found.export):
        with pytest.raises(ngsi.InputError, match="is the input"):
            write("link/new")
    assert contents() == before


def test_a_folder_with_a_matrix_takes_other_files():
    done = CliRunner().invoke(main, ["impute", "cells", "--structure", "G", "-o", "cells/filled.csv"])
    assert done.exit_code == 0 and pd.read_csv("cells/filled.csv", index_col=0).shape == (12, 4)


@pytest.mark.parametrize("name", ["candidates.csv", "loadings.csv"])
def test_an_export_that_could_replace_the_users_file_is_refused_before_the_search(name, monkeypatch):
    Path(name).write_text("name,votes\nAda,12\n")
    assert name in refusal("discover t.csv --export .", monkeypatch)


def test_an_export_replaces_its_own_files_until_they_are_edited():
    ngsi.fit(FRAME, "G").export("tables")
    first = Path("tables/odd_rows.csv").read_text()
    found = ngsi.fit(FRAME[:9], "G")
    found.export("tables")
    assert Path("tables/odd_rows.csv").read_text() != first
    with open("tables/odd_rows.csv", "a") as file:
        file.write("checked by Ada\n")
    before = contents()
    with pytest.raises(ngsi.InputError, match="odd_rows.csv"):
        found.export("tables")
    assert contents() == before
