"""Regimes whose noise is autocorrelated."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

import ngsi
from ngsi.matrix.algebra.markov import stationary
from ngsi.matrix.algebra.switching import Switching


def test_the_recursion_agrees_with_a_sum_over_every_path(make):
    positions, cells = np.array([0.0, 1, 2, 5, 6]), make.rng.normal(size=(5, 1))
    centres, transitions = np.array([-1, 0.5]), np.array([[0.8, 0.2], [0.3, 0.7]])
    found = Switching(centres[:, None], np.array([0.8]), np.array([[0.5]]), np.inf, transitions)
    noise = 0.5 * 0.8 ** np.abs(positions[:, None] - positions) / (1 - 0.8**2)
    paths = np.array(list(product(range(2), repeat=5)))
    chances = stationary(transitions)[paths[:, 0]] * multivariate_normal(cells[:, 0], noise).pdf(
        centres[paths]
    )
    for at, gap in enumerate(np.diff(positions).astype(int)):
        chances *= np.linalg.matrix_power(transitions, gap)[paths[:, at], paths[:, at + 1]]
    passage = found.passage(cells, positions)
    assert np.allclose(passage.smoothed[:, 1], chances @ paths / chances.sum())
    assert passage.log_evidence.sum() - 2.5 * np.log(2 * np.pi) == pytest.approx(np.log(chances.sum()))


def test_they_are_picked_fill_their_gaps_and_place_new_rows(make, tmp_path):
    path = make.regimes(400, 2, 25)
    values = make.drifting(400, 2, 0.9, 0) + 2.5 * path[:, None]
    given = np.where(make.rng.random((300, 2)) < [0.1, 0], np.nan, values[:300])
    found = ngsi.discover(make.named(given, "D"), depth=1)
    assert found.sizes == {"regimes": 2} and adjusted_rand_score(path[:300], found.row_clusters) > 0.95
    # The regime alone would leave errors of 0.8.
    assert np.abs(found.impute(refine=False).to_numpy() - values[:300])[np.isnan(given)].mean() < 0.45
    found.model.save(tmp_path / "model.ngsi")
    labels = ngsi.load(tmp_path / "model.ngsi").clusters(make.named(values, "D")[::-1])[::-1]
    assert adjusted_rand_score(path, labels) > 0.95 and np.mean(labels[:300] == found.row_clusters) > 0.98


def test_the_clusters_of_a_chain_are_its_regimes_though_a_column_has_a_floor(make):
    path = make.regimes(300, 2, 30)
    frame = make.named(make.rng.normal(size=(300, 3)).cumsum(axis=0), "D")
    frame["light"] = path * (400 + 30 * make.drifting(300, 1)[:, 0])
    found = ngsi.fit(frame, "CG+G")
    assert adjusted_rand_score(path, found.clusters()) > 0.95
    assert found.profile()["stability"].isna().all()


def test_a_model_of_regimes_within_factors_places_new_rows(make):
    regimes = make.regimes(300, 2)
    codes = 5 * np.eye(2)[regimes] + make.rng.normal(size=(300, 2))
    rows = codes @ make.rng.normal(size=(2, 8)) + 0.3 * make.rng.normal(size=(300, 8))
    model = ngsi.fit(rows[:200], "(HG+G)G+G", sizes={"rank": 2, "regimes": 2}).model
    agreement = np.mean(np.asarray(model.clusters(rows[200:])) == regimes[200:])
    assert max(agreement, 1 - agreement) > 0.95
