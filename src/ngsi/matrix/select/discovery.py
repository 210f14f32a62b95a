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
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.guide.guider import AXES, MatrixGuider, load_guider
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sample import sampled_cells
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.registry import LOW_RANK, PRODUCTIONS, group_rule, ordered_axes
from ngsi.matrix.select.domain import MatrixDomain
from ngsi.matrix.select.folds import Folds
from ngsi.matrix.select.grouping import column_demand, hold_to, row_demand, try_classes
from ngsi.matrix.select.margins import check_margins
from ngsi.matrix.select.processes import LOST_WORKER
from ngsi.matrix.select.tasks import Problem
from ngsi.matrix.select.trials import Demand, Trial, Trials
from ngsi.matrix.select.workers import Workers, local_cores

ORDERS = {"auto": {*AXES}, "rows": {"row"}, "columns": {"column"}, "both": {*AXES}, "none": set[str]()}
UNORDERED = Demand(
    lambda structure: "row" not in ordered_axes(structure), "nothing says that the rows are a series"
)
SLIGHT_ORDER = (
    "Neighbouring rows are somewhat alike. With no dates, that was put down to how the table is stored. "
    'If they are a series, pass order="rows" (--order rows).'
)


@dataclass
class Findings:
    candidates: list[Candidate]
    picked: Structure
    notes: list[str]
    complete: bool
    afresh: bool = False
    """Whether the pick was scored from a fresh start, which its final fit must then get too."""
    engine: Engine | None = None
    """One that has begun the final fit, if there was a core to spare."""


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
) -> Iterator[Trials]:
    folds = Folds.of(sampled_cells(values, steps, observation, seed), seed, row_groups)
    problem = Problem(replace(folds, block=folds.block.placed(positions)), seed, dict(sizes or {}))
    with one_thread(), threads(local_cores(n_jobs)), closing(Workers(problem, n_jobs, deadline)) as workers:
        yield Trials(workers, progress)


def search(
    values: Matrix,
    *,
    seed: int = 0,
    depth: int = 3,
    guider: str | os.PathLike[str] | MatrixGuider | None = "default",
    beam: int | None = None,
    order: str = "auto",
    unordered: Collection[str] = (),
    known: Collection[str] = (),
    doubts_order: bool = False,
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

    ``unordered`` axes get no chain, and those whose order is ``known`` no note that it may be an accident.
    With ``doubts_order``, a chain down the rows must bring most of the gain.
    """
    if isinstance(guider, str | os.PathLike):
        guider = load_guider(guider)
    notes, chains = [], ORDERS[order] - set(unordered)
    if chains and not isinstance(values, DENSE):
        chains = set()
        notes.append("Chains were not tried, because smoothing would make this sparse matrix dense.")
    with open_trials(
        values, steps, seed, None, n_jobs, deadline, progress, observation, row_groups, positions
    ) as trials:
        # Exhaustive search means every successor, even a chain across hidden dimensions.
        ordered = chains | ({"hidden"} if guider is None and chains else set())
        workers = trials.workers
        if guider is None and depth > 1:
            workers.tasks_ahead = policy.BEAM * 2 * len(PRODUCTIONS)
        ahead = None if guider is None else workers.look_ahead()
        if ahead and finder:
            ahead.start(lambda: finder.projection)

        def grow(start: Trial | None = None) -> list[str]:
            domain = MatrixDomain(trials, guider, depth, beam, ordered)
            ngsi.search.search(
                domain,
                [start or trials.pick()],
                guider=None if guider is None else domain.guide,
                should_stop=lambda: workers.out_of_time,
            )
            return [] if workers.stopped else check_margins(trials)

        def drops_order() -> bool:
            if slight := doubts_order and _is_slight_drift(trials):
                notes.append(SLIGHT_ORDER)
                trials.insist(UNORDERED)
            return slight

        # Each says whether it has changed the pick, from which the search then goes on.
        corrections: list[Callable[[], bool]] = [
            lambda: _leap(trials, depth),
            drops_order,
            lambda: finder is not None and try_classes(trials, finder),
            lambda: finder is not None and hold_to(trials, row_demand(trials, finder), depth),
            lambda: hold_to(trials, column_demand(trials), depth),
        ]
        try:
            remarks = grow()
            if not workers.stopped and (faint := _faint_factors(trials)):
                remarks = grow(faint)
            for correct in corrections:
                if not workers.stopped and correct():
                    remarks = grow()
            notes += remarks
            if ahead:
                ahead.close(wait=not workers.stopped)
        except KeyboardInterrupt:
            workers.stopped = True
        picked = trials.pick()
        notes += _sampling_notes(trials, values)
        if order == "auto":
            notes += [
                f"The order of the {axis}s carries information. If it is an accident of sorting, "
                'order="none" (--order none) asks what else the table holds.'
                for axis in sorted(ordered_axes(picked.structure) - {"hidden", *known})
            ]
        notes += [LOST_WORKER] * workers.lost_one
        if workers.stopped:
            notes.append("The search was stopped early, so this is the best structure so far.")
        begun = ahead.whole if ahead and not workers.stopped else None
        return replace(_findings(trials, picked, notes), engine=begun)


def _faint_factors(trials: Trials) -> Trial | None:
    """Factors that stand above the noise, but gain too little to be picked. With a better prior they may."""
    factors = trials.all.get(LOW_RANK)
    hopeful = factors in trials.finished() and factors is not None and not factors.weakness
    return factors if hopeful and trials.pick() is trials.root else None


def _leap(trials: Trials, depth: int) -> bool:
    """Try what noise hides from every single step toward it, and say whether the pick changed."""
    picked, engine = trials.pick(), trials.engine
    if depth < 2 or engine.block.observation is not None:
        return False
    with np.errstate(all="ignore"), suppress(*NUMERICAL_FAILURES):
        for structure in [leap for start in engine.fresh_starts for leap in start.beyond(picked.structure)]:
            if structure.depth <= depth and engine.starts_afresh(structure):
                trials.tried(structure)
    return trials.pick() is not picked


def _is_slight_drift(trials: Trials) -> bool:
    picked = trials.pick()
    if UNORDERED.allows(picked.structure) or group_rule(row_source(picked.structure)):
        return False
    trials.finish([LOW_RANK])
    plain = trials.all[LOW_RANK]
    whole = trials.gain(picked, trials.root).value
    return plain.usable and trials.gain(picked, plain).value < policy.STORAGE_SHARE * whole


def compare(
    values: Matrix,
    structures: Sequence[Structure],
    *,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    steps: Array | None = None,
    observation: Observation | None = None,
    positions: Array | None = None,
) -> Findings:
    """Score given structures beside ``G``. The pick is the simplest of them that the others do not beat."""
    with open_trials(values, steps, seed, sizes, observation=observation, positions=positions) as trials:
        given = [
            trials.root if structure == G else Trial(structure, trials.root, 1) for structure in structures
        ]
        trials.run([trial for trial in given if trial is not trials.root], to_the_end=True)
        usable = [trial for trial in given if trial.usable]
        if not usable:
            raise InputError(f"{given[0].structure} cannot be fitted to this matrix: {given[0].failure}.")
        picked = trials.pick([trial for trial in usable if not trial.weakness] or usable)
        return _findings(trials, picked, _sampling_notes(trials, values))


def _findings(trials: Trials, picked: Trial, notes: list[str]) -> Findings:
    complete, afresh = not trials.workers.stopped, trials.engine.starts_afresh(picked.structure)
    return Findings(trials.candidates(picked), picked.structure, notes, complete, afresh)


def _sampling_notes(trials: Trials, values: Matrix) -> list[str]:
    rows, columns = trials.problem.folds.block.shape
    if (rows, columns) == values.shape:
        return []
    return [
        f"Structures were compared on a sample of {rows:,} rows and {columns:,} columns, kept in order. "
        "The final fit covers every row and column."
    ]
