"""Phrases shared by the readers' notes and errors."""

import re
from collections.abc import Iterable

_LONGEST_QUOTE = 40
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def quoted(item: object) -> str:
    """A cell or a label for a message: short, and with control characters spelled out."""
    text = str(item)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def for_a_terminal(text: str) -> str:
    """Lines and tabs stay, and the characters that could steer a terminal are spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def listed(items: Iterable[object], most: int = 6) -> str:
    """The first few items, quoted, and a count of the rest."""
    every = list(items)
    shown = ", ".join(map(quoted, every[:most]))
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "2,800 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
