"""Which columns are a table's time and its units, where the user has not said."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.roles.panel import are_keys, names_period
from ngsi.io.table import Table
from ngsi.io.wording import listed
from ngsi.matrix.algebra.arrays import Array
from ngsi.model.time_evidence import agree, is_regular, neighbours_are_alike, turns
from ngsi.model.time_keys import Key, as_dates, data_key, keys_of, named_key, unit_of, why_no_dates
from ngsi.model.time_parts import (
    WHOLE,
    clock_parts,
    date_parts,
    fills_its_years,
    is_weekday,
    names_weekday,
    repeats_part,
    role_of,
    time_from,
)
from ngsi.model.timeline import Timeline, timeline_of
from ngsi.options import Options

_TIME_NAME = re.compile(
    r"(?i)(.*[\W_])?(dates?|datetime|timestamp|ts|unix|unixtime|epoch|datum|fecha|dt|at)|when|t|ds|ym|yw|yq"
    r"|(year|yyyy)?[\W_]?(time|year|quarter|month|mon|mm|week|ww|day|period|season)s?"
)
_EVENT_NAME = re.compile(
    r"(?i)birth|born|bday|\bdob\b|death|died|enrol|recruit|random|accept|admi[st]|discharg|diagnos|onset|follow"
    r"|hire|join|sign.?up|regist|expir|surgery|releas|found|\b(fu|entry|exit|due|first|last)\b"
)
"""Dates under these names tell of a row's subject, unless their steps show a series."""
_UNIT_NAME = re.compile(
    r"(?i)(subject|patient|participant|person|unit|shop|store|dept|item|product|sku|firm|company|site|station"
    r"|sensor|country|state|region|series)([\W_]?(id|n[or]|nbr|num|number|code))?"
)
_MOST_TIMES, _MOST_UNIT_CANDIDATES, _MOST_UNIT_KEYS, _MOST_NAMED = 6, 6, 3, 5000
_FEWEST_TIMES = 5
"""With fewer, a column of numbers that is called time is as likely a factor of an experiment."""
_FEWEST_UNITS = 3
_SURVEYED_ROWS, _SURVEYED_COLUMNS = 2000, 30
_MOST_REPEATS = 0.05
_CYCLIC = ("quarter", "month", "week", "day")

_RIVALS = "{} could each be the time, so none orders the rows. Choose one with time= (--time)."
_REPEATED = (
    "The dates in {} repeat, so they do not order the rows. If each series has a name, give its columns as "
    "unit= (--unit)."
)
_IRREGULAR = (
    "The dates in {} are irregular, and were taken as a fact about each row. To order the rows by them, use "
    "time= (--time), and unit= (--unit) if there are several series."
)
_MODELLED = (
    "{} and {} together tell the rows apart, but were modelled as measurements. If they are the time and the "
    "subject, name them with time= and unit= (--time, --unit)."
)
_YEARLESS = "There is no year, so the time counts the days since 1 January."
_YEAR_OF_SERIES = (
    "Set aside {}, which dates the rows: each year has as many as a calendar gives. If it is data, give it a "
    'type in types= (--types). If the rows are one series, order="rows" (--order rows) says so.'
)
_YEAR_AS_DATA = (
    "The rows are sorted by {}, which was modelled as a fact about each, like a model year. If it only dates "
    "them, name it in drop= or covariates= (--drop, --covariates)."
)
_UNREAD = "{} looks like the time, but the rows were taken in their given order, since {}"


def read_timeline(table: Table, options: Options) -> Timeline:
    return _Chooser(table, options).timeline()


class _Chooser:
    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.options = table, options
        every = list(keys_of(table))
        self.unit = unit_of([named_key(table, every, name, "take the units from") for name in options.units])
        self.asked = (
            None if options.time is None else named_key(table, every, options.time, "take the time from")
        )
        if self.asked and options.time in options.units:
            raise InputError(f"{self.asked} cannot be both the time and the unit.")
        categories = options.categories if isinstance(options.categories, list) else ()
        taken = {*(options.drop or ()), *categories, *options.units}
        self.keys = [key for key in every if str(key.name) not in taken]
        taken |= {*(options.types if isinstance(options.types, dict) else ()), *(options.covariates or ())}
        names = zip(table.data_positions[:_MOST_NAMED].tolist(), table.column_labels, strict=False)
        self.data = {at: name for at, name in names if isinstance(name, str) and name not in taken}
        """The reader takes some keys for data, such as a lone year or the numbers of shops."""
        self.named = [data_key(table, at) for at, name in self.data.items() if _names_time(name)]
        self.fields = {role: key for key in (*self.named, *self.keys) if (role := role_of(key.name))}
        self.weekdays = [
            *(key for key in self.keys if names_weekday(key.name) and str(key.name) not in taken),
            *(data_key(table, at) for at, name in self.data.items() if names_weekday(name)),
        ]
        self.dated = {key: time for key in (*self.keys, *self.named) if (time := as_dates(key))}

    def timeline(self) -> Timeline:
        if self.asked is not None:
            return self._finished(self._line(self._asked_time(self.asked)))
        doubts: list[str] = []
        for times in self._candidates():
            lines = [self._line(time) for time in times[:_MOST_TIMES] if time.cells.nunique() > 1]
            verdicts = [self._objection(line, lines) for line in lines]
            fit = [line for line, objection in zip(lines, verdicts, strict=True) if objection is None]
            doubts += filter(None, verdicts)
            if fit:
                best = max(fit, key=lambda line: len(line.clock.counts))
                if all(agree(best, line) for line in fit):
                    return self._finished(best)
                if indexed := [line for line in fit if line.time and not line.time.positions]:
                    return self._finished(indexed[0])
                doubts.insert(0, _RIVALS.format(listed(line.time.name for line in fit if line.time)))
                break
        doubts += self._unreadable()
        if not doubts and (schedule := self._schedule()):
            return self._line(schedule)
        line = timeline_of(self.table, None, self.unit)
        return self._with_lone_year(
            replace(line, notes=[*doubts[:1], *line.notes], doubt="".join(doubts[:1]))
        )

    def _with_lone_year(self, line: Timeline) -> Timeline:
        """Repeated years in order are all that is left of a series' dates, or else a fact about each row."""
        year = self.fields.get("year")
        if year is None or year not in self.named or year.cells.dtype.kind != "i" or self.table.shape[1] < 2:
            return line
        is_sorted = year.cells.is_monotonic_increasing or year.cells.is_monotonic_decreasing
        if not is_sorted or not 1 < year.cells.nunique() <= len(year.cells) / 2:
            return line
        if fills_its_years(year.cells):
            return replace(line, notes=[*line.notes, _YEAR_OF_SERIES.format(year)], spare=[*year.positions])
        return replace(line, notes=[*line.notes, _YEAR_AS_DATA.format(year)])

    def _date_parts(self) -> dict[str, Key]:
        """A month and a day need no year if they run forward, in each unit, and do not come round again."""
        if "year" in self.fields or not {"month", "day"} <= self.fields.keys():
            return date_parts(self.fields)
        parts = {role: self.fields[role] for role in ("month", "day")}
        if not _is_read(days := time_from(parts)) or (days.cells.max() - days.cells.min()).days >= 366:
            return {}
        line = self._line(self._with_clock(parts, days))
        steps = line.slots.groupby("unit")["tick"].diff().dropna()
        return parts if len(steps) >= _FEWEST_TIMES and (steps > 0).all() else {}

    def _candidates(self) -> Iterator[list[Key]]:
        """Dates, then parts of dates, and then numbers. Within each kind, none comes before another."""
        clocks = {key: time for key, time in self.dated.items() if time.cells.dtype.kind == "m"}
        yield [self._with_clock({WHOLE: key}, time) for key, time in self.dated.items() if key not in clocks]
        if (parts := self._date_parts()) and _is_read(time := time_from(parts)):
            yield [self._with_clock(parts, time)]
        elif len(clocks) == len(self.dated):
            yield list(clocks.values())
        for keys in (self.keys, self.named):
            numbers = [key for key in keys if key.is_numeric and key not in self.dated]
            yield [self._with_clock({WHOLE: key}, key) for key in numbers if _counts_time(key)]

    def _schedule(self) -> Key | None:
        """Among named units, the one column that rises through the same values in each, as an age does."""
        if self.unit is None or len(self.data) < 2:
            return None
        units, found = pd.factorize(self.unit.cells)[0], []
        sizes = np.bincount(units + 1)[1:]
        if len(sizes) < _FEWEST_UNITS or np.median(sizes) < _FEWEST_TIMES:
            return None
        for key in (data_key(self.table, at) for at in list(self.data)[:_SURVEYED_COLUMNS]):
            is_shared = not key.cells.hasnans and key.cells.nunique() <= sizes.max()
            if is_shared and (key.cells.groupby(units).diff().dropna() > 0).all():
                found.append(key)
        return found[0] if len(found) == 1 else None

    def _asked_time(self, key: Key) -> Key:
        """One part of a date stands for all, if it cannot order the rows alone."""
        parts = self._date_parts()
        is_part = key.reference in [part.reference for part in parts.values()]
        if is_part and not self._are_apart(key, parts) and _is_read(time := time_from(parts)):
            return self._with_clock(parts, time)
        return self._with_clock({WHOLE: key}, time_from({WHOLE: key}))

    def _with_clock(self, parts: dict[str, Key], time: Key) -> Key:
        """Days that repeat may have their hours in another column. Beside others, an hour was measured."""
        clock, days = clock_parts(self.fields), time.cells
        are_days = days.dtype.kind == "M" and days.equals(days.dt.normalize())
        are_days |= "day" in parts or (time.is_numeric and role_of(time.name) == "day")
        if not (clock and are_days) or self._are_apart(time, clock):
            return time
        # The fewest parts that will do, since a column "min" may well be a minimum.
        for count in range(1, len(clock) + 1):
            both = time_from(parts | dict(list(clock.items())[:count]))
            is_written = not clock[next(iter(clock))].is_numeric
            if _is_read(both) and (is_written or self._are_apart(both, clock)):
                return both
        return time

    def _are_apart(self, time: Key, without: dict[str, Key]) -> bool:
        """Whether the time tells nearly all the rows apart, or those of each unit."""
        unit = self.unit or self._found_unit(time, list(without.values()))
        slots = pd.DataFrame({"time": time.cells, "unit": unit.cells if unit else 0}).dropna()
        return bool(slots.duplicated().mean() <= _MOST_REPEATS)

    def _line(self, time: Key) -> Timeline:
        return timeline_of(self.table, time, self.unit or self._found_unit(time, []))

    def _found_unit(self, time: Key, without: list[Key]) -> Key | None:
        """The fewest labels that, with the time, tell the rows apart."""
        moments = pd.factorize(time.cells)[0]
        dated = moments >= 0
        if moments.max() + 1 > 0.75 * dated.sum():
            return None
        used = {key.reference for key in (*time.sources, *without, *self.dated)}
        measured = [at for at, name in self.data.items() if name not in used]
        numbers = (
            [data_key(self.table, at) for at in measured[:_SURVEYED_COLUMNS]] if len(measured) > 1 else []
        )
        numbers = [key for key in numbers if key.cells.dtype.kind == "i"]
        codes = {
            key: own[dated]
            for key in (*self.keys, *numbers)
            if key.reference not in used and not _names_time(key.name) and not names_period(key.name)
            if 0 < (own := _codes(key)).max() < len(own) // 2
        }
        candidates = list(codes)[:_MOST_UNIT_CANDIDATES]
        for keys in (own for size in range(1, _MOST_UNIT_KEYS + 1) for own in combinations(candidates, size)):
            in_blocks = np.count_nonzero(np.diff(codes[keys[0]])) == len(np.unique(codes[keys[0]])) - 1
            doubted = len(keys) > 1 or keys[0] in numbers or not in_blocks
            is_left = sum(key in numbers for key in keys) < max(len(measured), 1)
            if is_left and are_keys([codes[key] for key in keys], moments[dated], doubted=doubted):
                return unit_of(keys)
        return None

    def _objection(self, line: Timeline, lines: list[Timeline]) -> str | None:
        """Why this is not the table's time. It is empty where that needs no saying."""
        time = line.time
        assert time is not None
        is_data = all(key in self.named for key in time.sources)
        mostly_repeats = 2 * line.repeats > len(line.clock.ticks)
        if time.is_numeric and is_data:
            return self._objection_to_data(line, time)
        if time.is_numeric:
            # The days of several months, or the months of several years, come round again.
            comes_round = line.repeats and (len(lines) > 1 or (turns(line) and role_of(time.name) in _CYCLIC))
            return "" if mostly_repeats or comes_round else None
        if not mostly_repeats and (
            is_regular(line) or time.name is None or self._is_log(line, lines, is_data)
        ):
            return None
        if is_data:
            return ""
        return (_REPEATED if mostly_repeats else _IRREGULAR).format(time)

    def _is_log(self, line: Timeline, lines: list[Timeline], is_data: bool) -> bool:
        """Whether uneven dates are when things were measured, and not a fact about each row's subject."""
        if line.time is None or _EVENT_NAME.search(re.sub(r"[\W_]", " ", str(line.time.name))):
            return False
        # In a series, the other columns of dates would run alongside.
        if not all(agree(line, own) for own in lines if 2 * len(own.clock.counts) > len(line.clock.counts)):
            return False
        is_plain = not is_data and len(lines) == 1 and _names_time(line.time.name)
        return 10 * turns(line) < len(line.placed) or (is_plain and neighbours_are_alike(line, self.table))

    def _objection_to_data(self, line: Timeline, time: Key) -> str | None:
        """Numbers that were read as a measurement need more than a name."""
        left = set(self.table.data_positions.tolist()) - set(line.columns)
        fewest = _FEWEST_TIMES if line.unit else 2 * _FEWEST_TIMES
        if not left or time.cells.hasnans or len(line.clock.counts) < fewest:
            return ""
        if line.repeats or not is_regular(line):
            return ""
        if line.unit is None:
            return "" if turns(line) else None
        is_plain = (
            key.written is not None or _UNIT_NAME.fullmatch(str(key.name)) for key in line.unit.sources
        )
        return None if self.unit or all(is_plain) else _MODELLED.format(time, line.unit)

    def _unreadable(self) -> Iterator[str]:
        for key in self.keys:
            if key not in self.dated and not key.is_numeric and _looks_like_time(key):
                yield _UNREAD.format(key, why_no_dates(key))
        month, day = (self.fields.get(role) for role in ("month", "day"))
        if month not in self.keys or day not in self.keys or "year" in self.fields:
            return
        if month and day and not pd.MultiIndex.from_arrays([month.cells, day.cells]).is_monotonic_increasing:
            yield _UNREAD.format(f"{day} with {month}", "there is no year. Add a column 'year'.")

    def _finished(self, line: Timeline) -> Timeline:
        """Columns that repeat the year, the month or the weekday of the dates are no data either."""
        time = line.time
        assert time is not None
        spare = [
            key
            for role, key in self.fields.items()
            if key in self.named and key.positions[0] not in line.columns and repeats_part(time, role, key)
        ]
        spare += [
            key for key in self.weekdays if key.positions[0] not in line.columns and is_weekday(time, key)
        ]
        notes = [f"Set aside {listed(key.name for key in spare)}, which the dates give."] * bool(spare)
        notes += [_YEARLESS] * ("month" in time.parts and "year" not in time.parts)
        return replace(line, notes=[*line.notes, *notes], spare=[key.positions[0] for key in spare])


def _names_time(name: Hashable) -> bool:
    return role_of(name) is not None or _TIME_NAME.fullmatch(str(name).strip()) is not None


def _counts_time(key: Key) -> bool:
    if key.name is None:  # years, newest first
        return bool(key.cells.is_monotonic_decreasing and key.cells.between(1500, 2100).all())
    return bool(_TIME_NAME.fullmatch(str(key.name).strip()) or names_period(key.name))


def _codes(key: Key) -> Array:
    """Objects, such as lists, may have no hash."""
    cells = key.cells.astype(str) if key.cells.dtype == object else key.cells
    return np.asarray(pd.factorize(cells, use_na_sentinel=False)[0])


def _is_read(time: Key) -> bool:
    return bool(time.cells.count() >= max(0.9 * time.sources[0].cells.count(), 1))


def _looks_like_time(key: Key) -> bool:
    """By its name and its digits, or since many of its cells are dates."""
    cells = key.cells.dropna().astype(str).drop_duplicates().iloc[:_SURVEYED_ROWS]
    if len(cells) <= _FEWEST_TIMES:
        return False
    if _names_time(key.name):
        return bool(cells.str.contains(r"\d").mean() > 0.5)
    return bool(cells.str.match(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})\b").mean() > 0.3)
