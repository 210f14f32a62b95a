"""Held-out scores, and the paired test that compares two structures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ngsi.matrix import policy
from ngsi.matrix.algebra.arrays import Array


@dataclass(frozen=True)
class FoldScore:
    """The log density of each row and each column that one fold held out."""

    rows: Array
    columns: Array

    def hedged(self, fallback: FoldScore) -> FoldScore:
        """The density mixed with a little of a plainer one, which caps what a single row can cost."""
        own, other = np.log1p(-policy.HEDGE), np.log(policy.HEDGE)
        return FoldScore(
            np.logaddexp(self.rows + own, fallback.rows + other),
            np.logaddexp(self.columns + own, fallback.columns + other),
        )


@dataclass(frozen=True)
class Gain:
    value: float
    stderr: float
    units: int

    def exceeds(self, errors: float) -> bool:
        """Whether the gain is this many standard errors above the smallest that counts."""
        # The first terms of Student's quantile: few units need a larger margin.
        margin = errors + (errors**3 + errors) / (4 * max(self.units - 1, 1))
        return self.value > max(policy.SMALLEST_GAIN, margin * self.stderr)


def mean_score(scores: Sequence[FoldScore]) -> float:
    return float(np.concatenate([axis for fold in scores for axis in (fold.rows, fold.columns)]).mean())


def placed(scores: Sequence[FoldScore], reference: Sequence[FoldScore], folds: int) -> float:
    """The reference's mean on its first ``folds``, plus the lead over it on all that both have.

    Folds differ in difficulty, so means over different ones could not be compared.
    """
    both = min(len(scores), len(reference))
    return mean_score(reference[:folds]) + mean_score(scores[:both]) - mean_score(reference[:both])


def gain(first: Sequence[FoldScore], second: Sequence[FoldScore]) -> Gain:
    """How far the first is ahead of the second, on the folds that both have.

    Each axis is clipped alone: rows and columns differ in scale, and clipping them as one pool would bias
    the mean. The clip is symmetric about 0, so swapping the arguments only changes the sign.
    """
    pairs = list(zip(first, second, strict=False))
    total, variance, units = 0.0, 0.0, 0
    for differences in (
        np.concatenate([a.rows - b.rows for a, b in pairs]),
        np.concatenate([a.columns - b.columns for a, b in pairs]),
    ):
        count = len(differences)
        if count:
            limit = np.sort(np.abs(differences))[count - 1 - int(policy.CLIPPED_SHARE * count)]
            clipped = np.clip(differences, -limit, limit)
            total += clipped.sum()
            variance += count * (clipped.var() * count / (count - 1) if count > 1 else clipped[0] ** 2)
            units += count
    return Gain(float(total / units), float(np.sqrt(variance) / units), units)
