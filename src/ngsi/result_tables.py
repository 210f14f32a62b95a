"""A fit in prepared units, turned into tables with the input's units, labels and shape."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.atomic import check_writable
from ngsi.io.table import Table
from ngsi.io.write import write_frame
from ngsi.limits import check_memory
from ngsi.matrix.arrays import Array
from ngsi.matrix.imputation import Guesses
from ngsi.matrix.outcome import Side, Summary
from ngsi.matrix.preparation import Prepared, gap_mask
from ngsi.matrix.preparation_cells import row_blocks

CONTINUOUS_KINDS = ("factors", "sparse", "chain")
ENOUGH_TO_SHOW_A_FLOOR = 20


def labels(memberships: Array, index: Array) -> Array:
    """The likeliest cluster of each input line. ``index`` gives its prepared line, or -1."""
    return np.where(index >= 0, memberships.argmax(axis=1)[index], -1)


def labelled(values: Array, index: Array, lines: pd.Index, noun: str) -> pd.DataFrame:
    """One line for each input line, NaN where it was set aside, under the headings noun_0, noun_1, ..."""
    return pd.DataFrame(_spread_out(values, index), lines, [f"{noun}_{i}" for i in range(values.shape[1])])


def _spread_out(values: Array, index: Array) -> Array:
    whole = values[index].astype(float, copy=False)
    whole[index < 0] = np.nan
    return whole


def components(table: Table, prepared: Prepared, summary: Summary) -> dict[str, pd.DataFrame]:
    rows, columns = summary.rows, summary.columns
    found = _side_tables("row", rows, rows.codes, prepared.row_index, table.row_labels)
    loadings = columns.codes * prepared.scale[:, None]
    found |= _side_tables("column", columns, loadings, prepared.shared_column_index, table.column_labels)
    if "column_factors" in found:
        found["column_factors"].iloc[:] = _with_derived(loadings, prepared)
    if rows.memberships is not None:
        weights = _averaging(rows.memberships).T
        if summary.dense_signal is None:
            centres = weights @ rows.codes @ columns.codes.T + summary.offsets
        else:
            centres = weights @ summary.dense_signal
        found["cluster_centres"] = pd.DataFrame(
            prepared.restore(centres), found["row_memberships"].columns, table.column_labels
        )
    if columns.memberships is not None:
        weights = _averaging(columns.memberships)
        blocks = row_blocks(prepared.values)
        centres = np.concatenate([prepared.to_units(summary.signal(block)) @ weights for block in blocks])
        found["column_cluster_centres"] = labelled(centres, prepared.row_index, table.row_labels, "cluster")
    if summary.dense_signal is not None:
        found["trajectories"] = pd.DataFrame(signal(prepared, summary), table.row_labels, table.column_labels)
    offsets = _with_derived(summary.offsets * prepared.scale + prepared.centre, prepared)
    offsets[prepared.derived.columns] += prepared.derived.intercepts
    noise = _spread_out(np.sqrt(summary.noise_variance) * prepared.scale, prepared.column_index)
    if prepared.log_shift is None:
        for column, sources, shares, _ in prepared.derived.formulas():
            noise[column] = np.hypot.reduce(np.abs(shares * noise[sources]))
    found["column_noise"] = pd.DataFrame({"offset": offsets, "noise_std": noise}, table.column_labels)
    return found


def _with_derived(values: Array, prepared: Prepared) -> Array:
    """A linear quantity for each input column. Under a logarithm a derived column has none."""
    whole = _spread_out(values, prepared.column_index)
    if prepared.log_shift is None:
        for column, sources, weights, _ in prepared.derived.formulas():
            whole[column] = weights @ whole[sources]
    return whole


def _side_tables(
    axis: str, side: Side, codes: Array, index: Array, lines: pd.Index
) -> dict[str, pd.DataFrame]:
    found = {}
    if side.kind in CONTINUOUS_KINDS and codes.shape[1]:
        found[f"{axis}_factors"] = labelled(codes, index, lines, "factor")
    if side.memberships is not None:
        found[f"{axis}_clusters"] = pd.DataFrame({"cluster": labels(side.memberships, index)}, lines)
        found[f"{axis}_memberships"] = labelled(side.memberships, index, lines, "cluster")
    if side.features is not None:
        found[f"{axis}_features"] = labelled(side.features, index, lines, "feature")
    return found


def _averaging(memberships: Array) -> Array:
    """Weights that sum to 1 in each cluster. A cluster with no member gets the overall mean."""
    weights = memberships + 1e-12 / len(memberships)
    return np.asarray(weights / weights.sum(axis=0))


def signal(prepared: Prepared, summary: Summary) -> Array:
    """The fitted signal for every input cell; NaN in empty rows and columns."""
    shape = len(prepared.row_index), len(prepared.constants)
    check_memory(8 * shape[0] * shape[1], f"The dense {shape[0]:,} x {shape[1]:,} reconstruction")
    whole = np.empty(shape)
    for block in row_blocks(whole):
        whole[block] = prepared.restore(summary.signal(prepared.row_index[block]))
    whole[prepared.row_index < 0] = np.nan
    return whole


def count_missing(table: Table, prepared: Prepared) -> int:
    if not sparse.issparse(table.values):
        return sum(
            int(gap_mask(table.values[block], prepared.missing).sum()) for block in row_blocks(table.values)
        )
    absent = table.shape[0] * table.shape[1] - table.values.nnz if prepared.missing == 0 else 0
    return int(gap_mask(table.values.data, prepared.missing).sum() + absent)


def imputed(table: Table, prepared: Prepared, guess: Callable[[], Guesses], return_std: bool) -> Any:
    """The table with its gaps filled, in the input's form, and on request the standard deviations."""
    stays_sparse = sparse.issparse(table.values) and not table.is_frame and not table.set_aside
    if stays_sparse and not count_missing(table, prepared):
        return (table.values.copy(), sparse.csr_array(table.shape)) if return_std else table.values.copy()
    check_memory(8 * table.shape[0] * table.shape[1] * (2 + return_std), "The filled-in table")
    filled = table.values.toarray() if sparse.issparse(table.values) else np.array(table.values, dtype=float)
    gaps = gap_mask(filled, prepared.missing)
    rows, columns = np.nonzero(gaps)
    floors = _floors(filled, gaps)
    means = np.where(prepared.row_index[rows] >= 0, prepared.constants[columns], np.nan)
    spreads = np.full(len(rows), np.nan)
    rows, columns = prepared.row_index[rows], prepared.column_index[columns]
    fitted = (rows >= 0) & (columns >= 0)
    if fitted.any():
        # The guesses also cover wild cells, and a copied row's gaps only once.
        rows, columns, guesses = rows[fitted], columns[fitted], guess()
        at = np.searchsorted(
            np.flatnonzero(np.isnan(prepared.values)), rows * len(prepared.columns) + columns
        )
        means[fitted] = prepared.to_units(guesses.mean[at], columns)
        spreads[fitted] = prepared.spread_in_units(guesses.mean[at], guesses.variance[at], columns)
    filled[gaps] = means
    np.maximum(filled, floors, out=filled, where=gaps)
    filled = table.capped(filled)
    form = sparse.csr_array if stays_sparse else table.like_input
    if not return_std and not len(prepared.derived.columns):
        return form(filled)
    spread = np.zeros(table.shape)
    spread[gaps] = spreads
    prepared.derived.fill(filled, spread, gaps)
    np.maximum(filled, floors, out=filled, where=gaps)
    filled = table.capped(filled)
    spread[np.isnan(filled)] = np.nan
    return (form(filled), form(spread)) if return_std else form(filled)


def _floors(values: Array, gaps: Array) -> Array:
    """0 for a column that is never negative, unless it has so few values that this may be luck; else -inf."""
    never_negative = np.min(values, axis=0, where=~gaps, initial=np.inf) >= 0
    convincing = never_negative.all() | (len(gaps) - gaps.sum(axis=0) >= ENOUGH_TO_SHOW_A_FLOOR)
    return np.where(never_negative & convincing, 0, -np.inf)


def export(frames: dict[str, pd.DataFrame], folder: str | os.PathLike[str], table: Table) -> None:
    """Write each frame to folder/NAME.csv."""
    target = Path(folder).expanduser()
    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror or error}") from error
    for name in frames:
        check_writable(target / f"{name}.csv", inputs=[table.path])
    for name, frame in frames.items():
        write_frame(frame, target / f"{name}.csv")
