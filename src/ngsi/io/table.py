"""A numeric matrix with its labels, and all that is needed to give the input's form back."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.label_codec import decode_index, decode_series, encode_column
from ngsi.io.wording import counted, listed, quoted

ColumnNames = Hashable | Iterable[Hashable] | None
_CELLS_PER_BLOCK = 2**20


@dataclass(eq=False)
class Table:
    """The data as read.

    `values` is a float64 array of shape (n_rows, n_columns) with NaN for gaps, or a CSR array in which
    absent means 0. It may be the caller's own memory, so it must never be written to. A caller's large
    float32 array stays float32.
    """

    values: Any
    row_labels: pd.Index
    column_labels: pd.Index
    notes: list[str] = field(default_factory=list)
    source: str = "the data"
    #: Whether the input was a DataFrame or a table in a file, rather than a bare array.
    is_frame: bool = False
    #: Every column of the input in order, or None when that is just `column_labels`.
    input_columns: pd.Index | None = None
    #: The columns that are not data, on a default index, by their position in `input_columns`.
    set_aside: dict[int, pd.Series] = field(default_factory=dict)
    #: Whether a written copy needs a header line, and a first column of row labels.
    has_header: bool = False
    has_row_labels: bool = False
    #: For each row of bare separators in a file, how many rows of `values` lie above it.
    blank_rows: list[int] = field(default_factory=list)
    #: The file that was read, so that it is never overwritten. It is not saved.
    path: str | None = None
    #: The separator and decimal mark of a text file, for a written copy to follow. They are not saved.
    delimiter: str | None = None
    decimal: str = "."

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_labels), len(self.column_labels)

    @property
    def n_missing(self) -> int:
        cells = self.values.data if sparse.issparse(self.values) else self.values
        return sum(int(np.count_nonzero(np.isnan(block))) for _, block in _blocks(cells))

    @property
    def all_columns(self) -> pd.Index:
        return self.column_labels if self.input_columns is None else self.input_columns

    @property
    def data_positions(self) -> NDArray[np.intp]:
        """Where each column of `values` lies in `all_columns`."""
        return np.delete(np.arange(len(self.all_columns)), list(self.set_aside))

    def like_input(self, values: Any) -> Any:
        """`values` in the input's form: an array or a DataFrame, with the set-aside columns in place."""
        if self.is_frame:
            return self.full_frame(values)
        dense = _dense(values)
        if not self.set_aside:
            return dense
        whole = np.empty((len(dense), len(self.all_columns)))
        whole[:, self.data_positions] = dense
        for position, column in self.set_aside.items():
            whole[:, position] = column
        return whole

    def full_frame(self, values: Any) -> pd.DataFrame:
        """`values` as a DataFrame with the input's labels and every set-aside column in place."""
        dense = _dense(values)
        frame = pd.DataFrame(dense, columns=self.data_positions, copy=dense is self.values)
        if self.set_aside:
            frame = pd.concat([frame, pd.DataFrame(self.set_aside)], axis=1).sort_index(axis=1)
        frame.index, frame.columns = self.row_labels, self.all_columns
        return frame

    def numeric_frame(self) -> pd.DataFrame:
        """The numeric matrix alone, labelled. It shares memory with `values` unless they are sparse."""
        return pd.DataFrame(_dense(self.values), self.row_labels, self.column_labels, copy=False)

    def transposed(self) -> Self:
        """Rows become columns. Set-aside columns have no place in the result and are left behind."""
        return replace(
            self,
            values=self.values.T.tocsr() if sparse.issparse(self.values) else self.values.T,
            row_labels=self.column_labels,
            column_labels=self.row_labels,
            notes=[*self.notes, f"Transposed to {_described(self.shape[::-1])}."],
            input_columns=None,
            set_aside={},
            blank_rows=[],
            has_header=self.has_row_labels or not isinstance(self.row_labels, pd.RangeIndex),
            has_row_labels=self.has_header,
        )

    def without(self, drop: ColumnNames) -> Self:
        """The table with these columns set aside. Naming one that is not data anyway does no harm."""
        label_names = [name for name in self.row_labels.names if name is not None]
        names = [name for name in as_names(drop) if name not in label_names or name in self.all_columns]
        dropped = np.isin(self.data_positions, locate_columns(self.all_columns, names, self.source, "drop"))
        if not dropped.any():
            return self
        if dropped.all():
            raise InputError(f"{self.source}: no numeric column is left after dropping {listed(names)}")
        columns = _dense(self.values[:, dropped]).T
        aside = {int(at): pd.Series(c) for at, c in zip(self.data_positions[dropped], columns, strict=True)}
        return replace(
            self,
            values=self.values[:, ~dropped],
            column_labels=self.column_labels[~dropped],
            notes=[*self.notes, f"Dropped as asked: {listed(self.column_labels[dropped])}."],
            input_columns=self.all_columns,
            set_aside=self.set_aside | aside,
        )

    def checked(self) -> Self:
        """Refuse an empty matrix or an infinite cell; otherwise put the shape and gaps first in the notes."""
        if 0 in self.shape:
            raise InputError(f"{self.source} is empty: it has {_described(self.shape)} of numbers")
        if (place := self._first_infinity()) is not None:
            row, column = place
            label = "" if isinstance(self.row_labels, pd.RangeIndex) else f" ({quoted(self.row_labels[row])})"
            raise InputError(
                f"{self.source}: row {row + 1}{label}, column {quoted(self.column_labels[column])} is "
                "infinite. Replace infinities with numbers or with NaN for missing"
            )
        gaps = self.n_missing
        share = gaps / (self.shape[0] * self.shape[1])
        summary = f"Read {_described(self.shape)} from {self.source}"
        if sparse.issparse(self.values):
            summary += f", sparse with {counted(self.values.nnz, 'stored cell')} (absent means 0)"
        summary += f"; {counted(gaps, 'cell')} missing ({share:.1%})." if gaps else "; no cell is missing."
        return replace(self, notes=[summary, *self.notes])

    def _first_infinity(self) -> tuple[int, int] | None:
        if sparse.issparse(self.values):
            for entry in np.flatnonzero(np.isinf(self.values.data))[:1]:
                row = np.searchsorted(self.values.indptr, entry, side="right") - 1
                return int(row), int(self.values.indices[entry])
            return None
        for start, block in _blocks(self.values):
            if (infinite := np.isinf(block)).any():
                row, column = np.argwhere(infinite)[0]
                return start + int(row), int(column)
        return None

    def to_state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The table as strict JSON and numeric arrays. Part of the saved format, version 1.

        The JSON has the fields of this class under their own names, with labels and set-aside columns as
        `ngsi.io.label_codec` describes them, and `set_aside` as a list of [position, column]. The arrays
        are "values" for a dense matrix, or "data", "indices" and "indptr" for a CSR one.
        """
        state = {
            "source": self.source,
            "notes": list(self.notes),
            "is_frame": self.is_frame,
            "has_header": self.has_header,
            "has_row_labels": self.has_row_labels,
            "blank_rows": list(self.blank_rows),
            "row_labels": encode_column(self.row_labels),
            "column_labels": encode_column(self.column_labels),
            "input_columns": None if self.input_columns is None else encode_column(self.input_columns),
            "set_aside": [[position, encode_column(column)] for position, column in self.set_aside.items()],
        }
        if sparse.issparse(self.values):
            return state, {part: getattr(self.values, part) for part in ("data", "indices", "indptr")}
        return state, {"values": np.ascontiguousarray(self.values)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Self:
        """The table that `to_state` described. A state that does not hold together is an InputError."""
        try:
            rows, columns = decode_index(state["row_labels"]), decode_index(state["column_labels"])
            shape = len(rows), len(columns)
            if "values" in arrays:
                values = np.asarray(arrays["values"], dtype=np.float64)
            else:
                values = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), shape=shape)
                values.check_format()
            table = cls(
                values,
                rows,
                columns,
                notes=list(state["notes"]),
                source=state["source"],
                is_frame=state["is_frame"],
                input_columns=state["input_columns"] and decode_index(state["input_columns"]),
                set_aside={position: decode_series(column) for position, column in state["set_aside"]},
                has_header=state["has_header"],
                has_row_labels=state["has_row_labels"],
                blank_rows=list(state.get("blank_rows", [])),
            )
            if values.shape != shape or len(table.data_positions) != len(columns):
                raise ValueError("its labels do not match its matrix")
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise InputError(f"the saved table is damaged: {error}") from error
        return table


def as_names(names: ColumnNames) -> list[Any]:
    """One name, several or None, as a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str | bytes) else [names]


def locate_columns(columns: pd.Index, names: ColumnNames, source: str, purpose: str) -> list[int]:
    """The positions of the named columns. "1960" names the column 1960, as a command line has only text."""
    wanted = as_names(names)
    if not wanted:
        return []
    spelled = np.array([str(label) for label in columns], dtype=object)
    positions: list[int] = []
    for name in wanted:
        matches = np.flatnonzero(spelled == str(name))
        if not len(matches):
            raise InputError(
                f"{source} has no column {quoted(name)} to {purpose}. Its columns are {listed(columns, 12)}"
            )
        positions.extend(matches.tolist())
    return positions


def _dense(values: Any) -> NDArray[Any]:
    return np.asarray(values.toarray() if sparse.issparse(values) else values)


def _described(shape: tuple[int, ...]) -> str:
    return f"{counted(shape[0], 'row')} x {counted(shape[1], 'column')}"


def _blocks(cells: NDArray[np.float64]) -> Iterable[tuple[int, NDArray[np.float64]]]:
    """Runs of rows, so that a test of every cell needs no mask as large as the matrix."""
    step = max(1, _CELLS_PER_BLOCK * len(cells) // max(1, cells.size))
    return ((start, cells[start : start + step]) for start in range(0, len(cells), step))
