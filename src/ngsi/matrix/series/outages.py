"""Rows with nothing in them, from their neighbours in time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.autoregression import fit_each
from ngsi.matrix.series.magnitudes import magnitudes
from ngsi.matrix.series.season import bridged, fit_season

CHAIN_ROWS = 5000


def across_outages(
    values: Array, signal: Array, positions: Array, wanted: Array, frequencies: Array
) -> tuple[Array, Array]:
    """Means and standard deviations at the wanted positions.

    The structure's ``signal`` has drawn on every column, so its ends are the best guide to the way between
    them. A chain for each column gives that way's shape, and how far the truth may stray from it.
    """
    sizes = magnitudes(values)
    values, signal = values / sizes, signal / sizes
    shape: Array | float = 0.0
    if len(frequencies):
        season = fit_season(values, positions, frequencies)
        values, signal = values - season.at(positions), signal - season.at(positions)
        shape = season.at(wanted)
    centre, weights = signal.mean(axis=0), ~np.isnan(values) * 1.0
    filled, ones = bridged(values, positions) - centre, np.ones((len(values), 1))
    recent = slice(-CHAIN_ROWS, None)
    chains = fit_each(filled[recent], weights[recent], positions[recent])[0]
    errors = chains.contrasts(filled, weights, positions)[0]
    scale = (errors**2).sum(axis=0) / np.maximum(weights.sum(axis=0) - 1, 1)
    own, variance = chains.interpolate(filled, weights, positions, wanted, len(wanted))
    exact = replace(chains, noise=chains.noise / 4)
    shared = exact.interpolate(signal - centre, ones, positions, wanted, len(wanted))[0]
    return ((own + shared) / 2 + centre + shape) * sizes, np.sqrt((variance + chains.noise) * scale) * sizes
