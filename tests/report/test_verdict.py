"""The verdict claims no more than the data can bear."""

import re

import numpy as np
import pytest

import ngsi
from ngsi.report.verdict import verdict


def test_the_finding_comes_before_any_formula():
    found = ngsi.discover(ngsi.simulate("MG+G", shape=(150, 30), size=3, noise=0.3), depth=1)
    first, second, *_ = str(found).splitlines()
    assert first == "The rows fall into 3 clusters." and second.startswith("Strong evidence.")
    assert "Model check: passed." in str(found)


@pytest.mark.bench_but("shape1-True")
@pytest.mark.parametrize(
    ("shape", "small"), [((8, 3), True), ((20, 12), True), ((40, 3), True), ((150, 8), False)]
)
def test_noise_is_called_so_only_where_a_pattern_would_have_shown(shape, small):
    summary = str(ngsi.discover(np.random.default_rng(1).normal(size=shape))).lower()
    assert ("too little data to tell" in summary) == small and ("no structure" in summary) != small


def test_a_fit_that_leaves_no_noise_fails_the_check_and_is_not_strong():
    found = ngsi.discover(ngsi.simulate("GG+G", shape=(100, 12), size=3, noise=0), depth=1)
    assert "next to no noise" in str(found) and "next to no noise" in found._repr_html_()
    assert verdict(found._record).level == "Fair evidence"


@pytest.mark.parametrize("lead", [0.0, 1e-7, -1e-7, -3e-4])
def test_a_tie_is_given_in_words(planted, candidate, lead):
    rivals = [candidate(text, "G", lead=lead, stderr=1e-9) for text in ("MG+G", "s(G)G+G")]
    found = planted("GG+G", candidates=[candidate("G", lead=50), candidate("GG+G", "G"), *rivals])
    assert verdict(found._record).level == "Close call"
    for text in (" ".join(str(found).split()), found._repr_html_()):
        assert "does just as well" in text and not re.search(r"0\.000\b|by 0\.00\b", text)


def test_a_lead_that_a_lucky_start_could_give_is_not_strong(planted, candidate):
    rivals = [candidate("G", lead=50), candidate("GG+G", "G"), candidate("BG+G", "G", lead=0.2, stderr=0.01)]
    assert verdict(planted("GG+G", candidates=rivals)._record).level == "Fair evidence"


@pytest.mark.parametrize(
    ("counts", "doubt"),
    [([4, 4, 4], ""), ([4, 6, 4], "not firm: without some held-out rows it was 6"), ([], "nothing shows")],
)
def test_a_number_of_clusters_that_other_rows_do_not_give_is_not_strong(planted, candidate, counts, doubt):
    candidates = [candidate("G", lead=30), candidate("MG+G", "G", row_clusters_by_fold=counts)]
    record = planted("MG+G", shape=(120, 30), size=4, candidates=candidates)._record
    record.summary.sizes["row_clusters"] = 4
    level, reasons = verdict(record)
    assert level == ("Fair evidence" if doubt else "Strong evidence") and doubt in reasons[-1]


def test_a_better_score_that_was_ruled_out_is_told(planted, candidate):
    barred = candidate("MG+G", "G", lead=-4.0, status="it only tiles the rows")
    found = verdict(
        planted("GG+G", candidates=[candidate("G", lead=50), candidate("GG+G", "G"), barred])._record
    )
    assert found.level == "Fair evidence" and found.reasons[-1].endswith("but it only tiles the rows.")


def test_features_are_not_strong_if_the_skipped_clusters_do_as_well(planted):
    one, several = (planted("BG+G", shape=(150, 30), size=size)._record for size in (1, 6))
    one.summary.sizes["row_features"], several.summary.sizes["row_features"] = 1, 6
    assert "MG+G, which the search skipped" in verdict(one).reasons[-1]
    assert verdict(several).level == "Strong evidence"
