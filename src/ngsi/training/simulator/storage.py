"""The orders in which cross-sections are stored, none of which is time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Shape
from ngsi.training.simulator.continua import variates
from ngsi.training.simulator.planted import Planted, log_uniform, one_of, standardised, whole

Rng = np.random.Generator


def _size(values: Array) -> Array:
    """Each row's leading component."""
    return standardised(np.linalg.svd(standardised(np.nan_to_num(values)), full_matrices=False)[0][:, 0])


def stored(rng: Rng, planted: Planted) -> Planted:
    """The same rows, sorted."""
    values, labels = planted.values, planted.labels
    rows, columns = values.shape
    column = standardised(np.nan_to_num(values[:, rng.integers(columns)])) * rng.choice([-1, 1])
    # What the rows were sorted by may have been left out of the table.
    hidden = (_size(values) if rng.random() < 0.6 else column) + log_uniform(rng, 0.05, 1.5) * rng.normal(
        size=rows
    )
    classes = labels
    if classes is None or rng.random() < 0.2:
        count = whole(rng, 2, min(12, rows // 4))
        classes = np.argsort(np.argsort(hidden)) * count // rows
    classes = rng.permutation(classes.max() + 1)[classes]
    levels = np.argsort([len(np.unique(own)) for own in values.T])[: rng.integers(2, 6)]
    keys = {
        "column": [column],
        "hidden": [hidden],
        "class": [classes],
        "class and column": [column if rng.random() < 0.6 else hidden, classes],
        "site and class": [classes, rng.integers(rng.integers(2, 4), size=rows)],
        "levels": list(values.T[levels[::-1]]),
    }
    has_classes = 1 + 3 * (labels is not None)
    weights = [3, 4, 2 * has_classes, has_classes, 0.4 * has_classes, 1.5]
    kind = one_of(rng, dict(zip(keys, weights, strict=True)))
    order = np.lexsort(keys[kind])
    if rng.random() < 0.15:
        # Rows that came later were put at the end.
        order = order[np.argsort(rng.random(rows) < rng.uniform(0.02, 0.25), kind="stable")]
    blocks = classes[order] if "class" in kind and rng.random() < 0.4 else None
    return replace(
        planted, values=values[order], labels=None if labels is None else labels[order], blocks=blocks
    )


def _runs(rng: Rng, rows: int, count: int) -> Array:
    shares = rng.dirichlet(np.full(count, rng.choice([1, 4, 1000])))
    return np.searchsorted(shares.cumsum(), (np.arange(rows) + 0.5) / rows).clip(max=count - 1)


def batched(rng: Rng, planted: Planted) -> Planted:
    """With an effect for each batch, site or subject, whose rows are stored together. No answer is left."""
    values = standardised(planted.values)
    rows, columns = values.shape
    few = whole(rng, 2, min(40, rows // 4))
    runs = _runs(rng, rows, count := few if rng.random() < 0.65 else max(rows // whole(rng, 2, 12), 2))
    effects = rng.normal(size=(count, columns))
    if rng.random() < 0.5:
        rank = whole(rng, 1, 3)
        effects = (
            0.4 * effects + rng.normal(size=(count, rank)) @ rng.normal(size=(rank, columns)) / rank**0.5
        )
    if count > 7 and rng.random() < 0.5:
        # Towns lie in regions, and subjects in arms.
        regions = whole(rng, 2, count // 3)
        means = rng.normal(size=(regions, columns)) + rng.normal(size=(regions, 1)) * rng.normal(size=columns)
        effects = effects * rng.uniform(0.3, 1) + rng.uniform(0.3, 2) * means[_runs(rng, count, regions)]
    strengths = log_uniform(rng, 0.3, 3) * np.exp(rng.normal(0, rng.choice([0, 0.7]), columns))
    varies = rng.random(columns) > rng.choice([0, 0, 0.4])
    varies[rng.integers(columns)] = True
    values = values * varies + (effects * strengths)[runs]
    if rng.random() < 0.2:
        # Within a batch, rows from one grove or one day lie together too.
        small = np.cumsum(rng.random(rows) < log_uniform(rng, 0.08, 0.5))
        values = values + rng.uniform(0.3, 0.9) * rng.normal(size=(rows + 1, columns))[small] * varies
    if rng.random() < 0.2:
        # Each subject is measured at the same few ages or doses.
        turn = standardised(np.arange(rows) - np.searchsorted(runs, runs) + 0.0)
        values = values + np.outer(turn, rng.normal(0, 1, columns) * varies)
        values[:, rng.integers(columns)] = turn
    if rng.random() < 0.2:
        values = values * np.exp(rng.normal(0, 0.3, count))[runs, None]
    return Planted(values, None, blocks=runs if rng.random() < 0.3 else None)


def by_size(rng: Rng, shape: Shape) -> Planted:
    """Things that grow, of which every column measures the size, kept roughly from the youngest on."""
    ages = np.sort(variates(rng, (shape[0], 1)), axis=0)[:: rng.choice([-1, 1])]
    sizes = ages + log_uniform(rng, 0.05, 0.8) * rng.normal(size=ages.shape)
    return Planted(
        sizes + log_uniform(rng, 0.05, 0.8) * rng.uniform(0.5, 1.5, shape[1]) * rng.normal(size=shape), None
    )


def with_replicates(rng: Rng, planted: Planted) -> Planted:
    """Here and there a few rows come from one source, and were entered together."""
    values = standardised(planted.values)
    rows, columns = values.shape
    sources = np.cumsum(rng.random(rows) < rng.uniform(0.1, 0.7))
    # Each source is as a row is, so its effect has the columns' own correlations and tails.
    effects = values[rng.integers(rows, size=rows + 1)][sources]
    likeness = rng.beta(1.2, 1.8, rows + 1)[sources, None] ** log_uniform(rng, 0.4, 2)
    likeness = likeness * rng.uniform(rng.choice([0, 0.8]), 1, columns)
    return Planted(np.sqrt(likeness) * effects + np.sqrt(1 - likeness) * values, None)
