"""Each row's place in time, and in a panel the unit whose row it is."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.roles.panel import names_period
from ngsi.io.table import Table
from ngsi.io.times.clock import Clock, clock_of
from ngsi.io.times.strays import stray_times
from ngsi.io.wording import counted, listed, quoted
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series.positions import MOST_TICKS, positions_of, units_at
from ngsi.model.time_keys import Key, asked_time, data_key, found_time, keys_of, named_key
from ngsi.options import Options

MOST_UNIT_CANDIDATES, MOST_KEYED_COLUMNS = 6, 30


@dataclass
class Timeline:
    """Without a ``time``, the rows of each unit follow each other in the order given."""

    clock: Clock
    time: Key | None = None
    unit: Key | None = None
    notes: list[str] = field(default_factory=list)
    doubt: str = ""
    """Why a column that looks like the time does not order the rows."""

    @cached_property
    def units(self) -> tuple[Array, pd.Index]:
        """Each row's unit, or -1, and their names in the order in which they first come."""
        if self.unit is None:
            return np.zeros(len(self.clock.ticks), int), pd.RangeIndex(1)
        codes, names = pd.factorize(self.unit.cells)
        return codes, pd.Index(names, name=self.unit.name)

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
        return [*([self.unit] if self.unit else ()), self.time]

    def labels(self, units: Array, ticks: Array) -> pd.Index:
        """Those of rows at these ticks: by each key of the unit, and then by the time."""
        times = self.clock.labels(ticks).rename(self.time.name if self.time else None)
        if self.unit is None:
            return times
        names = self.units[1][units]
        return pd.MultiIndex.from_arrays([*map(names.get_level_values, range(names.nlevels)), times])

    @property
    def columns(self) -> list[int]:
        return [at for key in (self.time, self.unit) if key for at in key.positions]


def read_timeline(table: Table, options: Options) -> Timeline:
    """It depends on the table and the options alone, so a saved result need not hold it."""
    notes: list[str] = []
    unwanted = {*(options.drop or ()), *(options.categories if isinstance(options.categories, list) else ())}
    keys = [key for key in keys_of(table) if str(key.name) not in unwanted]
    unit = None if options.unit is None else named_key(table, options.unit, "take the units from")
    if options.time is None:
        free = [key for key in keys if unit is None or key.name != unit.name]
        declared = options.types if isinstance(options.types, dict) else ()
        time = found_time(table, free, {*unwanted, *declared, str(options.unit)}, notes)
    else:
        time = asked_time(named_key(table, options.time, "take the time from"), notes)
        if unit is not None and unit.name == time.name:
            raise InputError(f"{time} cannot be both the time and the unit.")
    if time is not None:
        stray = strays(time, None)
        clock = clock_without(time, stray)
        others = [key for key in keys if not _is_part_of(key, time)]
        unit = unit or _found_unit(table, others, time, clock.ticks, options)
        if unit is not None and stray.any():
            stray = strays(time, unit)
            clock = clock_without(time, stray)
        line = Timeline(clock, time, unit, notes)
        repeats = int(_slots(clock.ticks, line.units[0]).dropna().duplicated().sum())
        if options.time is not None or 2 * repeats <= len(clock.ticks):
            line.notes += _described(line, time, repeats) + _far_notes(clock, time, stray)
            return line
        if time.cells.dtype.kind not in "iuf":
            notes.append(
                f"The dates in {time} repeat, so they do not order the rows. If each series has a name, "
                "give its column as unit= (--unit)."
            )
        unit = unit if options.unit is not None else None
    if time is None and unit is None:
        notes += _unused_keys(table)
    return Timeline(counting_clock(table, unit), None, unit, notes + _panel_note(unit))


def strays(time: Key, unit: Key | None) -> Array:
    """A unit whose times all lie elsewhere was measured then."""
    stray = stray_times(time.cells)
    if unit is not None and stray.any():
        by_unit = pd.Series(stray).groupby(pd.factorize(unit.cells)[0])
        stray &= ~(by_unit.transform("all") & (by_unit.transform("size") > 1)).to_numpy()
    return stray


def clock_without(time: Key, stray: Array, like: Clock | None = None) -> Clock:
    """Masking would make floats of whole numbers, which rounds long ones."""
    times = time.cells[~stray]
    clock = like.for_times(times, MOST_TICKS) if like else clock_of(times, MOST_TICKS, time.frequency)
    ticks = np.full(len(stray), np.nan)
    ticks[~stray] = clock.ticks
    return replace(clock, ticks=ticks)


def _is_part_of(key: Key, time: Key) -> bool:
    return key.positions[0] in time.positions if key.positions else key.name == time.name


def _slots(ticks: Array, units: Array) -> pd.DataFrame:
    return pd.DataFrame({"tick": ticks, "unit": np.where(units < 0, np.nan, units)})


def _found_unit(table: Table, keys: list[Key], time: Key, ticks: Array, options: Options) -> Key | None:
    """A label that, with the time, tells the rows apart."""
    count, times = len(ticks), pd.Series(ticks).nunique()
    if times > 0.75 * np.isfinite(ticks).sum():
        return None
    keys = [key for key in keys if not names_period(key.name)][:MOST_UNIT_CANDIDATES]
    measured = np.setdiff1d(table.data_positions, time.positions)
    if table.is_frame and len(measured) > 1 and options.covariates is None:
        first = data_key(table, int(measured[0]))
        # Numbers name units only if they fill most of the grid, which measurements would not do by chance.
        if first.cells.dtype.kind == "i" and first.cells.nunique() * times <= 1.5 * count:
            keys.append(first)
    for key in keys:
        units = pd.factorize(key.cells.astype(str))[0]
        if 2 * (units.max() + 1) <= count and _slots(ticks, units).dropna().duplicated().mean() <= 0.01:
            return key
    return None


def _unused_keys(table: Table) -> list[str]:
    """A note if two columns that were kept as data look like the time and the unit of repeated measures."""
    if not table.is_frame or table.shape[1] > MOST_KEYED_COLUMNS:
        return []
    timing = [at for at in table.data_positions if names_period(str(table.all_columns[at]).removesuffix("s"))]
    keys = [data_key(table, at) for at in table.data_positions] if timing else []
    whole = [key for key in keys if key.cells.dtype.kind == "i" and key.cells.nunique() > 2]
    for time, unit in permutations(whole, 2):
        if (
            time.positions[0] not in timing
            or time.cells.nunique() * unit.cells.nunique() > 1.5 * table.shape[0]
        ):
            continue
        if not pd.MultiIndex.from_arrays([time.cells, unit.cells]).has_duplicates:
            return [
                f"{time} and {unit} together tell the rows apart, but were modelled as measurements. If they "
                "are the time and the subject, name them with time= and unit= (--time, --unit)."
            ]
    return []


def counting_clock(table: Table, unit: Key | None) -> Clock:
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
    notes = [f"A panel of {counted(unit.cells.nunique(), 'unit')}, named by {unit}: each has its own path."]
    if nameless := int(unit.cells.isna().sum()):
        notes.append(f"{unit} is missing in {counted(nameless, 'row')}, which are on no path.")
    return notes


def _described(line: Timeline, time: Key, repeats: int) -> list[str]:
    ticks, (units, _) = line.clock.ticks, line.units
    by_unit = _slots(ticks, units).dropna().groupby("unit")["tick"]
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
        notes.append(f"{time} is missing in {counted(undated, 'row')}, which have no place in time.")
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
