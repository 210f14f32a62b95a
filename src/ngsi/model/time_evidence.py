"""What tells the time of a series from a date that was recorded of each subject, such as a birthday."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ngsi.io.table import Table
from ngsi.matrix.algebra.arrays import dense
from ngsi.model.timeline import Timeline

_SURVEYED_ROWS, _SURVEYED_COLUMNS = 2000, 30
_LEAST_FILLED, _LEAST_ALIKE = 0.3, 0.3


def is_regular(line: Timeline) -> bool:
    """Whether the rows fill a grid of times, and not by chance."""
    count, by_unit = len(line.placed), line.slots.groupby("unit")["tick"]
    if line.unit is not None and by_unit.ngroups * len(line.clock.counts) <= 1.5 * (count - line.repeats):
        return 10 * line.repeats <= count
    filled = (count - line.repeats) / max((by_unit.max() - by_unit.min() + 1).sum(), 1)
    # Of dates that fall at random, a share of about half of ``filled`` are repeats.
    has_few_repeats = line.repeats <= count * filled / 8
    return bool(np.nanmax(line.clock.ticks % 1) == 0 and filled >= _LEAST_FILLED and has_few_repeats)


def turns(line: Timeline) -> int:
    """How many rows go against the order of the rest, be that oldest or newest first."""
    steps = line.slots.groupby("unit")["tick"].diff()
    return int(min((steps > 0).sum(), (steps < 0).sum()))


def agree(line: Timeline, other: Timeline) -> bool:
    """Whether two times put the rows in nearly one order."""
    both = pd.DataFrame({"own": line.clock.ticks, "other": other.clock.ticks}).dropna()
    return bool(10 * (both.sort_values(["own", "other"])["other"].diff() < 0).sum() <= len(both))


def neighbours_are_alike(line: Timeline, table: Table) -> bool:
    """Whether most columns resemble their last value in order of time, by von Neumann's ratio of ranks."""
    rows = line.placed[:_SURVEYED_ROWS]
    ranks = pd.DataFrame(dense(table.values[:, :_SURVEYED_COLUMNS][rows])).rank()
    by_unit = ranks.groupby(line.units[0][rows])
    alike = 1 - (by_unit.diff() ** 2).mean() / (2 * by_unit.var().mean())
    return bool(alike.fillna(0).median() > max(_LEAST_ALIKE, 3 / np.sqrt(len(rows))))
