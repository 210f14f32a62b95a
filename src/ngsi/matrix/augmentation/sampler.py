"""Draws of the gaps together with the parameters, by data augmentation (Tanner and Wong 1987).

A pick keeps only the covariance that helps to predict, and so shrinks the partial correlations that a
regression reports. Here its latent cells keep their components, their order in time and their units, but
get a whole covariance, as a run of regressions of each column on those before it:

    cells = level[unit] + design @ B + centre[component] + previous cells @ A + noise

A discrete or censored cell is only known to lie between two bounds.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger
from scipy.special import ndtr, ndtri

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise
from ngsi.matrix.algebra.gaps import Gaps
from ngsi.matrix.augmentation.regressions import Regressions


class Components(NamedTuple):
    """Of a prior that is a finite mixture: clusters, sets of features, stretches of a curve."""

    places: Array
    """About standard, (components, size). The centres are linear in them."""
    log_weights: Array
    """In each row, before the drawn columns are seen."""
    first: Array
    """Those that the chain starts from."""


@dataclass(frozen=True)
class RowTies:
    """What ties the rows together. A unit's rows are neighbours, and in the order of time."""

    follows: Array
    """Whether each row is the next step of the one before."""
    units: Array | None = None
    components: Components | None = None


class GibbsSampler:
    """Cells are about standard, with NaN bounds for a gap. Columns with few gaps should come first."""

    def __init__(
        self, low: Array, high: Array, design: Array, ties: RowTies, rng: np.random.Generator
    ) -> None:
        self._ties, self._rng, self.cells = ties, rng, np.nan_to_num(low)
        seen, follows, bounded = ~np.isnan(low), ties.follows, low < high
        self.cells[bounded] = _truncated(np.full(1, 0.5), low[bounded], high[bounded])
        # Neighbours in a series depend on each other, and so take turns.
        turns = np.arange(len(low)) % (1 + follows.any())
        self._bounded = [
            (column, rows, low[rows, column], high[rows, column])
            for column, turn in product(range(low.shape[1]), (0, 1))
            if len(rows := np.flatnonzero(bounded[:, column] & (turns == turn)))
        ]
        edges = np.where(np.isfinite(low), low, high), np.where(np.isfinite(high), high, low)
        fixed = (np.fmin.reduce(edges[0]) == np.fmax.reduce(edges[1])) & (bounded == seen).all(axis=0)
        self._alone, self._step = Regressions(seen, fixed), Regressions(seen[follows], fixed)
        self._alone.tilt(design, self.cells)
        self._is_series, self._kinds = bool(follows.any()), follows.astype(int)
        self._gaps = Gaps(~seen, self._kinds + 2 * np.append(follows[1:], False), follows)
        self._chosen = None if ties.components is None else ties.components.first
        if (units := ties.units) is not None:
            self._starts = np.flatnonzero(np.diff(units, prepend=-1))
            counts = np.add.reduceat(seen * 1.0, self._starts)
            self._levels = np.add.reduceat(self.cells, self._starts) / counts.clip(1)
            self._between, self._unseen = Regressions(counts > 0, 0 * fixed), Gaps(counts == 0)

    def sweep(self, design: Array) -> None:
        """``design`` is about standard too, and has a constant."""
        ties, rng, within = self._ties, self._rng, self.cells
        if ties.units is not None:
            within = within - self._levels[ties.units]
        if ties.components is not None:
            design = np.hstack([design, ties.components.places[self._chosen]])
        self._alone.draw(design, within, rng)
        # How a row's cells move its own errors, by its kind, and how they move those of the next row.
        errors = self._alone.errors(design, within)
        self._own, self._onward = np.array([self._alone.own] * 2), 0 * self._alone.own
        if self._is_series:
            later = np.flatnonzero(ties.follows)
            before = np.hstack([design[later], design[later - 1], within[later - 1]])
            self._step.draw(before, within[later], rng)
            errors[later] = self._step.errors(before, within[later])
            self._own[1], self._onward = self._step.own, -self._step.given[-within.shape[1] :]
        errors = np.ascontiguousarray(self._draw_gaps(errors))
        for cells in self._bounded:
            self._draw_bounded(errors, *cells)
        if ties.units is not None:
            self._draw_levels(errors, design, ties.units)

    def _slopes(self, errors: Array) -> Array:
        """Of the log density, along each cell."""
        found = errors @ self._own[0].T
        if self._is_series:
            later = np.flatnonzero(self._ties.follows)
            found[later] = errors[later] @ self._own[1].T
            found[later - 1] += errors[later] @ self._onward.T
        return np.asarray(-found)

    def _draw_gaps(self, errors: Array) -> Array:
        gaps, own, onward = self._gaps, self._own @ self._own.mT, self._onward @ self._onward.T
        root = gaps.root(np.concatenate([own, own + onward]), self._onward @ self._own[1].T)
        if self._ties.components is not None:
            errors = self._draw_components(errors, root, self._ties.components)
        pull, moves = gaps.whitened(root, self._slopes(errors)[gaps.cells]), np.zeros(errors.shape)
        moves[gaps.cells] = gaps.steps(root, pull + self._rng.standard_normal(len(pull)))
        self.cells += moves
        errors = errors + moves @ self._own[0]
        if self._is_series:
            later = np.flatnonzero(self._ties.follows)
            errors[later] += moves[later] @ (self._own[1] - self._own[0]) + moves[later - 1] @ self._onward
        return errors

    def _draw_components(self, errors: Array, root: Array, components: Components) -> Array:
        """With the gaps integrated out, or a drawn cell would hold its row in the same component."""
        (rows, columns), places, own = self._gaps.cells, components.places, self._own[0]
        centres = places @ self._alone.given[-places.shape[1] :]
        errors = errors + centres[self._chosen]
        slopes = (errors @ own.T)[rows, columns, None] - (own @ centres.T)[columns]
        logs = components.log_weights + errors @ centres.T - dot_rows(centres, centres) / 2
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        logs[rows[starts]] += np.add.reduceat(self._gaps.whitened(root, slopes) ** 2, starts) / 2
        passed = normalise(logs)[0][:, :-1].cumsum(axis=1) < self._rng.random((len(logs), 1))
        self._chosen = passed.sum(axis=1)
        return np.asarray(errors - centres[self._chosen])

    def _draw_bounded(self, errors: Array, column: int, rows: Array, low: Array, high: Array) -> None:
        """These rows' cells, none of which depends on another."""
        follows = self._ties.follows
        # Each kind of error that the cells move: whose cells, in which rows, and along what.
        ways = [(~follows[rows], 0, self._own[0, column])]
        if self._is_series:
            leads = np.append(follows[1:], False)[rows]
            ways += [(follows[rows], 0, self._own[1, column]), (leads, 1, self._onward[column])]
        slopes = sum(own * np.roll(errors @ along, -lag)[rows] for own, lag, along in ways)
        spread = sum(own * (along @ along) for own, _, along in ways) ** -0.5
        mean = self.cells[rows, column] - slopes * spread**2
        drawn = mean + spread * _truncated(
            self._rng.random(len(rows)), (low - mean) / spread, (high - mean) / spread
        )
        for own, lag, along in ways:
            moves = np.zeros(len(errors))
            moves[rows] = own * (drawn - self.cells[rows, column])
            dger(1.0, along, np.roll(moves, lag), a=errors.T, overwrite_a=True)
        self.cells[rows, column] = drawn

    def _draw_levels(self, errors: Array, design: Array, units: Array) -> None:
        starts, between, rng, levels = self._starts, self._between, self._rng, self._levels
        sizes = np.diff(starts, append=len(units))
        means = np.add.reduceat(design, starts) / sizes[:, None]
        between.draw(means, levels, rng)
        prior, unseen = between.own @ between.own.T, self._unseen
        # A unit with no cell in a column takes its drawn cells along, or they would pin its level.
        root, moves = unseen.root(prior[None]), np.zeros(levels.shape)
        pull = unseen.whitened(root, -(between.errors(means, levels) @ between.own.T)[unseen.cells])
        moves[unseen.cells] = unseen.steps(root, pull + rng.standard_normal(len(pull)))
        levels += moves
        self.cells += moves[units]
        slopes = (
            -np.add.reduceat(self._slopes(errors), starts) - between.errors(means, levels) @ between.own.T
        )
        first, later = (x @ x.T for x in (self._own[0], self._own[1] + self._onward))
        for size in np.unique(sizes):
            steps, own = (size - 1) * self._is_series, sizes == size
            root = np.linalg.inv(np.linalg.cholesky(prior + (size - steps) * first + steps * later))
            levels[own] += (slopes[own] @ root.T + rng.standard_normal(slopes[own].shape)) @ root


def _truncated(shares: Array, low: Array, high: Array) -> Array:
    """Quantiles of a standard normal between two bounds. An interval in the upper tail is mirrored."""
    side = np.where(low > 0, -1, 1)
    start = ndtr(side * low)
    chances = (start + shares * (ndtr(side * high) - start)).clip(1e-300, 1 - 1e-16)
    return np.asarray(side * ndtri(chances)).clip(low, high)
