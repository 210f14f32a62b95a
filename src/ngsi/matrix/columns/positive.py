"""A skewed measurement, which is Gaussian as ``log(x)`` or as a root of ``x``."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.columns.base import GROWTH, Latent
from ngsi.matrix.columns.continuous import ContinuousType
from ngsi.matrix.columns.survey import FEWEST_VALUES, STRAYS, Survey
from ngsi.matrix.columns.types import ColumnTypes, warp

POWERS = (0.0, 0.25, 0.5)
JOINT_COLUMNS = 60
TRIMMED, MOST_TRIMMED = 0.025, 0.1
"""The share of a column that is left out at either end, so that one outlier asks for no logarithm; and the
most that this may take of the cells between its piles."""
STRAIGHTER = 0.03
"""What a warp must take off the misfit of a probability plot. A skew of about 0.8 gives this much."""
FOR_A_WARP, FOR_A_LOGARITHM = 0.01, 0.1
"""The nats that each cell must gain when the columns are taken together: from the warps that they ask for
alone, and from a logarithm for which its own column does not ask."""
DECADES = 100
CLEAR_OF_ZERO = 2.0
"""In standard deviations. A Gaussian that lies nearer to 0 would make many non-detects negative."""


class PositiveType(ContinuousType):
    name, meaning, is_curved = "positive", "a skewed measurement above 0", True

    @property
    def holds(self) -> str:
        return "only numbers above 0"

    def refuses(self, cells: Array) -> Array:
        return cells <= 0

    def fit(self, types: ColumnTypes, survey: Survey) -> None:
        """It takes over the measurements that a warp straightens, which shows only between their piles."""
        super().fit(types, survey)
        own, low, free = survey.statistics, survey.lowest, types.is_plain & survey.free
        if survey.shares and not types.has_log_link.any():
            types.power[free | types.are(self)] = 0
        else:
            enough = own.seen >= 2 * FEWEST_VALUES * (1 - survey.undetected)
            # Over a range that is narrow for its level any warp is a straight line, and only loses digits.
            wide = own.low < (1 - 1e-6) * survey.high
            _choose_powers(types, survey, free & (low >= 0) & enough & wide, types.are(self))
        types.assign(types.power != 1, self)
        # The least value above 0 falls ever lower as rows are added, and a quantile does not.
        small = survey.quantile(STRAYS, np.minimum((survey.ordered <= 0).sum(axis=0), own.seen - 1))
        logged = types.power == 0
        types.least[logged] = np.select([low > 0, small > 0], [low, small], survey.high)[logged] / 2
        types.censored[logged & (low == 0), 0] = 0

    def simulate(self, latent: Latent, rng: np.random.Generator) -> Array:
        return np.exp(GROWTH * latent.scores + rng.normal())


POSITIVE = PositiveType()


def _choose_powers(types: ColumnTypes, survey: Survey, free: Array, asked: Array) -> None:
    """The warp that best straightens a normal probability plot, if the columns together agree."""
    columns = np.flatnonzero(free | asked)
    if not len(columns):
        return
    own, ordered = survey.statistics, survey.ordered
    count = own.seen[columns]
    start = own.at_low[columns] * np.isfinite(types.censored[columns, 0]) / count
    end = 1 - own.at_high[columns] * np.isfinite(types.censored[columns, 1]) / count
    trimmed = np.minimum(TRIMMED, MOST_TRIMMED * (end - start))
    shares = np.linspace(start + TRIMMED * (end - start), end - trimmed, 60)
    points = ordered[np.minimum(shares * count, count - 1).astype(int), columns] / own.high[columns]
    points = np.maximum(points, np.min(points, axis=0, where=points > 0, initial=1) / 2)
    hidden = survey.undetected[columns]
    normal = ndtri(hidden + (1 - hidden) * shares)
    plain, *misfits = (_misfit(warp(points, power), normal) for power in (1.0, *POWERS))
    tolerance = 1 / (count * (end - start)).clip(1)
    # The logarithm is what people expect, so another power must be clearly better.
    handicapped = np.array(misfits) + np.array(POWERS, bool)[:, None] * (0.015 + 2 * tolerance)
    best, least = np.array(POWERS)[handicapped.argmin(axis=0)], handicapped.min(axis=0)
    alone = np.where(
        (plain - least > np.maximum(STRAIGHTER, 4 * tolerance)) & (least < 0.7 * plain), best, 1.0
    )
    exact = ~types.is_cut[columns] & (own.low[columns] > 0) & (hidden == 0)
    if exact.sum() >= 2 and ((alone[exact] != 1).any() or (misfits[0] - plain)[exact].sum() < 0):
        # No grouping skews a column this much, if a warp then makes it normal.
        beyond_doubt = (plain > 0.3) & (least < plain / 4)
        # Groups that lie decades apart make no straight plot on any scale.
        bent = (misfits[0] - plain > STRAIGHTER) & (points[-1] < DECADES * points[0])
        alone[exact] = _agreed(
            survey.sample[:, columns[exact]], alone[exact], beyond_doubt[exact], bent[exact]
        )
    slope = points.std(axis=0) / normal.std(axis=0)
    spills = points.mean(axis=0) < slope * (normal.mean(axis=0) + CLEAR_OF_ZERO)
    # Non-detects are filled from the lower tail, which even a mild skew changes.
    needed = asked[columns] | ((hidden > 0) & (spills | (least < plain)))
    types.power[columns] = np.where(needed & (alone == 1), best, alone)


def _agreed(sample: Array, alone: Array, beyond_doubt: Array, bent: Array) -> Array:
    """Each column's own power, unless they are better together without warps, or else with a logarithm for
    all that are not ``bent`` by one."""
    some = evenly(len(alone), min(JOINT_COLUMNS, len(sample) // 4))
    values = sample[:, some]
    values = np.clip(values, *np.nanquantile(values, [0.002, 0.998], axis=0)) / np.nanmedian(values, axis=0)
    choices = [alone, np.where(beyond_doubt, alone, 1), alone * bent]
    margins = FOR_A_WARP * np.array([1, 0, 1]) + [
        0,
        0,
        FOR_A_LOGARITHM * np.mean(((alone == 1) & ~bent)[some]),
    ]
    return choices[int(np.argmax([_joint_fit(values, powers[some]) for powers in choices] - margins))]


def _misfit(points: Array, normal: Array) -> Array:
    points, normal = points - points.mean(axis=0), normal - normal.mean(axis=0)
    lengths = (points**2).sum(axis=0) * (normal**2).sum(axis=0)
    return 1 - (points * normal).sum(axis=0) ** 2 / (lengths + 1e-300)


def _joint_fit(values: Array, powers: Array) -> float:
    """The log density of a cell under one Gaussian for the warped columns. Groups skew a column by itself,
    but not what the other columns leave of it."""
    warped = warp(values, powers)
    spread = np.nanstd(warped, axis=0) + 1e-12
    scores = np.nan_to_num((warped - np.nanmean(warped, axis=0)) / spread)
    slopes = (powers - 1) * np.nanmean(np.log(values), axis=0) + np.log(np.where(powers, powers, 1) / spread)
    volume = np.linalg.slogdet(scores.T @ scores / len(scores) + 1e-3 * np.eye(len(powers)))[1]
    return float(slopes.mean() - 0.5 * volume / len(powers))
