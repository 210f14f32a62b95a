"""AnnData files, through the `h5ad` extra: the matrix X or a layer, with its cell and gene names."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.files.scratch import copied
from ngsi.io.files.source import Source
from ngsi.io.frames.arrays import check_matrix, from_matrix, is_plain
from ngsi.io.options import ReadOptions, choose_one
from ngsi.io.table import Table
from ngsi.io.wording import listed
from ngsi.limits import check_expansion, check_size, is_large


def read(source: Source, options: ReadOptions) -> Table:
    try:
        import h5py
    except ImportError as error:
        raise InputError(f"reading {source.name} needs h5py: pip install 'ngsi[h5ad]'") from error

    with h5py.File(source.path, "r") as file:
        nodes = {"X": file["X"]} if "X" in file else {}
        nodes |= {name: node for name, node in file.get("layers", {}).items() if name != "X"}
        raw = next((name for name in ("raw/X", "raw.X") if name in file and "raw" not in nodes), None)
        nodes |= {"raw": file[raw]} if raw else {}
        if not nodes:
            raise InputError(f"{source.name} is an HDF5 file, but not AnnData: it has no matrix X")
        shapes = {name: " x ".join(f"{n:,}" for n in _shape_of(node)) for name, node in nodes.items()}
        chosen = choose_one(shapes, options.select or ("X" if "X" in nodes else None), source.name, "layer")
        matrix = _matrix_of(nodes[chosen], source, not options.keep_original)
        table = from_matrix(matrix, source=source.name, keep_original=options.keep_original)
        genes = raw.replace("X", "var") if raw and chosen == "raw" else "var"
        rows, columns = _names_of(file.get("obs"), source), _names_of(file.get(genes), source)
    if rows is not None and columns is not None and (len(rows), len(columns)) == table.shape:
        table.row_labels, table.column_labels = rows, columns
        table.is_frame = table.has_header = table.has_row_labels = True
    if others := [name for name in nodes if name != chosen]:
        table.notes.append(f"Used {chosen!r}. --select can choose another layer: {listed(others)}.")
    return table.without(options.drop).checked()


def _shape_of(node: Any) -> tuple[int, ...]:
    shape = (
        node.shape if hasattr(node, "shape") else node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
    )
    return tuple(int(length) for length in shape)


def _matrix_of(node: Any, source: Source, tiled: bool) -> Any:
    """A large one is mapped if it is stored plainly, and else unpacked a run at a time."""
    shape = _shape_of(node)
    if hasattr(node, "dtype"):
        check_matrix(shape, node.dtype, source.name)
        check_size(shape, source=source.name, tiled=tiled)
        if not (tiled and is_large(shape)):
            return _loaded(node, source)
        offset = node.id.get_offset() if source.path == source.origin and is_plain(node.dtype) else None
        if offset is not None:
            return np.memmap(source.path, node.dtype, "r", offset, shape)
        return _unpacked(node, node.dtype if is_plain(node.dtype) else float, source)
    by_column = "csc" in str(node.attrs.get("encoding-type", node.attrs.get("h5sparse_format")))
    check_size(shape, stored=node["data"].size, source=source.name, tiled=tiled and not by_column)
    check_matrix(shape, node["data"].dtype, source.name)
    # These are the types that SciPy and the analysis take without a copy.
    index = np.int32 if node["data"].size < 2**31 else np.int64
    data, indices, ends = (
        _unpacked(node[part], dtype, source)
        for part, dtype in (("data", float), ("indices", index), ("indptr", index))
    )
    matrix = (sparse.csc_array if by_column else sparse.csr_array)(
        (data, indices, ends), (shape[0], shape[1])
    )
    matrix.check_format()  # SciPy's compiled loops trust the indices
    matrix.sum_duplicates()
    return matrix


def _unpacked(dataset: Any, dtype: Any, source: Source) -> Any:
    check_expansion(dataset.size * dataset.dtype.itemsize, source.size, source.name)
    return copied(dataset, dtype)


def _names_of(axis: Any, source: Source) -> pd.Index | None:
    if axis is None:
        return None
    if hasattr(axis, "dtype"):  # before AnnData 0.7: one array of records, the name first
        names = [record[0] for record in _loaded(axis, source)]
    elif (node := axis.get(axis.attrs.get("_index", "_index"))) is None:
        return None
    else:
        names = _column_of(node, source)
    return pd.Index([name.decode(errors="replace") if isinstance(name, bytes) else name for name in names])


def _column_of(node: Any, source: Source) -> list[Any]:
    if hasattr(node, "dtype"):
        if "categories" not in node.attrs:
            return list(_loaded(node, source).tolist())
        codes, categories = node, node.file[node.attrs["categories"]]  # before AnnData 0.8
    elif "codes" in node:
        codes, categories = node["codes"], node["categories"]
    else:  # nullable strings are a group of values and a mask
        return _column_of(node["values"], source)
    names = [*_column_of(categories, source), None]  # a gap has the code -1
    return [names[code] for code in _loaded(codes, source)]


def _loaded(dataset: Any, source: Source) -> Any:
    check_expansion(dataset.size * dataset.dtype.itemsize, source.size, source.name)
    return dataset[()]
