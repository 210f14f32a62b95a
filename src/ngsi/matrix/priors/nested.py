"""``XY+G`` inside a factor: rows are a smaller factor times a matrix, plus noise of full covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, square_root
from ngsi.matrix.algebra.evidence import Blur, Evidence, Observations, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.algebra.stacks import product
from ngsi.matrix.grammar.structure import Path
from ngsi.matrix.priors.base import Nearby, Prior, Rests, least_of, under


@dataclass(frozen=True)
class Nested(Prior, saved_as="nested"):
    """A row is ``u @ mixing + origin + N(0, noise)``, with ``u`` drawn from ``source``."""

    source: Prior
    mixing: Array
    origin: Array
    noise: Array
    mixing_prior: Prior | None = None
    """A prior over the columns of ``mixing``; None stands for a plain ``G``."""
    mixing_is_fixed: bool = False

    @property
    def is_sampled(self) -> bool:
        return self.source.is_sampled

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        passed = nearby and (lambda: Blur(nearby(), self.noise).passed(self.origin, self.mixing))
        return self.source.gaussians(passed).through(self.mixing, self.origin, square_root(self.noise))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        inner, noise_scales = self.source.draw(count, rng)
        noise = rng.standard_normal((count, len(self.noise))) @ square_root(self.noise).T
        return inner @ self.mixing + self.origin + noise, noise_scales

    def detached(self) -> Nested:
        return replace(self, source=self.source.detached(), mixing_prior=None)

    def without_rare(self, share: float) -> Nested:
        return replace(self, source=self.source.without_rare(share))

    def unordered(self) -> Nested:
        return replace(self, source=self.source.unordered())

    def in_sequence(self, memberships: Array, positions: Array, cells: Rests) -> Array:
        return self.source.in_sequence(memberships, positions, cells)

    def infer(self, evidence: Evidence) -> Posterior:
        blur = Blur(evidence, self.noise)
        return self._combine(blur, self.source.infer(blur.passed(self.origin, self.mixing)))

    def learn(self, evidence: Evidence) -> tuple[Nested, Posterior]:
        blur = Blur(evidence, self.noise)
        source, inner = self.source.learn(blur.passed(self.origin, self.mixing))
        seen = blur.observations(inner.mean @ self.mixing + self.origin)
        return replace(self, source=source).refitted(seen, inner), self._combine(blur, inner)

    def fitted(self, evidence: Evidence) -> Posterior:
        blur = Blur(evidence, self.noise)
        return self._combine(blur, self.source.fitted(blur.passed(self.origin, self.mixing)))

    def _combine(self, blur: Blur, inner: Posterior) -> Posterior:
        given = blur.given(inner.mean @ self.mixing + self.origin)
        carried = blur.carried(self.mixing)
        spread = blur.evidence.pooled(product(carried, inner.covariance, carried.transpose(0, 2, 1)))
        log_evidence = blur.given(self.origin).log_evidence + inner.log_evidence
        return Posterior(given.mean, given.covariance + spread, log_evidence, inner)

    def refitted(self, seen: Observations, inner: Posterior) -> Nested:
        """New parameters by regression on the pseudo-observations.

        Plain EM would treat the rows as missing data, and crawl whenever the inner noise is small.
        """
        count, size = seen.values.shape
        shares = seen.weights / seen.weights.sum()
        posterior_covariance = inner.covariance.mean(axis=0)
        centred = inner.mean - shares @ inner.mean
        mixing, mixing_prior = self.mixing, self.mixing_prior
        if not self.mixing_is_fixed:
            gram = (centred.T * shares) @ centred + posterior_covariance
            gram += np.eye(len(gram)) * (1e-6 * np.trace(gram) / len(gram) + 1e-12)
            cross = (centred.T * shares) @ seen.values
            if mixing_prior is None:
                mixing = np.linalg.solve(gram, cross)
            else:
                scale = count / np.diagonal(seen.noise + self.noise)
                mixing_prior, found = mixing_prior.learn(
                    Evidence(cross.T * scale[:, None], gram, scale, np.arange(size))
                )
                mixing = found.mean.T
        origin = shares @ (seen.values - inner.mean @ mixing)
        whiten, colour = seen.whitening()
        errors = (seen.values - origin - inner.mean @ mixing) @ whiten * seen.weights[:, None]
        spread = errors.T @ errors / count + whiten.T @ mixing.T @ posterior_covariance @ mixing @ whiten
        spread *= count / max(count - (0 if self.mixing_is_fixed else len(mixing)), count / 2)
        current = whiten.T @ self.noise @ whiten + np.eye(size)
        variances, axes = np.linalg.eigh(current + (spread - current) / np.mean(seen.weights**2))
        # Eigenvalues that sampling alone would spread this far are one shared value.
        bulk = variances < (1 + np.sqrt(size / count)) ** 2
        if bulk.any():
            variances[bulk] = variances[bulk].mean()
        root = colour.T @ axes * np.sqrt(np.maximum(variances - 1, 1e-3))
        return replace(self, mixing=mixing, origin=origin, noise=root @ root.T, mixing_prior=mixing_prior)

    @property
    def scales_noise(self) -> bool:
        return self.source.scales_noise

    def row_noise(self, posterior: Posterior) -> Array | None:
        return None if posterior.inner is None else self.source.row_noise(posterior.inner)

    def moments(self) -> tuple[Array, Array]:
        mean, covariance = self.source.moments()
        return mean @ self.mixing + self.origin, self.mixing.T @ covariance @ self.mixing + self.noise

    def components(self, values: Array, posterior: Posterior) -> dict[Path, Array]:
        assert posterior.inner is not None
        found = under(0, self.source.components(posterior.inner.mean, posterior.inner))
        if self.mixing_prior is None and not self.mixing_is_fixed:
            found[(1,)] = self.mixing
        return found

    def parts(self, posterior: Posterior) -> dict[str, Array]:
        assert posterior.inner is not None
        return self.source.parts(posterior.inner)

    def sizes(self, axis: str) -> dict[str, int]:
        return self.source.sizes(axis)

    def extras(self, turn: Array) -> dict[str, Array]:
        return self.source.extras(turn)

    def own_noise(self) -> Array:
        return self.noise

    def diagnostics(self) -> dict[str, float]:
        return least_of(
            self.source.diagnostics(), self.mixing_prior.diagnostics() if self.mixing_prior else {}
        )

    def degeneracy(self) -> str:
        return self.source.degeneracy() or (self.mixing_prior.degeneracy() if self.mixing_prior else "")
