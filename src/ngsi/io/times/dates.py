"""Read a column of text as dates, if it can be read in one way only."""

import re
import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import product

import pandas as pd

_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:.*)?)?")
_SEPARATORS = r"[-/., ]+"
# A year of two digits is left out, since its century would be a guess.
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p")
_SHORT_YEAR = re.compile(r"^(?P<head>\d\d?([-/.])(\d\d?|[A-Za-z]{3})\2|[A-Za-z]{3}-)(?P<year>\d\d)(?= |$)")
_YEAR_FIRST = re.compile(r"^(?P<head>)(?P<year>\d\d)(?=[-/]\d\d[-/]\d\d( |$))")
_NUMBERED_PERIODS = (
    (re.compile(r"(?i)^\s*(?P<year>\d{4})[-:. ]?Q(?P<part>\d)\s*$"), 3),
    (re.compile(r"(?i)^\s*Q(?P<part>\d)[-/ ]?(?P<year>\d{4})\s*$"), 3),
    (re.compile(r"(?i)^\s*(?P<year>\d{4})[-: ]?M(?P<part>\d\d?)\s*$"), 1),
)


def date_readings(column: pd.Series) -> list[pd.Series]:
    """Each different way to read every cell as a date: 01/02/2024 has two, and most text has none."""
    given = column.dropna().astype(str)
    if given.empty or not re.search(r"\d{4}", given.iloc[0]):
        return []
    if all(map(_ISO.fullmatch, given)):
        formats = ["ISO8601"]
    else:
        dotted = re.match(r"\d+\.\d+\.", given.iloc[0])  # no country writes these with the month first
        given = given.str.replace(_SEPARATORS, " ", regex=True)
        days = [day for day in _DAYS if not (dotted and day.startswith("%m"))]
        formats = [day + clock for day, clock in product(days, _CLOCKS) if _fits(given.iloc[0], day + clock)]
    readings: list[pd.Series] = []
    for spelling in formats:
        dates = _parsed(given, spelling)
        if dates is not None and not any(dates.equals(other) for other in readings):
            readings.append(dates)
    # The first of each month for years on end is not twelve days of every January.
    monthly = [dates for dates in readings if (dates.dt.day == 1).all() and dates.nunique() > 12]
    return [dates.reindex(column.index) for dates in monthly or readings]


def time_readings(column: pd.Series) -> list[pd.Series]:
    """Like ``date_readings``, for a column of any type. Quarters such as 1959Q1 or "Q1 1959" are periods."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype if column.notna().all() else object)
    given = column.dropna()
    if given.empty:
        return []
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return [column]
    if column.dtype.kind in "iuf":
        compact = given.between(18000101, 22001231).all() and (given % 1 == 0).all()
        dates = _parsed(given.astype(int).astype(str), "%Y%m%d") if compact else None
        return [] if dates is None else [dates.reindex(column.index)]
    for pattern, months in _NUMBERED_PERIODS:
        if pattern.fullmatch(str(given.iloc[0])):
            parts = given.astype(str).str.extract(pattern).astype(float).reindex(column.index)
            found = _periods(parts["year"], parts["part"], months)
            return [] if found is None or found.count() < len(given) else [found]
    if _SHORT_YEAR.match(str(given.iloc[0])):
        return _with_short_years(column)
    return date_readings(column)


def _with_short_years(column: pd.Series) -> list[pd.Series]:
    """As spreadsheets write them. The century is that of strptime, 1969 to 2068, which keeps their order."""

    def in_full(found: re.Match[str]) -> str:
        return f"{found['head']}{datetime.strptime(found['year'], '%y').year}"

    cells = column.dropna().astype(str)
    last, first = (
        date_readings(cells.str.replace(p, in_full, regex=True)) for p in (_SHORT_YEAR, _YEAR_FIRST)
    )
    # Days that are taken for years spread over decades.
    if first and all(first[0].max() - first[0].min() < dates.max() - dates.min() for dates in last):
        last = first
    return [dates.reindex(column.index) for dates in last]


def with_months(columns: Mapping[Hashable, pd.Series]) -> pd.Series | None:
    """A column of years and one of months or quarters, as one of periods."""
    named = {str(name).strip().lower(): column for name, column in columns.items()}
    for name, months in (("month", 1), ("quarter", 3), ("qtr", 3)):
        if "year" in named and name in named:
            return _periods(named["year"].astype(float), named[name].astype(float), months)
    return None


def _periods(years: pd.Series, parts: pd.Series, months: int) -> pd.Series | None:
    known = years.notna() & parts.notna()
    if not (parts[known].between(1, 12 // months).all() and years[known].between(1, 9999).all()):
        return None
    ordinals = ((years - 1970) * (12 // months) + parts - 1)[known].astype("int64")
    periods = pd.PeriodIndex.from_ordinals(ordinals, freq="M" if months == 1 else "Q")
    return pd.Series(periods, ordinals.index).reindex(years.index)


def _fits(cell: str, spelling: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.strptime(cell, spelling))
    return False


def _parsed(cells: pd.Series, spelling: str) -> pd.Series | None:
    # Offsets that change, as they do in summer, can only be held as UTC.
    for utc in (False, True)[: 1 + bool(cells.str.contains(r":.*(?:Z|[+-]\d\d:?\d*)$").all())]:
        with (
            suppress(ValueError, FutureWarning),
            warnings.catch_warnings(action="error", category=FutureWarning),
        ):
            dates = pd.to_datetime(cells, format=spelling, utc=utc)
            if dates.dtype.kind == "M":
                return dates
    return None
