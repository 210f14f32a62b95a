"""The season that was fitted, in the input's units."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series.season import Season
from ngsi.record.record import Record
from ngsi.record.window import some_rows

LEVEL_CELLS = 200_000


def fitted_season(record: Record) -> Season | None:
    """On the scale of the signal. A typed fit holds it among its covariates. None if it was left in."""
    prepared, observation = record.prepared, record.summary.observation
    if prepared.season is not None or observation is None:
        return prepared.season
    terms = record.schema.wave_terms[:-1]
    if not terms.size:
        return None
    return Season(prepared.periods.frequencies, terms @ observation.effects[-terms.shape[1] :])


def added_by(record: Record, season: Season, ticks: Array) -> Array:
    """What it adds to an average row at these times, (ticks, prepared columns)."""
    prepared, summary = record.prepared, record.summary
    rows, columns = prepared.values.shape
    signal = summary.signal(some_rows(rows, LEVEL_CELLS // columns), np.arange(columns))
    levels = signal.mean(axis=0) + np.vstack([np.zeros(columns), season.at(ticks)])
    spread = np.broadcast_to(signal.var(axis=0), levels.shape)
    expected = prepared.to_units(prepared.moments(summary, levels, spread)[0])
    return np.asarray(expected[1:] - expected[0])
