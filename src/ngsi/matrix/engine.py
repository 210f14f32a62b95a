"""Fits any structure to a block, by growing it from the fit of a simpler one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ngsi.matrix.arrays import Array
from ngsi.matrix.block import Block
from ngsi.matrix.evidence import Posterior
from ngsi.matrix.models.base import Model
from ngsi.matrix.models.chained import AlongColumns, DownRows
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.heavy_tailed import HeavyTailed
from ngsi.matrix.models.independent import Independent
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.expansion import Expander, form_beside
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.priors.scale_mixture import ScaleMixture
from ngsi.matrix.spectrum import NARROW, Spectrum, decompose
from ngsi.matrix.starts.residual import Residual
from ngsi.matrix.structure import B, C, G, Leaf, M, Product, Scaled, Structure, has_factors, is_special

BASE_SWEEPS = 12
NESTED_SWEEPS = 4
MANY_FACTORS = 40
"""So many factors are visible only at low noise, where a new prior hardly moves them."""

Expansion = tuple[Structure, int, Structure]
"""A base, one of its sides, and what that side became."""

Parts = dict[Structure | Expansion, Factorisation | Prior]

NO_CELLS = Block.of(np.zeros((0, 0)))


def fit_model(
    structure: Structure, block: Block, seed: int = 0, sizes: Mapping[str, int] | None = None
) -> Model:
    return Engine(block, seed, sizes).fit(structure)


class Engine:
    """A fit depends only on the block, the seed, the sizes and the structure. The cache only saves time."""

    def __init__(self, block: Block, seed: int, sizes: Mapping[str, int] | None = None) -> None:
        self.block, self.seed, self.sizes = block, seed, dict(sizes or {})
        self._fits: dict[Structure, Model] = {}
        self._expansions: dict[Expansion, Prior] = {}

    @cached_property
    def spectrum(self) -> Spectrum:
        return decompose(self.block, max(self.sizes.values(), default=0))

    def fit(self, structure: Structure) -> Model:
        if structure not in self._fits:
            self._fits[structure] = self._build(structure)
        return self._fits[structure]

    def parts_of(self, structure: Structure) -> Parts:
        """The known fit of a structure and all that it grows from, without the block, for another engine."""
        parts: Parts = {}
        if isinstance(model := self._fits.get(structure), Factorisation):
            parts[structure] = replace(model, block=NO_CELLS)
        if isinstance(structure, Product) and has_factors(structure) and structure != _base_of(structure):
            if (side := _dependent_side(structure)) is not None:
                return parts | self.parts_of(structure.replace((side,), Scaled(G)))
            parts |= self.parts_of(base := _base_of(structure))
            keys = (base, 0, structure.left), (base, 1, structure.right.T)
            parts |= {key: self._expansions[key] for key in keys if key in self._expansions}
        return parts

    def lighten(self) -> None:
        """Drop from the cache what neither a score, a guider nor a later fit needs."""
        for structure, model in self._fits.items():
            if isinstance(model, Factorisation) and len(model.codes.covariance) > 1:
                self._fits[structure] = replace(
                    model, codes=model.codes.slim(), loadings=model.loadings.slim(False)
                )

    def forget(self) -> None:
        self._fits, self._expansions = {}, {}

    def adopt(self, parts: Parts) -> None:
        """Take over the ``parts_of`` an engine with the same block, seed and sizes."""
        for key, part in parts.items():
            if isinstance(key, tuple) and isinstance(part, Prior):
                self._expansions.setdefault(key, part)
            elif isinstance(key, Structure) and isinstance(part, Factorisation):
                self._fits.setdefault(key, replace(part, block=self.block))

    def _build(self, structure: Structure) -> Model:
        def fitter(child: Structure) -> partial[Model]:
            return partial(fit_model, child, seed=self.seed, sizes=self.sizes)

        if structure == G:
            return Independent(self.block)
        if isinstance(structure, Scaled):
            return HeavyTailed(self.block, None if structure.log_scale == G else fitter(structure.log_scale))
        assert isinstance(structure, Product)
        if structure.left == C:
            return DownRows(self.block, fitter(structure.right), has_factors(structure.right))
        if structure.right == C.T:
            return AlongColumns(self.block, fitter(structure.left), has_factors(structure.left))
        if all(isinstance(side, Leaf) for side in structure.children):
            return self._base(structure).swept(BASE_SWEEPS)
        return self._nested(structure)

    def _expander(self, side: int) -> Expander:
        axis = ("row", "column")[side]
        keys: dict[Structure, str] = {M: f"{axis}_clusters", B: f"{axis}_features"}
        sizes = {leaf: self.sizes[key] for leaf, key in keys.items() if key in self.sizes}
        return Expander(np.random.default_rng([self.seed, side]), sizes, partial(fit_model, seed=self.seed))

    def _base(self, structure: Product) -> Factorisation:
        """A product of two leaves, started from the spectrum."""
        spectrum, (rows, columns) = self.spectrum, self.block.shape
        rank = max(spectrum.rank, 1)
        # In a narrow table the noise level is unknown, so any direction may separate groups.
        narrow = min(rows, columns) < NARROW
        wider = min(columns, rows - 1, len(spectrum.values)) if narrow else rank
        left: Prior
        right: Prior
        if is_special(structure.right):
            residual = Residual(False, max(rows - 1 - wider, 0))
            points = spectrum.column_points(wider)
            right, loadings = self._expander(1).discrete(
                structure.right.T, points, rank, residual, anchored=True
            )
            codes = _regress(loadings, spectrum.filled.T)
            left = Gaussian.around(codes, form_beside(structure.right))
        else:
            if is_special(structure.left):
                points = spectrum.row_points(wider)
                if wider == columns <= 8:
                    points = spectrum.filled / np.sqrt(spectrum.noise.mean())
                left, codes = self._expander(0).discrete(
                    structure.left, points, rank, Residual(False, columns - wider)
                )
            else:
                codes = spectrum.left[:, : self.sizes.get("rank", rank)] * np.sqrt(rows)
                left = Gaussian.around(codes, "full", 1e-9 * np.eye(codes.shape[1]))
            loadings = _regress(codes, spectrum.filled)
            right = Gaussian.around(loadings, form_beside(structure.left), 1e-9 * np.eye(codes.shape[1]))
        size = codes.shape[1]
        start = Posterior(codes, np.zeros((1, size, size)), np.zeros(rows))
        visible = spectrum.rank > 0 or structure != Product(G, G)
        return Factorisation.start(self.block, left, right, start, spectrum.noise, visible)

    def _nested(self, structure: Product) -> Factorisation:
        """Both sides grow from the same base and get the same sweeps, so no gain is mere convergence."""
        nodes = structure.left, structure.right.T
        if (side := _dependent_side(structure)) is not None:
            # Dependent scales leave the dictionary alone, so the gain over s(G) is theirs and not luck.
            parent = self._factorisation(structure.replace((side,), Scaled(G)))
            priors = [parent.left, parent.right]
            prior, node = priors[side], nodes[side]
            assert isinstance(prior, ScaleMixture) and isinstance(node, Scaled)
            priors[side] = self._expander(side).with_log_scales(prior, node)
            return replace(parent, left=priors[0], right=priors[1])
        base = _base_of(structure)
        left, right = (self._expansion(base, side, node) for side, node in enumerate(nodes))
        model = replace(self._factorisation(base), left=left, right=right)
        return model.swept(NESTED_SWEEPS if model.codes.mean.shape[1] <= MANY_FACTORS else NESTED_SWEEPS // 2)

    def _expansion(self, base: Product, side: int, node: Structure) -> Prior:
        model = self._factorisation(base)
        prior = model.right if side else model.left
        if isinstance(node, Leaf):
            return prior
        if (base, side, node) not in self._expansions:
            assert isinstance(prior, Gaussian)
            evidence = model.column_evidence() if side else model.row_evidence()
            self._expansions[base, side, node] = self._expander(side).expand(node, prior, evidence)
        return self._expansions[base, side, node]

    def _factorisation(self, structure: Structure) -> Factorisation:
        model = self.fit(structure)
        assert isinstance(model, Factorisation)
        return model


def _base_of(structure: Product) -> Product:
    return Product(*(side if isinstance(side, Leaf) else G for side in structure.children))


def _dependent_side(structure: Product) -> int | None:
    sides = enumerate(structure.children)
    return next((side for side, node in sides if isinstance(node, Scaled) and node.log_scale != G), None)


def _regress(design: Array, cells: Array) -> Array:
    """The coefficients of each column of the cells, (columns, size)."""
    gram = design.T @ design
    return np.linalg.solve(gram + 1e-3 * np.eye(len(gram)), design.T @ cells).T
