"""Extremely randomised trees (Geurts et al. 2006), all grown together, a level at a time.

Only the branches that some query takes are grown, and nothing is kept of them.
"""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array

TREES, CANDIDATES = 24, 8


def votes(inputs: Array, outputs: Array, queries: Array, left_out: Array, rng: np.random.Generator) -> Array:
    """Each tree's answer to each query, or NaN if it saw no row or the query's ``left_out``. -1 is none."""
    in_bag, tried = np.ones((TREES, len(inputs)), bool), np.unique(left_out[left_out >= 0])
    in_bag[:, tried] = rng.permuted(np.tile(np.arange(TREES)[:, None] % 2, len(tried)), axis=0)
    nodes, rows = np.nonzero(in_bag)
    trees, asked = np.nonzero(((left_out < 0) | ~in_bag[:, left_out]) & in_bag.any(axis=1, keepdims=True))
    found, places = np.full((TREES, len(queries)), np.nan), trees
    inputs, queries, outputs = (np.asarray(x, np.float32, order="C") for x in (inputs, queries, outputs))
    for _ in range(2 * len(inputs).bit_length()):
        # The nodes that hold a query are numbered afresh, and their rows are put side by side.
        is_live = np.bincount(places, minlength=nodes.max() + 1) > 0
        numbers, kept = is_live.cumsum() - 1, np.flatnonzero(is_live[nodes])
        # NumPy sorts short integers by radix.
        kept = kept[np.argsort(nodes[kept].astype(np.min_scalar_type(len(is_live))), kind="stable")]
        nodes, rows, places = numbers[nodes[kept]], rows[kept], numbers[places]
        counts = np.bincount(nodes)
        means = (np.bincount(nodes, outputs[rows]) / counts).astype(np.float32)
        found[trees, asked] = means[places]
        columns, cuts, gains = _best_cuts(inputs, rows, outputs[rows] - means[nodes], counts, rng)
        if not (go_on := (gains[places] > 1e-12) & (counts[places] > 2)).any():
            break
        trees, asked, places = trees[go_on], asked[go_on], places[go_on]
        places = 2 * places + (queries[asked, columns[places]] > cuts[places])
        nodes = 2 * nodes + (inputs[rows, columns[nodes]] > cuts[nodes])
    return found


def _best_cuts(
    inputs: Array, rows: Array, residuals: Array, counts: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """For each run of ``counts`` rows, the best of some random cuts: its column, its place and its gain."""
    width, starts = inputs.shape[1], counts.cumsum() - counts
    columns = (rng.permutation(width)[:CANDIDATES, None] + rng.integers(width, size=len(counts))) % width
    cells = inputs.take(columns.repeat(counts, axis=1) + rows * width)
    low, high = np.minimum.reduceat(cells, starts, axis=1), np.maximum.reduceat(cells, starts, axis=1)
    cuts = low + (high - low) * rng.random(low.shape, np.float32)
    above = (cells > cuts.repeat(counts, axis=1)).astype(np.float32)
    sizes, sums = (np.add.reduceat(part, starts, axis=1) for part in (above, above * residuals))
    pairs = sizes * (counts - sizes)
    gains = (pairs > 0) * sums**2 / np.maximum(pairs, 1)
    best = gains.argmax(axis=0), np.arange(len(counts))
    return columns[best], cuts[best], gains[best]
