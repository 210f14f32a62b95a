"""Independent components, lean enough for every fold: ``points = sources @ mixing + centre``."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy.linalg.lapack import dgesdd

from ngsi.matrix.algebra.arrays import Array

STEERING_STEPS, STRIDE = 40, 1.3
"""The steps of source steering, and how far each goes past the minimum of its cautious bound."""


def sphere(points: Array, size: int) -> Array:
    """The leading principal coordinates of centred points, each with variance 1."""
    left = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0]
    return left[:, :size] * np.sqrt(len(points))


def fixed_point_rotation(white: Array, power: int, rng: np.random.Generator | None, steps: int = 30) -> Array:
    """The rotation of white points that makes their skewness (power 2) or kurtosis (power 3) extreme."""
    count, size = white.shape
    # Rounding decides the sign of a singular vector, so the start takes each axis as its skew points.
    signs = np.where((white * white * white).sum(axis=0) < 0, -1, 1).astype(white.dtype)
    rotation = signs[:, None] * (_fixed_start(size) if rng is None else _random_start(size, rng))
    means = white.T / count
    for _ in range(steps):
        sources = white @ rotation
        squares = sources * sources
        pull = means @ squares if power == 2 else means @ (squares * sources) - 3 * rotation
        # At this size, NumPy's wrapper would cost half as much again.
        left, _, right, failed = dgesdd(pull)
        if failed:
            raise np.linalg.LinAlgError("SVD did not converge")
        previous, rotation = rotation, left @ right
        if min(map(abs, np.vecdot(previous.T, rotation.T).tolist())) > 0.999:
            break
    return rotation


def _random_start(size: int, rng: np.random.Generator) -> Array:
    return np.linalg.qr(rng.standard_normal((size, size)))[0]


@cache
def _fixed_start(size: int) -> Array:
    return _random_start(size, np.random.default_rng(0))


def sparse_unmixing(points: Array) -> tuple[Array, Array]:
    """A centre and a map under which points with unit noise have heavy-tailed, independent coordinates.

    This is iterative source steering under a Cauchy-like density. It needs no whitening, which a few huge
    rows would spoil.
    """
    centre = np.median(points, axis=0)
    sources = (points - centre).T.copy()
    size, count = sources.shape
    unmixing = np.eye(size)
    for _ in range(STEERING_STEPS):
        squares = sources * sources
        typical = np.partition(squares, count // 2, axis=1)[:, count // 2] + (unmixing**2).sum(axis=1)
        weights = 1 / (typical[:, None] + squares)
        shift = (weights * sources).sum(axis=1) / weights.sum(axis=1)
        sources -= shift[:, None]
        centre = centre + np.linalg.solve(unmixing, shift)
        steer = (weights * sources) @ sources.T / (weights @ (sources * sources).T + 1e-100)
        np.fill_diagonal(steer, 0)
        # All sources steer at once, so those that are much alike would overshoot, or cancel each other.
        twice = steer @ steer
        steer *= min(STRIDE, 0.8 / (abs(np.sum(twice * twice.T)) ** 0.25 + 1e-9))
        sources -= steer @ sources
        unmixing -= steer @ unmixing
    return centre, (unmixing / np.linalg.norm(unmixing, axis=1, keepdims=True)).T
