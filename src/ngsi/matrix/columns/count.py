"""A number of events, which is negative binomial."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import ColumnType, Latent, Margins
from ngsi.matrix.columns.survey import Survey
from ngsi.matrix.observe.counts import NegativeBinomial
from ngsi.matrix.observe.likelihood import Likelihood

if TYPE_CHECKING:
    from ngsi.matrix.columns.types import ColumnTypes

FEWEST_COUNTS = 6
"""So many count columns are needed to tell a row's depth from its structure."""


class CountType(ColumnType):
    name, meaning = "count", "a whole number from 0 up"
    is_discrete = is_curved = has_log_link = True

    @property
    def holds(self) -> str:
        return "only whole numbers from 0 up"

    def refuses(self, cells: Array) -> Array:
        return np.asarray((cells < 0) | (cells > np.floor(cells)))

    def detect(self, survey: Survey) -> Array:
        return np.asarray(resemble_counts(survey) & (survey.low >= 0))

    def limits(self, types: ColumnTypes, survey: Survey) -> Array:
        return np.column_stack([survey.floors, np.full(len(survey.floors), np.inf)])

    def likelihood(self, margins: Margins) -> Likelihood:
        return NegativeBinomial(np.full(margins.width, 0.5))

    def simulate(self, latent: Latent, rng: np.random.Generator) -> Array:
        log_rates = 0.8 * latent.scores + rng.normal(1.5, 0.7) + latent.depths
        return rng.poisson(np.exp(np.minimum(log_rates, 20)))


COUNT = CountType()


def resemble_counts(survey: Survey) -> Array:
    own, natural, short = survey.statistics, survey.natural, survey.short
    graded = natural & (own.distinct > 2)
    if not graded.any() or survey.shared_scale is not None:
        return np.zeros_like(graded)
    # Many cells on a lowest value other than 0 are the end of a scale, or a floor.
    starts_at_zero = (own.low == 0) | (~short & (own.at_low < np.maximum(0.1 * own.seen, 3)))
    spread_out = natural & starts_at_zero & (own.dispersion > 0.7)
    open_ended = spread_out & graded & (own.skew > 0.1) & ((survey.top_share < 0.025) | (own.at_high < 3))
    if (
        spread_out.sum() >= max(FEWEST_COUNTS, 0.8 * survey.telling.sum())
        and open_ended.sum() >= 0.25 * spread_out.sum()
        and np.median(own.skew[spread_out]) > 0.3
        # Ages and blood pressures are whole numbers too, but stay far from 0.
        and np.median((own.low / own.mean.clip(1e-9))[spread_out]) < 0.33
    ):
        return np.asarray(natural & ((own.low == 0) | ~short))
    near_zero = (own.low <= np.maximum(2, 0.1 * own.mean)) & ((own.mean < 50) | (own.low <= 2))
    return np.asarray(open_ended & (own.skew > 0.3) & near_zero)
