"""A fit in prepared units, turned into tables with the input's units, labels and shape."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ngsi.io.table import Table
from ngsi.limits import check_memory, stays_in_memory
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.outcome import Side, Summary
from ngsi.matrix.prepare.amendments import gap_mask
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.relations import agree
from ngsi.matrix.rules.registry import code_noun, code_part, root_rule
from ngsi.matrix.rules.root import RootRule
from ngsi.progress import stage, steps

if TYPE_CHECKING:
    from ngsi.record.record import Record

AVERAGED_CELLS = 20_000_000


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


def components(record: Record, summary: Summary) -> dict[str, pd.DataFrame]:
    table, prepared, rows, columns = record.modelled, record.prepared, summary.rows, summary.columns
    centre, scale = prepared.latent_units
    if rule := root_rule(summary.structure):
        found = _own_tables(record, summary, rule)
    else:
        loadings = columns.codes * scale[:, None]
        found = _side_tables("row", rows, rows.codes, prepared.row_index, table.row_labels)
        found |= _side_tables("column", columns, loadings, prepared.shared_column_index, table.column_labels)
        if "column_factors" in found:
            found["column_factors"].iloc[:] = _with_derived(loadings, prepared)
    if rows.memberships is not None:
        # Under a curved link a cluster's mean is not that of its mean signal, so some rows are averaged.
        some = evenly(len(rows.codes), max(AVERAGED_CELLS // len(summary.offsets), 1000))
        weights = _averaging(rows.memberships[some]).T
        centres = np.sum(
            [
                weights[:, at] @ prepared.moments(summary, summary.signal(some[at]), rows=some[at])[0]
                for at in row_blocks(some, len(summary.offsets))
            ],
            axis=0,
        )
        found["cluster_centres"] = pd.DataFrame(
            prepared.restore(centres), found["row_memberships"].columns, table.column_labels
        )
    if columns.memberships is not None:
        weights = _averaging(columns.memberships)
        blocks = row_blocks(prepared.values)
        centres = np.concatenate(
            [
                prepared.to_units(prepared.moments(summary, summary.signal(block), rows=block)[0]) @ weights
                for block in blocks
            ]
        )
        found["column_cluster_centres"] = labelled(centres, prepared.row_index, table.row_labels, "cluster")
    for axis, name in (("row", "transitions"), ("column", "column_transitions")):
        if (transitions := summary.transitions(axis)) is not None:
            states = found[f"{axis}_memberships"].columns
            found[name] = pd.DataFrame(transitions, states, states)
    found |= _hidden_trajectories(table, prepared, summary)
    chained = any(key.endswith("persistence") for key in summary.extras)
    cells = math.prod(table.shape)
    if (summary.dense_signal is not None or (chained and cells <= AVERAGED_CELLS)) and stays_in_memory(
        8 * cells
    ):
        found["trajectories"] = pd.DataFrame(signal(prepared, summary), table.row_labels, table.column_labels)
    offsets = _with_derived(summary.offsets * scale + centre, prepared)
    offsets[prepared.derived.columns] += prepared.derived.intercepts
    noise = _spread_out(np.sqrt(summary.noise_variance) * scale, prepared.column_index)
    if prepared.log_shift is None:
        for column, sources, shares, _ in prepared.derived.formulas():
            noise[column] = np.hypot.reduce(np.abs(shares * noise[sources]))
    found["column_noise"] = pd.DataFrame({"offset": offsets, "noise_std": noise}, table.column_labels)
    if summary.observation is not None and summary.observation.exposed.any():
        exposure = np.exp(summary.observation.exposure[:, 0])
        found["row_exposure"] = pd.DataFrame(
            {"exposure": _spread_out(exposure, prepared.row_index)}, table.row_labels
        )
    return found


def _own_tables(record: Record, summary: Summary, rule: RootRule) -> dict[str, pd.DataFrame]:
    table, prepared = record.modelled, record.prepared
    codes, size = summary.rows.codes, summary.rows.codes.shape[1]
    coordinates = _spread_out(rule.coordinates(codes), prepared.row_index)
    return {
        rule.coordinates_name: pd.DataFrame(coordinates, table.row_labels, rule.headings(size)),
        rule.profiles_name: pd.DataFrame(
            profiles(record, summary, rule), rule.landmarks(size)[0], table.column_labels
        ),
    }


def profiles(record: Record, summary: Summary, rule: RootRule) -> Array:
    """The input's cells at each of the rule's landmarks, in a row of average depth and covariates."""
    prepared, schema = record.prepared, record.schema
    codes = rule.landmarks(summary.rows.codes.shape[1])[1]
    found = prepared.restore(prepared.moments(summary, codes @ summary.columns.codes.T + summary.offsets)[0])
    ends = np.array([schema.floors, schema.ceilings])
    found = found.clip(*ends)
    # A landmark may lie beyond every row, and cutting it back breaks its sums. Means obey no product.
    if sums := [own for own in schema.relations.formulas if not (own.logged or own.one_way)]:
        spreads, unrounded = np.tile(np.ptp(found, axis=0), (len(found), 1)), np.full(found.shape[1], np.nan)
        agree(sums, found, spreads, ~np.isnan(found), ends, unrounded)
    return np.asarray(found.clip(*ends))


def _hidden_trajectories(table: Table, prepared: Prepared, summary: Summary) -> dict[str, pd.DataFrame]:
    """Where the steps of a chain have factors: the smoothed signal along them, and their loadings."""
    down, across = (summary.extras.get(f"{axis}_chain_loadings") for axis in ("row", "column"))
    if summary.dense_signal is None or (loadings := across if down is None else down) is None:
        return {}
    weights = 1 / np.sqrt(summary.noise_variance)[:, None] if across is None else 1.0
    onto, cells = np.linalg.pinv(loadings * weights).T * weights, summary.dense_signal
    if across is None:
        paths = cells @ onto - summary.offsets @ onto
    else:
        paths = cells.T @ onto - np.outer(summary.offsets, onto.sum(axis=0))
    spread = paths.std(axis=0) + 1e-100
    rows, columns = (paths / spread, loadings * spread)[:: 1 if across is None else -1]
    columns = _with_derived(columns * prepared.latent_units[1][:, None], prepared)
    return {
        "row_factors": labelled(rows, prepared.row_index, table.row_labels, "factor"),
        "column_factors": labelled(columns, np.arange(len(columns)), table.column_labels, "factor"),
    }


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
    if codes.shape[1] and code_part(side.kind) not in side.parts:
        found[f"{axis}_{code_noun(side.kind)}s"] = labelled(codes, index, lines, code_noun(side.kind))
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


@stage("Reconstructing")
def signal(prepared: Prepared, summary: Summary) -> Array:
    """The fitted signal for every input cell; NaN in empty rows and columns."""
    shape = len(prepared.row_index), len(prepared.constants)
    check_memory(8 * shape[0] * shape[1], f"The dense {shape[0]:,} x {shape[1]:,} reconstruction")
    whole = np.empty(shape)
    for block in steps(list(row_blocks(whole))):
        rows = prepared.row_index[block]
        whole[block] = prepared.restore(prepared.moments(summary, summary.signal(rows), rows=rows)[0])
    whole[prepared.row_index < 0] = np.nan
    return whole


def count_missing(table: Table, prepared: Prepared) -> int:
    if isinstance(table.values, np.ndarray):
        return sum(
            int(gap_mask(table.values[block], prepared.missing).sum()) for block in row_blocks(table.values)
        )
    absent = table.shape[0] * table.shape[1] - table.values.nnz if prepared.missing == 0 else 0
    return int(gap_mask(table.values.data, prepared.missing).sum() + absent)
