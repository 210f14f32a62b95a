"""The mixture, the dip and the message passing beneath the groups that are reported."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_t
from sklearn.metrics import adjusted_rand_score, silhouette_score

import ngsi
from ngsi.matrix.algebra.batch import Batch
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.covariances import DEGREES
from ngsi.matrix.algebra.mixture import ONE_SHAPE, fit_mixture
from ngsi.matrix.groups.agreement import agreements
from ngsi.matrix.groups.dip import dips, spanning_trees
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.groups.separation import Separation
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.starts.message_passing import weak_clusters


def described(points, labels):
    return Separation(Cloud.exact(points), points, np.zeros(points.shape[1], bool)).of(labels)


def test_memberships_are_those_of_student_t_densities():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 2
    cloud = Cloud.exact(rng.normal(size=(200, 3)) * (1 + labels[:, None]) + 3 * labels[:, None])
    found = fit_mixture(cloud, np.eye(2)[labels], 10)
    mixture = found.mixture
    weights = mixture.shares
    densities = weights * np.transpose(
        [
            multivariate_t(centre, np.linalg.inv(precision), DEGREES).pdf(cloud.points)
            for centre, precision in zip(mixture.centres, mixture.precisions, strict=True)
        ]
    )
    assert weights.sum() == pytest.approx(1)
    np.testing.assert_allclose(found.memberships, densities / densities.sum(axis=1, keepdims=True), atol=1e-9)


def test_a_gap_is_a_dip_and_a_cut_through_one_cloud_is_not():
    points = np.random.default_rng(0).normal(size=(400, 30))
    upper = points[:, 0] > 0
    assert dips(Cloud.exact(points), ~upper[None], upper[None]).errors < 1.5
    upper = np.arange(400) < 150
    points[upper, 0] += 6
    found = dips(Cloud.exact(points), ~upper[None], upper[None])
    assert found.densities <= 0.3 and found.errors >= 3


def test_message_passing_finds_clusters_that_lie_at_the_edge_of_the_noise():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 8
    cells = 0.25 * rng.normal(size=(8, 200))[labels] + rng.normal(size=(200, 200))
    cells -= cells.mean(axis=0)
    left, values, _ = np.linalg.svd(cells)
    points = left[:, :7] * values[:7]
    found = weak_clusters(cells, points)
    peer = fcluster(linkage(points, "ward"), 8, "maxclust")
    assert abs(found.shape[1] - 8) <= 2
    assert adjusted_rand_score(labels, found.argmax(axis=1)) > adjusted_rand_score(labels, peer) + 0.2


@pytest.mark.bench
def test_a_noiseless_bent_line_holds_no_groups():
    rng = np.random.default_rng(0)
    values = np.tanh(3 * np.outer(rng.uniform(-1, 1, 400), rng.normal(size=40)) + 2 * rng.normal(size=40))
    assert "row_clusters" not in ngsi.discover(values).sizes


def test_agreements_are_the_adjusted_rand_index_and_the_share_that_nests():
    rng = np.random.default_rng(0)
    fine = rng.integers(6, size=90)
    others = [fine // 2, rng.integers(4, size=90), fine]
    indices, nestings = agreements([fine, others[1]], others)
    expected = [[adjusted_rand_score(first, second) for second in others] for first in (fine, others[1])]
    np.testing.assert_allclose(indices, expected, atol=1e-9)
    assert nestings[0, 0] == nestings[0, 2] == 1 and nestings[0, 1] < 0.6


def test_tiles_of_a_line_touch_and_groups_on_it_do_not():
    along, labels = np.random.default_rng(0).random((400, 1)) * 4, np.repeat(np.arange(4), 100)
    along.sort(axis=0)
    tiles, groups = described(along, labels), described(along + 2 * labels[:, None], labels)
    assert tiles["silhouette"] == pytest.approx(silhouette_score(along, labels), abs=1e-5)
    assert tiles["least_mixing"] > 0 and tiles["most_dip"] > 0.7
    assert groups["most_mixing"] == 0 and groups["most_dip"] < 0.05


def test_the_model_path_depends_neither_on_the_order_of_the_rows_nor_on_the_units():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(120, 4)) + 3 * rng.normal(size=(3, 4))[np.arange(120) % 3]
    first, second = (
        GroupFinder(prepare(own)) for own in (values, rng.permutation(values) * [1, 1e3, 1, 1e-3])
    )
    assert [own.labels.tolist() for own in first.proposals] == [
        own.labels.tolist() for own in second.proposals
    ]
    assert {2, 3, 4, 5} <= {own["count"] for own in first.partitions()}


def test_neither_like_units_nor_gaps_among_answers_reorder_the_rows_of_the_path():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 5))
    answers = np.where(rng.random((80, 5)) < 0.1, np.nan, values > 0)
    for table, other in (
        (values * [1, 1.1, 1.2, 1, 0.9], values * [1, 1e3, 1, 10, 1]),
        (answers, answers[::-1]),
    ):
        first, second = (GroupFinder(prepare(own)).separation.cloud.points for own in (table, other))
        np.testing.assert_allclose(first, second, atol=1e-8)


def test_the_model_path_goes_on_while_it_gains():
    rng, labels = np.random.default_rng(0), np.arange(300) % 30
    finder = GroupFinder(prepare(rng.normal(size=(30, 8))[labels] + rng.normal(0, 0.15, (300, 8))))
    assert agreements([labels[finder.rows]], [own.labels for own in finder.proposals])[0].max() == 1


def slices_of_a_cloud():
    points = np.random.default_rng(0).normal(size=(150, 3)) * [4, 2, 1]
    return points, [points[:, count % 3].argsort().argsort() * count // 150 for count in (4, 2, 11, 3)]


def test_a_partition_is_measured_in_a_batch_as_it_is_alone():
    points, labellings = slices_of_a_cloud()
    together = Separation(Cloud.exact(points), points, np.zeros(3, bool)).of_each(labellings)
    assert together == [pytest.approx(described(points, own), rel=1e-3, abs=1e-3) for own in labellings]


def test_neighbouring_groups_are_joined_by_the_shortest_tree():
    points, labellings = slices_of_a_cloud()
    batch = Batch.of(labellings)
    fit = fit_mixture(Cloud.exact(points), batch.members(labellings), 1, covariances=ONE_SHAPE, batch=batch)
    edges, gaps, _ = spanning_trees(fit.mixture)
    for at, own in enumerate(each.mixture for each in fit.each()):
        apart = cdist(own.centres, own.centres, "mahalanobis", VI=own.precisions.mean(axis=0))
        inside = batch.owners[edges[0]] == at
        np.testing.assert_allclose(gaps[inside], apart[tuple(edges[:, inside] - batch.starts[at])])
        assert gaps[inside].sum() == pytest.approx(minimum_spanning_tree(apart).sum())


def test_many_cuts_of_one_wide_cloud_are_no_groups():
    assert str(ngsi.discover(np.random.default_rng(0).normal(size=(300, 20))).structure) == "G"


def test_many_clusters_of_a_few_rows_each_are_all_reported():
    rng, labels = np.random.default_rng(0), np.arange(200) % 25
    found = ngsi.discover(rng.normal(size=(25, 12))[labels] + rng.normal(0, 0.35, (200, 12)), order="none")
    assert found.sizes["row_clusters"] == 25 and adjusted_rand_score(labels, found.clusters()) > 0.95


def moving_bump(along, width, columns, noise, rng):
    bumps = np.exp(-((along[:, None] - np.linspace(0, 1, 20)) ** 2) / width)
    return bumps @ rng.normal(size=(20, columns)) / 2 + rng.normal(0, noise, (len(along), columns))


@pytest.mark.bench
def test_a_curve_through_many_columns_is_not_cut_up():
    rng = np.random.default_rng(0)
    assert "row_clusters" not in ngsi.discover(moving_bump(rng.random(200), 0.08, 60, 0.05, rng)).sizes


@pytest.mark.parametrize("gap", [0, 0.2])
def test_the_halves_of_a_thick_curve_touch_unless_a_gap_parts_them(gap):
    rng = np.random.default_rng(0)
    along = rng.random(400)
    points = moving_bump((along + gap * (along > 0.5)) / (1 + gap), 0.02, 30, 0.06, rng)
    assert (described(points, 1 * (along > 0.5))["crossings"] == 0) == bool(gap)


def test_outliers_beside_a_few_groups_are_not_many_clusters():
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    values = 2 * rng.normal(size=(3, 25))[labels] + rng.normal(size=(300, 25))
    values[:15] = rng.normal(0, 4, (15, 25))
    assert ngsi.discover(values, order="none").sizes["row_clusters"] <= 4


def test_latent_classes_rival_the_features_of_a_table_of_answers():
    rng = np.random.default_rng(0)
    answers = rng.random((300, 24)) < rng.choice([0.1, 0.9], (7, 24))[np.arange(300) % 7]
    assert ngsi.discover(answers * 1).sizes.get("row_clusters") == 7
