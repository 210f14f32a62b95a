from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

import ngsi
from ngsi.matrix.generative.totals import Totals
from ngsi.matrix.observe.observation import Observation


def counts(log_rates, rng, closed):
    """Closed rows have the total that their depth sets, as in sequencing. Others add up their rates."""
    rates = np.exp(log_rates + rng.normal(size=log_rates.shape[1]))
    rates = 300 * rates / (rates.sum(axis=1, keepdims=True) if closed else rates.sum(axis=1).mean())
    return rng.poisson(rates * rng.lognormal(0, 0.18, (len(rates), 1)))


def log_totals(table):
    return np.log(np.asarray(table).sum(axis=1))


@pytest.mark.parametrize(("kind", "closed"), [("factors", True), ("factors", False), ("clusters", True)])
def test_drawn_counts_have_the_totals_of_the_data(kind, closed, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.normal(size=(200, 2)) if kind == "factors" else np.eye(3)[rng.integers(3, size=200)]
    table = counts(codes @ rng.normal(0, 0.8, (codes.shape[1], 20)), rng, closed)
    found, real = ngsi.fit(table, "GG+G"), log_totals(table)
    found.model.save(tmp_path / "model.ngsi")
    for source in (found, ngsi.load(tmp_path / "model.ngsi")):
        drawn = log_totals(source.sample(1000))
        assert drawn.std() == pytest.approx(real.std(), rel=0.15)
        assert drawn.mean() == pytest.approx(real.mean(), abs=0.07)


@pytest.fixture(scope="module")
def sequenced(tmp_path_factory):
    """A loaded model of rows whose rates sum to anything, but whose totals are all about 400."""
    rng = np.random.default_rng(1)
    rates = np.exp(1.2 * rng.normal(size=(170, 2)) @ rng.normal(size=(2, 16)))
    table = rng.multinomial(rng.integers(360, 440, 170), rates / rates.sum(axis=1, keepdims=True))
    ngsi.fit(table[:150], "GG+G").model.save(path := tmp_path_factory.mktemp("totals") / "model.ngsi")
    return ngsi.load(path), table[150:] * 1.0


def knowing(rows, count):
    return np.where(np.arange(rows.shape[1]) < count, rows, np.nan)


@pytest.mark.parametrize("known", [1, 8])
def test_given_draws_keep_the_totals_and_are_what_is_predicted(sequenced, known):
    model, rows = sequenced
    drawn = model.sample(1000, given=dict(enumerate(rows[0, :known])))
    assert np.quantile(drawn.sum(axis=1), [0.05, 0.95]) == pytest.approx([355, 450], abs=40)
    mean, std = (x[0] for x in model.predict(rows[:1], list(range(known, 16)), return_std=True))
    assert np.abs((drawn[:, known:].mean(axis=0) - mean) / std).max() < 0.15
    assert np.median(drawn[:, known:].std(axis=0) / std) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("known", [1, 16])
def test_densities_sum_to_one_under_the_totals(sequenced, known):
    model, rows = sequenced
    values = np.r_[0:15, 17:450:5]
    grid = knowing(np.tile(rows[0], (len(values), 1)), known)
    grid[:, known - 1] = values
    rest = model.score_samples(knowing(rows[:1], known - 1))
    chances = np.exp(model.score_samples(grid) - rest)
    assert chances @ np.where(values < 15, 1, 5) == pytest.approx(1, abs=0.03)


def test_a_far_deeper_row_is_odd_but_filled_at_its_own_depth(sequenced):
    model, rows = sequenced
    assert (model.score_samples(10 * rows) < model.score_samples(rows) - 15).all()
    filled = model.impute(knowing(3 * rows, 15))
    assert filled[:, 15].sum() == pytest.approx(3 * rows[:, 15].sum(), rel=0.25)


def test_an_idle_factor_does_not_scatter_the_totals():
    rng = np.random.default_rng(0)
    loadings, observation = rng.normal(size=(2, 20)), Observation.gaussian(np.zeros(20), np.ones(20))
    codes, drawn = rng.normal(size=(2, 300, 2))
    codes[:, 1], loadings[1] = 1e-3 * codes[:, 0] ** 2, 0
    depths = 7 - logsumexp(codes @ loadings, axis=1) + rng.normal(0, 0.05, 300)
    observation = replace(observation, exposed=np.ones(20), exposure=np.column_stack([depths, 0 * depths]))
    totals = Totals.fit(observation, (codes, codes @ loadings), (drawn, drawn @ loadings))
    logs = totals.depths(drawn, drawn @ loadings) + logsumexp(drawn @ loadings, axis=1)
    assert logs == pytest.approx(7, abs=0.05)
