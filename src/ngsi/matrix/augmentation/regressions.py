"""A whole covariance as a run of regressions, each column on a design and on the columns before it."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.special import chdtri, expit

from ngsi.matrix.algebra.arrays import Array

LEAST_VARIANCE = 1e-8
TILT, HEAVIEST = 0.75, 0.98
"""The power of a gap's odds that weighs a row, and the quantile at which weights stop. Full weights would
take away the last of the bias, and widen the intervals by more."""
NEWTON_STEPS, FALSE_TILT = 6, 0.01


class Regressions:
    """After each ``draw`` of the parameters, ``cells @ own - design @ given`` is standard normal noise."""

    own: Array
    given: Array

    def __init__(self, seen: Array, fixed: Array) -> None:
        """The noise of a ``fixed`` column stays 1, since its cells show no scale."""
        self._seen, self._fixed, self._noise = seen, fixed, np.ones(len(fixed))
        self._counts = seen.sum(axis=0).clip(1)
        # Gaps that no later cell depends on would only slow the chain down (Liu 1995).
        last = np.where(seen, np.arange(len(fixed)), -1).max(axis=1)
        self._order = np.argsort(-last, kind="stable")
        self._ends = (last[:, None] >= np.arange(len(fixed))).sum(axis=0)
        self._weights: dict[int, Array] = {}

    def tilt(self, design: Array, cells: Array) -> None:
        """Weigh the rows by how like those with gaps they are.

        No real table is quite linear, and the line that suits the known cells may miss the gaps, which lie
        elsewhere. Weights that depend on the regressors alone do no harm where the line is right.
        """
        both = np.hstack([design, cells])
        for column, seen in enumerate(self._seen.T):
            if (weights := likeness(both[:, : design.shape[1] + column], ~seen)) is not None:
                self._weights[column] = (weights / weights[seen].mean())[self._order[: self._ends[column]]]

    def draw(self, design: Array, cells: Array, rng: np.random.Generator) -> None:
        both, start, done = np.hstack([design, cells])[self._order], design.shape[1], 0
        gram, white = np.zeros((both.shape[1],) * 2), np.zeros((both.shape[1], cells.shape[1]))
        for column in reversed(range(cells.shape[1])):
            size = start + column + 1
            rows = both[: self._ends[column], :size]
            gram, done = gram[:size, :size] + rows[done:].T @ rows[done:], len(rows)
            white[:size, column] = self._drawn(column, rows, gram, rng)
        self.given, self.own = -white[:start], white[start:]

    def _drawn(self, column: int, rows: Array, gram: Array, rng: np.random.Generator) -> Array:
        size, seen, noise = len(gram) - 1, self._counts[column], self._noise[column]
        count = total = float(len(rows))
        if (weights := self._weights.get(column)) is not None:
            weighted, total = rows.T * weights, float(weights.sum())
            gram, count = weighted @ rows, total**2 / float(weights @ weights)
        # A slope's prior variance is 1, which shrinks next to nothing, unless cells are few for so many.
        ridge = noise * max(size**2 / seen, 1) + 1e-10 * total
        root = dpotrf(gram[:size, :size] + ridge * np.eye(size), lower=True)[0]
        shock = rng.standard_normal(size)
        if weights is None:
            shock = root @ shock
        else:
            shock = np.sqrt(ridge) * shock + weighted[:size] @ rng.standard_normal(len(rows))
        pull = dtrtrs(root, gram[:size, size] + np.sqrt(noise) * shock, lower=True)[0]
        terms = np.append(-dtrtrs(root, pull, lower=True, trans=1)[0], 1)
        if not self._fixed[column]:
            squares = (rows @ terms) ** 2
            noise = (np.average(squares, weights=weights) * count if count else 0) + 4 / seen**2
            noise /= count + 2
            # Heavy tails leave a variance less sure than its count of cells would.
            excess = (squares / noise - 1) * (1 if weights is None else weights)
            freedom = min(count, 2 * total**2 / (excess @ excess + 1e-12)) + 2
            self._noise[column] = max(noise * freedom / rng.chisquare(freedom), LEAST_VARIANCE)
        return np.asarray(terms / np.sqrt(self._noise[column]))

    def errors(self, design: Array, cells: Array) -> Array:
        return np.asarray(cells @ self.own - design @ self.given)


def likeness(design: Array, gaps: Array) -> Array | None:
    """A power of each row's odds of a gap. None if the gaps may well lie completely at random."""
    size, share = design.shape[1], gaps.mean()
    if size < 2 or min(gaps.sum(), (~gaps).sum()) < size:
        return None
    level, slopes, statistic = np.log(share / (1 - share)), np.zeros(size), 0.0
    for _ in range(NEWTON_STEPS):
        chances = expit(level + design @ slopes)
        score = design.T @ (gaps - chances) - slopes
        step = np.linalg.solve(design.T * (chances * (1 - chances)) @ design + np.eye(size), score)
        if (statistic := statistic or float(score @ step)) < chdtri(size - 1, FALSE_TILT):
            return None
        slopes += step / max(np.std(design @ step), 1)
    log_odds = design @ slopes * (1 - size / statistic)
    return np.asarray(np.exp(TILT * np.minimum(log_odds, np.quantile(log_odds[~gaps], HEAVIEST))))
