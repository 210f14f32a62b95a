"""Splits a span among the parts of a rule, using only what the grammar implies."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import chain

from ngsi.programs.chart import Chart
from ngsi.programs.landmarks import Landmarks, Slot
from ngsi.programs.sentence import Sentence, Span, Split

# With no chart, a split that takes more tries than this is given up, which bounds the work on invalid text.
_MAX_TRIES = 200


class Decomposer:
    """Finds the splits whose parts begin and end rightly, balance, and hold no impossible neighbours.

    Given a chart it is exact: it finds all the splits whose parts parse, and no others.

    Each table lists boundaries between tokens as `depth * stride + position`, sorted, so that one bisection
    finds the next boundary of some kind at the same depth of brackets.
    """

    def __init__(self, landmarks: Landmarks, sentence: Sentence, chart: Chart | None = None) -> None:
        self.landmarks = landmarks
        self.grammar = landmarks.grammar
        self.sentence = sentence
        self.chart = chart
        terminals = sentence.terminals
        self._stride = len(terminals) + 1
        self._boundaries: dict[tuple[int, int], list[int]] = {}
        for position in range(1, len(terminals)):
            pair = terminals[position - 1], terminals[position]
            self._boundaries.setdefault(pair, []).append(sentence.depths[position] * self._stride + position)
        self._breaks_by_symbol: dict[int, list[int]] = {}
        self._cuts_by_context: dict[tuple[int, frozenset[int], int | None], list[int]] = {}
        self._rules_by_edges: dict[tuple[int, int, int], list[int]] = {}

    def parts(self, split: Split) -> list[Span]:
        """The spans of a split's nonterminals."""
        cuts, n_terminals = split.cuts, self.grammar.n_terminals
        parts = self.grammar.rules[split.rule].parts
        return [Span(part, cuts[k], cuts[k + 1]) for k, part in enumerate(parts) if part >= n_terminals]

    def plausible_rules(self, span: Span) -> list[int]:
        """The span's rules that allow its first and last token."""
        symbol, start, end = span
        grammar = self.grammar
        if start == end:
            return [
                rule
                for rule in grammar.rules_of[symbol]
                if not grammar.shortest_of(grammar.rules[rule].parts)
            ]
        edges = _, first, last = symbol, self.sentence.terminals[start], self.sentence.terminals[end - 1]
        if edges not in self._rules_by_edges:
            self._rules_by_edges[edges] = [
                rule
                for rule in grammar.rules_of[symbol]
                if first in grammar.first_of(parts := grammar.rules[rule].parts)
                and last in grammar.last_of(parts)
            ]
        return self._rules_by_edges[edges]

    def splits(
        self, span: Span, rule: int, *, from_right: bool = False, pivot_word: int | None = None
    ) -> Iterator[Split]:
        """The splits, earliest cuts first or latest first. `pivot_word` fixes the word at the pivot."""
        _, start, end = span
        slots = self.landmarks.slots[rule]
        if not slots:
            if start == end:
                yield Split(rule, (start,))
            return
        base = self.sentence.depths[start]
        earliest = self._earliest_ends(slots, base, end)
        pivot = self.landmarks.pivots[rule]
        # A depth-first walk over the parts; `ends[k]` gives the ends of part k that are still to try.
        cuts = [start]
        ends: list[Iterator[int]] = []
        explored: set[tuple[int, int]] = set()
        fruitful: set[tuple[int, int]] = set()
        while cuts:
            k = len(cuts) - 1
            if len(ends) == k:
                word = pivot_word if k + 1 == pivot else None
                ends.append(self._ends(slots[k], span, base, cuts[k], earliest[k], from_right, word))
            cut = next(ends[k], None)
            if cut is None:
                ends.pop()
                explored.add((k, cuts.pop()))
                if self.chart is None and len(explored) > _MAX_TRIES:
                    return
            elif k + 1 == len(slots):
                yield Split(rule, (*cuts, cut))
                fruitful.update(enumerate(cuts))
            elif (k + 1, cut) not in explored or (k + 1, cut) in fruitful:
                cuts.append(cut)

    def _earliest_ends(self, slots: list[Slot], base: int, end: int) -> list[int]:
        """For each part, a position before which it cannot end if the later parts are to reach `end`."""
        earliest = [end]
        for slot in slots[:0:-1]:
            bound = earliest[-1] - self.grammar.longest[slot.symbol]
            if slot.symbol >= self.grammar.n_terminals:
                breaks = self._breaks(slot.symbol)
                offset = (base + slot.depth) * self._stride
                if index := bisect_left(breaks, offset + earliest[-1]):
                    bound = max(bound, breaks[index - 1] - offset)
            earliest.append(max(bound, 0))
        return earliest[::-1]

    def _ends(
        self, slot: Slot, span: Span, base: int, start: int, earliest: int, from_right: bool, word: int | None
    ) -> Iterator[int]:
        """Where a part that begins at `start` can end."""
        grammar, terminals, symbol = self.grammar, self.sentence.terminals, slot.symbol
        latest = span.end - slot.rest_shortest
        begins = start < latest and terminals[start] in grammar.first[symbol]
        if symbol < grammar.n_terminals:
            return iter((start + 1,) if begins and start + 1 >= earliest else ())
        empty = (start,) if grammar.shortest[symbol] == 0 and earliest <= start <= latest else ()
        if not begins:
            return iter(empty if span != (symbol, start, start) else ())
        offset = (base + slot.depth) * self._stride
        breaks = self._breaks(symbol)
        index = bisect_right(breaks, offset + start)
        if index < len(breaks):
            latest = min(latest, breaks[index] - offset)
        latest = min(latest, start + grammar.longest[symbol])
        earliest = max(earliest, start + (grammar.shortest[symbol] or 1))
        # A part that is the whole span over again would lead nowhere.
        takes_the_rest = earliest <= latest == span.end and (symbol, start) != (span.symbol, span.start)
        whole = (latest,) if takes_the_rest and terminals[latest - 1] in grammar.last[symbol] else ()
        cuts = self._cuts(symbol, slot.rest_first, word)
        indices = range(
            bisect_left(cuts, offset + earliest), bisect_right(cuts, offset + min(latest, span.end - 1))
        )
        inner = (cuts[index] - offset for index in (reversed(indices) if from_right else indices))
        ends = chain(whole, inner, empty) if from_right else chain(empty, inner, whole)
        chart = self.chart
        return ends if chart is None else (end for end in ends if chart.derives(symbol, start, end))

    def _breaks(self, symbol: int) -> list[int]:
        """The boundaries that cannot lie inside a symbol, outside its brackets."""
        if symbol not in self._breaks_by_symbol:
            allowed = self.landmarks.neighbours[symbol]
            found = (keys for pair, keys in self._boundaries.items() if pair not in allowed)
            self._breaks_by_symbol[symbol] = sorted(chain.from_iterable(found))
        return self._breaks_by_symbol[symbol]

    def _cuts(self, symbol: int, following: frozenset[int], word: int | None) -> list[int]:
        """The boundaries at which a symbol can end and one of `following` begin."""
        context = symbol, following, word
        if context not in self._cuts_by_context:
            last, words = self.grammar.last[symbol], self.sentence.words
            found = (
                keys
                for (left, right), keys in self._boundaries.items()
                if left in last and right in following
            )
            cuts = sorted(chain.from_iterable(found))
            if word is not None:
                cuts = [key for key in cuts if words[key % self._stride] == word]
            self._cuts_by_context[context] = cuts
        return self._cuts_by_context[context]
