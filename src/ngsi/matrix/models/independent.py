"""``G`` at the root: each column has an offset and a noise of its own, and all cells are independent."""

from __future__ import annotations

from functools import cached_property

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.emission import Emission
from ngsi.matrix.models.gaussian_emission import GaussianEmission
from ngsi.matrix.models.typed_emission import TypedEmission
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.observation import Observation


def emission_for(observation: Observation | None) -> type[Emission]:
    """The one place that asks whether cells are Gaussian as they stand."""
    return GaussianEmission if observation is None else TypedEmission


class Independent(BlockFit):
    def __init__(self, block: Cells) -> None:
        self.block = block
        self.emission, self.offsets = emission_for(block.observation).without_structure(block)

    @cached_property
    def normal_scores(self) -> Cells:
        return self.emission.normal_scores(self.block)

    def score_rows(self, block: Cells) -> Array:
        return self.emission.independent_row_scores(block, self.offsets)

    def score_columns(self, block: Cells) -> Array:
        return self.emission.independent_column_scores(block)

    def row_model(self) -> RowModel:
        return RowModel.independent(self.offsets, self.emission.likelihoods)

    def components(self, structure: Structure) -> dict[Path, Array]:
        return {(): self.normal_scores.centred()}
