"""How much of the variance the fit explains: in all, by column and by component."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.record.factors import shown
from ngsi.record.forecasting import one_step
from ngsi.record.sample import mean_square
from ngsi.report.heatmaps import MOST_NAMED, mark_lines
from ngsi.report.shell import ACCENT, embed, new_plot
from ngsi.report.view import Picture, View

MOST_COMPONENTS = 20


def explained(view: View) -> float:
    """One less the residuals' share of the variance around the column means."""
    sample = view.sample
    return float(_share(mean_square(sample.data - sample.signal), mean_square(sample.data)))


def foreseen(view: View) -> tuple[Array, Array] | None:
    """The share of some columns' variance within units that is forecast a step ahead, and those columns.

    It stands in for the share explained, which a chain or the units' own levels would make nearly all.
    """
    if (view.summary.dense_signal is None and view.units is None) or (found := one_step(view.record)) is None:
        return None
    columns, (values, errors, _) = found
    values = np.where(np.isnan(errors), np.nan, values)
    values -= np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return _share(*(mean_square(own.reshape(-1, len(columns)), axis=0) for own in (errors, values))), columns


def explained_without_structure(view: View) -> float:
    """The same for covariates and the rows' own levels alone."""
    sample = view.sample
    return float(_share(mean_square(sample.data - sample.baseline), mean_square(sample.data)))


def component_shares(view: View) -> Array:
    """The variance of each top-level component on its own, as a share of the data's."""
    sample, summary = view.sample, shown(view.record)
    rows, columns = summary.rows.codes[sample.rows], summary.columns.codes[sample.columns]
    own = np.asarray(rows.var(axis=0) * mean_square(columns, axis=0))
    if view.has_one_unit and view.prepared.row_scale is None:
        return own / (float(mean_square(sample.data)) or 1.0)
    # Components add up only on the latent scale, so what the structure explains is shared out as they are
    # there.
    whole = max(explained(view) - explained_without_structure(view), 0.0)
    return whole * own / (float((rows @ columns.T).var(axis=0).mean()) or 1.0)


def pictures(view: View) -> list[Picture]:
    if not view.has_signal or len(view.columns) == 1:
        return []
    if not view.rows.side.codes.size or (view.groups and view.groups.part not in (None, "features")):
        return [_by_column(view)]
    return [_by_column(view), _by_component(view, view.groups.noun if view.groups else "factor")]


def extreme_columns(view: View) -> dict[str, list[str]]:
    """The columns that the fit explains best and worst, where the figure is too crowded to name them."""
    if len(view.columns) <= MOST_NAMED or not view.has_signal or foreseen(view):
        return {}
    shares, lines = _ranked_columns(view)
    return {
        heading: [
            f"{name} ({share:.0%})"
            for name, share in zip(view.columns.names(lines[end]), shares[end], strict=True)
        ]
        for heading, end in (("Best explained", slice(5)), ("Least explained", slice(-1, -6, -1)))
    }


def _share(residual: Array, total: Array) -> Array:
    return np.clip(1 - np.divide(residual, total, out=np.ones_like(total), where=total > 0), 0, 1)


def _ranked_columns(view: View) -> tuple[Array, Array]:
    sample = view.sample
    shares, columns = foreseen(view) or (
        _share(mean_square(sample.data - sample.signal, axis=0), mean_square(sample.data, axis=0)),
        sample.columns,
    )
    order = np.argsort(-shares, kind="stable")
    return shares[order], columns[order]


def _by_column(view: View) -> Picture:
    shares, lines = _ranked_columns(view)
    figure, axes = new_plot(5.0, 2.8)
    if len(lines) <= MOST_NAMED:
        axes.bar(range(len(lines)), 100 * shares, color=ACCENT)
    else:
        axes.stairs(100 * shares, fill=True, color=ACCENT)
    mark_lines(axes.xaxis, view.columns, lines, in_input_order=False)
    axes.set(
        title="By column",
        ylim=(0, 100),
        ylabel="% foreseen" if foreseen(view) else "% explained",
        xmargin=0.01,
    )
    return Picture(
        embed(figure, "Variance explained in each column"), "The best explained columns come first."
    )


def _by_component(view: View, noun: str) -> Picture:
    shares = component_shares(view)
    strongest = np.argsort(-shares, kind="stable")[:MOST_COMPONENTS]
    figure, axes = new_plot(5.0, 2.8)
    axes.bar(range(len(strongest)), 100 * shares[strongest], color=ACCENT)
    axes.set_xticks(range(len(strongest)), [str(component) for component in strongest], fontsize=7.5)
    axes.tick_params(axis="x", length=0)
    axes.set(title=f"By {noun}", xlabel=noun, ylabel="% of the variance", xmargin=0.01)
    caption = f"Each {noun} on its own. Correlated {noun}s overlap, so the bars need not add up to the total."
    if noun == "factor":
        caption += " These are all the fitted factors, as components has them, without rotation."
    return Picture(embed(figure, f"Variance of each {noun}"), caption)
