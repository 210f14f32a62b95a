"""Statistics of one-step errors, which under a sound model are independent and all of one size.

Errors are (steps, units, columns), with NaN for gaps. The units of a panel may share a shock, so each step
counts once, however many it has.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, ndtr, ndtri

from ngsi.matrix.algebra.arrays import Array

FALSE_ALARMS = 0.004
"""For each check, over all its columns and lags."""
NOTICEABLE, LEAST_FAR_SHARE = 0.2, 0.005
"""In a long series far less would be significant, and of no consequence."""
FAR, MOST_LAGS, SPELL = 3.5, 30, 10


class Statistic(NamedTuple):
    value: float
    fails: bool
    column: int = 0
    lag: int = 0


def standardised(errors: Array) -> Array:
    """By each series' mean absolute error, which a few outliers hardly move."""
    return np.asarray(errors / (np.sqrt(np.pi / 2) * _mean(np.abs(errors), 0) + 1e-100))


def autocorrelations(scores: Array) -> Array:
    """(lags, columns), from a lag of 1."""
    return np.array([_mean(terms, (0, 1)) for terms in _lag_products(scores)])


def strongest_autocorrelation(scores: Array) -> Statistic:
    found = _strongest(_lag_products(scores))
    return found._replace(lag=found.lag + 1)


def bias(scores: Array) -> Statistic:
    return _strongest([scores.clip(-FAR, FAR)])


def spells(scores: Array) -> Statistic:
    """The correlation of an error's size with that of the last few."""
    sizes = _unit(np.abs(scores).clip(0, FAR))
    totals = np.cumsum(np.nan_to_num(sizes), axis=0) - np.nan_to_num(sizes)
    totals[SPELL:] -= totals[:-SPELL].copy()
    return _strongest([sizes * _unit(totals + 0 * sizes)], signed=True)


def far_share(scores: Array) -> Statistic:
    far, count = (np.abs(scores) > FAR).sum(axis=(0, 1)), (~np.isnan(scores)).sum(axis=(0, 1))
    chances = bdtrc(far - 1, count, 2 * ndtr(-FAR))
    worst = int(chances.argmin())
    share = float(far[worst] / max(count[worst], 1))
    return Statistic(share, bool(chances[worst] < FALSE_ALARMS / len(far) and share > LEAST_FAR_SHARE), worst)


def _lag_products(scores: Array) -> list[Array]:
    unit = _unit(scores.clip(-FAR, FAR))
    return [unit[lag:] * unit[:-lag] for lag in range(1, int(np.clip(len(unit) // 4, 1, MOST_LAGS)) + 1)]


def _strongest(terms: list[Array], signed: bool = False) -> Statistic:
    """Of the means of several sets of terms in each column, the one that is most clearly not 0."""
    means = np.array([_mean(own, (0, 1)) for own in terms])
    by_step = [np.nansum(own, axis=1) for own in terms]
    scores = np.array([own.mean(axis=0) / (own.std(axis=0) + 1e-100) * np.sqrt(len(own)) for own in by_step])
    sizes, scores = (means, scores) if signed else (np.abs(means), np.abs(scores))
    limit = -ndtri(FALSE_ALARMS / scores.size / (1 if signed else 2))
    # The first term of Student's quantile.
    failing = (scores > limit + (limit**3 + limit) / (4 * len(by_step[-1]))) & (sizes > NOTICEABLE)
    lag, column = np.unravel_index(np.argmax(scores + 1e6 * failing), scores.shape)
    return Statistic(float(means[lag, column]), bool(failing.any()), int(column), int(lag))


def _unit(values: Array) -> Array:
    centred = values - _mean(values, (0, 1))
    return np.asarray(centred / (np.sqrt(_mean(centred**2, (0, 1))) + 1e-100))


def _mean(values: Array, axis: int | tuple[int, ...]) -> Array:
    return np.asarray(np.nansum(values, axis=axis) / np.maximum((~np.isnan(values)).sum(axis=axis), 1))
