"""What a row model knows of some rows once it has seen part of them. Every answer is read from here."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise
from ngsi.matrix.algebra.gaussians import averaged
from ngsi.matrix.generative.exact import Exact
from ngsi.matrix.generative.propagation import Propagated
from ngsi.matrix.observe.observation import Observation

NEGLIGIBLE, FAR = 1e-7, 1e3
LINEARISATIONS = 8

Moments = Callable[[Array, Array, Array], tuple[Array, Array]]
"""From the mean and variance of latent values, and the row of each line, to those of cells in any units."""


class Case(NamedTuple):
    """The rows at one value of each one's own scale, or under one prior of their depths.

    It has the prior's components in their order, once or several times over.
    """

    found: Propagated
    log_weights: Array
    scales: Array
    levels: Array


@dataclass(frozen=True)
class RowPosterior:
    values: Array
    loadings: Array
    """Under a link each row has its own, (rows, columns, size)."""
    size: int
    """How many of the loadings are those of the structure's code."""
    observation: Observation
    cases: Sequence[Case]
    exact: Exact | None = None
    bends: Callable[[], Array] | None = None
    """Gives what a link adds to each row's log density. That costs as much as all else, so it waits."""

    @cached_property
    def _log_weights(self) -> Array:
        """(the components of all cases, rows)"""
        return np.concatenate([case.found.posterior.log_weights + case.log_weights for case in self.cases])

    @cached_property
    def _normalised(self) -> tuple[Array, Array]:
        chances, log_total = normalise(self._log_weights.T)
        return chances.T, log_total

    @cached_property
    def _starts(self) -> Array:
        """Of each case's components, and their end."""
        return np.cumsum([0, *(len(case.found.posterior.log_weights) for case in self.cases)])

    def _by_case(self, chosen: Array) -> Iterator[tuple[Case, Array, Array]]:
        """Each case, which of the chosen components are its own, and their places in it."""
        cases = np.searchsorted(self._starts, chosen, side="right") - 1
        for at in np.unique(cases):
            yield self.cases[at], cases == at, chosen[cases == at] - self._starts[at]

    @cached_property
    def log_density(self) -> Array:
        """Of each row's known cells. A discrete or censored cell counts with its probability."""
        found = self._normalised[1] + (self.bends() if self.bends else 0)
        if self.exact is None:
            return found
        covariances = self.cases[0].found.posterior.moments()[1][:, : self.size, : self.size]
        return self.exact.log_densities(self.values, found, covariances.trace(axis1=1, axis2=2))

    def chances(self) -> Array:
        """Of each of the prior's ``gaussians``, (rows, components)."""
        return np.asarray(self._normalised[0].reshape(-1, self._starts[1], len(self.values)).sum(axis=0).T)

    def codes(self) -> Array:
        return self._mean(lambda found: found.posterior.means[..., : self.size])

    def drawn_codes(self, count: int, rng: np.random.Generator) -> Array:
        """(count, rows, size)"""
        chances, rows = self._normalised[0], np.arange(len(self.values))
        found = np.empty((count, len(rows), self.size))
        for codes in found:
            chosen = (np.log(chances) + rng.gumbel(size=chances.shape)).argmax(axis=0)
            for case, own, components in self._by_case(chosen):
                means, roots = (
                    x[components % x.shape[0], rows[own] % x.shape[1], : self.size]
                    for x in (case.found.posterior.means, case.found.posterior.roots)
                )
                codes[own] = means + dot_rows(roots, rng.standard_normal((len(roots), 1, roots.shape[2])))
        return found

    def parts(self) -> dict[str, Array]:
        """The "memberships" or "features" of each row."""
        names = self.cases[0].found.posterior.parts
        return {name: self._mean(lambda found, name=name: found.posterior.parts[name]) for name in names}  # type: ignore[misc]

    def _mean(self, of: Callable[[Propagated], Array]) -> Array:
        pairs = zip(np.split(self._normalised[0], self._starts[1:-1]), self.cases, strict=True)
        return np.asarray(sum(averaged(chances, of(case.found)) for chances, case in pairs))

    def _latents(self, left_out: bool) -> Iterator[tuple[Array, Array]]:
        """For each case, the latent values' mean and variance under each component."""
        for case in self.cases:
            posterior = case.found.posterior
            mean, variance = (
                case.found.cavities(self.loadings) if left_out else posterior.along(self.loadings)
            )
            # Only Gaussian noise is ever scaled, and there it adds to the variance as any other.
            extra = (posterior.noise_scales[..., None] * case.scales**2 - 1) * self.observation.noise
            first, second = np.broadcast_arrays(
                (mean + case.levels) * case.scales, variance * case.scales**2 + extra
            )
            yield first, second

    def expected(self, moments: Moments) -> tuple[Array, Array]:
        """The mean and variance of the cells that are unknown, or known only to lie within some bounds."""
        return _mixed(moments, self._normalised[0][..., None], *self._stacked(True))

    def expected_given_sum(
        self, moments: Moments, logs: Array, sums: Array, errors: Array
    ) -> tuple[Array, Array]:
        """The same, where a gap is the log of an amount, less its column's ``logs``, and their sum was seen.

        The log of the sum is nearly linear in the gaps, so it updates each component as a cell would.
        ``errors`` are relative. A row whose error is infinite is left as it was.
        """
        (case,), gaps = self.cases, np.isnan(self.values)
        mean, variance = self._stacked(True)
        shared, whole = self.loadings @ case.found.posterior.roots, variance + self.observation.noise
        own, point, left = whole - dot_rows(shared, shared), mean, whole
        for _ in range(LINEARISATIONS):
            # Each amount counts at its mean, but for the far tail of a wide log-normal.
            amounts = np.where(gaps, point + logs + np.minimum(left, 2) / 2, -FAR)
            level = logsumexp(amounts, axis=2)
            shares = np.exp(amounts - level[..., None])
            ties = (shared @ (shared.mT @ shares[..., None]))[..., 0] + own * shares
            spread, miss = dot_rows(shares, ties), np.log(sums) - level - dot_rows(shares, mean - point)
            spread = spread + errors**2 + ((dot_rows(shares, whole) - spread) / 2) ** 2
            point, left = mean + ties * (miss / spread)[..., None], whole - ties**2 / spread[..., None]
        evidence = np.where(np.isinf(errors), 0, -(miss**2 / spread + np.log(spread)) / 2)
        chances = normalise((self._log_weights + evidence).T)[0].T
        return _mixed(moments, chances[..., None], point, np.maximum(left, 1e-12) - self.observation.noise)

    def denoised(self, moments: Moments) -> tuple[Array, Array]:
        """The same for each cell, were it observed anew."""
        return _mixed(moments, self._normalised[0][..., None], *self._stacked(False))

    def log_densities_from_the_rest(self) -> Array:
        """Of each known cell, given the other cells of its row."""
        own = self._each(lambda kind, cells, latent: kind.log_density(cells, latent), *self._stacked(True))
        # Without a cell, a component has its weight over that cell's density.
        logs = (self._log_weights - self._normalised[1])[..., None] - own
        peak = logs.max(axis=0)
        found = -peak - np.log(np.exp(np.maximum(logs - peak, -60)).sum(axis=0))
        return np.where(np.isnan(self.values), 0, found)

    def _stacked(self, left_out: bool) -> tuple[Array, Array]:
        means, variances = zip(*self._latents(left_out), strict=True)
        return np.concatenate(means), np.concatenate(variances)

    def _each(self, call: Callable[..., Array], mean: Array, variance: Array) -> Array:
        """``call(likelihood, cells, latent)``, with the variance taken into the likelihood."""

        def of_group(kind, cells, *moments):  # type: ignore[no-untyped-def]
            wide, latent = kind.widened(*moments)
            return call(wide, cells, latent)

        parts = np.broadcast_arrays(np.nan_to_num(self.values), mean, variance)
        return self.observation.each(of_group, *(x.reshape(-1, mean.shape[2]) for x in parts)).reshape(
            mean.shape
        )

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Completions of the first row."""
        chosen = rng.choice(self._starts[-1], count, p=self._normalised[0][:, 0])
        latent = np.empty_like(scores := rng.standard_normal((count, self.values.shape[1])))
        for (found, _, scales, levels), own, components in self._by_case(chosen):
            drawn, noise_scales = found.posterior.draw_from(components, rng), found.posterior.noise_scales
            latent[own] = (
                self.exact.latents(drawn) if self.exact else (drawn @ self.loadings.T + levels[0]) * scales[0]
            )
            scores[own] *= scales[0] * np.sqrt(noise_scales[components % len(noise_scales)])
        return np.where(np.isnan(self.values[0]), observed(self.observation, latent, scores), self.values[0])


def observed(observation: Observation, latent: Array, scores: Array) -> Array:
    """The cells whose noise has these normal scores."""
    return np.asarray(observation.each(lambda kind, *cells: kind.at_scores(*cells), scores, latent))


def _mixed(moments: Moments, chances: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
    components, rows = np.nonzero((chances > NEGLIGIBLE).any(axis=2))
    first, second = moments(mean[components, rows], variance[components, rows], rows)
    weights, order = chances[components, rows], np.argsort(rows, kind="stable")
    starts = np.searchsorted(rows[order], np.arange(mean.shape[1]))

    def average(values: Array) -> Array:
        return np.add.reduceat((weights * values)[order], starts) / np.add.reduceat(weights[order], starts)

    centre = average(first)
    return centre, average(second + (first - centre[rows]) ** 2)
