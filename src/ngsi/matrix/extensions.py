"""The rules and column types from outside the package, and how they reach other processes."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from ngsi.matrix.columns import base as columns
from ngsi.matrix.columns.base import ColumnType
from ngsi.matrix.rules import registry
from ngsi.matrix.rules.base import Rule

Answer = TypeVar("Answer")
Extension = Rule | ColumnType

_registered: dict[str, Extension] = {}
"""By a token of the registration, which a copy in another process shares."""
_lock = threading.Lock()


def register(extension: Extension) -> None:
    """Add a rule or a column type to every later search of this process, and to its workers."""
    if not isinstance(extension, Extension):
        raise TypeError(f"register takes an instance of a Rule or of a ColumnType, not {extension!r}.")
    _add(uuid.uuid4().hex, extension)


def unregister(extension: Extension) -> None:
    """Remove the registered rule, or column type, that has this one's name."""
    for token, own in _registered.items():
        if own.name == extension.name and isinstance(own, Rule) == isinstance(extension, Rule):
            return _remove(token)
    raise ValueError(f"Nothing from outside the package is registered as {extension.name!r}.")


def with_extensions(function: Callable[..., Answer]) -> Callable[..., Answer]:
    """The same, but that it first gives the process that runs it just the extensions of this one."""
    return partial(_run, dict(_registered), function)


def _run(
    extensions: Mapping[str, Extension], function: Callable[..., Answer], /, *given: Any, **named: Any
) -> Answer:
    with _lock:
        # A worker outlives a search, so it may hold what has since been removed or defined anew.
        for token in _registered.keys() - extensions.keys():
            _remove(token)
        for token, extension in extensions.items():
            if token not in _registered:
                _add(token, extension)
    return function(*given, **named)


def _add(token: str, extension: Extension) -> None:
    if isinstance(extension, Rule):
        registry.register(extension)
    else:
        columns.register(extension)
    _registered[token] = extension


def _remove(token: str) -> None:
    extension = _registered.pop(token)
    if isinstance(extension, Rule):
        registry.unregister(extension)
    else:
        del columns.TYPES[extension.name]
