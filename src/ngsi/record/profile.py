"""What is typical of each cluster of rows, in every column of the input."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.model.coding import column_of
from ngsi.record.observed import observed_values
from ngsi.record.record import Record

FEWEST_ALIKE, FEWEST_FOR_A_MEDIAN = 2, 3
LEAST_SHARE = 0.2
"""Of a cluster's rows, its empty cells included. What fewer rows have says more of them than of it."""


def profile(record: Record, labels: Array, total: int) -> pd.DataFrame:
    """``labels`` has one of ``total`` clusters, or -1, for each row of the input."""
    found = typical_values(record, labels, total)
    found.columns = record.table.all_columns.to_flat_index()[found.columns]
    heading = "cluster size" if "size" in found.columns else "size"
    found.insert(0, heading, np.bincount(labels[labels >= 0], minlength=total), allow_duplicates=True)
    return found.rename_axis("cluster")


def typical_values(record: Record, labels: Array, total: int) -> pd.DataFrame:
    """A row for each cluster, under the positions of the input's columns that were not dropped."""
    table = record.table
    columns = dict(zip(table.data_positions.tolist(), _numbers(record, labels, total).T, strict=True))
    for position in table.set_aside.keys() - table.dropped_positions:
        column = column_of(table, position)
        columns[position] = pd.Series([_typical(column[labels == cluster]) for cluster in range(total)])
    return pd.DataFrame(dict(sorted(columns.items())))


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


def _typical(column: pd.Series) -> Any:
    """The median of numbers and dates, or the commonest word, if enough of the rows stand behind it."""
    given, enough = column.dropna(), LEAST_SHARE * len(column)
    is_number = pd.api.types.is_numeric_dtype(given) and not pd.api.types.is_bool_dtype(given)
    if is_number or pd.api.types.is_datetime64_any_dtype(given):
        return given.median() if len(given) >= max(enough, FEWEST_FOR_A_MEDIAN) else None
    counts = given.astype(str).value_counts()
    if counts.empty or counts.iloc[0] < max(enough, FEWEST_ALIKE):
        return None
    return given[given.astype(str) == counts.index[0]].iloc[0]
