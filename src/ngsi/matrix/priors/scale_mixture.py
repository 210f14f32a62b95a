"""``s(X)`` inside a factor: Gaussian coordinates whose log-scales come from ``X``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from ngsi.matrix.algebra.arrays import Array, normalise
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.algebra.stacks import each
from ngsi.matrix.grammar.structure import G, Path, Structure
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import QUADRATURE_NODES, Nearby, Prior, strata, under
from ngsi.matrix.priors.log_scales import Nodes, ScaleLikelihood, level_log_weights, shared_factor_errors
from ngsi.matrix.priors.sparse_inference import by_coordinate, coupling_cost, jointly, prior_weights

LEVELS = 24
OWN_SPREAD_COST = 1.0
"""The nats that each coordinate must gain from a spread of its own, as in Akaike's criterion."""
LEARNING_ROWS, LEARNING_STEPS = 3000, 6
CHUNK_CELLS = 1_000_000
SAMPLED_CELLS = 40_000
COUPLING_PER_COORDINATE = 0.12
"""Past this many nats lost to correlated loadings, the joint bound is the tighter one."""


class LogScaleFit(Protocol):
    """What the prior needs of a ``BlockFit`` of its log-scales."""

    def quadrature_nodes(self, positions: Array | None, count: int) -> tuple[Array, Array, Array]: ...

    def components(self, structure: Structure) -> dict[Path, Array]: ...


@dataclass(frozen=True)
class ScaleMixture(Prior, saved_as="scale mixture"):
    """A row is ``u @ mixing + origin``, and ``u[k] ~ N(0, exp(2 z[k]))`` with ``z[k]`` on a grid.

    While the dictionary is learnt, each ``z[k]`` is independent, with the given ``centres`` and ``spreads``.
    For new rows those are fitted in full, and a model of the log-scales may make them depend on each other.
    """

    mixing: Array
    origin: Array
    grid: Array
    """The log-scales that each coordinate can take, (size, LEVELS)."""
    centres: Array
    spreads: Array
    log_scales: Cells | None = None
    """Pseudo-observations of ``z`` in the training rows."""
    likelihood: Array | None = None
    """What each training cell says about its level of the grid, (size, rows, LEVELS)."""
    log_scale_structure: Structure = G
    fit_model: Callable[[Structure, Cells], LogScaleFit] | None = None
    settled: Nodes | None = None
    """The nodes' centres, spreads and log weights, in place of the four above."""
    alone: tuple[Nodes, bool] | None = None
    """``_likeliest_alone``, if it is already known."""

    kind = "sparse"

    @classmethod
    def around(cls, codes: Array, noise: Array, mixing: Array, origin: Array) -> ScaleMixture:
        """A start from codes seen with this noise variance."""
        sizes = 0.5 * np.log(codes**2 + noise)
        low = np.maximum(0.5 * np.log(noise) - 2.5, np.median(sizes, axis=0) - 7)
        grid = np.linspace(low, sizes.max(axis=0) + 2, LEVELS, axis=1)
        return cls(mixing, origin, grid, sizes.mean(axis=0), sizes.var(axis=0) + 0.1)

    def dependent(
        self, structure: Structure, fit_model: Callable[[Structure, Cells], LogScaleFit]
    ) -> ScaleMixture:
        """The same dictionary, with log-scales of this structure."""
        alone = None if self.likelihood is None else self._likeliest_alone
        return replace(self, log_scale_structure=structure, fit_model=fit_model, alone=alone)

    @cached_property
    def dependence(self) -> LogScaleFit | None:
        if self.fit_model is None or self.log_scales is None:
            return None
        # A weak coordinate's pseudo-observations are the noisiest, and would otherwise pass for a factor.
        standard = self.log_scales.values / self._units
        return self.fit_model(self.log_scale_structure, replace(self.log_scales, values=standard))

    @cached_property
    def _units(self) -> Array:
        assert self.log_scales is not None
        return np.asarray(self.log_scales.values.std(axis=0) + 1e-9)

    def _log_weights(self, centres: Array, spreads: Array) -> Array:
        return level_log_weights(self.grid, centres, spreads)

    @property
    def _unordered(self) -> Nodes:
        """The nodes of a row that has no neighbours."""
        if self.dependence is not None and len(self.dependence.quadrature_nodes(None, 1)[1]) > 1:
            return self._calibrated
        return self.settled or self._independent

    def detached(self) -> ScaleMixture:
        return ScaleMixture(
            self.mixing, self.origin, self.grid, self.centres, self.spreads, settled=self._unordered
        )

    @property
    def is_sampled(self) -> bool:
        return True

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        """Given its scales a row is Gaussian. They are sampled by importance, from a rough posterior."""
        if nearby is None:
            return Gaussians.single(*self.moments())
        (centres, spreads, log_weights), evidence = self._unordered, nearby()
        log_prior, size = self._log_weights(centres[0], spreads), len(self.grid)
        runs = (
            evidence.take(slice(at, at + LEARNING_ROWS)) for at in range(0, evidence.count, LEARNING_ROWS)
        )
        likelihood = np.concatenate([self._posterior(run, *self._unordered, False)[1] for run in runs])
        prior = np.tensordot(np.exp(log_weights), np.exp(log_prior), 1)
        proposal = likelihood * prior + 1e-300
        # A little of the prior keeps the weights bounded where the rough posterior is too sure.
        proposal = proposal / proposal.sum(axis=2, keepdims=True) * (1 - 0.3 / size) + prior * 0.3 / size
        count = int(np.clip(SAMPLED_CELLS // size**2, 4, QUADRATURE_NODES))
        levels = (proposal.cumsum(axis=2)[..., :-1] < strata(size, count)[:, None, :, None]).sum(axis=3)
        coordinates = np.arange(size)
        proposed = np.log(proposal[np.arange(evidence.count)[:, None], coordinates, levels]).sum(axis=2)
        own = normalise(np.moveaxis(log_prior[:, coordinates, levels].sum(axis=3), 0, -1) + log_weights)[1]
        roots = self.mixing.T * np.exp(self.grid[coordinates, levels])[:, :, None]
        return Gaussians(own - proposed - np.log(count), np.tile(self.origin, (count, 1, 1)), roots)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        centres, spreads, log_weights = self._unordered
        nodes = rng.choice(len(log_weights), count, p=normalise(log_weights)[0])
        below = np.exp(self._log_weights(centres[0], spreads)).cumsum(axis=2)[nodes, :, :-1]
        levels = (below < rng.random((count, len(self.grid), 1))).sum(axis=2)
        codes = np.exp(self.grid[np.arange(len(self.grid)), levels]) * rng.standard_normal(levels.shape)
        return codes @ self.mixing + self.origin, np.ones(count)

    def infer(self, evidence: Evidence) -> Posterior:
        if self.dependence is None:
            return self._posterior(evidence, *self._unordered)[0]
        shifts, log_weights, explained = self.dependence.quadrature_nodes(evidence.positions, evidence.count)
        if len(log_weights) > 1:
            return self._posterior(evidence, *self._calibrated)[0]
        centres, spreads, _ = self._independent
        spreads = np.maximum(spreads - explained * self._units**2, 0.15 * spreads)
        return self._posterior(evidence, centres + shifts * self._units, spreads, log_weights)[0]

    def _likelihood_of(self, shifts: Array, log_weights: Array) -> ScaleLikelihood:
        assert self.likelihood is not None
        return ScaleLikelihood(self.grid, self.likelihood, self.centres, shifts, log_weights)

    @cached_property
    def _likeliest_alone(self) -> tuple[Nodes, bool]:
        """The likeliest independent scales, and whether one spread does for them all.

        Where it does not, dependent scales would otherwise win by the unequal tails that their slopes give.
        """
        if self.alone:
            return self.alone
        size = len(self.grid)
        alone = self._likelihood_of(np.zeros((size, 1)), np.zeros(1))
        shared, loss = alone.likeliest(np.stack([self.centres, np.zeros(size), np.sqrt(self.spreads)]), True)
        own, own_loss = alone.likeliest(shared, False)
        tied = loss - own_loss <= OWN_SPREAD_COST * size
        return alone.nodes(shared if tied else own), tied

    @property
    def _independent(self) -> Nodes:
        if self.likelihood is None:
            return self.centres[None, None], self.spreads, np.zeros(1)
        return self._likeliest_alone[0]

    @cached_property
    def _calibrated(self) -> Nodes:
        """Those of the model of the log-scales, once each coordinate's shifts have been rescaled.

        That model saw only pseudo-observations, which understate a large scale.
        """
        assert self.dependence is not None
        shifts, log_weights, explained = self.dependence.quadrature_nodes(None, 1)
        together = self._likelihood_of(shifts[0].T / np.sqrt(explained + 1e-12)[:, None], log_weights)
        (centres, spreads, _), tied = self._likeliest_alone
        shares = np.clip(explained * self._units**2 / self.spreads, 0.05, 0.8)
        start = [centres[0, 0], np.sqrt(shares * spreads), np.sqrt((1 - shares.mean()) * spreads)]
        return together.nodes(together.likeliest(np.stack(start), tied)[0])

    def _posterior(
        self, evidence: Evidence, centres: Array, spreads: Array, log_weights: Array, thorough: bool = True
    ) -> tuple[Posterior, Array]:
        """The posterior over nodes, and the likelihood of each level for a sample of the rows."""
        shifted, base = evidence.shifted(self.origin)
        codes, variances = shifted.through(self.mixing), np.exp(2 * self.grid)
        coupled = (
            coupling_cost(codes, np.exp(2 * self.centres + self.spreads))
            > COUPLING_PER_COORDINATE * codes.size
        )
        infer = partial(jointly, thorough=thorough) if coupled else by_coordinate
        # Rows share a covariance while learning, so then they must all be seen at once.
        own = evidence.per_row or (thorough and coupled)
        cells = max(codes.size**2 if own else 0, 4 * len(log_weights) * LEVELS)
        chunk = int(np.clip(CHUNK_CELLS // cells, 16, LEARNING_ROWS)) if thorough or own else LEARNING_ROWS
        stride, shares = -(-evidence.count // LEARNING_ROWS), evidence.shares()

        def piece(start: int) -> tuple[Array, ...]:
            rows = slice(start, start + chunk)
            log_prior = self._log_weights(centres[rows] if len(centres) > 1 else centres, spreads)
            with np.errstate(all="ignore"):
                found = infer(codes.take(rows), variances, log_prior, log_weights)
            share = 1 if evidence.per_row else shares[rows].sum()
            sampled = found.likelihood[:, -start % stride :: stride].transpose(1, 0, 2)
            return found.mean, self.mixing.T @ (share * found.covariance) @ self.mixing, found.bound, sampled

        pieces = each(piece, range(0, evidence.count, chunk))
        mean, covariance, bound, likelihood = (np.concatenate(x) for x in zip(*pieces, strict=True))
        covariance = covariance if evidence.per_row else covariance.sum(axis=0)[None]
        return Posterior(mean @ self.mixing + self.origin, covariance, base + bound), likelihood

    def fitted(self, evidence: Evidence) -> Posterior:
        return self._posterior(evidence, self.centres[None, None], self.spreads, np.zeros(1), False)[0]

    def learn(self, evidence: Evidence) -> tuple[ScaleMixture, Posterior]:
        posterior, likelihood = self._posterior(
            evidence, self.centres[None, None], self.spreads, np.zeros(1), False
        )
        likelihood = np.ascontiguousarray(likelihood.transpose(1, 0, 2))
        centres, spreads, expected = self._margins(likelihood)
        positions = (
            None if evidence.positions is None else evidence.positions[:: -(-evidence.count // LEARNING_ROWS)]
        )
        observed = replace(Cells.of(unshrink(expected.T, spreads)), rows=positions)
        return replace(
            self, centres=centres, spreads=spreads, log_scales=observed, likelihood=likelihood, alone=None
        ), posterior

    def _margins(self, likelihood: Array) -> tuple[Array, Array, Array]:
        """The centres and spreads after a few steps of EM, and each cell's expected log-scale."""
        centres, spreads = self.centres, self.spreads
        powers = np.stack([np.ones_like(self.grid), self.grid, self.grid**2], axis=2)
        for _ in range(LEARNING_STEPS):
            prior = prior_weights(self._log_weights(centres, spreads))
            sums = (likelihood @ (prior[..., None] * powers).astype(np.float32)).astype(float)
            expected = sums[..., 1] / sums[..., 0]
            centres = expected.mean(axis=1)
            own = (sums[..., 2] / sums[..., 0]).mean(axis=1) - centres**2
            spreads = np.full(len(own), max(own.mean(), 1e-3))
        return centres, spreads, expected

    def moments(self) -> tuple[Array, Array]:
        variances = np.exp(self._log_weights(self.centres, self.spreads) + 2 * self.grid).sum(axis=1)
        return self.origin, (self.mixing.T * variances) @ self.mixing

    def own_basis(self) -> Array:
        return np.linalg.inv(self.mixing)

    def diagnostics(self) -> dict[str, float]:
        """Those of independent scales, so that a dependent form and its rival show the same."""
        if self.log_scales is None:
            return {}
        found = {"log_scale_deviation": float(np.sqrt(self._independent[1].mean()))}
        if len(self.grid) > 1:
            found["shared_scale_errors"] = shared_factor_errors(self.log_scales.values)
        return found

    def components(self, values: Array, posterior: Posterior) -> dict[Path, Array]:
        if self.dependence is not None:
            return under(0, self.dependence.components(self.log_scale_structure))
        return {} if self.log_scales is None else {(0,): self.log_scales.values}


def unshrink(expected: Array, spreads: Array) -> Array:
    """Undo the pull of posterior means toward the prior, so that they track the truth with slope 1."""
    centred = expected - expected.mean(axis=0)
    return centred / np.clip((centred**2).mean(axis=0) / spreads, 0.1, 1)
