"""How many regimes a sequence of points holds, and which point is in which."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.ndimage import uniform_filter1d

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, scatter
from ngsi.matrix.algebra.autoregression import NO_ORDER, fit_each, lag_correlations, slow_basis
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.covariances import PRIOR_ROWS, SharedCorrelations
from ngsi.matrix.algebra.mixture import Partition, centres_of, closeness, fit_mixture
from ngsi.matrix.starts.clusters import ward_cut

TREE_POINTS = 400
SMOOTH_STEPS = -0.2
DRIFTS = "the values drift rather than switch"
WINDOW = 7
"""First guesses look at averages over this many neighbours, which pulls overlapping regimes apart."""


@dataclass(frozen=True)
class OrderedPoints:
    """Points in order, with about unit noise."""

    points: Array
    rest: Array
    """Each point's sum of squares in ``unseen`` further dimensions, which hold only noise."""
    unseen: int = 0
    spreads_may_differ: bool = False

    @cached_property
    def cloud(self) -> Cloud:
        return Cloud.exact(self.points, self.rest, self.unseen)

    def fit(self, memberships: Array, steps: int) -> Partition:
        covariances = SharedCorrelations(self.spreads_may_differ)
        return fit_mixture(self.cloud, memberships, steps, covariances=covariances, ordered=True)

    def log_squares(self, errors: Array) -> Array:
        """The log of each point's sum of squares, once the errors are whitened."""
        variances, axes = np.linalg.eigh(scatter(errors))
        white = errors @ axes / np.sqrt(np.maximum(variances, 1e-6 * variances[-1] + 1e-12))
        return np.log(dot_rows(white, white) + self.rest / (self.rest.mean() + 1e-12) * self.unseen + 0.1)


def find_regimes(sequence: OrderedPoints, size: int | None) -> tuple[Partition, str]:
    """The best regimes, and why they are not to be believed, if they are not."""
    count = len(sequence.points)
    if count < 4:
        return sequence.fit(np.ones((count, 1)), 1), NO_ORDER
    if size is None and not _seems_ordered(sequence):
        return sequence.fit(np.eye(2)[np.arange(count) % 2], 1), NO_ORDER
    single = sequence.fit(np.ones((count, 1)), 10)
    starts, best, latest, drift = _Starts(sequence), single, single, drift_gain(sequence.points)
    is_smooth = not size and _is_smooth(sequence.points)
    if is_smooth and sequence.points.shape[1] + sequence.unseen == 1:
        # Regimes in white noise cannot make one smooth series, so a first guess at them will do.
        best = sequence.fit(next(starts.of(2, single)), 2)
        if best.evidence - single.evidence < drift:
            return best, DRIFTS
        best = single
    for tried in range(2, (size or min(policy.MOST_REGIMES, max(count // 8, 2))) + 1):
        first = [sequence.fit(labels, 1) for labels in starts.of(tried, latest)]
        rough = [sequence.fit(own.memberships, 2) for own in sorted(first, key=lambda x: -x.evidence)[:2]]
        latest = sequence.fit(max(rough, key=lambda found: found.evidence).memberships, 20)
        if size or best is single or _improves(sequence, latest, best):
            best = latest
        elif tried > best.size + 1:
            break
        # Where regimes only cut up a drift, there is no use in trying more of them.
        is_sliced = is_smooth or (tried > 2 and np.count_nonzero(np.diff(latest.labels)) <= tried)
        if not size and is_sliced and latest.evidence - single.evidence < drift:
            break
    gain = best.evidence - single.evidence
    if gain <= 0:
        return best, "one regime fits as well as several"
    return best, DRIFTS if drift > gain else ""


def _seems_ordered(sequence: OrderedPoints) -> bool:
    """Whether neighbours are alike in level or in spread. It is quick, and spares most tables the rest."""
    points = sequence.points - sequence.points.mean(axis=0)
    leading = points @ np.linalg.eigh(scatter(points))[1][:, -3:]
    series = np.column_stack([points, leading, sequence.log_squares(points)])
    return bool(lag_correlations(series, 3).max() * np.sqrt(3 * len(points)) > policy.HINT_OF_ORDER)


def _improves(sequence: OrderedPoints, more: Partition, fewer: Partition) -> bool:
    """Slow drift within regimes can be tiled with ever more of them, so it discounts the evidence."""
    errors = sequence.points - more.memberships @ more.mixture.centres
    persistence = float(np.clip(lag_correlations(errors, 1).mean(), 0, 0.999))
    gain = (more.log_likelihood - fewer.log_likelihood) * (1 - persistence) / (1 + persistence)
    # States that give way to each other at once are one regime whose noise is not Gaussian.
    lasting = more.transitions.diagonal().min() > 0.5 and more.memberships.sum(axis=0).min() >= PRIOR_ROWS
    return lasting and gain > max(more.cost - fewer.cost, 0) + policy.ORDER_EVIDENCE / 2


def _is_smooth(points: Array) -> bool:
    """Of the slowest signal, between any jumps."""
    steps = np.diff(points @ slow_basis(points)[:, :1], axis=0)
    steps -= np.median(steps)
    limit = 3 * np.median(np.abs(steps))
    # White noise takes back half of each of its steps, and a walk none.
    return bool(lag_correlations(steps.clip(-limit, limit), 1)[0] > SMOOTH_STEPS)


def drift_gain(points: Array) -> float:
    """What chains gain over white noise, as an alternative to regimes."""
    signals = (points - points.mean(axis=0)) @ slow_basis(points)[:, : policy.NARROW]
    return fit_each(signals, np.ones((len(points), 1)), np.arange(len(points)))[1]


class _Starts:
    """First memberships: by level, and by splitting a regime of the last fit by its level or its spread."""

    def __init__(self, sequence: OrderedPoints) -> None:
        self.sequence = sequence
        self.smooth = uniform_filter1d(sequence.points, WINDOW, axis=0)
        self.some = evenly(len(self.smooth), TREE_POINTS)
        self.trees = [(own, linkage(own[self.some], "ward")) for own in (self.smooth, sequence.points)]

    def of(self, size: int, last: Partition) -> Iterator[Array]:
        for points, tree in self.trees:
            centres = centres_of(points[self.some], ward_cut(tree, size) + 1e-9)
            yield np.eye(size)[closeness(points, centres).argmax(axis=1)]
        errors = self.sequence.points - last.memberships @ last.mixture.centres
        variances, axes = np.linalg.eigh(scatter(errors))
        white = errors @ axes / np.sqrt(np.maximum(variances, 1e-9))
        yield split(last.memberships, uniform_filter1d(white, WINDOW, axis=0))
        if self.sequence.spreads_may_differ:
            overall = self.sequence.log_squares(errors)[:, None]
            yield split(last.memberships, uniform_filter1d(overall, WINDOW, axis=0))
            yield split(last.memberships, uniform_filter1d(np.abs(errors), 2 * WINDOW + 1, axis=0))


def split(memberships: Array, features: Array) -> Array:
    """Halve the regime whose features vary most, across the direction in which they do."""
    found = []
    for own in memberships.T:
        centred = features - own @ features / (own.sum() + 1e-9)
        variances, axes = np.linalg.eigh((centred.T * own) @ centred / np.sqrt(own.sum() + 1e-9))
        found.append((variances[-1], centred @ axes[:, -1] > 0))
    regime = int(np.argmax([variance for variance, _ in found]))
    halves = np.column_stack([memberships, memberships[:, regime] * found[regime][1]])
    halves[:, regime] -= halves[:, -1]
    return halves
