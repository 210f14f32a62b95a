"""Which clustering of the columns to give where one is asked for, whether or not they form groups."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.grouping import clusters_rows

ENOUGH_OF_THE_GAIN = 0.8
"""Very many clusters give way to fewer that keep this share of what they explain."""


def coarse_count(columns: int) -> int:
    return math.isqrt(columns)


def best_clustering(picked: Structure, candidates: Sequence[Candidate]) -> tuple[Structure, float]:
    """The pick if it clusters the columns, and otherwise the best candidate that does; and its gain."""
    scores = {c.structure: c.score if math.isfinite(c.score) else -math.inf for c in candidates}
    clusterings = [structure for structure in scores if clusters_rows(structure.T)]
    best = picked if picked in clusterings else max(clusterings, key=scores.__getitem__)
    return best, scores[best] - scores[G]


def gives_way(count: int, columns: int, gain: float, coarse_gain: Callable[[], float]) -> bool:
    """Whether so many clusters may only be tiling curved data, and ``coarse_count`` of them will do."""
    return count > 2 * math.sqrt(columns) and coarse_gain() > ENOUGH_OF_THE_GAIN * gain
