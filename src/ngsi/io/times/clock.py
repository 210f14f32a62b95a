"""Count dates in steps, and name the dates to come."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
_Counted = tuple[Any, str, float, Callable[[Numbers], pd.Index]]
"""Times as numbers, their unit, its length in seconds if it has one, and the way back."""

_DAY = 86_400.0
_YEAR = 365.25 * _DAY
_DURATIONS = {"week": 7 * _DAY, "day": _DAY, "hour": 3600.0, "minute": 60.0, "second": 1.0}
_PERIODS = {
    "Y": ("year", _YEAR),
    "Q": ("quarter", _YEAR / 4),
    "M": ("month", _YEAR / 12),
    "W": ("week", 7 * _DAY),
    "D": ("day", _DAY),
}
_LONGEST_CYCLE = 1500
_DAYS_TO_SHOW_WEEKENDS = 15
_JITTER = 0.2
_EPOCH = np.datetime64("1970-01-01")


@dataclass(frozen=True)
class Clock:
    """A way to count: ``ticks`` are steps from the first time, and NaN where there is none."""

    ticks: Numbers
    step: str
    """In words, such as "5 minutes"; empty for bare numbers."""
    cycles: tuple[float, ...]
    """The periods that the calendar suggests, in steps."""
    labels: Callable[[Numbers], pd.Index]
    """The times at some ticks."""


def clock_of(times: pd.Series, most_ticks: float) -> Clock:
    """``times`` are dates, periods, durations or numbers. At least one is not missing."""
    counts, unit, seconds, label = _counted(times)
    first = np.nanmin(counts)
    step = max(_usual_step(np.unique(counts[~np.isnan(counts)])), (np.nanmax(counts) - first) / most_ticks)
    ticks = (counts - first) / step
    # A logger that is a second early or late still means even steps.
    if np.nanmax(np.abs(ticks - np.rint(ticks))) < _JITTER:
        ticks = np.rint(ticks)
    cycles = [cycle / (step * seconds) for cycle in (_DAY, 7 * _DAY, _YEAR)] if seconds else []
    if unit == "working day":
        cycles = [5 / step]
    cycles = [round(cycle, 6) for cycle in cycles if 2 <= round(cycle, 6) <= _LONGEST_CYCLE]
    return Clock(ticks, _in_words(step, unit), tuple(cycles), lambda at: label(first + at * step))


def _counted(times: pd.Series) -> _Counted:
    gaps = times.isna().to_numpy()
    times = times.fillna(times.dropna().iloc[0])
    count = {"M": _dates, "m": _durations, "O": _periods}.get(times.dtype.kind, _numbers)
    counts, unit, seconds, label = count(times)
    return np.where(gaps, np.nan, counts), unit, seconds, label


def _numbers(times: pd.Series) -> _Counted:
    counts = times.to_numpy(float)
    whole = bool((counts % 1 == 0).all())
    return counts, "", 0.0, lambda at: pd.Index(np.rint(at).astype(np.int64) if whole else at.round(10))


def _durations(times: pd.Series) -> _Counted:
    return times.dt.total_seconds(), "second", 1.0, lambda at: pd.to_timedelta(at, "s").round("us")


def _periods(times: pd.Series) -> _Counted:
    periods = pd.PeriodIndex(times)
    length = ((periods[0] + 1).start_time - periods[0].start_time).total_seconds() / periods.freq.n
    unit, seconds = _PERIODS.get(periods.freq.rule_code[0], ("period", length))

    def label(at: Numbers) -> pd.Index:
        return pd.PeriodIndex.from_ordinals(np.rint(at).astype(np.int64), freq=periods.freq)

    return periods.asi8, unit, seconds, label


def _dates(times: pd.Series) -> _Counted:
    dates = pd.DatetimeIndex(times)
    wall = dates.tz_localize(None)
    days = wall.normalize()
    time_of_day = wall[0] - days[0]
    if not (wall - days == time_of_day).all():
        # Within a day the true time counts, so that a change of clocks is neither a gap nor a repeat.
        start = dates.min()
        return (
            (dates - start).total_seconds(),
            "second",
            1.0,
            lambda at: (start + pd.to_timedelta(at, "s").round("us")).as_unit(dates.unit),
        )

    def on(found: Any) -> pd.Index:
        local = (pd.DatetimeIndex(found) + time_of_day).as_unit(dates.unit)
        return local.tz_localize(dates.tz, ambiguous=np.ones(len(local), bool), nonexistent="shift_forward")

    months, numbered = days.to_numpy().astype("datetime64[M]"), days.to_numpy().astype("datetime64[D]")
    distinct = np.unique(numbered)
    if len(distinct) == len(np.unique(months)) and np.diff(distinct).min(initial=28) >= np.timedelta64(25):
        # Late days of the month stand for its end, as the last trading day does.
        day = 31 if days.day.min() >= 26 and days.day.nunique() > 1 else int(np.median(days.day))
        if day == 31 or np.ptp(days.day) <= 4:
            return months.astype(float), "month", _YEAR / 12, lambda at: on(_in_months(at, day))
    working = np.is_busday(distinct).all() and len(distinct) >= _DAYS_TO_SHOW_WEEKENDS
    if working and np.median(np.diff(distinct).astype(float)) == 1:
        counts = np.busday_count(_EPOCH, numbered)
        return counts, "working day", _DAY, lambda at: on(np.busday_offset(_EPOCH, np.rint(at).astype(int)))
    return numbered.astype(float), "day", _DAY, lambda at: on(_EPOCH + np.rint(at).astype(int))


def _in_months(at: Numbers, day: int) -> Any:
    months = np.rint(at).astype(int).astype("datetime64[M]")
    return np.minimum(months.astype("datetime64[D]") + day, (months + 1).astype("datetime64[D]")) - 1


def _usual_step(distinct: Numbers) -> float:
    """The commonest short distance. Most of a daily series may be absent, and its step is still a day."""
    if len(distinct) < 2:
        return 1.0
    gaps = np.diff(distinct)
    short = float(np.quantile(gaps, 0.1, method="lower"))
    on_grid = np.abs(gaps / short - np.rint(gaps / short)) < _JITTER / 2
    if on_grid.mean() > 0.95:
        return float(np.quantile(gaps[np.rint(gaps / short) == 1], 0.5, method="lower"))
    return float(np.quantile(gaps, 0.5, method="lower"))


def _in_words(step: float, unit: str) -> str:
    if unit in _DURATIONS:
        seconds = step * _DURATIONS[unit]
        unit = next((name for name, length in _DURATIONS.items() if seconds % length == 0), "second")
        step = seconds / _DURATIONS[unit]
    return f"{step:.6g} {unit}{'s' * (step != 1)}" if unit else ""
