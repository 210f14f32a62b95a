"""Training examples for the default guider: components of real fits to simulated tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.grammar.structure import G, Path, Product, Structure, head, is_special
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.guide.guider import place_of
from ngsi.matrix.guide.statistics import statistics_of
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.rules.moves import open_leaves
from ngsi.matrix.rules.registry import (
    LOW_RANK,
    PRODUCTIONS,
    group_rules,
    has_factors,
    ordered_axes,
    root_rule,
)
from ngsi.matrix.select.discovery import search
from ngsi.matrix.select.folds import Folds
from ngsi.training.simulator.formulas import drawn, in_other_types, planted_structure
from ngsi.training.simulator.planted import Planted
from ngsi.training.streams import Example

Rng = np.random.Generator
Labelled = tuple[Cells, Structure]

TYPED = 0.24
WRONG_GROUPS = 0.1
"""Many clusters or features follow factors closely enough to stay in the search, and must not grow there."""


def from_formula(rng: Rng) -> Labelled:
    truth = planted_structure(rng)
    if rng.random() > TYPED:
        return Cells.of(drawn(truth, rng).values), truth
    truth = LOW_RANK if rng.random() < 0.25 else truth
    return _cells(prepare(in_other_types(truth, rng))), truth


def formula_example(draw: Callable[[Rng], Labelled], rng: Rng) -> Example:
    return _example(*draw(rng), rng)


def planted_example(draw: Callable[[Rng], Planted], rng: Rng) -> Example:
    table = draw(rng)
    assert table.structure is not None
    return _example(_cells(prepare(table.values)), table.structure, rng)


def root_example(draw: Callable[[Rng], Planted], rng: Rng) -> Example:
    """The first move matters most, and its examples need no fit."""
    table = draw(rng)
    assert table.structure is not None
    return _example(_cells(prepare(table.values)), table.structure, rng, most_stages=1)


def judged_example(draw: Callable[[Rng], Planted], rng: Rng) -> Example:
    """Labelled with the Judge's pick from an exhaustive search, which a guided one should reach."""
    prepared = prepare(draw(rng).values)
    found = search(GroupFinder(prepared), order="none", guider=None, depth=2, beam=1, n_jobs=1)
    return _example(_cells(prepared), found.picked, rng)


def _cells(prepared: Prepared) -> Cells:
    return Cells.of(prepared.values, prepared.steps, prepared.observation)


def _example(block: Cells, truth: Structure, rng: Rng, most_stages: int | None = None) -> Example:
    """The statistics of each component that is met on the way to the truth, and the forms it should take."""
    seed, found = int(rng.integers(2**31)), []
    with suppress(*NUMERICAL_FAILURES):
        # The search shows the guider a training fold, and plain Algorithm 1 shows it everything.
        engine = Engine(Folds.of(block, seed).fold(0).training if rng.random() < 0.8 else block, seed)
        for structure in islice(_stages(truth, rng), most_stages):
            for path, component in engine.fit(structure).components(structure).items():
                place, turned = place_of(structure, path)
                right = [str(form.T if turned else form) for form in _targets(truth, structure, path)]
                statistics = statistics_of(component.T if turned else component, place)
                found.append((statistics.round(5).tolist(), right))
    return {"components": found}


def _first_moves(truth: Structure) -> list[Structure]:
    """The root productions that lead to the truth or to a structure equivalent to it."""
    found = [head(truth)]
    if isinstance(truth, Product) and has_factors(truth):
        for special, nested, index in ((truth.left, truth.right, 1), (truth.right, truth.left, 0)):
            mirror = head(nested)
            if is_special(special) and isinstance(mirror, Product) and mirror.children[index] == special.T:
                found.append(mirror)
    return found


def _stages(truth: Structure, rng: np.random.Generator) -> Iterator[Structure]:
    """``G``, the structures on one path to the truth, and sometimes a plausible wrong turn."""
    yield G
    if truth == G or root_rule(truth):
        return
    first = _first_moves(truth)
    yield first[rng.integers(len(first))]
    if has_factors(truth):
        if first[0] != Product(G, G) and rng.random() < 0.6:
            yield Product(G, G)
        for rule in group_rules():
            if (
                not (rule.needs_order or rule.stands_alone or rule.form in first)
                and rng.random() < WRONG_GROUPS
            ):
                yield rule.form
        for form in PRODUCTIONS:
            if not has_factors(form) and ordered_axes(form) & ordered_axes(truth) and rng.random() < 0.5:
                yield form
    structure = first[0]
    while structure != truth and structure.depth < 2:
        pending = [path for path in open_leaves(structure) if truth.at(path) != G]
        path = pending[rng.integers(len(pending))]
        structure = structure.replace(path, head(truth.at(path)))
        yield structure


def _targets(truth: Structure, structure: Structure, path: Path) -> list[Structure]:
    if not path:
        return _first_moves(truth)
    # The steps of a chain of factors are themselves of low rank.
    return [head(truth if has_factors(truth) and not has_factors(structure) else truth.at(path))]
