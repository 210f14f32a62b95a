"""The user's own workbook, in which only the filled cells change.

openpyxl would drop the results of formulas, and whatever it has no class for. So the archive is copied file
by file, and only the XML that a fill bears on is edited.
"""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ngsi.io.cells.original import Place, Workbook
from ngsi.io.wording import counted, listed
from ngsi.io.writers.copy import Copy
from ngsi.io.writers.workbook_xml import Part, Sheet, Styles
from ngsi.limits import check_memory

_TREE_BYTES_PER_BYTE = 20


def check(copy: Copy) -> list[str]:
    workbook, lines = _own(copy)
    with zipfile.ZipFile(io.BytesIO(workbook.archive)) as archive:
        check_memory(_TREE_BYTES_PER_BYTE * archive.getinfo(workbook.member).file_size, "the sheet")
    if copy.n_added:
        return []
    gaps = {
        (lines[row], at)
        for at, column in enumerate(copy.columns, workbook.left)
        if column.numbers is not None
        for row in np.flatnonzero(np.isnan(column.numbers))
    }
    notes = []
    if workbook.formulas:
        replaced = [reference for place, reference in workbook.formulas.items() if place in gaps]
        notes.append(
            "keeps the results that formulas had before the filling, until they are recalculated. A cell "
            "that gets a new value loses its formula" + (f", as will {listed(replaced)}" if replaced else "")
        )
    # Only the first cell of a range can hold a value, so the last tells whether it has gaps.
    if n_parted := len(gaps.intersection(last for _, last in workbook.merged)):
        notes.append(
            f"parts {counted(n_parted, 'merged range')} with gaps, if the cells get different values"
        )
    return notes


def write(copy: Copy, target: Path, extension: str) -> None:
    workbook, lines = _own(copy)
    with zipfile.ZipFile(io.BytesIO(workbook.archive)) as given, zipfile.ZipFile(target, "w") as written:
        files = {member: given.read(member) for member in given.namelist()}
        members = {member.replace("\\", "/").lower(): member for member in files}
        parts: dict[str, Part] = {}

        def opened(name: str) -> Part:
            member = members.get(name, name)
            return parts.setdefault(member, Part(files[member]))

        fills = {
            (lines[row], at): fill
            for at, column in enumerate(copy.columns, workbook.left)
            for row, fill in zip(column.filled.tolist(), column.fills.tolist(), strict=True)
        }
        if copy.n_added:
            fills |= _added_cells(copy)
            sheet = opened(workbook.member)
            for extent in sheet.find("dimension"):  # which is optional, and would hide the new columns
                sheet.root.remove(extent)
        if fills:
            styles = Styles(opened("xl/styles.xml")) if "xl/styles.xml" in members else None
            Sheet(opened(workbook.member), styles).fill(fills, lines)
            # Formulas on any sheet may depend on a fill. Excel recalculates what an older version stored.
            for settings in opened("xl/workbook.xml").find("calcPr"):
                settings.set("calcId", "0")
        if "xl/calcchain.xml" in members and not fills.keys().isdisjoint(workbook.formulas):
            # Excel calls a file damaged if this list names a cell without a formula, and can do without it.
            del files[members["xl/calcchain.xml"]]
            for name in ("[content_types].xml", "xl/_rels/workbook.xml.rels"):
                root = opened(name).root
                root[:] = [entry for entry in root if "calcChain" not in " ".join(entry.attrib.values())]
        for member, content in files.items():
            written.writestr(given.getinfo(member), bytes(parts[member]) if member in parts else content)


def _added_cells(copy: Copy) -> dict[Place, Any]:
    assert copy.original is not None
    (workbook, lines), header_lines = _own(copy), copy.original.header_lines
    cells = {}
    for at in range(len(copy.columns) - copy.n_added, len(copy.columns)):
        own = [*(row[at] for row in copy.header), *copy.columns[at].typed(copy.decimal)]
        for line, cell in zip([*header_lines, *lines], own, strict=True):
            if cell is not None:
                cells[line, workbook.left + at] = cell
    return cells


def _own(copy: Copy) -> tuple[Workbook, list[int]]:
    assert copy.original is not None and copy.original.workbook is not None
    return copy.original.workbook, copy.original.lines
