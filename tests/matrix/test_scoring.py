"""Held-out densities are densities, held-out cells stay out of the fit, and the paired test is sound."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import logsumexp
from scipy.stats import gamma, norm, t

from ngsi.matrix.algebra.noise import NoisePrior
from ngsi.matrix.fit.engine import fit_model
from ngsi.matrix.judge.comparison import FoldScore, Gain, gain, mean_score
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.models.heavy_tailed import HeavyTailed, LogNormalScales
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.sample import sample
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.rules.simulation import Simulator
from ngsi.matrix.select.discovery import open_trials
from ngsi.matrix.select.folds import Folds
from ngsi.matrix.select.tasks import Problem, score_fold

STRUCTURES = [
    *("G", "s(G)", "s(GG+G)", "GG+G", "MG+G", "GM'+G", "BG+G", "GB'+G", "CG+G", "GC'+G", "C(GG+G)+G"),
    *("(GG+G)C'+G", "(MG+G)G+G", "M(GM'+G)+G", "B(GB'+G)+G", "(CG+G)G+G", "G(GC'+G)+G", "s(G)G+G"),
    *("s(GG+G)G+G", "Gs(G)+G"),
]


def planted(text, shape=(40, 30)):
    values = Simulator(np.random.default_rng(0), 2).draw(parse(text), shape, 0.5)
    return (values - values.mean(axis=0)) / values.std()


def plane():
    """Points that crowd near 0 and reach far out, and the area that each stands for."""
    steps = np.linspace(-6, 6, 91)
    line, widths = 0.1 * np.sinh(steps), 0.1 * np.cosh(steps) * (steps[1] - steps[0])
    return np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2), np.outer(widths, widths).ravel()


@pytest.mark.parametrize("text", STRUCTURES)
def test_a_new_rows_density_integrates_to_at_most_one(text):
    block = Cells.of(planted(text))
    training = block.take(np.delete(np.arange(40), 20), np.arange(30))
    points, areas = plane()
    values, weights = np.zeros((2, len(points), 30))
    values[:, [3, 4]], weights[:, [3, 4]] = points + np.median(training.values[:, [3, 4]], axis=0), 1
    new = Cells(values, weights, np.full(len(points), 20), block.columns, block.floor)
    total = areas @ np.exp(fit_model(parse(text), training).score_rows(new))
    # Only scale mixtures are not exact: they blur each square by 1e-4 of the variance, which flattens a peak
    # of width 0.01 and so loses about that much mass in each of the two cells.
    assert (0.98 if text.startswith("s(") else 1 - 1e-6) < total < 1 + 1e-6


@pytest.mark.bench_but("(MG+G)G+G", "GM'+G", "CG+G")
@pytest.mark.parametrize("text", STRUCTURES)
def test_a_new_columns_density_integrates_to_at_most_one_whatever_its_offset(text):
    block = Cells.of(planted(text))
    model = fit_model(parse(text), block.take(np.arange(40), np.delete(np.arange(30), 15)))
    points, areas = plane()
    values, weights = np.zeros((2, 40, len(points)))
    seen = [5, 6, 9]
    values[seen], weights[seen] = (points @ np.linalg.svd(np.ones((1, 3)))[2][1:]).T, 1
    new = Cells(values, weights, block.rows, np.full(len(points), 15), np.full(len(points), 1e-7))
    densities = np.exp(model.score_columns(new))
    # A bound that takes a column's scale apart from its other parameters loses about 1 / (2 shape) nats,
    # and heavy tails need a further bound, whose gap the next test measures.
    assert areas @ densities < 1 + 1e-6
    if not isinstance(model, HeavyTailed):
        assert areas @ densities > (0.9 if text == "Gs(G)+G" else 0.99)
    np.testing.assert_allclose(np.exp(model.score_columns(new.holding(values + 7))), densities, atol=1e-6)


def test_a_heavy_tailed_columns_bound_is_near_its_integral():
    block = Cells.of(planted("s(G)", (200, 30)))
    model = fit_model(parse("s(G)"), block.take(np.arange(200), np.arange(25)))
    new, scales = block.take(np.arange(200), np.arange(25, 30)), LogNormalScales(model.spread)
    offsets, shifts = np.linspace(-0.3, 0.3, 121), np.linspace(-4, 4, 41)
    levels = model.level + np.sqrt(model.level_spread) * shifts
    for column, bound in zip(new.values.T, model.score_columns(new), strict=True):
        squares = (column - offsets[:, None]) ** 2 + np.median(model.blur)
        joint = np.array([scales.density(squares, level).sum(axis=1) for level in levels])
        area = (offsets[1] - offsets[0]) * (shifts[1] - shifts[0]) * np.sqrt(200)
        exact = logsumexp(joint + norm.logpdf(shifts)[:, None]) + np.log(area)
        # Taking the offset and the level apart from the cells' scales costs under a nat for each.
        assert 0 < exact - bound < 2


def test_the_noise_level_is_integrated_out_exactly():
    prior, errors = NoisePrior(3.0, 0.7), np.array([0.3, -1.2, 0.8])
    squares = errors @ errors
    variance = prior.variances(squares, 3, 0.0)

    def joint(precision):
        return gamma.pdf(precision, 3, scale=1 / 2.1) * norm.pdf(errors, scale=precision**-0.5).prod()

    assert prior.log_factor(variance, 3) - 0.5 * squares / variance == pytest.approx(
        np.log(quad(joint, 0, 60)[0])
    )


@pytest.mark.parametrize("text", STRUCTURES)
def test_held_out_cells_cannot_change_the_fit(text):
    values, structure = planted(text), parse(text)
    folds = Folds.of(Cells.of(values), 0)
    changed = values.copy()
    changed[folds.row_folds == 0] += 5
    changed[:, folds.column_folds == 0] *= -3
    fitted, scores = [], []
    for own in (folds, replace(folds, block=Cells.of(changed))):
        problem = Problem(own, 0, {})
        scores.append(score_fold(problem, structure, 0).score)
        model, fold = problem.engine(0)[0].fit(structure), folds.fold(0)
        fitted.append(np.r_[model.score_rows(fold.new_rows), model.score_columns(fold.new_columns)])
    assert np.array_equal(*fitted)
    assert scores[0].rows.mean() > scores[1].rows.mean()


@pytest.mark.parametrize("text", ["GG+G", "MG+G", "(MG+G)G+G", "s(G)G+G", "(CG+G)G+G", "CG+G", "GC'+G"])
def test_weights_of_one_give_the_fast_paths_score(text):
    fold = Folds.of(Cells.of(planted(text)), 0).fold(0)
    model = fit_model(parse(text), fold.training)
    for score, block in ((model.score_rows, fold.new_rows), (model.score_columns, fold.new_columns)):
        np.testing.assert_allclose(
            score(replace(block, weights=np.ones(block.shape))), score(block), atol=0.05
        )


@pytest.mark.parametrize("text", ["GG+G", "MG+G", "BG+G"])
def test_sweeps_do_not_lower_the_training_likelihood_with_correlated_loadings(text):
    rng = np.random.default_rng(1)
    values = (rng.random((120, 4)) < 0.3) @ (rng.normal(size=40) + 0.3 * rng.normal(size=(4, 40)))
    block = Cells.of(values + 0.3 * rng.normal(size=values.shape))
    model, scores = fit_model(parse(text), block), []
    for _ in range(15):
        scores.append(model.score_rows(block).mean())
        model = model.iterated(1)
    assert np.diff(scores).min() > -0.01


def test_gain_is_antisymmetric_and_survives_a_huge_row():
    rng = np.random.default_rng(2)
    rows = rng.normal(0.3, 1, 200)
    rows[0] = -1e4
    first, second = [FoldScore(rows, np.zeros(0))], [FoldScore(np.zeros(200), np.zeros(0))]
    assert gain(first, second).exceeds(3)
    assert gain(first, second).value == -gain(second, first).value


def test_the_standard_error_of_a_gain_matches_its_spread():
    rng = np.random.default_rng(3)
    zero = [FoldScore(np.zeros(150), np.zeros(40))]
    gains = [gain([FoldScore(rng.normal(size=150), rng.normal(0, 9, 40))], zero) for _ in range(400)]
    assert np.std([g.value for g in gains]) == pytest.approx(np.mean([g.stderr for g in gains]), rel=0.12)


def test_a_short_axis_is_not_held_out_and_a_sample_keeps_its_order():
    folds = Folds.of(Cells.of(np.zeros((300, 5))), 0)
    assert (folds.column_folds == -1).all() and set(folds.row_folds) == set(range(4))
    rows, columns = sample(np.broadcast_to(0.0, (50_000, 30)), 0)
    assert len(rows) == 2000 and len(columns) == 30
    assert np.diff(rows).min() > 0 and (np.diff(rows) == 1).mean() > 0.9


def test_each_stretch_of_neighbouring_rows_is_dealt_among_all_the_folds():
    folds = Folds.of(Cells.of(np.zeros((200, 5))), 0)
    assert (np.sort(folds.row_folds.reshape(50, 4)) == np.arange(4)).all()


@pytest.mark.parametrize("units", [10, 30, 1000])
def test_a_gain_must_pass_students_quantile(units):
    quantile = t.ppf(norm.cdf(2), units - 1)
    # At 10 units the series is cut off 2% short of the quantile.
    assert Gain(1.01 * quantile, 1, units).exceeds(2) and not Gain(0.97 * quantile, 1, units).exceeds(2)


def test_a_hedged_density_is_still_a_density():
    grid = np.linspace(-30, 30, 2001)
    own, plain = (FoldScore(*[norm.logpdf(grid, scale=scale)] * 2) for scale in (0.5, 3))
    hedged = own.hedged(plain)
    for logs in (hedged.rows, hedged.columns):
        assert np.trapezoid(np.exp(logs), grid) == pytest.approx(1, abs=1e-9) and logs.min() > -100


def test_the_score_is_the_mean_over_every_held_out_row_and_column():
    folds = [FoldScore(np.array([1.0, 2.0]), np.array([9.0])), FoldScore(np.array([4.0]), np.zeros(0))]
    assert mean_score(folds) == 4


def test_a_score_on_some_folds_keeps_its_distance_from_the_picks_on_those():
    def scored(text, *levels):
        return Trial(parse(text), scores=[FoldScore(np.full(5, level), np.zeros(0)) for level in levels])

    with open_trials(planted("G", (120, 5)), None, 0) as trials:
        picked, dropped = scored("GG+G", -10.0, -20.0, -20.0, -30.0), scored("MG+G", -13.0)
        assert trials.folds == 4 and trials._candidate(dropped, picked, None).score == pytest.approx(-23)


@pytest.mark.parametrize("text", ["s(GG+G)", "s(CG+G)"])
def test_new_columns_gain_from_the_scales_that_rows_share(text):
    scales = np.exp(np.sin(np.arange(80) / 5))[:, None]
    fold = Folds.of(Cells.of(scales * np.random.default_rng(0).normal(size=(80, 40))), 0).fold(0)
    own, plain = (fit_model(parse(x), fold.training).score_columns(fold.new_columns) for x in (text, "s(G)"))
    assert (own - plain).mean() > 3
