"""The odds of an edit: how likely the edited text is, times how likely the slip that the edit undoes."""

import math
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from ngsi.programs.habits import CONTEXT, EDGE, Habits, Word, fingerprint
from ngsi.programs.lexer import END, JUNK, plain
from ngsi.programs.repair.drafts import Change, Draft
from ngsi.programs.repair.language import Language
from ngsi.programs.repair.layout import SourceLayout
from ngsi.programs.repair.source import SourceText

# A slip drops a token, adds one or writes the wrong one, each as often as the others.
_SLIP = math.log(3)
# The further cost of each character by which a misspelling differs, and of a token that doubles another.
_MISTYPED = math.log(3)
_MOST_JUNK = 10  # characters that count against it, so that the odds of a long run do not vanish
_MOST_CHARACTERS = 200  # that are compared, which takes quadratic time


class EditGuider:
    """A `Guider` whose odds are not normalised, so that they can be multiplied along a repair."""

    def __init__(
        self,
        language: Language,
        source: SourceText,
        layout: SourceLayout,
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
        # Junk is not one wrong token, but so many wrong characters.
        cost = math.log(self._n_terminals + 1) + (
            _MISTYPED * min(len(old), _MOST_JUNK) if change.old == JUNK else 0
        )
        if change.new is not None:
            cost = min(cost, _misspelling_cost(old[:_MOST_CHARACTERS], change.spelling[:_MOST_CHARACTERS]))
        elif change.place > 0 and draft.trail[change.place - 1].spelling == old:
            cost = _MISTYPED
        return _SLIP + cost

    def _words_after(self, cursor: int) -> list[Word]:
        if cursor not in self._following:
            words = self._following[cursor] = []
            position = cursor
            while len(words) <= CONTEXT and EDGE not in words[-1:]:
                kind, start, position = plain(self._source[position][0])
                words.append(EDGE if kind == END else (kind, fingerprint(self._source.text[start:position])))
        return self._following[cursor]


@lru_cache(maxsize=4096)
def _misspelling_cost(written: str, meant: str) -> float:
    """Infinite if the two have too little in common."""
    ratio = SequenceMatcher(None, written.lower(), meant.lower(), autojunk=False).ratio()
    return _MISTYPED * (1 - ratio) * (len(written) + len(meant)) if ratio >= 0.5 else math.inf
