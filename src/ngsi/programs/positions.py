"""Gives nodes the positions that Lark's `propagate_positions` gives.

Lark's own code raises AttributeError where a `?rule` passes on an empty node that follows punctuation, as in
`?pair: "=" nothing`, and such grammars must parse.
"""

from collections.abc import Callable, Iterable
from typing import Any

from lark import Token, Tree

Builder = Callable[[list[Any]], Any]


def with_positions(build: Builder) -> Builder:
    """A node keeps the first extent that it is given. Its container's grows with the brackets around it."""

    def placed(parts: list[Any]) -> Any:
        first, last = _first_placed(parts), _first_placed(reversed(parts))
        node = build(parts)
        if first is None or not isinstance(node, Tree):
            return node
        if isinstance(first, Token):
            start = first.line, first.column, first.start_pos
        else:
            start = first.container_line, first.container_column, first.container_start_pos
        if isinstance(last, Token):
            end = last.end_line, last.end_column, last.end_pos
        else:
            end = last.container_end_line, last.container_end_column, last.container_end_pos
        meta: Any = node.meta
        if meta.empty:
            meta.empty = False
            meta.line, meta.column, meta.start_pos = start
            meta.end_line, meta.end_column, meta.end_pos = end
        meta.container_line, meta.container_column, meta.container_start_pos = start
        meta.container_end_line, meta.container_end_column, meta.container_end_pos = end
        return node

    return placed


def _first_placed(parts: Iterable[Any]) -> Any:
    for part in parts:
        if isinstance(part, Token):
            return part
        if isinstance(part, Tree) and not (meta := part.meta).empty:
            return meta
    return None
