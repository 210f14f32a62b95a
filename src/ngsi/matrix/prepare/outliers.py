"""Cell outliers: the few that are far outside both their row and their column, such as typing errors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, outer_rows
from ngsi.matrix.algebra.lazy import BLOCK_CELLS, Dense, ends, row_blocks, short_blocks
from ngsi.matrix.prepare.scale import factor_fit
from ngsi.matrix.prepare.screening import column_profile, sample_rows
from ngsi.saved import Saved

SUSPECT, APPROACH = 3.0, 0.65
LENIENCY = 0.8
"""Of the limit, what is enough for a residual once there are cell outliers."""
NEAREST_ROWS, MOST_CHECKED = 4, 500


def cell_outliers(matrix: Dense, median: Array, spread: Array) -> Array:
    """Their positions, (count, 2), given each column's median and robust spread."""
    spread = np.where(spread > 0, spread, np.inf)
    outliers = _far_cells(matrix, median, spread)
    if not len(outliers) or matrix.size > 2 * BLOCK_CELLS:
        return outliers
    # Whatever made those cells probably made milder ones too, which show once the signal is removed.
    scores = _scores(matrix[:], median, spread)
    suspects = _suspects(scores, SUSPECT)
    residual = scores - factor_fit(np.where(suspects, np.nan, scores))[1]
    middle, noise, _ = column_profile(residual)
    milder = _far_cells(residual, middle, np.maximum(noise, 1e-3), LENIENCY)
    outliers = np.unique(np.concatenate([outliers, milder[suspects[milder[:, 0], milder[:, 1]]]]), axis=0)
    return outliers[~_shared_with_a_similar_row(scores, outliers)]


@dataclass
class ResidualScreen(Saved, saved_as="residual screen"):
    """Finds the suspect cells that lie far from what factors expect of them, given the rest of their row."""

    means: Array
    loadings: Array
    noise: Array
    """Each column's standard deviation about the factors."""
    limits: Array

    @classmethod
    def of(cls, scores: Array, left_out: Array, limit: float) -> ResidualScreen:
        """With limits that part the cells which the fit took in from those ``left_out``, or else this one."""
        kept, width = np.where(left_out, np.nan, scores), scores.shape[1]
        found = cls(np.zeros(width), np.zeros((width, 0)), np.ones(width), np.zeros(width))
        if scores.size <= 2 * BLOCK_CELLS:
            spectrum, signal = factor_fit(np.where(_suspects(kept), np.nan, kept))
            loadings = signal.T @ spectrum.left[:, : spectrum.rank] / np.sqrt(len(scores))
            found = replace(found, means=signal.mean(axis=0), loadings=loadings)
            found.noise = np.maximum(column_profile(kept - signal)[1], 1e-3)
        sizes = np.concatenate([found.sizes(scores[block]) for block in row_blocks(scores)])
        inside = np.where(left_out, 0, sizes).max(axis=0)
        outside = np.where(left_out & (sizes > inside), sizes, np.inf).min(axis=0)
        just_under = 0.9 * outside + 0.1 * inside
        return replace(found, limits=np.minimum(np.maximum(limit, inside / APPROACH), just_under))

    def sizes(self, scores: Array) -> Array:
        """Of the suspects' residuals, against their column and then their row. Other cells get 0."""
        suspects, sizes = _suspects(scores), np.zeros(scores.shape)
        rows = suspects.any(axis=1)
        cells, loadings = (scores[rows] - self.means) / self.noise, self.loadings / self.noise[:, None]
        seen = ~(suspects[rows] | np.isnan(cells))
        products = outer_rows(loadings)
        covariances = np.linalg.inv(np.tensordot(seen, products, 1) + np.eye(loadings.shape[1]))
        codes = dot_rows(covariances, (np.where(seen, cells, 0) @ loadings)[:, None])
        # A row with gaps says less of what to expect.
        spreads = np.sqrt(1 + np.tensordot(covariances, products, ([1, 2], [1, 2])))
        sizes[rows] = _within_rows(np.abs(cells - codes @ loadings.T) / spreads)
        return np.where(suspects, sizes, 0)


@dataclass
class OutlierScreen(Saved, saved_as="outlier screen"):
    """Finds cell outliers in further rows, each on its own, by the standard of the fitted rows."""

    median: Array
    spread: Array
    limit: float
    reach: Array
    """Each column's largest distance in the fit, rounded up. What the fit took in is never an outlier."""
    milder: ResidualScreen | None = None
    """Only where the fitted rows had outliers, as in ``cell_outliers``."""

    @classmethod
    def of(cls, matrix: Array, whole: Array, measured: Array) -> OutlierScreen:
        """``matrix`` lacks the outliers that ``whole`` has. Only the ``measured`` columns can have any."""
        median, spread, _ = column_profile(matrix)
        spread = np.where((spread > 0) & np.isin(np.arange(len(spread)), measured), spread, np.inf)
        bulk = _bulk(matrix, median, spread)
        limit = _past_the_tail(bulk, _limit(bulk, len(matrix)))
        farthest = _distances(np.array(ends(matrix)), median, spread).max(axis=0)
        found, own = cls(median, spread, limit, np.ceil(farthest)), np.isfinite(spread)
        if (left_out := (np.isnan(matrix) & ~np.isnan(whole))[:, own]).any():
            found.milder = ResidualScreen.of(
                _scores(whole, median, spread)[:, own], left_out, LENIENCY * limit
            )
        return found

    def masked(self, rows: Array) -> Array:
        """The rows with NaN in place of their cell outliers."""
        scores, own = _scores(rows, self.median, self.spread), np.isfinite(self.spread)
        outliers = np.abs(scores) > np.maximum(self.limit, self.reach / APPROACH)
        far = outliers.any(axis=1)
        outliers[far] &= _within_rows(np.abs(scores[far])) > self.limit
        if self.milder is not None:
            outliers[:, own] |= self.milder.sizes(scores[:, own]) > self.milder.limits
        return np.where(outliers, np.nan, rows)


def _suspects(scores: Array, least: float = 0.9 * SUSPECT) -> Array:
    """By default with a margin, since a screen's medians and spreads are those without the outliers."""
    return _within_rows(np.abs(scores)) > least


def _shared_with_a_similar_row(scores: Array, outliers: Array) -> Array:
    """Which far cells mark a small group: a row that is alike in all else has much the same value there.

    The very same value does not count, since that is what a sentinel looks like.
    """
    calm = np.nan_to_num(scores).clip(-SUSPECT, SUSPECT)
    calm[outliers[:, 0], outliers[:, 1]] = 0
    lengths = (calm**2).sum(axis=1)
    shared = np.zeros(len(outliers), bool)
    for at, (row, column) in enumerate(outliers[:MOST_CHECKED]):
        others = outliers[outliers[:, 1] == column, 0]
        apart = np.abs(scores[others, column] - scores[row, column])
        mates = others[(apart > 0) & (apart < 0.2 * abs(scores[row, column]))]
        if len(mates):
            distance = lengths - 2 * calm @ calm[row]
            shared[at] = (distance < distance[mates].min()).sum() <= NEAREST_ROWS
    return shared


def _far_cells(matrix: Dense, median: Array, spread: Array, leniency: float = 1.0) -> Array:
    """The cells past a limit on their distance, measured against their column and then their row.

    The limit is extrapolated from the bulk of the cells. It is about 7 standard deviations where the bulk
    is Gaussian and hundreds where it is heavy-tailed, so that real heavy tails are left to the grammar.
    """
    nothing = np.empty((0, 2), int)
    limit = leniency * _limit(_bulk(matrix, median, spread), len(matrix))
    if np.isinf(limit):
        return nothing
    found, sizes = [nothing], [np.empty(0)]
    # The columns' ends show which of them are worth a look.
    far = np.flatnonzero((_distances(np.array(ends(matrix)), median, spread) > APPROACH * limit).any(axis=0))
    for block in short_blocks(matrix) if len(far) else ():
        cells = matrix[block]
        distance = _distances(cells[:, far], median[far], spread[far])
        suspects = np.flatnonzero((distance > APPROACH * limit).any(axis=1))
        distance = _within_rows(_distances(cells[suspects], median, spread))
        rows, columns = np.nonzero(distance > APPROACH * limit)
        found.append(np.column_stack([suspects[rows] + block.start, columns]))
        sizes.append(distance[rows, columns])
    size = np.concatenate(sizes)
    outliers = np.concatenate(found)[size > _past_the_tail(size, limit)]
    # Many far cells in one column are a group of their own, and many in one row are a far row.
    in_column, in_row = (np.bincount(outliers[:, axis])[outliers[:, axis]] for axis in (1, 0))
    few = (in_column <= max(3, 0.08 * len(matrix))) & (in_row <= max(2, 0.4 * matrix.shape[1]))
    return np.asarray(outliers[few])


def _scores(rows: Array, median: Array, spread: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(((rows - median) / spread).clip(-1e50, 1e50))


def _distances(rows: Array, median: Array, spread: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.abs(rows - median) / spread)


def _bulk(matrix: Dense, median: Array, spread: Array) -> Array:
    """The distances of a sample of the cells, against their column and then their row."""
    rows = sample_rows(matrix)
    distance = _distances(rows[:: 1 + rows.size // (2 * BLOCK_CELLS)], median, spread)
    return np.asarray(_within_rows(distance)[distance > 0])


def _limit(bulk: Array, height: int) -> float:
    if len(bulk) < 8:
        return np.inf
    inner, outer = np.quantile(bulk, [0.7, 0.95], method="lower")
    # The spread of a short column is itself uncertain.
    return float(max(outer, 1.96) * np.clip(outer / inner, 1.89, 1e3) ** 4 / 3.5 * (1 + (15 / height) ** 2))


def _past_the_tail(sizes: Array, limit: float) -> float:
    """The limit, or one far beyond the end of the tail if more cells crowd up to it than lie past it."""

    def crowded(at: float) -> bool:
        return bool(((sizes > APPROACH * at) & (sizes <= at)).sum() > max(5, (sizes > at).sum()))

    if not crowded(limit):
        return limit
    while crowded(limit):
        limit /= APPROACH
    return 4 * limit


def _within_rows(distance: Array) -> Array:
    """Distances relative to their row's own typical one, where that is larger than usual."""
    count = (~np.isnan(distance)).sum(axis=1)
    ordered, each, middle = np.sort(distance, axis=1), np.arange(len(distance)), (count - 1) // 2
    # A row that is far out in many of its columns, like a spectrum with an extra peak, is a real row.
    upper = np.maximum(middle, np.minimum(count * 9 // 10, count - 5))
    typical = np.maximum(ordered[each, middle] / 0.675, ordered[each, upper] / 1.645)
    with np.errstate(invalid="ignore"):
        return np.asarray(distance / np.fmax(typical, 1)[:, None])
