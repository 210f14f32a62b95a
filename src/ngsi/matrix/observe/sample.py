"""The rows and columns that stand for a large matrix."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Matrix, dense
from ngsi.matrix.algebra.lazy import DENSE, Dense, row_blocks
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.observation import Observation

SAMPLE_SIDE = 2000
SAMPLE_CELLS = 1_000_000
TYPED_CELLS = 500_000
"""A likelihood costs several times as much for each cell."""
RUN = 25
"""A sample is made of runs of this many neighbours, so that chains survive it."""
ORDERED_CELLS = 2_000_000
"""The most for which it is worth two passes to order the rows by their values."""


def sample(
    values: Matrix, seed: int, observation: Observation | None = None, chains: bool = True
) -> tuple[Array, Array]:
    """The rows and columns to search on: all of them, unless the matrix is large.

    Where no ``chains`` down the rows are tried, rows are taken by their values, so their order tips nothing.
    """
    rows, columns = values.shape
    sparse = not isinstance(values, DENSE)
    cells = TYPED_CELLS if observation else SAMPLE_CELLS * (2 if sparse else 1)
    short = min(rows, columns, int(np.sqrt(TYPED_CELLS / 2 if observation else SAMPLE_CELLS)))
    long = min(max(rows, columns), SAMPLE_SIDE, cells // short)
    wanted_rows, wanted_columns = (long, short) if rows >= columns else (short, long)
    rng = np.random.default_rng([seed, 1])
    found = runs_of(rows, wanted_rows, rng), runs_of(columns, wanted_columns, rng)
    if not chains and wanted_rows < rows and rows * columns <= ORDERED_CELLS:
        places = (np.arange(wanted_rows) + rng.random()) * rows / wanted_rows
        found = np.sort(order_by_value(values, np.arange(rows))[places.astype(int)]), found[1]
    if observation is not None and observation.exposed.all():
        # Rare counts say next to nothing.
        return found[0], np.sort(np.argsort(-observation.offsets, kind="stable")[:wanted_columns])
    if not isinstance(values, DENSE) or (wanted_rows, wanted_columns) == values.shape:
        return found
    return _well_observed(values, *found)


def _well_observed(values: Dense, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Drop lines that the sample all but misses. They would pass for lines without noise, and add factors."""
    seen = ~np.isnan(values[np.ix_(rows, columns)])
    by_row, by_column = (seen.mean(axis=axis) > 0.05 * seen.mean() for axis in (1, 0))
    rows = rows[by_row] if by_row.sum() >= 4 else rows
    return rows, columns[by_column] if by_column.sum() >= 2 else columns


def runs_of(count: int, wanted: int, rng: np.random.Generator) -> Array:
    if count <= wanted:
        return np.arange(count)
    edges = np.linspace(0, count, wanted // RUN + 1).astype(int)
    starts = rng.integers(edges[:-1], edges[1:] - RUN + 1)
    return (starts[:, None] + np.arange(RUN)).ravel()


def order_by_value(values: Matrix, rows: Array) -> Array:
    """These rows, in an order that follows from their cells alone, however they were stored."""
    weights = np.sin(np.arange(1, values.shape[1] + 1))

    def blocks() -> Iterator[Array]:
        return (dense(values[rows[block]]) for block in row_blocks(rows, len(weights)))

    # Prepared columns may keep their units, which must not decide the order. A gap is like no value.
    ends = np.vstack([(np.fmin.reduce(cells), np.fmax.reduce(cells)) for cells in blocks()])
    low = np.fmin.reduce(ends)
    width = np.fmax(np.fmax.reduce(ends) - low, 1e-9)
    keys = [np.nan_to_num((cells - low) / width, nan=-np.pi / 10) @ weights for cells in blocks()]
    return rows[np.argsort(np.concatenate(keys), kind="stable")]


def sampled_cells(
    values: Matrix, steps: Array | None, observation: Observation | None, seed: int, chains: bool = True
) -> Cells:
    return Cells.sampled(values, steps, *sample(values, seed, observation, chains), observation)
