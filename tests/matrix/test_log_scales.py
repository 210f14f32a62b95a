"""The scales of sparse codes: their fit, and what passes for dependence among them."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.judge.comparison import FoldScore, gain
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.log_scales import ScaleLikelihood, shared_factor_errors
from ngsi.matrix.rules.registry import parse

TRUTH = np.array([[-1.0, 0.0, -0.5], [1.0, -0.8, 0.5], [0.8, 0.8, 0.8]])


def seen_through_noise(rows):
    """Codes with the centres, slopes and deviations of ``TRUTH``, many of them under the unit noise."""
    rng = np.random.default_rng(0)
    shared, (own, gaussian, noise) = rng.normal(size=(rows, 1)), rng.normal(size=(3, rows, 3))
    codes = np.exp(TRUTH[0] + TRUTH[1] * shared + TRUTH[2] * own) * gaussian + noise
    grid = np.tile(np.linspace(-6, 6, 24), (3, 1))
    variances = 1 + np.exp(2 * grid[:, None])
    cells = np.exp(-0.5 * codes.T[..., None] ** 2 / variances) / np.sqrt(variances)
    shifts, weights = np.polynomial.hermite_e.hermegauss(15)
    return ScaleLikelihood(grid, cells, np.zeros(3), np.tile(shifts, (3, 1)), np.log(weights / weights.sum()))


def test_the_gradient_is_that_of_the_loss():
    likelihood, at = seen_through_noise(60), TRUTH + 0.2 * np.random.default_rng(1).normal(size=(3, 3))
    rising, falling = (
        approx_fprime(at.ravel(), lambda point: likelihood.loss(point.reshape(3, 3))[0], step)
        for step in (0.01, -0.01)
    )
    np.testing.assert_allclose(likelihood.loss(at)[1].ravel(), (rising + falling) / 2, atol=0.01)


def test_scales_are_recovered_from_under_the_noise():
    start = np.array([[0.0, 0.0, 0.0], [0.3, 0.1, 0.3], [0.3, 0.4, 0.5]])
    found, _ = seen_through_noise(6000).likeliest(start, tied=True)
    np.testing.assert_allclose(found, TRUTH, atol=0.15)
    assert np.ptp(found[2]) < 1e-9


@pytest.mark.parametrize(
    ("shared", "own", "is_dependent"), [(0.0, [0, 0, 0, 0, 1.0], False), (0.6, 0.35, True)]
)
def test_only_magnitudes_that_go_together_are_dependent(shared, own, is_dependent):
    rng = np.random.default_rng(0)
    log_scales = shared * rng.normal(size=(1000, 1)) + own * rng.normal(size=(1000, 5))
    signal = (np.exp(log_scales) * rng.normal(size=(1000, 5))) @ rng.normal(size=(5, 30))
    values = signal / signal.std() + 0.5 * rng.normal(size=signal.shape)
    engine, new = Engine(Cells.of(values[:400]), 0), Cells.of(values[400:])
    dependent, sparse = (
        [FoldScore(engine.fit(parse(text)).score_rows(new), np.zeros(0))]
        for text in ("s(GG+G)G+G", "s(G)G+G")
    )
    assert gain(dependent, sparse).exceeds(3) == is_dependent


@pytest.mark.parametrize("size", [2, 5, 20])
def test_independent_log_scales_share_a_factor_only_by_chance(size):
    errors = list(map(shared_factor_errors, np.random.default_rng(0).normal(size=(300, 200, size))))
    assert abs(np.mean(errors)) < 0.5 and 0.75 < np.std(errors) < 1.25


def test_heavy_tails_and_shared_scales_are_told_apart():
    rng = np.random.default_rng(0)
    shared, (own, gaussian) = rng.normal(size=(300, 1)) * [1, -1, 1, -1, 1], rng.normal(size=(2, 300, 5))

    def found(log_scales):
        cells = np.exp(log_scales) * gaussian @ rng.normal(size=(5, 40)) + rng.normal(0, 0.3, (300, 40))
        return Engine(Cells.of(cells), 0).fit(parse("s(G)G+G")).diagnostics()

    light, heavy, dependent = found(0.7 * own), found(1.4 * own), found(0.7 * (own + shared))
    assert max(x["shared_scale_errors"] for x in (light, heavy)) < 3 < dependent["shared_scale_errors"]
    assert [x["log_scale_deviation"] for x in (light, heavy)] == pytest.approx([0.7, 1.4], abs=0.25)
