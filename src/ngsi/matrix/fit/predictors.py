"""Local guesses at a gap, from related columns and from similar rows."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.outcome import PredictiveMoments

NEAR_COLUMNS, WIDE_COLUMNS, ROUNDS = 20, 60, 3
NEIGHBOURS, MOST_DONORS = 8, 2000
FOREST_COLUMNS, FOREST_ROWS, TREES = 80, 2000, 40
KERNEL_ROWS, KERNEL_NOISES = 400, np.geomspace(1e-4, 10, 12)[:, None]
RIDGES = np.geomspace(1e-8, 30, 18)


def all_predictors(values: Array, steps: Array, own: PredictiveMoments) -> tuple[Array, Array]:
    gaps = np.isnan(values)
    filled = values.copy()
    filled[gaps] = own.mean
    others = values.shape[1] - 1
    # The closest columns may all say the same thing, so the wide set reaches down to the least related.
    count = min(others, WIDE_COLUMNS)
    wide = np.arange(count) + ((others - count) * np.linspace(0, 1, count) ** 3).astype(int)
    choices = [wide, np.arange(NEAR_COLUMNS)] if others > 2 * NEAR_COLUMNS else [wide]
    regressions = [_from_related_columns(filled, gaps, steps, places) for places in choices]
    guesses = [own, from_similar_rows(filled, gaps), *regressions]
    if values.shape[1] <= FOREST_COLUMNS:
        first = values.copy()
        first[gaps] = (own.mean + guesses[1].mean + regressions[0].mean) / 3
        guesses += [_from_forests(first, gaps), _from_smooth_surfaces(first, gaps)]
    return np.array([g.mean for g in guesses]), np.array([g.variance for g in guesses]).clip(1e-12)


def _from_related_columns(filled: Array, gaps: Array, steps: Array, places: Array) -> PredictiveMoments:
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
    return PredictiveMoments((scores * spread + centre)[gaps], (variance * spread**2)[np.nonzero(gaps)[1]])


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


def from_similar_rows(filled: Array, gaps: Array) -> PredictiveMoments:
    """The mean of each gap's column over the nearest rows that have it."""
    donors = np.arange(0, len(filled), -(-len(filled) // MOST_DONORS))
    pool, known = filled[donors], ~gaps[donors]
    metric = 1 / np.maximum(filled.var(axis=0), 1e-24)
    count = min(3 * NEIGHBOURS, len(donors) - 1)
    fallback = filled.mean(axis=0), filled.var(axis=0)
    means, variances = [], []
    wanting = np.flatnonzero(gaps.any(axis=1))
    for block in row_blocks(wanting, max(len(donors), count * filled.shape[1])):
        rows = wanting[block]
        distance = pool**2 @ metric - 2 * (filled[rows] * metric) @ pool.T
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
    return PredictiveMoments(np.concatenate(means), np.concatenate(variances))


def _from_smooth_surfaces(filled: Array, gaps: Array) -> PredictiveMoments:
    """A Gaussian process for each column. It follows gentle curves with far fewer rows than trees need."""
    centre, spread = filled.mean(axis=0), filled.std(axis=0).clip(1e-12)
    scores, mean, variance = (filled - centre) / spread, np.zeros(filled.shape), np.zeros(filled.shape[1])
    for column in np.flatnonzero(gaps.any(axis=0)):
        inputs, missing = np.delete(scores, column, axis=1), np.flatnonzero(gaps[:, column])
        known = np.flatnonzero(~gaps[:, column])[evenly(len(gaps) - len(missing), KERNEL_ROWS)]
        own, outputs = inputs[known], scores[known, column]
        # A column counts in the distances by its slope in a ridge regression, and a little in any case.
        slopes = np.abs(np.linalg.solve(own.T @ own + 0.02 * len(own) * np.eye(own.shape[1]), outputs @ own))
        inputs *= np.sqrt(slopes / (slopes.sum() + 1e-12) + 0.3 / len(slopes))
        power, axes = np.linalg.eigh(_kernel(inputs[known], inputs[known]))
        turned, powers = outputs @ axes, power + KERNEL_NOISES
        costs = len(known) * np.log((turned**2 / powers).sum(axis=1) + 1e-12) + np.log(powers).sum(axis=1)
        inverse = 1 / powers[costs.argmin()]
        weights = axes @ (turned * inverse)
        variance[column] = np.mean((weights / (axes**2 @ inverse)) ** 2)  # each row left out in turn
        for block in row_blocks(missing, 4 * len(known)):
            mean[missing[block], column] = _kernel(inputs[missing[block]], inputs[known]) @ weights
    return PredictiveMoments((mean * spread + centre)[gaps], (variance * spread**2)[np.nonzero(gaps)[1]])


def _kernel(first: Array, second: Array) -> Array:
    """Matérn's of order 3/2, and a linear one."""
    distance = 0.7 * cdist(first, second)
    return np.asarray((1 + distance) * np.exp(-distance) + 0.3 * first @ second.T)


def _from_forests(filled: Array, gaps: Array) -> PredictiveMoments:
    """Randomised trees for each column, which follow thresholds and curves that no structure here has."""
    from sklearn.ensemble import ExtraTreesRegressor

    variance, filled = np.zeros(filled.shape), filled.copy()
    for column in np.flatnonzero(gaps.any(axis=0)):
        inputs, missing = np.delete(filled, column, axis=1).astype(np.float32), gaps[:, column]
        known = np.flatnonzero(~missing)[evenly(int((~missing).sum()), FOREST_ROWS)]
        share = min(1.0, 16 / inputs.shape[1])
        forest = ExtraTreesRegressor(
            TREES, max_features=share, min_samples_leaf=1 + len(known) // 400, random_state=0
        )
        trees = forest.fit(inputs[known], filled[known, column]).estimators_
        votes = np.array([tree.predict(inputs[missing], check_input=False) for tree in trees])
        filled[missing, column] = votes.mean(axis=0)
        variance[missing, column] = votes.var(axis=0) + 0.01 * filled[known, column].var()
    return PredictiveMoments(filled[gaps], variance[gaps])
