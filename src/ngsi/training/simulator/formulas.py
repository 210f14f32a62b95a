"""Tables that a formula of the grammar draws, with random shapes, sizes and noise."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.columns.simulation import as_types
from ngsi.matrix.grammar.structure import G, Path, Product, Scaled, Structure, is_special
from ngsi.matrix.guide.guider import place_of
from ngsi.matrix.rules.base import GroupRule
from ngsi.matrix.rules.grouping import ROW_CLUSTERS
from ngsi.matrix.rules.moves import is_redundant, open_leaves
from ngsi.matrix.rules.names import main_size
from ngsi.matrix.rules.registry import (
    LOW_RANK,
    RULES,
    by_column,
    has_factors,
    has_sparse_codes,
    nesting_forms,
    ordered_axes,
    parse,
    rule_at,
)
from ngsi.matrix.rules.simulation import Simulator
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, telling_rank, whole

MOST_CELLS, MOST_SMALL_CELLS = 60_000, 7000
_COMMONEST = {"G": 1, "GG+G": 3, "MG+G": 3, "BG+G": 2}
_TYPES = {"binary": 6, "ordinal": 6, "count": 6, "positive": 1, "continuous": 1}


def _production(rng: np.random.Generator, low_rank: float, codeless: float, columns: float) -> Structure:
    """A production, with these weights on kinds of them, against 1 for groups of rows."""
    forms = nesting_forms()
    weights = np.array(
        [
            low_rank
            if form == LOW_RANK
            else (0.5 if ordered_axes(form) else 1)
            if has_factors(form)
            else codeless
            for form in forms
        ]
    )
    weights = weights * [columns if by_column(form) else 1 for form in forms]
    return forms[rng.choice(len(forms), p=weights / weights.sum())]


def planted_structure(rng: np.random.Generator) -> Structure:
    """A structure of up to three productions, in which every production can be detected.

    A rule that stands alone is never drawn here. It has a generator of its own.
    """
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


def named_structure(rng: np.random.Generator) -> Structure:
    """One that has a common name, and now and then its transpose."""
    rules = [rule for rule in RULES.values() if not rule.stands_alone]
    names = [forms.split() for rule in rules for *_, forms in rule.common_names]
    structure = parse(str(rng.choice(names[rng.integers(len(names))])))
    return structure.T if rng.random() < 0.15 else structure


def drawn(truth: Structure, rng: np.random.Generator, small: bool = False) -> Planted:
    """A draw with random shape, sizes and noise, and often some of the untidiness of real tables."""
    if small:
        rows = round(log_uniform(rng, 80, 600))
        columns = round(log_uniform(rng, 6, MOST_SMALL_CELLS / rows))
    elif rng.random() < 0.45:
        rows, columns = (round(log_uniform(rng, 80, 300)) for _ in range(2))
    else:
        long = round(log_uniform(rng, 30, 2000))
        short = round(log_uniform(rng, 4, min(long, MOST_CELLS / long)))
        rows, columns = (long, short) if rng.random() < 0.6 else (short, long)
    top = min(6 if small else 35, max(2, min(rows, columns) * 0.5), max(rows, columns) / 8)
    size = round(rng.uniform(2, max(2, min(top, 14))) if rng.random() < 0.6 else log_uniform(rng, 1, top))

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
        inner_noise=log_uniform(rng, 0.01, 1.0),
        concentration=None if rng.random() < 0.7 else 3.0,
    )
    noise = log_uniform(rng, 0.3, 3) if small or rng.random() < 0.6 else log_uniform(rng, 0.005, 10)
    values = simulator.draw(truth, (rows, columns), 0.0)
    if isinstance(truth, Product):
        values = _reweighted(truth, simulator, rng) if rng.random() < 0.3 else values
        levels = np.exp(rng.normal(0, 0.4, columns)) if rng.random() < 0.2 else 1.0
        values = values + np.sqrt(noise) * levels * rng.standard_normal(values.shape)
    if rng.random() < 0.08 and min(rows, columns) > 10:
        values = np.where(rng.random(values.shape) < rng.uniform(0, 0.4), np.nan, values)
    return _with_answer(values, truth, simulator)


def in_other_types(truth: Structure, rng: np.random.Generator) -> Array:
    """A small draw whose columns are of one type that is not Gaussian, or of several."""
    latent = drawn(truth, rng, small=True).values
    kinds = [one_of(rng, _TYPES) for _ in latent.T]
    kinds = kinds if rng.random() < 0.25 else [kinds[0]] * len(kinds)
    if kinds[0] == "continuous":
        return np.maximum(latent, rng.normal(-0.3, 0.4))
    return np.where(np.isnan(latent), np.nan, as_types(np.nan_to_num(latent), kinds, rng))


def plainly_drawn(rng: np.random.Generator) -> Planted:
    """A named structure with no untidiness, in a table large enough for each of its claims to show."""
    truth = named_structure(rng) if rng.random() < 0.7 else parse(one_of(rng, _COMMONEST))
    is_wide = truth.depth > 1 or by_column(truth) or rng.random() < 0.3
    rows, columns = (
        (whole(rng, 100, 260), whole(rng, 60, 220)) if is_wide else (whole(rng, 50, 600), whole(rng, 5, 40))
    )
    size = int(rng.integers(3, 13)) if is_wide else whole(rng, 1 + (truth != LOW_RANK), min(columns // 2, 7))
    noise = log_uniform(rng, 0.4, 5) if rng.random() < 0.7 else log_uniform(rng, 0.05, 12)
    return cleanly_drawn(truth, rng, (rows, columns), size, noise)


def cleanly_drawn(
    truth: Structure,
    rng: np.random.Generator,
    shape: Shape,
    size: int,
    noise: float,
    least_inner: float = 0.05,
) -> Planted:
    def size_at(path: Path) -> int:
        return 1 if path and isinstance(truth.at(path[:-1]), Scaled) else size

    persistence = float(rng.choice([rng.uniform(0.8, 0.97), 1.0], p=[0.8, 0.2]))
    simulator = Simulator(
        rng, size_at, persistence, rng.uniform(0.15, 0.4), log_uniform(rng, least_inner, 1.0)
    )
    return _with_answer(simulator.draw(truth, shape, noise), truth, simulator)


def _with_answer(values: Array, truth: Structure, simulator: Simulator) -> Planted:
    values = values - np.nanmean(values, axis=0)
    parts = simulator.planted(truth)
    sizes = {name: len(np.unique(own)) if own.ndim == 1 else own.shape[1] for name, own in parts.items()}
    rank = sizes.get("row_factors", 0) * has_factors(truth)
    if has_sparse_codes(truth):
        rank = telling_rank(parts["signal"], values - parts["signal"], rank)
    main = main_size(truth, sizes | {"rank": rank})
    return Planted(values / (np.nanstd(values) + 1e-12), truth, main, parts.get(ROW_CLUSTERS))


def _reweighted(truth: Product, simulator: Simulator, rng: np.random.Generator) -> Array:
    """The signal with a falling spectrum, which real tables have and plain draws lack."""
    if any(is_special(side) for side in truth.children):
        return simulator.parts[()]
    left, right = simulator.parts[(0,)], simulator.parts[(1,)]
    signal = (left * np.arange(1, len(right) + 1) ** -rng.uniform(0.3, 1.2)) @ right
    return signal / signal.std()
