"""The candidates as the summary and the report list them: their ranking, and the search tree."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.outcome import Candidate
from ngsi.record.record import Record

INCOMPLETE = "Incomplete: the search was cut short, so this is only the best structure so far."


def ranking(record: Record, most: int) -> list[tuple[int, Candidate]]:
    """The best candidates with their ranks. The pick and ``G`` are there however low they rank."""
    return [
        (rank, candidate)
        for rank, candidate in enumerate(record.ranked(), start=1)
        if rank <= most or candidate.structure in (record.structure, G)
    ]


def search_tree(candidates: Sequence[Candidate]) -> list[tuple[str, Candidate]]:
    """Every candidate after its parent, with the twig that draws its place in the tree."""
    fitted = {candidate.structure for candidate in candidates}
    children: dict[Structure | None, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        children[candidate.parent if candidate.parent in fitted else None].append(candidate)
    lines = []
    pending = [("", "", root) for root in reversed(children.pop(None, []))]
    while pending:
        twig, indent, candidate = pending.pop()
        lines.append((twig, candidate))
        for place, child in enumerate(reversed(children.pop(candidate.structure, []))):
            own, below = ("├ ", "│ ") if place else ("└ ", "  ")
            pending.append((indent + own, indent + below, child))
    return lines
