"""What repairs need to know of a grammar, worked out once."""

from heapq import heappop, heappush
from itertools import count

from ngsi.programs.automaton import Item
from ngsi.programs.repair.brackets import find_brackets
from ngsi.programs.repair.spellings import find_spellings
from ngsi.programs.scanner import Scanner
from ngsi.programs.stacks import Stack

_Ending = tuple["_Ending", list[int]] | None  # a linked list, since endings share their beginnings


class Language:
    """A grammar's brackets, and how to write its tokens.

    Attributes:
        spellings: a text for each terminal that can be inserted.
        separator: ignored text that keeps two tokens apart, or "" if the grammar has none.
        quotes: the characters that both begin and end a terminal such as a string.
    """

    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.grammar = grammar = scanner.automaton.grammar
        self.brackets = find_brackets(grammar)
        self.spellings = find_spellings(grammar, scanner.lexer)
        blanks = (blank for blank in " \t\n" if scanner.lexer.matches(blank, 0)[-1][1] == len(blank))
        self.separator = next(blanks, "")
        self.quotes = [
            quote for quote in "\"'`" if scanner.lexer.matches(f"{quote}a{quote}", 0)[0][1:3] == (0, 3)
        ]
        self._shortest = {terminal: [terminal] for terminal in self.spellings}
        while shorter := {
            symbol: terminals
            for symbol, parts in grammar.rules
            if (terminals := self._shortest_of(parts)) is not None
            and (symbol not in self._shortest or len(terminals) < len(self._shortest[symbol]))
        }:
            self._shortest |= shorter

    def sign(self, terminal: int | None) -> int:
        """1 for a bracket that opens, -1 for one that closes, and otherwise 0."""
        return self.brackets[terminal].sign if terminal in self.brackets else 0

    def ending(self, stack: Stack) -> list[int] | None:
        """The fewest terminals that complete a text, by Dijkstra's search over the rules still open."""
        automaton, ticket = self.scanner.automaton, count()
        queue: list[tuple[int, int, int, tuple[Stack, ...], _Ending]] = [
            (0, next(ticket), top.state, top.below, None) for top in stack.tops()
        ]
        beginnings = [Item(rule, 0) for rule in self.grammar.rules_of[self.grammar.start]]
        seen = set()
        while queue:
            length, _, state, below, ending = heappop(queue)
            if state == automaton.gotos[0][self.grammar.start]:
                return _unlink(ending)
            if (state, below) in seen:
                continue
            seen.add((state, below))
            for rule, dot in automaton.kernels[state] or beginnings:
                symbol, parts = self.grammar.rules[rule]
                if (rest := self._shortest_of(parts[dot:])) is None:
                    continue
                bases = below if dot else (stack,)  # Only the empty stack has no rule partly read.
                for _ in range(dot - 1):
                    bases = tuple(dict.fromkeys(lower for base in bases for lower in base.below))
                for base in bases:
                    target = automaton.gotos[base.state][symbol]
                    heappush(queue, (length + len(rest), next(ticket), target, (base,), (ending, rest)))
        return None

    def _shortest_of(self, parts: tuple[int, ...]) -> list[int] | None:
        if all(part in self._shortest for part in parts):
            return [terminal for part in parts for terminal in self._shortest[part]]
        return None


def _unlink(ending: _Ending) -> list[int]:
    runs = []
    while ending is not None:
        ending, run = ending
        runs.append(run)
    return [terminal for run in reversed(runs) for terminal in run]
