"""Lists a text's errors, from the likeliest repair of them all."""

from typing import NamedTuple

from ngsi.programs.errors import ParseError
from ngsi.programs.repair.drafts import Change
from ngsi.programs.repair.mender import Mending
from ngsi.programs.repair.results import Edit
from ngsi.programs.scanner import Scanner

_MOST_EDITS_SHOWN = 8
_LONGEST_TOKEN_SHOWN = 40


class Finding(NamedTuple):
    error: ParseError
    remedy: str


def diagnose(scanner: Scanner, text: str, mending: Mending) -> list[Finding]:
    """Each error is found with those before it mended. Errors with no token read between them are one."""
    groups: list[list[tuple[Change, Edit]]] = []
    reach = -1
    searched = list(zip(mending.changes, mending.edits, strict=True))[: mending.n_searched]
    for change, edit in sorted(searched, key=lambda pair: pair[0].fault.cursor):
        if change.fault.cursor > reach:
            groups.append([])
        groups[-1].append((change, edit))
        reach = max(reach, change.fault.cursor, change.end)
    findings = []
    for group in groups:
        stack, cursor = group[0][0].fault
        error = scanner.error(text, cursor, stack)
        steps = [_describe(text, change, edit, error) for change, edit in group[:_MOST_EDITS_SHOWN]]
        if len(group) > len(steps):
            steps.append(f"and {len(group) - len(steps):,} more")
        findings.append(Finding(error, "; ".join(steps)))
    return findings


def _describe(text: str, change: Change, edit: Edit, error: ParseError) -> str:
    token, old = edit.token[:_LONGEST_TOKEN_SHOWN], text[change.start : change.end][:_LONGEST_TOKEN_SHOWN]
    action = f"replace {old!r} with {token!r}" if edit.kind == "replace" else f"{edit.kind} {token!r}"
    if (edit.line, edit.column) == (error.line, error.column):
        return action
    return f"{action} at line {edit.line}, column {edit.column}"
