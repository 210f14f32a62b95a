"""Results that were saved in formats 1 and 2, which named every field. docs/saved-format.md has them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ngsi.io.saved.table import from_state
from ngsi.io.table import Table
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.types import ColumnTypes
from ngsi.matrix.generative.row_scale import RowScale
from ngsi.matrix.observe.continuous import Censored, Continuous, DetectionLimits
from ngsi.matrix.observe.counts import NegativeBinomial
from ngsi.matrix.observe.likelihood import Likelihood
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.probit import Probit
from ngsi.matrix.outcome import Candidate, PredictiveMoments, Side, Summary
from ngsi.matrix.prepare.closure import Choice
from ngsi.matrix.prepare.derived import Derived
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.series.periods import Periods
from ngsi.matrix.series.season import Season
from ngsi.model.coding import Coded, Coding
from ngsi.model.time_choice import read_timeline
from ngsi.model.time_keys import keys_of
from ngsi.model.timing import KeyNames
from ngsi.options import Options
from ngsi.record.record import Record
from ngsi.record.saved_drops import without_dropped

_TYPES = ("continuous", "positive", "binary", "ordinal", "category", "count")
"""Format 2 holds indices into these."""
_OBSERVATION = ("offsets", "effects", "exposed", "design", "exposure")
_LIKELIHOODS: dict[str, type[Likelihood]] = {
    kind.name: kind for kind in (Continuous, Censored, DetectionLimits, Probit, NegativeBinomial)
}
_FIGURES = ("probability", "score", "gain", "stderr", "seconds", "lead", "lead_stderr")


def opened(document: dict[str, Any], arrays: dict[str, Array]) -> Record:
    def group(prefix: str) -> dict[str, Any]:
        return {
            name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(prefix + ".")
        }

    table = from_state(document["table"], group("table"))
    options = Options.from_state({"types": "continuous", **document["options"]})
    table, dropped, notes = without_dropped(table, options, document["notes"])
    # Version 1 has no types, choices, total or coding: every column is continuous.
    preparation = document["preparation"]
    coding = Coding(*([Coded(**coded) for coded in own] for own in document.get("coding", ())))
    width, types = len(arrays["preparation.columns"]), group("types")
    prepared = Prepared(
        values=sparse.csr_array((1, 1)) if preparation["sparse"] else np.empty((0, 0)),
        reach=np.tile([-np.inf, np.inf], (width, 1)),
        **{"outliers" if name == "wild" else name: own for name, own in group("preparation").items()},
        missing=options.missing,
        log_shift=preparation["log_shift"],
        notes=[note for note in preparation["notes"] if note in notes or not table.dropped],
        derived=Derived(**group("derived")),
        types=ColumnTypes.from_state({"legend": _TYPES, **types}) if types else ColumnTypes.of(width),
        observation=_decode_observation(group("marginal")),
        choices=[Choice(*choice) for choice in preparation.get("choices", ())],
        total=preparation.get("total"),
        row_scale=RowScale(**group("row_scale")) if group("row_scale") else None,
        periods=Periods(**group("periods")) if group("periods") else Periods.none(),
        season=Season(**group("season")) if group("season") else None,
    )
    summary = Summary(
        parse(document["structure"]),
        rows=Side(document["kinds"]["rows"], **group("rows")),
        columns=Side(document["kinds"]["columns"], **group("columns")),
        sizes=dict(document["sizes"]),
        extras=group("extras"),
        observation=_decode_observation(group("observation")),
        **group("fit"),
    )
    state = {
        "table": table,
        "prepared": prepared,
        "fitted": summary,
        "candidates": [_decode_candidate(record) for record in document["candidates"]],
        "options": options,
        "notes": notes,
        "dropped": dropped,
        "complete": bool(document["complete"]),
        "seconds": float(document["seconds"]),
        "coding": coding,
        "keeps_its_axes": True,
        "keys": _keys(table, options, notes),
        "guesses": PredictiveMoments(**group("guesses")) if group("guesses") else None,
        "picks": [(seed, parse(structure)) for seed, structure in document["picks"]],
        "clusterings": {
            (axis, k): (arrays[f"clusterings.{at}"], warning)
            for at, (axis, k, warning) in enumerate(document["clusterings"])
        },
    }
    return Record.from_state(state)


def _keys(table: Table, options: Options, notes: list[str]) -> KeyNames | None:
    """Only a note tells which column gave the time, and today's rules might not choose it."""
    for key in keys_of(table):
        if key.name is not None and any(note.startswith(f"Took the time from {key}") for note in notes):
            return KeyNames.of(read_timeline(table, replace(options, time=str(key.name))))
    return None


def _decode_observation(arrays: dict[str, Array]) -> Observation | None:
    if not arrays:
        return None
    groups: dict[str, dict[str, Array]] = {}
    for key in sorted(arrays.keys() - {*_OBSERVATION, "exposure_spread"}):
        group, _, name = key.rpartition("/")
        groups.setdefault(group, {})[name] = arrays[key]
    return Observation(
        tuple(
            (own.pop("columns"), _LIKELIHOODS[group.partition("/")[2]](**own))
            for group, own in groups.items()
        ),
        exposure_spread=float(arrays["exposure_spread"][0]),
        link=None,
        **{name: arrays[name] for name in _OBSERVATION},
    )


def _decode_candidate(record: dict[str, Any]) -> Candidate:
    return Candidate(
        structure=parse(record["structure"]),
        parent=None if record["parent"] is None else parse(record["parent"]),
        level=int(record["level"]),
        status=str(record["status"]),
        diagnostics={},
        **{name: float(record[name]) for name in _FIGURES},
    )
