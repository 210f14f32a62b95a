"""Notice that a table which was too large to copy has been edited since."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ngsi.errors import InputError
from ngsi.io.files.scratch import runs_of_rows
from ngsi.io.table import is_sparse


@dataclass(frozen=True)
class Fingerprint:
    checksum: int
    #: The cells are read in the order in which they lay in memory, which is several times quicker.
    by_columns: bool

    @classmethod
    def of(cls, values: Any) -> Self:
        by_columns = not is_sparse(values) and abs(values.strides[0]) < abs(values.strides[1])
        return cls(_checksum(values, by_columns), by_columns)

    def check(self, values: Any) -> None:
        if _checksum(values, self.by_columns) != self.checksum:
            raise InputError(
                "The data has changed since it was fitted. So large a table is not copied, and this answer "
                "needs it as it was. Undo the change, or fit a copy of the table."
            )


def _checksum(values: Any, by_columns: bool) -> int:
    dense = values.T if by_columns else values
    checksum = 0
    for array in (values.data, values.indices, values.indptr) if is_sparse(values) else (dense,):
        for rows in runs_of_rows(array.shape):
            checksum = zlib.crc32(np.ascontiguousarray(array[rows]).data, checksum)
    return checksum
