"""What the types of a few listed values have in common: a latent value that is cut into levels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import ColumnType, Margins
from ngsi.matrix.columns.count import resemble_counts
from ngsi.matrix.columns.survey import Survey
from ngsi.matrix.observe.likelihood import Likelihood
from ngsi.matrix.observe.probit import Probit

if TYPE_CHECKING:
    from ngsi.matrix.columns.types import ColumnTypes

MOST_DECLARED_LEVELS = 50


class Levelled(ColumnType):
    is_discrete = True

    @property
    def family(self) -> str:
        return "probit"

    def limits(self, types: ColumnTypes, survey: Survey) -> Array:
        return types.levels[:, [0, -1]]

    def variants(self, margins: Margins) -> Array:
        """Two levels have a quicker way."""
        return np.asarray(margins.levels[:, 1] != margins.levels[:, -1])

    def likelihood(self, margins: Margins) -> Likelihood:
        levels = margins.levels if self.variants(margins).any() else margins.levels[:, :2].copy()
        return Probit.of(margins.values.T, levels)


def resemble_scales(survey: Survey) -> Array:
    shared = survey.shared_scale
    scales = survey.short & ~resemble_counts(survey) if shared is None else survey.short | shared
    return np.asarray(scales & (not survey.shares))


def random_cuts(levels: int, rng: np.random.Generator) -> Array:
    return np.asarray(ndtri(np.arange(1, levels) / levels) + rng.normal(0, 0.4))
