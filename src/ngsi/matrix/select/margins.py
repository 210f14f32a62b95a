"""A check that a structure ties columns together, and does not merely trace each column's own histogram."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.grammar.structure import G, Product, Structure
from ngsi.matrix.rules.registry import LOW_RANK, ordered_axes, traits
from ngsi.matrix.select.comparison import gain
from ngsi.matrix.select.tasks import Problem, score_fold
from ngsi.matrix.select.trials import Trial, Trials

REASON = "it does as well when each column is shuffled alone"


def check_margins(trials: Trials, rounded: bool) -> list[str]:
    """Refit the pick with each column shuffled alone, and return notes on what that shows.

    In a narrow table, one cluster or feature for each level of a column is affordable. Levels of a binary
    or rating column are no finding, so such fits are struck out. A continuous column with two humps may be.
    """
    picked = trials.pick()
    if trials.workers.problem.folds.block.shape[1] >= policy.NARROW or not _traces_histograms(
        picked.structure
    ):
        return []
    by_chance = _shuffled_gain(trials.workers.problem, picked.structure)

    low_rank = trials.all.get(LOW_RANK)
    unrelated = low_rank is not None and low_rank.usable and not trials.gain(low_rank, trials.root).exceeds(1)

    def explained(trial: Trial) -> bool:
        # A refit finds more or fewer levels by luck, so uncorrelated columns need no more proof.
        return (rounded and unrelated) or by_chance > policy.TRACED_SHARE * trials.gain(
            trial, trials.root
        ).value

    if not explained(picked):
        return []
    if not rounded:
        return [f"{picked.structure} mostly describes the shapes of single columns: {REASON}."]
    for trial in trials.all.values():
        if trial.usable and _traces_histograms(trial.structure) and explained(trial):
            trial.remarks = [REASON] * len(trial.remarks)
    # Plain rivals may have been dropped early for falling behind what is now struck out.
    trials.run(
        [Trial(t.structure, t.parent, t.level, t.probability) for t in trials.all.values() if _is_plain(t)]
    )
    return []


def _traces_histograms(structure: Structure) -> bool:
    return isinstance(structure, Product) and any(
        t.rule.claims and not t.rule.needs_order for t in traits(structure)
    )


def _is_plain(trial: Trial) -> bool:
    return trial.structure == LOW_RANK or (trial.structure.depth == 1 and bool(ordered_axes(trial.structure)))


def _shuffled_gain(problem: Problem, structure: Structure) -> float:
    block = problem.folds.block
    order = np.random.default_rng(problem.seed).random(block.shape).argsort(axis=0)
    weights = None if block.weights is None else np.take_along_axis(block.weights, order, 0)
    shuffled = replace(block, values=np.take_along_axis(block.values, order, 0), weights=weights)
    other = Problem(replace(problem.folds, block=shuffled), problem.seed, problem.sizes)
    gains = [0.0]
    for index in range(2):
        own, plain = (score_fold(other, candidate, index).score for candidate in (structure, G))
        if own is not None and plain is not None:
            gains.append(gain([own], [plain]).value)
    return max(gains)
