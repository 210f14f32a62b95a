"""Whether the density dips between two sets of points, along the line that best tells them apart."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ngsi.matrix.algebra.arrays import Array, dot_rows, outer_rows
from ngsi.matrix.algebra.cloud import Cloud
from ngsi.matrix.algebra.mixture import Mixture

BANDWIDTH = 0.4
"""In units of the two sets' own spread."""
STOPS = np.linspace(-0.15, 1.15, 27, dtype=np.float32)
"""Where the density is measured, from one set's median at 0 to the other's at 1."""


class Dips(NamedTuple):
    densities: Array
    """At the bottom of each, over that of the lower peak beside it: 1 if there is no dip."""
    errors: Array
    """How many standard errors deep each is."""


def dips(cloud: Cloud, firsts: Array, seconds: Array) -> Dips:
    """Between many pairs of sets at once. They are given as masks, (pairs, points)."""
    found = Dips(np.ones(len(firsts)), np.zeros(len(firsts)))
    if (some := np.minimum(firsts.sum(axis=1), seconds.sum(axis=1)) >= 2).any():
        pairs = _Pairs(firsts[some], seconds[some])
        found.densities[some], found.errors[some] = _dips(pairs, *_discriminants(cloud, pairs))
    return found


class _Pairs:
    """The members of all the sets, end to end: each pair's first set, and then its second."""

    def __init__(self, firsts: Array, seconds: Array) -> None:
        masks = np.stack([firsts, seconds], axis=1).reshape(2 * len(firsts), -1)
        self.sets, self.points = np.divmod(np.flatnonzero(masks), masks.shape[1])
        self.pairs, self.upper = self.sets >> 1, self.sets & 1
        self.sizes, self.shape = np.bincount(self.sets), firsts.shape
        self.starts = self.sizes.cumsum() - self.sizes

    def means(self, values: Array) -> Array:
        """Of each set, for values whose last axis is the members."""
        return np.asarray(np.add.reduceat(values, self.starts, axis=-1) / self.sizes)

    def medians(self, values: Array, of_pairs: bool = False) -> Array:
        groups, starts = (self.pairs, self.starts[::2]) if of_pairs else (self.sets, self.starts)
        ends = np.append(starts[1:], len(values))
        # One sort does for all, once each group is lifted clear of the one before.
        lift = 2 * float(np.ptp(values)) + 1
        ordered = np.sort(values + lift * groups)
        middles = ordered[(starts + ends) // 2] + ordered[(starts + ends - 1) // 2]
        return np.asarray(middles / 2 - lift * np.arange(len(starts)))


def _dips(pairs: _Pairs, places: Array, blurs: Array) -> tuple[Array, Array]:
    """The dip on each line. ``blurs`` are the variances of the places' rounding."""
    medians = pairs.medians(places)
    low, span = medians[::2], medians[1::2] - medians[::2]
    spread = 1.25 * pairs.means(np.abs(places - medians[pairs.sets])).reshape(-1, 2).mean(axis=1)
    # Half a step of smoothing leaves no dip between neighbouring levels of a rounded column.
    width = np.sqrt((BANDWIDTH * spread) ** 2 + 3 * blurs) + 0.02 * np.abs(span) + 1e-9
    steps = STOPS[:, None] * (span / width).astype(np.float32)[pairs.pairs]
    steps -= ((places - low[pairs.pairs]) / width[pairs.pairs]).astype(np.float32)
    steps *= -0.5 * steps
    np.exp(np.maximum(steps, -50, out=steps), out=steps)
    # Scaled to have the variance of Poisson counts.
    counts = np.sqrt(2) * np.add.reduceat(steps, pairs.starts[::2], axis=1)
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    errors = np.sqrt(2) * (np.sqrt(peaks) - np.sqrt(counts))
    deepest = errors.argmax(axis=0), np.arange(len(span))
    return np.where(span > 0, counts[deepest] / peaks[deepest], 1), errors[deepest] * (span > 0)


def _discriminants(cloud: Cloud, pairs: _Pairs) -> tuple[Array, Array]:
    """Each member's place on Fisher's line fitted without it, or any cut of a wide cloud would look deep."""
    size, members = cloud.points.shape[1], (pairs.pairs, pairs.points)
    within = cloud.points.T[:, pairs.points]
    within -= pairs.means(within).astype(within.dtype).repeat(pairs.sizes, axis=1)
    lengths = np.einsum("km,km->m", within, within)
    typical = np.maximum(pairs.medians(lengths, of_pairs=True), 0) + 1e-12
    own, weights = (
        2 / (1 + np.maximum(lengths / typical[pairs.pairs], 1)),
        np.zeros(pairs.shape, within.dtype),
    )
    weights[members] = own
    upper = np.zeros_like(weights)
    upper[members] = own * pairs.upper
    # A weighted ridge regression of the side on the points.
    total, share = weights.sum(axis=1, dtype=float), upper.sum(axis=1, dtype=float)
    centres, counts = weights @ cloud.points / total[:, None], pairs.sizes[::2] + pairs.sizes[1::2]
    scatters = cloud.second_moments(weights.T) - total[:, None, None] * outer_rows(centres)
    scatters += counts[:, None, None] * cloud.rounding
    inverses = np.linalg.inv(scatters + (0.01 * typical / size + 1e-9)[:, None, None] * np.eye(size))
    lines = dot_rows(inverses, (upper @ cloud.points - share[:, None] * centres)[:, None])
    pulls = dot_rows(inverses, centres[:, None])
    fitted = cloud.products(lines).T[members] + (share / total - dot_rows(lines, centres))[pairs.pairs]
    squares = (cloud.quadratics(inverses) + cloud.products(-2 * pulls)).T[members]
    leverage = np.minimum(own * (squares + (dot_rows(pulls, centres) + 1 / total)[pairs.pairs]), 0.99)
    return (fitted - leverage * pairs.upper) / (1 - leverage), dot_rows(lines @ cloud.rounding, lines)


def spanning_trees(mixture: Mixture) -> tuple[Array, Array, Array]:
    """Which components are neighbours, in each mixture of a batch whose components share a shape.

    The two ends of each edge, its Mahalanobis length, and each mixture's mean distance between components.
    """
    batch, each = mixture.batch, np.arange(len(mixture.batch))
    centres, used = batch.padded(mixture.centres), batch.padded(np.ones(len(mixture.centres), bool))
    products = centres @ (batch.sums(mixture.precisions) / batch.sizes[:, None, None]) @ centres.mT
    lengths = products.diagonal(axis1=1, axis2=2)
    apart = np.sqrt(np.abs(lengths[:, None] + lengths[:, :, None] - 2 * products)) * outer_rows(used)
    # Prim's algorithm, on all at once.
    nearest, sources, outside = apart[:, 0].copy(), np.zeros(used.shape, int), used.copy()
    outside[:, 0] = False
    for _ in range(used.shape[1] - 2):
        joined = np.where(outside, nearest, np.inf).argmin(axis=1)
        outside[each, joined] = False
        nearer = outside & (apart[each, joined] < nearest)
        sources, nearest = (
            np.where(nearer, joined[:, None], sources),
            np.where(nearer, apart[each, joined], nearest),
        )
    owners, ends = np.nonzero(used[:, 1:])
    edges = np.array([sources[owners, ends + 1], ends + 1]) + batch.starts[owners]
    return edges, nearest[owners, ends + 1], apart.sum(axis=(1, 2)) / (batch.sizes * (batch.sizes - 1))
