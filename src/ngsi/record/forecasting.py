"""What a record says of times at which there is no data: those to come, and outages."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ngsi.limits import LARGE_CELLS, is_large
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import DENSE
from ngsi.matrix.algebra.positions import units_at
from ngsi.matrix.judge.series import shows_order
from ngsi.matrix.prepare.steps import EMPTY_ROWS_STAY
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.matrix.series.forecast import History, OneStep, Outlook, fit_outlook
from ngsi.matrix.series.magnitudes import magnitudes
from ngsi.matrix.series.outages import Occasions, across_outages
from ngsi.matrix.series.periods import Periods, find_periods
from ngsi.matrix.series.predictive import PredictiveMargins
from ngsi.matrix.series.scales import Scale
from ngsi.model.coding import column_of
from ngsi.model.forecast import Forecast, made_to_fit
from ngsi.model.forecasting import Dynamics, check_reach
from ngsi.model.future import Question
from ngsi.record import tables
from ngsi.record.memory import remembered
from ngsi.record.observed import observed_values
from ngsi.record.record import Record

NO_ORDER = (
    "{} has no order in its rows, so every step's forecast is the same: each column's mean and standard "
    "deviation."
)
FEWEST_RECENT_ROWS, LAGS = 20, 3
MOST_SURVEYED_CELLS, RUNS = 2_000_000, 200
MOST_CHECKED_SERIES, MOST_CHECKED_COLUMNS = 80, 20


def forecast_of(record: Record, question: Question) -> Forecast:
    check_reach(record.timeline, question.steps, record.modelled.shape[1])
    return _dynamics(record).forecast(record.schema, record.timeline, question)


def model_dynamics(record: Record) -> Dynamics:
    """Without the states of a panel's units."""
    return _dynamics(record) if record.timeline.unit is None else _unfitted(record)


@remembered
def _dynamics(record: Record) -> Dynamics:
    found = _unfitted(record)
    if found.margins is not None and not (found.is_series and record.coding.covariates):
        return found
    return found.fitted(_history(record), _outlook(record)[0])


@remembered
def _outlook(record: Record) -> tuple[Outlook, OneStep]:
    return fit_outlook(_history(record))


def _history(record: Record) -> History:
    memberships = record.summary.rows.memberships
    if memberships is not None:
        memberships = tables.labelled(memberships, record.prepared.row_index, record.table.row_labels, "")
    chances = None if memberships is None else np.asarray(memberships)
    return _unfitted(record).history(observed_values(record), _design(record), record.timeline, chances)


def _design(record: Record) -> Array:
    design = record.coding.design(partial(column_of, record.table))
    return np.zeros((record.table.shape[0], 0)) if design is None else design


@remembered
def _unfitted(record: Record) -> Dynamics:
    summary, count = record.summary, len(record.prepared.rows)
    if not has_order(record):
        margins, remark = _margins(record), NO_ORDER.format(record.structure)
        return Dynamics(Periods.none(), count, margins=margins, remark=remark, is_series=_is_timed(record))
    rank, of_steps = record.sizes.get("rank", 0), summary.dense_signal is not None
    return Dynamics(_periods(record), count, rank, summary.transitions("row"), of_steps)


@remembered
def one_step(record: Record) -> tuple[Array, OneStep] | None:
    """Some prepared columns, and how their last steps were forecast. None if the rows are no series.

    Of many series a few are taken, so that each can be forecast from every step.
    """
    prepared, line = record.prepared, record.timeline
    if not has_order(record) or is_large(record.modelled.shape):
        return None
    if len(line.ends) * record.modelled.shape[1] <= MOST_CHECKED_SERIES:
        found = _outlook(record)[1]
        return np.arange(len(prepared.columns)), OneStep(*(own[..., prepared.columns] for own in found))
    history, columns = _history(record), evenly(len(prepared.columns), MOST_CHECKED_COLUMNS)
    units = units_at(history.positions)
    longest = np.argsort(-np.bincount(units), kind="stable")[: MOST_CHECKED_SERIES // len(columns)]
    rows = np.isin(units, longest)
    some = replace(
        history,
        values=history.values[np.ix_(rows, prepared.columns[columns])],
        positions=history.positions[rows],
        ends=history.ends[np.isin(units_at(history.ends), longest)],
        design=history.design[rows],
        memberships=None if history.memberships is None else history.memberships[rows],
    )
    return columns, fit_outlook(some)[1]


def _is_timed(record: Record) -> bool:
    """Whether the rows are meant as a series, whatever they show."""
    is_meant = record.timeline.is_given or len(record.prepared.columns) == 1
    return is_meant and record.options.uses_time and isinstance(record.prepared.values, DENSE)


@remembered
def has_order(record: Record) -> bool:
    """Factors may account for a short trend so well that no chain is picked. Its dates still count."""
    options, values = record.options, record.prepared.values
    if "row" in ordered_axes(record.structure) or len(record.prepared.periods.lengths):
        return True
    if options.structure is not None or not _is_timed(record):
        return False
    values = values[-max(LARGE_CELLS // values.shape[1], FEWEST_RECENT_ROWS) :]
    # Fisher's z of von Neumann's ratio, in which even a dozen rows can show a trend. Of ranks, for skew.
    ranks, scores = pd.DataFrame(np.asarray(values)).rank(), []
    cells, variances = ranks.to_numpy(), np.nan_to_num(ranks.var().to_numpy())
    for lag in range(1, LAGS + 1):
        squares = (cells[lag:] - cells[:-lag]) ** 2
        counts = (~np.isnan(squares)).sum(axis=0)
        alike = 1 - (np.nansum(squares, axis=0) + 1e-9) / (2 * variances * counts + 1e-9)
        scores.append(np.arctanh(alike.clip(-0.999, 0.999)) * np.sqrt((counts - 2).clip(0)))
    # A slow level in much noise shows faintly at each lag, and clearly in their sum.
    return shows_order(np.fmax(scores[0], sum(scores) / LAGS**0.5).max(), 2 * values.shape[1])


def _periods(record: Record) -> Periods:
    """They are in steps, so those of a saved result hold only while its dates are counted as they were."""
    prepared, line = record.prepared, record.timeline
    positions = line.positions[prepared.rows]
    if not len(prepared.periods.lengths) or (positions == prepared.positions).all():
        return prepared.periods
    order = np.argsort(positions)
    values = observed_values(record)[prepared.rows[order]][:, prepared.columns]
    return find_periods(values / magnitudes(values), positions[order], line.clock.cycles)


def _margins(record: Record) -> PredictiveMargins:
    """In a large table, those of evenly spaced runs of rows."""
    count, width = record.modelled.shape
    runs = [slice(None)]
    if count * width > MOST_SURVEYED_CELLS and count > RUNS:
        height = max(MOST_SURVEYED_CELLS // (width * RUNS), 1)
        runs = [slice(start, start + height) for start in np.arange(RUNS) * count // RUNS]
    return PredictiveMargins.of(np.concatenate([observed_values(record, rows) for rows in runs]))


def outage_rows(record: Record) -> Array:
    """The wholly empty input rows that have neighbours in time to be filled from. In a lone column, all."""
    prepared = record.prepared
    empty = np.flatnonzero(prepared.row_index < 0)
    if not len(empty) or prepared.positions is None or not (len(prepared.columns) == 1 or has_order(record)):
        return empty[:0]
    units = units_at(record.timeline.positions)
    return empty[np.isin(units[empty], units[prepared.rows])]


def outage_fills(record: Record, rows: Array) -> tuple[Array, Array]:
    """Their means and standard deviations, in the input's units."""
    prepared, positions = record.prepared, record.timeline.positions
    known = prepared.rows[np.argsort(positions[prepared.rows])]
    fitted = tables.signal(prepared, record.summary)[known]
    usable = np.asarray(~np.isnan(fitted).any(axis=0))
    mean, std = np.full((2, len(rows), fitted.shape[1]), np.nan)
    values, powers, design = observed_values(record)[known], np.ones(len(usable)), _design(record)
    powers[prepared.columns] = prepared.types.power
    scale = Scale.of(values, np.where(np.fmin.reduce(values) > 0, powers, 1)).of_columns(usable)
    found = across_outages(
        scale.forward(values[:, usable]),
        scale.forward(fitted[:, usable]),
        Occasions(positions[known], design[known]),
        Occasions(positions[rows], design[rows]),
        _periods(record),
    )
    mean[:, usable], std[:, usable] = scale.back(found[0]), scale.spreads(*found)
    return made_to_fit(record.schema, mean, std, len(known))


def note_outages(record: Record) -> None:
    """The preparation said that empty rows stay empty, before it was known that the rows have an order."""
    if filled := len(outage_rows(record)):
        which = "them" if filled == np.sum(record.prepared.row_index < 0) else f"{filled:,} of them"
        instead = f"As the rows are a series, impute fills {which} from their neighbours in time."
        record.notes[:] = [note.replace(EMPTY_ROWS_STAY, instead) for note in record.notes]
