"""The note on columns that are modelled beside their own logarithms."""

from __future__ import annotations

import numpy as np

from ngsi.io.table import Table
from ngsi.io.wording import listed
from ngsi.matrix.algebra.arrays import dense, evenly
from ngsi.matrix.prepare.formulas import MOST_COLUMNS, find_logarithms

ROWS_FOR_LOGARITHMS = 200


def logarithm_notes(table: Table) -> list[str]:
    """Only linear copies are left out of the fit, so the user must choose between a column and its log."""
    if not 1 < table.shape[1] <= MOST_COLUMNS or not table.shape[0]:
        return []
    rows = dense(table.values[evenly(table.shape[0], ROWS_FOR_LOGARITHMS)]).astype(float)
    with np.errstate(all="ignore"):
        pairs = sorted(own.columns.tolist() for own in find_logarithms(rows, np.full(rows.shape[1], np.nan)))
    if not pairs:
        return []
    sources, logs = (listed(table.column_labels[list(side)]) for side in zip(*pairs, strict=True))
    return [
        f"Modelled {sources} twice, also as the logarithm {logs}. Such a pair can pass for a factor, so "
        "leave one of each out with drop= (--drop)."
    ]
