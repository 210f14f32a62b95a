"""The input's own cells, from which a written copy takes everything that was not filled."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

#: Floats hold every whole number up to here.
LARGEST_EXACT = 2**53
#: Of a worksheet's cell: the row from 1 and the column from 0.
Place = tuple[int, int]


class ErrorCell(str):
    """A workbook's error value, such as #REF!, as opposed to text that reads the same."""


@dataclass
class Workbook:
    """A whole .xlsx file, and what a copy must know of the sheet that was read."""

    archive: bytes
    #: The sheet's file in the archive.
    member: str
    #: How many of the sheet's columns lie before the table.
    left: int
    #: With references such as D2.
    formulas: dict[Place, str]
    #: The first and the last cell of each merged range.
    merged: list[tuple[Place, Place]]


@dataclass
class Original:
    #: In the order of `Table.every_column`. Each holds NumPy numbers, Python objects with None for a gap, or
    #: the strings of a text file.
    columns: list[NDArray[Any]]
    #: The rows above the data, with names, groups and units, where the input has more than its names.
    header: list[list[Any]] | None = None
    #: What the input holds besides the table, described for a note.
    left_out: list[str] = field(default_factory=list)
    #: How many blank columns lie before the table.
    first_column: int = 0
    #: The line, or the row of the sheet, on which each row starts.
    lines: list[int] = field(default_factory=list)
    header_lines: list[int] = field(default_factory=list)
    #: The Arrow table of a Parquet file, whose types only Arrow can hold.
    arrow: Any = None
    workbook: Workbook | None = None


def columns_of(frame: pd.DataFrame, *, index: bool) -> list[pd.Series]:
    """The columns on a default index. With `index`, its levels are put before them."""
    levels = [
        pd.Series(frame.index.get_level_values(at)) for at in range(frame.index.nlevels if index else 0)
    ]
    return levels + [column for _, column in frame.reset_index(drop=True).items()]


def cells_of(column: pd.Series) -> NDArray[Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column)
    return np.where(np.asarray(column.isna()), np.array(None), column.astype(object).to_numpy())
