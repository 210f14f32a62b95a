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
    assert ("could pass for chance" in summary) == small and summary.startswith("no structure") != small


def test_a_fit_that_leaves_no_noise_fails_the_check():
    found = ngsi.discover(ngsi.simulate("GG+G", shape=(100, 12), size=3, noise=0), depth=1)
    assert "next to no noise" in str(found) and "next to no noise" in found._repr_html_()


@pytest.mark.parametrize(
    ("confidence", "level", "figure"),
    [(0.999, "Strong evidence", "over 99%"), (0.8, "Fair evidence", "80%"), (0.45, "Weak evidence", "45%")],
)
def test_the_words_follow_from_the_confidence_and_need_no_nats(planted, confidence, level, figure):
    found = planted("MG+G", answers=[("MG+G", {}, confidence)])
    assert verdict(found._record) == (level, [f"The chance that this is right is {figure}."])
    assert figure in str(found) and figure in found._repr_html_()
    assert found.to_dict()["confidence"] == found.confidence == confidence


@pytest.mark.parametrize(("second", "is_named"), [(0.2, True), (0.01, False)])
def test_the_runner_up_is_named_when_it_is_close(planted, second, is_named):
    found = planted("MG+G", answers=[("MG+G", {}, 0.75), ("GG+G", {"rank": 2}, second)])
    assert ("at 20%, is that 2 hidden factors" in " ".join(verdict(found._record).reasons)) == is_named
    assert all("2 hidden factors" in text for text in (str(found), found._repr_html_()))
    assert found.answers.structure.tolist() == ["MG+G", "GG+G"]


def test_doubt_about_the_number_is_told_from_doubt_about_the_kind(planted):
    answers = [
        ("MG+G", {}, 0.5),
        ("(MG+G)G+G", {"row_clusters": 4, "rank": 2}, 0.4),
        ("GG+G", {"rank": 2}, 0.05),
    ]
    text = " ".join(verdict(planted("MG+G", answers=answers, kind=0.9)._record).reasons)
    assert "whatever the number, it is 90%" in text and "the rows fall into 4 clusters" in text


def test_a_better_score_that_was_not_picked_is_explained(planted, candidate):
    candidates = [candidate("G", lead=50), candidate("GG+G", "G"), candidate("MG+G", "G", lead=-4.0)]
    found = verdict(planted("GG+G", candidates=candidates, answers=[("GG+G", {}, 0.8)])._record)
    assert (
        found.reasons[-1].startswith("MG+G (clustering) predicts held-out data better")
        and "any shape" in found.reasons[-1]
    )


@pytest.mark.parametrize("lead", [0.0, 1e-7, -1e-7, -3e-4])
def test_a_tie_is_given_in_words(planted, candidate, lead):
    rival = candidate("MG+G", "G", lead=lead, stderr=1e-9)
    found = planted("GG+G", candidates=[candidate("G", score=-150, lead=50), candidate("GG+G", "G"), rival])
    for text in (" ".join(str(found).split()), found._repr_html_()):
        assert "does just as well" in text and not re.search(r"0\.000\b|by 0\.00\b", text)


def test_one_factor_is_not_called_several(planted):
    answers = [("MG+G", {}, 0.5), ("(MG+G)G+G", {"row_clusters": 4, "rank": 1}, 0.4)]
    assert "is that 1 hidden factor accounts" in " ".join(
        verdict(planted("MG+G", answers=answers)._record).reasons
    )


def test_the_picks_answer_adds_up_to_the_headlines_factors(planted, monkeypatch):
    monkeypatch.setattr("ngsi.report.verdict.main_factors", lambda _: 1)
    text = str(planted("GG+G", answers=[("GG+G", {"rank": 3}, 0.6), ("GG+G", {"rank": 2}, 0.2)]))
    assert text.startswith("1 main factor (and 2 weak ones)") and text.count("(1 main, 2 weak)") == 1
    assert "the factors number 2 in all, and not 3" in " ".join(text.split())


@pytest.mark.parametrize(("chance", "is_a_guess"), [(0.06, True), (0.5, False)])
def test_an_unlikely_number_is_called_a_guess(planted, chance, is_a_guess):
    found = planted("MG+G", answers=[("MG+G", {}, chance)], kind=0.85)
    assert ("So take the number as a guess." in verdict(found._record).reasons) == is_a_guess


def test_the_rival_called_no_structure_does_not_negate_its_sentence(planted):
    assert "G (no structure) is behind" in verdict(planted("GG+G")._record).reasons[-1]
