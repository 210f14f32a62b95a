"""Parsing as a domain of `ngsi.search`: the states are spans, and a move splits one into smaller spans."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ngsi.programs.decomposer import Decomposer
from ngsi.programs.network import Network
from ngsi.programs.rivals import Preferences, Rival, Rivals
from ngsi.programs.sentence import Derivation, Span, Split
from ngsi.search import Domain, Guider, Option, Step, search

Move = TypeVar("Move")

# Spans up to this long often repeat, as `x + 1` does, and each is then solved once.
_SHORT = 7
_MODEST = 100
_BATCH = 256


class SpanSearch(Domain[Span, Move]):
    """Backtracking over independent spans.

    A level holds a batch of open spans, and each tries its likeliest untried move. A span with no move
    left has failed for good, which reopens the spans that were relying on it.
    """

    def __init__(self, decomposer: Decomposer) -> None:
        self.decomposer = decomposer
        self.root = Span(decomposer.grammar.start, 0, len(decomposer.sentence.terminals))
        self.failed: set[Span] = set()
        self.n_tries = 0
        self._chosen: Derivation = {}
        self._waiting: list[Span] = []
        self._parts: dict[Span, list[Span]] = {}
        self._users: dict[Span, list[tuple[Span, Split]]] = {self.root: []}
        self._text = "".join(map(chr, decomposer.sentence.words))
        self._first_seen: dict[tuple[int, str], Span] = {}
        self._twin_of: dict[Span, Span] = {}

    @abstractmethod
    def split(self, span: Span, move: Move) -> Split | None: ...

    def run(self, guider: Guider[Span, Move] | None) -> Derivation | None:
        """The splits of the root and of all spans beneath it, or None on failure."""
        trace = search(self, [self.root], guider=guider, should_stop=self.gives_up)
        if not trace.complete or self.root not in self._chosen:
            return None
        derivation: Derivation = {}
        pending = [(self.root, 0)]
        while pending:
            span, shift = pending.pop()
            twin = self._twin_of.get(span, span)
            split = self._chosen[twin]
            if shift := shift + span.start - twin.start:
                moved = Span(span.symbol, twin.start + shift, twin.end + shift)
                derivation[moved] = Split(split.rule, tuple([cut + shift for cut in split.cuts]))
            else:
                derivation[twin] = split
            pending += [(part, shift) for part in self._parts[twin]]
        return derivation

    def gives_up(self) -> bool:
        """Blind backtracking can take cubic time or worse, so past a linear budget a chart must take over."""
        if self.decomposer.chart is not None:
            return False
        size, n_symbols = self.root.end + 20, len(self.decomposer.grammar.bottom_up)
        return len(self.failed) > size // 4 or self.n_tries > 2 * size * n_symbols

    def rounds(self, state: Span, options: Sequence[Option[Move]]) -> Iterable[Sequence[Option[Move]]]:
        return [options[:1]]

    def apply(self, pairs: Sequence[tuple[Span, Move]]) -> list[Span | None]:
        self.n_tries += len(pairs)
        results: list[Span | None] = []
        for span, move in pairs:
            split = self.split(span, move)
            if split is not None:
                self._chosen[span] = split
            results.append(None if split is None else span)
        return results

    def improved(self, beam: Sequence[Span], steps: Sequence[Step[Span, Move]]) -> bool:
        return True  # Ruling a move out is progress too.

    def select(self, beam: Sequence[Span], steps: Sequence[Step[Span, Move]]) -> list[Span]:
        opened = []
        if len(steps) < len(beam):
            moved = {step.parent for step in steps}
            for span in beam:
                if span not in moved:
                    opened += self._fail(span)
        for step in steps:
            opened += [step.parent] if step.state is None else self._open_parts(step.state)
        return [] if self.root in self.failed else self._next_batch(opened)

    def _next_batch(self, opened: list[Span]) -> list[Span]:
        """Hold modest spans back while a long one is being split, so that the guider gets them together."""
        self._waiting += [span for span in opened if span.end - span.start <= _MODEST]
        batch = [span for span in opened if span.end - span.start > _MODEST]
        if not batch or len(self._waiting) >= _BATCH:
            batch += self._waiting
            self._waiting = []
        return batch

    def _fail(self, span: Span) -> list[Span]:
        self.failed.add(span)
        reopened = []
        for user, split in self._users[span]:
            if self._chosen.get(user) is split:
                del self._chosen[user]
                reopened.append(user)
        return reopened

    def _open_parts(self, span: Span) -> list[Span]:
        split = self._chosen[span]
        self._parts[span] = self.decomposer.parts(split)
        parts = [self._twin(part) for part in self._parts[span]]
        if not self.failed.isdisjoint(parts):
            del self._chosen[span]
            return [span]
        opened = []
        for part in parts:
            if part not in self._users:
                self._users[part] = []
                opened.append(part)
            self._users[part].append((span, split))
        return opened

    def _twin(self, span: Span) -> Span:
        """The first span met that has the same symbol and words."""
        symbol, start, end = span
        if end - start > _SHORT:
            return span
        twin = self._twin_of[span] = self._first_seen.setdefault((symbol, self._text[start:end]), span)
        return twin


class RuleSearch(SpanSearch[int]):
    """The paper's search: the guider picks a rule, and the decomposer splits the span by it."""

    def moves(self, state: Span) -> Sequence[int]:
        return self.decomposer.plausible_rules(state)

    def split(self, span: Span, move: int) -> Split | None:
        # A list that grows at its right end is best cut from there: its last element is short.
        left_recursive = self.decomposer.grammar.rules[move].parts[:1] == (span.symbol,)
        return next(self.decomposer.splits(span, move, from_right=left_recursive), None)


class FirstChoices(RuleSearch):
    """The guider's first choice among all of a symbol's rules, with no filter and no second try."""

    def __init__(self, decomposer: Decomposer, preferences: Preferences | None = None) -> None:
        super().__init__(decomposer)
        self._preferences = preferences
        self._rivals = Rivals(decomposer)

    def moves(self, state: Span) -> Sequence[int]:
        return self.decomposer.grammar.rules_of[state.symbol]

    def split(self, span: Span, move: int) -> Split | None:
        if self._preferences is None:
            split = super().split(span, move)
        else:
            rivals = sorted(self._rivals.of_rule(span, move))
            chances = self._preferences(rivals)
            split = rivals[chances.index(max(chances))].split if rivals else None
        if split is None:
            self.failed.add(span)
        return split

    def gives_up(self) -> bool:
        return bool(self.failed)


class RivalSearch(SpanSearch[Rival]):
    """For an ambiguous grammar, where a rule has many splits: the moves are (rule, split) pairs."""

    def __init__(self, decomposer: Decomposer) -> None:
        super().__init__(decomposer)
        self._rivals = Rivals(decomposer)

    def moves(self, state: Span) -> Sequence[Rival]:
        return self._rivals(state)

    def split(self, span: Span, move: Rival) -> Split:
        return move.split


def rule_guider(network: Network, sketch: Callable[[Span], str]) -> Guider[Span, int]:
    """Asks the network, in one batch, about the spans that have a choice."""

    def guide(spans: Sequence[Span], moves: Sequence[Sequence[int]]) -> Iterable[Iterable[float]]:
        answers = iter(
            network([sketch(span) for span, rules in zip(spans, moves, strict=True) if len(rules) > 1])
        )
        return [
            map(next(answers).__getitem__, rules) if len(rules) > 1 else [1.0] * len(rules) for rules in moves
        ]

    return guide


def rival_guider(preferences: Preferences) -> Guider[Span, Rival]:
    return lambda spans, moves: map(preferences, moves)
