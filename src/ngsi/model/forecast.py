"""A forecast as it is given: within what each column can hold, and in the input's form."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ngsi.io.table import Table
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series.predictive import Predictive
from ngsi.model.future import Question
from ngsi.model.levels import Levels
from ngsi.model.schema import Schema
from ngsi.model.timeline import Timeline


@dataclass(frozen=True)
class Forecast:
    """In its arrays, lines are steps within units, and columns are the modelled numbers."""

    schema: Schema
    line: Timeline
    predictive: Predictive
    units: Array
    ticks: Array
    n_rows: int
    """How many the forecasters have seen."""
    remarks: list[str]
    unknown: Array | bool = False
    """The columns of which the history says nothing."""

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The expected values and their standard deviations."""
        encoding, of_counts = self.schema.encoding, np.zeros(len(self.schema.floors), bool)
        of_counts[encoding.columns] = encoding.types.is_discrete
        mean, std = map(_by_unit, (self.predictive.expected(of_counts), self.predictive.std))
        mean, std = made_to_fit(self.schema, mean, std, self.n_rows)
        return np.where(self.unknown, np.nan, mean), np.where(self.unknown, np.nan, std)

    def bounds(self, level: float) -> tuple[Array, Array]:
        """The ends of an interval. They are values that the column can hold, around the expected one."""
        mean, std = self.moments
        lower, upper = (
            np.where(std > 0, _in_range(self.schema, _by_unit(self.predictive.quantile(share))), mean)
            for share in (0.5 - level / 200, 0.5 + level / 200)
        )
        encoding = self.schema.encoding
        for at in np.flatnonzero(encoding.types.is_discrete).tolist():
            column, levels = encoding.columns[at], Levels.of(self.schema, at)
            for side, ends in ((-1, lower), (1, upper)):
                ends[:, column] = levels.beyond(ends[:, column], mean[:, column], side)
        for coded, span in self.schema.coding.spans(self.schema.blank):
            if coded.has_dummies:
                lower[:, span] = upper[:, span] = mean[:, span]
        return np.minimum(lower, mean), np.maximum(upper, mean)

    def frame(self, numbers: Array, spreads: bool = False) -> pd.DataFrame:
        """The modelled columns. One of words gets its likeliest, unless these are ``spreads``."""
        positions = list(self.schema.spans)
        found = pd.DataFrame(self.schema.columns(numbers, positions, spreads))
        found = found.set_axis(self.line.labels(self.units, self.ticks))
        return found.set_axis(self.schema.blank.all_columns[positions], axis=1)

    def answer(self, table: Table, question: Question) -> Any:
        """A kind of frame that has no index gets the dates as a column. An array keeps its width."""
        for remark in filter(None, (*self.remarks, self.line.doubt)):
            warnings.warn(remark, UserWarning, stacklevel=3)
        frames = [self.frame(self.moments[0])]
        if question.return_std:
            frames.append(self.frame(self.moments[1], spreads=True))
        elif question.level is not None:
            frames += map(self.frame, self.bounds(question.level))
        found = tuple(self._in_kind(table, frame) for frame in frames)
        return found if len(found) > 1 else found[0]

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


def made_to_fit(schema: Schema, mean: Array, std: Array, n_rows: int) -> tuple[Array, Array]:
    """Keep to each column's range, and to the sums and formulas that tie the columns together."""
    encoding, mean = schema.encoding, _in_range(schema, mean)
    unused = np.setdiff1d(
        np.flatnonzero(encoding.column_index < 0),
        [*encoding.derived.columns, *(at for choice in encoding.choices for at in choice.columns)],
    )
    mean[:, unused], std[:, unused] = encoding.constants[unused], 0 * encoding.constants[unused]
    two_valued = encoding.types.where(lambda kind: kind.most_levels == 2)
    binary = encoding.columns[two_valued]
    ends = np.tile([0.0, 1.0], (mean.shape[1], 1))
    ends[binary] = encoding.types.limits[two_valued]
    two = [*binary, *(at for choice in encoding.choices for at in choice.columns)]
    # No run of rows makes either value certain.
    margin = np.ptp(ends[two], axis=1) / (2 * n_rows + 2)
    mean[:, two] = mean[:, two].clip(ends[two, 0] + margin, ends[two, 1] - margin)
    for choice in encoding.choices:
        total = mean[:, choice.columns].sum(axis=1, keepdims=True)
        mean[:, choice.columns] /= np.maximum(total, 1e-12 if choice.complete else 1)
    above, below = mean[:, two] - ends[two, 0], ends[two, 1] - mean[:, two]
    std[:, two] = np.sqrt(above.clip(0)) * np.sqrt(below.clip(0))
    encoding.derived.restore(mean)
    if encoding.total is not None:
        mean *= encoding.total / np.nansum(mean, axis=1, keepdims=True)
    return mean, std


def _in_range(schema: Schema, values: Array) -> Array:
    """In place."""
    encoding = schema.encoding
    values[:, encoding.columns] = values[:, encoding.columns].clip(*encoding.types.limits.T)
    # A trend may leave the range that was seen, but what was never negative stays so.
    np.maximum(values, np.where(schema.floors >= 0, 0, -np.inf), out=values)
    return values


def _by_unit(values: Array) -> Array:
    return np.array(values.swapaxes(0, 1).reshape(-1, values.shape[2]))
