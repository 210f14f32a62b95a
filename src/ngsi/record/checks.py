"""The model check: where the data differ from what the fit would have them be."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ngsi.io.wording import counted, quoted
from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.prepare.sorting import names_are_ordered
from ngsi.matrix.series import innovations
from ngsi.matrix.series.innovations import Statistic
from ngsi.record.forecasting import one_step
from ngsi.record.memory import remembered
from ngsi.record.record import Record
from ngsi.record.sample import Block, mean_square, sample_of

FAR = 3.0
"""Residuals beyond this many standard deviations count as large."""
FEW_LEVELS = 10
EXACT, FEWEST_ERRORS = 1e-6, 8
"""Errors under the first, in units of the series' own spread, are rounding."""


class Check(NamedTuple):
    """One statistic of the real data, and of data simulated from the fit or else its expected value."""

    what: str
    real: str
    simulated: str
    concern: str
    """What the difference means; empty if there is none to speak of."""
    is_empty: bool = False
    """Whether it found that there is nothing to check."""


@remembered
def checks(record: Record) -> list[Check]:
    """A series is checked by its one-step errors too, and by those alone if a chain leaves no residuals."""
    if (scores := one_step_scores(record)) is None:
        return _of_residuals(record)
    own = [] if follows_the_data(record) else _of_residuals(record)
    return [*_of_one_step_errors(record, *scores), *own]


@remembered
def _of_residuals(record: Record) -> list[Check]:
    sample = sample_of(record)
    real, simulated = sample.residuals, sample.simulated_residuals
    if (left := _noise_left(sample, record)).is_empty:
        return [left]
    return [
        left,
        _tails(real, simulated),
        *[_pattern(real, simulated)] * (real.shape[1] > 1),
        *[_neighbours("rows", sample.rows, real, simulated)]
        * ("row_noise_carry" not in record.summary.extras),
        *[_neighbours("columns", sample.columns, real.T, simulated.T)]
        * (real.shape[1] > 1 and names_are_ordered(record.modelled.column_labels, False)),
        _levels(sample.data, sample.simulated),
    ]


def concerns(record: Record) -> list[str]:
    return [check.concern for check in checks(record) if check.concern]


def follows_the_data(record: Record) -> bool:
    """Whether it is a chain that is seen exactly, and so has all of its noise in its steps."""
    return record.summary.dense_signal is not None and _of_residuals(record)[0].is_empty


def is_unchecked(record: Record) -> bool:
    return follows_the_data(record) and one_step_scores(record) is None


def one_step_scores(record: Record) -> tuple[Array, Array] | None:
    """Some prepared columns with their standardised errors, (steps, units, columns), if there are enough."""
    if (found := one_step(record)) is None:
        return None
    columns, (_, errors, scores) = found
    telling = ((np.abs(errors) > EXACT).sum(axis=(0, 1)) >= FEWEST_ERRORS) & (len(errors) > 2)
    return (columns[telling], innovations.standardised(scores[..., telling])) if telling.any() else None


def _of_one_step_errors(record: Record, columns: Array, scores: Array) -> list[Check]:
    prepared = record.prepared
    names = record.modelled.column_labels[prepared.columns[columns]]

    def concern(found: Statistic, names: pd.Index, words: str) -> str:
        where = f" of {quoted(names[found.column])}" * (len(prepared.columns) > 1)
        return f"The one-step errors{where} {words}." * found.fails

    alike, bias = innovations.strongest_autocorrelation(scores), innovations.bias(scores)
    found = [
        Check(
            "One-step errors: strongest autocorrelation",
            f"{alike.value:+z.2f} at lag {alike.lag}",
            "0",
            concern(alike, names, f"are correlated {counted(alike.lag, 'step')} apart, so a pattern is left"),
        ),
        Check(
            "One-step errors: mean, in standard deviations",
            f"{bias.value:+z.2f}",
            "0",
            concern(bias, names, f"lean one way: forecasts run {'low' if bias.value > 0 else 'high'}"),
        ),
    ]
    # A switch of regime, a count or a vote is not meant to make Gaussian errors of one size.
    measured = (prepared.types.is_measured & ~prepared.types.is_cut)[columns]
    if not measured.any() or record.summary.transitions("row") is not None:
        return found
    names, scores = names[measured], scores[..., measured]
    spells, far = innovations.spells(scores), innovations.far_share(scores)
    return [
        *found,
        Check(
            "One-step errors: correlation of their size with the last few",
            f"{spells.value:+z.2f}",
            "0",
            concern(spells, names, "change in size over time, so intervals are at times too narrow"),
        ),
        Check(
            f"One-step errors beyond {innovations.FAR:g} standard deviations",
            f"{far.value:.2%}",
            f"{2 * ndtr(-innovations.FAR):.2%}",
            concern(far, names, "have heavy tails, so some values will fall far outside their intervals"),
        ),
    ]


def _noise_left(sample: Block, record: Record) -> Check:
    """Every other check looks for too much in the residuals, and so would pass a fit that copies the data."""
    total = max(float(mean_square(sample.data)), 1e-300)
    real, simulated = (
        float(mean_square(cells - sample.signal) / total) for cells in (sample.data, sample.simulated)
    )
    concern = (
        "The fit leaves next to no noise, so it cannot be checked. Either the table is exact, as computed "
        "columns are, or the fit merely repeats it."
    )
    absorbed = real < policy.ABSORBED * min(simulated, 1)
    if record.prepared.is_curved.any() or record.prepared.types.has_log_link.any():
        # A few draws on a logarithmic scale can outweigh all the others, so the fitted scale must agree.
        own, drawn = (float(mean_square(cells)) for cells in (sample.residuals, sample.simulated_residuals))
        absorbed &= own < policy.ABSORBED * drawn or record.summary.dense_signal is not None
    empty = real < policy.NO_NOISE or absorbed
    # A walk that is seen exactly has all of its noise in its steps.
    failed = empty and record.summary.dense_signal is None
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
