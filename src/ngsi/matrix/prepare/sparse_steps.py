"""The preparation of a large sparse matrix, which stays sparse."""

from __future__ import annotations

import numpy as np

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array, Sparse
from ngsi.matrix.columns.count import COUNT
from ngsi.matrix.columns.types import ColumnTypes
from ngsi.matrix.prepare import amendments, screening, stored
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.reach import widened
from ngsi.matrix.prepare.scale import choose_sparse_scale
from ngsi.matrix.prepare.screening import Places
from ngsi.matrix.prepare.shared_steps import (
    MIN_COLUMNS,
    Request,
    shift_for_log,
    varying_columns,
    with_margins,
)


def prepare_sparse(matrix: Sparse, request: Request) -> Prepared:
    log, places, asked = request.log, request.places, request.types(matrix.shape[1])
    asks_counts = bool(asked.are(COUNT).all())
    if not (asks_counts or asked.is_plain.all()):
        raise InputError("The columns of a large sparse matrix must all be continuous or all be counts.")
    _check_stored(matrix, log, asks_counts, places)
    notes: list[str] = []
    low, high = stored.sparse_ends(matrix)
    columns, constants = varying_columns(low, high, MIN_COLUMNS, places, notes)
    varying = np.isnan(constants)
    whole = all(screening.whole_numbers(cells[varying[own]]) for cells, own in stored.stored_runs(matrix))
    counts = asks_counts or (whole and low.min() >= 0 and not asked.declared.any())
    # Counts are modelled as they stand, and so need no copy.
    if not (counts and varying.all()):
        matrix = stored.copy_of_columns(matrix, columns)
    log_shift, whole = None, whole and not log
    if log:
        log_shift = shift_for_log(matrix.data[:: 1 + matrix.nnz // 100_000], True, notes)
        amendments.take_log(log_shift, matrix.data)
    types, divisor = ColumnTypes.of(len(columns)), np.ones(len(columns))
    if counts:
        types.assign(np.arange(len(columns)), COUNT)
        types.limits[:, 0], types.declared[:] = 0, asks_counts
    elif request.design is not None:
        raise InputError("Covariates would make this large sparse matrix dense. Pass a dense array.")
    else:
        divisor, scale_notes = choose_sparse_scale(matrix, whole, request.scale)
        stored.divide_columns(matrix, divisor)
        notes += scale_notes
    rows, centre, outliers = np.arange(matrix.shape[0]), np.zeros(len(columns)), np.empty((0, 2), int)
    prepared = Prepared(
        values=matrix,
        rows=rows,
        row_index=rows,
        columns=columns,
        centre=centre,
        scale=divisor,
        steps=whole / divisor,
        constants=constants,
        outliers=outliers,
        missing=request.missing,
        log_shift=log_shift,
        notes=notes,
        types=types,
        reach=widened(low[columns], high[columns]),
    )
    return with_margins(prepared, request.design_of(rows)) if counts else prepared


def _check_stored(matrix: Sparse, log: bool, counts: bool, places: Places) -> None:
    def is_bad(cells: Array) -> Array:
        bad: Array = np.isinf(cells) | ((cells < 0) & (log or counts))
        return bad | (counts and cells != np.rint(cells))

    if (found := stored.first_stored(matrix, is_bad)) is None:
        return
    value, place = found[0], places.cell(*found[1:])
    if np.isinf(value):
        raise InputError(f"The data has an infinite value at {place}.")
    if counts:
        raise InputError(
            f"The value {value:g} at {place} contradicts the declared type: a count is "
            "a whole number from 0 up."
        )
    raise InputError(f"Cannot take the logarithm of {value:g} at {place}.")
