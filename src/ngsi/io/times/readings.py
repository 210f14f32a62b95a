"""Choose among the ways to read a column as dates."""

import pandas as pd

_MOST_UNREAD = 0.1


def best_readings(readings: list[pd.Series], column: pd.Series) -> list[pd.Series]:
    """Those that read the most cells, if that is nearly all, and each only once."""
    most, found = max((dates.count() for dates in readings), default=0), list[pd.Series]()
    allowed = max(_MOST_UNREAD * column.count(), 1) if most > 2 else 0
    for dates in readings if column.count() - most <= allowed else ():
        if dates.count() == most and not any(map(dates.equals, found)):
            found.append(dates)
    return [dates.reindex(column.index) for dates in found]
