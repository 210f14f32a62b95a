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
_CLOSED_BY_CHANCE, _SELDOM = 0.01, 0.15
_MOST_DAYS_OF_A_MONTH = 4
_MONTHLY_RULES = ("BMS", "BME", *(f"LWOM-{day}" for day in ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")))
"""pandas does not infer these, or not where a month is absent."""
_UNIX_UNITS = {"s": 1, "ms": 1000, "us": 10**6}
_SERIAL_OF_1970 = 25_569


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
class _PartsOfYears(Calendar, saved_as="calendar of decimal years"):
    """Such as 1949.083 for February, as R writes it."""

    per_year: int
    offset: float

    def counts(self, times: Any) -> Counts:
        return np.asarray(np.rint((times.to_numpy(float) - self.offset) * self.per_year), np.int64)

    def labels(self, counts: Counts) -> pd.Index:
        return pd.Index((counts / self.per_year + self.offset).round(10))


@dataclass(frozen=True)
class _Serials(Calendar, saved_as="calendar of serial numbers"):
    """Unix time, or a spreadsheet's days. They go on as numbers, by the calendar of their dates."""

    dated: Calendar
    per: str
    is_whole: bool

    def counts(self, times: Any) -> Counts:
        return self.dated.counts(_dates_of(times, self.per))

    def labels(self, counts: Counts) -> pd.Index:
        numbers = self.dated.labels(counts).as_unit("s" if self.per == "D" else self.per).asi8
        numbers = numbers / DAY + _SERIAL_OF_1970 if self.per == "D" else numbers
        return pd.Index(numbers.astype(np.int64) if self.is_whole else numbers)


def _dates_of(numbers: pd.Index, per: str) -> pd.DatetimeIndex:
    own = (numbers.to_numpy(float) - _SERIAL_OF_1970) * DAY if per == "D" else numbers.to_numpy(float)
    return pd.DatetimeIndex(np.rint(own).astype(np.int64).astype(f"M8[{'s' if per == 'D' else per}]"))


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
    days: tuple[int, ...]
    """31 is the last of any month."""
    time_of_day: pd.TimedeltaIndex

    def counts(self, times: Any) -> Counts:
        days = np.where(times.is_month_end, 31, times.day)
        nearest = np.abs(days[:, None] - np.array(self.days)).argmin(axis=1)
        return np.asarray(times.to_period("M").asi8 * len(self.days) + nearest)

    def labels(self, counts: Counts) -> pd.Index:
        months, slots = np.divmod(counts, len(self.days))
        firsts = pd.DatetimeIndex(months.astype("datetime64[M]")).as_unit(self.time_of_day.unit)
        days = np.minimum(np.array(self.days)[slots], firsts.days_in_month.to_numpy()) - 1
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
    numbers, is_whole = np.unique(times.to_numpy(float)), _are_whole(times)

    def lie_between(low: float, high: float) -> bool:
        return bool(low < numbers[0] < numbers[-1] < high)

    # From 1979 to 2096, and from 1927 to 2091. Small numbers must also be called dates.
    units = [unit for unit, size in _UNIX_UNITS.items() if is_whole and lie_between(3e8 * size, 4e9 * size)]
    for per in units + ["D"] * (lie_between(1e4, 7e4) and "dat" in str(times.name).lower()):
        dated = calendar_of(_dates_of(times, per))
        return _Serials(dated, per, is_whole, **_measures(dated))
    if not is_whole and lie_between(1500, 2200) and len(numbers) > 2:
        for per_year in (2, 4, 6, 12, 24, 26, 52, 365):
            counts = (numbers - numbers[0]) * per_year
            if np.abs(counts - np.rint(counts)).max() < 0.1 and np.diff(counts).min() > 0.5:
                offset = float(np.mean(numbers - np.rint(counts + np.rint(numbers[0] * per_year)) / per_year))
                offset *= abs(offset) * per_year > 0.05
                return _PartsOfYears(per_year, offset, own_cycles=(per_year,))
    return _Numbers(None if is_whole else 10 - int(np.log10(np.ptp(numbers) or 1)))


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
        frequency = _inferred_rule(days.unique().sort_values())
    wall = days + time_of_day if daily else wall
    usual = pd.TimedeltaIndex([time_of_day]).as_unit(dates.unit)
    found = (_of_months(days, usual) if daily else None) or _of_timetable(wall)
    if found is None and not daily and not is_more_regular(wall, dates):
        found = _of_instants(dates)
    else:
        found = found or _of_instants(wall)
        found = _Wall(found, dates[:0], usual if daily else None, **_measures(found))
    return found if frequency is None else _by_rule(dates, pd.tseries.frequencies.to_offset(frequency), found)


def _inferred_rule(days: pd.DatetimeIndex) -> Any:
    is_plain = days.day.nunique() == 1 or days.is_month_end.all()
    if (
        not is_plain
        and len(days) > 5
        and pd.Timedelta(days=27) < days.diff().median() < pd.Timedelta(days=36)
    ):
        for rule in map(pd.tseries.frequencies.to_offset, _MONTHLY_RULES):
            # A holiday moves a few of them, but forecasts go on from the last.
            if rule.is_on_offset(days[-1]) and np.mean(list(map(rule.is_on_offset, days))) > 0.9:
                return rule
    # pandas warns that it will give an offset in place of its name. Either will do.
    with warnings.catch_warnings(action="ignore"):
        return pd.infer_freq(days)


def _measures(calendar: Calendar) -> dict[str, Any]:
    return {"seconds": calendar.seconds, "unit": calendar.unit, "own_cycles": calendar.own_cycles}


def _of_months(days: pd.DatetimeIndex, time_of_day: pd.TimedeltaIndex) -> Calendar | None:
    """One date in a month, or a few on the same days of each, such as the 1st and the 15th."""
    distinct = days.unique().sort_values()
    months = np.unique(distinct.to_period("M").asi8)
    if len(distinct) > len(months):
        fixed = np.unique(distinct.day[~distinct.is_month_end]).tolist()
        fixed += [31] * bool((distinct.day > max(fixed, default=0)).any())
        is_filled = len(distinct) >= max(0.7 * (np.ptp(months) + 1), 2.5) * len(fixed)
        if len(fixed) > _MOST_DAYS_OF_A_MONTH or not is_filled:
            return None
        return _Months(tuple(fixed), time_of_day, seconds=YEAR / 12 / len(fixed), unit="part-month")
    if distinct.diff().min() < pd.Timedelta(days=25):
        return None
    # Late days of the month stand for its end, as the last trading day does.
    day = 31 if days.day.min() >= 26 and days.day.nunique() > 1 else int(np.median(days.day))
    if day < 31 and np.ptp(days.day) > 6:
        return None
    found = _Months((day,), time_of_day, seconds=YEAR / 12, unit="month")
    if (slots := _open_slots(months, 12)) is None:
        return found
    return _Timetable(
        found, slots, 12, seconds=YEAR / len(slots), unit="open month", own_cycles=(len(slots),)
    )


def _of_timetable(wall: pd.DatetimeIndex) -> Calendar | None:
    """Only the times of the week or the day that have rows, if the others are plainly closed."""
    plain, distinct = _of_instants(wall), np.unique(wall.asi8)
    if len(distinct) < _TIMES_TO_SHOW_CLOSURES or wall.normalize().nunique() < 3:
        return None
    day = round(DAY / plain.seconds)
    cycle, slots = 7 * day, _open_slots(distinct, 7 * day)
    if slots is None and (slots := _open_slots(distinct, day)) is not None:
        # One weekend without rows is enough where the nights are closed too. 1970 began on a Thursday.
        if wall.day_of_week.max() < 5 and len(np.unique((distinct // day + 3) // 7)) > 1:
            slots = (day * np.array([[0], [1], [4], [5], [6]]) + slots).ravel()
        else:
            cycle = day
    if slots is None:
        return None
    per_day = len(slots) / len(np.unique(slots // day))
    working = per_day == 1 and set((slots // day + 3) % 7) == set(range(5))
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


def _open_slots(distinct: Counts, cycle: int) -> Counts | None:
    """None unless some are plainly closed. A shop that once opened on a Monday is still closed on Mondays."""
    slots, uses = np.unique(distinct % cycle, return_counts=True)
    slots = slots[uses > _SELDOM * np.median(uses)]
    return slots if _has_closures(distinct[np.isin(distinct % cycle, slots)], slots, cycle) else None


def _has_closures(distinct: Counts, slots: Counts, cycle: int) -> bool:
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
    if len(steps) <= 1 or found.unit == "month":
        return _Rule(last, int(counts[-1]), found, int(steps[0]) if len(steps) else 1, **_measures(found))
    seconds = (distinct[-1] - distinct[0]).total_seconds() / (len(distinct) - 1)
    yearly = (round(YEAR / seconds),)
    return _Rule(last, len(distinct) - 1, seconds=seconds, unit=f"{rule.freqstr!r} date", own_cycles=yearly)
