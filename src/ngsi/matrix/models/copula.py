"""``G``, ``s(·)`` and root chains, for cells that have a likelihood.

Under ``G`` each cell has a standard normal score ``z``, drawn within its step if it is discrete. Another
model ``m`` of those scores then gives the bound ``log p(y) >= log p_G(y) + log m(z) - log G(z)``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.models.base import BlockFit, Expectation
from ngsi.matrix.models.independent import Independent
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.sites import Sites, without_structure

ROUNDS = 5


def normal_scores(block: Cells) -> Cells:
    assert block.observation is not None
    scores = block.observation.quantiles(block.values, block.observation.offsets)
    return Cells(
        block.masked(scores), block.weights, block.rows, block.columns, np.full(block.shape[1], 1e-4)
    )


class TypedIndependent(BlockFit):
    def __init__(self, block: Cells) -> None:
        assert block.observation is not None
        self.block, self.sites = block, without_structure(block, block.observation, "both", ROUNDS)
        self.observation = replace(self.sites.observation, offsets=self.sites.point[0])

    @cached_property
    def scores(self) -> Cells:
        return normal_scores(self.block)

    def score_rows(self, block: Cells) -> Array:
        assert block.observation is not None
        observation = self.observation.for_rows(block.observation)
        for _ in range(3 * bool(observation.exposed.any())):
            observation = Sites.of(block, observation, observation.offsets, np.zeros(1), "rows").observation
        sites = Sites(block, observation, observation.offsets, block, np.zeros(1))
        return sites.log_densities(sites.point, np.zeros(1)).sum(axis=1) - observation.exposure_cost()

    def score_columns(self, block: Cells) -> Array:
        assert block.observation is not None
        sites = without_structure(block, block.observation.for_rows(self.observation), "columns", ROUNDS)
        return sites.log_densities(sites.point, np.zeros(1)).sum(axis=0)

    def expect(self, block: Cells) -> Expectation:
        return Expectation(None, np.broadcast_to(self.observation.offsets, block.shape), np.zeros(1))

    def row_model(self) -> RowModel:
        return RowModel.independent(self.observation.offsets, self.observation)

    def components(self, structure: Structure) -> dict[Path, Array]:
        return {(): self.scores.centred()}


class Copula(BlockFit):
    def __init__(self, margins: TypedIndependent, fit: Callable[[Cells], BlockFit]) -> None:
        self.margins, self.plain, self.inner = margins, Independent(margins.scores), fit(margins.scores)

    def score_rows(self, block: Cells) -> Array:
        scores = normal_scores(block)
        return self.margins.score_rows(block) + self.inner.score_rows(scores) - self.plain.score_rows(scores)

    def score_columns(self, block: Cells) -> Array:
        scores = normal_scores(block)
        gain = self.inner.score_columns(scores) - self.plain.score_columns(scores)
        return self.margins.score_columns(block) + gain

    def expect(self, block: Cells) -> Expectation:
        observation = self.margins.observation
        departures = np.sqrt(observation.noise) * self.inner.expect(normal_scores(block)).signal
        return Expectation(None, observation.offsets + departures, np.zeros(1))

    def row_model(self) -> RowModel:
        """What the model of the scores explains moves from each likelihood's noise into its latent value."""
        inner, margins = self.inner.row_model(), self.margins.observation
        whole = margins.by_column(lambda kind: kind.latent_variance)
        levels = margins.offsets + 1e-3 * np.sqrt(whole) * [[-1], [1]]
        means, variances = margins.each(lambda kind, *x: kind.moments(*x), levels, 0 * levels)
        # The scores also hold the chance in a count or an answer, so they explain more of the latent value.
        dilution = np.maximum(variances[0] / np.maximum((means[1] - means[0]) / 2e-3, 1e-6) ** 2, 1)
        explained = (1 - inner.observation.noise).clip(1e-6)
        dilution = np.minimum(dilution, 1 / explained)
        share = 1 - explained * dilution
        left = margins.with_noise(
            np.maximum(margins.noise * share, margins.by_column(lambda kind: kind.least_noise))
        )
        offsets = 2 * margins.offsets - left.widened(margins.offsets, whole * (1 - share))[1]
        spread = np.sqrt(whole * dilution)[:, None]
        offsets += spread[:, 0] * inner.observation.offsets
        found = RowModel.of(inner.prior, spread * inner.loadings, offsets, left, spread * inner.nuisance)
        return replace(found, noise_persistence=inner.noise_persistence)

    def components(self, structure: Structure) -> dict[Path, Array]:
        return self.inner.components(structure)

    def weakness(self) -> str:
        return self.inner.weakness()
