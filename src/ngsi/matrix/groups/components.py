"""Joins the components of a mixture that have no dip between them."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.groups.dip import Dip, dip

Group = tuple[int, ...]
"""Some components."""


class Components:
    """A cloud, and the component of each of its points."""

    def __init__(self, cloud: Cloud, labels: Array) -> None:
        self.cloud, self.labels = cloud, labels
        self.present = [int(label) for label in np.unique(labels)]
        self._dips: dict[tuple[Group, Group], Dip] = {}

    def between(self, first: Group, second: Group) -> Dip:
        if (first, second) not in self._dips:
            masks = ((self.labels[:, None] == group).any(axis=1) for group in (first, second))
            self._dips[first, second] = dip(self.cloud, *masks)
        return self._dips[first, second]

    def groups(self, density: float, errors: float, fewest: float = 1) -> list[Group]:
        """Join the flattest pair until every dip is this low and this sure, or too few groups are left."""
        groups: list[Group] = [(label,) for label in self.present]
        while len(groups) >= fewest:
            pairs = [(self.between(*pair), pair) for pair in combinations(groups, 2)]
            shallow = [(found.density, pair) for found, pair in pairs if not found.reaches(density, errors)]
            if not shallow:
                break
            first, second = max(shallow)[1]
            groups = sorted([*(group for group in groups if group not in (first, second)), first + second])
        return groups

    def gap_density(self) -> float:
        """The lowest density that must be crossed to reach every component, neighbour by neighbour.

        Two halves of an arc show a dip on the line between them, which its short pieces do not.
        """
        counts = np.bincount(self.labels)
        # A few stray points show no dip toward anything.
        large = [label for label in self.present if counts[label] >= min(10, 0.3 * counts.max())]
        # The tree takes a 0 for no link, so each depth is stored plus 1.
        depths = np.zeros((len(large), len(large)))
        for (i, first), (j, second) in combinations(enumerate(large), 2):
            depths[i, j] = 2 - self.between((first,), (second,)).density
        return float(2 - max(minimum_spanning_tree(depths).max(), 1))
