"""What the readers leave in `DataFrame.attrs`, so that a frame is analysed as its file would be."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ngsi.io.options import ReadOptions
from ngsi.io.table import Table, UpperLimits, as_names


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
        labels = _spelled(frame.index)[rows], _spelled(table.column_labels)[columns]
        frame.attrs["upper_limits"] = [labels[0].tolist(), labels[1].tolist(), limits.tolist()]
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
    """The table with the detection limits of those cells that are still there, and still gaps."""
    remembered = frame.attrs.get("upper_limits")
    if not isinstance(remembered, list) or not isinstance(table.values, np.ndarray):
        return table
    rows = _spelled(table.row_labels).get_indexer(remembered[0])
    columns = _spelled(table.column_labels).get_indexer(remembered[1])
    found = (rows >= 0) & (columns >= 0)
    found[found] = np.isnan(table.values[rows[found], columns[found]])
    parts = zip(table.upper_limits, (rows, columns, np.array(remembered[2])), strict=True)
    return replace(table, upper_limits=UpperLimits.of(*(np.append(own, new[found]) for own, new in parts)))


def _spelled(labels: pd.Index) -> pd.Index:
    """The labels as text, with repeats numbered."""
    text = pd.Series([str(label) for label in labels])
    return pd.Index(text + "#" + text.groupby(text).cumcount().astype(str))
