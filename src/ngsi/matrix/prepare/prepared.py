"""From a table's numbers to the one matrix on which every candidate is scored, and back again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array, Matrix, Sparse
from ngsi.matrix.prepare import screening
from ngsi.matrix.prepare.derived import Derived, derived_columns
from ngsi.matrix.prepare.scale import choose_scale, choose_sparse_scale, one_short_grid
from ngsi.matrix.prepare.screening import Places, row_blocks
from ngsi.matrix.prepare.wild import wild_cells

MIN_ROWS, MIN_COLUMNS = 4, 2
DENSIFY_CELLS = 4_000_000
DENSIFY_CELLS_WITH_GAPS = 100_000_000


@dataclass
class Prepared:
    """The matrix to model: ``(input[rows][:, columns] - centre) / scale``, after any logarithm."""

    values: Matrix
    """A float64 array with NaN for gaps and wild cells, or a CSR matrix."""
    rows: Array
    """The input row behind each prepared row."""
    row_index: Array
    """The prepared row that stands for each input row: -1 if set aside, and shared by exact copies."""
    columns: Array
    """The input column behind each prepared column."""
    centre: Array
    scale: Array
    steps: Array
    """The spacing of each column's values where they lie on a grid, else 0; in prepared units."""
    constants: Array
    """For each input column, its one value if it is constant, else NaN."""
    wild: Array
    """The input row and column of each wild cell, (count, 2)."""
    missing: float | None = None
    log_shift: float | None = None
    """None without a logarithm; 0 for ``log(x)``; ``c`` for ``log(1 + x / c)``."""
    notes: list[str] = field(default_factory=list)
    derived: Derived = field(default_factory=Derived)

    @property
    def column_index(self) -> Array:
        """The prepared column of each input column, or -1."""
        index = np.full(len(self.constants), -1)
        index[self.columns] = np.arange(len(self.columns))
        return index

    @property
    def shared_column_index(self) -> Array:
        """The same, but a copy takes its original's."""
        index = self.column_index
        for column, sources, _, _ in self.derived.formulas():
            if len(sources) == 1:
                index[column] = index[sources[0]]
        return index

    def replay(self, source: Any, *, keep_sparse: bool) -> Prepared:
        """This preparation with ``values`` worked out again from the input, which a saved file holds."""
        if keep_sparse:
            matrix = sparse.csr_array(source[:, self.columns], dtype=float, copy=True)
            if self.log_shift is not None:
                _take_log(matrix.data, self.log_shift)
            matrix.data /= self.scale[matrix.indices]
            return replace(self, values=matrix)
        values = np.empty((len(self.rows), len(self.columns)))
        for block in row_blocks(values):
            values[block] = self.transform(source[self.rows[block]])
        values[self.row_index[self.wild[:, 0]], self.column_index[self.wild[:, 1]]] = np.nan
        return replace(self, values=values)

    def transform(self, new_rows: Any) -> Array:
        """Prepare further rows, as a dense array."""
        values = _dense_copy(new_rows, self.missing)
        if self.log_shift is not None:
            _check_log_domain(values, Places(), zero_allowed=self.log_shift > 0, columns=self.columns)
        values = values[:, self.columns]
        if self.log_shift is not None:
            _take_log(values, self.log_shift)
        return np.asarray((values - self.centre) / self.scale)

    def to_units(self, signal: Array, columns: Array | slice = slice(None)) -> Array:
        """Prepared values, of the given prepared columns, in the input's units."""
        values: Array = signal * self.scale[columns] + self.centre[columns]
        if self.log_shift is None:
            return values
        with np.errstate(over="ignore"):
            return np.asarray(self.log_shift * np.expm1(values) if self.log_shift else np.exp(values))

    def spread_in_units(self, signal: Array, variance: Array, columns: Array) -> Array:
        """The root mean square error, in the input's units, of cells filled with ``to_units(signal)``."""
        spread: Array = np.sqrt(variance) * self.scale[columns]
        if self.log_shift is None:
            return spread
        with np.errstate(over="ignore", invalid="ignore"):
            relative = np.sqrt(np.expm1(2 * spread**2) - 2 * np.expm1(spread**2 / 2))
        return np.asarray((self.to_units(signal, columns) + self.log_shift) * relative)

    def restore(self, signal: Array) -> Array:
        """Prepared rows in the input's units, with the columns that were set aside put back."""
        restored = np.tile(self.constants, (len(signal), 1))
        restored[:, self.columns] = self.to_units(signal)
        self.derived.restore(restored)
        return restored

    def log_jacobian(self, prepared_rows: Array) -> Array:
        """What turns each row's log density in prepared units into one in the input's units."""
        slope = np.broadcast_to(-np.log(self.scale), prepared_rows.shape)
        if self.log_shift is not None:
            slope = slope - (prepared_rows * self.scale + self.centre) - np.log(self.log_shift or 1.0)
        return np.asarray(np.sum(slope, axis=1, where=~np.isnan(prepared_rows)))


def prepare(
    values: Any,
    *,
    missing: float | None = None,
    log: bool = False,
    scale: str = "auto",
    row_labels: Sequence[Any] | None = None,
    column_labels: Sequence[Any] | None = None,
) -> Prepared:
    """Set aside what cannot be modelled, then centre and scale. The labels serve the notes only."""
    places = Places(row_labels, column_labels)
    _check_shape(values.shape[0], values.shape[1], "")
    if not isinstance(values, np.ndarray):
        matrix = sparse.csr_array(values, dtype=float, copy=True)
        matrix.sum_duplicates()
        has_gaps = missing == 0 or bool((np.isnan(matrix.data) | (matrix.data == missing)).any())
        if np.prod(matrix.shape, dtype=float) > (DENSIFY_CELLS_WITH_GAPS if has_gaps else DENSIFY_CELLS):
            if has_gaps:
                raise InputError(
                    f"A sparse matrix of more than {DENSIFY_CELLS_WITH_GAPS:,} cells cannot have missing "
                    "values. Pass fewer rows, or fill the gaps first."
                )
            return _prepare_sparse(matrix, missing, log, scale, places)
    return _prepare_dense(_dense_copy(values, missing), missing, log, scale, places)


def _prepare_dense(work: Array, missing: float | None, log: bool, scale: str, places: Places) -> Prepared:
    low, high = np.fmin.reduce(work), np.fmax.reduce(work)
    if np.isinf(low).any() or np.isinf(high).any():
        raise InputError(f"The data has an infinite value at {places.first(np.isinf(work))}.")
    notes = screening.sentinel_notes(work, low, high)
    columns, constants = _varying_columns(low, high, places, notes)
    derived = derived_columns(work, columns)
    if len(derived.columns):
        columns = np.setdiff1d(columns, derived.columns)
        notes.append(
            f"Left {places.columns(derived.columns, 'derived')} out of the fit. A derived column, such as a "
            "copy or a total, is an exact linear function of others; the outputs work it out from them."
        )
    log_shift = None
    if log:
        _check_log_domain(work, places, zero_allowed=True, columns=columns)
    work = _keep(work, np.arange(len(work)), columns)
    if log:
        log_shift = _log_shift(screening.sample_rows(work), low[columns].min() == 0, notes)
        _take_log(work, log_shift)

    seen = np.concatenate([~np.isnan(work[block]).all(axis=1) for block in row_blocks(work)])
    if not seen.all():
        notes.append(
            f"Set aside {places.rows(np.flatnonzero(~seen), 'empty')}. "
            "Nothing can be said of an empty row, so it stays missing in the outputs."
        )
    _check_shape(int(seen.sum()), len(columns), " that are not empty")
    median, spread, steps = screening.column_profile(work)
    original = screening.original_rows(work, seen, spread, steps)
    rows = np.flatnonzero(seen & (original == np.arange(len(work))))
    if len(rows) < seen.sum():
        copies = places.rows(np.flatnonzero(original != np.arange(len(work))))
        notes.append(
            f"Exact copies of earlier rows count once in the fit, and share their results: {copies}."
        )
    row_index = np.where(seen, np.searchsorted(rows, original), -1)
    work = _keep(work, rows, np.arange(len(columns)))

    wild = np.empty((0, 2), int) if one_short_grid(work, steps) else wild_cells(work, median, spread)
    work[wild[:, 0], wild[:, 1]] = np.nan
    wild = np.column_stack([rows[wild[:, 0]], columns[wild[:, 1]]])
    if len(wild):
        notes.append(
            f"Left {places.cells(wild)} out of the fit. A wild cell lies far outside both its row and its "
            "column; it keeps its value in the filled-in table."
        )
    centre, divisor, scale_notes = choose_scale(work, median, steps, scale)
    work -= centre
    work /= divisor
    if not log and low[columns].min() >= 0:
        notes += screening.skew_notes(work)
    notes += scale_notes
    return Prepared(
        work,
        rows,
        row_index,
        columns,
        centre,
        divisor,
        steps / divisor,
        constants,
        wild,
        missing,
        log_shift,
        notes,
        derived,
    )


def _prepare_sparse(matrix: Sparse, missing: float | None, log: bool, scale: str, places: Places) -> Prepared:
    bad = np.isinf(matrix.data) | ((matrix.data < 0) & log)
    if bad.any():
        at = int(bad.argmax())
        place = places.cell(int(np.searchsorted(matrix.indptr, at, "right")) - 1, matrix.indices[at])
        if np.isinf(matrix.data[at]):
            raise InputError(f"The data has an infinite value at {place}.")
        raise InputError(f"Cannot take the logarithm of {matrix.data[at]:g} at {place}.")
    notes: list[str] = []
    low, high = (extreme(axis=0).toarray().ravel() for extreme in (matrix.min, matrix.max))
    columns, constants = _varying_columns(low, high, places, notes)
    if len(columns) < matrix.shape[1]:
        matrix = matrix[:, columns]
    matrix.eliminate_zeros()
    log_shift = None
    if log:
        log_shift = _log_shift(matrix.data[:: 1 + matrix.nnz // 100_000], True, notes)
        _take_log(matrix.data, log_shift)
    whole = screening.whole_numbers(matrix.data[:: 1 + matrix.nnz // 100_000])
    divisor, scale_notes = choose_sparse_scale(matrix, whole, scale)
    matrix.data /= divisor[matrix.indices]
    if not log and low.min() >= 0:
        stored = matrix.data[:: 1 + matrix.nnz // 100_000]
        notes += screening.skew_notes((stored - stored.mean())[:, None])
    rows, centre, wild = np.arange(matrix.shape[0]), np.zeros(len(columns)), np.empty((0, 2), int)
    notes += scale_notes
    return Prepared(
        matrix,
        rows,
        rows,
        columns,
        centre,
        divisor,
        whole / divisor,
        constants,
        wild,
        missing,
        log_shift,
        notes,
    )


def gap_mask(values: Array, missing: float | None) -> Array:
    """Where a dense array is NaN or holds the sentinel."""
    gaps: Array = np.isnan(values)
    if missing is not None:
        gaps |= values == missing
        # A sentinel such as -999.9 or 1e20 is a slightly different number once stored in single precision.
        if np.finfo(np.float32).tiny < abs(missing) < float(np.finfo(np.float32).max) and (
            missing % 1 or abs(missing) > 1e15
        ):
            gaps |= values == float(np.float32(missing))
    return gaps


def _dense_copy(values: Any, missing: float | None) -> Array:
    work: Array = (
        np.array(values, dtype=float, order="C")
        if isinstance(values, np.ndarray)
        else values.toarray().astype(float, order="C", copy=False)
    )
    if missing is not None:
        for block in row_blocks(work):
            work[block][gap_mask(work[block], missing)] = np.nan
    return work


def _check_shape(rows: int, columns: int, which: str) -> None:
    if rows < MIN_ROWS:
        raise InputError(f"Too few rows: at least {MIN_ROWS} are needed, and the data has {rows}{which}.")
    if columns < MIN_COLUMNS:
        raise InputError(
            f"Too few columns: at least {MIN_COLUMNS} are needed, and the data has {columns}{which}."
        )


def _varying_columns(low: Array, high: Array, places: Places, notes: list[str]) -> tuple[Array, Array]:
    empty = np.isnan(low)
    if empty.all():
        raise InputError("Every cell of the data is missing.")
    # Allow for rounding: a column of 0.3 and 0.1 + 0.2 is constant.
    constant = high / 2 - low / 2 <= np.finfo(float).eps * np.maximum(np.abs(low), np.abs(high))
    if empty.any():
        notes.append(
            f"Set aside {places.columns(np.flatnonzero(empty), 'empty')}. "
            "Nothing can be said of an empty column, so it stays missing in the outputs."
        )
    if constant.any():
        notes.append(f"Set aside {places.columns(np.flatnonzero(constant), 'constant')}.")
    columns = np.flatnonzero(~empty & ~constant)
    _check_shape(MIN_ROWS, len(columns), " that are neither constant nor empty")
    return columns, np.where(constant, low, np.nan)


def _keep(work: Array, rows: Array, columns: Array) -> Array:
    """Pack the given rows and columns into the front of the same buffer, to avoid a second copy."""
    if (len(rows), len(columns)) == work.shape:
        return work
    packed = work.reshape(-1)[: len(rows) * len(columns)].reshape(len(rows), len(columns))
    for block in row_blocks(packed):
        packed[block] = work[rows[block]][:, columns]
    return packed


def _check_log_domain(work: Array, places: Places, *, zero_allowed: bool, columns: Array) -> None:
    bad = work < 0 if zero_allowed else work <= 0
    bad &= np.isin(np.arange(work.shape[1]), columns)
    if bad.any():
        raise InputError(
            f"Cannot take the logarithm of {work.flat[bad.argmax()]:g} at {places.first(bad)}. "
            "If that value stands for a gap, name it with the missing option."
        )


def _log_shift(sample: Array, has_zeros: bool, notes: list[str]) -> float:
    if not has_zeros:
        notes.append("Modelled log(x).")
        return 0.0
    positive = sample[sample > 0]
    # Counts take the customary log(1 + x). Other data has no natural 1, so a small typical value stands in.
    shift = 1.0 if screening.whole_numbers(positive) else float(np.quantile(positive, 0.05))
    notes.append(f"Modelled log(x + {shift:.3g}), since the data has zeros.")
    return shift


def _take_log(work: Array, shift: float) -> None:
    if shift:
        work /= shift
        np.log1p(work, out=work)
    else:
        np.log(work, out=work)
