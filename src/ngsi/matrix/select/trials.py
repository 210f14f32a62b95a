"""Every structure tried. It scores new ones, and supplies what the Judge wants."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.grammar.structure import G, Structure, head
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.comparison import FoldScore, placed
from ngsi.matrix.judge.findings import FACTORS, finalists
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import CLUSTERINGS, PARTITIONS, Refit, Verdict
from ngsi.matrix.outcome import Candidate, Diagnostics, diagnostic
from ngsi.matrix.rules.grouping import PLAIN_CLUSTERINGS, ROW_CLUSTERS, leaves_rows_whole
from ngsi.matrix.rules.moves import without_refinement
from ngsi.matrix.rules.names import family
from ngsi.matrix.rules.registry import has_factors, has_sparse_codes
from ngsi.matrix.select import racing
from ngsi.matrix.select.diagnostics import examined
from ngsi.matrix.select.tasks import FoldResult, score_fold, score_with
from ngsi.matrix.select.workers import Task, Workers
from ngsi.progress import describe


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
            "most_folds": folds.most,
            "holds_out_columns": folds.held_out[1],
            "tests_groups": finder is not None,
            "clusters_asked": int(self.problem.sizes.get(ROW_CLUSTERS, 0)),
            "depth": 1,
            "complete": True,
        }
        self._ranking = Ranking(self.all, self.statistics)
        self.labels: dict[Structure, Array] = {}
        self.whole: Engine | None = None
        self._results: dict[Task, FoldResult] = {}
        # G is cheap, and with it there is an answer however soon the search is stopped.
        self._fallback(self.folds - 1)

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
                self.with_partitions()
            elif verdict.wants == CLUSTERINGS:
                self.try_clusterings()
            else:
                known = self.all.setdefault(verdict.pick, self._untried(verdict.pick))
                known.refits[verdict.refit] = self.refitted(known, verdict.refit)
        return verdict

    @np.errstate(all="ignore")
    def examine(self, trials: Iterable[Trial]) -> None:
        """Where a size, groups or scales are weighed, the whole block is fitted, as the final fit needs."""
        if self.finder is None or not (trials := list(trials)):
            return
        self.statistics |= self.finder.diagnostics()
        folds, leader = self.problem.folds, without_refinement(self.pick().structure)
        for trial in trials:
            engine, rows = self.engine, folds.rows[folds.training_rows(0)]
            is_sized = family(trial.structure) == FACTORS or not leaves_rows_whole(trial.structure)
            is_scaled = has_sparse_codes(leader) and without_refinement(trial.structure) == leader
            if is_scaled or (is_sized and self._is_worth_a_whole_fit(trial)):
                engine = self.whole = self.whole or self.problem.whole_engine()
                rows = folds.rows
            # The Judge can do without any diagnostic.
            with suppress(*NUMERICAL_FAILURES):
                found, labels = examined(engine, rows, trial.structure, self.finder, engine is self.whole)
                trial.diagnostics |= found
                if labels is not None:
                    self.labels[trial.structure] = labels
        if self.statistics.get("partitions"):
            self._compare_with_partitions()

    def _is_worth_a_whole_fit(self, trial: Trial) -> bool:
        """A chain in every column passes for a hundred factors, whose fit to a large block takes long."""
        leader, is_sample = self.pick(), self.problem.folds.block.shape[0] < self.statistics["rows"]
        if (
            is_sample
            and not has_factors(leader.structure)
            and racing.is_hopeless(self.ranking, trial, [leader])
        ):
            return False
        return self.ranking.is_finished(trial)

    @np.errstate(all="ignore")
    def with_partitions(self) -> Diagnostics:
        """The table's statistics, once the model path has been measured."""
        assert self.finder is not None
        if "partitions" not in self.statistics:
            self.statistics |= self.finder.diagnostics() | {"partitions": []}
            with suppress(*NUMERICAL_FAILURES):
                self.statistics["partitions"] = self.finder.partitions()
                self._compare_with_partitions()
        return self.statistics

    def try_clusterings(self) -> None:
        fresh = [self.tried(s) for s in PLAIN_CLUSTERINGS if s.depth <= max(self.statistics["depth"], 1)]
        self.examine(trial for trial in finalists(self.ranking) if trial in fresh)

    def _compare_with_partitions(self) -> None:
        assert self.finder is not None
        among = self.finder.among_proposals([*self.labels.values()])
        for structure, own in zip(self.labels, among, strict=True):
            self.all[structure].diagnostics["among_partitions"] = own

    def refitted(
        self,
        known: Trial,
        refit: Refit,
        sizes: Mapping[str, int] | None = None,
        is_open: Callable[[Trial], bool] | None = None,
    ) -> Trial:
        """Shapes are fitted to its training rows, from where the finder puts those.

        ``sizes`` stand in for the problem's. It gets further folds for as long as it ``is_open``.
        """
        trial = Trial(known.structure, known.parent, known.level, known.probability)
        problem, start = self.problem, None
        if refit.partition is not None:
            assert self.finder is not None
            with np.errstate(all="ignore"):
                start = self.finder.proposals[refit.partition].of_rows(problem.folds.rows)
            # A score needs no group filled by force, and the check would cost more than the fit.
            start = replace(start, must_fill=0)
        sizes = {**problem.sizes, **dict(refit.sizes)} if refit.sizes else sizes
        held = None if sizes is None or sizes == problem.sizes else replace(problem, sizes=sizes)
        for index in range(max(self.folds, problem.folds.most)):
            if index >= self.folds and not (is_open and trial.usable and is_open(trial)):
                break
            training = start and start.of_rows(problem.folds.training_rows(index))
            engine, fold = held.new_engine(index) if held else problem.engine(index)
            engine.borrow(problem.engine(index)[0])
            self.record(trial, score_with(engine, fold, known.structure, training))
        return trial

    def run(self, trials: Sequence[Trial], drops: bool = True, growing: bool = False) -> None:
        """Score a fold at a time, until no more could tell. It ``drops`` those that fall far behind."""
        for trial in trials:
            self.all[trial.structure] = trial
        if trials:
            (self.progress or describe)("fitting " + ", ".join(str(trial.structure) for trial in trials))
        while not self.workers.stopped and (due := racing.due(self.ranking, growing)):
            self._score_next_fold(due)
            if drops:
                running = [t for t in trials if t.usable and not t.is_dropped]
                others = [t for t in (*self.finished(), *running) if not self.ranking.objection(t)]
                for trial in [t for t in running if racing.is_hopeless(self.ranking, t, others)]:
                    trial.is_dropped = len(trial.scores) < self.problem.folds.most

    def settle(self) -> bool:
        """Decide the close calls that waited while the search grew, and say whether the leader changed."""
        leader = self.pick()
        self.run([])
        return self.pick() is not leader

    def _score_next_fold(self, trials: Sequence[Trial]) -> None:
        tasks = [(trial.structure, len(trial.scores)) for trial in trials]
        spare = [(structure, at + 1) for structure, at in tasks if at + 1 < self.folds]
        needed, spare = ([task for task in own if task not in self._results] for own in (tasks, spare))
        try:
            self._results.update(self.workers.map(score_fold, needed, spare=spare))
        finally:
            # What was scored before a Ctrl-C counts. A spare fold counts only once it is due.
            for trial, task in zip(trials, tasks, strict=True):
                if task in self._results and len(trial.scores) == task[1]:
                    self.record(trial, self._results.pop(task))

    def record(self, trial: Trial, result: FoldResult) -> None:
        """Add the result of its next fold."""
        trial.seconds += result.seconds
        if result.score is None:
            trial.failure = result.remark
        elif not trial.failure:
            own, fold = result.score, len(trial.scores)
            trial.scores.append(own if trial is self.root else own.hedged(self._fallback(fold)))
            trial.findings.append((result.diagnostics, result.remark))
            for name in result.diagnostics:
                values = [found[name] for found, _ in trial.findings if name in found]
                trial.diagnostics[f"{name}_by_fold"] = diagnostic(np.array(values))
            trial.diagnostics["cold_start"] = result.cold_start
            for name, size in result.sizes.items():
                key = f"{name}_by_fold"
                trial.diagnostics[key] = [*trial.diagnostics.get(key, [])[:fold], int(size)]

    def _fallback(self, index: int) -> FoldScore:
        """The score of ``G``, which every other is hedged with."""
        for lacking in range(len(self.root.scores), index + 1):
            self.record(self.root, score_fold(self.problem, G, lacking))
        return self.root.scores[index]

    def tried(self, structure: Structure) -> Trial:
        """Its trial, which is run if need be, and dropped as early as any other."""
        if structure not in self.all:
            self.run([self._untried(structure)])
        return self.all[structure]

    def _untried(self, structure: Structure) -> Trial:
        parent = self.root if structure.depth == 1 else self.all.get(head(structure), self.root)
        return Trial(structure, parent, parent.level + 1)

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
        reference = picked if len(picked.scores) >= self.folds else self.root
        found.score = placed(trial.scores, reference.scores, self.folds)
        found.status = self.ranking.objection(trial)
        if not (found.status or self.ranking.is_finished(trial)):
            found.status = f"dropped after {len(trial.scores)} of {self.problem.folds.most} folds"
        if parent is not None and parent.usable:
            step = trial.gain_over(parent)
            found.gain, found.stderr = step.value, step.stderr
        lead = picked.gain_over(trial)
        found.lead, found.lead_stderr = lead.value, lead.stderr
        return found
