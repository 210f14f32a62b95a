"""The main factors of a result, and their loadings."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd

from ngsi.errors import InputError, whole_number
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.explain.factors import eigenvalues, standardised
from ngsi.matrix.explain.rotation import ROTATIONS, rotated
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.outcome import Diagnostics
from ngsi.matrix.rules.registry import LOW_RANK
from ngsi.record import tables
from ngsi.record.memory import remembered
from ngsi.record.record import Record
from ngsi.record.window import Window, some_rows

COUNTED_CELLS, COUNTED_SHORT_SIDE = 400_000, 500
MOST_REFITTED_CELLS = 2_000_000


def measure_eigenvalues(record: Record) -> Diagnostics:
    rows, columns = record.prepared.values.shape
    kept = evenly(columns, max(COUNTED_SHORT_SIDE, COUNTED_CELLS // rows))
    lines = some_rows(rows, COUNTED_CELLS // len(kept))
    scores = Window(record.prepared, record.summary, lines, kept).normal_scores()
    return eigenvalues(scores, np.random.default_rng([0, *b"parallel"]))


@remembered
def main_factors(record: Record) -> int:
    """The verdict's, or where it has no count of them, what the Judge would say."""
    if record.verdict is not None and record.verdict.main_factors is not None:
        return record.verdict.main_factors
    if "eigenvalues" not in record.statistics:
        record.statistics |= measure_eigenvalues(record)
    return Judge().main_factors(record.sizes, record.statistics)


def loadings(record: Record, k: int | None, rotation: str | None) -> pd.DataFrame:
    if rotation is not None and (not isinstance(rotation, str) or rotation not in ROTATIONS):
        raise InputError(f"rotation must be 'oblimin', 'varimax' or None, not {rotation!r}.")
    prepared = record.prepared
    if k is None:
        k = main_factors(record)
        if not k:
            warnings.warn(
                "The evidence for factors is weak: none stands above what shuffled columns give. "
                "These are the loadings of the strongest.",
                UserWarning,
                stacklevel=3,
            )
    elif (k := whole_number("k", k)) > (most := min(prepared.values.shape[0] - 1, prepared.values.shape[1])):
        raise InputError(f"k={k} is more than the {most} factors that this table can have.")
    values = pattern(record, max(k, 1), rotation)[0]
    found = tables.labelled(values, prepared.shared_column_index, record.modelled.column_labels, "factor")
    for column, sources, weights, _ in prepared.derived.formulas():
        if len(sources) == 1:
            found.iloc[column] *= np.sign(weights[0])
    return found


@remembered
def pattern(record: Record, k: int, rotation: str | None) -> tuple[Array, Array]:
    """The loadings of the prepared columns, and the correlations of the factors."""
    return rotated(_unrotated(record, k), rotation)


def pattern_scores(record: Record, pattern: Array) -> Array:
    """Each prepared row's fitted signal, in terms of the factors that have these loadings."""
    summary = record.summary
    spread = np.sqrt((summary.columns.codes**2).sum(axis=1) + summary.noise_variance)[:, None]
    return summary.rows.codes @ np.linalg.lstsq(pattern, summary.columns.codes / spread, rcond=None)[0].T


@remembered
def _unrotated(record: Record, k: int) -> Array:
    prepared, summary = record.prepared, record.summary
    rank, (rows, columns) = record.sizes.get("rank", 0), prepared.values.shape
    # With weak factors beside them, the main ones differ a little from a fit of just that many.
    if not (
        (rank == k and record.structure == LOW_RANK) or (rank >= k and rows * columns > MOST_REFITTED_CELLS)
    ):
        summary = fit_whole(
            prepared.values, LOW_RANK, seed=record.options.seed, sizes={"rank": k}, **prepared.setting
        ).summary
    precision = Window(prepared, summary, some_rows(rows, COUNTED_CELLS // columns)).precisions().mean(axis=0)
    # A count's noise is its sampling as well as its dispersion.
    noise = np.where(prepared.types.has_log_link, 1 / np.maximum(precision, 1e-12), summary.noise_variance)
    found = standardised(summary.rows.codes, summary.columns.codes, precision, noise)[:, :k]
    return np.pad(found, ((0, 0), (0, k - found.shape[1])))
