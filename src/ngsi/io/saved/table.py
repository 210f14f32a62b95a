"""A table as the saved format holds it."""

import base64
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.files.scratch import copied
from ngsi.io.frames.own_types import OwnTypes
from ngsi.io.saved.labels import decode_index, decode_series, encode_column
from ngsi.io.table import Table, UpperLimits, is_sparse
from ngsi.limits import is_large

if TYPE_CHECKING:
    from ngsi.io.frames.other_libraries import FrameKind


def to_state(table: Table) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The table as strict JSON and numeric arrays. Part of the saved format, version 1.

    The JSON has the fields of the class under their own names, with labels and set-aside columns as
    `ngsi.io.saved.labels` describes them, `set_aside` as a list of [position, column], `upper_limits`
    as three lists, and `frame_kind` as [library, lazy] or null; older files lack these two, `missing`,
    `decimal` and `is_vector`. Optional too are `frame_schema`, a Polars or Arrow frame's types as Arrow IPC
    in base64, and `own_types`, in which an empty column stands for each type. The arrays are "values" for a
    dense matrix, or "data", "indices" and "indptr" for CSR.
    """
    state = {
        "source": table.source,
        "notes": list(table.notes),
        "is_frame": table.is_frame,
        "is_vector": table.is_vector,
        "has_header": table.has_header,
        "has_row_labels": table.has_row_labels,
        "blank_rows": list(table.blank_rows),
        "dropped": list(table.dropped),
        "row_labels": encode_column(table.row_labels),
        "column_labels": encode_column(table.column_labels),
        "input_columns": None if table.input_columns is None else encode_column(table.input_columns),
        "set_aside": [[position, encode_column(column)] for position, column in table.set_aside.items()],
        "upper_limits": [part.tolist() for part in table.upper_limits],
        "missing": list(table.missing),
        "decimal": table.decimal,
        "frame_kind": table.frame_kind and [table.frame_kind.library, table.frame_kind.lazy],
        "frame_schema": table.frame_kind and base64.b64encode(table.frame_kind.schema()).decode(),
        "own_types": _encode_types(table.own_types),
    }
    if is_sparse(table.values):
        return state, {part: getattr(table.values, part) for part in ("data", "indices", "indptr")}
    in_order = table.values.flags.c_contiguous
    return state, {"values": table.values if in_order else copied(table.values, table.values.dtype)}


def from_state(state: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Table:
    """The table that `to_state` described. A state that does not hold together is an InputError."""
    try:
        rows, columns = decode_index(state["row_labels"]), decode_index(state["column_labels"])
        shape = len(rows), len(columns)
        values: Any
        if "values" in arrays:
            values = arrays["values"] if is_large(shape) else arrays["values"].astype(np.float64, copy=False)
        else:
            values = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=shape)
            values.check_format()
        table = Table(
            values,
            rows,
            columns,
            notes=list(state["notes"]),
            source=state["source"],
            is_frame=state["is_frame"],
            is_vector=bool(state.get("is_vector")),
            input_columns=state["input_columns"] and decode_index(state["input_columns"]),
            set_aside={position: decode_series(column) for position, column in state["set_aside"]},
            has_header=state["has_header"],
            has_row_labels=state["has_row_labels"],
            dropped=list(state.get("dropped", [])),
            blank_rows=list(state.get("blank_rows", [])),
            upper_limits=UpperLimits.of(*state.get("upper_limits", ())),
            missing=list(state.get("missing", [])),
            decimal="," if state.get("decimal") == "," else ".",
            frame_kind=_frame_kind(state.get("frame_kind"), state.get("frame_schema") or ""),
            own_types=_decode_types(state["own_types"]) if "own_types" in state else OwnTypes(),
        )
        if values.shape != shape or len(table.data_positions) != len(columns):
            raise ValueError("its labels do not match its matrix")
        places = np.ravel_multi_index(table.upper_limits[:2], np.maximum(shape, 1))
        if places.shape != table.upper_limits.limits.shape:
            raise ValueError("its detection limits do not match their cells")
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"the saved table is damaged: {error}") from error
    return table


def _encode_types(own: OwnTypes) -> dict[str, Any]:
    return {
        "array": None if own.array is None else own.array.name,
        "dtypes": [[encode_column(pd.Series(dtype=dtype)), places] for dtype, places in own.dtypes.items()],
        "cells": [[position, encode_column(cells)] for position, cells in own.cells.items()],
    }


def _decode_types(state: Mapping[str, Any]) -> OwnTypes:
    dtypes = {decode_series(empty).dtype: places for empty, places in state["dtypes"]}
    return OwnTypes(
        state["array"] and np.dtype(state["array"]),
        # A type whose package is absent here is read as object, and its columns then stay floats.
        {dtype: places for dtype, places in dtypes.items() if dtype.kind != "O"},
        {position: decode_series(cells) for position, cells in state["cells"]},
    )


def _frame_kind(saved: list[Any] | None, schema: str) -> "FrameKind | None":
    if saved is None:
        return None
    from ngsi.io.frames.other_libraries import FrameKind  # keeps narwhals out of every other run

    return FrameKind.of_schema(str(saved[0]), bool(saved[1]), base64.b64decode(schema))
