"""Local guesses at a gap, from related columns and from similar rows.

Each predictor is fitted once, for the gaps and for a trial alike. A trial's rows are copies with more cells
hidden, and each is predicted without its original: by leave-one-out algebra, or by trees that never saw it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, evenly
from ngsi.matrix.algebra.extra_trees import Task, votes
from ngsi.matrix.algebra.gaussian_process import Points, Process
from ngsi.matrix.algebra.lazy import row_blocks
from ngsi.matrix.outcome import PredictiveMoments

NEAR_COLUMNS, WIDE_COLUMNS = 20, 60
RIDGES = np.geomspace(1e-8, 30, 18)
NEIGHBOURS, MOST_DONORS = 8, 2000
CURVED_COLUMNS, KERNEL_ROWS, FOREST_ROWS = 80, 1500, 3000


@dataclass(frozen=True)
class Rows:
    """Cells with a first guess in each of their ``gaps``."""

    cells: Array
    gaps: Array
    originals: Array
    """For a copy, the row that it was made from; for any other row, itself."""

    @property
    def table(self) -> Array:
        """The rows that are no copies."""
        return np.flatnonzero(self.originals == np.arange(len(self.originals)))

    def columns(self, most: int) -> Iterator[Task]:
        """Each that has gaps, with its rows to learn from, its gaps, and their originals among the former."""
        table = self.table
        for column in np.flatnonzero(self.gaps.any(axis=0)):
            known, missing = table[~self.gaps[table, column]], np.flatnonzero(self.gaps[:, column])
            known, places = known[evenly(len(known), most)], np.full(len(table), -1)
            places[known] = np.arange(len(known))
            yield Task(int(column), known, missing, places[self.originals[missing]])


def all_predictors(
    values: Array, originals: Array, steps: Array, own: PredictiveMoments
) -> tuple[Array, Array]:
    """Means and variances, (predictors, gaps). The first are the model's ``own``."""
    gaps = np.isnan(values)
    centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0).clip(1e-12)
    rows, columns = Rows((values - centre) / spread, gaps, originals), np.nonzero(gaps)[1]
    rows.cells[gaps] = (own.mean - centre[columns]) / spread[columns]
    others = values.shape[1] - 1
    # The closest columns may all say the same thing, so the wide set reaches down to the least related.
    count = min(others, WIDE_COLUMNS)
    wide = np.arange(count) + ((others - count) * np.linspace(0, 1, count) ** 3).astype(int)
    choices = [wide, np.arange(NEAR_COLUMNS)] if others > 2 * NEAR_COLUMNS else [wide]
    guesses = [_from_related_columns(rows, steps / spread, places) for places in choices]
    guesses.append(from_similar_rows(rows))
    if values.shape[1] <= CURVED_COLUMNS:
        first = rows.cells.copy()
        first[gaps] = (first[gaps] + guesses[0].mean + guesses[-1].mean) / 3
        rows = replace(rows, cells=first)
        guesses += [_from_forests(rows), _from_smooth_surfaces(rows)]
    return (
        np.array([own.mean, *(guess.mean * spread[columns] + centre[columns] for guess in guesses)]),
        np.array([own.variance, *(guess.variance * spread[columns] ** 2 for guess in guesses)]).clip(1e-12),
    )


def _from_related_columns(rows: Rows, steps: Array, places: Array) -> PredictiveMoments:
    """Ridge regressions of each column on others, chosen by their ``places`` in the order of correlation."""
    scores, variance = rows.cells.copy(order="F"), np.zeros(len(steps))
    strength = np.abs((table := scores[rows.table]).T @ table)
    np.fill_diagonal(strength, -1)
    related = np.argsort(-strength, axis=1)[:, places]
    for column, known, missing, left_out in rows.columns(len(scores)):
        inputs, outputs = scores[:, related[column]], scores[known, column]
        guess, variance[column] = _ridge(
            inputs[known], outputs, inputs[missing], left_out, steps[column] ** 2 / 12
        )
        # One wild extrapolation would spread to the columns that come after.
        reach = np.ptp(outputs)
        scores[missing, column] = guess.clip(outputs.min() - reach, outputs.max() + reach)
    return PredictiveMoments(scores[rows.gaps], variance[np.nonzero(rows.gaps)[1]])


def _ridge(
    inputs: Array, outputs: Array, queries: Array, left_out: Array, rounding: float
) -> tuple[Array, float]:
    """Predictions under the penalty with the most evidence, and the leave-one-out squared error.

    Each query is answered without its row of ``left_out``, unless that is -1.
    """
    count, middle, level = len(inputs), inputs.mean(axis=0), outputs.mean()
    inputs, outputs = inputs - middle, outputs - level
    power, axes = np.linalg.eigh(inputs.T @ inputs)
    power, turned, penalties = power.clip(0), inputs @ axes, count * RIDGES[:, None]
    cross = outputs @ turned
    squares = np.maximum(
        outputs @ outputs - (cross**2 / (power + penalties)).sum(axis=1), count * rounding + 1e-12
    )
    penalty = penalties[np.argmin((count - 1) * np.log(squares) + np.log1p(power / penalties).sum(axis=1))]
    inverse = 1 / (power + penalty)
    errors = (turned @ (cross * inverse) - outputs) / (1 - 1 / count - turned**2 @ inverse).clip(1e-9)
    queries = (queries - middle) @ axes * inverse
    pulls = (left_out >= 0) * (1 / count + dot_rows(queries, turned[left_out]))
    return level + queries @ cross + pulls * errors[left_out], float(np.mean(errors**2))


def from_similar_rows(rows: Rows) -> PredictiveMoments:
    """The mean of each gap's column over the nearest rows that have it."""
    filled, gaps, donors = rows.cells, rows.gaps, evenly(len(rows.table), MOST_DONORS)
    pool, known = filled[donors], ~gaps[donors]
    metric = 1 / np.maximum(filled.var(axis=0), 1e-24)
    count = min(3 * NEIGHBOURS, len(donors) - 1)
    fallback = filled.mean(axis=0), filled.var(axis=0)
    means, variances = [], []
    wanting = np.flatnonzero(gaps.any(axis=1))
    for block in row_blocks(wanting, max(len(donors), count * filled.shape[1])):
        own = wanting[block]
        distance = pool**2 @ metric - 2 * (filled[own] * metric) @ pool.T
        distance[rows.originals[own, None] == donors] = np.inf
        nearest = np.argpartition(distance, count - 1, axis=1)[:, :count]
        nearest = np.take_along_axis(nearest, np.take_along_axis(distance, nearest, 1).argsort(axis=1), 1)
        row, column = np.nonzero(gaps[own])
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


def _from_smooth_surfaces(rows: Rows) -> PredictiveMoments:
    """A Gaussian process for each column. It follows gentle curves with far fewer rows than trees need."""
    every, (mean, variance) = Points.of(rows.cells), np.zeros((2, *rows.cells.shape))
    for column, known, missing, left_out in rows.columns(KERNEL_ROWS):
        inputs = every.without(column)
        process = Process.tuned(inputs.take(known), rows.cells[known, column])
        mean[missing, column], variance[missing, column] = process.predict(inputs.take(missing), left_out)
    return PredictiveMoments(mean[rows.gaps], variance[rows.gaps])


def _from_forests(rows: Rows) -> PredictiveMoments:
    """Randomised trees for each column, which follow thresholds, and never stray beyond its range."""
    tasks, (mean, variance) = list(rows.columns(FOREST_ROWS)), np.zeros((2, *rows.cells.shape))
    answers = votes(rows.cells, tasks, np.random.default_rng(0))
    for (column, _, missing, _), found in zip(tasks, answers, strict=True):
        mean[missing, column], variance[missing, column] = np.nanmean(found, 0), np.nanvar(found, 0) + 0.01
    return PredictiveMoments(mean[rows.gaps], variance[rows.gaps])
