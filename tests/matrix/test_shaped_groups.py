"""The groups that are reported are those of the model that was scored."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import ngsi

IRIS = load_iris()
ORDER = np.random.default_rng(0).permutation(150)
FLOWERS, SPECIES = IRIS.data[ORDER], IRIS.target[ORDER]


@pytest.fixture(scope="module")
def found():
    return ngsi.discover(FLOWERS)


def test_iris_has_three_clusters_and_so_has_the_fit_that_earned_its_score(found):
    assert found.sizes["row_clusters"] == 3 and adjusted_rand_score(SPECIES, found.row_clusters) > 0.85
    (picked,) = (c for c in found._record.candidates if c.structure == found.structure)
    assert set(picked.diagnostics["row_clusters_by_fold"]) == {3}
    assert len(found.components["cluster_centres"]) == 3


def test_the_score_at_the_fitted_size_is_the_candidates_also_after_loading(found, tmp_path):
    found.save(tmp_path / "iris.ngsi")
    scores = ngsi.load(tmp_path / "iris.ngsi").size_scores.set_index(["size", "value"]).score
    assert scores["row_clusters", 3] == pytest.approx(found.candidates.query("picked").score.item())
    assert scores["row_clusters", 3] > scores["row_clusters", 1] + 0.3


@pytest.mark.parametrize("k", [3, 4])
def test_asking_for_a_number_of_clusters_is_fitting_that_many(found, k):
    fitted = ngsi.fit(FLOWERS, "MG+G", sizes=k)
    assert fitted.sizes == {"row_clusters": k} and np.array_equal(found.clusters(k=k), fitted.row_clusters)


@pytest.mark.bench_but("MG+G-shape0-6")
@pytest.mark.filterwarnings("ignore:The evidence for")
@pytest.mark.parametrize(
    ("structure", "shape", "k"), [("MG+G", (120, 40), 6), ("G", (50, 24), 12), ("G", (200, 4), 6)]
)
def test_more_clusters_than_the_rows_show_are_all_filled_by_one_model(structure, shape, k):
    values = ngsi.simulate(structure, shape=shape, size=3, noise=0.5, seed=2)
    fitted = ngsi.fit(values, "MG+G", sizes=k)
    assert len(set(fitted.row_clusters)) == k
    assert np.array_equal(ngsi.fit(values, "G").clusters(k=k), fitted.row_clusters)
    assert np.array_equal(
        np.argmax(np.asarray(fitted.model.memberships(values)), axis=1), fitted.row_clusters
    )


def test_clusters_of_a_pick_without_any_are_those_of_a_fit():
    assert np.array_equal(ngsi.fit(FLOWERS, "GG+G").clusters(), ngsi.fit(FLOWERS, "MG+G").row_clusters)


def test_many_round_clusters_of_a_given_number_stay_round():
    rng, labels = np.random.default_rng(0), np.arange(200) % 25
    values = rng.normal(size=(25, 20))[labels] + rng.normal(0, 0.4, (200, 20))
    fitted = ngsi.fit(values, "MG+G", sizes=25)
    assert (
        fitted._record.verdict.partition is None and adjusted_rand_score(labels, fitted.row_clusters) > 0.95
    )
