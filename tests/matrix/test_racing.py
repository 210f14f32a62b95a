"""Folds go only to close calls, and scores can be compared all the same."""

import numpy as np
import pytest

import ngsi
from ngsi.matrix.judge.comparison import FoldScore
from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.select.racing import due


def scored(text, gain, folds=1, remarks=()):
    rows = np.random.default_rng(len(text)).normal(0, 1, (folds, 100))
    rows += gain - rows.mean(axis=1, keepdims=True)
    trial = Trial(parse(text), scores=[FoldScore(own, np.zeros(0)) for own in rows])
    trial.findings = [({}, remark) for remark in remarks or [""] * folds]
    return trial


def next_up(*trials):
    table = {"folds": 1, "most_folds": 4, "complete": True, "typed": False, "holds_out_columns": True}
    candidates = {own.structure: own for own in (scored("G", 0), *trials)}
    return sorted(str(own.structure) for own in due(Ranking(candidates, table)))


@pytest.mark.parametrize(("gain", "expected"), [(4.8, []), (5.3, ["(MG+G)G+G", "GG+G"]), (7, [])])
def test_only_a_close_call_gets_another_fold(gain, expected):
    assert next_up(scored("GG+G", 5), scored("(MG+G)G+G", gain)) == expected


def test_the_one_with_fewer_folds_catches_up_and_none_gets_more_than_there_are():
    assert next_up(scored("GG+G", 5, 3), scored("(MG+G)G+G", 5.3)) == ["(MG+G)G+G"]
    assert next_up(scored("GG+G", 5, 4), scored("(MG+G)G+G", 5.1, 4)) == []


def test_a_fit_that_one_more_fold_could_clear_gets_it():
    assert next_up(scored("MG+G", 5, 3, ["", "empty", "empty"])) == ["MG+G"]
    assert next_up(scored("MG+G", 5, 2, ["empty", "empty"])) == []


def test_the_score_depends_neither_on_the_search_nor_on_how_the_rows_were_stored():
    values = np.asarray(ngsi.simulate("GG+G", shape=(420, 9), size=2, seed=3))
    shuffled = np.random.default_rng(0).permutation(values) * 2.54
    found = ngsi.discover(values), ngsi.discover(shuffled), ngsi.fit(values, "GG+G")
    scores = [own.candidates.set_index("structure").score["GG+G"] for own in found]
    assert scores[1:] == pytest.approx([scores[0]] * 2, abs=1e-4)
