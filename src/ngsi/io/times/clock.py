"""Place times on a line of steps, and name the times to come."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.times.calendars import YEAR, calendar_of

Numbers = NDArray[np.float64]

_LONGEST_CYCLE = 1500
_JITTER = 0.2
_LAST_YEAR = 9998
"""Python's dates end with the next, and the length of a step is only an average."""
_JUMP = 100
"""An absence that could hold all the other times this often parts two recordings."""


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
    last_tick: float
    """Later ones have no label."""
    jumps: Numbers
    """The ticks on both sides of each vast absence, (count, 2). Fewer lie between them than truly passed."""


def clock_of(times: pd.Series, most_ticks: float, frequency: Any = None) -> Clock:
    """``times`` are dates, periods, durations or numbers. At least one is not missing."""
    given = pd.Index(times.dropna())
    calendar = calendar_of(given, frequency)
    counts, which = np.unique(calendar.counts, return_inverse=True)
    step = _usual_step(np.diff(counts))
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

    def labels(at: Numbers) -> pd.Index:
        before = np.maximum(np.searchsorted(places, at, side="right") - 1, 0)
        beyond = (at - places[before]) * step
        whole = counts.dtype.kind == "i"
        return calendar.labels(counts[before] + (np.rint(beyond).astype(np.int64) if whole else beyond))

    room = 0.999 * 2**63 - max(counts[-1], 0) if counts.dtype.kind == "i" else np.inf
    if isinstance(given, pd.DatetimeIndex | pd.PeriodIndex):
        room = min(room, (_LAST_YEAR - given.max().year) * YEAR / calendar.seconds)
    cycles = [round(float(cycle / step), 6) for cycle in calendar.cycles]
    vast = np.flatnonzero(gaps > min(longest, _JUMP * len(counts)))
    return Clock(
        ticks,
        calendar.in_words(step),
        tuple(cycle for cycle in cycles if 2 <= cycle <= _LONGEST_CYCLE),
        labels,
        places[-1] + max(room, 0) / step,
        np.column_stack([places[vast], places[vast + 1]]),
    )


def _usual_step(gaps: NDArray[Any]) -> Any:
    """The commonest short distance. Most of a daily series may be absent, and its step is still a day."""
    if not len(gaps):
        return 1
    in_short_ones = gaps / np.quantile(gaps, 0.1, method="lower")
    if (np.abs(in_short_ones - np.rint(in_short_ones)) < _JITTER / 2).mean() > 0.95:
        gaps = gaps[np.rint(in_short_ones) == 1]
    return np.quantile(gaps, 0.5, method="lower")
