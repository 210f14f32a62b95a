"""The held-out score of one structure at other sizes than those it chose."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.comparison import FoldScore, gain, placed
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.ranking import CLEAR_AMONG_EQUALS
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.judge.verdict import Refit
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.grouping import ROW_CLUSTERS
from ngsi.matrix.rules.registry import size_axes, size_limits
from ngsi.matrix.select.discovery import open_trials
from ngsi.matrix.select.trials import Trials
from ngsi.progress import describe


class SizeScore(NamedTuple):
    size: str
    value: int
    score: float
    stderr: float
    """Of the paired difference from the fitted value; for that one, from its closest alternative."""
    level: bool
    """Whether it cannot be told from the fitted value."""


def values_to_try(prepared: Prepared, structure: Structure, sizes: Mapping[str, int]) -> dict[str, list[int]]:
    """For each size: the fitted value, its neighbours, and a few far from it."""
    rows, columns = prepared.values.shape
    found = {}
    for name, axis in size_axes(structure).items():
        if own := sizes.get(name):
            least, most = size_limits(structure, name, (rows, columns))
            most = min(most, {"row": rows // 2, "column": columns}.get(axis, min(rows // 2, columns - 1)))
            near = {own // 4, own // 2, own - 2, own - 1, own + 1, own + 2, own + max(own // 2, 3)}
            found[name] = sorted({own} | {value for value in near if least <= value <= most})
    return found


def score_sizes(
    prepared: Prepared,
    structure: Structure,
    sizes: Mapping[str, int],
    seed: int,
    split: int,
    chains: bool,
    partition: int | None,
    given: Mapping[str, int] | None,
) -> list[SizeScore]:
    """One size is varied at a time, on the folds of the search. That was held to the ``given`` sizes.

    Groups with shapes started from a ``partition`` on the model path, as other numbers of them then do.
    """
    tried = values_to_try(prepared, structure, sizes)
    fitted = {name: sizes[name] for name in tried}

    shaped, starts = partition is not None, {}
    if partition is not None:
        first, wider = (
            GroupFinder(prepared, x) for x in ([(given or {}).get(ROW_CLUSTERS, 0)], tried[ROW_CLUSTERS])
        )
        with one_thread(), np.errstate(all="ignore"):
            best = Judge().best_partitions(wider.diagnostics() | {"partitions": wider.partitions()})
            counts = [own.labels.max() + 1 for own in first.proposals]
        starts = {count: (wider, at) for count, at in best.items()}
        # Another processor's rounding can give a saved result another path.
        if counts[partition : partition + 1] == [fitted[ROW_CLUSTERS]]:
            starts[fitted[ROW_CLUSTERS]] = first, partition

    held = given if shaped else fitted
    with open_trials(
        prepared.values, seed=seed, split=split, sizes=held, row_chains=chains, **prepared.setting
    ) as trials:
        return _compared(trials, structure, tried, fitted, starts if shaped else None)


def _compared(
    trials: Trials,
    structure: Structure,
    tried: Mapping[str, list[int]],
    fitted: dict[str, int],
    starts: Mapping[int, tuple[GroupFinder, int]] | None,
) -> list[SizeScore]:
    """Groups with shapes have ``starts``: for each number of them, a finder and one of its partitions."""
    shaped = starts is not None

    @cache
    def scored(name: str | None, value: int) -> list[FoldScore]:
        def is_open(trial: Trial) -> bool:
            if name is None or value == fitted[name]:
                return True
            pairs = (trial.scores, reference(name)), (reference(name), trial.scores)
            return not any(gain(*pair).exceeds(policy.HOPELESS) for pair in pairs)

        describe(f"{name} {value}" if name else "")
        fixed = fitted if name is None else fitted | {name: value}
        # The number of groups leaves the factors beneath them as the search fitted them.
        held = None if shaped and name == ROW_CLUSTERS and value > 1 else fixed
        trials.finder, start = (starts or {}).get(fixed.get(ROW_CLUSTERS, 0), (None, None))
        if shaped and start is None and value > 1:
            return []
        trial = trials.refitted(Trial(structure), Refit(start), held, is_open)
        return trial.scores if trial.usable else []

    def reference(name: str) -> list[FoldScore]:
        return scored(name, fitted[name]) if shaped else scored(None, 0)

    found = []
    for name, values in tried.items():
        if not (own := reference(name)):
            continue
        scores = {value: own if value == fitted[name] else scored(name, value) for value in values}
        gaps = {value: (gain(other, own), gain(own, other)) for value, other in scores.items() if other}
        others = [ahead for value, (ahead, _) in gaps.items() if value != fitted[name]]
        closest = min(others, key=lambda ahead: abs(ahead.value)).stderr if others else np.nan
        found += [
            SizeScore(
                name,
                value,
                placed(scores[value], own, trials.folds),
                closest if value == fitted[name] else both[0].stderr,
                not any(difference.exceeds(CLEAR_AMONG_EQUALS) for difference in both),
            )
            for value, both in gaps.items()
        ]
    return found
