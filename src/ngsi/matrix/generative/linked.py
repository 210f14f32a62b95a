"""The posterior of rows whose signal reaches their latent values through a link.

The link is taken as straight about each row's own posterior, again and again. Each row then has loadings and
levels of its own, and all else is as without a link. Its density is then corrected for the bend.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, variances_along
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.generative.exact import Exact
from ngsi.matrix.generative.posterior import Case, RowPosterior
from ngsi.matrix.generative.propagation import Propagated, gram, log_of_sites, without
from ngsi.matrix.observe.likelihood import Likelihood, Site
from ngsi.matrix.observe.sites import LEAST_PRECISION, REACH

PACES = (1.0, 1.0, 1.0, 0.8, 0.8, 0.8)
"""The share of each step that is taken. Their number is fixed, so that no row depends on its batch."""
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


def condition_linked(exact: Exact, values: Array, nuisance: Array) -> RowPosterior:
    """``nuisance`` has the loadings of the first Gaussian coordinates, among which is any depth."""
    prior, roots, shifts, observation = exact.prior, exact.roots, exact.shifts, exact.observation
    link, seen, cells = observation.link, ~np.isnan(values), np.nan_to_num(values)
    assert link is not None
    first, covariance = (x[None] for x in prior.moments())
    size, count = first.shape[1], len(values)
    (own, further), mean = np.hsplit(exact.loadings, [size]), np.zeros((count, exact.loadings.shape[1]))
    # Newton's method is slow to find a depth from afar.
    depths = np.outer(np.log(link.depths(values, seen)), np.linalg.pinv(nuisance).sum(axis=1))
    mean[:, :size], mean[:, size : size + depths.shape[1]] = first, depths
    crossed = (own[:, :, None] * further[:, None]).reshape(len(own), -1)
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
        linear, sloped = np.hstack([(pulls * linked.slope) @ own, pulls @ further]), precisions * linked.slope
        ties = (sloped @ crossed).reshape(count, size, further.shape[1])
        precision = np.block([[gram(sloped * linked.slope, own), ties], [ties.mT, gram(precisions, further)]])
        listed = prior.gaussians(partial(_of_codes, linear, precision, roots))
        posterior = listed.beside(roots).given(linear[None], precision[None])
        if done < len(PACES):
            after, spread = posterior.moments()
            step = after - mean
            step[:, size:] /= np.maximum(
                np.abs(step[:, size:] @ further.T).max(axis=1, keepdims=True) / REACH, 1
            )
            mean, covariance = mean + pace * step, covariance + pace * (spread[:, :size, :size] - covariance)

    found = Propagated(posterior, pulls[None], precisions[None])
    each = np.tile(exact.loadings, (count, 1, 1))
    each[..., :size] *= linked.slope[..., None]
    case = Case(found, np.zeros(count), np.ones((count, 1)), levels)

    def bends() -> Array:
        return np.asarray(_left_by_sites(exact, cells, found, linked.slope).sum(axis=1, where=seen))

    return RowPosterior(values, each, size, observation, [case], exact, bends)


def _left_by_sites(exact: Exact, cells: Array, found: Propagated, slopes: Array) -> Array:
    """The log of each cell's mean likelihood over its site, through the true link.

    The signal is summed over nodes of its posterior, and what is added after the link is Gaussian given it.
    """
    (mean, covariance), observation, size = found.posterior.moments(), exact.observation, exact.size
    (own, further), sites = np.hsplit(exact.loadings, [size]), (found.shifts[0], found.precisions[0])
    spread = np.sqrt(variances_along(covariance[:, :size, :size], own) + 1e-100)
    tie = dot_rows(own @ covariance[:, :size, size:], further) / spread
    left = np.maximum(dot_rows(further @ covariance[:, size:, size:], further) - tie**2, 0)
    logs = []
    for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
        signal = mean[:, :size] @ own.T + node * spread
        centre, variance = without(slopes * signal + mean[:, size:] @ further.T + node * tie, left, *sites)
        latent = observation.through_link(signal + observation.offsets)[0] + centre - slopes * signal
        true = observation.each(_log_density, cells, latent + exact.shifts, variance)
        logs.append(np.log(weight) + true - log_of_sites(centre, variance, *sites))
    return np.asarray(np.logaddexp.reduce(logs))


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
