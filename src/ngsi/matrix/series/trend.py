"""A series' steady rise or fall, against what a wandering level would show by chance."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.autoregression import Autoregression
from ngsi.matrix.algebra.positions import ticks_at

_WALK, _NOISES = np.array(1 - 1e-6), np.exp(np.arange(-5.0, 12))


def trend(values: Array, positions: Array) -> tuple[float, float]:
    """The change at each step, and its size in standard errors, under a walk that is seen through noise."""
    both, ones = np.column_stack([values, ticks_at(positions)]), np.ones((len(values), 1))
    fits, freedom = [], max(len(values) - 2, 1)
    for noise in _NOISES:
        errors, log_jacobian = Autoregression(_WALK, np.array(noise)).contrasts(both, ones, positions)
        squares = errors[:, 1] @ errors[:, 1] + 1e-100
        slope = errors[:, 0] @ errors[:, 1] / squares
        variance = ((errors[:, 0] - slope * errors[:, 1]) ** 2).sum() / freedom + 1e-100
        fit = log_jacobian[0] - 0.5 * (freedom * np.log(variance) + np.log(squares))
        fits.append((fit, slope, np.sqrt(variance / squares)))
    likelihoods, slopes, stderrs = np.transpose(fits)
    best = likelihoods.argmax()
    # How freely the level wanders is itself in doubt, so the freest that fits nearly as well counts.
    freest = np.argmax(likelihoods > likelihoods[best] - 0.5)
    return float(slopes[best]), float(abs(slopes[freest]) / stderrs[freest])
