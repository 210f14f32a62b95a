"""The choice of a divisor for each column.

Z-scoring distorts loadings: the columns of a rank-one matrix all become +1 or -1, which is two clusters.
A column's noise level carries its unit but not its loading, so that is what ``scale="auto"`` divides by,
unless enough columns show that they share a unit.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Sparse, evenly
from ngsi.matrix.algebra.lazy import Dense, ends, part, short_blocks
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.columns.types import ColumnTypes
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.prepare.screening import column_blocks, sample_rows
from ngsi.matrix.prepare.stored import sparse_ends, stored_runs
from ngsi.matrix.starts.spectrum import Spectrum, decompose

SCALES = ("auto", "columns", "global", "none")
LEAST_SHARE = 1e-3
"""The least noise level, as a share of a column's standard deviation."""
FEWEST_FOR_A_UNIT = 12
"""Fewer columns can look alike in any units, and a guess would let the units decide what is found."""
MOST_FACTORS, SCOUTED_COLUMNS = 60, 1000
BY_NOISE = "The columns appear to be in different units, so each was rescaled by its own noise level."
TOO_FEW = (
    "So few columns cannot show whether they share a unit, so each was rescaled by its own noise level. "
    'If they do, and wider ones should count for more, pass scale="global" (--scale global).'
)
NOTICEABLE = 1.5
"""Divisors within this ratio leave the columns with much the same weights as before."""
BY_SPREAD = "Each column was rescaled to a standard deviation of 1."


def choose_scale(matrix: Dense, median: Array, steps: Array, mode: str) -> tuple[Array, Array, list[str]]:
    """Each column's centre and divisor, and notes on the choice."""
    centre, spread = _moments(matrix, median)
    if mode == "columns":
        return centre, spread, [BY_SPREAD]
    if mode == "auto" and len(spread) > 1:
        is_narrow, on_a_grid = len(spread) < FEWEST_FOR_A_UNIT, one_short_grid(matrix, steps)
        if is_narrow or not (on_a_grid or _scouts_share_a_unit(matrix, centre, spread)):
            noise = _noise_of(matrix, centre, spread)
            differ = not on_a_grid and _units_differ(noise, spread)
            # Exact data has no noise level to go by.
            if differ or (is_narrow and not noise.is_absent):
                share = _shares(noise)
                divisors = spread * (share * _root_mean_square(1 / share))
                if differ:
                    return centre, divisors, [BY_NOISE if np.ptp(share) else BY_SPREAD]
                return centre, divisors, [TOO_FEW] * bool(divisors.max() / NOTICEABLE > divisors.min())
    return centre, *_common_scale(spread, mode)


def unit_scale(
    matrix: Dense, median: Array, types: ColumnTypes, units: Array, common: bool
) -> tuple[Array, Array]:
    """Beside other types, a measurement gets the spread of their latent values. Shares keep one unit."""
    centre, spread = _moments(matrix, median)
    # The levels of a scale stay as they are, unless their squares would overflow or lose their differences.
    extreme = types.is_scale & ((np.abs(centre) > 1e6) | (spread > 1e6) | (spread < 1e-4))
    measured = types.is_measured | extreme
    return np.where(measured, centre, 0), np.where(measured & (not common), spread, units)


def choose_sparse_scale(matrix: Sparse, whole: bool, mode: str) -> tuple[Array, list[str]]:
    """Divisors for a CSR matrix, where the size of a column's stored values is the only sign of its unit."""
    height, width = matrix.shape
    largest, sums = np.abs(sparse_ends(matrix)).max(axis=0), np.zeros((3, width))
    for values, columns in stored_runs(matrix):
        relative = values / largest[columns]
        sums += [np.bincount(columns, power, width) for power in (None, relative, relative**2)]
    count, total, squares = sums
    spread = largest * np.sqrt(np.maximum(squares / height - (total / height) ** 2, 1e-24))
    if mode == "columns":
        return spread, [BY_SPREAD]
    typical = largest * np.sqrt(squares / count)
    if mode == "auto" and not whole and np.abs(np.log(typical / np.median(typical))).max() > np.log(100):
        note = (
            "The columns appear to be in different units, so each was rescaled by its non-zero values' size."
        )
        return typical * _root_mean_square(spread / typical), [note]
    return _common_scale(spread, mode)


def _common_scale(spread: Array, mode: str) -> tuple[Array, list[str]]:
    common = _root_mean_square(spread)
    notes = []
    if mode != "auto" and spread.min() < 1e-4 * spread.max():
        notes.append(
            f'With scale="{mode}", some columns are drowned out by others over 10,000 times as large.'
        )
    if mode != "none":
        return np.full(len(spread), common), notes
    if 1e-3 < common < 1e3:
        return np.ones(len(spread)), notes
    return np.full(len(spread), common), [
        *notes,
        f"All values were divided by {common:.3g} to keep the fit accurate.",
    ]


def _root_mean_square(values: Array) -> float:
    return float(values.max() * np.sqrt(np.mean((values / values.max()) ** 2)))


def _moments(matrix: Dense, median: Array) -> tuple[Array, Array]:
    """Column means and standard deviations, whatever the units and offsets."""
    low, high = ends(matrix)
    reach = np.maximum(high - median, median - low)
    reach = np.where(reach > 0, reach, 1.0)
    count, total, squares = np.zeros((3, matrix.shape[1]))
    for block in short_blocks(matrix):
        relative = matrix[block] - median
        relative /= reach
        count += len(relative)
        if (gaps := np.isnan(relative)).any():
            relative[gaps] = 0
            count -= gaps.sum(axis=0)
        total += relative.sum(axis=0)
        squares += np.einsum("ij,ij->j", relative, relative)
    mean = total / count
    variance = squares / count - mean**2
    return median + reach * mean, reach * np.sqrt(np.where(variance > 0, variance, 1.0))


def one_short_grid(matrix: Dense, steps: Array) -> bool:
    """Whether all columns share one short scale of levels, as votes, ratings, pixels and small counts do."""
    known = steps[steps > 0]
    if len(known) < 0.8 * len(steps) or np.mean(np.isclose(known / known.min(), 1)) < 0.8:
        return False
    low, high = ends(matrix)
    levels = (high - low) / known.min()
    return bool(levels.max() <= min(256, 3 * np.median(levels)))


class _Noise(NamedTuple):
    """What a factor analysis says of each column's noise."""

    share: Array
    """The noise level, as a share of the column's standard deviation."""
    error: Array
    """The standard error of the share's logarithm."""
    freedom: Array
    rank: Array

    @property
    def is_absent(self) -> bool:
        return bool(np.median(self.share) < 3 * LEAST_SHARE)

    @property
    def sampling_variance(self) -> float:
        return float(1 / np.mean(self.error**-2))


def _scouts_share_a_unit(matrix: Dense, centre: Array, spread: Array) -> bool:
    """Of very many columns, some taken evenly from the smallest to the largest are enough to show it."""
    if len(spread) <= 2 * SCOUTED_COLUMNS:
        return False
    some = np.sort(np.argsort(spread)[evenly(len(spread), SCOUTED_COLUMNS)])
    return not _units_differ(_noise_of(part(matrix, columns=some), centre[some], spread[some]), spread[some])


def _noise_of(matrix: Dense, centre: Array, spread: Array) -> _Noise:
    blocks = [
        _noise_levels((sample_rows(matrix, block) - centre[block]) / spread[block])
        for block in column_blocks(len(spread))
    ]
    return _Noise(*map(np.concatenate, zip(*blocks, strict=True)))


def _units_differ(noise: _Noise, spread: Array) -> bool:
    share, error, freedom, rank = noise
    log_spread, log_share = np.log(spread), np.log(share)
    if noise.is_absent:
        # Without noise, the only sign of units is that the columns differ more than random loadings would.
        offset = log_spread - np.median(log_spread)
        alike = np.median(np.abs(offset)) < 0.3 + 0.7 / np.median(rank).clip(1)
        return not (alike and offset.min() > -9 and offset.max() < 3)

    offset = log_spread + log_share - np.median(log_spread + log_share)
    by_chance = noise.sampling_variance * (1 + 4 * np.sqrt(2 / len(spread)))
    excess = np.average(offset**2, weights=error**-2) - by_chance
    allowance = 0.12 + 2.5 / freedom
    stray = np.abs(offset) > 3 * allowance + 4 * error
    if excess < np.median(allowance) ** 2 and not stray.any():
        return False
    # A change of unit moves a column's signal with its noise. If dividing by the noise would make the
    # signals less alike, the columns share a unit and are merely noisy to different degrees.
    log_signal = log_spread + np.log(np.maximum(1 - share**2, 0.1)) / 2
    far = np.abs(log_spread - np.median(log_spread)).max() > np.log(30)
    return bool(far or np.var(log_signal - offset) <= np.var(log_signal))


def _shares(noise: _Noise) -> Array:
    """Each column's divisor, as a share of its standard deviation."""
    if noise.is_absent:
        return np.ones(len(noise.share))
    # Dividing by a poor estimate would make heavy tails, so lean on the standard deviation as far as need be.
    middle = np.median(log_share := np.log(noise.share))
    real_variance = max(float(np.var(log_share)) - noise.sampling_variance, 1e-6)
    shrinkage = np.sqrt(real_variance / (real_variance + noise.error**2))
    return np.asarray(np.exp(middle + np.maximum(shrinkage * (log_share - middle), -2.3)))


def factor_fit(scores: Array) -> tuple[Spectrum, Array]:
    """A factor analysis of roughly standardised columns, and what it predicts of each cell, gaps included."""
    cells = Cells.of(scores)
    with one_thread():
        spectrum = decompose(replace(cells, floor=np.full(cells.shape[1], LEAST_SHARE**2)), most=MOST_FACTORS)
    left = spectrum.left[:, : spectrum.rank]
    return spectrum, left @ (left.T @ spectrum.filled) + cells.means


def _noise_levels(scores: Array) -> _Noise:
    spectrum, signal = factor_fit(scores)
    count = (~np.isnan(scores)).sum(axis=0)
    freedom = np.maximum(count - 1 - spectrum.rank, 1)
    residual = np.nan_to_num(scores - signal)
    size, square = (power.sum(axis=0) / count.clip(1) for power in (np.abs(residual), residual**2))
    unsteadiness = square / np.maximum(size**2, 1e-30) - 1
    # The mean absolute residual is nearly as precise as the mean square, and far steadier in heavy tails.
    share = np.sqrt(spectrum.noise * np.pi / 2 / np.maximum(1 + unsteadiness, 1)).clip(LEAST_SHARE)
    error = np.sqrt(np.maximum(unsteadiness, max(np.median(unsteadiness), 0.57)) / freedom)
    # A column that is nearly all one value, or all gaps, in this sample says nothing of its noise.
    unknown = (count < 3) | (np.fmax.reduce(scores) == np.fmin.reduce(scores))
    share[unknown], error[unknown] = np.median(share), 1.0
    return _Noise(share, error, freedom, np.full(len(count), spectrum.rank))
