"""Folders of Parquet parts, and what a Parquet file says about its columns."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from ngsi import InputError, limits, read_matrix, read_table
from ngsi.io.read import load_table
from ngsi.io.write import write_table

DAYS = [datetime.datetime(2024, 1, day) for day in (1, 2, 3, 3)]


def save_parts(folder, first, second):
    """The second part also has its columns in another order."""
    parquet.write_table(pa.table({"x": [0.5, 1.5], "y": first}), folder / "part-0.parquet")
    parquet.write_table(pa.table({"y": second, "x": [3.5, 2.5]}), folder / "part-1.parquet")


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1.5, None], [7, 4], [1.5, None, 7, 4]),
        ([7, 4], [1.5, None], [7, 4, 1.5, None]),
        (pa.nulls(2), [7, 4], [None, None, 7, 4]),
        (pa.array([7, 4], pa.int32()), [2**40, 1], [7, 4, 2**40, 1]),
        (pa.array([7, 4], pa.float32()), [2**40 + 1, 1], [7, 4, 2**40 + 1, 1]),
        (["a", "b"], pa.array(["a", "c"], pa.large_string()), list("abac")),
        (pa.array(["a", "b"]).dictionary_encode(), ["a", "c"], list("abac")),
        (pa.array(DAYS[:2], pa.timestamp("ms")), pa.array(DAYS[2:], pa.timestamp("ns")), DAYS),
    ],
)
def test_parts_of_different_types_are_one_table(first, second, expected, large, tmp_path, monkeypatch):
    if large:
        monkeypatch.setattr(limits, "LARGE_CELLS", 4)
    save_parts(tmp_path, first, second)
    frame = read_table(tmp_path)
    assert frame["x"].tolist() == [0.5, 1.5, 3.5, 2.5]
    assert [None if pd.isna(cell) else cell for cell in frame["y"]] == expected


def test_parts_that_no_type_holds_are_not_called_damaged(tmp_path):
    save_parts(tmp_path, [1.5, 2.5], DAYS[:2])
    with pytest.raises(InputError, match="no one type holds.*Field y"):
        read_matrix(tmp_path)


def test_what_pandas_noted_of_the_first_part_does_not_bind_the_others(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    pd.DataFrame({"x": [0.5, 1.5], "y": pd.array([7, None])}).to_parquet(folder / "a.parquet")
    pd.DataFrame({"x": [3.5, 2.5], "y": [0.25, 3]}).to_parquet(folder / "b.parquet")
    table = load_table(folder, keep_original=True)
    write_table(table, np.nan_to_num(table.values, nan=2), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["y"].tolist() == [7, 2, 0.25, 3]


def test_a_dropped_column_never_labels_the_rows(tmp_path):
    emails = [f"{name}@example.org" for name in "abc"]
    pd.DataFrame({"email": emails, "x": [0.5, 3, 2], "y": [7, 1.5, 4]}).to_parquet(tmp_path / "t.parquet")
    assert load_table(tmp_path / "t.parquet").row_labels.tolist() == emails
    assert load_table(tmp_path / "t.parquet", drop="email").row_labels.tolist() == [0, 1, 2]


def test_an_ordered_dictionary_keeps_its_order_through_a_copy(tmp_path):
    levels = ["low", "mid", "high"]
    grade = pa.DictionaryArray.from_arrays(pa.array([2, None, 0, 2, 1], pa.int8()), levels, ordered=True)
    columns = {"x": [0.5, 3, 2, 8, 1], "grade": grade}
    parquet.write_table(pa.table(columns), tmp_path / "in.parquet", row_group_size=2)
    table = load_table(tmp_path / "in.parquet", keep_original=True)
    filled = table.full_frame(table.values)
    filled.loc[1, "grade"] = "mid"
    write_table(table, filled, tmp_path / "out.parquet")
    for name in ("in.parquet", "out.parquet"):
        assert read_table(tmp_path / name)["grade"].dtype == pd.CategoricalDtype(levels, ordered=True)
    assert read_table(tmp_path / "out.parquet")["grade"].tolist() == ["high", "mid", "low", "high", "mid"]
