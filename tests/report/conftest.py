"""Results whose fit is the planted truth, so that a report can be checked against known answers."""

import math

import numpy as np
import pytest

import ngsi
from ngsi.io.frames.convert import as_table
from ngsi.matrix.grammar.structure import G, Scaled
from ngsi.matrix.judge.judge import Judge
from ngsi.matrix.judge.verdict import Answer, Verdict
from ngsi.matrix.outcome import Candidate, Side, Summary
from ngsi.matrix.prepare.steps import prepare
from ngsi.matrix.rules.moves import row_source
from ngsi.matrix.rules.registry import ordered_axes, parse
from ngsi.options import Options
from ngsi.record.record import Record


def make_candidate(
    structure, parent=None, *, score=-100.0, lead=0.0, stderr=1.0, status="", probability=0.5, **diagnostics
):
    structure, parent = parse(structure), parent and parse(parent)
    gain = math.nan if parent is None else 2.5
    return Candidate(
        structure,
        parent,
        structure.depth,
        probability,
        score,
        gain,
        0.25,
        0.1,
        status,
        lead,
        stderr,
        diagnostics,
    )


def _side(structure, parts, axis, length):
    source = row_source(structure if axis == "row" else structure.T)
    has_codes = "row_factors" in parts and "column_factors" in parts
    codes = parts[f"{axis}_factors"] if has_codes else np.empty((length, 0))
    kind = "none" if not has_codes else "chain" if axis in ordered_axes(structure) else "factors"
    if has_codes and isinstance(source, Scaled):
        kind = "sparse"
    labels = parts.get(f"{axis}_clusters", parts.get("regimes") if axis == "row" else None)
    memberships = None if labels is None else np.eye(labels.max() + 1)[labels]
    return Side(kind, codes, memberships, parts.get(f"{axis}_features"))


def make_planted(
    text, *, shape=(40, 12), size=3, noise=0.25, change=None, candidates=None, answers=(), kind=0.0, **options
):
    """``change`` may edit the matrix, or give it labels, after the truth has been drawn."""
    structure = parse(text)
    data, parts = ngsi.simulate(text, shape=shape, size=size, noise=noise, return_components=True)
    table = as_table(change(data) if change else data)
    prepared = prepare(table.values, scale="none")
    rows, columns = _side(structure, parts, "row", shape[0]), _side(structure, parts, "column", shape[1])
    pure_noise = structure == G or isinstance(structure, Scaled)
    sizes, dense_signal = {}, None
    if rows.codes.size:
        columns.codes = columns.codes / (rows.codes @ columns.codes.T).std()
        sizes["rank"] = size
    elif not pure_noise:
        dense_signal = ((parts["signal"] - prepared.centre) / prepared.scale)[prepared.rows]
    for side, kept in ((rows, prepared.rows), (columns, prepared.columns)):
        for name in ("codes", "memberships", "features"):
            if getattr(side, name) is not None:
                setattr(side, name, getattr(side, name)[kept])
    columns.codes = columns.codes / prepared.scale[:, None]
    offsets = np.zeros(len(prepared.columns)) if pure_noise else -prepared.centre / prepared.scale
    variance = (1.0 if pure_noise else noise) / prepared.scale**2
    summary = Summary(structure, rows, columns, offsets, variance, sizes, dense_signal)
    if candidates is None:
        candidates = [make_candidate("G", lead=30.0, score=-130.0)]
        candidates += [make_candidate(text, "G")] * (structure != G)
    notes = [*table.notes, *prepared.notes]
    found = tuple(Answer(parse(text), sizes, probability) for text, sizes, probability in answers)
    verdict = (
        Verdict(structure, found, Judge().level(found[0].probability), family_probability=kind)
        if found
        else None
    )
    record = Record(
        table, prepared, summary, candidates, Options(**options), notes, True, 0.5, verdict=verdict
    )
    return ngsi.Result(record)


@pytest.fixture
def planted():
    return make_planted


@pytest.fixture
def candidate():
    return make_candidate
