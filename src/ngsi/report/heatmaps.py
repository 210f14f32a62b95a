"""The matrix as heat maps, reordered by what was found."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.rules.registry import RULES
from ngsi.matrix.rules.root import RootRule
from ngsi.record.sample import mean_square, spaced
from ngsi.report.shell import INK, PALETTE, embed, new_plot
from ngsi.report.view import Axis, Picture, View, leading_directions

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis as Ruler
    from matplotlib.figure import Figure

MOST_ROWS, MOST_COLUMNS = 200, 240
LONGEST_WHOLE_CHAIN = 2_000
MOST_NAMED = 30
MOST_DIVIDED = 25
# Few shades compress well, which keeps the page small.
SHADES = 21
GAP_COLOUR = "#9aa1a9"


class Arrangement(NamedTuple):
    """The lines of an axis to show, in order, and how they were chosen."""

    lines: Array
    words: str
    clusters: Array | None = None
    in_input_order: bool = False


class HeatMaps:
    """Draws blocks that share one arrangement and one colour scale."""

    def __init__(self, view: View) -> None:
        self.view = view
        rows, columns = _shown(view.rows, MOST_ROWS), _shown(view.columns, MOST_COLUMNS)
        signal = view.block(rows, columns).latent
        self.rows = _arranged(view.rows, rows, signal, view.has_signal)
        self.columns = _arranged(view.columns, columns, signal.T, view.has_signal)
        self.block = view.block(self.rows.lines, self.columns.lines)
        self.limit = colour_limit(self.block.data)
        self._plots: dict[float, tuple[Figure, Axes]] = {}

    @property
    def arrangement(self) -> str:
        gaps = " Grey cells are missing or were left out." if np.isnan(self.block.data).any() else ""
        return f"{self.rows.words} {self.columns.words} Red is above the column's mean and blue below.{gaps}"

    def draw(self, values: Array, title: str, caption: str, limit: float | None = None) -> Picture:
        """Maps on one colour scale share a figure, since laying that out takes longer than drawing it."""
        if (limit := limit or self.limit) not in self._plots:
            self._plots[limit] = self._plot(values, limit)
        figure, axes = self._plots[limit]
        axes.images[0].set_data(values)
        axes.set_title(title)
        return Picture(embed(figure, f"Heat map: {title}"), caption)

    def _plot(self, values: Array, limit: float) -> tuple[Figure, Axes]:
        figure, axes = new_plot(5.0, 3.9)
        paint(axes, values, limit)
        for ruler, axis, arrangement in (
            (axes.yaxis, self.view.rows, self.rows),
            (axes.xaxis, self.view.columns, self.columns),
        ):
            mark_lines(ruler, axis, arrangement.lines, arrangement.in_input_order)
            if arrangement.clusters is not None:
                _mark_clusters(axes, arrangement.clusters, along_rows=axis is self.view.rows)
        if self.view.units is not None and self.rows.in_input_order:
            starts = np.flatnonzero(np.diff(self.view.units[self.rows.lines]))
            for start in starts if len(starts) < MOST_DIVIDED else ():
                axes.axhline(start + 0.5, color=INK, linewidth=0.5)
        return figure, axes


def colour_limit(values: Array) -> float:
    """Where the colours saturate, so that a few huge cells do not wash out the rest."""
    sizes = np.abs(np.nan_to_num(values))
    return max(float(np.quantile(sizes, 0.98)), float(np.sqrt(mean_square(values))), 1e-12)


def paint(axes: Axes, values: Array, limit: float) -> None:
    from matplotlib import colormaps

    colours = colormaps["RdBu_r"].resampled(SHADES).with_extremes(bad=GAP_COLOUR)
    image = axes.imshow(values, cmap=colours, vmin=-limit, vmax=limit, aspect="auto", interpolation="none")
    bar = axes.figure.colorbar(image, ax=axes, fraction=0.05, shrink=0.6, aspect=18, pad=0.05)
    bar.outline.set_visible(False)
    bar.ax.tick_params(length=0, labelsize=8)
    axes.spines[:].set_visible(False)


def mark_lines(ruler: Ruler, axis: Axis, lines: Array, in_input_order: bool) -> None:
    """Name every line if there is room, a few if they are in the input's order, and otherwise none."""
    if len(lines) <= MOST_NAMED or in_input_order:
        every = len(lines) <= MOST_NAMED
        places = np.arange(0, len(lines), 1 if every else _round_step(len(lines)))
        names = axis.names(lines[places], 20)
        crowded = ruler is ruler.axes.xaxis and len(names) * (max(map(len, names)) + 1) > 50
        ruler.set_ticks(places, names, rotation=90 if crowded else 0, fontsize=7.5 if len(names) > 12 else 9)
    else:
        ruler.set_ticks([])
    ruler.set_tick_params(length=0, pad=4)
    ruler.set_label_text(f"{axis.noun}s")


def _round_step(length: int) -> int:
    """A round step that gives at most seven ticks."""
    power = int(10 ** np.floor(np.log10(length / 7)))
    return next(power * digit for digit in (1, 2, 5, 10) if length <= 7 * power * digit)


def cluster_colour(cluster: int) -> str:
    return PALETTE[cluster % len(PALETTE)]


def _mark_clusters(axes: Axes, clusters: Array, along_rows: bool) -> None:
    starts = np.flatnonzero(np.diff(clusters, prepend=-1))
    band, divide = (axes.axhspan, axes.axhline) if along_rows else (axes.axvspan, axes.axvline)
    limits = axes.get_xlim(), axes.get_ylim()
    for start, end in zip(starts, [*starts[1:], len(clusters)], strict=True):
        colour = cluster_colour(clusters[start])
        outside = (1.004, 1.02) if along_rows else (-0.02, -0.004)
        band(start - 0.5, end - 0.5, *outside, facecolor=colour, clip_on=False, in_layout=False)
        if start and len(starts) <= MOST_DIVIDED:
            divide(start - 0.5, color=INK, linewidth=0.5)
    axes.set(xlim=limits[0], ylim=limits[1])
    if not along_rows:
        axes.xaxis.set_tick_params(pad=8)
        axes.xaxis.labelpad = 8


def _shown(axis: Axis, most: int) -> Array:
    # Thinning a very long chain would leave lines too far apart to resemble each other.
    return np.arange(most) if axis.ordered and len(axis) > LONGEST_WHOLE_CHAIN else spaced(len(axis), most)


def _arranged(axis: Axis, lines: Array, signal: Array, has_signal: bool) -> Arrangement:
    """``signal`` has a row for each of ``lines``."""
    subject = f"{axis.noun.capitalize()}s"
    if len(lines) < len(axis):
        how = "the first" if axis.ordered and len(axis) > LONGEST_WHOLE_CHAIN else "a sample of"
        subject += f" ({how} {len(lines)} of {len(axis):,})"
    if axis.ordered:
        return Arrangement(lines, f"{subject} keep their order, which carries information.", None, True)
    if axis.side.memberships is not None:
        clusters = axis.side.memberships[lines].argmax(axis=1)
        order = np.lexsort((leading_directions(signal, 1)[:, 0].round(9), clusters))
        return Arrangement(lines[order], f"{subject} are grouped by cluster.", clusters[order])
    if axis.noun == "row" and isinstance(rule := RULES.get(axis.side.kind), RootRule):
        places = rule.coordinates(axis.side.codes[lines])
        if places.shape[1] == 1:
            order = np.argsort(places[:, 0], kind="stable")
            return Arrangement(lines[order], f"{subject} are sorted by {rule.noun}.")
    if not has_signal or len(lines) == 1:
        return Arrangement(lines, f"{subject} keep their order.", None, True)
    return Arrangement(
        lines[_similar_together(signal)], f"{subject} are sorted to bring similar ones together."
    )


def _similar_together(signal: Array) -> Array:
    from scipy.cluster import hierarchy

    lengths = np.linalg.norm(signal, axis=1, keepdims=True)
    tree = hierarchy.linkage(signal / np.maximum(lengths, 1e-12), "ward", optimal_ordering=True)
    return np.asarray(hierarchy.leaves_list(tree))
