"""The input's numbers as a fit understood them, for answers that are worked out from the cells themselves."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.fit.below_limits import BelowLimits
from ngsi.record.memory import remembered
from ngsi.record.record import Record


@remembered
def non_detect_fills(record: Record) -> tuple[Array, Array]:
    """The mean and standard deviation of each of ``prepared.non_detects``, in the input's units."""
    return BelowLimits.of(record.prepared, record.summary).moments()


def observed_values(record: Record, rows: slice = slice(None)) -> Array:
    """A run of rows of the modelled columns. Sentinels and wild cells are gaps; non-detects are filled."""
    prepared = record.prepared
    values, first = prepared.known(record.modelled.values[rows]), rows.start or 0
    wild = prepared.wild[:, 0], prepared.wild[:, 1], np.full(len(prepared.wild), np.nan)
    for lines, columns, cells in (wild, (*prepared.non_detects[:2], non_detect_fills(record)[0])):
        own = (lines >= first) & (lines < first + len(values))
        values[lines[own] - first, columns[own]] = cells[own]
    return values
