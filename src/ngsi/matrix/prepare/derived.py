"""Derived columns: the few, such as a copy or a total, that are exact linear functions of the others.

A fit would spend its components on the noise-free direction that such a column adds. Where many columns are
tied together, or the rest lack full rank too, the ties are the data's structure and are left alone.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import Dense, row_blocks
from ngsi.matrix.prepare.screening import BLOCK_COLUMNS, sample_rows
from ngsi.saved import Saved

EXACT = 1e-4
"""The residual, as a share of a column's spread, that rounding in a file can explain."""
NEEDED = 5.0
"""How many standard errors a source's weight must lie from 0."""
MOST_DERIVED, FEWEST_ROWS, PROBED_COLUMNS = 50, 5, 60
ENOUGH_ROWS, PROBED_CELLS = 40, 4_000_000

Relation = tuple[int, Array]
"""A column and the columns that it may be a function of."""


@dataclass
class Derived(Saved, saved_as="derived columns"):
    """``input[:, columns] == input @ weights.T + intercepts``, with no weight on a derived column."""

    columns: Array = field(default_factory=lambda: np.empty(0, int))
    weights: Array = field(default_factory=lambda: np.empty((0, 0)))
    intercepts: Array = field(default_factory=lambda: np.empty(0))

    def formulas(self) -> list[tuple[int, Array, Array, float]]:
        """Each derived column with its sources, their weights and the intercept."""
        return [
            (int(column), np.flatnonzero(weights), weights[weights != 0], float(intercept))
            for column, weights, intercept in zip(self.columns, self.weights, self.intercepts, strict=True)
        ]

    def restore(self, rows: Array) -> None:
        """Work out the derived columns of full-width rows, in place."""
        for column, sources, weights, intercept in self.formulas():
            rows[:, column] = rows[:, sources] @ weights + intercept


def derived_columns(matrix: Dense, columns: Array) -> Derived:
    """Those of the given varying columns that follow from the rest. They are sought in a sample of rows."""
    sample = sample_rows(matrix)
    # A very wide table needs few rows to tell its columns apart.
    sample = sample[evenly(len(sample), max(ENOUGH_ROWS, PROBED_CELLS // len(columns)))][:, columns]
    scores = _standardised(sample)
    most = min(MOST_DERIVED, max(3, len(columns) // 5), len(columns) // 3)
    copies = _copies(scores, most)
    if len(copies) > most:
        return Derived()
    rest = np.delete(np.arange(len(columns)), [column for column, _ in copies])
    relations = [(int(columns[column]), columns[sources]) for column, sources in copies]
    sums = _combinations(scores[:, rest] if copies else scores, most - len(copies))
    if sums is None:
        sums = _total(sample[:, rest]) if len(copies) < most else []
    relations += [(int(columns[rest[column]]), columns[rest[sources]]) for column, sources in sums]

    formulas = {
        column: formula
        for column, sources in relations
        if (formula := _formula(matrix, column, sources)) is not None
    }
    kept = ~np.isin(columns, list(formulas))
    if not formulas or not _has_full_rank(scores[:, kept]):
        return Derived()
    found = np.array(sorted(formulas))
    terms = np.array([formulas[column] for column in found])
    # The original of a copy may itself be a total.
    through, terms[:, found] = terms[:, found], 0
    terms += through @ terms
    if any(_is_mere_low_rank(weights[columns[kept]], len(found)) for weights in terms):
        return Derived()
    return Derived(found, terms[:, :-1], terms[:, -1])


def _standardised(sample: Array) -> Array:
    """Columns of mean 0 and length 1 over their observed cells, whatever their units."""
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    scores = sample / 2 - low / 2
    scores /= np.where(high > low, high / 2 - low / 2, 1)
    scores -= np.nansum(scores, axis=0) / (~np.isnan(scores)).sum(axis=0).clip(1)
    scores /= np.sqrt(np.nansum(scores**2, axis=0)).clip(1e-30)
    return np.asarray(scores)


def _copies(scores: Array, most: int) -> list[Relation]:
    """Columns that are perfectly correlated with an earlier one. Stops once there are more than ``most``."""
    gaps = np.isnan(scores)
    filled = np.where(gaps, 0, scores)
    original = np.arange(scores.shape[1])
    if gaps.any() and scores.shape[1] <= BLOCK_COLUMNS:
        seen = (~gaps).astype(float)
        shared, total = seen.T @ seen, filled.T @ seen
        covariance = filled.T @ filled - total * total.T / shared.clip(1)
        variance = (filled**2).T @ seen - total**2 / shared.clip(1)
        same = covariance**2 > (1 - EXACT**2) * variance * variance.T
        same &= (shared >= FEWEST_ROWS) & (np.minimum(variance, variance.T) > EXACT)
        original = (same | np.eye(len(same), dtype=bool)).argmax(axis=0)
    else:
        # Copies have the same projection on any direction, up to sign, so they are neighbours once sorted.
        keys = np.abs(np.random.default_rng(0).normal(size=(3, len(filled))) @ filled)
        order = np.argsort(keys[0])
        starts = np.flatnonzero(np.abs(np.diff(keys[:, order], prepend=-1)).max(axis=0) > 3 * EXACT)
        original[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))
    found: list[Relation] = []
    for column in np.flatnonzero((original != np.arange(len(original))) & (original[original] == original)):
        both = ~gaps[:, column] & ~gaps[:, original[column]]
        if len(found) <= most and _beyond_chance(scores[both, column], len(original)):
            found.append((int(column), original[[column]]))
    return found


def _beyond_chance(values: Array, width: int) -> bool:
    """Whether a column is too varied to match others by chance, as votes and rare counts can."""
    counts = np.unique(values, return_counts=True)[1]
    surprise = -counts @ np.log(counts / max(len(values), 1))
    return len(counts) > 2 and (len(counts) == len(values) or bool(surprise > 2 * np.log(width) + 12))


def _combinations(scores: Array, most: int) -> list[Relation] | None:
    """The linear ties among the columns, if they are few. None if the complete rows cannot show them."""
    complete = scores[~np.isnan(scores).any(axis=1)]
    width = scores.shape[1]
    if width > BLOCK_COLUMNS or len(complete) < width + FEWEST_ROWS:
        return None
    complete = complete - complete.mean(axis=0)
    gram = complete.T @ complete
    varying = np.flatnonzero(gram.diagonal() > EXACT**2)
    gram = gram[np.ix_(varying, varying)]
    power = np.linalg.eigvalsh(gram)
    count = int((power < EXACT**2).sum())
    if not 0 < count <= most or count == len(power) or power[count] < 1e3 * power[count - 1]:
        return []
    ties = np.linalg.eigh(gram)[1][:, :count].T
    negligible = 10 * np.sqrt(max(power[count - 1], 1e-15))
    pivots = [
        _eliminate(ties, tie, np.flatnonzero(np.abs(ties[tie:]).max(axis=0) > 0.01)[-1], swap=True)
        for tie in range(count)
    ]
    for tie in range(count):
        # A total stands alone against its parts, wherever it is in the table.
        for side in (np.flatnonzero(sign * ties[tie] > negligible) for sign in (1, -1)):
            if len(side) == 1 and (np.abs(ties[tie]) > negligible).sum() > 3:
                pivots[tie] = _eliminate(ties, tie, side[0], swap=False)
                break
    return [
        (int(varying[pivot]), varying[np.setdiff1d(np.flatnonzero(np.abs(tie) > negligible), pivots)])
        for pivot, tie in zip(pivots, ties, strict=True)
    ]


def _eliminate(ties: Array, tie: int, column: int, *, swap: bool) -> int:
    """One Gauss-Jordan step, in place, that leaves the column in the given tie alone."""
    if swap:
        best = tie + int(np.abs(ties[tie:, column]).argmax())
        ties[[tie, best]] = ties[[best, tie]]
    pivot = ties[tie] / ties[tie, column]
    ties -= np.outer(ties[:, column], pivot)
    ties[tie] = pivot / np.abs(pivot).max()
    return int(column)


def _total(sample: Array) -> list[Relation]:
    """A column that is the sum of all the others, which takes only a few complete rows to see."""
    complete = sample[~np.isnan(sample).any(axis=1)]
    if len(complete) < FEWEST_ROWS:
        return []
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.abs(2 * complete - complete.sum(axis=1, keepdims=True)).max(axis=0)
        totals = np.flatnonzero(error < EXACT * np.ptp(complete, axis=0))
    return [(int(column), np.delete(np.arange(sample.shape[1]), column)) for column in totals[-1:]]


def _formula(matrix: Dense, column: int, sources: Array) -> Array | None:
    """A weight for each column and then the intercept, if the relation holds in all rows that can show it."""
    involved = np.append(sources, column)
    sample = sample_rows(matrix)[:, involved]
    sample = sample[~np.isnan(sample).any(axis=1)]
    parts, target = sample[:, :-1], sample[:, -1]
    if not len(sources) or not _beyond_chance(target, matrix.shape[1]):
        return None
    # Not the standard deviation: a sentinel in the same rows of two columns would make them look alike.
    distance = np.abs(target - np.median(target))
    tolerance = 10 * EXACT * np.median(distance[distance > 0])
    with np.errstate(over="ignore", invalid="ignore"):
        weights = np.ones(len(sources))
        if len(sample) > len(sources) + 2 and np.ptp(target - parts.sum(axis=1)) > 1e-9 * tolerance:
            centred = sample - sample.mean(axis=0)
            size = np.abs(centred).max(axis=0).clip(1e-300)
            centred /= size
            weights = _needed_weights(centred[:, :-1], centred[:, -1]) * size[-1] / size[:-1]
        intercept = np.mean(target - parts @ weights)
        if not np.isfinite(intercept):
            return None
        for block in row_blocks(matrix, len(involved)):
            if (np.abs(matrix[block, involved] @ np.append(weights, -1) + intercept) > tolerance).any():
                return None
    terms = np.zeros(matrix.shape[1] + 1)
    terms[sources], terms[-1] = weights, intercept
    return terms


def _needed_weights(parts: Array, target: Array) -> Array:
    """By least squares, with 0 for the parts that explain no more than chance does of the rounding."""
    kept = np.arange(parts.shape[1])
    while True:
        inverse = np.linalg.pinv(parts[:, kept])
        weights = inverse @ target
        noise = np.sum((target - parts[:, kept] @ weights) ** 2) / (len(target) - len(kept) - 1)
        gains = weights**2 / np.sum(inverse**2, axis=1)
        # One at a time, since either of two like parts can stand in for the other.
        if len(kept) == 1 or not gains.min() < NEEDED**2 * noise:
            return np.bincount(kept, weights, parts.shape[1])
        kept = np.delete(kept, gains.argmin())


def _has_full_rank(scores: Array) -> bool:
    """Whether some of the columns are, near enough, as independent as their distinct rows allow."""
    some = np.nan_to_num(scores[:, :: 1 + scores.shape[1] // PROBED_COLUMNS])
    distinct = len(np.unique(some, axis=0))
    if distinct < max(FEWEST_ROWS, min(len(some) / 2, 50)):
        return False
    return bool(np.linalg.matrix_rank(some, tol=10 * EXACT) >= 0.9 * min(distinct - 1, some.shape[1]))


def _is_mere_low_rank(weights: Array, count: int) -> bool:
    """Whether a narrow table is just short of full rank: then a tie takes all columns, with odd weights."""
    sizes = np.abs(weights)
    return bool(sizes.all() and np.ptp(sizes) > 0.01 * sizes.max() and len(sizes) < 12 * count)
