"""Expectation propagation (Minka 2001) for the cells of some rows, under each component of a prior.

A cell's likelihood is replaced by the site ``exp(shift * f - precision * f**2 / 2)`` that gives its latent
value ``f`` the right mean and variance, given the other cells. A Gaussian cell is its own site, so a table
of those takes one step and is exact. So is a single cell of any type.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ngsi.matrix.algebra.arrays import LOG_2PI, Array, dot_rows
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.algebra.stacks import masked_moments
from ngsi.matrix.observe.observation import Observation

PACES = (1.0, 1.0, 1.0, 0.8, 0.75, 0.75)
"""The share of each step that is taken. Each row stops by itself, so that none depends on its batch."""
SETTLED, BEHIND = 0.01, 9.0
"""The squared move of the latent values, in their sites' standard deviations, and the nats behind a row's
best component, at which sites stay."""
FIRST_ERROR = 0.25
"""The further nats allowed for each cell after the first step, whose sites knew nothing of each other."""

UNLIKELY, EXCLUDED = 25.0, -1e9
"""A component this many nats behind a row's best, by rough sites, gets the second as its log weight."""
FEW_ROWS = 16


@dataclass(frozen=True)
class Propagated:
    posterior: Gaussians
    """Its weights sum to each row's density."""
    shifts: Array
    precisions: Array
    """The sites, (components or 1, rows or 1, columns), about the cells' levels. A gap has none."""

    def cavities(self, loadings: Array) -> tuple[Array, Array]:
        """Under each component, the mean and variance of each cell's signal given the rest of its row."""
        return without(*self.posterior.along(loadings), self.shifts, self.precisions)


def propagate(
    prior: Gaussians, loadings: Array, levels: Array, observation: Observation, values: Array
) -> Propagated:
    """Latent values are ``code @ loadings.T + levels``. NaN in ``values`` is unknown."""
    seen, plain = ~np.isnan(values), observation.by_column(lambda kind: kind.has_constant_sites) > 0
    known = seen & plain
    known = known[: 1 if (known == known[0]).all() else None]
    errors, scales = np.where(known, values - levels, 0), prior.noise_scales[..., None]
    patterns, places = distinct_patterns(known) if prior.is_shared else (known, slice(None))
    shifts = errors * (precisions := known / (observation.noise * scales))
    precision = gram(patterns / observation.noise, loadings) / scales[..., None]
    volumes = patterns @ (np.log(observation.noise) + LOG_2PI) + patterns.sum(axis=1) * np.log(scales[..., 0])
    constant = -0.5 * (dot_rows(shifts, errors) + volumes[:, places])
    posterior = prior.given(shifts @ loadings, precision, places).weighted(constant)
    if len(typed := np.flatnonzero(seen.any(axis=0) & ~plain)):
        cells = _Typed(loadings[typed], levels.T[typed], observation.take(slice(0), typed), values.T[typed])
        posterior, own_shifts, own_precisions, own = cells.settled(posterior)
        shape = (*own.shape, len(loadings))
        shifts, precisions = (np.array(np.broadcast_to(x, shape)) for x in (shifts, precisions))
        shifts[..., typed], precisions[..., typed] = own_shifts, own_precisions
        posterior = posterior.weighted(own)
    return Propagated(posterior, shifts, precisions)


def screened(prior: Gaussians, rough: Propagated, loadings: Array) -> Gaussians:
    """Without the components that the sites of one Gaussian rule out, so that those need no sites."""
    found = prior.given(rough.shifts @ loadings, gram(rough.precisions[0], loadings)[None]).log_weights
    return prior.weighted(np.where(found < found.max(axis=0) - UNLIKELY, EXCLUDED, 0))


@dataclass(frozen=True)
class _Typed:
    """Its arrays have a line for each column, since NumPy is slow along a short last axis."""

    loadings: Array
    levels: Array
    observation: Observation
    values: Array

    def settled(self, prior: Gaussians) -> tuple[Gaussians, Array, Array, Array]:
        """The posterior, the sites, and the log of the sites' constants.

        A pair of a component and a row keeps the sites that it has once they settle, or it proves unlikely.
        """
        shape, width = (len(prior.log_weights), self.values.shape[1]), len(self.loadings)
        (shifts, precisions), constants = np.zeros((2, *shape, width)), np.zeros(shape)
        excluded = prior.log_weights - prior.log_weights.max(axis=0) < EXCLUDED / 2
        pairs = np.nonzero(np.broadcast_to(~excluded, shape))
        before = [_of_pairs(x, pairs) for x in _moments(prior)]
        mean, variance = self._along(*before[1:])
        if not prior.roots.shape[3]:
            constants[pairs] = self._tilted(mean, variance, pairs[1])[0].sum(axis=0)
            return prior, shifts, precisions, constants
        logs, means, roots = (np.array(np.broadcast_to(x, shape + x.shape[2:])) for x in _moments(prior))
        shift, precision = np.zeros((2, width, 1))
        for done, pace in enumerate(PACES):
            centre, spread = without(mean, variance, shift, precision) if done else (mean, variance)
            own, slope, curvature = self._tilted(centre, spread, pairs[1])
            gain = pace / np.maximum(1 - curvature * spread, 1e-6)
            kept = (1 - pace) * shift, (1 - pace) * precision
            shift, precision = kept[0] + gain * (slope + curvature * centre), kept[1] + gain * curvature
            shifts[pairs], precisions[pairs] = shift.T, precision.T
            constants[pairs] = (own - log_of_sites(centre, spread, shift, precision)).sum(axis=0)
            found = Gaussians(before[0][None], before[1][None], before[2][None]).given(
                (shift.T @ self.loadings)[None], gram(precision.T, self.loadings)[None]
            )
            logs[pairs], means[pairs], roots[pairs] = (x[0] for x in _moments(found))
            after, left = self._along(found.means[0], found.roots[0])
            # The next step follows from how far this one moved the cavities.
            moves = (precision * ((after - mean) ** 2 + (left - variance) ** 2 / (left + 1e-100))).sum(axis=0)
            weights = logs + constants
            behind = BEHIND + (0 if done else FIRST_ERROR * len(self.loadings))
            going = (moves > SETTLED) & (weights > weights.max(axis=0) - behind)[pairs]
            if not going.any():
                break
            mean, variance = after, left
            if not going.all():
                pairs = pairs[0][going], pairs[1][going]
                before = [_of_pairs(x, pairs) for x in _moments(prior)]
                mean, variance, shift, precision = (
                    x.compress(going, axis=1) for x in (after, left, shift, precision)
                )
        return replace(prior, log_weights=logs, means=means, roots=roots), shifts, precisions, constants

    def _along(self, means: Array, roots: Array) -> tuple[Array, Array]:
        """The mean and variance of each column's signal."""
        spread = self.loadings @ roots.T.copy()
        return self.loadings @ means.T, np.einsum("kpn,kpn->pn", spread, spread)

    def _tilted(self, mean: Array, variance: Array, rows: Array) -> Array:
        """Log densities, slopes and curvatures in each of these rows."""
        cells, levels = self.values.take(rows, axis=1), self.levels.take(rows, axis=1, mode="clip")
        np.putmask(cells, gaps := np.isnan(cells), 0)
        parts, found = np.broadcast_arrays(cells, mean + levels, variance), np.empty((3, *cells.shape))
        for own, likelihood in self.observation.groups:
            log_density, site = likelihood.tilted(*(x[own].T for x in parts))
            for whole, part in zip(
                found.mT, (log_density, site.slope, np.maximum(site.precision, 0)), strict=True
            ):
                whole[:, own] = part
        return np.where(gaps, 0, found) if gaps.any() else found


def distinct_patterns(known: Array) -> tuple[Array, Array | slice]:
    """The patterns of gaps, and each row's. Rows that have the same one share most of their algebra."""
    if len(known) < FEW_ROWS:
        return known, slice(None)
    packed = np.ascontiguousarray(np.packbits(known, axis=1))
    words = np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))
    if words.shape[1] == 8:
        places, distinct = pd.factorize(words.view(np.uint64)[:, 0])
    else:
        distinct, places = np.unique(words.view(f"V{words.shape[1]}")[:, 0], return_inverse=True)
    if len(distinct) == len(known):
        return known, slice(None)
    rows = np.empty(len(distinct), int)
    rows[places] = np.arange(len(known))
    return known[rows], places


def _moments(of: Gaussians) -> tuple[Array, Array, Array]:
    return of.log_weights, of.means, of.roots


def _of_pairs(values: Array, pairs: tuple[Array, ...]) -> Array:
    """A line for each component and row, or a single one if all share it."""
    if values.shape[:2] == (1, 1):
        return np.asarray(values[0])
    components, rows, *rest = values.shape
    places = pairs[0] * (rows if components > 1 else 0) + pairs[1] * (rows > 1)
    return values.reshape(components * rows, *rest).take(places, axis=0)


def without(mean: Array, variance: Array, shifts: Array, precisions: Array) -> tuple[Array, Array]:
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
