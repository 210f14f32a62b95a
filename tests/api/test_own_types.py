"""Arrays and frames come back from impute() and sample() in their own types, after saving too."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import ngsi

ROWS = 40
RNG = np.random.default_rng(0)
MEASURED = RNG.normal(size=(ROWS, 1)) + 0.3 * RNG.normal(size=(ROWS, 3))
WHOLE = (10 * MEASURED[:, 0] + RNG.normal(size=ROWS) + 50).astype(int).tolist()
LEVELS = ["shy", "calm", "bold"]
WORDS = [LEVELS[at] for at in np.digitize(MEASURED[:, 1], [-0.5, 0.5])]


def with_gap(cells):
    return [None, *cells[1:]]


def fitted_and_loaded(data, folder, **options):
    found = ngsi.fit(data, "G", **options)
    found.save(folder / "m.ngsi")
    return found, ngsi.load(folder / "m.ngsi")


def arrow_table():
    cents = [Decimal(number + at % 7) / 100 for at, number in enumerate(WHOLE)]
    codes = pa.array(with_gap([LEVELS.index(word) for word in WORDS]), pa.int8())
    return pa.table(
        {
            "a": with_gap(MEASURED[:, 0].tolist()),
            "single": pa.array(with_gap(MEASURED[:, 1].tolist()), pa.float32()),
            "long": [*WHOLE[::-1][1:], 2**53 + 1],
            "long_with_gap": with_gap([*np.roll(WHOLE, 5).tolist()[1:], 2**53 + 1]),
            "byte": pa.array(np.roll(WHOLE, 1), pa.uint8()),
            "flag": (MEASURED[:, 2] > 0).tolist(),
            "price": pa.array(with_gap(cents), pa.decimal128(10, 2)),
            "mood": pa.DictionaryArray.from_arrays(codes, LEVELS, ordered=True),
            "seen": [datetime.date(2024, 1, 1)] * ROWS,
            "place": [{"floor": 1, "room": "b"}] * ROWS,
        }
    )


KINDS = {
    "arrow": arrow_table,
    "polars": lambda: pl.from_arrow(arrow_table()).with_columns(pl.col("mood").cast(pl.Enum(LEVELS))),
    "pandas": lambda: arrow_table().to_pandas().assign(long_with_gap=pd.array(arrow_table()[3].to_pylist())),
    "arrow-backed": lambda: arrow_table().to_pandas(types_mapper=pd.ArrowDtype),
}


def types_and_rows(frame):
    if isinstance(frame, pd.DataFrame):
        return frame.dtypes.to_dict(), frame.astype(object).to_dict("records")
    if isinstance(frame, pl.DataFrame):
        return dict(frame.schema), frame.to_dicts()
    return {field.name: field.type for field in frame.schema}, frame.to_pylist()


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_keeps_its_types_and_cells(kind, tmp_path):
    data = KINDS[kind]()
    types, rows = types_and_rows(data)
    for found in fitted_and_loaded(data, tmp_path, categories="mood"):
        assert found.types["mood"] == "ordinal"
        filled_types, filled = types_and_rows(found.impute())
        assert filled_types == types and filled[1:] == rows[1:]
        assert not any(map(pd.isna, filled[0].values()))
        drawn = types_and_rows(found.sample(5))[0]
        assert all(drawn[name] == types[name] for name in ("long", "byte", "flag", "mood"))


def test_whole_numbers_become_floats_only_to_hold_a_fraction():
    frame = pd.DataFrame(MEASURED).assign(count=pd.array(with_gap(WHOLE), "Int16"))
    found = ngsi.fit(frame, "GG+G", sizes=1)
    assert found.impute()["count"].dtype == np.float64 and found.impute()["count"][0] % 1
    assert found.impute(values="likeliest")["count"].dtype == "Int16"


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32, bool])
@pytest.mark.parametrize("make", [np.array, sparse.csr_array])
def test_an_array_keeps_its_type(dtype, make, tmp_path):
    cells = (MEASURED > 0 if dtype is bool else 10 * MEASURED + 50).astype(dtype)
    if dtype is np.int64 and make is np.array:
        cells[4, 1] = 2**53 + 1
    for found in fitted_and_loaded(make(cells), tmp_path):
        filled = found.impute()
        assert filled.dtype == found.sample(3).dtype == dtype
        np.testing.assert_array_equal(filled if make is np.array else filled.toarray(), cells)


@pytest.mark.parametrize("name", [None, "case"])
def test_the_index_that_an_arrow_table_stores_labels_its_rows(name, tmp_path):
    frame = pd.DataFrame(MEASURED, columns=list("abc")).rename_axis(name).query("a > -1")
    for found in fitted_and_loaded(pa.Table.from_pandas(frame), tmp_path):
        assert list(found.types.index) == list("abc") and set(found.odd_rows().index) == set(frame.index)
        pd.testing.assert_frame_equal(found.impute().to_pandas(), frame)
        assert found.sample(3).column_names == list("abc")


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_the_estimator_finds_columns_by_name_in_any_frame(make):
    columns = dict(zip("abc", MEASURED.T, strict=True)) | {"age": WHOLE[::-1], "mood": WORDS}
    options = {"covariates": ["age"], "categories": ["mood"], "types": {"a": "continuous"}}
    model = ngsi.StructureModel("G", **options)
    expected = model.fit_transform(pd.DataFrame(columns))
    np.testing.assert_allclose(model.fit_transform(make(columns)), expected)
    assert type(model.result_.impute()) is type(make(columns))
