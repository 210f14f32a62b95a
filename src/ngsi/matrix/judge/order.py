"""Rules out a chain along an axis whose order is more likely that in which the table was stored."""

from __future__ import annotations

from ngsi.matrix.judge.ranking import Ranking
from ngsi.matrix.outcome import Diagnostics
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.registry import LOW_RANK, group_rule, ordered_axes

ORDER_LEFT, MOST_ORDER_LEFT = 0.45, 0.2
"""Sorting explains the order if it leaves at most this share, and this much, of the neighbours' correlation.
Real records keep a little, from the batches in which they were made. A named group needs only the share."""

PLAIN_SERIES = 0.75
"""Undated rows of named measurements are plainly a series if neighbours correlate this much along the
leading component. Tables kept by region or by batch reach less."""

STORAGE_SHARE = 0.5
"""The share of the gain that such a chain must bring. Tables kept by region or by batch reach less."""

SLIGHT_ORDER = (
    "Neighbouring rows are somewhat alike. With no dates, that was put down to how the table is stored. "
    'If they are a series, pass order="rows" (--order rows).'
)


def unordered(table: Diagnostics) -> dict[str, str]:
    """The axes whose order is no sign of dynamics, each with the name of the diagnostic that shows it."""
    if not table["tests_order"]:
        return {}
    found = {} if table["columns_in_order"] else {"column": "columns_in_order"}
    if "row_order" in table and (sorting := _sorting(table)):
        found["row"] = sorting
    return found


def _sorting(table: Diagnostics) -> str:
    """The first that is all there is to the order of the rows."""
    order, tolerance = table["row_order"], table["row_order_tolerance"]
    if table["lexicographic"]:
        return "lexicographic"
    if table["named_rows"] and order > tolerance:
        return "named_rows"
    for kind, most in (("column", MOST_ORDER_LEFT), ("label", 1.0), ("blocks", MOST_ORDER_LEFT)):
        limit = min(ORDER_LEFT * max(order, 0), most) + tolerance
        for name, left in table.items():
            if name.startswith(f"order_left_by_{kind}") and left < limit:
                return name
    return ""


def _may_be_storage(table: Diagnostics) -> bool:
    """Whether these are undated rows of named measurements, and not plainly a series."""
    if unordered(table).keys() != {"column"}:
        return False
    return not table["dated"] and bool(table["leading_order"] <= PLAIN_SERIES)


def check_order(ranking: Ranking) -> None:
    picked = ranking.pick()
    drifts = "row" in ordered_axes(picked.structure) and not group_rule(row_source(picked.structure))
    if not (drifts and _may_be_storage(ranking.statistics)):
        return
    (factors,) = ranking.scored_in_full(LOW_RANK)
    if (
        factors.usable
        and picked.gain_over(factors).value < STORAGE_SHARE * picked.gain_over(ranking.root).value
    ):
        ranking.notes["order"] = SLIGHT_ORDER
        ranking.impose("unordered rows")
