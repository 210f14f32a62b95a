"""What a structure is called, and what it means in plain words."""

from __future__ import annotations

from collections.abc import Mapping

from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.rules.base import Trait
from ngsi.matrix.rules.registry import LOW_RANK, RULES, has_factors, ordered_axes, size_axes, traits

Claims = frozenset[tuple[str, str, bool, bool]]

_IN_FULL = {
    "BCTF": "Bayesian clustered tensor factorisation (BCTF)",
    "dependent GSM": "a dependent Gaussian scale mixture (GSM)",
    "column dependent GSM": "a dependent Gaussian scale mixture (GSM) of the columns",
}
_AXIS_ORDER = ("cell", "row", "column", "hidden")


def name(structure: Structure) -> str:
    """The common name of the structure, or else a short one composed from its productions."""
    return _common_name(structure) or " + ".join(dict.fromkeys(map(_phrase, _claims(structure))))


def describe(structure: Structure, sizes: Mapping[str, int] | None = None) -> str:
    """The name and the meaning of the structure. ``sizes`` is as in ``Summary.sizes``."""
    label = name(structure)
    if ordered_axes(structure) and _common_name(structure):
        label = f"a {label}"
    return f"{_IN_FULL.get(label, label)}: {meaning(structure, sizes)}"


def meaning(structure: Structure, sizes: Mapping[str, int] | None = None) -> str:
    """The meaning alone. With "main_factors" among the sizes, it tells them from the weak ones."""
    if structure == G:
        return "the cells look like independent noise around each column's mean"
    factored = any(_is_low_rank(trait) and not trait.in_scale for trait in traits(structure))
    # That the rows are a series matters most.
    claims = sorted(
        _claims(structure), key=lambda t: t.in_scale or not (t.rule.needs_order and t.axis == "row")
    )
    *others, last = dict.fromkeys(t.rule.clause(t, sizes or {}, factored) for t in claims)
    return ", ".join([*others, f"and {last}"]) if others else last


def _common_name(structure: Structure) -> str:
    for turned, text in enumerate((str(structure), str(structure.T))):
        for rule in RULES.values():
            for *labels, forms in rule.common_names:
                if text in forms.split():
                    return labels[turned]
    return "no structure" if structure == G else ""


def _claims(structure: Structure) -> list[Trait]:
    """The traits worth saying, rows before columns."""
    found = list(traits(structure))
    if any(t.rule.names_the_factors and not t.in_scale and t.axis in ("row", "column") for t in found):
        found = [t for t in found if t.in_scale or not (_is_low_rank(t) and t.axis == "cell")]
    return sorted(found, key=lambda trait: (trait.in_scale, _AXIS_ORDER.index(trait.axis)))


def _is_low_rank(trait: Trait) -> bool:
    return trait.rule.form == LOW_RANK


def _phrase(trait: Trait) -> str:
    return trait.rule.phrase(trait) + " in magnitude" * (trait.in_scale and not _is_low_rank(trait))


def family(structure: Structure) -> Claims:
    """What the structure claims of a table. Forms with the same claims are one finding.

    Plain factors are a claim only where there is no other, and heavy tails alone relate no cells.
    """
    found = [t for t in traits(structure) if t.in_scale or not _is_low_rank(t)]
    if not found and has_factors(structure):
        found = list(traits(LOW_RANK))
    elif structure.depth == 1 and found[0].rule.has_heavy_tails:
        found = []
    return frozenset((t.rule.name, t.axis, t.in_scale, t.of_steps) for t in found)


def main_size_name(structure: Structure) -> str | None:
    """That of its groups of rows, or else of columns, or else its rank."""
    axes = size_axes(structure)
    groups = sorted((name for name in axes if name != "rank"), key=lambda name: axes[name] != "row")
    return next(iter(groups or axes), None)


def main_size(structure: Structure, sizes: Mapping[str, int]) -> int | None:
    return sizes.get(main_size_name(structure) or "") or None
