"""Each column's likelihood, fitted with no structure. Every candidate starts from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Matrix, dense, evenly
from ngsi.matrix.algebra.lazy import DENSE, row_blocks
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.continuous import Censored, Continuous, DetectionLimits
from ngsi.matrix.observe.counts import NegativeBinomial
from ngsi.matrix.observe.likelihood import Likelihood
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.probit import Probit
from ngsi.matrix.observe.sites import FREE_EXPOSURE, without_structure
from ngsi.matrix.prepare.detection import FEWEST_COUNTS
from ngsi.matrix.prepare.types import DISCRETE, ColumnTypes

ROUNDS = 12
MOST_CELLS = 1_000_000


def marginal_fit(
    values: Matrix, types: ColumnTypes, cuts: Array, limits: Array, steps: Array, design: Array, shares: bool
) -> Observation:
    """Levels, floors and ceilings (``cuts``) and detection ``limits`` are in the units of ``values``."""
    count, width = values.shape
    counts = types.are("count")
    exposed = (counts * (counts.sum() >= max(FEWEST_COUNTS, 0.8 * width)) | shares) * 1.0
    offsets, exposure = _levels(values, counts, exposed)
    ones, rounding = np.ones(width), steps**2 / 12
    rows = evenly(count, max(MOST_CELLS // width, 400))
    sample = dense(values[rows])
    probit = types.are("binary", "ordinal", "category")
    two = types.levels[:, 1] == types.levels[:, -1]
    limited = np.isfinite(limits[:, 0])
    measured = ~types.are(*DISCRETE) & ~limited
    groups: list[tuple[Array, Callable[[Array], Likelihood]]] = [
        (probit & two, lambda own: Probit.of(sample[:, own], types.levels[own, :2])),
        (probit & ~two, lambda own: Probit.of(sample[:, own], types.levels[own])),
        (counts, lambda own: NegativeBinomial(0.5 * ones[own])),
        (
            limited,
            lambda own: DetectionLimits(ones[own], rounding[own], cuts[own, 0], cuts[own, 1], limits[own]),
        ),
        (measured & types.is_cut, lambda own: Censored(ones[own], rounding[own], *cuts[own].T)),
        (measured & ~types.is_cut, lambda own: Continuous(ones[own], rounding[own])),
    ]
    start = Observation(
        tuple((np.flatnonzero(own), make(own)) for own, make in groups if own.any()),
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


def first_exposure(values: Matrix, observation: Observation) -> Array:
    """A first guess for new rows."""
    counts = np.zeros(values.shape[1], bool)
    for columns, kind in observation.groups:
        counts[columns] = isinstance(kind, NegativeBinomial)
    return np.column_stack(
        [_exposure(values, counts, observation.exposed, observation.offsets), np.full(values.shape[0], 0.01)]
    )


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
