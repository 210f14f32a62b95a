"""Two lower bounds on the evidence of coordinates that are mixtures of zero-mean Gaussians.

Both take the variances of each coordinate's levels (size, levels), their log prior in each scenario
(count or 1, scenarios, size, levels) and the scenarios' log weights.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ngsi.matrix.arrays import Array, dot_rows, normalise
from ngsi.matrix.evidence import Evidence


class Codes(NamedTuple):
    mean: Array
    covariance: Array
    """(count, size, size), or one for all rows."""
    bound: Array
    likelihood: Array
    """The log of what each cell says about its level, (count, size, levels)."""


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

    Coordinates are updated in sequence, because parallel updates diverge when they are correlated.
    """
    size, precision = evidence.size, evidence.stacked()
    diagonal = np.diagonal(precision, axis1=1, axis2=2)
    coupling = precision - diagonal[:, :, None] * np.eye(size)
    shrink = variances / (1 + diagonal[:, :, None] * variances)
    log_shrink = 0.5 * np.log(shrink / variances)
    log_base = log_prior + log_shrink[:, None]
    mean = np.repeat(_least_squares(evidence, variances)[:, None], len(log_weights), axis=1)
    second, linear, own = (np.empty_like(mean) for _ in range(3))
    for _ in range(2):
        for index in range(size):
            pull = evidence.linear[:, index, None] - dot_rows(mean, coupling[:, None, index])
            spread = shrink[:, None, index]
            weights, own[..., index] = normalise(
                log_base[:, :, index] + (0.5 * pull * pull)[..., None] * spread
            )
            gain = dot_rows(weights, spread)
            mean[..., index], linear[..., index] = pull * gain, pull
            second[..., index] = gain + pull * pull * dot_rows(weights, spread * spread)
    bound = own.sum(axis=2) + dot_rows(mean, evidence.linear[:, None] - linear - 0.5 * mean @ coupling)
    shares, bound = normalise(bound + log_weights)
    mean, second, linear = ((shares[:, None] @ x)[:, 0] for x in (mean, second, linear))
    variance = np.maximum(second - mean**2, 0)
    if not evidence.per_row:
        variance = (evidence.shares() @ variance)[None]
    return Codes(
        mean, variance[:, None] * np.eye(size), bound, 0.5 * linear[..., None] ** 2 * shrink + log_shrink
    )


def jointly(
    evidence: Evidence, variances: Array, log_prior: Array, log_weights: Array, thorough: bool
) -> Codes:
    """A correlated Gaussian over the coordinates, independent of their scales. Tight when noise is low.

    Rows share its covariance unless ``thorough``, which costs an inverse for each row.
    """
    size, precision, prior = evidence.size, evidence.stacked(), np.exp(log_prior)
    precisions = np.broadcast_to(
        1 / (np.exp(log_weights) @ dot_rows(prior, variances)), evidence.linear.shape
    )
    mean = np.zeros(evidence.linear.shape)
    steps = 4 if thorough else 3
    for step in range(steps):
        own = evidence.per_row or (thorough and step >= steps - 2)
        assumed = precisions if own else np.exp(np.log(precisions).mean(axis=0, keepdims=True))
        if own or step in (0, steps - 1):
            inverse = (precision if own else precision.mean(axis=0)) + assumed[:, :, None] * np.eye(size)
            covariance = np.linalg.inv(inverse)
        if own:
            mean = _apply(covariance, evidence.linear)
        else:
            mean = _conjugate_gradients(evidence, precisions, covariance, mean)
        second = mean**2 + np.diagonal(covariance, axis1=1, axis2=2)
        likelihood = -0.5 * (second[..., None] / variances + np.log(variances))
        weights, peak = normalise(likelihood)
        totals = _over_levels(weights, prior) + 1e-300
        shares, log_total = normalise(np.log(totals).sum(axis=2) + log_weights)
        precisions = (shares[:, None] @ (_over_levels(weights / variances, prior) / totals))[:, 0] + 1e-100
    fit = dot_rows(mean, evidence.linear - 0.5 * evidence.times(mean))
    spread = 0.5 * (
        size - np.linalg.slogdet(inverse)[1] - np.einsum("...jk,...jk->...", precision, covariance)
    )
    return Codes(mean, evidence.pooled(covariance), fit + spread + peak.sum(axis=1) + log_total, likelihood)


def _over_levels(cells: Array, prior: Array) -> Array:
    """Sum over levels for each row, scenario and coordinate."""
    if len(prior) == 1 and prior.shape[1] > 1:
        return (cells.transpose(1, 0, 2) @ prior[0].transpose(1, 2, 0)).transpose(1, 2, 0)
    return dot_rows(cells[:, None], prior)


def _conjugate_gradients(evidence: Evidence, precisions: Array, preconditioner: Array, mean: Array) -> Array:
    residual = evidence.linear - evidence.times(mean) - precisions * mean
    direction = _apply(preconditioner, residual)
    progress = dot_rows(residual, direction)
    for _ in range(4):
        pushed = evidence.times(direction) + precisions * direction
        step = (progress / (dot_rows(direction, pushed) + 1e-300))[:, None]
        mean, residual = mean + step * direction, residual - step * pushed
        scaled = _apply(preconditioner, residual)
        before, progress = progress, dot_rows(residual, scaled)
        direction = scaled + (progress / (before + 1e-300))[:, None] * direction
    return mean
