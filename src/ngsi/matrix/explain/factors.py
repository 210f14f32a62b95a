"""The eigenvalues that tell main factors from weak ones, and the axes and scale on which they are shown."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import null_space

from ngsi.matrix.algebra.arrays import Array, scatter, square_root
from ngsi.matrix.outcome import Diagnostics, diagnostic

SHUFFLES, FEWEST_SHUFFLES, WORK, ROWS_FOR_A_ROTATION = 40, 4, 5e8, 1000
CLIP = 4.0
"""Two far cells in one row would pass for a factor."""


def eigenvalues(scores: Array, rng: np.random.Generator) -> Diagnostics:
    """Those of the columns' correlations, beside what shuffled columns give, for a parallel analysis."""
    seen = ~np.isnan(scores)
    cells = np.where(seen, scores, 0)
    for limit in (CLIP, np.inf):
        cells = (cells - cells.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)) * seen
        cells = (cells / (np.sqrt((cells**2).mean(axis=0)) + 1e-12)).clip(-limit, limit)
    real = _eigenvalues(cells)
    times = int(np.clip(WORK / (cells.size * min(cells.shape)), FEWEST_SHUFFLES, SHUFFLES))
    shuffled = np.array([_eigenvalues(own) for own in islice(_shuffles(cells, rng), times)])
    return {
        "eigenvalues": diagnostic(real),
        "shuffled_eigenvalues": diagnostic(shuffled.mean(axis=0)),
        "shuffled_eigenvalue_stds": diagnostic(shuffled.std(axis=0)),
    }


def _shuffles(cells: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Long columns, once shuffled, give further shuffles by a random rotation each, which is far quicker."""
    count, width = cells.shape
    while True:
        yield (shuffled := rng.permuted(cells, axis=0))
        rotations = sliding_window_view(np.tile(shuffled.T, 2), count, axis=1)
        for _ in range(count // ROWS_FOR_A_ROTATION):
            yield rotations[np.arange(width), rng.integers(count, size=width)].T


def _eigenvalues(cells: Array) -> Array:
    gram = cells.T @ cells if len(cells) > cells.shape[1] else cells @ cells.T
    return np.linalg.eigvalsh(gram)[::-1] / len(cells)


def standardised(codes: Array, loadings: Array, precision: Array, noise: Array) -> tuple[Array, Array]:
    """The correlation of each column's latent value with each of some uncorrelated factors, strongest first.

    Also the weights that give those factors from the centred ``codes``. Those are posterior means, which vary
    less than the factors do. Along a direction where they have the variance 1 and a row's cells have the
    precision ``j``, the factor's variance ``s`` solves ``s - s / (1 + s j) = 1``.
    """
    white = loadings @ square_root(scatter(codes))
    known, axes = np.linalg.eigh(white.T @ (precision[:, None] * white))
    white = white @ axes * np.sqrt((1 + np.sqrt(1 + 4 / np.maximum(known, 1e-12))) / 2)
    spreads = np.sqrt((white**2).sum(axis=1) + noise)[:, None]
    found = white / spreads @ principal_axes(white / spreads)
    return found, np.linalg.lstsq(found, loadings / spreads, rcond=1e-9)[0].T


def principal_axes(loadings: Array) -> Array:
    """The rotation that makes the loadings' columns orthogonal, the longest first."""
    return np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1]


def completed_axes(weights: Array, codes: Array, loadings: Array) -> Array:
    """Some axes of the codes, and then the principal ones of all that is uncorrelated with those."""
    root = square_root(scatter(codes))
    rest = null_space(weights.T @ root)
    rest = rest @ principal_axes(loadings @ root @ rest)
    signs = np.where(((loadings @ root @ rest) ** 3).sum(axis=0) < 0, -1.0, 1.0)
    return np.hstack([weights, np.linalg.pinv(root).T @ rest * signs])
