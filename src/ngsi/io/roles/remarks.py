"""Notes on tables that read well but are probably not what the user means to analyse."""

import re
import shlex
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ngsi.io.cells.original import LARGEST_EXACT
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
_ROWS_FOR_PRECISION, _FEWEST_STEPS = 200, 10
_ROUNDING = 1e-6
# How far rounded or pairwise covariances may stray from a true covariance matrix, in units of correlation.
_SLACK = 0.05
_LARGEST_DECOMPOSED = 2000


def with_remarks(table: Table) -> Table:
    remarks = [*_covariance_notes(table), *_bookkeeping_notes(table), *precision_notes(table)]
    return replace(table, notes=[*table.notes, *remarks])


def precision_notes(table: Table) -> list[str]:
    """On whole numbers so long that a float rounds away much of what sets them apart."""
    if sparse.issparse(table.values):
        return []
    top = table.values[:_ROWS_FOR_PRECISION, :_MOST_NAMES_CHECKED].astype(float)
    low, high = np.fmin.reduce(top), np.fmax.reduce(top)
    blurred = (np.abs(low) >= LARGEST_EXACT) & (high < low + _FEWEST_STEPS * np.spacing(np.abs(low)))
    if not blurred.any():
        return []
    return [
        f"The numbers in {listed(table.column_labels[np.flatnonzero(blurred)])} differ only around their "
        "16th digit, where floating point rounds them. Subtract a common offset first."
    ]


def _covariance_notes(table: Table) -> list[str]:
    if sparse.issparse(table.values) or not 2 < table.shape[0] == table.shape[1]:
        return []
    variances = np.diagonal(table.values).astype(float)
    if not np.all(variances > 0) or not _is_symmetric_and_bounded(table.values, np.sqrt(variances)):
        return []
    if np.allclose(variances, 1, atol=_ROUNDING):
        kind, diagonal = "correlation", "ones"
    elif _is_whole_or_definite(table.values, np.sqrt(variances)):
        kind, diagonal = "covariance", "what could be variances"
    else:
        return []
    return [
        f"This looks like a {kind} matrix: it is square and symmetric, with {diagonal} on the diagonal. "
        "ngsi needs the observations that it was computed from, and takes each row here as one."
    ]


def _is_symmetric_and_bounded(values: NDArray[Any], spreads: NDArray[np.float64]) -> bool:
    """A comparison with NaN is false, which lets a matrix pass that gives one triangle only."""
    for row, column, spread in zip(values, values.T, spreads, strict=True):
        ahead, back = row / spreads / spread, column / spreads / spread
        if np.any(np.abs(ahead - back) > _ROUNDING) or np.any(np.abs(ahead) > 1 + _SLACK):
            return False
    return True


def _is_whole_or_definite(values: NDArray[Any], spreads: NDArray[np.float64]) -> bool:
    """A triangle cannot show its symmetry, so it must mirror into a matrix with no negative variance."""
    if not np.isnan(values[0, -1]) and not np.isnan(values[-1, 0]):
        return True
    if len(values) > _LARGEST_DECOMPOSED:
        return False
    mirrored = np.fmax(values, values.T) / spreads / spreads[:, None]
    return bool(np.isfinite(mirrored).all() and np.linalg.eigvalsh(mirrored)[0] > -_SLACK)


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
