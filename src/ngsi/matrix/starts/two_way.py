"""Groups of rows and of columns, found together: ``cells = rows @ links @ columns.T`` plus unit noise.

Where noise buries most directions, neither side shows alone. Each side averages the noise away for the
other, so a Gibbs sampler over both, cooled slowly, finds what no spectrum can.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import ssyev

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.priors.base import Prior

Redraw = Callable[[Array, Array, Array, np.random.Generator], Array]
"""New codes (size, count), from the present ones and the linear and quadratic terms of their evidence."""
Pair = tuple[Array, Array]
"""The codes of the rows and of the columns, each (count, size)."""

LEAST_LINK = 0.01
"""The variance of the links stays above this, or they would vanish before the codes had found a use."""


def sample_both_ways(
    cells: Array,
    codes: Pair,
    redraws: tuple[Redraw, Redraw],
    heats: Array,
    draws: int,
    rng: np.random.Generator,
) -> Pair:
    """The mean of so many draws from the posterior, once the noise's variance has gone through ``heats``."""
    cells = cells.astype(np.float32)
    rows, columns = (np.ascontiguousarray(own.T > 0.5, np.float32) for own in codes)
    means = np.zeros(rows.shape), np.zeros(columns.shape)
    turned, even = cells.T.copy(), np.full(len(cells), 1 / len(cells), np.float32)
    spread = LEAST_LINK
    for step, noise in enumerate(heats.tolist() + [1.0] * draws):
        shares = rows.dot(even)
        centred = (rows - shares[:, None]) / noise
        gram, sums = centred.dot(rows.T), centred.dot(cells)
        (first, left, _), (second, right, _) = ssyev(gram), ssyev(columns.dot(columns.T))
        precisions = np.abs(first[:, None] * second) + 1 / spread
        drawn = left.T.dot(sums.dot(columns.T)).dot(right)
        drawn += rng.standard_normal(drawn.shape, np.float32) * np.sqrt(precisions)
        links = left.dot(drawn / precisions).dot(right.T)
        spread = max(float(np.vdot(links, links)) / links.size, LEAST_LINK)
        columns = redraws[1](columns, links.T.dot(sums), links.T.dot(gram).dot(links), rng)
        effects = links.dot(columns)
        weighted = effects / noise
        coupling = weighted.dot(effects.T)
        rows = redraws[0](rows, weighted.dot(turned) + coupling.dot(shares)[:, None], coupling, rng)
        if step >= len(heats):
            means = means[0] + rows / draws, means[1] + columns / draws
    return means[0].T, means[1].T


class Settled(NamedTuple):
    prior: Prior
    codes: Array
    effects: Array
    evidence: float


def settle(prior: Prior, codes: Array, points: Array) -> Settled:
    """A little variational EM on centred points with unit noise, and its bound less the cost of the rates."""
    (count, width), size = points.shape, codes.shape[1]
    code_covariance, spread = np.zeros((size, size)), 10.0
    for _ in range(2):
        shares = codes.mean(axis=0)
        centred = codes - shares
        for _ in range(2):
            covariance = np.linalg.inv(centred.T @ centred + count * code_covariance + np.eye(size) / spread)
            effects = covariance @ centred.T @ points
            spread = float(np.mean(effects**2) + covariance.diagonal().mean())
        coupling = effects @ effects.T + width * covariance
        prior, posterior = prior.learn(Evidence(points @ effects.T + coupling @ shares, coupling))
        codes, code_covariance = posterior.mean, posterior.covariance[0]
    fit = posterior.log_evidence.sum() - 0.5 * count * shares @ coupling @ shares
    cost = width * (size * np.log(spread) - np.linalg.slogdet(covariance)[1]) + size * np.log(count)
    return Settled(prior, codes, effects, float(fit - cost / 2))
