"""How far an expected value may lie beyond the values that its column was seen to take.

A fit on a logarithmic scale can be off by a few units there, which is by decades in the input's units.
"""

from __future__ import annotations

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import Dense, ends
from ngsi.matrix.columns.types import ColumnTypes, unwarp
from ngsi.matrix.prepare.screening import column_blocks, sample_rows

MARGIN = 0.5
"""As a share of the column's range, at either end."""


def widened(low: Array, high: Array) -> Array:
    """(columns, 2)"""
    with np.errstate(over="ignore"):
        margin = MARGIN * high - MARGIN * low
        return np.column_stack([low - margin, high + margin])


def _rounded_inward(seen: Array, sample: Array, logged: Array) -> Array:
    """Exact ends would let a model give away a row that is far out in every column."""
    with np.errstate(all="ignore"):
        counts = (~np.isnan(sample)).sum(axis=0)
        mean = np.nansum(sample / counts, axis=0)
        step = np.minimum(np.nansum(np.abs(sample - mean) / counts, axis=0), np.where(logged, 1, np.inf)) / 8
        rounded = mean + np.trunc((seen - mean) / step) * step
    # An end of 0 or below must stay so, since it says what signs the column can have.
    return np.where(np.isfinite(rounded) & (logged | (np.sign(rounded) == np.sign(seen))), rounded, seen)


def reach_of(work: Dense, types: ColumnTypes, log_shift: float | None, limit: Array) -> Array:
    """In the input's units, from the cells after any warp and each column's least detection limit."""
    own, sample = types.warped, sample_rows(work)
    seen, in_logs = np.array(ends(work)), (types.power == 0) | (log_shift is not None)
    # Of a wide matrix, the sample is every row.
    for block in column_blocks(work.shape[1]):
        seen[:, block] = _rounded_inward(seen[:, block], sample[:, block], in_logs[block])
    seen[:, own] = unwarp(seen[:, own], types.power[own])
    if log_shift is not None:
        seen = log_shift * np.expm1(seen) if log_shift else np.exp(seen)
    low, reach = seen[0], widened(*seen)
    logged = (types.power != 1) | (log_shift is not None)
    reach[logged, 0] = np.maximum(reach[:, 0], (1 - MARGIN) * low)[logged]
    # A few values say little of a range, and a straight line does not run away.
    few = (~np.isnan(sample)).sum(axis=0) < policy.ENOUGH_TO_SHOW_A_FLOOR
    reach[few & ~logged & ~types.has_log_link] = -np.inf, np.inf
    # Nothing was seen of how low the non-detects go.
    limited = np.isfinite(limit)
    reach[limited, 0] = np.where((low >= 0) & (limit > 0), 0, -np.inf)[limited]
    return reach
