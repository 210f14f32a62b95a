"""Tables that look like groups and are none, and groups that a first look misses."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.matrix.rules.grouping import CLUSTERS
from ngsi.matrix.rules.registry import LOW_RANK
from ngsi.training.simulator import continua, groups
from ngsi.training.simulator.margins import recorded
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator


def _continuum(rng: Rng, shape: Shape) -> Array:
    return standardised(one_of(rng, {continua.factors: 1, continua.measurements: 1})(rng, shape).values)


def _bracketed(rng: Rng, scores: Array) -> Array:
    """A few widely spaced values, such as bids or income classes, of which the top one may be open."""
    count = whole(rng, 4, 12)
    levels = np.exp(rng.uniform(0.3, 1.2, count).cumsum()).round() + np.arange(count)
    levels[-1] *= rng.choice([1, 5])
    cuts = np.quantile(scores, rng.dirichlet(np.full(count, 2.0)).cumsum()[:-1].clip(max=1))
    return np.asarray(levels[np.searchsorted(cuts, scores)])


def _with_brackets(rng: Rng) -> Planted:
    values = _continuum(rng, (whole(rng, 120, 1000), whole(rng, 4, 18)))
    table = recorded(rng, Planted(values, LOW_RANK)).values.copy()
    first = values[:, 0]
    for column in range(whole(rng, 1, min(4, values.shape[1] // 2))):
        # The two ends of one interval follow each other closely.
        own = first + 0.3 * values[:, column] if rng.random() < 0.4 else values[:, column]
        table[:, column] = _bracketed(rng, own)
    return Planted(table, LOW_RANK)


def _with_a_code(rng: Rng) -> Planted:
    """Raters or sites differ a little, and their number stands in the table as if it were a measurement."""
    rows, columns, count = whole(rng, 120, 800), whole(rng, 4, 12), whole(rng, 8, 30)
    owners = rng.integers(count, size=rows)
    values = _continuum(rng, (rows, columns))
    values += rng.uniform(0.2, 0.7) * rng.normal(size=(count, columns))[owners]
    codes = np.sort(rng.choice(count * whole(rng, 1, 8), count, replace=False))[owners]
    return Planted(np.column_stack([codes + 1.0, recorded(rng, Planted(values, LOW_RANK)).values]), LOW_RANK)


def _with_coordinates(rng: Rng) -> Planted:
    """Places that fill a square evenly, beside what was measured there."""
    rows, columns, side = whole(rng, 150, 1200), whole(rng, 2, 8), whole(rng, 12, 60)
    places = rng.integers(side, size=(rows, 2)) + 1.0
    trend = standardised(places) @ rng.normal(0, rng.uniform(0.15, 0.6), (2, columns))
    tails = np.sqrt(rng.chisquare(degrees := rng.uniform(2.5, 10), (rows, 1)) / degrees)
    return Planted(np.column_stack([places, trend + _continuum(rng, (rows, columns)) / tails]), LOW_RANK)


def _short_thin_line(rng: Rng) -> Planted:
    """So few rows lie along it that chance leaves gaps far wider than its noise."""
    rows, columns = whole(rng, 20, 70), whole(rng, 3, 10)
    along = standardised(np.sort(rng.random((rows, 1)), axis=0) + np.linspace(0, 1, rows)[:, None])
    wander = standardised(rng.normal(size=(rows, columns)).cumsum(axis=0))
    values = along + log_uniform(rng, 0.02, 0.15) * wander
    values += log_uniform(rng, 0.005, 0.1) * rng.normal(size=values.shape)
    return Planted(rng.permutation(values) * rng.choice([-1, 1, 1], columns), LOW_RANK)


def lumpy_continuum(rng: Rng) -> Planted:
    return one_of(rng, {_with_brackets: 5, _with_a_code: 2, _with_coordinates: 1.5, _short_thin_line: 2})(rng)


def _beside_far_rows(rng: Rng) -> Planted:
    """A handful of rows lie further from all the groups than those do from each other."""
    kind = one_of(rng, {groups.blurred_classes: 2, groups.untidy_groups: 3, groups.shaped_groups: 1})
    planted = kind(rng, (rows := whole(rng, 150, 1000), columns := whole(rng, 4, 20)))
    values, far = standardised(planted.values), rng.choice(rows, whole(rng, 2, rows // 60 + 2), replace=False)
    line = values[far[0]] + rng.normal(size=columns) * (rng.random(columns) < 0.6)
    values[far] += rng.uniform(2, 6, (len(far), 1)) * line / max(line.std(), 0.5)
    return recorded(rng, replace(planted, values=values))


def _many_species(rng: Rng) -> Planted:
    count = whole(rng, 9, 35)
    values, labels = groups.untidy(rng, (count * whole(rng, 12, 35), whole(rng, 8, 30)), count, None)
    return recorded(rng, Planted(values, CLUSTERS, count, labels))


def hidden_groups(rng: Rng) -> Planted:
    return one_of(rng, {_beside_far_rows: 3, _many_species: 1})(rng)


def parallel_groups(rng: Rng) -> Planted:
    """They lie side by side, across the one or two directions in which all their members vary most.

    Now and then the space between them is filled, which leaves a flat slab.
    """
    rows, columns = whole(rng, 120, 800), whole(rng, 3, 16)
    count, long = one_of(rng, {2: 4, 3: 4, 4: 1.5, 5: 0.5}), min(one_of(rng, {1: 3, 2: 1}), columns - 2)
    labels = rng.choice(count, rows, p=rng.dirichlet(np.full(count, 12.0)))
    gaps, is_filled = log_uniform(rng, 4, 9) * rng.uniform(0.9, 1.2, count), rng.random() < 0.2
    hidden = (
        rng.normal(size=(rows, columns)) if rng.random() < 0.7 else continua.variates(rng, (rows, columns))
    )
    hidden[:, :long] *= log_uniform(rng, 3, 16) * rng.uniform(0.5, 1, long)
    hidden[:, -1] += rng.uniform(0, gaps[1:].sum(), rows) if is_filled else gaps.cumsum()[labels]
    if not is_filled and columns > long + 1:
        hidden[:, -2] += rng.choice([0, 0, 2.5]) * rng.normal(size=count)[labels]
    values = hidden @ np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    planted = Planted(values, LOW_RANK) if is_filled else Planted(values, CLUSTERS, count, labels)
    return recorded(rng, planted) if rng.random() < 0.25 else planted
