"""Data frames of other libraries, such as Polars and PyArrow, to pandas and back through narwhals."""

import importlib.util
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from ngsi.io.frames import arrow_index

# The libraries that can make a lazy frame without a session.
_LAZY_LIBRARIES = ("polars", "dask", "duckdb")
_EAGER_LIBRARIES = ("polars", "pyarrow", "modin", "cudf")
_SCHEMA_LIBRARIES = ("polars", "pyarrow")


@dataclass(frozen=True)
class FrameKind:
    """The library that a frame came from, by its name in narwhals."""

    library: str
    lazy: bool = False
    #: The frame itself, whose columns go back untouched where pandas could not hold their type. After
    #: loading it has the types, and no rows.
    frame: Any = None

    @classmethod
    def of_schema(cls, library: str, lazy: bool, schema: bytes) -> Self:
        if not (schema and library in _SCHEMA_LIBRARIES and importlib.util.find_spec(library)):
            return cls(library, lazy)
        module = importlib.import_module(library)
        if library == "polars":
            return cls(library, lazy, nw.from_native(module.read_ipc(schema)))
        empty = module.ipc.read_schema(module.py_buffer(schema)).empty_table()
        return cls(library, lazy, nw.from_native(empty))

    def schema(self) -> bytes:
        """The names and types of the columns, in Arrow's IPC format."""
        if self.frame is None or self.library not in _SCHEMA_LIBRARIES:
            return b""
        native = self.frame.to_native()
        if self.library == "pyarrow":
            return bytes(native.schema.serialize())
        types = {name: native.schema[name] for name, dtype in self.frame.schema.items() if dtype != nw.Object}
        return bytes(type(native)(schema=types).write_ipc(None).getvalue())

    def without(self, names: list[str]) -> Self:
        """Even the type of a column may list its values."""
        return self if self.frame is None else replace(self, frame=self.frame.drop(names, strict=False))

    def convert(self, frame: pd.DataFrame) -> Any:
        """The columns of `frame` in this library, or `frame` itself if the library is not installed here."""
        library: Any = self.library
        known = library in (*_EAGER_LIBRARIES, *_LAZY_LIBRARIES) and importlib.util.find_spec(library)
        if self.frame is None and not known:
            return frame
        if self.frame is not None:
            backend = self.frame.implementation
        else:
            backend = nw.Implementation.from_backend(library if library in _EAGER_LIBRARIES else "pandas")
        if backend.is_pandas_like():
            eager = nw.from_native(backend.to_native_namespace().DataFrame(frame))
        elif backend.is_pyarrow() and self.frame is not None:
            schema = self.frame.to_native().schema
            built = self._built(arrow_index.labels_as_columns(frame, schema), backend)
            eager = nw.from_native(arrow_index.described(built.to_native(), schema))
        else:
            eager = self._built(frame, backend)
        return (eager.lazy(library) if self.lazy and library in _LAZY_LIBRARIES else eager).to_native()

    def _built(self, frame: pd.DataFrame, backend: Any) -> Any:
        return nw.from_dict({str(name): self._series(column, backend) for name, column in frame.items()})

    def _series(self, column: pd.Series, backend: Any) -> Any:
        name, own = str(column.name), None
        if isinstance(column.dtype, pd.PeriodDtype):  # only pandas has them
            column = column.dt.to_timestamp()
        if self.frame is not None and column.dtype != np.float64 and name in self.frame.columns:
            own = self.frame.get_column(name)
            if len(own) == len(column) and _pandas_column(own).equals(column.reset_index(drop=True)):
                return own
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf" and not column.hasnans:
            return nw.new_series(name, column.to_numpy(), backend=backend)
        cells = column.astype(object).where(column.notna(), None).tolist()  # a gap is a null, not NaN
        if own is not None:
            with suppress(TypeError, ValueError, ArithmeticError, NotImplementedError, *_errors_of(backend)):
                if (typed := _in_type_of(own, column, cells)).to_list() == cells:
                    return typed
        return nw.new_series(name, cells, nw.Float64() if column.dtype.kind == "f" else None, backend=backend)


def to_pandas(data: Any) -> tuple[pd.DataFrame, FrameKind] | None:
    """A frame that narwhals knows as a DataFrame, with its kind. Anything else gives None."""
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return None
    # A Polars frame can be edited in place, and its clone shares the memory until then.
    eager = frame.collect() if isinstance(frame, nw.LazyFrame) else frame.clone()
    kind = FrameKind(str(frame.implementation.value), isinstance(frame, nw.LazyFrame))
    if eager.implementation.is_pandas_like():
        return eager.to_pandas(), replace(kind, frame=eager)
    columns = pd.DataFrame({name: _pandas_column(eager.get_column(name)) for name in eager.columns})
    if eager.implementation.is_pyarrow():
        columns = arrow_index.labelled(columns, eager.to_native().schema)
    return columns, replace(kind, frame=eager)


def _pandas_column(series: Any) -> pd.Series:
    """Not `to_pandas`, which needs pyarrow and rounds whole numbers that stand beside a null."""
    dtype = series.dtype
    is_whole = dtype == nw.Boolean or (dtype.is_integer() and "128" not in str(dtype))
    if dtype.is_float() or (is_whole and not series.null_count()):
        return pd.Series(series.to_numpy())
    if is_whole:
        return pd.Series(series.to_list(), dtype="boolean" if dtype == nw.Boolean else str(dtype))
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        return series.to_native().to_pandas().rename(None)
    cells = pd.Series(series.to_list(), dtype=object)
    if dtype == nw.Enum:
        return cells.astype(pd.CategoricalDtype(dtype.categories, ordered=True))
    if dtype == nw.Categorical:
        return cells.astype("category")
    return cells.infer_objects() if dtype in (nw.Datetime, nw.Duration, nw.String) else cells


def _errors_of(backend: Any) -> list[type[Exception]]:
    """Those of Arrow derive from Python's own, and those of Polars do not."""
    return [backend.to_native_namespace().exceptions.PolarsError] if backend.is_polars() else []


def _in_type_of(own: Any, column: pd.Series, cells: list[Any]) -> Any:
    """Through the library itself, since narwhals' types leave out widths, orders and the like."""
    library, native = own.implementation.to_native_namespace(), own.to_native()
    if own.implementation.is_polars():
        return nw.from_native(library.Series(own.name, cells, native.dtype, strict=False), series_only=True)
    if isinstance(column.dtype, pd.CategoricalDtype):
        array = library.array(column).cast(native.type)
    else:
        array = library.array(cells, native.type)
    return nw.from_native(library.chunked_array([array]), series_only=True)
