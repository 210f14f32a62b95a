"""The report draws what the record gives it: the fitted season, and sizes whatever the clock said."""

import numpy as np
import pandas as pd
import pytest

import ngsi
from ngsi.record import sizes
from ngsi.record.seasons import added_by, fitted_season
from ngsi.report.answers import size_pictures


@pytest.mark.parametrize("counts", [False, True])
def test_the_seasonal_shape_is_the_fitted_one_in_the_tables_own_units(counts):
    rng, days = np.random.default_rng(0), np.arange(280)
    means = np.outer(1 + 0.5 * np.sin(2 * np.pi * days / 7), [5, 8, 12, 6])
    values = rng.poisson(means) if counts else means + 0.5 * rng.normal(size=means.shape)
    frame = pd.DataFrame(values, pd.date_range("2020", periods=len(days)))
    record = ngsi.fit(frame, "G", types="count" if counts else "continuous")._record
    shape = added_by(record, fitted_season(record).of_period(7), days[:7])
    error = (shape - shape.mean(axis=0)) - (means[:7] - means.mean(axis=0))
    assert np.sqrt(np.mean(error**2)) < (0.6 if counts else 0.15)


def test_sizes_are_plotted_by_the_amount_of_work_and_not_by_the_clock(monkeypatch):
    record = ngsi.fit(ngsi.simulate("GG+G", shape=(60, 8), size=2), "GG+G")._record
    for candidate in record.candidates:
        candidate.seconds = 1e6
    assert len(size_pictures(record)) == 1
    monkeypatch.setattr(sizes, "MOST_WORK", 1e5)
    assert size_pictures(record) is None
