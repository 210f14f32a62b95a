import numpy as np
import pytest

import ngsi


def counts(log_rates, rng, closed):
    """Closed rows have the total that their depth sets, as in sequencing. Others add up their rates."""
    rates = np.exp(log_rates + rng.normal(size=log_rates.shape[1]))
    rates = 300 * rates / (rates.sum(axis=1, keepdims=True) if closed else rates.sum(axis=1).mean())
    return rng.poisson(rates * rng.lognormal(0, 0.18, (len(rates), 1)))


def log_totals(table):
    return np.log(np.asarray(table).sum(axis=1))


@pytest.mark.parametrize(("kind", "closed"), [("factors", True), ("factors", False), ("clusters", True)])
def test_drawn_counts_have_the_totals_of_the_data(kind, closed, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.normal(size=(200, 2)) if kind == "factors" else np.eye(3)[rng.integers(3, size=200)]
    table = counts(codes @ rng.normal(0, 0.8, (codes.shape[1], 20)), rng, closed)
    found, real = ngsi.fit(table, "GG+G"), log_totals(table)
    found.model.save(tmp_path / "model.ngsi")
    for source in (found, ngsi.load(tmp_path / "model.ngsi")):
        drawn = log_totals(source.sample(1000))
        assert drawn.std() == pytest.approx(real.std(), rel=0.15)
        assert drawn.mean() == pytest.approx(real.mean(), abs=0.07)
