"""Predictive moments for a result's gaps, in linear units: its model's, and their refinement."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.algebra.autoregression import Autoregression
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.algebra.stacks import one_thread
from ngsi.matrix.fit.imputation import MOST_CELLS, MOST_COLUMNS, refined
from ngsi.matrix.fit.whole import fit_whole
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.outcome import PredictiveMoments, Summary
from ngsi.matrix.prepare.prepared import Prepared
from ngsi.matrix.rules.registry import ordered_axes
from ngsi.model.distribution import Distribution
from ngsi.model.filling import Fills
from ngsi.record import modelling
from ngsi.record.memory import remembered
from ngsi.record.observed import non_detect_moments
from ngsi.record.record import Record


@remembered
def own_guesses(record: Record) -> PredictiveMoments:
    if _is_smoothed(record):
        return _from_smoother(record, record.summary, np.isnan(dense(record.prepared.values)))
    relations, settled = record.schema.relations, None
    if relations.formulas or relations.constants:
        settled = Fills.around(record.schema, dense(record.modelled.values), record.table).known
        settled[tuple(record.prepared.outliers.T)] = np.nan
    return _from_model(record.prepared, record.distribution, settled)


def refined_guesses(record: Record) -> PredictiveMoments:
    """Kept in the record, since the trial refits the model."""
    prepared, (rows, columns) = record.prepared, record.prepared.values.shape
    # Whoever fixed the structure wants its own answer, and whoever cut the search short wants it now.
    wanted = record.options.structure is None and record.complete
    if record.guesses is None and wanted and rows * columns <= MOST_CELLS and columns <= MOST_COLUMNS:
        own, refit = own_guesses(record), partial(_with_more_hidden, record)
        with one_thread(), np.errstate(all="ignore"):
            record.guesses = refined(prepared, _linear_cells(record), own, refit, record.options.seed)
    return record.guesses or own_guesses(record)


def _is_smoothed(record: Record) -> bool:
    """The model takes each row alone, and so would miss what the neighbours in a series say."""
    return record.row_model is None or "row" in ordered_axes(record.structure)


def _with_more_hidden(record: Record, hidden: Array) -> PredictiveMoments:
    """From the picked model, fitted without those cells. A trial cannot tell whether it was polished."""
    prepared, seed = record.prepared, record.options.seed
    values = np.where(hidden, np.nan, dense(prepared.values))
    if _is_smoothed(record):
        fit = fit_whole(values, record.structure, seed=seed, hurry=True, **prepared.setting)
        return _from_smoother(record, fit.summary, np.isnan(values))
    thinned = replace(prepared, values=values)
    rows = modelling.refitted(thinned, record.fitted, seed, record.distribution, hurry=True)
    return _from_model(thinned, modelling.distribution_of(thinned, rows).warped(record.distribution.warps))


def _from_model(
    prepared: Prepared, distribution: Distribution, settled: Array | None = None
) -> PredictiveMoments:
    """With the ``settled`` input, a gap that the table settles is known, and informs the others."""
    parts = []
    for block in row_blocks(prepared.rows, 4 * len(prepared.columns)):
        known = modelling.training_rows(prepared, np.arange(len(prepared.rows))[block])
        gaps = np.isnan(known.cells)
        if settled is not None:
            numbers = settled[prepared.rows[block]]
            known.cells[gaps] = prepared.encode(numbers, np.nan * numbers)[0][gaps]
        parts.append([part[gaps] for part in distribution.completed(known)])
    return PredictiveMoments(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def _from_smoother(record: Record, summary: Summary, gaps: Array) -> PredictiveMoments:
    guesses = from_signal(record.prepared, _with_drift(record.prepared, summary, gaps), gaps)
    if record.prepared.total is None:
        return guesses
    mean, variance = _linear_cells(record), np.zeros(gaps.shape)
    mean[gaps], variance[gaps] = guesses.mean, guesses.variance
    return PredictiveMoments(*(part[gaps] for part in record.prepared.given_total(mean, variance)))


def _with_drift(prepared: Prepared, summary: Summary, gaps: Array) -> Summary:
    """Where the noise of regimes is autocorrelated, a gap's neighbours tell of that too."""
    persistence = summary.extras.get("row_noise_carry")
    if persistence is None or summary.observation is not None or prepared.positions is None:
        return summary
    signal = summary.signal()
    rests = np.where(gaps, 0, dense(prepared.values) - signal)
    drift, variance = Autoregression(persistence, np.array(1e-3)).bridge(
        rests, ~gaps * 1.0, prepared.positions
    )
    variance *= ((rests - drift) ** 2 / variance).sum(axis=0, where=~gaps) / np.maximum(
        (~gaps).sum(axis=0), 1
    )
    return replace(summary, dense_signal=signal + drift, gap_variance=variance[gaps])


def from_signal(prepared: Prepared, summary: Summary, gaps: Array) -> PredictiveMoments:
    """From the fit's own signal, which in a series has been smoothed."""
    observation, noise = summary.observation, summary.noise_variance
    cells = Distribution(prepared.encoding, RowModel.independent(summary.offsets, observation or noise))
    variances, done, parts = summary.variance_of_gaps(gaps), 0, []
    for block in row_blocks(gaps):
        own, signal, variance = gaps[block], summary.signal(block), np.zeros(gaps[block].shape)
        variance[own], done = variances[done : done + own.sum()], done + own.sum()
        if observation is None:
            scales = 1.0 if prepared.row_divisors is None else prepared.row_divisors[block, None]
            signal, variance = signal * scales + prepared.season_of(block), variance * scales**2 - noise
        else:
            signal, variance = observation.in_rows(block).latent(signal, variance)
        parts.append([x[own] for x in cells.of_signal(np.where(own, signal, np.nan), variance * own)])
    return PredictiveMoments(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def _linear_cells(record: Record) -> Array:
    """The prepared matrix, with each non-detect at its fill."""
    cells = np.array(record.prepared.linear_values(record.modelled.values))
    cells[record.prepared.censored_cells()[:2]] = non_detect_moments(record)[0]
    return cells
