"""Recursion with no recursion limit."""

from collections.abc import Callable, Generator
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def evaluate(
    function: Callable[[Key], Generator[Key, Value, Value]], key: Key, known: dict[Key, Value]
) -> Value:
    """Run a recursive function that writes its own calls as `value = yield key`, cached in `known`."""
    stack = [function(key)]
    keys = [key]
    value = None
    while True:
        try:
            wanted = stack[-1].send(value)  # type: ignore[arg-type]  # a fresh generator takes None
        except StopIteration as finished:
            result: Value = finished.value
            stack.pop()
            if not stack:
                return result
            value = known[keys.pop()] = result
        else:
            value = known.get(wanted)
            if value is None:
                stack.append(function(wanted))
                keys.append(wanted)
