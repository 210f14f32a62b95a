"""``B``: each row has any subset of some features, ``q(b) ∝ Bernoulli(b; rates) exp(h'b - b'Jb / 2)``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise, outer_rows
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.priors.base import QUADRATURE_NODES, Nearby, Prior, strata

ENUMERATED = 6
"""Up to this many features, every state is summed."""

LISTED = 10
"""Up to this many, the prior of a new row lists every state."""

CHUNK = 4096


@dataclass(frozen=True)
class Binary(Prior, saved_as="binary"):
    rates: Array

    kind, discrete = "features", True

    @classmethod
    def around(cls, features: Array) -> Binary:
        return cls((features.sum(axis=0) + 1) / (len(features) + 2))

    @property
    def is_sampled(self) -> bool:
        return len(self.rates) > LISTED

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        size, log_odds = len(self.rates), np.log(self.rates / (1 - self.rates))
        if not self.is_sampled:
            states = _all_states(size)
            return Gaussians.points(states, normalise(states @ log_odds)[0], features=states)
        if nearby is None:
            return Gaussians.single(*self.moments())
        # Each row's likeliest states, and one Gaussian for the rest, which matter where few cells are known.
        states = _likeliest_states(nearby(), log_odds, QUADRATURE_NODES)[0]
        weights = np.exp(states @ log_odds + np.log1p(-self.rates).sum())
        rest, weighted = np.maximum(1 - weights.sum(axis=1), 1e-9), states * weights[..., None]
        mean = ((self.rates - weighted.sum(axis=1)) / rest[:, None]).clip(0, 1)
        means = np.concatenate([states.transpose(1, 0, 2), mean[None]])
        roots = np.zeros((*means.shape, size))
        roots[-1] = np.sqrt(mean * (1 - mean))[..., None] * np.eye(size)
        return Gaussians(np.log(np.vstack([weights.T, rest]) + 1e-300), means, roots, {"features": means})

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return (rng.random((count, len(self.rates))) < self.rates) * 1.0, np.ones(count)

    def infer(self, evidence: Evidence) -> Posterior:
        return self.infer_within(evidence, 32)

    def learn(self, evidence: Evidence) -> tuple[Binary, Posterior]:
        posterior = self.infer_within(evidence, 8)
        return self.around(posterior.mean), posterior

    def infer_within(self, evidence: Evidence, beam: int) -> Posterior:
        """Sum over the ``beam`` likeliest states of each row, which bounds the evidence from below."""
        shares = evidence.shares()
        chunks = [slice(start, start + CHUNK) for start in range(0, evidence.count, CHUNK)]
        means, seconds, logs = zip(
            *(self._sum(evidence.take(rows), shares[rows], beam) for rows in chunks), strict=True
        )
        mean = np.concatenate(means)
        if evidence.per_row:
            covariance = np.concatenate(seconds) - outer_rows(mean)
        else:
            covariance = (sum(seconds) - (mean.T * shares) @ mean)[None]
        return Posterior(mean, covariance, np.concatenate(logs) + np.log1p(-self.rates).sum())

    def _sum(self, evidence: Evidence, shares: Array, beam: int) -> tuple[Array, Array, Array]:
        size = evidence.size
        log_odds = np.log(self.rates / (1 - self.rates))
        if size <= ENUMERATED:
            states = _all_states(size)
            weights, log_total = normalise(evidence.at(states) + states @ log_odds)
            if evidence.per_row:
                return weights @ states, np.tensordot(weights, outer_rows(states), 1), log_total
            return weights @ states, (states.T * (shares @ weights)) @ states, log_total
        states, scores = _likeliest_states(evidence, log_odds, beam)
        weights, log_total = normalise(scores)
        weighted = states * weights[..., None]
        if evidence.per_row:
            second = weighted.transpose(0, 2, 1) @ states
        else:
            second = (weighted * shares[:, None, None]).reshape(-1, size).T @ states.reshape(-1, size)
        return (weights[:, None, :] @ states)[:, 0], second, log_total

    def moments(self) -> tuple[Array, Array]:
        return self.rates, np.diag(self.rates * (1 - self.rates))

    def parts(self, posterior: Posterior) -> dict[str, Array]:
        return {"features": posterior.mean}

    def degeneracy(self) -> str:
        return "one feature is two clusters" if len(self.rates) == 1 else ""

    def quadrature_nodes(self) -> tuple[Array, Array]:
        return (strata(len(self.rates)) < self.rates).astype(float), np.full(
            QUADRATURE_NODES, -np.log(QUADRATURE_NODES)
        )


@cache
def _all_states(size: int) -> Array:
    return ((np.arange(2**size)[:, None] >> np.arange(size)) & 1).astype(float)


def _likeliest_states(evidence: Evidence, log_odds: Array, beam: int) -> tuple[Array, Array]:
    """Beam search down the Cholesky factor, as in sphere decoding, for all rows at once.

    Unlike mean-field updates, it is not trapped by features whose effects are nearly collinear.
    """
    count, size = evidence.linear.shape
    # For binary b, b² = b, so a ridge is free. It makes the undecided features act as a Gaussian prior.
    ridge = 4.0
    factor = np.linalg.cholesky(evidence.stacked() + ridge * np.eye(size))
    linear = evidence.linear + ridge / 2
    if len(factor) == 1:
        target = linear @ np.linalg.inv(factor[0]).T
    else:
        target = np.linalg.solve(factor, linear[..., None])[..., 0]
    states = np.zeros((count, 1, size))
    scores = 0.5 * dot_rows(target, target)[:, None]
    rows = np.arange(count)[:, None]
    # A narrow beam spends its time on calls rather than on sums, so it takes fewer, larger steps.
    together = 3 if beam <= 8 else 2
    for stop in range(size, 0, -together):
        some, width = slice(max(stop - together, 0), stop), states.shape[1]
        choices = _all_states(some.stop - some.start)
        shifts = choices @ factor[:, some, some]
        missing = target[:, None, some] - _times(states, factor[:, :, some])
        scores = (
            _times(missing, shifts.transpose(0, 2, 1))
            + (scores - 0.5 * dot_rows(missing, missing))[..., None]
        )
        scores += (choices @ log_odds[some] - 0.5 * dot_rows(shifts, shifts))[:, None]
        scores, kept = scores.reshape(count, -1), np.arange(width * len(choices))[None]
        if scores.shape[1] > beam:
            kept = np.argpartition(scores, -beam, axis=1)[:, -beam:]
            scores = scores.take(kept + rows * scores.shape[1])
        states = states.reshape(-1, size).take(kept // len(choices) + rows * width, axis=0)
        states[:, :, some] = choices.take(kept % len(choices), axis=0)
    return states, scores


def _times(stack: Array, factors: Array) -> Array:
    """One long product is many times quicker than a stack of small ones, so a shared factor gets that."""
    if len(factors) > 1:
        return stack @ factors
    return (stack.reshape(-1, stack.shape[2]) @ factors[0]).reshape(*stack.shape[:2], -1)
