"""The first guesses of binary features and of sparse codes."""

import numpy as np
import pytest

from ngsi.matrix.algebra.sources import sparse_unmixing
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.binary import Binary
from ngsi.matrix.rules.features import FeatureRule
from ngsi.matrix.starts.features import find_features
from ngsi.matrix.starts.residual import Residual


def matches(truth, found):
    return np.abs(np.corrcoef(truth.T, found.T)[: truth.shape[1], truth.shape[1] :]).max(axis=1)


@pytest.mark.parametrize("tails", [0, 1])
def test_continuous_factors_are_not_tiled_with_more_and_more_features(tails):
    rng = np.random.default_rng(0)
    points = 6 * np.exp(tails * rng.normal(size=(200, 6))) * rng.normal(size=(200, 6))
    assert find_features(points, 6, Residual(False, 100), None, rng, False).shape[1] == 6


def test_even_features_are_found_although_they_have_no_skew():
    rng = np.random.default_rng(0)
    truth = (rng.random((300, 4)) < 0.5).astype(float)
    points = truth @ rng.normal(0, 9, (4, 3)) + rng.normal(size=(300, 3))
    found = find_features(points, 3, Residual(False, 100), None, rng, False)
    assert found.shape[1] == 4 and matches(truth, found).min() > 0.9


def test_unequal_noise_in_a_few_columns_does_not_pass_for_features():
    rng = np.random.default_rng(0)
    truth = (rng.random((400, 3)) < 0.35).astype(float)
    values = truth @ rng.normal(0, 3, (3, 7)) + rng.normal(size=(400, 7)) * np.geomspace(0.5, 2, 7)
    model = Engine(Cells.of(values), 0).fit(FeatureRule().form)
    assert model.size == 3 and matches(truth, model.codes.mean).min() > 0.8


def test_a_feature_that_was_split_in_two_is_joined_again():
    rng = np.random.default_rng(0)
    whole, other, half = rng.random((3, 100)) < [[0.4], [0.3], [0.5]]
    codes = np.column_stack([whole & half, other, whole & ~half]).astype(float)
    _, kept = FeatureRule().fewer(Binary.around(codes), codes, np.array([[3, 0], [0, 9], [3.1, 0.2]]))
    assert {tuple(own) for own in kept.T} == {tuple(whole), tuple(other)}


def test_a_wide_and_ill_conditioned_dictionary_is_unmixed():
    rng = np.random.default_rng(0)
    sources = np.exp(rng.normal(size=(800, 25))) * rng.normal(size=(800, 25))
    left, _, right = np.linalg.svd(rng.normal(size=(25, 25)))
    points = sources @ (left * np.geomspace(3, 900, 25) @ right) + rng.normal(size=sources.shape)
    assert matches(sources, points @ sparse_unmixing(points)[1]).mean() > 0.97
