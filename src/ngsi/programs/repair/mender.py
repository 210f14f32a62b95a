"""Runs the search for repairs, and keeps those whose text is really valid."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ngsi.collector import collector_paused
from ngsi.programs.errors import ParseError
from ngsi.programs.habits import Habits
from ngsi.programs.repair.domain import Deadline, RepairSearch
from ngsi.programs.repair.drafts import Change
from ngsi.programs.repair.guider import EditGuider
from ngsi.programs.repair.language import Language
from ngsi.programs.repair.layout import SourceLayout
from ngsi.programs.repair.results import Edit
from ngsi.programs.repair.source import SourceText
from ngsi.programs.repair.writing import Writer
from ngsi.programs.scanner import Scanner
from ngsi.programs.stacks import Stacks
from ngsi.search import search


class Mending(NamedTuple):
    text: str
    edits: tuple[Edit, ...]
    changes: Sequence[Change]  # one for each edit
    n_searched: int  # the edits after these were made with no search, since time had run out


class Mender:
    """With no `habits` the search is unguided: it tries, and ranks, the edits nearest an error first."""

    def __init__(self, scanner: Scanner, habits: Habits | None) -> None:
        self._scanner = scanner
        self._habits = habits

    @cached_property
    def _language(self) -> Language:
        return Language(self._scanner)

    @collector_paused()
    def __call__(self, text: str, n: int, deadline: Deadline) -> list[Mending]:
        """Up to `n` repairs: those with the fewest edits first, and among them the likeliest."""
        stacks = Stacks(self._scanner.automaton)
        if self._is_valid(text, stacks):
            return []
        language, source = self._language, SourceText(self._scanner.lexer, text)
        layout = SourceLayout(language, source)
        domain = RepairSearch(language, source, stacks.empty, deadline, n)
        guider = None
        if self._habits is not None:
            guider = EditGuider(language, source, layout, self._habits, deadline.ends_search)
        search(domain, [domain.root], guider=guider, should_stop=deadline.ends_search)
        write = Writer(language, source, layout)
        line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        mendings: list[Mending] = []
        seen = set()
        for changes, n_searched in _candidates(domain, mendings, deadline):
            mended, positions = write(changes)
            # Reading the text afresh is the proof: an edit can change how the lexer cuts its neighbours.
            if (squeezed := "".join(mended.split())) not in seen and self._is_valid(mended, stacks):
                seen.add(squeezed)
                edits = (_edit(text, c, p, line_starts) for c, p in zip(changes, positions, strict=True))
                mendings.append(Mending(mended, tuple(edits), changes, n_searched))
                if len(mendings) == n:
                    break
        return mendings

    def _is_valid(self, text: str, stacks: Stacks) -> bool:
        try:
            self._scanner.scan(text, stacks)
        except ParseError:
            return False
        return True


def _candidates(
    domain: RepairSearch, kept: list[Mending], deadline: Deadline
) -> Iterator[tuple[Sequence[Change], int]]:
    for rank, (_, changes) in enumerate(sorted(domain.finished, key=lambda v: (len(v.changes), v.cost))):
        is_late = deadline.share_used() > 0.9 and (kept or rank > 2)
        if is_late or (kept and len(changes) > len(kept[0].changes) + 1):
            break
        yield changes, len(changes)
    if not kept and (hasty := domain.last_resort()) is not None:
        yield hasty, len(domain.leader.changes)


def _edit(text: str, change: Change, position: int, line_starts: list[int]) -> Edit:
    line = bisect_right(line_starts, position)
    column = position - line_starts[line - 1] + 1
    if change.new is None:
        return Edit("delete", text[change.start : change.end], line, column)
    return Edit("insert" if change.old is None else "replace", change.spelling, line, column)
