"""A curve in the report: columns against position, a heat map, and a card for each third of the rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.priors.curve import GRID
from ngsi.matrix.rules.gradient.scales import zero_to_one
from ngsi.matrix.rules.root import Highlight, Plot, Shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANELS, DRAWN_ROWS, MAPPED_COLUMNS = 12, 400, 60
WIDEST_GAP = 0.2
OUTERMOST = 0.05
"""The share of rows at each end that are weighed as the next one in, since a curve bends to a lone row."""


def plots(shown: Shown) -> list[Plot]:
    # A curve is a guess where there are no rows, so it is drawn and weighed only where there are some.
    reached, inner = among_rows(shown.coordinates[:, 0]), _inner_places(shown)
    weighed = reached & (GRID[inner.min()] <= GRID) & (GRID[inner.max()] >= GRID)
    effects = shown.effects[inner[evenly(len(inner), DRAWN_ROWS)]]
    strongest = np.argsort(-effects.var(axis=0), kind="stable")

    def by_peak(columns: Array) -> Array:
        heights = zero_to_one(shown.profiles[np.ix_(weighed, columns)]) ** 4
        return columns[np.argsort(GRID[weighed] @ heights / (heights.sum(axis=0) + 1e-9), kind="stable")]

    # Neighbours in strength often have the same curve, so the panels are spread over the peaks.
    close = by_peak(strongest[: np.clip(len(strongest) // 2, PANELS, 3 * PANELS)])
    drawn, mapped = close[evenly(len(close), PANELS)], by_peak(strongest[:MAPPED_COLUMNS])
    across, is_whole = 2 if len(drawn) < 5 else 3, len(drawn) == len(strongest)
    subject = "Each column" if is_whole else "Some columns that follow the gradient closely"
    panels = Plot(
        partial(_draw_columns, shown, drawn, reached),
        "Columns against position, each with its fitted curve",
        f"{subject}, against position. A dot is a row, and the line is what the model expects there.",
        (-(-len(drawn) // across), across),
    )
    heat_map = Plot(
        partial(_draw_map, shown, mapped, reached),
        "A heat map of the curves",
        f"The curves of {len(mapped)} columns, in the order of their peaks. Dark is high for that column.",
    )
    return [panels] if is_whole else [panels, heat_map]


def thirds(shown: Shown) -> list[Highlight]:
    places, inner = shown.coordinates[:, 0], _inner_places(shown)
    start, middle, end = np.array_split(np.argsort(places, kind="stable"), 3)
    thirds = {
        "Start": (start, start),
        "Middle": (middle, middle[len(middle) // 2 :]),
        "End": (end, end[::-1]),
    }
    return [
        Highlight(
            title,
            f"The third of the rows from {places[rows[0]]:.2f} to {places[rows[-1]]:.2f}",
            np.bincount(inner[rows], minlength=len(GRID)) @ shown.effects / len(rows),
            {"Rows": shown.names("row", typical[:3])},
        )
        for title, (rows, typical) in thirds.items()
    ]


def among_rows(places: Array) -> Array:
    """Which points of the grid hold a row, or lie between two that are not far apart."""
    held = np.unique(_on_grid(places))
    widths = np.r_[np.inf, np.diff(GRID[held]), np.inf]
    found = np.asarray(widths[np.searchsorted(held, np.arange(len(GRID)))] <= WIDEST_GAP)
    found[held] = True
    return found


def _inner_places(shown: Shown) -> Array:
    places = _on_grid(shown.coordinates[:, 0])
    low, high = np.quantile(places, [OUTERMOST, 1 - OUTERMOST], method="nearest")
    return np.asarray(places.clip(low, high))


def _on_grid(places: Array) -> Array:
    return np.rint(places * (len(GRID) - 1)).astype(int)


def _draw_columns(shown: Shown, columns: Array, reached: Array, panels: Sequence[Axes]) -> None:
    rows = evenly(len(shown.coordinates), DRAWN_ROWS)
    cells, names = shown.cells(rows, columns), shown.names("column", columns, 20)
    for panel, column, own, name in zip(panels, columns, cells.T, names, strict=False):
        panel.plot(shown.coordinates[rows, 0], own, ".", color="#7b8696", ms=4 - len(rows) / 300, mew=0)
        panel.plot(GRID, np.where(reached, shown.profiles[:, column], np.nan), color=shown.colour(0))
        panel.set_title(name, fontsize=8, pad=2)
        panel.set(xlim=(-0.03, 1.03), xticks=[0, 0.5, 1])
        panel.tick_params(labelsize=7)
    for panel in panels[len(columns) :]:
        panel.set_axis_off()


def _draw_map(shown: Shown, columns: Array, reached: Array, panels: Sequence[Axes]) -> None:
    heights = np.full((len(columns), len(GRID)), np.nan)
    heights[:, reached] = zero_to_one(shown.profiles[np.ix_(reached, columns)]).T
    labelled = np.arange(0, len(columns), -(-len(columns) // 24))
    extent = (-0.005, 1.005, len(columns) - 0.5, -0.5)
    panels[0].imshow(heights, cmap="Blues", aspect="auto", extent=extent, interpolation="nearest")
    panels[0].set_yticks(labelled, shown.names("column", columns[labelled], 20), fontsize=7)
    panels[0].set(xlabel="position", xlim=GRID[reached][[0, -1]] + [-0.005, 0.005])
