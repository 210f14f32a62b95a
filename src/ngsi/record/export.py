"""Every table of a result, as CSV files in a folder."""

from __future__ import annotations

import hashlib
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.files.atomic import PathLike, atomic_path, check_apart, check_writable
from ngsi.io.wording import listed
from ngsi.io.write import write_frame
from ngsi.matrix.rules.registry import group_rules
from ngsi.matrix.rules.root import RootRule
from ngsi.matrix.select.sizes import SizeScore
from ngsi.progress import stage, steps
from ngsi.record import factors, odd, sizes, tables
from ngsi.record.joining import joinable
from ngsi.record.profile import profile
from ngsi.record.record import Record
from ngsi.record.solution import main_solution
from ngsi.record.stability import stabilities

MOST_EXAMINED_CELLS = 100_000_000
ODD_CELLS = 100
_FACTOR_FILES = {
    "loadings": "loadings",
    "stderr": "loading_stderr",
    "scores": "factor_scores",
    "correlations": "factor_correlations",
    "communalities": "communalities",
    "reliability": "reliability",
    "fit": "factor_fit",
}
_TABLE_FILE = re.compile(
    r"((row|column)_(factors|clusters|memberships|features|exposure|noise)|(column_)?cluster_centres"
    r"|trajectories|(column_)?transitions|size_scores|profile|odd_rows|odd_cells|candidates"
    rf"|{'|'.join(_FACTOR_FILES.values())})\.csv"
)
_CHECKSUMS = ".ngsi.sha256"
"""Lists what was exported to a folder, as sha256sum would. Any other file there is the user's."""


@stage("Exporting")
def export(record: Record, folder: PathLike) -> list[str]:
    """Write each table to folder/NAME.csv, and return notes on what the folder lacks or has left over."""
    target = Path(folder).expanduser()
    frames, notes = _tables(record)
    frames = joinable(record, frames)
    names = [f"{name}.csv" for name in frames]
    check_folder(folder, record.table.paths, names)
    with _naming(folder):
        target.mkdir(parents=True, exist_ok=True)
        for name, frame in steps(frames.items()):
            path = target / f"{name}.csv"
            if name == "factor_scores" and frame.equals(frames.get("row_factors")):
                # Where all factors are main ones. Spelling the numbers again would take far longer.
                with atomic_path(path) as temporary:
                    shutil.copyfile(target / "row_factors.csv", temporary)
            else:
                write_frame(frame, path, index=name not in ("size_scores", "odd_cells", "factor_fit"))
            others = [line for line in _exported(target) if not line.endswith(f" {path.name}")]
            with atomic_path(target / _CHECKSUMS) as temporary:
                temporary.write_text("\n".join([*others, _checksum(path), ""]), encoding="utf-8")
        stale = [name for name in _table_files(target) if name not in names]
    if stale:
        notes.append(
            f"{folder} also holds {listed(stale, len(stale))}, which this result did not write. "
            "Remove what is left over from another model."
        )
    return notes


def check_folder(folder: PathLike, inputs: list[str], names: list[str] | None = None) -> None:
    """Refuse a folder in which the files with these names would replace the input or the user's own work.

    Before there is a result, any name that one could give to a table counts.
    """
    target = Path(folder).expanduser()
    with _naming(folder):
        if target.exists() and not target.is_dir():
            raise InputError(f"cannot export to {folder}: it is not a folder")
        check_apart(target, inputs)
        present = [target / name for name in names or _table_files(target) if (target / name).exists()]
        for path in present:
            check_writable(path, inputs=inputs)
        if own := [path.name for path in present if _checksum(path) not in _exported(target)]:
            raise InputError(
                f"cannot export to {folder}: that could replace {listed(own, len(own))}, which ngsi has no "
                "record of writing, or which changed since. Move or delete that, or name another folder"
            )


@contextmanager
def _naming(folder: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot export to {folder}: {error.strerror or error}") from error


def _table_files(folder: Path) -> list[str]:
    codes = {f"{axis}_{rule.noun}s" for rule in group_rules() if not rule.part for axis in ("row", "column")}
    for rule in group_rules():
        codes |= {rule.coordinates_name, rule.profiles_name} if isinstance(rule, RootRule) else set()
    return sorted(
        path.name for path in folder.glob("*.csv") if _TABLE_FILE.fullmatch(path.name) or path.stem in codes
    )


def _exported(folder: Path) -> list[str]:
    listing = folder / _CHECKSUMS
    return listing.read_text(encoding="utf-8", errors="replace").splitlines() if listing.exists() else []


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}"


def _tables(record: Record) -> tuple[dict[str, pd.DataFrame], list[str]]:
    frames, notes = tables.components(record, factors.shown(record)), []
    frames["candidates"] = pd.DataFrame(record.candidate_rows()).set_index("structure")
    if (labels := record.own_labels("rows")) is not None:
        memberships = record.summary.rows.memberships
        assert memberships is not None
        stable = (
            stabilities(record, memberships) if record.complete else np.full(memberships.shape[1], np.nan)
        )
        frames["profile"] = profile(record, labels, stable)
    if not record.complete:
        return frames, ["The search was cut short, so the tables that take further fits were not written."]
    if solution := main_solution(record):
        parts = solution.parts() | {"scores": solution.scores}
        frames |= {_FACTOR_FILES[name]: frame for name, frame in parts.items()}
        notes += solution.other_axes()
    if scores := sizes.size_scores(record):
        frames["size_scores"] = pd.DataFrame(scores, columns=SizeScore._fields)
    if math.prod(record.prepared.values.shape) <= MOST_EXAMINED_CELLS:
        rows, cells = odd.odd_rows_and_cells(record, ODD_CELLS)
        frames |= {"odd_rows": rows.to_frame(), "odd_cells": cells}
    else:
        notes.append(
            "The odd rows and cells of so large a table were not written. odd_rows() and odd_cells() "
            "give them."
        )
    return frames, notes
