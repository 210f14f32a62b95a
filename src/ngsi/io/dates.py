"""Read a column of text as dates, if it can be read in one way only."""

import re
import warnings
from contextlib import suppress
from datetime import datetime
from itertools import product

import pandas as pd

_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:.*)?)?")
_SEPARATORS = r"[-/., ]+"
# A year of two digits is left out, since its century would be a guess.
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p")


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
