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
    whole = bool(np.all(names == np.rint(names)))
    if whole and _share_of_years(names) == 1 and _share_of_years(cells) < 0.5:
        return True
    in_order = bool(_in_order(names[None])[0])
    counts_up = np.array_equal(names, np.arange(len(names)))
    if (
        whole
        and np.mean(cells != np.rint(cells)) > 0.8
        and (len(names) > 3 or counts_up or in_order & has_words)
    ):
        return True
    if not in_order or len(names) < 3:
        return False
    if len(names) >= _EVEN_BY_DESIGN and _evenly_spaced(names[None])[0]:
        return bool(np.mean(_evenly_spaced(below)) < 0.2)
    if np.mean(_in_order(below)) < 0.2 and (len(names) >= _SORTED_BY_DESIGN or (has_words and whole)):
        return bool(len(names) >= _SORTED_BY_DESIGN or _share_outside(names, cells) > 0.5 or counts_up)
    return (whole or len(names) >= _EVEN_BY_DESIGN) and _far_beyond(names, cells)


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
