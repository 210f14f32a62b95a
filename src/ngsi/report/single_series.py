"""What one series is made of, in plain words: a level, a trend, seasons, regimes, or noise."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.series.season import fit_season
from ngsi.matrix.series.trend import trend
from ngsi.record.forecasting import has_order
from ngsi.record.record import Record

MOST_STEPS = 20_000
REVERTS = 10
"""A level returns to its mean if the series is this many times as long as the chain's memory."""


def is_single_series(record: Record) -> bool:
    plain = record.structure == G or (record.structure.depth == 1 and "row" in ordered_axes(record.structure))
    return len(record.prepared.columns) == 1 and plain and record.complete


def finding(record: Record) -> str:
    subject = "The series" if record.timeline.unit is None else "Each unit's series"
    if not has_order(record):
        return f"No structure: {subject.lower()} looks like noise around a constant level."
    parts = [_level(record)]
    if record.periods:
        grows = ", and grow with the level" * bool(record.prepared.is_curved[0] and record.structure != G)
        parts.append(f"Its seasons repeat every {' and every '.join(map(str, record.periods))} steps{grows}.")
    return f"{subject} {' '.join(parts)}"


def _level(record: Record) -> str:
    if (transitions := record.summary.transitions("row")) is not None:
        return f"switches between {len(transitions)} recurring regimes."
    prepared = record.prepared
    assert prepared.positions is not None
    cells, positions = dense(prepared.values[-MOST_STEPS:]), prepared.positions[-MOST_STEPS:]
    if prepared.season is None:
        cells = cells - fit_season(cells, positions, prepared.periods.frequencies).at(positions)
    seen = ~np.isnan(cells[:, 0])
    if slope := trend(cells[seen, 0], positions[seen]):
        way = "rises" if slope > 0 else "falls"
        return f"has a trend: it {way} by about {_pace(record, slope, cells[seen])}."
    if record.structure == G:
        return "is noise around a steady level."
    persistence = record.summary.extras.get("row_persistence", np.ones(1))[0]
    if (1 - persistence) * len(cells) / len(record.timeline.ends) > REVERTS:
        return "has a level that wanders, and keeps returning to its mean."
    return "has a level that wanders, as a random walk does."


def _pace(record: Record, slope: float, cells: Array) -> str:
    """In the input's units, at its middle value."""
    prepared, step = record.prepared, record.timeline.clock.step
    middle = np.median(cells) + slope * np.array([[-0.5], [0.5]])
    ends = prepared.to_units(prepared.to_linear(middle))[:, 0]
    change = abs(ends[1] / ends[0] - 1) * 100 if prepared.types.power[0] == 0 else abs(ends[1] - ends[0])
    figure = f"{float(f'{change:.2g}'):,.12g}" + "%" * bool(prepared.types.power[0] == 0)
    return f"{figure} every {step.removeprefix('1 ') or 'step'}"
