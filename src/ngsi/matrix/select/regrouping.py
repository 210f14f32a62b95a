"""Reports the groups that stand apart in place of a final fit's own, finer clusters."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.judge.constraints import clusters_rows
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.outcome import Summary
from ngsi.matrix.select.questions import clusters_are_real, groups_stand_apart


@dataclass(frozen=True)
class Regrouping:
    """Groups that are reported in place of a fit's own, finer clusters."""

    finder: GroupFinder
    mean_codes: Array
    """Of each group's rows."""

    def memberships(self, values: Array, observation: Observation | None) -> Array:
        """Of further prepared rows."""
        return self.finder.separated.memberships(self.finder.new_cloud(values, observation))


def regrouped(summary: Summary, finder: GroupFinder) -> tuple[Summary, Regrouping | None]:
    """With the groups that stand apart as its row clusters. Its codes, and so its signal, are kept."""
    own = summary.rows.memberships
    if own is None or not clusters_rows(summary.structure):
        return summary, None
    with one_thread(), np.errstate(all="ignore"):
        # The rows alone cannot show what was found with the help of the columns' groups.
        if clusters_rows(summary.structure.T) and finder.projection.is_blurred:
            return summary, None
        if clusters_are_real(finder, own) or not groups_stand_apart(finder):
            return summary, None
        memberships = finder.memberships(finder.separated)
    mean_codes = (memberships / memberships.sum(axis=0)).T @ summary.rows.codes
    rows, sizes = replace(summary.rows, memberships=memberships), {"row_clusters": memberships.shape[1]}
    return replace(summary, rows=rows, sizes=summary.sizes | sizes), Regrouping(finder, mean_codes)
