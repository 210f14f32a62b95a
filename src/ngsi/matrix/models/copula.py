"""``s(·)`` and root chains, for cells that have a likelihood.

Under ``G`` each cell has a standard normal score ``z``, drawn within its step if it is discrete. Another
model ``m`` of those scores then gives the bound ``log p(y) >= log p_G(y) + log m(z) - log G(z)``.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.independent import Independent
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.observation import Observation


class Copula(BlockFit):
    def __init__(self, margins: Independent, fit: Callable[[Cells], BlockFit]) -> None:
        scores, likelihoods = margins.normal_scores, margins.emission.likelihoods
        assert isinstance(likelihoods, Observation)
        self.margins, self.plain, self.inner = margins, Independent(scores), fit(scores)
        self.observation = replace(likelihoods, offsets=margins.offsets)

    def score_rows(self, block: Cells) -> Array:
        scores = self.margins.emission.normal_scores(block)
        return self.margins.score_rows(block) + self.inner.score_rows(scores) - self.plain.score_rows(scores)

    def score_columns(self, block: Cells) -> Array:
        scores = self.margins.emission.normal_scores(block)
        gain = self.inner.score_columns(scores) - self.plain.score_columns(scores)
        return self.margins.score_columns(block) + gain

    def row_model(self) -> RowModel:
        """What the model of the scores explains moves from each likelihood's noise into its latent value."""
        inner, margins = self.inner.row_model(), self.observation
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

    def diagnostics(self) -> dict[str, float]:
        return self.inner.diagnostics()

    def degeneracy(self) -> str:
        return self.inner.degeneracy()
