"""A simulated table with its answer, and the random choices that every generator makes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Structure

Option = TypeVar("Option")

LEAST_VISIBLE, LEAST_SHARE = 2.0, 0.02
"""In times the strength at which a direction leaves the noise's spectrum, and as a share of the signal."""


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


def telling_rank(signal: Array, noise: Array, planted: int) -> int:
    """How many of the planted directions stand above the noise, or at least hold a share of the signal.

    Heavy tails can make one source a thousand times as strong as another, which is then no part of an answer.
    """
    squares = np.linalg.svd(signal - signal.mean(axis=0), compute_uv=False)[:planted] ** 2
    detectable = LEAST_VISIBLE * np.sqrt(signal.size) * np.nanvar(noise, axis=0).mean()
    return int((squares > min(detectable, LEAST_SHARE * squares.sum())).sum())


def standardised(values: Array) -> Array:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
