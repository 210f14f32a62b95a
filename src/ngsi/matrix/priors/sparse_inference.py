"""Two lower bounds on the evidence of coordinates that are mixtures of zero-mean Gaussians.

Both take the variances of each coordinate's levels (size, levels), their log prior in each node
(count or 1, nodes, size, levels) and the nodes' log weights.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.algebra.stacks import inverse_roots


class Codes(NamedTuple):
    mean: Array
    covariance: Array
    """(count, size, size), or one for all rows."""
    bound: Array
    likelihood: Array
    """What each cell says about its level, up to a factor, (size, count, levels)."""


def _likelihood_weights(logs: Array) -> Array:
    """Exponentiate, in place, single-precision logs whose largest is near 0.

    Sums over levels are most of the cost of a wide code, and need few digits. This floor and that of
    ``prior_weights`` keep their products clear of subnormal numbers, which are many times slower.
    """
    return np.exp(np.maximum(logs, -45, out=logs), out=logs)


def prior_weights(logs: Array) -> Array:
    return np.exp(np.maximum(logs, -35).astype(np.float32))


def coupling_cost(evidence: Evidence, variances: Array) -> float:
    """The nats a row that treating the coordinates as independent would cost a Gaussian posterior."""
    precision = evidence.take(slice(50)).stacked().mean(axis=0) + np.diag(1 / variances)
    return 0.5 * float(np.log(np.diagonal(precision)).sum() - np.linalg.slogdet(precision)[1])


def _least_squares(evidence: Evidence, variances: Array) -> Array:
    """By iterated ridge: stable when loadings are collinear, and unbiased for huge rows."""
    precision = evidence.stacked()
    diagonal = np.diagonal(precision, axis1=1, axis2=2)
    inverse = np.linalg.inv(
        precision + np.eye(evidence.size) * (0.01 * diagonal[:, :, None] + 1 / variances[:, -1])
    )
    start = np.zeros(evidence.linear.shape)
    for _ in range(3):
        start += _apply(inverse, evidence.linear - evidence.times(start))
    return start


def _apply(symmetric: Array, rows: Array) -> Array:
    return rows @ symmetric[0] if len(symmetric) == 1 else (symmetric @ rows[..., None])[..., 0]


def by_coordinate(evidence: Evidence, variances: Array, log_prior: Array, log_weights: Array) -> Codes:
    """Independent coordinates, each with its scale summed exactly. Tight when loadings are nearly orthogonal.

    Coordinates are updated in sequence, because parallel updates diverge when they are correlated. The rows
    come last, as NumPy is several times slower along a short last axis.
    """
    size, precision = evidence.size, evidence.stacked()
    diagonal = np.diagonal(precision, axis1=1, axis2=2)
    coupling = np.ascontiguousarray((precision - diagonal[:, :, None] * np.eye(size)).T)[:, :, None]
    shrink = variances[..., None, None] / (1 + diagonal.T[:, None, None] * variances[..., None, None])
    log_shrink = 0.5 * np.log(shrink / variances[..., None, None])
    log_base = np.ascontiguousarray(log_prior.transpose(2, 3, 1, 0) + log_shrink)
    powers = np.stack([np.ones_like(shrink), shrink, shrink**2], axis=1)
    mean = np.repeat(_least_squares(evidence, variances).T[:, None], len(log_weights), axis=1)
    second, linear, own = (np.empty_like(mean) for _ in range(3))
    for index in 2 * [*range(size)]:
        pull = linear[index] = evidence.linear[:, index] - _sums(coupling[index, None], mean)[0]
        square = pull * pull
        logs = 0.5 * shrink[index] * square
        logs += log_base[index]
        logs -= (peak := logs.max(axis=0))
        total, gain, squared = _sums(powers[index], np.exp(np.maximum(logs, -60, out=logs), out=logs))
        own[index], mean[index] = peak + np.log(total), pull * gain / total
        second[index] = (gain + square * squared) / total
    bound = own + mean * (evidence.linear.T[:, None] - linear - 0.5 * _sums(coupling, mean))
    shares, bound = normalise(bound.sum(axis=0).T + log_weights)
    mean, second, linear = ((x * shares.T).sum(axis=1).T for x in (mean, second, linear))
    variance = np.maximum(second - mean**2, 0)
    if not evidence.per_row:
        variance = (evidence.shares() @ variance)[None]
    logs = 0.5 * shrink[:, :, 0] * np.ascontiguousarray(linear.T[:, None] ** 2) + log_shrink[:, :, 0]
    likelihood = _likelihood_weights((logs - logs.max(axis=1, keepdims=True)).astype(np.float32))
    return Codes(mean, variance[:, None] * np.eye(size), bound, likelihood.transpose(0, 2, 1))


def _sums(weights: Array, stack: Array) -> Array:
    """Over the first axis of (terms, nodes, count), for each of the weights (sums, terms, 1, count or 1)."""
    if weights.shape[3] > 1:
        return np.asarray(np.einsum("stc,tnc->snc", weights[:, :, 0], stack))
    return np.asarray(weights[:, :, 0, 0].dot(stack.reshape(len(stack), -1)).reshape(-1, *stack.shape[1:]))


def jointly(
    evidence: Evidence, variances: Array, log_prior: Array, log_weights: Array, thorough: bool
) -> Codes:
    """A correlated Gaussian over the coordinates, independent of their scales. Tight when noise is low.

    Only if ``thorough``, or with gaps, does each row get its own covariance. The bound is -inf without.
    """
    size, precision = evidence.size, evidence.stacked()
    levels = _Levels(variances, log_prior, log_weights)
    precisions = np.broadcast_to(
        1 / (np.exp(log_weights) @ dot_rows(np.exp(log_prior), variances)), evidence.linear.shape
    )
    mean = np.zeros(evidence.linear.shape)
    steps = 4 if thorough else 3
    for step in range(steps):
        own = evidence.per_row or (thorough and step == steps - 1)
        if own or step in (0, 2):
            assumed = precisions if own else np.exp(np.log(precisions).mean(axis=0, keepdims=True))
            inverse = precision if own else precision.mean(axis=0, keepdims=True)
            # Any covariance gives a bound, so a little more precision may make up for rounding.
            assumed = assumed + 1e-12 * np.diagonal(inverse, axis1=1, axis2=2)
            inverse = np.broadcast_to(inverse, (len(assumed), size, size)).copy()
            np.einsum("...kk->...k", inverse)[...] += assumed
            roots, log_determinant = inverse_roots(inverse)
            posterior_variance = np.einsum("...jk,...jk->...k", roots, roots)
        if own:
            mean = ((roots @ evidence.linear[..., None]).transpose(0, 2, 1) @ roots)[:, 0]
            second = mean**2 + posterior_variance
        else:
            mean = _conjugate_gradients(evidence, precisions, roots[0].T @ roots[0], mean)
            # A coordinate's variance follows its own prior precision, with the others' held at the shared.
            second = mean**2 + 1 / (np.maximum(1 / posterior_variance - assumed, 0) + precisions)
        likelihood, log_total, precisions = levels.given(second)
    if evidence.per_row:
        covariance = roots.transpose(0, 2, 1) @ roots
    else:
        flat = (roots * np.sqrt(evidence.shares())[:, None, None] if own else roots).reshape(-1, size)
        covariance = (flat.T @ flat)[None]
    if not own:
        return Codes(mean, covariance, np.full(len(mean), -np.inf), likelihood)
    fit = dot_rows(mean, evidence.linear - 0.5 * evidence.times(mean))
    return Codes(
        mean,
        covariance,
        fit + 0.5 * (dot_rows(assumed, posterior_variance) - log_determinant) + log_total,
        likelihood,
    )


class _Levels:
    """The posterior over each coordinate's scale, given its second moment."""

    def __init__(self, variances: Array, log_prior: Array, log_weights: Array) -> None:
        self.log_weights = log_weights
        # Relative to the middle level, variances stay within the range of single precision.
        self.unit = variances[:, variances.shape[1] // 2, None]
        self.variances = variances / self.unit
        self.prior = prior_weights(log_prior)
        self.weighted = self.prior / self.variances.astype(np.float32)
        precisions = 1 / self.variances
        terms = [-0.5 * (precisions - precisions[:, -1:]), 0.5 * np.log(precisions), np.ones_like(precisions)]
        self.terms = np.stack(terms, axis=1).astype(np.float32)

    def given(self, second: Array) -> tuple[Array, Array, Array]:
        """The likelihood of each level, each row's log evidence, and each cell's expected precision."""
        second = second.T / self.unit
        lowest, highest = self.variances[:, :1], self.variances[:, -1:]
        best = np.clip(second, lowest, highest)
        peak = -0.5 * (second / best + np.log(best))
        cells = np.stack([second, np.ones_like(second), -peak - 0.5 * second / highest], axis=2)
        likelihood = _likelihood_weights(cells.astype(np.float32) @ self.terms)
        totals = _over_levels(likelihood, self.prior)
        shares, log_total = normalise(np.log(totals).sum(axis=0, dtype=float) + self.log_weights)
        precisions = dot_rows(_over_levels(likelihood, self.weighted) / totals, shares.astype(np.float32))
        log_total += (peak - 0.5 * np.log(self.unit)).sum(axis=0)
        return likelihood, log_total, (precisions / self.unit).T + 1e-100


def _over_levels(cells: Array, prior: Array) -> Array:
    """Sum over levels, for each coordinate, row and node."""
    if len(prior) == 1:
        return cells @ prior[0].transpose(1, 2, 0)
    return dot_rows(cells[:, :, None], prior.transpose(2, 0, 1, 3))


def _conjugate_gradients(evidence: Evidence, precisions: Array, preconditioner: Array, mean: Array) -> Array:
    residual = evidence.linear - evidence.times(mean) - precisions * mean
    direction = residual @ preconditioner
    progress = dot_rows(residual, direction)
    for _ in range(4):
        pushed = evidence.times(direction) + precisions * direction
        step = (progress / (dot_rows(direction, pushed) + 1e-300))[:, None]
        mean, residual = mean + step * direction, residual - step * pushed
        scaled = residual @ preconditioner
        before, progress = progress, dot_rows(residual, scaled)
        direction = scaled + (progress / (before + 1e-300))[:, None] * direction
    return mean
