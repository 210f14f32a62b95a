"""The mixture, the dip and the message passing beneath the groups that are reported."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.stats import multivariate_t
from sklearn.metrics import adjusted_rand_score

import ngsi
from ngsi.matrix import policy
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.covariances import DEGREES
from ngsi.matrix.algebra.mixture import fit_mixture
from ngsi.matrix.groups.diagnostics import ClusterDiagnostics
from ngsi.matrix.groups.dip import dip
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.groups.manifold import pieces_of_a_manifold
from ngsi.matrix.groups.purity import Neighbourhoods
from ngsi.matrix.judge import separation
from ngsi.matrix.judge.verdict import SCORE, Want
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.select.diagnostics import measured
from ngsi.matrix.select.discovery import open_trials
from ngsi.matrix.starts.message_passing import weak_clusters


def are_distinct_and_blurred(points, labels):
    """What the Judge makes of many clusters."""
    own = ClusterDiagnostics(lambda: Cloud.exact(points), np.eye(int(labels.max()) + 1)[labels.astype(int)])
    numbers = {name: measured(name, own) for name in ("cluster_sizes", "neighbour_purity", "spacing")}
    return separation.clusters_are_real(numbers, {"answer_share": 0}), separation.clusters_only_overlap(
        numbers
    )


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
    assert not dip(Cloud.exact(points), ~upper, upper).reaches(policy.DIP, policy.SOME_DIP)
    upper = np.arange(400) < 150
    points[upper, 0] += 6
    assert dip(Cloud.exact(points), ~upper, upper).reaches(separation.GAP, policy.SURE_DIP)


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


def test_a_tile_of_a_line_holds_three_quarters_of_its_neighbours():
    along = np.arange(1200.0)
    tiles = Neighbourhoods(along[:, None], along // 100)
    np.testing.assert_allclose(tiles.purity[1:-1], (0.75 - 1 / 12) / (1 - 1 / 12), atol=0.01)
    assert not are_distinct_and_blurred(along[:, None], along // 100)[0]
    assert are_distinct_and_blurred((along + 100 * (along // 100))[:, None], along // 100)[0]


def test_many_cuts_of_one_wide_cloud_are_neither_distinct_nor_blurred():
    points = np.random.default_rng(0).normal(size=(300, 20))
    cuts = fcluster(linkage(points, "ward"), 30, "maxclust") - 1
    assert are_distinct_and_blurred(points, cuts) == (False, False)


def test_a_factor_through_every_cluster_does_not_hide_them():
    rng, labels = np.random.default_rng(0), np.arange(200) % 25
    shared = rng.normal(size=(200, 1)) @ rng.normal(size=(1, 30))
    points = rng.normal(size=(25, 30))[labels] + shared + rng.normal(0, 0.5, (200, 30))
    assert Neighbourhoods(points, labels).purity.mean() > 0.98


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


@pytest.mark.parametrize(("gap", "pieces"), [(0, [0, 0, 0, 0]), (0.2, [0, 0, 1, 1])])
def test_a_thick_curve_is_broken_only_by_a_gap(gap, pieces):
    rng = np.random.default_rng(0)
    along = rng.random(400)
    points = moving_bump((along + gap * (along > 0.5)) / (1 + gap), 0.02, 30, 0.06, rng)
    assert pieces_of_a_manifold(points, np.eye(4)[(4 * along).astype(int)], 10).tolist() == pieces


def test_outliers_beside_a_few_groups_are_not_many_clusters():
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    values = 2 * rng.normal(size=(3, 25))[labels] + rng.normal(size=(300, 25))
    values[:15] = rng.normal(0, 4, (15, 25))
    assert not are_distinct_and_blurred(values, np.r_[3:18, labels[15:]])[0]
    assert ngsi.discover(values, order="none").sizes["row_clusters"] <= 4


def test_latent_classes_rival_the_features_of_a_table_of_answers():
    rng = np.random.default_rng(0)
    answers = rng.random((300, 24)) < rng.choice([0.1, 0.9], (7, 24))[np.arange(300) % 7]
    prepared = ngsi.fit(answers * 1, "G")._record.prepared
    finder = GroupFinder(prepared)
    with open_trials(prepared.values, None, 0, observation=prepared.observation, finder=finder) as trials:
        assert trials.tried(parse("BG+G")) is trials.pick()
        while (verdict := trials.judged()).wants != (Want(SCORE, parse("MG+G")),):
            assert verdict.wants
            trials.supply(verdict)
        trials.supply(verdict)
        assert str(trials.judged().pick) == "MG+G"
