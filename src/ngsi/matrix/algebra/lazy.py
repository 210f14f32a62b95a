"""A dense matrix that is never held whole: each tile is worked out from the input when it is asked for.

``amended``, ``part`` and ``ends`` take an array too, so that one piece of code serves a table of any size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ngsi import limits, progress

BLOCK_CELLS = 500_000
ALL = slice(None)

Lines: TypeAlias = NDArray[Any] | slice
Step: TypeAlias = Callable[[NDArray[Any], Lines, Lines], None]
"""Changes, in place, the cells of some rows and columns. It must be picklable, as a fitted estimator is."""


class Census(NamedTuple):
    low: NDArray[Any]
    high: NDArray[Any]
    gaps_by_row: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Lazy:
    """Some rows and columns of a source, in float64, after a step. Indexing gives a new array."""

    source: NDArray[Any] | Lazy
    rows: NDArray[Any] | None = None
    columns: NDArray[Any] | None = None
    step: Step | None = None
    whole_rows: bool = False
    """Whether the step needs every column in order to give any."""

    @cached_property
    def shape(self) -> tuple[int, int]:
        count, width = (
            length if own is None else len(own)
            for own, length in zip((self.rows, self.columns), self.source.shape, strict=True)
        )
        return count, width

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> NDArray[Any]:
        """Two arrays pick rows and columns, as they do through ``np.ix_``."""
        rows, columns = index if isinstance(index, tuple) else (index, ALL)
        if isinstance(columns, int | np.integer):
            return self[rows, [columns]][:, 0]
        rows, columns = (own if isinstance(own, slice) else np.ravel(own) for own in (rows, columns))
        shape = _count(rows, self.shape[0]), _count(columns, self.shape[1])
        touched = self.shape[1] if self.reads_whole_rows else shape[1]
        if shape[0] * touched <= 4 * BLOCK_CELLS:
            return self.read(rows, columns)
        limits.check_copies(shape, "A copy of the table")
        cells, lines = np.empty(shape), np.arange(self.shape[0])[rows]
        for block in row_blocks(cells, touched):
            cells[block] = self.read(lines[block], columns)
        return cells

    def toarray(self) -> NDArray[Any]:
        """Refused if memory is short."""
        return self[:]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.toarray(), dtype)

    @cached_property
    def survey(self) -> Census:
        return _surveyed(self)

    @property
    def reads_whole_rows(self) -> bool:
        return self.whole_rows or (isinstance(self.source, Lazy) and self.source.reads_whole_rows)

    def read(self, rows: Lines, columns: Lines) -> NDArray[Any]:
        """At once, however many cells that is."""
        wanted = ALL if self.whole_rows else columns
        index = (
            (rows if self.rows is None else self.rows[rows]),
            (wanted if self.columns is None else self.columns[wanted]),
        )
        if isinstance(self.source, Lazy):
            cells = self.source.read(*index)
        else:
            cells = np.array(tile(self.source, *index), float, order="C")
            progress.advance(cells.size / self.source.size)
        if self.step is not None:
            self.step(cells, rows, wanted)
        return np.ascontiguousarray(cells[:, columns]) if self.whole_rows else cells


Dense: TypeAlias = NDArray[Any] | Lazy
DENSE: Final = (np.ndarray, Lazy)


def _count(lines: Lines, length: int) -> int:
    if isinstance(lines, slice):
        return len(range(length)[lines])
    return int(lines.sum()) if lines.dtype == bool else len(lines)


def as_slice(lines: Lines) -> Lines:
    """Indices as a slice where they allow it, which copies nothing."""
    if isinstance(lines, slice) or lines.dtype == bool or not len(lines) or lines[0] < 0:
        return lines
    is_run = lines[-1] - lines[0] + 1 == len(lines) and (np.diff(lines) == 1).all()
    return slice(lines[0], lines[-1] + 1) if is_run else lines


def tile(matrix: Dense, rows: Lines, columns: Lines) -> NDArray[Any]:
    """It may share an array's memory."""
    rows, columns = as_slice(rows), as_slice(columns)
    if isinstance(rows, slice) or isinstance(columns, slice):
        return matrix[rows, columns]
    return matrix[np.ix_(rows, columns)]


def row_blocks(matrix: Any, width: int | None = None) -> Iterator[slice]:
    height = max(1, BLOCK_CELLS // max(1, width or matrix.shape[1]))
    return (slice(start, start + height) for start in range(0, matrix.shape[0], height))


def short_blocks(matrix: Dense) -> Iterator[slice]:
    """For a pass of a few cheap steps, which is twice as quick if a block stays in the processor's cache."""
    return row_blocks(matrix, 4 * matrix.shape[1])


def amended(matrix: Dense, step: Step, *, whole_rows: bool = False) -> Dense:
    """An array is changed in place."""
    if isinstance(matrix, Lazy):
        return Lazy(matrix, step=step, whole_rows=whole_rows)
    for block in short_blocks(matrix):
        step(matrix[block], block, ALL)
    return matrix


def part(matrix: Dense, rows: Lines = ALL, columns: Lines = ALL) -> Dense:
    """Some rows and columns, which are not to be written to."""
    own = [np.arange(length)[lines] for lines, length in zip((rows, columns), matrix.shape, strict=True)]
    moved = [
        None if np.array_equal(lines, np.arange(length)) else lines
        for lines, length in zip(own, matrix.shape, strict=True)
    ]
    if moved[0] is None and moved[1] is None:
        return matrix
    return Lazy(matrix, moved[0], moved[1]) if isinstance(matrix, Lazy) else tile(matrix, rows, columns)


def ends(matrix: Dense) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each column's least and greatest value; NaN if it has none."""
    return matrix.survey[:2] if isinstance(matrix, Lazy) else (np.fmin.reduce(matrix), np.fmax.reduce(matrix))


def gaps_by_row(matrix: Dense) -> NDArray[Any]:
    if isinstance(matrix, Lazy):
        return matrix.survey.gaps_by_row
    return np.concatenate([_gaps_by_row(matrix[block]) for block in short_blocks(matrix)])


def _gaps_by_row(cells: NDArray[Any]) -> NDArray[Any]:
    gaps = np.isnan(cells)
    return np.asarray(gaps.sum(axis=1)) if gaps.any() else np.zeros(len(cells), int)


def _surveyed(matrix: Lazy) -> Census:
    """One pass answers what several steps ask."""
    low, high = np.full((2, matrix.shape[1]), np.nan)
    gaps = np.empty(len(matrix), int)
    for block in short_blocks(matrix):
        cells = matrix[block]
        low, high = np.fmin(low, np.fmin.reduce(cells)), np.fmax(high, np.fmax.reduce(cells))
        gaps[block] = _gaps_by_row(cells)
    return Census(low, high, gaps)
