"""Completes a record's verdict. Its last diagnostics are of the final fit, and take no further fit."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.groups.diagnostics import common_patterns
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.verdict import Verdict
from ngsi.matrix.outcome import Diagnostics
from ngsi.record.checks import leaves_no_noise
from ngsi.record.factors import measure_eigenvalues
from ngsi.record.record import Record


def graded(record: Record) -> Verdict:
    """They can cost as much as a short search, so they wait until the verdict is first printed or saved.

    A file from before verdicts were saved gets one from its candidates.
    """
    verdict = record.verdict or Verdict(record.structure)
    if verdict.level:
        return verdict
    rows, columns = record.prepared.values.shape
    record.statistics |= {
        "rows": int(rows),
        "columns": int(columns),
        "searched": record.options.structure is None,
        "complete": bool(record.complete),
        "seeds": len(record.picks),
        "votes": sum(structure == record.structure for _, structure in record.picks),
    }
    while (verdict := Judge().grade(verdict, record.sizes, record.candidates, record.statistics)).wants:
        with one_thread(), np.errstate(all="ignore"):
            for want in verdict.wants:
                record.statistics |= _MEASURES[want.name](record)
    record.verdict = verdict
    return verdict


def _patterns(record: Record) -> Diagnostics:
    sides = record.summary.rows, record.summary.columns
    return {
        "fitted_patterns": max(common_patterns(own.features) for own in sides if own.features is not None)
    }


_MEASURES: dict[str, Callable[[Record], Diagnostics]] = {
    "eigenvalues": measure_eigenvalues,
    "fitted_patterns": _patterns,
    "leaves_no_noise": lambda record: {"leaves_no_noise": leaves_no_noise(record)},
}
