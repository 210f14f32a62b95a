"""How many regimes a sequence of points holds, and which point is in which.

In regime ``k`` a point is ``N(centre[k], D[k] R D[k])``. The correlations ``R`` are shared, and have a few
factors. The diagonal ``D[k]`` is shared, shared up to a factor, or the regime's own. BIC chooses.
The tails may be Student's, or else one regime would be spent on the outliers.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import uniform_filter1d

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, outer_rows, scatter
from ngsi.matrix.algebra.autoregression import NO_ORDER, fit_each, lag_correlations, slow_basis
from ngsi.matrix.algebra.markov import forward_backward, transitions_from
from ngsi.matrix.algebra.student import student_deviances, student_weights

TREE_POINTS = 400
WINDOW = 7
"""First guesses look at averages over this many neighbours, which pulls overlapping regimes apart."""
PRIOR_ROWS = 4
"""A regime's spread is drawn toward the pooled one, as if by this many rows."""
DEGREES = (np.inf, 12.0, 5.0, 2.0)


@dataclass(frozen=True)
class Sequence:
    """Points in order, with about unit noise."""

    points: Array
    rest: Array
    """Each point's sum of squares in ``unseen`` further dimensions, which hold only noise."""
    unseen: int = 0
    spreads_may_differ: bool = False

    @cached_property
    def gaps(self) -> Array:
        return np.ones(len(self.points) - 1, int)

    def log_squares(self, errors: Array) -> Array:
        """The log of each point's sum of squares, once the errors are whitened."""
        variances, axes = np.linalg.eigh(scatter(errors))
        white = errors @ axes / np.sqrt(np.maximum(variances, 1e-6 * variances[-1] + 1e-12))
        return np.log(dot_rows(white, white) + self.rest / (self.rest.mean() + 1e-12) * self.unseen + 0.1)


@dataclass(frozen=True)
class Regimes:
    memberships: Array
    transitions: Array
    centres: Array
    covariances: Array
    variance_ratios: Array | None
    degrees: float
    log_likelihood: float
    cost: float
    """BIC's charge for the parameters."""

    @property
    def size(self) -> int:
        return len(self.centres)

    @property
    def evidence(self) -> float:
        return self.log_likelihood - self.cost


def find_regimes(sequence: Sequence, size: int | None) -> tuple[Regimes, str]:
    """The best regimes, and why they are not to be believed, if they are not."""
    count = len(sequence.points)
    if count < 4:
        return _refine(sequence, np.ones((count, 1)), 1), NO_ORDER
    if size is None and not _seems_ordered(sequence):
        return _refine(sequence, np.eye(2)[np.arange(count) % 2], 1), NO_ORDER
    single = _refine(sequence, np.ones((count, 1)), 10)
    starts, best, latest = _Starts(sequence), single, single
    for tried in range(2, (size or min(policy.MOST_REGIMES, max(count // 8, 2))) + 1):
        rough = [_refine(sequence, labels, 3) for labels in starts.of(tried, latest)]
        latest = _refine(sequence, max(rough, key=lambda found: found.evidence).memberships, 20)
        if size or best is single or _improves(sequence, latest, best):
            best = latest
        elif tried > best.size + 1:
            break
    gain = best.evidence - single.evidence
    if gain <= 0:
        return best, "one regime fits as well as several"
    return best, "the values drift rather than switch" if _drift_gain(sequence.points) > gain else ""


def _seems_ordered(sequence: Sequence) -> bool:
    """Whether neighbours are alike in level or in spread. It is quick, and spares most tables the rest."""
    points = sequence.points - sequence.points.mean(axis=0)
    leading = points @ np.linalg.eigh(scatter(points))[1][:, -3:]
    series = np.column_stack([points, leading, sequence.log_squares(points)])
    return bool(lag_correlations(series, 3).max() * np.sqrt(3 * len(points)) > policy.HINT_OF_ORDER)


def _improves(sequence: Sequence, more: Regimes, fewer: Regimes) -> bool:
    """Slow drift within regimes can be tiled with ever more of them, so it discounts the evidence."""
    errors = sequence.points - more.memberships @ more.centres
    persistence = float(np.clip(lag_correlations(errors, 1).mean(), 0, 0.999))
    gain = (more.log_likelihood - fewer.log_likelihood) * (1 - persistence) / (1 + persistence)
    # States that give way to each other at once are one regime whose noise is not Gaussian.
    lasting = more.transitions.diagonal().min() > 0.5 and more.memberships.sum(axis=0).min() >= PRIOR_ROWS
    return lasting and gain > max(more.cost - fewer.cost, 0) + policy.ORDER_EVIDENCE / 2


def _drift_gain(points: Array) -> float:
    """What chains gain over white noise, as an alternative to regimes."""
    signals = (points - points.mean(axis=0)) @ slow_basis(points)[:, : policy.NARROW]
    return fit_each(signals, np.ones((len(points), 1)), np.arange(len(points)))[1]


class _Starts:
    """First memberships: by level, and by splitting a regime of the last fit by its level or its spread."""

    def __init__(self, sequence: Sequence) -> None:
        self.sequence = sequence
        self.smooth = uniform_filter1d(sequence.points, WINDOW, axis=0)
        self.some = evenly(len(self.smooth), TREE_POINTS)
        self.trees = [(own, linkage(own[self.some], "ward")) for own in (self.smooth, sequence.points)]

    def of(self, size: int, last: Regimes) -> Iterator[Array]:
        for points, tree in self.trees:
            members = np.eye(size)[fcluster(tree, size, "maxclust") - 1] + 1e-9
            centres = (members / members.sum(axis=0)).T @ points[self.some]
            yield np.eye(size)[np.argmax(points @ centres.T - 0.5 * dot_rows(centres, centres), axis=1)]
        errors = self.sequence.points - last.memberships @ last.centres
        variances, axes = np.linalg.eigh(scatter(errors))
        white = errors @ axes / np.sqrt(np.maximum(variances, 1e-9))
        yield _split(last.memberships, uniform_filter1d(white, WINDOW, axis=0))
        if self.sequence.spreads_may_differ:
            overall = self.sequence.log_squares(errors)[:, None]
            yield _split(last.memberships, uniform_filter1d(overall, WINDOW, axis=0))
            yield _split(last.memberships, uniform_filter1d(np.abs(errors), 2 * WINDOW + 1, axis=0))


def _split(memberships: Array, features: Array) -> Array:
    """Halve the regime whose features vary most, across the direction in which they do."""
    found = []
    for own in memberships.T:
        centred = features - own @ features / (own.sum() + 1e-9)
        variances, axes = np.linalg.eigh((centred.T * own) @ centred / np.sqrt(own.sum() + 1e-9))
        found.append((variances[-1], centred @ axes[:, -1] > 0))
    regime = int(np.argmax([variance for variance, _ in found]))
    split = np.column_stack([memberships, memberships[:, regime] * found[regime][1]])
    split[:, regime] -= split[:, -1]
    return split


def _refine(sequence: Sequence, memberships: Array, steps: int) -> Regimes:
    """Baum-Welch, until it settles."""
    (count, width), size = sequence.points.shape, memberships.shape[1]
    moves, before = memberships[:-1].T @ memberships[1:], -np.inf
    weights, dimensions = memberships, width + sequence.unseen
    for _ in range(steps):
        counts = memberships.sum(axis=0) + 1e-9
        centres = weights.T @ sequence.points / (weights.sum(axis=0)[:, None] + 1e-9)
        errors = sequence.points - centres[:, None]
        covariances, rest, variance_ratios, parameters = _shapes(sequence, errors, weights, counts)
        roots = np.linalg.cholesky(covariances)
        white = errors @ np.linalg.inv(roots).transpose(0, 2, 1)
        volumes = 2 * np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1) + sequence.unseen * np.log(rest)
        squares = dot_rows(white, white).T + sequence.rest[:, None] / rest
        degrees = _tails(squares, dimensions, memberships) if sequence.spreads_may_differ else np.inf
        deviances = student_deviances(squares, dimensions, degrees) + volumes
        transitions = transitions_from(moves)
        found = forward_backward(-0.5 * deviances, transitions, sequence.gaps)
        memberships, moves, fit = found.smoothed, found.moves, float(found.log_evidence.sum())
        weights = memberships * student_weights(squares, dimensions, degrees)
        # Weights with a mean of 1 lead to the same fit in far fewer steps (Kent, Tyler and Vardi 1994).
        weights *= (memberships.sum(axis=0) + 1e-9) / (weights.sum(axis=0) + 1e-9)
        if abs(fit - before) < 0.2:
            break
        before = fit
    # A transition that never happens is not estimated, and a rare one only from its few occurrences.
    cost = 0.5 * (width * np.log1p(counts).sum() + parameters * np.log(count)) + np.log1p(moves).sum() / 2
    return Regimes(
        memberships, transitions, centres, covariances, variance_ratios, degrees, fit, float(cost + size)
    )


def _tails(squares: Array, dimensions: int, memberships: Array) -> float:
    """The degrees of freedom that BIC prefers."""
    deviances = [
        np.vdot(student_deviances(squares, dimensions, degrees), memberships)
        + np.isfinite(degrees) * np.log(len(squares))
        for degrees in DEGREES
    ]
    return DEGREES[int(np.argmin(deviances))]


def _shapes(
    sequence: Sequence, errors: Array, memberships: Array, counts: Array
) -> tuple[Array, Array, Array | None, int]:
    """Each regime's covariance, variance in unseen dimensions and variance ratio, and their parameters."""
    (size, count, width), unseen = errors.shape, sequence.unseen
    sums = (errors * memberships.T[:, :, None]).transpose(0, 2, 1) @ errors
    squares, rest = sums.diagonal(axis1=1, axis2=2), memberships.T @ sequence.rest
    pooled = squares.sum(axis=0) / max(count - size, 1) + 1e-3
    pooled_rest = rest.sum() / count / unseen + 1e-3 if unseen else 1.0
    rows = counts + PRIOR_ROWS
    correlations = _correlations(sums.sum(axis=0) / np.sqrt(np.outer(pooled, pooled)) / count, count)[0]
    shared = np.linalg.inv(correlations * np.sqrt(np.outer(pooled, pooled)))
    variance_ratios = (
        ((sums * shared).sum(axis=(1, 2)) + rest / pooled_rest) / (width + unseen) + PRIOR_ROWS
    ) / rows
    scaled = variance_ratios[:, None] * pooled
    options = [(np.tile(pooled, (size, 1)), np.ones(size), 0)]
    if sequence.spreads_may_differ and size > 1:
        own = (squares + PRIOR_ROWS * scaled) / rows[:, None]
        options += [(scaled, variance_ratios, size - 1), (own, variance_ratios, (size - 1) * width)]
    found = []
    for variances, levels, parameters in options:
        products = np.sqrt(outer_rows(variances))
        standard = (sums / products).sum(axis=0) / count
        correlations, more = _correlations(standard, count)
        deviance = count * (
            np.linalg.slogdet(correlations)[1] + np.linalg.solve(correlations, standard).trace()
        )
        deviance += counts @ (np.log(variances).sum(axis=1) + unseen * np.log(levels))
        deviance += (rest / levels).sum() / pooled_rest + (parameters + more) * np.log(count)
        shape = correlations * products, levels * pooled_rest, levels if parameters else None
        found.append((deviance, (*shape, parameters + more)))
    return min(found, key=lambda option: option[0])[1]


def _correlations(standard: Array, count: int) -> tuple[Array, int]:
    """Probabilistic PCA of standardised errors, with the rank that BIC prefers, and its parameters."""
    variances, axes = np.linalg.eigh(standard)
    variances, width = np.maximum(variances, 1e-3), len(variances)
    pooled = np.arange(1, width + 1)
    means, ranks = np.cumsum(variances) / pooled, width - pooled
    parameters = ranks * width - ranks * (ranks - 1) // 2
    deviances = count * (pooled * np.log(means) - np.cumsum(np.log(variances)))
    best = int(np.argmin(deviances + parameters * np.log(count)))
    variances[: best + 1] = max(means[best], 1.0 if best == width - 1 else 0.0)
    return axes * variances @ axes.T, int(parameters[best])
