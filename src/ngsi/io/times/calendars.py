"""What a series counts in: months, days, opening hours, seconds, or the rule of its pandas frequency."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Counts = NDArray[Any]

DAY, WEEK, YEAR = 86_400, 7 * 86_400, 365.25 * 86_400
_DURATIONS = {"week": WEEK, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_PERIODS = {"Y": ("year", YEAR), "Q": ("quarter", YEAR / 4), "M": ("month", YEAR / 12)}
_TIMES_TO_SHOW_CLOSURES = 15
_CLOSED_BY_CHANCE = 0.01


class Calendar(NamedTuple):
    counts: Counts
    """The times as numbers. They are whole, so that a short step stays exact over a long span."""
    labels: Callable[[Counts], pd.Index]
    """The way back."""
    seconds: float = 0.0
    """The mean length of one count."""
    unit: str = ""
    """Its name, unless it is a fixed length of time."""
    own_cycles: tuple[float, ...] = ()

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


def calendar_of(times: pd.Index, frequency: Any = None) -> Calendar:
    """``times`` has no gaps. ``frequency`` is that of the index from which they come."""
    if isinstance(times, pd.PeriodIndex):
        return _of_periods(times)
    if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        return _of_numbers(times)
    # Nanoseconds end in 2262, so they are kept only where they are needed.
    exact = times.as_unit("us") if (times.as_unit("us") == times).all() else times
    found = _of_dates(exact, frequency) if isinstance(exact, pd.DatetimeIndex) else _of_instants(exact)

    def labels(counts: Counts) -> pd.Index:
        named = found.labels(counts)
        with suppress(pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta):
            return named.as_unit(times.unit)
        return named

    return found._replace(labels=labels)


def is_more_regular(wall: pd.Index, instants: pd.Index) -> bool:
    """Whether a series keeps to the clock on the wall when that changes, rather than to the true time."""
    return bool(
        wall.unique().sort_values().diff().nunique() < instants.unique().sort_values().diff().nunique()
    )


def _of_numbers(times: pd.Index) -> Calendar:
    numbers = times.to_numpy(float)
    if (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**62:
        return Calendar(times.to_numpy(np.int64), pd.Index)
    decimals = 10 - int(np.log10(np.ptp(numbers) or 1))
    return Calendar(numbers, lambda counts: pd.Index(counts.round(decimals)))


def _of_periods(periods: pd.PeriodIndex) -> Calendar:
    one = pd.Period("2000", periods.freq)
    length = ((one + 1).start_time - one.start_time) / np.timedelta64(periods.freq.n, "s")
    unit, seconds = _PERIODS.get(periods.freq.rule_code[0], ("", length))
    return Calendar(
        periods.asi8, lambda at: pd.PeriodIndex.from_ordinals(at, freq=periods.freq), seconds, unit
    )


def _of_instants(times: Any) -> Calendar:
    """The true time, in which a change of clocks is neither a gap nor a repeat."""
    seconds = np.timedelta64(1, times.unit) / np.timedelta64(1, "s")
    return Calendar(times.asi8, lambda counts: pd.Index(pd.array(counts, times.dtype)), seconds)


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
    found = (_of_months(days, time_of_day) if daily else None) or _of_timetable(wall)
    if found is None and not daily and not is_more_regular(wall, dates):
        found = _of_instants(dates)
    else:
        found = _in_zone(found or _of_instants(wall), dates.tz)
    return found if frequency is None else _by_rule(dates, pd.tseries.frequencies.to_offset(frequency), found)


def _in_zone(wall: Calendar, zone: Any) -> Calendar:
    def labels(counts: Counts) -> pd.Index:
        return wall.labels(counts).tz_localize(zone, np.ones(len(counts), bool), "shift_forward")

    return wall._replace(labels=labels)


def _of_months(days: pd.DatetimeIndex, time_of_day: pd.Timedelta) -> Calendar | None:
    months, distinct = days.to_period("M"), days.unique().sort_values()
    if len(distinct) > months.nunique() or distinct.diff().min() < pd.Timedelta(days=25):
        return None
    # Late days of the month stand for its end, as the last trading day does.
    day = 31 if days.day.min() >= 26 and days.day.nunique() > 1 else int(np.median(days.day))
    if day < 31 and np.ptp(days.day) > 4:
        return None

    def labels(counts: Counts) -> pd.Index:
        firsts = pd.DatetimeIndex(counts.astype("datetime64[M]")).as_unit(days.unit)
        return (
            firsts
            + np.minimum(day, firsts.days_in_month.to_numpy()).astype("m8[D]")
            - np.timedelta64(1, "D")
            + time_of_day
        )

    return Calendar(months.asi8, labels, YEAR / 12, "month")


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
    return Calendar(
        _slots_before(plain.counts, slots, cycle),
        lambda counts: plain.labels(counts // len(slots) * cycle + slots[counts % len(slots)]),
        cycle * plain.seconds / len(slots),
        "working day" if working else "open day" if per_day == 1 else "daily time slot",
        tuple(dict.fromkeys([per_day, len(slots)] if per_day % 1 == 0 else [len(slots)])),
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
    """The dates go on as ``pandas.date_range`` has them, such as on each month's last working day."""
    distinct, steps = dates.unique().sort_values(), np.unique(np.diff(np.unique(found.counts)))
    if len(steps) > 1:
        seconds = (distinct[-1] - distinct[0]).total_seconds() / (len(distinct) - 1)
        yearly = (round(YEAR / seconds),)
        found = Calendar(distinct.get_indexer(dates), found.labels, seconds, f"{rule.freqstr!r} date", yearly)
    first, step = found.counts.min(), steps[0] if len(steps) == 1 else 1

    def labels(counts: Counts) -> pd.Index:
        at = np.maximum(counts - first, 0) // step
        later = pd.date_range(
            distinct[-1],
            periods=max(at.max() + 2 - len(distinct), 1),
            freq=rule if rule.n > 0 else -rule,
            unit=dates.unit,
            ambiguous=True,
            nonexistent="shift_forward",
        )
        return distinct.append(later[1:])[at]

    return found._replace(labels=labels)
