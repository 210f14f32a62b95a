"""The posterior of rows whose signal reaches their latent values through a link.

The link is taken as straight about each row's own posterior, again and again. Each row then has loadings and
levels of its own, and all else is as without a link.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ngsi.matrix.algebra.arrays import Array, variances_along
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.generative.posterior import AtScale, RowPosterior, observed
from ngsi.matrix.generative.propagation import Propagated, log_of_sites
from ngsi.matrix.observe.likelihood import Likelihood, Site
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sites import LEAST_PRECISION, REACH
from ngsi.matrix.priors.base import Prior

PACES = (1.0, 1.0, 1.0, 0.8, 0.8, 0.8)
"""The share of each step that is taken. Their number is fixed, so that no row depends on its batch."""


@dataclass(frozen=True)
class LinkedPosterior(RowPosterior):
    """Its ``loadings`` are (rows, columns, size)."""

    latents: Callable[[Array], Array]
    """The exact latent values of the first row, from draws of all that is integrated out."""

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        latent = self.latents(self.cases[0].found.posterior.draw(count, rng)[1])
        drawn = observed(self.observation, latent, rng.standard_normal(latent.shape))
        return np.where(np.isnan(self.values[0]), drawn, self.values[0])


def condition_linked(
    prior: Prior,
    loadings: Array,
    roots: Array,
    shifts: Array,
    observation: Observation,
    values: Array,
    start: Array,
) -> LinkedPosterior:
    """``loadings`` are of the code, and then of Gaussian coordinates that add to the latent values after the
    link, as ``shifts`` do. Those have these ``roots``, (rows or 1, size, any), and begin at ``start``."""
    link, seen, cells = observation.link, ~np.isnan(values), np.nan_to_num(values)
    assert link is not None
    first, covariance = (x[None] for x in prior.moments())
    size, count = first.shape[1], len(values)
    own, further = loadings[:, :size], loadings[:, size:]
    mean = np.hstack([np.repeat(first, count, axis=0), start])
    for done, pace in enumerate(PACES, 1):
        moved = mean[:, :size] @ own.T
        linked = link(moved + observation.offsets, variances_along(covariance, own))
        point = linked.mean + mean[:, size:] @ further.T + shifts
        levels = linked.mean - linked.slope * moved + shifts
        site = linked.stable(
            Site(*observation.each(lambda kind, *x: kind.site(*x), cells, point, linked.variance))
        )
        precisions = np.maximum(site.precision, LEAST_PRECISION) * seen
        pulls = site.slope * seen + precisions * (point - levels)
        each = np.concatenate(
            [linked.slope[..., None] * own, np.broadcast_to(further, (count, *further.shape))], axis=2
        )
        linear, precision = (pulls[:, None] @ each)[:, 0], (each.mT * precisions[:, None]) @ each
        listed = prior.gaussians(partial(_of_codes, linear, precision, roots))
        posterior = listed.beside(roots).given(linear[None], precision[None])
        if done < len(PACES):
            after, spread = posterior.moments()
            step = after - mean
            step[:, size:] /= np.maximum(
                np.abs(step[:, size:] @ further.T).max(axis=1, keepdims=True) / REACH, 1
            )
            mean, covariance = mean + pace * step, covariance + pace * (spread[:, :size, :size] - covariance)

    def latents(drawn: Array) -> Array:
        signal = prior.nearest(drawn[:, :size]) @ own.T + observation.offsets
        return np.asarray(link(signal).mean + drawn[:, size:] @ further.T + shifts[0])

    found = Propagated(posterior, pulls[None], precisions[None])
    centre, spread = (x[0] for x in found.cavities(each))
    logs = observation.each(_log_density, cells, centre + levels, spread)
    logs -= log_of_sites(centre, spread, pulls, precisions)
    found = replace(found, posterior=posterior.weighted(logs.sum(axis=1, where=seen)))
    case = AtScale(found, np.zeros(count), np.ones((count, 1)), levels)
    return LinkedPosterior(values, each, size, observation, [case], latents)


def _log_density(kind: Likelihood, cells: Array, mean: Array, variance: Array) -> Array:
    wide, latent = kind.widened(mean, variance)
    return wide.log_density(cells, latent)


def _of_codes(linear: Array, precision: Array, roots: Array) -> Evidence:
    """With the further coordinates integrated out."""
    size = linear.shape[1] - roots.shape[1]
    inner = np.eye(roots.shape[2]) + roots.mT @ precision[:, size:, size:] @ roots
    gain = precision[:, :size, size:] @ roots @ np.linalg.inv(inner) @ roots.mT
    return Evidence(
        linear[:, :size] - (gain @ linear[:, size:, None])[..., 0],
        precision[:, :size, :size] - gain @ precision[:, size:, :size],
    )
