"""What is typical of each cluster of rows, in every column of the input."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.model.coding import column_of
from ngsi.progress import stage
from ngsi.record.observed import observed_values
from ngsi.record.record import Record

FEWEST_ALIKE, FEWEST_FOR_A_MEDIAN = 2, 3
LEAST_SHARE = 0.2
"""Of a cluster's rows, its empty cells included. What fewer rows have says more of them than of it."""


def profile(record: Record, labels: Array, stabilities: Array) -> pd.DataFrame:
    """``labels`` has a cluster, or -1, for each row of the input."""
    total, names = len(stabilities), record.table.all_columns.to_flat_index()
    typical, shares = typical_values(record, labels, total)

    def free(name: str) -> str:
        return free(f"cluster {name}") if name in names else name

    columns = [
        (free("size"), np.bincount(labels[labels >= 0], minlength=total)),
        (free("stability"), stabilities),
    ]
    for at in typical:
        columns.append((names[at], typical[at]))
        if at in shares:
            words = names[at] if isinstance(names[at], tuple) else [names[at]]
            columns.append((free(" ".join(map(str, [*words, "share"]))), shares[at]))
    found = pd.DataFrame({at: values for at, (_, values) in enumerate(columns)})
    headings = pd.Index([name for name, _ in columns], tupleize_cols=False)
    return found.set_axis(headings, axis=1).rename_axis("cluster")


@stage("Profiling the clusters")
def typical_values(record: Record, labels: Array, total: int) -> tuple[pd.DataFrame, dict[int, Array]]:
    """A row for each cluster, under the positions of the input's columns that were not dropped.

    Where that is the commonest value, also its share of the cluster's cells that are not empty.
    """
    table, coding, shares = record.table, record.coding, {}
    columns = dict(zip(table.data_positions.tolist(), _numbers(record, labels, total).T, strict=True))
    categories = {coded.position for coded in (*coding.words, *coding.covariates) if coded.has_dummies}
    for position in table.set_aside.keys() - table.dropped_positions:
        column = column_of(table, position)
        parts = [column[labels == cluster] for cluster in range(total)]
        if position not in categories and _has_a_median(column):
            columns[position] = pd.Series([_median(part) for part in parts])
            continue
        modes, own = zip(*map(_mode, parts), strict=True)
        columns[position] = pd.Series(modes)
        if not np.isnan(own).all():
            shares[position] = np.array(own)
    return pd.DataFrame(dict(sorted(columns.items()))), shares


def _numbers(record: Record, labels: Array, total: int) -> Array:
    """Means without cell outliers and sentinels, and for skewed measurements medians."""
    values, prepared = record.table.values, record.prepared
    sums, counts = np.zeros((2, total, values.shape[1]))
    members = (labels == np.arange(total)[:, None]) * 1.0
    if sparse.issparse(prepared.values):
        sums, counts = (values.T @ members.T).T, members.sum(axis=1, keepdims=True)
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))
    skewed, parts = prepared.columns[prepared.types.is_measured & prepared.types.is_curved], []
    for block in row_blocks(values):
        cells = observed_values(record, block)[:, : values.shape[1]]
        seen = ~np.isnan(cells)
        parts.append(cells[:, skewed])
        sums += members[:, block] @ np.where(seen, cells, 0)
        counts += members[:, block] @ seen
    typical = sums / np.where(counts > 0, counts, np.nan)
    if len(skewed):
        typical[:, skewed] = pd.DataFrame(np.vstack(parts)).groupby(labels).median().reindex(range(total))
    return np.asarray(typical)


def _has_a_median(column: pd.Series) -> bool:
    is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    return bool(is_number or pd.api.types.is_datetime64_any_dtype(column))


def _median(column: pd.Series) -> Any:
    return column.median() if column.count() >= max(LEAST_SHARE * len(column), FEWEST_FOR_A_MEDIAN) else None


def _mode(column: pd.Series) -> tuple[Any, float]:
    given = column.dropna()
    counts = given.astype(str).value_counts()
    if counts.empty or counts.iloc[0] < max(LEAST_SHARE * len(column), FEWEST_ALIKE):
        return None, np.nan
    return given[given.astype(str) == counts.index[0]].iloc[0], counts.iloc[0] / len(given)
