"""Small dense blocks of the data, beside the fit and beside data simulated from it.

Nothing here makes a large or sparse matrix dense. Values are the input's, but for a shift and a factor.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Structure
from ngsi.matrix.rules.registry import has_factors, rule_at
from ngsi.record.memory import remembered
from ngsi.record.record import Record
from ngsi.record.window import Window, with_whole_categories

SAMPLE_CELLS, SAMPLE_SHORT_SIDE, SAMPLE_LONG_SIDE = 300_000, 500, 5_000


@dataclass
class Block:
    """Some rows and columns of the matrix. Data and signal are both less each column's mean."""

    rows: Array
    columns: Array
    data: Array
    signal: Array
    """Each cell's expected value."""
    simulated: Array
    """The signal with fresh noise, and the data's gaps."""
    residuals: Array
    """Standard normal under the fit, whatever the column's type."""
    simulated_residuals: Array
    baseline: Array
    """What covariates and the rows' own levels give without any structure."""
    latent: Array
    """The structure alone, on the scale on which it adds up."""
    pseudo_observations: Array
    """The data on that scale."""


@remembered
def sample_of(record: Record) -> Block:
    """The whole matrix if it is small."""
    rows, columns = record.prepared.values.shape
    short = min(rows, columns, SAMPLE_SHORT_SIDE)
    long = min(SAMPLE_LONG_SIDE, SAMPLE_CELLS // short)
    most = (long, short) if rows >= columns else (short, long)
    return block_of(record, _neighbour_pairs(rows, most[0]), _neighbour_pairs(columns, most[1]))


def block_of(record: Record, rows: Array, columns: Array) -> Block:
    prepared, summary, shared = record.prepared, record.summary, has_one_unit(record)
    window = Window(prepared, summary, rows, with_whole_categories(prepared, columns))
    # A stream of its own: plain seed 0 would replay the draws of a matrix simulated with that seed.
    rng = np.random.default_rng([0, len(rows), len(columns), 1])
    drawn, seen = window.redrawn(rng), ~np.isnan(window.values)
    if _has_heavy_noise(summary.structure) and summary.observation is None:
        noise_std = np.sqrt(np.maximum(mean_square(window.values - window.signal, axis=0), 1e-30))
        window.noise_std, spread = noise_std, _log_scale_std((window.values - window.signal) / noise_std)
        scales = np.exp(spread * rng.standard_normal(drawn.shape) - spread**2)
        drawn = window.signal + noise_std * scales * rng.standard_normal(drawn.shape)
    data, simulated = (
        window.as_dummies(window.linear(window.completed())),
        window.as_row(window.linear(drawn)),
    )
    mean, baseline = _column_means(data), window.expected_without_structure()
    pseudo = window.pseudo_observations()
    pseudo = pseudo - _column_means(pseudo)
    unit, latent_unit = _unit(data - mean, shared), _unit(pseudo, shared)
    parts = (
        (data - mean) / unit,
        (window.as_row(window.expected()) - mean) / unit,
        np.where(np.isnan(data), np.nan, (simulated - mean) / unit),
        window.residuals(window.values),
        np.where(seen, window.residuals(drawn), np.nan),
        np.zeros(data.shape) if baseline is None else (window.as_row(baseline) - mean) / unit,
        (window.signal - window.signal.mean(axis=0)) / latent_unit,
        pseudo / latent_unit,
    )
    return Block(rows, columns, *(part[:, np.searchsorted(window.columns, columns)] for part in parts))


def has_one_unit(record: Record) -> bool:
    prepared = record.prepared
    is_linear = record.summary.observation is None and not len(prepared.types.warped)
    return is_linear and bool(np.all(prepared.scale == prepared.scale[0]))


def _has_heavy_noise(structure: Structure) -> bool:
    rule = rule_at(structure)
    return rule is not None and rule.has_heavy_tails and not has_factors(structure)


def _unit(centred: Array, shared: bool) -> Array:
    spread = np.sqrt(mean_square(centred, axis=0))
    # A column that happens to be constant in the sample has no spread to divide by.
    return np.where(shared | (spread < 1e-12), 1.0, spread)


def spaced(length: int, most: int) -> Array:
    """At most ``most`` positions in order, one drawn from each stretch so that no period can alias."""
    if length <= most:
        return np.arange(length)
    edges = np.arange(most + 1) * length // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def mean_square(values: Array, axis: int | None = None) -> Array:
    """Over the cells that are not NaN; 0 where there is none."""
    return np.asarray(np.nansum(values**2, axis=axis) / np.maximum((~np.isnan(values)).sum(axis=axis), 1))


def _column_means(values: Array) -> Array:
    return np.asarray(np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1))


def _neighbour_pairs(length: int, most: int) -> Array:
    """A sample made of adjacent pairs, in which the correlation of neighbours can still be measured."""
    if length <= most:
        return np.arange(length)
    return (2 * spaced(length // 2, most // 2)[:, None] + np.arange(2)).ravel()


def _log_scale_std(residuals: Array) -> float:
    """The s of exp(s g) z with variance 1, for which E|x| = sqrt(2 / pi) exp(-s^2 / 2)."""
    mean_size = max(float(np.nansum(np.abs(residuals))) / max(int((~np.isnan(residuals)).sum()), 1), 1e-3)
    return float(np.sqrt(max(-2 * np.log(mean_size * np.sqrt(np.pi / 2)), 0.0)))
