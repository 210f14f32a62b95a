"""A table with its gaps filled, in the input's form."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.errors import whole_number
from ngsi.io.table import Table, is_sparse
from ngsi.limits import check_memory
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.model.filling import Fills, Kind
from ngsi.record.completions import completions
from ngsi.record.forecasting import outage_fills, outage_rows
from ngsi.record.guessing import own_guesses, refined_guesses
from ngsi.record.observed import non_detect_moments
from ngsi.record.record import Record
from ngsi.record.tables import count_missing


def imputed(record: Record, return_std: bool, kind: Kind, refine: bool = True) -> Any:
    """On request also the standard deviations."""
    table = record.modelled
    if _stays_sparse(table) and not count_missing(table, record.prepared):
        answer = table.filled(table.values.copy(), {})
        return (answer, sparse.csr_array(table.shape)) if return_std else answer
    check_memory(8 * table.shape[0] * table.shape[1] * (2 + return_std), "The filled-in table")
    fills = _fills(record, kind, refine)
    if not return_std:
        return _as_input(record, fills.values)
    if _stays_sparse(table):
        return _as_input(record, fills.values), sparse.csr_array(fills.spreads)
    return _as_input(record, fills.values), record.coding.spreads_like_input(record.table, fills.spreads)


def drawn(record: Record, draws: int, seed: int | None) -> Iterator[Any]:
    """Filled tables for multiple imputation, one at a time."""
    table, draws = record.modelled, whole_number("draws", draws)
    rng = np.random.default_rng(
        [record.options.seed if seed is None else whole_number("seed", seed, least=0), *b"draws"]
    )
    if not count_missing(table, record.prepared):
        yield from (imputed(record, False, "likeliest", refine=False) for _ in range(draws))
        return
    check_memory(8 * table.shape[0] * table.shape[1] * (2 * draws + 12), f"A list of {draws:,} filled tables")
    for fills in completions(record, _settled(record), draws, rng):
        fills.choose()
        fills.reconcile(table.upper_limits, "drawn")
        yield _as_input(record, fills.values)


def _stays_sparse(table: Table) -> bool:
    return not isinstance(table.values, np.ndarray) and not table.is_frame and not table.set_aside


def _as_input(record: Record, values: Array) -> Any:
    if _stays_sparse(record.modelled):
        return record.modelled.filled(sparse.csr_array(values), {})
    return record.coding.filled(
        record.dropped.put_back(record.table) if record.dropped else record.table, values
    )


def count_unfilled(record: Record, filled: Any) -> int:
    """The gaps, among numbers and modelled words, that ``imputed`` left in an array or a pandas frame."""
    table = record.table
    if is_sparse(filled):
        return int(np.isnan(filled.data).sum())
    frame = pd.DataFrame(filled, copy=False).reset_index(drop=True)
    words = {coded.position: frame.iloc[:, coded.position] for coded in record.coding.words}
    in_words = record.coding.count_gaps(replace(table, set_aside=words))
    return int(frame.iloc[:, table.data_positions].isna().to_numpy().sum()) + in_words


def _settled(record: Record) -> Fills:
    fills = Fills.around(record.schema, dense(record.modelled.values), record.table)
    # An empty row does not get even the constants, unless it has neighbours in time.
    empty = np.setdiff1d(np.flatnonzero(record.prepared.row_index < 0), outage_rows(record))
    fills.values[empty] = np.where(fills.gaps[empty], np.nan, fills.values[empty])
    return fills


def _fills(record: Record, kind: Kind, refine: bool) -> Fills:
    prepared, fills = record.prepared, _settled(record)
    unknown = fills.gaps[prepared.non_detects[:2]]
    rows, columns, *moments = (x[unknown] for x in (*prepared.non_detects[:2], *non_detect_moments(record)))
    fills.gaps[rows, columns] = False
    fills.guess(rows, prepared.column_index[columns], *moments)
    rows, columns = np.nonzero(fills.gaps)
    lines, columns = prepared.row_index[rows], prepared.column_index[columns]
    if (fitted := (lines >= 0) & (columns >= 0)).any():
        cells, places = dense(prepared.values).ravel(), (lines * len(prepared.columns) + columns)[fitted]
        # A category's indicator is known if another cell of its row implies it.
        mean, variance, unknown = cells[places], np.zeros(len(places)), np.isnan(cells[places])
        # The guesses also cover cell outliers, and a copied row's gaps only once.
        guesses = refined_guesses(record) if refine else own_guesses(record)
        at = np.searchsorted(np.flatnonzero(np.isnan(cells)), places[unknown])
        mean[unknown], variance[unknown] = guesses.mean[at], guesses.variance[at]
        fills.guess(rows[fitted], columns[fitted], mean, variance)
    fills.choose()
    if len(outage := outage_rows(record)):
        for whole, found in zip((fills.values, fills.spreads), outage_fills(record, outage), strict=True):
            whole[outage] = np.where(fills.gaps[outage], found, whole[outage])
    fills.reconcile(record.modelled.upper_limits, kind)
    return fills
