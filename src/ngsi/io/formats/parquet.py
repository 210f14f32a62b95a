"""Parquet files, through the `parquet` extra."""

import pandas as pd

from ngsi.errors import InputError
from ngsi.io.convert import from_frame
from ngsi.io.options import ReadOptions
from ngsi.io.source import Source
from ngsi.io.table import Table, locate_columns
from ngsi.limits import check_expansion, check_size

_ROWS_PER_BATCH = 4096


def read(source: Source, options: ReadOptions) -> Table:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError as error:
        raise InputError(f"reading {source.name} needs pyarrow: pip install 'ngsi[parquet]'") from error

    with source.path.open("rb") as handle:
        file = parquet.ParquetFile(handle)
        metadata = file.metadata
        check_size((metadata.num_rows, metadata.num_columns), source=source.name)
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        declared = max(
            sum(group.total_byte_size for group in groups), metadata.num_rows * metadata.num_columns
        )
        check_expansion(declared, source.size, source.name)
        # Repeated values are stored once, so the true size shows only while decoding.
        batches, expanded = [], 0
        for batch in file.iter_batches(_ROWS_PER_BATCH):
            expanded += batch.nbytes
            check_expansion(expanded, source.size, source.name)
            batches.append(batch)
        frame = pyarrow.Table.from_batches(batches, file.schema_arrow).to_pandas()
    del batches
    return from_frame(
        _with_row_labels(frame, source.name, options),
        source=source.name,
        drop=options.drop,
        keep=options.keep,
        missing=options.missing_words,
        from_file=True,
    )


def _with_row_labels(frame: pd.DataFrame, name: str, options: ReadOptions) -> pd.DataFrame:
    if options.wants_no_row_labels or 0 in frame.shape:
        return frame
    if options.row_labels is not None:
        position = locate_columns(frame.columns, options.row_labels, name, "take the row labels from")[0]
        return frame.set_index(frame.columns[position])
    first = frame.iloc[:, 0]
    names_rows = pd.api.types.infer_dtype(first) in ("string", "date", "datetime64") and first.is_unique
    return frame.set_index(first.name) if names_rows and isinstance(frame.index, pd.RangeIndex) else frame
