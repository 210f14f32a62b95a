"""Joins the components of a mixture that have no valley between them, and judges what is left."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.mixture import Cloud
from ngsi.matrix.groups.valley import Valley, valley

Group = tuple[int, ...]
"""Some components."""


class Components:
    """A cloud, and the component of each of its points."""

    def __init__(self, cloud: Cloud, labels: Array) -> None:
        self.cloud, self.labels = cloud, labels
        self.present = [int(label) for label in np.unique(labels)]
        self._valleys: dict[tuple[Group, Group], Valley] = {}

    def between(self, first: Group, second: Group) -> Valley:
        if (first, second) not in self._valleys:
            masks = ((self.labels[:, None] == group).any(axis=1) for group in (first, second))
            self._valleys[first, second] = valley(self.cloud, *masks)
        return self._valleys[first, second]

    def groups(self, floor: float, errors: float, fewest: float = 1) -> list[Group]:
        """Join the flattest pair until every valley is this low and this sure, or too few groups are left."""
        groups: list[Group] = [(label,) for label in self.present]
        while len(groups) >= fewest:
            pairs = [(self.between(*pair), pair) for pair in combinations(groups, 2)]
            shallow = [(found.floor, pair) for found, pair in pairs if not found.reaches(floor, errors)]
            if not shallow:
                break
            first, second = max(shallow)[1]
            groups = sorted([*(group for group in groups if group not in (first, second)), first + second])
        return groups

    def has_chasm(self, floor: float = policy.CHASM) -> bool:
        """Whether some components cannot be reached from others, neighbour by neighbour.

        Two halves of an arc show a valley on the line between them, which its short pieces do not.
        """
        counts = np.bincount(self.labels)
        # A few stray points show no valley toward anything.
        large = [label for label in self.present if counts[label] >= min(10, 0.3 * counts.max())]
        links = np.zeros((len(large), len(large)), bool)
        for (i, first), (j, second) in combinations(enumerate(large), 2):
            links[i, j] = self.between((first,), (second,)).floor > floor
        return bool(connected_components(links, directed=False)[0] > 1)
