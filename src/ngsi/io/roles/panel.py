"""Find the columns that tell apart the rows of a panel, such as country and year."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_PERIOD_NAME = re.compile(
    r"(?i)(.*[\W_])?(year|yr|fyear|jahr|ann[ée]e|a[ñn]o|anno|quarter|qtr|month|week|day|wave|period|round|visit"
    r"|session|trial|time|timepoint)|t"
)
_LEAST_ROWS = 6
_MOST_UNIT_CANDIDATES = 4
# With its keys set aside, a table of one measurement could not be analysed at all.
_LEAST_MEASURED = 2


def find_panel_keys(
    names: Sequence[Hashable],
    numeric: Mapping[int, NDArray[np.float64]],
    labelling: Sequence[int],
    cells_of: Callable[[int], Any],
) -> list[int]:
    """The positions of the unit's column, if one is needed, and of the periods; none if it is no panel.

    `labelling` are the columns that are not data, and `cells_of` gives the cells of one.
    """
    periods = [at for at, column in numeric.items() if names_period(names[at]) and _repeats_whole(column)]
    n_measured = len(numeric) - len(periods)
    if not periods or n_measured < _LEAST_MEASURED:
        return []
    times = pd.DataFrame({at: numeric[at] for at in periods})
    n_rows, n_times = len(times), len(times.drop_duplicates())
    if n_times == n_rows:
        return periods
    first = min(numeric)
    numbered = [first] if first not in periods and n_measured > _LEAST_MEASURED else []
    for unit in [*labelling[:_MOST_UNIT_CANDIDATES], *numbered]:
        if unit in numbered and not _repeats_whole(numeric[unit]):
            continue
        units = pd.Series(numeric[unit] if unit in numbered else cells_of(unit)).astype(str).to_numpy()
        n_units = len(set(units))
        # Numbers name units only if they fill most of the grid, which measurements would not do by chance.
        if 2 * n_units > n_rows or (unit in numbered and n_units * n_times > 1.5 * n_rows):
            continue
        if not times.assign(unit=units).duplicated().any():
            return [unit, *periods]
    return []


def names_period(name: Hashable) -> bool:
    return isinstance(name, str) and _PERIOD_NAME.fullmatch(name.strip()) is not None


def _repeats_whole(column: NDArray[np.float64]) -> bool:
    if len(column) < _LEAST_ROWS or not np.all(column == np.rint(column)):
        return False
    return 1 < len(np.unique(column)) <= 0.6 * len(column)
