"""The SVD that finds only the vectors asked for, against a plain one."""

import numpy as np
import pytest

from ngsi.matrix.algebra.spectrum import Gram

RNG = np.random.default_rng(0)
CELLS = {
    "tall": RNG.normal(size=(90, 60)),
    "wide": RNG.normal(size=(60, 90)),
    "small": RNG.normal(size=(20, 9)),
    "without noise": RNG.normal(size=(80, 6)) @ RNG.normal(size=(6, 70)),
    "equal values": np.eye(64),
    "blocks": np.kron(np.eye(8), np.ones((9, 8))),
}


@pytest.mark.parametrize("name", CELLS)
def test_the_leading_vectors_are_singular_vectors(name):
    gram, values = Gram(cells := CELLS[name]), np.linalg.svd(CELLS[name], compute_uv=False)
    np.testing.assert_allclose(gram.squares, values**2, atol=1e-9)
    left, right = gram.sides(values[:6])
    np.testing.assert_allclose(left.T @ cells @ right, np.diag(values[:6]), atol=1e-9)
    np.testing.assert_allclose([left.T @ left, right.T @ right], [np.eye(6)] * 2, atol=1e-9)


def test_a_matrix_of_zeros_still_has_a_basis():
    right = Gram(np.zeros((70, 60))).sides(np.ones(3))[1]
    np.testing.assert_allclose(right.T @ right, np.eye(3), atol=1e-12)
