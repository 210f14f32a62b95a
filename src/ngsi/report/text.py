"""Text and numbers made fit to show."""

from __future__ import annotations

import math


def printable(text: object, width: int | None = None) -> str:
    """One line with no control characters, which could steer a terminal or break an SVG file.

    A long one loses its middle, since names such as ``income_1990`` often differ only at their end.
    """
    line = "".join(char if char.isprintable() else " " for char in str(text))
    if width is None or len(line) <= width:
        return line
    return f"{line[: width - width // 3 - 1]}…{line[len(line) - width // 3 :]}"


def number(value: float, *, signed: bool = False) -> str:
    """A score in nats: two decimals, more if it is tiny, and nothing for NaN."""
    if not math.isfinite(value):
        return ""
    if 0 < abs(value) < 0.0005:
        return "0.00"
    decimals = 3 if 0 < abs(value) < 0.02 else 2
    return f"{value:{'+' if signed else ''}.{decimals}f}"
