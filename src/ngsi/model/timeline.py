"""Each row's place in time, and in a panel the unit whose row it is."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ngsi.io.table import Table
from ngsi.io.times.clock import Clock, clock_of
from ngsi.io.times.strays import stray_times
from ngsi.io.wording import counted, listed, quoted
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.positions import MOST_TICKS, positions_of, units_at
from ngsi.model.time_keys import Key


@dataclass
class Timeline:
    """Without a ``time``, the rows of each unit follow each other in the order given."""

    clock: Clock
    time: Key | None = None
    unit: Key | None = None
    notes: list[str] = field(default_factory=list)
    doubt: str = ""
    """Why a column that looks like the time does not order the rows."""
    spare: list[int] = field(default_factory=list)
    """The columns that say again what the time does."""

    @cached_property
    def units(self) -> tuple[Array, pd.Index]:
        """Each row's unit, or -1, and their names in the order in which they first come."""
        if self.unit is None:
            return np.zeros(len(self.clock.ticks), int), pd.RangeIndex(1)
        codes, names = pd.factorize(self.unit.cells)
        if not self.unit.parts:
            return codes, pd.Index(names, name=self.unit.name)
        first = np.flatnonzero(~self.unit.cells.duplicated() & (codes >= 0))
        levels = [pd.Index(key.cells.iloc[first], name=key.name) for key in self.unit.sources]
        return codes, pd.MultiIndex.from_arrays(levels)

    @cached_property
    def slots(self) -> pd.DataFrame:
        """The tick and the unit of each row that has both."""
        return pd.DataFrame({"tick": self.clock.ticks, "unit": self.units[0]})[self.units[0] >= 0].dropna()

    @cached_property
    def repeats(self) -> int:
        return int(self.slots.duplicated().sum())

    @cached_property
    def positions(self) -> Array:
        return positions_of(self.clock.ticks, self.units[0])

    @cached_property
    def placed(self) -> Array:
        """The rows that have a time and a unit, in the order of their positions."""
        placed = np.flatnonzero(~np.isnan(self.clock.ticks) & (self.units[0] >= 0))
        return np.asarray(placed[np.argsort(self.positions[placed])])

    @cached_property
    def ends(self) -> Array:
        """The last position of each unit that has one."""
        positions = self.positions[self.placed]
        return np.asarray(positions[np.diff(units_at(positions), append=-1) != 0])

    @property
    def steps_left(self) -> float:
        """Later ones have no label."""
        return float(self.clock.last_tick - np.nanmax(self.clock.ticks))

    @property
    def is_given(self) -> bool:
        """Whether the table says more of its order than that one row follows another."""
        return self.time is not None or self.unit is not None

    @property
    def levels(self) -> list[Key | None]:
        """The key behind each level of ``labels``."""
        return [*(self.unit.sources if self.unit else ()), self.time]

    def labels(self, units: Array, ticks: Array) -> pd.Index:
        """Those of rows at these ticks: by each key of the unit, and then by the time."""
        times = self.clock.labels(ticks).rename(self.time.name if self.time else None)
        if self.unit is None:
            return times
        names = self.units[1][units]
        return pd.MultiIndex.from_arrays([*map(names.get_level_values, range(names.nlevels)), times])

    @property
    def columns(self) -> list[int]:
        return [at for key in (self.time, self.unit) if key for at in key.positions] + self.spare


def timeline_of(table: Table, time: Key | None, unit: Key | None, like: Clock | None = None) -> Timeline:
    """``like`` is a clock whose steps are kept."""
    if time is None:
        return Timeline(_counting_clock(table, unit), None, unit, _panel_note(unit))
    stray = _strays(time, unit)
    line = Timeline(_clock_without(time, stray, like), time, unit, list(time.notes))
    if like is None:
        line.notes += _described(line, time) + _far_notes(line.clock, time, stray)
    return line


def _strays(time: Key, unit: Key | None) -> Array:
    """A unit whose times all lie elsewhere was measured then."""
    stray = stray_times(time.cells)
    if unit is not None and stray.any():
        by_unit = pd.Series(stray).groupby(pd.factorize(unit.cells)[0])
        stray &= ~(by_unit.transform("all") & (by_unit.transform("size") > 1)).to_numpy()
    return stray


def _clock_without(time: Key, stray: Array, like: Clock | None) -> Clock:
    """Masking would make floats of whole numbers, which rounds long ones."""
    times = time.cells[~stray].rename(time.name)
    clock = like.for_times(times, MOST_TICKS) if like else clock_of(times, MOST_TICKS, time.frequency)
    ticks = np.full(len(stray), np.nan)
    ticks[~stray] = clock.ticks
    return replace(clock, ticks=ticks)


def _counting_clock(table: Table, unit: Key | None) -> Clock:
    """Rows in their given order. Whole-number labels with even steps go on as they were."""
    labels, rows = table.row_labels, np.arange(table.shape[0])
    if unit is not None:
        rows = pd.Series(rows).groupby(pd.factorize(unit.cells)[0]).cumcount().to_numpy()
    elif labels.dtype.kind in "iu" and len(set(steps := np.diff(labels))) == 1 and steps[0] > 0:
        rows = labels.to_numpy()
    return clock_of(pd.Series(rows), MOST_TICKS)


def _panel_note(unit: Key | None) -> list[str]:
    if unit is None:
        return []
    keys = " and ".join(map(str, unit.sources))
    notes = [f"A panel of {counted(unit.cells.nunique(), 'unit')}, named by {keys}: each has its own path."]
    if nameless := int(unit.cells.isna().sum()):
        notes.append(f"{unit} is missing in {counted(nameless, 'row')}, which are on no path.")
    return notes


def _described(line: Timeline, time: Key) -> list[str]:
    ticks, repeats, by_unit = line.clock.ticks, line.repeats, line.slots.groupby("unit")["tick"]
    absent = int((by_unit.max() - by_unit.min() + 1 - by_unit.nunique()).sum())
    text = f"Took the time from {time}" + (f", in steps of {line.clock.step}" if line.clock.step else "")
    if np.nanmax(ticks % 1) > 0:
        text += "; the steps are uneven, and their true lengths were used"
    elif absent and not len(line.clock.jumps):
        text += f"; {counted(absent, 'step')} with no row"
    notes = [text + ".", *_panel_note(line.unit)]
    if (by_unit.diff() < 0).any():
        notes.append(
            f"{time} is out of order, so the rows were fitted in time order. Outputs keep the input's order."
        )
    if repeats:
        notes.append(
            f"Dates repeat: {counted(repeats, 'row')} with the same {time} as an earlier one, taken to "
            "follow it at once. If they belong to different series, give that column as unit= (--unit)."
        )
    if undated := int(time.cells.isna().sum()):
        notes.append(f"{time} is missing in {counted(undated, 'row')}, with no place in time.")
    return notes


def _far_notes(clock: Clock, time: Key, stray: Array) -> list[str]:
    notes = []
    if stray.any():
        notes.append(
            f"{time} lies far from all its other values in {counted(int(stray.sum()), 'row')}, first in data "
            f"row {stray.argmax() + 1}: {listed(time.cells[stray].unique())}. Such stray rows are fitted and "
            "kept, but have no place in time, and forecasts go on from the others."
        )
    if len(clock.jumps):
        before, after = map(quoted, clock.labels(clock.jumps[-1]))
        others = f", and {counted(len(clock.jumps) - 1, 'time')} before" if len(clock.jumps) > 1 else ""
        notes.append(
            f"{time} jumps far beyond its usual step from {before} to {after}{others}. The rows on both "
            "sides were fitted, and forecasts go on from the latest."
        )
    return notes
