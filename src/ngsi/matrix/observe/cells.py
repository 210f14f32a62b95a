"""A part of the data matrix, with the sums that fitting needs."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Matrix, dense
from ngsi.matrix.algebra.lazy import DENSE
from ngsi.matrix.observe.link import Link
from ngsi.matrix.observe.observation import Observation

Derived = TypeVar("Derived")

NOISE_FLOOR = 1e-7
"""The least noise variance in prepared units. It keeps the scores of noise-free data finite."""


def noise_floor(values: Matrix, steps: Array | None) -> Array:
    """The least noise variance of each column. One that is rounded to ``steps`` cannot be less noisy."""
    count, width = values.shape
    floor = np.full(width, NOISE_FLOOR) if steps is None else np.maximum(steps**2 / 12, NOISE_FLOOR)
    if isinstance(values, DENSE):
        return floor
    # A sample may hold only a column's zeros, which must not pass for a column without noise.
    runs = (slice(start, start + 1_000_000) for start in range(0, values.nnz, 1_000_000))
    squares = sum(np.bincount(values.indices[run], values.data[run] ** 2, width) for run in runs)
    return np.maximum(floor, 0.1 * squares / count)


@dataclass(frozen=True)
class Cells:
    """Cells with 0 in each gap. A tile of a sparse matrix stays sparse, and serves only for products."""

    values: Array
    weights: Array | None
    """Each cell's precision against its column's: 0 for a gap. None where all are 1."""
    rows: Array | None
    """The position of each row, in time or else in the whole matrix; None for new, unordered rows."""
    columns: Array
    floor: Array
    """The least noise variance of each column."""
    observation: Observation | None = None
    """None where the cells are Gaussian as they stand."""
    link: Link | None = None
    """For a rule that mixes in the mean, by the columns of the whole matrix. None where it needs none."""

    @classmethod
    def of(cls, values: Matrix, steps: Array | None = None, observation: Observation | None = None) -> Cells:
        """Wrap a matrix with NaN gaps."""
        count, width = values.shape
        floor, weights = noise_floor(values, steps), None
        if isinstance(values, np.ndarray) and np.isnan(values.sum()):
            gaps = np.isnan(values)
            values, weights = np.where(gaps, 0.0, values), (~gaps).astype(float)
        return cls(cast(Array, values), weights, np.arange(count), np.arange(width), floor, observation)

    @classmethod
    def sampled(
        cls,
        values: Matrix,
        steps: Array | None,
        rows: Array,
        columns: Array,
        observation: Observation | None = None,
    ) -> Cells:
        """Some rows and columns of a matrix, as a dense block, without a pass over the rest."""
        own = None if steps is None else steps[columns]
        if isinstance(values, DENSE):
            part = cls.of(values[np.ix_(rows, columns)], own)
        else:
            part = replace(cls.of(dense(values[rows][:, columns])), floor=noise_floor(values, steps)[columns])
        return replace(
            part, rows=rows, columns=columns, observation=observation and observation.take(rows, columns)
        )

    def placed(self, positions: Array | None, link: Link | None = None) -> Cells:
        """With its rows' places in time, from those of the whole matrix, and with that one's link."""
        return replace(self, rows=self.rows if positions is None else positions[self.rows], link=link)

    def once(self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """What follows from these cells alone, and is wanted by the fits of several structures."""
        kept: dict[Hashable, Derived] = vars(self).setdefault("_derived", {})
        return kept[key] if key in kept else kept.setdefault(key, make())

    def __getstate__(self) -> dict[str, Any]:
        """What was derived is quicker made again than sent."""
        return {own.name: getattr(self, own.name) for own in fields(self)}

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.values.shape[0]), int(self.values.shape[1])

    def take(self, rows: Array, columns: Array) -> Cells:
        """A dense block of some rows and columns."""
        index = np.ix_(rows, columns)
        values = self.values[index]
        weights = None if self.weights is None else self.weights[index]
        return Cells(
            dense(values),
            None if weights is None or (weights == 1).all() else weights,
            None if self.rows is None else self.rows[rows],
            self.columns[columns],
            self.floor[columns],
            self.observation and self.observation.take(rows, columns),
            self.link,
        )

    def holding(self, values: Array) -> Cells:
        """Other values in the same places."""
        return replace(self, values=self.masked(values))

    def masked(self, cells: Array) -> Array:
        return cells if self.weights is None else cells * self.weights

    def row_sums(self, per_column: Array) -> Array:
        """For each row, the sum of a quantity over its observed columns."""
        return per_column.sum() if self.weights is None else self.weights @ per_column

    @cached_property
    def weighted(self) -> Array:
        return self.masked(self.values)

    @cached_property
    def counts(self) -> Array:
        return (
            np.full(self.shape[1], float(self.shape[0])) if self.weights is None else self.weights.sum(axis=0)
        )

    @cached_property
    def means(self) -> Array:
        return np.asarray(self.weighted.sum(axis=0)).ravel() / np.maximum(self.counts, 1)

    @cached_property
    def spreads(self) -> Array:
        """Each column's sum of squares about its mean."""
        if isinstance(self.values, np.ndarray):
            squares = np.einsum("ij,ij->j", self.weighted, self.values)
        else:
            squares = np.bincount(self.values.indices, self.values.data**2, self.shape[1])
        return np.maximum(squares - self.counts * self.means**2, 0)

    def centred(self) -> Array:
        return self.masked(self.values - self.means)
