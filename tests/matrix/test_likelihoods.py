"""Each likelihood against SciPy, and the typed bound against quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import ngsi
from ngsi.matrix.fit.engine import fit_model
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.continuous import Censored, Continuous
from ngsi.matrix.observe.counts import NegativeBinomial
from ngsi.matrix.observe.probit import Probit
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.rules.registry import parse

NOISE, NONE, SD = np.array([0.49]), np.zeros(1), 0.7
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
EDGES = np.array([-np.inf, -0.5, 0.2, 1.0, np.inf])


def censored_density(y, f):
    cut = np.where(y <= -0.5, stats.norm.logcdf(y, f, SD), stats.norm.logsf(y, f, SD))
    return np.where((y <= -0.5) | (y >= 1), cut, stats.norm.logpdf(y, f, SD))


def ordinal_density(y, f):
    place = np.searchsorted([1, 2, 4, 5], y)
    return np.log(stats.norm.cdf(EDGES[place + 1], f, SD) - stats.norm.cdf(EDGES[place], f, SD))


CASES = {
    "continuous": (Continuous(NOISE, NONE), lambda y, f: stats.norm.logpdf(y, f, SD)),
    "censored": (Censored(NOISE, NONE, np.array([-0.5]), np.array([1.0])), censored_density),
    "binary": (
        Probit(NOISE, np.array([[-1.0, 1.0]]), np.array([[0.3]])),
        lambda y, f: stats.norm.logcdf(y * (f - 0.3) / SD),
    ),
    "ordinal": (Probit(NOISE, np.array([[1.0, 2, 4, 5]]), EDGES[None, 1:-1]), ordinal_density),
    "count": (
        NegativeBinomial(NOISE),
        lambda y, f: stats.nbinom.logpmf(y, 1 / NOISE, 1 / (1 + NOISE * np.exp(f))),
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    likelihood, reference = CASES[request.param]
    rng = np.random.default_rng(0)
    latent = rng.normal(0.3, 0.6, (20_000, 1))
    return likelihood, reference, latent, likelihood.draw(latent, rng)


def test_the_density_is_scipys(case):
    likelihood, reference, latent, values = case
    assert_allclose(likelihood.log_density(values, latent), reference(values, latent), atol=1e-8)


def test_a_site_has_the_slope_and_on_average_the_curvature_of_the_density(case):
    likelihood, reference, latent, values = case
    below, middle, above = (reference(values, latent + step) for step in (-1e-3, 0, 1e-3))
    site = likelihood.site(values, latent, NONE)
    assert_allclose(site.slope, (above - below) / 2e-3, atol=1e-3)
    curvature = (2 * middle - below - above) / 1e-6
    assert abs(site.precision.mean() - curvature.mean()) < 5 * stats.sem(curvature)[0] + 1e-3


@pytest.mark.parametrize("variance", [1e-3, 0.03, 0.1, 0.3, 1.0])
def test_a_tilted_cell_has_the_integral_and_the_moments_of_a_fine_grid(case, variance):
    likelihood, _, mean, values = case
    mean, values, scores = mean[:200], values[:200], np.linspace(-8, 8, 161)[:, None, None]
    steps = scores * np.sqrt(variance)
    weights = np.exp(likelihood.log_density(values, mean + steps)) * stats.norm.pdf(scores) / 10
    total, first, second = ((weights * steps**power).sum(axis=0) for power in range(3))
    shift, left = first / total, second / total - (first / total) ** 2
    log_density, (slope, precision) = likelihood.tilted(values, mean, np.full(mean.shape, variance))
    assert_allclose(log_density, np.log(total), atol=2e-3)
    assert_allclose((slope * variance - shift) / np.sqrt(left), 0, atol=5e-3)
    assert_allclose(variance - precision * variance**2, left, rtol=5e-3)


def test_moments_and_quantiles_match_the_draws(case):
    likelihood, _, latent, values = case
    mean, variance = likelihood.moments(np.array([[0.3]]), np.array([[0.36]]))
    assert abs(values.mean() - mean.item()) < 5 * stats.sem(values)[0]
    squares = (values - mean) ** 2
    assert abs(squares.mean() - variance.item()) < 5 * stats.sem(squares)[0] + 1e-12
    scores = likelihood.quantiles(values, latent, np.random.default_rng(1).random(values.shape))
    assert stats.kstest(scores.ravel(), "norm").pvalue > 1e-3


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"binary"}))
def test_the_noise_is_learned(name):
    rng = np.random.default_rng(0)
    latent = rng.normal(0.5, 1, (20_000, 1))
    values, guess = CASES[name][0].draw(latent, rng), replace(CASES[name][0], noise=np.ones(1))
    for _ in range(25):
        guess = guess.learned(values, np.ones_like(values), latent, NONE, guess.site(values, latent, NONE))
    # The least informative of them, the dispersion, has a standard error of about 2% here.
    assert guess.noise == pytest.approx(NOISE, rel=0.08)


@pytest.mark.parametrize("kind", ["binary", "ordinal", "count"])
def test_a_new_rows_bound_lies_just_under_its_integral(kind):
    prepared = prepare(
        ngsi.simulate("GG+G", shape=(400, 5), size=1, types=kind, seed=2),
        declared=dict.fromkeys(range(5), kind),
    )
    block = Cells.of(prepared.values, None, prepared.observation)
    model = fit_model(parse("GG+G"), block, sizes={"rank": 1})
    mean, covariance = model.left.moments()
    signals = (mean + np.sqrt(covariance[0]) * NODES)[:, None] * model.loadings.mean[:, 0] + model.offsets
    likelihood = model.emission.likelihoods.groups[0][1]
    joint = likelihood.log_density(block.values, np.broadcast_to(signals[:, None], (60, *block.shape)))
    gap = logsumexp(joint.sum(axis=2), axis=0, b=WEIGHTS[:, None]) - model.score_rows(block)
    # The gap is the divergence of a Gaussian from a posterior with a skew of a few tenths: skew**2 / 12.
    assert -0.003 < gap.mean() < 0.02


@pytest.mark.parametrize("name", ["binary", "ordinal", "count"])
def test_the_value_at_a_cells_own_normal_score_is_that_cell(name):
    likelihood, rng = CASES[name][0], np.random.default_rng(0)
    latent = rng.normal(0.3, 0.6, (500, 1))
    values = likelihood.draw(latent, rng)
    scores = likelihood.quantiles(values, latent, rng.uniform(0.01, 0.99, values.shape))
    assert_allclose(likelihood.at_scores(scores, latent), values)


def test_a_count_far_below_its_rate_stays_improbable():
    means = np.array([[30.0], [45.0], [100.0]])
    logs = NegativeBinomial(NOISE).tilted(np.full((3, 1), 20.0), means, np.full((3, 1), 0.01))[0]
    assert (logs < -20).all()
