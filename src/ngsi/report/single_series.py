"""What one series is made of, in plain words: a level, a trend, seasons, regimes, or noise."""

from __future__ import annotations

from ngsi.matrix.grammar.structure import G
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.record.forecasting import has_order
from ngsi.record.level import level
from ngsi.record.record import Record

_COURSES = {
    "steady": "is noise around a steady level.",
    "reverting": "has a level that wanders, and keeps returning to its mean.",
    "walk": "has a level that wanders, as a random walk does.",
}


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
    course, before, after = level(record)
    if course == "steady" and record.timeline.unit is not None and record.structure != G:
        return "is noise around a steady level of its own."
    if course != "trend":
        return _COURSES[course]
    is_relative = bool(record.prepared.types.power[0] == 0)
    change = abs(after / before - 1) * 100 if is_relative else abs(after - before)
    figure = f"{float(f'{change:.2g}'):,.12g}" + "%" * is_relative
    step = record.timeline.clock.step.removeprefix("1 ") or "step"
    return f"has a trend: it {'rises' if after > before else 'falls'} by about {figure} every {step}."
