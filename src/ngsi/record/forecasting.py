"""What a record says of times at which there is no data: those to come, and outages."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ngsi.errors import whole_number
from ngsi.limits import LARGE_CELLS
from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.lazy import DENSE
from ngsi.matrix.prepare.steps import EMPTY_ROWS_STAY
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.series.magnitudes import magnitudes
from ngsi.matrix.series.outages import across_outages
from ngsi.matrix.series.periods import Periods, find_periods
from ngsi.matrix.series.positions import units_at
from ngsi.model.forecasting import Dynamics, Forecast, check_reach, made_to_fit
from ngsi.record import tables
from ngsi.record.memory import remembered
from ngsi.record.observed import observed_values
from ngsi.record.record import Record

NO_ORDER = (
    "{} has no order in its rows, so every step's forecast is the same: each column's mean and standard "
    "deviation."
)
FEWEST_RECENT_ROWS = 20
MOST_SURVEYED_CELLS, RUNS = 2_000_000, 200


def forecast_of(record: Record, steps: int) -> Forecast:
    check_reach(record.timeline, whole_number("steps", steps), record.modelled.shape[1])
    return _dynamics(record).forecast(record.schema, record.timeline, steps)


def model_dynamics(record: Record) -> Dynamics:
    """Without the states of a panel's units."""
    return _dynamics(record) if record.timeline.unit is None else _unfitted(record)


@remembered
def _dynamics(record: Record) -> Dynamics:
    found, memberships = _unfitted(record), record.summary.rows.memberships
    if found.moments is not None:
        return found
    if memberships is not None:
        memberships = tables.labelled(memberships, record.prepared.row_index, record.table.row_labels, "")
    chances = None if memberships is None else np.asarray(memberships)
    return found.fitted(observed_values(record), record.timeline, chances)


def _unfitted(record: Record) -> Dynamics:
    if not has_order(record):
        return Dynamics(Periods.none(), moments=_moments(record), remark=NO_ORDER.format(record.structure))
    summary, rank = record.summary, record.sizes.get("rank", 0)
    return Dynamics(_periods(record), rank, summary.transitions("row"), summary.dense_signal is not None)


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


def _moments(record: Record) -> Array:
    """In a large table, those of evenly spaced runs of rows."""
    count, width = record.modelled.shape
    runs = [slice(None)]
    if count * width > MOST_SURVEYED_CELLS and count > RUNS:
        height = max(MOST_SURVEYED_CELLS // (width * RUNS), 1)
        runs = [slice(start, start + height) for start in np.arange(RUNS) * count // RUNS]
    values = np.concatenate([observed_values(record, rows) for rows in runs])
    sizes = magnitudes(values)
    frame = pd.DataFrame(np.divide(values, sizes, out=values), copy=False)
    return np.array([frame.mean(), frame.std() * np.sqrt(1 + 1 / frame.count())]) * sizes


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
    return made_to_fit(record.schema, mean, std)


def note_outages(record: Record) -> None:
    """The preparation said that empty rows stay empty, before it was known that the rows have an order."""
    if filled := len(outage_rows(record)):
        which = "them" if filled == np.sum(record.prepared.row_index < 0) else f"{filled:,} of them"
        instead = f"As the rows are a series, impute fills {which} from their neighbours in time."
        record.notes[:] = [note.replace(EMPTY_ROWS_STAY, instead) for note in record.notes]
