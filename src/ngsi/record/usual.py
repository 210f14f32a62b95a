"""From a finished analysis to what its usual rows are like."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.fit.trimmed import fit_reference, large_groups
from ngsi.matrix.observe.cells import noise_floor
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.outcome import Summary
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.registry import ordered_axes, root_rule
from ngsi.model.odd import NormalScale, Scored, Usual
from ngsi.record.modelling import training_rows
from ngsi.record.window import some_rows

SAMPLED_CELLS, MOST_ROWS = 300_000, 5000
MOST_ROUNDING = 0.01


def chained_axis(summary: Summary) -> str:
    """Where the root is a chain, "row" or "column"; otherwise nothing."""
    if summary.dense_signal is None:
        return ""
    return "row" if "row" in ordered_axes(summary.structure) else "column"


def _normal_scale(prepared: Prepared, summary: Summary) -> NormalScale:
    margins, width = prepared.observation, len(prepared.columns)
    if margins is None:
        margins = Observation.gaussian(np.zeros(width), np.ones(width))
        if prepared.season is not None:
            margins = replace(margins, effects=prepared.season.coefficients)
    chained = chained_axis(summary) == "column"
    scale = NormalScale(prepared.encoding, margins.for_average_rows(0), prepared.row_scale, chained)
    labels, rows = _labels(summary), sampled_rows(prepared)
    if (large := large_groups(np.bincount(labels)))[labels].all():
        return scale
    rows = rows[large[labels[rows]]]
    return scale.unwarping(training_rows(prepared, rows), np.eye(len(large))[labels[rows]])


def _labels(summary: Summary) -> Array:
    if (rule := root_rule(summary.structure)) is not None:
        return rule.pieces(summary.rows.codes)
    memberships = summary.rows.memberships
    return np.zeros(len(summary.rows.codes), int) if memberships is None else memberships.argmax(axis=1)


def sampled_rows(prepared: Prepared) -> Array:
    return some_rows(len(prepared.rows), min(SAMPLED_CELLS // len(prepared.columns), MOST_ROWS))


def usual_of(
    prepared: Prepared, summary: Summary, scored: Callable[[NormalScale, Array], Scored] | None = None
) -> Usual:
    """``scored`` gives the scores of some prepared rows, where those are not of each row alone."""
    rows, labels, rank = sampled_rows(prepared), _labels(summary), summary.rows.codes.shape[1]
    with one_thread(), np.errstate(all="ignore"):
        scale, known = _normal_scale(prepared, summary), training_rows(prepared, rows)
        sample = scale.scored(known) if scored is None else scored(scale, rows)
        _, _, scores, variances = sample.scores
        rounding = np.nan_to_num(variances).mean(axis=0)
        rounding += prepared.types.is_measured * noise_floor(prepared.values, None)
        rounding += prepared.types.is_measured * np.minimum(prepared.steps**2 / 12, MOST_ROUNDING)
        some = ~np.isnan(scores).all(axis=1)
        reference = fit_reference(scores[some], rounding, labels[rows[some]], np.bincount(labels), rank)
        return Usual.of(scale, reference, known, sample)
