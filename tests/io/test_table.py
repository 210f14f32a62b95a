"""Data from a Python session becomes a Table, and comes back in its own form."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ngsi import InputError
from ngsi.io.frames.convert import as_table
from ngsi.io.saved.table import from_state, to_state

NUMBERS = np.random.default_rng(0).normal(size=(6, 3))
DATES = pd.date_range("2021-03-26", periods=6, tz="Europe/Paris")
MIXED = pd.DataFrame(
    {
        "name": list("uvwxyz"),
        "a": NUMBERS[:, 0],
        "when": DATES,
        "b": pd.array([1, None, 3, 1, 2, 2], dtype="Int8"),
        "kind": pd.Categorical(["lo", "hi", None, "lo", "hi", "hi"], ["lo", "hi"], ordered=True),
        "c": pd.array([True, False, None, True, True, False], dtype="boolean"),
        "user_id": pd.array([2**60 + 1024 * n for n in (5, 3, 9, 1, 2, 7)], dtype="Int64"),
        "d": [Decimal("1.5"), "2.5", None, "n/a", 3, 4.5],
        "text": pd.array(["x", None, "y", "z", "x", "x"], dtype="string"),
        "span": pd.to_timedelta([1, None, 3, 4, 5, 6], unit="h"),
        "band": pd.cut(NUMBERS[:, 1], 2),
        "odd": [datetime.date(2020, 1, 1), ("a", 1), b"\x00", float("nan"), datetime.time(3), "x"],
        "zip": ["00501", "10001", "02134", "00501", "90210", "60601"],
    }
)
INDEXES = [
    pd.RangeIndex(10, 22, 2, name="n"),
    pd.Index([1.5, np.nan, np.inf, 2, 3, 4]),
    pd.Index(["a", 1, None, ("b", 2), 2.5, "a"], tupleize_cols=False),
    DATES,
    pd.period_range("2020Q1", periods=6, freq="Q"),
    pd.interval_range(0, 6),
    pd.CategoricalIndex(list("aabbcc")),
    pd.MultiIndex.from_product([["x", "y"], DATES[:3].tolist()], names=["site", None]),
]


def restored(table):
    state, arrays = to_state(table)
    assert all(array.dtype.kind in "if" for array in arrays.values())
    return from_state(json.loads(json.dumps(state, allow_nan=False)), arrays)


def test_float64_is_not_copied():
    assert as_table(NUMBERS).values is NUMBERS
    frame = pd.DataFrame(NUMBERS, copy=False)
    assert np.shares_memory(as_table(frame).values, NUMBERS)


@pytest.mark.parametrize(
    "data",
    [
        [[1, None], [3, 4]],
        [["1", "NA"], ["3", "4"]],
        np.ma.masked_invalid([[1, np.inf], [3, 4]]),
        np.ma.masked_equal([[1, -9], [3, 4]], -9),
        np.array([[1, np.nan], [3, 4]], dtype=np.float16),
        pd.DataFrame([[1, None], [3, 4]]).convert_dtypes(),
        pd.DataFrame([[1, None], [3, 4]]).convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_kinds_of_gap(data):
    values = as_table(data).values
    assert values.dtype == np.float64
    np.testing.assert_array_equal(values, [[1, np.nan], [3, 4]])


def test_sparse_input_is_summed_without_being_changed():
    repeated = sparse.csr_matrix(([1.0, 2.0, 5.0], [1, 1, 0], [0, 2, 3]), shape=(2, 2))
    table = as_table(repeated)
    assert table.values.toarray().tolist() == [[0, 3], [5, 0]]
    assert repeated.data.tolist() == [1, 2, 5]
    assert (restored(table).values != table.values).nnz == 0
    assert isinstance(table.like_input(table.values), np.ndarray)


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: type(index).__name__)
def test_a_frame_comes_back_whole_even_after_saving(index):
    frame = MIXED.set_axis(index)
    before = frame.copy()
    table = as_table(frame)
    assert list(table.column_labels) == list("abcd")
    expected = frame.assign(**dict.fromkeys("abcd", 7.0))
    for version in (table, restored(table)):
        pd.testing.assert_frame_equal(version.like_input(np.full((6, 4), 7.0)), expected)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("columns", [["a", "a", "b"], [2, 0, 1], [("x", 1), ("x", 2), ("y", 1)]])
def test_dropped_columns_keep_their_place(columns):
    frame = pd.DataFrame(NUMBERS, columns=pd.Index(columns))
    table = as_table(frame, drop=[columns[2]])
    table = restored(as_table(table, drop=[columns[2]]))
    np.testing.assert_array_equal(table.values, NUMBERS[:, :2])
    pd.testing.assert_frame_equal(table.like_input(table.values), frame)


def test_drop_and_transpose_of_an_array():
    table = as_table(NUMBERS, drop=1)
    np.testing.assert_array_equal(table.like_input(np.zeros((6, 2))), NUMBERS * [0, 1, 0])
    np.testing.assert_array_equal(table.transposed().numeric_frame(), NUMBERS[:, [0, 2]].T)
    with pytest.raises(InputError, match="no column '9'"):
        as_table(NUMBERS, drop=9)


@pytest.mark.parametrize(
    ("name", "column", "fate"),
    [
        ("anything", np.arange(40), "aside"),
        ("subject_id", np.arange(40) // 4, "aside"),
        ("Respondent", np.random.default_rng(0).permutation(40) * 977, "aside"),
        ("time", np.linspace(0, 1, 40), "aside"),
        ("ref", np.random.default_rng(0).permutation(40), "warned"),
        ("ref", np.arange(40) ** 2, "warned"),
        ("acid", np.arange(40) % 7, "data"),
        ("year", 1970 + np.arange(40) % 5, "data"),
        ("x", np.exp(np.arange(40) / 9), "data"),
    ],
)
def test_identifier_columns(name, column, fate):
    frame = pd.DataFrame({name: column, "v": np.sin(np.arange(40)), "w": np.cos(np.arange(40))})
    table = as_table(frame)
    assert (name not in table.column_labels) == (fate == "aside")
    assert any(name in note and "ID" in note for note in table.notes) == (fate != "data")
    assert as_table(frame.to_numpy()).shape == (40, 3)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (None, "not NoneType"),
        ("table.csv", "read_matrix"),
        ([[[1, 2, 3]]], "2 dimensions"),
        ([[1, 2], [3]], "differ in length"),
        ([[1, "x"], [3, 4]], "row 1, column 2.*'x'"),
        (np.zeros((2, 2), dtype="datetime64[s]"), "not numeric"),
        (pd.DataFrame(), "empty"),
        (pd.DataFrame({"a": [1, "oops", 3], "b": 1}), "row 2.*column 'a' holds 'oops'"),
        (pd.DataFrame({"a": [1.5, -np.inf]}, ["p", "q"]), r"row 2 \('q'\), column 'a' is infinite"),
        (sparse.csr_array([[0, 0], [0, np.inf]]), "row 2, column '1' is infinite"),
        (sparse.csr_array([[1j, 0]]), "complex"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unfit_data(data, complaint):
    with pytest.raises(InputError, match=complaint):
        as_table(data)


def test_damaged_state():
    state, arrays = to_state(as_table(NUMBERS))
    for damaged in ((state, {"values": NUMBERS[1:]}), ({**state, "row_labels": {}}, arrays), (state, {})):
        with pytest.raises(InputError, match="damaged"):
            from_state(*damaged)
