"""A number of events, which is negative binomial."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ngsi.matrix.algebra.arrays import Array
from ngsi.matrix.columns.base import GROWTH, ColumnType, Latent, Margins
from ngsi.matrix.columns.survey import Survey
from ngsi.matrix.observe.counts import NegativeBinomial
from ngsi.matrix.observe.likelihood import Likelihood

if TYPE_CHECKING:
    from ngsi.matrix.columns.types import ColumnTypes

SMALL, NEAR_ZERO, SKEWED = 12, 3, 0.3
"""The most for the median of a lone count's other values than 0, and for its 5% quantile; its least skew."""
FEWEST_ALIKE, MOST_COLUMNS = 6, 0.8
"""So many columns, and such a share of all, make a table of counts."""
WIDE = 30
"""So many skewed columns of whole numbers are counts even if none is small, as in deep sequencing."""
MISSED_TWOS = 8


class CountType(ColumnType):
    name, meaning = "count", "a whole number of steps from 0 up"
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

    def units(self, types: ColumnTypes, survey: Survey) -> Array:
        """The step of one that was recognised in its own steps."""
        return np.where(types.declared | _like_counts(survey).any(), 1, survey.steps)

    def likelihood(self, margins: Margins) -> Likelihood:
        return NegativeBinomial(np.full(margins.width, 0.5))

    def simulate(self, latent: Latent, rng: np.random.Generator) -> Array:
        log_rates = GROWTH * latent.scores + rng.normal(1.5, 0.7) + latent.depths
        return rng.poisson(np.exp(np.minimum(log_rates, 20)))


COUNT = CountType()


def resemble_counts(survey: Survey) -> Array:
    if survey.shared_scale is not None:
        return np.zeros_like(survey.free)
    if (alike := _like_counts(survey)).any():
        return alike
    small = _small_counts(survey)
    # Shares of one total are all counted or all measured.
    return np.asarray(small & (not survey.shares or small[survey.telling].all()))


def _small_counts(survey: Survey) -> Array:
    """Those that need no others to show it. They are measured in their own steps, so no unit matters.

    Large numbers are rounded measurements, and so are large amounts among zeros.
    """
    own = survey.statistics
    small = survey.in_steps(survey.quantile(0.5, _zeros(survey))) <= SMALL
    near_zero = survey.in_steps(survey.quantile(0.05)) <= NEAR_ZERO
    open_ended = _spread_out(survey, survey.steps) & _thins_out(survey)
    return np.asarray(survey.natural & open_ended & small & near_zero & (own.skew > SKEWED))


def _like_counts(survey: Survey) -> Array:
    """The columns of a table of counts, which bear each other out however large or rare each is."""
    own = survey.statistics
    # A Poisson count with so many ones would have shown twos.
    flags = (own.distinct == 2) & (own.at_high**2 > 2 * MISSED_TWOS * own.at_low)
    whole = survey.telling & own.whole & (own.low >= 0) & ~flags
    # Many values that share a divisor are whole only in this unit, as thousands are.
    is_scaled = (survey.steps > 1) & (own.distinct > SMALL)
    spread_out = whole & ~is_scaled & _spread_out(survey, 1)
    if (
        spread_out.sum() >= max(FEWEST_ALIKE, MOST_COLUMNS * survey.telling.sum())
        and _thins_out(survey)[spread_out].mean() >= 0.25
        and np.median(own.skew[spread_out]) > SKEWED
        # Blood pressures are whole numbers too, but stay far from 0; and prices are never small.
        and np.median(own.variation[spread_out]) > 1 / 3
        and (spread_out.sum() >= WIDE or np.median(survey.quantile(0.1, _zeros(survey))[spread_out]) <= SMALL)
    ):
        return np.asarray(whole & ((own.low == 0) | ~survey.short))
    return np.zeros_like(whole)


def _zeros(survey: Survey) -> Array:
    return np.asarray(survey.statistics.at_low * (survey.statistics.low == 0))


def _spread_out(survey: Survey, unit: Array | float) -> Array:
    """Nearly as much as a Poisson count. Many cells on a lowest value other than 0 end a scale instead."""
    own = survey.statistics
    starts_at_zero = (own.low == 0) | (~survey.short & (own.at_low < np.maximum(0.1 * own.seen, 3)))
    with np.errstate(over="ignore"):
        return np.asarray(starts_at_zero & (own.variation**2 * own.mean > 0.7 * unit))


def _thins_out(survey: Survey) -> Array:
    own = survey.statistics
    return np.asarray(
        (own.distinct > 2) & (own.skew > 0.1) & ((survey.top_share < 0.025) | (own.at_high < 3))
    )
