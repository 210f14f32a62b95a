"""The report and the summary of tables that are not Gaussian."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

import ngsi
from benchmarks import everyday
from ngsi.record.checks import checks
from ngsi.report import variance
from ngsi.report.page import report_html
from ngsi.report.view import View

KINDS = ["mixed", "right_or_wrong", "concentrations", "count_factors", "floored", "multivariate_t"]


@cache
def fitted(kind):
    planted = everyday.draw(getattr(everyday, kind), 2)
    frame = planted.frame.iloc[:250, :24]
    return frame, ngsi.fit(frame, "GG+G", sizes=planted.rank)


@pytest.mark.bench_but("multivariate_t", "floored")
@pytest.mark.parametrize("kind", KINDS)
def test_variance_explained_is_that_of_the_reconstruction(kind):
    frame, found = fitted(kind)
    view = View(found._record)
    unit = pd.Series(found._record.prepared.scale, frame.columns) if view.has_one_unit else frame.std(ddof=0)
    left, whole = (
        ((frame - guess) / unit).pow(2).mean(axis=None) for guess in (found.reconstruct(), frame.mean())
    )
    assert variance.explained(view) == pytest.approx(1 - left / whole, abs=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_a_true_model_passes_the_check(kind):
    assert [check.concern for check in checks(fitted(kind)[1]._record) if check.concern] == []


def test_ignored_factors_of_ratings_fail_the_check():
    found = ngsi.fit(everyday.draw(everyday.bunched_ratings, 1).frame, "G")
    assert "move together" in "".join(check.concern for check in checks(found._record))


@pytest.mark.usefixtures("shortcuts")
def test_words_are_shown_as_their_values_and_chances():
    frame = everyday.draw(everyday.words, 1).frame.iloc[:200, :6]
    found = ngsi.fit(frame, "MG+G", sizes=3)
    view = View(found._record)
    assert len(view.sample.columns) >= frame.shape[1]
    for at, label in enumerate(view.columns.names(view.sample.columns)):
        name, _, word = label.partition("=")
        assert (
            abs(np.corrcoef(view.sample.data[:, at], frame[name] == (word or frame[name][0]))[0, 1]) > 0.999
        )
    assert np.abs(view.sample.signal.mean(axis=0)).max() < 0.15
    assert "category" in str(found) and "<dd>200 × 6</dd>" in report_html(found._record)


@pytest.mark.usefixtures("shortcuts")
def test_the_share_of_covariates_is_told_apart():
    rng = np.random.default_rng(0)
    batch = rng.integers(2, size=200)
    frame = pd.DataFrame(rng.normal(size=(200, 6)) + 2 * batch[:, None]).assign(
        batch=np.array(["a", "b"])[batch]
    )
    html = report_html(ngsi.fit(frame, "G", covariates="batch")._record)
    assert float(re.search(r"known effects would account for ([\d.]+)%", html)[1]) == pytest.approx(50, abs=5)


@pytest.mark.usefixtures("shortcuts")
def test_the_summary_and_the_page_give_the_types():
    found = fitted("mixed")[1]
    html = report_html(found._record)
    for kind, total in found.types.value_counts().items():
        assert f"{total} {kind}" in " ".join(str(found).split()) and f"<td>{kind}</td>" in html
