"""Labels and text columns as JSON, without pickle. Part of the saved format, version 1.

A column is an object whose "kind" is one of

    range        start, stop, step
    multi        levels: a list of columns of equal length
    categorical  categories: a column; codes: positions in it, -1 for missing; ordered
    datetime     ticks: integers since 1970 in UTC; unit; timezone or null; frequency or null;
                 perhaps offset: the name of a pandas offset and its arguments
    timedelta    ticks; unit
    period       ticks; dtype
    interval     left and right: columns; closed
    plain        dtype: the pandas name; items: a list of scalars; and for a column that Arrow backs,
                 arrow: the same as an IPC stream in base64, since few of its types can be had by name

and whose "name" is a scalar. A scalar is JSON's null, boolean, number or string, or else an object
{"type": ..., "value": ...}, in which a timestamp may have a "timezone". An object of a type not listed in
this module is saved as its text.
"""

import base64
import datetime
import decimal
import importlib.util
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

_SCALAR_READERS: dict[str, Callable[[Any], Any]] = {
    "NA": lambda _: pd.NA,
    "NaT": lambda _: pd.NaT,
    "float": float,
    "tuple": lambda items: tuple(map(_decode_scalar, items)),
    "list": lambda items: list(map(_decode_scalar, items)),
    "dict": lambda pairs: dict(map(_decode_scalar, pairs)),
    "bytes": bytes.fromhex,
    "decimal": decimal.Decimal,
    "timestamp": pd.Timestamp,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": pd.Timedelta,
    "period": lambda parts: pd.Period(parts[0], freq=parts[1]),
}
_OFFSETS = {name: getattr(pd.offsets, name) for name in pd.offsets.__all__}


def encode_column(column: pd.Index | pd.Series) -> dict[str, Any]:
    """Describe an index or a column in strict JSON."""
    return {"name": _encode_scalar(column.name), **_encode_values(column)}


def decode_index(state: dict[str, Any]) -> pd.Index:
    """The index that `encode_column` was given."""
    name = _decode_scalar(state["name"])
    if state["kind"] == "range":
        return pd.RangeIndex(state["start"], state["stop"], state["step"], name=name)
    if state["kind"] == "multi":
        return pd.MultiIndex.from_arrays([decode_index(level) for level in state["levels"]])
    column = decode_series(state)
    if frequency := _decode_offset(*state["offset"]) if "offset" in state else state.get("frequency"):
        return pd.DatetimeIndex(column, freq=frequency, name=name)
    return pd.Index(column, dtype=column.dtype, name=name, tupleize_cols=False)


def decode_series(state: dict[str, Any]) -> pd.Series:
    """The column that `encode_column` was given, on a default index."""
    kind = state["kind"]
    if kind == "categorical":
        categories = decode_index(state["categories"])
        column = pd.Series(pd.Categorical.from_codes(state["codes"], categories, state["ordered"]))
    elif kind in ("datetime", "timedelta"):
        column = pd.Series(np.array(state["ticks"], dtype=np.int64).view(f"{kind}64[{state['unit']}]"))
        if state.get("timezone"):
            column = column.dt.tz_localize("UTC").dt.tz_convert(state["timezone"])
    elif kind == "period":
        ticks = np.array(state["ticks"], dtype=np.int64)
        column = pd.Series(pd.arrays.PeriodArray(ticks, dtype=pd.api.types.pandas_dtype(state["dtype"])))
    elif kind == "interval":
        ends = decode_index(state["left"]), decode_index(state["right"])
        column = pd.Series(pd.arrays.IntervalArray.from_arrays(*ends, closed=state["closed"]))
    elif "arrow" in state and importlib.util.find_spec("pyarrow"):
        column = _decode_arrow(state["arrow"])
    else:
        column = _with_dtype(pd.Series(map(_decode_scalar, state["items"]), dtype=object), state["dtype"])
    column.name = _decode_scalar(state["name"])
    return column


def _with_dtype(column: pd.Series, dtype: str) -> pd.Series:
    try:
        typed = column.astype(dtype)
        # Before version 3, pandas has no type "str" and spells the gaps out.
        return typed.where(column.notna()) if dtype == "str" else typed
    except (TypeError, ValueError, ImportError, NotImplementedError):
        # The type belongs to a package that is absent here; the values themselves are intact.
        return column


def _encode_values(column: pd.Index | pd.Series) -> dict[str, Any]:
    if isinstance(column, pd.RangeIndex):
        return {"kind": "range", "start": column.start, "stop": column.stop, "step": column.step}
    if isinstance(column, pd.MultiIndex):
        levels = [encode_column(column.get_level_values(level)) for level in range(column.nlevels)]
        return {"kind": "multi", "levels": levels}
    array = column.array
    if isinstance(array, pd.Categorical):
        return {
            "kind": "categorical",
            "categories": encode_column(array.categories),
            "codes": array.codes.tolist(),
            "ordered": bool(array.ordered),
        }
    if isinstance(array, pd.arrays.DatetimeArray):
        return {
            "kind": "datetime",
            "ticks": array.asi8.tolist(),
            "unit": array.unit,
            "timezone": _timezone_name(array.tz),
            **_encode_frequency(column),
        }
    if isinstance(array, pd.arrays.TimedeltaArray):
        return {"kind": "timedelta", "ticks": array.asi8.tolist(), "unit": array.unit}
    if isinstance(array, pd.arrays.PeriodArray):
        return {"kind": "period", "ticks": array.asi8.tolist(), "dtype": str(array.dtype)}
    if isinstance(array, pd.arrays.IntervalArray):
        left, right = encode_column(array.left), encode_column(array.right)
        return {"kind": "interval", "left": left, "right": right, "closed": array.closed}
    plain = {"kind": "plain", "dtype": str(column.dtype), "items": list(map(_encode_scalar, column.tolist()))}
    return plain | {"arrow": _encode_arrow(array)} if isinstance(column.dtype, pd.ArrowDtype) else plain


def _encode_arrow(array: Any) -> str:
    import pyarrow

    table, sink = pyarrow.table({"cells": pyarrow.array(array)}), pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return base64.b64encode(sink.getvalue()).decode()


def _decode_arrow(text: str) -> pd.Series:
    import pyarrow

    table = pyarrow.ipc.open_stream(base64.b64decode(text)).read_all()
    table.validate(full=True)
    return pd.Series(pd.arrays.ArrowExtensionArray(table["cells"]))


def _timezone_name(timezone: datetime.tzinfo | None) -> str | None:
    """One by which pandas finds the same rules again."""
    if timezone is None:
        return None
    name = str(timezone)
    if path := re.fullmatch(r"tzfile\('(.*)'\)", name):
        # dateutil knows a zone by its file, whose folder differs from one machine to the next.
        place = path[1] if "zoneinfo" in path[1] or not os.path.isabs(path[1]) else os.path.realpath(path[1])
        key = place.rpartition("zoneinfo/")[2]
        name = "tzlocal()" if key == "/etc/localtime" else f"dateutil/{key}"
    elif (offset := timezone.utcoffset(None)) is not None and name != "tzlocal()":
        name = getattr(timezone, "key", None) or str(datetime.timezone(offset))
    try:
        return name if pd.Timestamp(0, tz=name).tz else "UTC"
    except (KeyError, ValueError):  # a zone with no portable name: the instants stay right in UTC
        return "UTC"


def _encode_frequency(column: pd.Index | pd.Series) -> dict[str, Any]:
    """By its name if that restores it. A calendar with its own hours or holidays needs its arguments."""
    rule = getattr(column, "freq", None)
    if rule is None:
        return {"frequency": None}
    with suppress(ValueError):
        if pd.tseries.frequencies.to_offset(rule.freqstr) == rule:
            return {"frequency": rule.freqstr}
    arguments = {"n": rule.n, "normalize": rule.normalize} | rule.kwds
    offset = {name: _encode_scalar(item) for name, item in arguments.items() if name != "calendar"}
    with suppress(KeyError, TypeError, ValueError):
        if _decode_offset(type(rule).__name__, offset) == rule:
            return {"frequency": None, "offset": [type(rule).__name__, offset]}
    return {"frequency": None}


def _decode_offset(kind: str, arguments: dict[str, Any]) -> Any:
    return _OFFSETS[kind](**{name: _decode_scalar(item) for name, item in arguments.items()})


def _encode_scalar(item: Any) -> Any:
    if isinstance(item, np.datetime64):
        item = pd.Timestamp(item)
    elif isinstance(item, np.timedelta64):
        item = pd.Timedelta(item)
    elif isinstance(item, np.generic):
        item = item.item()
    if item is None or isinstance(item, str | int) or (isinstance(item, float) and math.isfinite(item)):
        return item
    match item:
        case _ if item is pd.NA or item is pd.NaT:
            return {"type": "NA" if item is pd.NA else "NaT", "value": None}
        case float():
            return {"type": "float", "value": str(item)}
        case tuple() | list():
            kind = "tuple" if isinstance(item, tuple) else "list"
            return {"type": kind, "value": list(map(_encode_scalar, item))}
        case dict():
            return {"type": "dict", "value": list(map(_encode_scalar, item.items()))}
        case bytes():
            return {"type": "bytes", "value": item.hex()}
        case decimal.Decimal():
            return {"type": "decimal", "value": str(item)}
        case datetime.datetime():
            zone = {"timezone": _timezone_name(item.tzinfo)} if item.tzinfo else {}
            return {"type": "timestamp", "value": item.isoformat(), **zone}
        case datetime.date():
            return {"type": "date", "value": item.isoformat()}
        case datetime.time():
            return {"type": "time", "value": item.isoformat()}
        case datetime.timedelta():
            return {"type": "timedelta", "value": str(pd.Timedelta(item))}
        case pd.Period():
            return {"type": "period", "value": [str(item), item.freqstr]}
    return str(item)


def _decode_scalar(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    scalar = _SCALAR_READERS[item["type"]](item["value"])
    return scalar.tz_convert(item["timezone"]) if "timezone" in item else scalar
