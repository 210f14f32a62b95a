"""Which candidate leads by held-out score alone.

The search grows from it, and it settles the form of a family. For the pick it is only evidence.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from ngsi.matrix.grammar.structure import G, Structure, head
from ngsi.matrix.judge.degeneracy import degeneracies
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.outcome import Diagnostics
from ngsi.matrix.rules.moves import complexity, unrefined
from ngsi.matrix.rules.registry import LOW_RANK, by_column, has_factors

CLEAR, CLEAR_AMONG_EQUALS = 3.0, 2.0
"""Standard errors by which a structure must lead. One that claims more needs the first, which allows for the
dozens of candidates in a search. Both are calibrated on noise and on planted structures."""

REFIT_TOLERANCE = 30.0
"""The total gain that sweeping again under a nested prior can bring by merely shrinking a little better."""

SITE_TOLERANCE = 0.012
"""The share of the gain over ``G`` that further sweeps can bring where a likelihood is approximated."""

RESTART_TOLERANCE = 0.02
"""The share of the gain over ``G`` by which fits of one model from different starts can differ."""


class Ranking:
    def __init__(self, candidates: Mapping[Structure, Trial], table: Diagnostics) -> None:
        self.candidates, self.table, self.root = candidates, table, candidates[G]

    def objection(self, trial: Trial) -> str:
        """Why it cannot be picked: it is degenerate in most folds, or in the fit that would be shown."""
        found = [why for why in degeneracies(trial) if why]
        return (
            found[0] if 2 * len(found) > len(trial.findings) else str(trial.diagnostics.get("degeneracy", ""))
        )

    def is_finished(self, trial: Trial) -> bool:
        return trial.usable and not trial.is_dropped and len(trial.scores) >= self.table["folds"]

    def scored_share(self, first: Trial, second: Trial) -> float:
        """Of the folds that a close call would get, those that both have."""
        return float(min(len(first.scores), len(second.scores)) / self.table["most_folds"])

    def beats(self, first: Trial, second: Trial) -> bool:
        """Whether the first leads by more than sampling and the accidents of fitting can explain."""
        found = first.gain_over(second)
        if not found.exceeds(CLEAR_AMONG_EQUALS):
            return False
        tolerance = self.tolerance(first, second)
        # Factors that are not degenerate have passed a test of their own against noise.
        untested = first.structure.depth == 1 and (first.structure != LOW_RANK or bool(self.objection(first)))
        claims_more = tolerance > 0 or (untested and second is self.root)
        return (not claims_more or found.exceeds(CLEAR)) and found.value > tolerance

    def tolerance(self, first: Trial, second: Trial) -> float:
        """The lead that a nested structure may have over a simpler one merely by how it was fitted."""
        own, other = first.structure, second.structure
        if not _is_refitted(own, other, self.table["holds_out_columns"]):
            return 0.0
        total = first.gain_over(self.root)
        restarted = own.depth == other.depth and head(own) != head(other)
        share = max(RESTART_TOLERANCE * restarted, SITE_TOLERANCE * self.table["typed"])
        refit = REFIT_TOLERANCE * self.scored_share(first, self.root) / total.units
        return float(max(refit, total.value * share))

    def eligible(self) -> list[Trial]:
        """After an early stop, a structure scored on some folds is better than none."""
        is_scored = self.is_finished if self.table["complete"] else lambda trial: trial.usable
        return [trial for trial in self.candidates.values() if is_scored(trial) and not self.objection(trial)]

    def pick(self, among: Sequence[Trial] = ()) -> Trial:
        """The simplest structure that none beats clearly; of equally simple ones, the best."""
        eligible = ranked(among or self.eligible())
        for trial in sorted(eligible, key=lambda trial: trial.complexity):
            if not any(self.beats(other, trial) for other in eligible if other is not trial):
                return trial
        return eligible[0] if eligible else self.root


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Best first, by the paired gain over the best."""
    if not trials:
        return []
    leader = trials[0]
    for trial in trials[1:]:
        if trial.gain_over(leader).value > 0:
            leader = trial
    return sorted(trials, key=lambda trial: leader.gain_over(trial).value)


@lru_cache(4096)
def _is_refitted(own: Structure, other: Structure, holds_out_columns: bool) -> bool:
    """Whether the first is the more elaborate, and has had sweeps that the other has not."""
    # Groups of columns that are never held out can gain in no other way than nested priors do.
    unscored = by_column(own) and other == LOW_RANK and not holds_out_columns
    nested, plain = own.depth > 1 or (unscored and has_factors(own)), unrefined(own)
    return nested and complexity(own) > complexity(other) and not (plain and plain[1] == other)
