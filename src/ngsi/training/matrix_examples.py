"""Training examples for the default guider: components of real fits to simulated tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array
from ngsi.matrix.algebra.stacks import one_thread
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
    has_factors,
    ordered_axes,
    root_rule,
)
from ngsi.matrix.select.discovery import search
from ngsi.matrix.select.folds import Folds
from ngsi.training.simulator.formulas import drawn, in_other_types, planted_structure
from ngsi.training.simulator.planted import one_of
from ngsi.training.simulator.tables import independent_rows

Example = tuple[Array, Array]
"""A component's statistics, and the probabilities to give."""
Labelled = tuple[Cells, Structure]

KINDS = {"plain": 48, "typed": 15, "recorded": 37}
"""A formula's Gaussian cells, the same as other types, or a table as people record them."""


def classes() -> list[Structure]:
    """The network's outputs. ``G`` means stop."""
    return [*PRODUCTIONS, G]


def planted(rng: np.random.Generator) -> Labelled:
    truth, kind = planted_structure(rng), one_of(rng, KINDS)
    if kind == "plain":
        return Cells.of(drawn(truth, rng).values), truth
    if kind == "typed":
        truth = LOW_RANK if rng.random() < 0.25 else truth
        return _cells(prepare(in_other_types(truth, rng))), truth
    table = independent_rows(rng)
    assert table.structure is not None
    return _cells(prepare(table.values)), table.structure


def judged(rng: np.random.Generator) -> Labelled:
    """The Judge's pick from an exhaustive search, which is what a guided one should reach."""
    prepared = prepare(independent_rows(rng).values)
    found = search(GroupFinder(prepared), order="none", guider=None, depth=2, beam=1, n_jobs=1)
    return _cells(prepared), found.picked


def _cells(prepared: Prepared) -> Cells:
    return Cells.of(prepared.values, prepared.steps, prepared.observation)


def examples(draw: Callable[[np.random.Generator], Labelled], seed: list[int]) -> list[Example]:
    """One for each component that is met on the way to a table's structure."""
    rng, found = np.random.default_rng(seed), []
    with one_thread(), np.errstate(all="ignore"), suppress(*NUMERICAL_FAILURES, InputError):
        block, truth = draw(rng)
        # The search shows the guider a training fold, and plain Algorithm 1 shows it everything.
        engine = Engine(Folds.of(block, seed[-1]).fold(0).training if rng.random() < 0.8 else block, seed[-1])
        for structure in _stages(truth, rng):
            for path, component in engine.fit(structure).components(structure).items():
                place, turned = place_of(structure, path)
                right = [form.T if turned else form for form in _targets(truth, structure, path)]
                statistics = statistics_of(component.T if turned else component, place)
                found.append((statistics, np.array([right.count(form) for form in classes()]) / len(right)))
    return found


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
