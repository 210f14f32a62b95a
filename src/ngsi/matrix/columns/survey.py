"""What the values of each column show, from which its type is recognised."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array

MOST_LEVELS, MOST_SHARED_LEVELS = 11, 21
STRAYS = 0.01
"""The share of a column at either end whose values do not count as levels. More rows bring more of them."""
FEWEST_VALUES = 12
"""With fewer, a column's values say nothing of its type."""
DEEPEST = 1e-6
"""The least that a non-detect can be under a logarithm, as a share of its limit."""


class Statistics(NamedTuple):
    """What the sorted values of each column show."""

    seen: Array
    distinct: Array
    usual: Array
    """The distinct values, but for the strays."""
    low: Array
    high: Array
    at_low: Array
    at_high: Array
    whole: Array
    mean: Array
    variation: Array
    """The standard deviation over the mean."""
    skew: Array

    @classmethod
    def of(cls, ordered: Array) -> Statistics:
        count = (~np.isnan(ordered)).sum(axis=0)
        low, high = ordered[0], np.fmax.reduce(ordered)
        reach = np.maximum(np.abs(low), np.abs(high)).clip(1e-300)
        unit = np.nan_to_num(ordered / reach)
        mean = unit.sum(axis=0) / count.clip(1)
        centred = (unit - mean) * ~np.isnan(ordered)
        squares = centred * centred
        variance = squares.sum(axis=0) / count.clip(1) + 1e-300
        whole = ~(np.abs(ordered - np.rint(ordered)) > 0).any(axis=0) & (reach < 2**40)
        rises, places = np.diff(ordered, axis=0) > 0, np.arange(1, len(ordered))[:, None]
        return cls(
            count,
            1 + rises.sum(axis=0),
            1 + (rises & (places > STRAYS * count) & (places < (1 - STRAYS) * count)).sum(axis=0),
            low,
            high,
            (ordered == low).sum(axis=0),
            (ordered == high).sum(axis=0),
            whole,
            mean * reach,
            np.sqrt(variance) / np.maximum(mean, 1e-9),
            (squares * centred).sum(axis=0) / count.clip(1) / np.maximum(variance**1.5, 1e-300),
        )


@dataclass(frozen=True)
class Survey:
    """Each array has an entry, or a column, for each column of the table."""

    sample: Array
    """Some of the rows, with NaN for gaps."""
    ordered: Array
    """The sample with each column sorted."""
    statistics: Statistics
    """Of the sample."""
    low: Array
    high: Array
    """The ends of the whole column."""
    steps: Array
    """The spacing of its values where they lie on a grid, else 0."""
    free: Array
    """Whether its type is still open."""
    shares: bool
    """Whether the rows sum to a constant."""
    undetected: Array
    """Its share of non-detects, which are gaps here."""
    detection_limit: Array
    """The least of their limits, or infinity."""

    @cached_property
    def telling(self) -> Array:
        """The free columns whose values can show a type: enough of them, and none hidden by a limit."""
        return np.asarray(self.free & ~(self.undetected > 0) & (self.statistics.seen >= FEWEST_VALUES))

    @cached_property
    def lowest(self) -> Array:
        """Non-detects lie below the lowest value, and below 0 if their limit does."""
        limit = self.detection_limit
        return np.where(limit <= 0, -np.inf, np.minimum(self.low, limit * DEEPEST))

    @cached_property
    def floors(self) -> Array:
        return zero_floors(self.lowest, self.statistics.seen)

    def quantile(self, share: float, skipped: Array | int = 0) -> Array:
        """Of each column, but for some of its lowest cells."""
        places = skipped + share * (self.statistics.seen - skipped - 1)
        return np.asarray(self.ordered[places.astype(int), np.arange(len(places))])

    def in_steps(self, values: Array) -> Array:
        """A value for each column, free of its unit. NaN unless it is a whole number of steps from 0."""
        with np.errstate(all="ignore"):
            steps = values / self.steps
            return np.where(np.abs(steps - np.rint(steps)) < 1e-3, np.rint(steps), np.nan)

    @cached_property
    def natural(self) -> Array:
        """The telling columns of whole numbers of steps from 0 up."""
        return np.asarray(self.telling & (self.in_steps(self.statistics.low) >= 0))

    @cached_property
    def top_share(self) -> Array:
        return np.asarray(self.statistics.at_high / self.statistics.seen.clip(1))

    @cached_property
    def short(self) -> Array:
        """The telling columns that use a few values over and over."""
        own = self.statistics
        few = (own.distinct == 2) | ((own.usual <= MOST_LEVELS) & (self._points < 3 * MOST_LEVELS))
        return np.asarray(self.telling & self._tied & few)

    @cached_property
    def shared_scale(self) -> Array | None:
        """The columns of a scale that most of the table uses, if there is one.

        Counts thin out toward a top that differs by column. A scale has one top, which is well used.
        """
        own = self.statistics
        if not (graded := self.natural & (own.distinct > 2)).any():
            return None
        high = self.in_steps(own.high)
        tops, uses = np.unique(high[graded], return_counts=True)
        sharing = graded & (high == tops[uses.argmax()])
        if not (
            uses.max() >= max(3, 0.6 * graded.sum())
            and np.median(own.at_high[sharing]) >= 3
            and np.median(self.top_share[sharing]) > 0.012
        ):
            return None
        scale = self.natural & (high <= tops[uses.argmax()])
        return np.asarray(scale & self._tied & (self._points <= MOST_SHARED_LEVELS))

    @cached_property
    def _points(self) -> Array:
        """How many points of its grid a column spans."""
        own, steps = self.statistics, self.steps
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(steps > 0, (own.high - own.low) / np.where(steps, steps, 1) + 0.5, np.inf)

    @cached_property
    def _tied(self) -> Array:
        return np.asarray(self.statistics.seen >= 3 * self.statistics.distinct)


def zero_floors(lowest: Array, seen: Array) -> Array:
    """0 for a column that is never negative, unless it has too few values to tell; else -inf."""
    never_negative = ~(lowest < 0)
    return np.where(
        never_negative & (never_negative.all() | (seen >= policy.ENOUGH_TO_SHOW_A_FLOOR)), 0, -np.inf
    )
