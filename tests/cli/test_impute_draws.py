from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

READERS = {"csv": pd.read_csv, "xlsx": partial(pd.read_excel, engine="openpyxl"), "parquet": pd.read_parquet}


@pytest.fixture
def given(shops, run, monkeypatch):
    for name in ("MOST_SWEEPS", "BURN_IN"):
        monkeypatch.setattr(f"ngsi.record.completions.{name}", 1)
    frame = shops.reset_index().iloc[:, :6]
    frame.loc[:4, "item_a"] = frame.loc[3:9, "town"] = np.nan
    return frame


@pytest.mark.parametrize(
    ("source", "target"), [("csv", "csv"), ("csv", "npy"), ("xlsx", "xlsx"), ("parquet", "parquet")]
)
def test_draws_are_stacked_in_every_format(source, target, given, run):
    getattr(given, f"to_{source.replace('xlsx', 'excel')}")(f"in.{source}", index=False)
    options = "--structure", "G", "--categories", "town"
    told = run("impute", f"in.{source}", "--draws", "3", "-o", f"out.{target}", *options).stderr
    assert "Filled 12 of 12" in told and "Rubin's rules" in told
    expected = pd.concat([given.assign(draw=at) for at in (1, 2, 3)], ignore_index=True)
    if target == "npy":
        expected = expected.select_dtypes("number")
        found = pd.DataFrame(np.load("out.npy"), columns=expected.columns)
    else:
        found = READERS[target](f"out.{target}")
    assert found.notna().all(axis=None) and found["item_a"][::45].nunique() == 3
    pd.testing.assert_frame_equal(found.where(expected.notna()), expected, check_dtype=False)


def test_a_column_named_draw_is_kept_and_std_is_refused(given, run):
    given.rename(columns={"item_b": "draw"}).to_csv("in.csv", index=False)
    assert "'draw_'" in run("impute", "in.csv", "--draws", "1", "-o", "out.csv", "--structure", "G").stderr
    assert_allclose(pd.read_csv("out.csv")["draw"], given["item_b"])
    assert "--std" in run("impute", "in.csv", "--draws", "2", "-o", "-", "--std", "std.csv", status=2).stderr


def test_one_table_keeps_a_last_empty_row_and_points_to_draws(given, run):
    Path("in.csv").write_text(given.to_csv(index=False) + ",,,,,\n")
    outcome = run("impute", "in.csv", "-o", "-", "--structure", "G")
    assert outcome.stdout.splitlines()[46:] == [",,,,,"] and "--draws 20" in outcome.stderr
