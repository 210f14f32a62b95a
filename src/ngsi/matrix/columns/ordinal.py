"""A point on a short scale, such as a rating."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import Latent
from ngsi.matrix.columns.continuous import CONTINUOUS
from ngsi.matrix.columns.levelled import MOST_DECLARED_LEVELS, Levelled, random_cuts, resemble_scales
from ngsi.matrix.columns.survey import Survey

SIMULATED_LEVELS = 5


class OrdinalType(Levelled):
    name, meaning, is_item = "ordinal", "a point on a short scale", True
    most_levels, wider = MOST_DECLARED_LEVELS, CONTINUOUS

    def detect(self, survey: Survey) -> Array:
        return np.asarray(resemble_scales(survey) & (survey.statistics.distinct != 2))

    def simulate(self, latent: Latent, rng: np.random.Generator) -> Array:
        return 1 + np.searchsorted(random_cuts(SIMULATED_LEVELS, rng), latent.scores)


ORDINAL = OrdinalType()
