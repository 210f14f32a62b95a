"""The words and figures of the model check."""

from __future__ import annotations

from ngsi.record.checks import follows_the_data
from ngsi.record.record import Record
from ngsi.report.heatmaps import HeatMaps, colour_limit
from ngsi.report.plots import compare_tails
from ngsi.report.shell import embed, new_figure
from ngsi.report.view import Picture, View


def all_clear(record: Record) -> str:
    """What to say where there are no concerns."""
    if follows_the_data(record):
        return "the chain follows the data exactly, which leaves no residuals to check."
    return "passed."


def pictures(view: View, maps: HeatMaps, data: Picture) -> list[Picture]:
    block = maps.block
    figure = new_figure(5.0, 3.9)
    axes = figure.subplots()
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
