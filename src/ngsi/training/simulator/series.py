"""Rows that follow each other in time, as those of economies, markets and sensors do."""

from __future__ import annotations

import numpy as np
from scipy.signal import lfilter

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.training.simulator.continua import variates
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator


def _autoregression(steps: Array, persistence: float) -> Array:
    return np.asarray(lfilter([1.0], [1.0, -persistence], steps, axis=0))


def _signals(rng: Rng, shape: Shape) -> Array:
    rows, size = shape
    steps, times = rng.normal(size=shape), np.arange(rows)[:, None]
    if rng.random() < 0.25:
        steps *= np.exp(0.5 * standardised(_autoregression(rng.normal(size=(rows, 1)), 0.95)))
    kind = one_of(rng, {"stationary": 4, "walk": 2, "growth": 3, "smooth": 1, "cycle": 1, "season": 2.5})
    if kind == "stationary":
        return _autoregression(steps, 1 - log_uniform(rng, 0.02, 0.5))
    if kind == "walk":
        return steps.cumsum(axis=0)
    if kind == "growth":
        slopes = rng.normal(1, 0.7, size) * log_uniform(rng, 0.1, 2)
        return (_autoregression(steps, rng.uniform(0, 0.6)) + slopes).cumsum(axis=0)
    if kind == "smooth":
        return _autoregression(_autoregression(steps, rng.uniform(0.6, 0.95)), rng.uniform(0.8, 1))
    period = log_uniform(rng, 6, max(rows / 3, 7)) if kind == "cycle" else rng.choice([4, 7, 12, 12, 24])
    waves = np.sin(2 * np.pi * times / period + rng.uniform(0, 7, size))
    return log_uniform(rng, 0.4, 3) * waves + standardised(_autoregression(steps, rng.uniform(0.6, 1)))


def _short_memory(rng: Rng, shape: Shape) -> Array:
    """Growth rates, returns and weather: shocks that all columns share, and that fade in a few steps."""
    rows, columns = shape
    shocks = variates(rng, shape) + variates(rng, (rows, 1)) * rng.normal(0, 1, columns)
    shocks *= np.exp(rng.uniform(0, 0.5) * standardised(_autoregression(rng.normal(size=(rows, 1)), 0.9)))
    persistences = np.clip(
        rng.uniform(0.2, 0.6) + rng.choice([0.1, 0.35]) * rng.normal(size=columns), -0.4, 0.9
    )
    own = np.column_stack([_autoregression(*pair) for pair in zip(shocks.T, persistences, strict=True)])
    cycle = standardised(_autoregression(rng.normal(size=(rows, 1)), rng.uniform(0.6, 0.9)))
    return standardised(own) + cycle * rng.normal(0, rng.uniform(0, 0.8), columns)


def series(rng: Rng, shape: Shape) -> Planted:
    rows, columns = shape
    if rows > 120 and rng.random() < 0.15:
        return Planted(_short_memory(rng, shape), None)
    signal = standardised(_signals(rng, shape))
    if columns > 1 and rng.random() < 0.75:
        rank = whole(rng, 1, min(columns - 1, 6))
        shared = standardised(_signals(rng, (rows, rank))) @ rng.normal(size=(rank, columns))
        signal = standardised(standardised(shared) + rng.choice([0, log_uniform(rng, 0.1, 1.5)]) * signal)
    if rng.random() < 0.25:
        # A law or a new instrument moves the level once.
        signal += np.outer(np.arange(rows) > rng.uniform(0.2, 0.9) * rows, rng.normal(0, 1, columns))
    levels = log_uniform(rng, 0.02, 1.5) * np.exp(rng.normal(0, rng.choice([0, 0.6]), columns))
    errors = rng.normal(size=shape) + rng.choice([0, 0.7]) * np.outer(
        rng.normal(size=rows), rng.normal(size=columns)
    )
    return Planted(signal + levels * errors, None)


def spells(rng: Rng, shape: Shape) -> Planted:
    """Returns and vibrations. Their level tells nothing of the next row's, but calm and wild times recur."""
    rows, columns = shape
    if rng.random() < 0.6:
        leaving, count = log_uniform(rng, min(6 / rows, 0.1), 0.12), whole(rng, 2, 3)
        states = np.cumsum((rng.random(rows) < leaving) * rng.integers(1, count, rows)) % count
        spreads = log_uniform(rng, 1.6, 4) ** (states[:, None] / (count - 1))
    else:
        drift = _autoregression(rng.normal(size=(rows, 1)), rng.uniform(0.85, 0.98))
        spreads = np.exp(rng.uniform(0.3, 0.7) * standardised(drift))
    shared = rng.normal(size=(rows, 2)) @ rng.normal(0, rng.choice([0, 0.8]), (2, columns))
    return Planted(spreads * (shared + rng.normal(size=shape)), None)
