"""Dropped columns in a saved result. The files of ngsi 0.1.0 hold their values, and later ones do not."""

import re
from dataclasses import replace

from ngsi.io.roles.dropped import Dropped, withheld
from ngsi.io.table import Table
from ngsi.options import Options

_NAMES_ROWS = re.compile(r"\brows? \(|\(row ")


def without_dropped(
    table: Table, options: Options, notes: list[str]
) -> tuple[Table, Dropped | None, list[str]]:
    """The table and the notes with no dropped value, and those values if the file has any."""
    # Release 0.1.0 let a dropped column be the time or the unit, and its fit cannot do without them.
    names = [name for name in options.drop or () if name not in (options.time, *options.units)]
    table, dropped = withheld(replace(table, dropped=names))
    if dropped is None or dropped.is_empty:
        return table, None, list(notes)
    return (
        table,
        dropped,
        [note for note in notes if dropped.row_labels is None or not _NAMES_ROWS.search(note)],
    )
