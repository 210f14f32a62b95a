"""Guesses for the gaps of a prepared matrix.

A structure is picked for predicting whole rows and columns, which is not quite the same as predicting one
cell from the rest of its row: a spectrum is best filled from its neighbouring wavelengths, whatever it holds
as a whole. So some observed cells are hidden in a trial, and local predictors get a say in the answer if
they clearly help there. The same trial calibrates the standard deviations.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.outcome import Summary
from ngsi.matrix.prepare.screening import row_blocks

MOST_CELLS, MOST_COLUMNS = 1_000_000, 2000
"""Past this size a trial would cost more than the search did, and the structure alone fills the gaps."""
TRIAL_SHARE, TRIAL_CELLS, MOST_TRIALS, FEWEST_TRIAL_CELLS = 0.08, 1500, 6, 100
NEAR_COLUMNS, WIDE_COLUMNS, ROUNDS = 20, 60, 3
NEIGHBOURS, MOST_DONORS = 8, 2000
MOST_LEVELS = 20
RIDGES = np.geomspace(1e-8, 30, 18)


@dataclass
class Guesses:
    """For each NaN cell, in the order of ``np.nonzero``."""

    mean: Array
    variance: Array


def fill(
    values: Array,
    steps: Array,
    summary: Summary,
    refit: Callable[[Array], Summary] | None,
    seed: int,
) -> Guesses:
    """``summary`` is the fit to ``values``. ``refit`` repeats it with more gaps; None means no trial."""
    gaps = np.isnan(values)
    guesses = _from_structure(summary, gaps)
    if refit and values.size <= MOST_CELLS and values.shape[1] <= MOST_COLUMNS:
        # A stream of its own: gaps that were planted with the same seed would be the very cells it draws.
        rng = np.random.default_rng([seed, *b"trial"])
        guesses = _blended(values, steps, guesses, refit, rng)
    # A vote or a rating cannot lie beyond the ends of its scale.
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    bounded = high - low < MOST_LEVELS * steps
    if bounded.any():
        columns = np.nonzero(gaps)[1]
        ends = np.where(bounded, low, -np.inf)[columns], np.where(bounded, high, np.inf)[columns]
        guesses.mean = guesses.mean.clip(*ends)
    return guesses


def _blended(
    values: Array, steps: Array, own: Guesses, refit: Callable[[Array], Summary], rng: np.random.Generator
) -> Guesses:
    try:
        trials = [_trial(values, steps, hidden, refit) for hidden in _trial_cells(np.isnan(values), rng)]
    except InputError:  # the structure cannot be fitted with fewer cells
        return own
    if sum(len(truth) for truth, *_ in trials) < FEWEST_TRIAL_CELLS:
        return own
    truth, means, variances = (np.concatenate(parts, axis=-1) for parts in zip(*trials, strict=True))
    weights = _blend(means - truth)
    stretch = _stretch((weights @ means - truth) ** 2 / (weights @ variances))
    if weights[0] == 1:
        return Guesses(own.mean, stretch * own.variance)
    means, variances = _all_predictors(values, steps, own)
    return Guesses(weights @ means, stretch * (weights @ variances))


def _from_structure(summary: Summary, gaps: Array) -> Guesses:
    mean = np.concatenate([summary.signal(block)[gaps[block]] for block in row_blocks(gaps)])
    return Guesses(mean, summary.variance_of_gaps(gaps))


def _trial_cells(gaps: Array, rng: np.random.Generator) -> list[Array]:
    """Disjoint sets of observed cells, none of which leaves a row empty or a column with under three."""
    turn = rng.random(gaps.shape) // TRIAL_SHARE
    found = []
    for trial in range(min(MOST_TRIALS, int(np.ceil(TRIAL_CELLS / (TRIAL_SHARE * (~gaps).sum()))))):
        left = ~gaps & (turn != trial)
        found.append(~gaps & ~left & left.any(axis=1, keepdims=True) & (left.sum(axis=0) >= 3))
    return [hidden for hidden in found if hidden.any()]


def _trial(
    values: Array, steps: Array, hidden: Array, refit: Callable[[Array], Summary]
) -> tuple[Array, Array, Array]:
    thinned = np.where(hidden, np.nan, values)
    gaps = np.isnan(thinned)
    means, variances = _all_predictors(thinned, steps, _from_structure(refit(thinned), gaps))
    return values[hidden], means[:, hidden[gaps]], variances[:, hidden[gaps]]


def _all_predictors(values: Array, steps: Array, own: Guesses) -> tuple[Array, Array]:
    gaps = np.isnan(values)
    filled = values.copy()
    filled[gaps] = own.mean
    others = values.shape[1] - 1
    # The closest columns may all say the same thing, so the wide set reaches down to the least related.
    count = min(others, WIDE_COLUMNS)
    wide = np.arange(count) + ((others - count) * np.linspace(0, 1, count) ** 3).astype(int)
    choices = [wide, np.arange(NEAR_COLUMNS)] if others > 2 * NEAR_COLUMNS else [wide]
    regressions = [_from_related_columns(filled, gaps, steps, places) for places in choices]
    guesses = [own, _from_similar_rows(filled, gaps), *regressions]
    return np.array([g.mean for g in guesses]), np.array([g.variance for g in guesses]).clip(1e-12)


def _blend(errors: Array) -> Array:
    """Weights that sum to 1. The structure keeps all the weight unless the blend is clearly better."""
    alone = np.eye(len(errors))[0]
    # The heavy last equation holds the sum of the weights at 1.
    system = np.vstack([errors.T / (np.linalg.norm(errors[0]) or 1.0), np.full(len(errors), 100.0)])
    weights: Array = nnls(system, np.append(np.zeros(errors.shape[1]), 100.0))[0]
    weights /= weights.sum()
    # Absolute errors too, because a few large squares can hide a real gain.
    gains = [np.abs(errors[0]) ** power - np.abs(weights @ errors) ** power for power in (1, 2)]
    return weights if any(g.mean() > 2.5 * g.std() / np.sqrt(len(g)) for g in gains) else alone


def _stretch(squared_scores: Array) -> float:
    """The factor on the variances with which the 90% intervals would have covered 90% of the trial cells."""
    return float(np.quantile(squared_scores, 0.9) / 1.6449**2)


def _from_related_columns(filled: Array, gaps: Array, steps: Array, places: Array) -> Guesses:
    """Ridge regressions of each column on others, chosen by their ``places`` in the order of correlation."""
    centre, spread = filled.mean(axis=0), filled.std(axis=0).clip(1e-12)
    scores = np.asfortranarray((filled - centre) / spread)
    rounding = (steps / spread) ** 2 / 12
    variance = np.zeros(filled.shape[1])
    targets = np.flatnonzero(gaps.any(axis=0))
    strength = np.abs(scores[:, targets].T @ scores)
    strength[np.arange(len(targets)), targets] = -1
    related = np.argsort(-strength, axis=1)[:, places]
    for _ in range(ROUNDS):
        for column, others in zip(targets, related, strict=True):
            missing, inputs = gaps[:, column], scores[:, others]
            known = scores[~missing, column]
            guess, variance[column] = _ridge(inputs[~missing], known, inputs[missing], rounding[column])
            # One wild extrapolation would spread to the columns that come after.
            scores[missing, column] = guess.clip(known.min() - np.ptp(known), known.max() + np.ptp(known))
    return Guesses((scores * spread + centre)[gaps], (variance * spread**2)[np.nonzero(gaps)[1]])


def _ridge(inputs: Array, outputs: Array, queries: Array, rounding: float) -> tuple[Array, float]:
    """Predictions under the penalty with the most evidence, and the leave-one-out squared error."""
    count, middle, level = len(inputs), inputs.mean(axis=0), outputs.mean()
    inputs, outputs = inputs - middle, outputs - level
    power, axes = np.linalg.eigh(inputs.T @ inputs)
    power, turned, penalties = power.clip(0), inputs @ axes, count * RIDGES[:, None]
    cross = outputs @ turned
    squares = np.maximum(
        outputs @ outputs - (cross**2 / (power + penalties)).sum(axis=1), count * rounding + 1e-12
    )
    penalty = penalties[np.argmin((count - 1) * np.log(squares) + np.log1p(power / penalties).sum(axis=1))]
    slopes = cross / (power + penalty)
    left_out = (turned @ slopes - outputs) / (1 - 1 / count - turned**2 @ (1 / (power + penalty))).clip(1e-9)
    return (queries - middle) @ (axes @ slopes) + level, float(np.mean(left_out**2))


def _from_similar_rows(filled: Array, gaps: Array) -> Guesses:
    """The mean of each gap's column over the nearest rows that have it."""
    donors = np.arange(0, len(filled), -(-len(filled) // MOST_DONORS))
    pool, known = filled[donors], ~gaps[donors]
    count = min(3 * NEIGHBOURS, len(donors) - 1)
    fallback = filled.mean(axis=0), filled.var(axis=0)
    means, variances = [], []
    wanting = np.flatnonzero(gaps.any(axis=1))
    for block in row_blocks(wanting, max(len(donors), count * filled.shape[1])):
        rows = wanting[block]
        distance = (pool**2).sum(axis=1) - 2 * filled[rows] @ pool.T
        distance[rows[:, None] == donors] = np.inf
        nearest = np.argsort(distance, axis=1)[:, :count]
        row, column = np.nonzero(gaps[rows])
        cells, usable = pool[nearest[row], column[:, None]], known[nearest[row], column[:, None]]
        place = usable.cumsum(axis=1)
        weights = usable * (place <= NEIGHBOURS) / (place + 1)
        total = weights.sum(axis=1)
        mean = np.where(total > 0, (weights * cells).sum(axis=1) / total.clip(1e-9), fallback[0][column])
        means.append(mean)
        variances.append(
            ((weights * (cells - mean[:, None]) ** 2).sum(axis=1) + 0.1 * fallback[1][column]) / (total + 0.1)
        )
    return Guesses(np.concatenate(means), np.concatenate(variances))
