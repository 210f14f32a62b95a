"""Tables with one cell to a line: recognise them, and make them wide."""

import re
import shlex
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ngsi.errors import InputError
from ngsi.io.roles.panel import names_period
from ngsi.io.table import Table, UpperLimits, locate_columns
from ngsi.io.times.dates import time_readings
from ngsi.io.wording import counted, listed, quoted
from ngsi.limits import check_size

LONG_FORMAT = "is in long format"
_MOST_KEY_CANDIDATES = 8
# Measurements that would repeat a pair this often by chance, and hardly ever do, are keys.
_CONVINCING_REPEATS = 10
# Numbers under these names stand for things. Under others they may be the settings of an experiment.
_KEY_NAME = re.compile(
    r"(?i)(user|item|movie|product|customer|subject|sample|gene|cell|variable|question|rater|row|col(umn)?)"
    r"[\W_]?(id|index|n[or]|num(ber)?)?"
)


def long_format_advice(table: Table) -> str | None:
    """What to do about a table whose only numbers are one value for each pair of keys.

    Where one of the keys is a time, the table is a panel, and stands as it is.
    """
    if sparse.issparse(table.values) or not table.is_frame or not 0 < table.shape[1] <= 3:
        return None
    *numeric_keys, value = table.data_positions.tolist()
    if np.any(table.values[:, :-1] % 1 != 0):
        return None
    columns = table.every_column()
    shift = len(columns) - len(table.all_columns)
    present = [at for at, column in enumerate(columns) if str(column.name) not in table.dropped]
    measured = {at + shift for at in numeric_keys}
    candidates = [at for at in present if at != value + shift][:_MOST_KEY_CANDIDATES]
    if any(_tells_time(columns[at]) for at in candidates if at not in measured and _can_key(columns[at])):
        return None
    codes = {
        at: pd.factorize(columns[at], use_na_sentinel=False)[0] for at in candidates if _can_key(columns[at])
    }
    for row, column in combinations(codes, 2):
        if measured <= {row, column} and _are_keys(
            codes[row], codes[column], doubted=bool(measured) or len(present) > 3
        ):
            names = [str(columns[at].name) for at in (row, column, value + shift)]
            return (
                f"{table.source} {LONG_FORMAT}, with one {quoted(names[2])} for each "
                f"{quoted(names[0])} and {quoted(names[1])}. Make it wide with "
                f"--long {shlex.quote(','.join(names))} (read_matrix(path, long={tuple(names)}) in Python)"
            )
    return None


def is_only_keys_and_values(table: Table) -> bool:
    """Of a table that looks long: whether its last column of numbers is the only one that can be measured."""
    return all(_KEY_NAME.fullmatch(str(name)) for name in table.column_labels[:-1])


def _can_key(column: pd.Series) -> bool:
    return column.name is not None and pd.api.types.is_hashable(column.iloc[0])


def _tells_time(column: pd.Series) -> bool:
    return (names_period(column.name) and column.dtype.kind in "iuf") or bool(time_readings(column))


def _are_keys(first: NDArray[np.intp], second: NDArray[np.intp], *, doubted: bool) -> bool:
    n_lines = len(first)
    sizes = np.bincount(first), np.bincount(second)
    if not all(2 <= len(size) <= n_lines / 2 for size in sizes):
        return False
    repeats = n_lines - len(pd.unique(first * len(sizes[1]) + second))
    pairs = [float(np.sum(size * (size - 1))) for size in sizes]
    by_chance = pairs[0] * pairs[1] / (2 * n_lines * (n_lines - 1))
    return bool(20 * repeats <= min(by_chance, n_lines) and (by_chance >= _CONVINCING_REPEATS or not doubted))


def widened(table: Table, names: tuple[str, ...]) -> Table:
    """One row for each value of the first named column, and one column for each value of the second."""
    columns = table.every_column()
    labels = pd.Index([column.name for column in columns], dtype=object)
    row, column, value = (locate_columns(labels, name, table.source, "make it wide by")[0] for name in names)
    if str(labels[value]) not in map(str, table.column_labels):
        raise InputError(f"{table.source}: the last column of --long, {quoted(names[2])}, must hold numbers")
    (rows, row_labels), (places, column_labels) = (_keys(columns[at], table) for at in (row, column))
    check_size((len(row_labels), len(column_labels)), source=f"{table.source} made wide")
    numbers = columns[value].to_numpy()
    values = np.full((len(row_labels), len(column_labels)), np.nan)
    given = ~np.isnan(numbers)
    values[rows[given], places[given]] = numbers[given]
    for line in np.flatnonzero(given & (values[rows, places] != numbers))[:1]:
        whose = (
            f"one {names[0]}" if names[0] in table.dropped else f"{names[0]} {quoted(row_labels[rows[line]])}"
        )
        raise InputError(
            f"{table.source} has different values for {whose} and "
            f"{names[1]} {quoted(column_labels[places[line]])}, first in data row {line + 1}. "
            "Keep one, or average them"
        )
    notes = [
        *table.notes[1:],
        f"Made {counted(len(numbers), 'line')} wide, with a row for each {quoted(names[0])} and a column for "
        f"each {quoted(names[1])}. An absent pair is missing.",
    ]
    if others := [name for name in labels.delete([row, column, value]) if name is not None]:
        notes.append(f"The wide table leaves out {listed(others)}.")
    lines, limited, limits = table.upper_limits
    own = table.column_labels[limited].astype(str) == str(labels[value])
    own &= np.isnan(values[rows[lines], places[lines]])
    return replace(
        table,
        values=values,
        row_labels=row_labels,
        column_labels=column_labels.astype(str).rename(None),
        notes=notes,
        input_columns=None,
        set_aside={},
        dropped=[name for name in table.dropped if name == names[0]],
        has_header=True,
        has_row_labels=True,
        blank_rows=[],
        upper_limits=UpperLimits(rows[lines[own]], places[lines[own]], limits[own]),
        original=None,
    ).checked()


def _keys(column: pd.Series, table: Table) -> tuple[NDArray[np.intp], pd.Index]:
    """Numbers and dates are sorted, and names stay in the order of the file, as does what is dropped."""
    for row in np.flatnonzero(column.isna() | (column.astype(str) == ""))[:1]:
        raise InputError(
            f"{table.source}: data row {row + 1} has no {quoted(column.name)}, so its value has no place"
        )
    is_iso_date = column.astype(str).str.match(r"\d{4}-\d\d").all()
    has_order = column.dtype.kind in "iufM" or is_iso_date
    codes, labels = pd.factorize(column, sort=has_order and str(column.name) not in table.dropped)
    return codes, pd.Index(labels, name=column.name)
