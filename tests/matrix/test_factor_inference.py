"""Polychoric correlations, and each row's influence on them and on rotated loadings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal

from benchmarks.factor_tables import battery, ratings, turn_to, with_gaps
from ngsi.matrix.explain.factors import eigenvalues, principal_axes
from ngsi.matrix.explain.ordered import Ordered
from ngsi.matrix.explain.pearson import Pearson
from ngsi.matrix.explain.polychoric import cuts_of, polychoric
from ngsi.matrix.explain.rotation import rotated, rotated_changes

PATTERN = np.array([[0.8, 0], [0.7, 0], [0.6, 0.2], [0, 0.7], [0.1, -0.7], [0, 0.6]])


def test_a_polychoric_correlation_is_the_likeliest():
    levels = ratings(battery(np.random.default_rng(0), 300, PATTERN))[:, :2].astype(int) - 1
    cuts, counts = cuts_of(levels, 5), np.histogram2d(*levels.T, 5)[0]

    def cost(r):
        below = multivariate_normal(cov=[[1, r], [r, 1]]).cdf(np.dstack(np.meshgrid(*cuts, indexing="ij")))
        return -(counts * np.log(np.diff(np.diff(below, axis=0)))).sum()

    best = minimize_scalar(cost, bounds=(0, 0.8)).x
    assert polychoric(levels, cuts)[0] == pytest.approx([best], abs=1e-4)


def test_the_influence_on_a_tetrachoric_correlation_is_that_of_one_more_row():
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    levels = np.repeat(cells, [6000, 400, 2600, 1000], axis=0)
    found, influence = polychoric(levels, cuts_of(levels, 2))
    for cell in cells:
        more = np.vstack([levels, cell])
        change = polychoric(more, cuts_of(more, 2))[0] - found
        assert change * len(more) == pytest.approx([influence[0, *cell]], rel=0.02)


@pytest.mark.parametrize(
    ("cells", "counts", "low", "high"),
    [
        ([[0, 0], [1, 0], [1, 1]], [50, 47, 3], 0.2, 0.6),
        ([[0, 0], [1, 0], [0, 1]], [94, 3, 3], -0.3, 0),
        ([[0, 0], [1, 0], [2, 0], [0, 1], [0, 2]], [60, 10, 10, 10, 10], -0.7, -0.3),
    ],
)
def test_an_empty_corner_is_no_perfect_correlation(cells, counts, low, high):
    levels = np.repeat(cells, counts, axis=0)
    assert low < polychoric(levels, cuts_of(levels, levels.max() + 1))[0][0] < high


@pytest.mark.parametrize("rotation", ["oblimin", "varimax", None])
def test_the_slope_of_a_rotation_is_that_of_rotating_again(rotation):
    def pattern(loadings):
        return rotated(loadings @ principal_axes(loadings), rotation)[0]

    change = np.random.default_rng(0).normal(size=PATTERN.shape)
    expected = (pattern(PATTERN + 0.001 * change) - pattern(PATTERN - 0.001 * change)) / 0.002
    assert_allclose(
        rotated_changes(PATTERN, pattern(PATTERN), rotation, change[None])[0], expected, atol=0.01
    )


@pytest.mark.parametrize(
    "read",
    [
        lambda values, rng: Pearson(with_gaps(values, rng)),
        lambda values, rng: Ordered(with_gaps(ratings(values), rng), np.zeros(6, bool)),
    ],
    ids=["measurements", "ratings"],
)
def test_standard_errors_are_the_spread_over_samples(read):
    rng, patterns, errors = np.random.default_rng(0), [], []
    for _ in range(20):
        table = read(battery(rng, 600, PATTERN), rng)
        estimate = table.fitted(2)
        pattern = rotated(estimate.loadings / np.sqrt(np.diag(estimate.covariance))[:, None], "varimax")[0]
        patterns.append(pattern @ turn_to(PATTERN, pattern))
        errors.append(table.stderr(estimate, patterns[-1], "varimax"))
    assert np.mean(np.std(patterns, axis=0, ddof=1) / np.mean(errors, axis=0)) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("rotation", ["oblimin", "varimax", None])
@pytest.mark.parametrize("heywood", [False, True])
def test_one_precision_for_all_rows_gives_the_errors_of_one_for_each(rotation, heywood):
    table = Pearson(battery(np.random.default_rng(0), 300, PATTERN))
    estimate = table.fitted(2)._replace(heywood=np.arange(6) < heywood)
    pattern = rotated(estimate.loadings / np.sqrt(np.diag(estimate.covariance))[:, None], rotation)[0]
    shared = table.stderr(estimate, pattern, rotation)
    table.has_gaps = True
    assert_allclose(shared, table.stderr(estimate, pattern, rotation), rtol=1e-5)


def test_rotated_shuffles_of_a_long_table_give_the_eigenvalues_of_independent_columns():
    rng = np.random.default_rng(0)
    found = eigenvalues(rng.normal(size=(4000, 1)) + rng.normal(size=(4000, 6)), rng)
    noise = [np.linalg.eigvalsh(np.corrcoef(rng.normal(size=(6, 4000))))[::-1] for _ in range(40)]
    np.testing.assert_allclose(found["shuffled_eigenvalues"], np.mean(noise, axis=0), atol=0.01)
    np.testing.assert_allclose(found["shuffled_eigenvalue_stds"], np.std(noise, axis=0), rtol=0.5)
