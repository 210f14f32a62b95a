"""The start of a curve: short runs of the engine's EM, from several first orders of the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.gaussian_emission import GaussianEmission
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.curve import GRID, Curve, codes_at
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.rules.gradient.scales import principal_variances, zero_to_one
from ngsi.matrix.starts.seriation import distinct, first_orders, lengths_along

FEWEST_WAVES = 3
SHARED_RESIDUAL = 1.6
"""Residuals share a factor if one direction has this many times the variance that noise can reach."""
CHANCE_DEPENDENCE = 32.0
"""A chi-square of 16 degrees passes this once in 100."""
FITTED_ORDERS, ITERATIONS, ROUNDS = 2, 2, 2
RANKING_WAVES = 10


@dataclass(frozen=True)
class Tracer:
    cells: Cells
    most_waves: int
    has_unit_noise: bool = False

    @classmethod
    def of_white(cls, points: Array, most_waves: int) -> Tracer:
        return cls(replace(Cells.of(points), floor=np.ones(points.shape[1])), most_waves, True)

    def sketch(self) -> Factorisation:
        """From the best of several orders. Only those along which the columns are smoothest are fitted."""
        cells = self.cells
        if not self.has_unit_noise:
            cells = replace(cells, values=cells.values * _relevance(cells))
        orders = sorted(distinct(first_orders(cells)), key=self._misfit)
        return max(map(self._fitted, orders[:FITTED_ORDERS]), key=_merit)

    def refined(self, best: Factorisation) -> tuple[Prior, Array]:
        for _ in range(ROUNDS):
            bends = np.diff(codes_at(GRID, best.size - 1) @ best.loadings.mean.T, 2, axis=0) / GRID[1] ** 2
            best = self._fitted(arc_lengths(best), float(np.mean(bends**2 @ (1 / best.emission.noise))))
        return best.left, best.codes.mean

    def _fitted(self, lengths: Array, curvature: float = 0.0) -> Factorisation:
        positions = _positions(lengths)
        waves, noise = self._waves(positions)
        curve, first = Curve.around(positions, waves, curvature), Posterior.known(codes_at(positions, waves))
        variance = 4 * self.cells.values.var(axis=0).max()
        broad = Gaussian(np.zeros(waves + 1), variance * np.eye(waves + 1), "shrunk")
        emission = GaussianEmission.around(self.cells, noise)
        return Factorisation.start(emission, curve, broad, first, True).iterated(ITERATIONS)

    def _regression(self, positions: Array, most_waves: int) -> tuple[Array, Array, Array]:
        """The effect of the line and of each further wave, the residuals, and each column's noise."""
        rows, values = len(positions), self.cells.centred()
        codes = codes_at(positions, int(np.clip(rows // 5, 1, most_waves)))
        basis = np.linalg.qr(codes - codes.mean(axis=0))[0]
        effects = basis.T @ values
        residuals = self.cells.masked(values - basis @ effects) / np.sqrt(max(rows - len(effects) - 1, 1))
        return effects, residuals, np.maximum(dot_rows(residuals.T, residuals.T), self.cells.floor)

    def _misfit(self, lengths: Array) -> float:
        return float(np.log(self._regression(_positions(lengths), RANKING_WAVES)[2]).sum())

    def _waves(self, positions: Array) -> tuple[int, Array]:
        """How many the columns call for at these positions, by a cautious AIC; and the noise that is left."""
        (rows, width), (effects, residuals, noise) = (
            self.cells.shape,
            self._regression(positions, self.most_waves),
        )
        needed = 1 + int(np.argmax(np.cumsum(effects**2 @ (1 / noise) / 2 - width - 2)))
        # Where the residuals share a factor, further waves would only zigzag across it.
        units = np.ones(width) if self.has_unit_noise else np.sqrt(noise)
        shared = rows * principal_variances(residuals / units)[0] - SHARED_RESIDUAL
        if shared > 0:
            needed = min(
                needed, FEWEST_WAVES + int(np.sqrt(np.sum((effects / units) ** 2) / rows / shared) / 2)
            )
        return min(max(needed, FEWEST_WAVES), len(effects) - 1), noise


def _relevance(cells: Cells) -> Array:
    """1 for a column that depends on another, in any way; less for an idle one, which makes a curve a sheet.

    Dependence is the chi-square of two columns' fifths, beyond what chance gives.
    """
    rows, width = cells.shape
    # Equal values share a fifth, or the order of the rows would tie all coarse columns together.
    marks = np.eye(5)[(5 * (pd.DataFrame(cells.values).rank().to_numpy() - 1) // rows).astype(int)]
    shares = marks.mean(axis=0)
    marks = (marks - shares) / np.sqrt(shares + 1e-9) * cells.masked(np.ones(cells.shape))[..., None]
    tables = (marks.reshape(rows, -1).T @ marks.reshape(rows, -1)).reshape(width, 5, width, 5)
    squares = (tables**2).sum(axis=(1, 3)) / rows * (1 - np.eye(width))
    strengths = np.sqrt(np.maximum(squares.max(axis=1) - CHANCE_DEPENDENCE, 0)) + 1e-9
    return np.clip(2 * strengths / strengths.max(), 0.1, 1)


def _merit(fit: Factorisation) -> float:
    """Without the charge for each code, which is meant for the weights of clusters."""
    return fit.marginal_score() + fit.size * float(np.log(fit.block.shape[0]))


def _positions(lengths: Array) -> Array:
    """Half by length, to keep the curve smooth, and half by rank, for detail where the rows are many."""
    lengths = zero_to_one(lengths)
    # The ranks are blurred, or their roughness would have to be undone by further waves.
    quantiles = np.interp(np.linspace(0, len(lengths) - 1, 50), np.arange(len(lengths)), np.sort(lengths))
    images = np.r_[-quantiles, quantiles, 2 - quantiles]
    ranks = zero_to_one(np.interp(lengths, GRID, expit((GRID[:, None] - images) / 0.08).sum(axis=1)))
    # New rows may lie beyond the ends.
    margin = max(0.01, 1 / (len(lengths) + 1))
    return margin + (0.5 - margin) * (lengths + ranks)


def arc_lengths(fit: Factorisation) -> Array:
    """How far along the curve each row lies."""
    grid = np.linspace(-0.1, 1.1, 241)
    path = codes_at(grid, fit.size - 1) @ fit.loadings.mean.T
    return np.interp(fit.codes.mean[:, 0] + 0.5, grid, lengths_along(path))
