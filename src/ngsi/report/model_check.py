"""The words and figures of the model check."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.series import innovations
from ngsi.matrix.series.scales import NORMAL_QUANTILE
from ngsi.record.checks import follows_the_data, is_unchecked, one_step_scores
from ngsi.record.record import Record
from ngsi.report.heatmaps import HeatMaps, colour_limit
from ngsi.report.plots import compare_tails
from ngsi.report.shell import ACCENT, embed, new_figure, new_plot
from ngsi.report.view import Picture, View


def all_clear(record: Record) -> str:
    """What to say where there are no concerns."""
    if is_unchecked(record):
        return "the chain follows the data exactly, which leaves no residuals to check."
    return "passed."


def pictures(view: View, maps: HeatMaps, data: Picture) -> list[Picture]:
    if (found := one_step_scores(view.record)) is None:
        return _of_residuals(view, maps, data)
    shown = len(view.columns) > 1 and not follows_the_data(view.record)
    return _of_one_step_errors(view, *found) + (_of_residuals(view, maps, data) if shown else [])


def _of_one_step_errors(view: View, columns: Array, scores: Array) -> list[Picture]:
    """Of the column whose errors are furthest from independent."""
    worst = innovations.strongest_autocorrelation(scores).column
    own, name = scores[..., worst], view.columns.names(columns[[worst]], 24)[0]
    of = f" of {name}" * (len(view.columns) > 1)
    figures = [new_figure(5.0, 2.7) for _ in range(2)]
    in_time, by_lag = (figure.subplots() for figure in figures)
    in_time.plot(np.arange(-len(own), 0) + 1, own, ".", color=ACCENT, markersize=3, rasterized=True)
    in_time.axhspan(-NORMAL_QUANTILE, NORMAL_QUANTILE, color=ACCENT, alpha=0.12, linewidth=0)
    in_time.set(title=f"One-step errors{of}", xlabel="steps from the last", ylabel="standard deviations")
    correlations, chance = innovations.autocorrelations(scores)[:, worst], 2 / np.sqrt((~np.isnan(own)).sum())
    by_lag.bar(np.arange(len(correlations)) + 1, correlations, width=0.5, color=ACCENT)
    by_lag.axhspan(-chance, chance, color=ACCENT, alpha=0.12, linewidth=0)
    by_lag.set(title="Their autocorrelation", xlabel="lag")
    by_lag.locator_params(axis="x", integer=True)
    return [
        Picture(embed(figures[0], "One-step errors in time"), "Nine in ten should lie in the band."),
        Picture(
            embed(figures[1], "Autocorrelation of the errors"),
            "By chance, one bar in twenty leaves the band.",
        ),
    ]


def _of_residuals(view: View, maps: HeatMaps, data: Picture) -> list[Picture]:
    block = maps.block
    figure, axes = new_plot(5.0, 3.9)
    compare_tails(axes, {"real": view.sample.residuals, "simulated": view.sample.simulated_residuals})
    axes.set(title="Sizes of the residuals", xlabel="residual, in standard deviations of the column's noise")
    return [
        data._replace(caption="The real data again, for comparison."),
        maps.draw(
            block.simulated,
            "Simulated from the fit",
            "The fitted signal plus fresh noise. If the model is good, it has the texture of the real data.",
        ),
        maps.draw(
            block.residuals,
            "Residuals",
            "How far each cell lies from the signal, in standard deviations of its noise. Blocks or bands "
            "are structure left over.",
            colour_limit(block.residuals),
        ),
        Picture(
            embed(figure, "Histogram of the residuals"), "The scale is logarithmic, so that the tails show."
        ),
    ]
