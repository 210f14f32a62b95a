"""A left-to-right recogniser, which says which spans can be which symbols.

It is Earley's algorithm with two changes that keep right recursion and ambiguous operator chains from going
quadratic or cubic: the origins of an item are the bits of one integer, and all that follows from completing
a symbol at a given origin is worked out once.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable
from typing import NamedTuple

from ngsi.programs.grammar import Grammar
from ngsi.programs.trampoline import evaluate


class _Effect(NamedTuple):
    """What follows from reading one symbol. The values are sets of origins, as bits."""

    items: dict[int, int]
    completed: dict[int, int]


class Items:
    """A grammar's dotted rules, numbered."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.wanted: list[int] = []  # the symbol after the dot; past the last part, ~(the rule's own symbol)
        beginnings = []
        for symbol, parts in grammar.rules:
            beginnings.append(len(self.wanted))
            self.wanted += [*parts, ~symbol]
        self._beginnings = [self._skipping_empty(item) for item in beginnings]
        self.successors = [
            self._skipping_empty(item + 1) if wanted >= 0 else [] for item, wanted in enumerate(self.wanted)
        ]
        self._predictions: dict[frozenset[int], dict[int, list[int]]] = {}

    def predict(self, symbols: frozenset[int]) -> dict[int, list[int]]:
        """The items that begin where `symbols` are wanted, by the symbol that each wants in turn."""
        if symbols not in self._predictions:
            items: dict[int, list[int]] = {symbol: [] for symbol in symbols}
            queue = list(symbols)
            for symbol in queue:
                for rule in self.grammar.rules_of[symbol]:
                    for item in self._beginnings[rule]:
                        if (wanted := self.wanted[item]) >= 0:
                            if wanted not in items:
                                queue.append(wanted)
                            items.setdefault(wanted, []).append(item)
            self._predictions[symbols] = items
        return self._predictions[symbols]

    def _skipping_empty(self, item: int) -> list[int]:
        items = [item]
        while self.wanted[items[-1]] >= 0 and self.grammar.shortest[self.wanted[items[-1]]] == 0:
            items.append(items[-1] + 1)
        return items


class Chart:
    """Reads terminals one at a time."""

    def __init__(self, items: Items, terminals: Iterable[int] = ()) -> None:
        self._items = items
        self._grammar = items.grammar
        self._columns = [_Effect({}, {})]
        self._predicted = [items.predict(frozenset([items.grammar.start]))]
        self._effects: dict[tuple[int, int], _Effect] = {}
        for terminal in terminals:
            self.read(terminal)

    def derives(self, symbol: int, start: int, end: int) -> bool:
        """Whether a nonterminal can cover these tokens, given the ones before them."""
        if start == end:
            return self._grammar.shortest[symbol] == 0
        return bool(self._columns[end].completed.get(symbol, 0) >> start & 1)

    def read(self, terminal: int) -> None:
        column = evaluate(self._effect, (len(self._columns) - 1, terminal), self._effects)
        self._columns.append(column)
        self._predicted.append(
            self._items.predict(frozenset(map(self._items.wanted.__getitem__, column.items)))
        )

    def _effect(self, event: tuple[int, int]) -> Generator[tuple[int, int], _Effect, _Effect]:
        """Advance the items that want a symbol at a position, and all that their completion advances."""
        position, symbol = event
        wanted, successors = self._items.wanted, self._items.successors
        here = 1 << position
        effect = _Effect({}, {})
        earlier: defaultdict[int, int] = defaultdict(int)
        queue = [symbol]
        for found in queue:
            for item in self._predicted[position].get(found, ()):
                for successor in successors[item]:
                    if wanted[successor] >= 0:
                        effect.items[successor] = here
                    elif (finished := ~wanted[successor]) not in effect.completed:
                        effect.completed[finished] = here
                        queue.append(finished)
        for item, origins in self._columns[position].items.items():
            if wanted[item] in queue:
                for successor in successors[item]:
                    if wanted[successor] >= 0:
                        _merge(effect.items, {successor: origins})
                    else:
                        earlier[~wanted[successor]] |= origins
        for finished, origins in earlier.items():
            # The latest origin goes first, because its effect usually covers the rest.
            while origins := origins & ~effect.completed.get(finished, 0):
                origin = origins.bit_length() - 1
                further = yield origin, finished
                _merge(effect.items, further.items)
                _merge(effect.completed, further.completed)
                _merge(effect.completed, {finished: 1 << origin})
        return effect


def _merge(into: dict[int, int], more: dict[int, int]) -> None:
    for key, origins in more.items():
        old = into.get(key)
        # These integers are as long as the text, so share them where possible.
        into[key] = origins if old is None or old == origins else old | origins
