"""The Judge decides from numbers alone, says how sure it is, and its verdict is saved."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import ngsi
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.columns import gives_way
from ngsi.matrix.judge.comparison import FoldScore
from ngsi.matrix.judge.findings import finalists
from ngsi.matrix.judge.inputs import RISING
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.judge.trees import Weights, as_matrix, shipped
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import PARTITIONS, Answer, Verdict
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.rules.names import family, main_size
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.select.discovery import explored
from ngsi.training.boosting import as_trees

OVERLAPPING = ngsi.simulate("MG+G", shape=(90, 6), size=3, noise=1.2, seed=1)


@pytest.fixture(scope="module")
def searched():
    """The trials, and the table's statistics before and after the model path."""
    with explored(GroupFinder(prepare(OVERLAPPING)), set(), Judge()) as trials:
        trials.examine(finalists(trials.ranking))
        after = trials.with_partitions()
        return trials.all, {name: after[name] for name in after if name != "partitions"}, after


@pytest.fixture(scope="module")
def found():
    return ngsi.discover(OVERLAPPING)


def test_in_doubt_it_wants_the_partitions_and_the_same_numbers_give_the_same_verdict(searched):
    trials, before, after = searched
    assert Judge()(trials.values(), before).wants == PARTITIONS
    verdict = Judge()(trials.values(), after)
    assert verdict.wants != PARTITIONS and verdict == Judge()(trials.values(), after)


def test_a_greater_held_out_gain_never_lowers_a_probability(searched):
    trials, _, table = searched
    evidence, trees = Judge().case(Ranking(trials, table)), shipped().heads["family"]
    rising = [name for name in trees.names if name.endswith(RISING) and not name.startswith("rival_")]
    for own in evidence.families:
        inputs = evidence.of_family(own)
        raised = [
            inputs | {x: inputs[x] + step for x in rising if x in inputs} for step in (-9, -1, 0, 0.1, 2, 50)
        ]
        outputs = trees(raised)
        assert (np.diff(outputs) >= 0).all() and outputs[-1] > outputs[0]


def test_the_trees_give_what_scikit_learn_does_also_from_a_file(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 3))
    cases = [{name: x for name, x in zip("abc", row, strict=True) if rng.random() > 0.2} for row in values]
    inputs = as_matrix(cases, "abc")
    model = HistGradientBoostingClassifier(max_iter=8).fit(inputs, values.sum(axis=1) > 0.5)
    (tmp_path / "judge").write_bytes(Weights({"head": as_trees(model, list("abc"))}).to_bytes())
    trees = Weights.read(tmp_path / "judge").heads["head"]
    np.testing.assert_allclose(
        trees([case | {"new": 1} for case in cases]), model.decision_function(inputs), atol=1e-5
    )


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("MG+G", "(MG+G)G+G", True),
        ("MG+G", "M(GG+G)+G", True),
        ("M(GM'+G)+G", "(MG+G)M'+G", True),
        ("(CG+G)G+G", "C(GG+G)+G", True),
        ("G", "s(G)", True),
        ("G", "GG+G", False),
        ("MG+G", "GM'+G", False),
        ("GG+G", "s(G)G+G", False),
        ("s(G)G+G", "s(GG+G)G+G", False),
    ],
)
def test_forms_that_claim_the_same_are_one_family(first, second, same):
    assert (family(parse(first)) == family(parse(second))) == same


@pytest.mark.parametrize(
    ("text", "size"), [("(MG+G)(GM'+G)+G", 3), ("G(GM'+G)+G", 4), ("s(G)G+G", 5), ("CG+G", None)]
)
def test_the_main_size_is_that_of_the_rows_then_the_columns_then_the_rank(text, size):
    assert main_size(parse(text), {"rank": 5, "column_clusters": 4, "row_clusters": 3}) == size


def test_the_answers_are_distinct_and_begin_with_the_headline(found):
    answers = found.answers
    assert list(answers) == ["structure", "name", "sizes", "probability"] and len(answers) > 1
    assert answers.iloc[0].tolist() == [str(found.structure), found.name, found.sizes, found.confidence]
    assert answers.probability.is_monotonic_decreasing and 0 < answers.probability.sum() <= 1
    keys = [
        (family(parse(x.structure)), main_size(parse(x.structure), x.sizes)) for x in answers.itertuples()
    ]
    assert len(set(keys)) == len(keys)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["answers"] == answers.to_dict("records")


def test_plain_groups_get_more_confidence_than_faint_ones(found):
    plain = ngsi.discover(ngsi.simulate("MG+G", shape=(200, 12), size=3, noise=0.2, seed=1))
    assert plain.sizes == {"row_clusters": 3} and plain.confidence > max(0.9, found.confidence)


def test_there_is_no_confidence_without_a_whole_search():
    old = ngsi.load(Path(__file__).parents[1] / "released" / "version1" / "co_clusters.ngsi")
    for found in (ngsi.fit(OVERLAPPING, "GG+G"), ngsi.discover(OVERLAPPING, time_limit=1e-9), old):
        assert found.confidence is None and found.answers.empty and found.to_dict()["confidence"] is None
    assert "On held-out data" in str(old)


@pytest.mark.parametrize(("advantage", "leader"), [(2.0, "GG+G"), (20.0, "(CG+G)G+G")])
def test_a_chain_that_gains_little_on_its_own_rows_is_degenerate(advantage, leader):
    def trial(text, gain):
        rows = gain + np.random.default_rng(len(text)).normal(0, 0.1, (2, 100))
        return Trial(parse(text), scores=[FoldScore(own, np.zeros(0)) for own in rows])

    trials = [trial("G", 0), trial("GG+G", 5), trial("(CG+G)G+G", 12)]
    trials[-1].findings = [({"order_advantage": advantage}, "")] * 2
    table = {"folds": 2, "most_folds": 2, "complete": True, "typed": False, "holds_out_columns": True}
    ranking = Ranking({own.structure: own for own in trials}, table)
    assert str(ranking.pick().structure) == leader and (trials[-1] in finalists(ranking)) == (
        leader != "GG+G"
    )


def test_the_first_seed_with_the_commonest_pick_stands_for_all_with_their_mean_probability():
    groups, factors = Answer(parse("MG+G"), {"row_clusters": 3}, 0.9), Answer(parse("GG+G"), {"rank": 2}, 0.6)
    answers = [(factors, replace(groups, probability=0.3)), (groups,), (groups,)]
    seed, verdict = Judge().among_seeds(
        {n: Verdict(own[0].structure, own) for n, own in enumerate(answers, 4)}
    )
    assert seed == 5 and verdict.confidence == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("count", "coarse_gain", "gives"), [(20, 3.5, True), (20, 2.0, False), (8, 3.5, False)]
)
def test_very_many_column_clusters_give_way_to_fewer_that_keep_the_gain(count, coarse_gain, gives):
    assert gives_way(count, 40, 4.0, lambda: coarse_gain) == gives


def test_the_verdict_is_saved_and_printed_without_a_fit(found, tmp_path, monkeypatch):
    summary = str(found)
    found.save(tmp_path / "found.ngsi")
    monkeypatch.setattr(Engine, "fit", lambda *_: pytest.fail("fitted"))
    monkeypatch.setattr(Judge, "__call__", lambda *_: pytest.fail("judged again"))
    loaded = ngsi.load(tmp_path / "found.ngsi")
    assert str(loaded) == summary and loaded._record.verdict == found._record.verdict


def test_the_shipped_weights_record_their_command():
    assert shipped().about["command"].startswith("ngsi train judge -o default.safetensors --seed 0 ")


@pytest.mark.bench
def test_training_is_seeded_and_goes_on_from_its_checkpoints(tmp_path):
    from ngsi.training.judge import train_judge
    from ngsi.training.streams import Streams

    def trained():
        train_judge(tmp_path / "judge", Streams(1, tmp_path, 1, print), 40)
        return Weights.read(tmp_path / "judge")

    first = trained()
    lines = (tmp_path / "1-3.jsonl").read_text()
    (tmp_path / "1-3.jsonl").write_text(lines[: len(lines) * 9 // 10])
    second = trained()
    assert (tmp_path / "1-3.jsonl").read_text() == lines and first.calibration == second.calibration
    assert set(first.heads) == {"order", "partition", "family", "size"}


def test_a_winner_that_was_searched_elsewhere_gets_the_same_final_fit(monkeypatch):
    from ngsi import analysis

    values = ngsi.simulate("MG+G", shape=(120, 6), size=3, noise=0.05)
    here, searches, calls = ngsi.discover(values), analysis.searches, []

    def elsewhere(*given, **options):
        calls.append(pickle.loads(pickle.dumps(searches(*given, **options))))
        # It needs neither a second search nor a second fit.
        monkeypatch.setattr(Engine, "_build", None)
        return calls[-1]

    monkeypatch.setattr(analysis, "searches", elsewhere)
    there = ngsi.discover(values, repeats=2)
    assert there.sizes == {"row_clusters": 3} and len(calls) == 1 and calls[0][0].engine.seed == 0
    np.testing.assert_array_equal(there.reconstruct(), here.reconstruct())


@pytest.mark.parametrize("seed", [1, 2])
def test_exhaustive_search_adds_no_claim_that_gains_nothing(seed):
    values = ngsi.simulate("M(GM'+G)+G", shape=(120, 100), size=8, noise=0.5, seed=seed)
    found = ngsi.discover(values, guider=None, n_jobs=1)
    planted = family(parse("M(GM'+G)+G"))
    assert family(found.structure) == planted
    assert any(family(parse(own)) > planted for own in found.candidates["structure"])
    assert not any(family(parse(own)) > planted for own in found.answers["structure"])
