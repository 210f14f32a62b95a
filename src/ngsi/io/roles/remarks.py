"""Notes on tables that read well but are probably not what the user means to analyse."""

import re
import shlex
from dataclasses import replace

import numpy as np
from scipy import sparse

from ngsi.io.table import Table
from ngsi.io.wording import listed

# What survey tools record about a response. The first kind may well be measurements in other tables.
_MAYBE_BOOKKEEPING = re.compile(
    r"(?i)progress|finished|status|completed?|duration|seed|(location|gps)?\W?(lat|long?|latitude|longitude)"
)
_BOOKKEEPING = re.compile(
    r"(?i)duration\W+in\Wseconds\W*|location\W?(latitude|longitude|accuracy)|last\W?page|q\W?recaptcha\W?score"
    r"|(interview|completion|survey)\W?(time|duration)|time\W?taken|.*\b(first\Wclick|last\Wclick|page\Wsubmit"
    r"|click\Wcount)"
)
_MOST_NAMES_CHECKED = 5000
_ROUNDING = 1e-6


def with_remarks(table: Table) -> Table:
    return replace(table, notes=[*table.notes, *_correlation_notes(table), *_bookkeeping_notes(table)])


def _correlation_notes(table: Table) -> list[str]:
    values = table.values
    if sparse.issparse(values) or not 2 < table.shape[0] == table.shape[1]:
        return []
    if not np.allclose(np.diagonal(values), 1, atol=_ROUNDING):
        return []
    # A comparison with NaN is false, which lets a matrix pass that gives one triangle only.
    for row, column in zip(values, values.T, strict=True):
        if np.any(np.abs(row - column) > _ROUNDING) or np.any(np.abs(row) > 1 + _ROUNDING):
            return []
    return [
        "This looks like a correlation matrix: it is square and symmetric, with ones on the diagonal. "
        "ngsi needs the observations that it was computed from, and takes each row here as one."
    ]


def _bookkeeping_notes(table: Table) -> list[str]:
    names = {
        str(name): re.sub(r"[_.]", " ", str(name)).strip()
        for name in table.column_labels[:_MOST_NAMES_CHECKED]
    }
    sure = {name for name, words in names.items() if _BOOKKEEPING.fullmatch(words)}
    found = [name for name, words in names.items() if name in sure or _MAYBE_BOOKKEEPING.fullmatch(words)]
    if not (sure or {"progress", "finished"} <= {name.lower() for name in found}) or len(found) == len(names):
        return []
    flags = " ".join(f"--drop {shlex.quote(name)}" for name in found[:12])
    return [
        f"Kept as data what looks like a survey tool's bookkeeping, not answers: {listed(found, 12)}. "
        f"To leave it out, use {flags} (drop= in Python)."
    ]
