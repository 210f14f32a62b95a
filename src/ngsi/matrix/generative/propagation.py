"""Expectation propagation (Minka 2001) for the cells of some rows, under each component of a prior.

A cell's likelihood is replaced by the site ``exp(shift * f - precision * f**2 / 2)`` that gives its latent
value ``f`` the right mean and variance, given the other cells. A Gaussian cell is its own site, so a table
of those takes one step and is exact. So is a single cell of any type.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ngsi.matrix.algebra.arrays import LOG_2PI, Array, dot_rows
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.algebra.stacks import masked_moments
from ngsi.matrix.observe.observation import Observation

PACES = (1.0, 0.7, 0.7, 0.8)
"""The share of each step that is taken. Their number is fixed, so that no row depends on its batch."""

UNLIKELY, EXCLUDED = 25.0, -1e9
"""A component this many nats behind a row's best, by rough sites, gets the second as its log weight."""


@dataclass(frozen=True)
class Propagated:
    posterior: Gaussians
    """Its weights sum to each row's density."""
    shifts: Array
    precisions: Array
    """The sites, (components or 1, rows or 1, columns), about the cells' levels. A gap has none."""

    def cavities(self, loadings: Array) -> tuple[Array, Array]:
        """Under each component, the mean and variance of each cell's signal given the rest of its row."""
        return _without(*self.posterior.along(loadings), self.shifts, self.precisions)


def propagate(
    prior: Gaussians, loadings: Array, levels: Array, observation: Observation, values: Array
) -> Propagated:
    """Latent values are ``code @ loadings.T + levels``. NaN in ``values`` is unknown."""
    seen, plain = ~np.isnan(values), observation.by_column(lambda kind: kind.has_constant_sites) > 0
    known = (seen & plain)[: 1 if seen[:, plain].all() else None]
    errors, scales = np.where(known, values - levels, 0), prior.noise_scales[..., None]
    weights = known / observation.noise
    shifts, precisions = errors * weights / scales, weights / scales
    linear, precision = shifts @ loadings, gram(weights, loadings) / scales[..., None]
    volumes = known @ (np.log(observation.noise) + LOG_2PI) + known.sum(axis=1) * np.log(prior.noise_scales)
    constant = -0.5 * (dot_rows(shifts, errors) + volumes)
    if len(typed := np.flatnonzero(seen.any(axis=0) & ~plain)):
        cells = _Typed(loadings[typed], levels[:, typed], observation.take(slice(0), typed), values[:, typed])
        posterior, own_shifts, own_precisions, own = cells.settled(prior, linear, precision)
        shape = (*own.shape, len(loadings))
        shifts, precisions = (np.array(np.broadcast_to(x, shape)) for x in (shifts, precisions))
        shifts[..., typed], precisions[..., typed], constant = own_shifts, own_precisions, constant + own
    else:
        posterior = prior.given(linear, precision)
    return Propagated(posterior.weighted(constant), shifts, precisions)


def screened(prior: Gaussians, rough: Propagated, loadings: Array) -> Gaussians:
    """Without the components that the sites of one Gaussian rule out, so that those need no sites."""
    found = prior.given(rough.shifts[0] @ loadings, gram(rough.precisions[0], loadings)).log_weights
    return prior.weighted(np.where(found < found.max(axis=0) - UNLIKELY, EXCLUDED, 0))


@dataclass(frozen=True)
class _Typed:
    loadings: Array
    levels: Array
    observation: Observation
    values: Array

    def settled(
        self, prior: Gaussians, linear: Array, precision: Array
    ) -> tuple[Gaussians, Array, Array, Array]:
        """The posterior beside some fixed evidence, the sites, and the log of the sites' constants."""
        posterior = prior.given(linear, precision)
        shifts = precisions = np.zeros((len(prior.log_weights), *self.values.shape))
        wanted = np.broadcast_to(prior.log_weights > EXCLUDED / 2, shifts.shape[:2])
        for pace in PACES if prior.roots.shape[3] else ():
            mean, variance = _without(*posterior.along(self.loadings), shifts, precisions)
            _, slope, curvature = self._tilted(mean, variance, wanted)
            kept = np.maximum(1 - curvature * variance, 1e-6)
            shifts = shifts + pace * ((slope + curvature * mean) / kept - shifts)
            precisions = precisions + pace * (curvature / kept - precisions)
            own = gram(precisions.reshape(-1, len(self.loadings)), self.loadings)
            own = own.reshape(*shifts.shape[:2], *own.shape[1:])
            posterior = prior.given(linear + shifts @ self.loadings, precision + own)
        mean, variance = _without(*posterior.along(self.loadings), shifts, precisions)
        of_sites = log_of_sites(mean, variance, shifts, precisions)
        return posterior, shifts, precisions, (self._tilted(mean, variance, wanted)[0] - of_sites).sum(axis=2)

    def _tilted(self, mean: Array, variance: Array, wanted: Array) -> tuple[Array, Array, Array]:
        def of_group(likelihood, *cells):  # type: ignore[no-untyped-def]
            log_density, site = likelihood.tilted(*cells)
            return np.broadcast_arrays(log_density, site.slope, np.maximum(site.precision, 0))

        parts = np.broadcast_arrays(np.nan_to_num(self.values), mean + self.levels, variance)
        found = np.zeros((3, *mean.shape))
        found[:, wanted] = self.observation.each(of_group, *(part[wanted] for part in parts))
        first, second, third = np.where(np.isnan(self.values), 0, found)
        return first, second, third


def _without(mean: Array, variance: Array, shifts: Array, precisions: Array) -> tuple[Array, Array]:
    free = np.maximum(1 - precisions * variance, 1e-12)
    return (mean - variance * shifts) / free, variance / free


def log_of_sites(mean: Array, variance: Array, shifts: Array, precisions: Array) -> Array:
    """The log of each site's mean over its cavity."""
    pull, growth = shifts - precisions * mean, 1 + precisions * variance
    return np.asarray(mean * (shifts + pull) / 2 + (variance * pull**2 / growth - np.log(growth)) / 2)


def gram(weights: Array, loadings: Array) -> Array:
    """``loadings' diag(weights) loadings`` for each line of weights."""
    if 0 < loadings.shape[1] <= min(len(weights), 48):
        return masked_moments(weights, loadings)
    return np.asarray((loadings.T * weights[:, None]) @ loadings)
