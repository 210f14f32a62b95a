"""How much of the variance of a sum of items is that of their common factor."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array

ONE_UNIT = 4.0
"""Items whose standard deviations lie further apart than this factor are not added up as they stand."""


def in_one_unit(covariance: Array) -> bool:
    return bool(np.diag(covariance).max() <= ONE_UNIT**2 * np.diag(covariance).min())


def alpha(covariance: Array, count: int) -> float:
    """Cronbach's, of ``count`` items, from the covariances of some or all of them."""
    if not in_one_unit(covariance):
        spreads = np.sqrt(np.diag(covariance))
        covariance = covariance / np.outer(spreads, spreads)
    between = np.ma.masked_invalid(covariance[np.triu_indices(len(covariance), 1)])
    if not between.count():
        return np.nan
    return float(count * between.mean() / (np.diag(covariance).mean() + (count - 1) * between.mean()))


def omega(loadings: Array, communalities: Array) -> float:
    """McDonald's, from the items' standardised loadings on the factor."""
    common = np.abs(loadings).sum() ** 2
    return float(common / (common + (1 - communalities).sum()))
