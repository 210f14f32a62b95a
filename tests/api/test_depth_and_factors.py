"""What is taken out of a table before its factors, and what the factor table then says."""

import numpy as np

import ngsi


def test_alpha_is_of_the_counts_without_their_depth_and_the_table_says_so():
    rng = np.random.default_rng(0)
    signal = np.outer(rng.normal(size=150), np.resize([0.4, -0.4], 16))
    counts = rng.poisson(np.exp(2.5 + rng.normal(size=(150, 1)) + signal))
    found = ngsi.fit(counts, "GG+G", sizes=1)
    factors = found.factors(1)
    alpha, omega = factors.reliability.iloc[0]
    assert "row_exposure" in found.components
    assert alpha > 0.8 and abs(alpha - omega) < 0.1
    assert "each row's depth" in " ".join(str(factors).split())


def test_rounded_rates_keep_their_common_factor():
    rng = np.random.default_rng(0)
    rates = np.rint(
        np.exp(rng.normal(2.5, 1, (150, 1)) + rng.normal(0, 0.3, 16) + rng.normal(0, 0.05, (150, 16)))
    )
    found = ngsi.fit(rates, "GG+G", sizes=1, types=dict.fromkeys(range(16), "count"))
    assert "row_exposure" not in found.components
    assert (found.components["column_factors"].to_numpy() > 0).all()
