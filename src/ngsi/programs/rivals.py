"""The competing splits of a span in an ambiguous grammar, and the learned preferences among them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngsi.programs.decomposer import Decomposer
from ngsi.programs.sentence import Span, Split

Kind = tuple[int, int]  # a rule, and the word at its pivot or NO_WORD
NO_WORD = -1


class Rival(NamedTuple):
    """One way to split a span. Rivals sort from left to right.

    Under a rule that merely names another (`expr: sum | product`), the choice is really between the splits
    further down, so `place`, `kind` and `decisive` describe the first split down there that does split.
    """

    place: int
    kind: Kind
    decisive: Split
    split: Split


class Rivals:
    """Lists a span's rivals: for each rule and each word at its pivot, the leftmost and rightmost split.

    Any precedence and associativity picks one of those, and their number does not grow with the span.
    """

    def __init__(self, decomposer: Decomposer) -> None:
        self._decomposer = decomposer
        sentence = decomposer.sentence
        self._terminal_of = dict(sorted(zip(sentence.words, sentence.terminals, strict=True)))
        self._known: dict[Span, list[Rival]] = {}

    def __call__(self, span: Span) -> list[Rival]:
        if span not in self._known:
            rules = self._decomposer.plausible_rules(span)
            rivals = {rival for rule in rules for rival in self.of_rule(span, rule)}
            routes = Counter(rival.decisive for rival in rivals)
            # Where two rules lead down to the same split, it is the rules themselves that compete.
            self._known[span] = sorted(
                {self.describe(rival.split) if routes[rival.decisive] > 1 else rival for rival in rivals}
            )
        return self._known[span]

    def of_rule(self, span: Span, rule: int) -> Iterator[Rival]:
        for word in self._pivot_words(rule):
            leftmost = next(self._decomposer.splits(span, rule, pivot_word=word), None)
            if leftmost is None:
                continue
            if (inner := self.renamed(leftmost)) is not None:
                yield from (rival._replace(split=leftmost) for rival in self(inner))
                continue
            yield self.describe(leftmost)
            rightmost = next(self._decomposer.splits(span, rule, pivot_word=word, from_right=True), leftmost)
            if rightmost != leftmost:
                yield self.describe(rightmost)

    def renamed(self, split: Split) -> Span | None:
        """The span beneath a split whose rule is a single nonterminal."""
        parts = self._decomposer.parts(split) if len(split.cuts) == 2 else []
        return parts[0] if parts else None

    def describe(self, split: Split) -> Rival:
        landmarks, sentence = self._decomposer.landmarks, self._decomposer.sentence
        pivot = landmarks.pivots[split.rule]
        if pivot is None:
            return Rival(split.cuts[min(1, len(split.cuts) - 1)], (split.rule, NO_WORD), split, split)
        place = split.cuts[pivot]
        word = NO_WORD if sentence.terminals[place] in landmarks.operands else sentence.words[place]
        return Rival(place, (split.rule, word), split, split)

    def _pivot_words(self, rule: int) -> Sequence[int | None]:
        grammar = self._decomposer.grammar
        pivot = self._decomposer.landmarks.pivots[rule]
        if not pivot:
            return [None]
        first = grammar.first[grammar.rules[rule].parts[pivot]]
        return [word for word, terminal in self._terminal_of.items() if terminal in first]


class Preferences:
    """`log_odds[a, b]` is the log-odds that a split of kind a beats one of kind b to its right.

    The last row and column stand for every kind that the examples did not show.
    """

    def __init__(self, kinds: Sequence[Kind], log_odds: NDArray[np.float32]) -> None:
        self.kinds = list(kinds)
        self.log_odds = log_odds
        self._numbers = {kind: number for number, kind in enumerate(kinds)}

    def __call__(self, rivals: Sequence[Rival]) -> list[float]:
        """A probability for each of the sorted rivals, from its worst contest: one that beats all leads."""
        if len(rivals) < 2:
            return [1.0] * len(rivals)
        numbers = [self._numbers.get(rival.kind, len(self.kinds)) for rival in rivals]
        against_right = np.triu(self.log_odds[np.ix_(numbers, numbers)], 1).astype(np.float64)
        contests = against_right - against_right.T
        np.fill_diagonal(contests, np.inf)
        worst = contests.min(axis=1)
        odds = np.exp(worst - worst.max())
        probabilities: list[float] = (odds / odds.sum()).tolist()
        return probabilities
