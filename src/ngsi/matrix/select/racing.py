"""Who gets another fold. Only a close call is worth the fits."""

from __future__ import annotations

from collections.abc import Sequence

from ngsi.matrix import policy
from ngsi.matrix.judge.degeneracy import degeneracies
from ngsi.matrix.judge.ranking import CLEAR, Ranking
from ngsi.matrix.judge.trial import Trial


def is_hopeless(ranking: Ranking, trial: Trial, others: Sequence[Trial]) -> bool:
    """Whether it is degenerate or far behind. ``others`` are neither, so far."""
    # Near detection, one fold's start may miss what the others find.
    if len(trial.scores) > 1 and all(degeneracies(trial)):
        return True
    simpler = ranking.pick()
    for other in others:
        lead = other.gain_over(trial)
        # A small lead, however sure, will not be enough for a structure that claims more.
        if lead.exceeds(policy.HOPELESS) and lead.value > 2 * ranking.tolerance(other, trial):
            return True
    behind = simpler.gain_over(trial).exceeds(policy.BEHIND_A_SIMPLER)
    return behind and simpler.structure.depth < trial.structure.depth


def due(ranking: Ranking, growing: bool = False) -> list[Trial]:
    """Those that lack folds of their own, or else those in a close call with the leader.

    While the search is ``growing``, a call between two expansions of one parent waits. Both at once may win.
    """
    alive = [trial for trial in ranking.candidates.values() if not (trial.failure or trial.is_dropped)]
    if short := [trial for trial in alive if len(trial.scores) < ranking.table["folds"]]:
        return short
    leader, found = ranking.pick(), []
    for trial in alive:
        if len(trial.scores) < ranking.table["most_folds"] and _may_yet_be_sound(trial):
            found.append(trial)
        elif growing and _are_siblings(trial, leader):
            continue
        elif trial is not leader and not ranking.objection(trial) and _may_yet_win(ranking, trial, leader):
            scored = min(len(trial.scores), len(leader.scores))
            found += [own for own in (leader, trial) if len(own.scores) == scored]
    return list(dict.fromkeys(found))


def _are_siblings(trial: Trial, other: Trial) -> bool:
    return trial.parent is other.parent and trial.complexity == other.complexity and trial.level > 1


def _may_yet_be_sound(trial: Trial) -> bool:
    degenerate = sum(map(bool, degeneracies(trial)))
    return 2 * degenerate - len(trial.scores) == 1


def _may_yet_win(ranking: Ranking, trial: Trial, leader: Trial) -> bool:
    share, gain = ranking.scored_share(trial, leader), trial.gain_over(leader)
    hope = gain.value + policy.CLOSE_CALL * gain.stderr * (1 - share) ** 0.5
    margin = CLEAR * gain.stderr * share**0.5
    if trial.complexity < leader.complexity:
        needed = -max(ranking.tolerance(leader, trial), margin)
    elif trial.complexity > leader.complexity:
        needed = max(ranking.tolerance(trial, leader), margin, policy.SMALLEST_GAIN)
    else:
        needed = 0.0
    return share < 1 and hope > needed
