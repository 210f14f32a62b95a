"""Gibbs draws of groups, and the annealing of binary features that outnumber the visible dimensions."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array, scatter

HEATS = np.geomspace(0.4, 0.05, 160)
"""At each step, the share of the points' own covariance that is added to their unit noise. Being a share,
it blurs the features alike whatever their strength."""


def anneal(points: Array, on: Array, rng: np.random.Generator) -> Array:
    """Alternate regression and Gibbs sweeps from these feature probabilities, and return the last draw."""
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
        states = redraw_features(states, effects @ white.T + (coupling @ rates)[:, None], coupling, rng)
    return states.T


def redraw_features(states: Array, linear: Array, coupling: Array, rng: np.random.Generator) -> Array:
    """One sweep over the features, (size, count), in place.

    They share one rate, or spare ones would die out before they had found a use.
    """
    rate = min(max(states.sum() / states.size, 0.02), 0.5)
    bias = np.log(rate / (1 - rate)) - 0.5 * coupling.diagonal()
    chance = rng.random(states.shape, np.float32) + np.float32(1e-9)
    pulls = linear + bias[:, None] + np.log(1 / chance - np.float32(1 - 1e-7))
    for state, pull, others in zip(states, pulls, coupling - np.diag(coupling.diagonal()), strict=True):
        state[:] = pull > others @ states
    return states


def redraw_clusters(states: Array, linear: Array, coupling: Array, rng: np.random.Generator) -> Array:
    """One-hot codes, (size, count). Their weights are half even, so that spare clusters stay in play."""
    size, count = states.shape
    bias = np.log(states.sum(axis=1) + count / size) - 0.5 * coupling.diagonal()
    gumbel = -np.log(rng.standard_exponential(states.shape, np.float32) + np.float32(1e-30))
    return np.eye(size)[:, (linear + bias[:, None] + gumbel).argmax(axis=0)]
