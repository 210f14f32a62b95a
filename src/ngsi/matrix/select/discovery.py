"""Searches the grammar for the structure of a prepared matrix."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np

import ngsi.search
from ngsi.errors import InputError
from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array, Matrix
from ngsi.matrix.algebra.lazy import DENSE
from ngsi.matrix.algebra.stacks import one_thread, threads
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.fit.whole import Fit, fit_whole
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.guide.guider import AXES, MatrixGuider, load_guider
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import Verdict
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sample import sampled_cells
from ngsi.matrix.outcome import Candidate, Diagnostics
from ngsi.matrix.rules.registry import LOW_RANK, PRODUCTIONS, ordered_axes
from ngsi.matrix.select.domain import MatrixDomain
from ngsi.matrix.select.folds import Folds
from ngsi.matrix.select.processes import LOST_WORKER
from ngsi.matrix.select.tasks import Problem
from ngsi.matrix.select.trials import Trials
from ngsi.matrix.select.workers import Workers, local_cores

ORDERS = {"auto": {*AXES}, "rows": {"row"}, "columns": {"column"}, "both": {*AXES}, "none": set[str]()}


@dataclass
class Findings:
    candidates: list[Candidate]
    verdict: Verdict
    statistics: Diagnostics
    """What the Judge was told of the table."""
    notes: list[str]
    complete: bool
    cold_start: bool = False
    """Whether the pick was scored from a cold start, which its final fit must then get too."""
    engine: Engine | None = None
    """One that has begun the final fit, for the Judge or on a spare core."""

    @property
    def picked(self) -> Structure:
        return self.verdict.pick


@contextmanager
def open_trials(
    values: Matrix,
    steps: Array | None,
    seed: int,
    sizes: Mapping[str, int] | None = None,
    n_jobs: int | None = None,
    deadline: float | None = None,
    progress: Callable[[str], None] | None = None,
    observation: Observation | None = None,
    row_groups: Array | None = None,
    positions: Array | None = None,
    finder: GroupFinder | None = None,
) -> Iterator[Trials]:
    folds = Folds.of(sampled_cells(values, steps, observation, seed), seed, row_groups)
    problem = Problem(replace(folds, block=folds.block.placed(positions)), seed, dict(sizes or {}))
    with one_thread(), threads(local_cores(n_jobs)), closing(Workers(problem, n_jobs, deadline)) as workers:
        yield Trials(workers, progress, finder)


def search(
    values: Matrix,
    *,
    seed: int = 0,
    depth: int = 3,
    guider: str | os.PathLike[str] | MatrixGuider | None = "default",
    beam: int | None = None,
    order: str = "auto",
    order_statistics: Diagnostics | None = None,
    known: Collection[str] = (),
    row_groups: Array | None = None,
    deadline: float | None = None,
    n_jobs: int | None = None,
    steps: Array | None = None,
    observation: Observation | None = None,
    positions: Array | None = None,
    progress: Callable[[str], None] | None = None,
    finder: GroupFinder | None = None,
) -> Findings:
    """Grow structures from ``G`` until none is clearly better, the deadline passes or Ctrl-C is pressed.

    From ``order_statistics`` the Judge may rule out chains. An axis whose order is ``known`` gets no note
    that it may be an accident.
    """
    if isinstance(guider, str | os.PathLike):
        guider = load_guider(guider)
    if values.shape[1] == 1:
        # There are too few moves to need a guider, and none leads further.
        guider, depth = None, 1
    statistics = {"depth": int(depth), "tests_order": False} | (order_statistics or {})
    notes, chains = [], ORDERS[order] - set(Judge().unordered(statistics))
    if chains and not isinstance(values, DENSE):
        chains = set()
        notes.append("Chains were not tried, because smoothing would make this sparse matrix dense.")
    with open_trials(
        values, steps, seed, None, n_jobs, deadline, progress, observation, row_groups, positions, finder
    ) as trials:
        trials.statistics |= statistics
        # Exhaustive search means every successor, even a chain across hidden dimensions.
        ordered = chains | ({"hidden"} if guider is None and chains else set())
        workers = trials.workers
        if guider is None and depth > 1:
            workers.tasks_ahead = policy.BEAM * 2 * len(PRODUCTIONS)
        ahead = None if guider is None else workers.look_ahead()
        trials.whole = ahead.whole if ahead else None
        if ahead and finder:
            ahead.start(lambda: finder.projection)

        def grow(start: Trial | None = None) -> None:
            domain = MatrixDomain(trials, guider, depth, beam, ordered)
            ngsi.search.search(
                domain,
                [start or trials.pick()],
                guider=None if guider is None else domain.guide,
                should_stop=lambda: workers.out_of_time,
            )

        try:
            grow()
            if not workers.stopped and (weak := _weak_factors(trials)):
                grow(weak)
            if not workers.stopped and _leap(trials, depth):
                grow()
            _settle(trials, grow)
            if ahead:
                ahead.close(wait=not workers.stopped)
        except KeyboardInterrupt:
            workers.stopped = True
        verdict = trials.judged()
        if verdict.wants:
            # The search was stopped before any shapes had been scored.
            verdict = replace(verdict, groups=None, wants=())
        notes += verdict.notes
        notes += _sampling_notes(trials, values)
        if order == "auto":
            notes += [
                f"The order of the {axis}s carries information. If it is an accident of sorting, "
                'order="none" (--order none) asks what else the table holds.'
                for axis in sorted(ordered_axes(verdict.pick) - {"hidden", *known})
            ]
        notes += [LOST_WORKER] * workers.lost_one
        if workers.stopped:
            notes.append("The search was stopped early, so this is the best structure so far.")
        return _findings(trials, verdict, notes)


def _settle(trials: Trials, grow: Callable[[], None]) -> None:
    """Supply what the Judge wants, and grow on from any new pick that it makes."""
    grown: set[Structure] = {trials.pick().structure}
    met: set[str] = set()
    while not trials.workers.stopped:
        verdict = trials.judged()
        # Under a new constraint the pick may grow, and there is no use in measuring it before it has.
        waits = verdict.wants and met.issuperset(verdict.constraints)
        is_shaped = verdict.groups is not None and not verdict.wants
        if verdict.pick not in grown and not (waits or is_shaped):
            grow()
            grown |= {verdict.pick, trials.pick().structure}
            met.update(verdict.constraints)
        elif verdict.wants:
            trials.supply(verdict)
        else:
            return


def _weak_factors(trials: Trials) -> Trial | None:
    """Factors that stand above the noise, but gain too little to be picked. With a better prior they may."""
    factors = trials.all.get(LOW_RANK)
    hopeful = factors in trials.finished() and factors is not None and not trials.ranking.objection(factors)
    return factors if hopeful and trials.pick() is trials.root else None


def _leap(trials: Trials, depth: int) -> bool:
    """Try what noise hides from every single step toward it, and say whether the pick changed."""
    picked, engine = trials.pick(), trials.engine
    if depth < 2:
        return False
    with np.errstate(all="ignore"), suppress(*NUMERICAL_FAILURES):
        for structure in [leap for start in engine.cold_starts for leap in start.beyond(picked.structure)]:
            if structure.depth <= depth and engine.starts_cold(structure):
                trials.tried(structure)
    return trials.pick() is not picked


def compare(
    values: Matrix,
    structures: Sequence[Structure],
    *,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    steps: Array | None = None,
    observation: Observation | None = None,
    positions: Array | None = None,
    finder: GroupFinder | None = None,
    must_divide: bool = False,
) -> Findings:
    """Score given structures beside ``G``. The pick is the simplest of them that the others do not beat.

    With a ``finder`` its clusters of rows may get shapes, and with ``must_divide`` even if none stand apart.
    """
    with open_trials(
        values, steps, seed, sizes, observation=observation, positions=positions, finder=finder
    ) as trials:
        trials.statistics["must_divide"] = must_divide
        given = [
            trials.root if structure == G else Trial(structure, trials.root, 1) for structure in structures
        ]
        trials.run([trial for trial in given if trial is not trials.root], to_the_end=True)
        if not any(trial.usable for trial in given):
            raise InputError(f"{given[0].structure} cannot be fitted to this matrix: {given[0].failure}.")
        for trial in given:
            trial.diagnostics["given"] = True
        while (verdict := trials.judged()).wants:
            trials.supply(verdict)
        return _findings(trials, verdict, _sampling_notes(trials, values))


def _findings(trials: Trials, verdict: Verdict, notes: list[str]) -> Findings:
    complete, cold_start = not trials.workers.stopped, trials.engine.starts_cold(verdict.pick)
    begun = trials.whole if complete else None
    return Findings(
        trials.candidates(verdict), verdict, trials.statistics, notes, complete, cold_start, begun
    )


def final_fit(
    finder: GroupFinder,
    findings: Findings,
    seed: int,
    sizes: Mapping[str, int] | None,
    hurry: bool = False,
    n_threads: int = 1,
) -> Fit:
    """The model that earned the pick's score, fitted to all of the finder's table."""
    prepared, groups = finder.prepared, findings.verdict.groups
    with one_thread(), np.errstate(all="ignore"):
        start = (
            None if groups is None else finder.start(groups, groups == findings.statistics["clusters_asked"])
        )
    return fit_whole(
        prepared.values,
        findings.picked,
        seed=seed,
        sizes=sizes,
        **prepared.setting,
        hurry=hurry,
        n_threads=n_threads,
        cold_start=findings.cold_start,
        engine=findings.engine,
        start=start,
    )


def _sampling_notes(trials: Trials, values: Matrix) -> list[str]:
    rows, columns = trials.problem.folds.block.shape
    if (rows, columns) == values.shape:
        return []
    return [
        f"Structures were compared on a sample of {rows:,} rows and {columns:,} columns, kept in order. "
        "The final fit covers every row and column."
    ]
