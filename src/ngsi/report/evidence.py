"""What the candidates say about the pick: their ranking, the search tree, and how sure it is."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ngsi.matrix import policy
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.moves import complexity
from ngsi.matrix.rules.names import describe, name
from ngsi.record.record import Record
from ngsi.report.text import count, number

INCOMPLETE = "Incomplete: the search was cut short, so this is only the best structure so far."


class Verdict(NamedTuple):
    """How sure the pick is: a word or two, and the reasons."""

    level: str
    reasons: list[str]


def finding(record: Record) -> str:
    """The pick and its meaning, as a sentence."""
    if record.structure == G and not record.complete:
        return "No structure yet: the search ended before it had confirmed any."
    words = describe(record.structure, record.sizes)
    return f"{words[0].upper()}{words[1:]}."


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


def verdict(record: Record, plus_minus: str = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}") -> Verdict:
    """Judge the pick by its closest rival that is no more elaborate, since a simpler one wins a near tie."""
    pick = record.structure
    # Another form of the same model, as C(GG+G)+G is of (CG+G)G+G, is no rival.
    rivals = [c for c in record.candidates if name(c.structure) != record.name and _is_contender(c)]
    simpler = [c for c in rivals if c.structure.depth <= pick.depth]
    richer = [c for c in rivals if c.structure.depth > pick.depth]

    def margin(rival: Candidate) -> str:
        return f"{number(abs(rival.lead))}{plus_minus}{number(rival.lead_stderr)} nats"

    def called(rival: Candidate) -> str:
        return f"{rival.structure} ({name(rival.structure)})"

    if record.options.structure is not None:
        reasons = ["This structure was given."]
        reasons += [
            f"It predicts held-out data {'better' if rival.lead > 0 else 'worse'} than {called(rival)} "
            f"by {margin(rival)}."
            for rival in rivals
        ]
        return Verdict("Not searched", reasons)
    if not rivals:
        return Verdict("Unknown", ["There was no other structure to compare it with."])

    level, reasons = "Nothing found", []
    if simpler:
        closest = min(simpler, key=lambda rival: rival.lead - policy.FAIR * rival.lead_stderr)
        ahead = _standard_errors(closest)
        level = (
            "Strong evidence"
            if ahead >= policy.STRONG
            else "Fair evidence"
            if ahead >= policy.FAIR
            else "Close call"
        )
        if ahead >= policy.FAIR:
            reasons.append(
                "It predicts held-out data better than every fitted rival that is no more elaborate. The "
                f"hardest to rule out is {called(closest)}, behind by {margin(closest)}."
            )
        else:
            tie_break = (
                ", and the simpler one wins a near tie"
                if complexity(pick) < complexity(closest.structure)
                else ""
            )
            reasons.append(
                f"{called(closest)} is {'behind' if closest.lead > 0 else 'ahead'} by "
                f"{'only ' if ahead > -policy.FAIR else ''}{margin(closest)}{tie_break}."
            )
    elif pick != G:
        level = "Unknown"
    if richer:
        best = min(richer, key=_standard_errors)
        if level == "Strong evidence" and _standard_errors(best) <= -policy.FAIR:
            level = "Fair evidence"
        if best.lead < 0:
            why = (
                "but was not scored in full" if was_dropped(best) else "too little to pass the stopping test"
            )
            reasons.append(f"The more elaborate {called(best)} is ahead by {margin(best)}, {why}.")
        else:
            reasons.append(f"The {count(len(richer), 'more elaborate structure')} did no better.")
    if record.picks:
        votes = sum(structure == pick for _, structure in record.picks)
        reasons.append(f"It was picked with {votes} of {count(len(record.picks), 'seed')}.")
        if 3 * votes < 2 * len(record.picks):
            level = "Unstable"
    return Verdict(level if record.complete else "Provisional", reasons)


def was_dropped(candidate: Candidate) -> bool:
    """Whether it was scored on only some of the folds, as it fell behind or time ran out."""
    return candidate.status.startswith("dropped")


def _is_contender(candidate: Candidate) -> bool:
    """Failed fits, and those that collapsed to a simpler structure, could never have been picked."""
    return math.isfinite(candidate.lead) and (not candidate.status or was_dropped(candidate))


def _standard_errors(rival: Candidate) -> float:
    """How many standard errors the pick is ahead of the rival."""
    if rival.lead_stderr > 0:
        return rival.lead / rival.lead_stderr
    return math.copysign(math.inf, rival.lead) if rival.lead else 0.0
