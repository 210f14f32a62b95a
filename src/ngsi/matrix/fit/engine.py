"""Fits any structure to a block, by growing it from the fit of a simpler one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from ngsi.matrix import policy
from ngsi.matrix.fit.first_fits import ColdStart, FromGrowth, FromSpectrum
from ngsi.matrix.fit.in_the_mean import fit_in_the_mean
from ngsi.matrix.grammar.structure import G, Leaf, Structure, head
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.factorisation import NO_CELLS, Factorisation
from ngsi.matrix.models.independent import Independent, emission_for
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.rules.base import CellRule, FactorRule
from ngsi.matrix.rules.expansion import Expander
from ngsi.matrix.rules.moves import unrefined
from ngsi.matrix.rules.registry import LOW_RANK, PRODUCTIONS, group_rule, has_factors, ordered_axes, rule_at
from ngsi.matrix.starts.spectrum import ANY_RANK, Spectrum

NESTED_ITERATIONS = 4
MANY_FACTORS = 40
"""So many factors are visible only at low noise, where a new prior hardly moves them."""
TILES, CRISP, LARGE_GROUP = 12, 0.02, 15
"""More rows may show a further group if they are small or a few overlap. Tiles have no true number."""

Expansion = tuple[Structure, int, Structure]
"""A base, one of its sides, and what that side became."""

Parts = dict[Structure | Expansion, Factorisation | Prior]


def fit_model(
    structure: Structure,
    block: Cells,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    most_rank: int = ANY_RANK,
) -> BlockFit:
    return Engine(block, seed, sizes, most_rank).fit(structure)


def _fit_inside(
    engines: list[Engine],
    seed: int,
    sizes: Mapping[str, int],
    most_rank: int,
    structure: Structure,
    block: Cells,
) -> BlockFit:
    """Cells that a rule derives, such as a chain's innovations, have one engine for all their structures."""
    if (engine := next((own for own in engines if own.block is block), None)) is None:
        engines.append(engine := Engine(block, seed, sizes, most_rank))
    return engine.fit(structure)


class Engine:
    """A fit depends only on what the engine is given and on the structure. The cache only saves time."""

    def __init__(
        self,
        block: Cells,
        seed: int,
        sizes: Mapping[str, int] | None = None,
        most_rank: int = ANY_RANK,
        starts_cold: Callable[[Structure], bool] | None = None,
        part: Engine | None = None,
    ) -> None:
        """``starts_cold`` lets one block choose the cold starts for all, so that they fit alike.

        The fits to a ``part`` of the block may start its own, which must then never be scored on the rest.
        """
        self.block, self.seed, self.sizes, self.most_rank = block, seed, dict(sizes or {}), most_rank
        self._told, self._part = starts_cold, part
        self._plain_cells = emission_for(block.observation).has_constant_sites
        self._first = FromSpectrum() if self._plain_cells else FromGrowth()
        self._fits: dict[Structure, BlockFit] = {}
        self._expansions: dict[Expansion, Prior] = {}
        self._inner: list[Engine] = []
        # Before Python 3.12, a cached_property would make all engines wait for each other.
        self._spectrum: Spectrum | None = None
        self._cold_starts: tuple[ColdStart, ...] = ()
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type[Engine], tuple[object, ...], Parts]:
        """It travels with the fits that later ones grow from. Anything else is made again if need be."""
        given = self.block, self.seed, self.sizes, self.most_rank, self._told, self._part
        return Engine, given, {key: part for own in self._fits for key, part in self.parts_of(own).items()}

    def __setstate__(self, parts: Parts) -> None:
        self.adopt(parts)

    def _unless(self, is_known: object) -> AbstractContextManager[object]:
        """What is known is read without the lock, which another thread may hold for a whole fit."""
        return nullcontext() if is_known else self._lock

    @property
    def spectrum(self) -> Spectrum:
        with self._unless(self._spectrum):
            self._spectrum = self._spectrum or self._first.spectrum(self)
            return self._spectrum

    @property
    def cold_starts(self) -> tuple[ColdStart, ...]:
        with self._unless(self._cold_starts):
            self._cold_starts = self._cold_starts or tuple(
                kind(self.block, self.spectrum, [self.expander(0), self.expander(1)])
                for kind in self._first.cold_starts
            )
            return self._cold_starts

    def _cold_start(self, structure: Structure) -> ColdStart:
        return next(start for start in self.cold_starts if start.covers(structure))

    def starts_cold(self, structure: Structure) -> bool:
        """Whether it gets a cold start. Those choose their own sizes."""
        if self.sizes or not any(kind.covers(structure) for kind in self._first.cold_starts):
            return False
        return self._told(structure) if self._told else self._cold_start(structure).helps(structure)

    def fit(self, structure: Structure) -> BlockFit:
        with self._unless(structure in self._fits):
            if structure not in self._fits:
                self._fits[structure] = self._build(structure)
            return self._fits[structure]

    def parts_of(self, structure: Structure) -> Parts:
        """The known fit of a structure and all that it grows from, without the block, for another engine."""
        parts: Parts = {}
        if has_factors(structure) and structure not in self._first.origins:
            for origin in self._first.origins:
                parts |= self.parts_of(origin)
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
                if isinstance(model, Factorisation):
                    self._fits[structure] = model.slim()
            for inner in self._inner:
                inner.slim()

    def forget(self) -> None:
        self._fits, self._expansions, self._inner = {}, {}, []

    def adopt(self, parts: Parts) -> None:
        """Take over the ``parts_of`` an engine with the same block, seed and sizes."""
        for key, part in parts.items():
            if isinstance(key, tuple) and isinstance(part, Prior):
                self._expansions.setdefault(key, part)
            elif isinstance(key, Structure) and isinstance(part, Factorisation):
                self._fits.setdefault(key, part.holding(self.block))

    def borrow(self, other: Engine) -> None:
        """Take over what other sizes would not change, from an engine with the same block and seed."""
        same_rank = self.sizes.get("rank") == other.sizes.get("rank")
        known, shared = other._fits, (G, *self._first.origins * same_rank)  # noqa: SLF001
        self._fits |= {structure: known[structure] for structure in shared if structure in known}

    def _build(self, structure: Structure) -> BlockFit:
        rule = rule_at(structure)
        if isinstance(rule, CellRule):
            inner = partial(_fit_inside, self._inner, self.seed, self.sizes, self.most_rank)
            return self._first.of_cells(self, partial(rule.fit, node=structure, fit=inner))
        if not isinstance(rule, FactorRule):
            return Independent(self.block)
        if rule.mixes_in_the_mean and self.block.link is not None:
            return fit_in_the_mean(self, rule)
        if self._part is not None and self._has_seen_enough(self._part, structure):
            return self._first.carried(self, self._part.factorisation(structure))
        if structure == head(structure):
            return self._first.product(self, rule, structure)
        return self._nested(structure)

    def _has_seen_enough(self, part: Engine, structure: Structure) -> bool:
        """Whether a search for groups in the whole block would find nothing that matters beyond a part's."""
        rows = structure.children[0]
        groups = group_rule(rows if isinstance(rows, Leaf) else rows.children[0])
        if not (groups and groups.divides) or ordered_axes(structure):
            return False
        if self.sizes or unrefined(structure) or self.starts_cold(structure) or self.spectrum.has_low_snr:
            return False
        # In a wide table, a group that the part missed shows as a further factor.
        is_narrow = self.block.shape[1] < policy.NARROW and head(structure) != LOW_RANK
        if not (is_narrow or self.spectrum.rank == part.spectrum.rank):
            return False
        model = part.factorisation(structure)
        return any(
            len(chances) >= LARGE_GROUP * chances.shape[1]
            and (chances.shape[1] >= TILES or (chances * (1 - chances)).sum() < CRISP * len(chances))
            for chances in model.left.parts(model.codes).values()
        )

    def expander(self, side: int) -> Expander:
        return Expander(self.seed, ("row", "column")[side], self.sizes, fit_model, self._plain_cells)

    def _nested(self, structure: Structure) -> Factorisation:
        """Both sides grow from the same base and get the same iterations, so no gain is only convergence."""
        nodes = structure.children[0], structure.children[1].T
        if plain := unrefined(structure):
            side, parent = plain[0], self.factorisation(plain[1])
            priors = [parent.left, parent.right]
            priors[side] = PRODUCTIONS[head(nodes[side])].refined(
                self.expander(side), nodes[side], priors[side]
            )
            return replace(parent, left=priors[0], right=priors[1])
        if self.starts_cold(structure):
            return self._cold_start(structure).fit(structure)
        base = head(structure)
        left, right = (self._expansion(base, side, node) for side, node in enumerate(nodes))
        model = replace(self.factorisation(base), left=left, right=right)
        return model.iterated(NESTED_ITERATIONS if model.size <= MANY_FACTORS else NESTED_ITERATIONS // 2)

    def _expansion(self, base: Structure, side: int, node: Structure) -> Prior:
        model = self.factorisation(base)
        prior = model.right if side else model.left
        if isinstance(node, Leaf):
            return prior
        if (base, side, node) not in self._expansions:
            assert isinstance(prior, Gaussian)
            evidence = model.column_evidence() if side else model.row_evidence()
            expander = self.expander(side)
            if expander.plain_cells and not side and node == head(node):
                expander = replace(expander, leftover=model.leftover)
            self._expansions[base, side, node] = expander.expand(node, prior, evidence)
        return self._expansions[base, side, node]

    def factorisation(self, structure: Structure) -> Factorisation:
        model = self.fit(structure)
        assert isinstance(model, Factorisation)
        return model
