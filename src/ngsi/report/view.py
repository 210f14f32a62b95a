"""A result as the figures need it: two named axes, and small dense blocks of data beside the fit.

Nothing here makes a large or sparse matrix dense. Values are the input's, but for a shift and a factor.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import Product, Scaled
from ngsi.matrix.outcome import Side
from ngsi.matrix.rules.base import GroupRule
from ngsi.matrix.rules.registry import group_rule, has_factors, ordered_axes
from ngsi.record.record import Record
from ngsi.record.window import Window, with_whole_categories
from ngsi.report.text import printable

SAMPLE_CELLS, SAMPLE_SHORT_SIDE, SAMPLE_LONG_SIDE = 300_000, 500, 5_000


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


@dataclass
class Block:
    """Some rows and columns of the matrix. Data and signal are both less each column's mean."""

    rows: Array
    columns: Array
    data: Array
    signal: Array
    """Each cell's expected value."""
    simulated: Array
    """The signal with fresh noise, and the data's gaps."""
    residuals: Array
    """Standard normal under the fit, whatever the column's type."""
    simulated_residuals: Array
    baseline: Array
    """What covariates and the rows' own levels give without any structure."""
    latent: Array
    """The structure alone, on the scale on which it adds up."""
    sightings: Array
    """The data on that scale."""


class View:
    def __init__(self, record: Record) -> None:
        table, prepared, summary = record.modelled, record.prepared, record.summary
        chains = ordered_axes(summary.structure)
        self.record, self.summary = record, summary
        self.prepared = prepared
        is_linear = summary.observation is None and not len(prepared.types.warped)
        self.has_one_unit = is_linear and bool(np.all(prepared.scale == prepared.scale[0]))
        """Whether all cells and their signal share a unit. If not, each column is standardised."""
        self.rows = Axis(
            "row", summary.rows, table.row_labels, prepared.rows, prepared.row_index, "row" in chains
        )
        self.columns = Axis(
            "column",
            summary.columns,
            table.column_labels,
            prepared.columns,
            prepared.column_index,
            "column" in chains,
        )
        self.sample = self.block(*self._sample_lines())
        """The whole matrix if it is small. The report's statistics come from it."""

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
        window = Window(self.prepared, self.summary, rows, with_whole_categories(self.prepared, columns))
        # A stream of its own: plain seed 0 would replay the draws of a matrix simulated with that seed.
        rng = np.random.default_rng([0, len(rows), len(columns), 1])
        drawn, seen = window.redrawn(rng), ~np.isnan(window.values)
        if isinstance(self.summary.structure, Scaled) and self.summary.observation is None:
            noise_std = np.sqrt(np.maximum(mean_square(window.values - window.signal, axis=0), 1e-30))
            window.noise_std, spread = noise_std, _log_scale_std((window.values - window.signal) / noise_std)
            loudness = np.exp(spread * rng.standard_normal(drawn.shape) - spread**2)
            drawn = window.signal + noise_std * loudness * rng.standard_normal(drawn.shape)
        data, simulated = (window.as_dummies(window.linear(cells)) for cells in (window.completed(), drawn))
        mean, baseline = _column_means(data), window.expected_without_structure()
        sightings = window.sightings()
        sightings = sightings - _column_means(sightings)
        unit, latent_unit = self._unit(data - mean), self._unit(sightings)
        parts = (
            (data - mean) / unit,
            (window.as_dummies(window.expected()) - mean) / unit,
            np.where(np.isnan(data), np.nan, (simulated - mean) / unit),
            window.residuals(window.values),
            np.where(seen, window.residuals(drawn), np.nan),
            np.zeros(data.shape) if baseline is None else (window.as_dummies(baseline) - mean) / unit,
            (window.signal - window.signal.mean(axis=0)) / latent_unit,
            sightings / latent_unit,
        )
        return Block(rows, columns, *(part[:, np.searchsorted(window.columns, columns)] for part in parts))

    def _unit(self, centred: Array) -> Array:
        spread = np.sqrt(mean_square(centred, axis=0))
        # A column that happens to be constant in the sample has no spread to divide by.
        return np.where(self.has_one_unit | (spread < 1e-12), 1.0, spread)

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

    def _sample_lines(self) -> tuple[Array, Array]:
        short = min(len(self.rows), len(self.columns), SAMPLE_SHORT_SIDE)
        long = min(SAMPLE_LONG_SIDE, SAMPLE_CELLS // short)
        most = (long, short) if len(self.rows) >= len(self.columns) else (short, long)
        return _neighbour_pairs(len(self.rows), most[0]), _neighbour_pairs(len(self.columns), most[1])


def spaced(length: int, most: int) -> Array:
    """At most ``most`` positions in order, one drawn from each stretch so that no period can alias."""
    if length <= most:
        return np.arange(length)
    edges = np.arange(most + 1) * length // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def mean_square(values: Array, axis: int | None = None) -> Array:
    """Over the cells that are not NaN; 0 where there is none."""
    return np.asarray(np.nansum(values**2, axis=axis) / np.maximum((~np.isnan(values)).sum(axis=axis), 1))


def _column_means(values: Array) -> Array:
    return np.asarray(np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1))


def leading_directions(values: Array, count: int) -> Array:
    """Each row's scores on the first principal directions, padded with zeros."""
    left, strengths, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    scores = (left * strengths)[:, :count]
    return np.pad(scores, ((0, 0), (0, count - scores.shape[1])))


def _neighbour_pairs(length: int, most: int) -> Array:
    """A sample made of adjacent pairs, in which the correlation of neighbours can still be measured."""
    if length <= most:
        return np.arange(length)
    return (2 * spaced(length // 2, most // 2)[:, None] + np.arange(2)).ravel()


def _log_scale_std(residuals: Array) -> float:
    """The s of exp(s g) z with variance 1, for which E|x| = sqrt(2 / pi) exp(-s^2 / 2)."""
    mean_size = max(float(np.nansum(np.abs(residuals))) / max(int((~np.isnan(residuals)).sum()), 1), 1e-3)
    return float(np.sqrt(max(-2 * np.log(mean_size * np.sqrt(np.pi / 2)), 0.0)))


def spelled(label: object) -> str:
    if isinstance(label, tuple):
        return " / ".join(map(spelled, label))
    return str(label.date() if isinstance(label, pd.Timestamp) and label == label.normalize() else label)
