"""The record of every structure tried: it scores new ones, compares them, and makes the pick."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

from ngsi.matrix import policy
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.grammar.structure import G, Structure, head
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.moves import complexity, unrefined
from ngsi.matrix.rules.registry import LOW_RANK, by_column, has_factors
from ngsi.matrix.select.comparison import FoldScore, Gain, gain, mean_score
from ngsi.matrix.select.tasks import FoldResult, score_fold
from ngsi.matrix.select.workers import Task, Workers


@dataclass(frozen=True)
class Demand:
    """What the pick must be, whatever the scores, and what is said of the other structures."""

    allows: Callable[[Structure], bool]
    reason: str
    luck: float = 0.0
    """The share of its gain by which a longer structure must then lead."""
    instead: Sequence[Structure] = ()
    """The plainest structures that meet it. If there are any, it holds only if one of them is sound."""


@dataclass(eq=False)
class Trial:
    structure: Structure
    parent: Trial | None = None
    level: int = 0
    probability: float = float("nan")
    scores: list[FoldScore] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    failure: str = ""
    seconds: float = 0.0

    @property
    def weakness(self) -> str:
        """Why it is vacuous, if most folds say so."""
        remarks = [remark for remark in self.remarks if remark]
        return remarks[0] if 2 * len(remarks) > len(self.remarks) else ""

    @property
    def usable(self) -> bool:
        return bool(self.scores) and not self.failure

    def strike(self, reason: str) -> None:
        self.remarks = [reason] * len(self.remarks)

    def record(self, result: FoldResult, fallback: Trial | None = None) -> None:
        self.seconds += result.seconds
        if result.score is None:
            self.failure = result.remark
        elif not self.failure:
            own = result.score
            self.scores.append(own if fallback is None else own.hedged(fallback.scores[len(self.scores)]))
            self.remarks.append(result.remark)


class Trials:
    def __init__(self, workers: Workers, progress: Callable[[str], None] | None) -> None:
        self.workers, self.problem, self.progress = workers, workers.problem, progress
        self.folds = workers.problem.folds.count
        self._gains: dict[tuple[Trial, Trial, int], Gain] = {}
        self.root = Trial(G)
        self.demands: list[Demand] = []
        self.all: dict[Structure, Trial] = {G: self.root}
        # G is cheap, and with it there is an answer however soon the search is stopped.
        for index in range(self.folds):
            self.root.record(score_fold(workers.problem, G, index))

    @property
    def engine(self) -> Engine:
        """That of the first fold, whose fits stand for all when their parts are examined."""
        return self.problem.engine(0)[0]

    def gain(self, first: Trial, second: Trial) -> Gain:
        key = (first, second, min(len(first.scores), len(second.scores)))
        if key not in self._gains:
            self._gains[key] = gain(first.scores, second.scores)
        return self._gains[key]

    def beats(self, first: Trial, second: Trial) -> bool:
        """Whether the first leads by more than sampling and the luck of fitting can explain."""
        found, luck = self.gain(first, second), self._luck(first, second)
        # Factors that are not vacuous have passed a test of their own against noise.
        untested = first.structure.depth == 1 and (first.structure != LOW_RANK or bool(first.weakness))
        claims_more = luck > 0 or (untested and second is self.root)
        return (
            found.exceeds(policy.CLEAR if claims_more else policy.CLEAR_AMONG_EQUALS) and found.value > luck
        )

    def is_sound(self, trial: Trial) -> bool:
        return trial.usable and not trial.weakness and self.beats(trial, self.root)

    def _luck(self, first: Trial, second: Trial) -> float:
        """The lead that a nested structure may have over a simpler one merely by how it was fitted."""
        own, other, plain = first.structure, second.structure, unrefined(first.structure)
        # Groups of columns that are never held out can gain in no other way than nested priors do.
        unscored = by_column(own) and other == LOW_RANK and not self.problem.folds.held_out[1]
        nested = own.depth > 1 or (unscored and has_factors(own))
        if not nested or complexity(own) <= complexity(other) or (plain and plain[1] == other):
            return 0.0
        total = self.gain(first, self.root)
        restarted = own.depth == other.depth and head(own) != head(other)
        refit = policy.REFIT_LUCK * len(first.scores) / (total.units * self.folds)
        typed = self.problem.folds.block.observation is not None
        asked = max((demand.luck for demand in self.demands), default=0.0)
        return max(refit, total.value * max(policy.RESTART_LUCK * restarted, policy.SITE_LUCK * typed, asked))

    def run(self, trials: Sequence[Trial], to_the_end: bool = False) -> None:
        """Score a fold at a time, and give up on those that fall far behind."""
        self.all.update((trial.structure, trial) for trial in trials)
        if self.progress is not None:
            self.progress("fitting " + ", ".join(str(trial.structure) for trial in trials))
        running = list(trials)
        results: dict[Task, FoldResult] = {}

        def missing(folds: range) -> list[Task]:
            tasks = ((trial.structure, index) for index in folds for trial in running)
            return [task for task in tasks if task not in results]

        for folds in (range(1), range(1, 2), range(2, self.folds)):
            try:
                spare = missing(range(folds.stop, self.folds))
                results.update(self.workers.map(score_fold, missing(folds), spare=spare))
            finally:
                # What was scored before a Ctrl-C counts. A spare fold counts only once it is due.
                for index, trial in product(folds, running):
                    if (trial.structure, index) in results and len(trial.scores) == index:
                        trial.record(results[trial.structure, index], self.root)
            running = [trial for trial in running if trial.usable]
            if not to_the_end:
                rivals = [trial for trial in (*self.finished(), *running) if not trial.weakness]
                running = [trial for trial in running if not self._hopeless(trial, rivals)]

    def finish(self, structures: Sequence[Structure]) -> None:
        """Score these in full, whether they were dropped early or never tried."""
        due = []
        for structure in structures:
            known = self.all.get(structure) or self._untried(structure)
            if len(known.scores) < self.folds and not known.failure:
                due.append(Trial(structure, known.parent, known.level, known.probability))
        if due:
            self.run(due, to_the_end=True)

    def tried(self, structure: Structure) -> Trial:
        """Its trial, which is run if need be, and dropped as early as any other."""
        if structure not in self.all:
            self.run([self._untried(structure)])
        return self.all[structure]

    def _untried(self, structure: Structure) -> Trial:
        parent = self.root if structure.depth == 1 else self.all.get(head(structure), self.root)
        return Trial(structure, parent, parent.level + 1)

    def insist(self, demand: Demand) -> None:
        self.demands.append(demand)
        for trial in self.all.values():
            if trial is not self.root and not trial.weakness and not demand.allows(trial.structure):
                trial.strike(demand.reason)

    def is_open(self, structure: Structure) -> bool:
        """Whether fitting it could change the pick."""
        if not self.demands:
            return True
        known = self.all.get(structure)
        allowed = all(demand.allows(structure) for demand in self.demands)
        return allowed and (known is None or len(known.scores) < self.folds)

    def _hopeless(self, trial: Trial, rivals: Sequence[Trial]) -> bool:
        if len(trial.scores) > 1 and all(trial.remarks):
            return True
        leader = max(rivals, key=lambda rival: mean_score(rival.scores[: len(trial.scores)]))
        lead, simpler = self.gain(leader, trial), self.pick()
        # A small lead, however sure, will not be enough for a structure that claims more.
        if lead.exceeds(policy.HOPELESS) and lead.value > 2 * self._luck(leader, trial):
            return True
        return simpler.structure.depth < trial.structure.depth and self.gain(simpler, trial).exceeds(
            policy.BEHIND_A_SIMPLER
        )

    def finished(self) -> list[Trial]:
        return [trial for trial in self.all.values() if trial.usable and len(trial.scores) == self.folds]

    def ranked(self, trials: Sequence[Trial]) -> list[Trial]:
        """Best first, by the paired gain over the best."""
        if not trials:
            return []
        leader = trials[0]
        for trial in trials[1:]:
            if self.gain(trial, leader).value > 0:
                leader = trial
        return sorted(trials, key=lambda trial: self.gain(leader, trial).value)

    def pick(self, among: Sequence[Trial] = ()) -> Trial:
        """The simplest structure that none beats clearly; of equally simple ones, the best."""
        if not among:
            # After an early stop, a structure scored on some folds is better than none.
            scored = (
                [trial for trial in self.all.values() if trial.usable]
                if self.workers.stopped
                else self.finished()
            )
            among = [trial for trial in scored if not trial.weakness]
        eligible = self.ranked(among)
        for trial in sorted(eligible, key=lambda trial: complexity(trial.structure)):
            if not any(self.beats(rival, trial) for rival in eligible if rival is not trial):
                return trial
        return eligible[0] if eligible else self.root

    def candidates(self, picked: Trial) -> list[Candidate]:
        return [
            self._candidate(trial, picked) for trial in self.all.values() if trial.scores or trial.failure
        ]

    def _candidate(self, trial: Trial, picked: Trial) -> Candidate:
        nan, parent = float("nan"), trial.parent
        found = Candidate(
            trial.structure,
            parent.structure if parent else None,
            trial.level,
            trial.probability,
            nan,
            nan,
            nan,
            trial.seconds,
        )
        if not trial.usable:
            found.status = f"failed: {trial.failure}"
            return found
        found.score, found.status = mean_score(trial.scores), trial.weakness
        if len(trial.scores) < self.folds:
            reference = picked if len(picked.scores) == self.folds else self.root
            # Folds differ in difficulty, so a partial score is placed by its distance from the pick.
            found.score += mean_score(reference.scores) - mean_score(reference.scores[: len(trial.scores)])
            found.status = found.status or f"dropped after {len(trial.scores)} of {self.folds} folds"
        if parent is not None and parent.usable:
            step = self.gain(trial, parent)
            found.gain, found.stderr = step.value, step.stderr
        lead = self.gain(picked, trial)
        found.lead, found.lead_stderr = lead.value, lead.stderr
        return found
