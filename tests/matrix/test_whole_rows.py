"""The quick ways of scoring rows, against dense algebra and against one row at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.generative.whole_rows import WholeRows
from ngsi.matrix.observe.scores import Scores
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.priors.student_mixture import StudentMixture


def test_whole_rows_agree_with_the_dense_gaussian():
    rng = np.random.default_rng(0)
    noise, rows, left_over = rng.uniform(0.1, 2, 6), rng.normal(size=(5, 6)), []
    for _ in range(2):
        loadings, offsets, mean = rng.normal(size=(6, 2)), rng.normal(size=6), rng.normal(size=2)
        found = WholeRows.of(RowModel.of(Gaussian(mean, 2 * np.eye(2), "full"), loadings, offsets, noise))
        centre, covariance = loadings @ mean + offsets, 2 * loadings @ loadings.T + np.diag(noise)
        precision = np.linalg.inv(covariance)
        pull = (rows - centre) @ precision
        np.testing.assert_allclose(found.distances(rows), (pull * (rows - centre)).sum(axis=1))
        expected, std = found.from_the_rest(rows)
        np.testing.assert_allclose(expected, rows - pull / np.diag(precision))
        np.testing.assert_allclose(std, np.diag(precision) ** -0.5)
        left_over.append(multivariate_normal(centre, covariance).logpdf(rows) - found.log_likelihoods(rows))
    np.testing.assert_allclose(*left_over)


def test_repeated_values_get_the_scores_that_each_row_gets_alone():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.poisson(2, (80, 2)), rng.integers(1, 6, (80, 2)), rng.normal(size=80)])
    values[rng.random(values.shape) < 0.1] = np.nan
    prepared = prepare(values, declared={0: "count", 1: "count", 2: "ordinal", 3: "ordinal"})
    margins, cells = prepared.observation, prepared.values
    latent = margins.latent(margins.offsets)[0]
    alone = [Scores.under(margins, cells[[row]], latent[[row]]) for row in range(len(cells))]
    np.testing.assert_allclose(Scores.under(margins, cells, latent), np.concatenate(alone, axis=1))


@pytest.mark.parametrize("width", [6, 70])
def test_rows_that_share_a_pattern_of_gaps_get_what_each_gets_alone(width):
    rng = np.random.default_rng(0)
    prior = StudentMixture(
        np.full(2, 0.5), rng.normal(size=(2, 3)), rng.normal(size=(2, 3, 3)), 6.0, np.eye(2)
    )
    model = RowModel.of(prior, rng.normal(size=(width, 3)), np.zeros(width), np.ones(width))
    rows = model.draw(24, rng)
    rows[:, -2:][rng.random((24, 2)) < 0.5] = np.nan
    together, alone = model.condition(rows), [model.condition(row[None]) for row in rows]
    assert_allclose(together.log_density, [own.log_density[0] for own in alone])
    assert_allclose(together.codes(), [own.codes()[0] for own in alone])
