"""A column's role must show in its values, and a table that is no table of observations earns a note."""

import numpy as np
import pandas as pd
import pytest

import ngsi
from ngsi.io.frames.convert import as_table


def measured(rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 3)), columns=list("abc"))


@pytest.mark.parametrize("seed", range(10))
def test_whole_numbers_with_a_period_in_their_name_are_modelled(seed):
    rng = np.random.default_rng(seed)
    names = ["prep_time", "cook_time", "hours_per_week", "cigs_per_day", "rest_day"]
    frame = measured(40).assign(**{name: rng.integers(20, size=40) for name in names})
    frame["chef"] = rng.integers(18, size=40).astype(str) + np.array("x")
    assert list(as_table(frame.sort_values("prep_time")).column_labels) == [*"abc", *names]


def test_the_keys_of_a_panel_are_set_aside_and_nothing_else():
    frame = measured(60).assign(
        firm=np.repeat(list("pqrstuvwxy"), 6), survey_year=np.tile(range(2000, 2006), 10)
    )
    frame["prep_time"] = np.random.default_rng(0).integers(20, size=60)
    for rows in (frame, frame.sample(45, random_state=0)):
        assert list(as_table(rows).column_labels) == [*"abc", "prep_time"]


def test_the_parts_of_irregular_dates_are_keys_if_they_are_in_order():
    days = pd.Timestamp("2020") + pd.to_timedelta(np.random.default_rng(0).integers(1, 30, 80).cumsum(), "D")
    frame = measured(80).assign(year=days.year, quarter=days.quarter, month=days.month, day=days.day)
    assert list(as_table(frame).column_labels) == list("abc")


@pytest.mark.parametrize(
    ("name", "cells"), [("NO", np.arange(30) * 37 % 211 * 9), ("has_id", np.arange(30) % 2)]
)
def test_a_measurement_with_the_name_of_an_id_is_modelled(name, cells):
    assert name in as_table(pd.concat([pd.Series(cells, name=name), measured(30)], axis=1)).column_labels


def test_long_whole_numbers_are_modelled_or_named():
    long = (1e14 * (measured(40) + 100)).astype(np.int64) + 1
    found = ngsi.fit(long, "G")
    assert list(found.types.index) == list("abc")
    pd.testing.assert_frame_equal(found.impute(), long)
    beside = as_table(long[["a"]].assign(b=measured(40)["b"]))
    assert "Set aside as an apparent ID or index column: 'a'" in " ".join(beside.notes)
    with pytest.raises(ngsi.InputError, match="16th digit"):
        ngsi.fit(10**16 + (measured(40) > 0), "G")


def test_a_covariance_matrix_is_named_and_its_neighbours_are_not():
    def remarks(values):
        return " ".join(as_table(values).notes)

    rng = np.random.default_rng(0)
    points = (rng.normal(size=(50, 1)) + rng.normal(size=(50, 8))) * np.logspace(-1, 3, 8)
    covariances, lower = np.cov(points.T).round(4), np.tri(8, dtype=bool)
    for values in (covariances, np.where(lower, covariances, np.nan), np.where(lower.T, covariances, np.nan)):
        assert "covariance matrix" in remarks(values)
    assert "correlation matrix" in remarks(np.corrcoef(points.T))
    distances = np.abs(points[0] - points[0, :, None])
    confusions = rng.integers(5, size=(8, 8)) + 50 * np.eye(8)
    for values in (
        points[:8],
        distances,
        distances + 1,
        confusions,
        np.where(lower, rng.random((8, 8)), np.nan),
    ):
        assert "looks like a" not in remarks(values)


@pytest.mark.parametrize("shops", [1, 3])
def test_the_parts_of_a_date_make_a_panel_only_with_a_unit(shops):
    keys = pd.MultiIndex.from_product([list("pqr")[:shops], range(2000, 2004), range(1, 13)])
    frame = keys.to_frame(index=False, name=["shop", "year", "month"]).join(measured(len(keys)))
    notes = " ".join(as_table(frame).notes)
    assert ("panel" in notes, "each row's time" in notes) == (shops > 1, shops == 1)


@pytest.mark.parametrize("name", ["idno", "IDNUM", "respid", "hhid"])
def test_a_survey_number_is_no_measurement(name):
    frame = measured(60).assign(**{name: np.random.default_rng(0).integers(1, 10**5, 60)})
    assert list(as_table(frame).column_labels) == [*"abc"]


@pytest.mark.parametrize("name", ["Sample Number", "plant_no", "rep", "index"])
def test_a_counter_that_restarts_is_set_aside_only_under_a_name_that_says_so(name):
    counter = np.delete(np.concatenate([np.arange(1, size) for size in (31, 21, 13)]), [7, 40])
    frame = measured(60).assign(**{name: counter, "age": counter})
    assert list(as_table(frame).column_labels) == [*"abc", "age"]
    assert name in as_table(frame.sample(frac=1, random_state=0)).column_labels


def test_the_design_of_a_survey_is_set_aside_unless_kept(tmp_path):
    rng = np.random.default_rng(0)
    weights, codes = rng.lognormal(size=200), rng.integers(30, size=200)
    frame = measured(200).assign(pspwght=weights, dweight=weights**2, stratum=codes, weight=70 + weights)
    table = as_table(frame)
    assert list(table.column_labels) == [*"abc", "weight"]
    assert "weights or design: 'pspwght', 'dweight', 'stratum'" in " ".join(table.notes)
    frame.to_csv(tmp_path / "survey.csv", index=False)
    assert list(ngsi.read_matrix(tmp_path / "survey.csv", keep="stratum")) == [*"abc", "stratum", "weight"]
    for design in ({"weight": (weights / weights.mean()).round(3)}, {"psu": codes, "strata": codes // 3}):
        assert list(as_table(measured(200).assign(**design)).column_labels) == [*"abc"]


def test_masses_and_salinity_are_no_design():
    rng = np.random.default_rng(0)
    cells = {name: rng.lognormal(size=200) for name in ("sample_weight", "dweight", "psu", "prob")}
    assert as_table(measured(200).assign(**cells, stratum=rng.integers(4, size=200))).shape[1] == 8
