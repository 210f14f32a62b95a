"""Cells that have a likelihood. A fit sees its sites, with unit noise.

A new row or column scores the variational bound ``sum E[log p(y | f)] - KL(q || prior)``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ngsi.io.files.scratch import allocate
from ngsi.matrix.algebra.arrays import Array, dense
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.grammar.structure import Product, Structure
from ngsi.matrix.models.emission import MOST_ROUNDS, SETTLED_LINES, Emission, Latent, Lines, Summarise
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.models.smoothing import codeless
from ngsi.matrix.models.tiles import SHORTEST_RUN, Tiles, cut
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.observation import Observation
from ngsi.matrix.observe.sites import SETTLED, Learning, Sites, anchored, without_structure
from ngsi.matrix.outcome import Summary

MARGIN_ROUNDS, TILE_ROUNDS = 30, 3
"""``G`` must settle, or any other structure gains on it merely by going on."""
FIRST_PACE = 0.8
"""From so far off, whole steps carry a row past cells that its sites took for certain."""
TILE_CELLS = 120_000
"""A site needs a dozen arrays of this size, which should stay in the processor's cache."""

_CERTAIN = np.zeros(1)


class _Columns(NamedTuple):
    sites: Sites
    evidence: Evidence
    loadings: Posterior
    offsets: Array
    latent: tuple[Array, Array]


@dataclass(frozen=True)
class TypedEmission(Emission):
    sites: Sites

    has_constant_sites, cell_work = False, 3000

    @classmethod
    def of(cls, sites: Sites) -> Self:
        ones = np.ones(len(sites.observation.offsets))
        return cls(sites.cells, ones, ones, sites.movement / SETTLED, sites)

    def restarted(self) -> Self:
        return self.of(replace(self.sites, step=None, pace=1.0))

    def _observation(self, of: Cells | Tiles) -> Observation:
        """That of other cells, from which their fit starts."""
        return _observation(of)

    def _observed(self, observation: Observation) -> Self:
        return self.of(replace(self.sites, observation=observation))

    @classmethod
    def without_structure(cls, block: Cells) -> tuple[Self, Array]:
        sites = without_structure(block, _observation(block), "both", MARGIN_ROUNDS)
        return cls.of(sites), sites.point[0]

    def independent_row_scores(self, block: Cells, offsets: Array) -> Array:
        observation = self.likelihoods.for_rows(_observation(block))
        for _ in range(3 * bool(observation.exposed.any())):
            observation = Sites.of(block, observation, offsets, _CERTAIN, "rows").observation
        sites = Sites(block, observation, offsets, block, _CERTAIN)
        return sites.log_densities(offsets, _CERTAIN).sum(axis=1) - observation.exposure_cost()

    def independent_column_scores(self, block: Cells) -> Array:
        sites = without_structure(block, self._of_columns(block), "columns", MARGIN_ROUNDS)
        return sites.log_densities(sites.point, _CERTAIN).sum(axis=0)

    @staticmethod
    def normal_scores(block: Cells) -> Cells:
        observation = _observation(block)
        scores = block.masked(observation.quantiles(block.values, observation.offsets))
        return Cells(scores, block.weights, block.rows, block.columns, np.full(block.shape[1], 1e-4))

    @staticmethod
    def summarised(summarise: Summarise, structure: Structure, tiles: Tiles) -> Summary:
        """A chain smooths what each cell alone shows of its latent value."""
        observation = _observation(tiles)
        if not isinstance(structure, Product):
            plain = codeless(structure, tiles.values.shape, observation.offsets, observation.noise)
            return _reported(plain, observation)
        if not tiles.dense:
            return summarise(structure, tiles)
        latent = allocate(tiles.values.shape)
        for rows in tiles.pieces(tiles.rows, len(tiles.columns), 1):
            latent[rows] = observation.take(rows, tiles.columns).pseudo_observations(
                tiles.cells(rows, tiles.columns)
            )
        seen = Tiles(latent, None, positions=tiles.positions)
        summary = summarise(structure, seen)
        # The smoothed signal holds what was noise under G, and the variance of a gap holds the rest.
        spread = np.maximum(seen.margins.spreads / seen.margins.counts, 1e-12)
        left = observation.noise * summary.noise_variance / spread
        noise = np.clip(left, 1e-3 * observation.noise, observation.noise)
        if (variances := summary.gap_variance) is not None:
            for gaps, columns in seen.gap_columns():
                variances[gaps] = (variances[gaps] - summary.noise_variance[columns]).clip(0)
        return _reported(summary, observation.with_noise(noise))

    def moved(self, latent: Latent, learning: Learning) -> Self:
        return self.of(self.sites.moved(*latent(), learning))

    def regression(self, codes: Posterior) -> Regression:
        found = Regression.of(self.cells, codes.mean, codes.covariance)
        return replace(found, means=anchored(found.means, found.counts, self.likelihoods))

    def learned(self, regression: Regression, loadings: Posterior) -> Self:
        """The likelihoods learn their noise as their sites are taken."""
        return self

    def gain(
        self, before: float, evidence: Evidence, codes: Posterior, loadings: Posterior
    ) -> tuple[float, float]:
        """That of a Newton step of this length. The bound itself would cost another visit to every cell."""
        return 0.5 * self.cells.values.size * self.sites.movement**2, before

    def of_rows(self, block: Cells, latent: Latent, from_prior: bool) -> Self:
        observation, (signal, variance) = self.likelihoods.for_rows(_observation(block)), latent()
        if from_prior:
            before = observation.latent(signal)[0], np.broadcast_to(variance, block.shape)
            mean, left = observation.each(lambda kind, *x: kind.first_guess(*x), block.values, *before)
            signal, variance = signal + block.masked(mean - before[0]), left
        sites = Sites.of(block, observation, signal, variance, "rows")
        return self.of(replace(sites, pace=FIRST_PACE) if from_prior else sites)

    def _of_columns(self, block: Cells) -> Observation:
        return self._observation(block).for_rows(self.likelihoods)

    def row_scores(self, factors: Factors, evidence: Evidence, codes: Posterior) -> Array:
        fit = self.sites.log_densities(*factors.latent(codes))
        return fit.sum(axis=1) - evidence.divergence(codes) - self.likelihoods.exposure_cost()

    def column_scores(self, factors: Factors, block: Cells) -> Array:
        found = self._columns(factors.codes.mean, block, factors.right.infer)
        fit = found.sites.log_densities(*found.latent)
        return fit.sum(axis=0) - found.evidence.divergence(found.loadings)

    def _columns(self, codes: Array, block: Cells, infer: Callable[[Evidence], Posterior]) -> _Columns:
        """The posterior variance of the codes is noise as far as new columns are concerned."""
        observation, known = self._of_columns(block), Posterior.known(codes)
        emission = self.of(Sites.of(block, observation, observation.offsets, _CERTAIN, "columns"))
        for done in range(1, MOST_ROUNDS + 1):
            regression = emission.regression(known)
            evidence = regression.evidence(emission.noise)
            loadings = infer(evidence)
            offsets = regression.offsets(loadings)
            latent = codes @ loadings.mean.T + offsets, regression.variances(loadings, codes)
            if done == MOST_ROUNDS or emission.movement < SETTLED_LINES:
                break
            emission = self.of(emission.sites.moved(*latent, "columns"))
        return _Columns(emission.sites, evidence, loadings, offsets, latent)

    @property
    def data(self) -> Cells:
        return self.sites.data

    @property
    def likelihoods(self) -> Observation:
        return self.sites.observation

    @property
    def gap_noise(self) -> Array:
        return np.zeros(len(self.noise))

    @property
    def settles_slowly(self) -> bool:
        return False

    def reported(self, summary: Summary) -> Summary:
        return _reported(summary, self.likelihoods)

    def holding(self, block: Cells) -> Self:
        return self

    def row_runs(self, tiles: Tiles, width: int, size: int, ordered: bool) -> list[Array]:
        return _runs(tiles.rows, width, ordered)

    def column_runs(self, tiles: Tiles, height: int, size: int, ordered: bool) -> list[Array]:
        return _runs(tiles.columns, height, ordered)

    def fit_rows(
        self, factors: Factors, tiles: Tiles, rows: Array, columns: Array, near: Factors | None
    ) -> Lines:
        # Shapes are tight, so a code that has not settled falls into the wrong one.
        rounds = MOST_ROUNDS if factors.left.ungrouped() else TILE_ROUNDS
        observation, start = self._observation(tiles), None
        if near is not None:
            assert isinstance(near.emission, TypedEmission)
            observation, start, rounds = near.emission.likelihoods, near.codes.take(rows), 1
        block = Cells.of(dense(tiles.cells(rows, columns)), None, observation.in_rows(rows))
        found = factors.rows(replace(block, rows=tiles.positions[rows]), factors.left.fitted, rounds, start)
        assert isinstance(found.emission, TypedEmission)
        return Lines(factors.left, found.codes, found.emission.likelihoods.exposure)

    def fit_columns(self, factors: Factors, tiles: Tiles, rows: Array, columns: Array) -> Lines:
        found = self._columns(factors.codes.mean, tiles.block(rows, columns), factors.right.fitted)
        learnt = found.sites.observation
        return Lines(
            factors.right, found.loadings, np.vstack([found.offsets, learnt.noise, learnt.effects]).T
        )

    def with_rows(self, tiles: Tiles, parameters: Array) -> Self:
        return self._observed(
            replace(self.likelihoods, design=self._observation(tiles).design, exposure=parameters)
        )

    def with_columns(self, tiles: Tiles, parameters: Array) -> Self:
        whole = self._observation(tiles).with_noise(parameters[:, 0]).for_rows(self.likelihoods)
        spread = self.likelihoods.exposure_spread
        return self._observed(replace(whole, effects=parameters[:, 1:].T, exposure_spread=spread))

    def in_columns(self, columns: Array) -> Self:
        return self._observed(self.likelihoods.take(slice(None), columns))


def _observation(of: Cells | Tiles) -> Observation:
    assert of.observation is not None
    return of.observation


def _runs(lines: Array, across: int, ordered: bool) -> list[Array]:
    return cut(lines, max(TILE_CELLS // across, SHORTEST_RUN if ordered else 8))


def _reported(summary: Summary, observation: Observation) -> Summary:
    return replace(summary, noise_variance=observation.noise, observation=observation)
