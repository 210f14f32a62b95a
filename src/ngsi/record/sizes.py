"""How clear the sizes of the pick are."""

from __future__ import annotations

from ngsi.matrix.select.sizes import SizeScore, score_sizes, values_to_try
from ngsi.record.memory import remembered
from ngsi.record.record import Record


@remembered
def size_scores(record: Record) -> list[SizeScore]:
    return score_sizes(record.prepared, record.structure, record.sizes, record.options.seed)


def seconds_to_score(record: Record) -> float:
    """Roughly how long ``size_scores`` takes, from the time spent on the pick and its forebears."""
    known, seconds = {candidate.structure: candidate for candidate in record.candidates}, 0.0
    candidate = known.pop(record.structure, None)
    while candidate is not None:
        seconds += candidate.seconds
        candidate = None if candidate.parent is None else known.pop(candidate.parent, None)
    return seconds * sum(map(len, values_to_try(record.prepared, record.structure, record.sizes).values()))
