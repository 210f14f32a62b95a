"""Each cell given the rest of its row, where rows are ``N(mean, loadings @ loadings.T + diag(noise))``."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, square_root, variances_along
from ngsi.matrix.algebra.spectrum import both_sides, gram_spectrum
from ngsi.matrix.algebra.stacks import masked_moments

FULL_COVARIANCE = 40
"""Up to this many columns each group has a covariance of its own. More share some factors."""
SWEEPS = 6
LEAST_NOISE = 1e-6


class Cloud(NamedTuple):
    mean: Array
    loadings: Array
    noise: Array

    def predict(self, cells: Array) -> tuple[Array, Array, Array]:
        """Each cell's mean and spread given the others, and each row's squared Mahalanobis distance.

        With the leverage ``h`` of a cell on its own fit, leaving it out divides its residual by ``1 - h``.
        """
        loadings, seen = self.loadings, ~np.isnan(cells)
        weights, centred = seen / self.noise, np.where(seen, cells - self.mean, 0)
        linear, unit = (weights * centred) @ loadings, np.eye(loadings.shape[1])
        shared = np.linalg.inv(unit + loadings.T @ (loadings / self.noise[:, None]))
        codes, doubt = linear @ shared, np.tile(dot_rows(loadings @ shared, loadings), (len(cells), 1))
        if (own := ~seen.all(axis=1)).any():
            covariances = np.linalg.inv(unit + masked_moments(weights[own], loadings))
            codes[own] = dot_rows(covariances, linear[own, None])
            doubt[own] = variances_along(covariances, loadings)
        fit, free = codes @ loadings.T, np.maximum(1 - weights * doubt, 1e-12)
        distance = dot_rows(weights, (centred - fit) ** 2) + dot_rows(codes, codes)
        return self.mean + centred - (centred - fit) / free, np.sqrt(self.noise + doubt / free), distance


def fit_clouds(
    cells: Array, labels: Array, fallback: Array, large: Array, rank: int, floor: Array
) -> list[Cloud]:
    """A cloud for each group. Only ``large`` groups have a say in the covariances.

    ``fallback`` is the mean of a group that has no row here, and ``floor`` is added to the variances.
    """
    counts, width = np.bincount(labels, minlength=len(large)), cells.shape[1]
    means = np.array(
        [
            cells[labels == group].mean(axis=0) if count else fallback[group]
            for group, count in enumerate(counts)
        ]
    )
    centred = cells - means[labels]
    pooled = (
        centred[large[labels]] if large[labels].sum() > 1 else np.vstack([np.ones(width), -np.ones(width)])
    )
    loadings, noise = _factors(pooled, rank)
    noise = noise + floor + LEAST_NOISE
    if width > FULL_COVARIANCE:
        return [Cloud(mean, loadings, noise) for mean in means]

    def shrunk(rows: Array, toward: Array, weight: float) -> Array:
        return np.asarray(
            (rows.T @ rows + len(rows) * np.diag(floor) + weight * toward) / (len(rows) + weight)
        )

    common = shrunk(pooled, loadings @ loadings.T + np.diag(noise), 4 * width)
    own = large & (large.sum() > 1)
    return [
        _from_covariance(
            mean, shrunk(centred[labels == group], common, 2 * width + 10) if own[group] else common
        )
        for group, mean in enumerate(means)
    ]


def _from_covariance(mean: Array, covariance: Array) -> Cloud:
    variances = np.diagonal(covariance)
    noise = variances * max(
        np.linalg.eigvalsh(covariance / np.sqrt(np.outer(variances, variances)))[0] / 2, 1e-9
    )
    return Cloud(mean, square_root(covariance - np.diag(noise)), noise)


def _factors(centred: Array, rank: int) -> tuple[Array, Array]:
    """Factor analysis, by the eigenvectors of the rows in units of their noise."""
    count, width = centred.shape
    rank, variances = max(min(rank, width // 2, count // 3), 1), (centred**2).mean(axis=0)
    # A column that is constant in these few rows is not known to be so in others.
    variances += np.median(variances) / count * (variances < LEAST_NOISE) + LEAST_NOISE
    noise = variances / 2
    for _ in range(SWEEPS):
        white = centred / np.sqrt(noise * count)
        values, vectors = gram_spectrum(white)
        values = np.maximum(values[:rank], 1e-12)
        axes = both_sides(white, vectors[:, :rank], np.sqrt(values))[1]
        loadings = np.sqrt(noise)[:, None] * axes * np.sqrt(np.maximum(values - 1 - width / count, 0))
        noise = np.maximum(variances - (loadings**2).sum(axis=1), 1e-4 * variances)
    return loadings, noise
