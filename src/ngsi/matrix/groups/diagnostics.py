"""Numbers that tell real clusters or features from those that only tile a cloud. Each property is one."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import combinations

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.groups.components import Components
from ngsi.matrix.groups.dip import dip
from ngsi.matrix.groups.purity import Neighbourhoods

COMMON_SHARE = 0.93
"""The patterns of features that together cover this share of the rows are the common ones."""


class ClusterDiagnostics:
    """Of some points' memberships. The points are costly, so they are made only if a number needs them."""

    def __init__(self, cloud: Callable[[], Cloud], memberships: Array) -> None:
        self._cloud, self._memberships, self._labels = cloud, memberships, memberships.argmax(axis=1)

    @cached_property
    def _components(self) -> Components:
        return Components(self._cloud(), self._labels)

    @cached_property
    def _neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self._components.cloud.points, self._labels)

    def _groups(self, density: float, errors: float) -> int:
        """Joining stops under half of the clusters, since fewer would say no more."""
        return len(self._components.groups(density, errors, len(self._components.present) / 2))

    @property
    def cluster_sizes(self) -> Array:
        return np.bincount(self._labels, minlength=self._memberships.shape[1])

    @property
    def certainty(self) -> Array:
        """The mean probability that each cluster gives its members."""
        sizes = self.cluster_sizes
        return np.bincount(self._labels, self._memberships.max(axis=1), len(sizes)) / np.maximum(sizes, 1)

    @property
    def groups_at_dips(self) -> int:
        """How many are left once those with no dip between them are joined."""
        return self._groups(policy.DIP, policy.SOME_DIP)

    @property
    def groups_at_deep_dips(self) -> int:
        return self._groups(policy.DEEP_DIP, policy.SOME_DIP)

    @property
    def groups_at_sure_deep_dips(self) -> int:
        return self._groups(policy.DEEP_DIP, policy.SURE_DIP)

    @property
    def gap_density(self) -> float:
        return self._components.gap_density()

    @property
    def shallowest_dips(self) -> Array:
        """For each cluster, the highest density on the way to any other, over the lower peak."""
        densities = np.zeros((self._memberships.shape[1],) * 2)
        for i, j in combinations(self._components.present, 2):
            densities[i, j] = densities[j, i] = self._components.between((i,), (j,)).density
        return densities.max(axis=1)

    @property
    def neighbour_purity(self) -> Array:
        return self._neighbourhoods.purity

    @property
    def spacing(self) -> Array:
        return self._neighbourhoods.spacing


class FeatureDiagnostics:
    """Of some points' probabilities of binary features."""

    def __init__(self, cloud: Callable[[], Cloud], features: Array) -> None:
        self._cloud, self._features = cloud, features

    @property
    def features(self) -> int:
        return int(self._features.shape[1])

    @property
    def common_patterns(self) -> int:
        return common_patterns(self._features)

    @property
    def share_of_features_at_dips(self) -> float:
        """Those that part the points where they are few."""
        cloud, present = self._cloud(), self._features.T > 0.5
        return float(np.mean([dip(cloud, ~on, on).reaches(policy.DIP, policy.SOME_DIP) for on in present]))


def common_patterns(features: Array) -> int:
    """In how many ways the features combine, rare ones aside."""
    repeats = np.sort(np.unique(features > 0.5, axis=0, return_counts=True)[1])[::-1]
    return int(np.sum(repeats.cumsum() <= COMMON_SHARE * len(features))) + 1
