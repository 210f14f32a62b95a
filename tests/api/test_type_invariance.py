"""A column's type follows from its values, whatever their unit and however many there are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ngsi
from ngsi.io.frames.convert import as_table
from ngsi.io.read import load_table
from ngsi.matrix.fit.growth import grow
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.models.independent import Independent
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.prepare.steps import prepare

LOANS = {
    "age": "continuous",
    "price": "continuous",
    "income": "positive",
    "savings": "positive",
    "balance": "continuous",
    "term": "ordinal",
    "owner": "binary",
    "arrears": "count",
}


def loans(seed, rows=4000):
    """Whole numbers throughout."""
    rng = np.random.default_rng(seed)
    z = 0.6 * rng.normal(size=rows) + 0.8 * rng.normal(size=(len(LOANS), rows))
    term = 6 * np.clip(np.rint(6 + 2.2 * z[5]), 1, 10)
    term[-1] = 78
    columns = [
        42 + 8 * z[0],
        1500 + 330 * z[1],
        np.exp(5 + 0.8 * z[2]),
        np.exp(7 + 2.5 * z[3]) * (z[3] > -0.8),
        np.maximum(400 + 500 * z[4], 0),
        term,
        z[6] > 0,
        rng.poisson(np.exp(0.5 + 0.6 * z[7])),
    ]
    return np.column_stack(columns).round()


def names(prepared):
    return [prepared.types[at].name for at in range(len(prepared.columns))]


def standard(cells):
    return (cells - cells.mean(axis=0)) / cells.std(axis=0)


@pytest.mark.parametrize("seed", range(4))
def test_neither_units_nor_rows_change_the_types_or_the_cells(seed):
    values = loans(seed)
    whole = prepare(values.copy())
    assert names(whole) == list(LOANS.values())
    assert np.isfinite(whole.types.censored[:, 0]).tolist() == [x in ("savings", "balance") for x in LOANS]
    for unit in (1e-3, 1e3, np.random.default_rng(seed).lognormal(0, 3, len(LOANS))):
        other = prepare(values * unit)
        assert names(other) == names(whole)
        assert_allclose(standard(other.values), standard(whole.values), atol=1e-6)
    for rows in (500, 2000):
        other = prepare(values[:rows].copy())
        assert names(other) == names(whole) and (other.types.power == whole.types.power).all()
        assert (np.mean(standard(other.values) * standard(whole.values[:rows]), axis=0) > 0.999).all()


def test_a_count_in_another_unit_is_filled_and_drawn_in_that_unit():
    values = loans(0, 200)[:, [0, 2, 7]]
    values[:20, 2] = np.nan
    plain, tenths = (ngsi.fit(values / [1, 1, unit], "GG+G", sizes=1) for unit in (1, 10))
    assert_allclose(tenths.impute() * [1, 1, 10], plain.impute(), rtol=1e-4)
    assert_array_equal(tenths.sample(200)[:, 2], plain.sample(200)[:, 2] / 10)
    assert_array_equal(tenths.impute(values="likeliest")[:, 2], plain.impute(values="likeliest")[:, 2] / 10)
    with pytest.warns(UserWarning, match="no order"):
        assert tenths.forecast(1, level=90)[2][0, 2] == plain.forecast(1, level=90)[2][0, 2] / 10


@pytest.mark.parametrize("width", [6, 9])
def test_skewed_prices_are_measurements_even_side_by_side(width):
    rng = np.random.default_rng(0)
    assert set(names(prepare(rng.lognormal(6, 0.8, (400, width)).round()))) == {"positive"}


def test_flags_beside_counts_stay_binary_and_rare_counts_do_not():
    rng = np.random.default_rng(0)
    values = rng.poisson([*[2] * 8, 0.02, 1], (400, 10)) * 1.0
    values[:, -1] = values[:, -1] > 0
    assert names(prepare(values)) == [*["count"] * 9, "binary"]


@pytest.mark.parametrize(("width", "has_depth"), [(6, False), (12, False), (20, True)])
def test_what_raises_a_few_counts_alike_is_their_factor(width, has_depth):
    rng = np.random.default_rng(0)
    level = rng.normal(size=300)
    counts = rng.poisson(np.exp(1.5 + 0.6 * level), (width, 300)).T
    found = ngsi.fit(counts, "G" if has_depth else "GG+G")
    assert set(found.types) == {"count"} and ("row_exposure" in found.components) == has_depth
    carried = np.log(found.components["row_exposure"]) if has_depth else found.components["row_factors"]
    assert abs(np.corrcoef(np.ravel(carried), level)[0, 1]) > 0.9


def test_groups_that_lie_decades_apart_are_prepared_as_their_logarithms():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        logs = rng.normal(0, 4, (3, 5))[rng.integers(3, size=200)] + rng.normal(size=(200, 5))
        assert_allclose(prepare(np.exp(logs)).values, prepare(logs).values, atol=1e-6)


def test_a_logarithm_keeps_the_rounding_step_of_a_typical_cell():
    values = np.random.default_rng(0).lognormal(np.log(40), 0.7, (400, 2)).round()
    prepared = prepare(values.copy())
    assert_allclose(prepared.steps * prepared.scale, 1 / np.median(values, axis=0), rtol=0.02)


@pytest.mark.parametrize(("rows", "items", "loading"), [(2000, 5, 0.3), (400, 10, 0.35), (1000, 8, 0.0)])
def test_a_weak_factor_of_binary_items_is_found_and_none_is_made_up(rows, items, loading):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        noise = np.sqrt(1 - loading**2) * rng.normal(size=(rows + 2000, items))
        prepared = prepare(
            (loading * rng.normal(size=(len(noise), 1)) + noise > np.linspace(-1, 0.5, items)) * 1.0
        )
        cells = Cells.of(prepared.values, prepared.steps, prepared.observation)
        training, new = (cells.take(own, np.arange(items)) for own in np.split(np.arange(len(noise)), [rows]))
        factors = grow(margins := Independent(training))
        assert factors.size == 1 and factors.visible == (loading > 0)
        assert (factors.score_rows(new).sum() > margins.score_rows(new).sum()) == (loading > 0)


def halves(shared=0):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 1)) + 0.4 * rng.normal(size=(300, 8))
    values[:140, : 4 - shared] = values[140:, 4:] = np.nan
    return values


def test_halves_that_share_no_column_are_named_and_are_no_groups():
    prepared = prepare(halves())
    assert "2 blocks that share no observed column: 140 rows (0, 1," in " ".join(prepared.notes)
    assert [block.columns.tolist() for block in prepared.blocks] == [[4, 5, 6, 7], [0, 1, 2, 3]]
    points = GroupFinder(prepared).cloud(np.arange(300)).points
    assert_allclose(points[:140].std(axis=0), points[140:].std(axis=0), rtol=0.25)
    assert not prepare(halves(shared=1)).blocks


def test_none_among_counts_is_noted_unless_it_was_named(tmp_path):
    frame = pd.DataFrame(loans(0, 60)[:, [0, 2, 7]], columns=["a", "b", "c"]).astype(object)
    frame.loc[:6, "c"], frame.loc[9, "c"] = "none", None
    frame.to_csv(path := tmp_path / "loans.csv", index=False)
    for table in (as_table(frame), load_table(path)):
        assert "7 cells marked 'none'" in " ".join(table.notes)
    assert "means zero" not in " ".join(load_table(path, missing="none").notes)
