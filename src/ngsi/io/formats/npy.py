"""NumPy's .npy files."""

import math
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy_format

from ngsi.errors import InputError
from ngsi.io.files.source import Source
from ngsi.io.frames.arrays import check_matrix, from_matrix, is_plain
from ngsi.io.frames.from_pandas import from_frame
from ngsi.io.options import ReadOptions
from ngsi.io.table import Table
from ngsi.limits import check_size, is_large


def read(source: Source, options: ReadOptions) -> Table:
    with source.path.open("rb") as handle:
        return read_array(handle, source.size, source.name, options, mappable=source.path == source.origin)


def read_header(handle: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and type that the file claims, without loading it."""
    first_version = npy_format.read_magic(handle) == (1, 0)
    read_fields = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    shape, _, dtype = read_fields(handle)
    return shape, dtype


def read_array(
    handle: IO[bytes], n_bytes: int, name: str, options: ReadOptions, *, mappable: bool = False
) -> Table:
    """Load the array once its header has passed every check. A large one is mapped instead."""
    shape, dtype = read_header(handle)
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled Python objects, which are never loaded. Save it as floats")
    is_records = dtype.names is not None and len(shape) == 1
    is_vector = len(shape) == 1 and not is_records
    shape += (1,) * is_vector
    if not is_records:
        check_matrix(shape, dtype, name, allowed="biufU")
    mapped = mappable and is_large(shape) and is_plain(dtype) and not options.keep_original
    check_size((shape[0], len(dtype.names or ())) if is_records else shape, source=name, tiled=mapped)
    if (promised := math.prod(shape) * dtype.itemsize) > n_bytes - handle.tell():
        raise InputError(
            f"{name} is truncated: its header promises {promised:,} bytes, but it has {n_bytes:,}"
        )
    handle.seek(0)
    array = (
        np.load(handle.name, mmap_mode="r") if mapped else npy_format.read_array(handle, allow_pickle=False)
    )
    if is_records:
        return from_frame(pd.DataFrame(array), options, source=name, from_file=True)
    table = from_matrix(array.reshape(shape), source=name, keep_original=options.keep_original)
    return replace(table, is_vector=is_vector).without(options.drop).checked()
