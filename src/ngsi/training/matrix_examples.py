"""Training examples for the default guider: components of real fits to planted structures."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.fit.engine import Engine
from ngsi.matrix.grammar.structure import G, Path, Product, Scaled, Structure, head, is_special
from ngsi.matrix.guide.guider import place_of
from ngsi.matrix.guide.statistics import statistics_of
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.rules.base import GroupRule
from ngsi.matrix.rules.moves import is_redundant, open_leaves
from ngsi.matrix.rules.registry import (
    LOW_RANK,
    PRODUCTIONS,
    by_column,
    has_factors,
    ordered_axes,
    rule_at,
)
from ngsi.matrix.rules.simulation import Simulator
from ngsi.matrix.select.folds import Folds

MOST_CELLS = 90_000


def classes() -> list[Structure]:
    """The network's outputs. ``G`` means stop."""
    return [*PRODUCTIONS, G]


def examples(seed: int, index: int) -> list[tuple[Array, Array]]:
    """Statistics and target probabilities for each component met while fitting one planted matrix."""
    rng = np.random.default_rng([seed, index, 0x6775])
    truth = _structure(rng)
    with one_thread(), np.errstate(all="ignore"):
        values = _matrix(truth, rng)
        # The search shows the guider a training fold, and plain Algorithm 1 shows it everything.
        block = Cells.of(values)
        engine = Engine(Folds.of(block, index).fold(0).training if rng.random() < 0.8 else block, index)
        found = []
        try:
            for structure in _stages(truth, rng):
                for path, component in engine.fit(structure).components(structure).items():
                    place, turned = place_of(structure, path)
                    right = [form.T if turned else form for form in _targets(truth, structure, path)]
                    statistics = statistics_of(component.T if turned else component, place)
                    found.append(
                        (statistics, np.array([right.count(form) for form in classes()]) / len(right))
                    )
        except NUMERICAL_FAILURES:
            pass
    return found


def _production(rng: np.random.Generator, low_rank: float, codeless: float, columns: float) -> Structure:
    """A production, with these weights on kinds of them, against 1 for groups of rows."""
    forms = list(PRODUCTIONS)
    weights = np.array(
        [low_rank if form == LOW_RANK else 1 if has_factors(form) else codeless for form in forms]
    )
    weights = weights * [columns if by_column(form) else 1 for form in forms]
    return forms[rng.choice(len(forms), p=weights / weights.sum())]


def _structure(rng: np.random.Generator) -> Structure:
    """A structure of up to three productions, in which every production can be detected."""
    if rng.random() < 0.06:
        return G
    depth = rng.choice([1, 2, 3], p=[0.38, 0.42, 0.2])
    structure = _production(rng, 1, 0.8, 1) if depth == 1 else _production(rng, 4.5, 0.35, 1)
    for _ in range(30):
        if structure.depth == depth:
            break
        leaves = open_leaves(structure)
        path = leaves[rng.integers(len(leaves))]
        place, turned = place_of(structure, path)
        if place == "inner":
            continue
        rule = (
            _production(rng, 0.35, 0.9, 0)
            if place in ("factor", "beside groups")
            else _production(rng, 8, 1.1, 1)
        )
        grown = structure.replace(path, rule.T if turned else rule)
        if not is_redundant(grown) and "hidden" not in ordered_axes(grown):
            structure = grown
    return structure


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _matrix(truth: Structure, rng: np.random.Generator) -> Array:
    """A draw with random shape, sizes and noise, and often some of the untidiness of real tables."""
    if rng.random() < 0.45:
        rows, columns = (round(_log_uniform(rng, 80, 300)) for _ in range(2))
    else:
        long = round(_log_uniform(rng, 30, 2000))
        short = round(_log_uniform(rng, 4, min(long, MOST_CELLS / long)))
        rows, columns = (long, short) if rng.random() < 0.6 else (short, long)
    top = min(35, max(2, min(rows, columns) * 0.5), max(rows, columns) / 8)
    size = round(rng.uniform(2, max(2, min(top, 14))) if rng.random() < 0.6 else _log_uniform(rng, 1, top))

    def size_at(path: Path) -> int:
        rule = rule_at(truth.at(path))
        least = rule.least_size if isinstance(rule, GroupRule) else 1
        if path and isinstance(truth.at(path[:-1]), Scaled):
            return int(rng.integers(least, 3))
        return max(least, size if not path or rng.random() < 0.5 else round(size * rng.uniform(0.4, 1.3)))

    simulator = Simulator(
        rng,
        size_at,
        persistence=float(rng.choice([rng.uniform(0.6, 0.99), 0.9, 1.0])),
        density=float(rng.choice([0.2, rng.uniform(0.1, 0.5)])),
        inner_noise=_log_uniform(rng, 0.01, 1.0),
        concentration=None if rng.random() < 0.7 else 3.0,
    )
    noise = _log_uniform(rng, 0.3, 3) if rng.random() < 0.6 else _log_uniform(rng, 0.005, 10)
    values = simulator.draw(truth, (rows, columns), 0.0)
    if isinstance(truth, Product):
        values = _reweighted(truth, simulator, rng) if rng.random() < 0.3 else values
        levels = np.exp(rng.normal(0, 0.4, columns)) if rng.random() < 0.2 else 1.0
        values = values + np.sqrt(noise) * levels * rng.standard_normal(values.shape)
    if isinstance(truth, Product) and rng.random() < 0.08:
        values = np.clip(np.round(values / values.std() * rng.uniform(0.8, 2)), -3, 3)
    if rng.random() < 0.08 and min(rows, columns) > 10:
        values = np.where(rng.random(values.shape) < rng.uniform(0, 0.4), np.nan, values)
    values = values - np.nanmean(values, axis=0)
    return values / (np.nanstd(values) + 1e-12)


def _reweighted(truth: Product, simulator: Simulator, rng: np.random.Generator) -> Array:
    """The signal with a falling spectrum, which real tables have and plain draws lack."""
    if any(is_special(side) for side in truth.children):
        return simulator.parts[()]
    left, right = simulator.parts[(0,)], simulator.parts[(1,)]
    signal = (left * np.arange(1, len(right) + 1) ** -rng.uniform(0.3, 1.2)) @ right
    return signal / signal.std()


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
