"""Keep the values of dropped columns from everything but the filled table."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ngsi.io.frames.own_types import OwnTypes
from ngsi.io.table import Table

if TYPE_CHECKING:
    from ngsi.io.frames.other_libraries import FrameKind


@dataclass(frozen=True)
class Dropped:
    """What `withheld` took out of a table."""

    #: By position among the input's columns.
    columns: dict[int, pd.Series]
    #: All the row labels, if a level of them was dropped.
    row_labels: pd.Index | None
    own_types: OwnTypes
    frame_kind: "FrameKind | None"

    @property
    def is_empty(self) -> bool:
        return self.row_labels is None and all(column.isna().all() for column in self.columns.values())

    def put_back(self, table: Table) -> Table:
        labels = table.row_labels if self.row_labels is None else self.row_labels
        return replace(
            table,
            set_aside=table.set_aside | self.columns,
            row_labels=labels,
            own_types=self.own_types,
            frame_kind=self.frame_kind,
        )


def withheld(table: Table) -> tuple[Table, Dropped | None]:
    """The table with nothing of its dropped columns but their names and places, and what they held."""
    if not table.dropped:
        return table, None
    columns = {at: table.set_aside[at] for at in table.dropped_positions}
    dropped = Dropped(
        columns, table.row_labels if table.dropped_levels else None, table.own_types, table.frame_kind
    )
    emptied = replace(
        table,
        row_labels=table.shown_labels,
        has_row_labels=table.has_row_labels and len(table.dropped_levels) < table.row_labels.nlevels,
        set_aside=table.set_aside | dict.fromkeys(columns, pd.Series(np.full(table.shape[0], np.nan))),
        own_types=table.own_types.without(list(columns)),
        frame_kind=table.frame_kind and table.frame_kind.without(table.dropped),
        original=None,
    )
    return emptied, dropped
