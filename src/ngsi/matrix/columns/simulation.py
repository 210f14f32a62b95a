"""Gaussian values as cells of any type."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import GROWTH, TYPES, ColumnType, Latent


def as_types(
    latent: Array, names: Sequence[str], rng: np.random.Generator, blend: tuple[Array, Array] | None = None
) -> Array:
    """``latent`` includes its noise. Cut points, levels and dispersions are drawn at random.

    A signal that is a ``blend``, of shares and profiles, mixes in each column's mean.
    """
    kinds = [TYPES[name] for name in names]
    if all(kind.is_plain for kind in kinds):
        return latent
    scores, values = (latent - latent.mean()) / (latent.std() or 1.0), np.empty_like(latent)
    if blend is not None:
        scores = _blended(scores, blend[0], (blend[1] - latent.mean()) / (latent.std() or 1.0), kinds)
    counted = np.mean([kind.has_log_link for kind in kinds])
    depths = rng.normal(0, 0.5 * (counted > 0.8), len(latent))
    for column, kind in enumerate(kinds):
        values[:, column] = kind.simulate(Latent(latent[:, column], scores[:, column], depths), rng)
    return values


def _blended(scores: Array, shares: Array, profiles: Array, kinds: Sequence[ColumnType]) -> Array:
    noise = scores - shares @ profiles
    spread = max(float(noise.std()), 0.3)
    logged = np.log(shares @ np.exp(GROWTH * profiles)) / GROWTH
    cut = spread * ndtri((shares @ ndtr(profiles / spread)).clip(1e-12, 1 - 1e-12))
    curved, discrete = np.array([(kind.is_curved, kind.is_discrete) for kind in kinds]).T
    return np.select([curved, discrete], [logged + noise, cut + noise], scores)
