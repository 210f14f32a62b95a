"""Reads a structure from its printed form."""

from __future__ import annotations

from collections.abc import Sequence

from ngsi.errors import InputError
from ngsi.matrix.grammar.structure import Leaf, Product, Scaled, Structure, is_special, is_turned

MAX_NESTING = 50


class FormulaReader:
    def __init__(self, text: str, letters: Sequence[str]) -> None:
        self.text, self.letters = text, letters
        self.rest = "".join(text.split()).replace("ᵀ", "'").replace("’", "'").upper().replace("^T", "'")

    def read(self) -> Structure:
        structure = self.matrix(0)
        if self.rest:
            raise self.error(f"unexpected {self.rest!r} at the end")
        return structure

    def error(self, cause: str) -> InputError:
        return InputError(
            f"Cannot read the structure {self.text!r}: {cause}. Examples: GG+G, M(GM'+G)+G, s(G)G+G."
        )

    def take(self, token: str) -> bool:
        found = self.rest.startswith(token)
        if found:
            self.rest = self.rest[len(token) :]
        return found

    def matrix(self, nesting: int) -> Structure:
        if nesting > MAX_NESTING:
            raise self.error(f"it nests more than {MAX_NESTING} levels deep")
        left = self.factor(nesting)
        if not self.rest or self.rest[0] == ")":
            if is_special(left):
                raise self.error(f"{left} can only be a factor of a product")
            return left
        right = self.factor(nesting)
        if not self.take("+G"):
            raise self.error("a product has two factors and ends in +G")
        if is_turned(left) or is_turned(right.T):
            raise self.error("a letter such as M stands on the left of a product, and M' on the right")
        if is_special(left) and is_special(right):
            raise self.error(f"the grammar has no product of {left} and {right}")
        return Product(left, right)

    def factor(self, nesting: int) -> Structure:
        scaled = self.take("S(")
        node: Structure
        if scaled or self.take("("):
            node = self.matrix(nesting + 1)
            if not self.take(")"):
                raise self.error("a bracket is not closed")
            node = Scaled(node) if scaled else node
        elif self.rest[:1] in ("G", *self.letters):
            node, self.rest = Leaf(self.rest[0]), self.rest[1:]
        else:
            found = repr(self.rest[0]) if self.rest else "the end"
            raise self.error(f"expected G, {', '.join(self.letters)}, s( or ( but found {found}")
        return node.T if self.take("'") else node
