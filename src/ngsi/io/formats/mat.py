"""MATLAB files up to version 7, with matrices found inside cell arrays and structs too."""

import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from scipy import io

from ngsi.errors import InputError
from ngsi.io.files.source import Source
from ngsi.io.frames.arrays import from_matrix
from ngsi.io.options import ReadOptions, choose_one
from ngsi.io.table import Table, is_sparse
from ngsi.limits import check_expansion, check_memory

_HEADER_BYTES = 128
_COMPRESSED_ELEMENT = 15
# Enough for a variable's class, shape and name.
_OPENING_BYTES = 4096
# Deflate expands at most about a thousandfold, so a piece this long stays small.
_PIECE_BYTES = 2**14


def read(source: Source, options: ReadOptions) -> Table:
    header = source.head(_HEADER_BYTES)
    if header.startswith(b"MATLAB 7.3"):
        raise InputError(f"{source.name} is a MATLAB 7.3 file. Save it again in MATLAB with the option -v7")
    is_version_5 = header.startswith(b"MATLAB")
    expanded, openings = _survey(source, header) if is_version_5 else (source.size, [])
    check_memory(expanded, source.name)
    for variable in openings if is_version_5 else [str(source.path)]:
        _check_shapes(variable, expanded, source.name)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Duplicate variable name .None")  # SciPy's name for any object
        variables = io.loadmat(str(source.path), appendmat=False)
    matrices = {
        path: matrix
        for name, value in variables.items()
        if not name.startswith("__")
        for path, matrix in _matrices_in(name, value)
    }
    shapes = {path: f"{matrix.shape[0]:,} x {matrix.shape[1]:,}" for path, matrix in matrices.items()}
    chosen = choose_one(shapes, options.select, source.name, "matrix")
    if is_sparse(matrices[chosen]) and matrices[chosen].format == "csc":
        matrices[chosen].check_format()  # SciPy's compiled loops trust the indices
    table = from_matrix(matrices[chosen], source=source.name, keep_original=options.keep_original)
    table.notes.append(f"Used the variable {chosen!r}.")
    return table.without(options.drop).checked()


def _check_shapes(file: Any, expanded: int, source: str) -> None:
    with suppress(TypeError):  # SciPy cannot describe a string or another object, though it can load past one
        for name, shape, kind in io.whosmat(file, appendmat=False):
            # A logical matrix may be sparse too. Every cell of any other takes at least a byte.
            if kind not in ("sparse", "logical", "struct") and math.prod(shape) > expanded:
                raise InputError(f"{source} is truncated: it is too short for {name!r} of shape {shape}")


def _matrices_in(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each matrix under a variable, with the expression that MATLAB would use for it."""
    if isinstance(value, io.matlab.MatlabOpaque) or not (isinstance(value, np.ndarray) or is_sparse(value)):
        return
    if value.dtype.names:
        for number, record in enumerate(value.ravel(order="F"), start=1):
            owner = path if value.size == 1 else f"{path}({number})"
            for field in value.dtype.names:
                yield from _matrices_in(f"{owner}.{field}", record[field])
    elif value.dtype.kind == "O":
        for number, cell in enumerate(value.ravel(order="F"), start=1):
            yield from _matrices_in(f"{path}{{{number}}}", cell)
    elif value.dtype.kind in "biufc" and value.ndim == 2 and min(value.shape) > 1:
        yield path, value


def _survey(source: Source, header: bytes) -> tuple[int, list[Any]]:
    """Measure the variables without keeping them, as SciPy would inflate whatever it is given.

    Also gives the start of each variable as a file of its own.
    """
    tag = struct.Struct("<II" if header.endswith(b"IM") else ">II")
    expanded, openings = 0, []
    with source.path.open("rb") as handle:
        handle.seek(_HEADER_BYTES)
        while len(packed := handle.read(tag.size)) == tag.size:
            kind, length = tag.unpack(packed)
            end = handle.tell() + length
            if end > source.size:
                raise InputError(f"{source.name} is truncated: a variable runs past the end of the file")
            openings.append(BytesIO(header + packed + handle.read(min(length, _OPENING_BYTES))))
            handle.seek(end - length)
            if kind != _COMPRESSED_ELEMENT:
                expanded += length
                handle.seek(end)
            inflater = zlib.decompressobj()
            while piece := handle.read(min(_PIECE_BYTES, end - handle.tell())):
                expanded += len(inflater.decompress(piece))
                check_expansion(expanded, handle.tell(), source.name)
    return expanded, openings
