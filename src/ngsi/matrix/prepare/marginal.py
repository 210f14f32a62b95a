"""Each column's likelihood, fitted with no structure. Every candidate starts from it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtr

from ngsi.matrix.algebra.arrays import Array, Matrix, dense, evenly
from ngsi.matrix.algebra.lazy import DENSE, row_blocks
from ngsi.matrix.columns.base import Margins
from ngsi.matrix.columns.count import MOST_COLUMNS
from ngsi.matrix.columns.types import ColumnTypes
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.likelihood import Likelihood
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sites import FREE_EXPOSURE, without_structure

ROUNDS = 12
MOST_CELLS = 1_000_000
FEWEST_FOR_DEPTH = 15
"""What raises so many counts alike is the effort of sampling. Among fewer, it is their common factor."""
PAIRED_ROWS, PAIRED_COLUMNS = 300, 30
UNDERDISPERSED, BY_CHANCE, MOST_UNSAMPLED = 0.5, 1e-6, 1 / 3
"""A share of the binomial variance, the level of its test, and the share of columns that may fail it."""


def marginal_fit(
    values: Matrix, types: ColumnTypes, cuts: Array, limits: Array, steps: Array, design: Array, shares: bool
) -> Observation:
    """Levels, floors and ceilings (``cuts``) and detection ``limits`` are in the units of ``values``."""
    count, width = values.shape
    counts = types.has_log_link
    rows = evenly(count, max(MOST_CELLS // width, 400))
    sample = dense(values[rows])
    has_depth = counts.sum() >= max(FEWEST_FOR_DEPTH, MOST_COLUMNS * width) and _are_sampled(sample, counts)
    exposed = (counts * has_depth | shares) * 1.0
    offsets, exposure = _levels(values, counts, exposed)
    start = Observation(
        tuple(_likelihoods(types, Margins(sample.T, types.levels, cuts, limits, steps**2 / 12))),
        offsets,
        np.zeros((design.shape[1], width)),
        exposed,
        design,
        np.column_stack([exposure, np.full(count, 0.01)]),
        FREE_EXPOSURE if shares else max(float(exposure.var()), 0.01),
    )
    sites = without_structure(Cells.of(sample), start.take(rows, np.arange(width)), "both", ROUNDS)
    fitted = replace(sites.observation, offsets=sites.point[0].copy())
    return fitted if len(rows) == count else fitted.for_rows(start)


def _are_sampled(sample: Array, counts: Array) -> bool:
    """Whether the counts can be draws from one total, as rounded rates and nested tallies cannot.

    Given their sum, two such counts vary at least as a binomial does, whatever the depth and the structure.
    """
    columns = np.flatnonzero(counts)[evenly(int(counts.sum()), PAIRED_COLUMNS)]
    cells = sample[np.ix_(evenly(len(sample), PAIRED_ROWS), columns)]
    first, second = np.triu_indices(len(columns), 1)
    sums = np.nan_to_num(cells[:, first] + cells[:, second])
    own = np.where(sums > 0, cells[:, first], 0)
    chances = own.sum(axis=0) / sums.sum(axis=0).clip(1)
    variances = sums * chances * (1 - chances)
    telling = variances >= 1
    misfit = ((own - sums * chances) ** 2 / variances.clip(1)).sum(axis=0, where=telling)
    degrees = telling.sum(axis=0) - 1
    tight = (misfit < UNDERDISPERSED * degrees) & (chdtr(degrees.clip(1), misfit) < BY_CHANCE)
    return len(np.union1d(first[tight], second[tight])) <= MOST_UNSAMPLED * len(columns)


def _likelihoods(types: ColumnTypes, margins: Margins) -> Iterator[tuple[Array, Likelihood]]:
    """One for each variant of each family. Seeded draws follow their order: levels first, Gaussians last."""
    families = {kind.family: kind for kind in types.legend}
    for kind in sorted(families.values(), key=lambda kind: (kind.is_measured, not kind.most_levels)):
        columns = np.flatnonzero(np.array([own.family for own in types.legend])[types.kinds] == kind.family)
        variants = kind.variants(margins.take(columns))
        for variant in np.unique(variants):
            own = columns[variants == variant]
            yield own, kind.likelihood(margins.take(own))


def _levels(values: Matrix, counts: Array, exposed: Array) -> tuple[Array, Array]:
    if not counts.any():
        return np.zeros(values.shape[1]), np.zeros(values.shape[0])
    totals, seen = _column_sums(values)
    offsets = np.where(counts, np.log((np.abs(totals) + 0.1) / np.maximum(seen, 1)), 0)
    exposure = _exposure(values, counts, exposed, offsets)
    return offsets + exposure.mean() * exposed, exposure - exposure.mean()


def _exposure(values: Matrix, counts: Array, exposed: Array, offsets: Array) -> Array:
    if not (own := counts * exposed).any():
        return np.zeros(values.shape[0])
    totals, expected = _row_sums(values, own, own * np.exp(offsets))
    return np.log((totals + 1) / (expected + 1))


def _column_sums(values: Matrix) -> tuple[Array, Array]:
    """Of the cells, and the number of those that were observed."""
    if not isinstance(values, DENSE):
        return np.asarray(values.T @ np.ones(values.shape[0])), np.full(values.shape[1], values.shape[0])
    blocks = (values[block] for block in row_blocks(values))
    sums = sum(np.array([np.nansum(cells, axis=0), (~np.isnan(cells)).sum(axis=0)]) for cells in blocks)
    totals, seen = np.asarray(sums)
    return totals, seen


def _row_sums(values: Matrix, of_values: Array, of_seen: Array) -> tuple[Array, Array]:
    """Weighted sums of the cells, and of the weights of those that were observed."""
    if not isinstance(values, DENSE):
        return values @ of_values, np.full(values.shape[0], of_seen.sum())
    blocks = (values[block] for block in row_blocks(values))
    parts = [(np.nan_to_num(cells) @ of_values, ~np.isnan(cells) @ of_seen) for cells in blocks]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
