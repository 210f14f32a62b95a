"""Gaussian log-scales on a grid, fitted to what the training cells say about each level.

In node ``n``, coordinate ``k`` has the log-scale ``N(centre[k] + slope[k] * shift[k, n], deviation[k]²)``.
Most sparse codes lie under the noise and say next to nothing of their scales, so EM would need hundreds of
steps. L-BFGS climbs the same likelihood in about ten.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise
from ngsi.matrix.priors.sparse_inference import prior_weights

PRIOR_DEVIATIONS = np.array([[0.7], [0.7], [0.4]])
"""Of a centre from its first guess, of a slope from 0, and of a deviation from the mean of them all. One cell
says so little of its scale that free ones lose some of their gain on new rows. Much tighter slopes let chance
pass for a gain."""
MOST_EVALUATIONS = 20

Nodes = tuple[Array, Array, Array]
"""Their centres (rows or 1, nodes, size), each coordinate's spread about those, and their log weights."""


def _least_spreads(grid: Array) -> Array:
    """A spread narrower than the grid would put all weight on one level."""
    return 0.15 * (grid[:, 1] - grid[:, 0]) ** 2


def level_log_weights(grid: Array, centres: Array, spreads: Array) -> Array:
    logs = -0.5 * (grid - centres[..., None]) ** 2 / np.maximum(spreads, _least_spreads(grid))[:, None]
    return logs - normalise(logs)[1][..., None]


def shared_factor_errors(log_scales: Array) -> float:
    """Standard errors by which the columns share a factor, with slopes of either sign.

    A cell's expected log-scale is its score under independent scales, so this is a score test, taken along
    the likeliest slopes. It needs no fit of them, on which a held-out gain spends most of its power.
    """
    count, size = log_scales.shape
    centred = log_scales - log_scales.mean(axis=0)
    unit = centred / (np.linalg.norm(centred, axis=0) + 1e-12)
    largest = 2 * np.sqrt(count) * (np.linalg.norm(unit, 2) - 1)
    # By chance it is the top eigenvalue of a Wigner matrix with no diagonal, which has about these moments.
    return float((largest - 2 * np.sqrt(size - 1) + 1.5 * size ** (-1 / 6)) / 0.7)


@dataclass(frozen=True)
class ScaleLikelihood:
    """Its parameters are an array of three rows: the centres, the slopes and the deviations."""

    grid: Array
    cells: Array
    """The likelihood of each level, (size, rows, levels)."""
    guesses: Array
    shifts: Array
    log_weights: Array

    def nodes(self, parameters: Array) -> Nodes:
        centres, slopes, deviations = parameters
        means = centres + slopes * self.shifts.T
        return means[None], _least_spreads(self.grid) + deviations**2, self.log_weights

    def loss(self, parameters: Array) -> tuple[float, Array]:
        """The negative log posterior, and its gradient."""
        (means,), spreads, _ = self.nodes(parameters)
        prior = prior_weights(level_log_weights(self.grid, means, spreads)).transpose(1, 0, 2)
        totals = self.cells @ prior.transpose(0, 2, 1)
        shares, log_totals = normalise(np.log(totals).sum(axis=0, dtype=float) + self.log_weights)
        ratios = np.divide(shares.clip(1e-10).astype(np.float32), totals, out=totals)
        # How many more cells each level of each node holds than the prior expects.
        excess = (ratios.transpose(0, 2, 1) @ self.cells - shares.sum(axis=0)[:, None]) * prior
        pulls = (self.grid[:, None] - means.T[..., None]) / spreads[:, None, None]
        by_mean, by_spread = dot_rows(excess, pulls), (excess * pulls**2).sum(axis=(1, 2))
        gradient = np.array([by_mean.sum(axis=1), dot_rows(by_mean, self.shifts), by_spread * parameters[2]])
        centres, slopes, deviations = parameters
        errors = np.array([centres - self.guesses, slopes, deviations - deviations.mean()]) / PRIOR_DEVIATIONS
        return float(0.5 * (errors**2).sum() - log_totals.sum()), errors / PRIOR_DEVIATIONS - gradient

    def likeliest(self, start: Array, tied: bool) -> tuple[Array, float]:
        """The parameters and their loss. ``tied`` deviations start equal, and all move as one."""
        if tied:
            start = np.stack(np.broadcast_arrays(*start[:2], start[2].mean()))
        # In this unit the loss has a curvature of about 1, which is what the first step assumes.
        unit = 3 / np.sqrt(self.cells.shape[1])

        def scaled(point: Array) -> tuple[float, Array]:
            loss, gradient = self.loss(unit * point.reshape(start.shape))
            if tied:
                gradient[2] = gradient[2].mean()
            return loss, unit * gradient.ravel()

        options: Any = {"maxfun": MOST_EVALUATIONS, "gtol": 0.15}
        found = minimize(scaled, start.ravel() / unit, jac=True, method="L-BFGS-B", options=options)
        return unit * found.x.reshape(start.shape), float(found.fun)
