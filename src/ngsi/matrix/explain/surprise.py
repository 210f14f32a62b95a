"""How surprising each row and each cell is, among rows that are Gaussian within their groups.

A fit that saw the odd rows has bent toward them: it gives them a factor or a cluster of their own. So the
groups' means and covariances are fitted again without the outlying rows, and each row is judged by a fit that
did not see it. A surprise is ``-log P(as far out or further)``, in nats.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.explain.cloud import Cloud, fit_clouds

FOLDS, ROUNDS, DIRECTIONS, MOST_MASKED = 5, 3, 250, 4
FEWEST_IN_A_GROUP = 5
MAD = 1.4826


class Scores(NamedTuple):
    """Cells on a normal scale. A discrete cell is only known to lie between two bounds. NaN is a gap."""

    low: Array
    high: Array
    middle: Array
    doubt: Array
    """The variance between the bounds."""


class Judgement(NamedTuple):
    rows: Array
    cells: Array
    mean: Array
    """Of each cell, given the rest of its row."""
    std: Array


@dataclass
class Reference:
    """What is usual, learned from a sample of rows."""

    clouds: list[list[Cloud]]
    """For each fold, a cloud for each group."""
    home: Array
    """For each group, the one that its rows are judged by: itself, unless it is a handful of rows."""
    major: Array
    """For each group, the nearest large one."""
    stretch: Array
    widening: Array
    """The factors on each column's mean and standard deviation under which its cells are likeliest."""
    centre: Array
    spread: float = 1.0
    """The centre, for each group, and the spread of the rows' distances as normal scores."""
    clump: float = 0.0
    """The surprise of belonging to a small group."""

    @classmethod
    def of(cls, scores: Scores, rows: Array, labels: Array, sizes: Array, rank: int) -> Reference:
        """``sizes`` counts each group in the whole table, and ``rows`` says where in it these rows lie."""
        cells, groups = scores.middle, len(sizes)
        floor = np.nan_to_num(scores.doubt).mean(axis=0)
        sampled = np.bincount(labels, minlength=groups)
        medians = np.array([_medians(cells[labels == group]) for group in range(groups)])
        large = _large(sizes) & (sampled >= min(FEWEST_IN_A_GROUP, sampled.max()))
        unit = np.sqrt(_medians((cells - medians[labels]) ** 2) + floor) + 1e-9
        major = np.flatnonzero(large)[
            [np.argmin((((medians[large] - own) / unit) ** 2).sum(axis=1)) for own in medians]
        ]
        home = np.where(sampled >= FEWEST_IN_A_GROUP, np.arange(groups), major)
        labels = home[labels]
        filled = np.where(np.isnan(cells), medians[labels], cells)
        kept = np.ones(len(cells), bool)
        for group in np.unique(labels):
            kept[labels == group] = _central(filled[labels == group], floor, rank)

        ones = np.ones(cells.shape[1])
        found = cls([], home, major, ones, ones, np.zeros(groups))
        for _ in range(ROUNDS):
            found.clouds = [
                fit_clouds(filled[own], labels[own], medians, large, rank, floor)
                for own in (kept & (rows % FOLDS != fold) for fold in range(FOLDS))
            ]
            mean, std, masked, distance = found._predict(cells, rows, labels)
            normal = _as_normal(distance, cells)
            for group in np.flatnonzero(large):
                found.centre[major == group] = np.median(normal[labels == group])
            normal -= found.centre[labels]
            found.spread = max(MAD * float(np.median(np.abs(normal))), 1.0)
            kept = normal < policy.OUTLYING * found.spread
            filled = np.where(masked | np.isnan(cells), mean, cells)
        found.stretch, found.widening = _calibrated(scores, mean, std)
        usual = -log_ndtr(-normal[large[labels] & kept].max(initial=0) / found.spread)
        found.clump = max(float(usual), float(np.log(sizes.sum()))) + policy.CLUMP_SURPRISE
        return found

    def judge(self, scores: Scores, rows: Array, labels: Array, loudness: Array) -> Judgement:
        """``loudness`` is what each row was divided by. It counts for the row, and not for its cells."""
        cells, labels = scores.middle, self.home[labels]

        def surprise(distance: Array, own: Array | slice) -> Array:
            normal = _as_normal(distance * loudness[own] ** 2, cells[own]) - self.centre[labels[own]]
            return -log_ndtr(-normal / self.spread)

        mean, std, _, distance = self._predict(cells, rows, labels)
        of_rows = surprise(distance, slice(None))
        if (minor := self.major[labels] != labels).any():
            from_large = self._predict(cells[minor], rows[minor], self.major[labels[minor]])[3]
            of_rows[minor] = np.minimum(of_rows[minor] + self.clump, surprise(from_large, minor))
        mean, std = mean * self.stretch, std * self.widening
        tail = log_ndtr(np.minimum(scores.high - mean, mean - scores.low) / std)
        return Judgement(of_rows, np.maximum(-tail - np.log(2), 0), mean, std)

    def _predict(self, cells: Array, rows: Array, labels: Array) -> tuple[Array, Array, Array, Array]:
        """Each cell's mean and spread given the rest of its row; the cells left out; the distances."""
        mean, std, distance = np.empty(cells.shape), np.empty(cells.shape), np.empty(len(cells))
        masked = np.zeros(cells.shape, bool)
        for fold, group in product(range(FOLDS), np.unique(labels)):
            own, cloud = np.flatnonzero((rows % FOLDS == fold) & (labels == group)), self.clouds[fold][group]
            # One odd cell makes the rest of its row look odd too, so the worst is left out and they are
            # judged again.
            for turn in range(MOST_MASKED + 1):
                if not len(own):
                    break
                mean[own], std[own], reach = cloud.predict(np.where(masked[own], np.nan, cells[own]))
                if not turn:
                    distance[own] = reach
                errors = np.nan_to_num(np.abs(cells[own] - mean[own]) / std[own]) * ~masked[own]
                worst = errors.max(axis=1, keepdims=True)
                # Far cells that are nearly alike in size go together if the row has many: one cannot cause
                # the others.
                many = (errors > policy.ODD_CELL).sum(axis=1, keepdims=True) * (turn == MOST_MASKED - 1) > 1
                odd = (errors > policy.ODD_CELL) & ((errors == worst) | many) & (turn < MOST_MASKED)
                masked[own] |= odd
                own = own[odd.any(axis=1)]
        return mean, std, masked, distance


def _large(sizes: Array) -> Array:
    order = np.argsort(sizes, kind="stable")
    few = np.empty(len(sizes), bool)
    few[order] = np.cumsum(sizes[order]) <= policy.MOST_OUTLYING * sizes.sum()
    return ~(few & (sizes < policy.SMALL_GROUP * sizes.max()))


def _medians(cells: Array) -> Array:
    """Of each column, and 0 where it has no value."""
    found, some = np.zeros(cells.shape[1]), ~np.isnan(cells).all(axis=0)
    found[some] = np.nanmedian(cells[:, some], axis=0) if some.any() else 0
    return found


def _central(cells: Array, floor: Array, rank: int) -> Array:
    """The rows that stick out least in any direction (Stahel and Donoho), which masking cannot fool."""
    if len(cells) < 2 * FEWEST_IN_A_GROUP:
        return np.ones(len(cells), bool)
    cells = cells - np.median(cells, axis=0)
    cells = cells / (np.sqrt(np.abs(cells).mean(axis=0) ** 2 + floor) + 1e-12)
    size = min(rank + 3, len(cells) // 4)
    left = np.linalg.svd(cells - cells.mean(axis=0), full_matrices=False)[0][:, :size]
    left = left - np.median(left, axis=0)
    along = np.column_stack([left, left @ left[evenly(len(left), DIRECTIONS)].T])
    along = np.abs(along - np.median(along, axis=0))
    outlying = (along / (np.median(along, axis=0) + 0.1 * along.mean(axis=0) + 1e-12)).max(axis=1)
    return outlying <= np.quantile(outlying, 1 - policy.MOST_OUTLYING - 0.05)


def _as_normal(distance: Array, cells: Array) -> Array:
    """Wilson and Hilferty's cube root, under which a chi-square is close to standard normal."""
    count = np.maximum((~np.isnan(cells)).sum(axis=1), 1)
    variance = 2 / (9 * count)
    return (np.cbrt(np.maximum(distance, 0) / count) - 1 + variance) / np.sqrt(variance)


def _calibrated(scores: Scores, mean: Array, std: Array) -> tuple[Array, Array]:
    """A discrete cell's middle varies less than its latent value, and trimming narrows every column."""
    low, high = scores.low - 0.01 * std, scores.high + 0.01 * std
    known = 1 - np.minimum(np.nan_to_num(scores.doubt).mean(axis=0), 0.7)
    # The share of a wide density keeps the odd cells themselves from deciding.
    wide = 0.01 * (ndtr((high - mean) / (5 * std)) - ndtr((low - mean) / (5 * std))) + 1e-12
    choices = [
        (known**-power, np.full(len(known), widening))
        for power in ((0, 0.75, 1.5) if known.min() < 0.95 else (0,))
        for widening in 1.22 ** np.arange(-5 if power else -2, 4)
    ]
    fits = [
        np.nansum(
            np.log(ndtr((high - a * mean) / (b * std)) - ndtr((low - a * mean) / (b * std)) + wide), axis=0
        )
        for a, b in choices
    ]
    stretch, widening = np.array(choices)[np.argmax(fits, axis=0), :, np.arange(len(known))].T
    return stretch, widening
