"""Gaussian values as cells of any type, for simulations."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import Array

CATEGORIES = 4


def as_types(latent: Array, kinds: Sequence[str], rng: np.random.Generator) -> Array:
    """``latent`` includes its noise. Cut points, levels and dispersions are drawn at random."""
    scores, values = (latent - latent.mean()) / (latent.std() or 1.0), latent.copy()
    counted = np.mean([kind == "count" for kind in kinds])
    depths = rng.normal(0, 0.5 * (counted > 0.8), len(latent))
    for column, kind in enumerate(kinds):
        own = scores[:, column]
        if kind == "positive":
            values[:, column] = np.exp(0.8 * own + rng.normal())
        elif kind == "count":
            values[:, column] = rng.poisson(np.exp(np.minimum(0.8 * own + rng.normal(1.5, 0.7) + depths, 20)))
        elif kind != "continuous":
            levels = {"binary": 2, "ordinal": 5, "category": CATEGORIES}[kind]
            cuts = ndtri(np.arange(1, levels) / levels) + rng.normal(0, 0.4)
            names = rng.permutation(levels) if kind == "category" else np.arange(levels) + (kind == "ordinal")
            values[:, column] = names[np.searchsorted(cuts, own)]
    return values
