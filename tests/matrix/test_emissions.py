"""Gaussian cells are the likelihood whose sites are constant, so the fast case must match the general one."""

from dataclasses import replace

import numpy as np
import pytest

import ngsi
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.fit import whole
from ngsi.matrix.fit.engine import fit_model
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.models.typed_emission import TypedEmission
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sites import Sites
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.priors.chain import Chain
from ngsi.matrix.rules.registry import parse


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("text", ["GG+G", "(MG+G)G+G"])
def test_sites_of_a_gaussian_likelihood_give_the_fast_paths_answers(text, share):
    values = np.array(ngsi.simulate(text, shape=(60, 12), size=3, noise=0.5, seed=1))
    values[np.random.default_rng(0).random(values.shape) < share] = np.nan
    fast = fit_model(parse(text), Cells.of(values)).factors()
    noise = fast.emission.predictive_noise
    observation = Observation.gaussian(fast.offsets, noise).for_average_rows(len(values))
    block = Cells.of(values, None, observation)
    sites = Sites.of(block, observation, fast.offsets, np.zeros(1), "rows")
    general = replace(fast, emission=TypedEmission.of(sites))
    np.testing.assert_allclose(general.score_rows(block), fast.score_rows(block), atol=1e-7)
    found, expected = (own.latent(own.rows(block, own.left.infer).codes) for own in (general, fast))
    np.testing.assert_allclose(found[0], expected[0], atol=1e-8)
    # Complete rows share a precision, and the fast case keeps only the mean of their covariances.
    np.testing.assert_allclose(found[1].mean(axis=0), expected[1].mean(axis=0))


@pytest.mark.parametrize("kind", ["continuous", "count"])
def test_a_chain_beyond_the_sample_sees_the_rows_places_in_time(kind, monkeypatch):
    prepared = prepare(ngsi.simulate("(CG+G)G+G", shape=(120, 12), size=2, types=kind, seed=3))
    positions, seen, learn = 3 * np.arange(120), [], Chain.learn
    monkeypatch.setattr(whole, "sample", lambda *_: (np.arange(80), np.arange(12)))
    monkeypatch.setattr(Chain, "learn", lambda prior, rows: seen.append(rows.positions) or learn(prior, rows))
    whole.fit_whole(prepared.values, parse("(CG+G)G+G"), **prepared.setting | {"positions": positions})
    np.testing.assert_array_equal(seen[-1], positions)


def test_the_loadings_variance_in_a_cell_is_that_of_weighted_least_squares():
    rng = np.random.default_rng(0)
    codes = rng.normal(size=(30, 2))
    weights = np.exp(2 * codes @ rng.normal(size=(2, 3)))
    block = replace(Cells.of(rng.normal(size=weights.shape)), weights=100 * weights)
    regression = Regression.of(block, codes, np.zeros((1, 2, 2)))
    found = regression.variances(
        Posterior(np.zeros((3, 2)), np.linalg.inv(regression.gram), np.zeros(3)), codes
    )
    design = np.column_stack([codes, np.ones(30)])
    for own, column in zip(block.weights.T, found.T, strict=True):
        leverages = np.diag(design @ np.linalg.inv(design.T * own @ design) @ design.T)
        # The offset's own variance is left out.
        np.testing.assert_allclose(column, leverages - 1 / own.sum(), atol=1e-9)


def test_new_rows_of_counts_with_a_wide_range_settle_in_the_rounds_that_they_get():
    rng = np.random.default_rng(0)
    counts = rng.poisson(60 * np.exp(-0.5 * ((rng.random((80, 1)) - rng.random(30)) / 0.12) ** 2))
    prepared = prepare(1.0 * counts)
    block = Cells.of(prepared.values, None, prepared.observation)
    model = fit_model(parse("GG+G"), block)
    emission, evidence, codes = model.rows(block, model.left.infer, rounds=40)
    assert model.score_rows(block).mean() > emission.row_scores(model, evidence, codes).mean() - 0.3
    assert model.score_rows(block).mean() > model.training_score() / 80 - 1
