"""Phrases shared by the readers' notes and errors."""

from collections.abc import Iterable

_LONGEST_QUOTE = 40


def quoted(item: object) -> str:
    """A cell or a label for a message: short, and with control characters spelled out."""
    text = str(item)
    return repr(text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + "...")


def listed(items: Iterable[object], most: int = 6) -> str:
    """The first few items, quoted, and a count of the rest."""
    every = list(items)
    shown = ", ".join(map(quoted, every[:most]))
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "2,800 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
