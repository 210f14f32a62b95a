"""Groups of rows and of columns, found together: ``cells = rows @ links @ columns.T`` plus unit noise.

Where noise buries most directions, neither side shows alone. Each side averages the noise away for the
other, so a Gibbs sampler over both, cooled slowly, finds what no spectrum can.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.priors.base import Prior

Redraw = Callable[[Array, Array, Array, np.random.Generator], Array]
"""New codes (size, count), from the present ones and the linear and quadratic terms of their evidence."""

LEAST_LINK = 0.01
"""The variance of the links stays above this, or they would vanish before the codes had found a use."""


def sample_both_ways(
    cells: Array, size: int, redraws: tuple[Redraw, Redraw], heats: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The last draw of the rows' and columns' codes, as the noise's variance goes through ``heats``."""
    rows, columns = (np.eye(size)[:, rng.integers(size, size=count)] for count in cells.shape)
    spread = LEAST_LINK
    for noise in heats:
        shares = rows.mean(axis=1)
        centred = rows - shares[:, None]
        gram, sums = centred @ centred.T / noise, centred @ cells / noise
        (first, left), (second, right) = np.linalg.eigh(gram), np.linalg.eigh(columns @ columns.T)
        precisions = np.outer(first, second) + 1 / spread
        drawn = left.T @ (sums @ columns.T) @ right + rng.standard_normal((size, size)) * np.sqrt(precisions)
        links = left @ (drawn / precisions) @ right.T
        spread = max(float(np.mean(links**2)), LEAST_LINK)
        columns = redraws[1](columns, links.T @ sums, links.T @ gram @ links, rng)
        effects = links @ columns
        coupling = effects @ effects.T / noise
        rows = redraws[0](rows, effects @ cells.T / noise + (coupling @ shares)[:, None], coupling, rng)
    return rows.T, columns.T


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
