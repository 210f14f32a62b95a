"""Arrays as large as a table, which lie in a temporary file when memory is short."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngsi import limits, progress

_CELLS_PER_BLOCK = 2**20


def allocate(
    shape: tuple[int, ...], dtype: DTypeLike = float, order: Literal["C", "F"] = "C"
) -> NDArray[Any]:
    """Like ``np.empty``. The file has no name, so it goes with the array even if the process is killed."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if limits.stays_in_memory(n_bytes):
        return np.empty(shape, dtype, order)
    folder = tempfile.gettempdir()
    limits.check_disk(n_bytes, shutil.disk_usage(folder).free, folder)
    with tempfile.TemporaryFile(prefix="ngsi-") as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape, order=order))


def runs_of_rows(shape: tuple[int, ...], multiple: int = 1) -> Iterator[slice]:
    """One pass in blocks of rows, which keeps temporaries small, and shows as progress."""
    height = max(1, _CELLS_PER_BLOCK // max(1, math.prod(shape[1:])) // multiple) * multiple
    for start in range(0, shape[0], height):
        progress.advance(min(height, shape[0] - start) / shape[0])
        yield slice(start, start + height)


def float_type(shape: tuple[int, ...], *dtypes: DTypeLike) -> np.dtype[Any]:
    """Double precision, unless the table is large and single precision holds all its values exactly."""
    single = limits.is_large(shape) and all(np.can_cast(dtype, np.float32) for dtype in dtypes)
    return np.dtype(np.float32 if single else np.float64)


def copied(source: Any, dtype: DTypeLike, columns: NDArray[Any] | None = None) -> NDArray[Any]:
    """An array or an HDF5 dataset, or the columns with these positions."""
    copy = allocate(source.shape if columns is None else (source.shape[0], len(columns)), dtype)
    # A compressed chunk is unpacked whole, however little of it is wanted.
    for rows in runs_of_rows(source.shape, (getattr(source, "chunks", None) or (1,))[0]):
        copy[rows] = source[rows] if columns is None else source[rows][:, columns]
    return copy
