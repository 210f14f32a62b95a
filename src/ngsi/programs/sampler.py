"""Random programs of a given length, with their derivations."""

from collections.abc import Sequence
from random import Random

from ngsi.programs.grammar import UNBOUNDED, Grammar
from ngsi.programs.sentence import Derivation, Span, Split


class Sampler:
    """Picks evenly among the rules that can reach a length, then among the ways to share that length out.

    Picking evenly among derivations instead would give little but long chains of operators.
    """

    def __init__(self, grammar: Grammar, longest: int) -> None:
        self._grammar = grammar
        self._longest = longest
        self._lengths: list[set[int]] = [
            {1} if s < grammar.n_terminals else set() for s in range(len(grammar.names))
        ]
        changed = True
        while changed:
            # For each rule, the lengths that its parts from the k-th on can have.
            self._tails = [self._tail_lengths(parts) for _, parts in grammar.rules]
            changed = False
            for (symbol, _), tails in zip(grammar.rules, self._tails, strict=True):
                changed |= not tails[0] <= self._lengths[symbol]
                self._lengths[symbol] |= tails[0]
        self.lengths = sorted(self._lengths[grammar.start])

    def sample(self, length: int, random: Random) -> tuple[list[int], Derivation]:
        """The terminals and derivation of a program whose length is one of `lengths`."""
        grammar = self._grammar
        terminals = [0] * length
        derivation: Derivation = {}
        pending = [Span(grammar.start, 0, length)]
        while pending:
            symbol, start, end = span = pending.pop()
            if symbol < grammar.n_terminals:
                terminals[start] = symbol
            elif span not in derivation:
                parts = [span]
                while span in parts:  # A part that is the whole span over again would lead nowhere.
                    rule = random.choice(
                        [r for r in grammar.rules_of[symbol] if end - start in self._tails[r][0]]
                    )
                    cuts = self._share_out(rule, start, end, random)
                    parts = list(map(Span, grammar.rules[rule].parts, cuts, cuts[1:]))
                derivation[span] = Split(rule, cuts)
                pending += parts
        return terminals, derivation

    def _share_out(self, rule: int, start: int, end: int, random: Random) -> tuple[int, ...]:
        cuts = [start]
        for part, rest in zip(self._grammar.rules[rule].parts, self._tails[rule][1:], strict=True):
            room = end - cuts[-1]
            cuts.append(
                cuts[-1] + random.choice([n for n in sorted(self._lengths[part]) if room - n in rest])
            )
        return tuple(cuts)

    def _tail_lengths(self, parts: Sequence[int]) -> list[set[int]]:
        tails = [{0}]
        for part in reversed(parts):
            tails.append({a + b for a in self._lengths[part] for b in tails[-1] if a + b <= self._longest})
        return tails[::-1]


def length_to_use_every_rule(grammar: Grammar) -> int:
    """The least length such that each rule occurs in some program that is no longer."""
    around = [UNBOUNDED] * len(grammar.names)  # the fewest tokens outside a symbol
    around[grammar.start] = 0
    changed = True
    while changed:
        changed = False
        for symbol, parts in grammar.rules:
            for part in parts:
                outside = around[symbol] + grammar.shortest_of(parts) - grammar.shortest[part]
                changed |= outside < around[part]
                around[part] = min(around[part], outside)
    return max(around[symbol] + grammar.shortest_of(parts) for symbol, parts in grammar.rules)
