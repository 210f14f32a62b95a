"""The columns that say when each row was, and whose it is."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.roles.aside import typed
from ngsi.io.table import Table, locate_columns
from ngsi.io.times.calendars import is_more_regular
from ngsi.io.times.clock import clock_of
from ngsi.io.times.dates import OFFSET, date_readings, time_readings, times_of_day
from ngsi.io.times.readings import best_readings
from ngsi.io.times.strays import stray_times
from ngsi.io.wording import counted, listed, quoted
from ngsi.matrix.algebra.positions import MOST_TICKS

Reference = str | int
"""A column's name, or the number of a level of the row labels that has none."""

_CLOCK_NAME = re.compile(r"(?i)time|timestamp|clock")
_SAMPLED, _TRIED = 50, 5


@dataclass(frozen=True, eq=False)
class Key:
    """A level of the row labels, a column, or several that were put together."""

    name: Hashable
    cells: pd.Series
    positions: tuple[int, ...] = ()
    """Among the input's columns."""
    level: int = 0
    frequency: Any = None
    """That of a pandas index."""
    written: pd.Series | None = None
    """The cells before they were read as dates or numbers."""
    parts: dict[str, Key] = field(default_factory=dict)
    """What it was put together from, by role."""
    spelling: str = ""
    notes: tuple[str, ...] = ()
    """On how its dates were read."""

    def __str__(self) -> str:
        return "the index" if self.name is None else quoted(self.name)

    @property
    def reference(self) -> Reference:
        return self.level if self.name is None else str(self.name)

    @property
    def sources(self) -> list[Key]:
        return list(self.parts.values()) or [self]

    @property
    def is_numeric(self) -> bool:
        given = self.cells.dropna()
        return given.dtype.kind in "iuf" and not given.empty and bool(np.isfinite(given).all())


def keys_of(table: Table) -> Iterator[Key]:
    labels = table.row_labels
    aside = {table.all_columns[at]: at for at in table.set_aside}
    if not isinstance(labels, pd.RangeIndex) or labels.name is not None or labels.step < 0:
        frequency = labels.freq if isinstance(labels, pd.DatetimeIndex) else None
        for level, name in enumerate(labels.names):
            if name is None or name not in aside:
                written = pd.Series(labels.get_level_values(level))
                yield Key(name, _typed(written, table), (), level, frequency, written)
    for at, column in sorted(table.set_aside.items()):
        yield Key(table.all_columns[at], _typed(column, table), (at,), written=column)


def _typed(column: pd.Series, table: Table) -> pd.Series:
    cells = typed(column, table)
    if cells.dtype.kind == "f":
        return _whole_if_so(cells)
    if isinstance(cells.dtype, pd.DatetimeTZDtype) and column.dtype.kind != "M":
        return _in_latest_zone(cells, column)
    # The reader keeps fractions of 17 digits as they were written.
    is_text = pd.api.types.infer_dtype(cells) == "string"
    if is_text and cells.iloc[:_SAMPLED].str.fullmatch(rf"-?\d+[{table.decimal}]\d{{10,}}", na=False).any():
        numbers = pd.to_numeric(cells.str.replace(table.decimal, "."), errors="coerce")
        return numbers if numbers.count() == cells.count() else cells
    return cells


def _whole_if_so(cells: pd.Series) -> pd.Series:
    numbers = cells.to_numpy(float, na_value=np.nan)
    return cells.astype(np.int64) if (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all() else cells


def _in_latest_zone(cells: pd.Series, column: pd.Series) -> pd.Series:
    """Text with offsets does not name its zone, so the dates to come keep the offset of the latest."""
    latest = column[cells.idxmax()]
    zone = (date_readings(pd.Series([latest]))[0][0] if isinstance(latest, str) else latest).tzinfo or UTC
    if zone.utcoffset(None) is None:  # a true zone
        return cells.dt.tz_convert(zone)
    written = column.astype(str).where(cells.notna())
    for wall in date_readings(written.str.replace(OFFSET, r"\1", regex=True))[:1]:
        if wall.dt.tz is None and is_more_regular(pd.Index(wall), pd.Index(cells)):
            return wall.dt.tz_localize(zone)
    return cells.dt.tz_convert(zone)


def data_key(table: Table, position: int) -> Key:
    return Key(table.all_columns[position], _whole_if_so(pd.Series(table.floats_at(position))), (position,))


def key_at(table: Table, keys: Sequence[Key], reference: Reference) -> Key | None:
    """Among the table's ``keys``, or else among its data."""
    if key := next((key for key in keys if key.reference == reference), None):
        return key
    found = table.data_positions[table.column_labels.map(str) == reference]
    return data_key(table, int(found[0])) if len(found) else None


def named_key(table: Table, keys: Sequence[Key], name: str, purpose: str) -> Key:
    found = key_at(table, keys, name)
    return found or data_key(table, locate_columns(table.all_columns, [name], table.source, purpose)[0])


def joined(parts: dict[str, Key], cells: pd.Series) -> Key:
    name = " and ".join(str(key.name) for key in parts.values() if key.name is not None)
    return Key(name or None, cells, tuple(at for key in parts.values() for at in key.positions), parts=parts)


def unit_of(keys: Sequence[Key]) -> Key | None:
    """Several keys become one, which numbers their combinations. A row that lacks one has no unit."""
    keys = [replace(key, cells=_without_slips(key.cells)) for key in keys]
    if len(keys) < 2:
        return keys[0] if keys else None
    codes = pd.DataFrame({at: pd.factorize(key.cells)[0] for at, key in enumerate(keys)})
    cells = codes.groupby(list(codes), sort=False).ngroup().where(codes.min(axis=1) >= 0)
    return joined({str(at): key for at, key in enumerate(keys)}, cells)


def _without_slips(names: pd.Series) -> pd.Series:
    """One row under "North " among many under "north" is no series of its own."""
    if pd.api.types.infer_dtype(names) != "string":
        return names
    counts = names.value_counts()
    plain = counts.index.str.normalize("NFKC").str.casefold().str.strip(" .")
    usual = pd.Series(counts.index, counts.index).groupby(plain).transform("first")
    slips = usual[(counts == 1) & (counts[usual].to_numpy() > 2)]
    return names.mask(names.isin(slips.index), names.map(slips)) if len(slips) else names


def read_time(key: Key, spelling: str = "") -> Key:
    """As dates if it can be, and otherwise as numbers."""
    if (dated := as_dates(key, spelling)) is not None:
        return dated
    if key.is_numeric:
        return key
    raise InputError(f"{key} cannot give the time: {why_no_dates(key)}")


def why_no_dates(key: Key) -> str:
    given = key.cells.dropna().astype(str).drop_duplicates()
    unlike = given[~given.str.replace(r"\d+", "0", regex=True).duplicated()].iloc[:_TRIED]
    odd = next((cell for cell in unlike if not time_readings(pd.Series([cell]))), None)
    cause = "it is empty" if given.empty else "its dates are not all written alike, or lack a year"
    cause = cause if odd is None else f"{quoted(odd)} is not a date"
    return f"{cause}. Use numbers, or dates such as 2024-01-31 or 1959Q1."


def as_dates(key: Key, spelling: str = "") -> Key | None:
    readings = time_readings(key.cells.rename(key.name), spelling) or _clock_readings(key)
    if not readings:
        return None
    notes = []
    if len(readings) > 1:
        readings.sort(key=_irregularity)
        example = int(np.argmax((readings[0] != readings[1]) & readings[0].notna()))
        notes.append(
            f"Day and month cannot be told apart in {key}. The more regular reading was taken, in which "
            f"{quoted(key.cells.iloc[example])} is {readings[0].iloc[example]:%d %B %Y}. Write the dates as "
            "2024-01-31 to settle it."
        )
    notes += unread_notes(key, readings[0], key.cells)
    spelling = str(readings[0].name or _spelling_of(key))
    return replace(key, cells=readings[0], spelling=spelling, notes=tuple(notes))


def _spelling_of(key: Key) -> str:
    """Text that has but one reading is dates already. The cell with the latest day shows it best."""
    if key.written is None or key.cells.dtype.kind != "M" or key.written.dtype.kind == "M":
        return ""
    row = int(key.cells.dt.day.argmax())
    alike = (own for own in date_readings(key.written.iloc[[row]]) if own.iloc[0] == key.cells.iloc[row])
    return next((str(own.name) for own in alike), "")


def unread_notes(key: Key, dates: pd.Series, written: pd.Series) -> list[str]:
    unread = np.flatnonzero(dates.isna() & written.notna())
    return [
        f"{key} has {counted(len(unread), 'cell')} that cannot be read as a date, first in data row "
        f"{row + 1}: {listed(written.iloc[unread].unique())}."
        for row in unread[:1]
    ]


def _clock_readings(key: Key) -> list[pd.Series]:
    """Times of day without a date. Rows that are in order may pass midnight."""
    if key.is_numeric or not _CLOCK_NAME.fullmatch(str(key.name).strip()):
        return []
    lengths, day = times_of_day(key.cells).dropna(), pd.Timedelta(days=1)
    if lengths.empty:
        return []
    passed = lengths - day * (lengths.diff() / day).round().fillna(0).cumsum()
    if passed.is_monotonic_increasing or passed.is_monotonic_decreasing:
        lengths = passed - passed.min().floor("D")
    return best_readings([lengths.rename("")], key.cells)


def _irregularity(dates: pd.Series) -> tuple[float, float]:
    """How many steps are absent, and then how often the dates turn back. Firsts of months win a tie."""
    dates = dates[~stray_times(dates)].dropna()
    ticks = clock_of(dates, MOST_TICKS).ticks
    turns = min(np.sum(np.diff(ticks) < 0), np.sum(np.diff(ticks) > 0))
    return round(ticks.max() / dates.nunique(), 1), turns - 0.5 * (dates.dt.day == 1).all()
