"""The engine's EM for ``GG+G``, without its priors on loadings and noise, and run until it stops.

That is maximum likelihood, which tests of fit assume. A Gaussian fit sees its cells only through their
covariance, so twice as many rows as there are columns stand for any table.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from ngsi.matrix.algebra.arrays import Array, square_root
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.gaussian_emission import GaussianEmission
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.gaussian import Gaussian

MOST_CYCLES, SETTLED = 400, 1e-10
"""It stops when a cycle gains fewer nats than this for each row."""
FLOOR, NEAR_THE_FLOOR = 1e-3, 1e-2
"""Noise, as a share of what the other columns leave unexplained of a column, which is the most it can be."""


class Estimate(NamedTuple):
    """Uncorrelated factors of variance 1, in the units of the covariance that they were fitted to."""

    loadings: Array
    noise: Array
    heywood: Array
    """The columns whose noise would be 0 or less, were it free."""
    converged: bool
    deviance: float = np.nan
    """Of the cells, where it was fitted to those."""

    @property
    def covariance(self) -> Array:
        return self.loadings @ self.loadings.T + np.diag(self.noise)


def likeliest(covariance: Array, size: int, ridge: float = 0.0, start: Estimate | None = None) -> Estimate:
    """A ``ridge`` is added to each variance for the fit, and taken off the noise again."""
    covariance = covariance + ridge * np.eye(len(covariance))
    root, left = square_root(covariance).T * np.sqrt(len(covariance)), 1 / np.diag(np.linalg.inv(covariance))
    cells, floor = Cells.of(np.vstack([root, -root])), ridge + FLOOR * left
    limits = np.log([floor, np.diag(covariance)])

    def step(state: Array) -> tuple[Array, float]:
        loadings, noise, score = _iteration(cells, state[:, 1:], np.exp(state[:, 0].clip(*limits)))
        noise = _best_noise(covariance, loadings, np.maximum(noise, floor), floor)
        return np.column_stack([np.log(noise), loadings]), score

    noise = left * (1 - size / (2 * len(left))) if start is None else start.noise + ridge
    state = np.column_stack([np.log(noise), _axes(covariance, noise, size)])
    reached, longest, converged = -np.inf, 4.0, False
    # EM's steps shrink long before it is there, so they are extrapolated (SQUAREM).
    for _ in range(MOST_CYCLES):
        once, score = step(state)
        if converged := score - reached < SETTLED:
            break
        (twice, reached), change = step(once), once - state
        bend = twice - once - change
        length = np.clip(np.linalg.norm(change) / (np.linalg.norm(bend) + 1e-300), 1, longest)
        beyond, score = step(state + 2 * length * change + length**2 * bend)
        state, longest = (
            (beyond, max(longest, 4 * length)) if score >= reached else (twice, max(length / 4, 1))
        )
    noise = np.exp(state[:, 0]) - ridge
    return Estimate(state[:, 1:], noise, noise < NEAR_THE_FLOOR * left, converged)


def posterior_means(cells: Array, loadings: Array, noise: Array) -> Array:
    """The factors of some centred rows, in which NaN is unknown."""
    block = Cells.of(cells)
    return _model(block, loadings, noise).rows(block, _standard(loadings).infer).codes.mean


def _axes(covariance: Array, noise: Array, size: int) -> Array:
    variances, axes = np.linalg.eigh(covariance / np.sqrt(np.outer(noise, noise)))
    return np.sqrt(noise)[:, None] * axes[:, -size:] * np.sqrt(np.maximum(variances[-size:] - 1, 1e-2))


def _iteration(cells: Cells, loadings: Array, noise: Array) -> tuple[Array, Array, float]:
    """The next loadings and noise, and a row's mean log density under the given ones."""
    model = _model(cells, loadings, noise)
    evidence = model.evidence(cells)
    prior, codes = _standard(loadings).learn(evidence)
    regression = model.emission.regression(codes)
    found = np.linalg.solve(regression.gram, regression.cross.T).T
    squares = regression.squares(Posterior.known(found), noise)[0]
    score = float(model.emission.row_scores(model, evidence, codes).mean())
    return found @ square_root(prior.covariance), squares / regression.counts, score


def _best_noise(covariance: Array, loadings: Array, noise: Array, floor: Array) -> Array:
    """Each column's in turn, given all else (ECME). EM alone only crawls toward a floor."""
    precision, noise = np.linalg.inv(loadings @ loadings.T + np.diag(noise)), noise.copy()
    for column in range(len(noise)):
        weights = precision[column] / precision[column, column]
        expected = 1 / precision[column, column]
        change = max(weights @ covariance @ weights - expected, floor[column] - noise[column])
        noise[column] += change
        step = -change / (expected * (expected + change))
        precision = dger(step, weights, weights, a=precision.T, overwrite_a=True).T
    return noise


def _model(cells: Cells, loadings: Array, noise: Array) -> Factors:
    prior, no_rows = _standard(loadings), Posterior.known(loadings[:0])
    emission = GaussianEmission.around(cells, noise)
    return Factors(prior, prior, no_rows, Posterior.known(loadings), np.zeros(len(noise)), emission)


def _standard(loadings: Array) -> Gaussian:
    return Gaussian(np.zeros(loadings.shape[1]), np.eye(loadings.shape[1]), "full")
