"""A grammar in Lark's EBNF, compiled to numbered symbols and plain rules."""

import json
import re
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from operator import itemgetter
from typing import Any, NamedTuple

from lark.exceptions import LarkError
from lark.grammar import Rule as LarkRule
from lark.load_grammar import load_grammar
from lark.parse_tree_builder import ParseTreeBuilder

from ngsi.errors import InputError
from ngsi.programs.imports import Imports
from ngsi.programs.positions import Builder, with_positions

UNBOUNDED = 10**9


class Production(NamedTuple):
    symbol: int
    parts: tuple[int, ...]


class Rank(NamedTuple):
    """Of two rules that end at the same token, the one that sorts first is taken."""

    priority: int  # negated
    place: int  # in the grammar's text


class Grammar:
    """Symbols below `n_terminals` are terminals. Lists such as `first` are indexed by symbol."""

    def __init__(self, text: str, start: str = "start", imports: Imports | None = None) -> None:
        self.text = text
        self.start_name = start
        imports = imports or Imports()
        self.terminals, lark_rules, self.ignored = _compile(text, start, imports)
        self.imported = imports.texts
        # Sorted, so that the numbering under saved weights does not depend on the order Lark works in.
        self.lark_rules = sorted(_usable(lark_rules, start), key=_signature)
        self.n_terminals = len(self.terminals)
        self.names = [str(terminal.name) for terminal in self.terminals]
        self.names += sorted({str(rule.origin.name) for rule in self.lark_rules})
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.start = self.numbers[start]
        self.signatures = [_signature(rule) for rule in self.lark_rules]
        self.rules = [
            Production(
                self.numbers[rule.origin.name], tuple(self.numbers[part.name] for part in rule.expansion)
            )
            for rule in self.lark_rules
        ]
        places = {rule: place for place, rule in enumerate(lark_rules)}
        self.ranks = [Rank(-(rule.options.priority or 0), places[rule]) for rule in self.lark_rules]
        self.rules_of: list[list[int]] = [[] for _ in self.names]
        for number, rule in enumerate(self.rules):
            self.rules_of[rule.symbol].append(number)
        self._measure()
        self.bottom_up = self._order_bottom_up()

    def builders(self, tree_class: type) -> list[Builder]:
        """For each rule, Lark's own function from its parts to its node, so that trees take Lark's shape."""
        builder = ParseTreeBuilder(self.lark_rules, tree_class, maybe_placeholders=True)  # type: ignore[no-untyped-call]
        callbacks = builder.create_callback()  # type: ignore[no-untyped-call]
        return [
            itemgetter(0) if _passes_on(rule) else with_positions(callbacks[rule]) for rule in self.lark_rules
        ]

    def describe(self, terminal: int) -> str:
        """A terminal as an error message shows it."""
        pattern = self.terminals[terminal].pattern
        if pattern.type == "str":
            return json.dumps(pattern.value, ensure_ascii=False)
        return f"/{pattern.value}/" if self.names[terminal].startswith("__") else self.names[terminal]

    def first_of(self, parts: Iterable[int]) -> frozenset[int]:
        """The terminals that can begin this sequence of symbols."""
        return self._edge(parts, self.first)

    def last_of(self, parts: Sequence[int]) -> frozenset[int]:
        """The terminals that can end this sequence of symbols."""
        return self._edge(reversed(parts), self.last)

    def shortest_of(self, parts: Iterable[int]) -> int:
        return sum(self.shortest[part] for part in parts)

    def _edge(self, parts: Iterable[int], edges: Sequence[frozenset[int]]) -> frozenset[int]:
        found: frozenset[int] = frozenset()
        for part in parts:
            found |= edges[part]
            if self.shortest[part]:
                break
        return found

    def _measure(self) -> None:
        """Find each symbol's least and greatest length, and its first and last terminals."""
        n_others = len(self.names) - self.n_terminals
        self.shortest = [1] * self.n_terminals + [UNBOUNDED] * n_others
        self.longest = [1] * self.n_terminals + [0] * n_others
        self.first = [frozenset([terminal]) for terminal in range(self.n_terminals)]
        self.first += [frozenset()] * n_others
        self.last = list(self.first)
        changed = True
        while changed:
            changed = False
            for symbol, parts in self.rules:
                old = self.shortest[symbol], self.longest[symbol], self.first[symbol], self.last[symbol]
                longest = max(old[1], sum(self.longest[part] for part in parts))
                new = (
                    min(old[0], self.shortest_of(parts)),
                    longest if longest <= 32 else UNBOUNDED,
                    old[2] | self.first_of(parts),
                    old[3] | self.last_of(parts),
                )
                self.shortest[symbol], self.longest[symbol], self.first[symbol], self.last[symbol] = new
                changed |= new != old

    def _order_bottom_up(self) -> list[int]:
        """The nonterminals, each after those that can cover the same tokens beneath it."""
        beneath: dict[int, set[int]] = {symbol: set() for symbol in range(self.n_terminals, len(self.names))}
        for symbol, parts in self.rules:
            for part in parts:
                # A rule that only repeats itself, as `x?*` makes, is harmless: the decomposer skips it.
                if part in beneath and part != symbol and self.shortest_of(parts) == self.shortest[part]:
                    beneath[symbol].add(part)
        try:
            return list(TopologicalSorter(beneath).static_order())
        except CycleError as error:
            cycle = " -> ".join(self.names[symbol] for symbol in reversed(error.args[1]))
            raise InputError(
                f"cyclic rules are not supported: {cycle} reads no token, so a text has endless trees"
            ) from None


def _signature(rule: LarkRule) -> str:
    return " ".join([f"{rule.origin.name}:", *(part.name for part in rule.expansion)])


def _passes_on(rule: LarkRule) -> bool:
    """Whether a rule's node is simply its one part's, as in `?sum: product`. Most reductions are such."""
    if not rule.options.expand1 or rule.alias or any(rule.options.empty_indices) or len(rule.expansion) != 1:
        return False
    return not rule.expansion[0].is_term and not rule.expansion[0].name.startswith("_")


def _compile(text: str, start: str, imports: Imports) -> tuple[list[Any], list[LarkRule], list[str]]:
    if not isinstance(text, str):
        raise InputError(f"the grammar must be text in Lark's EBNF, not {type(text).__name__}")
    try:
        loaded, _ = load_grammar(text, "<grammar>", [imports], False)  # type: ignore[no-untyped-call]
        terminals, rules, ignored = loaded.compile([start], set())
        _check_terminals(terminals)
    except InputError:
        raise
    except (LarkError, re.error, ValueError, OverflowError, ImportError, RecursionError) as error:
        if text.endswith(".lark") and "\n" not in text:
            raise InputError(f"give the grammar's text: {text!r} looks like the name of a file") from error
        raise InputError(f"cannot read the grammar: {str(error).strip()}") from error
    defined = {terminal.name for terminal in terminals}
    for rule in rules:
        for part in rule.expansion:
            if part.is_term and part.name not in defined:
                raise InputError(f"%declare is not supported: {part.name} would need a post-lexer")
    return sorted(terminals, key=lambda terminal: terminal.name), rules, ignored


def _check_terminals(terminals: list[Any]) -> None:
    """The lexer joins the terminals into one expression, a group for each, but not until it reads a text."""
    groups = []
    for terminal in terminals:
        expression = terminal.pattern.to_regexp()
        re.compile(expression)
        if terminal.pattern.min_width == 0:
            raise InputError(f"terminals that match empty text are not supported: {terminal.user_repr()}")
        groups.append(f"(?P<{terminal.name}>{expression})")
        try:
            re.compile(groups[-1])
        except re.error as error:
            raise InputError(
                f"the terminal {terminal.user_repr()} cannot be used in Lark's lexer: {error.msg}. Refer to "
                "groups by name, as in (?P<q>.)(?P=q), and put flags after the closing slash, as in /a/i"
            ) from error
    re.compile("|".join(groups))


def _usable(rules: list[LarkRule], start: str) -> list[LarkRule]:
    """The rules that take part in some complete text."""
    if all(rule.origin.name != start for rule in rules):
        raise InputError(f"the grammar has no rule named {start!r} to start from")
    productive: set[str] = set()
    while True:
        rules_that_end = [
            rule for rule in rules if all(part.is_term or part.name in productive for part in rule.expansion)
        ]
        found = {rule.origin.name for rule in rules_that_end}
        if found == productive:
            break
        productive = found
    if start not in productive:
        raise InputError(f"the rule {start!r} matches no text: every alternative recurses for ever")
    reached = {start}
    while True:
        usable = [rule for rule in rules_that_end if rule.origin.name in reached]
        found = {start} | {part.name for rule in usable for part in rule.expansion}
        if found == reached:
            return usable
        reached = found
