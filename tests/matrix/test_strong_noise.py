"""Groups and slow signals whose directions lie partly under the noise."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks.ceiling import Recorded
from benchmarks.suite import SUITE, draw, unit, with_gaps
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.starts.annealing import redraw_clusters, redraw_features
from ngsi.matrix.starts.message_passing import hidden_evidence


def planted(name, noise, shape=(200, 200)):
    draws = Recorded(np.random.default_rng(1))
    values = unit(SUITE[name].signal(draws, *shape, 10)) + np.sqrt(noise) * draws.g(*shape)
    return values, draws.codes


@pytest.mark.bench
@pytest.mark.parametrize(("name", "noise"), [("co-clustering", 8), ("BCTF", 2.5)])
def test_clusters_on_both_axes_bring_each_other_out(name, noise, tmp_path):
    values, codes = planted(name, noise)
    found = ngsi.discover(with_gaps(values, 0.03))
    assert str(found.structure) in SUITE[name].answers
    for axis, truth in zip(("rows", "columns"), codes, strict=True):
        assert adjusted_rand_score(truth.argmax(axis=1), found.clusters(axis)) > 0.75
    found.save(tmp_path / "noisy.ngsi")
    np.testing.assert_array_equal(ngsi.load(tmp_path / "noisy.ngsi").impute(), found.impute())


@pytest.mark.bench
@pytest.mark.parametrize("formula", ["B(GB'+G)+G", "(BG+G)B'+G"])
def test_more_features_are_found_than_the_spectrum_shows(formula):
    values, (rows, _) = planted("binary matrix factorisation", 3)
    engine = Engine(Cells.of(values), 0)
    model = engine.fit(parse(formula))
    features = model.left.parts(model.codes)["features"]
    matches = np.abs(np.corrcoef(rows.T, features.T)[:10, 10:]).max(axis=1)
    assert (matches > 0.7).sum() > engine.spectrum.rank


@pytest.mark.bench
def test_noisy_factors_get_no_groups():
    assert str(ngsi.discover(draw("low rank", 1, noise=3)).structure) == "GG+G"


def test_pieces_of_a_skewed_cloud_show_no_hidden_directions():
    rng, errors = np.random.default_rng(0), []
    for _ in range(30):
        cells = rng.exponential(size=(150, 3)) @ rng.normal(0, 0.4, (3, 100)) + rng.normal(size=(150, 100))
        cells -= cells.mean(axis=0)
        left, values, _ = np.linalg.svd(cells, full_matrices=False)
        errors.append(hidden_evidence(cells, (left * values)[:, :3]))
    assert abs(np.mean(errors)) < 0.6 and np.std(errors) < 1.3


def test_gibbs_draws_follow_the_enumerated_posterior():
    rng, count = np.random.default_rng(0), 20_000
    linear, coupling = np.array([1.0, 0.5]), np.array([[2.0, 1.2], [1.2, 1.0]])
    pulls = np.tile(linear[:, None], count)

    def chances(states, log_prior):
        weights = np.exp(states @ linear - 0.5 * ((states @ coupling) * states).sum(axis=1) + log_prior)
        return weights @ states / weights.sum()

    even = np.eye(2)[:, np.arange(count) % 2]
    drawn = redraw_clusters(even, pulls + np.array([[1.0], [0.0]]), coupling, rng)
    np.testing.assert_allclose(drawn.mean(axis=1), chances(np.eye(2), np.array([1.0, 0.0])), atol=0.015)

    drawn = np.zeros((2, count))
    for _ in range(15):
        rate = max(drawn.mean(), 0.02)
        drawn = redraw_features(drawn, pulls + 1, coupling, rng)
    states, linear = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]]), linear + 1
    log_odds = np.log(min(rate, 0.5) / (1 - min(rate, 0.5)))
    np.testing.assert_allclose(drawn.mean(axis=1), chances(states, states.sum(axis=1) * log_odds), atol=0.015)


@pytest.mark.bench
def test_noisy_sparse_codes_are_not_called_dependent():
    picks = [str(ngsi.discover(draw("sparse coding", seed, noise=7)).structure) for seed in range(4)]
    assert picks == ["s(G)G+G"] * 4


def test_a_hurried_fit_covers_the_gaps():
    values = with_gaps(planted("BCTF", 2.5)[0], 0.01)
    summary = fit_whole(values, parse("(MG+G)(GM'+G)+G"), hurry=True, cold_start=True).summary
    assert summary.gap_variance.shape == (np.isnan(values).sum(),)


def test_no_group_is_left_empty():
    values = np.random.default_rng(0).normal(size=(60, 60))
    values[0] += 3
    summary = fit_whole(values, parse("(MG+G)M'+G"), cold_start=True).summary
    assert min(side.memberships.sum(axis=0).min() for side in (summary.rows, summary.columns)) > 0.5


@pytest.mark.bench
@pytest.mark.parametrize("turned", [False, True])
def test_slow_signals_are_found_under_the_noise(turned):
    values = planted("linear dynamical system", 10)[0]
    found = ngsi.discover(with_gaps(values.T.copy() if turned else values, 0.02))
    assert str(found.structure) == ("G(GC'+G)+G" if turned else "(CG+G)G+G")
    assert 5 <= found.sizes["rank"] <= 10


@pytest.mark.bench
def test_noisy_drifts_of_each_column_share_no_signals():
    assert str(ngsi.discover(draw("random walk", 1, noise=10)).structure) == "CG+G"


def test_faint_clusters_stay_uncertain_and_need_no_nested_prior():
    values = planted("clustering", 10, (400, 200))[0]
    engine, new = Engine(Cells.of(values[:150]), 0), Cells.of(values[150:])
    plain, nested = (engine.fit(parse(formula)) for formula in ("MG+G", "M(GG+G)+G"))
    assert plain.codes.mean.max(axis=1).mean() < 0.95
    assert plain.score_rows(new).mean() > nested.score_rows(new).mean()
