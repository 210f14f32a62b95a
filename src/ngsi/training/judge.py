"""Trains the Judge on simulated tables, and on nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from ngsi.io.files.atomic import atomic_path
from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.judge.findings import FACTORS, GROUPS, NOISE, Family, Finding, as_fitted
from ngsi.matrix.judge.inputs import RISING, Case, partition_inputs
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.trees import Trees, Weights
from ngsi.matrix.rules.chain import ChainRule
from ngsi.matrix.rules.names import family
from ngsi.matrix.rules.registry import has_sparse_codes, ordered_axes, parse
from ngsi.training import judge_examples
from ngsi.training.boosting import boosted
from ngsi.training.simulator.curves import (
    gradient,
    nearly_exact,
    nearly_exact_groups,
    noisy_gradient,
    straight,
)
from ngsi.training.simulator.formulas import plainly_drawn
from ngsi.training.simulator.groups import many_groups, minorities, taxa
from ngsi.training.simulator.hard_cases import hard_case
from ngsi.training.simulator.lookalikes import hidden_groups, lumpy_continuum, parallel_groups
from ngsi.training.simulator.parts import parts
from ngsi.training.simulator.series import sensors, single_or_switching
from ngsi.training.simulator.tables import (
    any_table,
    cross_section,
    recurring_states,
    shifting_states,
    short_trends,
    undated_table,
    volatile_series,
)
from ngsi.training.simulator.textbook import (
    faint_factors_or_groups,
    faint_order,
    groups_both_ways,
    near_detection,
    scattered,
    sparse_codes,
    textbook,
    tiny,
    unrelated,
)
from ngsi.training.streams import Draws, Example, Streams

ORDERED: Draws = {
    1: (undated_table, 4),
    6: (volatile_series, 0.2),
    42: (faint_order, 0.25),
    46: (short_trends, 0.15),
    58: (recurring_states, 0.2),
    59: (shifting_states, 0.15),
}
PARTITIONED: Draws = {
    2: (cross_section, 5 / 3),
    16: (hard_case, 0.3),
    17: (minorities, 0.2),
    18: (taxa, 0.05),
    25: (nearly_exact, 0.1),
    28: (nearly_exact_groups, 0.07),
    32: (near_detection, 0.05),
    44: (many_groups, 0.1),
    47: (lumpy_continuum, 0.15),
    48: (hidden_groups, 0.15),
    53: (parallel_groups, 0.12),
}
SEARCHED: Draws = {
    3: (any_table, 1),
    4: (plainly_drawn, 0.45),
    5: (hard_case, 0.25),
    7: (gradient, 0.12),
    8: (straight, 0.09),
    9: (parts, 0.13),
    10: (single_or_switching, 0.15),
    19: (minorities, 0.05),
    20: (taxa, 0.03),
    26: (nearly_exact, 0.05),
    29: (nearly_exact_groups, 0.025),
    30: (textbook, 0.6),
    31: (near_detection, 0.4),
    43: (many_groups, 0.1),
    45: (unrelated, 0.35),
    49: (lumpy_continuum, 0.12),
    50: (hidden_groups, 0.05),
    52: (noisy_gradient, 0.03),
    54: (parallel_groups, 0.1),
    55: (scattered, 0.05),
    60: (sparse_codes, 0.6),
    61: (faint_factors_or_groups, 0.12),
    62: (groups_both_ways, 0.08),
    63: (tiny, 0.25),
    64: (sensors, 0.07),
}
ONE_HIDDEN_IN = 6
"""Formulas that claim more than any fit can show are far rarer in life than among random ones."""
FOLDS, STRONG_PRECISION, LEAST_STRONG = 4, 0.98, 0.9
RIGHT_GROUPS, NEARLY_AS_GOOD = 0.3, 0.05
"""The right number of clusters is a right answer only with this adjusted Rand index, and nearly the best."""
SETTINGS: dict[str, Any] = {
    "learning_rate": 0.05,
    "max_features": 0.25,
    "l2_regularization": 2.0,
    "max_bins": 100,
}
FINDING_SETTINGS: dict[str, Any] = {
    "max_iter": 400,
    "learning_rate": 0.035,
    "max_leaf_nodes": 32,
    "max_features": 0.1,
    "l2_regularization": 1.0,
}


def train_judge(output: Path, streams: Streams, tables: int) -> None:
    seed, examples = streams.seed, partial(streams.examples, tables=tables)
    heads = {
        "order": order_trees(examples(judge_examples.order_example, ORDERED), seed),
        "partition": partition_trees(examples(judge_examples.partition_example, PARTITIONED), seed),
    }
    judge = Judge(Weights(dict(heads)))
    searches = examples(partial(judge_examples.search_example, judge), SEARCHED)
    weights = calibrated(heads, searches_of(searches, judge), seed)
    streams.progress(", ".join(f"{name}: {figure}" for name, figure in weights.about.items()))
    command = f"ngsi train judge -o {output.name} --seed {seed} --tables {tables}"
    with atomic_path(output) as temporary:
        temporary.write_bytes(replace(weights, about={**weights.about, "command": command}).to_bytes())


def order_trees(examples: Iterable[Example], seed: int) -> Trees:
    cases, targets = zip(*((own["order"], own["is_series"]) for own in examples), strict=True)
    return boosted(
        cases,
        np.array(targets),
        max_iter=350,
        max_leaf_nodes=20,
        min_samples_leaf=30,
        random_state=seed,
        **SETTINGS,
    )


def partition_trees(examples: Iterable[Example], seed: int) -> Trees:
    cases, targets, weights = [], [], []
    for example in examples:
        cases += partition_inputs(example["table"]["partitions"], example["table"])
        targets += (indices := example["indices"])
        weights += [20 / max(len(indices), 1)] * len(indices)
    return boosted(
        cases,
        np.clip(targets, 0, 1),
        weights=np.array(weights),
        max_iter=450,
        max_leaf_nodes=32,
        min_samples_leaf=60,
        random_state=seed,
        **SETTINGS,
    )


@dataclass(frozen=True)
class Search:
    """The evidence before and after the model path was measured, and what of it is right."""

    stages: Sequence[Case]
    right_families: set[Family]
    right_findings: set[Finding]

    @classmethod
    def of(cls, example: Example, judge: Judge) -> Search:
        measured = [False] * bool(example["before_the_path"]) + [True] * ("partitions" in example["table"])
        stages = [judge.case(judge_examples.ranking_of(example, with_path)) for with_path in measured]
        truth = example["structure"] and parse(example["structure"])
        leader = stages[0].ranking.pick().structure
        # A series that no formula drew is best described by whichever chain leads.
        claims = family(truth or (leader if "row" in ordered_axes(leader) else ChainRule.form))
        families = {own for stage in stages for own in stage.families if family(own.structure) == claims}
        return cls(stages, families, {x for own in families for x in _right_sizes(own, example)})

    @property
    def shows_the_truth(self) -> bool:
        """Whether a fit of the true family gains anything that counts over every simpler one."""
        fits = {own: own.forms[0] for own in self.stages[0].families if own.forms}
        return any(
            all(
                fit.gain_over(other).value > policy.SMALLEST_GAIN
                for other in fits.values()
                if other.complexity < fit.complexity
            )
            for own, fit in fits.items()
            if own in self.right_families
        )

    def outcome(self, judge: Judge) -> tuple[float, bool]:
        """The probability of the pick, and whether it is right."""
        for stage in self.stages:
            first = judge.weighed(stage)[0]
            if not judge.wants_partitions(first, stage.ranking.table):
                break
        return first.probability, first.finding in self.right_findings


def searches_of(examples: Iterable[Example], judge: Judge) -> list[Search]:
    found = [(Search.of(example, judge), example["structure"]) for example in examples]
    return [
        search
        for at, (search, truth) in enumerate(found)
        if at % ONE_HIDDEN_IN == 0
        or not truth
        or family(parse(truth)) in (NOISE, FACTORS, GROUPS)
        # Shared scales show in their own diagnostics, where they gain next to nothing.
        or has_sparse_codes(parse(truth))
        or search.shows_the_truth
    ]


def _right_sizes(own: Family, example: Example) -> list[Finding]:
    size, claims = example["size"], family(own.structure)
    if size is None:
        return [x for x in own.findings if x.trial and x.size == as_fitted(x.trial).size]
    if claims not in (FACTORS, GROUPS):
        return [x for x in own.findings if example["final_sizes"].get(str(x.structure)) == size]
    found = [x for x in own.findings if x.size == size]
    if claims == FACTORS or not found:
        return found
    indices = [
        example["fitted_indices"][str(x.structure)] if x.trial else example["indices"][x.partition]
        for x in found
    ]
    least = max(RIGHT_GROUPS, max(indices) - NEARLY_AS_GOOD)
    return [x for x, index in zip(found, indices, strict=True) if index >= least]


def _rises(name: str) -> bool:
    return name.endswith(RISING) and not name.startswith("rival_")


def _finding_trees(searches: Sequence[Search], seed: int) -> dict[str, Trees]:
    stages = [(stage, search) for search in searches for stage in search.stages]
    families = [(stage, own, search) for stage, search in stages for own in stage.families]
    examples = {
        "family": [(stage.of_family(own), own in search.right_families) for stage, own, search in families],
        "size": [
            (stage.of_size(own, finding), finding in search.right_findings)
            for stage, own, search in families
            if own in search.right_families
            for finding in own.findings
        ],
    }
    settings: dict[str, Any] = {**SETTINGS, **FINDING_SETTINGS, "random_state": seed}
    return {
        head: boosted([case for case, _ in own], np.array([right for _, right in own]), _rises, **settings)
        for head, own in examples.items()
    }


def held_back(heads: dict[str, Trees], searches: Sequence[Search], seed: int) -> tuple[Array, Array]:
    """Each search's outcome under trees that did not see it."""
    probabilities, right = np.zeros(len(searches)), np.zeros(len(searches), bool)
    for fold in range(FOLDS):
        others = [search for at, search in enumerate(searches) if at % FOLDS != fold]
        judge = Judge(Weights(heads | _finding_trees(others, seed)))
        for at in range(fold, len(searches), FOLDS):
            probabilities[at], right[at] = searches[at].outcome(judge)
    return probabilities, right


def calibrated(heads: dict[str, Trees], searches: Sequence[Search], seed: int) -> Weights:
    probabilities, right = held_back(heads, searches, seed)
    line = LogisticRegression(C=100).fit(logit(probabilities.clip(1e-3, 1 - 1e-3))[:, None], right)
    weights = Weights(heads | _finding_trees(searches, seed), (line.coef_.item(), line.intercept_.item()))
    confidences = np.array(list(map(Judge(weights).calibrated, probabilities)))
    order = np.argsort(-confidences)
    precisions = right[order].cumsum() / np.arange(1, len(order) + 1)
    strong = max(confidences[order][precisions >= STRONG_PRECISION].min(initial=1.0), LEAST_STRONG)
    about = {
        "held_back_right": f"{right.mean():.3f}",
        "held_back_strong": f"{np.mean(confidences >= strong):.3f}",
    }
    return replace(weights, strong=float(strong), about=about)
