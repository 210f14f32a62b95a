"""A numeric matrix with its labels, and all that is needed to give the input's form back."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.cells.original import Original, columns_of
from ngsi.io.files.scratch import copied, runs_of_rows
from ngsi.io.frames.own_types import OwnTypes
from ngsi.io.wording import counted, listed, quoted
from ngsi.limits import check_size, is_large

if TYPE_CHECKING:
    from ngsi.io.frames.other_libraries import FrameKind

ColumnNames = Hashable | Iterable[Hashable] | None
_SUMMARY = re.compile(r"Read [\d,]+ rows? (x .* )?from ")


class UpperLimits(NamedTuple):
    """The gaps that are known to lie below a detection limit, by position in the numeric matrix."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    limits: NDArray[np.float64]

    @classmethod
    def of(cls, rows: Any = (), columns: Any = (), limits: Any = ()) -> Self:
        return cls(np.array(rows, np.intp), np.array(columns, np.intp), np.array(limits, np.float64))


@dataclass(eq=False)
class Table:
    """The data as read.

    `values` is a float64 array of shape (n_rows, n_columns) with NaN for gaps, or a CSR array in which
    absent means 0. It may be the caller's own memory, so it must never be written to. A large array keeps its
    own type, and may lie in a file.
    """

    values: Any
    row_labels: pd.Index
    column_labels: pd.Index
    notes: list[str] = field(default_factory=list)
    source: str = "the data"
    #: Whether the input was a DataFrame or a table in a file, rather than a bare array.
    is_frame: bool = False
    #: Whether it had one dimension, as a Series has. It is then the one column.
    is_vector: bool = False
    #: Every column of the input in order, or None when that is just `column_labels`.
    input_columns: pd.Index | None = None
    #: The columns that are not data, on a default index, by their position in `input_columns`.
    set_aside: dict[int, pd.Series] = field(default_factory=dict)
    #: The names of the set-aside columns, and levels of the row labels, that the user dropped.
    dropped: list[str] = field(default_factory=list)
    #: The set-aside columns that the file keeps apart from its data, as AnnData does `obs`. Not saved.
    annotations: list[str] = field(default_factory=list)
    #: Whether a written copy needs a header line, and a first column of row labels.
    has_header: bool = False
    has_row_labels: bool = False
    #: For each row of bare separators in a file, how many rows of `values` lie above it.
    blank_rows: list[int] = field(default_factory=list)
    #: The files and folders that the input consists of, so that no output lands there. They are not saved.
    paths: list[str] = field(default_factory=list)
    #: The separator and decimal mark of a text file, for a written copy to follow. Only the mark is saved.
    delimiter: str | None = None
    decimal: str = "."
    #: The cells written as "<0.5". They are NaN in `values`.
    upper_limits: UpperLimits = field(default_factory=UpperLimits.of)
    #: What the user named as missing, in lower case. It applies to set-aside columns too.
    missing: list[str] = field(default_factory=list)
    #: The library of a frame that was not pandas'.
    frame_kind: "FrameKind | None" = None
    #: The types of a session's array or frame.
    own_types: OwnTypes = field(default_factory=OwnTypes)
    #: The file's own cells, if it was read in order to be copied. They are not saved.
    original: Original | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_labels), len(self.column_labels)

    @property
    def n_missing(self) -> int:
        return self._gaps_and_first_infinity()[0]

    @property
    def all_columns(self) -> pd.Index:
        return self.column_labels if self.input_columns is None else self.input_columns

    @property
    def data_positions(self) -> NDArray[np.intp]:
        """Where each column of `values` lies in `all_columns`."""
        return np.delete(np.arange(len(self.all_columns)), list(self.set_aside))

    @property
    def dropped_positions(self) -> list[int]:
        return [at for at in sorted(self.set_aside) if str(self.all_columns[at]) in self.dropped]

    @property
    def dropped_levels(self) -> list[int]:
        names = self.row_labels.names
        return [level for level, name in enumerate(names) if name is not None and str(name) in self.dropped]

    @property
    def shown_labels(self) -> pd.Index:
        """The row labels without the dropped levels."""
        levels = self.dropped_levels
        if len(levels) == self.row_labels.nlevels:
            return pd.RangeIndex(len(self.row_labels))
        return self.row_labels.droplevel(levels)

    def row_in_words(self, row: int) -> str:
        """For a message, counting from 1."""
        labels = self.shown_labels
        return f"row {row + 1}" + ("" if isinstance(labels, pd.RangeIndex) else f" ({quoted(labels[row])})")

    def floats_at(self, position: int) -> NDArray[np.float64]:
        """What was read from a column of numbers, which may have been set aside since."""
        if position in self.set_aside:
            return np.asarray(self.set_aside[position], np.float64)
        return _dense(self.values[:, self.data_positions == position])[:, 0].astype(np.float64)

    def filled(self, values: Any, words: dict[int, pd.Series]) -> Any:
        """The input in its own types, given `values` and some set-aside columns with their gaps filled."""
        whole = replace(self, set_aside=self.set_aside | words)
        if self.is_frame:
            return self.in_input_kind(self.own_types.filled_frame(whole.full_frame(values), self))
        array = values if is_sparse(values) else whole.full_array(values)
        return self.in_input_kind(self.own_types.filled_array(array, self))

    def drawn(self, columns: dict[int, Any]) -> Any:
        """New rows in the input's form and types, given some of its columns by position."""
        frame = pd.DataFrame(dict(sorted(columns.items())))
        if not self.is_frame:
            return self.in_input_kind(self.own_types.drawn_array(frame.to_numpy(float)))
        frame = self.own_types.drawn_frame(frame)
        return self.in_input_kind(frame.set_axis(self.all_columns[sorted(columns)], axis=1))

    def like_input(self, values: Any) -> Any:
        """`values` in the input's form: an array or a frame, with the set-aside columns in place."""
        return self.in_input_kind(self.full_frame(values) if self.is_frame else self.full_array(values))

    def full_array(self, values: Any) -> NDArray[Any]:
        dense = _dense(values)
        if not self.set_aside:
            return dense
        whole = np.empty((len(dense), len(self.all_columns)))
        whole[:, self.data_positions] = dense
        for position, column in self.set_aside.items():
            whole[:, position] = column
        return whole

    def in_input_kind(self, answer: Any) -> Any:
        """A DataFrame or an array of the input's columns, in its library and its number of dimensions."""
        if not self.is_frame:
            return answer[:, 0] if self.is_vector else answer
        if self.is_vector:
            return answer.iloc[:, 0].rename(answer.columns[0] if self.has_header else None)
        return self.in_input_library(answer)

    def in_input_library(self, frame: pd.DataFrame) -> Any:
        """Any DataFrame as the kind of frame that the input was. Most libraries have no index."""
        return frame if self.frame_kind is None else self.frame_kind.convert(frame)

    def with_gaps(self, codes: list[float]) -> Self:
        """The table with NaN wherever it has one of these numbers."""
        if not codes:
            return self
        if is_sparse(self.values) and 0 in codes:
            check_size(self.shape, source=self.source)
            values = self.values.toarray()
        elif is_sparse(self.values):
            values = self.values.copy()
        else:
            values = copied(self.values, np.promote_types(self.values.dtype, np.float32))
        cells, count = values.data if is_sparse(values) else values, 0
        # A code such as -999.9 is a slightly different number once it has been kept in single precision.
        singles = [np.float32(code) for code in codes if abs(code) < 1e38 and (code % 1 or abs(code) > 1e15)]
        stored = np.array([*codes, *singles], cells.dtype)
        for rows in runs_of_rows(cells.shape):
            found = np.isin(cells[rows], stored)
            cells[rows][found], count = np.nan, count + int(found.sum())
        named = " and ".join(f"{code:.15g}" for code in codes)
        note = f"Took {named} as missing, as asked: {counted(count, 'cell')}."
        others = [other for other in self.notes if not _SUMMARY.match(other)]
        return replace(self, values=values, notes=[*others, note]).checked()  # which counts the gaps again

    def every_column(self) -> list[pd.Series]:
        """The input's columns on a default index, after the row labels if those are not among them."""
        return columns_of(self.full_frame(self.values), index=self.has_row_labels)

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
        rows, columns, limits = self.upper_limits
        return replace(
            self,
            values=self.values.T.tocsr() if is_sparse(self.values) else self.values.T,
            row_labels=self.column_labels,
            column_labels=self.row_labels,
            notes=[*self.notes, f"Transposed to {_described(self.shape[::-1])}."],
            is_vector=False,
            input_columns=None,
            set_aside={},
            dropped=[],
            blank_rows=[],
            has_header=self.has_row_labels or not isinstance(self.row_labels, pd.RangeIndex),
            has_row_labels=self.has_header,
            upper_limits=UpperLimits(columns, rows, limits),
            original=None,
        )

    def without(self, drop: ColumnNames) -> Self:
        """The table with these columns, or levels of its row labels, dropped."""
        names = [name for name in map(str, as_names(drop)) if name not in self.dropped]
        if not names:
            return self
        positions = locate_columns(self.all_columns, self.not_labels(names), self.source, "drop")
        moved = np.isin(self.data_positions, positions)
        if moved.any() and moved.all() and not self.set_aside:
            raise InputError(f"{self.source}: no numeric column is left after dropping {listed(names)}")
        notes = [*self.notes, f"Dropped as asked: {listed(names)}."]
        return replace(self.setting_aside(positions), dropped=[*self.dropped, *names], notes=notes)

    def not_labels(self, names: ColumnNames) -> list[Any]:
        """These names, but for those that only a level of the row labels has."""
        levels = {str(name) for name in self.row_labels.names if name is not None}
        levels -= set(map(str, self.all_columns))
        return [name for name in as_names(names) if str(name) not in levels]

    def setting_aside(self, positions: list[int]) -> Self:
        """The table with these of the input's columns out of the numeric matrix."""
        moved = np.isin(self.data_positions, positions)
        if not moved.any():
            return self
        columns = _dense(self.values[:, moved]).T.astype(np.promote_types(self.values.dtype, np.float32))
        aside = {int(at): pd.Series(c) for at, c in zip(self.data_positions[moved], columns, strict=True)}
        if moved.all():
            values = np.empty((self.shape[0], 0))
        elif is_large(self.shape) and not is_sparse(self.values):
            values = copied(self.values, self.values.dtype, np.flatnonzero(~moved))
        else:
            values = self.values[:, ~moved]
        rows, limited, limits = self.upper_limits
        left = ~moved[limited]
        return replace(
            self,
            values=values,
            column_labels=self.column_labels[~moved],
            input_columns=self.all_columns,
            set_aside=self.set_aside | aside,
            upper_limits=UpperLimits(rows[left], (np.cumsum(~moved) - 1)[limited[left]], limits[left]),
        )

    def checked(self) -> Self:
        """Refuse an empty matrix or an infinite cell; otherwise put the shape and gaps first in the notes."""
        if 0 in self.shape and not (self.shape[0] and self.set_aside):  # which is text alone, where allowed
            raise InputError(f"{self.source} is empty: it has {_described(self.shape)} of numbers")
        gaps, place = self._gaps_and_first_infinity()
        if place is not None:
            row, column = place
            raise InputError(
                f"{self.source}: {self.row_in_words(row)}, column {quoted(self.column_labels[column])} is "
                "infinite. Replace infinities with numbers or with NaN for missing"
            )
        return replace(self, notes=[self._summary(gaps), *self.notes])

    def recounted(self, word_gaps: int, word_columns: int) -> list[str]:
        """The notes, with some set-aside columns and their gaps counted in the first."""
        others = [note for note in self.notes if not _SUMMARY.match(note)]
        return [self._summary(self.n_missing + word_gaps, word_columns), *others]

    def _summary(self, gaps: int, word_columns: int = 0) -> str:
        shape = self.shape[0], self.shape[1] + word_columns
        if not shape[1]:
            return f"Read {counted(shape[0], 'row')} from {self.source}."
        summary = f"Read {_described(shape)} from {self.source}"
        if is_sparse(self.values):
            summary += f", sparse with {counted(self.values.nnz, 'stored cell')} (absent means 0)"
        if not gaps:
            return f"{summary}; no cell is missing."
        return f"{summary}; {counted(gaps, 'cell')} missing ({gaps / (shape[0] * shape[1]):.1%})."

    def _gaps_and_first_infinity(self) -> tuple[int, tuple[int, int] | None]:
        cells, gaps = self.values.data if is_sparse(self.values) else self.values, 0
        for rows in runs_of_rows(cells.shape) if cells.dtype.kind == "f" else ():
            if np.isfinite(cells[rows]).all():
                continue
            gaps += int(np.count_nonzero(np.isnan(cells[rows])))
            if (infinite := np.isinf(cells[rows])).any():
                at = rows.start + int(np.argwhere(infinite)[0, 0])
                if not is_sparse(self.values):
                    return gaps, (at, int(np.isinf(cells[at]).argmax()))
                row = np.searchsorted(self.values.indptr, at, side="right") - 1
                return gaps, (int(row), int(self.values.indices[at]))
        return gaps, None


def is_sparse(values: Any) -> bool:
    """SciPy's own test tells a type checker of a base class that has none of the attributes."""
    return sparse.issparse(values)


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
    return np.asarray(values.toarray() if is_sparse(values) else values)


def _described(shape: tuple[int, ...]) -> str:
    return f"{counted(shape[0], 'row')} x {counted(shape[1], 'column')}"
