"""AnnData files, through the `h5ad` extra: the matrix X or a layer, with its genes and annotated cells."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.cells.original import cells_of, columns_of
from ngsi.io.files.scratch import copied
from ngsi.io.files.source import Source
from ngsi.io.formats.feature_types import wanted_features
from ngsi.io.frames.arrays import check_matrix, from_matrix, is_plain
from ngsi.io.options import ReadOptions, choose_one
from ngsi.io.table import Table, is_sparse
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
        axes = "obs", raw.replace("X", "var") if raw and chosen == "raw" else "var"
        cells, genes = (_annotations(file, axis, source) for axis in axes)
    if cells is not None and genes is not None and (len(cells), len(genes)) == matrix.shape:
        table = _annotated(matrix, cells, genes, source.name, options)
    else:
        table = from_matrix(matrix, source=source.name, keep_original=options.keep_original)
    if others := [name for name in nodes if name != chosen]:
        table.notes.append(f"Used {chosen!r}. --select can choose another layer: {listed(others)}.")
    return table.without(options.drop).checked()


def _annotated(
    matrix: Any, cells: pd.DataFrame, genes: pd.DataFrame, name: str, options: ReadOptions
) -> Table:
    """What is known of the cells follows the genes, as columns that are not data."""
    wanted, notes = wanted_features(list(genes.get("feature_types", ())), options)
    if wanted is not None:
        matrix = matrix[:, wanted] if is_sparse(matrix) else copied(matrix, matrix.dtype, wanted)
        genes = genes.iloc[wanted]
    table = from_matrix(matrix, source=name, keep_original=options.keep_original)
    table.row_labels, table.column_labels = cells.index, genes.index
    table.is_frame = table.has_header = table.has_row_labels = True
    table.notes += notes
    if len(cells.columns):
        cells = cells.rename(columns={name: f"obs.{name}" for name in cells.columns if name in genes.index})
        table.input_columns, table.annotations = genes.index.append(cells.columns), list(cells.columns)
        table.set_aside = dict(enumerate(columns_of(cells, index=False), len(genes)))
        table.notes.append(f"Set aside what obs says of each cell: {listed(cells.columns)}.")
    if table.original is not None:
        labels, *others = map(cells_of, columns_of(cells, index=True))
        table.original.columns = [labels, *table.original.columns, *others]
    return table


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


def _annotations(file: Any, axis: str, source: Source) -> pd.DataFrame | None:
    """The frame `obs` or `var`, with the names as its index."""
    if (node := file.get(axis)) is None:
        return None
    if hasattr(node, "dtype"):  # before AnnData 0.7: records, the name first, with the categories in `uns`
        records, columns = _loaded(node, source), {}
        for name in records.dtype.names:
            columns[name] = _decoded(records[name])
            if (categories := file.get(f"uns/{name}_categories")) is not None:
                columns[name] = pd.Categorical.from_codes(records[name], _column_of(categories, source))
    elif (index := node.attrs.get("_index", "_index")) in node:
        names = (index, *node.attrs.get("column-order", ()))
        columns = {name: _column_of(node[name], source) for name in names}
    else:
        return None
    labels = columns.pop(next(iter(columns)))
    return pd.DataFrame(columns, pd.Index(list(labels)))


def _column_of(node: Any, source: Source) -> Any:
    if hasattr(node, "dtype"):
        if "categories" not in node.attrs:
            return _decoded(_loaded(node, source))
        codes, categories = node, node.file[node.attrs["categories"]]  # before AnnData 0.8
    elif "codes" in node:
        codes, categories = node["codes"], node["categories"]
    else:  # a nullable column
        values = pd.Series(pd.array(_column_of(node["values"], source)))
        return values.mask(_loaded(node["mask"], source)).array
    ordered = bool(node.attrs.get("ordered", categories.attrs.get("ordered")))
    return pd.Categorical.from_codes(_loaded(codes, source), _column_of(categories, source), ordered)


def _decoded(cells: Any) -> Any:
    if cells.dtype.kind not in "OS":
        return cells
    return [cell.decode(errors="replace") for cell in cells.tolist()]


def _loaded(dataset: Any, source: Source) -> Any:
    check_expansion(dataset.size * dataset.dtype.itemsize, source.size, source.name)
    return dataset[()]
