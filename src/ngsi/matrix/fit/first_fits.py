"""Where the fits of a block begin: at its spectrum, or for typed cells at factors grown from ``G``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Protocol

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.fit.growth import grow, improved, spectrum_of
from ngsi.matrix.fit.slow import SlowSignals
from ngsi.matrix.fit.two_way import TwoWay, held, uncertain
from ngsi.matrix.grammar.structure import G, Structure
from ngsi.matrix.models.base import BlockFit
from ngsi.matrix.models.copula import Copula
from ngsi.matrix.models.emission import Emission
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.gaussian_emission import GaussianEmission
from ngsi.matrix.models.independent import Independent
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.base import Prior
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.rules.base import FactorRule, GroupRule
from ngsi.matrix.rules.expansion import Expander
from ngsi.matrix.rules.registry import LOW_RANK, by_column
from ngsi.matrix.starts.spectrum import Spectrum, decompose

CARRYING_ROUNDS = 3


class ColdStart(Protocol):
    """Fits some structures without growing them from a simpler fit, which strong noise can blind."""

    def __init__(self, block: Cells, spectrum: Spectrum, expanders: Sequence[Expander]) -> None: ...

    @staticmethod
    def covers(structure: Structure) -> bool: ...

    def helps(self, structure: Structure) -> bool:
        """Whether this block hides something from the simpler fit."""

    def beyond(self, picked: Structure) -> list[Structure]:
        """What may beat the pick although no step toward it gains anything."""

    def fit(self, structure: Structure) -> Factorisation: ...


class Fits(Protocol):
    """What they need of an ``Engine``."""

    block: Cells
    sizes: dict[str, int]
    most_rank: int

    @property
    def spectrum(self) -> Spectrum: ...

    def fit(self, structure: Structure) -> BlockFit: ...

    def factorisation(self, structure: Structure) -> Factorisation: ...

    def expander(self, side: int) -> Expander: ...


class FromSpectrum:
    """For cells whose sites are constant."""

    iterations: ClassVar[int] = 12
    origins: ClassVar[tuple[Structure, ...]] = ()
    """The fits that every product starts from."""
    cold_starts: ClassVar[tuple[type[ColdStart], ...]] = (TwoWay, SlowSignals)

    def spectrum(self, fits: Fits) -> Spectrum:
        return decompose(fits.block, max(fits.sizes.values(), default=0), fits.most_rank)

    def of_cells(self, fits: Fits, fit: Callable[[Cells], BlockFit]) -> BlockFit:
        """A structure without factors, from a way to fit it to Gaussian cells."""
        return fit(fits.block)

    def product(self, fits: Fits, rule: FactorRule, structure: Structure) -> Factorisation:
        """Of two leaves."""
        spectrum, expander = fits.spectrum, fits.expander(turned := by_column(structure))
        is_faint = spectrum.is_near_detection and not (turned or expander.size_of(rule))
        if is_faint and isinstance(rule, GroupRule) and rule.find_buried:
            prior, chances = rule.find_buried(spectrum.white, spectrum.left * spectrum.values)
            right = first_loadings(rule, chances, spectrum.filled)[0]
            return held(self._emission(fits), prior, right, uncertain(prior, chances))
        first = rule.start(expander, spectrum, turned)
        return self._started(fits, rule, *first, turned).iterated(self.iterations)

    def carried(self, fits: Fits, earlier: Factorisation) -> Factorisation:
        """From a fit to some of the rows and columns, by the codes that it gives to all the rows."""
        block = fits.block
        known = block.take(np.arange(block.shape[0]), np.searchsorted(block.columns, earlier.block.columns))
        codes = earlier.rows(known, earlier.left.fitted, CARRYING_ROUNDS).codes
        first = Factorisation.start(self._emission(fits), earlier.left, earlier.right, codes, earlier.visible)
        return first.iterated(self.iterations)

    def _emission(self, fits: Fits) -> Emission:
        return GaussianEmission.around(fits.block, fits.spectrum.noise)

    def _is_visible(self, spectrum: Spectrum, rule: FactorRule) -> bool:
        return spectrum.rank > 0 or isinstance(rule, GroupRule)

    def _started(
        self, fits: Fits, rule: FactorRule, own: Prior, values: Array, turned: bool = False
    ) -> Factorisation:
        spectrum = fits.spectrum
        other, partners = first_loadings(rule, values, spectrum.filled.T if turned else spectrum.filled)
        left, right, codes = (other, own, partners) if turned else (own, other, values)
        return Factorisation.start(
            self._emission(fits), left, right, Posterior.known(codes), self._is_visible(spectrum, rule)
        )


class FromGrowth(FromSpectrum):
    """For the rest. Their spectrum is that of the grown factors, and so holds nothing for a cold start."""

    iterations, origins, cold_starts = 5, (LOW_RANK,), ()

    def spectrum(self, fits: Fits) -> Spectrum:
        if fits.block.shape[1] == 1:
            # A lone column has no factor to grow.
            return replace(decompose(_margins(fits).normal_scores), data=fits.block)
        return spectrum_of(fits.factorisation(LOW_RANK))

    def of_cells(self, fits: Fits, fit: Callable[[Cells], BlockFit]) -> BlockFit:
        return Copula(_margins(fits), fit)

    def product(self, fits: Fits, rule: FactorRule, structure: Structure) -> Factorisation:
        if structure == LOW_RANK:
            return grow(_margins(fits), fits.sizes.get("rank"))
        if by_column(structure):
            return super().product(fits, rule, structure)
        expander, start = fits.expander(0), partial(self._started, fits, rule)
        first = rule.start(expander, fits.spectrum, False)
        fewer = rule.fewer if expander.size_of(rule) is None else None
        return improved(start, first, rule.restart(*first, fits.spectrum.filled), fewer, self.iterations)

    def _emission(self, fits: Fits) -> Emission:
        return fits.factorisation(LOW_RANK).emission.restarted()

    def _is_visible(self, spectrum: Spectrum, rule: FactorRule) -> bool:
        # A lone column shares nothing with another, so no factor could vouch for its groups.
        return spectrum.rank > 0 or (len(spectrum.noise) == 1 and isinstance(rule, GroupRule))


def _margins(fits: Fits) -> Independent:
    model = fits.fit(G)
    assert isinstance(model, Independent)
    return model


def first_loadings(rule: FactorRule, codes: Array, cells: Array) -> tuple[Gaussian, Array]:
    """Their prior, and each column's regression on the codes, (columns, size)."""
    identity = np.eye(codes.shape[1])
    loadings = np.linalg.solve(codes.T @ codes + 1e-3 * identity, codes.T @ cells).T
    return Gaussian.around(loadings, rule.loadings_form, 1e-9 * identity), loadings
