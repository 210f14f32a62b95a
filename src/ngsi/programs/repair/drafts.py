"""A text with some edits made, read as far as its next error."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ngsi.programs.lexer import culprit
from ngsi.programs.repair.brackets import Bracket
from ngsi.programs.repair.source import SourceText
from ngsi.programs.stacks import Stack

MAX_LOOK_BACK = 20_000  # tokens before an error at which its cause is sought


class Fault(NamedTuple):
    """Where a reading stopped."""

    stack: Stack
    cursor: int


class Change(NamedTuple):
    """Writes `spelling` in place of the characters from `start` to `end`, which follow `cursor`."""

    cursor: int
    start: int
    end: int
    old: int | None  # the terminal that is removed
    new: int | None  # the terminal that is written
    spelling: str
    fault: Fault  # the error that it answers
    place: int = -1  # in the trail of the draft that it was proposed for


class Place(NamedTuple):
    """A token of a draft, with the state of the reading just before it."""

    stack: Stack
    cursor: int
    n_changes: int
    kind: int  # its terminal; or the keyword that it spells, even if it was read as a name
    spelling: str
    end: int | None  # in the text; None for a token that an edit wrote
    is_misread: bool = False  # a keyword read as a name


class Variant(NamedTuple):
    cost: float  # minus the log of its odds against the unedited text
    changes: tuple[Change, ...]  # in the order of the text


@dataclass(eq=False)
class Draft:
    """Edits that lead to the same stack at the same error have the same future, and are kept as one draft.

    Attributes:
        variants: those sets of edits, the likeliest first. The other attributes describe the first.
        surplus: for each closer, how many more of its openers the whole text has.
        progress: the tokens between the parent's error and this one.
        n_stalls: the edits in a row that have made next to no progress.
        wanted: if not empty, the moves are the distant edits that have the effect of one of these brackets.
    """

    fault: Fault
    variants: list[Variant]
    surplus: dict[int, int]
    parent: Draft | None = None
    move: Change | None = None
    progress: int = 0
    n_stalls: int = 0
    wanted: frozenset[Bracket] = frozenset()
    trail: list[Place] = field(default_factory=list)

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.variants[0].changes


def trace(source: SourceText, draft: Draft, empty: Stack) -> None:
    """Fill in a draft's trail: its latest tokens, up to the one at fault. Only expanded drafts need it."""
    if not draft.trail:
        places: deque[Place] = deque(maxlen=MAX_LOOK_BACK)
        stack, cursor, n_changes = empty, 0, 0
        if draft.parent is not None and draft.move is not None:
            places += draft.parent.trail[: draft.move.place]
            stack, cursor, n_changes, *_ = draft.parent.trail[draft.move.place]
        _replay(source, places, stack, cursor, draft.changes, n_changes)
        draft.trail = list(places)


def _replay(
    source: SourceText, places: deque[Place], stack: Stack, cursor: int, changes: Sequence[Change], done: int
) -> None:
    while True:
        if done < len(changes) and (change := changes[done]).cursor == cursor:
            if change.new is not None:
                places.append(Place(stack, cursor, done, change.new, change.spelling, None))
                after = stack[change.new]
                assert after is not None, "the draft was made by these very steps"
                stack = after
            cursor, done = change.end, done + 1
            continue
        matches = source[cursor]
        found = stack.read(matches)
        terminal, start, end = culprit(matches) if found is None else found[1]
        keyword = matches[0][3]
        kind = keyword if keyword is not None and matches[0][0] == terminal else terminal
        places.append(Place(stack, cursor, done, kind, source.text[start:end], end, kind != terminal))
        if found is None:
            return
        stack, cursor = found[0], end
