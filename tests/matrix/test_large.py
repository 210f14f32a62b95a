"""A final fit by tiles agrees with one that sees the whole matrix at once."""

import tracemalloc

import numpy as np
import pytest

import ngsi
from benchmarks.planted import Case
from ngsi.matrix import policy
from ngsi.matrix.algebra.downdate import downdated
from ngsi.matrix.algebra.evidence import Blur, Evidence
from ngsi.matrix.algebra.stacks import masked_moments
from ngsi.matrix.fit import whole as fitting
from ngsi.matrix.models import chained, gaussian_emission, smoothing, tiles
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.observe import sample
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.starts.spectrum import iteration_work


def with_gaps(values, share):
    return np.where(np.random.default_rng(1).random(values.shape) < share, np.nan, values)


def shrink_limits(monkeypatch, cells):
    monkeypatch.setattr(sample, "SAMPLE_SIDE", 300)
    monkeypatch.setattr(tiles, "SHORTEST_RUN", 200)
    monkeypatch.setattr(tiles, "KEPT_COVARIANCES", 4 * cells)
    monkeypatch.setattr(tiles, "TILE_CELLS", cells)
    monkeypatch.setattr(chained, "LONGEST_STRETCH", 1000)
    monkeypatch.setattr(smoothing, "LONGEST_RUN", cells // 20)
    monkeypatch.setattr(smoothing, "OVERLAP", 30)
    monkeypatch.setattr(smoothing, "SERIES_CELLS", cells)


@pytest.mark.parametrize("share", [0, 0.01, 0.3])
def test_masked_moments_are_the_plain_sums(share):
    rng = np.random.default_rng(0)
    weights, vectors = (rng.random((9, 200)) >= share) * 1.0, rng.normal(size=(200, 14))
    covariance = np.eye(14) * rng.random((200, 1, 1))
    expected = np.einsum("ij,jk,jl->ikl", weights, vectors, vectors) + np.tensordot(weights, covariance, 1)
    np.testing.assert_allclose(masked_moments(weights, vectors, covariance), expected, atol=1e-10)


@pytest.mark.parametrize("shares", [(0, 0), (0, 0.3), (0.3, 0), (0.9, 0.3)])
def test_joined_sums_are_those_of_all_the_rows(shares):
    rng = np.random.default_rng(0)
    parts = [with_gaps(rng.normal(size=(8 + 5 * i, 6)) + 3 * i, share) for i, share in enumerate(shares)]
    codes, doubt = [rng.normal(size=(len(part), 2)) + len(part) for part in parts], np.eye(2)[None]
    first, second = (Regression.of(Cells.of(x), z, doubt) for x, z in zip(parts, codes, strict=True))
    whole = Regression.of(Cells.of(np.vstack(parts)), np.vstack(codes), doubt)
    for name, expected in vars(whole).items():
        np.testing.assert_allclose(getattr(first.joined(second), name), expected, atol=1e-8, err_msg=name)


@pytest.mark.parametrize("share", [0, 0.002, 0.2])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("model", "formula"),
    [
        ("low rank", "GG+G"),
        ("co-clustering", "M(GM'+G)+G"),
        ("linear dynamical system", "(CG+G)G+G"),
        ("random walk", "CG+G"),
        ("clustered series", "C(GM'+G)+G"),
    ],
)
def test_tiles_give_the_fit_of_the_whole(model, formula, transposed, share, monkeypatch):
    complete = Case(model, (900, 40), 3, 0.3, transposed).draw(0)
    values, structure = with_gaps(complete, share), parse(formula).T if transposed else parse(formula)
    whole = fitting.fit_whole(values, structure).summary
    shrink_limits(monkeypatch, 6000)
    fit = fitting.fit_whole(values, structure)
    tiled, gaps = fit.summary, np.isnan(values)
    assert tiled.sizes == whole.sizes
    # Noise of variance 0.3 is the yardstick.
    assert np.mean((tiled.signal() - whole.signal()) ** 2) < 0.02
    assert tiled.noise_variance.mean() == pytest.approx(whole.noise_variance.mean(), rel=0.2)
    if share:
        ratios = tiled.variance_of_gaps(gaps) / whole.variance_of_gaps(gaps)
        assert np.abs(np.log(ratios)).mean() < 0.15
    assert np.isfinite(fit.row_model().condition(values[:3]).log_density).all()


def test_a_downdated_posterior_is_that_of_each_rows_own_precision():
    rng = np.random.default_rng(0)
    loadings, gaps = rng.normal(size=(30, 6)), rng.random((50, 30)) < np.linspace(0, 1, 50)[:, None]
    linear, mean, prior = rng.normal(size=gaps.shape) * ~gaps @ loadings, rng.normal(size=6), np.eye(6) + 0.5
    exact = Blur(Evidence(linear, masked_moments(~gaps * 1.0, loadings)), prior).given(mean)
    complete = Blur(Evidence(linear, loadings.T @ loadings), prior).given(mean)
    found, variances = downdated(complete, loadings, gaps)
    np.testing.assert_allclose(found.mean, exact.mean, atol=1e-9)
    np.testing.assert_allclose(found.log_evidence, exact.log_evidence, atol=1e-9)
    np.testing.assert_allclose(found.covariance[0], exact.covariance.mean(axis=0), atol=1e-9)
    expected = np.einsum("jk,ikl,jl->ij", loadings, exact.covariance, loadings)
    np.testing.assert_allclose(variances[gaps], expected[gaps], atol=1e-9)


def test_many_factors_with_few_gaps_are_fitted_alike_by_downdates(monkeypatch):
    shrink_limits(monkeypatch, 20_000)
    values = with_gaps(Case("low rank", (500, 80), 32, 0.3).draw(0), 0.05)

    def fit(is_quicker):
        monkeypatch.setattr(gaussian_emission, "is_quicker", lambda *sizes: is_quicker)
        return fitting.fit_whole(values, parse("GG+G"), sizes={"rank": 32}).summary

    quick, plain = fit(True), fit(False)
    assert 0 < np.mean((quick.signal() - plain.signal()) ** 2) < 1e-4
    np.testing.assert_allclose(quick.gap_variance, plain.gap_variance, rtol=0.01)


def test_the_moments_of_many_factors_are_the_plain_sums():
    rng = np.random.default_rng(0)
    block, codes = Cells.of(with_gaps(rng.normal(size=(60, 3)), 0.1)), rng.normal(size=(60, 40))
    shared, each = (Regression.of(block, codes, np.tile(np.eye(40), (count, 1, 1))) for count in (1, 60))
    np.testing.assert_allclose(shared.gram, each.gram, atol=1e-10)


def test_gap_values_follow_the_order_of_nonzero():
    values = with_gaps(np.zeros((7, 9)), 0.4)
    found, numbers = tiles.GapValues(tiles.Tiles(values, None)), np.arange(63.0).reshape(7, 9)
    for rows in (np.array([1, 4, 6]), np.array([0, 2, 3, 5])):
        for columns in (slice(4), slice(4, None)):
            found.put(rows, np.isnan(values[rows, columns]), numbers[rows, columns])
    np.testing.assert_array_equal(found.values, numbers[np.isnan(values)])


@pytest.mark.bench
@pytest.mark.parametrize("formula", ["GG+G", "s(G)", "(CG+G)G+G", "C(GG+G)+G"])
def test_no_step_copies_a_large_matrix_with_gaps(formula, monkeypatch):
    shrink_limits(monkeypatch, 10_000)
    values = with_gaps(Case("linear dynamical system", (12_000, 100), 3).draw(0), 0.05)
    tracemalloc.start()
    summary = fitting.fit_whole(values, parse(formula)).summary
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes * (0.7 + (summary.dense_signal is not None))


@pytest.mark.parametrize("share", [0, 0.2])
def test_surplus_factors_do_not_swell_in_a_wide_matrix(share, monkeypatch):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 3000))
    values = with_gaps(truth + 0.5 * rng.normal(size=truth.shape), share)

    def error():
        signal = fitting.fit_whole(values, parse("GG+G"), sizes={"rank": 8}).summary.signal()
        return np.mean((signal - truth) ** 2)

    monkeypatch.setattr(sample, "SAMPLE_SIDE", 3000)
    whole = error()
    shrink_limits(monkeypatch, 20_000)
    assert error() < 1.25 * whole


def test_a_column_that_the_sample_misses_adds_no_factors_and_is_still_fitted(monkeypatch):
    shrink_limits(monkeypatch, 20_000)
    rng = np.random.default_rng(5)
    truth = rng.normal(size=(3000, 3)) @ rng.normal(size=(3, 30))
    values = truth + 0.5 * rng.normal(size=truth.shape)
    values[sample.sample(values, 0)[0], :3] = np.nan
    summary = fitting.fit_whole(values, parse("GG+G")).summary
    assert summary.sizes["rank"] == 3
    assert np.mean((summary.signal() - truth)[:, :3] ** 2) < 0.1


def test_a_search_with_gaps_sees_only_the_strong_factors_and_the_final_fit_all(monkeypatch):
    values = with_gaps(ngsi.simulate("GG+G", shape=(200, 60), size=12, noise=0.1), 0.1)
    whole = ngsi.discover(values, depth=1)
    monkeypatch.setattr(policy, "TRIAL_WORK", iteration_work((150, 45), 8))
    found = ngsi.discover(values, depth=1)
    assert (str(found.structure), found.sizes) == ("GG+G", {"rank": 12})
    assert found.candidates.score.max() < whole.candidates.score.max()
