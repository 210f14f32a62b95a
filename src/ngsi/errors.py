"""Errors that users are meant to see."""

from numbers import Integral


class InputError(ValueError):
    """Bad data or options. The message names the cause."""


def whole_number(name: str, value: object, *, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)
