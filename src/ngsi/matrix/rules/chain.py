"""``G → CX+G``: ``z[t] = persistence * z[t-1] + x[t]``, seen through noise. A draw has vertical streaks."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, Shape, scatter
from ngsi.matrix.algebra.autoregression import fit_each, lag_correlations, slow_basis
from ngsi.matrix.algebra.evidence import Evidence, Observations
from ngsi.matrix.grammar.structure import G, Leaf, Path, Product, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.chained import AlongColumns, DownRows
from ngsi.matrix.models.smoothing import smoothed
from ngsi.matrix.models.tiles import Tiles
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.outcome import Summary
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.chain import Chain, Track
from ngsi.matrix.priors.gaussian import Form, Gaussian
from ngsi.matrix.rules.base import CellRule, Drawing, Growing, Trait, several
from ngsi.matrix.rules.registry import by_column, has_factors

_DIRECTIONS = {"row": "down the rows", "column": "across the columns", "hidden": "across hidden dimensions"}


class ChainRule(CellRule):
    name, form, claims = "chain", Product(Leaf("C"), G), 2
    needs_order = is_smooth = names_the_factors = True
    common_names = (
        ("random walk", "random walk across columns", "CG+G"),
        ("linear dynamical system", "linear dynamical system across columns", "(CG+G)G+G C(GG+G)+G"),
    )

    def evident(self, values: Array) -> bool:
        """Neighbours are plainly alike in some column. The guider sees only their mean over all."""
        return bool(lag_correlations(values, 1).max() * np.sqrt(len(values)) > 2 * policy.HINT_OF_ORDER)

    def draw(self, drawing: Drawing, node: Structure, shape: Shape, path: Path) -> Array:
        from scipy.signal import lfilter

        axis = int(by_column(node))
        steps = drawing.node(node.children[1 - axis], shape, (*path, 1 - axis)).copy()
        if drawing.persistence < 1:
            steps.swapaxes(0, axis)[0] /= np.sqrt(1 - drawing.persistence**2)
        return np.asarray(lfilter([1.0], [1.0, -drawing.persistence], steps, axis=axis))

    def fit(self, cells: Cells, node: Structure, fit: Callable[[Structure, Cells], BlockFit]) -> BlockFit:
        kind, steps = (AlongColumns, node.children[0]) if by_column(node) else (DownRows, node.children[1])
        return kind(cells, fit, steps, has_factors(steps))

    def summarise(
        self, node: Structure, tiles: Tiles, inner: Callable[[Array, Structure], Summary]
    ) -> Summary:
        return smoothed(node, not by_column(node), tiles, inner)

    def prior(
        self, growing: Growing, node: Structure, parent: Gaussian, seen: Observations, evidence: Evidence
    ) -> Prior:
        if by_column(node):
            return growing.product(node, seen, evidence, np.triu(np.ones((evidence.size, evidence.size))))
        assert evidence.positions is not None
        values = seen.values - seen.values.mean(axis=0)
        basis = np.eye(evidence.size)
        if parent.form == "full":
            whiten = seen.whitening()[0]
            basis = whiten @ slow_basis(values @ whiten)
        chains, advantage = fit_each(values @ basis, seen.weights[:, None], evidence.positions)
        track = Track(seen, evidence.positions, basis, chains)
        expected, stretch = track.predict()
        residual = evidence.shifted(expected)[0].stretched(stretch)
        innovations = _gaussian_within((seen.values - expected) / stretch[:, None], seen, parent.form)
        return Chain(track, growing.expand(node.children[1], innovations, residual), advantage)

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        direction, rank = _DIRECTIONS[trait.axis], sizes.get("rank")
        if trait.in_scale:
            return f"the size of the swings changes gradually {direction}"
        if trait.axis == "hidden":
            return "neighbouring hidden dimensions resemble each other"
        if not (factored or trait.nested):
            return f"the values drift {direction}, so each {trait.axis} resembles the one before"
        # Outside the product, as in C(GG+G)+G, the chain sums the noise of the steps too.
        own = (
            "" if trait.nested else f", beside each {'column' if trait.axis == 'row' else 'row'}'s own drift"
        )
        return f"{several(rank, 'hidden signal')} drift{'s' * (rank == 1)} {direction}{own}"


def _gaussian_within(values: Array, seen: Observations, form: Form) -> Gaussian:
    """A Gaussian for values once the noise of the pseudo-observations is taken away."""
    whiten, colour = seen.whitening()
    variances, axes = np.linalg.eigh(scatter(values @ whiten))
    kept = np.sqrt(np.maximum(1 - 1 / np.maximum(variances, 1e-9), 0.1))
    return Gaussian.around(values @ whiten @ (axes * kept) @ axes.T @ colour, form)
