"""Whether a structure divides its rows, and the plain clusterings that ``clusters`` and the Judge turn to."""

from __future__ import annotations

from ngsi.matrix.grammar.structure import G, Product, Structure
from ngsi.matrix.rules.base import Part
from ngsi.matrix.rules.clusters import ClusterRule
from ngsi.matrix.rules.features import FeatureRule
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.regimes import RegimeRule
from ngsi.matrix.rules.registry import group_rule, ordered_axes

CLUSTERING = ClusterRule()
CLUSTERS, CLUSTERED_FACTORS = PLAIN_CLUSTERINGS = CLUSTERING.form, Product(CLUSTERING.form, G)
FEATURES, REGIMES = FeatureRule().form, RegimeRule().form
ROW_CLUSTERS, COLUMN_CLUSTERS = map(CLUSTERING.size_name, ("row", "column"))


def clusters_rows(structure: Structure) -> bool:
    return _division(structure) == "memberships"


def leaves_rows_whole(structure: Structure) -> bool:
    return _division(structure) is None


def _division(structure: Structure) -> Part | None:
    """The states of a series are no groups of its rows."""
    rule = group_rule(row_source(structure))
    return None if rule is None or not rule.divides or "row" in ordered_axes(structure) else rule.part
