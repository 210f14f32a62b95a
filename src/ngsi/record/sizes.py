"""How clear the sizes of the pick are."""

from __future__ import annotations

from ngsi.matrix.select.sizes import SizeScore, score_sizes, values_to_try
from ngsi.record.memory import remembered
from ngsi.record.record import Record


@remembered
def size_scores(record: Record) -> list[SizeScore]:
    # After repeats, the candidates are those of the first seed that made the pick.
    seed = next((seed for seed, pick in record.picks if pick == record.structure), record.options.seed)
    shaped = record.verdict is not None and record.verdict.groups is not None
    return score_sizes(record.prepared, record.structure, record.sizes, seed, shaped, record.options.sizes)


def seconds_to_score(record: Record) -> float:
    """Roughly how long ``size_scores`` takes, from the time spent on the pick and its forebears."""
    known, seconds = {candidate.structure: candidate for candidate in record.candidates}, 0.0
    candidate = known.pop(record.structure, None)
    while candidate is not None:
        seconds += candidate.seconds
        candidate = None if candidate.parent is None else known.pop(candidate.parent, None)
    return seconds * sum(map(len, values_to_try(record.prepared, record.structure, record.sizes).values()))
