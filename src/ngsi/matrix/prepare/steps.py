"""From a table's numbers to the one matrix on which every candidate is scored."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.table import UpperLimits
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import Dense, ends, gaps_by_row, part
from ngsi.matrix.columns.types import ColumnTypes
from ngsi.matrix.prepare import amendments, non_detects, screening, single_series, stored
from ngsi.matrix.prepare.blocks import blocks_note
from ngsi.matrix.prepare.closure import Choice, constant_total, dummy_groups, nested
from ngsi.matrix.prepare.derived import Derived, derived_columns
from ngsi.matrix.prepare.detection import check_declared, find_types
from ngsi.matrix.prepare.encoding import check_log_domain
from ngsi.matrix.prepare.outliers import cell_outliers
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.reach import reach_of
from ngsi.matrix.prepare.row_scale import find_row_scale
from ngsi.matrix.prepare.scale import choose_scale, one_short_grid, unit_scale
from ngsi.matrix.prepare.screening import sample_rows
from ngsi.matrix.prepare.seasons import find_seasons
from ngsi.matrix.prepare.sentinels import find_sentinels, sentinel_note
from ngsi.matrix.prepare.shared_steps import (
    MIN_COLUMNS,
    Request,
    check_shape,
    shift_for_log,
    varying_columns,
    with_margins,
)
from ngsi.matrix.prepare.sparse_steps import prepare_sparse

EMPTY_ROWS_STAY = "Nothing can be said of an empty row, so it stays missing in the outputs."
DENSIFY_CELLS = 4_000_000
DENSIFY_CELLS_WITH_GAPS = 100_000_000


def prepare(values: Any, **options: Any) -> Prepared:
    """Set aside what cannot be modelled, find the types, then centre and scale, as a ``Request`` says."""
    request = Request(**options)
    missing = request.missing
    check_shape(values.shape[0], values.shape[1], request.fewest_columns, "")
    if not isinstance(values, np.ndarray):
        matrix = sparse.csr_array(values, dtype=float)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        has_gaps = missing == 0 or bool(stored.first_stored(matrix, lambda x: np.isnan(x) | (x == missing)))
        if np.prod(matrix.shape, dtype=float) > (DENSIFY_CELLS_WITH_GAPS if has_gaps else DENSIFY_CELLS):
            if has_gaps:
                raise InputError(
                    f"A sparse matrix of more than {DENSIFY_CELLS_WITH_GAPS:,} cells cannot have missing "
                    "values. Pass fewer rows, or fill the gaps first."
                )
            return prepare_sparse(matrix, request)
    return _prepare_dense(amendments.working_copy(values, missing), request)


def _prepare_dense(work: Dense, request: Request) -> Prepared:
    log, places, asked = request.log, request.places, request.types(work.shape[1])
    low, high = ends(work)
    if np.isinf([low, high]).any() and (place := screening.first_cell(work, np.isinf)):
        raise InputError(f"The data has an infinite value at {places.cell(*place)}.")
    check_declared(work, asked, places)
    notes: list[str] = []
    if len(sentinels := find_sentinels(work, low, high)):
        notes.append(sentinel_note(sentinels, places))
        work = amendments.without_sentinels(work, sentinels)
        low, high = ends(work)
    scarce, halves = non_detects.scarcely_detected(work, request.upper_limits, places, notes)
    low, high = low.copy(), high.copy()
    low[scarce] = high[scarce] = halves
    columns, constants = varying_columns(low, high, request.fewest_columns, places, notes)
    varying = np.isin(np.arange(work.shape[1]), columns)
    choices = _choices(work, varying & (low == 0) & (high == 1), varying, request, notes)
    work = amendments.as_indicators(work, choices)
    sticks = np.isin(np.arange(work.shape[1]), [column for choice in choices for column in choice.columns])
    total, total_error = (
        (None, 0.0)
        if choices or len(columns) == 1 or (asked.declared & asked.is_plain).any()
        else constant_total(work if varying.all() else sample_rows(work)[:, ~np.isnan(low)])
    )
    if total is not None:
        notes.append(
            f"The rows sum to {total:.6g}, so the columns are shares, which that alone ties together. "
            "Their ratios were modelled, and filled rows keep the total."
        )
    plain = columns[~sticks[columns]]
    derived = derived_columns(work, plain) if total is None and len(plain) > 2 else Derived()
    columns = np.setdiff1d(columns, [choice.columns[-1] for choice in choices if choice.complete])
    if len(derived.columns):
        columns = np.setdiff1d(columns, derived.columns)
        notes.append(
            f"Left {places.columns(derived.columns, 'derived')} out of the fit. A derived column, such as a "
            "copy or a total, is an exact linear function of others; the outputs work it out from them."
        )
    log_shift, in_constants = None, _has_cells(part(work, columns=~np.isnan(constants)))
    if log:
        check_log_domain(work, places, zero_allowed=True, columns=columns)
    work = amendments.kept(work, np.arange(len(work)), columns)
    if log:
        log_shift = shift_for_log(screening.sample_rows(work), low[columns].min() == 0, notes)
        work = amendments.logged(work, log_shift)

    censored = _censored(request, asked, columns[~sticks[columns]])
    seen = _has_cells(work) | in_constants
    seen[censored.rows] = True
    if not seen.all():
        notes.append(f"Set aside {places.rows(np.flatnonzero(~seen), 'empty')}. {EMPTY_ROWS_STAY}")
    check_shape(int(seen.sum()), len(columns), request.fewest_columns, " that are not empty")
    median, spread, steps = screening.column_profile(work)
    original = screening.original_rows(work, seen, spread, steps)
    # Rows in which nothing was detected are alike without being copies.
    apart = np.isin(np.arange(len(work)), censored.rows)
    original = np.where(apart | apart[original], np.arange(len(work)), original)
    positions = np.arange(len(work), dtype=float) if request.positions is None else request.positions
    if request.positions is not None or len(columns) == 1:
        # Equal rows at different times are no copies.
        original = np.where(np.abs(positions[original] - positions) < 0.5, original, np.arange(len(work)))
    rows = np.flatnonzero(seen & (original == np.arange(len(work))))
    if len(rows) < seen.sum():
        copies = places.rows(np.flatnonzero(original != np.arange(len(work))))
        notes.append(
            f"Exact copies of earlier rows count once in the fit, and share their results: {copies}."
        )
    row_index = np.where(seen, np.searchsorted(rows, original), -1)
    if (np.diff(positions[rows]) < 0).any():
        order = np.argsort(positions[rows])
        rows, row_index = rows[order], np.where(seen, np.argsort(order)[row_index], -1)
    work = amendments.kept(work, rows, np.arange(len(columns)))

    limited = np.searchsorted(columns, censored.columns)
    undetected = non_detects.undetected_shares(work, limited)
    limit = non_detects.least_limits(censored, len(constants))[columns]
    types, units = find_types(
        work, steps, asked.take(columns), sticks[columns], total is not None, undetected, limit
    )
    is_lone = len(columns) == 1 and isinstance(work, np.ndarray)
    if is_lone and not (log or undetected.any()):
        single_series.steady_the_swings(types, np.asarray(work), positions[rows])
    work = amendments.warped(work, types)
    if len(own := types.warped):
        median[own], spread[own], _ = screening.column_profile(warped := part(work, columns=own))
        steps[own] = types.warped_steps(sample_rows(warped), steps[own])
    typed = (~types.is_measured | types.is_cut | (undetected > 0)).any()
    typed |= request.design is not None or total is not None
    outliers = _cell_outliers(work, types, median, spread, steps)
    # A covariate may be the cause of a spike.
    if is_lone and not typed:
        outliers = single_series.spikes(np.asarray(work), positions[rows])
    work = amendments.without_cells(work, outliers[:, 0], outliers[:, 1])
    outliers = np.column_stack([rows[outliers[:, 0]], columns[outliers[:, 1]]])
    if len(outliers):
        where = "from its neighbours in time" if is_lone else "outside both its row and its column"
        notes.append(
            f"Left {places.cells(outliers)} out of the fit. Such a cell lies far {where}; it keeps its "
            "value in the filled-in table."
        )
    if typed:
        centre, divisor = unit_scale(work, median, types, units, common=total is not None)
        if total is None:
            limits = amendments.on_fitted_scale(np.array([censored.limits]), types.take(limited), log_shift)
            centre, divisor = non_detects.with_the_undetected(centre, divisor, undetected, limited, limits[0])
    else:
        centre, divisor, scale_notes = choose_scale(work, median, steps, request.scale)
        notes += scale_notes
    reach = reach_of(work, types, log_shift, limit)
    prepared = Prepared(
        values=amendments.standardised(work, centre, divisor),
        rows=rows,
        row_index=row_index,
        columns=columns,
        centre=centre,
        scale=divisor,
        steps=steps / divisor,
        constants=constants,
        outliers=outliers,
        missing=request.missing,
        log_shift=log_shift,
        notes=notes,
        derived=derived,
        types=types,
        choices=choices,
        total=total,
        total_error=total_error,
        positions=positions[rows],
        sentinels=sentinels,
        non_detects=censored,
        reach=reach,
    ).with_limits()
    if prepared.blocks:
        notes.append(blocks_note(prepared.blocks, rows, columns, places))
    design = request.design_of(rows)
    if request.cycles is not None:
        dated = request.positions is not None or len(columns) == 1
        design = np.hstack(
            [design, find_seasons(prepared, request.cycles, dated, bool(typed), request.may_be_series)]
        )
    if typed:
        return with_margins(prepared, design)
    if not types.declared.any() and (found := find_row_scale(cast(Dense, prepared.values))):
        prepared.row_scale = found
        notes.append(
            "Some rows vary more than others throughout, as in a multivariate t with "
            f"{found.degrees[0]:.0f} "
            "degrees of freedom, so each was given a scale of its own."
        )
    return prepared.divided()


def _censored(request: Request, asked: ColumnTypes, measured: Array) -> UpperLimits:
    """The non-detects that their columns' likelihoods can hold."""
    _, columns, limits = request.upper_limits
    logged = request.log | asked.is_curved[columns]
    possible = np.isin(columns, measured) & asked.is_measured[columns] & ~(logged & (limits <= 0))
    return non_detects.only(request.upper_limits, possible)


def _has_cells(work: Dense) -> Array:
    return gaps_by_row(work) < work.shape[1] if work.shape[1] else np.zeros(len(work), bool)


def _choices(work: Dense, flags: Array, varying: Array, request: Request, notes: list[str]) -> list[Choice]:
    """The categories, given or found. The ``flags`` lie from 0 to 1."""
    asked = request.types(len(flags))
    for group in request.categories:
        flags[group] = False
    found = dummy_groups(work, flags & ~asked.declared)
    notes += [
        f"Modelled {request.places.columns(group)} as one category, since they are 0/1 dummies of "
        "which no row has two."
        for group in found
    ]
    groups = [group[varying[group]] for group in (*request.categories, *found)]
    for group in found:
        flags[group] = False
    flags = np.flatnonzero(flags & (~asked.declared | asked.is_scale))
    return nested(work, [Choice.of(work, group) for group in groups if len(group)], flags)


def _cell_outliers(work: Dense, types: ColumnTypes, median: Array, spread: Array, steps: Array) -> Array:
    own = np.flatnonzero(types.is_measured & ~types.is_cut)
    measured = part(work, columns=own)
    if len(own) < MIN_COLUMNS or one_short_grid(measured, steps[own]):
        return np.empty((0, 2), int)
    outliers = cell_outliers(measured, median[own], spread[own])
    return np.column_stack([outliers[:, 0], own[outliers[:, 1]]])
