"""Whether groups stand apart: those of the table's own mixture, and the clusters or features of a fit."""

from __future__ import annotations

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.judge.readings import Readings

MIXTURE_EVIDENCE = 12.0
"""What a mixture must gain over one cluster. Among few rows, some line shows two modes by chance."""

GAP, EMPTY_GAP = 0.3, 0.1
"""The density between two groups, over the lower peak. Two equal Gaussians that lie 4.2 standard deviations
apart give the first, and nothing continuous crosses it."""

VAST_GAIN = 2.0
"""Groups that gain this much for each row lie so far apart that some gap is nearly empty. Without one,
the gain comes from following a thin curve, whose bends make shallower dips of their own."""

GROUPS_OF_THE_GAIN = 0.7
"""What groups with no gap must keep of a mixture's gain. A curve is thin in places too, but most of the
gain there comes from following it."""

SHALLOW_DIP = 0.85
"""The density between clusters that noise blurs, where a wide table has a direction for each."""

MANY_GROUPS = 8
"""More clusters than this are small, so neighbour purity replaces dips, unless they are latent classes."""

PURE, FAIRLY_PURE, SPACED = 0.85, 0.6, 0.45
"""The share of a cluster's nearest neighbours that are its own. A tile of a curve holds about 3/4, and lies
far nearer to the next tile than to the median one. A cluster that lies at least ``SPACED`` as far has
neighbours on many sides, where a tile would hold little over half, so the second share is enough."""

CRISP, CRISP_CLASS = 0.9, 0.8
"""How sure of their latent classes rows must be on average, overall and in each class, as is customary.
Answers on a few levels have no dips to show."""


def holds_answers(table: Readings) -> bool:
    return bool(table["answer_share"] > policy.MOSTLY)


def groups_stand_apart(table: Readings) -> bool:
    if table["groups_at_dips"] < 2 or table["groups_at_sure_dips"] < 2:
        return False
    kept, whole = table["gain_of_sure_groups"], table["mixture_gain"]
    if whole <= MIXTURE_EVIDENCE:
        return False
    # A curve always gains by further pieces. Votes and ratings are too noisy to trace one.
    climbs = kept < (1 - policy.COMPONENT_SHARE) * whole and not holds_answers(table)
    if climbs and whole > VAST_GAIN * table["mixture_rows"]:
        apart = table["gap_density"] <= EMPTY_GAP
    else:
        apart = kept > GROUPS_OF_THE_GAIN * whole or table["gap_density"] <= GAP
    return bool(apart and table["manifold_pieces"] != 1)


def clusters_are_real(own: Readings, table: Readings) -> bool:
    """Whether a fit's clusters should be reported just as they are, and do not merely tile the rows."""
    size = len(own["cluster_sizes"])
    if size < 2:
        return False
    if are_latent_classes(own, table):
        # Classes that mostly only grade a few plain groups give way to those.
        return bool(2 * own["groups_at_dips"] > size or not groups_stand_apart(table))
    fewest, occupied = policy.MOSTLY * size, np.count_nonzero(own["cluster_sizes"])
    if occupied > MANY_GROUPS:
        return bool(occupied >= fewest and _are_pure(own))

    def stand_apart(count: str) -> bool:
        return bool(own[count] >= fewest and own["gap_density"] <= GAP)

    # A few doubtful clusters give way to the table's groups, which no seed can change.
    return stand_apart("groups_at_sure_deep_dips") or (
        not groups_stand_apart(table) and stand_apart("groups_at_deep_dips")
    )


def are_latent_classes(own: Readings, table: Readings) -> bool:
    """Whether the table holds answers on a few levels, and nearly each class is sure of its members."""
    if not holds_answers(table) or len(own["cluster_sizes"]) < 2:
        return False
    certainty = np.array(own["certainty"])
    overall = np.average(certainty, weights=own["cluster_sizes"])
    return bool(np.mean(certainty > CRISP_CLASS) >= policy.MOSTLY and overall > CRISP)


def _are_pure(own: Readings) -> bool:
    """Whether nearly all are purer than tiles. Outliers have few rows, so each cluster also counts as one."""
    pure = own["neighbour_purity"] >= np.where(np.array(own["spacing"]) >= SPACED, FAIRLY_PURE, PURE)
    by_rows = np.average(pure, weights=[count for count in own["cluster_sizes"] if count])
    return bool(min(pure.mean(), by_rows) >= policy.MOSTLY)


def clusters_only_overlap(own: Readings) -> bool:
    """Whether most clusters dip toward every other, however slightly, or if many, are fairly pure."""
    occupied = np.count_nonzero(own["cluster_sizes"])
    if occupied > MANY_GROUPS:
        return bool(np.mean(own["neighbour_purity"]) >= FAIRLY_PURE)
    return bool(occupied > 2 and np.median(own["shallowest_dips"]) <= SHALLOW_DIP)
