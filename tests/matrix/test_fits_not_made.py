"""What a guided search spares, and what it must try all the same."""

import numpy as np
import pytest

import ngsi
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.rules.grouping import leaves_rows_whole
from ngsi.matrix.rules.moves import regrouped_outward
from ngsi.matrix.rules.registry import PRODUCTIONS, parse
from ngsi.matrix.select import racing
from ngsi.matrix.select.discovery import explored, open_trials


class Leaning:
    """A guider with the same opinion of every table."""

    classes, reads_fits = [str(form) for form in (*PRODUCTIONS, G)], True

    def __init__(self, **chances):
        self.chances = chances

    def probabilities(self, component, place="root"):
        return np.array([self.chances.get(name, 0.0) * (place == "root") for name in self.classes])


def tried(formula, chances):
    values = ngsi.simulate(formula, shape=(150, 6), size=3, noise=0.05, seed=2)
    with explored(GroupFinder(prepare(values)), set(), Judge(), guider=Leaning(**chances)) as trials:
        return set(trials.all)


@pytest.mark.parametrize(
    ("formula", "chance", "is_fitted"), [("GG+G", 0.5, False), ("GG+G", 0.95, True), ("MG+G", 0.5, True)]
)
def test_doubtful_clusters_are_fitted_only_where_the_model_path_shows_some(formula, chance, is_fitted):
    assert (not all(map(leaves_rows_whole, tried(formula, {"MG+G": chance})))) == is_fitted


@pytest.mark.parametrize(("formula", "is_fitted"), [("GG+G", True), ("MG+G", False)])
def test_a_doubtful_gradient_is_not_fitted_to_plain_groups(formula, is_fitted):
    assert (parse("TG+G") in tried(formula, {"TG+G": 0.3})) == is_fitted


@pytest.mark.parametrize(("side", "is_refitted"), [(100, False), (2000, True)])
def test_factors_that_a_chain_has_beaten_are_not_refitted_to_a_sample(side, is_refitted, monkeypatch):
    monkeypatch.setattr("ngsi.matrix.observe.sample.SAMPLE_SIDE", side)
    finder = GroupFinder(prepare(np.random.default_rng(0).normal(size=(200, 30)).cumsum(axis=0)))
    with explored(finder, {"row"}, Judge(), guider=Leaning()) as trials:
        factors, chain = (Trial(parse(formula), trials.root, 1) for formula in ("GG+G", "CG+G"))
        trials.run([factors, chain], drops=False)
        trials.examine([factors])
        assert trials.pick() is chain and factors.diagnostics["sizes"]["rank"] > 1
        assert (trials.whole is not None) == is_refitted


def test_a_close_call_between_siblings_waits_while_the_search_grows(monkeypatch):
    monkeypatch.setattr(racing, "_may_yet_win", lambda _, trial, __: trial.level == 2)
    values = ngsi.simulate("(MG+G)(GM'+G)+G", shape=(200, 200), size=4, noise=0.1)
    with open_trials(prepare(values).values, None) as trials:
        trials.run([factors := Trial(parse("GG+G"), trials.root, 1)])
        siblings = [Trial(parse(formula), factors, 2) for formula in ("(MG+G)G+G", "G(GM'+G)+G")]
        trials.run(siblings, growing=True)
        assert [len(own.scores) for own in siblings] == [1, 1]
        assert set(racing.due(trials.ranking)) == set(siblings)


@pytest.mark.parametrize(
    ("formula", "rival"), [("M(GG+G)+G", "(MG+G)G+G"), ("(GG+G)B'+G", "G(GB'+G)+G"), ("MG+G", None)]
)
def test_groups_of_low_rank_have_a_rival_within_factors(formula, rival):
    assert regrouped_outward(parse(formula)) == (rival and parse(rival))


def test_features_cannot_be_picked_if_their_final_fit_has_only_one():
    values = ngsi.simulate("MG+G", shape=(120, 30), size=2, noise=0.1)
    finder = GroupFinder(prepare(values))
    with open_trials(finder.prepared.values, None, finder=finder) as trials:
        trials.run([features := Trial(parse("BG+G"), trials.root, 1)], drops=False)
        # As if each fold had found a second feature.
        features.findings = [(found, "") for found, _ in features.findings]
        assert not trials.ranking.objection(features)
        trials.examine([features])
        assert trials.ranking.objection(features) == "one feature is two clusters"


def test_a_rule_that_the_guider_does_not_know_is_never_spared(monkeypatch):
    monkeypatch.setattr(Leaning, "classes", [own for own in Leaning.classes if own != "MG+G"])
    assert parse("MG+G") in tried("GG+G", {})
