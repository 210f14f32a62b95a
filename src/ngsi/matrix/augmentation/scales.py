"""The scale on which multiple imputation takes each column, and the way back to values that it can hold."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.augmentation.regressions import likeness
from ngsi.matrix.augmentation.sampler import RowTies
from ngsi.matrix.columns.types import unwarp, warp
from ngsi.matrix.prepare.prepared import Prepared

PILE = 0.1
"""The share of a column on one value. Counts without such a pile are as good as measured."""
POWERS, SCALING_ROWS, SHARES = (1.0, 0.5, 0.0), 2000, (np.arange(15)[:, None] + 0.5) / 15
LEAD = 0.1
"""The share by which a power must predict better than the input's units, which an analysis will use."""


class LatentScale(ABC):
    """A column's cells on a latent scale that is about standard. A gap is NaN."""

    bounds: tuple[Array, Array]
    scores: Array
    """A value between the bounds."""
    power = 1.0

    @abstractmethod
    def values(self, latent: Array) -> Array: ...


class Ranked(LatentScale):
    """A discrete cell is a stretch of the latent scale, as wide as its value is common."""

    def __init__(self, cells: Array) -> None:
        gaps = np.where(np.isnan(cells), np.nan, 0)
        self._levels, counts = np.unique(cells[gaps == 0], return_counts=True)
        shares, places = (
            np.append(0, counts.cumsum()) / counts.sum(),
            np.searchsorted(self._levels[:-1], cells),
        )
        low, high, self._cuts = shares[places] + gaps, shares[places + 1] + gaps, ndtri(shares[1:-1])
        self.bounds, self.scores = (ndtri(low), ndtri(high)), ndtri((low + high) / 2)

    def values(self, latent: Array) -> Array:
        return np.asarray(self._levels[np.searchsorted(self._cuts, latent)])


class Measured(LatentScale):
    """A power of the values. A cell on a floor or a ceiling, or below a limit, is only bounded."""

    def __init__(self, cells: Array, limits: Array, cuts: Array, reach: Array, power: float) -> None:
        self._cuts, self._reach, self.power = cuts, reach, power
        below, cells = ~np.isnan(limits), np.where(np.isnan(limits), cells, limits)
        self._unit = np.nanmax(np.abs(cells)) or 1.0
        # A logarithm has no place for the zeros, which lie somewhere below the least amount.
        least = np.min(cells, where=cells > 0, initial=np.inf) / 2 if power == 0 else -np.inf
        self._zero = least if np.nanmin(cells) < least else -np.inf
        on_floor, cells = cells <= max(cuts[0], self._zero), np.maximum(cells, self._zero)
        latent, lowest = self._forward(cells), self._forward(np.array([max(reach[0], cuts[0])]))
        self._centre, self._spread = np.nanmean(latent), np.nanstd(latent) or 1.0
        self.scores, lowest = ((x - self._centre) / self._spread for x in (latent, lowest))
        low = np.where(below, np.where(lowest < self.scores, lowest, -np.inf), self.scores)
        self.bounds = np.where(on_floor, -np.inf, low), np.where(cells >= cuts[1], np.inf, self.scores)

    def _forward(self, cells: Array) -> Array:
        return cells / self._unit if self.power == 1 else warp(cells / self._unit, self.power)

    def values(self, latent: Array) -> Array:
        found = latent * self._spread + self._centre
        found = self._unit * (found if self.power == 1 else unwarp(found, np.array(self.power)))
        return np.where(found < self._zero, 0, found.clip(*self._reach)).clip(*self._cuts)


def scales_of(
    prepared: Prepared, known: Array, rows: Array, columns: Array, design: Array, ties: RowTies
) -> list[LatentScale]:
    """A measured column takes the scale on which the others give it best: its own, or a power.

    A scale that makes it normal by itself may bend a line that holds in the input's units.
    """
    choices: list[list[LatentScale]] = []
    lines, limited, limits = prepared.non_detects
    for column in columns:
        at, cells, bounds = prepared.column_index[column], known[rows, column], np.full(len(known), np.nan)
        bounds[lines[limited == column]] = limits[limited == column]
        bounds[~np.isnan(known[:, column])] = np.nan
        if at < 0:
            unbounded = np.array([-np.inf, np.inf])
            choices.append([Measured(cells, bounds[rows], unbounded, unbounded, 1.0)])
        elif prepared.types.is_measured[at] or not _has_piles(cells) and not prepared.types.is_scale[at]:
            curved = prepared.is_curved[at] and np.nanmin(cells) >= 0
            ends = prepared.types.censored[at], prepared.reach[at]
            # Non-detects are drawn from the lower tail, and shares have only ratios.
            kept = column in limited or prepared.total is not None or prepared.log_shift is not None
            powers = (1.0,) if not curved else (prepared.types.power[at] % 1,) if kept else POWERS
            choices.append([Measured(cells, bounds[rows], *ends, power) for power in powers])
        else:
            choices.append([Ranked(cells)])
    return _best(choices, design, ties)


def _has_piles(cells: Array) -> bool:
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    return bool(counts.max() >= PILE * counts.sum())


def _best(choices: list[list[LatentScale]], design: Array, ties: RowTies) -> list[LatentScale]:
    """For each column given the others at both ends of their scales, in rows like those with gaps."""
    some, found, terms = evenly(len(design), SCALING_ROWS), [], design
    scores = [np.column_stack([own.scores for own in options]) for options in choices]
    ends = [own[some][:, :: max(own.shape[1] - 1, 1)] for own in scores]
    tied = ties.follows if ties.units is None else np.diff(ties.units, prepend=-1) == 0
    if ties.components is not None:
        terms = np.hstack([design, ties.components.places[ties.components.first]])
    for at, options in enumerate(choices):
        used = np.all([np.equal(*own.bounds)[some] for own in options], axis=0)
        if len(options) == 1 or not used.any():
            found.append(options[0])
            continue
        before = [np.where(tied[some, None], scores[at][some - 1], np.nan)] * bool(tied.any())
        others = np.hstack([terms[some], *ends[:at], *ends[at + 1 :], *before])
        # The gaps of other columns would hide how tight a line is.
        for whole in (~np.isnan(x).any(axis=1) for x in (*before, others)):
            used = used & whole if (used & whole).sum() > 3 * others.shape[1] + 20 else used
        others, weights = np.nan_to_num(others[used]), likeness(design[some], ~used)
        weights = np.ones(len(others)) if weights is None else weights[used] / weights[used].mean()
        losses = [_loss(own, own.scores[some[used]], others, weights) for own in options]
        found.append(options[np.argmin([(1 - LEAD) * losses[0], *losses[1:]])])
    return found


def _loss(scale: LatentScale, scores: Array, others: Array, weights: Array) -> float:
    """The ranked probability score of a regression on this scale, in the input's units.

    The likelihood would prefer a scale that evens out the noise, even where it bends the line.
    """
    ridge = max(others.shape[1] ** 2 / len(scores) - 1, 1e-6) * np.eye(others.shape[1])
    means = others @ np.linalg.solve(others.T * weights @ others + ridge, others.T * weights @ scores)
    spread = np.sqrt(np.mean(weights * (scores - means) ** 2))
    quantiles = scale.values(means + spread * ndtri(SHARES))
    misses = scale.values(scores) - quantiles
    # Draws that pile up at the lowest value would ruin an analysis of logarithms.
    piled = np.mean(weights * (quantiles == scale.values(np.array(-np.inf))))
    return float(np.mean(weights * misses * (SHARES - (misses < 0))) * (1 + piled))


def as_regressors(prepared: Prepared, values: Array, columns: Array, logs: bool) -> Array:
    """Columns without gaps; with ``logs`` also those of the skewed ones. An outlier is kept within reach."""
    own, types = prepared.column_index[columns], prepared.types
    values, modelled = values[:, columns], own >= 0
    values[:, modelled] = values[:, modelled].clip(*prepared.reach[own[modelled]].T)
    skewed = modelled & (prepared.is_curved & types.is_measured)[own] & (values.min(axis=0) >= 0)
    curved = values[:, skewed & logs]
    least = np.min(curved, axis=0, where=curved > 0, initial=np.inf)
    # The rows in a pile, such as those that spent nothing, seldom lie on the line of the others.
    lowest = (values == values.min(axis=0))[:, modelled & ~types.is_scale[own]]
    piles = lowest[:, lowest.mean(axis=0) >= PILE]
    return standard(np.hstack([values, np.log(np.maximum(curved, least / 2)), piles]))


def standard(columns: Array) -> Array:
    """Without those that are constant."""
    columns = columns / np.fmax.reduce(np.abs(columns), initial=1e-300)
    spreads = np.nanstd(columns, axis=0)
    return np.nan_to_num((columns - np.nanmean(columns, axis=0)) / spreads)[:, spreads > 1e-12]
