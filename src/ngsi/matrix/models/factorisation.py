"""``XY+G`` at the root, by variational EM. Only this level touches the data, twice an iteration.

With ``site[i, j] ~ N(u[i] @ v[j] + offset[j], noise[j] / weight[i, j])``, an iteration updates ``q(u)``
given ``q(v)``, then ``q(v)`` and the noise given ``q(u)``.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Blur, Evidence, Posterior
from ngsi.matrix.grammar.structure import Path, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.emission import Emission
from ngsi.matrix.models.factors import Factors
from ngsi.matrix.models.regression import Regression
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior, least_of, under

NO_CELLS = Cells.of(np.zeros((0, 0)))

LEAST_GAIN, SETTLED_GAIN = 0.01, 0.001
"""In nats for each line of the longer axis. Held-out lines would see little of the first. Under the second,
only the noise of a nearly exact column goes on falling, and new rows fit worse for it."""

ROUGH = 12.0
"""A final fit that still moves this many times more than a settled one is said not to have converged."""


@dataclass(frozen=True)
class Factorisation(Factors, BlockFit):
    regression: Regression
    visible: bool
    movement: float = np.inf
    """How much its last iteration changed it, against the change at which EM stops."""

    @property
    def settled(self) -> bool:
        return self.movement < 1

    @property
    def block(self) -> Cells:
        """The sites of the training cells."""
        return self.emission.cells

    @classmethod
    def start(
        cls, emission: Emission, left: Prior, right: Prior, codes: Posterior, visible: bool
    ) -> Factorisation:
        """Fit the columns to given row codes: the second half of an iteration."""
        regression = emission.regression(codes)
        right, loadings = right.learn(regression.evidence(emission.noise))
        offsets, emission = regression.offsets(loadings), emission.learned(regression, loadings)
        return cls(left, right, codes, loadings, offsets, emission, regression, visible)

    def holding(self, block: Cells) -> Factorisation:
        """The same fit, with its cells left out for a journey or put back after one."""
        return replace(self, emission=self.emission.holding(block))

    def factors(self) -> Factors:
        """Without the sums over the training cells."""
        emission = self.emission.holding(NO_CELLS)
        return Factors(self.left, self.right, self.codes, self.loadings, self.offsets, emission)

    def slim(self) -> Factorisation:
        """Without each line's own covariance, unless its sites are taken about those."""
        if not self.emission.has_constant_sites or len(self.codes.covariance) == 1:
            return self
        return replace(self, codes=self.codes.slim(), loadings=self.loadings.slim(False))

    def row_evidence(self) -> Evidence:
        evidence = self.evidence(self.block, centre=self.regression.code_means)
        return self.left.with_data(evidence, self.emission.data)

    def column_evidence(self) -> Evidence:
        return self.regression.evidence(self.emission.noise)

    def leftover(self) -> tuple[Array, int]:
        """Each row's sum of squares about the signal in units of the noise, and its degrees of freedom."""
        errors = self.block.masked(self.block.values - self.offsets - self.codes.mean @ self.loadings.mean.T)
        width = len(self.offsets)
        seen = np.maximum(self.block.row_sums(np.ones(width)), 1) / width
        return errors**2 @ (1 / self.emission.noise) / seen, max(width - self.size, 0)

    def iterated(self, most: int, least_gain: float = LEAST_GAIN) -> Factorisation:
        """After EM, until the noise and the sites settle, or an iteration gains too little for each line."""
        model, bound = self, -np.inf
        for _ in range(most):
            left, codes = model.left.learn(evidence := model.row_evidence())
            emission = model.emission.moved(partial(model._training_latent, codes), "both")
            model = self.start(emission, left, model.right, codes, self.visible)
            gain, bound = emission.gain(bound, evidence, codes, model.loadings)
            gain /= max(self.block.shape)
            # The bound leaves out the priors' own costs, and so may fall a little near the end.
            change = max(gain / SETTLED_GAIN, -gain / LEAST_GAIN)
            model = replace(model, movement=min(model.emission.movement, change))
            if model.settled or gain < least_gain:
                break
        return model

    def _training_latent(self, codes: Posterior) -> tuple[Array, Array]:
        signal, variance = self.latent(codes)
        return signal, variance + self.regression.variances(self.loadings, codes.mean)

    def training_score(self) -> float:
        """Of the training rows, with the loadings at their means."""
        evidence = self.evidence(self.block)
        return float(self.emission.row_scores(self, evidence, self.left.infer(evidence)).sum())

    def marginal_score(self) -> float:
        """The same, less what the loadings and the prior's weights cost."""
        evidence = self.column_evidence()
        loadings = self.right.infer(evidence)
        cost = evidence.divergence(loadings).sum() + 0.5 * (evidence.stacked() * loadings.covariance).sum()
        return self.training_score() - float(cost + self.size * np.log(self.block.shape[0]))

    def summary(self, structure: Structure) -> Summary:
        summary = replace(self.presented(structure), converged=self.movement < ROUGH)
        if (seen := self.emission.data.weights) is None:
            return summary
        variances = np.broadcast_to(self.cell_variance(self.codes), seen.shape)
        return replace(summary, gap_variance=variances[seen == 0])

    def components(self, structure: Structure) -> dict[Path, Array]:
        found = under(0, self.left.components(self._seen(self.left, self.row_evidence()), self.codes))
        right = self.right.components(self._seen(self.right, self.column_evidence()), self.loadings)
        held = structure.children[1].T
        return found | under(1, {held.mirrored(path): values.T for path, values in right.items()})

    @staticmethod
    def _seen(prior: Prior, evidence: Evidence) -> Array:
        """A factor's values with unit noise, and without the pull of its prior."""
        mean, covariance = prior.moments()
        return Blur(evidence, covariance).observations(mean).whitened()

    def looseness(self, side: int) -> float:
        """The share of a factor's directions in which its inner noise is at least half that of the cells."""
        prior, evidence = (self.right, self.column_evidence) if side else (self.left, self.row_evidence)
        if (noise := prior.own_noise()) is None:
            return 0.0
        return float(np.mean(np.linalg.eigvals(evidence().stacked().mean(axis=0) @ noise).real > 0.5))

    def diagnostics(self) -> dict[str, float]:
        return least_of(self.left.diagnostics(), self.right.diagnostics())

    def degeneracy(self) -> str:
        return (
            self.left.degeneracy()
            or self.right.degeneracy()
            or ("" if self.visible else "no factor stands above the noise")
        )

    def row_levels(self) -> Array:
        return np.asarray((self.codes.mean - self.centre) @ self.loadings.mean.mean(axis=0))

    def quadrature_nodes(self, positions: Array | None, count: int) -> tuple[Array, Array, Array]:
        codes, log_weights = self.left.quadrature_nodes()
        shifts = (codes - np.exp(log_weights) @ codes) @ self.loadings.mean.T
        return shifts[None], log_weights, np.exp(log_weights) @ shifts**2
