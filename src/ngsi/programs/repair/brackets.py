"""Finds the terminals that open and close a phrase.

The search over spans needs brackets that balance within each rule. Repairs can also use a pair that is spread
over two rules, such as `"function" NAME body` with `body: "(" ")" block "end"`.
"""

from typing import NamedTuple

from ngsi.programs.grammar import UNBOUNDED, Grammar, Production

_MIRRORS = {'")"': '"("', '"]"': '"["', '"}"': '"{"'}


class Bracket(NamedTuple):
    closer: int
    sign: int  # 1 opens, and -1 closes


def find_brackets(grammar: Grammar) -> dict[int, Bracket]:
    """Every valid text has as many of each closer as of its openers."""
    candidates = {
        (grammar.describe(part) not in _MIRRORS, k + 1 < len(parts), part)
        for _, parts in grammar.rules
        for k, part in enumerate(parts)
        if part < grammar.n_terminals and any(grammar.longest[inner] >= UNBOUNDED for inner in parts[1:k])
    }
    brackets: dict[int, Bracket] = {}
    for *_, closer in sorted(candidates):
        if closer not in brackets and (openers := _openers(grammar, closer, {closer, *brackets})):
            brackets |= dict.fromkeys(openers, Bracket(closer, 1)) | {closer: Bracket(closer, -1)}
    return brackets


def _openers(grammar: Grammar, closer: int, taken: set[int]) -> list[int]:
    closing = {closer}  # and the nonterminals that end a phrase which they did not begin
    while grammar.start not in closing:
        rules = {rule for rule in grammar.rules if closing.intersection(rule.parts)}
        elsewhere = {part for rule in grammar.rules if rule not in rules for part in rule.parts}
        unopened = {rule for rule in rules if rule.symbol not in closing}
        uses: dict[int, set[Production]] = {}
        for rule in sorted(rules):
            for part in rule.parts:
                if part < grammar.n_terminals and part not in elsewhere and part not in taken:
                    uses.setdefault(part, set()).add(rule)
        mirror = _MIRRORS.get(grammar.describe(closer))
        openers = []
        for opener in sorted(uses, key=lambda t: (grammar.describe(t) != mirror, -len(uses[t]))):
            if uses[opener] <= unopened and all(_opens(rule, opener, closing) for rule in uses[opener]):
                unopened -= uses[opener]
                openers.append(opener)
        if not unopened:
            return openers
        symbols = {rule.symbol for rule in unopened}
        if any(rule.symbol in symbols and rule not in unopened for rule in grammar.rules):
            break
        closing |= symbols
    return []


def _opens(rule: Production, opener: int, closing: set[int]) -> bool:
    marks = [part == opener for part in rule.parts if part == opener or part in closing]
    return marks[0] and 2 * sum(marks) == len(marks)
