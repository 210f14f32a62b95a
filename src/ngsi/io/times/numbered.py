"""Dates that are written as numbers: 20240131, 202401, and a year with its quarter, month or week."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.times.readings import best_readings

_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_NAMES = {
    "Q": re.compile(r"(?i).*(quarter|qtr)|yq"),
    "M": re.compile(r"(?i).*(month|monat|date|datum|period|yymm|yearmon)|ym"),
    "W": re.compile(r"(?i).*(week|date|period|yyww)|yw"),
}
_IN_A_YEAR = {"Y": 1, "Q": 4, "M": 12, "W": 53}
_FIRST_WEEKS = {f"W{day}{start}": (day, start) for day in (4, 7, 1) for start in (0, 6)}
"""The day of January that week 1 holds, and the weekday on which it starts. The first is ISO's."""


def numbered_readings(column: pd.Series, spelling: str = "") -> list[pd.Series]:
    """Only its name tells that 202401 or 2024.01 is a month, a week or no date at all."""
    numbers = column.dropna().astype(float)
    if numbers.empty or not 0 < numbers.median() < 1e14:
        return []
    if numbers.max() < 13:  # 01.2024
        numbers = (numbers % 1 * 1e4).round(6) + numbers // 1 / 100
    middle, is_whole = numbers.median(), bool((numbers % 1 == 0).all())
    digits = len(f"{middle:.0f}")
    if digits < 4 or not 1800 <= middle / 10 ** (digits - 4) < 2201:
        return []
    if is_whole and digits in _COMPACT:
        cells = numbers.map("{:.0f}".format)
        dates = pd.to_datetime(cells[cells.str.len() == digits], format=_COMPACT[digits], errors="coerce")
        return best_readings([dates.rename("Ymd")], column)
    for frequency, names in _NAMES.items():
        base = 10 if frequency == "Q" else 100
        joined = numbers if is_whole else (numbers * base).round(1)
        is_named = frequency == spelling[:1] if spelling else names.fullmatch(str(column.name).strip())
        # Fractions of a year, such as 2024.25, do not come one after the other.
        is_numbered = is_whole or spelling or np.median(np.diff(np.unique(joined), prepend=0)) == 1
        if is_named and is_numbered and 1800 <= joined.median() / base < 2201:
            periods = periods_of(joined // base, joined % base, frequency, spelling)
            if found := best_readings([periods], column):
                return found
    return []


def periods_of(years: pd.Series, parts: pd.Series | int, frequency: str, spelling: str = "") -> pd.Series:
    """Numbered quarters or months, or the first days of weeks. NaT where there is no such thing."""
    in_a_year, fields = _IN_A_YEAR[frequency], pd.DataFrame({"year": years, "part": parts})
    exist = fields.year.isin(range(1, 10_000)) & fields.part.isin(range(frequency != "W", in_a_year + 1))
    year, part = fields[exist].to_numpy(int).T
    if frequency == "W":
        # Weeks are numbered in several ways. In a wrong one, a year's last falls on the next one's first.
        readings = {name: _week_starts(year, part, *rule) for name, rule in _FIRST_WEEKS.items()}
        spelling = (
            spelling if spelling in readings else max(readings, key=lambda at: len(np.unique(readings[at])))
        )
        return pd.Series(readings[spelling].astype("M8[s]"), fields.index[exist], name=spelling).reindex(
            years.index
        )
    periods = pd.PeriodIndex.from_ordinals((year - 1970) * in_a_year + part - 1, freq=frequency)
    return pd.Series(periods, fields.index[exist], name=frequency).reindex(years.index)


def _week_starts(years: NDArray[Any], weeks: NDArray[Any], day: int, start: int) -> NDArray[Any]:
    """In days from 1970, whose first was a Thursday."""

    def starts(shift: int) -> NDArray[Any]:
        held = (years + shift - 1970).astype("M8[Y]").astype("M8[D]").astype(np.int64) + day - 1
        return np.asarray(held - (held + 3 - start) % 7 + 7 * (weeks - 1))

    found = starts(0)
    # Around New Year, ISO's week often stands beside the calendar's year.
    between = np.where(
        abs(np.roll(found, 1) - np.roll(found, -1)) == 14, np.roll(found, 1) + np.roll(found, -1), 0
    )
    for shift in (1, -1):
        found = np.where(2 * starts(shift) == between, starts(shift), found)
    return found.astype("M8[D]")
