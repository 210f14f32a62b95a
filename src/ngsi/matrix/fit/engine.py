"""Fits any structure to a block, by growing it from the fit of a simpler one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.fit.growth import grow, improved, spectrum_of
from ngsi.matrix.fit.slow import SlowSignals
from ngsi.matrix.fit.two_way import TwoWay
from ngsi.matrix.grammar.structure import G, Leaf, Structure, head
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.copula import Copula, TypedIndependent
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.independent import Independent
from ngsi.matrix.models.typed import TypedFactorisation
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.rules.base import CellRule, FactorRule, GroupRule
from ngsi.matrix.rules.expansion import Expander
from ngsi.matrix.rules.moves import unrefined
from ngsi.matrix.rules.registry import LOW_RANK, PRODUCTIONS, by_column, has_factors, rule_at
from ngsi.matrix.starts.spectrum import ANY_RANK, Spectrum, decompose

BASE_SWEEPS, TYPED_SWEEPS = 12, 7
NESTED_SWEEPS = 4
MANY_FACTORS = 40
"""So many factors are visible only at low noise, where a new prior hardly moves them."""

Expansion = tuple[Structure, int, Structure]
"""A base, one of its sides, and what that side became."""

Parts = dict[Structure | Expansion, Factorisation | Prior]

NO_CELLS = Cells.of(np.zeros((0, 0)))


class FreshStart(Protocol):
    """Fits some structures without growing them from a simpler fit, which loud noise can blind."""

    @staticmethod
    def covers(structure: Structure) -> bool: ...

    def helps(self, structure: Structure) -> bool:
        """Whether this block hides something from the simpler fit."""

    def beyond(self, picked: Structure) -> list[Structure]:
        """What may beat the pick although no step toward it gains anything."""

    def fit(self, structure: Structure) -> Factorisation: ...


def fit_model(
    structure: Structure,
    block: Cells,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    most_rank: int = ANY_RANK,
) -> BlockFit:
    return Engine(block, seed, sizes, most_rank).fit(structure)


class Engine:
    """A fit depends only on the block, the seed, the sizes and the structure. The cache only saves time."""

    def __init__(
        self,
        block: Cells,
        seed: int,
        sizes: Mapping[str, int] | None = None,
        most_rank: int = ANY_RANK,
        starts_afresh: Callable[[Structure], bool] | None = None,
    ) -> None:
        """``starts_afresh`` lets one block choose the fresh starts for all, so that they fit alike."""
        self.block, self.seed, self.sizes, self.most_rank = block, seed, dict(sizes or {}), most_rank
        self._told = starts_afresh
        self._fits: dict[Structure, BlockFit] = {}
        self._expansions: dict[Expansion, Prior] = {}
        # Before Python 3.12, a cached_property would make all engines wait for each other.
        self._spectrum: Spectrum | None = None
        self._fresh_starts: tuple[FreshStart, ...] = ()
        self._lock = threading.RLock()

    @property
    def spectrum(self) -> Spectrum:
        with self._lock:
            if self._spectrum is None and self.block.observation is None:
                self._spectrum = decompose(self.block, max(self.sizes.values(), default=0), self.most_rank)
            self._spectrum = self._spectrum or spectrum_of(self._grown)
            return self._spectrum

    @property
    def fresh_starts(self) -> tuple[FreshStart, ...]:
        with self._lock:
            self._fresh_starts = self._fresh_starts or (
                TwoWay(self.block, self.spectrum, self.seed),
                SlowSignals(self.block, self.spectrum, [self._expander(0), self._expander(1)]),
            )
            return self._fresh_starts

    def _fresh_start(self, structure: Structure) -> FreshStart:
        return next(start for start in self.fresh_starts if start.covers(structure))

    def starts_afresh(self, structure: Structure) -> bool:
        """Whether it gets a fresh start. Those choose their own sizes, and need Gaussian cells."""
        covered = TwoWay.covers(structure) or SlowSignals.covers(structure)
        if self.block.observation is not None or self.sizes or not covered:
            return False
        return self._told(structure) if self._told else self._fresh_start(structure).helps(structure)

    @property
    def _grown(self) -> TypedFactorisation:
        model = self.fit(LOW_RANK)
        assert isinstance(model, TypedFactorisation)
        return model

    @property
    def _margins(self) -> TypedIndependent:
        model = self.fit(G)
        assert isinstance(model, TypedIndependent)
        return model

    def fit(self, structure: Structure) -> BlockFit:
        with self._lock:
            if structure not in self._fits:
                self._fits[structure] = self._build(structure)
            return self._fits[structure]

    def parts_of(self, structure: Structure) -> Parts:
        """The known fit of a structure and all that it grows from, without the block, for another engine."""
        parts: Parts = {}
        if self.block.observation is not None and has_factors(structure) and structure != LOW_RANK:
            parts |= self.parts_of(LOW_RANK)
        if isinstance(model := self._fits.get(structure), Factorisation):
            parts[structure] = model.holding(NO_CELLS)
        if plain := unrefined(structure):
            return parts | self.parts_of(plain[1])
        if has_factors(structure) and structure != (base := head(structure)):
            keys = (base, 0, structure.children[0]), (base, 1, structure.children[1].T)
            parts |= self.parts_of(base) | {
                key: self._expansions[key] for key in keys if key in self._expansions
            }
        return parts

    def slim(self) -> None:
        """Drop from the cache what neither a score, a guider nor a later fit needs."""
        with self._lock:
            for structure, model in self._fits.items():
                if type(model) is Factorisation and len(model.codes.covariance) > 1:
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
                self._fits.setdefault(key, part.holding(self.block))

    def _build(self, structure: Structure) -> BlockFit:
        rule, typed = rule_at(structure), self.block.observation is not None
        if isinstance(rule, CellRule):
            inner = partial(fit_model, seed=self.seed, sizes=self.sizes, most_rank=self.most_rank)
            fit = partial(rule.fit, node=structure, fit=inner)
            return Copula(self._margins, fit) if typed else fit(self.block)
        if not isinstance(rule, FactorRule):
            return TypedIndependent(self.block) if typed else Independent(self.block)
        if typed and structure == LOW_RANK:
            return grow(self._margins, self.sizes.get("rank"))
        return self._base(rule, structure) if structure == head(structure) else self._nested(structure)

    def _expander(self, side: int) -> Expander:
        return Expander(
            self.seed, ("row", "column")[side], self.sizes, fit_model, self.block.observation is None
        )

    def _base(self, rule: FactorRule, structure: Structure) -> Factorisation:
        """A product of two leaves, started from the spectrum."""
        spectrum, turned = self.spectrum, by_column(structure)
        own, values = rule.start(self._expander(turned), spectrum, turned)
        start = partial(self._started, rule, turned=turned)
        model = start(own, values)
        if turned or not isinstance(model, TypedFactorisation):
            return model
        again, sized = rule.restart(own, values, spectrum.filled), self._expander(0).size_of(rule) is not None
        return improved(model, start, again, None if sized else rule.fewer)

    def _started(self, rule: FactorRule, own: Prior, values: Array, turned: bool) -> Factorisation:
        spectrum, size = self.spectrum, values.shape[1]
        partners = _regress(values, spectrum.filled.T if turned else spectrum.filled)
        other = Gaussian.around(partners, rule.loadings_form, 1e-9 * np.eye(size))
        left, right, codes = (other, own, partners) if turned else (own, other, values)
        start = Posterior.known(codes)
        if self.block.observation is not None:
            return TypedFactorisation.around(
                self._grown.sites.afresh(), left, right, start, spectrum.rank > 0
            ).swept(TYPED_SWEEPS)
        visible = spectrum.rank > 0 or isinstance(rule, GroupRule)
        return Factorisation.start(self.block, left, right, start, spectrum.noise, visible).swept(BASE_SWEEPS)

    def _nested(self, structure: Structure) -> Factorisation:
        """Both sides grow from the same base and get the same sweeps, so no gain is mere convergence."""
        nodes = structure.children[0], structure.children[1].T
        if plain := unrefined(structure):
            side, parent = plain[0], self._factorisation(plain[1])
            priors = [parent.left, parent.right]
            priors[side] = PRODUCTIONS[head(nodes[side])].refined(
                self._expander(side), nodes[side], priors[side]
            )
            return replace(parent, left=priors[0], right=priors[1])
        if self.starts_afresh(structure):
            return self._fresh_start(structure).fit(structure)
        base = head(structure)
        left, right = (self._expansion(base, side, node) for side, node in enumerate(nodes))
        model = replace(self._factorisation(base), left=left, right=right)
        return model.swept(NESTED_SWEEPS if model.codes.mean.shape[1] <= MANY_FACTORS else NESTED_SWEEPS // 2)

    def _expansion(self, base: Structure, side: int, node: Structure) -> Prior:
        model = self._factorisation(base)
        prior = model.right if side else model.left
        if isinstance(node, Leaf):
            return prior
        if (base, side, node) not in self._expansions:
            assert isinstance(prior, Gaussian)
            evidence = model.column_evidence() if side else model.row_evidence()
            expander = self._expander(side)
            if expander.plain_cells and not side and node == head(node):
                expander = replace(expander, leftover=model.leftover)
            self._expansions[base, side, node] = expander.expand(node, prior, evidence)
        return self._expansions[base, side, node]

    def _factorisation(self, structure: Structure) -> Factorisation:
        model = self.fit(structure)
        assert isinstance(model, Factorisation)
        return model


def _regress(design: Array, cells: Array) -> Array:
    """The coefficients of each column of the cells, (columns, size)."""
    gram = design.T @ design
    return np.linalg.solve(gram + 1e-3 * np.eye(len(gram)), design.T @ cells).T
