"""New rows by a Gaussian copula, which keeps each column's distribution and the columns' correlations."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import Array

ENOUGH_FOR_A_SHAPE = 15
"""The rows at which a column's own histogram counts as much as a Gaussian."""
MOST_PERSISTENCE = 0.9999


def draw_like(rows: Array, count: int, exact: int, ordered: bool, rng: np.random.Generator) -> Array:
    """``count`` new rows. NaN is a gap in ``rows``.

    The first ``exact`` columns keep their correlations as they are. Those of the others are shrunk by their
    sampling error (Schäfer and Strimmer 2005), so that chance patterns in the noise are not repeated. If the
    rows are ``ordered``, each column is an AR(1) process with the lag-one correlation that it has there.
    """
    seen = ~np.isnan(rows)
    counts, ranked = np.maximum(seen.sum(axis=0), 1), np.sort(rows, axis=0)
    mean = np.nansum(rows, axis=0) / counts
    std = np.sqrt(np.nansum((rows - mean) ** 2, axis=0) / np.maximum(counts - 1, 1))
    ranks = rows.argsort(axis=0, kind="stable").argsort(axis=0)
    scores = _unit(np.where(seen & (std > 1e-9), ndtri(np.minimum((ranks + 0.5) / counts, 1 - 1e-9)), 0))
    independent = counts * 1.0
    if ordered and len(rows) > 2:
        persistence = (scores[1:] * scores[:-1]).sum(axis=0).clip(-MOST_PERSISTENCE, MOST_PERSISTENCE)
        normal = _correlated(_unit(scores[1:] - persistence * scores[:-1]), count, exact, rng)
        # A slow wander has few independent values, so the humps of its histogram are chance.
        independent *= np.minimum((1 - persistence) / (1 + persistence), 1)
        for step in range(1, count):
            normal[step] = persistence * normal[step - 1] + np.sqrt(1 - persistence**2) * normal[step]
    else:
        normal = _correlated(scores, count, exact, rng)
    drawn = mean + std * normal
    for column in np.flatnonzero(counts > 2):
        own = counts[column]
        shaped = np.interp(normal[:, column], ndtri((np.arange(own) + 0.5) / own), ranked[:own, column])
        trust = independent[column] / (independent[column] + ENOUGH_FOR_A_SHAPE)
        drawn[:, column] += trust * (shaped - drawn[:, column])
    return drawn


def _unit(scores: Array) -> Array:
    return scores / np.maximum(np.linalg.norm(scores, axis=0), 1e-300)


def _correlated(scores: Array, count: int, exact: int, rng: np.random.Generator) -> Array:
    """Standard normal rows whose correlations are the products of these unit columns."""
    root = np.asarray(np.linalg.qr(scores, mode="r")) if len(scores) > scores.shape[1] else scores
    normal, loose = rng.standard_normal((count, len(root))) @ root, root[:, exact:]
    if (width := loose.shape[1]) > 1:
        gram = loose.T @ loose if len(loose) > width else loose @ loose.T
        by_chance = width * (width - 1) / max(len(scores) - 1, 1)
        shrinkage = min(by_chance / max(float((gram**2).sum()) - width, 1e-12), 1.0)
        fresh = rng.standard_normal((count, width))
        normal[:, exact:] = np.sqrt(1 - shrinkage) * normal[:, exact:] + np.sqrt(shrinkage) * fresh
    return np.asarray(normal)
