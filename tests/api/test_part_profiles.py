"""Profiles keep to their columns' bounds and totals."""

import numpy as np

import ngsi


def test_shares_beside_other_columns_keep_their_total_in_every_profile():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([6, 1.5, 1, 0.6, 1.5], 300)
    table = np.column_stack([shares, 20 + rng.normal(size=(300, 1)) + rng.normal(size=(300, 3))])
    profiles = ngsi.fit(table, "DG+G", sizes=3).components["part_profiles"].to_numpy()[:, :5]
    assert profiles.min() >= 0
    np.testing.assert_allclose(profiles.sum(axis=1), 1, atol=1e-6)
