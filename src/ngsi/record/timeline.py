"""Which column says when each row was, and which says whose it is."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.roles.aside import typed
from ngsi.io.roles.panel import names_period
from ngsi.io.table import Table, locate_columns
from ngsi.io.times.clock import Clock, clock_of
from ngsi.io.times.dates import time_readings, with_months
from ngsi.io.wording import counted, listed, quoted
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.series.positions import MOST_TICKS, positions_of
from ngsi.options import Options

MOST_UNIT_CANDIDATES, MOST_KEYED_COLUMNS = 6, 30


@dataclass(frozen=True)
class Key:
    """A level of the row labels, or a column."""

    name: Hashable
    cells: pd.Series
    position: int | None = None
    """Among the input's columns."""

    def __str__(self) -> str:
        return "the index" if self.name is None else quoted(self.name)


@dataclass
class Timeline:
    """Without a ``time``, the rows of each unit follow each other in the order given."""

    clock: Clock
    time: Key | None = None
    unit: Key | None = None
    notes: list[str] = field(default_factory=list)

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

    @property
    def is_given(self) -> bool:
        """Whether the table says more of its order than that one row follows another."""
        return self.time is not None or self.unit is not None

    @property
    def columns(self) -> list[int]:
        return [key.position for key in (self.time, self.unit) if key and key.position is not None]


def read_timeline(table: Table, options: Options) -> Timeline:
    """It depends on the table and the options alone, so a saved result need not hold it."""
    notes: list[str] = []
    unwanted = {*(options.drop or ()), *(options.categories if isinstance(options.categories, list) else ())}
    keys = [key for key in _keys(table) if str(key.name) not in unwanted]
    unit = None if options.unit is None else _named(table, options.unit, "take the units from")
    if options.time is None:
        time = _found_time([key for key in keys if unit is None or key.name != unit.name], notes)
    else:
        time = _asked_time(_named(table, options.time, "take the time from"), notes)
        if unit is not None and unit.name == time.name:
            raise InputError(f"{time} cannot be both the time and the unit.")
    if time is not None:
        clock = clock_of(time.cells, MOST_TICKS)
        others = [key for key in keys if key.name != time.name or key.position != time.position]
        unit = unit or _found_unit(table, others, clock.ticks, options)
        line = Timeline(clock, time, unit, notes)
        repeats = int(_slots(clock.ticks, line.units[0]).dropna().duplicated().sum())
        if options.time is not None or 2 * repeats <= len(clock.ticks):
            line.notes += _described(line, repeats)
            return line
        if time.cells.dtype.kind not in "iuf":
            notes.append(
                f"The dates in {time} repeat, so they do not order the rows. If each series has a name, "
                "give its column as unit= (--unit)."
            )
        unit = unit if options.unit is not None else None
    if time is None and unit is None:
        notes += _unused_keys(table)
    return Timeline(_counting_clock(table, unit), None, unit, notes + _panel_note(unit))


def _keys(table: Table) -> Iterator[Key]:
    labels = table.row_labels
    aside = {table.all_columns[at]: at for at in table.set_aside}
    if not isinstance(labels, pd.RangeIndex) or labels.name is not None:
        for level, name in enumerate(labels.names):
            if name is None or name not in aside:
                yield Key(name, typed(pd.Series(labels.get_level_values(level)), table))
    for at, column in sorted(table.set_aside.items()):
        yield Key(table.all_columns[at], typed(column, table), at)


def _named(table: Table, name: str, purpose: str) -> Key:
    for key in _keys(table):
        if key.name is not None and str(key.name) == name:
            return key
    return _data_key(table, locate_columns(table.all_columns, [name], table.source, purpose)[0])


def _data_key(table: Table, position: int) -> Key:
    cells = dense(table.values[:, np.flatnonzero(table.data_positions == position)])[:, 0]
    whole = bool((np.abs(cells) < 2**53).all() and (cells % 1 == 0).all())
    return Key(table.all_columns[position], pd.Series(cells.astype(np.int64) if whole else cells), position)


def _asked_time(key: Key, notes: list[str]) -> Key:
    if (dated := _as_dates(key, notes)) is not None:
        return dated
    if key.cells.dtype.kind in "iuf" and key.cells.notna().any() and np.isfinite(key.cells.dropna()).all():
        return key
    given = key.cells.dropna()
    odd = next((cell for cell in given.iloc[:5000] if not time_readings(pd.Series([cell]))), None)
    cause = "it is empty" if given.empty else "its dates are not all written alike"
    raise InputError(
        f"{key} cannot give the time: {cause if odd is None else f'{quoted(odd)} is not a date'}. "
        "Use numbers, or dates such as 2024-01-31 or 1959Q1."
    )


def _found_time(keys: list[Key], notes: list[str]) -> Key | None:
    """A date index, or the one date column, or else the one that counts years, days or visits."""
    dated = [key for key in keys if time_readings(key.cells)]
    dated = [key for key in dated if key.position is None] or dated
    if len(dated) > 1:
        notes.append(
            f"{listed([key.name for key in dated])} all hold dates, so none orders the rows. Choose one with "
            "time= (--time)."
        )
        return None
    if dated:
        return _as_dates(dated[0], notes)
    counters = [key for key in keys if names_period(key.name) and key.cells.dtype.kind in "iuf"]
    counters = [key for key in counters if key.cells.nunique() > 1 and np.isfinite(key.cells.dropna()).all()]
    if len(counters) == 2 and (periods := with_months({k.name: k.cells for k in counters})) is not None:
        return Key(" and ".join(str(key.name) for key in counters), periods)
    return counters[0] if len(counters) == 1 else None


def _as_dates(key: Key, notes: list[str]) -> Key | None:
    readings = time_readings(key.cells)
    if len(readings) > 1:
        readings.sort(key=_irregularity)
        example = int(np.argmax((readings[0] != readings[1]) & readings[0].notna()))
        notes.append(
            f"Day and month cannot be told apart in {key}. The more regular reading was taken, in which "
            f"{quoted(key.cells.iloc[example])} is {readings[0].iloc[example]:%d %B %Y}. Write the dates as "
            "2024-01-31 to settle it."
        )
    return Key(key.name, readings[0], key.position) if readings else None


def _irregularity(dates: pd.Series) -> tuple[float, float]:
    """How many steps are absent, and then how often the dates turn back. Firsts of months win a tie."""
    ticks = clock_of(dates, MOST_TICKS).ticks
    turns = min(np.sum(np.diff(ticks) < 0), np.sum(np.diff(ticks) > 0))
    return round(np.nanmax(ticks) / dates.nunique(), 1), turns - 0.5 * (dates.dropna().dt.day == 1).all()


def _slots(ticks: Array, units: Array) -> pd.DataFrame:
    return pd.DataFrame({"tick": ticks, "unit": np.where(units < 0, np.nan, units)})


def _found_unit(table: Table, keys: list[Key], ticks: Array, options: Options) -> Key | None:
    """A label that, with the time, tells the rows apart."""
    count, times = len(ticks), pd.Series(ticks).nunique()
    if times > 0.75 * np.isfinite(ticks).sum():
        return None
    keys = [key for key in keys if not names_period(key.name)][:MOST_UNIT_CANDIDATES]
    if table.is_frame and table.shape[1] > 2 and options.covariates is None:
        first = _data_key(table, int(table.data_positions[0]))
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
    keys = [_data_key(table, at) for at in table.data_positions] if timing else []
    whole = [key for key in keys if key.cells.dtype.kind == "i" and key.cells.nunique() > 2]
    for time, unit in permutations(whole, 2):
        if time.position not in timing or time.cells.nunique() * unit.cells.nunique() > 1.5 * table.shape[0]:
            continue
        if not pd.MultiIndex.from_arrays([time.cells, unit.cells]).has_duplicates:
            return [
                f"{time} and {unit} together tell the rows apart, but were modelled as measurements. If they "
                "are the time and the subject, name them with time= and unit= (--time, --unit)."
            ]
    return []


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
    notes = [f"A panel of {counted(unit.cells.nunique(), 'unit')}, named by {unit}: each has its own path."]
    if nameless := int(unit.cells.isna().sum()):
        notes.append(f"{unit} is missing in {counted(nameless, 'row')}, which are on no path.")
    return notes


def _described(line: Timeline, repeats: int) -> list[str]:
    ticks, (units, _) = line.clock.ticks, line.units
    by_unit = _slots(ticks, units).dropna().groupby("unit")["tick"]
    text = f"Took the time from {line.time}" + (f", in steps of {line.clock.step}" if line.clock.step else "")
    if np.nanmax(ticks % 1) > 0:
        text += "; the steps are uneven, and their true lengths were used"
    elif absent := int((by_unit.max() - by_unit.min() + 1 - by_unit.nunique()).sum()):
        text += f"; {counted(absent, 'step')} with no row"
    notes = [text + ".", *_panel_note(line.unit)]
    if (by_unit.diff() < 0).any():
        notes.append(
            f"{line.time} is out of order, so the rows were fitted in time order. Outputs keep the input's "
            "order."
        )
    if repeats:
        notes.append(
            f"Dates repeat: {counted(repeats, 'row')} with the same {line.time} as an earlier one, taken to "
            "follow it at once. If they belong to different series, give that column as unit= (--unit)."
        )
    if undated := int(np.isnan(ticks).sum()):
        notes.append(f"{line.time} is missing in {counted(undated, 'row')}, which have no place in time.")
    return notes
