"""A column type with a likelihood of its own, defined with public names alone: a proportion."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

import ngsi
from ngsi.extend import ColumnType, Likelihood, register, unregister

BOUNDS = 1e-9, 1 - 1e-9


class LogitNormal(Likelihood):
    name = "logit normal"

    def log_density(self, values, latent):
        values = values.clip(*BOUNDS)
        return norm.logpdf(logit(values), latent, np.sqrt(self.noise)) - np.log(values * (1 - values))

    def quantiles(self, values, latent, uniform):
        return (logit(values.clip(*BOUNDS)) - latent) / np.sqrt(self.noise)

    def at_scores(self, scores, latent):
        return expit(latent + np.sqrt(self.noise) * scores)


class Proportion(ColumnType):
    name, meaning, bounds = "proportion", "a share between 0 and 1", BOUNDS

    def detect(self, survey):
        return (survey.low > 0) & (survey.high < 1) & ~survey.short

    def likelihood(self, margins):
        return LogitNormal(np.ones(margins.width))

    def simulate(self, latent, rng):
        return expit(2 * latent.scores + rng.normal())


TYPES = ["proportion", "proportion", "continuous"] * 3


@pytest.fixture
def proportion():
    register(kind := Proportion())
    yield kind
    unregister(kind)


def test_it_is_simulated_found_drawn_from_reported_saved_and_loaded(proportion, saved_and_reported, tmp_path):
    whole = ngsi.simulate("GG+G", shape=(200, 9), size=2, noise=0.1, types=TYPES)
    gaps = np.random.default_rng(1).random(whole.shape) < 0.05
    values, own = np.where(gaps, np.nan, whole), np.array(TYPES) == "proportion"
    found = ngsi.discover(values, depth=1)
    assert list(found.types) == TYPES and str(found.structure) == "GG+G" and found.sizes == {"rank": 2}

    drawn = found.sample(2000)[:, own]
    assert drawn.min() > 0 and drawn.max() < 1
    np.testing.assert_allclose(logit(drawn).std(axis=0), logit(whole[:, own]).std(axis=0), rtol=0.15)
    by_hand = ngsi.fit(np.where(own, logit(values), values), "GG+G", types="continuous")
    fills = found.model.impute(values), expit(by_hand.impute())
    errors, errors_by_hand = (np.abs(filled - whole)[gaps & own].mean() for filled in fills)
    assert errors < 1.1 * errors_by_hand

    assert "a share between 0 and 1" in saved_and_reported(found, values)
    unregister(proportion)
    for name in ("result.ngsi", "model.ngsi"):
        with pytest.raises(ngsi.InputError, match="column type 'proportion', which is unknown here"):
            ngsi.load(tmp_path / name)
    register(proportion)


def test_its_density_integrates_to_one(proportion):
    values = ngsi.simulate("GG+G", shape=(100, 3), size=1, noise=0.5, types="proportion")
    model, grid = ngsi.fit(values, "GG+G").model, expit(np.linspace(-12, 12, 400))
    rows = np.column_stack([grid, np.full((len(grid), 2), np.nan)])
    assert np.trapezoid(np.exp(model.score_samples(rows)), grid) == pytest.approx(1, abs=0.01)


def test_a_value_outside_its_bounds_contradicts_a_declaration(proportion):
    values = ngsi.simulate("G", shape=(20, 3), types="proportion")
    values[4, 1] = 1.5
    with pytest.raises(
        ngsi.InputError, match=r"1\.5 at row 4, column 1 .* proportion holds only numbers from"
    ):
        ngsi.discover(values, types="proportion")


def test_a_file_that_does_not_use_it_opens_without_it(tmp_path):
    register(kind := Proportion())
    try:
        ngsi.fit(ngsi.simulate("G", shape=(40, 2), types=["count", "binary"]), "G").save(tmp_path / "a.ngsi")
    finally:
        unregister(kind)
    assert list(ngsi.load(tmp_path / "a.ngsi").types) == ["count", "binary"]
