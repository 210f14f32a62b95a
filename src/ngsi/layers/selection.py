"""Which modules of a model the user means."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from fnmatch import fnmatchcase

from ngsi.errors import InputError


def select(names: list[str], layers: str | Iterable[str]) -> list[str]:
    """The names that match any pattern, in the model's order. A wildcard does not cross a dot."""
    patterns = list(layers) if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise InputError("layers must hold names from model.named_modules(), such as ['0', 'blocks.*.mlp'].")
    chosen: set[str] = set()
    for pattern in patterns:
        matches = [pattern] if pattern in names else [name for name in names if _matches(name, pattern)]
        if not matches:
            nearest = difflib.get_close_matches(pattern, names, n=5, cutoff=0)
            raise InputError(f"The model has no layer {pattern!r}. The nearest names are {nearest}.")
        chosen.update(matches)
    return [name for name in names if name in chosen]


def _matches(name: str, pattern: str) -> bool:
    parts, wanted = name.split("."), pattern.split(".")
    return bool(name) and len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted))
