"""Every table of a result, as CSV files in a folder."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path

import pandas as pd

from ngsi.errors import InputError
from ngsi.io.files.atomic import check_writable
from ngsi.io.wording import listed
from ngsi.io.write import write_frame
from ngsi.matrix.select.sizes import SizeScore
from ngsi.record import factors, odd, sizes, tables
from ngsi.record.profile import profile
from ngsi.record.record import Record

MOST_EXAMINED_CELLS = 100_000_000
ODD_CELLS = 100
_OWN_FILE = re.compile(
    r"((row|column)_(factors|clusters|memberships|features|exposure|noise)|(column_)?cluster_centres"
    r"|trajectories|(column_)?transitions|loadings|size_scores|profile|odd_rows|odd_cells)\.csv"
)


def export(record: Record, folder: str | os.PathLike[str]) -> list[str]:
    """Write each table to folder/NAME.csv, and return notes on what the folder lacks or has left over."""
    target = Path(folder).expanduser()
    try:
        target.mkdir(parents=True, exist_ok=True)
        before = sorted(path.name for path in target.iterdir())
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror or error}") from error
    frames, notes = _tables(record)
    for name in frames:
        check_writable(target / f"{name}.csv", inputs=record.table.paths)
    for name, frame in frames.items():
        write_frame(frame, target / f"{name}.csv", index=name not in ("size_scores", "odd_cells"))
    # They are named and not removed, since a file of the user's own may have such a name.
    if stale := [name for name in before if _OWN_FILE.fullmatch(name) and name[:-4] not in frames]:
        notes.append(
            f"{folder} also holds {listed(stale, len(stale))}, which this result did not write. "
            "Remove what is left over from another model."
        )
    return notes


def _tables(record: Record) -> tuple[dict[str, pd.DataFrame], list[str]]:
    frames, notes = tables.components(record.modelled, record.prepared, record.summary), []
    frames["candidates"] = pd.DataFrame(record.candidate_rows()).set_index("structure")
    if (labels := record.own_labels("rows")) is not None:
        frames["profile"] = profile(record, labels, frames["row_memberships"].shape[1])
    if not record.complete:
        return frames, ["The search was cut short, so the tables that take further fits were not written."]
    if record.sizes and factors.main_factors(record):
        frames["loadings"] = factors.loadings(record, None, "oblimin")
    if scores := sizes.size_scores(record):
        frames["size_scores"] = pd.DataFrame(scores, columns=SizeScore._fields)
    if math.prod(record.prepared.values.shape) <= MOST_EXAMINED_CELLS:
        frames |= {"odd_rows": odd.odd_rows(record).to_frame(), "odd_cells": odd.odd_cells(record, ODD_CELLS)}
    else:
        notes.append(
            "The odd rows and cells of so large a table were not written. odd_rows() and odd_cells() "
            "give them."
        )
    return frames, notes
