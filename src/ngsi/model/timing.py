"""What a model keeps of time: how its rows were dated, and the last date."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.table import Table
from ngsi.io.times.clock import Clock
from ngsi.io.times.dates import time_readings
from ngsi.io.wording import quoted
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series.positions import positions_of
from ngsi.model.time_keys import Key, asked_time, found_time, keys_of
from ngsi.model.timeline import Timeline, clock_without, counting_clock, strays
from ngsi.saved import Saved


@dataclass(frozen=True)
class Timing(Saved, saved_as="timing"):
    clock: Clock
    time: pd.Index
    unit: pd.Index
    """Each has its key's name, or is empty."""
    columns: list[str]
    """Those that the time was read from."""
    position: tuple[int, ...]
    """That of the first, if it is among the input's columns."""
    day_first: bool | None
    """How the dates were written, if they were text such as 31/01/2024."""

    @classmethod
    def of(cls, line: Timeline, table: Table) -> Timing:
        time, unit = (
            pd.Index([key.name] if key else [], dtype=object, tupleize_cols=False)
            for key in (line.time, line.unit)
        )
        positions = line.time.positions if line.time else ()
        columns = table.all_columns[list(positions)] if positions else time.dropna()
        day_first = _day_first(line.time.written, line.time.cells) if line.time else None
        return cls(line.clock.at_end(), time, unit, list(map(str, columns)), positions[:1], day_first)

    @property
    def end(self) -> Timeline:
        """That of one row at the last time."""
        times = pd.Series(self.clock.labels(self.clock.ticks))
        return Timeline(self.clock, Key(self.time[0], times, self.position) if len(self.time) else None)

    def ticks(self, table: Table) -> Array:
        """Those of new rows, and NaN where they do not say."""
        with suppress(InputError):
            if (time := self._time(table, [])) is not None:
                return self.clock.ticks_of(time.cells)
        return np.full(table.shape[0], np.nan)

    def positions(self, table: Table) -> Array:
        """Those of new rows. Undated ones follow each other; a panel's stand alone without their unit."""
        unit, ticks = _named(table, self.unit), self.ticks(table)
        if len(self.unit) and unit is None:
            return positions_of(ticks, np.full(len(ticks), -1))
        line = Timeline(counting_clock(table, unit), None, unit)
        return line.positions if np.isnan(ticks).all() else positions_of(ticks, line.units[0])

    def timeline(self, table: Table) -> Timeline:
        """That of a history, in the model's steps."""
        notes: list[str] = []
        time, unit = self._time(table, notes), _named(table, self.unit)
        if len(self.unit) and unit is None:
            raise InputError(f"history needs the column {quoted(self.unit[0])}, which names each row's unit.")
        if len(self.time) and time is None:
            where = "its index" if self.time[0] is None else quoted(self.time[0])
            raise InputError(f"history needs each row's time, in {where}.")
        if time is None:
            return Timeline(counting_clock(table, unit), None, unit)
        return Timeline(clock_without(time, strays(time, unit), self.clock), time, unit, notes)

    def _time(self, table: Table, notes: list[str]) -> Key | None:
        if not len(self.time):
            return None
        if (key := _named(table, self.time)) is None:
            found = found_time(table, list(keys_of(table)), (), notes)
            # Another column of dates, such as birthdays, must not stand in.
            names = {self.time[0], found and found.name}
            return found if None in names or len(names) == 1 else None
        readings = time_readings(key.cells)
        alike = [dates for dates in readings if _day_first(key.written, dates) == self.day_first]
        return replace(key, cells=alike[0]) if len(readings) > 1 and alike else asked_time(key, notes)


def _named(table: Table, names: pd.Index) -> Key | None:
    wanted = [str(name) for name in names if name is not None]
    return next((key for key in keys_of(table) if str(key.name) in wanted), None) if wanted else None


def _day_first(written: pd.Series | None, dates: pd.Series) -> bool | None:
    if written is None or dates.dtype.kind != "M" or pd.api.types.infer_dtype(written) != "string":
        return None
    first = written.astype(object).str.extract(r"^\D*(\d\d?)\D")[0].astype(float)
    days, months = (int((first == part).sum()) for part in (dates.dt.day, dates.dt.month))
    return None if days == months else days > months
