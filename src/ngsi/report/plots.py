"""The figures of the components."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.positions import ticks_at
from ngsi.record.sample import mean_square, spaced
from ngsi.report.heatmaps import MOST_COLUMNS, MOST_ROWS, cluster_colour, colour_limit, mark_lines, paint
from ngsi.report.shell import ACCENT, MUTED, embed, new_figure, new_plot
from ngsi.report.variance import component_shares
from ngsi.report.view import MOST_UNITS, Axis, Picture, View, leading_directions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 1_000
MOST_STEPS = 400
TRACES_PER_FIGURE = 4
MOST_COLOURED_SIZES = 60


def scatter(view: View, axis: Axis, clusters: Array | None) -> Picture:
    """The lines of an axis in the two main directions of the signal."""
    sample, by_row = view.sample, axis is view.rows
    lines = sample.rows if by_row else sample.columns
    kept = spaced(len(lines), MOST_POINTS)
    # Under plain clustering the signal is one point for each cluster, so the data show the spread.
    values: Array = (
        sample.latent
        if clusters is None
        else np.where(np.isnan(sample.pseudo_observations), sample.latent, sample.pseudo_observations)
    )
    points = leading_directions((values if by_row else values.T)[kept], 2)
    if points[:, 1].std() < 1e-6 * points[:, 0].std():
        # One factor is a line, so the second direction must come from the data.
        values = np.where(np.isnan(sample.pseudo_observations), sample.latent, sample.pseudo_observations)
        points = leading_directions((values if by_row else values.T)[kept], 2)
    figure, axes = new_plot()
    colours = [ACCENT] if clusters is None else [cluster_colour(label) for label in clusters[lines[kept]]]
    size = 26 if len(kept) <= 200 else 9
    axes.scatter(points[:, 0], points[:, 1], c=colours, s=size, alpha=0.7, linewidths=0, rasterized=True)
    if axis.has_names:
        _name_extremes(axes, points, axis, lines[kept])
    axes.set(title=f"Map of the {axis.noun}s", xlabel="first direction", ylabel="second direction")
    which = f"Each {axis.noun}" if len(kept) == len(axis) else f"A sample of {len(kept):,} {axis.noun}s"
    caption = f"{which}, placed by the two directions that vary most"
    caption += "." if clusters is None else " and coloured by cluster."
    return Picture(embed(figure, f"Scatter plot of the {axis.noun}s"), caption)


def _name_extremes(axes: Axes, points: Array, axis: Axis, lines: Array) -> None:
    """Name the outermost point in each direction, unless it would cover another name."""
    places = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    named: list[int] = []
    for point in (*points.argmin(axis=0), *points.argmax(axis=0)):
        if all((np.abs(places[point] - places[other]) > (0.4, 0.07)).any() for other in named):
            named.append(point)
    for point, name in zip(named, axis.names(lines[named], 22), strict=True):
        side, shift = ("right", -4) if places[point, 0] > 0.5 else ("left", 4)
        axes.annotate(name, points[point], (shift, 3), textcoords="offset points", ha=side, fontsize=8)


def cluster_sizes(axis: Axis, clusters: Array, total: int, noun: str) -> Picture:
    sizes = np.bincount(clusters[axis.index[axis.index >= 0]], minlength=total)
    figure, axes = new_plot()
    if total <= MOST_COLOURED_SIZES:
        axes.bar(range(total), sizes, color=[cluster_colour(cluster) for cluster in range(total)])
    else:
        axes.stairs(sizes, np.arange(total + 1) - 0.5, fill=True, color=ACCENT)
    axes.locator_params(integer=True)
    axes.set(title=f"{noun.title()} sizes", xlabel=noun, ylabel=f"{axis.noun}s")
    return Picture(embed(figure, "Bar chart of cluster sizes"), "The colours are those of the cards below.")


def feature_map(axis: Axis, features: Array, shown: Array) -> Picture:
    lines = spaced(len(axis), MOST_COLUMNS)
    lines = lines[np.lexsort((features[np.ix_(lines, shown)] < 0.5).T[::-1])]
    figure, axes = new_plot()
    axes.imshow(
        features[np.ix_(lines, shown)].T, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none"
    )
    axes.set_yticks(range(len(shown)), [f"feature {feature}" for feature in shown])
    mark_lines(axes.xaxis, axis, lines, in_input_order=False)
    axes.set_title(f"Which {axis.noun}s have which features")
    return Picture(embed(figure, "Map of the binary features"), "Dark means that the feature is on.")


def feature_counts(axis: Axis, features: Array) -> Picture:
    counts = (features > 0.5).sum(axis=1)[axis.index[axis.index >= 0]]
    figure, axes = new_plot()
    axes.bar(*np.unique(counts, return_counts=True), color=ACCENT)
    axes.locator_params(integer=True)
    axes.set(title=f"Features in each {axis.noun}", xlabel="features that are on", ylabel=f"{axis.noun}s")
    caption = f"If nearly every {axis.noun} has exactly one, the features act as clusters."
    return Picture(embed(figure, "Bar chart of the number of features"), caption)


def loadings(axis: Axis, values: Array, factors: Array, order: Array | None = None) -> Picture:
    """``values`` has a row for each line of the axis, and a column for each of ``factors``."""
    lines = spaced(len(axis), MOST_COLUMNS)
    lines = lines if order is None else order[lines]
    figure, axes = new_plot()
    paint(axes, values[lines].T, colour_limit(values[lines]))
    axes.set_yticks(range(len(factors)), [f"factor {factor}" for factor in factors])
    axes.tick_params(length=0)
    mark_lines(axes.xaxis, axis, lines, in_input_order=order is None)
    axes.set_title("Loadings")
    which = f"every {axis.noun}" if len(lines) == len(axis) else f"a sample of {len(lines)} {axis.noun}s"
    return Picture(embed(figure, "Heat map of the loadings"), f"The effect of each factor on {which}.")


def trajectories(view: View, axis: Axis) -> list[Picture]:
    """The strongest signals along a chain. A long chain is shown whole, and then close up."""
    whole, is_panel = spaced(len(axis), MOST_STEPS), axis is view.rows and view.units is not None
    if view.summary.dense_signal is None:
        strongest = np.argsort(-component_shares(view), kind="stable")
    else:
        sample, by_row = view.sample, axis is view.rows
        lines = sample.columns if by_row else sample.rows
        strongest = lines[np.argsort(-mean_square(sample.signal, axis=0 if by_row else 1), kind="stable")]
    first, second = strongest[:TRACES_PER_FIGURE], strongest[TRACES_PER_FIGURE : 2 * TRACES_PER_FIGURE]
    if is_panel:
        return [_unit_traces(view, first)]
    if len(whole) < len(axis):
        return [
            _traces(view, axis, whole, first, f"The strongest signals, at {len(whole)} points"),
            _traces(
                view, axis, np.arange(MOST_STEPS // 2), first, f"Their first {MOST_STEPS // 2} {axis.noun}s"
            ),
        ]
    groups = ((first, "The strongest signals"), (second, "The next strongest"))
    return [_traces(view, axis, whole, signals, title) for signals, title in groups if len(signals)]


def _unit_traces(view: View, signals: Array) -> Picture:
    units, positions = view.units, view.prepared.positions
    assert units is not None and positions is not None
    figure = new_figure(5.0, 1.2 + 0.65 * len(signals))
    panels = figure.subplots(len(signals), sharex=True, squeeze=False)[:, 0]
    longest = np.sort(np.argsort(-np.bincount(units), kind="stable")[:MOST_UNITS])
    for axes, signal in zip(panels, signals, strict=True):
        for place, unit in enumerate(longest):
            rows = np.flatnonzero(units == unit)
            rows = rows[spaced(len(rows), MOST_STEPS)]
            path = view.rows.side.codes[rows, signal]
            axes.plot(ticks_at(positions[rows]), path, color=cluster_colour(place), linewidth=0.9)
        axes.set_ylabel(f"factor {signal}", rotation=0, ha="right", va="center")
        axes.set_yticks([])
    panels[0].set_title("The strongest signals")
    panels[-1].set_xlabel("steps from the first time")
    return Picture(embed(figure, "Line plots of each unit's signals"), "Each line is one unit.")


def _traces(view: View, axis: Axis, lines: Array, signals: Array, title: str) -> Picture:
    observed, caption = None, "Each line is one hidden factor, on its own scale."
    if view.summary.dense_signal is None:
        fitted, names = axis.side.codes[np.ix_(lines, signals)], [f"factor {signal}" for signal in signals]
    else:
        by_row, other = axis is view.rows, view.other(axis)
        block = view.block(lines, signals) if by_row else view.block(signals, lines)
        fitted, observed = (block.signal, block.data) if by_row else (block.signal.T, block.data.T)
        names = other.names(signals, 16)
        caption = f"Each panel is one {other.noun}: the data in grey and the fit in blue."
    figure = new_figure(5.0, 0.9 + 0.65 * len(signals))
    panels = figure.subplots(len(signals), sharex=True, squeeze=False)[:, 0]
    for place, (axes, name) in enumerate(zip(panels, names, strict=True)):
        if observed is not None:
            axes.plot(observed[:, place], ".", color="#aab2bd", markersize=3, rasterized=True)
        axes.plot(fitted[:, place], color=ACCENT, linewidth=1.1)
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.tick_params(length=0)
    panels[0].set_title(title)
    mark_lines(panels[-1].xaxis, axis, lines, in_input_order=True)
    return Picture(embed(figure, f"Line plots: {title}"), caption)


def code_distribution(axis: Axis) -> Picture:
    codes = axis.side.codes[spaced(len(axis), 5_000)]
    codes = (codes - codes.mean(axis=0)) / np.maximum(codes.std(axis=0), 1e-12)
    figure, axes = new_plot()
    normal = np.random.default_rng(0).standard_normal(codes.shape)
    compare_tails(axes, {"codes": codes, "normal": normal})
    axes.set(title="How sparse the codes are", xlabel="code, in standard deviations")
    caption = (
        "A sharp peak and long tails mean that a factor is nearly off most of the time, and sometimes strong."
    )
    return Picture(embed(figure, "Histogram of the codes"), caption)


def compare_tails(axes: Axes, samples: dict[str, Array]) -> None:
    """Two histograms on a logarithmic scale: the first filled, the second as an outline."""
    (name, values), (reference_name, reference) = samples.items()
    reach = float(np.clip(np.nanmax(np.abs(values), initial=0), 4, 12))
    edges = np.linspace(-reach, reach, 50 if values.size > 2_000 else 20)
    filled, outline = (
        np.histogram(np.clip(cells[~np.isnan(cells)], -reach, reach), edges)[0]
        for cells in (values, reference)
    )
    axes.stairs(filled, edges, fill=True, color=ACCENT, alpha=0.55, label=name)
    axes.stairs(outline, edges, color=MUTED, linewidth=1.2, label=reference_name)
    axes.set(yscale="log", ylim=(0.7, 2 * max(filled.max(), outline.max(), 5)), ylabel="count")
    _plain_log_ticks(axes)
    axes.legend(loc="upper right")


def _plain_log_ticks(axes: Axes) -> None:
    """Matplotlib writes powers of ten as formulas, which the reports switch off."""
    from matplotlib.ticker import NullLocator

    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_locator(NullLocator())


def magnitudes(view: View) -> Picture:
    rows, columns = spaced(len(view.rows), MOST_ROWS), spaced(len(view.columns), MOST_COLUMNS)
    block = view.block(rows, columns)
    sizes = np.abs(block.residuals)
    row_order = (
        np.arange(len(rows)) if view.rows.ordered else np.argsort(-mean_square(np.sqrt(sizes), axis=1))
    )
    figure, axes = new_plot(5.0, 3.9)
    axes.imshow(sizes[row_order].round(1), cmap="Greys", vmin=0, vmax=3, aspect="auto", interpolation="none")
    mark_lines(axes.yaxis, view.rows, rows[row_order], view.rows.ordered)
    mark_lines(axes.xaxis, view.columns, columns, in_input_order=True)
    axes.set_title("The size of each cell")
    caption = "Darker cells lie further from their column's mean."
    return Picture(
        embed(figure, "Map of magnitudes"),
        caption + ("" if view.rows.ordered else " Rows of high variance come first."),
    )
