"""Searches the grammar for the structure of a prepared matrix."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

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
from ngsi.matrix.judge.findings import finalists
from ngsi.matrix.judge.forms import takes_shapes
from ngsi.matrix.judge.judge import NO_GROUPS, Judge
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import Verdict
from ngsi.matrix.observe.link import Link
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sample import sampled_cells
from ngsi.matrix.outcome import Candidate, Diagnostics
from ngsi.matrix.rules.moves import drifting_factors, regrouped_outward
from ngsi.matrix.rules.registry import LOW_RANK, PRODUCTIONS, ordered_axes
from ngsi.matrix.select.domain import MatrixDomain
from ngsi.matrix.select.folds import Folds
from ngsi.matrix.select.processes import LOST_WORKER
from ngsi.matrix.select.tasks import Problem
from ngsi.matrix.select.trials import Trials
from ngsi.matrix.select.workers import Workers, local_cores

ORDERS = {"auto": {*AXES}, "rows": {"row"}, "columns": {"column"}, "both": {*AXES}, "none": set[str]()}
DIVIDED = "No groups stand apart, so these clusters may only divide up a continuum."


@dataclass
class Findings:
    candidates: list[Candidate]
    verdict: Verdict
    notes: list[str]
    complete: bool
    cold_start: bool = False
    """Whether the pick was scored from a cold start, which its final fit must then get too."""
    engine: Engine | None = None
    """One that has begun the final fit, for the Judge or on a spare core."""
    sampled: tuple[Array, Array] | None = None
    """The rows and columns that were searched."""
    row_chains: bool = False
    """Whether chains down the rows were open, on which the sample and the order of its rows depend."""

    @property
    def picked(self) -> Structure:
        return self.verdict.pick


@contextmanager
def open_trials(
    values: Matrix,
    steps: Array | None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    n_jobs: int | None = None,
    deadline: float | None = None,
    progress: Callable[[str], None] | None = None,
    observation: Observation | None = None,
    row_groups: Array | None = None,
    positions: Array | None = None,
    finder: GroupFinder | None = None,
    link: Link | None = None,
    row_chains: bool = True,
    split: int = 0,
) -> Iterator[Trials]:
    """The ``split`` decides the sample and the folds. If the seed did, any close call would go by it."""
    block = sampled_cells(values, steps, observation, split, row_chains)
    folds = Folds.of(block, split, row_groups, row_chains)
    problem = Problem(replace(folds, block=block.placed(positions, link)), seed, dict(sizes or {}))
    with one_thread(), threads(local_cores(n_jobs)), closing(Workers(problem, n_jobs, deadline)) as workers:
        trials = Trials(workers, progress, finder)
        trials.statistics["row_chains"] = row_chains
        yield trials


def search(
    finder: GroupFinder,
    *,
    seed: int = 0,
    order: str = "auto",
    order_statistics: Diagnostics | None = None,
    known: Collection[str] = (),
    **options: Any,
) -> Findings:
    """Explore the grammar on the finder's table, and have the Judge pick.

    From ``order_statistics`` the Judge may rule out chains. An axis whose order is ``known`` gets no note
    that it may be an accident.
    """
    judge, values, statistics = Judge(), finder.prepared.values, order_statistics or {}
    notes, chains = [], ORDERS[order] - judge.unordered(statistics)
    if chains and not isinstance(values, DENSE):
        chains = set()
        notes.append("Chains were not tried, because smoothing would make this sparse matrix dense.")
    with explored(finder, chains, judge, seed=seed, **options) as trials:
        workers = trials.workers
        trials.statistics |= statistics
        try:
            verdict = trials.judged(() if workers.stopped else finalists(trials.ranking), judge)
        except KeyboardInterrupt:
            workers.stopped = True
            verdict = trials.judged((), judge)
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


@contextmanager
def explored(
    finder: GroupFinder,
    chains: set[str],
    judge: Judge,
    *,
    depth: int = 3,
    guider: str | os.PathLike[str] | MatrixGuider | None = "default",
    beam: int | None = None,
    **options: Any,
) -> Iterator[Trials]:
    """Grow structures from ``G`` until none is clearly better, the deadline passes or Ctrl-C is pressed.

    ``chains`` are the axes whose order they may use.
    """
    prepared = finder.prepared
    if isinstance(guider, str | os.PathLike):
        guider = load_guider(guider)
    if prepared.values.shape[1] == 1:
        # There are too few moves to need a guider, and none leads further.
        guider, depth = None, 1
    options |= {"finder": finder, "row_chains": "row" in chains}
    with open_trials(prepared.values, **prepared.setting, **options) as trials:
        trials.statistics |= {"depth": int(depth), "tests_groups": prepared.values.shape[1] > 1}
        trials.statistics["expands_blindly"] = guider is None or not guider.reads_fits
        # Exhaustive search means every successor, even a chain across hidden dimensions.
        ordered = chains | ({"hidden"} if guider is None and chains else set())
        workers = trials.workers
        if guider is None and depth > 1:
            workers.tasks_ahead = policy.BEAM * 2 * len(PRODUCTIONS)
        ahead = None if guider is None else workers.look_ahead()
        trials.whole = ahead.whole if ahead else None
        if ahead:
            ahead.start(finder.diagnostics)

        def grow(start: Trial | None = None) -> MatrixDomain:
            domain = MatrixDomain(trials, guider, depth, beam, ordered, judge)
            ngsi.search.search(
                domain,
                [start or trials.pick()],
                guider=None if guider is None else domain.guide,
                should_stop=lambda: workers.out_of_time,
            )
            if trials.settle():
                grow()
            return domain

        try:
            first = grow()
            if not workers.stopped and (weak := _weak_factors(trials)):
                grow(weak)
            if not workers.stopped and _leap(trials, depth):
                grow()
            # The path of a series is a curve too, but its order says more.
            if not workers.stopped and "row" not in ordered_axes(trials.pick().structure):
                trials.run(first.standing_alone())
            if ahead:
                ahead.close(wait=not workers.stopped)
        except KeyboardInterrupt:
            workers.stopped = True
        yield trials


def _weak_factors(trials: Trials) -> Trial | None:
    """Factors that stand above the noise, but gain too little to be picked. With a better prior they may."""
    factors = trials.all.get(LOW_RANK)
    hopeful = factors in trials.finished() and factors is not None and not trials.ranking.objection(factors)
    return factors if hopeful and trials.pick() is trials.root else None


def _leap(trials: Trials, depth: int) -> bool:
    """Try what no single step leads toward, and say whether the pick changed."""
    picked, engine = trials.pick(), trials.engine
    if depth < 2:
        return False
    # Factors that drift gain little until they do, so a chain at the root crowds them out. Where the
    # columns are many, its steps would show them.
    is_narrow = not trials.problem.folds.held_out[1]
    if (drifting := drifting_factors(picked.structure)) and (picked.structure.depth > 1 or is_narrow):
        trials.tried(drifting)
    # Groups whose effects are of low rank may be groups within factors, which grow from another root.
    if outward := regrouped_outward(picked.structure):
        trials.tried(outward)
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
    link: Link | None = None,
) -> Findings:
    """Score given structures beside ``G``. The pick is the simplest of them that the others do not beat.

    With a ``finder`` its clusters of rows may get shapes.
    """
    setting: dict[str, Any] = {"observation": observation, "positions": positions, "link": link}
    chains = any("row" in ordered_axes(structure) for structure in structures)
    with open_trials(values, steps, seed, sizes, finder=finder, row_chains=chains, **setting) as trials:
        given = [
            trials.root if structure == G else Trial(structure, trials.root, 1) for structure in structures
        ]
        trials.run([trial for trial in given if trial is not trials.root], drops=False)
        if not any(trial.usable for trial in given):
            raise InputError(f"{given[0].structure} cannot be fitted to this matrix: {given[0].failure}.")
        for trial in given:
            trial.diagnostics["given"] = True
        verdict = trials.judged([own for own in given if own.usable and takes_shapes(own.structure)], Judge())
        notes = [DIVIDED] * (NO_GROUPS in verdict.notes) + _sampling_notes(trials, values)
        return _findings(trials, verdict, notes)


def _findings(trials: Trials, verdict: Verdict, notes: list[str]) -> Findings:
    complete, cold_start = not trials.workers.stopped, trials.engine.starts_cold(verdict.pick)
    begun = (trials.whole or trials.problem.whole_engine()) if complete and not verdict.sizes else None
    sampled = trials.problem.folds.rows, trials.problem.folds.block.columns
    candidates, row_chains = trials.candidates(verdict), trials.statistics["row_chains"]
    return Findings(candidates, verdict, notes, complete, cold_start, begun, sampled, row_chains)


def final_fit(
    finder: GroupFinder,
    findings: Findings,
    seed: int,
    sizes: Mapping[str, int] | None,
    hurry: bool = False,
    n_threads: int = 1,
) -> Fit:
    """The model that earned the pick's score, fitted to all of the finder's table."""
    prepared, verdict = finder.prepared, findings.verdict
    with one_thread(), np.errstate(all="ignore"):
        start = None if verdict.partition is None else finder.proposals[verdict.partition]
    return fit_whole(
        prepared.values,
        findings.picked,
        seed=seed,
        sizes=verdict.sizes or sizes,
        **prepared.setting,
        hurry=hurry,
        n_threads=n_threads,
        cold_start=findings.cold_start,
        engine=findings.engine,
        sampled=findings.sampled,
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
