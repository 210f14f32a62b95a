"""The rules in use, and what they say of a structure."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Shape
from ngsi.matrix.grammar.reader import FormulaReader
from ngsi.matrix.grammar.structure import G, Leaf, Product, Scaled, Structure, head, is_special
from ngsi.matrix.priors.gaussian import Form
from ngsi.matrix.rules.base import FactorRule, GroupRule, Part, Rule, Trait
from ngsi.matrix.rules.root import RootRule

RULES: dict[str, Rule] = {}
PRODUCTIONS: dict[Structure, Rule] = {}
"""What a ``G`` may become: each rule's form, and unless it stands alone, its transpose."""

LOW_RANK = Product(G, G)


def register(rule: Rule) -> None:
    if rule.name in RULES or rule.form in PRODUCTIONS:
        raise ValueError(f"A rule with the name {rule.name!r} or the form {rule.form} is already registered.")
    if any(not (leaf.isupper() and len(leaf) == 1) or leaf in "GS" for leaf in _letters(rule)):
        raise ValueError(f"The letter of the rule {rule.name!r} must be one capital other than G and S.")
    RULES[rule.name] = rule
    PRODUCTIONS.update(dict.fromkeys(_forms(rule), rule))


def unregister(rule: Rule) -> None:
    del RULES[rule.name]
    for form in set(_forms(rule)):
        del PRODUCTIONS[form]
    traits.cache_clear()


def _forms(rule: Rule) -> list[Structure]:
    return [rule.form] if rule.stands_alone else [rule.form, rule.form.T]


def nesting_forms() -> list[Structure]:
    """The productions that may stand below the root."""
    return [form for form, rule in PRODUCTIONS.items() if not rule.stands_alone]


def _letters(rule: Rule) -> list[str]:
    return [str(leaf) for leaf in rule.form.children if is_special(leaf)]


def parse(text: str | Structure) -> Structure:
    """Read a structure such as ``M(GM'+G)+G``. Spaces, lower case, ``ᵀ`` and ``^T`` are accepted."""
    if isinstance(text, Structure):
        return text
    if not isinstance(text, str):
        raise InputError(f"A structure is text such as 'MG+G', not {type(text).__name__}.")
    reader = FormulaReader(text, [letter for rule in RULES.values() for letter in _letters(rule)])
    structure = reader.read()
    for rule in RULES.values():
        if rule.stands_alone and structure != rule.form and set(_letters(rule)) & set(str(structure)):
            raise reader.error(f"{rule.form} stands alone, so it cannot be nested, grown or transposed")
    return structure


def rule_at(node: Structure) -> Rule | None:
    """The rule at the top of a node, or that of a letter. ``G`` has none."""
    return PRODUCTIONS.get(head(node))


def group_rule(node: Structure) -> GroupRule | None:
    """The rule of a letter such as ``M`` or ``B'``; None for any other node."""
    rule = rule_at(node) if is_special(node) else None
    return rule if isinstance(rule, GroupRule) else None


def root_rule(structure: Structure) -> RootRule | None:
    """The rule of a structure such as ``DG+G``, which stands alone; None for any other."""
    return rule if isinstance(rule := PRODUCTIONS.get(structure), RootRule) else None


def has_factors(node: Structure) -> bool:
    """Whether the node is a product of two fitted factors."""
    return isinstance(node, Product) and isinstance(rule_at(node), FactorRule)


def by_column(node: Structure) -> bool:
    """Whether the production at the top of the node is a rule's transpose."""
    return isinstance(node, Product) and is_special(node.right)


def form_beside(partner: Structure) -> Form:
    """The covariance that a ``G`` may have when it is multiplied by ``partner``."""
    return rule.loadings_form if (rule := group_rule(partner)) else "full"


@lru_cache(4096)
def traits(structure: Structure) -> tuple[Trait, ...]:
    """Each production's claim, outermost first."""
    return tuple(_traits(structure, "row", "column", False, False, ""))


def _traits(
    node: Structure, rows: str, columns: str, nested: bool, in_scale: bool, chained: str
) -> Iterator[Trait]:
    if isinstance(node, Leaf):
        return
    both = rows if columns == "hidden" else columns if rows == "hidden" else "cell"
    axis = columns if by_column(node) else rows if by_column(node.T) else both
    rule = PRODUCTIONS[head(node)]
    yield Trait(rule, axis, nested, in_scale, axis == chained)
    if has_factors(node):
        yield from _traits(node.children[0], rows, "hidden", True, in_scale, chained)
        yield from _traits(node.children[1], "hidden", columns, True, in_scale, chained)
    else:
        in_scale, chained = in_scale or isinstance(node, Scaled), axis if rule.needs_order else chained
        for child in node.children:
            yield from _traits(child, rows, columns, nested, in_scale, chained)


def ordered_axes(structure: Structure) -> set[str]:
    """The axes whose order the structure uses: "row", "column", or "hidden", which has none of its own."""
    return {trait.axis for trait in traits(structure) if trait.rule.needs_order}


def has_sparse_codes(structure: Structure) -> bool:
    return has_factors(structure) and any(isinstance(side, Scaled) for side in structure.children)


def size_axes(structure: Structure) -> dict[str, str]:
    """The sizes that a user may fix in this structure, outermost first, and the axis of each."""
    return {
        trait.rule.size_name(trait.axis): trait.axis
        for trait in traits(structure)
        if not trait.in_scale
        and trait.axis != "hidden"
        and isinstance(trait.rule, GroupRule if trait.nested else FactorRule)
        and trait.rule.has_size
    }


def size_names(structure: Structure) -> list[str]:
    return list(size_axes(structure))


def size_limits(structure: Structure, name: str, shape: Shape) -> tuple[int, int]:
    """The least and the most that one of its sizes can be in a table of this shape."""
    if rule := root_rule(structure):
        return rule.size_limits(shape)
    return 1, {"row": shape[0], "column": shape[1]}.get(size_axes(structure)[name], min(shape))


def group_rules() -> list[GroupRule]:
    return [rule for rule in RULES.values() if isinstance(rule, GroupRule)]


def code_noun(kind: str) -> str:
    """What one of the codes of a ``Side`` is called."""
    return rule.noun if isinstance(rule := RULES.get(kind), FactorRule) else FactorRule.noun


def code_part(kind: str) -> Part | None:
    """The part that the codes of a ``Side`` are, if they are one."""
    return rule.part if isinstance(rule := RULES.get(kind), FactorRule) else None
