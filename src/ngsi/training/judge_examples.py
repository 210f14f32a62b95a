"""What the real engine yields for simulated tables, as plain values, with the planted answers beside it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ngsi.analysis import as_searched
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.groups.agreement import agreements
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.comparison import FoldScore
from ngsi.matrix.judge.findings import finalists
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.judge.trial import Trial
from ngsi.matrix.rules.grouping import PLAIN_CLUSTERINGS
from ngsi.matrix.rules.names import family, main_size
from ngsi.matrix.rules.registry import PRODUCTIONS, parse, root_rule
from ngsi.matrix.select.discovery import ORDERS, explored
from ngsi.matrix.select.tasks import sizes_of_fit
from ngsi.training.simulator.planted import Planted
from ngsi.training.simulator.tables import as_frame
from ngsi.training.streams import Example

EXHAUSTIVE = 0.15
"""The share of tables on which every rule that stands alone is tried, as it is without a guider."""
HOPEFUL = 0.2, 0.5
"""Somewhere between these qualities of the best partition, the whole Judge asks for round clusters."""


def order_example(
    draw: Callable[[np.random.Generator], tuple[Planted, bool]], rng: np.random.Generator
) -> Example:
    planted, is_series = draw(rng)
    order = as_searched(as_frame(rng, planted))[1].get("order")
    return {"order": order, "is_series": is_series} if order else {}


def partition_example(draw: Callable[[np.random.Generator], Planted], rng: np.random.Generator) -> Example:
    planted = draw(rng)
    finder = GroupFinder(as_searched(as_frame(rng, planted))[0])
    if finder.prepared.values.shape[1] < 2:
        return {}
    indices = [_index(planted, finder, own.labels) for own in finder.proposals]
    return {"table": finder.diagnostics() | {"partitions": finder.partitions()}, "indices": indices}


def search_example(
    judge: Judge, draw: Callable[[np.random.Generator], Planted], rng: np.random.Generator
) -> Example:
    """The ``judge`` says only which chains are tried, and which fits the model path calls for."""
    planted = draw(rng)
    prepared, order = as_searched(as_frame(rng, planted))
    finder, seed = GroupFinder(prepared), int(rng.integers(2**31))
    with explored(finder, ORDERS["auto"] - judge.unordered(order), judge, seed=seed, n_jobs=1) as trials:
        trials.statistics |= order
        is_exhaustive = rng.random() < EXHAUSTIVE and prepared.values.shape[1] > 1
        for form in filter(root_rule, PRODUCTIONS):
            if is_exhaustive or form == planted.structure:
                trials.tried(form)
        trials.examine(finalists(trials.ranking))
        early = None if "partitions" in trials.statistics else [str(structure) for structure in trials.all]
        if trials.statistics["tests_groups"]:
            best = judge.best_quality(trials.with_partitions())
            if best >= rng.uniform(*HOPEFUL) and not any(own in trials.all for own in PLAIN_CLUSTERINGS):
                trials.try_clusterings()
        final_sizes = {}
        for trial in finalists(trials.ranking):
            if planted.structure and family(trial.structure) == family(planted.structure):
                # Its size is right if the final fit's is, which the Judge does not get to see.
                trials.whole = trials.whole or trials.problem.whole_engine()
                sizes = sizes_of_fit(trials.whole.fit(trial.structure))
                final_sizes[str(trial.structure)] = main_size(trial.structure, sizes)
        proposals = finder.proposals if "partitions" in trials.statistics else []
        return {
            "table": trials.statistics,
            "trials": [_state(trial) for trial in trials.all.values() if trial.usable],
            "before_the_path": early,
            "structure": planted.structure and str(planted.structure),
            "size": planted.size,
            "final_sizes": final_sizes,
            "indices": [_index(planted, finder, own.labels) for own in proposals],
            "fitted_indices": {str(s): _index(planted, finder, own) for s, own in trials.labels.items()},
        }


def _index(planted: Planted, finder: GroupFinder, labels: Array) -> float:
    """The adjusted Rand index against the planted groups, which is 0 where there are none."""
    if planted.labels is None:
        return 0.0
    return float(agreements([planted.labels[finder.prepared.rows[finder.rows]]], [labels])[0].item())


def _state(trial: Trial) -> Example:
    return {
        "structure": str(trial.structure),
        "scores": [[own.round(4).tolist() for own in (fold.rows, fold.columns)] for fold in trial.scores],
        "findings": trial.findings,
        "is_dropped": trial.is_dropped,
        "diagnostics": trial.diagnostics,
    }


def ranking_of(example: Example, with_path: bool) -> Ranking:
    """The search as the Judge met it, before or after the model path was measured."""

    def known(found: Example) -> Example:
        return {name: own for name, own in found.items() if with_path or not name.endswith("partitions")}

    trials = [
        Trial(
            parse(own["structure"]),
            scores=[FoldScore(np.array(rows), np.array(columns)) for rows, columns in own["scores"]],
            findings=own["findings"],
            is_dropped=own["is_dropped"],
            diagnostics=known(own["diagnostics"]),
        )
        for own in example["trials"]
        if with_path or own["structure"] in example["before_the_path"]
    ]
    return Ranking({trial.structure: trial for trial in trials}, known(example["table"]))
