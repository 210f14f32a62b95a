"""Predictive moments for the gaps of a prepared matrix.

A structure is picked for predicting whole rows and columns, which is not quite the same as predicting one
cell from the rest of its row: a spectrum is best filled from its neighbouring wavelengths, whatever it holds
as a whole. So some observed cells are hidden in a trial, and local predictors get a say in the answer if
they clearly help there. The same trial corrects the standard deviations, if they are clearly off.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array, dot_rows, scatter, square_root
from ngsi.matrix.fit.predictors import Rows, all_predictors, from_similar_rows
from ngsi.matrix.outcome import PredictiveMoments
from ngsi.matrix.prepare.prepared import Prepared

MOST_CELLS, MOST_COLUMNS = 1_000_000, 2000
"""Past this size a trial would take long, and the structure alone fills the gaps."""
TRIAL_SHARES, TRIAL_CELLS = (0.05, 0.125), 1000
"""The share of the observed cells that one trial hides, and how many it aims at."""
MOST_TRIALS, ENOUGH_CELLS, FEWEST_TRIAL_CELLS = 5, 180, 50
"""Each trial refits the model, so only a small table has more than one."""
BORROWED_CELLS = 60
EVEN_CELLS = 30
"""The pull toward equal weights. Weights that are fitted to few cells do worse than a plain average."""
HELPS, MISCOVERS = 1.5, 2.5
"""In standard errors: the gain that admits a blend, and the miss that corrects a model's own intervals."""
CONTRADICTS = 2.0
"""How many times farther out a row may be against the correlations than column by column."""
COVERAGE, REACH = 0.9, 1.6449
POWER_RIDGE = 50
"""Squared errors are so noisy that their growth with a row's gaps is drawn toward none."""


class _Outcome(NamedTuple):
    """Of the hidden cells. The first two have a line for each predictor."""

    errors: Array
    variances: Array
    columns: Array
    row_gaps: Array
    """How many cells each one's row lacked."""


def refined(
    prepared: Prepared,
    values: Array,
    own: PredictiveMoments,
    refit: Callable[[Array], PredictiveMoments],
    seed: int,
) -> PredictiveMoments:
    """``own`` is the structure's guess at ``values``. ``refit`` repeats it with more cells hidden."""
    steps, gaps = prepared.steps * (prepared.types.power == 1), np.isnan(values)
    share = float(np.clip(TRIAL_CELLS / (~gaps).sum(), *TRIAL_SHARES))
    # A stream of its own: gaps that were planted with the same seed would be the very cells it draws.
    turns = np.random.default_rng([seed, *b"trial"]).random(gaps.shape) // share
    for indicators in (prepared.column_index[choice.asked] for choice in prepared.choices if choice.asked):
        turns[:, indicators] = turns[:, indicators[:1]]
    # A non-detect has no true value to be tried against.
    turns[prepared.censored_cells()[:2]] = -1
    return _restrained(values, _blended(values, steps, own, refit, _trial_cells(gaps, turns, share)))


def _restrained(values: Array, found: PredictiveMoments) -> PredictiveMoments:
    """A guess beyond its column's range gives way to similar rows' if its row's cells contradict each other.

    A line may be followed for a row that is far out along it, but not for one with a few slips. Such rows are
    too rare for the trial to judge.
    """
    gaps, filled = np.isnan(values), values.copy()
    filled[gaps] = found.mean
    beyond = (filled < np.nanmin(values, axis=0)) | (filled > np.nanmax(values, axis=0))
    far, width = beyond.any(axis=1), values.shape[1]
    if not far.any() or (~far).sum() < 2 * width:
        return found
    scores = (filled - filled[~far].mean(axis=0)) / filled[~far].std(axis=0).clip(1e-12)
    correlations, kept = scatter(scores[~far]) + 1e-3 * np.eye(width), np.ones(len(values))
    for row in np.flatnonzero(far):
        own = scores[row, known := ~gaps[row]]
        distance = own @ np.linalg.solve(correlations[np.ix_(known, known)], own)
        kept[row] = min(1, CONTRADICTS * max(own @ own, len(own), 1) / (distance + 1e-12)) ** 2
    shares = ((1 - kept[:, None]) * beyond)[gaps]
    # The doubted guesses must not choose the similar rows.
    filled = np.where(beyond & (kept < 1)[:, None], np.nanmedian(values, axis=0), filled)
    steps = (
        from_similar_rows(Rows(filled, gaps, np.arange(len(gaps)))).mean - found.mean if shares.any() else 0
    )
    return PredictiveMoments(found.mean + shares * steps, found.variance + shares * steps**2)


def _blended(
    values: Array,
    steps: Array,
    own: PredictiveMoments,
    refit: Callable[[Array], PredictiveMoments],
    hidden: list[Array],
) -> PredictiveMoments:
    if sum(cells.sum() for cells in hidden) < FEWEST_TRIAL_CELLS:
        return own
    try:
        trials = [(cells, refit(cells)) for cells in hidden]
    except InputError:  # the structure cannot be fitted with fewer cells
        return own
    guesses, (errors, variances, columns, row_gaps) = _tried(values, steps, own, trials)
    standard = errors / np.maximum(np.nanstd(values, axis=0), 1e-12)[columns]
    # A few cells that every predictor misses by far must not set the weights.
    misses = np.abs(standard).mean(axis=0)
    standard /= np.sqrt(np.maximum(misses / (2 * misses.mean() + 1e-300), 1))
    common = standard @ standard.T / len(columns)
    blend = _least_squares(common)
    common += EVEN_CELLS / len(columns) * (blend @ common @ blend) * np.eye(len(common))
    if not _helps(_least_squares(common) @ standard, standard[0]):
        scores = errors[0] ** 2 / variances[0]
        return PredictiveMoments(own.mean, own.variance * (_stretch(scores) if _miscovers(scores) else 1))
    # Columns differ in what predicts them. Each is drawn toward the common blend as far as need be.
    weights = np.tile(_least_squares(common), (values.shape[1], 1))
    for column in np.unique(columns):
        mine = standard[:, columns == column]
        weights[column] = _least_squares(
            mine @ mine.T + BORROWED_CELLS * common * np.mean(mine**2) / np.mean(standard**2)
        )
    scores = dot_rows(weights[columns], errors.T) ** 2 / dot_rows(weights[columns], variances.T)
    lines, columns = np.nonzero(np.isnan(values))
    stretch, weights = _stretches(scores, row_gaps, np.bincount(lines)[lines]), weights[columns]
    return PredictiveMoments(
        dot_rows(weights, guesses.mean.T), stretch * dot_rows(weights, guesses.variance.T)
    )


def _trial_cells(gaps: Array, turns: Array, share: float) -> list[Array]:
    """Disjoint sets of observed cells, none of which leaves a row empty or a column with under three."""
    found = []
    for trial in range(min(MOST_TRIALS, int(np.ceil(ENOUGH_CELLS / (share * (~gaps).sum()))))):
        left = ~gaps & (turns != trial)
        found.append(~gaps & ~left & left.any(axis=1, keepdims=True) & (left.sum(axis=0) >= 3))
    return [hidden for hidden in found if hidden.any()]


def _tried(
    values: Array, steps: Array, own: PredictiveMoments, trials: list[tuple[Array, PredictiveMoments]]
) -> tuple[PredictiveMoments, _Outcome]:
    """Every predictor's guesses at the gaps, and how it fared on the hidden cells."""
    rows, tables, first = [np.arange(len(values))], [values], [np.array([own.mean, own.variance])]
    for hidden, refitted in trials:
        thinned, touched = np.where(hidden, np.nan, values), np.asarray(hidden.any(axis=1))
        rows.append(np.flatnonzero(touched))
        tables.append(thinned[touched])
        first.append(
            np.array([refitted.mean, refitted.variance])[:, touched[np.nonzero(np.isnan(thinned))[0]]]
        )
    originals, stacked = np.concatenate(rows), np.vstack(tables)
    means, variances = all_predictors(stacked, originals, steps, PredictiveMoments(*np.hstack(first)))
    lines, columns = np.nonzero(np.isnan(stacked))
    truth, real = values[originals[lines], columns], lines < len(values)
    known = ~np.isnan(truth)
    guesses = PredictiveMoments(means[:, real], variances[:, real])
    row_gaps = np.isnan(stacked).sum(axis=1)[lines]
    return guesses, _Outcome(*(part[..., known] for part in (means - truth, variances, columns, row_gaps)))


def _helps(errors: Array, own_errors: Array) -> bool:
    # Absolute errors too, because a few large squares can hide a real gain.
    gains = [np.abs(own_errors) ** power - np.abs(errors) ** power for power in (1, 2)]
    return any(gain.mean() > HELPS * gain.std() / np.sqrt(len(gain)) for gain in gains)


def _least_squares(products: Array) -> Array:
    """Weights of at least 0 and a sum of 1 that give errors with these products their least square."""
    root = square_root(products / (np.trace(products) + 1e-300) + 1e-9 * np.eye(len(products))).T
    # The heavy last equation holds the sum of the weights at 1.
    weights = nnls(np.vstack([root, np.full(len(root), 100.0)]), np.append(np.zeros(len(root)), 100.0))[0]
    return weights / weights.sum()


def _stretch(squared_scores: Array) -> float:
    """The factor on the variances with which the 90% intervals cover 90% of cells like the trial's."""
    return float(np.quantile(squared_scores, COVERAGE, method="weibull") / REACH**2)


def _stretches(squared_scores: Array, tried_gaps: Array, row_gaps: Array) -> Array:
    """The same, in rows with so many gaps. Errors grow with those, and a trial's rows have more of them."""
    logs, sizes = np.log(tried_gaps), np.minimum(squared_scores, np.quantile(squared_scores, 0.95)) + 1e-12
    power = max((logs - logs.mean()) @ sizes / sizes.mean() / (len(logs) * logs.var() + POWER_RIDGE), 0)
    reached = row_gaps.clip(tried_gaps.min(), tried_gaps.max())
    return np.asarray(_stretch(squared_scores / tried_gaps**power) * reached**power)


def _miscovers(squared_scores: Array) -> bool:
    missed = abs(np.mean(squared_scores < REACH**2) - COVERAGE)
    return bool(missed > MISCOVERS * np.sqrt(COVERAGE * (1 - COVERAGE) / len(squared_scores)))
