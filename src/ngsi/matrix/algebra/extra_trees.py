"""Extremely randomised trees (Geurts et al. 2006), for several columns of a table, grown a level at a time.

Only the branches that some query takes are grown, and nothing is kept of them. A cut lies between two of its
node's rows, not between its extremes, so that no level needs a sort.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ngsi.matrix.algebra.arrays import Array

TREES, CANDIDATES, LEAF_ROWS = 12, 8, 3
SUBSETS = 64
"""Of candidates, among which each node draws. They are laid out once, so that a row's lie side by side."""
BATCH_ROWS = 30_000
"""In all trees that are grown together. More would not stay in the processor's cache."""


class Task(NamedTuple):
    """One column, to be predicted from the others."""

    column: int
    known: Array
    """The rows to learn from."""
    queries: Array
    left_out: Array
    """For each query, the place among the ``known`` of a row that must not inform its answer, or -1."""


def votes(cells: Array, tasks: Sequence[Task], rng: np.random.Generator) -> Iterator[Array]:
    """For each task, each tree's answer to each query, or NaN if it saw no row or the one left out."""
    cells = np.asarray(cells, np.float32, order="C")
    step = max(BATCH_ROWS // (TREES * max(len(task.known) for task in tasks)), 1)
    for start in range(0, len(tasks), step):
        batch = tasks[start : start + step]
        ends = np.cumsum([TREES * len(task.queries) for task in batch])
        yield from (own.reshape(TREES, -1) for own in np.split(_grown(cells, batch, rng), ends[:-1]))


def _roots(task: Task, first: int, rng: np.random.Generator) -> tuple[Array, Array, Array, Array]:
    """Each tree's number beside each of its rows, in a random order, and beside each query. -1 abstains."""
    in_bag, tried = np.ones((TREES, len(task.known)), bool), np.unique(task.left_out[task.left_out >= 0])
    in_bag[:, tried] = rng.permuted(np.tile(np.arange(TREES)[:, None] % 2, len(tried)), axis=0)
    order = rng.permuted(np.arange(in_bag.size).reshape(in_bag.shape), axis=1).ravel()
    trees, rows = np.divmod(order[in_bag.take(order)], len(task.known))
    answers = ((task.left_out < 0) | ~in_bag[:, task.left_out]) & in_bag.any(axis=1, keepdims=True)
    places = np.where(answers, first + np.arange(TREES)[:, None], -1)
    return first + trees, task.known[rows], places.ravel(), np.tile(task.queries, TREES)


def _grown(cells: Array, tasks: Sequence[Task], rng: np.random.Generator) -> Array:
    """The mean output in each query's leaf. ``nodes`` are where the rows are, and ``places`` the queries."""
    roots = (_roots(task, TREES * at, rng) for at, task in enumerate(tasks))
    nodes, rows, places, queries = (np.concatenate(part) for part in zip(*roots, strict=True))
    targets, found = np.repeat([task.column for task in tasks], TREES), np.full(len(places), np.nan)
    outputs, asked = cells[rows, targets[nodes]], np.flatnonzero(places >= 0)
    subsets = rng.permuted(np.tile(np.arange(cells.shape[1]), (SUBSETS, 1)), axis=1)[:, :CANDIDATES]
    used, width, places = np.bincount(rows, minlength=len(cells)) > 0, subsets.shape[1], places[asked]
    lines, rows = cells[used].take(subsets, axis=1).reshape(-1, width), SUBSETS * (used.cumsum() - 1)[rows]
    for _ in range(2 * int(used.sum()).bit_length()):
        counts = np.bincount(nodes, minlength=len(targets))
        means = (np.bincount(nodes, outputs, len(targets)) / np.maximum(counts, 1)).astype(np.float32)
        found[asked] = means[places]
        is_live = (counts > LEAF_ROWS) & (np.bincount(places, minlength=len(targets)) > 0)
        if not is_live.any():
            break
        # The nodes that go on are numbered afresh.
        numbers, kept = is_live.cumsum() - 1, is_live[nodes].nonzero()
        nodes, rows, outputs = numbers[nodes[kept]], rows[kept], outputs[kept]
        targets, counts, means = targets[is_live], counts[is_live], means[is_live]
        drawn = rng.integers(SUBSETS, size=len(targets))
        inputs, columns = lines.take(rows + drawn[nodes], axis=0), subsets.take(drawn, axis=0)
        cuts = _random_cuts(inputs, nodes, len(targets), rng)
        above = inputs > cuts.take(nodes, axis=0)
        gains = _gains(above, nodes, outputs - means[nodes], counts) * (columns != targets[:, None])
        best = gains.argmax(axis=1)
        columns, cuts, gains = (x.take(np.arange(0, x.size, width) + best) for x in (columns, cuts, gains))
        going = (is_live[places] & (gains[numbers[places]] > 1e-12)).nonzero()
        places, asked, targets = numbers[places[going]], asked[going], targets.repeat(2)
        places = 2 * places + (cells[queries[asked], columns[places]] > cuts[places])
        nodes = 2 * nodes + above.take(np.arange(0, above.size, width) + best[nodes])
    return found


def _random_cuts(inputs: Array, nodes: Array, count: int, rng: np.random.Generator) -> Array:
    """For each node and candidate, somewhere between the node's first row and its last."""
    places, first, last = np.arange(len(nodes)), np.empty(count, int), np.empty(count, int)
    first[nodes[::-1]], last[nodes] = places[::-1], places
    start = inputs.take(first, axis=0)
    return np.asarray(start + (inputs.take(last, axis=0) - start) * rng.random(start.shape, np.float32))


def _gains(above: Array, nodes: Array, residuals: Array, counts: Array) -> Array:
    """The fall in each node's mean squared error under each cut."""
    members = sparse.csc_array((residuals, nodes, np.arange(len(nodes) + 1)), (len(counts), len(nodes)))
    sums = members @ (above := above.astype(np.float32))
    members.data = np.ones_like(residuals)
    sizes = members @ above
    pairs = sizes * (counts.astype(np.float32)[:, None] - sizes)
    return np.asarray((pairs > 0) * sums**2 / np.maximum(pairs, 1))
