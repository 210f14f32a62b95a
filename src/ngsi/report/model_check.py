"""Where the data differ from data simulated from the fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.prepare.sorting import names_are_ordered
from ngsi.record.memory import remembered
from ngsi.record.record import Record
from ngsi.report.heatmaps import HeatMaps, colour_limit
from ngsi.report.plots import compare_tails
from ngsi.report.shell import embed, new_figure
from ngsi.report.view import Picture, View, mean_square

FAR = 3.0
"""Residuals beyond this many standard deviations count as large."""
FEW_LEVELS = 10


class Check(NamedTuple):
    """One statistic of the real data and of the simulated."""

    what: str
    real: str
    simulated: str
    concern: str
    """What the difference means; empty if there is none to speak of."""
    is_empty: bool = False
    """Whether it found that there is nothing to check."""


def checks(view: View) -> list[Check]:
    sample, (real, simulated) = view.sample, _residuals(view)
    return [
        _noise_left(view),
        _tails(real, simulated),
        _pattern(real, simulated),
        _neighbours("rows", sample.rows, real, simulated),
        *[_neighbours("columns", sample.columns, real.T, simulated.T)]
        * names_are_ordered(view.columns.labels, False),
        _levels(sample.data, sample.simulated),
    ]


@remembered
def _all_checks(record: Record) -> list[Check]:
    return checks(View(record))


def concerns(record: Record) -> list[str]:
    return [check.concern for check in _all_checks(record) if check.concern]


def follows_the_data(record: Record) -> bool:
    """Whether it is a chain that is seen exactly, and so has all of its noise in its steps."""
    return record.summary.dense_signal is not None and _all_checks(record)[0].is_empty


def all_clear(record: Record) -> str:
    """What to say where there are no concerns."""
    if follows_the_data(record):
        return "the chain follows the data exactly, which leaves no residuals to check."
    return "passed."


def leaves_no_noise(record: Record) -> bool:
    return bool(_all_checks(record)[0].concern)


def pictures(view: View, maps: HeatMaps, data: Picture) -> list[Picture]:
    block = maps.block
    figure = new_figure(5.0, 3.9)
    axes = figure.subplots()
    compare_tails(axes, dict(zip(("real", "simulated"), _residuals(view), strict=True)))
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


def _residuals(view: View) -> tuple[Array, Array]:
    return view.sample.residuals, view.sample.simulated_residuals


def _noise_left(view: View) -> Check:
    """Every other check looks for too much in the residuals, and so would pass a fit that copies the data."""
    sample = view.sample
    total = max(float(mean_square(sample.data)), 1e-300)
    real, simulated = (
        float(mean_square(cells - sample.signal) / total) for cells in (sample.data, sample.simulated)
    )
    concern = (
        "The fit leaves next to no noise, so it cannot be checked. Either the table is exact, as computed "
        "columns are, or the fit merely repeats it."
    )
    # A walk that is seen exactly has all of its noise in its steps.
    empty = real < max(policy.NO_NOISE, policy.ABSORBED * simulated)
    failed = empty and view.summary.dense_signal is None
    return Check(
        "Variance left as noise", f"{real:.2%}", f"{simulated:.2%}", concern if failed else "", empty
    )


def _tails(real: Array, simulated: Array) -> Check:
    seen = max(int((~np.isnan(real)).sum()), 1)
    far, expected = (int((np.abs(cells) > FAR).sum()) for cells in (real, simulated))
    # The constant keeps a handful of cells in a small table from raising the alarm.
    heavy = far > 2 * expected + 5
    concern = "The noise has heavier tails than the model, so some errors will be larger than it expects."
    what = f"Residuals beyond {FAR:g} standard deviations"
    return Check(what, f"{far / seen:.2%}", f"{expected / seen:.2%}", concern if heavy else "")


def _pattern(real: Array, simulated: Array) -> Check:
    # Clipping keeps one huge cell from passing for a pattern.
    strength, expected = (
        float(np.linalg.norm(np.clip(np.nan_to_num(cells), -FAR, FAR), 2) / np.sqrt(max(cells.shape)))
        for cells in (real, simulated)
    )
    left_over = strength > policy.PATTERN_RATIO * expected + 2 / np.sqrt(max(real.shape))
    concern = "Some columns still move together after the fit." if left_over else ""
    return Check("Strongest pattern in the residuals", f"{strength:.2f}", f"{expected:.2f}", concern)


def _levels(real: Array, simulated: Array) -> Check:
    share, expected = (
        float(np.mean((np.diff(np.sort(cells, axis=0), axis=0) > 0).sum(axis=0) < FEW_LEVELS))
        for cells in (real, simulated)
    )
    concern = "Most columns take only a few values, as counts and ratings do, but the model is continuous."
    coarse = share > expected + 0.5 and len(real) > 3 * FEW_LEVELS
    what = f"Columns with at most {FEW_LEVELS} distinct values"
    return Check(what, f"{share:.0%}", f"{expected:.0%}", concern if coarse else "")


def _neighbours(axis: str, lines: Array, real: Array, simulated: Array) -> Check:
    first = np.flatnonzero(np.diff(lines) == 1)
    correlation, expected = (
        float(np.nansum(cells[first] * cells[first + 1]))
        / max(int((~np.isnan(cells[first] * cells[first + 1])).sum()), 1)
        / (float(mean_square(cells)) or 1.0)
        for cells in (real, simulated)
    )
    noticeable = correlation > policy.NOTICEABLE_CORRELATION + 3 / np.sqrt(real.size)
    concern = (
        f"Neighbouring {axis} are more alike than the model allows, as in a series or a sorted table."
        if noticeable
        else ""
    )
    return Check(
        f"Residual correlation of neighbouring {axis}", f"{correlation:+z.2f}", f"{expected:+z.2f}", concern
    )
