"""Lark's trees, built, compared and written out without recursion."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import lark

from ngsi.errors import InputError
from ngsi.programs.grammar import Grammar
from ngsi.programs.positions import Builder
from ngsi.programs.sentence import Derivation, Span, Split


class Tree(lark.Tree[lark.Token]):
    """A `lark.Tree` whose `==`, `hash`, `repr` and `pretty` work at any depth."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, lark.Tree) and all(
            ours == theirs for ours, theirs in zip_longest(_flatten(self), _flatten(other), fillvalue=())
        )

    def __hash__(self) -> int:
        # The same value as Lark's hash((data, tuple(children))), so that equal trees of both classes agree.
        hashes: dict[int, _Hashed] = {}
        for node in reversed([node for _, node in walk(self) if isinstance(node, lark.Tree)]):
            children = tuple(hashes.get(id(child), child) for child in node.children)
            hashes[id(node)] = _Hashed(hash((node.data, children)))
        return hash(hashes[id(self)])

    def __repr__(self) -> str:
        return "".join(_nested(self, lambda node: f"Tree({node.data!r}, [", "])", repr))

    def pretty(self, indent_str: str = "  ") -> str:
        return "".join(pretty_lines(self, indent_str))


class _Hashed:
    def __init__(self, value: int) -> None:
        self._value = value

    def __hash__(self) -> int:
        return self._value


def postorder(grammar: Grammar, derivation: Derivation, n_tokens: int) -> list[int]:
    """A derivation as a shift-reduce parser makes it: `~index` for a token, and each rule after its parts."""
    order = []
    pending = [Span(grammar.start, 0, n_tokens)]
    while pending:
        symbol, start, _ = span = pending.pop()
        if symbol < grammar.n_terminals:
            order.append(~start)
        else:
            rule, cuts = derivation[span]
            order.append(rule)
            pending += map(Span, grammar.rules[rule].parts, cuts, cuts[1:])
    return order[::-1]


def from_postorder(grammar: Grammar, order: Iterable[int]) -> Derivation:
    derivation: Derivation = {}
    cuts = [0]
    for rule in order:
        if rule < 0:
            cuts.append(~rule + 1)
        else:
            symbol, parts = grammar.rules[rule]
            first = len(cuts) - len(parts)
            # Where a rule only repeats its part, the inner split is the one that leads somewhere.
            derivation.setdefault(
                Span(symbol, cuts[first - 1], cuts[-1]), Split(rule, tuple(cuts[first - 1 :]))
            )
            cuts[first:] = cuts[-1:]
    return derivation


def assemble(
    grammar: Grammar,
    builders: Sequence[Builder],
    order: Iterable[int],
    tokens: Sequence[lark.Token],
) -> Any:
    """The tree of a derivation in post-order."""
    built: list[Any] = []
    for rule in order:
        if rule < 0:
            built.append(tokens[~rule])
        else:
            first = len(built) - len(grammar.rules[rule].parts)
            built[first:] = [builders[rule](built[first:])]
    return built[0]


def walk(tree: Any) -> Iterator[tuple[int, Any]]:
    """Each node and leaf with its depth, in pre-order."""
    pending = [(0, tree)]
    while pending:
        depth, node = pending.pop()
        yield depth, node
        if isinstance(node, lark.Tree):
            pending += [(depth + 1, child) for child in reversed(node.children)]


def pretty_lines(tree: Any, indent: str = "  ", show: Callable[[Any], str] = str) -> Iterator[str]:
    """The lines of Lark's `pretty()`, with leaves written by `show`."""
    nodes = walk(tree)
    for depth, node in nodes:
        if not isinstance(node, lark.Tree):
            yield f"{indent * depth}{show(node)}\n"
        elif len(node.children) == 1 and not isinstance(node.children[0], lark.Tree):
            yield f"{indent * depth}{node.data}\t{show(next(nodes)[1])}\n"
        else:
            yield f"{indent * depth}{node.data}\n"


def to_json(tree: Any) -> str:
    """Nodes are {"rule", "children"}, tokens are {"type", "value", "line", "column"}, and gaps are null."""

    def leaf(token: lark.Token | None) -> str:
        if token is None:
            return "null"
        return json.dumps(
            {"type": token.type, "value": token.value, "line": token.line, "column": token.column}
        )

    return "".join(
        _nested(tree, lambda node: f'{{"rule": {json.dumps(node.data)}, "children": [', "]}", leaf)
    )


def from_json(value: Any) -> Any:
    """The tree for decoded JSON as `to_json` writes it, where a token may also be a plain string."""
    match value:
        case {"rule": str(rule), "children": list(children)}:
            return Tree(rule, [from_json(child) for child in children])
        case {"value": str(text)} | str(text):
            return text
        case None:
            return None
    raise InputError(f'a tree is {{"rule": ..., "children": [...]}}, a string or null, not {value!r:.60}')


def _flatten(tree: Any) -> Iterator[Any]:
    return (
        (node.data, len(node.children)) if isinstance(node, lark.Tree) else node for _, node in walk(tree)
    )


def _nested(
    tree: Any, opening: Callable[[Any], str], closing: str, leaf: Callable[[Any], str]
) -> Iterator[str]:
    n_open = 0
    previous = -1
    for depth, node in walk(tree):
        if depth <= previous:
            yield closing * (n_open - depth) + ", "
        is_node = isinstance(node, lark.Tree)
        yield opening(node) if is_node else leaf(node)
        n_open, previous = depth + is_node, depth
    yield closing * n_open
