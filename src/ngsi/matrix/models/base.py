"""What every fit of a whole block can do."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.generative.row_model import RowModel
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.observe.cells import Cells


class BlockFit(ABC):
    """A structure fitted to a training block."""

    @abstractmethod
    def score_rows(self, block: Cells) -> Array:
        """The log density of each new row, over the training columns."""

    @abstractmethod
    def score_columns(self, block: Cells) -> Array:
        """The log density of each new column over the training rows, with its noise level integrated out.

        It is a density over the column's orthonormal contrasts, so its unknown offset plays no part.
        """

    @abstractmethod
    def components(self, structure: Structure) -> dict[Path, Array]:
        """What a guider should see of each open ``G``."""

    @abstractmethod
    def row_model(self) -> RowModel:
        """The distribution of a new row, which keeps nothing of the block."""

    def diagnostics(self) -> dict[str, float]:
        """Named numbers by which the Judge may find it degenerate. More is always better."""
        return {}

    def degeneracy(self) -> str:
        """Why some production of the structure adds nothing, if the fit shows that."""
        return ""

    def row_levels(self) -> Array:
        """How far the signal of each training row lies above the column means, for use as log-scales."""
        return np.zeros(1)

    def quadrature_nodes(self, positions: Array | None, count: int) -> tuple[Array, Array, Array]:
        """Likely departures of new rows from the column means, for use as log-scales.

        Returns the departures (count or 1, nodes, columns), their log weights, and the variance that
        they explain in each column.
        """
        return np.zeros((1, 1, 1)), np.zeros(1), np.zeros(1)
