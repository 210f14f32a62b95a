"""What a series counts in: months, days, opening hours, seconds, or the rule of its pandas frequency."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.saved import Saved

Counts = NDArray[Any]

DAY, WEEK, YEAR = 86_400, 7 * 86_400, 365.25 * 86_400
_DURATIONS = {"week": WEEK, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_PERIODS = {"Y": ("year", YEAR), "Q": ("quarter", YEAR / 4), "M": ("month", YEAR / 12)}
_TIMES_TO_SHOW_CLOSURES = 15
_CLOSED_BY_CHANCE = 0.01


@dataclass(frozen=True, kw_only=True)
class Calendar(Saved, ABC):
    seconds: float = 0.0
    """The mean length of one count."""
    unit: str = ""
    """Its name, unless it is a fixed length of time."""
    own_cycles: tuple[float, ...] = ()

    @abstractmethod
    def counts(self, times: Any) -> Counts:
        """The times as numbers. They are whole, so that a short step stays exact over a long span."""

    @abstractmethod
    def labels(self, counts: Counts) -> pd.Index:
        """The way back."""

    @property
    def cycles(self) -> tuple[float, ...]:
        """The periods that it suggests, in counts."""
        return self.own_cycles or tuple(length / self.seconds for length in (DAY, WEEK, YEAR) if self.seconds)

    def in_words(self, step: float) -> str:
        unit = self.unit
        if self.seconds and not unit:
            seconds = round(float(step * self.seconds), 9)
            unit = next((name for name, length in _DURATIONS.items() if seconds % length == 0), "second")
            step = seconds / _DURATIONS[unit]
        return f"{step:.6g} {unit}{'s' * int(step != 1)}" if unit else ""


@dataclass(frozen=True)
class _Numbers(Calendar, saved_as="calendar of numbers"):
    decimals: int | None = None
    """None if they are whole."""

    def counts(self, times: Any) -> Counts:
        return np.asarray(times.to_numpy(np.int64 if self.decimals is None and _are_whole(times) else float))

    def labels(self, counts: Counts) -> pd.Index:
        return pd.Index(counts if self.decimals is None else counts.round(self.decimals))


@dataclass(frozen=True)
class _Periods(Calendar, saved_as="calendar of periods"):
    empty: pd.PeriodIndex

    def counts(self, times: Any) -> Counts:
        return np.asarray(times.asi8)

    def labels(self, counts: Counts) -> pd.Index:
        return pd.PeriodIndex.from_ordinals(counts, freq=self.empty.freq)


@dataclass(frozen=True)
class _Instants(Calendar, saved_as="calendar of instants"):
    """The true time, in which a change of clocks is neither a gap nor a repeat."""

    empty: Any

    def counts(self, times: Any) -> Counts:
        return np.asarray(times.as_unit(self.empty.unit).asi8)

    def labels(self, counts: Counts) -> pd.Index:
        return pd.Index(pd.array(counts, self.empty.dtype))


@dataclass(frozen=True)
class _Months(Calendar, saved_as="calendar of months"):
    day: int
    time_of_day: pd.TimedeltaIndex

    def counts(self, times: Any) -> Counts:
        return np.asarray(times.to_period("M").asi8)

    def labels(self, counts: Counts) -> pd.Index:
        firsts = pd.DatetimeIndex(counts.astype("datetime64[M]")).as_unit(self.time_of_day.unit)
        days = np.minimum(self.day, firsts.days_in_month.to_numpy()) - 1
        return firsts + days.astype("m8[D]") + self.time_of_day[0]


@dataclass(frozen=True)
class _Timetable(Calendar, saved_as="timetable"):
    """Only the times of the week or the day that are open."""

    plain: Calendar
    slots: Counts
    cycle: int

    def counts(self, times: Any) -> Counts:
        return _slots_before(self.plain.counts(times), self.slots, self.cycle)

    def labels(self, counts: Counts) -> pd.Index:
        turns, slots = np.divmod(counts, len(self.slots))
        return self.plain.labels(turns * self.cycle + self.slots[slots])


@dataclass(frozen=True)
class _Wall(Calendar, saved_as="wall calendar"):
    """What the clock on the wall shows, in the zone of ``empty``."""

    shown: Calendar
    empty: pd.DatetimeIndex
    time_of_day: pd.TimedeltaIndex | None
    """That of every date, in a daily series."""

    def counts(self, times: Any) -> Counts:
        wall = times.tz_localize(None)
        if self.time_of_day is not None:
            wall = (wall - self.time_of_day[0]).round("D") + self.time_of_day[0]
        return self.shown.counts(wall)

    def labels(self, counts: Counts) -> pd.Index:
        wall = self.shown.labels(counts)
        return wall.tz_localize(self.empty.tz, np.ones(len(counts), bool), "shift_forward")


@dataclass(frozen=True)
class _Rule(Calendar, saved_as="calendar by rule"):
    """The dates go on as ``pandas.date_range`` has them, such as on each month's last working day."""

    last: pd.DatetimeIndex
    """One date, with the rule as its frequency."""
    last_count: int
    even: Calendar | None = None
    """One in which the dates lie ``step`` apart. Without it, they are merely numbered."""
    step: int = 1

    def counts(self, times: Any) -> Counts:
        if self.even is not None:
            return self.even.counts(times)
        spans = (self.last[0] - times.min(), times.max() - self.last[0])
        back, ahead = (max(int(1.1 * span.total_seconds() / self.seconds), 0) + 3 for span in spans)
        return np.asarray(self._dates(back, ahead).get_indexer(times, "nearest") - back + self.last_count)

    def labels(self, counts: Counts) -> pd.Index:
        at = (counts - self.last_count) // self.step
        back = max(-at.min(), 0)
        return self._dates(back, max(at.max(), 0))[at + back]

    def _dates(self, back: int, ahead: int) -> pd.DatetimeIndex:
        # A file cannot hold every rule, and a step of the mean length is the nearest to one that is lost.
        rule = self.last.freq or pd.Timedelta(seconds=round(self.seconds * self.step))
        before = _date_range(rule, self.last.unit, end=self.last[0], periods=back + 1)
        return before[:-1].append(_date_range(rule, self.last.unit, start=self.last[0], periods=ahead + 1))


def _date_range(rule: Any, unit: Any, **ends: Any) -> pd.DatetimeIndex:
    return pd.date_range(**ends, freq=rule, unit=unit, ambiguous=True, nonexistent="shift_forward")


def calendar_of(times: pd.Index, frequency: Any = None) -> Calendar:
    """``times`` has no gaps. ``frequency`` is that of the index from which they come."""
    if isinstance(times, pd.PeriodIndex):
        return _of_periods(times)
    if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        return _of_numbers(times)
    # Nanoseconds end in 2262, so they are kept only where they are needed.
    exact = times.as_unit("us") if (times.as_unit("us") == times).all() else times
    return _of_dates(exact, frequency) if isinstance(exact, pd.DatetimeIndex) else _of_instants(exact)


def is_more_regular(wall: pd.Index, instants: pd.Index) -> bool:
    """Whether a series keeps to the clock on the wall when that changes, rather than to the true time."""
    return bool(
        wall.unique().sort_values().diff().nunique() < instants.unique().sort_values().diff().nunique()
    )


def _are_whole(times: pd.Index) -> bool:
    numbers = times.to_numpy(float)
    return bool((numbers % 1 == 0).all() and np.abs(numbers).max() < 2**62)


def _of_numbers(times: pd.Index) -> Calendar:
    return _Numbers(None if _are_whole(times) else 10 - int(np.log10(np.ptp(times.to_numpy(float)) or 1)))


def _of_periods(periods: pd.PeriodIndex) -> Calendar:
    one = pd.Period("2000", periods.freq)
    length = ((one + 1).start_time - one.start_time) / np.timedelta64(periods.freq.n, "s")
    unit, seconds = _PERIODS.get(periods.freq.rule_code[0], ("", length))
    return _Periods(periods[:0], seconds=seconds, unit=unit)


def _of_instants(times: Any) -> Calendar:
    return _Instants(times[:0], seconds=np.timedelta64(1, times.unit) / np.timedelta64(1, "s"))


def _of_dates(dates: pd.DatetimeIndex, frequency: Any) -> Calendar:
    wall = dates.tz_localize(None)
    time_of_day = wall.max() - wall.max().normalize()
    days = (wall - time_of_day).round("D")
    # Midnights that were stored as UTC move by an hour in summer.
    daily = abs(wall - time_of_day - days).max() <= pd.Timedelta(hours=1) and days.nunique() == wall.nunique()
    if daily and frequency is None and days.nunique() > 3:
        # pandas warns that it will give an offset in place of its name. Either will do.
        with warnings.catch_warnings(action="ignore"):
            frequency = pd.infer_freq(days.unique().sort_values())
    wall = days + time_of_day if daily else wall
    usual = pd.TimedeltaIndex([time_of_day]).as_unit(dates.unit)
    found = (_of_months(days, usual) if daily else None) or _of_timetable(wall)
    if found is None and not daily and not is_more_regular(wall, dates):
        found = _of_instants(dates)
    else:
        found = found or _of_instants(wall)
        found = _Wall(found, dates[:0], usual if daily else None, **_measures(found))
    return found if frequency is None else _by_rule(dates, pd.tseries.frequencies.to_offset(frequency), found)


def _measures(calendar: Calendar) -> dict[str, Any]:
    return {"seconds": calendar.seconds, "unit": calendar.unit, "own_cycles": calendar.own_cycles}


def _of_months(days: pd.DatetimeIndex, time_of_day: pd.TimedeltaIndex) -> Calendar | None:
    months, distinct = days.to_period("M"), days.unique().sort_values()
    if len(distinct) > months.nunique() or distinct.diff().min() < pd.Timedelta(days=25):
        return None
    # Late days of the month stand for its end, as the last trading day does.
    day = 31 if days.day.min() >= 26 and days.day.nunique() > 1 else int(np.median(days.day))
    if day < 31 and np.ptp(days.day) > 4:
        return None
    return _Months(day, time_of_day, seconds=YEAR / 12, unit="month")


def _of_timetable(wall: pd.DatetimeIndex) -> Calendar | None:
    """Only the times of the week or the day that have rows, if the others are plainly closed."""
    plain, distinct = _of_instants(wall), np.unique(wall.asi8)
    if len(distinct) < _TIMES_TO_SHOW_CLOSURES or wall.normalize().nunique() < 3:
        return None
    day = round(DAY / plain.seconds)
    cycle = next((length for length in (7 * day, day) if _has_closures(distinct, length)), None)
    if cycle is None:
        return None
    slots = np.unique(distinct % cycle)
    per_day = len(slots) / len(np.unique(slots // day))
    working = per_day == 1 and set(wall.day_of_week) == set(range(5))
    return _Timetable(
        plain,
        slots,
        cycle,
        seconds=cycle * plain.seconds / len(slots),
        unit="working day" if working else "open day" if per_day == 1 else "daily time slot",
        own_cycles=tuple(dict.fromkeys([per_day, len(slots)] if per_day % 1 == 0 else [len(slots)])),
    )


def _slots_before(times: Counts, slots: Counts, cycle: int) -> Counts:
    return np.asarray(times // cycle * len(slots) + np.searchsorted(slots, times % cycle))


def _has_closures(distinct: Counts, cycle: int) -> bool:
    slots = np.unique(distinct % cycle)
    distances, counts = np.diff(slots, append=slots[0] + cycle), _slots_before(distinct, slots, cycle)
    if np.ptp(distances) == 0 or len(distinct) < 2 * len(slots) or np.median(np.diff(counts)) > 1:
        return False
    # Where rows are often absent, a slot may never have had one. Two in a row are much rarer.
    span, closed = np.ptp(counts) + 1, np.clip(distances.max() / distances.min() - 1, 1, 2)
    return bool(len(slots) * (1 - len(distinct) / span) ** (closed * span / len(slots)) < _CLOSED_BY_CHANCE)


def _by_rule(dates: pd.DatetimeIndex, rule: Any, found: Calendar) -> Calendar:
    counts = np.unique(found.counts(dates))
    steps, distinct = np.unique(np.diff(counts)), dates.unique().sort_values()
    last = _date_range(rule if rule.n > 0 else -rule, dates.unit, start=distinct[-1], periods=1)
    if len(steps) <= 1:
        return _Rule(last, int(counts[-1]), found, int(steps[0]) if len(steps) else 1, **_measures(found))
    seconds = (distinct[-1] - distinct[0]).total_seconds() / (len(distinct) - 1)
    yearly = (round(YEAR / seconds),)
    return _Rule(last, len(distinct) - 1, seconds=seconds, unit=f"{rule.freqstr!r} date", own_cycles=yearly)
