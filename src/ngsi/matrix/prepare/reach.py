"""How far an expected value may lie beyond the values that its column was seen to take.

A fit on a logarithmic scale can be off by a few units there, which is by decades in the input's units.
"""

from __future__ import annotations

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import Dense, ends
from ngsi.matrix.columns.types import ColumnTypes, unwarp
from ngsi.matrix.prepare.screening import sample_rows

MARGIN = 0.5
"""As a share of the column's range, at either end."""


def widened(low: Array, high: Array) -> Array:
    """(columns, 2). Rounded inward, or a model would give away a row that is far out in every column."""
    with np.errstate(all="ignore"):
        margin = MARGIN * high - MARGIN * low
        exact, step = np.array([low - margin, high + margin]), 2 ** np.floor(np.log2(margin / 4))
        rounded = np.array([np.ceil(exact[0] / step), np.floor(exact[1] / step)]) * step
    return np.where(np.isfinite(rounded), rounded, exact).T


def reach_of(work: Dense, types: ColumnTypes, log_shift: float | None, limit: Array) -> Array:
    """In the input's units, from the cells after any warp and each column's least detection limit."""
    own, seen = types.warped, np.array(ends(work))
    seen[:, own] = unwarp(seen[:, own], types.power[own])
    if log_shift is not None:
        seen = log_shift * np.expm1(seen) if log_shift else np.exp(seen)
    low, reach = seen[0], widened(*seen)
    logged = (types.power != 1) | (log_shift is not None)
    reach[logged, 0] = np.maximum(reach[:, 0], (1 - MARGIN) * low)[logged]
    # A few values say little of a range, and a straight line does not run away.
    few = (~np.isnan(sample_rows(work))).sum(axis=0) < policy.ENOUGH_TO_SHOW_A_FLOOR
    reach[few & ~logged & ~types.has_log_link] = -np.inf, np.inf
    # Nothing was seen of how low the non-detects go.
    limited = np.isfinite(limit)
    reach[limited, 0] = np.where((low >= 0) & (limit > 0), 0, -np.inf)[limited]
    return reach
