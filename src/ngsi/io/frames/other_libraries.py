"""Data frames of other libraries, such as Polars and PyArrow, to pandas and back through narwhals."""

import importlib.util
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

# The libraries that can make a lazy frame without a session.
_LAZY_LIBRARIES = ("polars", "dask", "duckdb")
_EAGER_LIBRARIES = ("polars", "pyarrow", "modin", "cudf")


@dataclass(frozen=True)
class FrameKind:
    """The library that a frame came from, by its name in narwhals."""

    library: str
    lazy: bool = False
    #: The frame itself, whose columns go back untouched where pandas could not hold their type. Not saved.
    frame: Any = None

    def convert(self, frame: pd.DataFrame) -> Any:
        """The columns of `frame` in this library, or `frame` itself if the library is not installed here."""
        library: Any = self.library
        known = library in (*_EAGER_LIBRARIES, *_LAZY_LIBRARIES) and importlib.util.find_spec(library)
        if self.frame is None and not known:
            return frame
        if self.frame is not None:
            backend = self.frame.implementation
        else:
            backend = library if library in _EAGER_LIBRARIES else "pandas"
        if nw.Implementation.from_backend(backend).is_pandas_like():
            eager = nw.from_native(
                nw.Implementation.from_backend(backend).to_native_namespace().DataFrame(frame)
            )
        else:
            eager = nw.from_dict({str(name): self._series(column, backend) for name, column in frame.items()})
        return (eager.lazy(library) if self.lazy and library in _LAZY_LIBRARIES else eager).to_native()

    def _series(self, column: pd.Series, backend: Any) -> Any:
        name = str(column.name)
        if self.frame is not None and name in self.frame.columns and column.dtype != np.float64:
            own = self.frame.get_column(name)
            if _pandas_column(own).equals(column.reset_index(drop=True)):
                return own
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf" and not column.hasnans:
            return nw.new_series(name, column.to_numpy(), backend=backend)
        cells = column.astype(object).where(column.notna(), None).tolist()  # a gap is a null, not NaN
        return nw.new_series(name, cells, nw.Float64() if column.dtype.kind == "f" else None, backend=backend)


def to_pandas(data: Any) -> tuple[pd.DataFrame, FrameKind] | None:
    """A frame that narwhals knows as a DataFrame, with its kind. Anything else gives None."""
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return None
    eager = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    kind = FrameKind(str(frame.implementation.value), isinstance(frame, nw.LazyFrame), eager)
    if eager.implementation.is_pandas_like():
        return eager.to_pandas(), kind
    return pd.DataFrame({name: _pandas_column(eager.get_column(name)) for name in eager.columns}), kind


def _pandas_column(series: Any) -> pd.Series:
    """Not `to_pandas`, which needs pyarrow and rounds whole numbers that stand beside a null."""
    dtype = series.dtype
    if dtype.is_float() or ((dtype.is_integer() or dtype == nw.Boolean) and not series.null_count()):
        return pd.Series(series.to_numpy())
    cells = pd.Series(series.to_list(), dtype=object)
    if dtype in (nw.Categorical, nw.Enum):
        return cells.astype("category")
    return cells.infer_objects() if dtype in (nw.Datetime, nw.Duration, nw.String) else cells
