"""The recursions against enumeration, dense algebra and plain loops."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, multivariate_t

from ngsi.matrix.algebra.autoregression import (
    Autoregression,
    fit_each,
    fit_evenly_spaced,
    fit_shared,
    stationary_run,
)
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.algebra.markov import forward_backward, gaps_between, stationary
from ngsi.matrix.algebra.positions import positions_of
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.markov import Markov, _deviances
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.series import smoothers

TRANSITIONS = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]])


def enumerated(log_likelihoods, gaps):
    """Every path, and the log of its joint density with the data."""
    count, size = log_likelihoods.shape
    paths = np.array(list(itertools.product(range(size), repeat=count)))
    logs = np.log(np.linalg.matrix_power(TRANSITIONS, 500)[0, paths[:, 0]])
    for step, gap in enumerate(gaps):
        logs += np.log(np.linalg.matrix_power(TRANSITIONS, gap)[paths[:, step], paths[:, step + 1]])
    return paths, logs + log_likelihoods[np.arange(count), paths].sum(axis=1)


def marginals(paths, logs):
    return np.tensordot(np.exp(logs - logsumexp(logs)), np.eye(3)[paths], 1)


@pytest.mark.parametrize("gaps", [[], [1], [1, 1, 1, 1], [1, 3, 1, 40, 2], [1] * 6])
def test_forward_backward_sums_over_every_path(gaps):
    log_likelihoods = 2 * np.random.default_rng(0).normal(size=(len(gaps) + 1, 3))
    found = forward_backward(log_likelihoods, TRANSITIONS, np.array(gaps, int))
    paths, logs = enumerated(log_likelihoods, gaps)
    assert np.allclose(found.smoothed, marginals(paths, logs))
    for row in range(len(log_likelihoods)):
        so_far = enumerated(log_likelihoods[: row + 1], gaps[:row])[1]
        assert np.isclose(found.log_evidence[: row + 1].sum(), logsumexp(so_far))
        without = logs - log_likelihoods[row, paths[:, row]]
        assert np.allclose(found.bridged[row], marginals(paths, without)[row])


def test_the_expected_moves_are_those_of_every_path():
    log_likelihoods = np.random.default_rng(1).normal(size=(6, 3))
    paths, logs = enumerated(log_likelihoods, [1] * 5)
    states = np.eye(3)[paths]
    moves = np.einsum("p,ptj,ptk->jk", np.exp(logs - logsumexp(logs)), states[:, :-1], states[:, 1:])
    assert np.allclose(forward_backward(log_likelihoods, TRANSITIONS, np.ones(5, int)).moves, moves)


def test_a_long_chain_of_sharp_evidence_does_not_underflow():
    states = np.random.default_rng(0).integers(3, size=20_000)
    found = forward_backward(900 * np.eye(3)[states] - 2000, TRANSITIONS, np.ones(len(states) - 1, int))
    exact = np.log(TRANSITIONS[states[:-1], states[1:]]).sum() + np.log(stationary(TRANSITIONS)[states[0]])
    assert np.allclose(found.smoothed, np.eye(3)[states])
    assert np.isclose(found.log_evidence.sum(), exact - 1100 * len(states), rtol=1e-12)


def test_a_held_out_row_is_predicted_from_both_sides():
    rng = np.random.default_rng(2)
    linear, precision = rng.normal(size=(5, 3)), np.diag(rng.uniform(1, 2, 3))
    everything = Evidence(linear, precision, None, np.array([0.0, 1, 2, 4, 5]))
    training = everything.take(np.array([0, 1, 3, 4]))
    prior = Markov(TRANSITIONS, seen=(training.at(np.eye(3)), training.positions))
    found = prior.infer(everything.take(np.array([2])))
    log_likelihoods = linear - precision.diagonal() / 2
    paths, logs = enumerated(log_likelihoods, [1, 1, 2, 1])
    assert np.allclose(found.mean[0], marginals(paths, logs)[2])
    without = logs - log_likelihoods[2, paths[:, 2]]
    assert np.isclose(found.log_evidence[0], logsumexp(logs) - logsumexp(without))


@pytest.mark.parametrize("degrees", [np.inf, 5.0])
def test_a_regimes_density_is_scipys_over_the_observed_cells(degrees):
    rng = np.random.default_rng(3)
    root, seen = rng.normal(size=(4, 6)), np.array([[1, 1, 1, 1], [1, 0, 1, 1], [0, 0, 1, 0]], bool)
    covariance, errors = root @ root.T, rng.normal(size=seen.shape) * seen
    found = -0.5 * (
        _deviances(errors, seen * 1.0, covariance, degrees) + seen.sum(axis=1) * np.log(2 * np.pi)
    )
    for own, row, log_density in zip(seen, errors, found, strict=True):
        part = covariance[np.ix_(own, own)]
        exact = multivariate_normal(cov=part) if np.isinf(degrees) else multivariate_t(shape=part, df=degrees)
        assert np.isclose(log_density, exact.logpdf(row[own]))


def test_regimes_of_two_units_are_independent():
    log_likelihoods = np.random.default_rng(4).normal(size=(7, 3))
    gaps = gaps_between(positions_of(np.array([0.0, 1, 2, 3, 0, 1, 2]), np.array([0, 0, 0, 0, 1, 1, 1])))
    together = forward_backward(log_likelihoods, TRANSITIONS, gaps)
    apart = [
        forward_backward(own, TRANSITIONS, np.ones(len(own) - 1, int))
        for own in np.split(log_likelihoods, [4])
    ]
    assert np.allclose(together.smoothed, np.vstack([own.smoothed for own in apart]))
    assert np.allclose(together.moves, sum(own.moves for own in apart))


def test_a_chain_over_uneven_steps_and_units_is_the_joint_gaussian():
    ticks, units = np.array([0, 1, 1.5, 5, 7.25, 0, 2, 3]), np.array([0, 0, 0, 0, 0, 1, 1, 1])
    values, positions = np.random.default_rng(5).normal(size=(8, 2)), positions_of(ticks, units)
    covariance = 0.8 ** np.abs(ticks[:, None] - ticks) / (1 - 0.8**2) * (units[:, None] == units)
    known, wanted = np.array([0, 1, 3, 6, 7]), np.array([2, 4, 5])
    chain = Autoregression(np.array(0.8), np.array(0.5))
    mean, variance = chain.interpolate(values[known], np.ones((5, 1)), positions[known], positions[wanted], 3)
    across = covariance[np.ix_(wanted, known)]
    gain = across @ np.linalg.inv(covariance[np.ix_(known, known)] + 0.5 * np.eye(5))
    assert np.allclose(mean, gain @ values[known])
    assert np.allclose(variance[:, 0], (covariance[np.ix_(wanted, wanted)] - gain @ across.T).diagonal())


def smoother(*fields):
    return smoothers.Settings(*np.array(fields, float)[:, None, None, None])


def test_a_level_smoother_is_a_running_mean_and_then_exponential_across_gaps():
    series = np.random.default_rng(6).normal(size=30).cumsum()
    series[[4, 20, 21]] = np.nan
    level = 0.0
    for count, value in enumerate(series[~np.isnan(series)], 1):
        level += max(0.3, 1 / count) * (value - level)
    settings = smoother(1, 0.3, 1, 0, 0, 0, np.inf)
    run = smoothers.run(series[:, None, None], settings, 1, np.ones(30), np.array([29]))
    assert np.allclose(smoothers.ahead(run.states, run.seasons, settings, np.ones((1, 1, 1)), 3), level)


def test_the_growth_of_the_error_follows_from_the_smoothers_own_response():
    """One error moves each later forecast, and the squares of those moves add up."""
    settings, series = smoother(3, 0.5, 1, 0.25, 0.9, 0.25, np.inf), np.zeros((400, 1, 1))
    series[-1] = 1
    run = smoothers.run(series, settings, 4, np.ones(400), np.array([399]))
    response = smoothers.ahead(run.states, run.seasons, settings, np.ones((1, 1, 1)), 9).ravel()
    assert np.allclose(smoothers.growth(settings, 4, 400, 10).ravel(), np.cumsum([1, *response**2]))


def test_whittle_chains_leave_errors_as_small_as_those_of_the_exact_likelihood():
    rng, positions, ones = np.random.default_rng(0), np.arange(300.0), np.ones((300, 1))
    drifts = stationary_run(np.array([0, 0.6, 0.95, 0.999]), 300, rng) * [1, 1, 3, 20]
    values = drifts + rng.standard_normal((300, 4)) * [1, 0.2, 1, 1] + 50

    def log_likelihoods(chains):
        errors, log_jacobian = chains.contrasts(values, ones, positions)
        return log_jacobian - 299 / 2 * np.log((errors**2).sum(axis=0))

    exact = log_likelihoods(fit_each(values, ones, positions)[0])
    assert (log_likelihoods(fit_evenly_spaced(values)) > exact - 3).all()


@pytest.mark.parametrize("offsets", [False, True])
@pytest.mark.parametrize("weighted_series", [1, 3])
def test_a_chains_advantage_is_that_of_its_one_step_errors(offsets, weighted_series):
    rng = np.random.default_rng(0)
    values, positions = rng.normal(size=(60, 3)).cumsum(axis=0) + 5, rng.integers(1, 4, 60).cumsum()
    weights = rng.choice([0, 0.5, 1, 2], (60, weighted_series))

    def log_likelihood(chain):
        errors, log_jacobian = (chain.contrasts if offsets else chain.innovations)(values, weights, positions)
        freedom = (weights > 0).sum(axis=0) - offsets
        return (log_jacobian - 0.5 * freedom * np.log((errors**2).sum(axis=0))).sum()

    chain, advantage = fit_shared(values, weights, positions, offsets)
    assert np.isclose(advantage, log_likelihood(chain) - log_likelihood(Autoregression(0.0, 1.0)))


def test_the_level_of_a_constant_series_is_no_sign_of_order():
    values, weights, positions = (
        np.random.default_rng(0).normal(size=(50, 3)),
        np.ones((50, 1)),
        np.arange(50),
    )
    advantages = [
        fit_shared(np.column_stack([values, np.full(50, level)]), weights, positions, True)[1]
        for level in (0, 0.3)
    ]
    assert np.isclose(*advantages)


def test_chains_that_share_a_block_score_as_they_do_alone():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50, 2)).cumsum(axis=0) @ rng.normal(size=(2, 8)) + rng.normal(size=(50, 8))
    training, columns = Cells.of(values).take(np.arange(0, 50, 2), np.arange(8)), np.arange(8)
    held_out, shared = Cells.of(values).take(np.arange(1, 50, 2), columns), Engine(training, 0)
    for structure in map(parse, ("CG+G", "GC'+G", "C(GG+G)+G", "C(MG+G)+G")):
        alone = Engine(replace(training), 0).fit(structure)
        assert np.array_equal(shared.fit(structure).score_rows(held_out), alone.score_rows(held_out))
