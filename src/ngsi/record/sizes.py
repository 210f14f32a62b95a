"""How clear the sizes of the pick are."""

from __future__ import annotations

import math

from ngsi.matrix.observe.sample import sample
from ngsi.matrix.select.sizes import SizeScore, score_sizes, values_to_try
from ngsi.record.memory import remembered
from ngsi.record.record import Record

MOST_WORK = 3e8
"""Cells times codes, over all the fits: about 20 seconds."""
FIXED_CELLS, FIXED_SIZE = 10_000, 10
"""What even the smallest fit costs, in those terms."""
OWN_PRECISIONS = 8
"""How much slower a fit is where gaps or column types give each row a precision of its own."""


@remembered
def size_scores(record: Record) -> list[SizeScore]:
    # After repeats, the candidates are those of the first seed that made the pick.
    seed = next((seed for seed, pick in record.picks if pick == record.structure), record.options.seed)
    partition = record.verdict.partition if record.verdict else None
    return score_sizes(record.prepared, record.structure, record.sizes, seed, partition, record.options.sizes)


def quick_size_scores(record: Record) -> list[SizeScore] | None:
    """None where the further fits would take long, or where the user wanted an answer at once."""
    if record.sizes and (not record.complete or _work(record) > MOST_WORK):
        return None
    return size_scores(record)


def _work(record: Record) -> int:
    """Counted and not timed, so that one result always gives the same report."""
    prepared = record.prepared
    cells = math.prod(map(len, sample(prepared.values, record.options.seed, prepared.observation)))
    fits = sum(map(len, values_to_try(prepared, record.structure, record.sizes).values()))
    by_row = prepared.observation is not None or record.table.n_missing > 0
    each = (cells + FIXED_CELLS) * (max(record.sizes.values()) + FIXED_SIZE) * record.structure.depth
    return fits * each * (OWN_PRECISIONS if by_row else 1)
