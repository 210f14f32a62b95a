"""Gaussian values as cells of any type."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import TYPES, Latent


def as_types(latent: Array, names: Sequence[str], rng: np.random.Generator) -> Array:
    """``latent`` includes its noise. Cut points, levels and dispersions are drawn at random."""
    kinds = [TYPES[name] for name in names]
    if all(kind.is_plain for kind in kinds):
        return latent
    scores, values = (latent - latent.mean()) / (latent.std() or 1.0), np.empty_like(latent)
    counted = np.mean([kind.has_log_link for kind in kinds])
    depths = rng.normal(0, 0.5 * (counted > 0.8), len(latent))
    for column, kind in enumerate(kinds):
        values[:, column] = kind.simulate(Latent(latent[:, column], scores[:, column], depths), rng)
    return values
