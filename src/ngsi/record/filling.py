"""A table with its gaps filled, in the input's form."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.io.table import UpperLimits, is_sparse
from ngsi.limits import check_memory
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.prepare.closure import share_out
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.sentinels import sentinel_mask
from ngsi.matrix.prepare.types import zero_floors
from ngsi.record.forecasting import outage_fills, outage_rows
from ngsi.record.observed import non_detect_fills
from ngsi.record.record import Record
from ngsi.record.tables import count_missing


def imputed(record: Record, return_std: bool, likeliest: bool) -> Any:
    """On request also the standard deviations."""
    table, prepared = record.modelled, record.prepared
    stays_sparse = not isinstance(table.values, np.ndarray) and not table.is_frame and not table.set_aside
    if stays_sparse and not count_missing(table, prepared):
        answer = table.filled(table.values.copy(), {})
        return (answer, sparse.csr_array(table.shape)) if return_std else answer
    check_memory(8 * table.shape[0] * table.shape[1] * (2 + return_std), "The filled-in table")
    # Sentinels are gaps until the end, so that no total or formula takes them for values.
    filled = prepared.known(table.values)
    gaps = np.isnan(filled)
    floors = zero_floors(np.min(filled, axis=0, where=~gaps, initial=np.inf), len(gaps) - gaps.sum(axis=0))
    whole = ((filled % 1 == 0) | gaps).all(axis=0)
    spread = np.zeros(
        table.shape if return_std or len(prepared.derived.columns) or prepared.choices else (0, 0)
    )
    censored = prepared.non_detects[:2]
    gaps[censored] = False
    for cells, guesses in ((censored, non_detect_fills(record)), (gaps, _guesses(record, *np.nonzero(gaps)))):
        filled[cells] = guesses[0]
        if spread.size:
            spread[cells] = guesses[1]
    np.maximum(filled, floors, out=filled, where=gaps)
    for choice in prepared.choices:
        own = gaps[:, choice.columns]
        if own.any():
            chances = choice.chances(filled)
            filled[:, choice.columns] = np.where(own, chances, filled[:, choice.columns])
            spread[:, choice.columns] = np.sqrt(chances * (1 - chances)) * own
            choice.settle(filled, gaps)
    if len(outage := outage_rows(record)):
        filled[outage], own_spread = outage_fills(record, outage)
        if spread.size:
            spread[outage] = own_spread
    if prepared.total is not None:
        share_out(filled, gaps, prepared.total)
    if likeliest:
        _round(filled, gaps, whole, prepared)
    if len(prepared.derived.columns):
        prepared.derived.fill(filled, spread, gaps)
        np.maximum(filled, floors, out=filled, where=gaps)
    _keep_below(filled, spread, table.upper_limits, whole & likeliest)
    if len(prepared.sentinels):
        given = dense(table.values)
        coded = sentinel_mask(given, prepared.sentinels)
        filled[coded] = given[coded]
        if return_std:
            spread[coded] = 0
    coding = record.coding
    whole_table = record.dropped.put_back(record.table) if record.dropped else record.table
    answer = (
        table.filled(sparse.csr_array(filled), {}) if stays_sparse else coding.filled(whole_table, filled)
    )
    if not return_std:
        return answer
    spread[np.isnan(filled)] = np.nan
    if stays_sparse:
        return answer, sparse.csr_array(spread)
    return answer, coding.spreads_like_input(record.table, spread)


def _keep_below(filled: Array, spread: Array, upper_limits: UpperLimits, whole: Array) -> None:
    """In a column that was not fitted as censored, a fill that reaches its limit becomes half of it."""
    rows, columns, limits = upper_limits
    cells, usual = filled[rows, columns], np.abs(limits) / 2
    if spread.size:
        unknown = (cells >= limits) | (np.isnan(spread[rows, columns]) & ~np.isnan(cells))
        spread[rows[unknown], columns[unknown]] = usual[unknown] / np.sqrt(3)
    cells = np.where(cells >= limits, np.minimum(limits - usual, np.nextafter(limits, -np.inf)), cells)
    filled[rows, columns] = np.where(whole[columns], np.minimum(np.rint(cells), np.ceil(limits) - 1), cells)


def count_unfilled(record: Record, filled: Any) -> int:
    """The gaps, among numbers and modelled words, that ``imputed`` left in an array or a pandas frame."""
    table = record.table
    if is_sparse(filled):
        return int(np.isnan(filled.data).sum())
    frame = pd.DataFrame(filled, copy=False).reset_index(drop=True)
    words = {coded.position: frame.iloc[:, coded.position] for coded in record.coding.words}
    in_words = record.coding.count_gaps(replace(table, set_aside=words))
    return int(frame.iloc[:, table.data_positions].isna().to_numpy().sum()) + in_words


def _guesses(record: Record, rows: Array, columns: Array) -> tuple[Array, Array]:
    prepared = record.prepared
    means = np.where(prepared.row_index[rows] >= 0, prepared.constants[columns], np.nan)
    spreads = np.full(len(rows), np.nan)
    rows, columns = prepared.row_index[rows], prepared.column_index[columns]
    fitted = (rows >= 0) & (columns >= 0)
    if fitted.any():
        # The guesses also cover wild cells, and a copied row's gaps only once.
        rows, columns, guesses = rows[fitted], columns[fitted], record.guess_gaps()
        at = np.searchsorted(
            np.flatnonzero(np.isnan(dense(prepared.values))), rows * len(prepared.columns) + columns
        )
        at = at.clip(max=len(guesses.mean) - 1)
        means[fitted] = prepared.to_units(guesses.mean[at], columns)
        spreads[fitted] = prepared.spread_in_units(guesses.mean[at], guesses.variance[at], columns)
    return means, spreads


def _round(filled: Array, gaps: Array, whole: Array, prepared: Prepared) -> None:
    """Move each fill to the nearest value that its column takes."""
    scales, counted = np.flatnonzero(prepared.types.are("binary", "ordinal")), whole.copy()
    counted[prepared.columns[scales]] = False
    np.rint(filled, out=filled, where=gaps & counted)
    for at in scales:
        column, levels = prepared.columns[at], prepared.types.levels[at]
        rows = gaps[:, column] & ~np.isnan(filled[:, column])
        filled[rows, column] = levels[np.abs(filled[rows, column, None] - levels).argmin(axis=1)]
