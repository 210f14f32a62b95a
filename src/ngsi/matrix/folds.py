"""Which rows and columns the search looks at, and which of them each fold holds out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.arrays import Array
from ngsi.matrix.block import Block

SAMPLE_SIDE = 2000
SAMPLE_CELLS = 1_000_000
RUN = 25
"""A sample is made of runs of this many neighbours, so that chains survive it."""

SCORED_FROM = 24
"""Holding out part of an axis shorter than this would destroy the evidence for the other."""

ENOUGH_HELD_OUT = 550


def sample(values: Array, seed: int) -> tuple[Array, Array]:
    """The rows and columns to search on: all of them, unless the matrix is large."""
    rows, columns = values.shape
    sparse = not isinstance(values, np.ndarray)
    cells = SAMPLE_CELLS * (2 if sparse else 1)
    short = min(rows, columns, int(np.sqrt(SAMPLE_CELLS)))
    long = min(max(rows, columns), SAMPLE_SIDE, cells // short)
    wanted_rows, wanted_columns = (long, short) if rows >= columns else (short, long)
    rng = np.random.default_rng([seed, 1])
    found = _runs(rows, wanted_rows, rng), _runs(columns, wanted_columns, rng)
    return (
        found if sparse or (wanted_rows, wanted_columns) == values.shape else _well_observed(values, *found)
    )


def _well_observed(values: Array, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Drop lines that the sample all but misses. They would pass for lines without noise, and add factors."""
    seen = ~np.isnan(values[np.ix_(rows, columns)])
    by_row, by_column = (seen.mean(axis=axis) > 0.05 * seen.mean() for axis in (1, 0))
    rows = rows[by_row] if by_row.sum() >= 4 else rows
    return rows, columns[by_column] if by_column.sum() >= 2 else columns


def _runs(count: int, wanted: int, rng: np.random.Generator) -> Array:
    if count <= wanted:
        return np.arange(count)
    edges = np.linspace(0, count, wanted // RUN + 1).astype(int)
    starts = rng.integers(edges[:-1], edges[1:] - RUN + 1)
    return (starts[:, None] + np.arange(RUN)).ravel()


@dataclass(frozen=True)
class Fold:
    training: Block
    new_rows: Block | None
    new_columns: Block | None


@dataclass(frozen=True)
class Folds:
    """A dense block, and the fold that holds out each row and column (-1 for none)."""

    block: Block
    row_folds: Array
    column_folds: Array
    count: int

    @classmethod
    def of(cls, block: Block, seed: int) -> Folds:
        rows, columns = block.shape
        rng = np.random.default_rng([seed, 2])
        scored = rows >= min(SCORED_FROM, columns), columns >= min(SCORED_FROM, rows + 1)
        units = rows * scored[0] + columns * scored[1]
        parts = 4 if units > 100 else min(8, max(rows, columns))
        row_folds, column_folds = (
            _deal(count, parts, rng) if used else np.full(count, -1)
            for count, used in zip(block.shape, scored, strict=True)
        )
        return cls(
            block, row_folds, column_folds, int(np.clip(np.ceil(ENOUGH_HELD_OUT * parts / units), 2, parts))
        )

    def fold(self, index: int) -> Fold:
        rows, columns = np.flatnonzero(self.row_folds != index), np.flatnonzero(self.column_folds != index)
        new_rows, new_columns = (
            np.flatnonzero(self.row_folds == index),
            np.flatnonzero(self.column_folds == index),
        )
        return Fold(
            self.block.take(rows, columns),
            self.block.take(new_rows, columns) if len(new_rows) else None,
            self.block.take(rows, new_columns) if len(new_columns) else None,
        )


def _deal(count: int, parts: int, rng: np.random.Generator) -> Array:
    """Deal each stretch of neighbours among the folds, so that held-out rows keep training rows nearby."""
    hands = np.tile(np.arange(parts), (-(-count // parts), 1))
    return rng.permuted(hands, axis=1).ravel()[:count]
