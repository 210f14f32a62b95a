"""Keep the values of dropped columns from everything but the filled table."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ngsi.io.table import Table


@dataclass(frozen=True)
class Dropped:
    """What `withheld` took out of a table."""

    #: By position among the input's columns.
    columns: dict[int, pd.Series]
    #: All the row labels, if a level of them was dropped.
    row_labels: pd.Index | None

    @property
    def is_empty(self) -> bool:
        return self.row_labels is None and all(column.isna().all() for column in self.columns.values())

    def put_back(self, table: Table) -> Table:
        labels = table.row_labels if self.row_labels is None else self.row_labels
        return replace(table, set_aside=table.set_aside | self.columns, row_labels=labels)


def withheld(table: Table) -> tuple[Table, Dropped | None]:
    """The table with nothing of its dropped columns but their names and places, and what they held."""
    if not table.dropped:
        return table, None
    columns = {at: table.set_aside[at] for at in table.dropped_positions}
    dropped = Dropped(columns, table.row_labels if table.dropped_levels else None)
    emptied = replace(
        table,
        row_labels=table.shown_labels,
        has_row_labels=table.has_row_labels and len(table.dropped_levels) < table.row_labels.nlevels,
        set_aside=table.set_aside | dict.fromkeys(columns, pd.Series(np.full(table.shape[0], np.nan))),
        original=None,
    )
    return emptied, dropped
