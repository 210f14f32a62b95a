"""The columns that are not in the numeric matrix, read with their types."""

import re
from dataclasses import replace
from typing import Any

import pandas as pd

from ngsi.io.cells.numbers import MISSING_WORDS, exact_numbers
from ngsi.io.table import Table
from ngsi.io.times.dates import date_readings
from ngsi.io.words.gaps import gap_words

_MERE_WORD = re.compile(r"(?s)(?!.*\d{4}).*[^\W\d_].*")
"""It has a letter, and no year."""


def aside_frame(table: Table) -> pd.DataFrame:
    """Named row labels and every set-aside column, on a default index, with gaps as NaN and dates as such."""
    levels = range(table.row_labels.nlevels if table.has_row_labels else 0)
    columns = [pd.Series(table.row_labels.get_level_values(level)) for level in levels]
    columns = [column for column in columns if column.name is not None]
    columns += [
        table.set_aside[at].rename(table.all_columns[at])
        for at in sorted(table.set_aside.keys() - table.dropped_positions)
    ]
    frame = pd.DataFrame(dict(enumerate(typed(c, table) for c in columns)), pd.RangeIndex(table.shape[0]))
    return frame.set_axis(pd.Index([c.name for c in columns], dtype=object, tupleize_cols=False), axis=1)


def with_labels_as_columns(table: Table, labels: pd.Index) -> Table:
    """Each level of the row labels as a set-aside column before the others, and `labels` in their place."""
    levels = [table.row_labels.get_level_values(level) for level in range(table.row_labels.nlevels)]
    names = [*(level.name or "" for level in levels), *table.all_columns]
    aside = {at + len(levels): cells for at, cells in table.set_aside.items()}
    return replace(
        table,
        row_labels=labels,
        has_row_labels=False,
        input_columns=pd.Index(names, tupleize_cols=False),
        set_aside=dict(enumerate(map(pd.Series, levels))) | aside,
        notes=[note for note in table.notes if not note.startswith("Rows are labelled by")],
    )


def typed(column: pd.Series, table: Table) -> pd.Series:
    """A column that is not data, as dates or numbers if all its cells plainly are, and with NaN for gaps."""
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind in ("date", "datetime") and len(readings := date_readings(column)) == 1:
        return readings[0].rename(column.name)
    if kind == "categorical" and table.missing:
        return column.mask(column.astype(str).str.lower().isin(table.missing))
    if kind != "string":
        return column
    distinct = [cell for cell in column.unique().tolist() if isinstance(cell, str)]
    gaps = gap_words(distinct, table.missing)
    words = column.mask(column.isin(gaps)) if gaps else column.copy(deep=False)
    if _are_mere_words(set(distinct).difference(gaps)):
        return words
    plain = words.mask(words.str.lower().isin(MISSING_WORDS))
    if len(readings := date_readings(plain)) == 1:
        return readings[0].rename(column.name)
    numbers = exact_numbers(plain.fillna("").tolist(), table.decimal)
    return words if numbers is None else pd.Series(pd.array(numbers), name=column.name)


def _are_mere_words(distinct: set[str]) -> bool:
    """Whether one cell rules out numbers and dates alike. Attempts to read those are far slower."""
    return any(_MERE_WORD.fullmatch(cell) and cell.lower() not in MISSING_WORDS for cell in distinct)


def doubtful_dates(frame: pd.DataFrame) -> list[Any]:
    """The columns that stay text because their day and month could be either way round."""
    texts = (column for _, column in frame.items() if pd.api.types.infer_dtype(column) == "string")
    return [column.name for column in texts if len(date_readings(column)) > 1]
