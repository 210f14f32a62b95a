"""Exported tables with what it takes to join them back to the input's rows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ngsi.io.table import Table
from ngsi.record.record import Record

_BY_ROW = ("row_", "factor_scores", "trajectories", "column_cluster_centres")


def joinable(record: Record, frames: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Tables by row are in the input's order. The clusters also get a key, if the labels are none."""
    table, frames = record.table, dict(frames)
    is_labelled = table.has_row_labels or not table.row_labels.equals(pd.RangeIndex(table.shape[0]))
    if "row_clusters" in frames and not (is_labelled and table.row_labels.is_unique):
        keys = pd.DataFrame({at: table.set_aside[at].array for at in _keys(record)}, table.row_labels)
        names = [str(table.all_columns[at]) for at in keys]
        if is_labelled:
            keys[-1], names = _positions(table), [*names, "position"]
        keys.columns = ["cluster_given" if name == "cluster" else name for name in names]
        frames["row_clusters"] = pd.concat([frames["row_clusters"], keys], axis=1)
    return frames if is_labelled or not table.blank_rows else _with_blank_rows(table, frames)


def _keys(record: Record) -> list[int]:
    """The set-aside columns that tell the rows apart: a time with its unit, or the first that does alone."""
    table = record.table
    kept = sorted(table.set_aside.keys() - table.dropped_positions)
    timing = [at for at in kept if at in record.timeline.columns]
    alone = (at for at in kept if table.set_aside[at].astype(str).is_unique)
    return sorted({*timing, *([] if (first := next(alone, None)) is None else [first])})


def _positions(table: Table) -> pd.Index:
    """Among the file's rows, of which those of bare separators were skipped."""
    rows = np.arange(table.shape[0])
    return pd.Index(rows + np.searchsorted(table.blank_rows, rows, side="right"))


def _with_blank_rows(table: Table, frames: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """A row without a label is known by its position, so a skipped one must keep its own."""
    positions = _positions(table)
    every = pd.RangeIndex(positions[-1] + 1)
    for name, frame in frames.items():
        if name == "row_clusters":
            frames[name] = frame.astype(object).set_axis(positions).reindex(every)
            frames[name]["cluster"] = frames[name]["cluster"].astype(float).fillna(-1).astype(int)
        elif name.startswith(_BY_ROW):
            frames[name] = frame.set_axis(positions).reindex(every)
        elif name == "odd_rows":
            frames[name] = frame.set_axis(positions[frame.index])
        elif name == "odd_cells":
            frames[name] = frame.assign(row=positions[frame["row"].astype(int)])
    return frames
