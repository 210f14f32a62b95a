"""The single and the switching series from which the Judge learns."""

import numpy as np

from ngsi.matrix.algebra.autoregression import lag_correlations
from ngsi.training.simulator.series import single_or_switching


def test_each_has_the_order_that_its_answer_claims():
    alike = {"G": [], "CG+G": [], "HG+G": []}
    for seed in range(150):
        planted, again = (single_or_switching(np.random.default_rng(seed)) for _ in range(2))
        assert np.array_equal(planted.values, again.values, equal_nan=True)
        assert not np.isinf(planted.values).any()
        if not np.isnan(planted.values).any():
            alike[str(planted.structure)].append(lag_correlations(planted.values, 1).max())
        if str(planted.structure) == "HG+G":
            visits = np.bincount(planted.labels[np.diff(planted.labels, prepend=-1) != 0])
            assert len(visits) == planted.size and visits.min() >= 2
    noise, chains, regimes = map(np.median, alike.values())
    assert abs(noise) < 0.1 and min(chains, regimes) > 0.5
