"""``H``: each row is in one regime, and ``p(regime[t] = k | regime[t-1] = j) = transitions[j, k]``."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, normalise, outer_rows
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.algebra.markov import (
    NEAR,
    draw_path,
    forward_backward,
    gaps_between,
    smoothed_chances,
    stationary,
    transitions_from,
)
from ngsi.matrix.algebra.student import student_deviances
from ngsi.matrix.algebra.switching import Switching
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Nearby, Prior, Rests
from ngsi.matrix.priors.one_hot import OneHot, categorical
from ngsi.matrix.priors.student_mixture import StudentMixture, student_scales


@dataclass(frozen=True)
class Markov(Prior, saved_as="markov"):
    transitions: Array
    unsupported: str = ""
    """Why these regimes were not supported when they were found."""
    variance_ratios: Array | None = None
    """Each regime's noise variance over the pooled one. None where they share it."""
    covariances: Array | None = None
    """In a narrow table, each regime's whole covariance, which then stands in for the noise."""
    degrees: float = np.inf
    """Of the noise's Student t, where the regimes differ in spread."""
    centres: Array | None = None
    """Those that go with the covariances of a t. The loadings are means, which outliers pull away."""
    seen: tuple[Array, Array] | None = None
    """The training rows' log-likelihoods under each regime, and their positions."""
    switching: Switching | None = None
    """Where the noise is autocorrelated, the model of the cells that places the rows."""
    rests: Array | None = None
    """The training rows' noise under it, with NaN for gaps."""

    kind, discrete = "regimes", True

    @property
    def _alone(self) -> OneHot:
        """The prior of a row without neighbours."""
        return OneHot(stationary(self.transitions))

    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        found = self._alone.gaussians()
        return (
            found
            if self.variance_ratios is None
            else replace(found, noise_scales=self.variance_ratios[:, None])
        )

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        regimes = draw_path(self.transitions, count, rng)
        variance_ratios = (
            np.ones(len(self.transitions)) if self.variance_ratios is None else self.variance_ratios
        )
        return np.eye(len(self.transitions))[regimes], variance_ratios[regimes]

    def detached(self) -> Markov:
        return replace(self, seen=None, rests=None)

    def unordered(self) -> Markov:
        return replace(self, transitions=np.tile(stationary(self.transitions), (len(self.transitions), 1)))

    def of_cells(self, loadings: Array, offsets: Array) -> Prior | None:
        if self.covariances is None:
            return None
        sizes = np.ones(1) if self.variance_ratios is None else np.sqrt(self.variance_ratios)
        roots = np.linalg.cholesky(self.covariances) * sizes[:, None, None]
        centres = loadings.T + offsets if self.centres is None else self.centres
        shares, corners = stationary(self.transitions), np.eye(len(roots))
        return ShapedRegimes(shares, centres, roots, self.degrees, corners, self.transitions, self.switching)

    def in_sequence(self, memberships: Array, positions: Array, cells: Rests) -> Array:
        return _in_sequence(self, memberships, positions, cells)

    def infer(self, evidence: Evidence) -> Posterior:
        """Each new row is predicted by the training rows on both sides of it."""
        expected = stationary(self.transitions)
        if self.seen is not None and evidence.positions is not None:
            grid = np.union1d(self.seen[1], evidence.positions)
            known = np.zeros((len(grid), evidence.size))
            known[np.searchsorted(grid, self.seen[1])] = self.seen[0]
            bridged = forward_backward(known, self.transitions, gaps_between(grid)).bridged
            expected = bridged[np.searchsorted(grid, evidence.positions)]
        return categorical(evidence, *normalise(self._log_likelihoods(evidence) + np.log(expected)))

    def learn(self, evidence: Evidence) -> tuple[Markov, Posterior]:
        assert evidence.positions is not None
        if self.switching is not None and evidence.data is not None:
            found = self.switching.passage(evidence.data, evidence.positions)
            seen = np.log(found.smoothed + 1e-12), evidence.positions
            learnt = replace(self, seen=seen, rests=evidence.data - found.smoothed @ self.switching.centres)
            return learnt, categorical(evidence, found.smoothed, found.log_evidence)
        seen = self._log_likelihoods(evidence), evidence.positions
        found = forward_backward(seen[0], self.transitions, gaps_between(seen[1]))
        learnt = replace(self, transitions=transitions_from(found.moves), seen=seen)
        return learnt, categorical(evidence, found.smoothed, found.log_evidence)

    @property
    def scales_noise(self) -> bool:
        return self.variance_ratios is not None

    def with_data(self, evidence: Evidence, data: Cells) -> Evidence:
        if self.switching is None:
            return evidence
        return replace(evidence, data=rests_of(data, self.switching.effects))

    def with_noise(
        self, evidence: Evidence, block: Cells, offsets: Array, loadings: Array, noise: Array
    ) -> Evidence:
        if self.covariances is None or not isinstance(block.values, np.ndarray):
            return super().with_noise(evidence, block, offsets, loadings, noise)
        centres = loadings.T + offsets if self.centres is None else self.centres
        covariances, degrees, drift, spread = self.covariances, self.degrees, np.zeros(1), np.ones(1)
        if (own := self.switching) and self.seen and self.rests is not None and block.rows is not None:
            # A new row's noise is foreseen from that of the training rows on both sides.
            known = np.nan_to_num(self.rests), ~np.isnan(self.rests) * 1.0, self.seen[1]
            drift, variance = own.chain.interpolate(*known, block.rows, len(block.rows))
            centres, degrees, spread = own.centres, own.degrees, np.sqrt(variance)
            covariances = np.broadcast_to(own.scatter, covariances.shape)
        change, unit = np.empty_like(evidence.linear), np.sqrt(noise)
        volumes = 2 * block.masked(np.broadcast_to(np.log(spread), block.shape)).sum(axis=1)
        for regime, (centre, covariance) in enumerate(zip(centres, covariances, strict=True)):
            plain = block.masked(block.values - offsets - loadings[:, regime]) / unit
            errors = block.masked(block.values - centre - drift) / (unit * spread)
            deviances = _deviances(errors, block.weights, covariance / np.outer(unit, unit), degrees)
            change[:, regime] = 0.5 * (dot_rows(plain, plain) - deviances - volumes)
        return replace(evidence, linear=evidence.linear + change)

    def _log_likelihoods(self, evidence: Evidence) -> Array:
        plain = evidence.at(np.eye(evidence.size))
        if self.variance_ratios is None or evidence.totals is None:
            return plain
        squares, counts = evidence.totals[:, :1] - 2 * plain, evidence.totals[:, 1:]
        own = student_deviances(squares / self.variance_ratios, counts, self.degrees) + counts * np.log(
            self.variance_ratios
        )
        return np.asarray(plain + 0.5 * (squares - own))

    def row_noise(self, posterior: Posterior) -> Array | None:
        return None if self.variance_ratios is None else posterior.mean @ self.variance_ratios

    def moments(self) -> tuple[Array, Array]:
        return self._alone.moments()

    def parts(self, posterior: Posterior) -> dict[str, Array]:
        return {"memberships": posterior.mean}

    def sizes(self, axis: str) -> dict[str, int]:
        return {regimes_of(axis): len(self.transitions)}

    def extras(self, turn: Array) -> dict[str, Array]:
        if (own := self.switching) is None:
            return {"transitions": self.transitions}
        return {"transitions": self.transitions, "noise_carry": own.persistence}

    def degeneracy(self) -> str:
        return self.unsupported

    def diagnostics(self) -> dict[str, float]:
        if self.unsupported or self.seen is None:
            return {}
        (log_likelihoods, positions), size = self.seen, len(self.transitions)
        gaps = gaps_between(positions)
        found = forward_backward(log_likelihoods, self.transitions, gaps)
        shares = found.smoothed.mean(axis=0) + 1e-12
        advantage = found.log_evidence.sum() - normalise(log_likelihoods + np.log(shares))[1].sum()
        switches = (np.diff(found.smoothed.argmax(axis=1)) != 0) & (gaps <= 10 * NEAR)
        return {
            # The free transitions gain about half a nat each by chance.
            "order_advantage": float(advantage - size * (size - 1) / 2),
            "regime_persistence": float(shares @ self.transitions.diagonal()),
            "visits_per_regime": float(switches.sum() + 1) / size,
        }

    def quadrature_nodes(self) -> tuple[Array, Array]:
        return self._alone.quadrature_nodes()


@dataclass(frozen=True)
class ShapedRegimes(StudentMixture, saved_as="shaped regimes"):
    transitions: Array
    switching: Switching | None = None

    def unordered(self) -> StudentMixture:
        return StudentMixture(self.weights, self.centres, self.roots, self.degrees, self.joins)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        shares = student_scales(self.degrees)[0]
        chosen = draw_path(self.transitions, count, rng) * len(shares) + rng.choice(
            len(shares), count, p=shares
        )
        return self.gaussians().draw_from(chosen, rng), np.ones(count)

    def in_sequence(self, memberships: Array, positions: Array, cells: Rests) -> Array:
        return _in_sequence(self, memberships, positions, cells)


def rests_of(data: Cells, effects: Array | None) -> Array:
    """The cells less these effects of their covariates, with NaN for gaps."""
    values = data.values if data.weights is None else np.where(data.weights > 0, data.values, np.nan)
    return (
        values if effects is None or data.observation is None else values - data.observation.design @ effects
    )


def _in_sequence(prior: Markov | ShapedRegimes, memberships: Array, positions: Array, cells: Rests) -> Array:
    if prior.switching is None:
        return smoothed_chances(memberships, prior.transitions, positions)
    return prior.switching.chances(cells(prior.switching.effects), positions)


def regimes_of(axis: str) -> str:
    """The name of the size. Time runs down the rows, so they go without saying."""
    return "regimes" if axis == "row" else f"{axis}_regimes"


def _deviances(errors: Array, weights: Array | None, covariance: Array, degrees: float) -> Array:
    """``e' inv(C) e + log|C|`` over each row's observed cells, or its like for a t."""
    squares = dot_rows(errors @ np.linalg.inv(covariance), errors)
    volumes = np.full(len(errors), np.linalg.slogdet(covariance)[1])
    if weights is None:
        return student_deviances(squares, len(covariance), degrees) + volumes
    gappy = np.flatnonzero((weights == 0).any(axis=1))
    own = np.where(outer_rows(weights[gappy] > 0), covariance, np.eye(len(covariance)))
    squares[gappy] = dot_rows(np.linalg.solve(own, errors[gappy, :, None])[..., 0], errors[gappy])
    volumes[gappy] = np.linalg.slogdet(own)[1]
    return student_deviances(squares, (weights > 0).sum(axis=1), degrees) + volumes
