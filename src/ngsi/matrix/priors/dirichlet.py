"""``D``: each row has shares that sum to 1, ``p(x) ∝ Π x[k] ** (concentrations[k] - 1)``.

Under Gaussian evidence the posterior has no closed form. Expectation propagation (Minka 2001) replaces each
share's factor by a Gaussian site, which gives that share the right mean and variance.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from ngsi.matrix.algebra.arrays import LOG_2PI, Array, dot_rows
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.algebra.stacks import bordered
from ngsi.matrix.priors.base import QUADRATURE_NODES, Nearby, Prior

LEAST, MOST = 0.04, 10.0
"""Of a concentration. Below, parts are clusters, and above, Gaussian factors."""
COLD, WARM = (1.0, *[0.7] * 7), (0.85,)
"""The share of each step that is taken. Their number is fixed, so that no row depends on its batch."""
LEAST_SITE, LEAST_SITE_SHARE = 0.1, 0.02
"""A site's precision is kept above this, and above this share of its cavity's, so that it stays proper."""
_ROWS, _COLUMNS, _BEND = 25, 121, 3.0


@dataclass(frozen=True)
class Dirichlet(Prior, saved_as="dirichlet"):
    concentrations: Array
    found: dict[str, float] = field(default_factory=dict)
    """The diagnostics of its start."""
    sites: Array | None = None
    """Of the training rows, from which the next step of EM goes on."""

    kind, discrete, keeps_order = "parts", True, True
    is_matched = True

    @property
    def is_sampled(self) -> bool:
        return True

    def moments(self) -> tuple[Array, Array]:
        mean = self.concentrations / (total := self.concentrations.sum())
        return mean, (np.diag(mean) - np.outer(mean, mean)) / (total + 1)

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        if nearby is None:
            return Gaussians.single(*self.moments())
        return Shares(self.concentrations, nearby()).sites_alone()

    def infer(self, evidence: Evidence) -> Posterior:
        return Shares(self.concentrations, evidence).posterior()

    def fitted(self, evidence: Evidence) -> Posterior:
        return self.infer(evidence)

    def learn(self, evidence: Evidence) -> tuple[Dirichlet, Posterior]:
        is_warm = self.sites is not None and self.sites.shape[2] == evidence.count + 1
        shares, own = (
            Shares(self.concentrations, evidence, self.sites if is_warm else None),
            self.concentrations,
        )
        # A Newton step for the logarithms, whose Hessian is a diagonal less a constant.
        slope, curvature = shares.concentration_slope(), polygamma(1, own)
        step = np.linalg.solve(np.diag(curvature) - polygamma(1, own.sum()), slope) / own
        learned = (own * np.exp(step.clip(-0.5, 0.5))).clip(LEAST, MOST)
        return replace(self, concentrations=learned, sites=shares.sites), shares.posterior()

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return rng.dirichlet(self.concentrations, count), np.ones(count)

    def nearest(self, codes: Array) -> Array:
        return on_the_simplex(codes)

    def detached(self) -> Dirichlet:
        return replace(self, sites=None)

    def sizes(self, axis: str) -> dict[str, int]:
        return {self.kind: len(self.concentrations)}

    def diagnostics(self) -> dict[str, float]:
        return self.found

    def quadrature_nodes(self) -> tuple[Array, Array]:
        nodes = self.draw(QUADRATURE_NODES, np.random.default_rng(0))[0]
        return nodes, np.full(QUADRATURE_NODES, -np.log(QUADRATURE_NODES))


def on_the_simplex(codes: Array) -> Array:
    kept = np.maximum(codes, 0) + 1e-100
    return np.asarray(kept / kept.sum(axis=-1, keepdims=True))


class Shares:
    """The posterior of some rows' shares. They are ``centre + basis @ free``, and so sum to 1.

    The rows lie along the last axis of its arrays, where small algebra is several times quicker. There is one
    row more, without evidence, by which the approximation is normalised.
    """

    def __init__(self, concentrations: Array, evidence: Evidence, sites: Array | None = None) -> None:
        """``sites`` are the shifts and precisions of an earlier posterior of the same rows."""
        size, total, count = len(concentrations), concentrations.sum(), evidence.count
        self.concentrations, self.evidence = concentrations[:, None], evidence
        self.centre, self.basis = (
            self.concentrations / total,
            np.vstack([np.eye(size - 1), -np.ones(size - 1)]),
        )
        self._table = _table_at(concentrations)
        about, self._at_centre = evidence.shifted(concentrations / total)
        self._linear, self._precision = (
            np.zeros((size - 1, count + 1)),
            np.zeros((size - 1, size - 1, count + 1)),
        )
        self._linear[:, :-1] = (about.linear @ self.basis).T
        turned = np.atleast_3d(about.through(self.basis.T).precision.T)
        np.multiply(turned, 1 if evidence.scale is None else evidence.scale, out=self._precision[..., :-1])
        # These give the prior's own mean and covariance.
        first = (total + 1) / self.centre ** np.arange(2)[:, None, None]
        self.sites = np.repeat(first, count + 1, axis=2) if sites is None else sites
        self._refresh()
        for pace in COLD if sites is None else WARM:
            self.sites = self.sites + pace * (self._matched() - self.sites)
            self._refresh()

    @property
    def mean(self) -> Array:
        return self._mean[:, :-1].T

    def _with_sites(self, precision: Array) -> tuple[Array, Array]:
        """The sites' linear term, and this precision plus theirs. The last share moves with every other."""
        shifts, precisions = self.sites
        precision = precision + precisions[-1]
        np.einsum("kkn->kn", precision)[...] += precisions[:-1]
        return self.basis.T @ (shifts - precisions * self.centre), precision

    def _refresh(self) -> None:
        linear, precision = self._with_sites(self._precision)
        roots, self._log_determinant = bordered(precision)
        self._roots, self._white = roots, np.einsum("ikn,kn->in", roots, linear + self._linear)
        self._mean = self.centre + self.basis @ np.einsum("ikn,in->kn", roots, self._white)
        variances, last = np.empty(self._mean.shape), roots.sum(axis=1)
        variances[:-1], variances[-1] = np.einsum("ikn,ikn->kn", roots, roots), dot_rows(last.T, last.T)
        self._sharpness = 1 / np.maximum(variances, 1e-300)
        # A cavity is what all else says of a share. Its spread is the unit of the tilted distribution.
        self._unit = 1 / np.sqrt(np.maximum(self._sharpness - self.sites[1], 1e-9 * self._sharpness))
        self._score = (self._mean * self._sharpness - self.sites[0]) * self._unit

    def _tilted(self, lines: slice) -> tuple[Array, Array, Array]:
        """Each tilted distribution's mode and squared width in logarithms, and some of the corrections."""
        mode, width = _peak(self.concentrations, self._score)
        place = (self._score / (np.abs(self._score) + _BEND) + 1) * ((_COLUMNS - 1) / 2)
        below = place.astype(int)
        at, table = below + _COLUMNS * np.arange(len(mode))[:, None], self._table[lines]
        low = table.take(at, axis=1, mode="clip")
        return mode, width, low + (place - below) * (table.take(at + 1, axis=1, mode="clip") - low)

    def _matched(self) -> Array:
        (mode, width, (shift, stretch)), unit = self._tilted(slice(2)), self._unit
        spread = mode * np.sqrt(width)
        extra = np.maximum(1 / (spread * spread * stretch) - 1, LEAST_SITE_SHARE + LEAST_SITE * unit * unit)
        return np.array([(mode + shift * spread) * (1 + extra) - self._score, extra / unit]) / unit

    @cached_property
    def log_evidence(self) -> Array:
        own, (shifts, precisions), unit = self.concentrations, self.sites, self._unit
        mode, width, (rest,) = self._tilted(slice(2, 3))
        tilted = own * np.log(mode * unit) + (np.log(width) - (mode - self._score) ** 2) / 2 + rest
        # Each site's integral over its cavity, against its value at the centre.
        cavity = self._score * unit
        of_sites = (cavity - self.centre) * (shifts - precisions * (cavity + self.centre) / 2)
        of_sites += ((shifts - precisions * cavity) ** 2 / self._sharpness - np.log(self._sharpness)) / 2
        found = ((self._white**2 + LOG_2PI).sum(axis=0) - self._log_determinant) / 2
        found += (tilted - of_sites).sum(axis=0) + gammaln(own.sum()) - gammaln(own).sum()
        # The true value for the last row is 0. The error fades as the evidence comes to outweigh the prior.
        left = (1 / self._sharpness).sum(axis=0) * (own.sum() + 1) / (1 - (self.centre**2).sum())
        return np.asarray(
            self._at_centre + (found - np.minimum(left / min(left[-1], 1), 1) ** 2 * found[-1])[:-1]
        )

    def concentration_slope(self) -> Array:
        """Of the mean log evidence."""
        own, (mode, _, (rest,)) = self.concentrations[:, 0], self._tilted(slice(3, 4))
        logs = (np.log(mode * self._unit) + rest)[:, :-1].mean(axis=1)
        return np.asarray(logs - digamma(own) + digamma(own.sum()))

    def posterior(self) -> Posterior:
        roots = self._roots[..., :-1]
        if self.evidence.per_row:
            covariance = (roots := roots.transpose(2, 1, 0).copy()) @ roots.mT
        else:
            covariance = (roots * self.evidence.shares() @ roots.mT).sum(axis=0, keepdims=True)
        return Posterior(self.mean, self.basis @ covariance @ self.basis.T, self.log_evidence)

    def sites_alone(self) -> Gaussians:
        """For each row, the Gaussian that gives this posterior and this evidence in the prior's place."""
        linear, precision = self._with_sites(np.zeros(self._precision.shape))
        linear, root = linear.T[:-1], bordered(precision)[0].T[:-1]
        means = (self.centre + self.basis @ root @ (root.mT @ linear[..., None]))[..., 0]
        found = Gaussians(np.zeros((1, 1)), means[None], (self.basis @ root)[None])
        own = found.given(self.evidence.linear[None], self.evidence.stacked()[None]).log_weights
        return found.weighted(self.log_evidence - own)


def _peak(concentration: Array, score: Array) -> tuple[Array, Array]:
    """The mode of ``t ** concentration N(t; score, 1)``, and Laplace's variance for ``log(t)`` there."""
    far = (np.abs(score) + np.sqrt(score * score + 4 * concentration)) / 2
    mode = np.where(score > 0, far, concentration / far)
    return mode, 1 / (mode * mode + concentration)


def _table_at(concentrations: Array) -> Array:
    place = np.log(concentrations / LEAST) / np.log(MOST / LEAST) * (_ROWS - 1)
    below = place.astype(int).clip(0, _ROWS - 2)
    low, high = _table()[:, below], _table()[:, below + 1]
    return np.asarray(low + (place - below)[:, None] * (high - low)).reshape(len(low), -1)


@cache
def _table() -> Array:
    """What Laplace's values lack of that distribution's mean, variance, log integral and mean logarithm.

    The exact ones are parabolic cylinder functions, which are slow. These corrections level off at both ends.
    """
    own, nodes = np.geomspace(LEAST, MOST, _ROWS)[:, None, None], np.linspace(-6.5, 2.3, 90)
    bent = np.linspace(-0.9999, 0.9999, _COLUMNS)[:, None]
    mode, width = _peak(own, score := _BEND * bent / (1 - np.abs(bent)))
    logs = np.sinh(nodes) * np.sqrt(width)
    steps = mode * np.expm1(logs)
    weights = np.exp(np.maximum(own * logs - steps * (steps / 2 + mode - score), -60)) * np.cosh(nodes)
    total, steps = weights.sum(axis=2), steps / (mode * np.sqrt(width))
    first, second, logarithm = (dot_rows(weights, x) / total for x in (steps, steps * steps, logs))
    return np.array(
        [first, second - first**2, np.log(total * (nodes[1] - nodes[0])) - LOG_2PI / 2, logarithm]
    )
