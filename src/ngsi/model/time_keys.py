"""The column, or the columns together, that say when each row was."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.roles.aside import typed
from ngsi.io.roles.panel import names_period
from ngsi.io.table import Table, locate_columns
from ngsi.io.times.calendars import is_more_regular
from ngsi.io.times.clock import clock_of
from ngsi.io.times.dates import OFFSET, date_readings, periods_of, time_readings
from ngsi.io.times.strays import stray_times
from ngsi.io.wording import counted, listed, quoted
from ngsi.matrix.algebra.arrays import dense
from ngsi.matrix.series.positions import MOST_TICKS

_NUMBERED_DATES = re.compile(r"(?i)(.*[\W_])?(date|datetime|timestamp|ts|unix)")
"""Numbers under these names are such as Unix seconds and a spreadsheet's serial days."""
_NUMBERED_MONTHS = re.compile(r"(?i).*(month|date|period)")
_PARTS = {"quarter": "Q", "qtr": "Q", "month": "M", "week": "W"}
_CLOCK_PARTS = {"hour": "h", "minute": "min", "second": "s"}
_FIELDS = {"year", *_PARTS, "day", *_CLOCK_PARTS, "time"}


@dataclass(frozen=True)
class Key:
    """A level of the row labels, a column, or several that were put together."""

    name: Hashable
    cells: pd.Series
    positions: tuple[int, ...] = ()
    """Among the input's columns."""
    frequency: Any = None
    """That of a pandas index."""
    written: pd.Series | None = None
    """The cells before they were read as dates or numbers."""

    def __str__(self) -> str:
        return "the index" if self.name is None else quoted(self.name)


def keys_of(table: Table) -> Iterator[Key]:
    labels = table.row_labels
    aside = {table.all_columns[at]: at for at in table.set_aside}
    if not isinstance(labels, pd.RangeIndex) or labels.name is not None:
        frequency = labels.freq if isinstance(labels, pd.DatetimeIndex) else None
        for level, name in enumerate(labels.names):
            if name is None or name not in aside:
                written = pd.Series(labels.get_level_values(level))
                yield Key(name, _typed(written, table), (), frequency, written)
    for at, column in sorted(table.set_aside.items()):
        yield Key(table.all_columns[at], _typed(column, table), (at,), None, column)


def _typed(column: pd.Series, table: Table) -> pd.Series:
    """Text with offsets does not name its zone, so the dates to come keep the offset of the latest."""
    cells = typed(column, table)
    if not isinstance(cells.dtype, pd.DatetimeTZDtype) or column.dtype.kind == "M":
        return cells
    zone = pd.Timestamp(column[cells.idxmax()]).tz or UTC
    if zone.utcoffset(None) is None:  # a true zone
        return cells.dt.tz_convert(zone)
    written = column.astype(str).where(cells.notna())
    for wall in date_readings(written.str.replace(OFFSET, r"\1", regex=True))[:1]:
        if wall.dt.tz is None and is_more_regular(pd.Index(wall), pd.Index(cells)):
            return wall.dt.tz_localize(zone)
    return cells.dt.tz_convert(zone)


def named_key(table: Table, name: str, purpose: str) -> Key:
    for key in keys_of(table):
        if key.name is not None and str(key.name) == name:
            return key
    return data_key(table, locate_columns(table.all_columns, [name], table.source, purpose)[0])


def data_key(table: Table, position: int) -> Key:
    cells = dense(table.values[:, np.flatnonzero(table.data_positions == position)])[:, 0]
    whole = bool((np.abs(cells) < 2**53).all() and (cells % 1 == 0).all())
    return Key(
        table.all_columns[position], pd.Series(cells.astype(np.int64) if whole else cells), (position,)
    )


def asked_time(key: Key, notes: list[str]) -> Key:
    if (dated := _as_dates(key, notes)) is not None:
        return dated
    if _are_numbers(key):
        return key
    given = key.cells.dropna()
    odd = next((cell for cell in given.iloc[:500] if not time_readings(pd.Series([cell]))), None)
    cause = "it is empty" if given.empty else "its dates are not all written alike"
    raise InputError(
        f"{key} cannot give the time: {cause if odd is None else f'{quoted(odd)} is not a date'}. "
        "Use numbers, or dates such as 2024-01-31 or 1959Q1."
    )


def found_time(table: Table, keys: list[Key], unwanted: Collection[str], notes: list[str]) -> Key | None:
    """A date index, or the one date column, or else the one that counts years, days or visits."""
    dated = [key for key in keys if _readings(key)]
    dated = [key for key in dated if not key.positions] or dated
    if len(dated) > 1:
        notes.append(
            f"{listed([key.name for key in dated])} all hold dates, so none orders the rows. Choose one with "
            "time= (--time)."
        )
        return None
    fields = _fields(table, keys, unwanted)
    if time := _as_dates(dated[0], notes) if dated else _from_fields(fields):
        time = _with_time_of_day(time, fields, keys)
        # Where the reader took every part for data, their names alone are no proof.
        order = pd.Index(time.cells)
        in_order = order.is_unique and (order.is_monotonic_increasing or order.is_monotonic_decreasing)
        if dated or in_order or any(field is key for field in fields.values() for key in keys):
            return time
    counters = [key for key in keys if names_period(key.name) or _NUMBERED_DATES.fullmatch(str(key.name))]
    counters = [key for key in counters if _are_numbers(key) and key.cells.nunique() > 1]
    return counters[0] if len(counters) == 1 else None


def _are_numbers(key: Key) -> bool:
    given = key.cells.dropna()
    return given.dtype.kind in "iuf" and not given.empty and bool(np.isfinite(given).all())


def _readings(key: Key) -> list[pd.Series]:
    if _are_numbers(key) and _NUMBERED_MONTHS.fullmatch(str(key.name)):
        numbers = key.cells.astype(float)
        months = periods_of(numbers // 100, numbers % 100, "M")
        if months.count() == numbers.count() and 1800_00 < numbers.median() < 2200_00:
            return [months]
    return time_readings(key.cells)


def _as_dates(key: Key, notes: list[str]) -> Key | None:
    readings = _readings(key)
    if not readings:
        return None
    if len(readings) > 1:
        readings.sort(key=_irregularity)
        example = int(np.argmax((readings[0] != readings[1]) & readings[0].notna()))
        notes.append(
            f"Day and month cannot be told apart in {key}. The more regular reading was taken, in which "
            f"{quoted(key.cells.iloc[example])} is {readings[0].iloc[example]:%d %B %Y}. Write the dates as "
            "2024-01-31 to settle it."
        )
    if len(unread := np.flatnonzero(readings[0].isna() & key.cells.notna())):
        notes.append(
            f"{key} has {counted(len(unread), 'cell')} that cannot be read as a date, first in data row "
            f"{unread[0] + 1}: {listed(key.cells.iloc[unread].unique())}."
        )
    return replace(key, cells=readings[0])


def _irregularity(dates: pd.Series) -> tuple[float, float]:
    """How many steps are absent, and then how often the dates turn back. Firsts of months win a tie."""
    dates = dates[~stray_times(dates)].dropna()
    ticks = clock_of(dates, MOST_TICKS).ticks
    turns = min(np.sum(np.diff(ticks) < 0), np.sum(np.diff(ticks) > 0))
    return round(ticks.max() / dates.nunique(), 1), turns - 0.5 * (dates.dt.day == 1).all()


def _fields(table: Table, keys: list[Key], unwanted: Collection[str]) -> dict[str, Key]:
    """The columns that are named as parts of a date. The reader takes some for data, such as a lone year."""

    def field(name: Hashable) -> str:
        return str(name).strip().lower()

    names = zip(table.data_positions.tolist(), table.column_labels, strict=True)
    data = [data_key(table, at) for at, name in names if field(name) in _FIELDS and str(name) not in unwanted]
    return {field(key.name): key for key in (*data, *keys) if field(key.name) in _FIELDS}


def _from_fields(fields: dict[str, Key]) -> Key | None:
    """A year with a month and a day, or with a quarter, a month or a week."""
    part = next((name for name in ("month", *_PARTS) if name in fields), None)
    if part is None or "year" not in fields or not _are_numbers(fields["year"]):
        return None
    used, years, cells = (
        [fields["year"], fields[part]],
        fields["year"].cells.astype(float),
        fields[part].cells,
    )
    numbers = pd.to_numeric(cells.astype(str).str.lstrip("QqMmWw"), errors="coerce").astype(float)
    numbers = numbers.fillna(pd.to_datetime(cells.astype(str).str[:3], format="%b", errors="coerce").dt.month)
    if part == "month" and "day" in fields and _are_numbers(fields["day"]):
        used.append(fields["day"])
        days = pd.DataFrame({"year": years, "month": numbers, "day": fields["day"].cells.astype(float)})
        return _joined(used, pd.to_datetime(days, errors="coerce"))
    return _joined(used, periods_of(years, numbers, _PARTS[part]))


def _with_time_of_day(time: Key, fields: dict[str, Key], keys: list[Key]) -> Key:
    """Days that repeat may have their hours, or times such as 09:30, in another column."""
    days, first = time.cells, fields.get("hour") or fields.get("time")
    if first is None or days.dtype.kind != "M" or not days.equals(days.dt.normalize()):
        return time
    # If the days, or those of each unit, already differ, an hour is something that was measured.
    if days.dropna().is_unique or any(
        not pd.MultiIndex.from_arrays([days, key.cells.astype(str)]).has_duplicates
        for key in keys
        if key is not first and 2 * key.cells.nunique() <= len(days)
    ):
        return time
    if not _are_numbers(first):
        written = first.cells.astype(str).str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
        lengths = pd.to_timedelta(written.where(written.str.contains(":")), errors="coerce")
        return _joined([time, first], days + lengths) or time
    if "hour" not in fields or not first.cells.dropna().isin(range(25)).all():
        return time
    used = {
        unit: fields[name]
        for name, unit in _CLOCK_PARTS.items()
        if name in fields and _are_numbers(fields[name])
    }
    lengths = (pd.to_timedelta(key.cells.astype(float), unit) for unit, key in used.items())
    return _joined([time, *used.values()], sum(lengths, days)) or time


def _joined(parts: list[Key], cells: pd.Series) -> Key | None:
    """None unless nearly all the rows got a time."""
    if cells.count() < max(0.9 * parts[0].cells.count(), 1):
        return None
    name = " and ".join(str(key.name) for key in parts if key.name is not None)
    return Key(name, cells, tuple(at for key in parts for at in key.positions))
