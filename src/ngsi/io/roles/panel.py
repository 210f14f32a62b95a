"""Find the columns that tell apart the rows of a panel, such as country and year."""

import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from itertools import combinations, permutations, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Codes = NDArray[np.intp]

_PERIOD = (
    r"year|yr|fyear|jahr|ann[ée]e|a[ñn]o|anno|quarter|qtr|month|week|day|wave|period|round|visit|session|trial"
    r"|time|timepoint|ds"
)
_BARE_NAME = re.compile(rf"(?i){_PERIOD}|t")
_PERIOD_NAME = re.compile(rf"(?i)(?!.*[\W_](per|a|each|every)[\W_])(.*[\W_])?({_PERIOD})|t")
_LEAST_ROWS = 6
_MOST_UNIT_CANDIDATES, _MOST_PERIOD_CANDIDATES, _MOST_PERIODS = 4, 8, 3
# Measurements that would share their values in this many pairs of rows by chance, and never do, are keys.
_CONVINCING_REPEATS = 7


def find_panel_keys(
    names: Sequence[Hashable],
    numeric: Mapping[int, NDArray[np.float64]],
    labelling: Sequence[int],
    cells_of: Callable[[int], Any],
) -> list[int]:
    """The positions of the unit's column, if one is needed, and of the periods; none if it is no panel.

    A name only makes a column a candidate: the values must tell the rows apart, and not by chance.
    `labelling` are the columns that are not data, and `cells_of` gives the cells of one.
    """
    periods = [at for at, column in numeric.items() if names_period(names[at]) and _repeats_whole(column)]
    if not periods:
        return []
    bare = [at for at in periods if _BARE_NAME.fullmatch(str(names[at]).strip())]
    times = {at: _codes(numeric[at]) for at in list(dict.fromkeys(bare + periods))[:_MOST_PERIOD_CANDIDATES]}
    units = {at: _codes(pd.Series(cells_of(at)).astype(str)) for at in labelling[:_MOST_UNIT_CANDIDATES]}
    if (first := min(numeric)) not in periods and _repeats_whole(numeric[first]):
        units[first] = _codes(numeric[first])
    units = {at: codes for at, codes in units.items() if 2 * (codes.max() + 1) <= len(codes)}
    choices = product(range(1, _MOST_PERIODS + 1), (None, *units))
    for unit, own in ((unit, own) for size, unit in choices for own in combinations(times, size)):
        moments, whose = _joined([times[at] for at in own]), None if unit is None else units[unit]
        codes = [times[at] for at in own] if whose is None else [whose, moments]
        if _joined(codes).max() + 1 < len(moments):
            continue
        is_shown = _fills_grid(codes)
        # Numbers name units only if they fill most of the grid, which measurements would not do by chance.
        if not is_shown and unit not in numeric:
            is_sorted = set(own) <= set(bare) and _is_in_order(whose, [numeric[at] for at in own])
            is_shown = is_sorted or _chance_repeats(codes) >= _CONVINCING_REPEATS
        # A quarter beside the month tells the time as well.
        coarser = [at for at in times if at in bare and _joined([moments, times[at]]).max() == moments.max()]
        keys = [*([] if unit is None else [unit]), *sorted({*own, *coarser})]
        if is_shown and numeric.keys() - keys:
            return keys
    return []


def are_keys(labels: list[Codes], times: Codes, *, doubted: bool) -> bool:
    """Whether these name the units of a panel. `doubted` ones must also do so beyond chance."""
    if math.prod(int(codes.max()) + 1 for codes in (*labels, times)) < 0.99 * len(times):
        return False
    units = _joined(labels)
    repeats = len(times) - _joined([units, times]).max() - 1
    if 2 * (units.max() + 1) > len(times) or repeats > 0.01 * len(times):
        return False
    return (
        not doubted
        or _fills_grid([units, times])
        or _chance_repeats([units, times]) >= _CONVINCING_REPEATS * (1 + repeats)
    )


def _codes(cells: Any) -> Codes:
    return np.asarray(pd.factorize(cells, use_na_sentinel=False)[0])


def _joined(columns: list[Codes]) -> Codes:
    """One code for each combination that occurs."""
    return reduce(lambda left, right: _codes(left * (right.max() + 1) + right), columns)


def _fills_grid(keys: list[Codes]) -> bool:
    return math.prod(int(codes.max()) + 1 for codes in keys) <= 1.5 * len(keys[0])


def _chance_repeats(keys: list[Codes]) -> float:
    """How many pairs of rows would agree in all these columns, if the columns were independent."""
    pairs = math.comb(len(keys[0]), 2)
    sizes = (np.bincount(codes) for codes in keys)
    return pairs * math.prod(float(np.sum(own * (own - 1) / 2)) / pairs for own in sizes)


def _is_in_order(units: Codes | None, periods: list[NDArray[np.float64]]) -> bool:
    """Whether the rows come unit by unit, and within each in order of time."""
    first = [] if units is None else [units]
    return any(
        pd.MultiIndex.from_arrays([*first, *(sign * column for column in order)]).is_monotonic_increasing
        for order in permutations(periods)
        for sign in (1, -1)
    )


def names_period(name: Hashable) -> bool:
    return isinstance(name, str) and _PERIOD_NAME.fullmatch(name.strip()) is not None


def _repeats_whole(column: NDArray[np.float64]) -> bool:
    if len(column) < _LEAST_ROWS or not np.all(column == np.rint(column)):
        return False
    return 1 < len(np.unique(column)) <= 0.6 * len(column)
