"""One of two values, whatever they are."""

from __future__ import annotations

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import Latent
from ngsi.matrix.columns.levelled import Levelled, random_cuts, resemble_scales
from ngsi.matrix.columns.ordinal import ORDINAL
from ngsi.matrix.columns.survey import Survey


class BinaryType(Levelled):
    name, meaning = "binary", "one of two values"
    most_levels, wider = 2, ORDINAL

    def detect(self, survey: Survey) -> Array:
        return np.asarray(resemble_scales(survey) & (survey.statistics.distinct == 2))

    def simulate(self, latent: Latent, rng: np.random.Generator) -> Array:
        return np.searchsorted(random_cuts(2, rng), latent.scores)


BINARY = BinaryType()
