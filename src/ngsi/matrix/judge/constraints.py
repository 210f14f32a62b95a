"""What a table can ask of the pick, whatever the scores."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.rules.grouping import clusters_rows, leaves_rows_whole
from ngsi.matrix.rules.registry import ordered_axes

TILING_TOLERANCE = 0.08
"""The share of the gain over ``G`` by which fits differ where round clusters tile the groups of a narrow
table. Each fold tiles them differently."""


class Constraint(NamedTuple):
    allows: Callable[[Structure], bool]
    reason: str
    """What is said of the other structures."""
    tolerance: float = 0.0
    """The share of its gain by which a longer structure must then lead."""
    spares_cold_starts: bool = False


_GROUPED = Constraint(clusters_rows, "it misses the groups of rows that stand apart")
CONSTRAINTS = {
    "unordered rows": Constraint(
        lambda structure: "row" not in ordered_axes(structure), "nothing says that the rows are a series"
    ),
    "row groups": _GROUPED,
    "row groups in few columns": _GROUPED._replace(tolerance=TILING_TOLERANCE),
    # Groups that only those of the other axis bring out from under the noise show no dips.
    "no row groups": Constraint(
        leaves_rows_whole,
        "it only divides up a continuum: no groups of rows stand apart",
        spares_cold_starts=True,
    ),
    "no column groups": Constraint(
        lambda structure: leaves_rows_whole(structure.T), "it only divides up a continuum of columns"
    ),
}
