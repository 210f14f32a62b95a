"""A sorted table is not dynamics, and a series still is."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import ngsi
from ngsi.matrix.prepare.sorting import names_are_ordered


def has_chain(result):
    return any("C" in structure for structure in result.candidates.structure)


def test_rows_sorted_by_a_column_keep_their_factors_unless_order_is_asked_for():
    frame = pd.DataFrame(ngsi.simulate("GG+G", shape=(300, 12), size=2), columns=list("lkjihgfedcba"))
    found = ngsi.discover(frame.sort_values("e"))
    assert (str(found.structure), found.sizes) == ("GG+G", {"rank": 2}) and not has_chain(found)
    assert "sorted by 'e'" in " ".join(found.notes)
    assert has_chain(ngsi.discover(frame.sort_values("e"), order="rows", depth=1))


@pytest.mark.parametrize("labelled", [False, True])
def test_classes_stored_one_after_another_are_clusters(labelled):
    values, parts = ngsi.simulate("MG+G", shape=(240, 10), size=4, noise=0.3, return_components=True)
    frame = pd.DataFrame(values).assign(kind=[f"k{label}" for label in parts["row_clusters"]])
    frame = frame.sort_values("kind").reset_index(drop=True)
    found = ngsi.discover(frame if labelled else frame.drop(columns="kind"))
    assert found.sizes["row_clusters"] == 4 and "C" not in str(found.structure)
    assert ("blocks of 'kind'" if labelled else "4 blocks") in " ".join(found.notes)


def test_answers_listed_pattern_by_pattern_are_no_series():
    answers = pd.DataFrame(ngsi.simulate("GG+G", shape=(400, 5), size=1, types="binary"))
    found = ngsi.discover(answers.sort_values(list(answers), ignore_index=True), depth=1)
    assert not has_chain(found) and "one column after another" in " ".join(found.notes)


def slightly_ordered(persistence):
    rng = np.random.default_rng(0)
    factor = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], rng.normal(size=400))
    values = np.outer(factor, rng.normal(size=8)) + 0.4 * rng.normal(size=(400, 8))
    return pd.DataFrame(values, columns=list("hgfedcba"))


@pytest.mark.bench
def test_the_slight_order_of_small_batches_needs_dates_and_a_plain_one_does_not():
    rng, slight = np.random.default_rng(1), slightly_ordered(0)
    slight += slight.to_numpy()[rng.permutation(400)][np.cumsum(rng.random(400) < 0.25)]
    found = ngsi.discover(slight)
    assert str(found.structure) == "GG+G" and "explains their order better than time" in " ".join(found.notes)
    assert "C" in str(ngsi.discover(slight.set_axis(pd.date_range("2020", periods=400))).structure)
    assert "C" in str(ngsi.discover(slightly_ordered(0.95)).structure)


def test_rows_with_names_are_things_and_not_times():
    names = ["".join(letters) for letters in product("abcdefghijklmnopqrst", repeat=2)]
    assert not has_chain(ngsi.discover(slightly_ordered(0.95).set_axis(names), depth=1))


def test_a_series_with_one_rising_column_is_still_a_series():
    values = ngsi.simulate("(CG+G)G+G", shape=(300, 12), size=2, noise=0.3)
    values[:, 0] = np.abs(values[:, 0]).cumsum()
    assert "C" in str(ngsi.discover(values).structure)


@pytest.mark.parametrize(
    ("names", "ordered"),
    [
        (range(4), True),
        (["1990", "1991", "1995"], True),
        (["NIR.900 nm", "NIR.902 nm", "NIR.904 nm"], True),
        (["pixel_0_7", "pixel_1_0", "pixel_1_1"], True),
        (["Jan", "Feb", "Mar"], True),
        (["1 May 2020", "1 June 2020", "1 July 2020"], True),
        (["height", "weight", "age"], False),
        (["Q1", "Q2", "Q3"], False),
        (["A1", "A2", "C1"], False),
        (["x3", "x1", "x2"], False),
    ],
)
def test_columns_have_an_order_only_if_their_names_say_so(names, ordered):
    assert names_are_ordered(pd.Index(names), False) == ordered
