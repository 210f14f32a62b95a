"""How surprising rows are. A surprise is ``-log P(as far out or further)``, in nats."""

from __future__ import annotations

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ngsi.matrix.algebra.arrays import Array
from ngsi.model.distribution import Distribution, Known


def row_surprises(distribution: Distribution, known: Known) -> Array:
    """NaN for a row of which nothing is known."""
    squares = np.empty(known.cells.shape)
    for rows, posterior in distribution.condition(known):
        squares[rows] = ndtri_exp(np.minimum(posterior.log_tails(), -np.log(2))) ** 2
    count = (~np.isnan(squares)).sum(axis=1)
    # Wilson and Hilferty's cube root, under which a chi-square is close to standard normal.
    variance = 2 / (9 * count)
    return -log_ndtr((1 - variance - np.cbrt(np.nansum(squares, axis=1) / count)) / np.sqrt(variance))
