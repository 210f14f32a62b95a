"""The moves that the rules allow from a structure, and how elaborate their results are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ngsi.matrix.grammar.structure import (
    G,
    Path,
    Product,
    Structure,
    head,
    is_special,
    is_turned,
)
from ngsi.matrix.rules.registry import (
    LOW_RANK,
    PRODUCTIONS,
    by_column,
    group_rule,
    group_rules,
    has_factors,
    nesting_forms,
    root_rule,
    rule_at,
    traits,
)


@dataclass(frozen=True)
class Move:
    """The replacement of the node at ``path`` by ``node``, which gives ``result``."""

    path: Path
    node: Structure
    result: Structure


def open_leaves(structure: Structure) -> list[Path]:
    """The places of the ``G`` leaves that a rule may expand."""
    return [] if root_rule(structure) else [path for path, node in structure.walk() if node == G]


def moves(structure: Structure) -> list[Move]:
    """Every production and every reduction that applies to the structure."""
    if root_rule(structure):
        return []
    found = (
        Move(path, new, structure.replace(path, new))
        for path, node in structure.walk()
        for new in _replacements(structure, path, node)
    )
    return list({move.result: move for move in found}.values())


def _replacements(structure: Structure, path: Path, node: Structure) -> Iterator[Structure]:
    if node == G:
        yield from nesting_forms() if path else PRODUCTIONS
    elif not path and (moved := regrouped_inward(node)):
        yield moved
    elif own := group_rule(node):
        yield head(node)
        others = (rule.letter for rule in group_rules() if rule is not own and not rule.stands_alone)
        yield from (letter.T if is_turned(node) else letter for letter in others)
    elif path and node == head(node) and isinstance(parent := structure.at(path[:-1]), Product):
        # Growing alone cannot reach co-clustering from GG+G, so nested groups may shed their noise.
        side = path[-1]
        if (
            isinstance(node, Product)
            and group_rule(node.children[side])
            and not is_special(parent.children[1 - side])
        ):
            yield node.children[side]


def regrouped_inward(structure: Structure) -> Structure | None:
    """``M(GG+G)+G`` for ``(MG+G)G+G``: groups without inner noise, whose centres keep their low rank."""
    return next((inward for outward, inward in _regroupings(structure) if structure == outward), None)


def regrouped_outward(structure: Structure) -> Structure | None:
    """The reverse, which gives the groups inner noise."""
    return next((outward for outward, inward in _regroupings(structure) if structure == inward), None)


def _regroupings(structure: Structure) -> Iterator[tuple[Structure, Structure]]:
    """Both forms, for the groups of its rows and for those of its columns."""
    if group_rule(letter := row_source(structure)):
        yield Product(Product(letter, G), G), Product(letter, LOW_RANK)
    if group_rule(letter := row_source(structure.T)):
        yield Product(Product(letter, G), G).T, Product(letter, LOW_RANK).T


def drifting_factors(structure: Structure) -> Structure | None:
    """``(CG+G)G+G`` for ``CX+G``, if the structure has such a chain at its root."""
    if has_factors(structure) or not ((rule := rule_at(structure)) and rule.needs_order):
        return None
    return LOW_RANK.replace((int(by_column(structure)),), head(structure))


def without_refinement(structure: Structure) -> Structure:
    return plain[1] if (plain := unrefined(structure)) else structure


def row_source(structure: Structure) -> Structure:
    """The node that a row's variation comes from in the end: ``G``, a letter or an ``s(·)``."""
    while isinstance(structure, Product):
        structure = structure.left
    return structure


def is_redundant(structure: Structure) -> bool:
    """Whether some factor is only a Gaussian in disguise, as in ``(GG+G)G+G``.

    A factor whose basis is free already has a full covariance, so no such expansion can add to it. So has
    the noise inside a factor, where ``(MG+G)G+G`` is therefore only ``MG+G``.
    """
    for _, node in structure.walk():
        for side in (node.children[0], node.children[1].T) if has_factors(node) else ():
            if group_rule(letter := row_source(side)) and side == Product(head(letter), G):
                return True
            while isinstance(side, Product) and not has_factors(side) and not by_column(side):
                side = side.right
            if head(node) == LOW_RANK and isinstance(side, Product) and row_source(side) == G:
                return True
    return False


def unrefined(structure: Structure) -> tuple[int, Structure] | None:
    """A side of a product, and the simpler structure whose whole fit is kept when that side is refined."""
    for side, node in enumerate(structure.children if has_factors(structure) else ()):
        if (rule := rule_at(node)) and (plain := rule.unrefined(node)):
            return side, structure.replace((side,), plain)
    return None


def complexity(structure: Structure) -> tuple[int, int, bool]:
    """A sort key for near ties: fewer productions, then fewer claims, then groups of rows outermost.

    Groups on both axes have two formulas, as ``M(GM'+G)+G`` and ``(MG+G)M'+G``. They are one model unless
    the inner noise is real, so the first stands for both. So does ``M(GG+G)+G`` for ``(MG+G)G+G``.
    """
    inside_out = by_column(structure) and all(map(group_rule, map(row_source, structure.children)))
    inside_out = inside_out or regrouped_inward(structure) is not None
    return structure.depth, sum(trait.rule.claims for trait in traits(structure)), inside_out
