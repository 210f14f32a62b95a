"""How clear the sizes of the pick are."""

from __future__ import annotations

from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.select.sizes import SizeScore, score_sizes
from ngsi.progress import stage
from ngsi.record.memory import remembered
from ngsi.record.record import Record


@remembered
@stage("Scoring other sizes")
def size_scores(record: Record) -> list[SizeScore]:
    # After repeats, the candidates are those of the first seed that made the pick.
    seed = next((seed for seed, pick in record.picks if pick == record.structure), record.options.seed)
    partition = record.verdict.partition if record.verdict else None
    split, given = seed - record.options.seed, record.options.sizes
    chains = record.statistics.get("row_chains", "row" in ordered_axes(record.structure))
    return score_sizes(record.prepared, record.structure, record.sizes, seed, split, chains, partition, given)
