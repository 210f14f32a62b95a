"""A simulated table with its answer, and the random choices that every generator makes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Structure

Option = TypeVar("Option")


@dataclass(frozen=True)
class Planted:
    values: Array
    structure: Structure | None
    """None for a series that no one formula describes."""
    size: int | None = None
    """The main size. None where there is no true one, as a curve has no rank."""
    labels: Array | None = None
    """Each row's cluster."""
    blocks: Array | None = None
    """What the rows are stored by, if the table names it in a column that is not modelled."""
    has_names: bool = False
    has_dates: bool = False
    """What the rows are labelled with, if anything."""


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def whole(rng: np.random.Generator, low: float, high: float) -> int:
    """A whole number, the small ones more often."""
    return int(log_uniform(rng, low, max(low, high) + 1))


def one_of(rng: np.random.Generator, weights: Mapping[Option, float]) -> Option:
    chances = np.array(list(weights.values()), float)
    return list(weights)[rng.choice(len(chances), p=chances / chances.sum())]


def standardised(values: Array) -> Array:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
