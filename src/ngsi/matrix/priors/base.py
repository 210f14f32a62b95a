"""What every prior over the rows of a factor can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import Array, square_root
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.grammar.structure import Path
from ngsi.matrix.observe.cells import Cells

SCENARIOS = 32


class Prior(ABC):
    """An immutable distribution over rows. A right-hand factor is held transposed."""

    kind = "factors"
    """The name of its rule."""
    discrete = False
    """Whether its codes mean something as they are, so that they may be reordered but never rotated."""

    @abstractmethod
    def infer(self, evidence: Evidence) -> Posterior:
        """The posterior of rows that the prior has not seen."""

    @abstractmethod
    def learn(self, evidence: Evidence) -> tuple[Prior, Posterior]:
        """One step of EM: an improved prior, and the posterior of the training rows."""

    def fitted(self, evidence: Evidence) -> Posterior:
        """The posterior that ``learn`` gives, for more training rows than the prior needs to learn from."""
        return self.learn(evidence)[1]

    @property
    def scales_noise(self) -> bool:
        """Whether a row's code sets the size of its noise."""
        return False

    def with_noise(
        self, evidence: Evidence, block: Cells, offsets: Array, loadings: Array, noise: Array
    ) -> Evidence:
        """The evidence of some cells, where a row's noise depends on its code.

        ``noise`` is what the evidence assumed.
        """
        if not self.scales_noise or not isinstance(block.values, np.ndarray):
            return evidence
        counts = np.broadcast_to(block.row_sums(np.ones(len(noise))), evidence.count)
        return replace(
            evidence,
            totals=np.column_stack([block.masked(block.values - offsets) ** 2 @ (1 / noise), counts]),
        )

    def row_noise(self, posterior: Posterior) -> Array | None:
        """Each row's noise variance over the pooled one, where that depends on its code."""
        return None

    @abstractmethod
    def moments(self) -> tuple[Array, Array]:
        """The mean and covariance of a row."""

    def components(self, values: Array, posterior: Posterior) -> dict[Path, Array]:
        """What a guider should see of each ``G`` at or below this node, given the node's own values."""
        return {}

    def parts(self, posterior: Posterior) -> dict[str, Array]:
        """The "memberships" or "features" of each row, at or below this node."""
        return {}

    def sizes(self, axis: str) -> dict[str, int]:
        """The numbers of groups at or below this node, under the names that a result gives them."""
        return {f"{axis}_{self.kind}": len(self.moments()[0])} if self.discrete else {}

    def extras(self, turn: Array) -> dict[str, Array]:
        """Parameters worth keeping, for codes that are shown as ``codes @ turn``."""
        return {}

    def own_basis(self) -> Array | None:
        """The turn under which its coordinates are independent, unless any rotation would do."""
        return None

    def own_noise(self) -> Array | None:
        """The covariance that it adds to the node below, if there is one."""
        return None

    def weakness(self) -> str:
        """Why the node adds nothing to a plain ``G``, if the fit shows that."""
        return ""

    def scenarios(self) -> tuple[Array, Array]:
        """A few rows and their log weights that together stand for the prior."""
        mean, covariance = self.moments()
        if len(mean) == 1:
            nodes, weights = np.polynomial.hermite_e.hermegauss(15)
            return mean + nodes[:, None] * np.sqrt(covariance[0]), np.log(weights / weights.sum())
        rows = mean + ndtri(strata(len(mean))) @ square_root(covariance).T
        return rows, np.full(SCENARIOS, -np.log(SCENARIOS))


def strata(size: int) -> Array:
    """A fixed Latin hypercube in the unit cube."""
    levels = np.tile((np.arange(SCENARIOS) + 0.5) / SCENARIOS, (size, 1))
    return np.random.default_rng(0).permuted(levels, axis=1).T


def under(index: int, components: dict[Path, Array]) -> dict[Path, Array]:
    return {(index, *path): values for path, values in components.items()}
