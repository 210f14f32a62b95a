"""Tell numeric columns that identify rows from columns that measure them."""

import re
from collections.abc import Hashable
from enum import Enum

import numpy as np
from numpy.typing import NDArray

# Names that say so outright, and names that do only when the column also never turns back.
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid)|id[\W_].*|(subject|sample|patient|user|row|record|case|customer)id"
    r"|date|datetime|timestamp|unnamed: 0(\.\d+)?)|.*[a-z](ID|Id)"
)
_COUNTER_NAME = re.compile(
    r"(?i:|#|x(\.\d+)?|\.\.\.1|n[or]?\.?|num(ber)?|idx|index|level_0|key|row(\W?n(ames?|o|um))?|obs|case"
    r"|record|subject|sample|patient|participant|respondent|trial|frame|step|epoch|year|month|week|day)"
)
_CLOCK_NAME = re.compile(r"(?i:(t|time|seconds|secs?|wavelength|wavenumber)([\W_].*)?)")
# Below these lengths, measurements fall into the same pattern by chance.
_ROWS_FOR_COUNTER = 6
_ROWS_FOR_SORTED = 15


class Verdict(Enum):
    DATA = "data"
    SUSPECT = "suspect"
    IDENTIFIER = "identifier"


def judge_column(name: Hashable, column: NDArray[np.float64], *, leading: bool) -> Verdict:
    """Judge one column. `name` is None without a header; `leading` means no data lies to its left."""
    label = name.strip() if isinstance(name, str) else None
    observed = column[~np.isnan(column)]
    if label is not None and _IDENTIFIER_NAME.fullmatch(label):
        # A yes/no or rating item may be called "has_id"; identifiers take many values.
        varied = leading or len(np.unique(observed)) > min(10, len(observed) / 2)
        if len(observed) and varied and _is_whole(observed):
            return Verdict.IDENTIFIER
    if len(observed) < 0.9 * len(column):
        return Verdict.DATA
    column = observed  # a few gaps, as an empty row leaves, do not make a counter data
    steps = np.diff(column)
    if len(column) < 3 or not (np.all(steps > 0) or np.all(steps < 0)):
        return Verdict.DATA
    whole = _is_whole(column)
    if label is not None and leading and _CLOCK_NAME.fullmatch(label):
        return Verdict.IDENTIFIER
    if label is not None and whole and _COUNTER_NAME.fullmatch(label):
        return Verdict.IDENTIFIER
    even = len(column) >= _ROWS_FOR_COUNTER and bool(np.allclose(steps, steps[0], rtol=1e-6, atol=0))
    if even and whole and steps[0] == 1 and (leading or (label is not None and column[0] in (0, 1))):
        return Verdict.IDENTIFIER
    return (
        Verdict.SUSPECT if leading and (even or (whole and len(column) >= _ROWS_FOR_SORTED)) else Verdict.DATA
    )


def find_identifiers(
    names: list[Hashable], columns: list[NDArray[np.float64]] | NDArray[np.float64]
) -> dict[int, Verdict]:
    """The verdict on each column, by position, that is not plain data."""
    verdicts: dict[int, Verdict] = {}
    leading = True
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        named = isinstance(name, str) and _IDENTIFIER_NAME.fullmatch(name.strip())
        # Most columns are cleared by three cells, which keeps very wide tables quick.
        if not (
            leading or named or (len(column) > 2 and column[1] - column[0] == 1 == column[2] - column[1])
        ):
            continue
        verdict = judge_column(name, column, leading=leading)
        if verdict is not Verdict.DATA:
            verdicts[position] = verdict
        leading = leading and verdict is Verdict.IDENTIFIER
    # When everything looks like a counter, as in a toy table, the counters are the data.
    return verdicts if len(verdicts) < len(names) else {}


def _is_whole(column: NDArray[np.float64]) -> bool:
    return bool(np.all(column == np.rint(column)))
