"""Decide which columns of a table are data, and say why the others are not."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ngsi.errors import InputError
from ngsi.io.roles.identifiers import Role, find_identifiers
from ngsi.io.roles.panel import find_panel_keys, names_period
from ngsi.io.roles.survey_design import find_design_columns
from ngsi.io.wording import counted, listed

_USUAL_IDS = 2


@dataclass
class Roles:
    """Positions among the input's columns."""

    data: list[int]
    identifiers: list[int]
    #: The columns that together tell the rows of a panel apart.
    panel_keys: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def assign_roles(
    labels: pd.Index,
    numeric: Mapping[int, NDArray[np.float64]],
    cells_of: Callable[[int], Any],
    *,
    source: str,
    named: bool,
    dropped: Collection[int] = (),
    kept: Collection[int] = (),
    codes: Collection[int] = (),
    unmentioned: Collection[int] = (),
    from_file: bool = False,
    allow_text_only: bool = False,
) -> Roles:
    """`numeric` has the columns that hold numbers; all others are text or dates, unless `dropped`.

    `codes` are numeric columns that are IDs by their spelling. The caller accounts for the `unmentioned`
    ones in its own notes.
    """
    text = [at for at in range(len(labels)) if not (at in numeric or at in dropped or at in unmentioned)]
    candidates = [at for at in numeric if at not in dropped]
    if not candidates and not allow_text_only:
        raise InputError(f"{source} has no numeric column. Its columns are {listed(labels)}")
    every_name: list[Hashable] = labels.tolist() if named else [None] * len(labels)
    found = find_identifiers([every_name[at] for at in candidates], [numeric[at] for at in candidates])
    verdicts = {candidates[at]: verdict for at, verdict in found.items()}
    # Where most of a table is codes by its spelling, they are its data. But any table may have two IDs.
    others = max(len(candidates) - len(codes), len(text) * allow_text_only)
    if len(codes) <= (max(others, _USUAL_IDS) if others else allow_text_only):
        verdicts |= {at: Role.IDENTIFIER for at in codes if at not in dropped}
    identifiers = sorted(at for at in verdicts if verdicts[at] is Role.IDENTIFIER and at not in kept)
    data = {at: numeric[at] for at in candidates if at not in identifiers}
    labelling = [at for at in range(len(labels)) if at not in data and at not in dropped]
    design = [at for at in find_design_columns(every_name, data) if at not in kept] if named else []
    data = {at: column for at, column in data.items() if at not in design}
    keys = find_panel_keys(every_name, data, labelling, cells_of)
    numeric_keys = [at for at in keys if at in data and at not in kept]
    suspects = [at for at in verdicts if verdicts[at] is Role.SUSPECT and at not in (*kept, *keys, *design)]

    roles = Roles([at for at in data if at not in numeric_keys], identifiers, keys if numeric_keys else [])
    remedy = "name it with --keep" if from_file else "pass the numbers as an array"
    if dropped:
        roles.notes.append(f"Dropped as asked: {listed(labels[sorted(dropped)])}.")
    if text:
        roles.notes.append(f"Set aside {counted(len(text), 'text or date column')}: {listed(labels[text])}.")
    if words := [at for at in text if at in kept]:
        roles.notes.append(
            f"--keep applies to numbers alone. To model {listed(labels[words])}, use --categories."
        )
    if identifiers:
        roles.notes.append(
            f"Set aside as an apparent ID or index column: {listed(labels[identifiers])}. "
            f"If it is data, {remedy}."
        )
    if design:
        roles.notes.append(
            f"Set aside as a survey's weights or design: {listed(labels[design])}. The fit weighs all rows "
            f"alike. If it is data, {remedy}."
        )
    if numeric_keys:
        is_series = all(at in data and names_period(every_name[at]) for at in keys)
        told = "each row's time" if is_series else "the rows apart, as in a panel"
        why = "which" if numeric_keys == list(keys) else f"since {listed(labels[keys])}"
        roles.notes.append(
            f"Set aside {listed(labels[numeric_keys])}, {why} together tell {told}. If it is data, {remedy}."
        )
    if suspects:
        roles.notes.append(suspicion_note(labels[suspects]))
    return roles


def suspicion_note(labels: pd.Index) -> str:
    return (
        f"Column {listed(labels)} looks like an ID or index, but was kept as data. "
        "Leave it out with --drop (drop= in Python)."
    )
