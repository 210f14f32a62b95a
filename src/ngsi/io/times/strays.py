"""Times that lie far from all the rest, as a reset clock or 9999-12-31 for "never" leaves them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_MOST_STRAYS = 11
"""On either side. More times than this are a recording of their own."""
_FAR = 30
"""As a multiple of the longest absence among the rest."""


def stray_times(times: pd.Series) -> NDArray[np.bool_]:
    """The more times lie together, the further out they must be: twice the length of the rest for each."""
    given = pd.Index(times.dropna())
    numbers = np.full(len(times), np.nan)
    numbers[times.notna()] = given.to_numpy(float) if given.dtype.kind in "iuf" else given.asi8
    distinct = np.unique(numbers[times.notna()])
    outer, stray = min(_MOST_STRAYS, len(distinct) // 4), np.zeros(len(times), bool)
    core = distinct[outer : len(distinct) - outer]
    far, length = _FAR * np.diff(core).max(initial=0), np.ptp(core)
    for count in range(1, outer + 1):
        if distinct[-count] - distinct[-count - 1] > max(far, 2 * count * length):
            stray |= numbers >= distinct[-count]
        # Nothing goes on from a lone early time, so less is lost by doubting it.
        if distinct[count] - distinct[count - 1] > max(far, 2 * (count - 1) * length):
            stray |= numbers < distinct[count]
    return stray
