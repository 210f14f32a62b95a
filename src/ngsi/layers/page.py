"""The HTML page that follows structure through the layers of a network."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ngsi.io.files.atomic import PathLike, atomic_path
from ngsi.matrix.rules.moves import complexity
from ngsi.matrix.rules.names import describe
from ngsi.matrix.rules.registry import parse
from ngsi.report import shell
from ngsi.report.text import printable

if TYPE_CHECKING:
    from markupsafe import Markup
    from matplotlib.axes import Axes

    from ngsi.result import Result


def write_layers_report(
    table: pd.DataFrame, results: Mapping[str, Result], skipped: Mapping[str, str], path: PathLike
) -> None:
    layers = [
        {
            **row,
            "label": _label(row["layer"]),
            "runner_up": "" if pd.isna(row["runner_up"]) else row["runner_up"],
            "sizes": ", ".join(f"{key.replace('_', ' ')} {size}" for key, size in result.sizes.items()),
            "meaning": describe(result.structure, result.sizes),
            "notes": list(filter(None, [row["notes"], *result.notes])),
            "candidates": result.candidates.to_dict("records"),
        }
        for row in table.to_dict("records")
        for result in [results[row["layer"]]]
    ]
    page = shell.render(
        "layers.html.j2",
        layers=layers,
        skipped=[(_label(name), reason) for name, reason in skipped.items()],
        overview=_overview(table, results) if layers else None,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _label(layer: str) -> str:
    return layer or "(the whole model)"


def _overview(table: pd.DataFrame, results: Mapping[str, Result]) -> Markup:
    """Layers run down the page, so that a deep network makes a long figure and not a crowded one."""
    with shell.drawing():
        figure = shell.new_figure(10.0, 2.0 + 0.22 * len(table))
        widths = [2, 1, 1] + [2] * ("agreement" in table)
        trace, sizes, gains, *agreement = figure.subplots(1, len(widths), sharey=True, width_ratios=widths)
        for axes in agreement:
            _draw_agreement(axes, table)
        _draw_trace(trace, table)
        _draw_sizes(sizes, pd.DataFrame([results[layer].sizes for layer in table["layer"]]))
        gains.barh(
            range(len(table)), table["gain"].fillna(0), xerr=table["stderr"].fillna(0), color=shell.ACCENT
        )
        gains.set(title="Gain over its parent", xlabel="nats")
        trace.set_yticks(range(len(table)), [printable(_label(layer), 40) for layer in table["layer"]])
        trace.set_ylim(len(table) - 0.5, -0.5)
        return shell.embed(figure, "The structure, sizes and gain of each layer")


def _draw_trace(axes: Axes, table: pd.DataFrame) -> None:
    structures = sorted(set(table["structure"]), key=lambda text: (complexity(parse(text)), text))
    places = [structures.index(text) for text in table["structure"]]
    axes.plot(places, range(len(table)), "o-", color=shell.ACCENT, linewidth=1)
    axes.set_xticks(range(len(structures)), structures, rotation=40, ha="right")
    axes.set(title="Structure, simplest on the left", xlim=(-0.5, len(structures) - 0.5))
    axes.grid(color="#eef1f5")


def _draw_agreement(axes: Axes, table: pd.DataFrame) -> None:
    for column, label, colour in (
        ("agreement", "this model", shell.ACCENT),
        ("control_agreement", "untrained", "#9aa1a9"),
    ):
        if column in table:
            axes.plot(table[column], range(len(table)), "o-", color=colour, label=label)
    axes.set(title="Agreement with the labels", xlabel="adjusted Rand index", xlim=(-0.05, 1.05))
    axes.legend(loc="best")
    axes.grid(color="#eef1f5")


def _draw_sizes(axes: Axes, sizes: pd.DataFrame) -> None:
    for name, colour in zip(sizes.columns, shell.PALETTE, strict=False):
        axes.plot(sizes[name], np.arange(len(sizes)), "o", color=colour, label=name.replace("_", " "))
    axes.set(title="Sizes", xlim=(0, 1 + 1.05 * sizes.fillna(0).to_numpy().max(initial=0)))
    if len(sizes.columns):
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=2)
