"""Read a column of text as dates, in each way that it can be read.

A reading is named by its *spelling*, such as "dmY". A model keeps that, as a few new rows may not show it.
"""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ngsi.io.times.numbered import numbered_readings, periods_of
from ngsi.io.times.readings import best_readings

OFFSET = re.compile(r"(?<=:\d\d)(\.\d+)? ?((?:Z|UTC|GMT|[+-]\d[\d:]*)+)")
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:.*)?)?")
_NO_DATE = re.compile(r"\D*|\d*[-., ]?\d*")
"""pandas would take "today" for one, and numbers and codes such as 12.2020 for months."""
_PASSED_OVER = re.compile(r"(?<=:\d\d) (?!UTC|GMT)([A-Z]{3,5}|[A-Za-z]+/\w+)\b|(?<=-\d\d)/\d{4}-\d\d-\d\d$")
"""The name of a zone, which may stand for several, and the end of a week's span."""
_TWO_DIGITS = re.compile(r"\d\d")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_SHORT_YEARS = {
    "": re.compile(
        rf"^(?P<head>\d\d?([-/.])\d\d?\2|(\d\d?[-/. ]?)?{_MONTH}[-/. ]?|Q\d[-/ ]|\dQ)'?(?P<year>\d\d)"
        r"(?P<tail> \d\d?:.*|)$"
    ),
    "short ": re.compile(rf"^(?P<head>)(?P<year>\d\d)(?P<tail>[-/]\d\d[-/]\d\d( .*)?|-{_MONTH}|-?Q\d)$"),
}
_SHORT_MONTH = re.compile(r"^(?P<head>\d\d?/)(?P<year>\d\d)(?P<tail>)$")
_YEAR = r"(?:FY ?)?(?P<year>\d{4})"
_NUMBERED = [
    (frequency, re.compile(f"(?i)^{layout}$"))
    for frequency, mark in {"Q": "(?:Q|T|qtr|quarter)", "M": "M", "W": "(?:[CK]?W|wk|week)"}.items()
    for layout in (
        rf"{_YEAR}\W*{mark}\W?(?P<part>\d\d?)",
        rf"{mark}\W?(?P<part>\d\d?)\W*{_YEAR}",
        rf"(?P<part>\d){mark}\W?{_YEAR}",
    )
]
_UNGUESSED = ("%b %Y", "%B %Y", "%b%Y", "%Y %b", "%Y %B", "%m %Y", "%Y %m", "%G W%V %u", "%a %b %d %X %z %Y")
"""pandas guesses no format without a day, nor these two others."""
_SAMPLED, _LAST_SHORT_YEAR = 5, 2049


def date_readings(column: pd.Series) -> list[pd.Series]:
    """Each different way to read every cell as a date: 01/02/2024 has two, and most text has none."""
    readings = _likeliest(_with_full_years(column.dropna().astype(str), column))
    return [dates for dates in readings if dates.count() == column.count()]


def time_readings(column: pd.Series, spelling: str = "") -> list[pd.Series]:
    """The same for a column of any type, in which a few cells may be no dates. 1959Q1 is a period."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype if column.notna().all() else object)
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "mM":
        column = pd.Series((pd.DatetimeIndex if column.dtype.kind == "M" else pd.TimedeltaIndex)(column))
    if not column.count():
        return []
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        return [column.rename("")]
    if column.dtype.kind in "iuf":
        return numbered_readings(column, spelling)
    cells = column.dropna().astype(str)
    # Every date has a year, of two digits at least.
    if not any(map(_TWO_DIGITS.search, cells.unique())):
        return []
    cells = cells.str.strip()
    if _are_years(cells, spelling == "Y"):
        return best_readings([periods_of(cells.str.extract(r"(\d{4})")[0].astype(float), 1, "Y")], column)
    if any(map(_PASSED_OVER.search, _sample(cells))):
        cells = cells.str.replace(_PASSED_OVER, "", regex=True)
    readings = [
        dates.rename(f"{kind}{dates.name}")
        for kind, pattern in _SHORT_YEARS.items()
        if _sample(cells).str.match(pattern).mean() > 0.5
        for dates in _of_text(_with_centuries(cells, pattern), column, spelling)
        if not _takes_days_for_years(dates.dropna())
    ] or _of_text(cells, column, spelling)
    if not readings and _sample(cells).str.fullmatch(_SHORT_MONTH).all():
        cells = _with_centuries(cells, _SHORT_MONTH)
    if not readings and _sample(cells).str.fullmatch(r"\d{4}\W\d\d|\d\d?[./]\d{4}").all():
        numbers = pd.to_numeric(cells.str.replace(r"\W", ".", regex=True), errors="coerce")
        readings = best_readings(numbered_readings(numbers.rename(column.name), spelling), column)
        return [dates for dates in readings if not _takes_days_for_years(dates.dropna())]
    return [dates for dates in readings if dates.name == spelling] or _likeliest(readings)


def times_of_day(column: pd.Series) -> pd.Series:
    """Cells such as 9:30, 09.30.00 and 9:30 PM as durations, and NaT for all else."""
    if column.dtype.kind == "m":
        return column
    parts = column.astype(str).str.extract(r"(?i)^(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:\.\d+)?))? ?([ap]m)?$")
    hours, minutes, seconds = (parts[at].astype(float) for at in range(3))
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(["pm", "PM"]))
    return pd.to_timedelta((1e6 * (3600 * hours + 60 * minutes + seconds.fillna(0))).round(), "us")


def _of_text(cells: pd.Series, column: pd.Series, spelling: str) -> list[pd.Series]:
    sample = _sample(cells).tolist()
    for frequency, pattern in _NUMBERED:
        if any(map(pattern.match, sample)):
            parts = cells.str.extract(pattern).astype(float)
            return best_readings([periods_of(parts["year"], parts["part"], frequency, spelling)], column)
    return _with_full_years(cells, column)


def _with_full_years(cells: pd.Series, column: pd.Series) -> list[pd.Series]:
    if not _sample(cells).str.contains(r"\d{4}").any() or _are_years(cells):
        return []
    cells, iso = cells.str.strip().str.replace(r" ?(UTC|GMT)$", "+00:00", regex=True), None
    if "," in cells.iloc[0]:
        cells = cells.str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    if _sample(cells).str.fullmatch(_ISO).any():
        is_iso = cells.str.fullmatch(_ISO)
        iso = _parsed(cells[is_iso], "ISO8601").rename("Ymd")
        if found := best_readings([iso], column):
            return found
        # A spreadsheet writes the dates that it understood in one way, and leaves the others as they were.
        cells = cells if is_iso.all() else cells[~is_iso]
    formats = _formats(_sample(cells))
    cells = _with_plain_separators(cells) if formats else cells
    readings = [_parsed(cells, own).rename("".join(re.findall("%([dmY])", own))) for own in formats]
    if iso is not None and iso.count():
        readings = [own.combine_first(iso) for own in readings if own.dt.tz == iso.dt.tz]
    return best_readings(readings, column)


def _likeliest(readings: list[pd.Series]) -> list[pd.Series]:
    usual = [dates for dates in readings if not str(dates.name).startswith("short")]
    # Days that are taken for years spread over decades.
    if usual and len(usual) < len(readings):
        span = min(_span(dates) for dates in usual)
        readings = [dates for dates in readings[len(usual) :] if _span(dates) < span] or usual
    if len(readings) < 2:
        return readings
    # The first of each month for years on end is not twelve days of every January.
    days = [pd.DatetimeIndex(dates.dropna()).normalize().unique() for dates in readings]
    monthly = [dates for dates, own in zip(readings, days, strict=True) if own.day.max() == 1 < len(own) / 12]
    return monthly or readings


def _span(dates: pd.Series) -> pd.Timedelta:
    return dates.max() - dates.min()


def _takes_days_for_years(dates: pd.Series) -> bool:
    """In Jan 30, Jan 31 and Feb 01, the number runs faster than the month."""
    if dates.dtype.kind == "M" and (dates.dt.day > 1).any():
        return False
    months, years = (np.count_nonzero(np.diff(part)) for part in (dates.dt.month, dates.dt.year))
    return bool(0 < 2 * months < years)


def _with_plain_separators(cells: pd.Series) -> pd.Series:
    """Spaces between the parts of the day. Those of the clock and the offset stay."""
    cells = cells.mask(cells.str.fullmatch(_NO_DATE), "").str.replace(r"(/\d{4}):", r"\1 ", regex=True)
    parts = cells.str.partition(":")
    return parts[0].str.replace("[-/.,_ 年月日]+", " ", regex=True).str.strip() + parts[1] + parts[2]


def _parsed(cells: pd.Series, spelling: str) -> pd.Series:
    # Offsets that change, as they do in summer, can only be held as UTC.
    zoned = spelling == "ISO8601" or "%z" in spelling
    has_offsets = zoned and cells.str.contains(r":.*[Z+-]").any()
    changing = has_offsets and cells.str.extract(OFFSET)[1].nunique(dropna=False) > 1
    return pd.to_datetime(cells, format=spelling, utc=changing or "%Z" in spelling, errors="coerce")


def _formats(sample: pd.Series) -> list[str]:
    plain = _with_plain_separators(sample)
    # pandas knows a clock of 12 hours only in the morning.
    mornings = plain.str.replace(r"(?i)\d+((:\S+)? ?)[AP]M", r"11\1AM", regex=True)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [guess_datetime_format(cell, first) or "" for cell in mornings for first in (True, False)]
    # No country writes the day straight after the year, or dots with the month first.
    unused = ("%Y %d", "%m") if sample.str.match(r"\d+\.\d+\.").any() else "%Y %d"
    days = [f for f in dict.fromkeys(guesses) if "%Y" in f and "%d" in f and not f.startswith(unused)]
    return days or [
        f for f in _UNGUESSED if pd.to_datetime(plain, format=f, errors="coerce", utc=True).count()
    ]


def _sample(cells: pd.Series) -> pd.Series:
    return cells.iloc[np.linspace(0, len(cells) - 1, min(len(cells), _SAMPLED)).astype(int)]


def _are_years(cells: pd.Series, expected: bool = False) -> bool:
    """FY2001, and the seasons 2000-01 and 2001-02, are years that begin in summer, and no months."""
    if not all(
        part.str.fullmatch(r"\d{4}[-/–](\d\d){1,2}|FY ?\d{4}").all() for part in (_sample(cells), cells)
    ):
        return False
    spans = cells[~cells.str.startswith("FY")]
    follow = (spans.str[:4].astype(int) + 1) % 100 == spans.str[-2:].astype(int)
    return bool(follow.all() and (expected or cells.nunique() > 1))


def _with_centuries(cells: pd.Series, pattern: re.Pattern[str]) -> pd.Series:
    """The years follow each other as the rows do, or else lie as close together as they can."""
    parts = cells.str.extract(pattern).dropna(subset="year")
    short = parts["year"].to_numpy(int)
    years = np.unwrap(short, period=100)
    if not (pd.Index(years).is_monotonic_increasing or pd.Index(years).is_monotonic_decreasing):
        distinct = np.unique(short)
        years = short + 100 * (short < distinct[np.diff(distinct, prepend=distinct[-1] - 100).argmax()])
    years += (_LAST_SHORT_YEAR - years.max()) // 100 * 100
    return (parts["head"] + pd.Series(years, parts.index).astype(str) + parts["tail"]).combine_first(cells)
