"""What recording does to a table: types, skew, floors, rounding, idle and redundant columns, strays, gaps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import G
from ngsi.training.simulator.continua import variates
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator
Margin = Callable[[Rng, Array], Array]
"""From a column of standard scores to what is written down."""


def _plain(rng: Rng, scores: Array) -> Array:
    return scores + rng.uniform(0, 10)


def _skewed(rng: Rng, scores: Array) -> Array:
    return np.exp(log_uniform(rng, 0.15, 1.3) * scores.clip(-5, 5))


def _over_decades(rng: Rng, scores: Array) -> Array:
    return np.exp(rng.uniform(1.5, 3.5) * scores.clip(-5, 5))


def _rounded(rng: Rng, scores: Array) -> Array:
    return np.round(scores / log_uniform(rng, 0.1, 1) + rng.uniform(10, 100))


def _floored(rng: Rng, scores: Array) -> Array:
    above = np.maximum(scores + rng.normal(0.4, 0.6), 0)
    return above ** rng.choice([1, 1, 2])


def _capped(rng: Rng, scores: Array) -> Array:
    return np.minimum(scores, rng.uniform(0.6, 2))


def _percentage(rng: Rng, scores: Array) -> Array:
    return 100 / (1 + np.exp(-rng.uniform(0.5, 1.4) * scores.clip(-5, 5) - rng.normal(0, 1.2)))


def _binary(rng: Rng, scores: Array) -> Array:
    return 1.0 * (scores > rng.normal(0, 0.6))


def _ordinal(rng: Rng, scores: Array) -> Array:
    cuts = np.linspace(-1.3, 1.3, rng.integers(2, 7)) + rng.normal(0, 0.5)
    return 1.0 + np.searchsorted(cuts, scores)


def _count(rng: Rng, scores: Array) -> Array:
    return 1.0 * rng.poisson(np.exp(rng.uniform(0.5, 1) * scores.clip(-4, 4) + rng.uniform(0, 3)))


_ANY: dict[Margin, float] = {
    _plain: 5,
    _skewed: 4,
    _rounded: 3,
    _floored: 1,
    _capped: 0.3,
    _percentage: 1,
    _binary: 2,
    _ordinal: 1.5,
    _count: 1.5,
}
_ALIKE: dict[Margin, float] = {
    _skewed: 4,
    _over_decades: 1,
    _rounded: 3,
    _floored: 1,
    _percentage: 1,
    _count: 1,
}
_ITEMS: dict[Margin, float] = {_binary: 1, _ordinal: 1}


def _typed(rng: Rng, values: Array) -> Array:
    rows, columns = values.shape
    style = one_of(rng, {"alike": 3.5, "mixed": 4, "items": 1.5 * (columns > 5), "reads": 3 * (columns > 19)})
    scores = standardised(values)
    if style == "reads":
        depths, levels = (
            rng.normal(0, rng.uniform(0.2, 0.8), (rows, 1)),
            rng.normal(rng.uniform(-1, 2), 1, columns),
        )
        return 1.0 * rng.poisson(np.exp(rng.uniform(0.5, 1.1) * scores.clip(-4, 4) + depths + levels))
    shared = one_of(rng, _ITEMS if style == "items" else _ALIKE)
    margins = [one_of(rng, _ANY) if style == "mixed" else shared for _ in range(columns)]
    # An experiment's settings stay on their levels.
    return np.column_stack(
        [
            own - own.min() if len(np.unique(own)) < min(9, rows / 3) else margin(rng, own)
            for margin, own in zip(margins, scores.T, strict=True)
        ]
    )


def recorded(rng: Rng, planted: Planted) -> Planted:
    """About two tables in five stay as they are."""
    values, size = planted.values, planted.size
    rows, columns = values.shape
    if rng.random() < 0.4:
        return planted
    if rng.random() < 0.25:
        idle = variates(rng, (rows, whole(rng, 1, columns // 2)))
        values = np.column_stack([values, idle * np.median(values.std(axis=0))])
    if rng.random() < 0.15 and planted.structure != G:
        sources = standardised(values[:, rng.integers(columns, size=whole(rng, 1, 3))])
        values = np.column_stack(
            [values, sources + log_uniform(rng, 0.02, 0.3) * rng.normal(size=sources.shape)]
        )
        size = size if planted.labels is not None else None
    if rng.random() < 0.25 and planted.structure != G:
        strays = np.less(rng.random(rows), log_uniform(rng, 0.005, 0.04))
        shifts: Array = rng.normal(size=values.shape) + rng.uniform(0, 1) * rng.normal(size=values.shape[1])
        # A slip of the pen spoils only a cell or two of its row.
        shifts *= np.asarray(rng.random(values.shape)) < rng.choice([1, 0.3])
        values = values + strays[:, None] * shifts * values.std(axis=0) * rng.uniform(1, 3)
    if rng.random() < 0.8:
        values = _typed(rng, values)
    if rng.random() < 0.6:
        # Whole numbers keep their unit.
        is_whole = np.equal(values, values.round()).all(axis=0)
        values = values * np.where(is_whole, 1, np.exp(rng.normal(0, 2, values.shape[1])))
    if rng.random() < 0.12:
        chances = log_uniform(rng, 0.01, 0.2) * np.minimum(rng.exponential(size=values.shape[1:]), 2.5)
        values = np.where(rng.random(values.shape) < chances, np.nan, values)
    return replace(planted, values=values, size=size)
