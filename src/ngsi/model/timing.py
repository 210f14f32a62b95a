"""What a result and a model keep of time: which columns dated the rows, and the last date."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.table import Table
from ngsi.io.times.clock import Clock
from ngsi.io.wording import listed
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.positions import positions_of
from ngsi.model.time_keys import Key, Reference, as_dates, key_at, keys_of, unit_of
from ngsi.model.time_parts import WHOLE, time_from
from ngsi.model.timeline import Timeline, timeline_of
from ngsi.saved import Saved


@dataclass(frozen=True)
class KeyNames(Saved, saved_as="keys"):
    """The choice of a table's time and units. It is made once, and other rows are read by it."""

    time: dict[str, Reference]
    """By role, such as year and month."""
    spelling: str
    units: list[Reference]
    doubt: str

    @classmethod
    def of(cls, line: Timeline) -> KeyNames:
        parts = line.time.parts or {WHOLE: line.time} if line.time else {}
        units = [key.reference for key in line.unit.sources] if line.unit else []
        time = {role: key.reference for role, key in parts.items()}
        return cls(time, line.time.spelling if line.time else "", units, line.doubt)

    def timeline(self, table: Table) -> Timeline:
        """That of the table on which the choice was made."""
        line = timeline_of(table, self.time_in(table), self.unit_in(table))
        line.doubt = self.doubt
        return line

    def time_in(self, table: Table) -> Key | None:
        if not self.time:
            return None
        keys = list(keys_of(table))
        parts = {role: key for role, name in self.time.items() if (key := key_at(table, keys, name))}
        is_nameless = any(isinstance(name, int) for name in self.time.values())
        if len(parts) == len(self.time) and not is_nameless:
            return time_from(parts, self.spelling)
        # Dates move between an index and a column, but others, such as birthdays, must not stand in.
        name = " and ".join(map(str, self.time.values()))
        stand_ins = [key for key in keys if is_nameless or key.name in (None, name)]
        dated = [time for key in stand_ins if (time := as_dates(key, self.spelling))]
        if len(parts) == len(self.time) and (len(parts) > 1 or len(dated) != 1):
            return time_from(parts, self.spelling)
        return dated[0] if len(dated) == 1 else None

    def unit_in(self, table: Table) -> Key | None:
        keys = list(keys_of(table)) if self.units else []
        found = [key for name in self.units if (key := key_at(table, keys, name))]
        return unit_of(found) if len(found) == len(self.units) else None


@dataclass(frozen=True)
class Timing(Saved, saved_as="timing"):
    clock: Clock
    keys: KeyNames
    time: pd.Index
    """It has the time's name, or is empty."""
    position: tuple[int, ...]
    """That of the time's first part, if it is among the input's columns."""

    @classmethod
    def of(cls, line: Timeline) -> Timing:
        time = pd.Index([line.time.name] if line.time else [], dtype=object, tupleize_cols=False)
        return cls(line.clock.at_end(), KeyNames.of(line), time, line.time.positions[:1] if line.time else ())

    @property
    def unit(self) -> list[Reference]:
        return self.keys.units

    @property
    def columns(self) -> list[str]:
        """Those that the time was read from."""
        return [name for name in self.keys.time.values() if isinstance(name, str)]

    @property
    def end(self) -> Timeline:
        """That of one row at the last time."""
        times = pd.Series(self.clock.labels(self.clock.ticks))
        time = Key(self.time[0], times, self.position) if len(self.time) else None
        return Timeline(self.clock, time, doubt=self.keys.doubt)

    def ticks(self, table: Table) -> Array:
        """Those of new rows, and NaN where they do not say."""
        with suppress(InputError):
            if (time := self.keys.time_in(table)) is not None:
                return self.clock.ticks_of(time.cells)
        return np.full(table.shape[0], np.nan)

    def positions(self, table: Table) -> Array:
        """Those of new rows. Undated ones follow each other; a panel's stand alone without their unit."""
        unit, ticks = self.keys.unit_in(table), self.ticks(table)
        if self.unit and unit is None:
            return positions_of(ticks, np.full(len(ticks), -1))
        line = timeline_of(table, None, unit)
        return line.positions if np.isnan(ticks).all() else positions_of(ticks, line.units[0])

    def timeline(self, table: Table) -> Timeline:
        """That of a history, in the model's steps."""
        time, unit = self.keys.time_in(table), self.keys.unit_in(table)
        if self.unit and unit is None:
            raise InputError(f"history needs each row's unit, in {_where(self.unit)}.")
        if len(self.time) and (time is None or not time.cells.count()):
            raise InputError(f"history needs each row's time, in {_where(list(self.keys.time.values()))}.")
        line = timeline_of(table, time, unit, self.clock)
        line.notes = list(time.notes) if time else []
        return line


def _where(references: list[Reference]) -> str:
    return listed(references) if all(isinstance(name, str) for name in references) else "its index"
