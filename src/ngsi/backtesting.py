"""How good the forecasts would have been: the whole analysis is done again on the rows up to each origin."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from ngsi import progress
from ngsi.analysis import analyse
from ngsi.errors import InputError, whole_number
from ngsi.io.frames.own_types import OwnTypes
from ngsi.io.table import Table, UpperLimits
from ngsi.limits import check_copies
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series.magnitudes import magnitudes
from ngsi.model.future import Question
from ngsi.record.forecasting import forecast_of
from ngsi.record.record import Record

LEVEL, ORIGINS, FEWEST_STEPS = 90, 3, 8
FIGURES = ["mase", "naive_mase", "coverage"]


@progress.stage("Backtesting")
def backtest(record: Record, steps: int, origins: int) -> pd.DataFrame:
    """A line for each modelled column of numbers."""
    cuts = _origins(record, whole_number("steps", steps), whole_number("origins", origins))
    table, line = record.table, record.timeline
    check_copies(table.shape, "A backtest of this table")
    values = record.prepared.known(record.modelled.values[line.placed])[:, : table.shape[1]]
    places = line.units[0][line.placed], np.rint(line.clock.ticks[line.placed])
    sizes = magnitudes(values)
    known = pd.DataFrame(values / sizes).groupby(list(places)).mean()
    period = max(round(record.periods[0]), 1) if record.periods else 1
    scored = []
    for cut in progress.steps(cuts):
        units, ticks, *found = _forecast_from(record, cut, steps)
        mean, lower, upper = (own[:, : table.shape[1]] / sizes for own in found)
        truth = known.reindex(pd.MultiIndex.from_arrays([units, ticks])).to_numpy()
        naive, scale = _seasonal_naive(known[known.index.get_level_values(1) <= cut], period, units, ticks)
        figures = (
            np.abs(mean - truth) / scale,
            np.abs(naive - truth) / scale,
            (lower <= truth) & (truth <= upper),
        )
        scored.append(np.where(np.isnan(figures[0] + figures[1]), np.nan, figures))
    means = [pd.DataFrame(own).mean().to_numpy() for own in np.concatenate(scored, axis=1)]
    return pd.DataFrame(np.transpose(means), table.column_labels, FIGURES)


def _origins(record: Record, steps: int, count: int) -> Array:
    """The last tick that each fit sees. They lie ``steps`` apart, or closer to leave the first half whole."""
    ticks = np.unique(np.rint(record.timeline.clock.ticks[record.timeline.placed]))
    latest = int(np.searchsorted(ticks, ticks[-1] - steps, side="right"))
    if latest - (count - 1) < FEWEST_STEPS:
        raise InputError(
            f"A backtest of {steps:,} steps from {count:,} origins needs a series of at least "
            f"{FEWEST_STEPS + steps + count - 1:,} steps, and this has {len(ticks):,}. Ask for fewer."
        )
    spare = latest - max(len(ticks) // 2, FEWEST_STEPS)
    return np.asarray(ticks[latest - 1 - np.clip(spare // max(count - 1, 1), 1, steps) * np.arange(count)])


def _forecast_from(record: Record, cut: float, steps: int) -> tuple[Array, ...]:
    """The units and the ticks to come as the whole table counts them, the forecast and its interval."""
    table, line = record.table, record.timeline
    before = np.rint(line.clock.ticks[line.placed]) <= cut
    past, later = (np.sort(line.placed[own]) for own in (before, ~before))
    options: dict[str, Any] = asdict(record.options) | {"drop": table.dropped}
    try:
        fit = analyse(_of_rows(table, past), **options)
    except InputError as error:
        raise InputError(
            f"The {len(past):,} rows before an origin of the backtest cannot be fitted: {error}"
        ) from None
    if (fit.timeline.time is None, fit.timeline.unit is None) != (line.time is None, line.unit is None):
        raise InputError(
            "The rows before an origin are too few to show their keys. Name them with time= and unit=."
        )
    future = _of_rows(table, later) if fit.coding.covariates else None
    found = forecast_of(fit, Question(steps, future=future, allows_gaps=True))
    ticks = (
        found.ticks
        if line.time is None
        else line.clock.ticks_of(pd.Series(fit.timeline.clock.labels(found.ticks)))
    )
    units = line.units[1].get_indexer(fit.timeline.units[1])[found.units]
    return units, np.rint(ticks), found.moments[0], *found.bounds(LEVEL)


def _seasonal_naive(past: pd.DataFrame, period: int, units: Array, ticks: Array) -> tuple[Array, Array]:
    """The last value at the same point of the season, and the mean size of its errors in each unit's past."""
    whose, when = (past.index.get_level_values(level) for level in (0, 1))
    period = period if when.nunique() > period + 1 else 1
    last = (
        past.groupby([whose, when % period])
        .last()
        .reindex(pd.MultiIndex.from_arrays([units, ticks % period]))
    )
    earlier = past.reindex(pd.MultiIndex.from_arrays([whose, when - period])).to_numpy()
    scale = (past - earlier).abs().groupby(whose).mean().reindex(units).to_numpy()
    naive = np.where(last.isna(), past.groupby(whose).last().reindex(units), last)
    return naive, np.where(scale > 0, scale, np.nan)


def _of_rows(table: Table, rows: Array) -> Table:
    limited = np.isin(table.upper_limits.rows, rows)
    lines, columns, limits = (own[limited] for own in table.upper_limits)
    labels = table.row_labels
    is_counted = isinstance(labels, pd.RangeIndex) and labels.name is None
    return replace(
        table,
        values=table.values[rows],
        row_labels=pd.RangeIndex(len(rows)) if is_counted else labels[rows],
        set_aside={at: column.iloc[rows].reset_index(drop=True) for at, column in table.set_aside.items()},
        upper_limits=UpperLimits(
            np.searchsorted(rows, lines), np.asarray(columns, int), np.asarray(limits, float)
        ),
        notes=[],
        blank_rows=[],
        own_types=OwnTypes(),
        original=None,
    )
