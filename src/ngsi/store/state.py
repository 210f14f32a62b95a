"""Any tree of saved objects as strict JSON and a set of arrays. It knows no field by name.

JSON's own values and lists stand for themselves. Anything else is ``{tag: content}``.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.saved.labels import decode_index, decode_series, encode_column
from ngsi.io.saved.table import from_state, to_state
from ngsi.io.table import Table
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.rules.registry import parse
from ngsi.saved import Saved, UnknownClass


def encoded(value: Any, arrays: dict[str, Array]) -> Any:
    """The value's arrays are added to ``arrays``, and it refers to them by name."""
    match value:
        case np.generic():
            return encoded(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray():
            arrays[name := str(len(arrays))] = value
            return {"array": [name, value.shape]}
        case list():
            return [encoded(item, arrays) for item in value]
        case tuple():
            return {"tuple": encoded(list(value), arrays)}
        case dict():
            return {"dict": [encoded(list(pair), arrays) for pair in value.items()]}
        case pd.Index():
            return {"index": encode_column(value)}
        case pd.Series():
            return {"series": encode_column(value)}
        case Structure():
            return {"structure": str(value)}
        case Table():
            described, own = to_state(value)
            return {"table": [described, encoded(own, arrays)]}
        case Saved() if value.saved_as:
            return {
                "object": [value.saved_as, {name: encoded(x, arrays) for name, x in value.state().items()}]
            }
    raise TypeError(
        f"{type(value).__name__} cannot be saved: derive it from Saved, and give it a saved_as name."
    )


def decoded(state: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(state, list):
        return [decoded(item, arrays) for item in state]
    if not isinstance(state, dict):
        return state
    ((tag, content),) = state.items()
    match tag:
        case "float":
            return float(content)
        case "array":
            return arrays[content[0]].reshape(content[1])
        case "tuple":
            return tuple(decoded(content, arrays))
        case "dict":
            return dict(decoded(content, arrays))
        case "index":
            return decode_index(content)
        case "series":
            return decode_series(content)
        case "structure":
            try:
                return parse(content)
            except InputError:
                raise UnknownClass(f"rule in {content!r}") from None
        case "table":
            return from_state(content[0], decoded(content[1], arrays))
        case "object":
            name, fields = content
            if name not in Saved.classes:
                raise UnknownClass(repr(name))
            return Saved.classes[name].from_state({field: decoded(x, arrays) for field, x in fields.items()})
    raise ValueError(f"unknown tag {tag!r}")
