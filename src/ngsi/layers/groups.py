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
from ngsi.matrix.groups.finder import GroupFinder, Groups, _grouped

NEIGHBOURS = 10


class ActivationGroups(GroupFinder):
    @cached_property
    def groups(self) -> Groups:
        coarse = super().groups
        if not coarse.apart:
            return coarse
        # Of ten equal groups, the last few each add too little of the whole gain to pass the elbow.
        ladder = self._own_ladder
        finest = max(ladder.rungs.values(), key=lambda rung: rung.evidence)
        sure = Components(ladder.cloud, finest.labels).groups(policy.DEEP_VALLEY, policy.SURE_VALLEY)
        groups = _grouped(finest, sure, True) if len(sure) > coarse.joins.shape[1] else coarse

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
    two parts of it. So the density is followed along the sheet, from neighbour to neighbour.
    """
    points, first = np.unique(points, axis=0, return_index=True)
    if len(points) <= 2 * NEIGHBOURS:
        return None
    distances, nearest = KDTree(points).query(points, range(2, NEIGHBOURS + 2))
    reach = distances[:, -1]
    dimensions = 1 / np.log(reach[:, None] / distances[:, :-1]).mean()  # Levina and Bickel (2004)
    if not dimensions < min(policy.SHEET_DIMENSIONS, rank / 2):
        return None
    labels, size = memberships[first].argmax(axis=1), memberships.shape[1]
    usual = np.array([np.median(reach[labels == own]) if own in labels else 0 for own in range(size)])
    here, there = np.broadcast_arrays(labels[:, None], labels[nearest])
    density = (
        np.maximum(usual[here], usual[there]) / np.maximum(reach[:, None], reach[nearest])
    ) ** dimensions
    bridges = (distances <= reach[nearest]) & (density > policy.CHASM)
    links = np.zeros((size, size), bool)
    links[here[bridges], there[bridges]] = True
    return np.asarray(connected_components(links, directed=False)[1])
