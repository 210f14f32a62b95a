"""Saved results: a safetensors file of arrays and one JSON document. docs/saved-format.md describes them.

Every field is named here rather than taken from a class, so that renaming an attribute cannot change the
format. A change that an older release would misread needs a new ``VERSION``.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from scipy import sparse

from ngsi import __version__
from ngsi.errors import InputError
from ngsi.io.files.atomic import PathLike, atomic_path, check_writable
from ngsi.io.saved.table import from_state, to_state
from ngsi.io.table import UpperLimits
from ngsi.limits import check_memory
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.generative.row_scale import RowScale
from ngsi.matrix.judge.verdict import Verdict
from ngsi.matrix.observe.observation import LIKELIHOODS, Observation
from ngsi.matrix.outcome import Candidate, Guesses, Side, Summary
from ngsi.matrix.prepare.closure import Choice
from ngsi.matrix.prepare.derived import Derived
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.prepare.types import ColumnTypes
from ngsi.matrix.rules.registry import parse
from ngsi.matrix.series.periods import Periods
from ngsi.matrix.series.season import Season
from ngsi.options import Options
from ngsi.model.coding import Coded, Coding
from ngsi.record.record import Record
from ngsi.record.saved_drops import without_dropped

FORMAT, VERSION = "ngsi-result", 2

_PREPARATION = (
    "rows",
    "row_index",
    "columns",
    "centre",
    "scale",
    "steps",
    "constants",
    "wild",
    "positions",
    "sentinels",
    "reach",
)
_TYPES = ("kinds", "declared", "power", "censored", "limits", "least", "levels")
_OBSERVATION = ("offsets", "effects", "exposed", "design", "exposure")
_ROW_SCALE = ("directions", "noise_std", "degrees")
_CODED = ("position", "kind", "levels", "centre", "scale")
_DERIVED = ("columns", "weights", "intercepts")
_FIT = ("offsets", "noise_variance", "dense_signal", "gap_variance", "noise_root")
_SIDE = ("codes", "memberships", "features")
_FIGURES = ("probability", "score", "gain", "stderr", "seconds", "lead", "lead_stderr")
_OPTIONS = (
    *("seed", "depth", "guider", "beam", "missing", "drop", "log", "scale", "order"),
    *("time_limit", "n_jobs", "repeats", "structure", "sizes", "types", "categories", "covariates"),
    *("time", "unit"),
)


def write_model(record: Record, path: PathLike) -> None:
    check_writable(path, inputs=record.table.paths)
    document, arrays = _encode(record)
    arrays["document"] = np.frombuffer(json.dumps(document, allow_nan=False).encode(), np.uint8)
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "written_by": __version__,
        "sha256": _digest(arrays),
    }
    with atomic_path(path) as temporary:
        temporary.touch()
        usual_mode = temporary.stat().st_mode
        try:
            save_file(arrays, temporary, metadata)
        except SafetensorError as error:
            raise InputError(f"cannot write {path}: {error}") from error
        temporary.chmod(usual_mode)  # the library leaves a file that only its owner can read


def read_model(path: PathLike) -> Record:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load needs the name of a file, not {type(path).__name__}.")
    location = os.path.expanduser(path)
    if not os.path.isfile(location):
        raise InputError(
            f"cannot read {path}: {'it is a folder' if os.path.isdir(location) else 'no such file'}"
        )
    check_memory(2 * os.path.getsize(location), str(path))
    try:
        with safe_open(location, "numpy") as file:
            metadata = file.metadata() or {}
            _check_version(metadata, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error
    except (SafetensorError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not a saved ngsi result ({error}).") from error
    if _digest(arrays) != metadata.get("sha256"):
        raise InputError(f"{path} is damaged: its contents do not match their checksum.")
    try:
        return _decode(json.loads(arrays["document"].tobytes()), arrays)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from error


def _check_version(metadata: dict[str, str], path: PathLike) -> None:
    version = metadata.get("version", "")
    if metadata.get("format") != FORMAT or not (version.isdecimal() and len(version) < 10):
        raise InputError(f"{path} is not a saved ngsi result.")
    if int(version) > VERSION:
        raise InputError(
            f"{path} was saved by a newer ngsi, in format version {version}. This release reads versions "
            f"up to {VERSION}: upgrade ngsi to open it."
        )


def _digest(arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def _encode(record: Record) -> tuple[dict[str, Any], dict[str, Array]]:
    prepared, summary = record.prepared, record.summary
    table, table_arrays = to_state(record.table)
    groups = {
        "table": table_arrays,
        "preparation": _fields(prepared, _PREPARATION),
        "derived": _fields(prepared.derived, _DERIVED) if len(prepared.derived.columns) else {},
        "non_detects": prepared.non_detects._asdict() if len(prepared.non_detects.rows) else {},
        "types": _fields(prepared.types, _TYPES),
        "row_scale": _fields(prepared.row_scale, _ROW_SCALE) if prepared.row_scale else {},
        "periods": _fields(prepared.periods, ("lengths", "frequencies")),
        "season": _fields(prepared.season, ("frequencies", "coefficients")) if prepared.season else {},
        "marginal": _encode_observation(prepared.observation),
        "observation": _encode_observation(summary.observation),
        "fit": _fields(summary, _FIT),
        "rows": _fields(summary.rows, _SIDE),
        "columns": _fields(summary.columns, _SIDE),
        "extras": summary.extras,
        "guesses": _fields(record.guesses, ("mean", "variance")) if record.guesses else {},
        "clusterings": {str(at): found[0] for at, found in enumerate(record.clusterings.values())},
    }
    document = {
        "structure": str(summary.structure),
        "sizes": record.sizes,
        "kinds": {"rows": summary.rows.kind, "columns": summary.columns.kind},
        "candidates": [_encode_candidate(candidate) for candidate in record.candidates],
        "verdict": record.verdict and record.verdict.state(),
        "statistics": record.statistics,
        "picks": [[seed, str(structure)] for seed, structure in record.picks],
        "clusterings": [[axis, k, doubt] for (axis, k), (_, doubt) in record.clusterings.items()],
        "options": _fields(record.options, _OPTIONS),
        "table": table,
        "preparation": {
            "log_shift": prepared.log_shift,
            "sparse": bool(sparse.issparse(prepared.values)),
            "notes": prepared.notes,
            "choices": [[choice.columns, choice.complete] for choice in prepared.choices],
            "total": prepared.total,
        },
        "coding": [
            [_fields(coded, _CODED) for coded in own]
            for own in (record.coding.words, record.coding.covariates)
        ],
        "notes": record.notes,
        "complete": bool(record.complete),
        "seconds": record.seconds,
    }
    return document, {
        f"{group}.{name}": array
        for group, members in groups.items()
        for name, array in members.items()
        if array is not None
    }


def _fields(holder: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(holder, name) for name in names}


def _encode_observation(observation: Observation | None) -> dict[str, Array]:
    if observation is None:
        return {}
    found = _fields(observation, _OBSERVATION) | {"exposure_spread": np.array([observation.exposure_spread])}
    for at, (columns, likelihood) in enumerate(observation.groups):
        found |= {
            f"{at}/{likelihood.name}/{name}": array
            for name, array in {"columns": columns, **vars(likelihood)}.items()
        }
    return found


def _decode_observation(arrays: dict[str, Array]) -> Observation | None:
    if not arrays:
        return None
    groups: dict[str, dict[str, Array]] = {}
    for key in sorted(arrays.keys() - {*_OBSERVATION, "exposure_spread"}):
        group, _, name = key.rpartition("/")
        groups.setdefault(group, {})[name] = arrays[key]
    return Observation(
        tuple(
            (own.pop("columns"), LIKELIHOODS[group.partition("/")[2]](**own)) for group, own in groups.items()
        ),
        exposure_spread=float(arrays["exposure_spread"][0]),
        **{name: arrays[name] for name in _OBSERVATION},
    )


def _encode_candidate(candidate: Candidate) -> dict[str, Any]:
    figures = _fields(candidate, _FIGURES)
    return {
        "structure": str(candidate.structure),
        "parent": None if candidate.parent is None else str(candidate.parent),
        "level": int(candidate.level),
        "status": candidate.status,
        "diagnostics": candidate.diagnostics,
        **{name: float(value) if math.isfinite(value) else str(value) for name, value in figures.items()},
    }


def _decode_candidate(record: dict[str, Any]) -> Candidate:
    return Candidate(
        structure=parse(record["structure"]),
        parent=None if record["parent"] is None else parse(record["parent"]),
        level=int(record["level"]),
        status=str(record["status"]),
        diagnostics=dict(record.get("diagnostics", {})),
        **{name: float(record[name]) for name in _FIGURES},
    )


def _decode(document: dict[str, Any], arrays: dict[str, Array]) -> Record:
    def group(prefix: str) -> dict[str, Any]:
        return {
            name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(prefix + ".")
        }

    table = from_state(document["table"], group("table"))
    # The weights file that guided the search need not exist on this machine, so its name is not checked.
    guider = document["options"].pop("guider")
    options = Options(**{"types": "continuous", **document["options"]})
    options.guider = guider
    table, dropped, notes = without_dropped(table, options, document["notes"])
    # Version 1 has no types, choices, total or coding: every column is continuous.
    preparation = document["preparation"]
    coding = Coding(*([Coded(**coded) for coded in own] for own in document.get("coding", ())))
    modelled, width = coding.modelled(table), len(arrays["preparation.columns"])
    prepared = Prepared(
        np.empty((0, 0)),
        **{"reach": np.tile([-np.inf, np.inf], (width, 1)), **group("preparation")},
        non_detects=UpperLimits.of(**group("non_detects")),
        missing=options.missing,
        log_shift=preparation["log_shift"],
        notes=[note for note in preparation["notes"] if note in notes or not table.dropped],
        derived=Derived(**group("derived")),
        types=ColumnTypes(**group("types")) if group("types") else ColumnTypes.continuous(width),
        observation=_decode_observation(group("marginal")),
        choices=[Choice(*choice) for choice in preparation.get("choices", ())],
        total=preparation.get("total"),
        row_scale=RowScale(**group("row_scale")) if group("row_scale") else None,
        periods=Periods(**group("periods")) if group("periods") else Periods.none(),
        season=Season(**group("season")) if group("season") else None,
    ).replay(modelled.values, keep_sparse=preparation["sparse"])
    summary = Summary(
        parse(document["structure"]),
        rows=Side(document["kinds"]["rows"], **group("rows")),
        columns=Side(document["kinds"]["columns"], **group("columns")),
        sizes=dict(document["sizes"]),
        extras=group("extras"),
        observation=_decode_observation(group("observation")),
        **group("fit"),
    )
    fitted_shape = len(summary.rows.codes), len(summary.columns.codes)
    if (
        fitted_shape != prepared.values.shape
        or (len(prepared.row_index), len(prepared.constants)) != modelled.shape
    ):
        raise ValueError("the fit does not match the data")
    return Record(
        table,
        prepared,
        summary,
        [_decode_candidate(record) for record in document["candidates"]],
        options,
        notes=notes,
        dropped=dropped,
        complete=bool(document["complete"]),
        seconds=float(document["seconds"]),
        coding=coding,
        verdict=Verdict.from_state(document["verdict"]) if document.get("verdict") else None,
        statistics=dict(document.get("statistics", {})),
        guesses=Guesses(**group("guesses")) if group("guesses") else None,
        picks=[(seed, parse(structure)) for seed, structure in document["picks"]],
        clusterings={
            (axis, k): (arrays[f"clusterings.{at}"], doubt)
            for at, (axis, k, doubt) in enumerate(document["clusterings"])
        },
    )
