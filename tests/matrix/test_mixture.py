"""The options of the one mixture, against SciPy's densities and against enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

from ngsi.matrix.algebra.batch import Batch
from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS, Cloud, WeightedPoints
from ngsi.matrix.algebra.covariances import SharedCorrelations
from ngsi.matrix.algebra.markov import stationary, transitions_from
from ngsi.matrix.algebra.mixture import fit_mixture
from ngsi.matrix.algebra.spectrum import low_rank_covariance
from ngsi.matrix.starts.clusters import ward_cut
from ngsi.matrix.starts.residual import Residual


def log_densities(points, centres, covariances):
    """Without the constant that the mixture leaves out."""
    found = [multivariate_normal(*own).logpdf(points) for own in zip(centres, covariances, strict=True)]
    return np.transpose(found) + points.shape[1] / 2 * np.log(2 * np.pi)


@pytest.mark.parametrize("full", [False, True])
def test_a_step_with_a_tied_covariance_is_discriminant_analysis(full):
    rng, labels = np.random.default_rng(0), (np.arange(90) % 3 == 0) * 1
    points = rng.normal(size=(90, 3)) @ [[3, 1, 0], [0, 2, 1], [0, 0, 4]] + 3 * labels[:, None]
    centres = np.array([points[labels == own].mean(axis=0) for own in range(2)])
    pooled = np.cov((points - centres[labels]).T, ddof=2)
    covariance = pooled if full else np.eye(3) * np.trace(pooled) / 3
    joint = log_densities(points, centres, [covariance] * 2) + np.log([2 / 3, 1 / 3])
    found = fit_mixture(Cloud.exact(points), np.eye(2)[labels], 1, covariances=Residual(full))
    np.testing.assert_allclose(found.memberships, softmax(joint, axis=1), atol=1e-8)
    assert found.log_likelihood == pytest.approx(logsumexp(joint, axis=1).sum())


def test_an_ordered_mixture_sums_over_every_path():
    labels = np.repeat([0, 1, 0], 3)
    points, start = np.random.default_rng(0).normal(size=(9, 2)) + labels[:, None], np.eye(2)[labels]
    found = fit_mixture(Cloud.exact(points), start, 1, covariances=SharedCorrelations(False), ordered=True)
    own = log_densities(points, found.mixture.centres, np.linalg.inv(found.mixture.precisions))
    transitions, paths = transitions_from(start[:-1].T @ start[1:]), np.array([*product([0, 1], repeat=9)])
    joint = own[np.arange(9), paths].sum(axis=1) + np.log(stationary(transitions))[paths[:, 0]]
    joint += np.log(transitions)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    assert found.log_likelihood == pytest.approx(logsumexp(joint))
    np.testing.assert_allclose(found.memberships[:, 1], softmax(joint) @ paths, atol=1e-8)


def test_a_mixture_is_fitted_in_a_batch_as_it_is_alone():
    rng = np.random.default_rng(0)
    cloud, starts = Cloud.exact(rng.normal(size=(60, 3))), [rng.integers(size, size=60) for size in (3, 2, 5)]
    batch = Batch.of(starts)
    for labels, fit in zip(
        starts, fit_mixture(cloud, batch.members(starts), 3, batch=batch).each(), strict=True
    ):
        alone = fit_mixture(cloud, np.eye(labels.max() + 1)[labels], 3)
        np.testing.assert_allclose(fit.memberships, alone.memberships, atol=1e-7)
        assert fit.evidence == pytest.approx(alone.evidence)


def test_single_precision_bears_clusters_without_any_spread():
    labels = np.arange(1200) % 3
    cloud = Cloud.exact(np.random.default_rng(0).normal(size=(3, 8))[labels] * 30).in_single_precision()
    double = Cloud(cloud.points.astype(float), cloud.rounding)
    found, expected = (fit_mixture(own, np.eye(3)[labels], 2) for own in (cloud, double))
    assert (found.labels == labels).all() and found.evidence == pytest.approx(expected.evidence, rel=0.01)


def test_only_pruning_drops_an_empty_component():
    labels = np.arange(40) % 2
    cloud = Cloud.exact(np.random.default_rng(0).normal(size=(40, 2)) + 9 * labels[:, None] - 4.5)
    fits = [
        fit_mixture(cloud, np.eye(3)[labels], 5, covariances=Residual(False), prune=own)
        for own in (False, True)
    ]
    assert [fit.size for fit in fits] == [3, 2]


@pytest.mark.parametrize("size", [3, MOST_DIMENSIONS + 1])
def test_moments_are_the_same_in_few_dimensions_and_in_many(size):
    rng = np.random.default_rng(0)
    cloud, weights = Cloud.exact(rng.normal(size=(50, size))), rng.random((50, 2))
    weighted = WeightedPoints(cloud, weights, weights.sum(axis=0), Batch([2]))
    scatters = np.array([np.cov(cloud.points.T, aweights=own, ddof=0) * own.sum() for own in weights.T])
    np.testing.assert_allclose(weighted.scatters, scatters, atol=1e-9)
    np.testing.assert_allclose(weighted.pooled_scatter, scatters.sum(axis=0), atol=1e-9)
    expected = np.einsum("ni,kij,nj->nk", cloud.points, scatters, cloud.points)
    np.testing.assert_allclose(cloud.quadratics(scatters), expected)


@pytest.mark.parametrize("rank", [0, 2])
def test_correlations_keep_the_factors_that_the_points_support(rank):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, rank)) @ rng.normal(size=(rank, 10)) / 2 + rng.normal(size=(300, 10))
    variances = np.linalg.eigvalsh(low_rank_covariance(np.cov(points.T), 300)[0])
    assert (variances > 1.001 * variances[0]).sum() == rank


@pytest.mark.parametrize("count", [1, 4, 30])
def test_a_cut_of_wards_tree_is_scipys_and_splits_ties(count):
    tree = linkage(np.random.default_rng(0).normal(size=(30, 2)), "ward")
    assert adjusted_rand_score(ward_cut(tree, count).argmax(axis=1), cut_tree(tree, count)[:, 0]) == 1
    assert ward_cut(linkage(np.zeros((30, 2)), "ward"), count).sum(axis=0).min() >= 1
