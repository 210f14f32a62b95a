"""The Judge decides from numbers alone, asks for those that it lacks, and its verdict is saved."""

import json
from pathlib import Path

import numpy as np
import pytest

import ngsi
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.judge.comparison import FoldScore
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import FULL_SCORE, Verdict, Want
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.registry import parse

TABLE = {
    **{"rows": 400, "columns": 40, "training_columns": 30, "typed": False, "holds_out_columns": True},
    **{"folds": 2, "depth": 3, "complete": True, "tests_groups": True, "tests_order": False},
    **{"spiky_share": 0.0, "answer_share": 0.0, "below_detection": False, "rank": 1, "groups_at_dips": 1},
    **{"gain_of_three_clusters": -5.0, "must_divide": False, "clusters_asked": 0},
}
UNDATED = {"tests_order": True, "columns_in_order": False, "dated": False, "leading_order": 0.4}
TILES = {"cluster_sizes": [80] * 5, "groups_at_sure_deep_dips": 1, "groups_at_deep_dips": 1}


def trial(text, gain, folds=2, **diagnostics):
    rng = np.random.default_rng(len(text))
    scores = [FoldScore(gain + rng.normal(0, 0.1, 100), np.zeros(0)) for _ in range(folds)]
    return Trial(parse(text), scores=scores, diagnostics={"cold_start": False, **diagnostics})


def test_a_verdict_is_provisional_until_the_judge_has_what_it_wants():
    clusters = trial("MG+G", 6)
    candidates, asked = [trial("G", 0), trial("GG+G", 5), clusters], []
    while (verdict := Judge()(candidates, TABLE)).wants:
        assert verdict.pick == clusters.structure and not verdict.exclusions
        ((name, structure),) = verdict.wants
        asked.append((name, structure))
        clusters.diagnostics[name] = TILES[name]
    assert asked == [(name, clusters.structure) for name in TILES]
    assert str(verdict.pick) == "GG+G" and "continuum" in verdict.exclusions[clusters.structure]


def test_an_exclusion_lasts_only_as_long_as_its_grounds():
    judge, plain = Judge(), [trial("G", 0), trial("GG+G", 5)]
    tiles = [*plain, trial("MG+G", 6, **TILES)]
    first = judge(tiles, TABLE)
    real = TILES | {"groups_at_sure_deep_dips": 5, "gap_density": 0.01, "whole_cluster_sizes": [100] * 5}
    second = judge([*plain, trial("MG+G", 6, **real)], TABLE)
    assert str(second.pick) == "MG+G" and not second.exclusions and not second.wants
    assert judge(tiles, TABLE) == first != second


def test_an_alternative_that_was_dropped_is_wanted_in_full_before_it_can_win():
    candidates = [trial("G", 0), trial("GG+G", 5, folds=1), trial("MG+G", 6, **TILES)]
    assert Judge()(candidates, TABLE).wants == (Want(FULL_SCORE, parse("GG+G")),)


@pytest.mark.parametrize(("chain_gain", "pick"), [(6, "GG+G"), (12, "(CG+G)G+G")])
def test_undated_rows_are_a_series_only_if_the_chain_brings_most_of_the_gain(chain_gain, pick):
    candidates = [trial("G", 0), trial("GG+G", 5), trial("(CG+G)G+G", chain_gain)]
    verdict = Judge()(candidates, TABLE | UNDATED)
    assert str(verdict.pick) == pick and bool(verdict.notes) == (pick == "GG+G") and not verdict.wants


@pytest.mark.parametrize(
    ("left", "sorting"),
    [
        ({"order_left_by_column_3": 0.1}, "order_left_by_column_3"),
        ({"order_left_by_column_3": 0.3}, None),
        ({"order_left_by_column_3": 0.3, "order_left_by_label_0": 0.3}, "order_left_by_label_0"),
    ],
)
def test_rows_hold_no_chain_if_a_sorting_leaves_little_of_their_order(left, sorting):
    rows = {"row_order": 0.8, "row_order_tolerance": 0.05, "lexicographic": False, "named_rows": False}
    verdict = Judge()([trial("G", 0), trial("GG+G", 5)], TABLE | UNDATED | rows | left)
    assert verdict.unordered.get("row") == sorting and "column" in verdict.unordered


@pytest.mark.parametrize(("advantage", "pick"), [(2.0, "GG+G"), (20.0, "(CG+G)G+G")])
def test_a_chain_that_gains_little_on_its_own_rows_is_degenerate(advantage, pick):
    chain = trial("(CG+G)G+G", 12)
    chain.findings = [({"order_advantage": advantage}, "")] * 2
    assert str(Judge()([trial("G", 0), trial("GG+G", 5), chain], TABLE).pick) == pick


def test_the_first_seed_with_the_commonest_pick_stands_for_all():
    picks = {seed: Verdict(parse(text)) for seed, text in enumerate(["G", "MG+G", "GG+G", "MG+G", "GG+G"], 4)}
    assert Judge().among_seeds(picks) == 5


@pytest.mark.parametrize(("coarse_gain", "sizes"), [(3.5, {"column_clusters": 6}), (2.0, {})])
def test_very_many_column_clusters_give_way_to_fewer_that_keep_the_gain(coarse_gain, sizes):
    scores = {"G": 0.0, "GG+G": 5.0, "GM'+G": 4.0}
    candidates = [
        Candidate(parse(text), None, 1, 0.0, score, 0.0, 0.0, 0.0) for text, score in scores.items()
    ]
    measured = {"fitted_column_clusters": 20, "coarse_gain": coarse_gain}
    picked, table = Verdict(parse("GG+G")), TABLE | {"column_clusters_asked": 0}
    while (verdict := Judge().dividing_columns(picked, candidates, table)).wants:
        candidates[-1].diagnostics |= {want.name: measured[want.name] for want in verdict.wants}
    assert (str(verdict.pick), verdict.sizes) == ("GM'+G", sizes) and "no better" in verdict.notes[0]


def test_the_verdict_is_saved_as_plain_values_and_printed_without_a_fit(tmp_path, monkeypatch):
    found = ngsi.discover(ngsi.simulate("MG+G", shape=(150, 30), size=3, noise=0.3), depth=1)
    monkeypatch.setattr(Engine, "fit", lambda *_: pytest.fail("fitted"))
    found.save(tmp_path / "found.ngsi")
    record = found._record
    assert record.verdict.level == "Strong evidence"
    assert json.loads(json.dumps(record.statistics, allow_nan=False)) == record.statistics
    old = ngsi.load(Path(__file__).parents[1] / "released" / "version1" / "co_clusters.ngsi")
    assert old._record.verdict is None and old._record.candidates and str(old) and old._record.verdict.level
    monkeypatch.setattr(Judge, "grade", lambda *_: pytest.fail("judged again"))
    loaded = ngsi.load(tmp_path / "found.ngsi")
    assert str(loaded) == str(found) and loaded._record.statistics == record.statistics
    assert loaded._record.verdict == record.verdict
    picked = next(c for c in loaded._record.candidates if c.structure == found.structure)
    assert set(picked.diagnostics["row_clusters_by_fold"]) == {3} and picked.diagnostics["gap_density"] < 0.1
