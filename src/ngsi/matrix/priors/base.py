"""What every prior over the rows of a factor can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import Array, square_root
from ngsi.matrix.algebra.evidence import Evidence, Posterior
from ngsi.matrix.algebra.gaussians import Gaussians
from ngsi.matrix.grammar.structure import Path
from ngsi.matrix.observe.cells import Cells
from ngsi.saved import Saved

QUADRATURE_NODES = 32

Nearby = Callable[[], Evidence] | None
"""Gives rough evidence about the rows at hand, if a prior asks for it."""
Rests = Callable[[Array | None], Array]
"""Gives their cells less these effects of the covariates and seasons, or else less the fit's own."""


class Prior(Saved, ABC):
    """An immutable distribution over rows. A right-hand factor is held transposed."""

    kind = "factors"
    """The name of its rule."""
    discrete = False
    """Whether its codes mean something as they are, so that they may be reordered but never rotated."""
    keeps_order = False
    """Whether, being discrete, they may not be reordered either."""
    is_matched = False
    """Whether its ``gaussians`` only match the moments of a posterior that has edges."""
    is_screened = False
    """Whether its components are many and small, so that one Gaussian can tell which few a row needs."""

    @property
    def is_sampled(self) -> bool:
        """Whether each row gets ``gaussians`` of its own."""
        return False

    @abstractmethod
    def gaussians(self, nearby: Nearby = None) -> Gaussians:
        """The prior of one row as a finite mixture. Inference, moments and draws all follow from it.

        A prior with too many states to list gives those that matter ``nearby``, and its own ``draw``.
        """

    def infer(self, evidence: Evidence) -> Posterior:
        """The posterior of rows that the prior has not seen."""
        found = self.gaussians(lambda: evidence).given(evidence.linear[None], evidence.stacked()[None])
        mean, covariances = found.moments()
        # The posterior of a node below holds its groups.
        inner = next((Posterior.known(found.mean_of(part)) for part in found.parts.values()), None)
        return Posterior(mean, evidence.pooled(covariances), found.chances()[1], inner)

    def learn(self, evidence: Evidence) -> tuple[Prior, Posterior]:
        """One step of EM: an improved prior, and the posterior of the training rows."""
        return self, self.infer(evidence)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The codes of a run of new rows, and the factor on each one's noise variance."""
        gaussians = self.gaussians()
        chosen, codes = gaussians.draw(count, rng)
        return codes, gaussians.noise_scales[chosen % len(gaussians.noise_scales), 0]

    def nearest(self, codes: Array) -> Array:
        """Codes that it could draw, from some that were drawn from a Gaussian that stands for it."""
        return codes

    def detached(self) -> Prior:
        """The prior of new rows, which keeps nothing of any training row."""
        return self

    def without_rare(self, share: float) -> Prior:
        """The same, but that no row is drawn from a component of a smaller share than this."""
        return self

    def ungrouped(self) -> tuple[Prior, Array] | None:
        """If its groups join several components: the same with each one apart, and the joins."""
        return None

    def unordered(self) -> Prior:
        """The same for each row alone, with no tie between neighbours."""
        return self

    def of_cells(self, loadings: Array, offsets: Array) -> Prior | None:
        """The prior of the cells themselves, if it has a noise of its own in place of the columns'."""
        return None

    def in_sequence(self, memberships: Array, positions: Array, cells: Rests) -> Array:
        """The memberships of rows at these places in time, from each row's own or from their cells."""
        return memberships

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

    def with_data(self, evidence: Evidence, data: Cells) -> Evidence:
        """The evidence, with whatever more it needs of the cells as they were observed."""
        return evidence

    def row_noise(self, posterior: Posterior) -> Array | None:
        """Each row's noise variance over the pooled one, where that depends on its code."""
        return None

    def moments(self) -> tuple[Array, Array]:
        """The mean and covariance of a row."""
        mean, covariance = self.gaussians().moments()
        return mean[0], covariance[0]

    def components(self, values: Array, posterior: Posterior) -> dict[Path, Array]:
        """What a guider should see of each ``G`` at or below this node, given the node's own values."""
        return {}

    def parts(self, posterior: Posterior) -> dict[str, Array]:
        """The "memberships" or "features" of each row, at or below this node."""
        return {} if posterior.inner is None else dict.fromkeys(self.gaussians().parts, posterior.inner.mean)

    def sizes(self, axis: str) -> dict[str, int]:
        """The numbers of groups at or below this node, under the names that a result gives them."""
        return {f"{axis}_{self.kind}": len(self.moments()[0])} if self.discrete else {}

    def extras(self, turn: Array) -> dict[str, Array]:
        """Parameters worth keeping, for codes that are shown as ``codes @ turn``."""
        return {}

    def signs(self, codes: Array, loadings: Array) -> Array:
        """If it ``keeps_order``: -1 for each code that is shown negated, to settle a choice of direction."""
        return np.ones(codes.shape[1])

    def own_basis(self) -> Array | None:
        """The turn under which its coordinates are independent, unless any rotation would do."""
        return None

    def own_noise(self) -> Array | None:
        """The covariance that it adds to the node below, if there is one."""
        return None

    def diagnostics(self) -> dict[str, float]:
        """Named numbers by which the Judge may find it degenerate. More is always better."""
        return {}

    def degeneracy(self) -> str:
        """Why the node adds nothing to a plain ``G``, if the fit shows that."""
        return ""

    def quadrature_nodes(self) -> tuple[Array, Array]:
        """A few rows and their log weights that together stand for the prior."""
        mean, covariance = self.moments()
        if len(mean) == 1:
            nodes, weights = np.polynomial.hermite_e.hermegauss(15)
            return mean + nodes[:, None] * np.sqrt(covariance[0]), np.log(weights / weights.sum())
        rows = mean + ndtri(strata(len(mean))) @ square_root(covariance).T
        return rows, np.full(QUADRATURE_NODES, -np.log(QUADRATURE_NODES))


def least_of(*found: dict[str, float]) -> dict[str, float]:
    """The diagnostics of several parts as one. Where they share a name, the weakest counts."""
    return {name: min(each[name] for each in found if name in each) for own in found for name in own}


def strata(size: int, count: int = QUADRATURE_NODES) -> Array:
    """A fixed Latin hypercube in the unit cube."""
    levels = np.tile((np.arange(count) + 0.5) / count, (size, 1))
    return np.random.default_rng(0).permuted(levels, axis=1).T


def under(index: int, components: dict[Path, Array]) -> dict[Path, Array]:
    return {(index, *path): values for path, values in components.items()}


def without_rare(weights: Array, share: float) -> Array:
    """A rare component keeps a trace of weight, for draws given values that only it can explain."""
    kept = np.where(weights < min(share, weights.max()), 1e-6 * weights, weights)
    return np.asarray(kept / kept.sum())
