"""Gibbs draws of groups, and the annealing of binary features that outnumber the visible dimensions."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg.lapack import sposv

from ngsi.matrix.algebra.arrays import Array, scatter

HEATS = np.geomspace(0.5, 0.03, 120)
"""At each step, the share of the points' own covariance that is added to their unit noise. Being a share,
it blurs the features alike whatever their strength."""


def anneal(points: Array, on: Array, rng: np.random.Generator) -> Array:
    """Alternate regression and Gibbs sweeps from these feature probabilities, and return the last draw."""
    count, size = on.shape
    variances, axes = np.linalg.eigh(scatter(points))
    centred = ((points - points.mean(axis=0)) @ axes).astype(np.float32)
    states = (rng.random((size, count)) < on.T).astype(np.float32)
    even, ridge = np.full(count, 1 / count, np.float32), np.eye(size, dtype=np.float32)
    for precisions in (1 / (1 + np.outer(HEATS, np.maximum(variances, 0)))).astype(np.float32):
        rates = states.dot(even)
        moved = states - rates[:, None]
        effects = solved(moved.dot(states.T) + ridge, moved.dot(centred))
        weighted = effects * precisions
        coupling = weighted.dot(effects.T)
        redraw_features(states, weighted.dot(centred.T) + coupling.dot(rates)[:, None], coupling, rng)
    return states.T.astype(float)


def solved(gram: Array, cross: Array) -> Array:
    """For a positive definite ``gram`` in single precision. NumPy's checks would outlast so small a solve."""
    _, solution, failed = sposv(gram, cross)
    return np.asarray(np.linalg.lstsq(gram, cross, rcond=None)[0] if failed else solution)


def redraw_features(states: Array, linear: Array, coupling: Array, rng: np.random.Generator) -> Array:
    """One sweep over the features, (size, count), in place.

    Each is flipped by Metropolis' rule, which mixes faster than a fresh draw. They share one rate, or spare
    ones would die out before they had found a use.
    """
    rate = min(max(float(states.sum()) / states.size, 0.02), 0.5)
    # A feature's pull on itself is added here, so that the loop may take it away with the others'.
    stay = coupling.diagonal()[:, None] + 2 * np.log(1 - rng.random(states.shape, np.float32))
    pulls = linear + math.log(rate / (1 - rate)) + stay * (states - 0.5)
    for state, pull, others in zip(states, pulls, coupling, strict=True):
        state[:] = pull > others.dot(states)
    return states


def redraw_clusters(states: Array, linear: Array, coupling: Array, rng: np.random.Generator) -> Array:
    """One-hot codes, (size, count). Their weights are half even, so that spare clusters stay in play."""
    size, count = states.shape
    bias = np.log(states.sum(axis=1) + count / size) - 0.5 * coupling.diagonal()
    scores = linear + bias[:, None] - np.log(1e-30 - np.log(rng.random(states.shape, np.float32) + 1e-30))
    return (scores == scores.max(axis=0)).astype(states.dtype)
