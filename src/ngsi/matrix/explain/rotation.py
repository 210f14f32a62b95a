"""Rotations toward simple structure, by gradient projection (Jennrich 2001, 2002).

Varimax maximises the variance of the squared loadings within each factor, and keeps the factors uncorrelated.
Oblimin (quartimin) minimises ``sum_j sum_{a != b} L[j, a]**2 * L[j, b]**2``, and lets them correlate.
Both use Kaiser's normalisation, under which every column counts alike.
"""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array

ROTATIONS = ("oblimin", "varimax")
MOST_STEPS, TOLERANCE = 500, 1e-6
RANDOM_STARTS, MOST_RESTARTED = 4, 10


def rotated(loadings: Array, rotation: str | None) -> tuple[Array, Array]:
    """The pattern and the factors' correlations: strongest factor first, with mostly positive loadings."""
    size = loadings.shape[1]
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True) + 1e-12
    pattern, correlations = loadings / lengths, np.eye(size)
    if rotation is not None and size > 1:
        pattern = _varimax(pattern)
    if rotation == "oblimin" and size > 1:
        rng = np.random.default_rng(0)
        turns = [
            np.linalg.qr(rng.normal(size=(size, size)))[0]
            for _ in range(RANDOM_STARTS * (size <= MOST_RESTARTED))
        ]
        _, pattern, correlations = min(
            (_oblimin(pattern, turn) for turn in (np.eye(size), *turns)), key=lambda found: found[0]
        )
    pattern = pattern * lengths
    order = np.argsort(-(pattern**2).sum(axis=0), kind="stable")
    signs = np.where((pattern**3).sum(axis=0) < 0, -1.0, 1.0)
    return (pattern * signs)[:, order], (correlations * np.outer(signs, signs))[np.ix_(order, order)]


def _varimax(loadings: Array) -> Array:
    turn, reached = np.eye(loadings.shape[1]), 0.0
    for _ in range(MOST_STEPS):
        turned = loadings @ turn
        left, values, right = np.linalg.svd(loadings.T @ (turned**3 - turned * (turned**2).mean(axis=0)))
        turn, before, reached = left @ right, reached, values.sum()
        if reached <= before * (1 + TOLERANCE**1.5):
            break
    return loadings @ turn


def _oblimin(loadings: Array, turn: Array) -> tuple[float, Array, Array]:
    def measured(turn: Array) -> tuple[float, Array, Array]:
        inverse = np.linalg.pinv(turn)
        pattern = loadings @ inverse.T
        others = (pattern**2).sum(axis=1, keepdims=True) - pattern**2
        gradient = -(pattern.T @ (pattern * others) @ inverse).T
        return (
            float((pattern**2 * others).sum() / 4),
            pattern,
            gradient - turn * (turn * gradient).sum(axis=0),
        )

    (cost, pattern, gradient), step = measured(turn), 1.0
    for _ in range(MOST_STEPS):
        slope, step = float((gradient**2).sum()), 2 * step
        if slope < TOLERANCE**2:
            break
        for _ in range(30):
            moved = turn - step * gradient
            moved /= np.linalg.norm(moved, axis=0)
            trial = measured(moved)
            if cost - trial[0] > step * slope / 2:
                break
            step /= 2
        else:
            break
        turn, (cost, pattern, gradient) = moved, trial
    return cost, pattern, turn.T @ turn
