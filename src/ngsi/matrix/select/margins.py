"""A check that a structure ties columns together, and does not merely trace each column's own histogram."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.grammar.structure import Product, Structure, head
from ngsi.matrix.models.copula import normal_scores
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.continuous import Continuous
from ngsi.matrix.rules.registry import LOW_RANK, has_factors, ordered_axes, traits
from ngsi.matrix.select.comparison import gain
from ngsi.matrix.select.tasks import Problem, score_with
from ngsi.matrix.select.trials import Trial, Trials

REASON = "it does as well when each column is shuffled alone"


def check_margins(trials: Trials) -> list[str]:
    """Refit the pick with each column shuffled alone, and return notes on what that shows.

    In a narrow table, one cluster or feature for each part of a column's histogram is affordable, and in a
    sparse one, a factor for a few cells. That is struck out, unless a column has two humps.
    """
    picked, block = trials.pick(), trials.problem.folds.block
    spiky = _is_spiky(block)

    def suspect(structure: Structure) -> bool:
        elaborate = has_factors(structure) or structure.depth > 1
        return (spiky and elaborate and not ordered_axes(structure)) or _traces_histograms(structure)

    if not suspect(picked.structure) or not (spiky or block.shape[1] < policy.NARROW):
        return []
    # A pattern in the magnitudes is measured against the heavy tails that it refines.
    plain = (
        trials.root if has_factors(picked.structure) else trials.all.get(head(picked.structure), trials.root)
    )
    by_chance = _shuffled_gain(trials.problem, picked.structure, plain.structure)
    rounded = not _has_two_humps(block)

    low_rank = trials.all.get(LOW_RANK)
    unrelated = low_rank is not None and low_rank.usable and not trials.gain(low_rank, trials.root).exceeds(1)

    def explained(trial: Trial) -> bool:
        # A refit finds more or fewer levels by luck, so uncorrelated columns need no more proof.
        return (rounded and unrelated) or by_chance > policy.TRACED_SHARE * trials.gain(trial, plain).value

    if not explained(picked):
        return []
    if not rounded:
        return [f"{picked.structure} mostly describes the shapes of single columns: {REASON}."]
    for trial in trials.all.values():
        if trial.usable and suspect(trial.structure) and explained(trial):
            trial.strike(REASON)
    # Plain rivals may have been dropped early for falling behind what is now struck out.
    again = [t for t in trials.all.values() if _is_plain(t) and not t.weakness]
    trials.run([Trial(t.structure, t.parent, t.level, t.probability) for t in again])
    return []


def _traces_histograms(structure: Structure) -> bool:
    return isinstance(structure, Product) and any(
        t.rule.claims and not t.rule.needs_order for t in traits(structure)
    )


def _is_spiky(block: Cells) -> bool:
    """Whether, in some columns, most cells hold one value that no likelihood accounts for."""
    if block.observation is not None:
        block = normal_scores(block)
    cells = block.centred()
    squares = cells * cells
    kurtosis = block.counts * (squares * squares).sum(axis=0) / (squares.sum(axis=0) ** 2 + 1e-300)
    tied = block.masked(block.values == np.median(block.values, axis=0)).sum(axis=0) > 0.4 * block.counts
    return bool(np.mean(tied & (kurtosis > 4)) > 0.03)


def _has_two_humps(block: Cells) -> bool:
    measured = np.ones(block.shape[1], bool)
    for columns, likelihood in block.observation.groups if block.observation else ():
        measured[columns] = type(likelihood) is Continuous
    for column in np.flatnonzero(measured):
        cells = np.sort(
            block.values[slice(None) if block.weights is None else block.weights[:, column] > 0, column]
        )
        below = np.arange(1, len(cells))
        between = np.cumsum(cells - cells.mean())[:-1] ** 2 / (below * below[::-1])
        if len(np.unique(cells)) > 11 and between.max() > policy.TWO_HUMPS * cells.var():
            return True
    return False


def _is_plain(trial: Trial) -> bool:
    return trial.structure == LOW_RANK or (trial.structure.depth == 1 and bool(ordered_axes(trial.structure)))


def _shuffled_gain(problem: Problem, structure: Structure, baseline: Structure) -> float:
    block = problem.folds.block
    order = np.random.default_rng(problem.seed).random(block.shape).argsort(axis=0)
    weights = None if block.weights is None else np.take_along_axis(block.weights, order, 0)
    shuffled = replace(block, values=np.take_along_axis(block.values, order, 0), weights=weights)
    other = Problem(replace(problem.folds, block=shuffled), problem.seed, problem.sizes)
    gains = [0.0]
    for index in range(2):
        fitting = other.new_engine(index)
        own, plain = (score_with(*fitting, candidate).score for candidate in (structure, baseline))
        if own is not None and plain is not None:
            gains.append(gain([own], [plain]).value)
    return max(gains)
