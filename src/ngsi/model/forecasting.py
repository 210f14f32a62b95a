"""The rows to come: from where a fit ended, or from newer rows."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError, whole_number
from ngsi.io.table import Table
from ngsi.io.wording import quoted
from ngsi.limits import check_forecast_size
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.series.forecast import History, Outlook, fit_outlook
from ngsi.matrix.series.periods import Periods
from ngsi.matrix.series.positions import units_at
from ngsi.model.schema import NewRows, Schema
from ngsi.model.timeline import Timeline
from ngsi.saved import Saved

FEWEST_ROWS, FEWEST_CYCLES = 48, 3
"""A shorter history is too little to choose smoothers and seasons by."""
FEWEST_FOR_ERRORS = 4


@dataclass(frozen=True)
class Forecast:
    """Lines are steps within units, and columns are the modelled numbers."""

    schema: Schema
    line: Timeline
    mean: Array
    std: Array
    units: Array
    ticks: Array
    remark: str
    """Empty unless it is only each column's distribution."""

    def frames(self) -> list[pd.DataFrame]:
        """The means and the spreads of the modelled columns. A column of words gets its likeliest."""
        line, positions = self.line, list(self.schema.spans)
        index = line.labels(self.units, self.ticks)
        parts = (
            self.schema.columns(self.mean, positions),
            self.schema.columns(self.std, positions, spreads=True),
        )
        names = self.schema.blank.all_columns[positions]
        return [pd.DataFrame(part).set_axis(index).set_axis(names, axis=1) for part in parts]

    def like(self, table: Table, return_std: bool) -> Any:
        """A kind of frame that has no index gets the dates as a column. An array keeps its width."""
        for remark in filter(None, (self.remark, self.line.doubt)):
            warnings.warn(remark, UserWarning, stacklevel=3)
        mean, std = (self._in_kind(table, frame) for frame in self.frames())
        return (mean, std) if return_std else mean

    def _in_kind(self, table: Table, frame: pd.DataFrame) -> Any:
        if table.is_frame:
            dated = table.frame_kind is not None and self.line.is_given
            return table.in_input_kind(frame.reset_index(allow_duplicates=True) if dated else frame)
        if len(table.all_columns) != len(self.schema.blank.all_columns):
            return frame.to_numpy(float)
        whole = np.full((len(frame), len(table.all_columns)), np.nan)
        whole[:, list(self.schema.spans)] = frame.to_numpy(float)
        for level, key in enumerate(self.line.levels):
            if key is not None and key.positions:
                whole[:, key.positions[0]] = frame.index.get_level_values(level).to_numpy(float)
        return table.in_input_kind(whole)


@dataclass(frozen=True)
class Dynamics(Saved, saved_as="dynamics"):
    """What a fit found of how its rows go on."""

    periods: Periods
    rank: int = 0
    transitions: Array | None = None
    regimes_of_steps: bool = False
    outlook: Outlook | None = None
    """Where the fit ended. A model keeps none for a panel, as it would tell of each unit."""
    moments: Array | None = None
    """Where the rows have no order: each column's mean and standard deviation."""
    remark: str = ""

    def fitted(self, values: Array, line: Timeline, memberships: Array | None) -> Dynamics:
        """With the forecasters chosen on these rows, and at their end."""
        history = History(
            values[line.placed],
            line.positions[line.placed],
            line.ends,
            self.periods,
            line.clock.cycles,
            self.rank,
            None if memberships is None else memberships[line.placed],
            self.transitions,
            self.regimes_of_steps,
        )
        with one_thread(), np.errstate(all="ignore"):
            return replace(self, outlook=fit_outlook(history))

    def forecast(self, schema: Schema, line: Timeline, steps: int) -> Forecast:
        """``line`` is that of the rows at whose end the outlook stands."""
        width, units = len(schema.floors), units_at(line.ends)
        check_reach(line, steps := whole_number("steps", steps), width)
        if self.outlook is not None:
            with one_thread():
                parts = list(self.outlook.ahead(steps))
        else:
            assert self.moments is not None
            parts = [np.broadcast_to(moment, (steps, len(units), width)) for moment in self.moments]
        mean, std = made_to_fit(schema, *(np.array(part.swapaxes(0, 1).reshape(-1, width)) for part in parts))
        # Positions set the rows of one date a little apart, which the dates to come must not inherit.
        last = pd.Series(line.clock.ticks).groupby(line.units[0]).max().loc[units].to_numpy()
        ticks = (last[:, None] + np.arange(1, steps + 1)).ravel()
        return Forecast(schema, line, mean, std, units.repeat(steps), ticks, self.remark)

    def from_the_end(self, schema: Schema, steps: int) -> Forecast:
        if len(unit := schema.timing.unit):
            raise InputError(
                f"A model keeps nothing of a panel's units. Give their rows, with {quoted(unit[0])}, as in "
                "forecast(steps, history=rows)."
            )
        return self.forecast(schema, schema.timing.end, steps)

    def from_history(self, read: NewRows, memberships: Array | None, steps: int) -> Forecast:
        """Rows that follow on, or are too few to stand alone, move the states. Others get their own."""
        schema, values = read.schema, read.numbers()
        line, (rows, columns, limits) = schema.timing.timeline(read.table), read.upper_limits
        check_reach(line, whole_number("steps", steps), values.shape[1])
        if not len(line.placed):
            raise InputError("No row of history has both a time and a unit.")
        for note in line.notes:
            warnings.warn(note, UserWarning, stacklevel=3)
        values[rows, columns] = limits - np.abs(limits) / 2
        if self.moments is not None:
            return self.forecast(schema, line, steps)
        if self.outlook is not None:
            end, count = schema.timing.clock, len(line.placed)
            is_short = count < max(FEWEST_ROWS, FEWEST_CYCLES * self.periods.lengths.max(initial=0))
            ticks = end.ticks_of(pd.Series(line.clock.labels(line.clock.ticks[line.placed])))
            # Without dates, a few rows that are numbered afresh can only be meant to follow on.
            if line.time is None and is_short and ticks[-1] < end.ticks[0]:
                ticks = end.ticks[0] + np.arange(1, count + 1)
                line = Timeline(replace(end, ticks=ticks))
            if ticks[0] > end.ticks[0] or (is_short and ticks[-1] >= end.ticks[0]):
                with one_thread(), np.errstate(all="ignore"):
                    moved = replace(self, outlook=self.outlook.after(values[line.placed], ticks))
                return moved.forecast(schema, line, steps)
        if np.bincount(line.units[0][line.placed]).max() < FEWEST_FOR_ERRORS:
            raise InputError(
                f"history needs at least {FEWEST_FOR_ERRORS} rows of a series, unless it follows the fit. "
                "Fewer say nothing of a forecast's errors."
            )
        found = self.fitted(values, line, memberships).forecast(schema, line, steps)
        empty = np.isnan(values[line.placed]).all(axis=0) & (schema.encoding.column_index >= 0)
        found.mean[:, empty] = found.std[:, empty] = np.nan
        return found


def check_reach(line: Timeline, steps: int, width: int) -> None:
    """Refuse a forecast that is too large, or whose times could not be written."""
    check_forecast_size(steps, len(line.units[1]), width)
    if steps > line.steps_left:
        raise InputError(
            f"A forecast of {steps:,} steps goes past the last time that {line.time or 'the index'} can "
            f"hold. Ask for at most {int(line.steps_left):,}."
        )


def made_to_fit(schema: Schema, mean: Array, std: Array) -> tuple[Array, Array]:
    """Keep to each column's range, and to the sums and formulas that tie the columns together."""
    encoding = schema.encoding
    mean[:, encoding.columns] = mean[:, encoding.columns].clip(*encoding.types.limits.T)
    # A trend may leave the range that was seen, but what was never negative stays so.
    np.maximum(mean, np.where(schema.floors >= 0, 0, -np.inf), out=mean)
    unused = np.setdiff1d(
        np.flatnonzero(encoding.column_index < 0),
        [*encoding.derived.columns, *(at for choice in encoding.choices for at in choice.columns)],
    )
    mean[:, unused], std[:, unused] = encoding.constants[unused], 0 * encoding.constants[unused]
    for choice in encoding.choices:
        total = mean[:, choice.columns].sum(axis=1, keepdims=True)
        mean[:, choice.columns] /= np.maximum(total, 1e-12 if choice.complete else 1)
    two_valued = encoding.types.where(lambda kind: kind.most_levels == 2)
    binary = encoding.columns[two_valued]
    ends = np.tile([0.0, 1.0], (mean.shape[1], 1))
    ends[binary] = encoding.types.limits[two_valued]
    two = [*binary, *(at for choice in encoding.choices for at in choice.columns)]
    above, below = mean[:, two] - ends[two, 0], ends[two, 1] - mean[:, two]
    std[:, two] = np.sqrt(above.clip(0)) * np.sqrt(below.clip(0))
    encoding.derived.restore(mean)
    if encoding.total is not None:
        mean *= encoding.total / np.nansum(mean, axis=1, keepdims=True)
    return mean, std
