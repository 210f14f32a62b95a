"""What is asked of a preparation, and the steps that dense and sparse matrices share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ngsi.errors import InputError
from ngsi.io.table import UpperLimits
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.types import ColumnTypes
from ngsi.matrix.prepare import non_detects, screening
from ngsi.matrix.prepare.marginal import marginal_fit
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.screening import Places

MIN_ROWS, MIN_COLUMNS = 4, 2


@dataclass(frozen=True)
class Request:
    """What the user asked of the preparation."""

    missing: float | None = None
    log: bool = False
    scale: str = "auto"
    places: Places = field(default_factory=Places)
    declared: Mapping[int, str] = field(default_factory=dict)
    """Types by input column."""
    categories: Sequence[Array] = ()
    """The dummies of each column that was coded as a category."""
    design: Array | None = None
    positions: Array | None = None
    """Each input row's place in time, if the table gives one."""
    cycles: Sequence[float] | None = None
    """The periods that its calendar suggests. None asks for no period at all."""
    may_be_series: bool = True
    """Whether undated rows can have a season."""
    upper_limits: UpperLimits = field(default_factory=UpperLimits.of)
    """The gaps that lie below a detection limit."""

    @property
    def fewest_columns(self) -> int:
        """One column can only be a series."""
        return MIN_COLUMNS if self.cycles is None else 1

    def types(self, width: int) -> ColumnTypes:
        """Of the input's columns, as far as they are declared. A logarithm declares them all."""
        types = ColumnTypes.of(width, self.declared)
        types.declared |= self.log
        return types

    def design_of(self, rows: Array) -> Array:
        return np.zeros((len(rows), 0)) if self.design is None else self.design[rows]


def check_shape(rows: int, columns: int, fewest: int, which: str) -> None:
    if rows < MIN_ROWS:
        raise InputError(f"Too few rows: at least {MIN_ROWS} are needed, and the data has {rows}{which}.")
    if columns < fewest:
        raise InputError(
            f"Too few columns: a series needs 1 and any other table {MIN_COLUMNS}, and the data has "
            f"{columns}{which}."
        )


def varying_columns(
    low: Array, high: Array, fewest: int, places: Places, notes: list[str]
) -> tuple[Array, Array]:
    empty = np.isnan(low)
    if empty.all():
        raise InputError("Every cell of the data is missing.")
    size = np.maximum(np.abs(low), np.abs(high))
    # Allow for rounding: a column of 0.3 and 0.1 + 0.2 is constant.
    constant = high / 2 - low / 2 <= np.finfo(float).eps * size
    # Whole numbers that a machine's integers hold were not rounded by arithmetic.
    constant &= (low == high) | (size < 2.0**52) | (size > 2.0**64)
    if empty.any():
        notes.append(
            f"Set aside {places.columns(np.flatnonzero(empty), 'empty')}. "
            "Nothing can be said of an empty column, so it stays missing in the outputs."
        )
    if constant.any():
        notes.append(f"Set aside {places.columns(np.flatnonzero(constant), 'constant')}.")
    columns = np.flatnonzero(~empty & ~constant)
    check_shape(MIN_ROWS, len(columns), fewest, " that are neither constant nor empty")
    return columns, np.where(constant, low, np.nan)


def shift_for_log(sample: Array, has_zeros: bool, notes: list[str]) -> float:
    if not has_zeros:
        notes.append("Modelled log(x).")
        return 0.0
    positive = sample[sample > 0]
    # Counts take the customary log(1 + x). Other data has no natural 1, so a small typical value stands in.
    shift = 1.0 if screening.whole_numbers(positive) else float(np.quantile(positive, 0.05))
    notes.append(f"Modelled log(x + {shift:.3g}), since the data has zeros.")
    return shift


def with_margins(prepared: Prepared, design: Array) -> Prepared:
    shares = prepared.total is not None
    types = replace(prepared.types, levels=((prepared.types.levels.T - prepared.centre) / prepared.scale).T)
    limits = non_detects.limits_by_column(*prepared.censored_cells()[1:], len(prepared.columns))
    with np.errstate(all="ignore"):
        prepared.observation = marginal_fit(
            prepared.values, types, prepared.cuts, limits, prepared.steps, design, shares
        )
    if prepared.observation.exposed.any() and not shares:
        prepared.notes.append(
            "Each row's depth, its overall level of counts, was fitted apart from the structure."
        )
    return prepared
