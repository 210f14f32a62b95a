"""The quick ways with a run of cells agree with the ways with one cell."""

import csv
import io
import sys

import numpy as np
import pandas as pd
import pytest

from ngsi.io.cells.numbers import NumberReader, may_hold_formulas, with_formula_guard
from ngsi.io.write import write_frame, write_pieces
from ngsi.io.writers.copy import Column, Copy

SPELLINGS = [
    *("1", "-0", "007", "0.1", "0,1", "1.234", "1,234", "1e5", "-1.5E-07", "1,5e+3", "1e999", "9" * 25),
    *("", "NA", "NaN", "nan", "None", "nil", "1.", ".5", "1,", "+1", " 1", "1\n2", "1_0", "<1", "١", "NA1"),
]


@pytest.mark.parametrize("decimal", ".,")
def test_many_cells_are_read_as_each_would_be_or_not_at_all(decimal):
    reader, taken = NumberReader(decimal), []
    for cell in SPELLINGS:
        if (numbers := reader.read_many(["2", cell, ""])) is not None:
            np.testing.assert_array_equal(numbers, [2, reader.read_plain(cell), np.nan])
            taken.append(cell)
    assert {"1", f"0{decimal}1", "1e5", "", "NA"} <= set(taken) and "None" not in taken


def test_no_formula_passes_the_quick_look():
    formulas = ["=A1", "+SUM(A1)", "-cmd|x", "@a!b", "-'a' #b"]
    assert all(with_formula_guard(cell) != cell and may_hold_formulas(["1", cell]) for cell in formulas)
    assert not may_hold_formulas(["-1.5", "a@b.org", "+44 1"])


@pytest.mark.parametrize("word", ["plain", "a,b", 'say "a"', "two\nlines", ""])
def test_a_written_table_is_what_the_csv_module_would_write(tmp_path, word):
    frame = pd.DataFrame({"word": ["x", word], "size": [1e-7, np.nan], "whole": [10.0, -np.inf], "n": [1, 2]})
    write_frame(frame, path := tmp_path / "a.csv", index=False)
    rows = [frame.columns, ["x", "1e-07", "10.0", "1"], [word, "", "-inf", "2"]]
    csv.writer(expected := io.StringIO(), lineterminator="\n").writerows(rows)
    assert path.read_bytes() == expected.getvalue().encode()


def test_plain_text_gets_its_types_in_parquet(tmp_path):
    spelled = {
        "whole": ["1", "2"],
        "gaps": ["1", "NA"],
        "marked": ["1.0", "2"],
        "long": ["1", str(2**53 + 1)],
    }
    columns = [
        Column(name, np.array(cells, np.dtypes.StringDType()), NumberReader().read_many(cells))
        for name, cells in spelled.items()
    ]
    write_pieces(iter([Copy(columns, [list(spelled)], 0)]), path := tmp_path / "a.parquet")
    found = pd.read_parquet(path)
    assert list(map(str, found.dtypes)) == ["int64", "Int64", "float64", "int64"]
    assert found["long"][1] == 2**53 + 1 and found["gaps"].isna().tolist() == [False, True]


@pytest.mark.parametrize("has_arrow", [True, False])
def test_numbers_are_spelled_as_python_would_with_or_without_arrow(tmp_path, monkeypatch, has_arrow):
    rng, powers = np.random.default_rng(0), 10.0 ** np.arange(-12, 24)
    edges = [*powers, *np.nextafter(powers, 0), *np.nextafter(powers, np.inf), 0.0, -0.0, 5e-324, np.inf]
    numbers = np.concatenate([edges, rng.normal(size=2000) * 10.0 ** rng.integers(-30, 30, 2000)])
    frame = pd.DataFrame({"x": numbers, "y": np.nan})
    if not has_arrow:
        monkeypatch.setitem(sys.modules, "pyarrow", None)
    write_frame(frame, tmp_path / "out.csv", header=False, index=False)
    assert (tmp_path / "out.csv").read_text().splitlines() == [f"{x!r}," for x in numbers.tolist()]
