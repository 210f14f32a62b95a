"""What the readers leave in `DataFrame.attrs`, so that a frame is analysed as its file would be."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.options import ReadOptions
from ngsi.io.table import Table, UpperLimits, as_names, is_sparse
from ngsi.io.wording import listed

_WITNESSES = 100


def remember(frame: pd.DataFrame, table: Table, options: ReadOptions) -> pd.DataFrame:
    """Attach the notes and the reader's findings to `frame`, which has the rows of `table`."""
    frame.attrs["notes"] = table.notes
    frame.attrs["paths"] = table.paths
    if table.annotations:
        frame.attrs["annotations"] = table.annotations
    if table.shape[1] and (options.keep or options.wants_no_row_labels):
        # The analysis looks for ID columns again, and must not undo this choice.
        frame.attrs["keep"] = [str(name) for name in (*as_names(options.keep), table.column_labels[0])]
    rows, columns, limits = table.upper_limits
    if len(limits):
        # By label, since attributes outlive a selection or a sorting of the rows.
        labels, names = _spelled(frame.index), _spelled(table.column_labels)
        frame.attrs["upper_limits"] = [labels[rows].tolist(), names[columns].tolist(), limits.tolist()]
        # They outlive arithmetic too, which a few detected values give away.
        own, some = np.unique(columns), slice(None, None, 1 + len(frame) // _WITNESSES)
        cells, labels = table.values[some][:, own], labels[some]
        rows, at = np.nonzero(~np.isnan(cells))
        frame.attrs["detected"] = [labels[rows].tolist(), names[own[at]].tolist(), cells[rows, at].tolist()]
    return frame


def kept_columns(frame: pd.DataFrame) -> list[object]:
    keep = frame.attrs.get("keep")
    return [name for name in frame.columns if str(name) in keep] if isinstance(keep, list) else []


def annotation_columns(frame: pd.DataFrame) -> list[int]:
    """Their positions, unless the frame has been cut down to them alone."""
    names = frame.attrs.get("annotations")
    found = np.flatnonzero(frame.columns.isin(names)).tolist() if isinstance(names, list) else []
    return found if len(found) < frame.shape[1] else []


def remembered_paths(frame: pd.DataFrame) -> list[str]:
    paths = frame.attrs.get("paths")
    return list(map(str, paths)) if isinstance(paths, list) else []


def with_remembered_limits(table: Table, frame: pd.DataFrame) -> Table:
    """The table with the detection limits of the cells that are still gaps, in columns that are as read."""
    remembered, detected = frame.attrs.get("upper_limits"), frame.attrs.get("detected")
    if not all(isinstance(own, list) for own in (remembered, detected)) or is_sparse(table.values):
        return table
    rows, columns, values = _located(table, detected)
    changed = np.abs(table.values[rows, columns] - values) > 0.1 * np.abs(values)
    edited = np.flatnonzero(2 * np.bincount(columns, changed) > np.bincount(columns))
    if len(edited):
        table.notes.append(
            f"The values or row labels of {listed(table.column_labels[edited])} changed after reading, so "
            "the detection limits no longer apply, and non-detects are plain gaps. To keep the limits, "
            "pass the frame as it was read; log=True takes logarithms."
        )
    rows, columns, limits = _located(table, remembered)
    found = np.isnan(table.values[rows, columns]) & ~np.isin(columns, edited)
    parts = zip(table.upper_limits, (rows, columns, limits), strict=True)
    return replace(table, upper_limits=UpperLimits.of(*(np.append(own, new[found]) for own, new in parts)))


def _located(table: Table, cells: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The rows, columns and numbers of those remembered cells that are still there."""
    rows = _spelled(table.row_labels).get_indexer(cells[0])
    columns = _spelled(table.column_labels).get_indexer(cells[1])
    found = (rows >= 0) & (columns >= 0)
    return rows[found], columns[found], np.array(cells[2], float)[found]


def _spelled(labels: pd.Index) -> pd.Index:
    """The labels as text, with repeats numbered."""
    text = pd.Series([str(label) for label in labels])
    return pd.Index(text + "#" + text.groupby(text).cumcount().astype(str))
