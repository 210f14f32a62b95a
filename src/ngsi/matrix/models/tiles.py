"""A large matrix, dense with NaN gaps or sparse, cut into blocks as they are needed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import cast

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Matrix, dense
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.observe.cells import Cells, noise_floor
from ngsi.matrix.observe.observation import Observation

TILE_CELLS = 1_000_000
SHORTEST_RUN = 400
"""Lines that share a noise prior, or a stretch of a chain, should not be fewer."""


def cut(lines: Array, most: int) -> list[Array]:
    """Runs of nearly equal length."""
    return np.array_split(lines, -(-len(lines) // max(most, 1))) if len(lines) else []


def as_slice(lines: Array) -> Array | slice:
    """Increasing indices as a slice where they allow it, which copies nothing."""
    return slice(lines[0], lines[-1] + 1) if lines[-1] - lines[0] + 1 == len(lines) else lines


class Tiles:
    def __init__(
        self,
        values: Matrix,
        steps: Array | None,
        observation: Observation | None = None,
        positions: Array | None = None,
    ) -> None:
        self.observation = observation
        self.values, self.floor = cast(Array, values), noise_floor(values, steps)
        self.dense = isinstance(values, np.ndarray)
        self.rows, self.columns = (np.arange(count) for count in values.shape)
        self.positions = self.rows if positions is None else positions

    def rows_of(self, block: Cells) -> Array:
        assert block.rows is not None
        return np.searchsorted(self.positions, block.rows)

    def cells(self, rows: Array, columns: Array) -> Array:
        if len(columns) == len(self.columns):
            return self.values[as_slice(rows)]
        if not self.dense:
            return self.values[as_slice(rows)][:, as_slice(columns)]
        if isinstance(as_slice(rows), slice) or isinstance(as_slice(columns), slice):
            return self.values[as_slice(rows), as_slice(columns)]
        return self.values[np.ix_(rows, columns)]

    def block(self, rows: Array, columns: Array) -> Cells:
        if self.observation is None:
            block = Cells.of(self.cells(rows, columns))
        else:
            block = Cells.of(dense(self.cells(rows, columns)), None, self.observation.take(rows, columns))
        return replace(block, rows=self.positions[rows], columns=columns, floor=self.floor[columns])

    def runs(self, lines: Array, across: int, size: int) -> list[Array]:
        """Runs of lines that are ``across`` long, whose codes of this size can be inferred at once."""
        most = 2 * TILE_CELLS // size**2
        return cut(lines, max(min(most, TILE_CELLS // across) if self.dense else most, SHORTEST_RUN))

    def pieces(self, lines: Array, across: int, size: int) -> list[Array]:
        """Runs of lines that are ``across`` long, which make one tile."""
        return cut(lines, TILE_CELLS // max(across, size**2 // 4) if self.dense else len(lines))

    def regression(self, rows: Array, columns: Array, codes: Posterior) -> Regression:
        """Some columns regressed on the codes of some rows."""

        def parts() -> Iterator[Regression]:
            for some in self.pieces(np.arange(len(rows)), len(columns), codes.mean.shape[1]):
                own = codes.take(some)
                yield Regression.of(self.block(rows[some], columns), own.mean, own.covariance)

        return reduce(Regression.joined, parts())

    @cached_property
    def margins(self) -> Regression:
        """Each column's count, mean and spread."""
        nothing = Posterior(np.zeros((len(self.rows), 1)), np.zeros((1, 1, 1)), np.zeros(len(self.rows)))
        return self.regression(self.rows, self.columns, nothing)

    @cached_property
    def gaps_by_row(self) -> Array:
        if not self.dense:
            return np.zeros(len(self.rows), int)
        runs = self.pieces(self.rows, len(self.columns), 1)
        return np.concatenate([np.isnan(self.cells(rows, self.columns)).sum(axis=1) for rows in runs])


class GapValues:
    """One number for each gap, in the order of ``np.nonzero``. A row's tiles must come from left to right."""

    def __init__(self, tiles: Tiles) -> None:
        ends = np.cumsum(tiles.gaps_by_row)
        self.values, self._next = np.empty(ends[-1]), ends - tiles.gaps_by_row

    def put(self, rows: Array, gaps: Array, cells: Array) -> None:
        counts = gaps.sum(axis=1)
        places = np.repeat(self._next[rows] - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        self.values[places] = np.broadcast_to(cells, gaps.shape)[gaps]
        self._next[rows] += counts
