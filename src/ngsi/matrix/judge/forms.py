"""Which fit stands for a finding. All of these say the same of the table, so the held-out score decides."""

from __future__ import annotations

from dataclasses import replace

from ngsi.matrix.algebra.cloud import MOST_DIMENSIONS
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.judge.findings import SAME_GROUPS, Family, Finding, agreement, as_fitted
from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import REFIT, Verdict
from ngsi.matrix.rules.grouping import CLUSTERS, ROW_CLUSTERS, clusters_rows
from ngsi.matrix.rules.moves import regrouped_inward
from ngsi.matrix.rules.registry import has_factors


def takes_shapes(structure: Structure) -> bool:
    """They are inner noise, which ``(MG+G)X+G`` has and ``M(GX+G)+G`` lacks."""
    return (
        clusters_rows(structure) and has_factors(structure) and CLUSTERS in (structure, structure.children[0])
    )


def fitted(ranking: Ranking, own: Family, finding: Finding) -> Verdict | None:
    """The verdict for a finding, as yet without probabilities. None if no fit of it succeeds."""
    verdict = _with_its_size(ranking, own, finding)
    if verdict is None or verdict.wants or not clusters_rows(verdict.pick):
        return verdict
    return _without_inner_noise(ranking, own, verdict, finding.size or 0) or verdict


def _without_inner_noise(ranking: Ranking, own: Family, verdict: Verdict, count: int) -> Verdict | None:
    """Groups with centres of low rank, if they predict better once they are held to the finding's count.

    Their own count is too low, since their start pays for a centre in every column.
    """
    exact = next((form for form in own.forms if form.structure == regrouped_inward(verdict.pick)), None)
    nested = (searched := ranking.candidates[verdict.pick]).refits.get(verdict.refit, searched)
    if exact is None or (as_fitted(exact).size or count) >= count or ranking.beats(nested, exact):
        return None
    held = _once_scored(ranking, Verdict(exact.structure, sizes={ROW_CLUSTERS: count}))
    return held if held and (held.wants or exact.refits[held.refit].gain_over(nested).value > 0) else None


def _with_its_size(ranking: Ranking, own: Family, finding: Finding) -> Verdict | None:
    trial = finding.trial
    if trial and finding.size != as_fitted(trial).size:
        return _once_scored(ranking, Verdict(trial.structure, sizes=finding.sizes))
    twins = (x for x in own.findings if x.partition is not None and x.size == finding.size)
    shaped = next((x for x in twins if not trial or _agrees(trial, x)), None)
    rounds = [
        form
        for form in own.forms
        if ranking.is_finished(form)
        and as_fitted(form).size == finding.size
        and (_agrees(form, shaped) if shaped else trial is not None)
    ]
    plainest = ranking.pick(rounds) if rounds else trial
    # Shapes add little to round clusters that already have the right rows, unless they are whole covariances.
    if shaped is None or (rounds and ranking.table["columns"] > MOST_DIMENSIONS):
        assert plainest is not None
        verdict = Verdict(plainest.structure)
        return verdict if rounds else _once_scored(ranking, verdict)
    found = _once_scored(ranking, Verdict(shaped.structure, partition=shaped.partition))
    if not rounds or plainest is None or (found and found.wants):
        return found
    if found:
        refit = ranking.candidates[found.pick].refits[found.refit]
        simpler = refit.complexity < plainest.complexity
        if not ranking.beats(plainest, refit) if simpler else ranking.beats(refit, plainest):
            return found
    return Verdict(plainest.structure)


def _agrees(trial: Trial, finding: Finding) -> bool:
    return finding.partition is not None and agreement(trial, finding.partition) >= SAME_GROUPS


def _once_scored(ranking: Ranking, verdict: Verdict) -> Verdict | None:
    trial = ranking.candidates.get(verdict.pick)
    if trial is None or verdict.refit not in trial.refits:
        return replace(verdict, wants=REFIT)
    return verdict if trial.refits[verdict.refit].usable else None
