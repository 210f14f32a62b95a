"""The row labels of an Arrow table that was made from pandas: columns that its metadata points to."""

import json
from typing import Any

import pandas as pd


def labelled(frame: pd.DataFrame, schema: Any) -> pd.DataFrame:
    """The frame of a table's columns, with the stored index as its index."""
    if fields := _label_fields(schema):
        levels = [pd.Index(frame[field]).rename(name) for field, name in fields.items()]
        index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
        return frame.drop(columns=list(fields)).set_axis(index)
    for entry in _description(schema).get("index_columns", []):
        # A range is only described, and the description outlives a filtering of the table.
        if isinstance(entry, dict) and len(
            rows := range(entry["start"], entry["stop"], entry["step"])
        ) == len(frame):
            return frame.set_axis(pd.RangeIndex.from_range(rows, name=entry["name"]))
    return frame


def labels_as_columns(frame: pd.DataFrame, schema: Any) -> pd.DataFrame:
    """The reverse. New rows have no labels."""
    fields = _label_fields(schema)
    if isinstance(frame.index, pd.RangeIndex) or list(frame.index.names) != list(fields.values()):
        return frame
    frame = frame.copy(deep=False)
    others = [name for name in schema.names if name not in fields]
    for level, field in enumerate(fields):
        is_last = not others or schema.names.index(field) > schema.names.index(others[-1])
        place = frame.shape[1] if is_last else min(schema.names.index(field), frame.shape[1])
        frame.insert(place, field, frame.index.get_level_values(level))
    return frame


def described(table: Any, schema: Any) -> Any:
    """The table with as much of the schema's metadata as is still true of it."""
    metadata, description = dict(schema.metadata or {}), _description(schema)
    if description:
        types = dict(zip(table.schema.names, table.schema.types, strict=True))
        same = {field.name for field in schema if types.get(field.name) == field.type}
        description["columns"] = [entry for entry in description["columns"] if entry["field_name"] in same]
        description["index_columns"] = [
            entry for entry in description["index_columns"] if isinstance(entry, dict) or entry in same
        ]
        metadata[b"pandas"] = json.dumps(description).encode()
    return table.replace_schema_metadata(metadata or None)


def _description(schema: Any) -> dict[str, Any]:
    return schema.pandas_metadata or {}


def _label_fields(schema: Any) -> dict[str, Any]:
    """The name of each level, by that of the column that holds it."""
    description = _description(schema)
    names = {entry["field_name"]: entry["name"] for entry in description.get("columns", [])}
    stored = [entry for entry in description.get("index_columns", []) if entry in schema.names]
    return {field: names.get(field) for field in stored}
