"""The simplex in which some noisy points lie, and how well it suits them.

EM moves a corner by no more than the noise at each step. So the corners are found here, among the leading
coordinates alone, where a quasi-Newton method is cheap.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly, scatter
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.algebra.mixture import centres_of
from ngsi.matrix.outcome import diagnostics
from ngsi.matrix.priors.dirichlet import LEAST, MOST, Dirichlet, Shares, on_the_simplex
from ngsi.matrix.starts.clusters import filled_labels, ward_cut

MOST_POINTS, MOST_COMPARED = 600, 300
STEPS, SETTLED = 14, 1e-3
FIRST_REACH, REACH_GROWTH = 10.0, 6.0
"""Sharp edges make the likelihood stiff, so at first no coordinate's spread is more than so many noises."""
USUAL_CONCENTRATION, CONCENTRATION_SPREAD = 0.5, 1.5
"""The median of its prior, and the deviation of its logarithm."""
LEAST_BETWEEN, MOST_BEYOND = 0.06, 0.4
"""The share of the signal that lies within clusters, and of the rows that lie far outside their centres.
Faint parts come near both."""
WEAK = 0.3
"""A coordinate's variance over the average one."""
NO_SIMPLEX = 0.03
"""Nats a coordinate over a Gaussian, under which fewer corners are no clearer than more."""


def may_fill_a_simplex(points: Array, weights: Array) -> bool:
    """Whether the points lie between the centres of as many clusters as there would be parts.

    Those of true clusters lie at the centres, and those of factors reach far beyond them.
    """
    some, size = evenly(len(points), MOST_COMPARED), points.shape[1] + 1
    points, spreads = points[some] - points[some].mean(axis=0), points[some].std(axis=0) + 1e-9
    white, noise = points / spreads, np.mean(1 / weights[some]) * np.mean(spreads**-2)
    labels = filled_labels(white, ward_cut(linkage(pdist(white), "ward"), size).argmax(axis=1), size)
    centres = centres_of(white, np.eye(labels.max() + 1)[labels])
    between = np.mean((white - centres[labels]) ** 2) - noise
    beyond = np.mean(_barycentric(white, centres)[0].min(axis=1) < -0.5)
    return bool(between > LEAST_BETWEEN * (1 - noise) and beyond < MOST_BEYOND)


def find_clear_corners(points: Array, weights: Array) -> tuple[Dirichlet, Array]:
    """The same as ``find_corners``, but that a weak coordinate must give a corner as clear as the others.

    Real samples also differ a little in ways that make no part. A simplex would split a corner for each.
    """
    found, variances = find_corners(points, weights), points.var(axis=0)
    for free in range(len(variances) - 1, 1, -1):
        if variances[free] > WEAK * variances[: free + 1].mean():
            break
        fewer = find_corners(points[:, :free], weights)
        if fewer[0].found["gain_over_gaussian"] < max(found[0].found["gain_over_gaussian"], NO_SIMPLEX):
            break
        found = fewer
    return found


def find_corners(points: Array, weights: Array) -> tuple[Dirichlet, Array]:
    """One part more than the points have coordinates, and every point's shares. The largest part is first.

    The coordinates are uncorrelated, and the noise of each has the variance ``1 / weights``.
    """
    points, some = points - points.mean(axis=0), evenly(len(points), MOST_POINTS)
    spreads = np.maximum(points.std(axis=0), 1e-3)
    corners, concentrations = _first_simplex(points[some] / spreads, 1 / spreads)
    corners, reach = corners * spreads, FIRST_REACH
    while True:
        shrink = np.minimum(reach / spreads, 1)
        is_last = shrink.min() > 0.5
        shrink = 1.0 if is_last else shrink
        corners, concentrations = _likeliest(
            points[some] * shrink, weights[some], corners * shrink, concentrations
        )
        corners, reach = corners / shrink, reach * REACH_GROWTH
        if is_last:
            break
    order = np.argsort(-concentrations, kind="stable")
    corners, concentrations = corners[order], concentrations[order]
    shares = Shares(concentrations, _evidence(points, weights, corners))
    found = _diagnostics(points, weights, corners, shares)
    return Dirichlet(concentrations, found), on_the_simplex(shares.mean)


def _evidence(points: Array, weights: Array, corners: Array) -> Evidence:
    return Evidence(weights[:, None] * points @ corners.T, corners @ corners.T, weights)


def _barycentric(points: Array, corners: Array) -> tuple[Array, Array]:
    """The shares that give the points exactly, which may be negative, and their slopes in the coordinates."""
    inverse = np.linalg.pinv(np.column_stack([corners, np.ones(len(corners))]))
    return points @ inverse[:-1] + inverse[-1], inverse[:-1]


def _first_simplex(white: Array, noise: Array) -> tuple[Array, Array]:
    """Successive projection (Araújo and others, 2001), with each corner the mean of the outermost few."""
    count, size = len(white), white.shape[1] + 1
    lifted = np.column_stack([white, np.ones(count)])
    rests, few, axes = lifted, max(count // (4 * size), 1), []
    for _ in range(size):
        direction = rests[dot_rows(rests, rests).argmax()]
        for _ in range(3):
            outermost = np.argpartition(-rests @ direction, few - 1)[:few]
            direction = rests[outermost].mean(axis=0)
        axes.append(lifted[outermost].mean(axis=0))
        rests = rests - np.outer(rests @ direction, direction) / (direction @ direction + 1e-12)
    corners = np.array(axes)[:, :-1]
    # Where no row is pure the outermost mislead. But each corner is a direction of greatest skew.
    for _ in range(12):
        left, _, right = np.linalg.svd(corners - corners.mean(axis=0), full_matrices=False)
        along = np.maximum(white @ (left @ right).T, 0).clip(max=4) ** 2
        corners = along.T @ white / (along.sum(axis=0)[:, None] + 1e-12)
    corners = corners + 1e-3 * np.eye(size, size - 1)
    shares, slopes = _barycentric(white, corners)
    errors = np.sqrt(noise**2 @ slopes**2)
    edges = np.minimum(
        np.quantile(shares, 0.04, axis=0) + errors, shares.mean(axis=0) - 0.3 * shares.std(axis=0)
    )
    room = 1 - edges.sum()
    means = (shares.mean(axis=0) - edges) / room + 1e-6
    variance = max(float((shares.var(axis=0) - errors**2).sum()) / room**2, 1e-3)
    total = np.clip(means @ (1 - means) / variance - 1, 0.15 * size, 2 * size)
    return edges @ corners + room * corners, (total * means).clip(2 * LEAST, MOST / 2)


def _likeliest(points: Array, weights: Array, corners: Array, concentrations: Array) -> tuple[Array, Array]:
    (count, free), size, sites = points.shape, len(corners), None
    # Each corner moves on the scale on which the points fix it, so that one step suits all.
    pace, constant = np.sqrt(size * 2.0), weights @ dot_rows(points, points) / 2

    def unpacked(parameters: Array) -> tuple[Array, Array]:
        return corners + pace * parameters[size:].reshape(size, free), np.exp(parameters[:size])

    def cost(parameters: Array) -> tuple[float, Array]:
        nonlocal sites
        moved, own = unpacked(parameters)
        shares = Shares(own, _evidence(points, weights, moved), sites)
        found, sites = shares.posterior(), shares.sites
        weighted = weights[:, None] * found.mean
        slope = weighted.T @ (points - found.mean @ moved) - weights.sum() * found.covariance[0] @ moved
        unusual = (parameters[:size] - np.log(USUAL_CONCENTRATION)) / CONCENTRATION_SPREAD
        gradient = np.r_[
            count * own * shares.concentration_slope() - unusual / CONCENTRATION_SPREAD, pace * slope.ravel()
        ]
        return float(constant + unusual @ unusual / 2 - found.log_evidence.sum()) / count, -gradient / count

    start = np.r_[np.log(concentrations), np.zeros(corners.size)]
    bounds = [(np.log(LEAST), np.log(MOST))] * size + [(-np.inf, np.inf)] * corners.size
    options: Any = {"maxfun": STEPS + size, "maxls": 3, "ftol": SETTLED / size}
    return unpacked(minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)


def _diagnostics(points: Array, weights: Array, corners: Array, shares: Shares) -> dict[str, float]:
    """Numbers that tell a simplex from a Gaussian cloud, from a cone, from clusters and from a curve."""
    own, mean, (count, free) = shares.concentrations[:, 0], on_the_simplex(shares.mean), points.shape
    exact, slopes = _barycentric(points, corners)
    errors = np.sqrt((slopes**2).sum(axis=0) / weights[:, None]) + 1e-12
    spreads, axes = np.linalg.eigh(scatter(points))
    signal = np.maximum(spreads - np.mean(1 / weights), 1e-3)
    variances = signal + 1 / weights[:, None]
    gaussian = -((points @ axes) ** 2 / variances + np.log(variances * weights[:, None])).sum(axis=1) / 2
    gains = shares.log_evidence - weights * dot_rows(points, points) / 2 - gaussian

    # The same measures of points that the fit draws tell what a simplex of this size and noise would show.
    rng, some = np.random.default_rng(0), evenly(count, MOST_COMPARED)
    drawn = rng.dirichlet(own, len(some)) @ corners + rng.standard_normal((len(some), free)) / np.sqrt(
        weights[some, None]
    )
    seen, expected = (_packing(cloud, _barycentric(cloud, corners)[0]) for cloud in (points[some], drawn))
    filling, local_dimension, pairing, middling = seen - expected
    return diagnostics(
        log_concentration=np.log(own).mean(),
        largest_concentration=own.max(),
        smallest_part=len(own) * shares.centre.min(),
        outside=np.mean((exact < -3 * errors).any(axis=1)),
        purity=np.quantile(mean, 0.98, axis=0).min(),
        blended=np.mean(mean.max(axis=1) < 0.8),
        resolution=np.median(exact.std(axis=0) / errors.mean(axis=0)),
        weakest_direction=signal.min(),
        gain_over_gaussian=gains.clip(-10, 10).mean() / free,
        filling=filling,
        local_dimension=local_dimension,
        pairing=pairing,
        middling=middling,
    )


def _packing(points: Array, shares: Array) -> Array:
    """The distance to near neighbours, its growth with their number, how rarely the two parts that mix least
    do so, and how many points lie between corners."""
    white = points / (points.std(axis=0) + 1e-12)
    ranks = np.minimum([3, 20], len(points) - 1)
    near, far = np.log(np.partition(cdist(white, white), ranks)[:, ranks] + 1e-9).mean(axis=0)
    shares = on_the_simplex(shares)
    together = shares.T @ shares / len(shares) / np.outer(shares.mean(axis=0), shares.mean(axis=0))
    return np.array([near, near - far, np.log(together.min() + 0.02), np.mean(shares.max(axis=1) < 0.7)])
