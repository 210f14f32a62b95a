"""The correlations of a result's columns, where they hold all that its factors are fitted to."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import NUMERICAL_FAILURES, Array, dense
from ngsi.matrix.explain.correlations import Correlations
from ngsi.matrix.explain.ordered import Ordered
from ngsi.matrix.explain.pearson import Pearson
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.record.memory import remembered
from ngsi.record.record import Record
from ngsi.record.window import some_rows

MOST_COLUMNS, MOST_CELLS, FEWEST_TOGETHER = 150, 2_000_000, 10
FLOOR_EFFECT = 0.15
"""The share of cells on a floor or a ceiling from which a measurement is usually said to suffer from it."""
SINGULAR = 1e-7


@remembered
def correlations(record: Record) -> Correlations | str:
    """Or else why there are none."""
    prepared = record.prepared
    if obstacle := _obstacle(prepared):
        return obstacle
    count, width = prepared.values.shape
    cells = cells_of(prepared, some_rows(count, MOST_CELLS // width))
    seen, (floor, ceiling) = ~np.isnan(cells), prepared.cuts.T
    gappy = seen[~seen.all(axis=1)].astype(np.float32)
    if (gappy.T @ gappy).min() + len(seen) - len(gappy) < FEWEST_TOGETHER:
        return f"some pairs of columns are observed together in under {FEWEST_TOGETHER} rows"
    if not (np.nanmax(cells, axis=0) > np.nanmin(cells, axis=0)).all():
        return "some columns hardly ever vary"
    piled = ((cells <= floor) | (cells >= ceiling)).sum(axis=0) > FLOOR_EFFECT * seen.sum(axis=0)
    if not (measured := prepared.types.is_measured & ~piled).all():
        return Ordered(cells, measured)
    try:
        if np.linalg.eigvalsh((found := Pearson(cells)).matrix)[0] > SINGULAR:
            return found
    except NUMERICAL_FAILURES:
        pass
    return "some columns follow exactly from the others" + " where all are observed" * (not seen.all())


def cells_of(prepared: Prepared, rows: Array) -> Array:
    """Without their seasons and covariates, but on each row's own scale."""
    cells = dense(prepared.values[rows])
    if prepared.row_divisors is not None:
        cells = cells * prepared.row_divisors[rows, None]
    if prepared.observation is not None and len(prepared.observation.effects):
        cells = cells - prepared.observation.design[rows] @ prepared.observation.effects
    return cells


def _obstacle(prepared: Prepared) -> str:
    (count, width), margins, types = prepared.values.shape, prepared.observation, prepared.types
    if width > MOST_COLUMNS:
        return f"the table has {width:,} columns, and the limit is {MOST_COLUMNS}"
    if count <= width:
        return "the table has no more rows than columns"
    if prepared.choices or not (types.is_measured | types.is_discrete).all():
        return "some columns, such as categories, have values without an order"
    if len(prepared.non_detects.columns):
        return "some cells are only known to lie below a limit"
    if margins is not None and margins.exposed.any():
        return "each row has a depth or a total, which is fitted with the factors"
    if margins is not None and len(margins.effects) and (types.is_discrete | types.is_cut).any():
        return "covariates or seasons act on columns that are discrete or cut off"
    return ""
