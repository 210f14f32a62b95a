"""Tell a header of numbers (years, wavelengths, 0 1 2 ...) from a first row of data."""

import numpy as np
from numpy.typing import NDArray

_YEARS = (1700, 2200)
# Chance puts 6 values in even steps, or 10 in order, about once in a million rows.
_EVEN_BY_DESIGN = 6
_SORTED_BY_DESIGN = 10


def looks_like_header(first: NDArray[np.float64], below: NDArray[np.float64], *, has_words: bool) -> bool:
    """Whether `first` (n_columns,) is unlike the rows `below` (n_rows, n_columns) in the way names are.

    `has_words` says that the row also has a name over some numeric column.
    """
    present = np.isfinite(first)
    names, below = first[present], below[:, present]
    cells = below[np.isfinite(below)]
    if len(names) < 2 or len(np.unique(names)) < len(names) or not len(cells):
        return False
    if are_years(names, cells):
        return True
    whole = bool(np.all(names == np.rint(names)))
    fractional_below = bool(np.mean(cells != np.rint(cells)) > 0.8)
    in_order = bool(_in_order(names[None])[0])
    numbered = np.array_equal(names - names[0], np.arange(len(names))) and names[0] in (0, 1)
    if whole and fractional_below and (len(names) > 3 or numbered or (in_order and has_words)):
        return True
    if not in_order or len(names) < 3:
        return False
    if _evenly_spaced(names[None])[0] and np.mean(_evenly_spaced(below)) < 0.3:
        if len(names) >= _EVEN_BY_DESIGN or (fractional_below and len(names) > 4):
            return True
        # pandas numbers its columns from 0. People number theirs from 1, but so may a row of ratings.
        if numbered and (names[0] == 0 or len(names) > 3):
            return _chance_of_row(names, below) < (0.01 if names[0] == 0 else 0.001)
    # Order means nothing where the data trend along the rows, or where other rows are in order too.
    trend = np.mean(np.sign(np.nan_to_num(np.diff(below, axis=1))))
    if abs(trend) < 0.3 and not _in_order(below).any():
        beside_a_name = has_words and whole and _share_outside(names, cells) > 0.5
        if len(names) >= _SORTED_BY_DESIGN or beside_a_name:
            return True
    return (whole or len(names) > 3) and _far_beyond(names, cells)


def are_years(names: NDArray[np.float64], cells: NDArray[np.float64]) -> bool:
    """Whether the finite `names` are all years, above `cells` that mostly are not."""
    names, cells = names[np.isfinite(names)], cells[np.isfinite(cells)]
    return len(names) > 1 and len(cells) > 0 and _share_of_years(names) == 1 and _share_of_years(cells) < 0.5


def _chance_of_row(row: NDArray[np.float64], below: NDArray[np.float64]) -> float:
    """The chance of this very row, if each column drew its cells as the rows below suggest."""
    return float(np.prod((np.sum(below == row, axis=0) + 1) / (len(below) + 1)))


def _share_of_years(values: NDArray[np.float64]) -> float:
    return float(np.mean((values >= _YEARS[0]) & (values <= _YEARS[1]) & (values == np.rint(values))))


def _share_outside(names: NDArray[np.float64], cells: NDArray[np.float64]) -> float:
    return float(np.mean((names < cells.min()) | (names > cells.max())))


def _far_beyond(names: NDArray[np.float64], cells: NDArray[np.float64]) -> bool:
    return len(cells) >= 5 * len(names) and bool(names.min() > cells.max() + 2 * np.ptp(cells))


def _in_order(rows: NDArray[np.float64]) -> NDArray[np.bool_]:
    steps = np.diff(rows, axis=1)
    return np.asarray(np.all(steps > 0, axis=1) | np.all(steps < 0, axis=1))


def _evenly_spaced(rows: NDArray[np.float64]) -> NDArray[np.bool_]:
    steps = np.diff(rows, axis=1)
    return np.asarray(np.all(np.isclose(steps, steps[:, :1], rtol=1e-3, atol=0), axis=1))
