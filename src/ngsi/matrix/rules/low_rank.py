"""``G → GG+G``: a row is ``u @ loadings`` plus noise, with Gaussian ``u``. A draw looks like a plaid."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.grammar.structure import G, Product
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.rules.base import FactorRule, Growing, Trait, several
from ngsi.matrix.starts.spectrum import Spectrum


class LowRankRule(FactorRule):
    name, form, claims = "factors", Product(G, G), 0
    leads_on = True
    common_names = (("low rank", "low rank", "GG+G"),)

    def size_name(self, axis: str) -> str:
        return "rank"

    def start(self, growing: Growing, spectrum: Spectrum, by_column: bool) -> tuple[Prior, Array]:
        codes = spectrum.left[:, : growing.size_of(self) or max(spectrum.rank, 1)] * np.sqrt(
            len(spectrum.left)
        )
        return Gaussian.around(codes, "full", 1e-9 * np.eye(codes.shape[1])), codes

    def phrase(self, trait: Trait) -> str:
        if trait.in_scale:
            return "shared magnitudes"
        return "low rank" if trait.axis == "cell" else f"low-rank {trait.axis} codes"

    def clause(self, trait: Trait, sizes: Mapping[str, int], factored: bool) -> str:
        if trait.in_scale:
            return "large values tend to come together"
        if trait.axis != "cell":
            return f"the hidden values behind the {trait.line}s are correlated"
        rank = sizes.get("rank")
        factors = several(rank, "hidden factor")
        if rank and (main := sizes.get("main_factors")) is not None:
            weak = f" (and {several(rank - main, 'weak one')})" * (rank > main)
            factors, rank = (
                (several(main, "main factor") + weak, main) if main else (several(rank, "weak factor"), rank)
            )
        return f"{factors} account{'s' * (rank == 1)} for what the columns have in common"
