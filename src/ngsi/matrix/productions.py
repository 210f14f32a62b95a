"""The rules of the matrix grammar, and the moves that they allow from a structure."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ngsi.matrix.structure import (
    B,
    C,
    G,
    Leaf,
    M,
    Path,
    Product,
    Scaled,
    Structure,
    has_factors,
    is_special,
    parse,
)

RULES: tuple[Structure, ...] = tuple(
    parse(text) for text in ("GG+G", "MG+G", "GM'+G", "CG+G", "GC'+G", "BG+G", "GB'+G", "s(G)")
)
"""What a ``G`` may become."""

CLASSES: tuple[Structure, ...] = (*RULES, G)
"""The order of a guider's outputs. The last, ``G``, means stop."""


@dataclass(frozen=True)
class Move:
    """The replacement of the node at ``path`` by ``node``, which gives ``result``."""

    path: Path
    node: Structure
    result: Structure


def open_leaves(structure: Structure) -> list[Path]:
    """The places of the ``G`` leaves that a rule may expand."""
    return [path for path, node in structure.walk() if node == G]


def moves(structure: Structure) -> list[Move]:
    """Every production and every reduction that applies to the structure."""
    found = (
        Move(path, new, structure.replace(path, new))
        for path, node in structure.walk()
        for new in _replacements(structure, path, node)
    )
    return list({move.result: move for move in found}.values())


def _replacements(structure: Structure, path: Path, node: Structure) -> Iterator[Structure]:
    if node == G:
        yield from RULES
    for leaf, other in ((M, B), (B, M)):
        if node == leaf:
            yield from (Product(leaf, G), other)
        elif node == leaf.T:
            yield from (Product(G, leaf.T), other.T)
        elif path and isinstance(parent := structure.at(path[:-1]), Product):
            # Growing alone cannot reach co-clustering from GG+G, so a nested mixture may shed its noise.
            side = path[-1]
            if not is_special(parent.children[1 - side]) and (node.T if side else node) == Product(leaf, G):
                yield leaf.T if side else leaf


def chain_axes(structure: Structure) -> set[str]:
    """The axes of the data along which the structure holds a chain.

    ``"latent"`` stands for a chain across hidden dimensions, which have no order of their own.
    """
    found: set[str] = set()

    def visit(node: Structure, rows: str, columns: str) -> None:
        if isinstance(node, Scaled):
            visit(node.log_scale, rows, columns)
        elif isinstance(node, Product):
            if node.left == C:
                found.add(rows)
                visit(node.right, rows, columns)
            elif node.right == C.T:
                found.add(columns)
                visit(node.left, rows, columns)
            else:
                visit(node.left, rows, "latent")
                visit(node.right, "latent", columns)

    visit(structure, "rows", "columns")
    return found


def row_source(structure: Structure) -> Structure:
    """The node that a row's variation comes from in the end: ``G``, ``M``, ``B``, ``C`` or an ``s(·)``."""
    while isinstance(structure, Product):
        structure = structure.left
    return structure


def is_redundant(structure: Structure) -> bool:
    """Whether some factor is only a Gaussian in disguise, as in ``(GG+G)G+G``.

    A factor whose basis is free already has a full covariance, so no such expansion can add to it. So has
    the noise inside a factor, where ``(MG+G)G+G`` is therefore only ``MG+G``.
    """
    for _, node in structure.walk():
        if has_factors(node) and any(_is_padded(side) for side in (node.children[0], node.children[1].T)):
            return True
        if isinstance(node, Product) and not any(is_special(side) for side in node.children):
            for side in (node.left, node.right.T):
                while isinstance(side, Product) and side.left == C:
                    side = side.right
                if isinstance(side, Product) and row_source(side) == G:
                    return True
    return False


def _is_padded(factor: Structure) -> bool:
    return any(factor == Product(Product(leaf, G), G) for leaf in (M, B))


def with_shared_scales(structure: Structure) -> Structure:
    """The structure with every ``s(G)`` grown into ``s(GG+G)``."""
    if structure == Scaled(G):
        return Scaled(Product(G, G))
    return (
        structure.with_children(*map(with_shared_scales, structure.children))
        if structure.children
        else structure
    )


def first_formula(structure: Structure) -> Structure | None:
    """``M(GM'+G)+G`` for ``(MG+G)M'+G`` and what grows from it, and likewise with ``B``.

    Groups on both axes have two formulas, fitted from opposite sides. They are one model unless the inner
    noise is real, so the first stands for both, and the luck of a fit does not decide.
    """
    match structure:
        case Product(Product(rows, _), columns) if rows in (M, B) and columns.T in (M, B):
            return Product(rows, Product(G, columns))
    return None


def complexity(structure: Structure) -> tuple[int, int, bool]:
    """A sort key for near ties: fewer productions first, then fewer claims beyond Gaussian factors."""
    claims = {"G": 0, "M": 2, "C": 2, "B": 3}
    total = sum(
        claims[node.symbol[0]] if isinstance(node, Leaf) else isinstance(node, Scaled)
        for _, node in structure.walk()
    )
    return structure.depth, total, first_formula(structure) is not None
