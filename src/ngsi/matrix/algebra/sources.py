"""Independent components, lean enough for every fold: ``points = sources @ mixing + centre``."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array

STEERING_STEPS, STEERS = 20, 12
"""The steps of source steering, and the most updates in each."""


def sphere(points: Array, size: int) -> Array:
    """The leading principal coordinates of centred points, each with variance 1."""
    left = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0]
    return left[:, :size] * np.sqrt(len(points))


def fixed_point_rotation(white: Array, power: int, rng: np.random.Generator, steps: int = 30) -> Array:
    """The rotation of white points that makes their skewness (power 2) or kurtosis (power 3) extreme."""
    count, size = white.shape
    rotation = np.linalg.qr(rng.standard_normal((size, size)))[0]
    for _ in range(steps):
        sources = white @ rotation
        squares = sources * sources
        pull = (
            white.T @ squares / count if power == 2 else white.T @ (squares * sources) / count - 3 * rotation
        )
        left, _, right = np.linalg.svd(pull)
        previous, rotation = rotation, left @ right
        if np.abs((previous * rotation).sum(axis=0)).min() > 0.999:
            break
    return rotation


def sparse_unmixing(points: Array) -> tuple[Array, Array]:
    """A centre and a map under which points with unit noise have heavy-tailed, independent coordinates.

    This is iterative source steering under a Cauchy-like density. It needs no whitening, which a few huge
    rows would spoil.
    """
    centre = np.median(points, axis=0)
    sources = (points - centre).T.copy()
    size, count = sources.shape
    unmixing, rng = np.eye(size), np.random.default_rng(0)
    for _ in range(STEERING_STEPS):
        squares = sources * sources
        typical = np.partition(squares, count // 2, axis=1)[:, count // 2] + (unmixing**2).sum(axis=1)
        weights = 1 / (typical[:, None] + squares)
        shift = (weights * sources).sum(axis=1) / weights.sum(axis=1)
        sources -= shift[:, None]
        centre = centre + np.linalg.solve(unmixing, shift)
        # A wide code steers by several sources at once, which then leave each other alone for this step.
        for some in np.array_split(
            rng.permutation(size) if size > STEERS else np.arange(size), min(size, STEERS)
        ):
            leading = sources[some]
            steer = (weights * sources) @ leading.T / (weights @ (leading * leading).T + 1e-100)
            steer[some] = 0
            sources -= steer @ leading
            unmixing -= steer @ unmixing[some]
    return centre, (unmixing / np.linalg.norm(unmixing, axis=1, keepdims=True)).T
