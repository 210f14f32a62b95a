"""The posterior of rows whose signal reaches their latent values through a link.

The link is taken as straight about each row's own posterior, again and again. Each row then has loadings and
levels of its own, and all else is as without a link.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ngsi.matrix.algebra.arrays import Array, variances_along
from ngsi.matrix.algebra.evidence import Evidence
from ngsi.matrix.generative.exact import Exact
from ngsi.matrix.generative.posterior import AtScale, RowPosterior
from ngsi.matrix.generative.propagation import Propagated, log_of_sites
from ngsi.matrix.observe.likelihood import Site
from ngsi.matrix.observe.sites import LEAST_PRECISION, REACH

PACES = (1.0, 1.0, 1.0, 0.8, 0.8, 0.8)
"""The share of each step that is taken. Their number is fixed, so that no row depends on its batch."""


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

    found = Propagated(posterior, pulls[None], precisions[None])
    centre, spread = (x[0] for x in found.cavities(each))
    logs = observation.each(lambda kind, *x: kind.tilted(*x)[0], cells, centre + levels, spread)
    logs -= log_of_sites(centre, spread, pulls, precisions)
    found = replace(found, posterior=posterior.weighted(logs.sum(axis=1, where=seen)))
    case = AtScale(found, np.zeros(count), np.ones((count, 1)), levels)
    return RowPosterior(values, each, size, observation, [case], exact)


def _of_codes(linear: Array, precision: Array, roots: Array) -> Evidence:
    """With the further coordinates integrated out."""
    size = linear.shape[1] - roots.shape[1]
    inner = np.eye(roots.shape[2]) + roots.mT @ precision[:, size:, size:] @ roots
    gain = precision[:, :size, size:] @ roots @ np.linalg.inv(inner) @ roots.mT
    return Evidence(
        linear[:, :size] - (gain @ linear[:, size:, None])[..., 0],
        precision[:, :size, :size] - gain @ precision[:, size:, :size],
    )
