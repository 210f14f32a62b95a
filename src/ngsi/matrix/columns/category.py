"""One of several unordered values. Its prepared columns are its stick-breaking indicators, each 0 or 1."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import Latent
from ngsi.matrix.columns.levelled import Levelled, random_cuts

SIMULATED_VALUES = 4


class CategoryType(Levelled):
    name, meaning = "category", "one of several unordered values"
    most_levels, has_dummies, is_item = 2, True, True

    def simulate(self, latent: Latent, rng: np.random.Generator) -> Array:
        places = np.searchsorted(random_cuts(SIMULATED_VALUES, rng), latent.scores)
        return rng.permutation(SIMULATED_VALUES)[places]


CATEGORY = CategoryType()
