"""Clusters of any shape are reported as the groups that stand apart, with one count everywhere."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import ngsi
from benchmarks import everyday, everyday_shapes
from benchmarks.planted import Case


@pytest.mark.bench_but("long_and_parallel")
@pytest.mark.parametrize("kind", everyday_shapes.KINDS, ids=lambda kind: kind.__name__)
def test_each_everyday_shape_gets_its_planted_answer(kind):
    planted = everyday.draw(kind, 0)
    assert planted.is_answered_by(ngsi.discover(planted.frame))


def test_every_output_gives_one_count_also_after_loading(tmp_path):
    planted = everyday.draw(everyday_shapes.own_covariance, 1)
    found = ngsi.discover(planted.frame)
    found.save(tmp_path / "groups.ngsi")
    for result in (found, ngsi.load(tmp_path / "groups.ngsi")):
        counts = {
            result.sizes["row_clusters"],
            len(set(result.row_clusters)),
            len(set(result.clusters())),
            result.memberships().shape[1],
            result.components["row_memberships"].shape[1],
            len(result.components["cluster_centres"]),
            len(result.profile()),
        }
        assert counts == {3} and "into 3 clusters" in " ".join(str(result).split())


def test_the_estimator_places_new_rows_in_the_reported_groups():
    planted = everyday.draw(everyday_shapes.own_spread, 0)
    model = ngsi.StructureModel("MG+G").fit(planted.values[:200])
    codes = model.transform(planted.values[200:])
    assert codes.shape[1] == model.sizes_["row_clusters"] == 3
    assert adjusted_rand_score(planted.labels[200:], codes.argmax(axis=1)) > 0.9


@pytest.mark.bench
def test_the_groups_depend_neither_on_the_seed_nor_on_the_order():
    flowers, species = load_iris(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(flowers))
    first, second = ngsi.discover(flowers).clusters(), ngsi.discover(flowers[order], seed=1).clusters()
    assert adjusted_rand_score(first[order], second) == 1
    assert adjusted_rand_score(species, first) > 0.85


@pytest.mark.bench
def test_clusters_whose_centres_have_low_rank_are_not_called_factors():
    found = ngsi.discover(Case("low-rank centres", (200, 200), 12).draw(1))
    assert str(found.structure) == "M(GG+G)+G" and found.sizes == {"row_clusters": 12}


@pytest.mark.parametrize("levels", [2, 5])
def test_one_trait_behind_some_answers_is_not_sliced_into_classes(levels):
    rng = np.random.default_rng(1)
    latent = 1.5 * rng.normal(size=(150, 1)) + rng.normal(size=12) + rng.normal(size=(150, 12))
    found = ngsi.discover(np.digitize(latent, np.linspace(-3, 3, levels + 1)[1:-1]), order="none")
    assert found.sizes == {"rank": 1}
