"""Rows that follow each other in time, as those of economies, markets and sensors do."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.distance import pdist

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.rules.registry import parse
from ngsi.training.simulator.continua import variates
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator
CHAIN, REGIMES = parse("CG+G"), parse("HG+G")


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


def trends(rng: Rng, shape: Shape) -> Planted:
    """Yearly totals that all rise or fall, so that they seem sorted by any one. Their steps are their own."""
    rows, columns = shape
    steps = rng.normal(size=shape) + rng.choice([0, 0.8]) * rng.normal(size=(rows, 1))
    steps = standardised(_autoregression(steps, rng.uniform(0, 0.7)))
    slopes = log_uniform(rng, 0.7, 4) * rng.uniform(0.6, 1.4, columns) * rng.choice([-1, 1, 1, 1], columns)
    noise = rng.choice([0, 0.5]) * rng.normal(size=shape)
    return Planted(standardised((steps + slopes).cumsum(axis=0) + noise), None)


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


def _shocks(rng: Rng, shape: Shape) -> Array:
    """Of unit variance. Heavy tails and skew make jumps that are no switches."""
    kind = one_of(rng, {"normal": 6, "heavy": 2.5, "skewed": 1.5})
    if kind == "heavy":
        return standardised(rng.standard_t(rng.uniform(2.5, 7), shape))
    if kind == "skewed":
        return standardised(rng.gamma(rng.uniform(1, 5), size=shape))
    return rng.normal(size=shape)


def _drift(rng: Rng, shape: Shape, persistence: float) -> Array:
    """Of unit variance, and partly shared between the columns."""
    shared = _shocks(rng, (shape[0], 1)) * rng.normal(0, rng.choice([0, 0.8]), shape[1])
    return standardised(_autoregression(_shocks(rng, shape) + shared, persistence))


def _season(rng: Rng, rows: int) -> Array:
    """A smooth wave or a jagged pattern, whose size may change. One like a square wave is still no regime."""
    period = one_of(rng, {own: 1 + 2 * (own in (7, 12)) for own in (4, 7, 12, 24) if 3 * own <= rows})
    wave = np.sin(2 * np.pi * np.arange(period) / period + rng.uniform(0, 7))
    pattern = np.tanh(log_uniform(rng, 0.3, 5) * wave) + rng.choice([0, 0.3, 2]) * rng.normal(size=period)
    sizes = np.exp(rng.choice([0, 0.15]) * standardised(rng.normal(size=rows).cumsum()))
    return np.asarray(np.resize(standardised(pattern), rows) * sizes)[:, None]


def _level_and_season(rng: Rng, rows: int) -> Array:
    """Sales and prices: a line, a bend, a slope that wanders or one step, with a walk and noise on top."""
    times, turn = np.linspace(0, 1, rows), rng.uniform(0.25, 0.75)
    courses = [
        times,
        times + rng.normal(0, 1.5) * np.maximum(times - turn, 0),
        np.tanh((times - turn) * rng.uniform(2, 10)),
        (rng.normal(size=rows).cumsum() + rng.normal(0, rows**0.5)).cumsum(),
        1.0 * (times > turn),
    ]
    level = standardised(courses[rng.integers(len(courses))][:, None]) * rng.choice([-1, 1], p=[0.25, 0.75])
    level += log_uniform(rng, 0.02, 0.7) * _drift(rng, (rows, 1), rng.uniform(0.7, 1))
    level += (rng.random() < 0.6) * log_uniform(rng, 0.1, 2) * _season(rng, rows)
    return level + log_uniform(rng, 0.02, 1.2) * _shocks(rng, (rows, 1))


def _states(rng: Rng, rows: int, count: int, tilt: float = 0.0) -> Array:
    """Each comes at least twice. With a ``tilt``, the first lasts longer early on, and the others later."""
    order, visits = [int(rng.integers(count))], whole(rng, 2.5 * count, rows / 12)
    while len(order) < visits or np.bincount(order, minlength=count).min() < 2:
        order.append(int(order[-1] + rng.integers(1, count)) % count)
    stays = (0.3 + rng.exponential(size=len(order))) * rng.uniform(0.5, 1.5, count)[order]
    stays *= np.exp(tilt * np.tanh(np.linspace(-4, 4, len(order))) * np.where(order, 1, -1))
    return np.array(order)[np.searchsorted(stays.cumsum() / stays.sum(), (np.arange(rows) + 0.5) / rows)]


def sensors(rng: Rng, widest: int = 120, tilt: float = 0.0) -> Planted:
    """Many channels of a system that switches between a few states. They overlap, and the noise is shared."""
    shape, count = (whole(rng, 200, 900), whole(rng, 3, widest)), one_of(rng, {2: 3, 3: 4, 4: 2, 5: 1})
    states, rank = _states(rng, shape[0], count, tilt), one_of(rng, {0: 3, 1: 2, 2: 1})
    noise = rng.normal(size=shape) + rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    centres = rng.normal(size=(count, shape[1]))
    centres *= log_uniform(rng, 2.4, 6) * max(shape[1] / 40, 1) ** 0.25 / pdist(centres).min()
    return Planted(centres[states] + noise, REGIMES, count, states, has_dates=rng.random() < 0.5)


def _regimes(rng: Rng, shape: Shape) -> Planted:
    """They stand clear of noise that may drift, or differ in its spread."""
    rows, columns = shape
    count = min(one_of(rng, {2: 6, 3: 3, 4: 1}), rows // 30)
    states = _states(rng, rows, count)
    kind = one_of(rng, {"white": 3 if columns == 1 else 1, "drifting": 5, "spread": 1.2 * (rows > 150)})
    if kind == "spread":
        values = _drift(rng, shape, 0) * log_uniform(rng, 2.5, 4) ** states[:, None]
        return Planted(values, REGIMES, count, states)
    ladder = rng.uniform(1, 1.6, (count, 1)).cumsum(axis=0)
    centres = ladder if columns == 1 else rng.normal(size=(count, columns))
    centres *= log_uniform(rng, *((1.8, 7) if kind == "white" else (3, 9))) / pdist(centres).min()
    noise = _drift(rng, shape, 0 if kind == "white" else 1 - log_uniform(rng, 0.03, 0.7))
    spreads = rng.uniform(rng.choice([0.5, 1]), 1, (count, 1))
    return Planted(centres[states] + noise * spreads[states], REGIMES, count, states)


def _written(rng: Rng, values: Array) -> Array:
    """As they are, or growing with the level, rounded or counted; now and then with strays or gaps."""
    scores = standardised(values).clip(-6, 6)
    kind = one_of(rng, {"plain": 5, "skewed": 2, "rounded": 1, "counts": 2})
    if kind == "skewed":
        values = 100 * np.exp(log_uniform(rng, 0.1, 0.9) * scores)
    elif kind == "rounded":
        values = np.round(scores / log_uniform(rng, 0.05, 0.5) + 100)
    elif kind == "counts":
        values = 1.0 * rng.poisson(np.exp(rng.uniform(0.4, 0.9) * scores + rng.uniform(1, 4.5)))
    if rng.random() < 0.12:
        strays = rng.random(values.shape) < log_uniform(rng, 0.004, 0.02)
        values = values + strays * np.ceil(rng.uniform(2, 5) * values.std(axis=0))
    return np.where(rng.random(values.shape) < rng.choice([0, 0.05], p=[0.9, 0.1]), np.nan, values)


def single_or_switching(rng: Rng) -> Planted:
    """One series, or a few that switch between regimes together; and what only looks like either."""
    kind = one_of(rng, {"noise": 16, "season": 4, "drift": 26, "trend": 20, "regimes": 34})
    columns = whole(rng, 2, 6) if kind in ("drift", "regimes") and rng.random() < 0.35 else 1
    rows = whole(rng, 60 if kind == "regimes" or columns > 1 else 20, 700)
    if kind == "regimes":
        planted = _regimes(rng, (rows, columns))
    elif kind == "drift":
        # A short series shows only a long memory.
        persistence = 1 - rng.choice([0, log_uniform(rng, 0.02, min(0.7, 1 - 4 / rows**0.5))], p=[0.3, 0.7])
        noise = rng.choice([0, log_uniform(rng, 0.1, 0.8)]) * rng.normal(size=(rows, columns))
        planted = Planted(_drift(rng, (rows, columns), persistence) + noise, CHAIN)
    elif kind == "trend":
        planted = Planted(_level_and_season(rng, rows), CHAIN)
    else:
        values = _shocks(rng, (rows, 1)) if rng.random() < 0.6 else variates(rng, (rows, 1))
        planted = Planted(values + (kind == "season") * log_uniform(rng, 0.7, 3) * _season(rng, rows), G)
    has_dates = rng.random() < (0.5 if columns == 1 else 0.8)
    return replace(planted, values=_written(rng, planted.values), has_dates=has_dates)
