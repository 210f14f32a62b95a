"""The seed, the order of the rows and the units should move nothing that the Judge is shown."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngsi
from ngsi.matrix.algebra.sources import fixed_point_rotation, sphere
from ngsi.matrix.observe.sample import order_by_value, sample
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.select.folds import Folds

TABLE = ngsi.simulate("GG+G", shape=(80, 6), size=2, noise=0.3, seed=3)


def search(table, **options):
    return ngsi.discover(table, depth=1, order="none", **options)


@pytest.fixture(scope="module")
def first():
    return search(TABLE)


@pytest.mark.parametrize(("table", "seed"), [(TABLE, 4), (TABLE[::-1], 0)])
def test_a_rerun_has_the_same_score_and_confidence(first, table, seed):
    again = search(table, seed=seed)
    assert (again.structure, again.sizes) == (first.structure, first.sizes)
    assert_allclose(again.candidates["score"], first.candidates["score"], atol=1e-4)
    assert again.confidence == pytest.approx(first.confidence, abs=1e-4)


def test_repeats_begin_with_the_folds_of_a_lone_search_and_go_on_to_others(monkeypatch):
    deals, of = [], Folds.of
    monkeypatch.setattr(Folds, "of", lambda *given: deals.append(of(*given)) or deals[-1])
    search(TABLE)
    search(TABLE, seed=5, repeats=2)
    lone, first, second = (folds.row_folds for folds in deals)
    assert_array_equal(first, lone)
    assert (second != lone).mean() > 0.5


def test_rows_with_gaps_are_ordered_alike_however_they_are_stored_and_measured():
    rng, rows = np.random.default_rng(0), np.arange(len(TABLE))
    table, stored = np.where(rng.random(TABLE.shape) < 0.1, np.nan, TABLE), rng.permutation(rows)
    other = table[stored] * rng.uniform(0.01, 100, 6) + 7
    assert_array_equal(stored[order_by_value(other, rows)], order_by_value(table, rows))


def test_independent_components_do_not_depend_on_the_signs_of_the_axes():
    white = sphere(TABLE, 4)
    first, second = (
        own @ fixed_point_rotation(own, 2, np.random.default_rng(0), steps=2)
        for own in (white, white * [1, -1, -1, 1])
    )
    assert_allclose(first, second, atol=1e-9)


@pytest.mark.parametrize("decimals", [1, 9])
def test_a_few_columns_are_prepared_alike_whether_or_not_they_share_a_unit(decimals):
    table = TABLE.round(decimals)
    assert_allclose(prepare(table * [1, 2.54, 1000, 1, 0.001, 1]).values, prepare(table).values, atol=1e-6)


def test_a_long_table_is_searched_on_the_same_rows_however_it_is_stored():
    table = np.random.default_rng(0).normal(size=(5000, 3))
    first, second, other = (
        np.sort(own[sample(own, split, chains=False)[0], 0])
        for own, split in ((table, 0), (table[::-1], 0), (table, 1))
    )
    assert_array_equal(first, second)
    assert len(np.unique(first)) == 2000 and not np.array_equal(first, other)


def test_counts_that_are_written_in_thousandths_are_counted_in_their_own_steps():
    amounts = np.rint(np.exp(np.random.default_rng(0).normal(2, 0.8, (200, 7)))) + 1
    assert_allclose(prepare(amounts * [1000, 1000, 1000, 1, 1, 1, 1]).values, prepare(amounts).values)
