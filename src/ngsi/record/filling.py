"""A table with its gaps filled, in the input's form."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.io.table import is_sparse
from ngsi.limits import check_memory
from ngsi.matrix.algebra.arrays import dense
from ngsi.matrix.prepare.sentinels import sentinel_mask
from ngsi.model.filling import Fills
from ngsi.record.forecasting import outage_fills, outage_rows
from ngsi.record.guessing import own_guesses, refined_guesses
from ngsi.record.observed import non_detect_moments
from ngsi.record.record import Record
from ngsi.record.tables import count_missing


def imputed(record: Record, return_std: bool, likeliest: bool, refine: bool = True) -> Any:
    """On request also the standard deviations."""
    table, prepared = record.modelled, record.prepared
    stays_sparse = not isinstance(table.values, np.ndarray) and not table.is_frame and not table.set_aside
    if stays_sparse and not count_missing(table, prepared):
        answer = table.filled(table.values.copy(), {})
        return (answer, sparse.csr_array(table.shape)) if return_std else answer
    check_memory(8 * table.shape[0] * table.shape[1] * (2 + return_std), "The filled-in table")
    fills = _fills(record, likeliest, refine)
    filled, spread = fills.values, fills.spreads
    # Sentinels were gaps until now, so that no total or formula took them for values.
    if len(prepared.sentinels):
        given = dense(table.values)
        coded = sentinel_mask(given, prepared.sentinels)
        filled[coded], spread[coded] = given[coded], 0
    coding = record.coding
    whole_table = record.dropped.put_back(record.table) if record.dropped else record.table
    answer = (
        table.filled(sparse.csr_array(filled), {}) if stays_sparse else coding.filled(whole_table, filled)
    )
    if not return_std:
        return answer
    return answer, sparse.csr_array(spread) if stays_sparse else coding.spreads_like_input(
        record.table, spread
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


def _fills(record: Record, likeliest: bool, refine: bool) -> Fills:
    prepared, table = record.prepared, record.modelled
    fills = Fills.around(record.schema, prepared.known(table.values))
    fills.values[prepared.row_index < 0] = prepared.known(
        table.values[np.flatnonzero(prepared.row_index < 0)]
    )
    censored = prepared.non_detects[:2]
    fills.gaps[censored] = False
    fills.guess(censored[0], prepared.column_index[censored[1]], *non_detect_moments(record))
    rows, columns = np.nonzero(fills.gaps)
    lines, columns = prepared.row_index[rows], prepared.column_index[columns]
    if (fitted := (lines >= 0) & (columns >= 0)).any():
        cells, places = dense(prepared.values).ravel(), (lines * len(prepared.columns) + columns)[fitted]
        # The answer to a category's question is known if another cell of its row implies it.
        mean, variance, unknown = cells[places], np.zeros(len(places)), np.isnan(cells[places])
        # The guesses also cover wild cells, and a copied row's gaps only once.
        guesses = refined_guesses(record) if refine else own_guesses(record)
        at = np.searchsorted(np.flatnonzero(np.isnan(cells)), places[unknown])
        mean[unknown], variance[unknown] = guesses.mean[at], guesses.variance[at]
        fills.guess(rows[fitted], columns[fitted], mean, variance)
    fills.choose()
    if len(outage := outage_rows(record)):
        fills.values[outage], fills.spreads[outage] = outage_fills(record, outage)
    fills.reconcile(table.upper_limits, likeliest)
    return fills
