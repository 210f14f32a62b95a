"""What `Parser.repairs` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import lark


@dataclass(frozen=True)
class Edit:
    """`token` is the text that is inserted, deleted, or written in place of another.

    `line` and `column` count from 1, in the original text.
    """

    kind: Literal["insert", "delete", "replace"]
    token: str
    line: int
    column: int


@dataclass(frozen=True)
class Repair:
    """A whole valid text, and the edits that made it, in the order of the text."""

    text: str
    edits: tuple[Edit, ...]
    _parse: Callable[[str], lark.Tree[lark.Token]] = field(repr=False, compare=False)

    @cached_property
    def tree(self) -> lark.Tree[lark.Token]:
        """Built when first asked for, as a tree takes longer than finding the repair."""
        return self._parse(self.text)
