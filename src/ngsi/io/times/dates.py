"""Read a column as dates, in each way that it can be read."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)? ?((?:Z|UTC|GMT|[+-]\d[\d:]*)+)")
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:.*)?)?")
_NO_DATE = re.compile(r"\D*|\d*[-., ]?\d*")
"""pandas would take "today" for one, and numbers and codes such as 12.2020 for months."""
_SHORT_YEARS = (
    re.compile(r"^(?P<head>\d\d?([-/.])(\d\d?|[A-Za-z]{3})\2|[A-Za-z]{3}-)(?P<year>\d\d)(?= |$)"),
    re.compile(r"^(?P<head>)(?P<year>\d\d)(?=[-/]\d\d[-/]\d\d( |$))"),
)
_NUMBERED = {
    "Q": r"(?i)^(?=.*(?P<year>\d{4}))(?=.*Q(?P<part>\d))(?:\d{4}[-:. ]?Q\d|Q\d[-/ ]?\d{4})$",
    "M": r"(?i)^(?P<year>\d{4})[-: ]?M(?P<part>\d\d?)$",
    "W": r"(?i)^(?P<year>\d{4})[-: ]?W(?P<part>\d\d?)$",
}
_MONTHS = ("%b %Y", "%B %Y", "%Y %b", "%Y %B", "%m %Y", "%Y %m")
"""pandas guesses no format without a day."""
_SAMPLED, _MOST_UNREAD = 5, 0.1


def date_readings(column: pd.Series) -> list[pd.Series]:
    """Each different way to read every cell as a date: 01/02/2024 has two, and most text has none."""
    return [dates for dates in _readings(column) if dates.count() == column.count()]


def time_readings(column: pd.Series) -> list[pd.Series]:
    """The same for a column of any type, in which a few cells may be no dates. 1959Q1 is a period."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype if column.notna().all() else object)
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "mM":
        column = pd.Series((pd.DatetimeIndex if column.dtype.kind == "M" else pd.TimedeltaIndex)(column))
    given = column.dropna()
    if given.empty:
        return []
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return [column]
    if column.dtype.kind in "iuf":
        compact = _is_most(given.between(18000101, 22001231) & (given % 1 == 0), given)
        days = given.astype(str).str.removesuffix(".0") if compact else None
        return [] if days is None else _best([pd.to_datetime(days, format="%Y%m%d", errors="coerce")], column)
    cells = given.astype(str).str.strip()
    if _are_seasons(cells):
        return _best([periods_of(cells.str[:4].astype(float), 1, "Y")], column)
    for frequency, pattern in _NUMBERED.items():
        if _sample(cells).str.match(pattern).any():
            parts = cells.str.extract(pattern).astype(float)
            return _best([periods_of(parts["year"], parts["part"], frequency)], column)
    if _sample(cells).str.match(_SHORT_YEARS[0]).mean() <= 0.5:
        return _readings(column)
    last, first = (
        _readings(_with_centuries(cells, pattern).reindex(column.index)) for pattern in _SHORT_YEARS
    )
    # Days that are taken for years spread over decades.
    if first and all(first[0].max() - first[0].min() < dates.max() - dates.min() for dates in last):
        return first
    return last


def periods_of(years: pd.Series, parts: pd.Series | int, frequency: str) -> pd.Series:
    """Numbered quarters or months, or the Mondays of ISO weeks. NaT where there is no such thing."""
    in_a_year = {"Y": 1, "Q": 4, "M": 12, "W": 53}[frequency]
    fields = pd.DataFrame({"year": years, "part": parts})
    exist = fields.year.isin(range(1, 10_000)) & fields.part.isin(range(1, in_a_year + 1))
    fields = fields[exist].astype(int)
    if frequency == "W":
        weeks = fields.year.astype(str) + " " + fields.part.astype(str) + " 1"
        return pd.to_datetime(weeks, format="%G %V %u", errors="coerce").reindex(years.index)
    ordinals = (fields.year - 1970) * in_a_year + fields.part - 1
    periods = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
    return pd.Series(periods, fields.index).reindex(years.index)


def _readings(column: pd.Series) -> list[pd.Series]:
    cells = column.dropna().astype(str)
    if not _sample(cells).str.contains(r"\d{4}").any() or _are_seasons(cells):
        return []
    cells, readings = cells.str.strip().str.replace(r" ?(UTC|GMT)$", "+00:00", regex=True), []
    if _sample(cells).str.fullmatch(_ISO).any():
        readings = _best([_parsed(cells[cells.str.fullmatch(_ISO)], "ISO8601")], column)
    if not readings and (formats := _formats(_sample(cells))):
        cells = _with_plain_separators(cells)
        readings = _best([_parsed(cells, spelling) for spelling in formats], column)
    # The first of each month for years on end is not twelve days of every January.
    monthly = [dates for dates in readings if (dates.dropna().dt.day == 1).all() and dates.nunique() > 12]
    return monthly or readings


def _with_plain_separators(cells: pd.Series) -> pd.Series:
    """Spaces between the parts of the day. Those of the clock and the offset stay."""
    parts = cells.mask(cells.str.fullmatch(_NO_DATE), "").str.partition(":")
    return parts[0].str.replace(r"[-/., ]+", " ", regex=True) + parts[1] + parts[2]


def _parsed(cells: pd.Series, spelling: str) -> pd.Series:
    # Offsets that change, as they do in summer, can only be held as UTC.
    zoned = spelling == "ISO8601" or "%z" in spelling
    has_offsets = zoned and cells.str.contains(r":.*[Z+-]").any()
    changing = has_offsets and cells.str.extract(OFFSET)[1].nunique(dropna=False) > 1
    return pd.to_datetime(cells, format=spelling, utc=changing or "%Z" in spelling, errors="coerce")


def _formats(sample: pd.Series) -> list[str]:
    plain = _with_plain_separators(sample)
    # pandas knows a clock of 12 hours only in the morning.
    mornings = plain.str.replace(r"(?i)\d+(:\S+ ?)[AP]M", r"11\1AM", regex=True)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [guess_datetime_format(cell, first) or "" for cell in mornings for first in (True, False)]
    # No country writes the day straight after the year, or dots with the month first.
    unused = ("%Y %d", "%m") if sample.str.match(r"\d+\.\d+\.").any() else "%Y %d"
    days = [f for f in dict.fromkeys(guesses) if "%Y" in f and "%d" in f and not f.startswith(unused)]
    return days or [f for f in _MONTHS if pd.to_datetime(plain, format=f, errors="coerce").notna().any()]


def _best(readings: list[pd.Series], column: pd.Series) -> list[pd.Series]:
    """Those that read the most cells, if that is nearly all, and each only once."""
    most, found = max((dates.count() for dates in readings), default=0), list[pd.Series]()
    for dates in readings:
        if dates.count() == most and _is_most(dates.notna(), column) and not any(map(dates.equals, found)):
            found.append(dates)
    return [dates.reindex(column.index) for dates in found]


def _is_most(read: pd.Series, column: pd.Series) -> bool:
    allowed = max(_MOST_UNREAD * column.count(), 1) if read.sum() > 2 else 0
    return bool(column.count() - read.sum() <= allowed)


def _sample(cells: pd.Series) -> pd.Series:
    return cells.iloc[np.linspace(0, len(cells) - 1, min(len(cells), _SAMPLED)).astype(int)]


def _are_seasons(cells: pd.Series) -> bool:
    """2000-01, 2001-02 and 2002-03 are years that begin in summer, and no months."""
    if not all(part.str.fullmatch(r"\d{4}[-/]\d\d").all() for part in (_sample(cells), cells)):
        return False
    follow = (cells.str[:4].astype(int) + 1) % 100 == cells.str[5:].astype(int)
    return bool(follow.all() and cells.nunique() > 1)


def _with_centuries(cells: pd.Series, pattern: re.Pattern[str]) -> pd.Series:
    """Years of two digits are 1969 to 2068, unless a series runs from before 69 into it and beyond."""
    years = np.unique(cells.str.extract(pattern)["year"].dropna().astype(int))
    first = 69
    while (years >= 69).any() and len(earlier := years[(first - 5 <= years) & (years < first)]):
        first = int(earlier[0])
    return cells.str.replace(
        pattern, lambda m: f"{m['head']}{19 if int(m['year']) >= first else 20}{m['year']}", regex=True
    )
