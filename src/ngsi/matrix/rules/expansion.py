"""Turns a fitted ``G`` into the prior that a structure asks for: the decomposer inside a factor."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngsi.matrix.algebra.arrays import Array, scatter
from ngsi.matrix.algebra.evidence import Blur, Evidence, Observations, Posterior
from ngsi.matrix.algebra.spectrum import visible_rank
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.priors.nested import Nested
from ngsi.matrix.rules.base import FactorRule
from ngsi.matrix.rules.registry import form_beside, group_rule, rule_at
from ngsi.matrix.starts.residual import Residual


@dataclass(frozen=True)
class Expander:
    """Builds priors for the rows of one factor."""

    seed: int
    axis: str
    sizes: Mapping[str, int]
    fit_model: Callable[[Structure, Cells, int], BlockFit]
    plain_cells: bool = True
    leftover: Callable[[], tuple[Array, int]] | None = None

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, int(self.axis == "column")])

    def size_of(self, rule: FactorRule) -> int | None:
        return self.sizes.get(rule.size_name(self.axis))

    def fit(self, structure: Structure, cells: Cells) -> BlockFit:
        return self.fit_model(structure, cells, self.seed)

    def expand(self, node: Structure, parent: Gaussian, evidence: Evidence) -> Prior:
        if (rule := rule_at(node)) is None:
            return parent
        seen = Blur(evidence, parent.covariance).observations(parent.mean)
        return rule.prior(self, node, parent, seen, evidence)

    def product(
        self, node: Structure, seen: Observations, evidence: Evidence, mixing: Array | None = None
    ) -> Prior:
        prior = self._nested(node.children[0], node.children[1], seen, mixing)
        for _ in range(2):
            prior = prior.learn(evidence)[0]
        return prior

    def _nested(self, left: Structure, right: Structure, seen: Observations, mixing: Array | None) -> Nested:
        (count, size), fixed = seen.values.shape, mixing is not None
        source: Prior
        if mixing is not None:
            values = np.linalg.solve(mixing.T, seen.values.T).T
            source = Gaussian.around(values, "diagonal")
        elif groups := group_rule(left):
            points = seen.whitened()
            visible = int((np.linalg.eigvalsh(scatter(points)) > (1 + np.sqrt(size / count)) ** 2).sum())
            source, values = groups.find(self, points, max(visible, 1), Residual(full=True))
        else:
            values = self._inner_factor(right, seen)
            source = Gaussian.around(values, form_beside(right))
        mixing = np.zeros((values.shape[1], size)) if mixing is None else mixing
        inner = Posterior.known(values)
        prior = Nested(source, mixing, np.zeros(size), np.zeros((size, size)), None, fixed)
        prior = prior.refitted(seen, inner)
        variances = np.diagonal(seen.noise + prior.noise)
        if right != G and not fixed:
            prior = replace(prior, mixing_prior=self._mixing_prior(right.T, prior.mixing, values, variances))
            prior = prior.refitted(seen, inner)
        if isinstance(source, Gaussian) and left != G:
            # The source must be seen through the noise that its own dimensions leave.
            gain = np.linalg.pinv(seen.noise + prior.noise, hermitian=True) @ prior.mixing.T
            evidence = Evidence(
                (seen.values - prior.origin) @ gain, prior.mixing @ gain, None, np.arange(count)
            )
            prior = replace(prior, source=self.expand(left, source, evidence))
        return prior

    def _inner_factor(self, right: Structure, seen: Observations) -> Array:
        """First values for a continuous left factor."""
        values = seen.values - seen.values.mean(axis=0)
        count, size = values.shape
        left, singular, _ = np.linalg.svd(values, full_matrices=False)
        rank = max(1, visible_rank(singular**2, count - 1, size))
        if (rule := group_rule(right)) is None or size < 3:
            return left[:, :rank] * singular[:rank]
        noise = max(float(singular[rank:].mean()) ** 2 / count, 1e-12) if rank < len(singular) else 1.0
        points = values.T @ left[:, :rank] / np.sqrt(noise)
        groups = rule.find(replace(self, sizes={}, leftover=None), points, rank, Residual(False))[1]
        return np.linalg.lstsq(groups, values.T, rcond=None)[0].T

    def _mixing_prior(self, node: Structure, mixing: Array, source: Array, variances: Array) -> Prior:
        count, size = source.shape
        if rule := group_rule(node):
            return rule.blank(size)
        gram = count * scatter(source)
        parent = Gaussian.around(mixing.T, "diagonal")
        evidence = Evidence(
            mixing.T @ gram / variances[:, None], gram, 1 / variances, np.arange(len(variances))
        )
        if evidence.count < 3:
            return parent
        prior = replace(self, sizes={}, leftover=None).expand(node, parent, evidence)
        return prior.learn(evidence)[0]
