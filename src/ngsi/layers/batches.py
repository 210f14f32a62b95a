"""From what the user calls inputs to the arguments of each call of the model."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from ngsi.errors import InputError

_ARRAYS = (torch.Tensor, np.ndarray, pd.DataFrame)


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def calls(model: torch.nn.Module, inputs: Any) -> Iterator[Call]:
    """One call for an array, a tuple of arguments or a mapping, and one for each item of another iterable."""
    weights = [weight for weight in model.parameters() if weight.is_floating_point()]
    device = weights[0].device if weights else None
    dtype = weights[0].dtype if len({weight.dtype for weight in weights}) == 1 else None

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray | pd.DataFrame):
            value = _as_tensor(value)
        if isinstance(value, torch.Tensor):
            # Always a copy, since the first layer may work in place.
            return value.detach().to(device, dtype if value.is_floating_point() else None, copy=True)
        if type(value) in (list, tuple):
            return type(value)(map(convert, value))
        return {key: convert(item) for key, item in value.items()} if type(value) is dict else value

    for args, kwargs in _unconverted_calls(model, inputs):
        yield Call(convert(args), convert(kwargs))


def _as_tensor(value: Any) -> torch.Tensor:
    array = np.asarray(value)
    if isinstance(value, pd.DataFrame) and array.dtype == object:
        # Nullable columns give objects, and so do booleans beside numbers.
        for name, dtype in value.dtypes.items():
            if dtype.kind not in "biuf":
                raise InputError(f"The inputs' column {name!r} is not numeric.")
        whole = all(dtype.kind != "f" for dtype in value.dtypes) and not value.isna().any(axis=None)
        array = value.astype(np.int64 if whole else np.float64).to_numpy()
    try:
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    except TypeError as error:
        raise InputError("The inputs hold an array that is not numeric.") from error


def _unconverted_calls(model: torch.nn.Module, inputs: Any) -> Iterator[Call]:
    if isinstance(inputs, (*_ARRAYS, Mapping)):
        yield _call_for_batch(model, inputs)
    elif isinstance(inputs, tuple):
        yield Call(tuple(inputs), {})
    elif isinstance(inputs, Iterable) and not (isinstance(inputs, str | bytes) or sparse.issparse(inputs)):
        yield from (_call_for_batch(model, batch) for batch in inputs)
    else:
        raise InputError(
            "inputs must be a tensor, an array, a tuple or dict of the model's arguments, or a DataLoader "
            f"or list of batches, not {type(inputs).__name__}."
        )


def _call_for_batch(model: torch.nn.Module, batch: Any) -> Call:
    """Loaders put labels beside the inputs, so pass on only what ``forward`` asks for."""
    parameters = inspect.signature(model.forward).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if isinstance(batch, Mapping):
        if any(p.kind == p.VAR_KEYWORD for p in parameters):
            return Call((), dict(batch))
        wanted = {p.name: batch[p.name] for p in named if p.name in batch}
        return Call((), wanted) if wanted else Call((dict(batch),), {})
    if isinstance(batch, list | tuple):
        if batch and isinstance(batch[0], int | float):
            raise InputError("Each item of a list of inputs is a batch. Pass rows of numbers as one tensor.")
        required = sum(p.default is p.empty and p.kind != p.KEYWORD_ONLY for p in named)
        if required <= 1 and batch and isinstance(batch[0], Mapping):
            return _call_for_batch(model, batch[0])
        return Call(tuple(batch[: max(required, 1)]), {})
    return Call((batch,), {})
