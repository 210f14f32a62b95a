"""``G → s(X)``: a cell is ``exp(x) * g``, with Gaussian ``g``. A draw looks like noise with spikes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from ngsi.matrix.algebra.arrays import Array, Shape, evenly
from ngsi.matrix.algebra.evidence import Evidence, Observations
from ngsi.matrix.algebra.sources import sparse_unmixing
from ngsi.matrix.grammar.structure import G, Path, Scaled, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.heavy_tailed import HeavyTailed
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Form, Gaussian
from ngsi.matrix.priors.scale_mixture import LEARNING_ROWS, ScaleMixture
from ngsi.matrix.rules.base import CellRule, Drawing, Growing, Trait, several


class ScaleRule(CellRule):
    name, form, claims = "sparse", Scaled(G), 1
    has_heavy_tails = names_the_factors = True
    common_names = (
        ("heavy tails only", "heavy tails only", "s(G)"),
        ("sparse coding", "column sparse coding", "s(G)G+G"),
        ("dependent GSM", "column dependent GSM", "s(GG+G)G+G"),
    )

    def draw(self, drawing: Drawing, node: Structure, shape: Shape, path: Path) -> Array:
        # The clip matters only to s(s(...)), whose scales would overflow.
        log_scales = np.clip(drawing.node(node.children[0], shape, (*path, 0), 1.0), -30, 30)
        return np.exp(log_scales) * drawing.rng.standard_normal(shape)

    def fit(self, cells: Cells, node: Structure, fit: Callable[[Structure, Cells], BlockFit]) -> BlockFit:
        return HeavyTailed(cells, None if node == self.form else partial(fit, node.children[0]))

    def prior(
        self, growing: Growing, node: Structure, parent: Gaussian, seen: Observations, evidence: Evidence
    ) -> Prior:
        prior = _scale_mixture(seen, parent.form)
        return prior if node == self.form else self.refined(growing, node, prior)

    def unrefined(self, node: Structure) -> Structure | None:
        # Dependent scales leave the dictionary alone, so the gain over s(G) is theirs and not chance.
        return None if node == self.form else self.form

    def refined(self, growing: Growing, node: Structure, prior: Prior) -> Prior:
        assert isinstance(prior, ScaleMixture)
        return prior.dependent(node.children[0], growing.fit)

    def phrase(self, trait: Trait) -> str:
        return "heavy tails" if trait.axis == "cell" else f"sparse {trait.axis} codes"

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        rank = sizes.get("rank")
        if trait.in_scale:
            return "the size of the swings is itself heavy-tailed"
        if trait.axis == "cell":
            return "a few cells vary far more than the rest"
        if trait.axis == "hidden":
            return "a few links between hidden dimensions are far stronger than the rest"
        if rank == 1:
            return f"1 hidden pattern is strong in a few {trait.line}s and weak in the rest"
        return f"each {trait.axis} draws strongly on only a few of {several(rank, 'hidden pattern')}"


def _scale_mixture(seen: Observations, form: Form) -> ScaleMixture:
    values = seen.values[evenly(len(seen.values), LEARNING_ROWS)]
    if form != "full":
        origin = np.median(values, axis=0)
        noise = np.minimum(np.diagonal(seen.noise), 0.1 * values.var(axis=0) + 1e-12)
        return ScaleMixture.around(values - origin, noise, np.eye(values.shape[1]), origin)
    whiten, colour = seen.whitening()
    centre, unmixing = sparse_unmixing(values @ whiten)
    codes = (values @ whiten - centre) @ unmixing
    return ScaleMixture.around(codes, np.ones(len(centre)), np.linalg.inv(unmixing) @ colour, centre @ colour)
