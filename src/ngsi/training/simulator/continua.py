"""Independent rows without groups, before any column gets its type."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.rules.registry import LOW_RANK
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator


def variates(rng: Rng, shape: Shape) -> Array:
    """Columns of variance 1, each with one mode but of any skew and tails."""
    rows, columns = shape
    draws: list[Callable[[], Array]] = [
        lambda: rng.normal(size=rows),
        lambda: rng.random(rows),
        lambda: rng.gamma(log_uniform(rng, 1, 8), size=rows),
        lambda: rng.lognormal(0, rng.uniform(0.2, 0.8), rows),
        lambda: rng.standard_t(rng.uniform(4, 8), rows),
        lambda: rng.beta(rng.uniform(1, 4), rng.uniform(1, 4), rows),
        # Classes this close leave one mode, as those of men and women do in height.
        lambda: rng.normal(size=rows) + rng.uniform(0.5, 1.8) * (rng.random(rows) < rng.uniform(0.2, 0.5)),
    ]
    kinds = rng.integers(len(draws), size=columns if rng.random() < 0.5 else 1)
    return standardised(np.column_stack([draws[kind]() for kind in np.resize(kinds, columns)]))


def noise(rng: Rng, shape: Shape) -> Planted:
    return Planted(rng.normal(size=shape) if rng.random() < 0.6 else variates(rng, shape), G)


def _rank(rng: Rng, shape: Shape) -> int:
    """One that the columns can identify."""
    most = min((shape[1] - 1) // 2, shape[0] // 10, 6 if rng.random() < 0.85 else 15)
    return whole(rng, 1, most) if rng.random() < 0.5 else int(rng.integers(1, max(most, 1) + 1))


def loadings_of(rng: Rng, rank: int, columns: int) -> Array:
    kind = one_of(rng, {"dense": 5, "simple": 2.5, "size and shape": 2})
    dense = rng.normal(size=(rank, columns))
    if kind == "simple":
        own = np.arange(rank)[:, None] == rng.permutation(columns) % rank
        return own * rng.uniform(0.6, 1.2, columns) + dense * rng.choice([0, 0.15])
    if kind == "size and shape":
        dense[0] = rng.uniform(1, 3) * rng.uniform(0.6, 1.2, columns)
    return dense * np.arange(1, rank + 1)[:, None] ** -rng.choice([0, rng.uniform(0, 0.8)])


def _with_noise(rng: Rng, signal: Array, faintest: float) -> Array:
    """From barely detectable, which depends on the shape, to nearly exact."""
    rows, columns = signal.shape
    least = min(faintest * np.sqrt(1 / (rows * columns)) + 0.03, 1.0)
    ratio = log_uniform(rng, least, 6) if rng.random() < 0.8 else log_uniform(rng, 3, 100)
    levels = np.exp(rng.normal(0, rng.choice([0, 0.2, 0.45]), columns))
    errors = rng.normal(size=signal.shape) if rng.random() < 0.85 else variates(rng, signal.shape)
    return signal * np.sqrt(ratio) / (signal.std(axis=0).mean() + 1e-12) + levels * errors


def factors(rng: Rng, shape: Shape) -> Planted:
    rank = _rank(rng, shape)
    codes = rng.normal(size=(shape[0], rank)) if rng.random() < 0.7 else variates(rng, (shape[0], rank))
    codes = codes + rng.choice([0, rng.uniform(0, 0.8)]) * rng.normal(size=(shape[0], 1))
    values = _with_noise(rng, codes @ loadings_of(rng, rank, shape[1]), 4 * rank)
    if rng.random() < 0.1:
        values /= np.sqrt(rng.chisquare(degrees := rng.uniform(3, 8), (shape[0], 1)) / degrees)
    return Planted(values, LOW_RANK, rank)


def measurements(rng: Rng, shape: Shape) -> Planted:
    """Each column depends on a few earlier ones, with bends, interactions and noise that grows with it."""
    values, bend, fanning = variates(rng, shape), rng.choice([0, rng.uniform(0, 0.6)]), rng.uniform(0, 0.5)
    for column in range(1, shape[1]):
        first, second = values[:, rng.integers(column, size=2)].T.clip(-4, 4)
        mean = (
            first * rng.choice([-1, 1, 1])
            + second * rng.normal(0, 0.5)
            + bend * rng.normal() * first * second
        )
        spread = log_uniform(rng, 0.15, 1.2 if column == 1 else 3) * np.exp(
            fanning * rng.uniform(-0.3, 1) * first
        )
        values[:, column] = standardised(mean + spread * values[:, column])
    return Planted(rng.permutation(values, 1), LOW_RANK)


def repeated_measures(rng: Rng, shape: Shape) -> Planted:
    """Many subjects of a continuum, each with a few rows that are alike."""
    rows, columns = shape
    subjects = max(rows // int(rng.integers(2, 8)), min(rows, 25))
    own = standardised((measurements if rng.random() < 0.6 else factors)(rng, (subjects, columns)).values)
    varying = rng.random(columns) < rng.uniform(0.4, 1)
    varying[0] = True
    within = log_uniform(rng, 0.15, 0.8) * rng.normal(size=shape) * varying
    return Planted(rng.permutation(own[np.arange(rows) % subjects] + within), LOW_RANK)


def experiment(rng: Rng, shape: Shape) -> Planted:
    """Some columns are set to a few levels, and the rest respond."""
    rows, columns = shape
    settings = [rng.integers(whole(rng, 2, 8), size=rows) for _ in range(whole(rng, 1, min(columns - 1, 5)))]
    design = standardised(np.column_stack(settings).astype(float))
    effects = standardised(design @ rng.normal(size=(len(settings), columns - len(settings))))
    responses = rng.uniform(0.5, 1.1) * effects + measurements(rng, effects.shape).values
    return Planted(np.column_stack([design, responses]), LOW_RANK)


def derived_from(rng: Rng, hidden: Array, columns: int) -> Array:
    """Areas, perimeters and ratios: nearly exact, gently bent functions of a few lengths."""
    lengths = np.exp(log_uniform(rng, 0.08, 0.45) * (hidden / hidden.std(axis=0).max()).clip(-5, 5))
    size, logs = lengths.shape[1], np.log(lengths)
    powers = rng.integers(-1, 3, (size, columns)) + 0.3 * rng.normal(size=(size, columns))
    sums = lengths @ rng.exponential(size=(size, columns))
    signal = standardised(np.where(rng.random(columns) < 0.7, np.exp((logs @ powers).clip(-4, 4)), sums))
    return signal + log_uniform(rng, 0.01, 0.2) * rng.exponential(size=columns) * rng.normal(
        size=signal.shape
    )


def geometry(rng: Rng, shape: Shape) -> Planted:
    size = whole(rng, 2, 5)
    hidden = variates(rng, (shape[0], size)) * np.arange(1, size + 1) ** -rng.uniform(0, 1.5)
    return Planted(derived_from(rng, hidden, shape[1]), LOW_RANK)
