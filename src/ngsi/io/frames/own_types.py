"""The types that a session's numbers had before they became floats, and the way back to them."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.cells.original import LARGEST_EXACT

if TYPE_CHECKING:
    from ngsi.io.table import Table

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class OwnTypes:
    """Positions are among the input's columns. What is not mentioned was float64, or never data."""

    #: The one type of an array or a sparse matrix.
    array: np.dtype[Any] | None = None
    #: The columns of a frame that have each type of number or truth value.
    dtypes: dict[Any, list[int]] = field(default_factory=dict)
    #: The columns that floats cannot give back: long whole numbers, decimals, text and other objects.
    cells: dict[int, pd.Series] = field(default_factory=dict)

    @classmethod
    def of_array(cls, data: Any) -> Self:
        dtype = getattr(data, "dtype", None)
        if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf" or dtype == np.float64:
            return cls()
        is_sparse = hasattr(data, "tocsr")
        cells = data.tocsr() if is_sparse else np.asarray(data)
        long = _reach_long(cells).tolist() if dtype.kind in "iu" and dtype.itemsize == 8 else []
        if is_sparse:
            return cls() if long else cls(dtype)
        long = list(range(cells.shape[1])) if dtype.itemsize > 8 else long
        return cls(dtype, cells={at: pd.Series(cells[:, at], copy=True) for at in long})

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, table: "Table") -> Self:
        """`table` is what was read from `frame`."""
        own, dtypes = cls(), frame.dtypes.tolist()
        may_be_long = any(_numpy_type(dtype) in (np.int64, np.uint64) for dtype in set(dtypes))
        long = set(table.data_positions[_reach_long(table.values)].tolist()) if may_be_long else set()
        for at in (at for at in table.data_positions.tolist() if dtypes[at] != np.float64):
            plain = _numpy_type(dtypes[at])
            if plain.kind in "biuf":
                own.dtypes.setdefault(dtypes[at], []).append(at)
            if plain.kind not in "biuf" or plain.itemsize > 8 or (plain.kind in "iu" and at in long):
                own.cells[at] = frame.iloc[:, at].reset_index(drop=True).copy()
        return own

    def without(self, positions: list[int]) -> Self:
        return replace(self, cells={at: cells for at, cells in self.cells.items() if at not in positions})

    def filled_frame(self, frame: pd.DataFrame, table: "Table") -> pd.DataFrame:
        """`frame` is `table` with fills. Each column gets its own type, unless that cannot hold them."""
        exact = {
            at: _with_fills(cells, table.floats_at(at), frame.iloc[:, at].to_numpy(np.float64))
            for at, cells in self.cells.items()
        }
        plain = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
        parts = [pd.DataFrame(exact, plain.index)]
        for dtype, positions in self.dtypes.items():
            parts.append(_cast(plain[[at for at in positions if at not in exact]], dtype))
        return _replaced(plain, parts).set_axis(frame.index).set_axis(frame.columns, axis=1)

    def filled_array(self, filled: Any, table: "Table") -> Any:
        """The same for an array or a sparse matrix, whose columns share one type."""
        if self.array is None:
            return filled
        numbers = filled if isinstance(filled, np.ndarray) else filled.data
        if self.cells and self.array.kind in "iu":
            filled = numbers = _nearest(numbers, self.array)
        if not _holds(self.array, numbers).all():
            return filled
        whole = filled.astype(self.array)
        for at, cells in self.cells.items():
            whole[:, at] = _with_fills(cells, table.floats_at(at), filled[:, at])
        return whole

    def drawn_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """New rows, under the positions of their columns, at the nearest values that their types have."""
        parts = []
        for dtype, positions in self.dtypes.items():
            own = frame[frame.columns.intersection(positions)].astype(np.float64)
            nearest = _nearest(own.to_numpy(), _numpy_type(dtype))
            parts.append(_cast(pd.DataFrame(nearest, own.index, own.columns), dtype))
        return _replaced(frame, parts)

    def drawn_array(self, values: Floats) -> NDArray[Any]:
        if self.array is None or (self.array.kind != "f" and np.isnan(values).any()):
            return values
        return _nearest(values, self.array).astype(self.array)


def _numpy_type(dtype: Any) -> np.dtype[Any]:
    """That of the values of a nullable, Arrow-backed or sparse column."""
    plain = dtype.subtype if isinstance(dtype, pd.SparseDtype) else getattr(dtype, "numpy_dtype", dtype)
    return plain if isinstance(plain, np.dtype) else np.dtype(object)


def _reach_long(values: Any) -> NDArray[np.intp]:
    """The columns of a dense or CSR matrix with numbers so large that a float may round them."""
    if not isinstance(values, np.ndarray):
        return np.unique(values.indices[(values.data >= LARGEST_EXACT) | (values.data <= -LARGEST_EXACT)])
    return np.flatnonzero(
        (np.fmax.reduce(values) >= LARGEST_EXACT) | (np.fmin.reduce(values) <= -LARGEST_EXACT)
    )


def _nearest(numbers: Floats, dtype: np.dtype[Any]) -> Floats:
    """The nearest values of a type, still as floats."""
    if dtype.kind == "f":
        return numbers.clip(np.finfo(dtype).min, np.finfo(dtype).max, dtype=np.float64)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # As a float, the largest 64-bit number is rounded up and out of its type.
    return np.rint(numbers).clip(low, high if float(high) == high else np.nextafter(float(high), 0))


def _holds(dtype: Any, numbers: Floats) -> NDArray[np.bool_]:
    """For each column. A narrower float holds a fill as well as it holds the data."""
    plain = _numpy_type(dtype)
    has_gaps = plain.kind == "f" or not isinstance(dtype, np.dtype | pd.SparseDtype)
    held = (_nearest(numbers, plain) == numbers) | (has_gaps & np.isnan(numbers))
    return np.asarray(held.all(axis=0))


def _cast(floats: pd.DataFrame, dtype: Any) -> pd.DataFrame:
    """Those columns that the type can hold, in that type."""
    floats = floats.loc[:, _holds(dtype, floats.to_numpy(np.float64))]
    if isinstance(dtype, np.dtype | pd.SparseDtype):
        return floats.astype(_numpy_type(dtype)).astype(dtype)
    return floats.fillna(0).astype(_numpy_type(dtype)).astype(dtype).mask(floats.isna())


def _replaced(frame: pd.DataFrame, parts: list[pd.DataFrame]) -> pd.DataFrame:
    if not (new := [at for part in parts for at in part.columns]):
        return frame
    return pd.concat([frame.drop(columns=new), *parts], axis=1)[frame.columns]


def _with_fills(cells: pd.Series, read: Floats, filled: Floats) -> pd.Series:
    """The cells, with a fill wherever `filled` differs from what was `read` from them."""
    rows = np.flatnonzero(~np.isnan(filled) & (filled != read))
    if not len(rows):
        return cells.copy()
    plain, given = _numpy_type(cells.dtype), cells.dropna()
    fills: list[Any] = filled[rows].tolist()
    if plain.kind in "iu":
        # As floats, the observed cells would be rounded, so the fills are rounded instead.
        fills = list(map(int, _nearest(filled[rows], plain)))
    elif any(isinstance(cell, str) for cell in given):
        return pd.Series(filled)
    elif pd.api.types.infer_dtype(given.astype(object)) == "decimal":
        places = max(-cell.as_tuple().exponent for cell in given)
        if places <= 0 and np.any(filled[rows] % 1) and np.nanmax(np.abs(read)) < LARGEST_EXACT:
            return pd.Series(filled)
        fills = [Decimal(f"{fill:.{max(places, 0)}f}") for fill in fills]
    whole = cells.astype(object).to_numpy(copy=True)
    whole[rows] = fills
    try:
        return pd.Series(whole, dtype=cells.dtype)
    except ValueError:  # a fill has more digits than an Arrow decimal allows
        return pd.Series(whole, dtype=object)
