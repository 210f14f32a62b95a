"""Text and dates beside the numbers, several codes for a gap, and frames of other libraries."""

import datetime

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import ngsi
from ngsi.io.frames.convert import as_table
from ngsi.io.roles.aside import aside_frame

VISITS = pd.DataFrame(
    {
        "pain": ["None", "mild", "sharp", None],
        "weight": [70.5, np.nan, 81.0, 64.25],
        "seen": pd.to_datetime(["2024-01-05", None, "2024-03-01", "2024-03-01"]),
        "country": ["NA", "ZA", "BW", "AO"],
        "zip": ["00501", "10001", "02134", "10001"],
    }
)


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_read_table_gives_every_column(name, tmp_path):
    save = {"csv": VISITS.to_csv, "xlsx": VISITS.to_excel, "parquet": VISITS.to_parquet}[name[2:]]
    save(tmp_path / name, index=False)
    frame = ngsi.read_table(tmp_path / name)
    assert list(frame) == list(VISITS) and cells(frame) == cells(VISITS)
    chosen = ngsi.read_table(tmp_path / name, row_labels="country", drop="zip", missing=["mild", 81])
    assert list(chosen.index) == list(VISITS.country) and chosen.count().to_dict() == {
        "pain": 2,
        "weight": 2,
        "seen": 3,
    }


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        (["02/01/2024", "13/01/2024"], "2024-01-02"),
        (["02/01/2024", "01/13/2024"], "2024-02-01"),
        (["02.01.2024 08:30", "03.01.2024 09:00"], "2024-01-02 08:30"),
        (["5 Mar 2024", "6 Apr 2024"], "2024-03-05"),
        (["2024-03-30T12:00+01:00", "2024-03-31T12:00+02:00"], "2024-03-30 11:00Z"),
        (["02/01/2024", "03/01/2024"], None),
    ],
)
def test_dates_are_never_guessed(dates, first, tmp_path):
    pd.DataFrame({"a": [1.5, 2.5], "seen": dates}).to_csv(tmp_path / "t.csv", index=False)
    frame = ngsi.read_table(tmp_path / "t.csv")
    assert frame["seen"][0] == (pd.Timestamp(first) if first else dates[0])
    assert ("either way round" in frame.attrs["notes"][-1]) == (first is None)


def test_a_table_of_words_alone(tmp_path):
    words = VISITS[["pain", "country"]]
    words.to_csv(tmp_path / "t.csv", index=False)
    table = as_table(ngsi.read_table(tmp_path / "t.csv"))
    assert table.shape == (4, 0) and cells(aside_frame(table)) == cells(words)
    with pytest.raises(ngsi.InputError, match="not a numeric table"):
        ngsi.read_matrix(tmp_path / "t.csv")


def test_a_word_among_numbers_makes_text_that_is_never_analysed_silently(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1.5,2\nabout 3,7\n2.5,4\n4.5,1\n")
    frame = ngsi.read_table(tmp_path / "t.csv")
    assert frame["a"].tolist() == ["1.5", "about 3", "2.5", "4.5"]
    with pytest.raises(ngsi.InputError, match="'about 3' among numbers"):
        as_table(frame)


def test_several_values_mean_missing():
    numbers = np.array([[1.5, 98], [99, 0], [4, 2]])
    for data in (numbers, sparse.csr_array(numbers), pd.DataFrame(numbers)):
        assert as_table(data, missing=[98, 99]).n_missing == 2
        assert as_table(data, missing=(0, 99)).notes[0].endswith("2 cells missing (33.3%).")
    assert numbers[0, 1] == 98
    assert as_table([[1, "lost"], [99, 2]], missing=["lost", 99]).n_missing == 2
    table = as_table(pd.DataFrame({"a": [1, "lost", 99], "b": ["x", "Lost", "99"]}), missing=["lost", 99])
    assert table.n_missing == 2 and aside_frame(table)["b"].count() == 1


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_frames_of_other_libraries_come_back_in_kind(make, tmp_path):
    values = ngsi.simulate("GG+G", shape=(30, 5), size=1, noise=0.1)
    columns = {f"x{at}": column.tolist() for at, column in enumerate(values.T)}
    columns["x0"][3] = None
    others = {
        "user_id": [None] + [2**60 + row for row in range(29)],
        "town": ["Ely", None, "Ulm"] * 10,
        "day": [datetime.date(2024, 1, 1 + row) for row in range(30)],
    }
    data = make(others | columns)
    ngsi.fit(data, "GG+G", sizes=1).save(tmp_path / "m.ngsi")
    for found in (ngsi.fit(data, "GG+G", sizes=1), ngsi.load(tmp_path / "m.ngsi")):
        filled = found.impute()
        assert type(filled) is type(found.reconstruct()) is type(data)
        back = nw.from_native(filled).lazy().collect().to_dict(as_series=False)
        assert back["x0"][3] == pytest.approx(values[3, 0], abs=1.5)
        back["x0"][3] = None
        assert back == others | columns and list(back) == [*others, *columns]
