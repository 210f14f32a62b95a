"""``CX+G`` inside a factor: each row is predicted from its neighbours, and ``X`` explains the innovations."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, scatter, square_root
from ngsi.matrix.algebra.autoregression import Autoregression, lag_correlations, stationary_run
from ngsi.matrix.algebra.evidence import Blur, Evidence, Observations, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.grammar.structure import Path
from ngsi.matrix.priors.base import Nearby, Prior, least_of, under


@dataclass(frozen=True)
class Track:
    """Pseudo-observations of a factor's rows, turned by ``basis`` into separate chains."""

    seen: Observations
    positions: Array
    basis: Array
    chains: Autoregression

    def predict(self, wanted: Array | None = None, count: int | None = None) -> tuple[Array, Array]:
        """Expected rows and the relative size of their errors.

        With no ``count``, these are the training rows, each predicted from the others.
        """
        centre = self.seen.values.mean(axis=0)
        known = ((self.seen.values - centre) @ self.basis, self.seen.weights[:, None], self.positions)
        mean, variance = self.chains.bridge(*known)
        usual = np.median(variance, axis=0) + self.chains.noise / 4
        if count is not None:
            mean, variance = self.chains.interpolate(*known, wanted, count)
        stretch = np.sqrt(((variance + self.chains.noise / 4) / usual).mean(axis=1))
        return np.linalg.solve(self.basis.T, mean.T).T + centre, stretch


@dataclass(frozen=True)
class Drift(Prior, saved_as="drift"):
    """A chain once its training rows are out of sight. A row alone is Gaussian, and a run of them drifts."""

    mean: Array
    mixing: Array
    """From independent signals of variance 1 to the codes."""
    persistence: Array

    kind = "chain"

    @classmethod
    def like(cls, run: Array, mean: Array, covariance: Array) -> Drift:
        """With these moments, and signals that are as slow as those of a run of codes."""
        root = square_root(covariance)
        white = (run - run.mean(axis=0)) @ np.linalg.pinv(root).T
        turn = np.linalg.eigh(scatter(np.diff(white, axis=0)))[1]
        # What the run holds beyond these moments is noise, which weakens its correlations by as much.
        seen, excess = lag_correlations(white @ turn, 1), np.maximum((white @ turn).var(axis=0), 1)
        return cls(mean, (root @ turn).T, np.clip(seen * excess, seen, 1 - (1 - seen) / 4))

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        return Gaussians.single(self.mean, self.mixing.T @ self.mixing)

    def unordered(self) -> Drift:
        return replace(self, persistence=0 * self.persistence)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self.mean + stationary_run(self.persistence, count, rng) @ self.mixing, np.ones(count)


@dataclass(frozen=True)
class Chain(Prior):
    track: Track
    innovations: Prior
    advantage: float
    """The nats by which the chains beat white noise when they were found."""

    kind = "chain"

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        return Gaussians.single(*self.moments())

    def detached(self) -> Drift:
        return Drift.like(self.track.seen.values, *self.moments())

    def infer(self, evidence: Evidence) -> Posterior:
        expected, stretch = self.track.predict(evidence.positions, evidence.count)
        residual, base = evidence.shifted(expected)
        inner = self.innovations.infer(residual.stretched(stretch))
        return _restore(inner, evidence, expected, stretch, base)

    def learn(self, evidence: Evidence) -> tuple[Chain, Posterior]:
        assert evidence.positions is not None
        mean, covariance = self.moments()
        seen = Blur(evidence, covariance).observations(mean)
        track = replace(self.track, seen=seen, positions=evidence.positions)
        expected, stretch = track.predict()
        residual, base = evidence.shifted(expected)
        innovations, inner = self.innovations.learn(residual.stretched(stretch))
        return Chain(track, innovations, self.advantage), _restore(inner, evidence, expected, stretch, base)

    def moments(self) -> tuple[Array, Array]:
        values = self.track.seen.values
        return values.mean(axis=0), scatter(values) + self.innovations.moments()[1] / len(values)

    def components(self, values: Array, posterior: Posterior) -> dict[Path, Array]:
        assert posterior.inner is not None
        return under(1, self.innovations.components(posterior.inner.mean, posterior.inner))

    def extras(self, turn: Array) -> dict[str, Array]:
        """The coefficient of the chain that lies nearest to each shown signal."""
        persistence = self.track.chains.persistence
        if len(persistence) == len(turn):
            persistence = persistence[np.abs(np.linalg.solve(self.track.basis, turn)).argmax(axis=0)]
        return {"persistence": persistence}

    def own_basis(self) -> Array:
        return self.track.basis

    def diagnostics(self) -> dict[str, float]:
        return least_of({"order_advantage": self.advantage}, self.innovations.diagnostics())

    def degeneracy(self) -> str:
        return self.innovations.degeneracy()


def _restore(inner: Posterior, evidence: Evidence, expected: Array, stretch: Array, base: Array) -> Posterior:
    growth = stretch[:, None, None] ** 2 if evidence.per_row else evidence.shares() @ stretch**2
    mean = expected + stretch[:, None] * inner.mean
    return Posterior(mean, inner.covariance * growth, base + inner.log_evidence, inner)
