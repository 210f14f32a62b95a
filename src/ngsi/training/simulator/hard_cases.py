"""Kinds of table that are rare, and on which the best held-out score is seldom the right answer."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.rules.grouping import CLUSTERS
from ngsi.matrix.rules.registry import LOW_RANK
from ngsi.training.simulator import continua, groups
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator


def _spiky_noise(rng: Rng) -> Planted:
    """Unrelated columns that are mostly zero. Groups of magnitudes can trace their histograms."""
    shape = whole(rng, 80, 700), whole(rng, 4, 70)
    draws = [
        rng.normal(size=shape),
        rng.lognormal(size=shape),
        rng.poisson(4, shape),
        continua.variates(rng, shape),
    ]
    values = np.choose(rng.choice(4, shape[1] if rng.random() < 0.3 else 1, p=[0.45, 0.2, 0.15, 0.2]), draws)
    shares = log_uniform(rng, 0.03, 0.5) ** rng.uniform(rng.choice([0, 0.8]), 1, shape[1])
    return Planted(values * (rng.random(shape) < shares), G)


def _bent(rng: Rng, along: Array) -> Array:
    """Positions from 0 to 1 as points on a curve that winds through many columns."""
    columns, places = whole(rng, 6, 60), along[:, None]
    if rng.random() < 0.6:
        basis = np.exp(-0.5 * ((places - rng.uniform(-0.1, 1.1, 24)) / log_uniform(rng, 0.04, 0.3)) ** 2)
    else:
        basis = np.maximum((places - rng.random(24)) * rng.normal(size=24), 0)
    signal = basis @ rng.normal(size=(24, columns))
    return signal / signal.std(axis=0).mean() + log_uniform(rng, 0.005, 0.5) * rng.normal(size=signal.shape)


def _broken_curve(rng: Rng) -> Planted:
    """Groups that are each a stretch of one curve."""
    count = whole(rng, 2, 5)
    labels = rng.permutation(np.arange(whole(rng, 120, 600)) % count)
    within = rng.uniform(-0.4, 0.4, len(labels)) if rng.random() < 0.4 else rng.normal(0, 0.14, len(labels))
    return Planted(_bent(rng, (labels + 0.5 + within * rng.uniform(0.5, 1)) / count), CLUSTERS, count, labels)


def _long_groups(rng: Rng) -> Planted:
    """Each varies most along a line of its own, often the ray from a common origin, as amounts do."""
    count, columns = whole(rng, 2, 12), whole(rng, 3, 30)
    labels = rng.permutation(np.arange(count * whole(rng, 20, min(150, 700 // count))) % count)
    centres, lines = (
        own / np.linalg.norm(own, axis=1)[:, None] for own in rng.normal(size=(2, count, columns))
    )
    lines = centres if rng.random() < 0.6 else lines
    lengths = rng.uniform(0.1, 0.3) * continua.variates(rng, (len(labels), 1)).clip(-2.5, 4)
    noise = log_uniform(rng, 0.02, 0.09) * rng.normal(size=(len(labels), columns))
    return Planted(centres[labels] + lengths * lines[labels] + noise, CLUSTERS, count, labels)


def _cell_types(rng: Rng) -> Planted:
    """Counts in plain groups. Each has its marker columns, and programmes that vary within it."""
    count, columns = whole(rng, 2, 8), whole(rng, 50, 140)
    rows = whole(rng, 25 * count, max(25 * count, 320))
    labels = rng.permutation(np.concatenate([np.arange(10 * count), rng.integers(count, size=rows)]) % count)
    markers = rng.random((count, columns)) < rng.uniform(0.06, 0.25)
    logs = (markers * rng.normal(rng.uniform(1, 3), 0.7, markers.shape))[labels]
    programmes = rng.normal(size=(count, 2, columns)) * (markers | (rng.random(columns) < 0.2))[:, None]
    within = rng.uniform(0.1, 0.45) * continua.variates(rng, (len(labels), 2)).clip(-4, 4)
    logs += np.einsum("ik,ikj->ij", within, programmes[labels])
    logs += rng.normal(rng.uniform(-0.5, 1.5), 1, columns) + rng.normal(0, 0.4, (len(labels), 1))
    rates = np.exp(logs) * rng.gamma(shape := log_uniform(rng, 2, 20), 1 / shape, logs.shape)
    return Planted(1.0 * rng.poisson(rates), CLUSTERS, count, labels)


def _few_rows(rng: Rng) -> Planted:
    """A chance clump of five looks much like a small group, and a split of a large one like two."""
    kinds = {groups.untidy_groups: 3, groups.shaped_groups: 2, continua.measurements: 2, continua.factors: 1}
    return one_of(rng, kinds)(rng, (whole(rng, 25, 70), whole(rng, 4, 18)))


def _coarsely_rounded(rng: Rng) -> Planted:
    """So many rows are equal that each point of the grid could pass for a cluster."""
    kind = one_of(rng, {continua.factors: 1, continua.measurements: 1, groups.shaped_groups: 2})
    planted = kind(rng, (whole(rng, 90, 600), whole(rng, 3, 7)))
    steps = rng.uniform(0.4, 1.4, int(planted.values.shape[1]))
    return replace(
        planted, values=np.round(standardised(planted.values) / steps + rng.uniform(3, 9, len(steps)))
    )


def _weak_items(rng: Rng) -> Planted:
    """A few right-or-wrong items, which share a weak factor or nothing."""
    rows, columns, is_shared = whole(rng, 300, 2000), int(rng.integers(4, 13)), rng.random() < 0.65
    loadings = is_shared * rng.uniform(0.3, 0.6) * rng.uniform(0.7, 1.2, columns)
    latent = rng.normal(size=(rows, 1)) * loadings + np.sqrt(1 - loadings**2) * rng.normal(
        size=(rows, columns)
    )
    values = 1.0 * (latent > rng.normal(rng.uniform(-0.8, 0), 0.5, columns))
    return Planted(values, LOW_RANK, 1) if is_shared else Planted(values, G)


def hard_case(rng: Rng) -> Planted:
    kinds = {
        _spiky_noise: 18,
        _broken_curve: 12,
        _long_groups: 12,
        _cell_types: 6,
        _few_rows: 24,
        groups.many_groups: 9,
        _coarsely_rounded: 10,
        _weak_items: 8,
    }
    return one_of(rng, kinds)(rng)
