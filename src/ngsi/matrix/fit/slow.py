"""A start for slow signals that lie under the noise.

They keep to the lowest frequencies, over which white noise spreads only a small part of itself. So more of
them stand out there than in the spectrum of the whole block, from which a chain would otherwise grow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.algebra.spectrum import Gram, noise_edge, visible_rank
from ngsi.matrix.grammar.structure import G, Product, Structure
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.gaussian_emission import GaussianEmission
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.priors.gaussian import Gaussian
from ngsi.matrix.rules.expansion import Expander
from ngsi.matrix.rules.registry import RULES, ordered_axes
from ngsi.matrix.starts.spectrum import Spectrum

BANDS = (8, 4, 2)
"""The lowest eighth, quarter and half of the frequencies are tried."""
MOST_SIGNALS = 20
"""More that are all weak are what a drift of each series alone looks like, and are slow to fit."""
ITERATIONS = 4


class SlowSignals:
    """For a block of Gaussian cells."""

    def __init__(self, block: Cells, spectrum: Spectrum, expanders: Sequence[Expander]) -> None:
        self.block, self.spectrum, self.expanders = block, spectrum, expanders
        self._codes: dict[int, tuple[int, Array]] = {}

    @staticmethod
    def covers(structure: Structure) -> bool:
        return structure in _smooth_factors() or structure.T in _smooth_factors()

    def helps(self, structure: Structure) -> bool:
        spectrum = self.spectrum
        # Unlike groups, they may show where the whole spectrum has nothing at all.
        if min(self.block.shape) < policy.DETECTION_SIDE or spectrum.prominence >= policy.LOW_SNR:
            return False
        return max(spectrum.rank, 1) <= self._visible(_side_of(structure))[0] <= MOST_SIGNALS

    def beyond(self, picked: Structure) -> list[Structure]:
        """Each line's own drift can pass for signals that they share, if noise hides those."""
        return [
            form
            for down in _smooth_factors()
            for form in (down, down.T)
            if ordered_axes(form) <= ordered_axes(picked)
        ]

    def fit(self, structure: Structure) -> Factorisation:
        side, filled = _side_of(structure), self.spectrum.filled
        count, codes = self._visible(side)
        loadings = np.linalg.lstsq(codes, filled, rcond=None)[0].T
        left, right = (
            Gaussian.around(part, "full", 1e-9 * np.eye(part.shape[1])) for part in (codes, loadings)
        )
        # EM before the chain is in place would turn the codes back toward the strongest directions.
        emission = GaussianEmission.around(self.block, self.spectrum.noise)
        model = Factorisation.start(emission, left, right, Posterior.known(codes), count > 0)
        plain, evidence = (
            (model.right, model.column_evidence()) if side else (model.left, model.row_evidence())
        )
        assert isinstance(plain, Gaussian)
        chain = self.expanders[side].expand((structure.T if side else structure).children[0], plain, evidence)
        return (replace(model, right=chain) if side else replace(model, left=chain)).iterated(ITERATIONS)

    def _visible(self, side: int) -> tuple[int, Array]:
        """How many signals show in the best band of this axis, and the rows' codes for at least one."""
        if side not in self._codes:
            white = self.spectrum.white
            count, directions = _slow_directions(white.T if side else white)
            codes = directions if side else white @ directions
            self._codes[side] = count, codes / codes.std(axis=0)
        return self._codes[side]


def _smooth_factors() -> list[Structure]:
    """The structures whose factors change slowly down the rows."""
    return [Product(rule.form, G) for rule in RULES.values() if rule.is_smooth]


def _side_of(structure: Structure) -> int:
    return int(structure not in _smooth_factors())


def _slow_directions(series: Array) -> tuple[int, Array]:
    """The steps are taken to be even, which is enough for a start."""
    from scipy.fft import dct

    waves = dct(series, axis=0, norm="ortho")[1:]
    found = []
    for band in (waves[: len(waves) // share] for share in BANDS):
        squares = (gram := Gram(band)).squares
        # A drift of each series alone also passes the unit edge, but then in every direction alike.
        count = min(int((squares > noise_edge(*band.shape)).sum()), visible_rank(squares, *band.shape))
        kept = slice(min(max(count, 1), MOST_SIGNALS))
        found.append((count, gram.sides(np.sqrt(squares[kept]))[1]))
    return max(found, key=lambda pair: pair[0])
