"""How many factors are main ones."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.outcome import Diagnostics

ABOVE_SHUFFLED = 1.65
"""Standard deviations by which an eigenvalue must pass those of shuffled columns: their 95% quantile."""

CLIFF, MAIN_SHARE = 1.8, 0.03
"""An eigenvalue below that line is still a main one if it is this many times the next, which those of noise
and of weak factors never are, and holds this share of the variance so far."""


def main_count(table: Diagnostics) -> int:
    """Horn's parallel analysis: how many leading eigenvalues lie above those of shuffled columns.

    Where a few strong factors take nearly all the variance, even a plain one lies below that line. So the
    count goes on to a cliff: an eigenvalue well above all that follow, and large beside those before.
    """
    real = np.array(table["eigenvalues"])
    line = table["shuffled_eigenvalues"] + ABOVE_SHUFFLED * np.array(table["shuffled_eigenvalue_stds"]) + 1e-9
    count = int(np.argmin([*(real > line), False]))
    # The eigenvalues past a cliff must be enough to show a level.
    later = np.arange(count, len(real) // 2 if count else 0)
    cliffs = later[
        (real[later] > CLIFF * real[later + 1]) & (real[later] > MAIN_SHARE * np.cumsum(real)[later])
    ]
    return int(cliffs[-1]) + 1 if len(cliffs) else count
