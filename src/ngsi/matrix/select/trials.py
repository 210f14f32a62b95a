"""Every structure tried. It scores new ones, and supplies what the Judge wants."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.grammar.structure import G, Structure, head
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.comparison import mean_score
from ngsi.matrix.judge.constraints import CONSTRAINTS
from ngsi.matrix.judge.degeneracy import degeneracies
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import FULL_SCORE, SCORE, SHAPED_SCORE, Verdict
from ngsi.matrix.outcome import Candidate, Diagnostics, diagnostic
from ngsi.matrix.rules.grouping import ROW_CLUSTERS
from ngsi.matrix.select.diagnostics import CandidateDiagnostics, TableDiagnostics, measured
from ngsi.matrix.select.tasks import FoldResult, score_fold, score_with
from ngsi.matrix.select.workers import Task, Workers


def record(trial: Trial, result: FoldResult, fallback: Trial | None = None) -> None:
    """Add the result of its next fold."""
    trial.seconds += result.seconds
    if result.score is None:
        trial.failure = result.remark
    elif not trial.failure:
        own, fold = result.score, len(trial.scores)
        trial.scores.append(own if fallback is None else own.hedged(fallback.scores[fold]))
        trial.findings.append((result.diagnostics, result.remark))
        for name in result.diagnostics:
            values = [found[name] for found, _ in trial.findings if name in found]
            trial.diagnostics[f"{name}_by_fold"] = diagnostic(np.array(values))
        trial.diagnostics["cold_start"] = result.cold_start
        for name, size in result.sizes.items():
            key = f"{name}_by_fold"
            trial.diagnostics[key] = [*trial.diagnostics.get(key, [])[:fold], int(size)]


class Trials:
    def __init__(
        self, workers: Workers, progress: Callable[[str], None] | None, finder: GroupFinder | None = None
    ) -> None:
        """Without a ``finder``, the rows are not tested for groups."""
        self.workers, self.problem, self.progress, self.finder = workers, workers.problem, progress, finder
        folds = workers.problem.folds
        self.folds, self.root = folds.count, Trial(G)
        self.all: dict[Structure, Trial] = {G: self.root}
        rows, columns = (folds.block if finder is None else finder.prepared.values).shape
        self.statistics: Diagnostics = {
            "rows": int(rows),
            "columns": int(columns),
            "typed": folds.block.observation is not None,
            "folds": folds.count,
            "holds_out_columns": folds.held_out[1],
            "tests_groups": finder is not None,
            "tests_order": False,
            "clusters_asked": int(self.problem.sizes.get(ROW_CLUSTERS, 0)),
            "must_divide": False,
            "complete": True,
        }
        self._ranking = Ranking(self.all, self.statistics)
        self._measures: dict[tuple[Structure, bool], CandidateDiagnostics] = {}
        self.whole: Engine | None = None
        # G is cheap, and with it there is an answer however soon the search is stopped.
        for index in range(self.folds):
            record(self.root, score_fold(workers.problem, G, index))

    @property
    def engine(self) -> Engine:
        """That of the first fold, whose fits stand for all when their parts are examined."""
        return self.problem.engine(0)[0]

    @property
    def ranking(self) -> Ranking:
        """Under the last verdict."""
        self.statistics["complete"] = not self.workers.stopped
        return self._ranking

    def pick(self) -> Trial:
        """The leader, from which the search grows. The next verdict may yet exclude it."""
        return self.ranking.pick()

    def judged(self) -> Verdict:
        """The verdict on all that is known, which the search then follows."""
        self.statistics["complete"] = not self.workers.stopped
        verdict = Judge()(self.all.values(), self.statistics)
        self._ranking = Ranking(self.all, self.statistics, verdict.exclusions, verdict.constraints)
        return verdict

    def supply(self, verdict: Verdict) -> None:
        """Measure or score what it wants."""
        self.finish([structure for name, structure in verdict.wants if structure and name == FULL_SCORE])
        for name, structure in verdict.wants:
            if structure is None:
                self.statistics[name] = measured(name, TableDiagnostics(self.problem), self.finder)
            elif name == SCORE:
                self.tried(structure)
            elif name == SHAPED_SCORE:
                assert verdict.groups is not None
                shaped = self.with_shapes(structure, verdict.groups)
                self.all.setdefault(structure, self._untried(structure)).shaped = shaped
            elif name != FULL_SCORE:
                own = self._diagnostics(structure, name.startswith("whole_"))
                self.all[structure].diagnostics[name] = own.measure(name.removeprefix("whole_"))

    def _diagnostics(self, structure: Structure, whole: bool) -> CandidateDiagnostics:
        """Of its fit to the first fold, or to the whole block, from which the final fit then goes on."""
        if (structure, whole) not in self._measures:
            folds, engine = self.problem.folds, self.engine
            if whole:
                engine = self.whole = self.whole or self.problem.whole_engine()
            rows = folds.rows if whole else folds.rows[folds.row_folds != 0]
            self._measures[structure, whole] = CandidateDiagnostics(
                self.problem, engine, rows, self.finder, structure
            )
        return self._measures[structure, whole]

    def with_shapes(self, structure: Structure, groups: int) -> Trial:
        """Scored on every fold. Each is fitted to its training rows, from where the finder puts those."""
        assert self.finder is not None
        known, folds = self.all.get(structure) or self._untried(structure), self.problem.folds
        trial = Trial(structure, known.parent, known.level, known.probability)
        with np.errstate(all="ignore"):
            start = self.finder.start(groups, groups == self.statistics["clusters_asked"]).of_rows(folds.rows)
        if start.joins.shape[1] < groups and not start.must_fill:
            trial.failure = f"the rows do not fill {groups} groups"
        for index in range(0 if trial.failure else self.folds):
            training = start.of_rows(np.flatnonzero(folds.row_folds != index))
            record(trial, score_with(*self.problem.engine(index), structure, training), self.root)
        return trial

    def run(self, trials: Sequence[Trial], to_the_end: bool = False) -> None:
        """Score a fold at a time, and give up on those that fall far behind."""
        for trial in trials:
            # A structure's fits never change, so what was measured of them still holds.
            trial.diagnostics = self.all.get(trial.structure, trial).diagnostics
            self.all[trial.structure] = trial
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
                        record(trial, results[trial.structure, index], self.root)
            running = [trial for trial in running if trial.usable]
            if not to_the_end:
                others = [t for t in (*self.finished(), *running) if not self.ranking.objection(t)]
                running = [trial for trial in running if not self._hopeless(trial, others)]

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

    def is_open(self, structure: Structure) -> bool:
        """Whether fitting it could change the pick."""
        ranking, known = self.ranking, self.all.get(structure)
        if not (ranking.constraints or ranking.exclusions):
            return True
        if structure in ranking.exclusions or (known is not None and len(known.scores) == self.folds):
            return False
        return all(
            own.allows(structure) or (own.spares_cold_starts and self.engine.starts_cold(structure))
            for own in map(CONSTRAINTS.__getitem__, ranking.constraints)
        )

    def _hopeless(self, trial: Trial, others: Sequence[Trial]) -> bool:
        if len(trial.scores) > 1 and all(degeneracies(trial)):
            return True
        leader = max(others, key=lambda other: mean_score(other.scores[: len(trial.scores)]))
        lead, simpler = leader.gain_over(trial), self.pick()
        # A small lead, however sure, will not be enough for a structure that claims more.
        if lead.exceeds(policy.HOPELESS) and lead.value > 2 * self.ranking.tolerance(leader, trial):
            return True
        behind = simpler.gain_over(trial).exceeds(policy.BEHIND_A_SIMPLER)
        return behind and simpler.structure.depth < trial.structure.depth

    def finished(self) -> list[Trial]:
        return list(filter(self.ranking.is_finished, self.all.values()))

    def candidates(self, verdict: Verdict) -> list[Candidate]:
        """Where the pick has shapes, every structure that was scored with them is listed so."""
        listed = dict(self.all)
        for structure, trial in self.all.items():
            if verdict.groups and trial.shaped and trial.shaped.usable:
                listed[structure] = replace(
                    trial.shaped, diagnostics=trial.diagnostics | trial.shaped.diagnostics
                )
        return [
            self._candidate(trial, listed[verdict.pick], trial.parent and listed[trial.parent.structure])
            for trial in listed.values()
            if trial.scores or trial.failure
        ]

    def _candidate(self, trial: Trial, picked: Trial, parent: Trial | None) -> Candidate:
        nan = float("nan")
        found = Candidate(
            trial.structure,
            parent.structure if parent else None,
            trial.level,
            trial.probability,
            nan,
            nan,
            nan,
            trial.seconds,
            diagnostics=trial.diagnostics,
        )
        if not trial.usable:
            found.status = f"failed: {trial.failure}"
            return found
        found.score, found.status = mean_score(trial.scores), self.ranking.objection(trial)
        if len(trial.scores) < self.folds:
            reference = picked if len(picked.scores) == self.folds else self.root
            # Folds differ in difficulty, so a partial score is placed by its distance from the pick.
            found.score += mean_score(reference.scores) - mean_score(reference.scores[: len(trial.scores)])
            found.status = found.status or f"dropped after {len(trial.scores)} of {self.folds} folds"
        if parent is not None and parent.usable:
            step = trial.gain_over(parent)
            found.gain, found.stderr = step.value, step.stderr
        lead = picked.gain_over(trial)
        found.lead, found.lead_stderr = lead.value, lead.stderr
        return found
