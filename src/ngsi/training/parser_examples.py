"""Works out which derivation an example's tree stands for.

A tree is not a derivation: punctuation is dropped, and `?rules` and `_rules` leave no node. So the text is
parsed every possible way, keeping only the readings whose nodes all occur in the example's tree.
"""

from collections.abc import Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import lark

from ngsi.errors import InputError
from ngsi.programs.decomposer import Decomposer
from ngsi.programs.landmarks import Landmarks
from ngsi.programs.scanner import Scanner
from ngsi.programs.sentence import Derivation, Span, Split, Vocabulary
from ngsi.programs.trampoline import evaluate
from ngsi.programs.trees import walk

MAX_EXAMPLE_TOKENS = 200
_MAX_SPELLINGS = 100


class Example(NamedTuple):
    tokens: list[lark.Token]
    tree: Any


def read_examples(scanner: Scanner, pairs: Iterable[tuple[str, Any]]) -> list[Example]:
    examples = []
    for number, pair in enumerate(pairs, 1):
        match pair:
            case (str(text), lark.Tree() | str() as tree):
                try:
                    tokens = scanner.lexer.tokens(text, scanner.scan(text))
                except InputError as error:
                    raise InputError(f"example {number} does not parse: {error}") from error
            case _:
                raise InputError(f"example {number} must be a pair of a text and a lark.Tree")
        if len(tokens) > MAX_EXAMPLE_TOKENS:
            raise InputError(
                f"example {number} has {len(tokens):,} tokens, and the limit is {MAX_EXAMPLE_TOKENS}"
            )
        examples.append(Example(tokens, tree))
    return examples


def operator_spellings(landmarks: Landmarks, examples: Iterable[Example]) -> list[tuple[str, str]]:
    """The texts seen for terminals such as `OP: "+" | "*"`, whose precedence depends on the text."""
    grammar = landmarks.grammar
    seen: dict[str, set[str]] = {
        terminal.name: set()
        for number, terminal in enumerate(grammar.terminals)
        if number not in landmarks.operands and terminal.pattern.type == "re"
    }
    for example in examples:
        for token in example.tokens:
            if token.type in seen:
                seen[token.type].add(token.value)
    return sorted(
        (name, text) for name, texts in seen.items() if len(texts) <= _MAX_SPELLINGS for text in texts
    )


@dataclass
class _Draft:
    """A node as Lark's builders make it, and may alter it."""

    data: str
    children: list[Any]


class _Node(NamedTuple):
    data: str
    children: tuple[Hashable, ...]


# For a span: each shape that it can take, and a split, with its parts' shapes, that gives it.
_Shapes = dict[Hashable, tuple[Split, tuple[Hashable, ...]]]


class Matcher:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._grammar = vocabulary.grammar
        self._builders = self._grammar.builders(_Draft)

    def __call__(self, example: Example, decomposer: Decomposer) -> Derivation | None:
        """A derivation that gives the example's tree, if there is one."""
        goal, nodes = _freeze(example.tree)

        def shapes_of(span: Span) -> Generator[Span, _Shapes, _Shapes]:
            shapes: _Shapes = {}
            for rule in decomposer.plausible_rules(span):
                for split in decomposer.splits(span, rule):
                    choices: list[Iterable[Hashable]] = []
                    for part in self._all_parts(split):
                        is_token = part.symbol < self._grammar.n_terminals
                        choices.append([example.tokens[part.start].value] if is_token else (yield part))
                    for parts in product(*choices):
                        shape = self._build(rule, parts)
                        if _occurs(shape, nodes):
                            shapes.setdefault(shape, (split, parts))
            return shapes

        root = Span(self._grammar.start, 0, len(example.tokens))
        known: dict[Span, _Shapes] = {}
        known[root] = evaluate(shapes_of, root, known)
        if goal not in known[root]:
            return None
        derivation: Derivation = {}
        pending = [(root, goal)]
        while pending:
            span, shape = pending.pop()
            if span.symbol >= self._grammar.n_terminals:
                split, parts = known[span][shape]
                derivation[span] = split
                pending += zip(self._all_parts(split), parts, strict=True)
        return derivation

    def _all_parts(self, split: Split) -> Iterable[Span]:
        return map(Span, self._grammar.rules[split.rule].parts, split.cuts, split.cuts[1:])

    def _build(self, rule: int, parts: Sequence[Hashable]) -> Hashable:
        drafts = [_Draft(part.data, list(part.children)) if _is_inlined(part) else part for part in parts]  # type: ignore[attr-defined]
        built = self._builders[rule](drafts)
        return _Node(str(built.data), tuple(built.children)) if isinstance(built, _Draft) else built


def _is_inlined(shape: Hashable) -> bool:
    return isinstance(shape, _Node) and shape.data.startswith("_")


def _occurs(shape: Hashable, nodes: set[_Node]) -> bool:
    """Whether a shape can be part of the tree with these nodes. An inlined one must be a run of siblings."""
    if not isinstance(shape, _Node) or shape in nodes:
        return True
    run = shape.children
    return _is_inlined(shape) and (
        len(run) < 2
        or any(node.children[k : k + len(run)] == run for node in nodes for k in range(len(node.children)))
    )


def _freeze(tree: Any) -> tuple[Hashable, set[_Node]]:
    """A tree as nested tuples, with tokens as their text; and all its nodes."""
    frozen: dict[int, Hashable] = {}
    for _, node in reversed(list(walk(tree))):
        if isinstance(node, lark.Tree):
            frozen[id(node)] = _Node(str(node.data), tuple(frozen[id(child)] for child in node.children))
        else:
            frozen[id(node)] = None if node is None else str(node)
    return frozen[id(tree)], {node for node in frozen.values() if isinstance(node, _Node)}
