"""Cheap looks at a dense matrix for cell outliers, copied rows and grids.

Squares are avoided until the units are known, since the values may be as large as 1e200. Statistics come
from a sample of rows, and passes over the whole matrix go block by block to keep temporaries small.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import BLOCK_CELLS, Dense, row_blocks, short_blocks

BLOCK_COLUMNS = 500
MOST_NAMED = 10
BY_CHANCE = 0.2
"""Copies all stay if independent columns would give this share of them. Related ones match far more often."""


@dataclass(frozen=True)
class Places:
    """Names rows, columns and cells in notes: by label, or else by position from 0."""

    row_labels: Sequence[Any] | None = None
    column_labels: Sequence[Any] | None = None

    def cell(self, row: int, column: int) -> str:
        return f"row {_label(self.row_labels, row)}, column {_label(self.column_labels, column)}"

    def rows(self, found: Array, kind: str = "") -> str:
        names = [_label(self.row_labels, row) for row in found[:MOST_NAMED]]
        return _listing(len(found), f"{kind} row", names, ", ")

    def columns(self, found: Array, kind: str = "") -> str:
        names = [_label(self.column_labels, column) for column in found[:MOST_NAMED]]
        return _listing(len(found), f"{kind} column", names, ", ")

    def cells(self, found: Array) -> str:
        return _listing(len(found), "cell outlier", [self.cell(*cell) for cell in found[:MOST_NAMED]], "; ")


def _label(labels: Sequence[Any] | None, position: int) -> str:
    label = position if labels is None else labels[position]
    return repr(str(label)) if isinstance(label, str) else str(label)


def _listing(count: int, noun: str, names: list[str], separator: str) -> str:
    more = [f"and {count - len(names):,} more"] if count > len(names) else []
    return f"{count:,} {noun.strip()}{'s' * (count != 1)} ({separator.join(names + more)})"


def column_blocks(width: int) -> list[slice]:
    count = -(-width // BLOCK_COLUMNS)
    return [slice(width * block // count, width * (block + 1) // count) for block in range(count)]


def sample_rows(matrix: Dense, columns: slice = slice(None)) -> Array:
    """The whole of a small matrix, or a fixed random choice of rows. Never write to it."""
    count = int(np.clip(BLOCK_CELLS // matrix.shape[1], 300, 4000))
    if len(matrix) <= 2 * count:
        return matrix[:, columns]
    return matrix[np.sort(np.random.default_rng(0).choice(len(matrix), count, replace=False)), columns]


def first_cell(matrix: Dense, test: Callable[[Array], Array]) -> tuple[int, int] | None:
    for block in row_blocks(matrix):
        if (found := test(matrix[block])).any():
            row, column = divmod(int(found.argmax()), matrix.shape[1])
            return block.start + row, column
    return None


def columns_where(matrix: Dense, test: Callable[[Array], Array]) -> Array:
    """Whether each column has a cell that passes the test."""
    return np.asarray(
        reduce(np.logical_or, (test(matrix[block]).any(axis=0) for block in row_blocks(matrix)))
    )


def distinct_values(matrix: Dense, most: int) -> list[Array]:
    """The least ``most`` values of each column, in order."""
    found = np.empty((matrix.shape[1], 0))
    for block in row_blocks(matrix):
        ordered = np.sort(np.hstack([found, matrix[block].T]), axis=1)
        ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = np.nan
        found = np.sort(ordered, axis=1)[:, :most]
    return [own[~np.isnan(own)] for own in found]


def whole_numbers(values: Array) -> bool:
    return bool(np.all((values == np.rint(values)) & (np.abs(values) < 2**40), where=~np.isnan(values)))


def column_profile(matrix: Dense) -> tuple[Array, Array, Array]:
    """Each column's median, a spread that ignores its farthest tenth (0 if unknown), and its grid step."""
    blocks = [_profile(sample_rows(matrix, block)) for block in column_blocks(matrix.shape[1])]
    median, spread, steps = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    for column in np.flatnonzero(np.isnan(median)):
        median[column] = np.nanmedian(matrix[:, column])
    return median, spread, steps


def _profile(sample: Array) -> tuple[Array, Array, Array]:
    each = np.arange(sample.shape[1])
    ordered = np.sort(sample, axis=0)
    count = (~np.isnan(ordered)).sum(axis=0)
    median = ordered[count // 2, each]
    distance = np.sort(np.abs(ordered - median), axis=0)
    spread = distance[np.minimum(count * 9 // 10, count - 2).clip(0), each] / 1.645
    # In a column that is nearly all one value, the others say what is ordinary.
    others = (distance > 0).sum(axis=0)
    typical_other = np.where(others >= 3, distance[(count - 1 - others // 2).clip(0), each], 0)
    spread = np.where(count >= 4, np.where(others > count // 4, spread, typical_other), 0)

    gaps = np.diff(ordered, axis=0)
    steps = np.min(gaps, axis=0, where=gaps > 0, initial=np.inf)
    tied = (gaps == 0).any(axis=0) & np.isfinite(steps)
    with np.errstate(over="ignore", invalid="ignore"):
        multiples = gaps[:, tied] / steps[tied]
        tied[tied] = ~(np.abs(multiples - np.rint(multiples)) > 0.01).any(axis=0)
    return median, spread, np.where(tied, steps, 0)


def original_rows(matrix: Dense, seen: Array, spread: Array, steps: Array) -> Array:
    """For each row, the first row that equals it, if the copies look like repeated records; else itself.

    A copy of a held-out row in the training rows would pass for structure. But a few distinct rows, each
    repeated many times, are noise-free clusters, and rows of a few coarse values match by chance. Both
    are left alone.
    """
    itself = np.arange(len(matrix))
    if steps.all() and np.log(np.maximum(spread / steps, 1)).sum() < 2 * np.log(len(matrix)):
        return itself
    weights = np.random.default_rng(0).integers(2**63, size=matrix.shape[1], dtype=np.uint64) * 2 + 1

    def bits(rows: Array | slice) -> Array:
        return matrix[rows].view(np.uint64)

    keys = np.concatenate([(own ^ (own >> 31)) @ weights for own in map(bits, short_blocks(matrix))])
    _, first, group, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    original = np.where(seen, first[group], itself)
    copies = np.flatnonzero(original != itself)
    distinct = seen.sum() - len(copies)
    stacked = np.ptp(counts[seen[first]]) == 0
    if distinct < 20 or (distinct < min(seen.sum() / 5, 100) and not stacked):
        return itself
    if not len(copies) or _chance_copies(matrix, first[seen[first]]) > BY_CHANCE * len(copies):
        return itself
    usual = sample_rows(matrix)[:, :BLOCK_COLUMNS]
    for block in row_blocks(copies, matrix.shape[1]):
        rows = copies[block]
        by_chance = len(matrix) * _chances(matrix[rows], usual) > 0.1
        own = rows[by_chance | (bits(rows) != bits(original[rows])).any(axis=1)]
        original[own] = own
    return original


def _chance_copies(matrix: Dense, distinct: Array) -> float:
    """How many pairs of rows would match if each column drew its values independently."""
    rows = matrix[distinct[evenly(len(distinct), 1000)], :BLOCK_COLUMNS]
    ties = [np.unique(column, return_counts=True)[1] for column in rows.T]
    return len(matrix) ** 2 / 2 * float(np.prod([own @ (own - 1) / len(rows) ** 2 for own in ties]))


def _chances(rows: Array, usual: Array) -> Array:
    """Of each row, if columns were independent and only their median recurred, as a floor of 0 does."""
    if rows.shape[1] > usual.shape[1]:
        return np.zeros(len(rows))
    medians = np.sort(usual, axis=0)[(~np.isnan(usual)).sum(axis=0) // 2, np.arange(usual.shape[1])]
    return np.asarray((rows == medians).all(axis=1) * (usual == medians).mean(axis=0).prod())
