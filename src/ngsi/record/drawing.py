"""New rows from a fit, in the input's form.

A new row takes its cluster, binary features, covariates and depth from a random row of the table. Its
continuous codes and its noise are drawn afresh, like those of that cluster, and then go through each
column's likelihood.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import whole_number
from ngsi.limits import check_memory
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.explain.copula import draw_like
from ngsi.matrix.prepare.non_detects import least_limits
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.types import DISCRETE, zero_floors
from ngsi.matrix.rules.registry import code_noun, ordered_axes
from ngsi.record.record import Record
from ngsi.record.window import Window, some_rows

LEARNING_CELLS = 1_000_000
FEWEST_IN_A_CLUSTER = 8
MOST_DECIMALS = 6


def sample(record: Record, n: int, seed: int) -> Any:
    n, rng = whole_number("n", n), np.random.default_rng([whole_number("seed", seed, least=0), *b"sample"])
    prepared = record.prepared
    check_memory(8 * 8 * n * len(prepared.constants), f"A sample of {n:,} rows")
    with np.errstate(all="ignore"):
        window, cells = _drawn(record, n, rng)
        return _like_input(record, _in_units(record, window.linear(cells), rng))


def _drawn(record: Record, n: int, rng: np.random.Generator) -> tuple[Window, Array]:
    """The rows that the new ones take after, and the new cells in prepared units."""
    prepared, summary = record.prepared, record.summary
    (count, width), ordered = prepared.values.shape, "row" in ordered_axes(summary.structure)
    ordered |= bool(record.periods)
    most = LEARNING_CELLS // width
    rows = np.arange(min(count, max(most, 300))) if ordered else some_rows(count, most)
    known, side = Window(prepared, summary, rows), summary.rows
    parents = (
        (rng.integers(len(rows)) + np.arange(n)) % len(rows) if ordered else rng.integers(len(rows), size=n)
    )
    labels = np.zeros(len(rows), int) if side.memberships is None else side.memberships[rows].argmax(axis=1)

    codes = known.signal if summary.dense_signal is not None else side.codes[rows]
    if (
        side.memberships is not None
        and code_noun(side.kind) != "factor"
        and np.allclose(codes.sum(axis=1), 1)
    ):
        # The fit's own clusters may be finer than those that are reported.
        labels = codes.argmax(axis=1)
    discrete = np.eye(labels.max() + 1)[labels]
    if side.features is not None:
        discrete = np.column_stack([discrete, side.features[rows] > 0.5])
    settled = discrete @ np.linalg.lstsq(discrete, codes, rcond=None)[0]
    free, size = np.column_stack([codes - settled, known.residuals(known.values)]), codes.shape[1]
    drawn = np.empty((n, free.shape[1]))
    for label in np.unique(labels[parents]):
        own, new = labels == label, labels[parents] == label
        drawn[new] = draw_like(
            free[own] if own.sum() >= FEWEST_IN_A_CLUSTER else free, new.sum(), size, ordered, rng
        )

    window, codes = Window(prepared, summary, rows[parents]), settled[parents] + drawn[:, :size]
    if prepared.season is not None and window.prepared.positions is not None:
        # New rows have no absent steps, and their season does not start again where the table does.
        window.prepared.positions = window.prepared.positions[0] + np.arange(n)
    window.signal = (
        codes if summary.dense_signal is not None else codes @ summary.columns.codes.T + summary.offsets
    )
    return window, window.from_residuals(drawn[:, size:])


def _in_units(record: Record, linear: Array, rng: np.random.Generator) -> Array:
    """Within each column's range, and written to as many decimals as the input is."""
    prepared = record.prepared
    rows = some_rows(len(prepared.row_index), LEARNING_CELLS // linear.shape[1])
    given = prepared.known(record.modelled.values[rows])
    curved = prepared.is_curved
    linear[:, curved] = np.minimum(linear[:, curved], prepared.linear_reach[1, curved])
    values = prepared.restore(linear)
    below, unwritten = _below_limits(prepared, values, rng)
    np.maximum(values, zero_floors(np.fmin.reduce(given), (~np.isnan(given)).sum(axis=0)), out=values)
    if prepared.total is not None:
        return values * (prepared.total / np.nansum(values, axis=1, keepdims=True))
    measured = prepared.columns[~prepared.types.are(*DISCRETE)]
    for decimals in range(MOST_DECIMALS + 1):
        own = given[:, measured]
        exact = ~(np.abs(own - own.round(decimals)) > 1e-12 * np.abs(own)).any(axis=0)
        values[:, measured[exact]] = values[:, measured[exact]].round(decimals)
        measured = measured[~exact]
    # A draw below a limit is not rounded, which could move it to 0 or onto the limit.
    values[below] = unwritten
    prepared.derived.restore(values)
    return values


def _below_limits(prepared: Prepared, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Which draws would not have been detected, and those draws, above 0 in a column of amounts."""
    limits = least_limits(prepared.non_detects, values.shape[1])
    below = (values < limits) & np.isfinite(limits)
    columns = np.nonzero(below)[1]
    too_low = values[below] <= prepared.reach[prepared.column_index[columns], 0]
    return below, np.where(too_low, limits[columns] * rng.uniform(1e-3, 1, len(columns)), values[below])


def _like_input(record: Record, values: Array) -> Any:
    table = record.table
    columns = {int(position): pd.Series(values[:, at]) for at, position in enumerate(table.data_positions)}
    for coded, span in record.coding.spans(table):
        columns[coded.position] = coded.likeliest(table, values[:, span])
    return table.drawn(columns)
