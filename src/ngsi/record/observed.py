"""The input's numbers as a fit understood them, for answers that are worked out from the cells themselves."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.record.memory import remembered
from ngsi.record.modelling import training_rows
from ngsi.record.record import Record


@remembered
def non_detect_moments(record: Record) -> tuple[Array, Array]:
    """The model's mean and variance for each of ``prepared.non_detects``, in linear units."""
    prepared = record.prepared
    rows, columns, _ = prepared.censored_cells()
    (lines, line_of), found = np.unique(rows, return_inverse=True), np.empty((2, len(rows)))
    for block in row_blocks(lines, 4 * len(prepared.columns)) if len(rows) else ():
        own = (line_of >= block.start) & (line_of < block.stop)
        moments = np.array(record.distribution.expected(training_rows(prepared, lines[block])))
        found[:, own] = moments[:, line_of[own] - block.start, columns[own]]
    return found[0], found[1]


def observed_values(record: Record, rows: slice = slice(None)) -> Array:
    """A run of rows of the modelled columns. Sentinels and cell outliers are gaps; non-detects are filled."""
    prepared = record.prepared
    values, first = prepared.known(record.modelled.values[rows]), rows.start or 0
    outliers = prepared.outliers[:, 0], prepared.outliers[:, 1], np.full(len(prepared.outliers), np.nan)
    fills = prepared.to_units(non_detect_moments(record)[0], prepared.censored_cells()[1])
    for lines, columns, cells in (outliers, (*prepared.non_detects[:2], fills)):
        own = (lines >= first) & (lines < first + len(values))
        values[lines[own] - first, columns[own]] = cells[own]
    return values
