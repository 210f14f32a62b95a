"""What a forecast is asked for, and the covariates that are known ahead."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ngsi.errors import InputError, whole_number
from ngsi.io.wording import counted, listed, quoted
from ngsi.matrix.algebra.arrays import Array
from ngsi.model.schema import NewRows, Schema
from ngsi.model.timeline import Timeline
from ngsi.options import number


@dataclass(frozen=True)
class Question:
    steps: int
    return_std: bool = False
    level: float | None = None
    future: Any = None
    allows_gaps: bool = False
    """Whether a covariate that ``future`` lacks counts as its average, as in a fit."""

    def __post_init__(self) -> None:
        whole_number("steps", self.steps)
        if self.level is None:
            return
        if not 1 <= number("level", self.level) < 100:
            raise InputError(f"level is a percentage from 1 to under 100, such as 90, not {self.level!r}.")
        if self.return_std:
            raise InputError("Ask for either level= or return_std=True, not both.")


def covariate_names(schema: Schema, terms: Array) -> pd.Index:
    """Of those that are behind some of the design's columns."""
    positions = [coded.position for coded in schema.coding.covariates for _ in range(coded.width)]
    return schema.blank.all_columns[np.unique(np.array(positions, int)[terms])]


def read_future(schema: Schema, future: Any) -> NewRows:
    """Bare numbers are the covariates in their order."""
    names = schema.blank.all_columns[[coded.position for coded in schema.coding.covariates]]
    if not len(names):
        raise InputError(
            "future holds covariates, but none were fitted. Name them with covariates= (--covariates)."
        )
    if isinstance(future, pd.Series):
        future = future.to_frame(names[0] if future.name is None and len(names) == 1 else future.name)
    elif isinstance(future, np.ndarray | list | tuple):
        future = pd.DataFrame(future)
        if future.columns.equals(pd.RangeIndex(len(names))):
            future = future.set_axis(names, axis=1)
    return schema.read(future, expected=[])


def planned(
    question: Question, schema: Schema, line: Timeline, units: Array, ticks: Array, needed: Array
) -> Array:
    """The design of the rows to come, whose units and ticks these are.

    Rows of ``future`` are matched by their time, or else in their order. Without units they hold for all.
    """
    read, timing = read_future(schema, question.future), schema.timing
    wanted, given = np.zeros((2, len(units))), np.zeros((2, read.table.shape[0]))
    if timing.unit and (unit := timing.keys.unit_in(read.table)) is not None:
        codes, names = Timeline(timing.clock, None, unit).units
        wanted[0], given[0] = (
            units,
            np.append(_spelled(line.units[1]).get_indexer(_spelled(names)), -1)[codes],
        )
    if (time := timing.keys.time_in(read.table)) is not None:
        wanted[1], given[1] = (
            timing.clock.ticks_of(own) for own in (pd.Series(line.clock.labels(ticks)), time.cells)
        )
    else:
        wanted[1], given[1] = (
            np.arange(len(units)) % question.steps,
            pd.Series(given[0]).groupby(given[0]).cumcount(),
        )
    design = pd.DataFrame(read.covariates, pd.MultiIndex.from_arrays(list(given.round(3))))
    places = pd.MultiIndex.from_arrays(list(wanted.round(3)))
    design = design[design.index.isin(places)]
    if design.index.has_duplicates and not question.allows_gaps:
        label = _first(line.labels(units, ticks), places.isin(design.index[design.index.duplicated()]))
        whose = f" Give each row's unit, in {listed(timing.unit)}." if timing.unit and unit is None else ""
        raise InputError(f"future has several rows for {label}.{whose}")
    found = design[~design.index.duplicated()].reindex(places).to_numpy()
    if (gaps := np.isnan(found) & needed).any() and not question.allows_gaps:
        rows, names = gaps.any(axis=1), covariate_names(schema, gaps.any(axis=0))
        unseen = [value for coded in schema.coding.covariates for value in read.unseen(coded)]
        why = f" The fit has not seen {listed(unseen)}." if unseen else ""
        raise InputError(
            f"future lacks {listed(names)} for {rows.sum():,} of the {counted(len(rows), 'row')} to come, "
            f"first for {_first(line.labels(units, ticks), rows)}.{why}"
        )
    return np.asarray(np.nan_to_num(found))


def _first(labels: pd.Index, chosen: Array) -> str:
    """As a file would have it: without a time of day, if no row has one."""
    return ", ".join(map(quoted, labels.to_frame(index=False).astype(str).iloc[chosen.argmax()]))


def _spelled(names: pd.Index) -> pd.Index:
    """A file may give as text what was fitted as a number."""
    parts = (name if isinstance(name, tuple) else (name,) for name in names)
    return pd.Index(
        [repr([str(int(x) if isinstance(x, float) and x % 1 == 0 else x) for x in own]) for own in parts]
    )
