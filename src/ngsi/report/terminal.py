"""The summary of a result as plain text. Its own words are ASCII, so that any terminal can show them."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable

from ngsi.io.wording import counted
from ngsi.matrix.outcome import Candidate
from ngsi.record.checks import concerns
from ngsi.record.record import Record
from ngsi.record.stability import instability
from ngsi.report import column_types, evidence, model_check
from ngsi.report.text import number, printable
from ngsi.report.verdict import answer_lines, called, finding, verdict

WIDTH = 100
MOST_LISTED = 8

# Each column's heading and alignment.
_COLUMNS = {"": ">", "structure": "<", "name": "<", "score": ">", "gain": ">", "stderr": ">", "parent": "<"}


def plain_summary(record: Record, *, notes: bool = True, emphasis: Callable[[str], str] = str) -> str:
    """What was found and how sure that is, and then the ranked table with the pick marked."""
    level, reasons = verdict(record, "+/-")
    lines = [*map(emphasis, _wrapped(finding(record))), *_wrapped(" ".join([f"{level}.", *reasons]))]
    if not record.complete:
        lines.append(evidence.INCOMPLETE)
    lines += _wrapped(instability(record))
    lines += _wrapped(f"Model check: {' '.join(concerns(record)) or model_check.all_clear(record)}")
    lines += _wrapped(column_types.sentence(record))
    lines += ["", emphasis(f"Pick: {record.structure}")]

    listed = evidence.ranking(record, MOST_LISTED)
    cells = [_cells(record, rank, candidate) for rank, candidate in listed]
    heading, *rows = _aligned([list(_COLUMNS), *cells])
    lines += [heading, *(emphasis(row) if row.startswith("*") else row for row in rows)]

    legend = "* is the pick. score: held-out nats per row or column; higher is better. gain: over the parent."
    total = len(record.candidates)
    shown = f", {len(listed)} shown" if len(listed) < total else ""
    lines += ["", legend, f"{counted(total, 'structure')} fitted in {record.seconds:.1f} s{shown}."]
    remarks: dict[str, list[str]] = {}
    for rank, candidate in listed:
        if candidate.status:
            remark = "dropped early, so scored on part of the data" if candidate.was_dropped else None
            remarks.setdefault(remark or candidate.status, []).append(f"({rank})")
    for remark, ranks in remarks.items():
        lines += _wrapped(f"{' '.join(ranks)}: {remark}.")

    if answers := answer_lines(record):
        lines += ["", "The likeliest answers:"]
        lines += [line for chance, words in answers for line in _wrapped(f"{chance:>9}  {words}", " " * 11)]

    if notes and record.notes:
        lines += ["", *(line for note in record.notes for line in _wrapped(f"Note: {note}", "  "))]
    return "\n".join(lines)


def _cells(record: Record, rank: int, candidate: Candidate) -> list[str]:
    picked = candidate.structure == record.structure
    place = f"({rank})" if candidate.status else f"{rank} "
    return [
        f"{'*' if picked else ' '}{place:>4}",
        str(candidate.structure),
        textwrap.shorten(called(record, candidate.structure), 42, placeholder=" ..."),
        f"{candidate.score:.2f}" if math.isfinite(candidate.score) else "-",
        number(candidate.gain, signed=True) if candidate.parent else "",
        number(candidate.stderr) if candidate.parent else "",
        str(candidate.parent or ""),
    ]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(_COLUMNS.values(), widths, strict=True)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]


def _wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text), WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
