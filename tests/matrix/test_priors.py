"""Each prior against enumeration, dense Gaussian algebra or quadrature."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from ngsi.matrix.algebra.autoregression import Autoregression
from ngsi.matrix.algebra.evidence import Blur, Evidence
from ngsi.matrix.algebra.stacks import inverse_roots
from ngsi.matrix.priors.binary import Binary
from ngsi.matrix.priors.chain import Chain, Track
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.priors.nested import Nested
from ngsi.matrix.priors.one_hot import OneHot
from ngsi.matrix.priors.sparse_inference import by_coordinate, jointly

ROWS = 4
forms = pytest.mark.parametrize("form", ["shared", "scaled", "per row"])


def covariance(rng, size):
    root = rng.normal(size=(size, size + 2))
    return root @ root.T / size


def some_evidence(rng, size, form):
    """Evidence, and each row's precision written out."""
    linear, shared = 2 * rng.normal(size=(ROWS, size)), covariance(rng, size)
    if form == "shared":
        return Evidence(linear, shared), [shared] * ROWS
    if form == "scaled":
        scale = rng.uniform(0.5, 2, ROWS)
        return Evidence(linear, shared, scale), [s * shared for s in scale]
    own = [covariance(rng, size) for _ in range(ROWS)]
    return Evidence(linear, np.array(own)), own


def mixture_posterior(linear, precision, log_weights, centres, spreads):
    """The log evidence, mean and covariance under a mixture of Gaussians, which may be points."""
    seen = np.linalg.solve(precision, linear)
    noise = np.linalg.inv(precision)
    constant = -multivariate_normal(seen, noise).logpdf(np.zeros(len(seen)))
    logs, means, covariances = [], [], []
    for log_weight, centre, spread in zip(log_weights, centres, spreads, strict=True):
        logs.append(log_weight + multivariate_normal(centre, spread + noise).logpdf(seen) + constant)
        pull = spread @ np.linalg.inv(spread + noise)
        means.append(centre + pull @ (seen - centre))
        covariances.append(spread - pull @ spread + np.outer(means[-1], means[-1]))
    shares = np.exp(logs - logsumexp(logs))
    mean = shares @ np.array(means)
    return logsumexp(logs), mean, np.tensordot(shares, covariances, 1) - np.outer(mean, mean)


def check(posterior, evidence, precisions, log_weights, centres, spread):
    exact = [
        mixture_posterior(linear, precision, log_weights, centres, [spread] * len(centres))
        for linear, precision in zip(evidence.linear, precisions, strict=True)
    ]
    logs, means, covariances = (np.array(x) for x in zip(*exact, strict=True))
    np.testing.assert_allclose(posterior.log_evidence, logs, atol=1e-7)
    np.testing.assert_allclose(posterior.mean, means, atol=1e-7)
    np.testing.assert_allclose(posterior.covariance, evidence.pooled(covariances), atol=1e-7)


def binary_states(rates):
    states = np.array(list(itertools.product([0.0, 1.0], repeat=len(rates))))
    return states @ np.log(rates) + (1 - states) @ np.log1p(-rates), states


@forms
def test_gaussian(form):
    rng = np.random.default_rng(0)
    evidence, precisions = some_evidence(rng, 3, form)
    prior = Gaussian(rng.normal(size=3), covariance(rng, 3), "full")
    check(prior.infer(evidence), evidence, precisions, [0.0], [prior.mean], prior.covariance)


@forms
def test_one_hot(form):
    evidence, precisions = some_evidence(np.random.default_rng(1), 3, form)
    weights = np.array([0.2, 0.3, 0.5])
    check(OneHot(weights).infer(evidence), evidence, precisions, np.log(weights), np.eye(3), np.zeros((3, 3)))


@forms
@pytest.mark.parametrize("size", [3, 7])
def test_binary_with_a_beam_that_holds_every_state(form, size):
    rng = np.random.default_rng(2)
    evidence, precisions = some_evidence(rng, size, form)
    rates = rng.uniform(0.1, 0.6, size)
    posterior = Binary(rates).infer_within(evidence, 2**size)
    check(posterior, evidence, precisions, *binary_states(rates), np.zeros((size, size)))


def test_a_narrower_beam_gives_a_lower_bound():
    evidence, _ = some_evidence(np.random.default_rng(3), 9, "shared")
    prior = Binary(np.full(9, 0.3))
    narrow, wide, exact = (prior.infer_within(evidence, beam).log_evidence for beam in (2, 32, 512))
    assert (narrow < wide).all() and (wide < exact).all() and (exact - wide < 0.7).all()


@forms
@pytest.mark.parametrize("source", ["clusters", "features"])
def test_nested(form, source):
    rng = np.random.default_rng(4)
    evidence, precisions = some_evidence(rng, 3, form)
    rates = np.array([0.3, 0.7])
    log_weights, states = (np.log(rates), np.eye(2)) if source == "clusters" else binary_states(rates)
    inner = OneHot(rates) if source == "clusters" else Binary(rates)
    prior = Nested(inner, rng.normal(size=(2, 3)), rng.normal(size=3), covariance(rng, 3))
    centres = states @ prior.mixing + prior.origin
    check(prior.infer(evidence), evidence, precisions, log_weights, centres, prior.noise)


def test_pseudo_observations_are_exact_for_a_shared_precision():
    evidence, (precision, *_) = some_evidence(np.random.default_rng(5), 3, "shared")
    stacked = Evidence(evidence.linear, np.array([precision] * ROWS))
    for own in (evidence, stacked):
        seen = Blur(own, np.eye(3)).observations(np.ones(3))
        np.testing.assert_allclose(seen.values, np.linalg.solve(precision, evidence.linear.T).T, atol=1e-8)
        np.testing.assert_allclose(seen.noise, np.linalg.inv(precision), atol=1e-8)


def scale_mixture_case(precision):
    """Two coordinates with three levels and two scenarios, and the exact log evidence."""
    rng = np.random.default_rng(6)
    variances = np.array([[0.1, 1.0, 20.0], [0.3, 2.0, 9.0]])
    log_prior, log_weights = np.log(rng.dirichlet(np.ones(3), (1, 2, 2))), np.log([0.4, 0.6])
    evidence = Evidence(2 * rng.normal(size=(ROWS, 2)) @ precision, precision)
    levels = list(itertools.product(range(3), repeat=2))
    logs = [logsumexp(log_weights + log_prior[0, :, 0, a] + log_prior[0, :, 1, b]) for a, b in levels]
    spreads = [np.diag([variances[0, a], variances[1, b]]) for a, b in levels]
    exact = [mixture_posterior(h, precision, logs, np.zeros((9, 2)), spreads)[:2] for h in evidence.linear]
    return (evidence, variances, log_prior, log_weights), *(np.array(x) for x in zip(*exact, strict=True))


def test_sparse_codes_are_exact_for_orthogonal_loadings():
    arguments, logs, means = scale_mixture_case(np.diag([2.0, 5.0]))
    found = by_coordinate(*arguments)
    np.testing.assert_allclose(found.bound, logs, atol=1e-8)
    np.testing.assert_allclose(found.mean, means, atol=1e-8)


@pytest.mark.parametrize("strength", [1, 1000])
def test_both_sparse_bounds_lie_below_the_evidence(strength):
    arguments, logs, _ = scale_mixture_case(strength * np.array([[2.0, 1.8], [1.8, 2.0]]))
    separate = by_coordinate(*arguments).bound
    joint = jointly(*arguments, True).bound
    assert (separate < logs).all() and (joint <= logs + 1e-5).all()
    if strength > 1:
        assert (logs - joint < 0.05).all() and (logs - separate > 0.5).all()


POSITIONS = np.array([0, 1, 3, 4, 8, 9])


def chain_covariance(persistence, positions):
    return persistence ** np.abs(positions[:, None] - positions) / (1 - persistence**2)


@pytest.mark.parametrize("gaps", [False, True])
def test_a_chain_predicts_as_the_joint_gaussian_does(gaps):
    rng = np.random.default_rng(7)
    values, chain = rng.normal(size=(6, 2)), Autoregression(0.8, 0.5)
    weights = np.array([[1, 0, 1, 1, 1, 0], [0, 1, 1, 0, 1, 1.0]]).T if gaps else np.ones((6, 1))
    wanted = np.array([2, 6, 11])
    bridged = chain.bridge(values, weights, POSITIONS)
    interpolated = chain.interpolate(values, weights, POSITIONS, wanted, 3)
    joint = chain_covariance(0.8, np.r_[POSITIONS, wanted])
    mean, variance = (np.broadcast_to(np.vstack(x), (9, 2)) for x in zip(bridged, interpolated, strict=True))
    for series, target in itertools.product(range(2), range(9)):
        seen = [t for t in np.flatnonzero(np.broadcast_to(weights, (6, 2))[:, series]) if t != target]
        pull = np.linalg.solve(joint[np.ix_(seen, seen)] + 0.5 * np.eye(len(seen)), joint[seen, target])
        assert mean[target, series] == pytest.approx(pull @ values[seen, series])
        assert variance[target, series] == pytest.approx(joint[target, target] - pull @ joint[seen, target])


def test_a_chains_contrasts_have_the_density_of_the_projected_gaussian():
    values = np.random.default_rng(8).normal(size=(6, 1)) + 100
    errors, log_jacobian = Autoregression(0.8, 0.5).contrasts(values, np.ones((6, 1)), POSITIONS)
    contrasts = np.linalg.svd(np.ones((1, 6)))[2][1:]
    spread = contrasts @ (chain_covariance(0.8, POSITIONS) + 0.5 * np.eye(6)) @ contrasts.T
    ours = log_jacobian[0] - 0.5 * (errors**2).sum() - 2.5 * np.log(2 * np.pi)
    assert ours == pytest.approx(multivariate_normal(cov=spread).logpdf(contrasts @ values[:, 0]))


@pytest.mark.parametrize("size", [1, 5, 37])
def test_inverse_roots_give_the_covariance_and_the_determinant(size):
    rng = np.random.default_rng(size)
    precisions = np.array([covariance(rng, size) for _ in range(3)])
    roots, log_determinants = inverse_roots(precisions)
    np.testing.assert_allclose(roots.transpose(0, 2, 1) @ roots @ precisions, [np.eye(size)] * 3, atol=1e-7)
    np.testing.assert_allclose(log_determinants, np.linalg.slogdet(precisions)[1])


def sightings(codes, noise, rng):
    seen = codes + np.sqrt(noise) * rng.normal(size=codes.shape)
    return Evidence(seen / noise, np.eye(codes.shape[1]) / noise)


@pytest.mark.parametrize(
    ("prior", "draw"),
    [
        (OneHot(np.full(3, 1 / 3)), lambda rng: rng.multinomial(1, [0.1, 0.2, 0.7], 5000)),
        (Binary(np.full(3, 0.3)), lambda rng: rng.random((5000, 3)) < [0.1, 0.4, 0.7]),
        (
            Gaussian(np.zeros(3), np.eye(3), "full"),
            lambda rng: rng.normal([1, 0, -1], [0.4, 0.5, 0.6], (5000, 3)),
        ),
    ],
    ids=["clusters", "features", "factors"],
)
def test_a_prior_learns_the_moments_of_codes_that_it_sees_through_noise(prior, draw):
    rng = np.random.default_rng(9)
    codes = draw(rng) * 1.0
    evidence = sightings(codes, 0.2, rng)
    for _ in range(20):
        prior, _ = prior.learn(evidence)
    mean, spread = prior.moments()
    # The noise gives the mean a standard error of 0.006, and a variance one of 0.009 at most.
    np.testing.assert_allclose(mean, codes.mean(axis=0), atol=0.03)
    np.testing.assert_allclose(spread, np.cov(codes.T), atol=0.04)


def test_a_row_of_a_chain_is_gaussian_around_its_prediction_and_wider_far_from_its_neighbours():
    rng = np.random.default_rng(10)
    seen = Blur(sightings(rng.normal(size=(6, 3)), 0.5, rng), np.eye(3)).observations(np.zeros(3))
    track = Track(seen, POSITIONS * 1.0, np.eye(3), Autoregression(np.full(3, 0.8), np.full(3, 0.5)))
    innovations = Gaussian(np.zeros(3), covariance(rng, 3), "full")
    evidence, precisions = some_evidence(rng, 3, "per row")
    evidence = Evidence(evidence.linear, evidence.precision, None, np.array([2.0, 6, 11, 30]))
    found = Chain(track, innovations, 0.0).infer(evidence)
    expected, stretch = track.predict(evidence.positions, ROWS)
    assert (np.diff(stretch) > 0).all()
    for row in range(ROWS):
        spread = stretch[row] ** 2 * innovations.covariance
        exact = mixture_posterior(evidence.linear[row], precisions[row], [0.0], [expected[row]], [spread])
        for own, other in zip((found.log_evidence, found.mean, found.covariance), exact, strict=True):
            np.testing.assert_allclose(own[row], other, atol=1e-7)
