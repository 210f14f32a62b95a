"""Which rows and columns each fold holds out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.sample import order_by_value

ENOUGH_HELD_OUT, MOST_HELD_OUT = 100, 550
"""The rows and columns on which every structure is scored, and those on which a close call is."""


@dataclass(frozen=True)
class Fold:
    training: Cells
    new_rows: Cells | None
    new_columns: Cells | None


@dataclass(frozen=True)
class Folds:
    """A dense block, and the fold that holds out each row and column (-1 for none)."""

    block: Cells
    row_folds: Array
    column_folds: Array
    count: int
    """How many every score rests on, so that scores of one table can be compared."""
    most: int
    rows: Array
    """Which rows of the whole matrix the block holds."""
    order: Array
    """That in which the folds take the block's rows."""

    @classmethod
    def of(cls, block: Cells, split: int, row_groups: Array | None = None, chains: bool = True) -> Folds:
        """Rows of one group, such as the tokens of one text, are held out together if groups are many.

        So that the way rows were stored tips no fit, they are dealt in the order of their values. They are
        fitted in that order too, unless ``chains`` down the rows are tried. Each ``split`` is another deal.
        """
        assert block.rows is not None
        rows, columns = block.shape
        rng = np.random.default_rng([split, 2])
        scored = rows >= min(policy.NARROW, columns), columns >= min(policy.NARROW, rows + 1)
        units = rows * scored[0] + columns * scored[1]
        parts = 4 if units > 100 else 5 if units > 24 else min(8, max(rows, columns))
        row_folds, column_folds = (
            _deal(count, parts, rng) if used else np.full(count, -1)
            for count, used in zip(block.shape, scored, strict=True)
        )
        by_value = order_by_value(
            block.values if block.weights is None else np.where(block.weights, block.values, np.nan),
            np.arange(rows),
        )
        order = np.arange(rows) if chains else by_value
        row_folds = row_folds[np.argsort(by_value)]
        if row_groups is not None and scored[0]:
            distinct, group = np.unique(row_groups[block.rows], return_inverse=True)
            row_folds = _deal(len(distinct), parts, rng)[group] if len(distinct) >= 2 * parts else row_folds
        count = int(min(np.ceil(ENOUGH_HELD_OUT * parts / units), parts))
        most = int(np.clip(np.ceil(MOST_HELD_OUT * parts / units), 2, parts))
        return cls(block, row_folds, column_folds, count, most, block.rows, order)

    @property
    def held_out(self) -> tuple[bool, bool]:
        """Whether any rows are, and any columns."""
        return bool(self.row_folds.max() >= 0), bool(self.column_folds.max() >= 0)

    def training_rows(self, index: int) -> Array:
        """Of the block."""
        return self.order[self.row_folds[self.order] != index]

    def fold(self, index: int) -> Fold:
        rows, columns = self.training_rows(index), np.flatnonzero(self.column_folds != index)
        new_rows = self.order[self.row_folds[self.order] == index]
        new_columns = np.flatnonzero(self.column_folds == index)
        return Fold(
            self.block.take(rows, columns),
            self.block.take(new_rows, columns) if len(new_rows) else None,
            self.block.take(rows, new_columns) if len(new_columns) else None,
        )


def _deal(count: int, parts: int, rng: np.random.Generator) -> Array:
    """Deal each stretch of neighbours among the folds, so that each fold is a fair sample of them."""
    hands = np.tile(np.arange(parts), (-(-count // parts), 1))
    return rng.permuted(hands, axis=1).ravel()[:count]
