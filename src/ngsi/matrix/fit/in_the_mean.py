"""Where a fit through a link begins. On the scale of their means the cells have a spectrum that serves."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array, dot_rows
from ngsi.matrix.algebra.evidence import Posterior
from ngsi.matrix.algebra.spectrum import noise_edge
from ngsi.matrix.fit.first_fits import Fits, first_loadings
from ngsi.matrix.models.factorisation import Factorisation
from ngsi.matrix.models.linked_emission import LinkedEmission, linked, with_depths
from ngsi.matrix.observe.cells import Cells
from ngsi.matrix.observe.sites import Sites
from ngsi.matrix.rules.base import FactorRule, Growing
from ngsi.matrix.starts.spectrum import Spectrum, decompose

ITERATIONS = 3
"""For each size, and as many again for the best."""
UNEVEN = 0.15
"""Rows are weighed again if their noises truly vary by more than this share."""
CLIP = 5.0
LEAST_DISPERSION = 0.01
BEYOND_DOUBT = 2.5
"""Uneven noise in counts does not reach so many times the edge of even noise."""


def fit_in_the_mean(fits: Fits, rule: FactorRule) -> Factorisation:
    """The noise of an amount grows with it, and passes for weak components. Those must earn their place."""
    growing = fits.expander(0)
    amounts, size = _Amounts.of(fits.block), growing.size_of(rule)
    spectrum = amounts.spectrum(size or 0, size - 1 if size else amounts.most_rank(fits))
    model = amounts.fit(rule, growing, spectrum)
    edge = BEYOND_DOUBT * noise_edge(*fits.block.shape)
    while size is None and (rank := model.size - 2) > 0:
        if spectrum.values[rank] ** 2 > edge and not amounts.are_warped:
            break
        smaller = amounts.fit(rule, growing, replace(spectrum, rank=rank))
        if smaller.size >= model.size or smaller.marginal_score() < model.marginal_score():
            break
        model = smaller
    return model if model.settled else model.iterated(ITERATIONS)


def first_spectrum(fits: Fits, rule: FactorRule) -> Spectrum:
    """That from which the rule starts, if it is to choose its size."""
    if not rule.mixes_in_the_mean or fits.block.link is None:
        return fits.spectrum
    amounts = _Amounts.of(fits.block)
    return amounts.spectrum(0, amounts.most_rank(fits))


@dataclass(frozen=True)
class _Amounts:
    sites: Sites
    """Their cells are what each cell alone shows of its signal, with no weights but for the gaps."""
    counted: Array
    """The mean count in each column of counts, and 0 in any other."""
    measured: Array
    are_warped: bool

    @classmethod
    def of(cls, block: Cells) -> _Amounts:
        assert block.link is not None
        link, observation = block.link.take(block.columns), with_depths(linked(block, block.link), block)
        signals = block.holding(link.signals(block.values, observation.shifted(np.zeros(1))[0]))
        origin, measured = np.broadcast_to(link.origin, block.shape), link.unit == 0
        counted = link.unit * (link.power == 0)
        # A discrete column's floor is in its own units. A count is hardly less noisy than a Poisson one.
        floor = np.select([measured, counted > 0], [block.floor, 0.5 / np.maximum(counted, 1e-9)], 0.01)
        sites = Sites(
            block, observation, origin, replace(signals, floor=floor, observation=None), np.zeros(1)
        )
        return cls(sites, counted, measured, bool((link.power[measured] != 1).any()))

    def most_rank(self, fits: Fits) -> int:
        """A logarithm or a root bends each component into several, so there are no more than it shows."""
        return max(fits.spectrum.rank, 1) if self.are_warped else fits.most_rank

    def spectrum(self, least: int, most_rank: int) -> Spectrum:
        """The rows are first brought to one level of noise, of which a deep one has less."""
        signals, depths = self.sites.cells, np.exp(self.sites.observation.exposure[:, 0])
        seen, weights = signals.masked(np.ones(signals.shape)), depths ** self.counted.any()
        for is_last in (False, True):
            root = np.sqrt(weights := weights / weights.mean())[:, None]
            centred = signals.values - weights @ signals.weighted / np.maximum(weights @ seen, 1e-9)
            found = decompose(signals.holding(root * centred), least, most_rank)
            white, left = found.white, found.left[:, : found.rank]
            rests = signals.masked(white - left @ (left.T @ white)) ** 2
            rests = np.minimum(rests * seen.mean() / (rests.mean() + 1e-300), CLIP**2)
            counts = np.maximum(seen.sum(axis=1), 1)
            ratios, errors = rests.sum(axis=1) / counts, rests[seen > 0].var() / counts
            if is_last or (uneven := ratios.var() - errors.mean()) < UNEVEN**2:
                break
            weights = weights / (ratios.mean() + (ratios - ratios.mean()) * uneven / (uneven + errors))
        # What was centred away is small, but would bend the rows once their weights are undone.
        right, level = found.left.T @ white, np.sqrt(found.noise * found.observed_share)
        moved = right @ (found.means / level) / np.maximum(dot_rows(right, right), 1e-300)
        left, filled = (found.left + moved) / root, (found.filled + found.means) / root
        return replace(found, left=left, rank=_worthwhile(found), filled=filled, row_weights=weights)

    def fit(self, rule: FactorRule, growing: Growing, spectrum: Spectrum) -> Factorisation:
        assert spectrum.row_weights is not None
        (prior, codes), sites, counts = rule.start(growing, spectrum, False), self.sites, self.counted > 0
        cells = replace(
            sites.cells, weights=sites.data.masked(np.outer(spectrum.row_weights, 1 / spectrum.noise))
        )
        dispersions = np.maximum(spectrum.noise - 1 / np.where(counts, self.counted, 1), LEAST_DISPERSION)
        noise = np.select([counts, self.measured], [dispersions, spectrum.noise], np.inf)
        observation = sites.observation.with_noise(np.minimum(noise, sites.observation.noise))
        emission = LinkedEmission.of(replace(sites, observation=observation, cells=cells))
        right = first_loadings(rule, codes, spectrum.filled)[0]
        return Factorisation.start(emission, prior, right, Posterior.known(codes), True).iterated(ITERATIONS)


def _worthwhile(spectrum: Spectrum) -> int:
    """How many components each add their share to the gain so far. No link is exactly right."""
    rows, columns = spectrum.filled.shape
    strengths = spectrum.values[: spectrum.rank] ** 2 / rows
    left = columns + np.r_[np.cumsum(strengths[::-1])[::-1], 0]
    gains = columns * np.log(left[:-1] / left[1:]) - float(noise_edge(rows, columns)) / rows
    return int(np.argmin(np.r_[gains > policy.FACTOR_SHARE * np.cumsum(gains), False]))
