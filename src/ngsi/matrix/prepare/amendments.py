"""The changes that preparation makes to the cells: at once in an array, and on reading in a lazy matrix."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ngsi import limits
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import Dense, Lazy, Lines, amended, part, row_blocks
from ngsi.matrix.columns.types import ColumnTypes, warp
from ngsi.matrix.prepare.closure import Choice
from ngsi.matrix.prepare.sentinels import sentinel_mask
from ngsi.matrix.series.season import Season


def gap_mask(values: Array, missing: float | None) -> Array:
    """Where a dense array is NaN or holds the sentinel."""
    gaps: Array = np.isnan(values)
    if missing is not None:
        gaps |= values == missing
        # A sentinel such as -999.9 or 1e20 is a slightly different number once stored in single precision.
        if np.finfo(np.float32).tiny < abs(missing) < float(np.finfo(np.float32).max) and (
            missing % 1 or abs(missing) > 1e15
        ):
            gaps |= values == float(np.float32(missing))
    return gaps


def dense_copy(values: Any, missing: float | None) -> Array:
    limits.check_copies(values.shape, "A copy of the table")
    work: Array = (
        np.array(values, dtype=float, order="C")
        if isinstance(values, np.ndarray)
        else values.toarray().astype(float, order="C", copy=False)
    )
    if missing is not None:
        amended(work, partial(_blank_sentinel, missing))
    return work


def working_copy(values: Any, missing: float | None) -> Dense:
    """The input with NaN for its gaps, to be amended. A large array is not copied, unless it is short."""
    if isinstance(values, np.ndarray) and limits.is_large(values.shape) and len(values) > limits.SAMPLED_ROWS:
        return Lazy(values, step=None if missing is None else partial(_blank_sentinel, missing))
    return dense_copy(values, missing)


def _blank_sentinel(missing: float, cells: Array, *_: Lines) -> None:
    cells[gap_mask(cells, missing)] = np.nan


def without_sentinels(work: Dense, sentinels: Array) -> Dense:
    return (
        amended(work, partial(_blank_codes, sentinels, np.arange(work.shape[1]))) if len(sentinels) else work
    )


def _blank_codes(sentinels: Array, every: Array, cells: Array, _: Lines, columns: Lines) -> None:
    cells[sentinel_mask(cells, sentinels, every[columns])] = np.nan


def as_indicators(work: Dense, choices: Sequence[Choice]) -> Dense:
    return amended(work, partial(_ask, choices), whole_rows=True) if choices else work


def _ask(choices: Sequence[Choice], cells: Array, *_: Lines) -> None:
    for choice in reversed(choices):
        choice.to_indicators(cells)


def kept(work: Dense, rows: Array, columns: Array) -> Dense:
    """An array is packed into the front of its own buffer where it can be, to avoid a second copy."""
    if isinstance(work, Lazy):
        return part(work, rows, columns)
    if (np.diff(rows) < 0).any():
        return work[np.ix_(rows, columns)]
    if (len(rows), len(columns)) == work.shape:
        return work
    packed = work.reshape(-1)[: len(rows) * len(columns)].reshape(len(rows), len(columns))
    for block in row_blocks(packed):
        packed[block] = work[rows[block]][:, columns]
    return packed


def logged(work: Dense, shift: float | None) -> Dense:
    return work if shift is None else amended(work, partial(take_log, shift))


def take_log(shift: float, cells: Array, *_: Lines) -> None:
    if shift:
        cells /= shift
        np.log1p(cells, out=cells)
    else:
        np.log(cells, out=cells)


def on_fitted_scale(cells: Array, types: ColumnTypes, log_shift: float | None) -> Array:
    """After each column's warp, or the logarithm. In place."""
    if log_shift is not None:
        take_log(log_shift, cells)
    return types.warp(cells)


def warped(work: Dense, types: ColumnTypes) -> Dense:
    return amended(work, partial(_warp, types.power, types.least)) if len(types.warped) else work


def _warp(power: Array, least: Array, cells: Array, _: Lines, columns: Lines) -> None:
    own = np.flatnonzero(power[columns] != 1)
    cells[:, own] = warp(np.maximum(cells[:, own], least[columns][own]), power[columns][own])


def without_cells(work: Dense, rows: Array, columns: Array) -> Dense:
    return with_cells(work, rows, columns, np.full(len(rows), np.nan))


def with_cells(work: Dense, rows: Array, columns: Array, values: Array) -> Dense:
    if not len(rows):
        return work
    places = sparse.csr_array((1 + np.arange(len(rows)), (rows, columns)), shape=work.shape)
    return amended(work, partial(_put, places, values))


def _put(places: Any, values: Array, cells: Array, rows: Lines, columns: Lines) -> None:
    own = places[rows][:, columns].tocoo()
    cells[own.row, own.col] = values[own.data - 1]


def standardised(work: Dense, centre: Array, scale: Array) -> Dense:
    return amended(work, partial(_standardise, centre, scale))


def _standardise(centre: Array, scale: Array, cells: Array, _: Lines, columns: Lines) -> None:
    cells -= centre[columns]
    cells /= scale[columns]


def without_season(work: Dense, season: Season, positions: Array) -> Dense:
    return amended(work, partial(_take_season, season, positions))


def _take_season(season: Season, positions: Array, cells: Array, rows: Lines, columns: Lines) -> None:
    cells -= season.at(positions[rows])[:, columns]


def divided_by_row(work: Dense, divisors: Array) -> Dense:
    return amended(work, partial(_divide_rows, divisors))


def _divide_rows(divisors: Array, cells: Array, rows: Lines, _: Lines) -> None:
    cells /= divisors[rows, None]
