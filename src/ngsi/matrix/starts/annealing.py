"""Simulated annealing of binary features, for when they outnumber the visible dimensions."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array, scatter

HEATS = np.geomspace(0.4, 0.05, 160)
"""At each step, the share of the points' own covariance that is added to their unit noise. Being a share,
it blurs the features alike whatever their strength."""


def anneal(points: Array, on: Array, rng: np.random.Generator) -> Array:
    """Alternate regression and Gibbs sweeps from these feature probabilities, and return the last draw.

    All features share one rate meanwhile, or spare ones would die out before they had found a use.
    """
    count, size = on.shape
    variances, axes = np.linalg.eigh(scatter(points))
    centred = (points - points.mean(axis=0)) @ axes
    states = (rng.random((size, count)) < on.T).astype(float)
    ridge = np.eye(size)
    for heat in HEATS:
        white = centred / np.sqrt(1 + heat * np.maximum(variances, 0))
        totals = states.sum(axis=1)
        rates = totals / count
        effects = np.linalg.solve(states @ states.T - totals[:, None] * rates + ridge, states @ white)
        coupling = effects @ effects.T
        rate = min(max(totals.sum() / (count * size), 0.02), 0.5)
        bias = coupling @ rates - 0.5 * coupling.diagonal() + np.log(rate / (1 - rate))
        chance = rng.random((size, count), np.float32) + np.float32(1e-9)
        pulls = effects @ white.T + bias[:, None] + np.log(1 / chance - np.float32(1 - 1e-7))
        coupling.flat[:: size + 1] = 0
        for state, pull, others in zip(states, pulls, coupling, strict=True):
            state[:] = pull > others @ states
    return states.T
