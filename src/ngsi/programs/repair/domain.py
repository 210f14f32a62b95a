"""Repair as a domain of `ngsi.search`: the states are drafts, and each level makes one more edit."""

import math
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import attrgetter

from ngsi.programs.lexer import END, culprit
from ngsi.programs.repair.brackets import Bracket
from ngsi.programs.repair.drafts import Change, Draft, Fault, Variant, trace
from ngsi.programs.repair.language import Language
from ngsi.programs.repair.moves import Moves
from ngsi.programs.repair.source import SourceText
from ngsi.programs.stacks import Stack
from ngsi.search import Domain, Option, Step

_TRIES = 100  # the most moves tried from one draft
_STALL = 3  # an edit that gains fewer tokens than this has not mended the error by itself
_CLEAR = 10  # and one that gains this many probably has
_PATIENCE = 3  # the edits in a row that may stall before the search turns greedy
_WIDE, _NARROW, _HURRIED = 32, 5, 2  # drafts kept at a level
_LOOKING_FAR = 2  # drafts of a level that may try distant edits


class Deadline:
    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds
        self._clock = clock
        self._started = clock()

    def share_used(self) -> float:
        return (self._clock() - self._started) / self._seconds

    def ends_search(self) -> bool:
        """The rest of the time is for writing the repairs out and checking them."""
        return self.share_used() > 0.85


class RepairSearch(Domain[Draft, Change]):
    """A beam search that keeps the drafts which read furthest. `finished` gathers the valid ones.

    Where the best edit near an error is of a bracket, that bracket may really belong far back. The draft is
    then expanded once more, with distant moves, before the search goes on to the next edit.
    """

    def __init__(
        self, language: Language, source: SourceText, empty: Stack, deadline: Deadline, n_wanted: int
    ) -> None:
        self._language = language
        self._source = source
        self._deadline = deadline
        self._n_wanted = n_wanted
        self._moves = Moves(language, source)
        self._empty = empty
        self._no_limit = len(source.text) + 1
        self._children: list[Draft] = []
        self.finished: list[Variant] = []
        surplus: Counter[int] = Counter()
        for kind, _, _ in source.lexemes:
            if bracket := language.brackets.get(kind):
                surplus[bracket.closer] += bracket.sign
        stop = source.advance(self._empty, 0, self._no_limit)
        assert stop
        self.root = self.leader = Draft(Fault(*stop), [Variant(0.0, ())], dict(surplus))

    def moves(self, state: Draft) -> list[Change]:
        if self._deadline.ends_search():
            return []
        trace(self._source, state, self._empty)
        changes = self._moves.far(state) if state.wanted else self._moves.near(state)
        return list(takewhile(lambda _: not self._deadline.ends_search(), changes))

    def key(self, state: Draft, move: Change) -> Hashable:
        return state, move.place, move.end, move.new, move.spelling

    def rounds(self, state: Draft, options: Sequence[Option[Change]]) -> list[Sequence[Option[Change]]]:
        return [options[:_TRIES]]

    def apply(self, pairs: Sequence[tuple[Draft, Change]]) -> list[Draft | None]:
        return [None if self._deadline.ends_search() else self._edit(*pair) for pair in pairs]

    def improved(self, beam: Sequence[Draft], steps: Sequence[Step[Draft, Change]]) -> bool:
        return True  # Even if every distant edit fails, the near ones are waiting.

    def select(self, beam: Sequence[Draft], steps: Sequence[Step[Draft, Change]]) -> list[Draft]:
        for step in steps:
            if step.state is not None:
                self._record(step.state, step.parent, step.move, step.probability)
        ranked = self._merged(self._children)
        if ranked:
            self.leader = ranked[0]
        if not beam[0].wanted and (again := self._looking_far(beam, ranked)):
            return again
        self._children = []
        self._offer_ending(beam[0])
        return self._next_beam([draft for draft in ranked if not self._accepts(draft)], beam[0])

    def last_resort(self) -> list[Change] | None:
        """The draft that read furthest, finished in one pass by dropping each token that does not fit."""
        changes, fault = list(self.leader.changes), self.leader.fault
        while fault.stack.state != self._language.scanner.automaton.accepting:
            kind, start, end = culprit(self._source[fault.cursor])
            if kind == END:
                ending = self._ending(fault)
                return None if ending is None else changes + ending
            changes.append(Change(fault.cursor, start, end, kind, None, "", fault))
            stop = self._source.advance(fault.stack, end, self._no_limit)
            assert stop
            fault = Fault(*stop)
        return changes

    def _edit(self, draft: Draft, move: Change) -> Draft | None:
        stack, cursor, done, *_ = draft.trail[move.place]
        pending = (move, *draft.changes[done:])
        for change, limit in zip(pending, [*(c.cursor for c in pending[1:]), self._no_limit], strict=True):
            after = stack if change.new is None else stack[change.new]
            if after is None or cursor != change.cursor:
                return None
            if not (stop := self._source.advance(after, change.end, limit, self._deadline.ends_search)):
                return None
            stack, cursor = stop
        surplus = dict(draft.surplus)
        for closer, sign in self._effects(move):
            surplus[closer] = surplus.get(closer, 0) + sign
        progress = self._source.index(cursor) - self._source.index(draft.fault.cursor)
        child = Draft(Fault(stack, cursor), [], surplus, draft, move, progress)
        if self._accepts(child):
            child.progress = max(progress, _CLEAR)
            return child
        child.n_stalls = draft.n_stalls + 1 if progress < _STALL else 0
        may_help = move.place >= len(draft.trail) - 2 or _imbalance(child) < _imbalance(draft)
        return child if cursor > draft.fault.cursor or (cursor == draft.fault.cursor and may_help) else None

    def _record(self, child: Draft, parent: Draft, move: Change, odds: float | None) -> None:
        cost = 0.0 if odds is None else -math.log(max(odds, 1e-300))
        for before, changes in parent.variants:
            done = bisect_right(changes, move.cursor, key=attrgetter("cursor"))
            following = changes[done].cursor if done < len(changes) else self._no_limit
            if (not done or changes[done - 1].end <= move.cursor) and move.end <= following:
                child.variants.append(Variant(before + cost, (*changes[:done], move, *changes[done:])))
        self._children.append(child)
        if self._accepts(child):
            self.finished += child.variants

    def _merged(self, drafts: list[Draft]) -> list[Draft]:
        """One draft for each fault, the most promising first."""
        merged: dict[Fault, Draft] = {}
        for draft in sorted(drafts, key=lambda draft: draft.variants[0].cost):
            if (best := merged.setdefault(draft.fault, draft)) is not draft:
                # Spares, since several sets of edits can turn out to give one text.
                variants = sorted(best.variants + draft.variants, key=attrgetter("cost"))
                best.variants = variants[: 2 * self._n_wanted + 2]
        self._children = list(merged.values())
        return sorted(self._children, key=lambda d: (not self._accepts(d), -d.fault.cursor, _imbalance(d)))

    def _looking_far(self, beam: Sequence[Draft], ranked: list[Draft]) -> list[Draft]:
        if self._is_hurried() or beam[0].n_stalls >= _PATIENCE or self._has_repair(len(beam[0].changes)):
            return []
        again = []
        for draft in beam[:_LOOKING_FAR]:
            best = next((child for child in ranked if child.parent is draft), None)
            wanted = set(self._effects(best.move) if best and best.move else ())
            if best is None or best.progress < _CLEAR:
                wanted |= {Bracket(c, -1 if more > 0 else 1) for c, more in draft.surplus.items() if more}
            if wanted:
                again.append(replace(draft, wanted=frozenset(wanted)))
        return again

    def _next_beam(self, ranked: list[Draft], previous: Draft) -> list[Draft]:
        n_edits = len(previous.changes) + 1
        if not ranked or self._has_repair(n_edits - 1):
            return []
        if self._has_repair(n_edits):
            return ranked[:_NARROW] if len(self.finished) < self._n_wanted else []
        leader = ranked[0]
        if leader.n_stalls > _PATIENCE and self._is_at_end(leader):
            return []  # The text was cut short, and its ending has been offered.
        front = self._source.index(leader.fault.cursor)
        close = [
            d for d in ranked if d.progress >= _CLEAR or front - self._source.index(d.fault.cursor) <= _CLEAR
        ]
        if self._is_hurried():
            return close[:_HURRIED]
        return close[: _WIDE if leader.progress < _CLEAR and leader.n_stalls < _PATIENCE else _NARROW]

    def _offer_ending(self, draft: Draft) -> None:
        """A text that was cut short can need more insertions than it pays to search for one by one."""
        if self._is_at_end(draft) and len(ending := self._ending(draft.fault) or ()) >= _PATIENCE:
            self.finished.append(Variant(draft.variants[0].cost, (*draft.changes, *ending)))

    def _ending(self, fault: Fault) -> list[Change] | None:
        if (terminals := self._language.ending(fault.stack)) is None:
            return None
        spellings, cursor = self._language.spellings, fault.cursor
        return [Change(cursor, cursor, cursor, None, t, spellings[t], fault) for t in terminals]

    def _effects(self, change: Change) -> Iterator[Bracket]:
        for terminal, direction in ((change.new, 1), (change.old, -1)):
            if terminal is not None and (bracket := self._language.brackets.get(terminal)):
                yield Bracket(bracket.closer, direction * bracket.sign)

    def _has_repair(self, n_edits: int) -> bool:
        return any(len(variant.changes) <= n_edits for variant in self.finished)

    def _is_hurried(self) -> bool:
        """Whether time is running out faster than the text."""
        return self._deadline.share_used() > 0.3 + 0.4 * self.leader.fault.cursor / self._no_limit

    def _is_at_end(self, draft: Draft) -> bool:
        return self._source[draft.fault.cursor][-1][0] == END

    def _accepts(self, draft: Draft) -> bool:
        return draft.fault.stack.state == self._language.scanner.automaton.accepting


def _imbalance(draft: Draft) -> int:
    return sum(map(abs, draft.surplus.values()))
