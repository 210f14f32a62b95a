"""Structures of the matrix grammar as immutable trees, and their printed form."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ngsi.errors import InputError

Path = tuple[int, ...]
"""The way from the root to a node: an index into ``children`` at each step."""

MAX_NESTING = 50


class Structure:
    """A node of a structure. Equal structures print alike."""

    @property
    def children(self) -> tuple[Structure, ...]:
        return ()

    def with_children(self, *children: Structure) -> Structure:
        return type(self)(*children)

    @property
    def T(self) -> Structure:
        """The structure of the transposed matrix."""
        raise NotImplementedError

    @property
    def depth(self) -> int:
        """The number of productions that were applied to ``G``."""
        return sum(not isinstance(node, Leaf) for _, node in self.walk())

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, Structure]]:
        yield path, self
        for index, child in enumerate(self.children):
            yield from child.walk((*path, index))

    def at(self, path: Path) -> Structure:
        return self.children[path[0]].at(path[1:]) if path else self

    def replace(self, path: Path, node: Structure) -> Structure:
        if not path:
            return node
        children = list(self.children)
        children[path[0]] = children[path[0]].replace(path[1:], node)
        return self.with_children(*children)

    def mirrored(self, path: Path) -> Path:
        """Where the node at ``path`` stands in the transposed structure."""
        if not path:
            return ()
        return (len(self.children) - 1 - path[0], *self.children[path[0]].mirrored(path[1:]))

    def __repr__(self) -> str:
        return f"<Structure {self}>"


@dataclass(frozen=True, repr=False)
class Leaf(Structure):
    """``G``, or one of ``M``, ``B`` and ``C`` or their transposes."""

    symbol: str

    @property
    def T(self) -> Leaf:
        if self.symbol == "G":
            return self
        return Leaf(self.symbol[0] if self.symbol.endswith("'") else self.symbol + "'")

    def __str__(self) -> str:
        return self.symbol


@dataclass(frozen=True, repr=False)
class Product(Structure):
    """``left @ right`` plus Gaussian noise."""

    left: Structure
    right: Structure

    @property
    def children(self) -> tuple[Structure, ...]:
        return (self.left, self.right)

    @property
    def T(self) -> Product:
        return Product(self.right.T, self.left.T)

    def __str__(self) -> str:
        return (
            "".join(f"({side})" if isinstance(side, Product) else str(side) for side in self.children) + "+G"
        )


@dataclass(frozen=True, repr=False)
class Scaled(Structure):
    """``s(X)``: Gaussian cells whose log-scales are the matrix ``X``."""

    log_scale: Structure

    @property
    def children(self) -> tuple[Structure, ...]:
        return (self.log_scale,)

    @property
    def T(self) -> Scaled:
        return Scaled(self.log_scale.T)

    def __str__(self) -> str:
        return f"s({self.log_scale})"


G, M, B, C = Leaf("G"), Leaf("M"), Leaf("B"), Leaf("C")


def is_special(node: Structure) -> bool:
    """Whether the node is a leaf other than ``G``."""
    return isinstance(node, Leaf) and node != G


def is_chain(node: Structure) -> bool:
    """Whether the node is ``CX+G`` or ``XC'+G``."""
    return isinstance(node, Product) and (node.left == C or node.right == C.T)


def has_factors(node: Structure) -> bool:
    """Whether the node is a product of two fitted factors."""
    return isinstance(node, Product) and not is_chain(node)


def parse(text: str | Structure) -> Structure:
    """Read a structure such as ``M(GM'+G)+G``. Spaces, lower case, ``ᵀ`` and ``^T`` are accepted."""
    if isinstance(text, Structure):
        return text
    if not isinstance(text, str):
        raise InputError(f"A structure is text such as 'MG+G', not {type(text).__name__}.")
    return _Reader(text).read()


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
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
        if left in (M.T, B.T, C.T) or right in (M, B, C):
            raise self.error("M, B and C stand on the left of a product, and M', B' and C' on the right")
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
        elif self.rest[:1] in ("G", "M", "B", "C"):
            node, self.rest = Leaf(self.rest[0]), self.rest[1:]
        else:
            found = repr(self.rest[0]) if self.rest else "the end"
            raise self.error(f"expected G, M, B, C, s( or ( but found {found}")
        return node.T if self.take("'") else node
