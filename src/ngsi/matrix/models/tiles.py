"""A large matrix, dense with NaN gaps or sparse, cut into blocks as they are needed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import cast

import numpy as np

from ngsi.io.files.scratch import allocate
from ngsi.matrix.algebra.arrays import Array, Matrix, dense
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.algebra.lazy import DENSE, as_slice, gaps_by_row, tile
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.observe.cells import Cells, noise_floor
from ngsi.matrix.observe.observation import Observation

TILE_CELLS = 1_000_000
TILE_STORED_CELLS = 4_000_000
KEPT_COVARIANCES = 4 * TILE_CELLS
"""Past this many numbers, the rows' covariances are kept only as their mean."""
SHORTEST_RUN = 400
"""Lines that share a noise prior, or a stretch of a chain, should not be fewer."""


def cut(lines: Array, most: int) -> list[Array]:
    """Runs of nearly equal length."""
    return np.array_split(lines, -(-len(lines) // max(most, 1))) if len(lines) else []


def keeps_covariances(count: int, size: int) -> bool:
    return count * size**2 <= KEPT_COVARIANCES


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
        self.dense = isinstance(values, DENSE)
        self.rows, self.columns = (np.arange(count) for count in values.shape)
        self.positions = self.rows if positions is None else positions
        self._most_cells = TILE_CELLS
        if not isinstance(values, DENSE):
            self._most_cells = TILE_STORED_CELLS * values.shape[0] * values.shape[1] // max(values.nnz, 1)

    def rows_of(self, block: Cells) -> Array:
        assert block.rows is not None
        return np.searchsorted(self.positions, block.rows)

    def cells(self, rows: Array, columns: Array) -> Array:
        if len(columns) == len(self.columns):
            return self.values[as_slice(rows)]
        if not self.dense:
            return self.values[as_slice(rows)][:, as_slice(columns)]
        return tile(self.values, rows, columns)

    def block(self, rows: Array, columns: Array) -> Cells:
        if self.observation is None:
            block = Cells.of(self.cells(rows, columns))
        else:
            block = Cells.of(dense(self.cells(rows, columns)), None, self.observation.take(rows, columns))
        return replace(block, rows=self.positions[rows], columns=columns, floor=self.floor[columns])

    def runs(self, lines: Array, across: int, size: int) -> list[Array]:
        """Runs of lines that are ``across`` long, whose codes of this size can be inferred at once."""
        return cut(lines, max(min(2 * TILE_CELLS // size**2, self._most_cells // across), SHORTEST_RUN))

    def pieces(self, lines: Array, across: int, size: int) -> list[Array]:
        """Runs of lines that are ``across`` long, which make one tile."""
        return cut(lines, self._most_cells // max(across, size**2 // 4))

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
        return gaps_by_row(self.values) if self.dense else np.zeros(len(self.rows), int)

    def gap_columns(self) -> Iterator[tuple[slice, Array]]:
        """Runs of gaps in the order of ``np.nonzero``, and the column of each."""
        done = 0
        for rows in self.pieces(self.rows[self.gaps_by_row > 0], len(self.columns), 1):
            columns = np.nonzero(np.isnan(self.cells(rows, self.columns)))[1]
            yield slice(done, done + len(columns)), columns
            done += len(columns)


class GapValues:
    """One number for each gap, in the order of ``np.nonzero``. A row's tiles must come from left to right."""

    def __init__(self, tiles: Tiles) -> None:
        ends = np.cumsum(tiles.gaps_by_row)
        self.values, self._next = allocate((int(ends[-1]),)), ends - tiles.gaps_by_row

    def put(self, rows: Array, gaps: Array, cells: Array) -> None:
        counts = gaps.sum(axis=1)
        places = np.repeat(self._next[rows] - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        self.values[places] = np.broadcast_to(cells, gaps.shape)[gaps]
        self._next[rows] += counts
