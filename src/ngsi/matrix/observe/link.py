"""From a signal that mixes in the cells' means to the latent values that their likelihoods take.

A blend of two samples has the mean of their counts, not of their logarithms. So here a signal ``t`` stands
for the *amount* ``usual + (t - origin) / stretch``, which is linear in the cell's mean. The latent value is a
logarithm, a root or a probit of that, which agrees with ``t`` to first order at the ``origin``. So one prior
suits the loadings of every column, as it does without a link.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import LOG_2PI, Array
from ngsi.matrix.observe.likelihood import Site
from ngsi.saved import Saved


class Linked(NamedTuple):
    mean: Array
    variance: Array
    """Of the latent values. With the mean, they keep the amount's own mean."""
    slope: Array
    """In the signal."""
    rising: Array
    falling: Array
    """The least precision of a site for each unit of its slope, upward and downward. Without it, Newton's
    step from near the edge of the amounts would land far beyond."""

    def stable(self, site: Site) -> Site:
        least = np.maximum(site.slope * self.rising, -site.slope * self.falling)
        return Site(site.slope, np.maximum(site.precision, least))


@dataclass(frozen=True)
class Link(Saved, saved_as="link"):
    """Each field has a line for each column."""

    origin: Array
    stretch: Array
    power: Array
    """That of the amount in the latent value: 0 for a logarithm, 1 for none, and -1 for a probit."""
    usual: Array
    """The amount at the origin: a fraction of the column's range under a probit, and otherwise 1."""
    softness: Array
    """What stands for an amount of 0. A signal may lie beyond the edge, where the amount tapers off."""
    zero: Array
    unit: Array
    """A discrete cell shows the amount ``(cell - zero) / unit``. A measured one has the unit 0."""

    def take(self, columns: Array) -> Self:
        return replace(self, **{name: values[columns] for name, values in vars(self).items()})

    def __call__(self, signal: Array, variance: Array | float = 0.0) -> Linked:
        signal, variance = np.broadcast_arrays(signal, variance)
        kinds = (self.power < 0, Link._probit), ((self.power >= 0) & (self.power < 1), Link._root)
        if link := next((link for own, link in kinds if own.all()), None):
            return link(self, signal, variance)
        found = np.array(np.broadcast_arrays(signal, variance, 1.0, 0.0, 0.0))
        for own, link in kinds:
            found[..., own] = np.broadcast_arrays(*link(self.take(own), signal[..., own], variance[..., own]))
        return Linked(*found)

    def _amounts(self, signal: Array, variance: Array) -> tuple[Array, Array]:
        return signal / self.stretch + (self.usual - self.origin / self.stretch), variance / self.stretch**2

    def _above_zero(self, amount: Array, variance: Array) -> tuple[Array, Array, Array]:
        """The tapered amount, the slope of its logarithm were it log-normal, and how far it has tapered."""
        square = amount * amount + 4 * self.softness**2
        root = np.sqrt(square)
        kept = (amount + root) / 2 + 1e-12
        return kept, 1 / np.sqrt(square + variance / 2), 1 - kept / root

    def _root(self, signal: Array, variance: Array) -> Linked:
        amount, spread = self._amounts(signal, variance)
        kept, slope, tapered = self._above_zero(amount, spread)
        logs = np.log(kept) - slope * slope * spread * ((1 - self.power) / 2)
        if self.power.any():
            growth = np.expm1(self.power * logs)
            logs, slope = np.where(self.power, growth / (self.power + 1e-300), logs), slope * (1 + growth)
        latent = self.origin + self.stretch * logs
        return Linked(latent, variance * slope * slope, slope, tapered / self.stretch, 1 / self.stretch)

    def _probit(self, signal: Array, variance: Array) -> Linked:
        amount, spread = self._amounts(signal, variance)
        (some, up, low), (rest, down, high) = (self._above_zero(x, spread) for x in (amount, 1 - amount))
        share, at_origin = some / (some + rest), ndtri(self.usual)
        score, width = ndtri(share), self.stretch * np.exp(-(at_origin**2 + LOG_2PI) / 2)
        steep = share * (1 - share) * (up + down) * np.exp((score * score + LOG_2PI) / 2)
        latent = self.origin + width * (score * np.sqrt(1 + steep * steep * spread) - at_origin)
        slope = steep * (width / self.stretch)
        return Linked(latent, variance * slope * slope, slope, low / width, high / width)

    def depths(self, cells: Array, seen: Array) -> Array:
        """Each row's total over the usual one, in the discrete columns under a logarithm."""
        own = self.unit * (self.power == 0)
        return np.asarray((np.where(seen, cells, 0) @ (own > 0) + 0.5) / (seen @ own + 0.5))

    def signals(self, cells: Array, shifts: Array) -> Array:
        """What each cell alone shows of its signal, where ``shifts`` add to its latent value."""
        logged, measured = self.power == 0, self.unit == 0
        amounts = (cells - self.zero) / np.where(measured, 1, self.unit)
        if measured.any():
            moved, power = (cells - self.origin) / self.stretch, np.where(self.power > 0, self.power, 1)
            undone = np.where(logged, np.exp(moved * logged), np.maximum(1 + power * moved, 0) ** (1 / power))
            amounts = np.where(measured, np.where(self.power == 1, 1 + moved, undone), amounts)
        amounts = amounts * np.exp(-shifts * logged / self.stretch)
        return np.asarray(self.origin + self.stretch * (amounts - self.usual) - shifts * ~logged)
