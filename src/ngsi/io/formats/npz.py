"""NumPy's .npz archives, including the sparse matrices that SciPy saves in them."""

import math

import numpy as np
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.files.source import Source, open_archive
from ngsi.io.formats.npy import read_array, read_header
from ngsi.io.frames.arrays import from_matrix
from ngsi.io.options import ReadOptions, choose_one
from ngsi.io.table import Table
from ngsi.limits import check_size


def read(source: Source, options: ReadOptions) -> Table:
    with open_archive(source) as archive:
        shapes = {}
        for member in archive.infolist():
            with archive.open(member) as handle:
                shape, dtype = read_header(handle)
            if not dtype.hasobject and math.prod(shape) * dtype.itemsize > member.file_size:
                raise InputError(f"{source.name} is truncated: an array is shorter than its shape {shape}")
            shapes[member.filename.removesuffix(".npy")] = shape, dtype
        if {"format", "shape", "data"} <= shapes.keys():
            return _read_sparse(source, math.prod(shapes["data"][0]), options)
        matrices = {
            name: f"{shape[0]:,} x {shape[1]:,}"
            for name, (shape, dtype) in shapes.items()
            if len(shape) == 2 and min(shape) > 1 and dtype.kind in "biuf"
        }
        # A lone or a named array is let through, so that the error can say what is wrong with it.
        if options.select in shapes or (len(shapes) == 1 and options.select is None):
            chosen = options.select or next(iter(shapes))
        else:
            chosen = choose_one(matrices, options.select, source.name, "matrix")
        member = archive.getinfo(f"{chosen}.npy")
        with archive.open(member) as handle:
            table = read_array(handle, member.file_size, source.name, options)
    if len(shapes) > 1:
        table.notes.append(f"Used the array {chosen!r}, one of {len(shapes)} in the file.")
    return table


def _read_sparse(source: Source, stored: int, options: ReadOptions) -> Table:
    with np.load(source.path, allow_pickle=False) as arrays:
        check_size(tuple(arrays["shape"]), stored=stored, source=source.name)
    matrix = sparse.load_npz(source.path)
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy's compiled loops trust the indices
    return from_matrix(matrix, source=source.name).without(options.drop).checked()
