"""A fixed seasonal shape: ``sum over f of a[f] cos(2 pi f t) + b[f] sin(2 pi f t)``, for each column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.autoregression import bridged, fit_shared
from ngsi.matrix.algebra.lazy import Dense
from ngsi.matrix.algebra.positions import positions_of, ticks_at, units_at
from ngsi.saved import Saved

MOST_ROWS, FEWEST_CYCLES = 20_000, 6
CHAIN_ROWS, CHAIN_COLUMNS = 2000, 12


@dataclass(frozen=True)
class Season(Saved, saved_as="season"):
    frequencies: Array
    """In cycles a step."""
    coefficients: Array
    """(waves, columns)"""

    def at(self, positions: Array) -> Array:
        return waves(self.frequencies, positions) @ self.coefficients

    def of_columns(self, columns: Array) -> Season:
        return Season(self.frequencies, self.coefficients[:, columns])

    def of_period(self, period: float) -> Season:
        """The part that repeats after this many steps."""
        turns = self.frequencies * period
        own = np.tile(np.abs(turns - np.rint(turns)) < 1e-6, 2)
        return Season(self.frequencies, self.coefficients * own[:, None])


def waves(frequencies: Array, positions: Array) -> Array:
    angles = 2 * np.pi * np.outer(ticks_at(positions), frequencies)
    return np.hstack([np.cos(angles), np.sin(angles)])


def harmonics(period: float, most: int) -> Array:
    """The frequencies that repeat after a period, as far as whole steps can show them."""
    return np.arange(1, min(int(period / 2 + 1e-9), most) + 1) / period


def distinct(frequencies: Array) -> Array:
    return frequencies[np.unique(frequencies.round(9), return_index=True)[1]]


def fit_season(values: Dense, positions: Array, frequencies: Array) -> Season:
    return fit_effects(values, positions, frequencies, np.zeros((len(positions), 0)))[0]


def fit_effects(values: Dense, positions: Array, frequencies: Array, design: Array) -> tuple[Season, Array]:
    """The season and the covariates' effects, by generalised least squares under a chain.

    The chain keeps a drift from leaking into them. Covariates count only as they change within a unit.
    """
    values, positions, design = values[-MOST_ROWS:], positions[-MOST_ROWS:], design[-MOST_ROWS:]
    count, effects = 2 * len(frequencies), np.zeros((design.shape[1], values.shape[1]))
    varying, seen = varies_in_time(design, positions), ~np.isnan(values).all(axis=1)
    if not (count or varying.any()) or seen.sum() < 2:
        return Season(frequencies, np.zeros((count, values.shape[1]))), effects
    values, positions, design = values[seen], positions[seen], design[seen]
    basis = waves(frequencies, positions)
    if varying.any():
        # A covariate that rises with time must not be credited with the series' own trend.
        terms = np.column_stack([design[:, varying], ticks_at(positions) / (np.ptp(ticks_at(positions)) + 1)])
        basis = np.hstack([basis, terms - pd.DataFrame(terms).groupby(units_at(positions)).transform("mean")])
    coefficients, variances = _least_squares(values, positions, basis)
    effects[varying] = coefficients[count:-1]
    return Season(frequencies, _shrunk(coefficients[:count], variances[:count])), effects


def season_drift(rests: Array, positions: Array, wanted: Array, period: float) -> Array:
    """How far the season lay from its fixed shape at the wanted positions, by the cycles before and after.

    ``rests`` are the values less that shape. A wanted row has no say in its own answer.
    """
    cycles = np.ptp(ticks_at(positions)) / period
    if period % 1 or cycles < FEWEST_CYCLES or len(rests) < period * FEWEST_CYCLES or len(rests) > MOST_ROWS:
        return np.zeros((len(wanted), rests.shape[1]))
    grid = np.union1d(positions, wanted)
    values = np.full((len(grid), rests.shape[1]), np.nan)
    values[np.searchsorted(grid, positions)] = rests
    # A mean over one whole cycle holds the level, and nothing of the season.
    window = np.convolve(np.ones(int(period)), [1] if period % 2 else [0.5, 0.5]) / period
    swings, half = (
        values - convolve1d(bridged(values, grid), window, axis=0, mode="nearest"),
        len(window) // 2,
    )
    spans = np.append(grid[2 * half :] - grid[: -2 * half], np.full(2 * half, np.inf))
    swings[np.roll(spans, half) > 2 * half + 0.5] = np.nan
    weights, swings = ~np.isnan(swings) * 1.0, np.nan_to_num(swings)
    typical = np.abs(swings).sum(axis=0) / np.maximum(weights.sum(axis=0), 1) + 1e-12
    # Each point of the cycle is a series of its own, with a step for each cycle.
    turns, phases = np.divmod(np.rint(ticks_at(grid)), period)
    places = positions_of(turns, (units_at(grid) * period + phases).astype(int))
    order = np.argsort(places)
    known = (swings / typical).clip(-4, 4)[order], weights[order], places[order]
    some = evenly(rests.shape[1], CHAIN_COLUMNS)
    chain, advantage = fit_shared(
        known[0][:CHAIN_ROWS, some], known[1][:CHAIN_ROWS, some], known[2][:CHAIN_ROWS], False
    )
    drift = chain.bridge(*known)[0][np.argsort(order)] * typical * (advantage > policy.ORDER_EVIDENCE)
    return np.asarray(drift[np.searchsorted(grid, wanted)])


def varies_in_time(design: Array, positions: Array) -> Array:
    """Which covariates change within some unit. The rows are in order."""
    return np.asarray((np.diff(design, axis=0)[np.diff(units_at(positions)) == 0] != 0).any(axis=0))


def _least_squares(values: Array, positions: Array, basis: Array) -> tuple[Array, Array]:
    """The coefficients and their variances, (terms, columns)."""
    ones = np.ones((len(values), 1))
    shape, plain = np.zeros(values.shape), np.linalg.pinv(basis - basis.mean(axis=0), 1e-6)
    for _ in range(3 if np.isnan(values).any() else 1):
        filled = bridged(values - shape, positions) + shape
        shape = basis @ (plain @ filled)
    filled = filled - filled.mean(axis=0)
    rest = (filled - shape)[-CHAIN_ROWS:, evenly(values.shape[1], CHAIN_COLUMNS)]
    chain = fit_shared(rest, ones[-CHAIN_ROWS:], positions[-CHAIN_ROWS:], True)[0]
    design, targets = (chain.contrasts(part, ones, positions)[0] for part in (basis, filled))
    inverse = np.linalg.pinv(design.T @ design, 1e-9, hermitian=True)
    coefficients = inverse @ design.T @ targets
    noise = ((targets - design @ coefficients) ** 2).sum(axis=0) / max(len(values) - len(inverse), 1)
    return coefficients, np.outer(inverse.diagonal(), noise)


def _shrunk(coefficients: Array, variances: Array) -> Array:
    """Each wave loses the share of it that noise could account for."""
    if not len(coefficients):
        return coefficients
    power, by_chance = (own.reshape(2, len(own) // 2, -1).sum(axis=0) for own in (coefficients**2, variances))
    ratios = power / (by_chance + 1e-300)
    # One wave of one column says little of its own size, so the other columns and waves have a say.
    typical = np.sqrt(np.median(ratios, axis=1, keepdims=True) * np.median(ratios, axis=0))
    kept = np.maximum(1 - 1 / np.maximum((ratios + typical) / 2, 1e-9), 0)
    return np.asarray(coefficients * np.tile(kept, (2, 1)))
