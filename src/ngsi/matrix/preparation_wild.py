"""Wild cells: the few that are far outside both their row and their column, such as typing errors."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.arrays import Array
from ngsi.matrix.preparation_cells import BLOCK_CELLS, column_profile, row_blocks, sample_rows
from ngsi.matrix.preparation_scale import factor_signal

SUSPECT = 3.0


def wild_cells(matrix: Array, median: Array, spread: Array) -> Array:
    """Their positions, (count, 2), given each column's median and robust spread."""
    spread = np.where(spread > 0, spread, np.inf)
    wild = _far_cells(matrix, median, spread)
    if not len(wild) or matrix.size > 2 * BLOCK_CELLS:
        return wild
    # Whatever made those cells probably made milder ones too, which show once the signal is removed.
    with np.errstate(over="ignore"):
        scores = ((matrix - median) / spread).clip(-1e50, 1e50)
    suspects = _within_rows(np.abs(scores)) > SUSPECT
    residual = scores - factor_signal(np.where(suspects, np.nan, scores))
    middle, noise, _ = column_profile(residual)
    milder = _far_cells(residual, middle, np.maximum(noise, 1e-3), 0.7)
    return np.unique(np.concatenate([wild, milder[suspects[milder[:, 0], milder[:, 1]]]]), axis=0)


def _far_cells(matrix: Array, median: Array, spread: Array, leniency: float = 1.0) -> Array:
    """The cells past a limit on their distance, measured against their column and then their row.

    The limit is extrapolated from the bulk of the cells. It is about 7 standard deviations where the bulk
    is Gaussian and hundreds where it is heavy-tailed, so that real heavy tails are left to the grammar.
    """

    def distances(rows: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.abs(rows - median) / spread)

    nothing = np.empty((0, 2), int)
    bulk = sample_rows(matrix)
    bulk = distances(bulk[:: 1 + bulk.size // (2 * BLOCK_CELLS)])
    bulk = _within_rows(bulk)[bulk > 0]
    if len(bulk) < 8:
        return nothing
    inner, outer = np.quantile(bulk, [0.7, 0.95], method="lower")
    # The spread of a short column is itself uncertain.
    limit = max(outer, 1.96) * np.clip(outer / inner, 1.89, 1e3) ** 4 / 3.5 * (1 + (15 / len(matrix)) ** 2)
    limit *= leniency
    found = [nothing]
    for block in row_blocks(matrix):
        distance = distances(matrix[block])
        suspects = np.flatnonzero((distance > limit).any(axis=1))
        rows, columns = np.nonzero(_within_rows(distance[suspects]) > limit)
        found.append(np.column_stack([suspects[rows] + block.start, columns]))
    wild = np.concatenate(found)
    # Many far cells in one column are a group of their own, and many in one row are a far row.
    in_column, in_row = (np.bincount(wild[:, axis])[wild[:, axis]] for axis in (1, 0))
    few = (in_column <= max(3, 0.08 * len(matrix))) & (in_row <= max(2, 0.4 * matrix.shape[1]))
    return np.asarray(wild[few])


def _within_rows(distance: Array) -> Array:
    """Distances relative to their row's own typical one, where that is larger than usual."""
    count = (~np.isnan(distance)).sum(axis=1)
    typical = np.sort(distance, axis=1)[np.arange(len(distance)), (count - 1) // 2] / 0.675
    with np.errstate(invalid="ignore"):
        return np.asarray(distance / np.fmax(typical, 1)[:, None])
