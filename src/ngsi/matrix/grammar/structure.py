"""Structures of the matrix grammar as immutable trees, and their printed form."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

Path = tuple[int, ...]
"""The way from the root to a node: an index into ``children`` at each step."""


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
        return 1 + sum(child.depth for child in self.children) if self.children else 0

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
    """``G``, or the letter of a rule, such as ``M``, or its transpose."""

    symbol: str

    @property
    def T(self) -> Leaf:
        if self.symbol == "G":
            return self
        return Leaf(self.symbol[0] if is_turned(self) else self.symbol + "'")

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


G = Leaf("G")


def is_special(node: Structure) -> bool:
    """Whether the node is a leaf other than ``G``."""
    return isinstance(node, Leaf) and node != G


@lru_cache(4096)
def head(node: Structure) -> Structure:
    """The production at the top of a node. A letter such as ``M`` counts as its own production, ``MG+G``."""
    if is_special(node):
        return Product(G, node) if is_turned(node) else Product(node, G)
    return (
        node.with_children(*(side if is_special(side) else G for side in node.children)) if node != G else G
    )


def is_turned(node: Structure) -> bool:
    return isinstance(node, Leaf) and node.symbol.endswith("'")
