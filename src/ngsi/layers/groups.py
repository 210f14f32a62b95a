"""Groups among activations, which unlike measurements have no noise and often hold many classes."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.groups.apart import Components
from ngsi.matrix.groups.finder import GroupFinder, Groups, grouped

FEWEST_NEIGHBOURS, MOST_NEIGHBOURS = 5, 20
"""The most must span the widest gap that luck leaves between points on a line."""


class ActivationGroups(GroupFinder):
    @cached_property
    def groups(self) -> Groups:
        coarse = super().groups
        if not coarse.apart:
            return coarse
        # Of ten equal groups, the last few each add too little of the whole gain to pass the elbow.
        ladder = self.ladder
        finest = max(ladder.rungs.values(), key=lambda rung: rung.evidence)
        sure = Components(ladder.cloud, finest.labels).groups(policy.DEEP_VALLEY, policy.SURE_VALLEY)
        groups = grouped(finest, sure, True) if len(sure) > coarse.joins.shape[1] else coarse

        points = np.nan_to_num(dense(self.prepared.values[self.rows]))
        pieces = _pieces_of_a_sheet(points, groups.memberships(ladder.cloud), self.projection.rank)
        if pieces is None:
            return groups
        if pieces.max() == 0:
            return replace(coarse, apart=False)
        return replace(groups, joins=groups.joins @ np.eye(pieces.max() + 1)[pieces])


def _pieces_of_a_sheet(points: Array, memberships: Array, rank: int) -> Array | None:
    """The unbroken piece that each group lies on, or None if the points form no thin, bent sheet.

    A network bends its input into many directions, and then some straight line shows a valley between any
    two parts of it. So two parts are joined if many of their points are each other's near neighbours.
    """
    points, first = np.unique(points, axis=0, return_index=True)
    labels, size = memberships[first].argmax(axis=1), memberships.shape[1]
    # With as many neighbours as its group has members, a point would have to reach across any gap.
    count = min(MOST_NEIGHBOURS, int(np.median(np.bincount(labels))) - 1)
    if count < FEWEST_NEIGHBOURS:
        return None
    distances, nearest = map(np.asarray, KDTree(points).query(points, range(2, count + 2)))
    closest = distances[:, :FEWEST_NEIGHBOURS]
    dimensions = 1 / np.log(closest[:, -1:] / closest[:, :-1]).mean()  # Levina and Bickel (2004)
    if not dimensions < min(policy.SHEET_DIMENSIONS, rank / 2):
        return None
    mutual = distances <= distances[nearest, -1]
    here, there = np.broadcast_arrays(labels[:, None], labels[nearest])
    pairs = np.zeros((size, size))
    np.add.at(pairs, (here[mutual], there[mutual]), 1)
    needed = count * (policy.PAIRS_ACROSS_A_LINE if dimensions < 1.5 else policy.PAIRS_ACROSS_A_SHEET)
    return np.asarray(connected_components(pairs >= needed, directed=False)[1])
