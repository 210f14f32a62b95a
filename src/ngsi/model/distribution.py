"""The distribution of a row of prepared cells, with its answers in linear units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.generative.posterior import Moments, RowPosterior
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.generative.warps import Warps, matching_knots, warp_price
from ngsi.matrix.observe.likelihood import NODES, WEIGHTS
from ngsi.matrix.prepare.encoding import Encoding
from ngsi.saved import Saved

MOST_DRAWS, DRAWN_CELLS = 6000, 2_000_000
CLEAR_OF_ROUNDING, CANDIDATES = 10, 30
FINE = 8
"""The factor on the nodes of a given row, so that its draws seldom share one."""


class Known(NamedTuple):
    """What is known of some rows. NaN is unknown."""

    cells: Array
    design: Array
    below: Array
    """The cells that hold a detection limit, and lie below it."""

    def take(self, rows: Array | slice) -> Known:
        return Known(*(part[rows] for part in self))


@dataclass(frozen=True)
class Distribution(Saved, saved_as="distribution"):
    encoding: Encoding
    row_model: RowModel
    warps: Warps = field(default_factory=Warps)
    least_share: float = 0.0
    """No row is drawn from a smaller cluster, since it would be a near copy of the few that are there."""

    def condition(self, known: Known, fineness: int = 1) -> Iterator[tuple[Array, RowPosterior]]:
        """The one primitive: blocks of rows, each with its posterior."""
        cells, model = self.warps.forward(known.cells)[0], self.row_model
        if known.below.any():
            model, cells = model.below_limits(cells, known.below)
        return model.blocks(cells, known.design, fineness)

    def log_density(self, known: Known) -> Array:
        """In the input's units."""
        measured = np.where(known.below, np.nan, known.cells)
        found = self.encoding.log_jacobian(measured, self.warps.forward(known.cells)[1])
        for rows, posterior in self.condition(known):
            found[rows] += posterior.log_density
        return found

    def codes(self, known: Known) -> dict[str, Array]:
        """The "codes" of each row, and its "memberships" or "features"."""
        found: dict[str, Array] = {}
        for rows, posterior in self.condition(known):
            for name, part in (posterior.parts() | {"codes": posterior.codes()}).items():
                found.setdefault(name, np.empty((len(known.cells), part.shape[1])))[rows] = part
        return found

    def expected(self, known: Known) -> tuple[Array, Array]:
        """The mean and variance of the cells that are unknown or below a limit; NaN for the others."""
        wanted, (mean, variance) = (
            np.isnan(known.cells) | known.below,
            np.full((2, *known.cells.shape), np.nan),
        )
        some = np.flatnonzero(wanted.any(axis=1))
        for rows, posterior in self.condition(known.take(some)):
            own = some[rows]
            limits = np.where(known.below[own], self.warps.forward(known.cells[own])[0], np.inf)
            moments = partial(self.moments, wanted[own], limits)
            mean[own], variance[own] = (
                posterior.expected(moments)
                if self.encoding.total is None
                else self._given_total(posterior, moments, known.take(own))
            )
            mean[own] = self._as_answers(mean[own], wanted[own])
        return np.where(wanted, mean, np.nan), np.where(wanted, variance, np.nan)

    def _given_total(self, posterior: RowPosterior, moments: Moments, known: Known) -> tuple[Array, Array]:
        """What the known shares leave of the total is one more observation of their row."""
        encoding, gaps = self.encoding, np.isnan(known.cells)
        mean, variance = posterior.expected(moments)
        mean = np.where(gaps | known.below, mean, encoding.to_linear(known.cells.copy()))
        left = encoding.remainders(np.where(gaps, np.nan, mean))
        mean, variance_now = encoding.given_total(mean, variance * gaps)
        variance = np.where(gaps, variance_now, variance)
        # Several gaps move together, which counts unless the remainder is lost in the rounding.
        joint = (gaps.sum(axis=1) > 1) & (left > CLEAR_OF_ROUNDING * encoding.total_error)
        if joint.any() and not encoding.types.power.any():
            sums, errors = np.where(joint, left, 1), np.where(joint, encoding.total_error / left, np.inf)
            found = posterior.expected_given_sum(moments, encoding.centre, sums, errors)
            mean[joint], variance[joint] = (part[joint] for part in found)
        return mean, variance

    def completed(self, known: Known) -> tuple[Array, Array]:
        """The same, but that a known cell has its own value, and no variance."""
        (mean, variance), measured = self.expected(known), ~np.isnan(known.cells) & ~known.below
        mean[measured], variance[measured] = self.encoding.to_linear(known.cells.copy())[measured], 0
        return mean, variance

    def denoised(self, known: Known) -> Array:
        mean = np.empty(known.cells.shape)
        for rows, posterior in self.condition(known):
            every = np.ones(posterior.values.shape, bool)
            mean[rows] = self._as_answers(
                posterior.denoised(partial(self.moments, every, np.inf * every))[0], every
            )
        return mean

    def of_signal(self, signal: Array, variance: Array | float = 0.0) -> tuple[Array, Array]:
        """The mean and variance of the cells of rows whose signal has these. NaN is a cell not asked for."""
        wanted, rows = ~np.isnan(signal), np.arange(len(signal))
        latent = np.nan_to_num(signal), variance + np.zeros(signal.shape)
        mean, spread = self.moments(wanted, np.full(signal.shape, np.inf), *latent, rows)
        return self._as_answers(mean, wanted), spread

    def moments(
        self, wanted: Array, limits: Array, mean: Array, variance: Array, rows: Array
    ) -> tuple[Array, Array]:
        """Of the ``wanted`` cells, below their ``limits``. A whole category gets its values' chances."""
        encoding, observation = self.encoding, self.row_model.observation
        tops = np.where(wanted[rows], self._tops, np.inf)
        first, second = (
            np.array(x)
            for x in observation.each(lambda kind, *x: kind.capped_moments(*x), mean, variance, tops)
        )
        curved = np.isfinite(limits).any(axis=0) | (encoding.types.power != 1)
        curved[list(self.warps.knots)] = True
        spreads = np.sqrt(variance + observation.noise)
        for column in np.flatnonzero(curved & wanted.any(axis=0) & encoding.types.is_measured):
            own = wanted[rows, column]
            centre, spread, limit = mean[own, column], spreads[own, column], limits[rows[own], column]
            first[own, column], second[own, column] = self._integrated(int(column), centre, spread, limit)
        # Indicators are independent only within a component, so their product is taken before the average.
        for indicators in self._indicators():
            own = np.ix_(wanted[np.ix_(rows, indicators)].all(axis=1), indicators)
            first[own] *= np.cumprod(np.column_stack([np.ones(len(own[0])), 1 - first[own][:, :-1]]), axis=1)
        return first, second

    def _integrated(self, column: int, centre: Array, spread: Array, limit: Array) -> tuple[Array, Array]:
        """The linear moments of a measured column's Gaussians, each cut off at its limit if it has one."""
        scores, weights = np.repeat([NODES, WEIGHTS], len(centre)).reshape(2, len(NODES), -1)
        (floor, ceiling), below = self._cuts[column], np.isfinite(limit)
        if below.any() or self.encoding.types.is_cut[column]:
            # The masses on a floor and a ceiling are points of their own: nodes would step over their edges.
            lowest = max(floor, self.encoding.zeros[column])
            ends = (np.where(below, [lowest + 0 * centre, limit], [[floor], [ceiling]]) - centre) / spread
            masses = ndtr(ends * [[1], [-1]]) * ~below
            scores = np.vstack([_between(scores, *ends), np.where(masses > 0, ends + [[-1], [1]], 0)])
            weights = np.vstack([weights * (1 - masses.sum(axis=0)), masses])
        cells = self._linear(centre + spread * scores, column)
        mean = (weights * cells).sum(axis=0)
        return mean, (weights * (cells - mean) ** 2).sum(axis=0)

    @cached_property
    def _cuts(self) -> Array:
        """The floors and ceilings on the fit's scale."""
        return self.warps.forward(self.encoding.cuts.T)[0].T

    def warped(self, warps: Warps) -> Distribution:
        """With these warps, which may move a floor or a ceiling to where it has its share of cells."""
        found = replace(self, warps=warps)
        return replace(found, row_model=self.row_model.with_cuts(found._cuts))  # noqa: SLF001

    def _indicators(self) -> list[Array]:
        asked = (self.encoding.column_index[choice.asked] for choice in self.encoding.choices)
        return [own for own in asked if len(own) > 1 and (own >= 0).all()]

    def _as_answers(self, mean: Array, wanted: Array) -> Array:
        """From the chances of a category's values back to those of each indicator that is reached."""
        for indicators in self._indicators():
            own = np.ix_(wanted[:, indicators].all(axis=1), indicators)
            mean[own] = (mean[own] / np.maximum(1 - mean[own].cumsum(axis=1) + mean[own], 1e-12)).clip(0, 1)
        return mean

    def _linear(self, cells: Array, column: int) -> Array:
        """Values of one measured column, from the fit's scale."""
        encoding, own = self.encoding, np.array([column])
        cells = np.clip(self.warps.backward(cells, column), *encoding.cuts[column])
        cells = encoding.to_linear(cells[..., None].copy(), own)[..., 0]
        return np.asarray(np.minimum(cells, self._tops[column]))

    @cached_property
    def _tops(self) -> Array:
        """Where draws and moments stop. A wide log-normal would owe its mean to values beyond any cell."""
        tops = np.where(self.encoding.is_curved, self.encoding.linear_reach[1], np.inf)
        return np.where(self.encoding.types.is_discrete, np.floor(tops), tops)

    def draw(self, count: int, rng: np.random.Generator, design: Array, given: Known | None = None) -> Array:
        """A run of rows with these covariates, or else completions of the one row that is ``given``."""
        common = replace(self.row_model, prior=self.row_model.prior.without_rare(self.least_share))
        if given is None:
            # The level of a row of shares, which comes last, was left free. A new row's is set by the total.
            nuisance = common.nuisance if self.encoding.total is None else common.nuisance[:, :-1]
            return self._linear_rows(replace(common, nuisance=nuisance).draw(count, rng, design))
        posterior = next(replace(self, row_model=common).condition(given, FINE))[1]
        if self.encoding.total is None:
            return self._linear_rows(posterior.draw(count, rng))
        # A given share is a share of the total, so only completions that come near that total count.
        found = []
        for size in map(len, np.array_split(np.arange(count), CANDIDATES)):
            cells = self._linear_rows(posterior.draw(max(size, CANDIDATES) * CANDIDATES, rng))
            nearest = np.argsort(np.abs(self.encoding.remainders(cells)))[: len(cells) // CANDIDATES]
            found.append(cells[rng.permutation(nearest)[:size]])
        return np.concatenate(found)

    def _linear_rows(self, cells: Array) -> Array:
        for column in np.flatnonzero(
            self.encoding.is_curved | np.isin(np.arange(cells.shape[1]), list(self.warps.knots))
        ):
            cells[:, column] = self._linear(cells[:, column], int(column))
        return cells

    def calibrated(self, known: Known, rng: np.random.Generator) -> Distribution:
        """With a warp for each measured column that the other columns then predict clearly better."""
        encoding, (count, width) = self.encoding, known.cells.shape
        free = encoding.types.is_measured & ~known.below.any(axis=0) & (encoding.total is None)
        if not free.any():
            return self
        uncut = self.row_model.with_cuts(np.tile([-np.inf, np.inf], (width, 1)))
        drawn = uncut.draw_apart(min(MOST_DRAWS, DRAWN_CELLS // width), rng, known.design)
        # Rounded values are spread over their steps, or each step would become a knot.
        spread = known.cells + encoding.steps * rng.uniform(-0.5, 0.5, (count, width))
        inside = (known.cells > encoding.cuts[:, 0]) & (known.cells < encoding.cuts[:, 1])
        spread = np.where(inside, spread, known.cells)
        knots = {
            int(at): matching_knots(spread[:, at], drawn[:, at], *encoding.cuts[at])
            for at in np.flatnonzero(free)
        }
        warps, prices = (
            Warps({at: own for at, own in knots.items() if own is not None}),
            np.full(width, np.inf),
        )
        for column, own in warps.knots.items():
            # One Gaussian seldom suits both the mass on a floor and the values above it.
            prices[column] = 0 if encoding.types.is_cut[column] else warp_price(own)
        if not warps.knots:
            return self
        plain, every = self._fit_to(known), self.warped(warps)._fit_to(known)  # noqa: SLF001
        if not (kept := warps.only(every[0] - plain[0] > prices)).knots:
            return self
        warped = self.warped(kept)
        whole = every[1] if len(kept.knots) == len(warps.knots) else warped.log_density(known).sum()
        return warped if whole > plain[1] else self

    def _fit_to(self, known: Known) -> tuple[Array, float]:
        """The log density of each column given the others, and that of the whole rows."""
        slopes, (floor, ceiling) = self.warps.forward(known.cells)[1], self.encoding.cuts.T
        columns = np.sum(slopes, axis=0, where=(known.cells > floor) & (known.cells < ceiling))
        whole = self.encoding.log_jacobian(np.where(known.below, np.nan, known.cells), slopes).sum()
        for _, posterior in self.condition(known):
            columns, whole = (
                columns + posterior.log_densities_from_the_rest().sum(axis=0),
                whole + posterior.log_density.sum(),
            )
        return columns, float(whole)


def _between(scores: Array, low: Array, high: Array) -> Array:
    """The values of a standard normal, cut off at both ends, that have these normal scores."""
    # Logarithms keep their precision in the lower tail, so an interval in the upper one is mirrored.
    side = np.where(low > 0, -1, 1)
    chance = np.logaddexp(log_ndtr(-scores) + log_ndtr(side * low), log_ndtr(scores) + log_ndtr(side * high))
    return np.asarray(side * ndtri_exp(np.minimum(chance, -1e-300)))
