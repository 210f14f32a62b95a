"""What a structure is called, and what it means in plain words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ngsi.matrix.structure import B, C, G, M, Product, Scaled, Structure, parse

# Each line: a name, the name of the transpose, and the equivalent forms that go by it.
_FAMILIES = (
    ("no structure", "no structure", "G"),
    ("heavy tails only", "heavy tails only", "s(G)"),
    ("low rank", "low rank", "GG+G"),
    ("clustering", "column clustering", "MG+G"),
    ("binary features", "column binary features", "BG+G"),
    ("co-clustering", "co-clustering", "M(GM'+G)+G"),
    ("binary matrix factorisation", "binary matrix factorisation", "B(GB'+G)+G"),
    ("BCTF", "BCTF", "(MG+G)(GM'+G)+G"),
    ("sparse coding", "column sparse coding", "s(G)G+G"),
    ("dependent GSM", "column dependent GSM", "s(GG+G)G+G"),
    ("random walk", "random walk across columns", "CG+G"),
    ("linear dynamical system", "linear dynamical system across columns", "(CG+G)G+G C(GG+G)+G"),
    ("clustered factors", "column clustered factors", "(MG+G)G+G"),
    ("factors with binary features", "factors with column binary features", "(BG+G)G+G"),
)
_COMMON_NAMES = {
    structure: label
    for label_of_rows, label_of_columns, forms in _FAMILIES
    for form in map(parse, forms.split())
    for structure, label in ((form.T, label_of_columns), (form, label_of_rows))
}

_INTRODUCTIONS = {
    "BCTF": "Bayesian clustered tensor factorisation (BCTF)",
    "dependent GSM": "a dependent Gaussian scale mixture (GSM)",
    "column dependent GSM": "a dependent Gaussian scale mixture (GSM) of the columns",
}

_AXIS_ORDER = ("cell", "row", "column", "hidden")
_DIRECTIONS = {"row": "down the rows", "column": "across the columns", "hidden": "across hidden dimensions"}


class _Trait(NamedTuple):
    """The claim that one production makes."""

    kind: str
    """One of "factors", "clusters", "features", "chain" and "scales"."""
    axis: str
    """What it is about: "row", "column", "cell" (both of them) or "hidden" (neither)."""
    nested: bool
    """Whether it is about the factor of a product rather than the data themselves."""
    in_scale: bool
    """Whether it is about magnitudes, inside ``s(·)``."""


def name(structure: Structure) -> str:
    """The common name of the structure, or else a short one composed from its productions."""
    if structure in _COMMON_NAMES:
        return _COMMON_NAMES[structure]
    return " + ".join(dict.fromkeys(_short_phrase(trait) for trait in _claims(structure)))


def describe(structure: Structure, sizes: Mapping[str, int] | None = None) -> str:
    """The name and the meaning of the structure. ``sizes`` is as in ``Summary.sizes``."""
    sizes = sizes or {}
    label = name(structure)
    if structure == G:
        return f"{label}: the cells look like independent noise around each column's mean"
    if label.startswith(("random walk", "linear dynamical system")) and structure in _COMMON_NAMES:
        label = f"a {label}"
    has_factors = any(trait.kind == "factors" and not trait.in_scale for trait in _traits(structure))
    clauses = list(dict.fromkeys(_clause(trait, sizes, has_factors) for trait in _claims(structure)))
    meaning = clauses[0] if len(clauses) == 1 else f"{', '.join(clauses[:-1])}, and {clauses[-1]}"
    return f"{_INTRODUCTIONS.get(label, label)}: {meaning}"


def _claims(structure: Structure) -> list[_Trait]:
    """The traits worth saying, rows before columns."""
    traits = list(_traits(structure))
    # A chain or a sparse code on the factors names them itself, so they need no mention of their own.
    if any(_names_the_factors(trait) for trait in traits):
        traits = [trait for trait in traits if trait[:2] != ("factors", "cell") or trait.in_scale]
    return sorted(traits, key=lambda trait: (trait.in_scale, _AXIS_ORDER.index(trait.axis)))


def _traits(
    node: Structure, rows: str = "row", columns: str = "column", nested: bool = False, in_scale: bool = False
) -> Iterator[_Trait]:
    axis = rows if columns == "hidden" else columns if rows == "hidden" else "cell"
    if isinstance(node, Scaled):
        yield _Trait("scales", axis, nested, in_scale)
        yield from _traits(node.log_scale, rows, columns, nested, True)
    elif isinstance(node, Product):
        if node.left == C:
            yield _Trait("chain", rows, nested, in_scale)
            yield from _traits(node.right, rows, columns, nested, in_scale)
        elif node.right == C.T:
            yield _Trait("chain", columns, nested, in_scale)
            yield from _traits(node.left, rows, columns, nested, in_scale)
        else:
            if node.left in (M, B):
                yield _Trait("clusters" if node.left == M else "features", rows, nested, in_scale)
            elif node.right in (M.T, B.T):
                yield _Trait("clusters" if node.right == M.T else "features", columns, nested, in_scale)
            else:
                yield _Trait("factors", axis, nested, in_scale)
            yield from _traits(node.left, rows, "hidden", True, in_scale)
            yield from _traits(node.right, "hidden", columns, True, in_scale)


def _short_phrase(trait: _Trait) -> str:
    if trait.kind == "factors":
        phrase = "low rank" if trait.axis == "cell" else f"low-rank {trait.axis} codes"
        return "shared magnitudes" if trait.in_scale else phrase
    if trait.kind == "scales":
        phrase = "heavy tails" if trait.axis == "cell" else f"sparse {trait.axis} codes"
    else:
        phrase = f"{trait.axis} {trait.kind}"
    return f"{phrase} in magnitude" if trait.in_scale else phrase


def _names_the_factors(trait: _Trait) -> bool:
    on_the_factors = trait.kind == "chain" or (trait.kind == "scales" and trait.nested)
    return on_the_factors and not trait.in_scale and trait.axis != "hidden"


def _clause(trait: _Trait, sizes: Mapping[str, int], has_factors: bool) -> str:
    kind, axis, nested, in_scale = trait
    if in_scale:
        return _magnitude_clause(kind, axis)
    lines = "hidden dimensions" if axis == "hidden" else f"{axis}s"
    rank = sizes.get("rank")
    if kind == "clusters":
        return f"the {lines} fall into {_count(sizes.get(f'{axis}_clusters'), 'cluster')}"
    if kind == "features":
        features = _count(sizes.get(f"{axis}_features"), "hidden on/off feature")
        return f"each {lines[:-1]} has its own selection of {features}"
    if kind == "chain":
        if axis == "hidden":
            return "neighbouring hidden dimensions resemble each other"
        if has_factors or nested:
            verb = "drifts" if rank == 1 else "drift"
            # Outside the product, as in C(GG+G)+G, the chain sums the noise of the steps too.
            own = "" if nested else f", beside each {'column' if axis == 'row' else 'row'}'s own drift"
            return f"{_count(rank, 'hidden signal')} {verb} smoothly {_DIRECTIONS[axis]}{own}"
        return f"the values drift smoothly {_DIRECTIONS[axis]}, so each {axis} resembles the one before"
    if kind == "scales":
        if axis == "cell":
            return "a few cells vary far more than the rest"
        if axis == "hidden":
            return "a few links between hidden dimensions are far stronger than the rest"
        if rank == 1:
            return f"1 hidden pattern is strong in a few {lines} and faint in the rest"
        return f"each {axis} draws strongly on only a few of {_count(rank, 'hidden pattern')}"
    if axis == "cell":
        verb = "accounts" if rank == 1 else "account"
        return f"{_count(rank, 'hidden factor')} {verb} for what the columns have in common"
    return f"the hidden values behind the {lines} are correlated"


def _magnitude_clause(kind: str, axis: str) -> str:
    lines = "hidden dimensions" if axis == "hidden" else f"{axis}s"
    if kind == "chain":
        return f"the size of the swings changes gradually {_DIRECTIONS[axis]}"
    if kind == "clusters":
        return f"groups of {lines} are loud and quiet in the same places"
    if kind == "features":
        return f"on/off features of the {lines} set the size of the swings"
    if kind == "scales":
        return "the size of the swings is itself heavy-tailed"
    return "large values tend to come together"


def _count(number: int | None, noun: str) -> str:
    if not number:
        return f"several {noun}s"
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
