"""Rows along one gradient: curved ones, and the near misses that are only factors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from scipy.special import expit

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.rules.gradient import GradientRule
from ngsi.matrix.rules.grouping import CLUSTERS
from ngsi.matrix.rules.registry import LOW_RANK
from ngsi.training.simulator import continua
from ngsi.training.simulator.margins import recorded
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator
Responses = Callable[[Rng, Array, int], Array]
"""From positions between 0 and 1, (rows, 1), to so many columns."""
Given = ParamSpec("Given")
Drawn = TypeVar("Drawn")

GRADIENT = GradientRule().form
MOST_CELLS = 16_000
LEAST_BEND, LEAST_VISIBLE = 0.07, 2.5
"""A curve has this share of its variance off its main axis, and there this many times what noise reaches."""


def _shape(rng: Rng, least: int, most: int) -> tuple[int, int]:
    rows = whole(rng, 40, 130) if rng.random() < 0.25 else whole(rng, 130, 600)
    return rows, min(whole(rng, least, most), MOST_CELLS // rows)


def _positions(rng: Rng, rows: int) -> Array:
    """Even or uneven, but never so thin in the middle that the rows form groups."""
    draws: list[Callable[[], Array]] = [
        lambda: rng.random(rows),
        lambda: rng.permutation(rows) / rows,
        lambda: rng.beta(rng.uniform(1, 3), rng.uniform(1, 3), rows),
        lambda: rng.normal(size=rows).clip(-2.7, 2.7),
        lambda: np.where(
            rng.random(rows) < 0.65,
            rng.random(rows),
            rng.beta(rng.uniform(0.8, 5), rng.uniform(0.8, 5), rows),
        ),
    ]
    places = draws[rng.choice(len(draws), p=[0.5, 0.08, 0.2, 0.1, 0.12])]()
    return np.asarray((places - places.min()) / np.ptp(places))[:, None]


def _unimodal(rng: Rng, places: Array, columns: int) -> Array:
    beyond = rng.choice([0, 0.1, 0.2])
    widths = log_uniform(rng, max(0.06, 0.7 / columns), 0.3) * np.exp(
        rng.normal(0, rng.uniform(0, 0.35), columns)
    )
    apart = (places - rng.uniform(-beyond, 1 + beyond, columns)) / widths
    return np.exp(
        -0.5 * (apart * (1 + rng.choice([0, 0.3]) * np.sign(apart) * rng.uniform(-1, 1, columns))) ** 2
    )


def _switches(rng: Rng, places: Array, columns: int) -> Array:
    """Each column turns on or off at its own time, and some turn back later."""
    margin, widths = rng.uniform(0, 0.2), log_uniform(rng, 0.025, 0.13) * rng.uniform(0.6, 1.5, columns)
    times = rng.uniform(margin, 1 - margin, columns)
    back = (rng.random(columns) < rng.choice([0, 0, 0.4])) * expit((places - times - 0.3) / widths)
    on = expit((places - times) / widths) - back
    return np.asarray(np.where(rng.random(columns) < rng.choice([0, 0.5, 0.5]), 1 - on, on))


def _arc(rng: Rng, places: Array, columns: int) -> Array:
    angles = places * np.pi * rng.uniform(0.7, 1.7)
    figures = [
        [np.cos(angles), rng.uniform(0.6, 1) * np.sin(angles)],
        [places, rng.uniform(1.5, 5) * (places - rng.uniform(0.35, 0.65)) ** 2],
        [np.cos(1.4 * angles), np.sin(1.4 * angles), rng.uniform(1.5, 4) * places],
        [places, rng.uniform(0.2, 0.5) * np.sin(1.5 * angles + rng.uniform(0, 7))],
        [(0.4 + places) * np.cos(1.3 * angles), (0.4 + places) * np.sin(1.3 * angles)],
    ]
    figure = np.hstack(figures[one_of(rng, {0: 5, 1: 3, 2: 1.5 * (columns > 2), 3: 1, 4: 1})])
    if columns == figure.shape[1] and rng.random() < 0.5:
        return figure
    mixing = rng.normal(size=(columns, figure.shape[1]))
    return figure @ (np.linalg.qr(mixing)[0] if columns < 6 or rng.random() < 0.3 else mixing).T


def _winding(rng: Rng, places: Array, columns: int) -> Array:
    draws: list[Callable[[], Array]] = [
        lambda: np.sin(places * rng.uniform(1, rng.uniform(4, 12), columns) + rng.uniform(0, 7, columns)),
        lambda: _unimodal(rng, places, 24) @ rng.normal(size=(24, columns)),
        lambda: (
            np.maximum((places - rng.random(24)) * rng.normal(size=24), 0) @ rng.normal(size=(24, columns))
        ),
        lambda: (2 * places - 1) ** np.arange(1, 4) @ rng.normal(size=(3, columns)),
    ]
    return draws[rng.integers(len(draws))]()


def _counted(rng: Rng, rates: Array) -> Array:
    """With or without depths, and with or without more spread than a Poisson's."""
    rates = rates * np.exp(rng.normal(0, rng.choice([0, rng.uniform(0.1, 0.6)]), (len(rates), 1)))
    if rng.random() < 0.5:
        rates = rates * rng.gamma(shape := log_uniform(rng, 1.5, 20), 1 / shape, rates.shape)
    return 1.0 * rng.poisson(rates.clip(0, 1e5))


def _squares(signal: Array) -> Array:
    return np.asarray(np.linalg.svd(signal - signal.mean(axis=0), compute_uv=False) ** 2)


def _bend(signal: Array) -> float:
    squares = _squares(signal)
    return float(squares[1:].sum() / (squares.sum() + 1e-100))


def is_curved(signal: Array, noise: Array | float) -> bool:
    """Clearly, both against the curve's own length and against the noise."""
    edge = np.sum(np.sqrt(signal.shape)) ** 2
    return bool(_bend(signal / noise) > LEAST_BEND and _squares(signal / noise)[1] > LEAST_VISIBLE * edge)


def _until_curved(draw: Callable[Given, Drawn | None]) -> Callable[Given, Drawn]:
    """Repeats a draw, which gives None if it turns out too straight or too faint."""

    @wraps(draw)
    def repeated(*given: Given.args, **named: Given.kwargs) -> Drawn:
        while (drawn := draw(*given, **named)) is None:
            pass
        return drawn

    return repeated


def _with_gaps(rng: Rng, values: Array) -> Array:
    share = log_uniform(rng, 0.01, 0.15) * (rng.random() < 0.1)
    return np.where(rng.random(values.shape) < share, np.nan, values)


def _recorded(rng: Rng, planted: Planted) -> Planted:
    """Recording may add columns."""
    planted = recorded(rng, planted)
    return replace(planted, values=planted.values[: MOST_CELLS // planted.values.shape[1]])


def _heights(rng: Rng, columns: int) -> Array:
    """How strongly each column responds. Among many, some may not at all."""
    if columns < 5:
        return np.ones(columns)
    idle = rng.random(columns) < rng.choice([0, 0, rng.uniform(0, 0.5)])
    return np.asarray(np.exp(rng.normal(0, rng.uniform(0, 0.5), columns)) * ~idle)


@_until_curved
def _counts_along(rng: Rng, kind: Responses) -> Array | None:
    rows, columns = _shape(rng, 10, 120)
    signal, heights = kind(rng, _positions(rng, rows), columns), _heights(rng, columns)
    if kind is _unimodal and rng.random() < 0.8:
        rates = np.where(heights > 0, signal * heights**2, 0.3) + rng.choice(
            [0, log_uniform(rng, 0.003, 0.1)]
        )
    else:
        logs = (signal - signal.mean(axis=0)) / signal.std(axis=0).mean() * heights
        rates = np.exp(
            rng.uniform(0.5, 1.3) * logs.clip(-4, 4) + rng.normal(-0.7, rng.uniform(0, 1), columns)
        )
    values = _counted(rng, rates := rates * log_uniform(rng, 1.5, 40))
    noise = np.maximum((np.sqrt(values) - np.sqrt(rates)).std(axis=0), 0.4)
    # The log link alone bends the roots. And a row without any count has no position.
    is_plain = is_curved(np.sqrt(rates), noise) and _bend(np.log(rates + 1e-3)) > LEAST_BEND / 2
    return values if is_plain and np.mean(values.any(axis=1)) > 0.95 else None


@_until_curved
def _measurements_along(rng: Rng, kind: Responses, is_narrow: bool) -> Array | None:
    rows, columns = _shape(rng, *((2, 3) if is_narrow else (4, 90)))
    signal = kind(rng, _positions(rng, rows), columns) * _heights(rng, columns)
    level = log_uniform(rng, 0.04, 0.4) if is_narrow else log_uniform(rng, 0.1, 1.1)
    level *= (0.2 if rng.random() < 0.1 else 1) * signal.std(axis=0).mean()
    noise = level * np.exp(rng.normal(0, rng.choice([0, 0, 0.3]), columns)) + 1e-12
    errors = rng.normal(size=signal.shape) if rng.random() < 0.85 else continua.variates(rng, signal.shape)
    idle = rng.normal(size=(rows, int(is_narrow and rng.random() < 0.2)))
    return np.hstack([signal + noise * errors, idle]) if is_curved(signal, noise) else None


def gradient(rng: Rng) -> Planted:
    kinds: dict[Responses, float] = {_unimodal: 30, _switches: 26, _arc: 29, _winding: 15}
    kind = one_of(rng, kinds)
    is_counted = rng.random() < (0.65 if kind is _unimodal else 0.4 if kind is _switches else 0.12)
    is_narrow = kind is _arc and rng.random() < 0.5
    values = _counts_along(rng, kind) if is_counted else _measurements_along(rng, kind, is_narrow)
    # Coarse margins would leave too little of a curve in a few columns.
    if not is_counted and values.shape[1] >= 15 and rng.random() < 0.35:
        return _recorded(rng, Planted(values, GRADIENT))
    return Planted(_with_gaps(rng, values), GRADIENT)


@_until_curved
def seriated(rng: Rng) -> Planted | None:
    """With the columns listed by where they peak, as species and wavelengths are. They then form a chain."""
    rows, columns = _shape(rng, 8, 90)
    places = _positions(rng, rows)
    signal = _unimodal(rng, places, columns)
    signal = signal[:, places[signal.argmax(axis=0), 0].argsort()]
    if not is_curved(signal, level := log_uniform(rng, 0.1, 1) * signal.std(axis=0).mean()):
        return None
    counts = _counted(rng, signal * log_uniform(rng, 5, 40))
    values = counts if rng.random() < 0.25 else signal + level * rng.normal(size=signal.shape)
    return Planted(values, GRADIENT)


@_until_curved
def noisy_gradient(rng: Rng) -> Planted | None:
    """It winds at an uneven speed through much noise, so that its slow stretches look like clusters."""
    rows, columns = _shape(rng, 10, 60)
    waves = np.arange(1, whole(rng, 4, 9) + 1)
    basis = np.cos(np.pi * _positions(rng, rows) * waves) / waves ** rng.uniform(0.5, 1.3)
    signal = basis @ rng.normal(size=(len(waves), columns))
    if not is_curved(signal, level := rng.uniform(0.6, 1.3) * signal.std(axis=0).mean()):
        return None
    return Planted(signal + level * rng.normal(size=signal.shape), GRADIENT)


def line_or_sheet(rng: Rng, shape: Shape) -> Planted:
    """Bent more or less. Only a line that is clearly so is a curved gradient."""
    rows, columns = shape
    along = continua.variates(rng, (rows, one_of(rng, {1: 6, 2: 3, 3: 1})))
    along = standardised(rng.random(along.shape)) if rng.random() < 0.4 else along
    places = along @ standardised(rng.normal(size=(max(along.shape[1], 2), columns)))[: along.shape[1]]
    shifts = rng.uniform(-1.7, 1.7, columns)
    bent: list[Callable[[], Any]] = [
        lambda: np.exp(-0.5 * ((places - shifts) / rng.uniform(0.5, 1.2)) ** 2),
        lambda: np.sin(rng.uniform(0.4, 1.8, columns) * places + rng.uniform(0, 7, columns)),
        lambda: sum(
            places.clip(-2.5, 2.5) ** power * rng.normal(0, 1 / power, columns) for power in (1, 2, 3)
        ),
        lambda: np.tanh(rng.uniform(0.4, 1.2) * (places - shifts)),
    ]
    signal = standardised(bent[rng.integers(len(bent))]())
    level = log_uniform(rng, 0.05, 0.7)
    structure = GRADIENT if along.shape[1] == 1 and is_curved(signal, level) else LOW_RANK
    return Planted(signal + level * rng.normal(size=shape), structure)


def nearly_exact(rng: Rng) -> Planted:
    """What is computed from a few inputs has next to no noise, so that ever more clusters tile it."""
    rows, columns = whole(rng, 90, 600), whole(rng, 6, 40)
    along = standardised(np.hstack([_positions(rng, rows) for _ in range(one_of(rng, {1: 5, 2: 4, 3: 1}))]))
    signal, level = _computed(rng, along, columns)
    structure = GRADIENT if along.shape[1] == 1 and is_curved(signal, level) else LOW_RANK
    return Planted(signal + level * rng.normal(size=signal.shape), structure)


def nearly_exact_groups(rng: Rng) -> Planted:
    """The same from inputs that fall into groups, each of which is then a thin piece of a curve or sheet."""
    rows, columns, count = whole(rng, 90, 450), whole(rng, 6, 30), whole(rng, 2, 6)
    labels, size = rng.permutation(np.arange(rows) % count), one_of(rng, {1: 3, 2: 1})
    steps = rng.normal(size=(count, size)) if size > 1 else np.ones((count, 1))
    steps[:, 0] = np.abs(steps[:, 0]) + 0.5
    steps *= rng.uniform(5.5, 11, (count, 1)) / np.linalg.norm(steps, axis=1, keepdims=True)
    along = standardised(steps.cumsum(axis=0)[labels] + rng.normal(size=(rows, size)))
    signal, level = _computed(rng, along, columns)
    return Planted(signal + level * rng.normal(size=signal.shape), CLUSTERS, count, labels)


def _computed(rng: Rng, along: Array, columns: int) -> tuple[Array, float]:
    """The signal, and the spread of its noise."""
    terms = whole(rng, 8, 40)
    places = along @ rng.normal(size=(along.shape[1], terms)) * log_uniform(rng, 0.5, 2.5)
    places += rng.normal(0, rng.uniform(0.3, 1.5), terms)
    bends = [np.maximum(places, 0), expit(2 * places), np.exp(-0.5 * places**2)]
    signal = bends[one_of(rng, {0: 2, 1: 2, 2: 1})] @ rng.normal(size=(terms, columns))
    return signal, log_uniform(rng, 1e-5, 0.1) * float(signal.std(axis=0).mean())


def _line(rng: Rng, rank: int = 1) -> Array:
    """Standard scores of columns that are linear in a few positions, which are seldom Gaussian."""
    rows, columns = _shape(rng, 2 * rank + (rank > 1), 90)
    along = np.hstack([_positions(rng, rows) for _ in range(rank)])
    along = standardised(along) if rng.random() < 0.6 else continua.variates(rng, along.shape)
    signal = along @ continua.loadings_of(rng, rank, columns)
    return standardised(signal + log_uniform(rng, 0.08, 1.2) * signal.std() * rng.normal(size=signal.shape))


def _plain_line(rng: Rng) -> Planted:
    return _recorded(rng, Planted(_line(rng), LOW_RANK, 1))


def _bent_by_margins(rng: Rng) -> Planted:
    """Each column is its own rising function of a linear score, noise and all."""
    scores = _line(rng, rank := one_of(rng, {1: 7, 2: 2, 3: 1})).clip(-4, 4)
    columns = scores.shape[1]
    strengths = rng.uniform(0.3, 1.2) * rng.uniform(rng.choice([0, 0.8]), 1.2, columns)
    margins = [
        np.exp(strengths * scores),
        -np.exp(-strengths * scores),
        np.sinh(strengths * scores),
        expit(2 * strengths * scores + rng.normal(0, 1, columns)),
        np.logaddexp(0, 3 * strengths * scores),
        scores,
    ]
    chosen = rng.choice(len(margins), columns if rng.random() < 0.4 else 1, p=[0.5, 0.1, 0.1, 0.1, 0.1, 0.1])
    values = np.choose(chosen, margins)
    # Once they are centred, no logarithm is taken of them.
    values = standardised(values) if rng.random() < 0.4 else values
    return Planted(_with_gaps(rng, values), LOW_RANK, rank)


def _counted_line(rng: Rng) -> Planted:
    """Straight in the logarithm of the rates."""
    rank = one_of(rng, {1: 6, 2: 3, 3: 1})
    rows, columns = _shape(rng, 10, 120)
    along = standardised(np.hstack([_positions(rng, rows) for _ in range(rank)]))
    logs = along @ rng.normal(0, rng.uniform(0.4, 1.2) / np.sqrt(rank), (rank, columns))
    rates = np.exp(logs.clip(-5, 5) + rng.normal(rng.uniform(-0.5, 2.5), rng.uniform(0.3, 1), columns))
    return Planted(_with_gaps(rng, _counted(rng, rates)), LOW_RANK, rank)


def _sheet(rng: Rng) -> Planted:
    """A flat one, through which a curve can snake. Its factors may be skewed."""
    values = _line(rng, rank := one_of(rng, {2: 3, 3: 1}))
    return Planted(values, LOW_RANK, rank)


def _two_gradients(rng: Rng) -> Planted:
    """Each species has its best place on a map, which no one curve can cover."""
    rows, columns = _shape(rng, 12, 90)
    sites = np.hstack([_positions(rng, rows), _positions(rng, rows) * rng.uniform(0.6, 1)])
    squares = ((sites[:, None] - rng.random((columns, 2)) * sites.max(axis=0)) ** 2).sum(axis=2)
    rates = np.exp(-0.5 * squares / rng.uniform(0.18, 0.4) ** 2)
    if rng.random() < 0.6:
        return Planted(_counted(rng, rates * log_uniform(rng, 5, 40)), LOW_RANK)
    return Planted(rates + log_uniform(rng, 0.03, 0.2) * rng.normal(size=rates.shape), LOW_RANK)


def _nearly_straight(rng: Rng) -> Planted:
    """The columns bend a little, or all in much the same way, before the noise is added."""
    rows, columns = _shape(rng, 3, 60)
    along, slopes = standardised(_positions(rng, rows)), continua.loadings_of(rng, 1, columns)
    bends = rng.uniform(0.2, 1) * (rng.uniform(0, 1) + rng.normal(0, 0.5, columns))
    is_growing = rng.random() < 0.6
    while True:
        signal = slopes * standardised(np.exp(bends * along) if is_growing else np.tanh(bends * along))
        if _bend(signal) < LEAST_BEND / 3:
            return Planted(signal + log_uniform(rng, 0.15, 1) * rng.normal(size=signal.shape), LOW_RANK)
        bends = 0.8 * bends


def straight(rng: Rng) -> Planted:
    kinds = {
        _plain_line: 20,
        _bent_by_margins: 32,
        _nearly_straight: 9,
        _counted_line: 17,
        _sheet: 16,
        _two_gradients: 6,
    }
    return one_of(rng, kinds)(rng)
