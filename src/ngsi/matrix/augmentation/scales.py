"""The scale on which multiple imputation takes each column, and the way back to values that it can hold."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.augmentation.sampler import RowTies
from ngsi.matrix.columns.types import unwarp, warp
from ngsi.matrix.generative.warps import Warps, matching_knots, warp_price
from ngsi.matrix.prepare.prepared import Prepared

PILE = 0.1
"""Counts of which no value has this share are as good as measured."""
POWERS, SCALING_ROWS = (1.0, 0.5, 0.0), 2000


class LatentScale(ABC):
    """A column's cells on a latent scale that is about standard. A gap is NaN."""

    bounds: tuple[Array, Array]
    scores: Array
    """A value between the bounds."""
    log_slopes: Array
    """Of the map to the scores. NaN for a cell that is only bounded."""
    price = 0.0
    """In nats, of what was fitted to give it its shape."""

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
        self.bounds, self.scores, self.log_slopes = (
            (ndtri(low), ndtri(high)),
            ndtri((low + high) / 2),
            np.nan * gaps,
        )

    def values(self, latent: Array) -> Array:
        return np.asarray(self._levels[np.searchsorted(self._cuts, latent)])


class Measured(LatentScale):
    """A power of the values. A cell on a floor or a ceiling, or below a limit, is only bounded."""

    def __init__(
        self, cells: Array, limits: Array, cuts: Array, reach: Array, power: float, warped: bool = False
    ) -> None:
        self._cuts, self._reach, self._power, self._warps = cuts, reach, power, Warps()
        below, cells = ~np.isnan(limits), np.where(np.isnan(limits), cells, limits)
        self._unit = np.nanmax(np.abs(cells)) or 1.0
        # A logarithm has no place for the zeros, which lie somewhere below the least amount.
        least = np.min(cells, where=cells > 0, initial=np.inf) / 2 if power == 0 else -np.inf
        self._zero = least if np.nanmin(cells) < least else -np.inf
        on_floor, cells = cells <= max(cuts[0], self._zero), np.maximum(cells, self._zero)
        if warped and (knots := _normalising_knots(self._forward(cells)[0])) is not None:
            self._warps, self.price = Warps({0: knots}), warp_price(knots)
        (latent, slopes), lowest = self._forward(cells), self._forward(np.array([max(reach[0], cuts[0])]))[0]
        self._centre, self._spread = np.nanmean(latent), np.nanstd(latent) or 1.0
        self.scores, lowest = ((x - self._centre) / self._spread for x in (latent, lowest))
        low = np.where(below, np.where(lowest < self.scores, lowest, -np.inf), self.scores)
        self.bounds = np.where(on_floor, -np.inf, low), np.where(cells >= cuts[1], np.inf, self.scores)
        self.log_slopes = np.where(np.equal(*self.bounds), slopes - np.log(self._spread), np.nan)

    def _forward(self, cells: Array) -> tuple[Array, Array]:
        cells, slopes, power = cells / self._unit, np.zeros(len(cells)), self._power
        if power != 1:
            cells, slopes = warp(cells, power), (power - 1) * np.log(cells) + np.log(power or 1)
        latent, further = self._warps.forward(cells[:, None])
        return latent[:, 0], slopes + further[:, 0]

    def values(self, latent: Array) -> Array:
        found = self._warps.backward(latent * self._spread + self._centre, 0)
        found = self._unit * (found if self._power == 1 else unwarp(found, np.array(self._power)))
        return np.where(found < self._zero, 0, found.clip(*self._reach)).clip(*self._cuts)


def _normalising_knots(cells: Array) -> Array | None:
    """Rounded values are spread over their steps, or each step would become a knot."""
    levels, places, counts = np.unique(cells[~np.isnan(cells)], return_inverse=True, return_counts=True)
    shares = (np.arange(len(places)) + 0.5) / len(places)
    spread = np.interp(shares, (counts.cumsum() - counts / 2) / len(places), levels)
    return matching_knots(spread, ndtri(shares), -np.inf, np.inf)


def scales_of(
    prepared: Prepared, known: Array, rows: Array, columns: Array, design: Array, ties: RowTies
) -> list[LatentScale]:
    """A measured column takes the scale on which the others give it best: its own, a power, or a warp.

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
            if not kept and not prepared.types.is_cut[at]:
                choices[-1].append(Measured(cells, bounds[rows], *ends, powers[-1], warped=True))
        else:
            choices.append([Ranked(cells)])
    return _best(choices, design, ties)


def _has_piles(cells: Array) -> bool:
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    return bool(counts.max() >= PILE * counts.sum())


def _best(choices: list[list[LatentScale]], design: Array, ties: RowTies) -> list[LatentScale]:
    """Box and Cox's choice, for each column given the others at both ends of their scales."""
    some, found = evenly(len(design), SCALING_ROWS), []
    scores = [np.column_stack([own.scores for own in options]) for options in choices]
    ends = [own[some][:, :: max(own.shape[1] - 1, 1)] for own in scores]
    tied = ties.follows if ties.units is None else np.diff(ties.units, prepend=-1) == 0
    if ties.clusters is not None:
        design = np.hstack([design, ties.clusters[:, None] == np.unique(ties.clusters)])
    for at, options in enumerate(choices):
        if len(options) == 1:
            found.append(options[0])
            continue
        used = ~np.isnan([own.log_slopes[some] for own in options]).any(axis=0)
        before = [np.where(tied[some, None], scores[at][some - 1], np.nan)] * bool(tied.any())
        others = np.hstack([design[some], *ends[:at], *ends[at + 1 :], *before])
        # The gaps of other columns would hide how tight a line is.
        for whole in (~np.isnan(x).any(axis=1) for x in (*before, others)):
            used = used & whole if (used & whole).sum() > 3 * others.shape[1] + 20 else used
        others, own = np.nan_to_num(others[used]), scores[at][some[used]]
        ridge = max(others.shape[1] ** 2 / max(len(own), 1) - 1, 1e-6) * np.eye(others.shape[1])
        errors = own - others @ np.linalg.solve(others.T @ others + ridge, others.T @ own)
        slopes = np.array([option.log_slopes[some][used].sum() - option.price for option in options])
        fits = slopes - len(own) / 2 * np.log((errors**2).sum(axis=0) + 1e-12)
        found.append(options[fits.argmax()])
    return found


def as_regressors(prepared: Prepared, values: Array, columns: Array) -> Array:
    """Columns without gaps, and the skewed ones also as logarithms. A cell outlier is kept within reach."""
    own = prepared.column_index[columns]
    values, modelled = values[:, columns], own >= 0
    values[:, modelled] = values[:, modelled].clip(*prepared.reach[own[modelled]].T)
    curved = values[:, modelled & prepared.is_curved[own] & (values.min(axis=0) >= 0)]
    least = np.min(curved, axis=0, where=curved > 0, initial=np.inf)
    return standard(np.hstack([values, np.log(np.maximum(curved, least / 2))]))


def standard(columns: Array) -> Array:
    """Without those that are constant."""
    columns = columns / np.fmax.reduce(np.abs(columns), initial=1e-300)
    spreads = np.nanstd(columns, axis=0)
    return np.nan_to_num((columns - np.nanmean(columns, axis=0)) / spreads)[:, spreads > 1e-12]
