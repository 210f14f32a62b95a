"""Rotations toward simple structure, by gradient projection (Jennrich 2001, 2002).

Varimax maximises the variance of the squared loadings within each factor, and keeps the factors uncorrelated.
Oblimin (quartimin) minimises ``sum_j sum_{a != b} L[j, a]**2 * L[j, b]**2``, and lets them correlate.
Both use Kaiser's normalisation, under which every column counts alike.
"""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.lazy import row_blocks

ROTATIONS = ("oblimin", "varimax")
MOST_STEPS, TOLERANCE, ROUGH = 500, 1e-6, 1e-3
"""The last is enough for a rotation that only starts another."""
RANDOM_STARTS, MOST_RESTARTED = 4, 10
STEP = 1e-8
SUFFICIENT = 1e-4
"""The share of the fall that its slope promises, which a step must reach (Armijo)."""


def rotated(loadings: Array, rotation: str | None) -> tuple[Array, Array]:
    """The pattern and the factors' correlations: strongest factor first, with mostly positive loadings."""
    size = loadings.shape[1]
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True) + 1e-12
    pattern, correlations = loadings / lengths, np.eye(size)
    if rotation is not None and size > 1:
        pattern = _varimax(pattern, TOLERANCE / 100 if rotation == "varimax" else ROUGH)
    if rotation == "oblimin" and size > 1:
        rng = np.random.default_rng(0)
        turns = [
            np.linalg.qr(rng.normal(size=(size, size)))[0]
            for _ in range(RANDOM_STARTS * (size <= MOST_RESTARTED))
        ]
        rough = (_oblimin(pattern, turn, ROUGH) for turn in (np.eye(size), *turns))
        _, pattern, turn = _oblimin(pattern, min(rough, key=lambda found: found[0])[2], TOLERANCE)
        correlations = turn.T @ turn
    pattern = pattern * lengths
    order = np.argsort(-variance_shares(pattern, correlations), kind="stable")
    signs = np.where((pattern**3).sum(axis=0) < 0, -1.0, 1.0)
    return (pattern * signs)[:, order], (correlations * np.outer(signs, signs))[np.ix_(order, order)]


def variance_shares(pattern: Array, correlations: Array) -> Array:
    """Each factor's share of the standardised variance. They add up to the mean communality."""
    return (pattern @ correlations * pattern).mean(axis=0)


def rotated_changes(loadings: Array, pattern: Array, rotation: str | None, changes: Array) -> Array:
    """What each of some changes to the loadings does to their pattern, to first order.

    The rotation moves too, just enough to stay at its optimum (Jennrich 1973).
    """
    turn, size = np.linalg.lstsq(loadings, pattern, rcond=None)[0], pattern.shape[1]

    def slopes(of_loadings: Array | float, of_turn: Array | float) -> Array:
        moved = _conditions(loadings + STEP * of_loadings, turn + STEP * of_turn, rotation)
        return (moved - _conditions(loadings, turn, rotation)).reshape(-1, size**2) / STEP

    by_turn = slopes(0.0, np.eye(size**2).reshape(-1, size, size))
    # Short blocks stay in the processor's cache.
    by_change = np.vstack([slopes(changes[block], 0.0) for block in row_blocks(changes, 16 * loadings.size)])
    turns = -by_change @ np.linalg.pinv(by_turn)
    return changes @ turn + loadings @ turns.reshape(-1, size, size)


def _conditions(loadings: Array, turn: Array, rotation: str | None) -> Array:
    """A square of numbers that stay as they are while ``loadings @ turn`` is the rotation's optimum."""
    pattern, precision = loadings @ turn, turn.mT @ turn
    if rotation is None:
        return np.triu(precision) + np.tril(pattern.mT @ pattern, -1)
    pattern = pattern / (np.sqrt(dot_rows(loadings, loadings))[..., None] + 1e-12)
    if rotation == "varimax":
        pull = pattern.mT @ (pattern**3 - pattern * (pattern**2).mean(axis=-2, keepdims=True))
        return np.triu(precision) + np.tril(pull - pull.mT, -1)
    pull = pattern.mT @ (pattern * (pattern**2 @ (1 - np.eye(turn.shape[-1]))))
    return np.where(np.eye(turn.shape[-1]), np.linalg.pinv(precision), pull @ precision)


def _varimax(loadings: Array, tolerance: float) -> Array:
    turn = np.eye(loadings.shape[1])
    for _ in range(MOST_STEPS):
        turned = loadings @ turn
        pull = loadings.T @ (turned * (turned**2 - (turned**2).mean(axis=0)))
        # Held back by the turn so far, since between two like factors a full step swings to and fro.
        left, _, right = np.linalg.svd(pull + turn * np.linalg.norm(pull, 2))
        turn, before = left @ right, turn
        if np.abs(turn - before).max() < tolerance:
            break
    return loadings @ turn


def _oblimin(loadings: Array, turn: Array, tolerance: float) -> tuple[float, Array, Array]:
    """The criterion, the pattern and the turn, at the nearest optimum."""

    def measured(turn: Array) -> tuple[float, Array, Array]:
        try:
            inverse = np.linalg.inv(turn)
        except np.linalg.LinAlgError:
            return np.inf, loadings, turn
        pattern = loadings @ inverse.T
        squares = pattern * pattern
        pull = pattern * (squares @ others)
        gradient = -(pattern.T @ pull @ inverse).T
        return float(np.vdot(pattern, pull) / 4), pattern, gradient - turn * (turn * gradient).sum(axis=0)

    others = 1 - np.eye(len(turn))
    (cost, pattern, gradient), step = measured(turn), 1.0
    for _ in range(MOST_STEPS):
        if (slope := float(np.vdot(gradient, gradient))) < tolerance**2:
            break
        for _ in range(30):
            moved = turn - step * gradient
            moved /= np.linalg.norm(moved, axis=0)
            trial = measured(moved)
            if cost - trial[0] > SUFFICIENT * step * slope:
                break
            step /= 2
        else:
            break
        # Barzilai and Borwein's step, from the curvature along the last one.
        change = trial[2] - gradient
        bend = float(np.vdot(moved - turn, change))
        step = bend / float(np.vdot(change, change)) if bend > 0 else 2 * step
        turn, (cost, pattern, gradient) = moved, trial
    return cost, pattern, turn
