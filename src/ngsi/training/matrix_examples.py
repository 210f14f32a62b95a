"""Training examples for the default guider: components of real fits to planted structures."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import numpy as np

from ngsi.matrix.arrays import Array
from ngsi.matrix.block import Block
from ngsi.matrix.engine import Engine
from ngsi.matrix.folds import Folds
from ngsi.matrix.guider import TRANSPOSED, place_of
from ngsi.matrix.productions import CLASSES, RULES, chain_axes, is_redundant, open_leaves
from ngsi.matrix.simulation import Simulator
from ngsi.matrix.statistics import describe
from ngsi.matrix.structure import C, G, Leaf, Path, Product, Scaled, Structure, is_special
from ngsi.matrix.tasks import NUMERICAL_FAILURES, one_thread

MOST_CELLS = 90_000


def examples(seed: int, index: int) -> list[tuple[Array, Array]]:
    """Statistics and target probabilities for each component met while fitting one planted matrix."""
    rng = np.random.default_rng([seed, index, 0x6775])
    truth = _structure(rng)
    with one_thread(), np.errstate(all="ignore"):
        values = _matrix(truth, rng)
        # The search shows the guider a training fold, and plain Algorithm 1 shows it everything.
        block = Block.of(values)
        engine = Engine(Folds.of(block, index).fold(0).training if rng.random() < 0.8 else block, index)
        found = []
        try:
            for structure in _stages(truth, rng):
                for path, component in engine.fit(structure).components(structure).items():
                    place, turned = place_of(structure, path)
                    target = _target(truth, structure, path)
                    statistics = describe(component.T if turned else component, place)
                    found.append((statistics, target[TRANSPOSED] if turned else target))
        except NUMERICAL_FAILURES:
            pass
    return found


@cache
def _productions_inside(factor: bool) -> tuple[tuple[Structure, ...], Array]:
    weights = np.array([0.6, 2, 0, 1.5, 0, 1.5, 0, 1.5] if factor else [4, 0.7, 0.7, 0.5, 0.5, 0.3, 0.3, 0.7])
    return RULES, weights / weights.sum()


def _structure(rng: np.random.Generator) -> Structure:
    """A structure of up to three productions, in which every production can be detected."""
    if rng.random() < 0.06:
        return G
    depth = rng.choice([1, 2, 3], p=[0.38, 0.42, 0.2])
    first = np.array([1, 1, 1, 0.8, 0.8, 1, 1, 0.8] if depth == 1 else [4.5, 1, 1, 0.4, 0.4, 1, 1, 0.2])
    structure = RULES[rng.choice(len(RULES), p=first / first.sum())]
    for _ in range(30):
        if structure.depth == depth:
            break
        leaves = open_leaves(structure)
        path = leaves[rng.integers(len(leaves))]
        place, turned = place_of(structure, path)
        if place == "inner":
            continue
        rules, weights = _productions_inside(place in ("factor", "beside groups"))
        rule = rules[rng.choice(len(rules), p=weights)]
        grown = structure.replace(path, rule.T if turned else rule)
        if not is_redundant(grown) and "latent" not in chain_axes(grown):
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
        node = truth.at(path)
        least = 2 if any(is_special(child) and "M" in str(child) for child in node.children) else 1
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


def _head(node: Structure) -> Structure:
    """The first production on the way to a node. A factor that is ``M`` looks like ``MG+G`` to a ``G``."""
    if isinstance(node, Scaled):
        return Scaled(G)
    if isinstance(node, Product):
        return Product(*(side if is_special(side) else G for side in node.children))
    assert isinstance(node, Leaf)
    return G if node == G else Product(G, node) if node.symbol.endswith("'") else Product(node, G)


def _first_moves(truth: Structure) -> list[Structure]:
    """The root productions that lead to the truth or to a structure equivalent to it."""
    found = [_head(truth)]
    if isinstance(truth, Product) and not chain_axes(found[0]):
        for special, nested, index in ((truth.left, truth.right, 1), (truth.right, truth.left, 0)):
            mirror = _head(nested)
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
    if isinstance(truth, Product) and not chain_axes(first[0]):
        if first[0] != Product(G, G) and rng.random() < 0.6:
            yield Product(G, G)
        if "rows" in chain_axes(truth) and rng.random() < 0.5:
            yield Product(C, G)
        if "columns" in chain_axes(truth) and rng.random() < 0.5:
            yield Product(G, C.T)
    structure = first[0]
    while structure != truth and structure.depth < 2:
        pending = [path for path in open_leaves(structure) if truth.at(path) != G]
        path = pending[rng.integers(len(pending))]
        structure = structure.replace(path, _head(truth.at(path)))
        yield structure


def _target(truth: Structure, structure: Structure, path: Path) -> Array:
    target = np.zeros(len(CLASSES))
    if not path:
        rules = _first_moves(truth)
    elif chain_axes(_head(structure)) and not chain_axes(_head(truth)):
        # The steps of a chain of factors are themselves of low rank.
        rules = [_head(truth)]
    else:
        rules = [_head(truth.at(path))]
    for rule in rules:
        target[CLASSES.index(rule)] += 1 / len(rules)
    return target
