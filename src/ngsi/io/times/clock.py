"""Place times on a line of steps, and name the times to come."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.times.calendars import YEAR, Calendar, Counts, calendar_of
from ngsi.io.wording import quoted
from ngsi.saved import Saved

Numbers = NDArray[np.float64]

_LONGEST_CYCLE = 1500
_JITTER = 0.2
_LAST_YEAR = 9998
"""Python's dates end with the next, and the length of a step is only an average."""
_JUMP = 100
"""An absence that could hold all the other times this often parts two recordings."""


@dataclass(frozen=True)
class Clock(Saved, saved_as="clock"):
    """A way to count: ``ticks`` are steps from the first time, and NaN where there is none."""

    ticks: Numbers
    calendar: Calendar
    stride: Any
    """The length of a step, in the calendar's counts."""
    counts: Counts
    places: Numbers
    """Each different time as a count, and as a tick."""
    empty: pd.Index
    """It has the times' type."""
    last_tick: float
    """Later ones have no label."""
    jumps: Numbers
    """The ticks on both sides of each vast absence, (count, 2). Fewer lie between them than truly passed."""

    @property
    def step(self) -> str:
        """In words, such as "5 minutes"; empty for bare numbers."""
        return self.calendar.in_words(self.stride)

    @property
    def cycles(self) -> tuple[float, ...]:
        """The periods that the calendar suggests, in steps."""
        cycles = (round(float(cycle / self.stride), 6) for cycle in self.calendar.cycles)
        return tuple(cycle for cycle in cycles if 2 <= cycle <= _LONGEST_CYCLE)

    def labels(self, at: Numbers) -> pd.Index:
        """The times at some ticks."""
        before = np.maximum(np.searchsorted(self.places, at, side="right") - 1, 0)
        beyond = (at - self.places[before]) * self.stride
        whole = self.counts.dtype.kind == "i"
        named = self.calendar.labels(
            self.counts[before] + (np.rint(beyond).astype(np.int64) if whole else beyond)
        )
        if isinstance(named, pd.DatetimeIndex | pd.TimedeltaIndex):
            with suppress(pd.errors.OutOfBoundsDatetime, pd.errors.OutOfBoundsTimedelta):
                return named.as_unit(self.empty.unit)
        return named

    def at_end(self) -> "Clock":
        """It knows the last time and no other."""
        last = self.places[-1:].copy()
        return replace(self, ticks=last, counts=self.counts[-1:].copy(), places=last, jumps=np.empty((0, 2)))

    def ticks_of(self, times: pd.Series) -> Numbers:
        """Where other times lie on this clock, counting from its last."""
        ticks = np.full(len(times), np.nan)
        if times.notna().any():
            steps = (self.calendar.counts(self._alike(times)) - self.counts[-1]) / self.stride
            is_even = (np.abs(steps - np.rint(steps)) < _JITTER) & (self.places[-1] % 1 == 0)
            ticks[times.notna()] = self.places[-1] + np.where(is_even, np.rint(steps), steps)
        return ticks

    def for_times(self, times: pd.Series, most_ticks: float) -> "Clock":
        """One with the same steps, which starts at the first of other times."""
        return _clock(times, self._alike(times), self.calendar, self.stride, most_ticks)

    def _alike(self, times: pd.Series) -> pd.Index:
        """Those that are given, in the type and the zone of the clock's own."""
        own, given = self.empty, pd.Index(times.dropna())
        if isinstance(given, pd.PeriodIndex) and isinstance(own, pd.DatetimeIndex | pd.PeriodIndex):
            given = given.to_timestamp()
        if isinstance(given, pd.DatetimeIndex) and isinstance(own, pd.PeriodIndex):
            return given.tz_localize(None).to_period(own.freq)
        if isinstance(given, pd.DatetimeIndex) and isinstance(own, pd.DatetimeIndex):
            if given.tz is not None and own.tz is not None:
                return given.tz_convert(own.tz)
            return given.tz_localize(own.tz, np.ones(len(given), bool), "shift_forward")
        if {own.dtype.kind, given.dtype.kind} <= set("iuf") or own.dtype.kind == given.dtype.kind == "m":
            return given
        last = quoted(self.labels(self.places[-1:])[0])
        raise InputError(f"The time {quoted(given[0])} is not of the model's kind, whose last is {last}.")


def clock_of(times: pd.Series, most_ticks: float, frequency: Any = None) -> Clock:
    """``times`` are dates, periods, durations or numbers. At least one is not missing."""
    given = pd.Index(times.dropna())
    return _clock(times, given.rename(None), calendar_of(given, frequency), None, most_ticks)


def _clock(times: pd.Series, given: pd.Index, calendar: Calendar, step: Any, most_ticks: float) -> Clock:
    counts, which = np.unique(calendar.counts(given), return_inverse=True)
    step = step or _usual_step(np.diff(counts))
    gaps = np.diff(counts) / step
    # A logger that is a second early or late still means even steps.
    if (np.abs(gaps - np.rint(gaps)) < _JITTER).all():
        gaps = np.rint(gaps)
    longest = most_ticks
    while np.minimum(gaps, longest).sum() > most_ticks:
        longest /= 2
    places = np.append(0, np.minimum(gaps, longest).cumsum())
    ticks = np.full(len(times), np.nan)
    ticks[times.notna()] = places[which]
    room = 0.999 * 2**63 - max(counts[-1], 0) if counts.dtype.kind == "i" else np.inf
    if isinstance(given, pd.DatetimeIndex | pd.PeriodIndex):
        room = min(room, (_LAST_YEAR - given.max().year) * YEAR / calendar.seconds)
    vast = np.flatnonzero(gaps > min(longest, _JUMP * len(counts)))
    jumps = np.column_stack([places[vast], places[vast + 1]])
    return Clock(ticks, calendar, step, counts, places, given[:0], places[-1] + max(room, 0) / step, jumps)


def _usual_step(gaps: NDArray[Any]) -> Any:
    """The commonest short distance. Most of a daily series may be absent, and its step is still a day."""
    if not len(gaps):
        return 1
    in_short_ones = gaps / np.quantile(gaps, 0.1, method="lower")
    if (np.abs(in_short_ones - np.rint(in_short_ones)) < _JITTER / 2).mean() > 0.95:
        gaps = gaps[np.rint(in_short_ones) == 1]
    return np.quantile(gaps, 0.5, method="lower")
