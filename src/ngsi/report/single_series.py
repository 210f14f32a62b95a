"""What one series is made of, in plain words: a level, a trend, seasons, regimes, or noise."""

from __future__ import annotations

from ngsi.matrix.grammar.structure import G
from ngsi.record.forecasting import has_order
from ngsi.record.level import level
from ngsi.record.record import Record

_COURSES = {
    "steady": "is noise around a steady level",
    "reverting": "has a level that wanders, and keeps returning to its mean",
    "walk": "has a level that wanders, as a random walk does",
}


def finding(record: Record) -> str:
    if not has_order(record):
        return f"No structure: {_subject(record)} looks like noise around a constant level."
    words = clause(record)
    parts = [f"{words[0].upper()}{words[1:]}."]
    if record.periods:
        grows = ", and grow with the level" * bool(record.prepared.is_curved[0] and record.structure != G)
        parts.append(f"Its seasons repeat every {' and every '.join(map(str, record.periods))} steps{grows}.")
    return " ".join(parts)


def clause(record: Record) -> str:
    """Of its level alone."""
    return f"{_subject(record)} {_level(record)}"


def _subject(record: Record) -> str:
    return "the series" if record.timeline.unit is None else "each unit's series"


def _level(record: Record) -> str:
    if (transitions := record.summary.transitions("row")) is not None:
        return f"switches between {len(transitions)} recurring regimes"
    course, before, after = level(record)
    if course == "steady" and record.timeline.unit is not None and record.structure != G:
        return "is noise around a steady level of its own"
    if course != "trend":
        return _COURSES[course]
    is_relative = bool(record.prepared.types.power[0] == 0)
    change = abs(after / before - 1) * 100 if is_relative else abs(after - before)
    figure = f"{float(f'{change:.2g}'):,.12g}" + "%" * is_relative
    step = record.timeline.clock.step.removeprefix("1 ") or "step"
    return f"has a trend: it {'rises' if after > before else 'falls'} by about {figure} every {step}"
