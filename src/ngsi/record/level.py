"""What the level of a single series does once its season is taken out, and what that is called."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.algebra.positions import units_at
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.judge.series import Course, course, shows_order
from ngsi.matrix.rules.names import name
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.series.season import fit_season
from ngsi.matrix.series.trend import trend
from ngsi.record.forecasting import has_order
from ngsi.record.memory import remembered
from ngsi.record.record import Record

MOST_STEPS = 20_000
FEWEST_STEPS = 8
"""In a unit with fewer, a walk looks much like noise."""
_NAMES = {"trend": "trend", "reverting": "mean-reverting level", "steady": "steady level"}


class Level(NamedTuple):
    course: Course
    before: float
    after: float
    """Where its slope takes it in one step around its middle value, in the input's units."""


def is_single_series(record: Record) -> bool:
    plain = record.structure == G or (record.structure.depth == 1 and "row" in ordered_axes(record.structure))
    return len(record.prepared.columns) == 1 and plain and record.complete


def name_of(record: Record, structure: Structure) -> str:
    """Its common name, with what was found beside it: the grammar has no rule for a trend or a season."""
    found, is_single = name(structure), is_single_series(record)
    if is_single and structure == record.structure and has_order(record) and not record.sizes:
        found = _NAMES.get(level(record).course, found)
    # A file of format 1 or 2 says what it said.
    if not record.periods or record.keeps_its_axes:
        return found
    if found in (name(G), _NAMES["steady"]):
        return "seasons"
    return f"{found} and seasons" if is_single else found


@remembered
def level(record: Record) -> Level:
    prepared = record.prepared
    assert prepared.positions is not None
    cells, positions = dense(prepared.values[-MOST_STEPS:]), prepared.positions[-MOST_STEPS:]
    if prepared.season is None:
        cells = cells - fit_season(cells, positions, prepared.periods.frequencies).at(positions)
    seen = ~np.isnan(cells[:, 0])
    slope, errors = trend(cells[seen, 0], positions[seen])
    persistence = record.summary.extras.get("row_persistence", np.ones(1))[0]
    memories = None if record.structure == G else (1 - persistence) * len(cells) / len(record.timeline.ends)
    if _only_units_differ(cells[seen, 0], positions[seen]):
        memories = None
    ends = prepared.to_units(prepared.to_linear(np.median(cells[seen]) + slope * np.array([[-0.5], [0.5]])))
    return Level(course(errors, memories), float(ends[0, 0]), float(ends[1, 0]))


def _only_units_differ(values: Array, positions: Array) -> bool:
    """A chain is also picked for units that keep to levels of their own, where nothing wanders.

    In noise, the mean square of the steps is twice the variance (von Neumann's ratio).
    """
    order = np.argsort(positions)
    by_unit = pd.Series(values[order]).groupby(units_at(positions[order]))
    if by_unit.ngroups == 1 or len(values) < FEWEST_STEPS * by_unit.ngroups:
        return False
    ratios = (by_unit.diff() ** 2 / (2 * by_unit.transform("var"))).dropna()
    return not shows_order((1 - ratios.mean()) * np.sqrt(len(ratios)), 1)
