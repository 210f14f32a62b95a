"""What a grammar implies about where its phrases can begin and end: brackets, neighbours and operators."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, product
from typing import NamedTuple

from ngsi.programs.grammar import Grammar


class Slot(NamedTuple):
    """One part of a rule, and what must follow it there."""

    symbol: int
    depth: int  # brackets that the rule has opened before this part
    rest_shortest: int
    rest_first: frozenset[int]


class Landmarks:
    """Facts that the decomposer and the guider share.

    Attributes:
        nesting: for each symbol, 1 if it opens a bracket, -1 if it closes one, and otherwise 0.
        neighbours: for each symbol, the pairs of terminals that can be adjacent in it outside brackets.
        operands: terminals such as names and numbers, which say little about the structure around them.
        shared_closers: for each symbol, the closing brackets that several of its rules have.
        slots: for each rule, its parts.
        pivots: for each rule, the index of the part that acts as its operator or keyword, if one does.
    """

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.nesting = _find_brackets(grammar)
        self.slots = [self._slots(rule.parts) for rule in grammar.rules]
        self.neighbours = self._find_neighbours()
        alone = {parts[0] for _, parts in grammar.rules if len(parts) == 1}
        ending = {end for _, parts in grammar.rules if len(parts) > 1 for end in grammar.last_of(parts)}
        self.operands = alone & ending
        self.shared_closers = [self._shared_closers(rules) for rules in grammar.rules_of]
        is_short = [0 < low <= high <= 2 for low, high in zip(grammar.shortest, grammar.longest, strict=True)]
        self.pivots = [
            next((k for k, part in enumerate(parts) if is_short[part]), None) for _, parts in grammar.rules
        ]

    def _shared_closers(self, rules: list[int]) -> list[int]:
        uses = Counter(part for rule in rules for part in set(self.grammar.rules[rule].parts))
        return [part for part, count in uses.items() if count > 1 and self.nesting[part] < 0]

    def _slots(self, parts: tuple[int, ...]) -> list[Slot]:
        depths = list(accumulate((self.nesting[part] for part in parts), initial=0))
        return [
            Slot(
                part,
                depths[k],
                self.grammar.shortest_of(parts[k + 1 :]),
                self.grammar.first_of(parts[k + 1 :]),
            )
            for k, part in enumerate(parts)
        ]

    def _find_neighbours(self) -> list[set[tuple[int, int]]]:
        grammar = self.grammar
        neighbours: list[set[tuple[int, int]]] = [set() for _ in grammar.names]
        inherits = set()
        for (symbol, parts), slots in zip(grammar.rules, self.slots, strict=True):
            for k, slot in enumerate(slots):
                if slot.depth == 0:
                    neighbours[symbol].update(
                        product(grammar.last_of(parts[:k]), grammar.first_of(parts[k:]))
                    )
                    inherits.add((symbol, slot.symbol))
        changed = True
        while changed:
            changed = False
            for symbol, part in inherits:
                changed |= not neighbours[part] <= neighbours[symbol]
                neighbours[symbol] |= neighbours[part]
        return neighbours


def _find_brackets(grammar: Grammar) -> list[int]:
    """Terminals that balance within every rule, such as `(` and `)`, or `if` and `while` against `end`."""
    spelled = [[part for part in parts if part < grammar.n_terminals] for _, parts in grammar.rules]
    candidates = {
        (j - i, (terminals[i],), terminals[j])
        for terminals in spelled
        for j in range(len(terminals))
        for i in range(j)
    }
    shared: set[tuple[int, tuple[int, ...], int]] = {
        (width, tuple(sorted({terminals[0] for terminals in spelled if closer in terminals})), closer)
        for width, _, closer in candidates
    }
    nesting = [0] * len(grammar.names)
    # Widest first, so that `if` pairs with `end` rather than with `then`.
    for _, openers, closer in sorted(shared | candidates, reverse=True):
        if closer in openers or any(nesting[terminal] for terminal in (*openers, closer)):
            continue
        trial = list(nesting)
        trial[closer] = -1
        for opener in openers:
            trial[opener] = 1
        if all(_balanced(terminals, trial) for terminals in spelled):
            nesting = trial
    return nesting


def _balanced(terminals: Sequence[int], nesting: Sequence[int]) -> bool:
    depths = list(accumulate((nesting[terminal] for terminal in terminals), initial=0))
    return min(depths) == 0 == depths[-1]
