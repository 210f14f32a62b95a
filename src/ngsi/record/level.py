"""What the level of a single series does, once its season is taken out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import dense
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.judge.series import Course, course
from ngsi.matrix.series.season import fit_season
from ngsi.matrix.series.trend import trend
from ngsi.record.memory import remembered
from ngsi.record.record import Record

MOST_STEPS = 20_000


class Level(NamedTuple):
    course: Course
    before: float
    after: float
    """Where its slope takes it in one step around its middle value, in the input's units."""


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
    ends = prepared.to_units(prepared.to_linear(np.median(cells[seen]) + slope * np.array([[-0.5], [0.5]])))
    return Level(course(errors, memories), float(ends[0, 0]), float(ends[1, 0]))
