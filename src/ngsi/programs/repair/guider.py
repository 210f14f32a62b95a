"""The odds of an edit: how likely the edited text is, times how likely the slip that the edit undoes."""

import math
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from ngsi.programs.habits import CONTEXT, EDGE, Habits, Word, fingerprint
from ngsi.programs.lexer import END, plain
from ngsi.programs.repair.drafts import Change, Draft
from ngsi.programs.repair.language import Language
from ngsi.programs.repair.layout import Layout
from ngsi.programs.repair.source import Source

# A slip drops a token, adds one or writes the wrong one, each as often as the others.
_SLIP = math.log(3)
# The added token doubles its neighbour, or the wrong one resembles the right one, this rarely.
_NEAR_MISS = math.log(3)


class EditGuider:
    """A `Guider` whose odds are not normalised, so that they can be multiplied along a repair."""

    def __init__(
        self,
        language: Language,
        source: Source,
        layout: Layout,
        habits: Habits,
        should_stop: Callable[[], bool],
    ) -> None:
        self._n_terminals = language.grammar.n_terminals
        self._source = source
        self._layout = layout
        self._habits = habits
        self._should_stop = should_stop
        self._tilts = habits.tilts([kind for kind, _, _ in source.lexemes], self._n_terminals)
        self._following: dict[int, list[Word]] = {}

    def __call__(self, drafts: Sequence[Draft], moves: Sequence[Sequence[Change]]) -> list[list[float]]:
        return [self._odds(draft, changes) for draft, changes in zip(drafts, moves, strict=True)]

    def _odds(self, draft: Draft, changes: Sequence[Change]) -> list[float]:
        odds = [0.0] * len(changes)
        place, before, after, unedited = -1, [EDGE], [EDGE], 0.0
        for k, change in enumerate(changes):
            if change.place != place:
                if self._should_stop():
                    break
                place = change.place
                recent = draft.trail[max(0, place - CONTEXT) : place]
                before = [EDGE] * (CONTEXT - len(recent)) + [
                    (p.kind, fingerprint(p.spelling)) for p in recent
                ]
                after = self._words_after(change.cursor)
                unedited = self._habits.surprise(before + after, self._n_terminals)
            # Both windows end at the same token, so all that follows them cancels.
            edited = before + ([] if change.new is None else [(change.new, fingerprint(change.spelling))])
            edited += after if change.old is None else self._words_after(change.end)[:CONTEXT]
            cost = self._habits.surprise(edited, self._n_terminals) - unedited
            cost += self._tilts.get(change.new, 0.0) - self._tilts.get(change.old, 0.0)
            odds[k] = math.exp(-cost - self._layout.cost(change) - self._slip_cost(draft, change))
        return odds

    def _slip_cost(self, draft: Draft, change: Change) -> float:
        if change.old is None:
            return _SLIP
        old = self._source.text[change.start : change.end]
        if change.new is None:
            near_miss = change.place > 0 and draft.trail[change.place - 1].spelling == old
        else:
            near_miss = _resemble(old[:200], change.spelling[:200])
        any_token = math.log(self._n_terminals + 1)
        return _SLIP + (min(_NEAR_MISS, any_token) if near_miss else any_token)

    def _words_after(self, cursor: int) -> list[Word]:
        if cursor not in self._following:
            words = self._following[cursor] = []
            position = cursor
            while len(words) <= CONTEXT and EDGE not in words[-1:]:
                kind, start, position = plain(self._source[position][0])
                words.append(EDGE if kind == END else (kind, fingerprint(self._source.text[start:position])))
        return self._following[cursor]


@lru_cache(maxsize=4096)
def _resemble(one: str, other: str) -> bool:
    if 2 * min(len(one), len(other)) < max(len(one), len(other)):
        return False
    return SequenceMatcher(None, one.lower(), other.lower(), autojunk=False).ratio() > 0.6
