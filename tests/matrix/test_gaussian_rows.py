"""The quick ways of scoring rows, against dense algebra and against one row at a time."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from ngsi.matrix.generative.gaussian_rows import GaussianRows
from ngsi.matrix.generative.reference import Reference
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.observe.scores import Scores
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.priors.student_mixture import StudentMixture


def reference_of(rng, width, size, apart):
    """Five groups with shapes, and rows with any share of gaps, in their covariates too."""
    centres, roots = apart * rng.normal(size=(5, size)), rng.normal(size=(5, size, size))
    prior = StudentMixture(rng.dirichlet(np.full(5, 9)), centres, roots, np.inf, np.eye(5))
    model = RowModel.of(
        prior, rng.normal(size=(width, size)), rng.normal(size=width), rng.uniform(0.1, 2, width)
    )
    rows = model.draw(300, rng)
    rows[:, 1:][rng.random((300, width - 1)) < rng.choice([0, 0.1, 0.5, 0.95], (300, 1))] = np.nan
    observation = replace(model.observation, effects=rng.normal(size=(2, width)))
    model = replace(model, observation=observation, design_root=np.array([[1, 0.3], [0.3, 2]]))
    reference = Reference(model, np.ones(width), np.arange(5) < 3, 9.0, np.zeros(3), np.ones(3))
    return reference, rows, np.where(rng.random((300, 2)) < 0.1, np.nan, 0)


def test_rows_agree_with_the_dense_gaussian_of_their_cells():
    rng = np.random.default_rng(0)
    centre, std, loadings = rng.normal(size=6), rng.uniform(0.3, 2, 6), rng.normal(size=(6, 2))
    found, covariance = (
        GaussianRows(centre, std, loadings),
        (loadings @ loadings.T + np.eye(6)) * np.outer(std, std),
    )
    for share in (0, 0.3):
        rows = np.where(rng.random((20, 6)) < share, np.nan, rng.normal(size=(20, 6)))
        answers = np.broadcast_arrays(*found.distances(rows)), np.broadcast_arrays(*found.from_the_rest(rows))
        for row, distance, volume, means, stds in zip(rows, *answers[0], *answers[1], strict=True):
            seen = ~np.isnan(row)
            own = multivariate_normal(centre[seen], covariance[np.ix_(seen, seen)])
            assert_allclose(distance, 2 * (own.logpdf(centre[seen]) - own.logpdf(row[seen])))
            assert_allclose(volume + np.log(2 * np.pi * std[seen] ** 2).sum(), -2 * own.logpdf(centre[seen]))
            for cell in range(6):
                rest = seen & (np.arange(6) != cell)
                weights = np.linalg.solve(covariance[np.ix_(rest, rest)], covariance[rest, cell])
                assert_allclose(means[cell], centre[cell] + weights @ (row - centre)[rest])
                assert_allclose(stds[cell] ** 2, covariance[cell, cell] - weights @ covariance[rest, cell])


@pytest.mark.parametrize(("width", "size", "apart"), [(4, 4, 2), (12, 3, 1), (70, 5, 6)])
def test_bounds_never_rule_out_the_likeliest_group(width, size, apart):
    reference, rows, design = reference_of(np.random.default_rng(0), width, size, apart)
    logs = reference.row_model.condition(rows, design).cases[0].found.posterior.log_weights
    own, major = reference.groups(rows, design)
    assert (own == logs.argmax(axis=0)).all()
    assert (major == logs[:3].argmax(axis=0)).all()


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
