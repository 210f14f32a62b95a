"""Errors that users are meant to see."""


class InputError(ValueError):
    """Bad data or options. The message names the cause."""
