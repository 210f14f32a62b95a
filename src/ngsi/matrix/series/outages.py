"""Rows with nothing in them, from their neighbours in time."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.autoregression import bridged, fit_each
from ngsi.matrix.series.periods import Periods
from ngsi.matrix.series.season import fit_effects, season_drift

CHAIN_ROWS = 5000


class Occasions(NamedTuple):
    positions: Array
    design: Array
    """The covariates at each, which may be none."""


def across_outages(
    values: Array, signal: Array, known: Occasions, missed: Occasions, periods: Periods
) -> tuple[Array, Array]:
    """Means and standard deviations on the missed occasions.

    The structure's ``signal`` has drawn on every column, so its ends are the best guide to the way between
    them. A chain for each column gives that way's shape, and how far the truth may stray from it.
    """
    positions, wanted = known.positions, missed.positions
    season, effects = fit_effects(values, positions, periods.frequencies, known.design)
    fixed, shape = (season.at(own.positions) + own.design @ effects for own in (known, missed))
    if len(periods.lengths):
        drift = season_drift(values - fixed, positions, np.append(positions, wanted), periods.lengths[0])
        fixed, shape = fixed + drift[: len(positions)], shape + drift[len(positions) :]
    values, signal = values - fixed, bridged(signal - fixed, positions)
    centre, weights = signal.mean(axis=0), ~np.isnan(values) * 1.0
    filled, ones = bridged(values, positions) - centre, np.ones((len(values), 1))
    recent = slice(-CHAIN_ROWS, None)
    chains = fit_each(filled[recent], weights[recent], positions[recent])[0]
    errors = chains.contrasts(filled, weights, positions)[0]
    scale = (errors**2).sum(axis=0) / np.maximum(weights.sum(axis=0) - 1, 1)
    own, variance = chains.interpolate(filled, weights, positions, wanted, len(wanted))
    exact = replace(chains, noise=chains.noise / 4)
    shared = exact.interpolate(signal - centre, ones, positions, wanted, len(wanted))[0]
    return (own + shared) / 2 + centre + shape, np.sqrt((variance + chains.noise) * scale)
