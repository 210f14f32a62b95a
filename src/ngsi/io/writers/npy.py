"""NumPy's .npy files, which hold the numbers alone."""

from pathlib import Path

import numpy as np

from ngsi.errors import InputError
from ngsi.io.wording import listed
from ngsi.io.writers.copy import Column, Copy


def check(copy: Copy) -> list[str]:
    held = _held(copy)
    if not held:
        raise InputError("the format holds only numbers, and the table has none. Use .csv")
    notes = []
    if copy.header or len(held) < len(copy.columns):
        notes.append("holds the modelled numbers alone, without names, labels or other columns")
    if rounded := [column.name for column in held if column.exceeds_floats]:
        notes.append(
            f"rounds whole numbers of over 15 digits in {listed(rounded)}, unless all cells are whole"
        )
    return notes


def write(copy: Copy, target: Path, extension: str) -> None:
    held = _held(copy)
    whole = len({column.cells.dtype for column in held}) == 1 and all(
        column.cells.dtype.kind in "iu" and not len(column.filled) for column in held
    )
    matrix = np.empty((copy.n_rows, len(held)), held[0].cells.dtype if whole else np.float64)
    for at, column in enumerate(held):
        matrix[:, at] = column.cells if whole or column.numbers is None else column.numbers
        matrix[column.filled, at] = column.fills
    with target.open("wb") as file:  # given a name, NumPy would extend "OUT.NPY"
        np.save(file, matrix, allow_pickle=False)


def _held(copy: Copy) -> list[Column]:
    if copy.n_added or (copy.table is not None and copy.table.is_frame):
        return [column for column in copy.columns if column.numbers is not None]
    return [column for column in copy.columns[copy.n_labels :] if column.cells.dtype.kind in "biuf"]
