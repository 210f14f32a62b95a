"""Training examples for the default guider: components of real fits to planted structures."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.grammar.structure import G, Path, Product, Structure, head, is_special
from ngsi.matrix.guide.guider import place_of
from ngsi.matrix.guide.statistics import statistics_of
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.rules.moves import is_redundant, moves, open_leaves
from ngsi.matrix.rules.registry import (
    LOW_RANK,
    PRODUCTIONS,
    has_factors,
    ordered_axes,
)
from ngsi.matrix.select.folds import Fold, Folds
from ngsi.training.matrix_tables import shaped_cells, typed_cells
from ngsi.training.simulator.formulas import drawn, planted_structure

SHAPED, TYPED = 0.08, 0.22
"""The shares of tables that no structure draws, and of those with a likelihood. Both are slow to fit."""


def classes() -> list[Structure]:
    """The network's outputs. ``G`` means stop."""
    return [*PRODUCTIONS, G]


def examples(seed: int, index: int) -> list[tuple[Array, Array]]:
    """Statistics and target probabilities for each component met while fitting one planted matrix."""
    rng = np.random.default_rng([seed, index, 0x6775])
    truth, kind, found = planted_structure(rng), rng.random(), []
    with one_thread(), np.errstate(all="ignore"):
        try:
            if kind < SHAPED:
                block = shaped_cells(rng)
            elif kind < SHAPED + TYPED:
                truth = LOW_RANK if rng.random() < 0.25 else truth
                block = typed_cells(truth, rng)
            else:
                block = Cells.of(drawn(truth, rng).values)
            # The search shows the guider a training fold, and plain Algorithm 1 shows it everything.
            fold = Folds.of(block, index).fold(0)
            engine = Engine(fold.training if kind < SHAPED or rng.random() < 0.8 else block, index)
            if kind < SHAPED:
                truth = _best_of_all(engine, fold)
            for structure in _stages(truth, rng):
                for path, component in engine.fit(structure).components(structure).items():
                    if path not in open_leaves(structure):
                        continue
                    place, turned = place_of(structure, path)
                    right = [form.T if turned else form for form in _targets(truth, structure, path)]
                    statistics = statistics_of(component.T if turned else component, place)
                    found.append(
                        (statistics, np.array([right.count(form) for form in classes()]) / len(right))
                    )
        except (*NUMERICAL_FAILURES, InputError):
            pass
    return found


def _best_of_all(engine: Engine, fold: Fold) -> Structure:
    """Exhaustive search on one fold, two levels deep, from the best structure and from ``GG+G``.

    These tables have no order and few columns, so only the rows' side grows.
    """
    assert fold.new_rows is not None
    best: Structure = G
    scores = {best: engine.fit(G).score_rows(fold.new_rows)}
    for level in range(2):
        parent = best
        for move in (move for own in ((parent, LOW_RANK) if level else (G,)) for move in moves(own)):
            grown = move.result
            if (
                grown in scores
                or grown.depth != level + 1
                or move.path[:1] == (1,)
                or is_redundant(grown)
                or ordered_axes(grown)
            ):
                continue
            model = engine.fit(grown)
            scores[grown] = model.score_rows(fold.new_rows)
            lead = scores[grown] - scores[parent]
            clear = lead.mean() > 2 * lead.std() / np.sqrt(len(lead)) and not model.degeneracy()
            best = grown if clear and scores[grown].mean() > scores[best].mean() else best
    return best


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
    if truth == G:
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
