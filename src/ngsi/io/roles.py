"""Decide which columns of a table are data, and say why the others are not."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.identifiers import Verdict, find_identifiers
from ngsi.io.wording import counted, listed


@dataclass
class Roles:
    """Positions among the input's columns."""

    data: list[int]
    identifiers: list[int]
    notes: list[str] = field(default_factory=list)


def assign_roles(
    labels: pd.Index,
    numeric: Mapping[int, NDArray[np.float64]],
    *,
    source: str,
    named: bool,
    dropped: Collection[int] = (),
    kept: Collection[int] = (),
    unmentioned: Collection[int] = (),
    from_file: bool = False,
) -> Roles:
    """`numeric` has the columns that hold numbers; all others are text or dates, unless `dropped`.

    The caller accounts for the `unmentioned` ones in its own notes.
    """
    text = [at for at in range(len(labels)) if not (at in numeric or at in dropped or at in unmentioned)]
    candidates = [at for at in numeric if at not in dropped]
    if not candidates:
        raise InputError(f"{source} has no numeric column. Its columns are {listed(labels)}")
    every_name: list[Hashable] = labels.tolist() if named else [None] * len(labels)
    verdicts = find_identifiers([every_name[at] for at in candidates], [numeric[at] for at in candidates])
    doubted = {candidates[at]: verdict for at, verdict in verdicts.items() if candidates[at] not in kept}
    identifiers = [at for at, verdict in doubted.items() if verdict is Verdict.IDENTIFIER]
    suspects = [at for at, verdict in doubted.items() if verdict is Verdict.SUSPECT]

    roles = Roles([at for at in candidates if doubted.get(at) is not Verdict.IDENTIFIER], identifiers)
    if dropped:
        roles.notes.append(f"Dropped as asked: {listed(labels[sorted(dropped)])}.")
    if text:
        roles.notes.append(f"Set aside {counted(len(text), 'text or date column')}: {listed(labels[text])}.")
    if identifiers:
        remedy = "name it with --keep" if from_file else "pass the numbers as an array"
        roles.notes.append(
            f"Set aside as an apparent ID or index column: {listed(labels[identifiers])}. "
            f"If it is data, {remedy}."
        )
    if suspects:
        roles.notes.append(suspicion_note(labels[suspects]))
    return roles


def suspicion_note(labels: pd.Index) -> str:
    return (
        f"Column {listed(labels)} looks like an ID or index, but was kept as data. "
        "Leave it out with --drop (drop= in Python)."
    )
