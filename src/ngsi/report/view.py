"""A result as the figures need it: two named axes, and small dense blocks of data beside the fit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.positions import units_at
from ngsi.matrix.grammar.structure import Product
from ngsi.matrix.outcome import Side
from ngsi.matrix.rules.base import GroupRule
from ngsi.matrix.rules.registry import group_rule, has_factors, ordered_axes
from ngsi.record.record import Record
from ngsi.record.sample import Block, block_of, has_one_unit, sample_of
from ngsi.report.text import printable

MOST_UNITS = 8
"""Of a panel, in one figure."""
MOST_NAMED_ROWS = 100_000


class Picture(NamedTuple):
    image: Markup
    caption: str


@dataclass
class Axis:
    """The rows or the columns. A "line" is one of them, numbered as in the prepared matrix."""

    noun: str
    side: Side
    labels: pd.Index
    """One for each line of the input."""
    origin: Array
    """The input line behind each line."""
    index: Array
    """The line that stands for each input line, or -1."""
    ordered: bool
    """Whether the structure has a chain along this axis."""

    def __len__(self) -> int:
        return len(self.origin)

    @property
    def has_names(self) -> bool:
        return not (isinstance(self.labels, pd.RangeIndex) and self.labels.name is None)

    def names(self, lines: Array, width: int = 60) -> list[str]:
        return self.input_names(self.origin[lines], width)

    def input_names(self, places: Array, width: int = 60) -> list[str]:
        return [printable(spelled(label), width) for label in self.labels[places]]


class View:
    def __init__(self, record: Record) -> None:
        table, prepared, summary = record.modelled, record.prepared, record.summary
        chains = ordered_axes(summary.structure)
        self.record, self.summary = record, summary
        self.prepared = prepared
        self.has_one_unit = has_one_unit(record)
        """Whether all cells and their signal share a unit. If not, each column is standardised."""
        self.rows = Axis(
            "row", summary.rows, row_names(record), prepared.rows, prepared.row_index, "row" in chains
        )
        self.columns = Axis(
            "column",
            summary.columns,
            table.column_labels,
            prepared.columns,
            prepared.column_index,
            "column" in chains,
        )
        self.sample = sample_of(record)
        """The whole matrix if it is small. The report's statistics come from it."""

    @property
    def units(self) -> Array | None:
        """In a panel, the unit of each row."""
        positions = self.prepared.positions
        return None if positions is None or self.record.timeline.unit is None else units_at(positions)

    @property
    def is_sampled(self) -> bool:
        return len(self.sample.rows) < len(self.rows) or len(self.sample.columns) < len(self.columns)

    @property
    def has_signal(self) -> bool:
        return isinstance(self.summary.structure, Product)

    @property
    def groups(self) -> GroupRule | None:
        """The rule of the letter in a product such as ``MG+G``, whose "factors" are centres or effects."""
        return next(filter(None, map(group_rule, self.summary.structure.children)), None)

    @property
    def shows_factors(self) -> bool:
        return has_factors(self.summary.structure) and not (self.groups and self.groups.part)

    def other(self, axis: Axis) -> Axis:
        return self.columns if axis is self.rows else self.rows

    def block(self, rows: Array, columns: Array) -> Block:
        return block_of(self.record, rows, columns)

    def profiles(self, axis: Axis, weights: Array) -> Array:
        """Weighted sums of the signal over the lines of an axis: (lines, k) gives (other lines, k)."""
        dense = self.summary.dense_signal
        if not self.has_one_unit and not self.is_sampled:
            dense = self.sample.signal - self.sample.baseline
        if dense is None:
            sums = self.other(axis).side.codes @ (axis.side.codes.T @ weights)
        else:
            sums = (dense.T if axis is self.rows else dense) @ weights
        # As in the heat maps, a column's mean is no part of its signal.
        return np.asarray(sums if axis is self.rows else sums - sums.mean(axis=0))


def row_names(record: Record) -> pd.Index:
    """Where the labels only count the rows, or repeat, their unit and time say more, or a column of names."""
    table, labels, line = record.table, record.table.row_labels, record.timeline
    only_count = labels.dtype.kind in "iu" and bool((np.diff(labels) == 1).all())
    if line.time is not None and (only_count or not labels.is_unique):
        keys = [*(line.unit.sources if line.unit else ()), *line.time.sources]
        return pd.MultiIndex.from_arrays([key.cells if key.written is None else key.written for key in keys])
    if labels.dtype.kind not in "iu" or len(labels) > MOST_NAMED_ROWS:
        return labels
    for position in sorted(table.set_aside.keys() - table.dropped_positions):
        cells = table.set_aside[position]
        if pd.api.types.is_string_dtype(cells) and cells.is_unique and not cells.hasnans:
            return pd.MultiIndex.from_arrays([labels, cells])
    return labels


def leading_directions(values: Array, count: int) -> Array:
    """Each row's scores on the first principal directions, padded with zeros."""
    left, strengths, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    scores = (left * strengths)[:, :count]
    return np.pad(scores, ((0, 0), (0, count - scores.shape[1])))


def spelled(label: object) -> str:
    if isinstance(label, tuple):
        return " / ".join(map(spelled, label))
    return str(label.date() if isinstance(label, pd.Timestamp) and label == label.normalize() else label)
