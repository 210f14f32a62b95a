"""What a record says of times at which there is no data: those to come, and outages."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ngsi.errors import InputError, whole_number
from ngsi.limits import LARGE_CELLS, check_forecast_size
from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import DENSE
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.columns.survey import zero_floors
from ngsi.matrix.prepare.steps import EMPTY_ROWS_STAY
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.series.forecast import History, forecast
from ngsi.matrix.series.magnitudes import magnitudes
from ngsi.matrix.series.outages import across_outages
from ngsi.matrix.series.periods import Periods, find_periods
from ngsi.matrix.series.positions import units_at
from ngsi.record import tables
from ngsi.record.observed import observed_values
from ngsi.record.record import Record
from ngsi.record.timeline import Timeline

NO_ORDER = (
    "{} has no order in its rows, so every step's forecast is the same: each column's mean and standard "
    "deviation."
)
FEWEST_RECENT_ROWS = 20


@dataclass(frozen=True)
class Forecast:
    """Lines are steps within units, and columns are those of ``Record.modelled``."""

    mean: Array
    std: Array
    units: Array
    ticks: Array
    remark: str
    """Empty unless it is only each column's distribution."""


def check_reach(line: Timeline, steps: int, width: int) -> None:
    """Refuse a forecast that is too large, or whose times could not be written."""
    check_forecast_size(steps, len(line.units[1]), width)
    if steps > (room := steps_left(line)):
        raise InputError(
            f"A forecast of {steps:,} steps goes past the last time that {line.time or 'the index'} can "
            f"hold. Ask for at most {int(room):,}."
        )


def steps_left(line: Timeline) -> float:
    return float(line.clock.last_tick - np.nanmax(line.clock.ticks))


def forecast_of(record: Record, steps: int) -> Forecast:
    steps, line, width = whole_number("steps", steps), record.timeline, record.modelled.shape[1]
    check_reach(line, steps, width)
    placed = np.flatnonzero(~np.isnan(line.clock.ticks) & (line.units[0] >= 0))
    placed = placed[np.argsort(line.positions[placed])]
    positions = line.positions[placed]
    ends = positions[np.diff(units_at(positions), append=-1) != 0]
    shape, remark = (steps, len(ends), width), ""
    if has_order(record):
        memberships, transitions = (
            record.summary.rows.memberships,
            record.summary.transitions("row"),
        )
        if memberships is not None:
            memberships = tables.labelled(memberships, record.prepared.row_index, record.table.row_labels, "")
            memberships = memberships.to_numpy()[placed]
        history = History(
            observed_values(record)[placed],
            positions,
            ends,
            _periods(record),
            line.clock.cycles,
            record.sizes.get("rank", 0),
            memberships,
            transitions,
            record.summary.dense_signal is not None,
        )
        with one_thread():
            mean, std = forecast(history, steps)
    else:
        mean, std = (np.broadcast_to(moment, shape) for moment in _distribution(record))
        remark = NO_ORDER.format(record.structure)
    mean, std = (np.array(part.swapaxes(0, 1).reshape(-1, width)) for part in (mean, std))
    # Positions set the rows of one date a little apart, which the dates to come must not inherit.
    last = pd.Series(line.clock.ticks).groupby(line.units[0]).max().loc[units_at(ends)].to_numpy()
    ticks = (last[:, None] + np.arange(1, steps + 1)).ravel()
    return Forecast(*_made_to_fit(record, mean, std), units_at(ends).repeat(steps), ticks, remark)


def has_order(record: Record) -> bool:
    """Factors may account for a short trend so well that no chain is picked. Its dates still count."""
    options, values = record.options, record.prepared.values
    if "row" in ordered_axes(record.structure) or len(record.prepared.periods.lengths):
        return True
    if not (record.timeline.is_given and options.uses_time and options.structure is None):
        return False
    if not isinstance(values, DENSE):
        return False
    values = values[-max(LARGE_CELLS // values.shape[1], FEWEST_RECENT_ROWS) :]
    # Fisher's z of von Neumann's ratio, in which even a dozen rows can show a trend.
    steps = pd.DataFrame(np.diff(values, axis=0))
    alike = 1 - (steps**2).mean() / (2 * pd.DataFrame(values).var() + 1e-300)
    scores = np.arctanh(alike.clip(0, 0.999)) * np.sqrt((steps.count() - 2).clip(0))
    return bool(scores.max() > -ndtri(policy.FALSE_ORDER / values.shape[1]))


def _periods(record: Record) -> Periods:
    """They are in steps, so those of a saved result hold only while its dates are counted as they were."""
    prepared, line = record.prepared, record.timeline
    positions = line.positions[prepared.rows]
    if not len(prepared.periods.lengths) or (positions == prepared.positions).all():
        return prepared.periods
    order = np.argsort(positions)
    values = observed_values(record)[prepared.rows[order]][:, prepared.columns]
    return find_periods(values / magnitudes(values), positions[order], line.clock.cycles)


def _distribution(record: Record) -> tuple[Array, Array]:
    values = record.modelled.values
    if not isinstance(values, np.ndarray) and values.shape[0] * values.shape[1] > 10**8:
        mean = np.asarray(values.mean(axis=0)).ravel()
        return mean, np.sqrt(np.maximum(np.asarray(values.power(2).mean(axis=0)).ravel() - mean**2, 0))
    values = observed_values(record)
    sizes = magnitudes(values)
    frame = pd.DataFrame(np.divide(values, sizes, out=values), copy=False)
    return frame.mean().to_numpy() * sizes, (frame.std() * np.sqrt(1 + 1 / frame.count())).to_numpy() * sizes


def _made_to_fit(record: Record, mean: Array, std: Array) -> tuple[Array, Array]:
    """Keep to each column's range, and to the sums and formulas that tie the columns together."""
    prepared, values = record.prepared, record.modelled.values
    mean[:, prepared.columns] = mean[:, prepared.columns].clip(*prepared.types.limits.T)
    if isinstance(values, np.ndarray):
        values = prepared.known(values) if len(prepared.sentinels) else values
        np.maximum(mean, zero_floors(np.fmin.reduce(values), (~np.isnan(values)).sum(axis=0)), out=mean)
    unused = np.setdiff1d(
        np.flatnonzero(prepared.column_index < 0),
        [*prepared.derived.columns, *(at for choice in prepared.choices for at in choice.columns)],
    )
    mean[:, unused], std[:, unused] = prepared.constants[unused], 0 * prepared.constants[unused]
    for choice in prepared.choices:
        total = mean[:, choice.columns].sum(axis=1, keepdims=True)
        mean[:, choice.columns] /= np.maximum(total, 1e-12 if choice.complete else 1)
    two_valued = prepared.types.where(lambda kind: kind.most_levels == 2)
    binary = prepared.columns[two_valued]
    ends = np.tile([0.0, 1.0], (mean.shape[1], 1))
    ends[binary] = prepared.types.limits[two_valued]
    two = [*binary, *(at for choice in prepared.choices for at in choice.columns)]
    above, below = mean[:, two] - ends[two, 0], ends[two, 1] - mean[:, two]
    std[:, two] = np.sqrt(above.clip(0)) * np.sqrt(below.clip(0))
    prepared.derived.restore(mean)
    if prepared.total is not None:
        mean *= prepared.total / np.nansum(mean, axis=1, keepdims=True)
    return mean, std


def _index(record: Record, found: Forecast) -> pd.Index:
    line = record.timeline
    times = line.clock.labels(found.ticks).rename(line.time.name if line.time else None)
    return times if line.unit is None else pd.MultiIndex.from_arrays([line.units[1][found.units], times])


def as_frames(record: Record, found: Forecast) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The modelled columns in the input's order. A word column gets its likeliest word."""
    table = record.table
    parts = [
        dict(zip(table.data_positions.tolist(), numbers.T, strict=False))
        for numbers in (found.mean, found.std)
    ]
    for coded, span in record.coding.spans(table):
        parts[0][coded.position] = coded.likeliest(table, found.mean[:, span]).array
        parts[1][coded.position] = found.std[:, span].max(axis=1)
    order, index = sorted(parts[0]), _index(record, found)
    mean, std = (
        pd.DataFrame(part, index)[order].set_axis(table.all_columns[order], axis=1) for part in parts
    )
    return mean, std


def like_input(record: Record, frame: pd.DataFrame) -> Any:
    """A kind of frame that has no index gets the dates as a column. An array keeps its width."""
    table, line = record.table, record.timeline
    if table.is_frame:
        dated = table.frame_kind is not None and line.is_given
        return table.in_input_library(frame.reset_index(allow_duplicates=True) if dated else frame)
    whole = frame.reindex(columns=table.all_columns)
    for key, level in ((line.unit, 0), (line.time, -1)):
        if key is not None and key.positions:
            whole.iloc[:, key.positions[0]] = frame.index.get_level_values(level).to_numpy(float)
    return whole.to_numpy(float)


def outage_rows(record: Record) -> Array:
    """The wholly empty input rows that have neighbours in time to be filled from."""
    prepared = record.prepared
    empty = np.flatnonzero(prepared.row_index < 0)
    if not len(empty) or prepared.positions is None or not has_order(record):
        return empty[:0]
    units = units_at(record.timeline.positions)
    return empty[np.isin(units[empty], units[prepared.rows])]


def outage_fills(record: Record, rows: Array) -> tuple[Array, Array]:
    """Their means and standard deviations, in the input's units."""
    prepared, positions = record.prepared, record.timeline.positions
    known = prepared.rows[np.argsort(positions[prepared.rows])]
    fitted = tables.signal(prepared, record.summary)[known]
    usable = ~np.isnan(fitted).any(axis=0)
    mean, std = np.full((2, len(rows), fitted.shape[1]), np.nan)
    mean[:, usable], std[:, usable] = across_outages(
        observed_values(record)[known][:, usable],
        fitted[:, usable],
        positions[known],
        positions[rows],
        _periods(record).frequencies,
    )
    return _made_to_fit(record, mean, std)


def note_outages(record: Record) -> None:
    """The preparation said that empty rows stay empty, before it was known that the rows have an order."""
    if filled := len(outage_rows(record)):
        which = "them" if filled == np.sum(record.prepared.row_index < 0) else f"{filled:,} of them"
        instead = f"As the rows are a series, impute fills {which} from their neighbours in time."
        record.notes[:] = [note.replace(EMPTY_ROWS_STAY, instead) for note in record.notes]
