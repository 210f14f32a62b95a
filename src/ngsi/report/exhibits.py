"""What a rule that draws its own section is shown of a result."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.rules.root import Plot, RootRule
from ngsi.record.tables import profiles
from ngsi.report.heatmaps import cluster_colour
from ngsi.report.shell import embed, new_figure
from ngsi.report.view import Picture, View

SURVEYED_CELLS, FEWEST_ROWS = 2_000_000, 100


@dataclass(frozen=True)
class ShownView:
    view: View
    rule: RootRule

    @cached_property
    def coordinates(self) -> Array:
        return self.rule.coordinates(self.view.rows.side.codes)

    @cached_property
    def profiles(self) -> Array:
        view = self.view
        return profiles(view.record, view.summary, self.rule)[:, view.prepared.columns]

    @cached_property
    def effects(self) -> Array:
        columns, rows = np.arange(len(self.view.columns)), self.view.sample.rows
        step = -(-len(rows) // max(SURVEYED_CELLS // len(columns), FEWEST_ROWS))
        cells = np.ma.masked_invalid(self.cells(rows[::step], columns))
        spreads = cells.std(axis=0)
        return np.ma.filled((self.profiles - cells.mean(axis=0)) / np.ma.masked_equal(spreads, 0), 0.0)

    def cells(self, rows: Array, columns: Array) -> Array:
        prepared = self.view.prepared
        known = prepared.known(self.view.record.modelled.values[prepared.rows[rows]])
        return known[:, prepared.columns[columns]]

    def names(self, axis: str, lines: Array, width: int = 60) -> list[str]:
        return (self.view.rows if axis == "row" else self.view.columns).names(lines, width)

    def colour(self, number: int) -> str:
        return cluster_colour(number)


def drawn(plot: Plot) -> Picture:
    figure = new_figure(5.0, max(3.2, 1.1 * plot.grid[0]))
    plot.draw(list(figure.subplots(*plot.grid, squeeze=False).flat))
    return Picture(embed(figure, plot.description), plot.caption)
