"""Excludes a chain down undated rows, where it is more likely the order in which they were stored."""

from __future__ import annotations

from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.registry import LOW_RANK, group_rule, ordered_axes

STORAGE_SHARE = 0.5
"""The share of the gain that such a chain must bring. Tables kept by region or by batch reach less."""

SLIGHT_ORDER = (
    "Neighbouring rows are somewhat alike. With no dates, that was put down to how the table is stored. "
    'If they are a series, pass order="rows" (--order rows).'
)


def check_order(ranking: Ranking) -> None:
    picked = ranking.pick()
    drifts = "row" in ordered_axes(picked.structure) and not group_rule(row_source(picked.structure))
    if not (drifts and ranking.table["order_in_doubt"]):
        return
    (factors,) = ranking.scored_in_full(LOW_RANK)
    if (
        factors.usable
        and picked.gain_over(factors).value < STORAGE_SHARE * picked.gain_over(ranking.root).value
    ):
        ranking.notes["order"] = SLIGHT_ORDER
        ranking.impose("unordered rows")
