"""Whether the clusters or features of a fit are real, or only tile a cloud that is not Gaussian."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, scatter
from ngsi.matrix.algebra.mixture import Cloud
from ngsi.matrix.groups.apart import Components
from ngsi.matrix.groups.cohesion import Neighbourhoods
from ngsi.matrix.groups.finder import GroupFinder
from ngsi.matrix.groups.valley import valley


def clusters_are_real(finder: GroupFinder, rows: Array, memberships: Array) -> bool:
    """Whether these clusters of some prepared rows should be reported just as they are."""
    size, labels, cloud = memberships.shape[1], memberships.argmax(axis=1), finder.cloud(rows)
    if size < 2:
        return False
    components, fewest = Components(cloud, labels), policy.MOSTLY * size
    if are_latent_classes(finder, memberships):
        # Classes that mostly only grade a few plain groups give way to those.
        return 2 * len(components.groups(policy.VALLEY, policy.SOME_VALLEY)) > size or not finder.groups.apart
    if len(components.present) > policy.MANY_GROUPS:
        return len(components.present) >= fewest and Neighbourhoods(cloud.points, labels).are_distinct()

    def stand_apart(errors: float) -> bool:
        return len(components.groups(policy.DEEP_VALLEY, errors, fewest)) >= fewest and components.has_chasm()

    # A few doubtful clusters give way to the finder's groups, which no seed can change.
    return stand_apart(policy.SURE_VALLEY) or (not finder.groups.apart and stand_apart(policy.SOME_VALLEY))


def are_latent_classes(finder: GroupFinder, memberships: Array) -> bool:
    """Whether the table holds answers on a few levels, and nearly each class is sure of its members."""
    labels = memberships.argmax(axis=1)
    counts = np.bincount(labels, minlength=memberships.shape[1])
    sureness = np.bincount(labels, memberships.max(axis=1), len(counts)) / np.maximum(counts, 1)
    crisp = np.mean(sureness > policy.CRISP_CLASS) >= policy.MOSTLY
    crisp &= memberships.max(axis=1).mean() > policy.CRISP
    return finder.holds_answers and len(counts) > 1 and bool(crisp)


def totals_have_two_humps(finder: GroupFinder) -> bool:
    """Whether the rows show a valley along their leading component."""
    cloud = finder.cloud(finder.rows)
    axis = np.linalg.eigh(scatter(cloud.points))[1][:, -1:]
    # A total of several answers has finer steps than any of them.
    line = Cloud(cloud.points @ axis, axis.T @ cloud.grain @ axis / 4)
    upper = line.points[:, 0] > line.points.mean()
    return valley(line, ~upper, upper).reaches(policy.VALLEY, policy.SOME_VALLEY)


def share_at_a_valley(finder: GroupFinder, rows: Array, features: Array) -> float:
    """The share of these features that part the rows where they are few."""
    cloud = finder.cloud(rows)
    parted = [valley(cloud, ~on, on).reaches(policy.VALLEY, policy.SOME_VALLEY) for on in features.T > 0.5]
    return float(np.mean(parted))


def only_number_clusters(features: Array) -> bool:
    """Whether the features combine in so few ways that as many clusters would say the same."""
    repeats = np.unique(features > 0.5, axis=0, return_counts=True)[1]
    size = features.shape[1]
    return bool(np.sort(repeats)[::-1][: size + 1].sum() > policy.FEW_PATTERNS * len(features))


def clusters_are_blurred(finder: GroupFinder, rows: Array, memberships: Array) -> bool:
    """Whether most clusters dip toward every other, however faintly, or if many, are fairly cohesive."""
    components = Components(finder.cloud(rows), memberships.argmax(axis=1))
    if len(components.present) > policy.MANY_GROUPS:
        return Neighbourhoods(components.cloud.points, components.labels).are_blurred()
    floors = np.zeros((memberships.shape[1],) * 2)
    for first, second in combinations(components.present, 2):
        floors[first, second] = floors[second, first] = components.between((first,), (second,)).floor
    return len(components.present) > 2 and bool(np.median(floors.max(axis=1)) <= policy.FAINT_VALLEY)


def columns_are_tiled(points: Array, rank: int, memberships: Array) -> bool:
    """Whether there are far more clusters than directions, and many have no valley toward a neighbour."""
    size = memberships.shape[1]
    if size <= policy.TILES_A_DIRECTION * (rank + 1):
        return False
    components = Components(Cloud(points, np.zeros((points.shape[1],) * 2)), memberships.argmax(axis=1))
    fewest = policy.MOSTLY * len(components.present)
    return len(components.groups(policy.DEEP_VALLEY, policy.SURE_VALLEY, fewest)) < fewest
