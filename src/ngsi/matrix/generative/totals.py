"""What a row of counts sums to.

A depth that is independent of the code suits abundances. But where the total is set by the effort, as in
sequencing, the depth makes up for whatever the code's rates sum to, and that is no linear function of it.

A row is first conditioned under the independent, Gaussian depth, and that posterior is then moved to the true
one: along a tangent where it is narrow, and through nodes where very few counts are known.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtri

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.generative.propagation import Propagated, gram
from ngsi.matrix.observe.observation import Observation
from ngsi.saved import Saved

Rows = tuple[Array, Array]
"""Codes, and their log rates at the depth 0."""

LEAST_SPREAD = 1e-3
LEAST_SHOWN = 0.1
"""Of the prior's variance along an axis, the share that the rows' codes must have for it to get a slope."""
SPARE_COUNTS = 8
"""With so many known counts more than the code has coordinates, a tangent serves."""
FEWEST_NODES, MOST_NODES, NODE_CELLS = 256, 4096, 150_000


@dataclass(frozen=True)
class Totals(Saved, saved_as="totals"):
    """``log total ~ N(level + slopes @ code + share * log(sum of the rates), spread**2)``"""

    exposed: Array
    """1 for a column that counts toward it, else 0."""
    level: float
    slopes: Array
    share: float
    spread: float
    bend: float
    """The standard deviation of that part of the depth which is no linear function of the code."""

    @classmethod
    def fit(cls, observation: Observation, fitted: Rows, drawn: Rows) -> Totals:
        """From the observation's rows, and some that the prior drew."""
        (depths, variances), exposed = observation.exposure.T, observation.exposed
        axes = _shown_axes(fitted[0], drawn[0])
        design, new = (np.column_stack([np.ones(len(codes)), codes @ axes]) for codes, _ in (fitted, drawn))
        sums = _log_sums(fitted[1], exposed)
        both = np.column_stack([sums, sums + depths])
        slopes = np.linalg.lstsq(design, both)[0]
        (bend, rest), new_bend = (both - design @ slopes).T, _log_sums(drawn[1], exposed) - new @ slopes[:, 0]
        share = float(np.clip(bend @ rest / (bend @ bend + 4 * rest.var() + 1e-12), 0, 1))
        # The prior may reach codes that no row has, and those must not widen the totals.
        share *= min(1, bend.std() / (new_bend.std() + 1e-12))
        line = slopes[:, 1] - share * slopes[:, 0]
        left = max(rest.var() - share**2 * max(bend.var(), new_bend.var()), 0)
        left *= len(rest) / max(len(rest) - len(slopes), 1)
        # The depths hold the noise of counting, as far as their prior let them follow it.
        unknown = variances.mean()
        followed = max(1 - unknown / observation.exposure_spread, 1e-3)
        spread = np.sqrt(np.clip((left / followed - unknown) / followed, 0, left + unknown))
        level, bent = line[0] - share * new_bend.mean(), (1 - share) * new_bend.std()
        return cls(
            exposed,
            float(level),
            axes @ line[1:],
            float(share),
            max(float(spread), LEAST_SPREAD),
            float(bent),
        )

    def need_nodes(self, values: Array) -> Array:
        """Whether each row leaves its code so open that no tangent can stand for the bend."""
        most = min(len(self.slopes) + SPARE_COUNTS, self.exposed.sum() / 2)
        return np.asarray((~np.isnan(values) @ self.exposed < most) & (self.bend > self.spread / 4))

    @property
    def n_nodes(self) -> int:
        """The tighter the totals, the fewer of a row's nodes agree with them."""
        most = min(MOST_NODES, NODE_CELLS / len(self.exposed))
        return int(max(min(FEWEST_NODES * self.bend / self.spread, most), FEWEST_NODES))

    def depths(self, codes: Array, log_rates: Array) -> Array:
        """The mean of each code's depth, which adds to its log rates."""
        return np.asarray(
            self.level + codes @ self.slopes + (self.share - 1) * _log_sums(log_rates, self.exposed)
        )


@dataclass(frozen=True)
class Depth:
    """The coordinate that stands for the depth, among all that a row model integrates out."""

    totals: Totals
    loadings: Array
    """Of all coordinates, the code first."""
    offsets: Array
    place: int

    @property
    def _unit(self) -> float:
        """The depth for which 1 stands, since the coordinate's Gaussian prior is standard."""
        return float(self.loadings[:, self.place].max())

    def along_tangents(self, free: Gaussians) -> Gaussians:
        """The posterior under the totals, from that under the Gaussian depth.

        The log of the rates' sum is taken to second order about each component. Its linear term ties the
        depth to the code, and the mean and variance of its quadratic term move and loosen the tie.
        """
        totals, size, own = self.totals, len(self.totals.slopes), self.totals.exposed > 0
        codes, loadings, weight = free.means[..., :size], self.loadings[own, :size], self.totals.share - 1
        log_rates = codes @ loadings.T + self.offsets[own]
        shares, sums = normalise(log_rates.reshape(-1, len(loadings)))
        gradient = (shares @ loadings).reshape(codes.shape)
        hessian = gram(shares, loadings).reshape(*codes.shape, size) - _outer(gradient)
        roots = free.roots[..., :size, :]
        curve = roots.mT @ hessian @ roots
        sums = sums.reshape(codes.shape[:2]) + np.einsum("cnkk->cn", curve) / 2
        centre = totals.level + weight * (sums - dot_rows(gradient, codes))
        variance = totals.spread**2 + weight**2 * (curve**2).sum(axis=(2, 3)) / 2
        # The tie is ``normal @ coordinates ~ N(centre, variance)``, and the Gaussian depth is divided out.
        normal, old = np.zeros(free.means.shape), np.eye(self.loadings.shape[1])[self.place]
        normal[..., :size], normal[..., self.place] = -totals.slopes - weight * gradient, self._unit
        found = free.given(
            normal * (centre / variance)[..., None], _outer(normal) / variance[..., None, None] - _outer(old)
        )
        return found.weighted(np.log(self._unit) - (centre**2 / variance + np.log(variance)) / 2)

    def at_nodes(self, prior: Gaussians, free: Propagated, further: Array, count: int) -> Gaussians:
        """The prior as about ``count`` codes for each row, each with the depth that the totals give it.

        They are quasi-random draws from each component of the ``free`` posterior, weighted by the prior over
        that. ``further`` has the roots of the coordinates that follow the code, (1, rows or 1, all, any).
        """
        from scipy.stats import qmc

        totals, size, posterior = self.totals, len(self.totals.slopes), free.posterior
        (components, rows), rank = posterior.log_weights.shape, posterior.roots.shape[3]
        repeats = 2 ** max(round(np.log2(count / components)), 0)
        uniform = qmc.Sobol(rank, seed=0).random_base2(int(np.ceil(np.log2(repeats * components))))
        # Each component gets a run of the sequence, which is evenly spread by itself.
        normal = ndtri(uniform.clip(1e-9)).reshape(-1, repeats, 1, rank)[:components].swapaxes(0, 1)
        points = posterior.means + (posterior.roots @ normal[..., None])[..., 0]
        points[..., size:] = 0

        def each(values: Array) -> Array:
            whole = np.broadcast_to(values, (repeats, components, rows, *values.shape[3:]))
            return whole.reshape(repeats * components, *whole.shape[2:])

        linear = free.shifts @ self.loadings
        precision = gram(free.precisions.reshape(-1, len(self.loadings)), self.loadings)
        precision = precision.reshape(*free.precisions.shape[:2], *precision.shape[1:])
        nodes = Gaussians(np.zeros((1, 1)), each(points), further)
        # The prior over the posterior is the evidence of the sites over their likelihood at the node.
        log_weights = each(prior.given(linear, precision).log_weights[None]) - np.log(repeats)
        log_weights -= nodes.given(each(linear[None]), each(precision[None])).log_weights

        means, roots = nodes.means.copy(), further.copy()
        codes = means[..., :size]
        means[..., self.place] = (
            totals.depths(codes, codes @ self.loadings[:, :size].T + self.offsets) / self._unit
        )
        roots[..., self.place, :] *= totals.spread / self._unit
        parts = {name: each(part[None]) for name, part in posterior.parts.items()}
        return Gaussians(log_weights, means, roots, parts)


def _shown_axes(fitted: Array, drawn: Array) -> Array:
    """An idle factor's codes barely vary, so a slope on them would send new rows' totals anywhere."""
    own, prior = (np.atleast_2d(np.cov(codes, rowvar=False)) for codes in (fitted, drawn))
    variances, axes = np.linalg.eigh(own + prior)
    some = variances > 1e-8 * variances.max(initial=0)
    white = axes[:, some] / np.sqrt(variances[some])
    shares, turn = np.linalg.eigh(white.T @ own @ white)
    return np.asarray(white @ turn[:, shares > LEAST_SHOWN * (1 - shares)])


def _outer(vectors: Array) -> Array:
    return np.asarray(vectors[..., :, None] * vectors[..., None, :])


def _log_sums(log_rates: Array, exposed: Array) -> Array:
    return np.asarray(logsumexp(log_rates[..., exposed > 0], axis=-1))
