"""The short cuts of typed cells against the plain ways, and their fits where cells are nearly certain."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ngsi
from ngsi.matrix.algebra.normal import blurred, log_between, log_cdf
from ngsi.matrix.algebra.stacks import inverse_roots
from ngsi.matrix.fit.engine import fit_model
from ngsi.matrix.fit.whole import polished
from ngsi.matrix.generative import propagation
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.probit import Probit
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.priors.student_mixture import StudentMixture
from ngsi.matrix.rules.registry import LOW_RANK


def test_the_tables_of_the_normal_distribution_are_scipys_also_beyond_their_ends():
    rng = np.random.default_rng(0)
    low, width = rng.uniform(-30, 30, 5000), rng.lognormal(-1, 1, 5000)
    assert_allclose(log_cdf(low), stats.norm.logcdf(low), atol=1e-9)
    middle, high = low + width / 2, low + width
    exact = stats.norm.logpdf(middle) - stats.truncnorm.logpdf(middle, low, high)
    assert_allclose(log_between(low, high), exact, atol=1e-6)
    assert_allclose(log_cdf(np.array([np.nan, np.inf])), [np.nan, 0], atol=1e-12)


@pytest.mark.parametrize(("spread", "error"), [(0.3, 0.005), (0.9, 0.03), (2.0, 0.03)])
def test_a_blurred_probability_has_the_mean_and_derivatives_of_its_integral(spread, error):
    ends, (nodes, weights) = np.linspace(-6, 6, 25), np.polynomial.hermite_e.hermegauss(80)
    below, middle, above = (
        stats.norm.logcdf(ends[:, None] + step + spread * nodes) @ weights / weights.sum()
        for step in (-0.01, 0, 0.01)
    )
    exact = middle, (above - below) / 0.02, (2 * middle - below - above) / 1e-4
    assert_allclose(blurred(log_cdf, np.array(spread**2), ends), exact, atol=error)


@pytest.mark.parametrize("count", [3, 200])
def test_a_stack_is_inverted_also_where_rounding_left_one_matrix_indefinite(count):
    roots = np.random.default_rng(0).normal(size=(count, 5, 9))
    stack = roots @ roots.mT
    for first in (stack[0].copy(), np.diag([1, 1, 1, 1, -1e-12])):
        stack[0] = first
        halves, logs = inverse_roots(stack)
        assert np.isfinite(halves).all()
        assert_allclose((halves.mT @ halves)[1:], np.linalg.inv(stack[1:]), atol=1e-5)
        assert_allclose(logs[1:], np.linalg.slogdet(stack[1:])[1], atol=1e-5)


def test_sites_that_stop_early_give_the_densities_of_those_that_go_on(monkeypatch):
    rng, width = np.random.default_rng(0), 8
    centres, roots = rng.normal(0, 2.5, (4, width)), rng.normal(0, 0.3, (4, width, width))
    prior = StudentMixture(np.full(4, 0.25), centres, roots, 8.0, np.eye(4))
    binary = Probit(np.ones(width), np.tile([0.0, 1.0], (width, 1)), np.zeros((width, 1)))
    cells = replace(
        Observation.gaussian(np.zeros(width), np.ones(width)), groups=((np.arange(width), binary),)
    )
    model = RowModel.of(prior, np.eye(width), np.zeros(width), cells)
    rows = np.array(list(product([0.0, 1.0], repeat=width)))
    found = model.condition(rows).log_density
    assert np.exp(found).sum() == pytest.approx(1, abs=0.005)
    assert_allclose(model.condition(rows[37:38]).log_density, found[37], atol=1e-9)
    monkeypatch.setattr(propagation, "SETTLED", -1.0)
    monkeypatch.setattr(propagation, "BEHIND", np.inf)
    assert_allclose(found, model.condition(rows).log_density, atol=2e-3)


@pytest.fixture(scope="module")
def nearly_certain():
    """A fit of binary columns that a few kinds of rows all but determine."""
    rng = np.random.default_rng(1)
    codes = rng.normal(size=(10, 5))[rng.integers(10, size=300)] + rng.normal(0, 0.1, (300, 5))
    values = codes @ rng.normal(size=(5, 30)) + rng.normal(0, 0.1, (300, 30)) > rng.normal(size=30)
    prepared = prepare(values * 1.0)
    return fit_model(LOW_RANK, Cells.of(prepared.values, None, prepared.observation))


def test_polishing_does_not_ruin_a_fit_whose_loadings_grow_without_end(nearly_certain):
    before = nearly_certain.training_score() / 300
    assert polished(nearly_certain).training_score() / 300 > before - 0.03


def test_new_rows_of_nearly_certain_cells_settle_in_the_rounds_that_they_get(nearly_certain):
    as_new = nearly_certain.score_rows(nearly_certain.emission.data).mean()
    assert as_new > nearly_certain.training_score() / 300 - 0.1


def test_a_factor_gains_nothing_on_unrelated_columns_that_are_mostly_zero():
    rng = np.random.default_rng(0)
    values = rng.exponential(size=(400, 15)) * (rng.random((400, 15)) < np.geomspace(0.04, 0.9, 15))
    assert ngsi.fit(values, "GG+G").candidates.set_index("structure").gain["GG+G"] < 0.02
