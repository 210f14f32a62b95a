"""Turns a fitted ``G`` into the prior that a structure asks for: the decomposer inside a factor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh

from ngsi.matrix.arrays import Array, evenly, scatter
from ngsi.matrix.autoregression import fit_each
from ngsi.matrix.block import Block
from ngsi.matrix.evidence import Blur, Evidence, Observations, Posterior
from ngsi.matrix.models.base import Model
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.binary import Binary
from ngsi.matrix.priors.chain import Chain, Track
from ngsi.matrix.priors.gaussian import Form, Gaussian
from ngsi.matrix.priors.nested import Nested
from ngsi.matrix.priors.one_hot import OneHot
from ngsi.matrix.priors.scale_mixture import LEARNING_ROWS, ScaleMixture
from ngsi.matrix.spectrum import visible_rank
from ngsi.matrix.starts.clusters import find_clusters
from ngsi.matrix.starts.features import find_features
from ngsi.matrix.starts.residual import Residual
from ngsi.matrix.starts.sources import sparse_unmixing
from ngsi.matrix.structure import B, C, G, M, Product, Scaled, Structure


def form_beside(partner: Structure) -> Form:
    """The covariance that a ``G`` may have when it is multiplied by ``partner``."""
    return "round" if partner in (M, M.T) else "diagonal" if partner in (B, B.T) else "full"


@dataclass(frozen=True)
class Expander:
    """Builds priors for the rows of one factor."""

    rng: np.random.Generator
    sizes: Mapping[Structure, int]
    """Fixed numbers of clusters (``M``) or features (``B``) along this axis."""
    fit_model: Callable[[Structure, Block], Model]

    def discrete(
        self, node: Structure, points: Array, rank: int, residual: Residual, anchored: bool = False
    ) -> tuple[Prior, Array]:
        """``M`` or ``B`` for points with unit noise, and its first values."""
        if node == M:
            memberships, supported = find_clusters(points, residual, self.sizes.get(M))
            return OneHot.around(memberships, supported), memberships
        features = find_features(points, rank, residual, self.sizes.get(B), self.rng, anchored)
        return Binary.around(features), features

    def expand(self, node: Structure, parent: Gaussian, evidence: Evidence) -> Prior:
        if node == G:
            return parent
        seen = Blur(evidence, parent.covariance).observations(parent.mean)
        if isinstance(node, Scaled):
            return self.with_log_scales(_scale_mixture(seen, parent.form), node)
        assert isinstance(node, Product)
        if node.left == C:
            return self._chain(node.right, seen, parent.form, evidence)
        prior: Prior = self._product(node, seen)
        for _ in range(2):
            prior = prior.learn(evidence)[0]
        return prior

    def with_log_scales(self, prior: ScaleMixture, node: Scaled) -> ScaleMixture:
        return (
            prior
            if node.log_scale == G
            else replace(prior, log_scale_structure=node.log_scale, fit_model=self.fit_model)
        )

    def _chain(self, steps: Structure, seen: Observations, form: Form, evidence: Evidence) -> Chain:
        assert evidence.positions is not None
        values = seen.values - seen.values.mean(axis=0)
        basis = np.eye(values.shape[1])
        if form == "full":
            # Slow feature analysis: the basis in which the signals are uncorrelated, now and a step apart.
            whiten = seen.whitening()[0]
            white = values @ whiten
            basis = whiten @ eigh(scatter(np.diff(white, axis=0)), scatter(white) + 1e-6 * basis)[1]
        chains, advantage = fit_each(values @ basis, seen.weights[:, None], evidence.positions)
        track = Track(seen, evidence.positions, basis, chains)
        expected, stretch = track.predict()
        residual = evidence.shifted(expected)[0].stretched(stretch)
        surprise = _gaussian_within((seen.values - expected) / stretch[:, None], seen, form)
        return Chain(track, self.expand(steps, surprise, residual), advantage)

    def _product(self, node: Product, seen: Observations) -> Nested:
        count, size = seen.values.shape
        if node.right == C.T:
            mixing = np.triu(np.ones((size, size)))
            source_form: Form = "diagonal"
            values = np.diff(seen.values, axis=1, prepend=0)
            source: Prior = Gaussian.around(values, source_form)
        elif node.left in (M, B):
            points = seen.whitened()
            visible = int((np.linalg.eigvalsh(scatter(points)) > (1 + np.sqrt(size / count)) ** 2).sum())
            source, values = self.discrete(node.left, points, max(visible, 1), Residual(full=True))
            mixing = np.zeros((values.shape[1], size))
        else:
            values = self._inner_factor(node.right, seen)
            source, mixing = (
                Gaussian.around(values, form_beside(node.right)),
                np.zeros((values.shape[1], size)),
            )
        inner = Posterior(values, np.zeros((1, len(mixing), len(mixing))), np.zeros(count))
        prior = Nested(source, mixing, np.zeros(size), np.zeros((size, size)), None, node.right == C.T)
        prior = prior.refitted(seen, inner)
        variances = np.diagonal(seen.noise + prior.noise)
        if node.right not in (G, C.T):
            prior = replace(
                prior, mixing_prior=self._mixing_prior(node.right.T, prior.mixing, values, variances)
            )
            prior = prior.refitted(seen, inner)
        if isinstance(source, Gaussian) and node.left != G:
            # The source must be seen through the noise that its own dimensions leave.
            gain = np.linalg.pinv(seen.noise + prior.noise, hermitian=True) @ prior.mixing.T
            evidence = Evidence(
                (seen.values - prior.origin) @ gain, prior.mixing @ gain, None, np.arange(count)
            )
            prior = replace(prior, source=self.expand(node.left, source, evidence))
        return prior

    def _inner_factor(self, right: Structure, seen: Observations) -> Array:
        """First values for a continuous left factor."""
        values = seen.values - seen.values.mean(axis=0)
        count, size = values.shape
        left, singular, _ = np.linalg.svd(values, full_matrices=False)
        rank = max(1, visible_rank(singular**2, count - 1, size))
        if right not in (M.T, B.T) or size < 3:
            return left[:, :rank] * singular[:rank]
        noise = max(float(singular[rank:].mean()) ** 2 / count, 1e-12) if rank < len(singular) else 1.0
        unfixed = replace(self, sizes={})
        groups = unfixed.discrete(right.T, values.T @ left[:, :rank] / np.sqrt(noise), rank, Residual(False))[
            1
        ]
        return np.linalg.lstsq(groups, values.T, rcond=None)[0].T

    def _mixing_prior(self, node: Structure, mixing: Array, source: Array, variances: Array) -> Prior:
        count, size = source.shape
        if node in (M, B):
            return OneHot(np.full(size, 1 / size)) if node == M else Binary(np.full(size, 0.3))
        gram = count * scatter(source)
        parent = Gaussian.around(mixing.T, "diagonal")
        evidence = Evidence(
            mixing.T @ gram / variances[:, None], gram, 1 / variances, np.arange(len(variances))
        )
        if evidence.count < 3:
            return parent
        prior = replace(self, sizes={}).expand(node, parent, evidence)
        return prior.learn(evidence)[0]


def _gaussian_within(values: Array, seen: Observations, form: Form) -> Gaussian:
    """A Gaussian for values once the noise of the sightings is taken away."""
    whiten, colour = seen.whitening()
    variances, axes = np.linalg.eigh(scatter(values @ whiten))
    kept = np.sqrt(np.maximum(1 - 1 / np.maximum(variances, 1e-9), 0.1))
    return Gaussian.around(values @ whiten @ (axes * kept) @ axes.T @ colour, form)


def _scale_mixture(seen: Observations, form: Form) -> ScaleMixture:
    values = seen.values[evenly(len(seen.values), LEARNING_ROWS)]
    if form != "full":
        origin = np.median(values, axis=0)
        noise = np.minimum(np.diagonal(seen.noise), 0.1 * values.var(axis=0) + 1e-12)
        return ScaleMixture.around(values - origin, noise, np.eye(values.shape[1]), origin)
    whiten, colour = seen.whitening()
    centre, unmixing = sparse_unmixing(values @ whiten)
    codes = (values @ whiten - centre) @ unmixing
    return ScaleMixture.around(codes, np.ones(len(centre)), np.linalg.inv(unmixing) @ colour, centre @ colour)
