"""A time that is split over columns, such as year, month and day, or a date and an hour."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from ngsi.io.times.dates import times_of_day
from ngsi.io.times.numbered import periods_of
from ngsi.model.time_keys import Key, joined, read_time, unread_notes

WHOLE = "whole"
"""The role of a column that holds the date, or all of the time."""
_NAMES = {
    "year": "year|yr|yyyy|fyear|jahr|ann[ée]e|a[ñn]o|anno",
    "quarter": "quarter|qtr|quartal|trimestre",
    "month": "month|mo|mon|mnth|mm|monat|mois|mes|mese",
    "week": "week|wk|weekofyear|woche|kw|semaine|semana",
    "day": "day|dy|dd|dayofmonth|tag|jour|d[ií]a|giorno",
    "day_of_year": "doy|yday|dayofyear",
    "period": "period",
    "hour": "hour|hr|hh|hourofday|stunde|heure|hora",
    "minute": "minute|min",
    "second": "second|sec",
    "clock": "time|timeofday|zeit|uhrzeit",
}
_PERIODS = {"month": "M", "quarter": "Q", "week": "W"}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_ROWS_IN_A_YEAR = ((4, 4), (12, 12), (52, 53), (240, 262), (365, 366))


def role_of(name: Hashable) -> str | None:
    word = (
        re.sub(r"[\W_]", "", str(name).lower())
        .removeprefix("iso")
        .removesuffix("name")
        .removesuffix("number")
    )
    return next((role for role, names in _NAMES.items() if word in names.split("|")), None)


def date_parts(fields: dict[str, Key]) -> dict[str, Key]:
    """Of columns by their roles, those that make a date, or a day that wants its hours."""
    if "period" in fields:  # M01 and Q1, as statistical offices write them
        mark = str(fields["period"].cells.iloc[0])[:1].upper()
        fields = {role: fields["period"] for role, own in _PERIODS.items() if own == mark} | fields
    if "year" not in fields or not fields["year"].is_numeric:
        return {}
    for roles in (["month", "day"], ["day_of_year"], ["month"], ["week"], ["quarter"]):
        if all(role in fields and _numbers(fields[role]).count() for role in roles):
            return {role: fields[role] for role in ("year", *roles)}
    is_of_year = "day" in fields and _numbers(fields["day"]).max() > 31
    return {"year": fields["year"], "day_of_year": fields["day"]} if is_of_year else {}


def clock_parts(fields: dict[str, Key]) -> dict[str, Key]:
    if "hour" in fields and fields["hour"].is_numeric and fields["hour"].cells.dropna().between(0, 24).all():
        return {role: fields[role] for role in _SECONDS if role in fields and fields[role].is_numeric}
    return next(({"clock": fields[role]} for role in ("hour", "clock") if role in fields), {})


def time_from(parts: dict[str, Key], spelling: str = "") -> Key:
    """NaT where the parts make no date."""
    if WHOLE in parts:
        whole = read_time(parts[WHOLE], spelling)
        if len(parts) == 1:
            return whole
        days = pd.to_timedelta(whole.cells.astype(float), "D") if whole.is_numeric else whole.cells
        spelling, notes = whole.spelling, whole.notes
    else:
        days = _days(parts, spelling) if "year" in parts else _days_without_year(parts, spelling)
        spelling, notes = str(days.name or ""), ()
    if "clock" in parts:
        days = days + _lengths(parts["clock"])
    elif "hour" in parts:
        seconds = sum(_numbers(parts[role]) * size for role, size in _SECONDS.items() if role in parts)
        days = days + pd.to_timedelta(seconds, "s")
    time = replace(joined(parts, days), spelling=spelling)
    unread = pd.DataFrame({role: key.cells[days.isna()] for role, key in parts.items()}).dropna().astype(str)
    written = pd.Series([" ".join(row) for row in unread.to_numpy()], unread.index, object)
    return replace(time, notes=notes or tuple(unread_notes(time, days, written.reindex(days.index))))


def repeats_part(time: Key, role: str, key: Key) -> bool:
    """Whether a column is merely the year, or the month or the like, of dates that are given."""
    if time.cells.dtype.kind != "M" and not isinstance(time.cells.dtype, pd.PeriodDtype):
        return False
    dates = time.cells.dt
    part = (
        dates.isocalendar().week
        if role == "week" and time.cells.dtype.kind == "M"
        else getattr(dates, role, None)
    )
    return part is not None and bool((part.astype(float) == _numbers(key))[time.cells.notna()].all())


def names_weekday(name: Hashable) -> bool:
    return re.fullmatch(r"(?i)week.?day|day.?of.?week|wday|dow", str(name)) is not None


def is_weekday(time: Key, key: Key) -> bool:
    """Whether it has one value for each day of the week, however those are numbered or spelled."""
    if time.cells.dtype.kind != "M":
        return False
    pairs = pd.DataFrame({"day": time.cells.dt.day_of_week, "value": key.cells}).dropna().drop_duplicates()
    return len(pairs) > 1 and pairs["day"].is_unique and pairs["value"].is_unique


def _numbers(key: Key) -> pd.Series:
    if key.is_numeric:
        return key.cells.astype(float)
    codes, words = pd.factorize(key.cells.astype(str).str.strip())
    numbers = pd.to_numeric(words.str.replace(r"(?i)^(q|m|w|week|qtr) ?", "", regex=True), errors="coerce")
    months = pd.to_datetime(words.str[:3], format="%b", errors="coerce").month
    return pd.Series(np.append(np.where(numbers.isna(), months, numbers), np.nan)[codes])


def _days(parts: dict[str, Key], spelling: str) -> pd.Series:
    numbers = {role: _numbers(key) for role, key in parts.items() if role != "clock"}
    if "day" in parts:
        return pd.to_datetime({role: numbers[role] for role in ("year", "month", "day")}, errors="coerce")
    if "day_of_year" in parts:
        cells = (1000 * numbers["year"] + numbers["day_of_year"]).map("{:.0f}".format)
        return pd.to_datetime(cells, format="%Y%j", errors="coerce")
    role = next(role for role in _PERIODS if role in parts)
    return periods_of(numbers["year"], numbers[role], _PERIODS[role], spelling)


def _days_without_year(parts: dict[str, Key], spelling: str) -> pd.Series:
    """Since the 1 January before the first row.

    The spelling has the year's length and the last day that was fitted, near which other rows are put.
    """
    month, day = _numbers(parts["month"]), _numbers(parts["day"])
    length = int(spelling.split()[0]) if spelling else 365 + int(((month == 2) & (day == 29)).any())
    dates = pd.to_datetime(
        {"year": 2000 if length == 366 else 2001, "month": month, "day": day}, errors="coerce"
    )
    days = dates.dropna().dt.day_of_year - 1.0
    if len(days):
        passed = days + length * (days.diff() < -length / 2).cumsum()
        days = passed if passed.is_monotonic_increasing else days
        last = int(spelling.split()[1]) if spelling else int(days.max())
        days, spelling = days + length * round((last - days.max()) / length), f"{length} {last}"
    return pd.to_timedelta(days.reindex(dates.index), "D").rename(spelling)


def fills_its_years(years: pd.Series) -> bool:
    """Whether years in order have a row for each quarter, month, week, working day or day."""
    sizes = years.groupby(years).size()
    return bool((np.diff(sizes.index) == 1).all()) and any(
        sizes.max() <= most and (sizes.iloc[1:-1] >= fewest).all() and (sizes >= fewest).sum() > 1
        for fewest, most in _ROWS_IN_A_YEAR
    )


def _lengths(clock: Key) -> pd.Series:
    """Numbers are hours up to 24, and beyond that such as 930 and 1415."""
    if not clock.is_numeric:
        return times_of_day(clock.cells)
    numbers = _numbers(clock)
    minutes = 60 * numbers if numbers.max() <= 24 else 60 * (numbers // 100) + numbers % 100
    return pd.to_timedelta(
        minutes.where(numbers.between(0, 2400) & (numbers % 100 < 60) & (numbers % 1 == 0)), "min"
    )
