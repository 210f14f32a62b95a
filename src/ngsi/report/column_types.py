"""How the columns were taken, in words."""

from __future__ import annotations

from typing import NamedTuple

from ngsi.io.wording import listed
from ngsi.matrix.columns.base import TYPES
from ngsi.record.record import Record
from ngsi.report.text import printable

MOST_LISTED = 40


class TypeGroup(NamedTuple):
    type: str
    meaning: str
    names: list[str]
    total: int


def groups(record: Record) -> list[TypeGroup]:
    """The modelled columns by type, the commonest type first."""
    types = record.types
    meanings = {name: kind.meaning for name, kind in TYPES.items()}
    for name, kind in TYPES.items():
        higher = sorted({coded.levels[-1] for coded in record.coding.words if coded.kind == name})
        if higher and kind.is_scale and kind.most_levels == 2:
            meanings[name] += f"; of two words, the higher is {printable(listed(higher), 80)}"
    found = [
        TypeGroup(kind, meanings[kind], [printable(name, 40) for name in own[:MOST_LISTED]], len(own))
        for kind in TYPES
        if len(own := types.index[types == kind])
    ]
    return sorted(found, key=lambda group: -group.total)


def sentence(record: Record) -> str:
    """A few columns of a type are named, and more are counted."""
    found = groups(record)
    if len(found) == 1:
        return f"Column types: all {found[0].type}."
    parts = (
        f"{group.total:,} {group.type}" + (f" ({', '.join(group.names)})" if group.total <= 3 else "")
        for group in found
    )
    return f"Column types: {', '.join(parts)}."
