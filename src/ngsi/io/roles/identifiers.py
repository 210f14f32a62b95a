"""Tell numeric columns that identify rows from columns that measure them."""

import re
from collections.abc import Hashable
from enum import Enum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.io.times.strays import stray_times

# Names that say so outright.
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id(n[or]|num|number|code)?|uid|uuid)|id[\W_].*"
    r"|(subject|sample|patient|participant|person|resp(ondent)?|hh|user|row|record|case|customer)id"
    r"|date|datetime|timestamp|unnamed: 0(\.\d+)?)|.*[a-z](ID|Id)"
)
# Names that do when the column holds whole numbers, none of which comes back after another.
_UNIT_NAME = re.compile(
    r"(?i:#|idx|level_0|row(\W?n(ames?|o|um))?"
    r"|(case|record|subject|sample|patient|participant|respondent)([\W_]?(n[or]|num|number|code))?)"
)
# Names that measurements have too, such as NO or a price index. The numbers must be in order or look issued.
_SERIAL_NAME = re.compile(r"(?i:n[or]\.?|index|key|code|obs)")
# Names that do, like the two kinds above, when the column counts the rows of each block afresh.
_ITEM_NAME = re.compile(
    r"(?i:rep|replicate|(rep|replicate|specimen|individual|animal|plant|obs|observation|serial|seq|line)"
    r"[\W_]?(n[or]\.?|num|number|#))"
)
# Names that do when the column holds whole numbers in order.
_COUNTER_NAME = re.compile(r"(?i:|x(\.\d+)?|\.\.\.1|n|num(ber)?|trial|frame|step|epoch|year|month|week|day)")
# Names that do when the column comes first and is in order.
_CLOCK_NAME = re.compile(
    r"(?i:(t|ts|time|timestamp|unix|date|seconds|secs?|wavelength|wavenumber)([\W_].*)?)"
)
_TELLING_NAME = re.compile(
    "|".join(
        names.pattern for names in (_IDENTIFIER_NAME, _UNIT_NAME, _SERIAL_NAME, _ITEM_NAME, _COUNTER_NAME)
    )
)
# Below these lengths, measurements fall into the same pattern by chance.
_ROWS_FOR_COUNTER = 6
_ROWS_FOR_SORTED = 15
_ROWS_FOR_DISTINCT = 20
_MOST_ANSWERS = 10


class Role(Enum):
    DATA = "data"
    SUSPECT = "suspect"
    IDENTIFIER = "identifier"


def judge_column(name: Hashable, column: NDArray[np.float64], *, leading: bool) -> Role:
    """Judge one column. `name` is None without a header; `leading` means no data lies to its left."""
    label = name.strip() if isinstance(name, str) else None

    def is_named(names: re.Pattern[str]) -> bool:
        return label is not None and names.fullmatch(label) is not None

    cells = column[np.isfinite(column)]
    whole = bool(np.all(cells == np.rint(cells)))
    n_distinct = len(np.unique(cells)) if whole else 0
    # A yes/no or rating item may be called "has_id"; identifiers take many values.
    is_yes_or_no = bool(np.isin(cells, (0, 1)).all())
    if is_named(_IDENTIFIER_NAME) and n_distinct > (
        0 if leading and not is_yes_or_no else min(_MOST_ANSWERS, len(cells) / 2)
    ):
        return Role.IDENTIFIER
    # A few gaps, as empty rows leave, do not make a counter data.
    if len(cells) < max(3, 0.9 * len(column)):
        return Role.DATA
    distinct = n_distinct == len(cells)
    unit_by_unit = n_distinct > _MOST_ANSWERS and n_distinct == 1 + np.count_nonzero(np.diff(cells))
    if is_named(_COUNTER_NAME) or is_named(_CLOCK_NAME):  # nor does a clock that was once wrong
        cells = cells[~stray_times(pd.Series(cells))]
    steps = np.diff(cells)
    in_order = bool(np.all(steps > 0) or np.all(steps < 0))
    even = in_order and len(cells) >= _ROWS_FOR_COUNTER and np.allclose(steps, steps[0], rtol=1e-6, atol=0)
    counts_rows = even and whole and steps[0] == 1 and (leading or (label is not None and cells[0] in (0, 1)))
    if (
        counts_rows
        or ((distinct or unit_by_unit) and is_named(_UNIT_NAME))
        or (distinct and is_named(_SERIAL_NAME) and (in_order or _look_issued(cells)))
        or (
            n_distinct > 2 and any(map(is_named, (_UNIT_NAME, _SERIAL_NAME, _ITEM_NAME))) and _recounts(cells)
        )
        or (distinct and in_order and is_named(_COUNTER_NAME))
        or (leading and in_order and is_named(_CLOCK_NAME))
    ):
        return Role.IDENTIFIER
    sorted_whole = distinct and in_order and len(cells) >= _ROWS_FOR_SORTED
    shuffled = distinct and len(cells) >= _ROWS_FOR_DISTINCT and _look_issued(cells)
    return Role.SUSPECT if leading and (even or sorted_whole or shuffled) else Role.DATA


def _recounts(cells: NDArray[np.float64]) -> bool:
    """Whether it goes up by one and starts again, but for a few rows that were taken out."""
    by_one, afresh = np.diff(cells) == 1, (np.diff(cells) < 0) & (cells[1:] == cells.min())
    return bool(len(cells) >= _ROWS_FOR_SORTED and by_one.mean() > 0.5 and (by_one | afresh).mean() >= 0.9)


def _look_issued(cells: NDArray[np.float64]) -> bool:
    """Whether distinct whole numbers are too close not to collide by chance, or all of one length."""
    lowest, highest = cells.min(), cells.max()
    crowded = highest - lowest < len(cells) ** 2 / 10
    return bool(crowded or (lowest >= 1000 and len(f"{lowest:.0f}") == len(f"{highest:.0f}")))


def find_identifiers(
    names: list[Hashable], columns: list[NDArray[np.float64]] | NDArray[np.float64]
) -> dict[int, Role]:
    """The verdict on each column, by position, that is not plain data."""
    verdicts: dict[int, Role] = {}
    leading = True
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        named = isinstance(name, str) and _TELLING_NAME.fullmatch(name.strip())
        # Most columns are cleared by three cells, which keeps very wide tables quick.
        top = column[:3].tolist()
        if not (leading or named or (len(top) == 3 and top[1] - top[0] == 1 == top[2] - top[1])):
            continue
        verdict = judge_column(name, column.astype(float, copy=False), leading=leading)
        if verdict is not Role.DATA:
            verdicts[position] = verdict
        leading = leading and verdict is Role.IDENTIFIER
    # When everything looks like a counter, as in a toy table, the counters are the data.
    return verdicts if len(verdicts) < len(names) else {}
