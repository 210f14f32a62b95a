"""Every structure tried. It scores new ones, and supplies what the Judge wants."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.grammar.structure import G, Structure, head
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.comparison import mean_score
from ngsi.matrix.judge.degeneracy import degeneracies
from ngsi.matrix.judge.findings import FACTORS, GROUPS, finalists
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import CLUSTERINGS, PARTITIONS, Refit, Verdict
from ngsi.matrix.outcome import Candidate, Diagnostics, diagnostic
from ngsi.matrix.rules.grouping import PLAIN_CLUSTERINGS, ROW_CLUSTERS
from ngsi.matrix.rules.names import family
from ngsi.matrix.select.diagnostics import examined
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
            "clusters_asked": int(self.problem.sizes.get(ROW_CLUSTERS, 0)),
            "depth": 1,
            "complete": True,
        }
        self._ranking = Ranking(self.all, self.statistics)
        self.labels: dict[Structure, Array] = {}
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
        self.statistics["complete"] = not self.workers.stopped
        return self._ranking

    def pick(self) -> Trial:
        """The leader by score, from which the search grows."""
        return self.ranking.pick()

    def judged(self, trials: Iterable[Trial], judge: Judge) -> Verdict:
        """The verdict, once these have been examined and the Judge has all that it wants."""
        self.examine(trials)
        while (verdict := judge(self.all.values(), self.ranking.table)).wants:
            if verdict.wants == PARTITIONS:
                self.propose_partitions()
            elif verdict.wants == CLUSTERINGS:
                self.try_clusterings()
            else:
                known = self.all.setdefault(verdict.pick, self._untried(verdict.pick))
                known.refits[verdict.refit] = self.refitted(known, verdict.refit)
        return verdict

    @np.errstate(all="ignore")
    def examine(self, trials: Iterable[Trial]) -> None:
        """Those whose size is weighed are fitted to the whole block. The final fit goes on from there."""
        if self.finder is None or not (trials := list(trials)):
            return
        if "cloud" not in self.statistics:
            self.statistics |= self.finder.diagnostics()
        folds = self.problem.folds
        for trial in trials:
            engine, rows = self.engine, folds.rows[folds.row_folds != 0]
            if self.ranking.is_finished(trial) and family(trial.structure) in (FACTORS, GROUPS):
                engine = self.whole = self.whole or self.problem.whole_engine()
                rows = folds.rows
            # The Judge can do without any diagnostic.
            with suppress(*NUMERICAL_FAILURES):
                found, labels = examined(engine, rows, trial.structure, self.finder)
                trial.diagnostics |= found
                if labels is not None:
                    self.labels[trial.structure] = labels

    @np.errstate(all="ignore")
    def propose_partitions(self) -> None:
        assert self.finder is not None
        self.statistics["partitions"] = []
        with suppress(*NUMERICAL_FAILURES):
            self.statistics["partitions"] = self.finder.partitions()
            self._compare_with_partitions()

    def try_clusterings(self) -> None:
        fresh = [self.tried(s) for s in PLAIN_CLUSTERINGS if s.depth <= max(self.statistics["depth"], 1)]
        self.examine(trial for trial in finalists(self.ranking) if trial in fresh)
        self._compare_with_partitions()

    def _compare_with_partitions(self) -> None:
        assert self.finder is not None
        among = self.finder.among_proposals([*self.labels.values()])
        for structure, own in zip(self.labels, among, strict=True):
            self.all[structure].diagnostics["among_partitions"] = own

    def refitted(self, known: Trial, refit: Refit) -> Trial:
        """Scored on every fold. Shapes are fitted to its training rows, from where the finder puts those."""
        trial = Trial(known.structure, known.parent, known.level, known.probability)
        problem, start = self.problem, None
        if refit.partition is not None:
            assert self.finder is not None
            with np.errstate(all="ignore"):
                start = self.finder.proposals[refit.partition].of_rows(problem.folds.rows)
        held = replace(problem, sizes={**problem.sizes, "rank": refit.rank}) if refit.rank else None
        for index in range(self.folds):
            training = start and start.of_rows(np.flatnonzero(problem.folds.row_folds != index))
            fitting = held.new_engine(index) if held else problem.engine(index)
            record(trial, score_with(*fitting, known.structure, training), self.root)
        return trial

    def run(self, trials: Sequence[Trial], to_the_end: bool = False) -> None:
        """Score a fold at a time, and give up on those that fall far behind."""
        for trial in trials:
            self.all[trial.structure] = trial
        if trials and self.progress is not None:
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

    def tried(self, structure: Structure) -> Trial:
        """Its trial, which is run if need be, and dropped as early as any other."""
        if structure not in self.all:
            self.run([self._untried(structure)])
        return self.all[structure]

    def _untried(self, structure: Structure) -> Trial:
        parent = self.root if structure.depth == 1 else self.all.get(head(structure), self.root)
        return Trial(structure, parent, parent.level + 1)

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
        """The pick is listed as it will be fitted."""
        listed, picked = dict(self.all), self.all[verdict.pick]
        if refit := picked.refits.get(verdict.refit):
            listed[verdict.pick] = refit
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
            diagnostics={name: own for name, own in trial.diagnostics.items() if name.endswith("_by_fold")},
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
