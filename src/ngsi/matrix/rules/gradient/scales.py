"""The scales on which a curve is traced, measured and drawn."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.observe.cells import Cells

LEAST_SCORE_NOISE = 0.2
"""A run of equal scores, as of zeros, is no sign of a column without noise."""


def normal_scores(data: Cells) -> Cells:
    """Typed cells as the normal scores of their mid-quantiles under ``G``, which leaves depths out."""
    if (observation := data.observation) is None:
        return data
    cells = data.values, observation.latent(observation.offsets)[0], np.full(data.shape, 0.5)
    scores = data.masked(observation.each(lambda kind, *x: kind.quantiles(*x), *cells))
    return Cells(scores, data.weights, data.rows, data.columns, np.full(data.shape[1], LEAST_SCORE_NOISE))


def principal_variances(values: Array) -> Array:
    """Along the principal axes, largest first, over the most that unit noise reaches."""
    short = values if len(values) < values.shape[1] else values.T
    edge = np.sum(np.sqrt(values.shape)) ** 2
    return np.r_[np.linalg.eigvalsh(short @ short.T)[::-1].clip(0) / edge, 0] + 1e-9


def zero_to_one(values: Array) -> Array:
    """Each column from 0 to 1."""
    return np.asarray((values - values.min(axis=0)) / (np.ptp(values, axis=0) + 1e-100))
