"""Which clustering of the columns to give where one is asked for, whether or not they form groups."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.judge.readings import Readings
from ngsi.matrix.judge.verdict import Verdict
from ngsi.matrix.outcome import Candidate
from ngsi.matrix.rules.grouping import COLUMN_CLUSTERS, clusters_rows

ENOUGH_OF_THE_GAIN = 0.8
"""Very many clusters give way to fewer that keep this share of what they explain."""


def coarse_count(columns: int) -> int:
    return math.isqrt(columns)


def divided(picked: Structure, candidates: Sequence[Candidate], table: Readings) -> Verdict:
    """The pick if it clusters the columns, and otherwise the best candidate that does."""
    scores = {c.structure: c.score if math.isfinite(c.score) else -math.inf for c in candidates}
    clusterings = [structure for structure in scores if clusters_rows(structure.T)]
    best = picked if picked in clusterings else max(clusterings, key=scores.__getitem__)
    own, gain, sizes = (
        Readings(next(c.diagnostics for c in candidates if c.structure == best), best),
        scores[best] - scores[G],
        {},
    )
    count = own["fitted_column_clusters"]
    # So many clusters may only be tiling curved data, which predicts well.
    many = not table["column_clusters_asked"] and count > 2 * math.sqrt(table["columns"])
    if many and own["coarse_gain"] > ENOUGH_OF_THE_GAIN * gain:
        sizes = {COLUMN_CLUSTERS: coarse_count(table["columns"])}
    weak = f"{best} predicts held-out data no better than a structure without clusters"
    return Verdict(best, notes=() if best == picked and gain > 0 and count > 1 else (weak,), sizes=sizes)
