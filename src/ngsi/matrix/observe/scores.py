"""Cells as Gaussians would show them: each one's place in its own column's distribution."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.observe.likelihood import Likelihood
from ngsi.matrix.observe.observation import Observation

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


class Scores(NamedTuple):
    """Normal scores. A discrete or censored cell is only known to lie between two bounds. NaN is a gap."""

    low: Array
    high: Array
    middle: Array
    variance: Array
    """Between the bounds."""

    @classmethod
    def exact(cls, cells: Array) -> Scores:
        return cls(cells, cells, cells, 0 * cells)

    @classmethod
    def between(cls, low: Array, high: Array) -> Scores:
        below, width = ndtr(low), ndtr(high) - ndtr(low)
        inside = np.array([ndtri(below + width * (node + 1) / 2).clip(low, high) for node in _NODES])
        middle = np.average(inside, axis=0, weights=_WEIGHTS)
        return cls(low, high, middle, np.average((inside - middle) ** 2, axis=0, weights=_WEIGHTS))

    @classmethod
    def under(cls, margins: Observation, cells: Array, latent: Array) -> Scores:
        found = np.empty((len(cls._fields), *cells.shape))
        for own, kind in margins.groups:
            found[..., own] = cls._of_kind(kind, cells.take(own, axis=1), latent.take(own, axis=1))
        return cls(*found)

    @classmethod
    def _of_kind(cls, kind: Likelihood, cells: Array, latent: Array) -> Scores:
        if kind.has_constant_sites:
            return cls.exact(kind.quantiles(cells, latent, np.zeros(cells.shape)))
        codes, values = pd.factorize(cells.ravel(), use_na_sentinel=False)
        if 2 * len(values) < len(cells) and (latent == latent[0]).all():
            # Counts and ratings repeat a few values, which are scored once for each column.
            table = cls._of_kind(kind, *np.broadcast_arrays(values[:, None], latent[0]))
            places = codes.reshape(cells.shape) * cells.shape[1] + np.arange(cells.shape[1])
            return cls(*(part.take(places) for part in table))
        known, gaps = np.nan_to_num(cells), np.where(np.isnan(cells), np.nan, 0)
        ends = [kind.quantiles(known, latent, np.full(cells.shape, end)) + gaps for end in (0.0, 1.0)]
        return cls.between(np.minimum(*ends), np.maximum(*ends))

    def less(self, level: Array | float) -> Scores:
        return Scores(self.low - level, self.high - level, self.middle - level, self.variance)

    def calibration(self, mean: Array, std: Array) -> tuple[Array, Array]:
        """The factors on each column's predicted means and deviations under which its cells are likeliest.

        A discrete cell's middle varies less than its latent value, and trimming narrows every column.
        """
        low, high = self.low - 0.01 * std, self.high + 0.01 * std

        def chances(centre: Array, spread: Array) -> Array:
            return np.asarray(ndtr((high - centre) / spread) - ndtr((low - centre) / spread))

        known = 1 - np.minimum(np.nan_to_num(self.variance).mean(axis=0), 0.7)
        # The odd cells must not decide, so a wide density has a share, and each column's worst has no say.
        wide = 0.01 * chances(mean, 5 * std) + 1e-12
        choices = [
            (known**-power, np.full(len(known), widening))
            for power in ((0, 0.75, 1.5) if known.min() < 0.95 else (0,))
            for widening in 1.22 ** np.arange(-5 if power else -2, 4)
        ]
        logs = (np.nan_to_num(np.log(chances(a * mean, b * std) + wide)) for a, b in choices)
        fits = [own.sum(axis=0) - own.min(axis=0) for own in logs]
        stretch, widening = np.array(choices)[np.argmax(fits, axis=0), :, np.arange(len(known))].T
        return stretch, widening
