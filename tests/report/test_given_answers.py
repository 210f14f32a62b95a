"""The report draws what the record gives it: it fits nothing of its own."""

import numpy as np
import pandas as pd
import pytest

import ngsi
from ngsi.record.seasons import added_by, fitted_season

FITS = (
    "ngsi.matrix.fit.engine.Engine.__init__",
    "ngsi.matrix.algebra.mixture.Partition.__init__",
    "ngsi.matrix.judge.judge.Judge.__call__",
    "ngsi.matrix.explain.pearson.Pearson.fitted",
    "ngsi.record.forecasting.fit_outlook",
)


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


def factors_in_groups(rng):
    groups = 6 * np.eye(3)[rng.integers(3, size=90)] + rng.normal(size=(90, 3))
    return groups @ rng.normal(size=(3, 10)) + rng.normal(size=(90, 10))


def walks(rng):
    return rng.normal(size=(40, 3)).cumsum(axis=0)


@pytest.mark.parametrize(
    ("structure", "draw", "shown"),
    [("(MG+G)G+G", factors_in_groups, ["stability", "communality"]), ("CG+G", walks, ["The next 10 steps"])],
)
def test_the_report_fits_nothing_beyond_the_results_own_answers(
    structure, draw, shown, monkeypatch, tmp_path, shortcuts
):
    found = ngsi.fit(draw(np.random.default_rng(0)), structure)
    found.odd_rows()
    _ = (found.profile(), found.factors()) if found.sizes else found.forecast(1)
    for fit in FITS:
        monkeypatch.setattr(fit, lambda *_, fit=fit, **__: pytest.fail(f"the report called {fit}"))
    found.report(tmp_path / "page.html")
    assert all(words in (tmp_path / "page.html").read_text() for words in shown)
    assert structure in str(found) and structure in found._repr_html_()
