"""The rows to come: from where a fit ended, or from newer rows."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ngsi.errors import InputError
from ngsi.io.wording import listed, quoted
from ngsi.limits import check_forecast_size
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.positions import units_at
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.series.forecast import History, Outlook, fit_outlook
from ngsi.matrix.series.periods import Periods
from ngsi.matrix.series.predictive import PredictiveMargins
from ngsi.model.forecast import Forecast
from ngsi.model.future import Question, covariate_names, planned, read_future
from ngsi.model.schema import NewRows, Schema
from ngsi.model.timeline import Timeline
from ngsi.saved import Saved

FEWEST_ROWS, FEWEST_CYCLES = 48, 3
"""A shorter history is too little to choose smoothers and seasons by."""
FEWEST_FOR_ERRORS = 4
UNPLANNED = (
    "This forecast needs the values to come of {}: give them as future= (--future). Without them it goes by "
    "the series' own past alone."
)


@dataclass(frozen=True)
class Dynamics(Saved, saved_as="dynamics"):
    """What a fit found of how its rows go on."""

    periods: Periods
    n_rows: int
    rank: int = 0
    transitions: Array | None = None
    regimes_of_steps: bool = False
    margins: PredictiveMargins | None = None
    """Where the rows have no order."""
    remark: str = ""
    is_series: bool = True
    """Whether the rows have an order or dates, without which nothing lies ahead of them."""
    outlook: Outlook | None = None
    """Where the fit ended. A model keeps none for a panel, as it would tell of each unit."""
    informed: Outlook | None = None
    """The same, for when the covariates to come are known."""

    def history(self, values: Array, design: Array, line: Timeline, memberships: Array | None) -> History:
        return History(
            values[line.placed],
            line.positions[line.placed],
            line.ends,
            design[line.placed],
            self.periods,
            line.clock.cycles,
            self.rank,
            None if memberships is None else memberships[line.placed],
            self.transitions,
            self.regimes_of_steps,
        )

    def fitted(self, history: History, outlook: Outlook | None = None) -> Dynamics:
        """With the forecasters chosen on these rows, and at their end. ``outlook`` is theirs, if at hand."""
        with one_thread(), np.errstate(all="ignore"):
            outlook = outlook or fit_outlook(history)[0]
            if not history.design.shape[1]:
                return replace(self, outlook=outlook)
            if self.margins is not None or not outlook.effects.any():
                return replace(self, outlook=outlook, informed=outlook)
            blind = fit_outlook(replace(history, design=history.design[:, :0]))[0]
        return replace(self, outlook=blind, informed=outlook)

    def forecast(self, schema: Schema, line: Timeline, question: Question) -> Forecast:
        """``line`` is that of the rows at whose end the outlook stands."""
        steps, units = int(question.steps), units_at(line.ends)
        check_reach(line, steps, len(schema.floors))
        # Positions set the rows of one date a little apart, which the dates to come must not inherit.
        last = pd.Series(line.clock.ticks).groupby(line.units[0]).max().loc[units].to_numpy()
        places = units.repeat(steps), (last[:, None] + np.arange(1, steps + 1)).ravel()
        needed = np.zeros(0, bool) if self.informed is None else np.any(self.informed.effects, axis=1)
        outlook, design, remarks = self.outlook, None, []
        if question.future is None:
            remarks = (
                [UNPLANNED.format(listed(covariate_names(schema, needed)))] if needed.any() else [self.remark]
            )
        elif self.informed is None:
            read_future(schema, question.future)
            raise InputError(
                "The rows have no order, so none lie ahead. model.predict answers for given covariates."
            )
        else:
            design = (
                planned(question, schema, line, *places, needed).reshape(len(units), steps, -1).swapaxes(0, 1)
            )
            outlook = self.informed
        if design is None and self.margins is not None:
            found = self.margins.ahead(steps, len(units))
        else:
            assert outlook is not None
            with one_thread():
                found = outlook.ahead(steps, design)
        return Forecast(schema, line, found, *places, self.n_rows, remarks)

    def from_the_end(self, schema: Schema, question: Question) -> Forecast:
        if len(unit := schema.timing.unit):
            raise InputError(
                f"A model keeps nothing of a panel's units. Give their rows, with {quoted(unit[0])}, as in "
                "forecast(steps, history=rows) or --history FILE."
            )
        return self.forecast(schema, schema.timing.end, question)

    def from_history(self, read: NewRows, memberships: Array | None, question: Question) -> Forecast:
        """Rows that follow on, or are too few to stand alone, move the states. Others get their own."""
        schema, values, design = read.schema, read.numbers(), np.nan_to_num(read.covariates)
        line, (rows, columns, limits) = schema.timing.timeline(read.table), read.upper_limits
        check_reach(line, question.steps, values.shape[1])
        if not len(line.placed):
            raise InputError("No row of history has both a time and a unit.")
        for note in line.notes:
            warnings.warn(note, UserWarning, stacklevel=3)
        values[rows, columns] = limits - np.abs(limits) / 2
        if self.margins is not None and (question.future is None or not self.is_series):
            return self.forecast(schema, line, question)
        if self.outlook is not None:
            end, count = schema.timing.clock, len(line.placed)
            is_short = count < max(FEWEST_ROWS, FEWEST_CYCLES * self.periods.lengths.max(initial=0))
            ticks = end.ticks_of(pd.Series(line.clock.labels(line.clock.ticks[line.placed])))
            # Without dates, a few rows that are numbered afresh can only be meant to follow on.
            if line.time is None and is_short and ticks[-1] < end.ticks[0]:
                ticks = end.ticks[0] + np.arange(1, count + 1)
                line = Timeline(replace(end, ticks=ticks))
            if ticks[0] > end.ticks[0] or (is_short and ticks[-1] >= end.ticks[0]):
                return self._after(values[line.placed], ticks, design[line.placed]).forecast(
                    schema, line, question
                )
        if np.bincount(line.units[0][line.placed]).max() < FEWEST_FOR_ERRORS:
            raise InputError(
                f"history needs at least {FEWEST_FOR_ERRORS} rows of a series, unless it follows the fit. "
                "Fewer say nothing of a forecast's errors."
            )
        found = self.fitted(self.history(values, design, line, memberships)).forecast(schema, line, question)
        return replace(
            found, unknown=np.isnan(values[line.placed]).all(axis=0) & (schema.encoding.column_index >= 0)
        )

    def _after(self, values: Array, ticks: Array, design: Array) -> Dynamics:
        with one_thread(), np.errstate(all="ignore"):
            outlook, informed = (
                own and own.after(values, ticks, design[:, : len(own.effects)])
                for own in (self.outlook, self.informed)
            )
        return replace(self, outlook=outlook, informed=informed)


def check_reach(line: Timeline, steps: int, width: int) -> None:
    """Refuse a forecast that is too large, or whose times could not be written."""
    check_forecast_size(steps, len(line.units[1]), width)
    if steps > line.steps_left:
        raise InputError(
            f"A forecast of {steps:,} steps goes past the last time that {line.time or 'the index'} can "
            f"hold. Ask for at most {int(line.steps_left):,}."
        )
