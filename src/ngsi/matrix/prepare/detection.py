"""Which type each column is, from its values. The answer holds for every candidate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ngsi.errors import InputError
from ngsi.matrix.algebra.arrays import Array, evenly
from ngsi.matrix.algebra.lazy import Dense, ends, part, row_blocks
from ngsi.matrix.prepare.screening import Places, column_blocks, columns_where, distinct_values, sample_rows
from ngsi.matrix.prepare.types import TYPES, ColumnTypes, warp, zero_floors

MOST_LEVELS, MOST_SHARED_LEVELS, MOST_DECLARED_LEVELS = 11, 21, 50
FEWEST_VALUES = 12
"""With fewer, a column's values say nothing of its type."""
FEWEST_COUNTS = 6
"""So many count columns are needed to tell a row's depth from its structure."""
POWERS = (0.0, 0.25, 0.5)
JOINT_COLUMNS = 60
DEEPEST = 1e-6
"""The least that a non-detect can be under a logarithm, as a share of its limit."""
CLEAR_OF_ZERO = 2.0
"""In standard deviations. A Gaussian that lies nearer to 0 would make many non-detects negative."""


class _Look(NamedTuple):
    """What the sorted values of each column show."""

    seen: Array
    distinct: Array
    low: Array
    high: Array
    at_low: Array
    at_high: Array
    whole: Array
    mean: Array
    dispersion: Array
    skew: Array

    @classmethod
    def of(cls, ordered: Array) -> _Look:
        count = (~np.isnan(ordered)).sum(axis=0)
        low, high = ordered[0], np.fmax.reduce(ordered)
        reach = np.maximum(np.abs(low), np.abs(high)).clip(1e-300)
        unit = np.nan_to_num(ordered / reach)
        mean = unit.sum(axis=0) / count.clip(1)
        centred = (unit - mean) * ~np.isnan(ordered)
        squares = centred * centred
        variance = squares.sum(axis=0) / count.clip(1) + 1e-300
        whole = ~(np.abs(ordered - np.rint(ordered)) > 0).any(axis=0) & (reach < 2**40)
        return cls(
            count,
            1 + (np.diff(ordered, axis=0) > 0).sum(axis=0),
            low,
            high,
            (ordered == low).sum(axis=0),
            (ordered == high).sum(axis=0),
            whole,
            mean * reach,
            variance / np.maximum(mean, 1e-9) * np.minimum(reach, 2**40),
            (squares * centred).sum(axis=0) / count.clip(1) / np.maximum(variance**1.5, 1e-300),
        )


def find_types(
    values: Dense, steps: Array, declared: Array, sticks: Array, shares: bool, undetected: Array, limit: Array
) -> ColumnTypes:
    """``declared`` holds an index into ``TYPES``, or -1. ``sticks`` marks the columns of categories.

    ``undetected`` is each column's share of non-detects, which are gaps here, and ``limit`` its least.
    """
    low, high = ends(values)
    sample = sample_rows(values)
    # A computed spread or difference can come out a rounding error below 0.
    rounded = (low < 0) & ((sample > -1e6 * low.clip(-1e300)).mean(axis=0) > 0.25)
    if rounded.any():
        low = np.where(rounded, 0, low)
        sample = np.maximum(sample, low)
    ordered = np.sort(sample, axis=0)
    looks = [_Look.of(ordered[:, block]) for block in column_blocks(values.shape[1])]
    look, types = (
        _Look(*map(np.concatenate, zip(*looks, strict=True))),
        ColumnTypes.continuous(values.shape[1]),
    )
    free, limited = (declared < 0) & ~sticks, undetected > 0
    counts, scales = _discrete(look, steps, free & ~limited & (look.seen >= FEWEST_VALUES))
    types.assign(scales & (not shares), "ordinal")
    types.assign(scales & (look.distinct == 2) & (not shares), "binary")
    types.assign(counts & (low >= 0), "count")
    types.declared = declared >= 0
    types.kinds[types.declared] = declared[types.declared]
    types.assign(sticks, "category")

    measured = types.are("continuous") & free
    for column in np.flatnonzero(
        (measured | types.are("positive")) & (np.maximum(look.at_low, look.at_high) > 4)
    ):
        types.censored[column] = _piles(ordered[: look.seen[column], column], low[column], high[column])
    # Non-detects lie below the lowest value, unless that is 0, and below 0 if their limit does.
    types.censored[limited & (low != 0), 0] = -np.inf
    low = np.where(limit <= 0, -np.inf, np.minimum(low, limit * DEEPEST))
    if shares and not types.are("count").any():
        types.assign(measured, "positive")
        types.power[types.are("positive")] = 0
    else:
        enough = look.seen >= 2 * FEWEST_VALUES * (1 - undetected)
        # Over a range that is narrow for its level any warp is a straight line, and would only lose digits.
        wide = look.low < (1 - 1e-6) * high
        _choose_powers(types, sample, ordered, look, measured & (low >= 0) & enough & wide, undetected)
    logged, from_zero = types.power == 0, (types.power == 0) & (low <= 0)
    types.least[logged] = low[logged] / 2
    if from_zero.any():
        types.least[from_zero] = _least_positive(part(values, columns=from_zero)) / 2
    types.censored[logged & (low == 0), 0] = 0
    _set_levels(types, values)
    held = ~(types.declared & types.are("continuous"))
    types.limits[held] = _limits(types, look, low, high)[held]
    return types


def _least_positive(values: Dense) -> Array:
    blocks = (values[block] for block in row_blocks(values))
    return np.min([np.min(cells, axis=0, where=cells > 0, initial=np.inf) for cells in blocks], axis=0)


def _discrete(look: _Look, steps: Array, free: Array) -> tuple[Array, Array]:
    """Which columns are counts, and which are short scales."""
    with np.errstate(over="ignore", invalid="ignore"):
        points = np.where(steps > 0, (look.high - look.low) / np.where(steps, steps, 1) + 0.5, np.inf)
    tied = look.seen >= 3 * look.distinct
    short = (
        free
        & tied
        & (
            (look.distinct == 2)
            | (points <= MOST_LEVELS)
            | (look.whole & (look.distinct <= 7) & (points < 3 * MOST_LEVELS))
        )
    )
    natural = free & look.whole & (look.low >= 0)
    graded = natural & (look.distinct > 2)
    if not graded.any():
        return graded, short
    # Counts thin out toward a top that differs by column. A scale has one top, which is well used.
    tops, uses = np.unique(look.high[graded], return_counts=True)
    sharing = graded & (look.high == tops[uses.argmax()])
    top_share = look.at_high / look.seen.clip(1)
    if (
        uses.max() >= max(3, 0.6 * graded.sum())
        and np.median(look.at_high[sharing]) >= 3
        and np.median(top_share[sharing]) > 0.012
    ):
        scale = natural & (look.high <= tops[uses.argmax()])
        return np.zeros_like(free), short | (scale & tied & (points <= MOST_SHARED_LEVELS))
    # Many cells on a lowest value other than 0 are the end of a scale, or a floor.
    starts_at_zero = (look.low == 0) | (~short & (look.at_low < np.maximum(0.1 * look.seen, 3)))
    spread_out = natural & starts_at_zero & (look.dispersion > 0.7)
    open_ended = spread_out & graded & (look.skew > 0.1) & ((top_share < 0.025) | (look.at_high < 3))
    enough = max(FEWEST_COUNTS, 0.8 * free.sum())
    if (
        spread_out.sum() >= enough
        and open_ended.sum() >= 0.25 * spread_out.sum()
        and np.median(look.skew[spread_out]) > 0.3
        # Ages and blood pressures are whole numbers too, but stay far from 0.
        and np.median((look.low / look.mean.clip(1e-9))[spread_out]) < 0.33
    ):
        counts = natural & ((look.low == 0) | ~short)
    else:
        counts = (
            open_ended
            & (look.skew > 0.3)
            & (look.low <= np.maximum(2, 0.1 * look.mean))
            & ((look.mean < 50) | (look.low <= 2))
        )
    return counts, short & ~counts


def _piles(ordered: Array, low: float, high: float) -> list[float]:
    """A floor and a ceiling, where far more cells sit on an end than on the values next to it."""
    values, counts = np.unique(ordered, return_counts=True)
    found = [-np.inf, np.inf]
    for side, (end, own, at) in enumerate(((low, counts, values[0]), (high, counts[::-1], values[-1]))):
        usual = own[1:6].mean() if len(own) > 4 else np.inf
        if at == end and own[0] >= max(5, 0.015 * len(ordered), 2 * usual + 3 * np.sqrt(usual)):
            found[side] = end
    return found


def _choose_powers(
    types: ColumnTypes, sample: Array, ordered: Array, look: _Look, free: Array, undetected: Array
) -> None:
    """The warp that best straightens a normal probability plot, if the columns together agree."""
    asked = types.are("positive")
    columns = np.flatnonzero(free | asked)
    if not len(columns):
        return
    count = look.seen[columns]
    start = look.at_low[columns] * np.isfinite(types.censored[columns, 0]) / count
    end = 1 - look.at_high[columns] * np.isfinite(types.censored[columns, 1]) / count
    # Quantiles short of the very ends, so that one wild cell asks for no logarithm.
    shares = start + (end - start) * np.linspace(0.015, 0.985, 60)[:, None]
    points = ordered[np.minimum(shares * count, count - 1).astype(int), columns] / look.high[columns]
    points = np.maximum(points, np.min(points, axis=0, where=points > 0, initial=1) / 2)
    hidden = undetected[columns]
    normal = ndtri(hidden + (1 - hidden) * shares)
    plain, *misfits = (_misfit(warp(points, power), normal) for power in (1.0, *POWERS))
    luck = 1 / (count * (end - start)).clip(1)
    # The logarithm is what people expect, so another power must be clearly better.
    handicapped = np.array(misfits) + np.array(POWERS, bool)[:, None] * (0.015 + 2 * luck)
    best, least = np.array(POWERS)[handicapped.argmin(axis=0)], handicapped.min(axis=0)
    alone = np.where((plain - least > 0.012 + 3 * luck) & (least < 0.7 * plain), best, 1.0)
    # No grouping skews a column this much, if a warp then makes it normal.
    beyond_doubt = (plain > 0.3) & (least < plain / 4)
    exact = ~types.is_cut[columns] & (look.low[columns] > 0) & ~beyond_doubt & (hidden == 0)
    if exact.sum() >= 2 and (alone[exact] != 1).any():
        choices = [np.ones(exact.sum()), alone[exact], np.zeros(exact.sum())]
        fits = [_joint_fit(sample[:, columns[exact]], powers) for powers in choices]
        alone[exact] = choices[int(np.argmax(np.array(fits) + [0.01, 0, 0.003]))]
    slope = points.std(axis=0) / normal.std(axis=0)
    spills = points.mean(axis=0) < slope * (normal.mean(axis=0) + CLEAR_OF_ZERO)
    # Non-detects are filled from the lower tail, which even a mild skew changes.
    needed = asked[columns] | ((hidden > 0) & (spills | (least < plain)))
    types.power[columns] = np.where(needed & (alone == 1), best, alone)
    types.assign(types.power != 1, "positive")


def _misfit(points: Array, normal: Array) -> Array:
    points, normal = points - points.mean(axis=0), normal - normal.mean(axis=0)
    lengths = (points**2).sum(axis=0) * (normal**2).sum(axis=0)
    return 1 - (points * normal).sum(axis=0) ** 2 / (lengths + 1e-300)


def _joint_fit(sample: Array, powers: Array) -> float:
    """The log density of a cell under one Gaussian for the warped columns. Groups skew a column by itself,
    but not what the other columns leave of it."""
    some = evenly(len(powers), min(JOINT_COLUMNS, len(sample) // 4))
    values, powers = sample[:, some], powers[some]
    values = np.clip(values, *np.nanquantile(values, [0.002, 0.998], axis=0)) / np.nanmedian(values, axis=0)
    warped = warp(values, powers)
    spread = np.nanstd(warped, axis=0) + 1e-12
    scores = np.nan_to_num((warped - np.nanmean(warped, axis=0)) / spread)
    slopes = (powers - 1) * np.nanmean(np.log(values), axis=0) + np.log(np.where(powers, powers, 1) / spread)
    volume = np.linalg.slogdet(scores.T @ scores / len(scores) + 1e-3 * np.eye(len(some)))[1]
    return float(slopes.mean() - 0.5 * volume / len(some))


def _set_levels(types: ColumnTypes, values: Dense) -> None:
    found = {int(column): np.array([0.0, 1.0]) for column in np.flatnonzero(types.are("category"))}
    scales = np.flatnonzero(types.are("binary", "ordinal"))
    for column, levels in zip(scales.tolist(), _levels(values, scales), strict=True):
        found[column] = levels
        if len(found[column]) > MOST_DECLARED_LEVELS:  # the sample missed most of its values
            types.assign(column, "continuous")
            del found[column]
        elif len(found[column]) > 2:
            types.assign(column, "ordinal")
    types.levels = np.zeros((len(types.kinds), max(map(len, found.values()), default=2)))
    for column, levels in found.items():
        types.levels[column] = np.pad(levels, (0, types.levels.shape[1] - len(levels)), "edge")


def _levels(values: Dense, columns: Array) -> list[Array]:
    """As far as it takes to show that a column has too many."""
    return distinct_values(part(values, columns=columns), MOST_DECLARED_LEVELS + 1) if len(columns) else []


def _limits(types: ColumnTypes, look: _Look, low: Array, high: Array) -> Array:
    floor = zero_floors(low, look.seen)
    # Marks and percentages end at a round number, whether or not many cells reach it.
    ceiling = np.where((floor == 0) & np.isin(high, (1, 10, 20, 100)) & ~types.are("count"), high, np.inf)
    limits = np.where(np.isfinite(types.censored), types.censored, np.column_stack([floor, ceiling]))
    return np.where(types.are("binary", "ordinal", "category")[:, None], types.levels[:, [0, -1]], limits)


def check_declared(values: Dense, declared: Array, places: Places, levels: Array | None = None) -> None:
    """Refuse a value that its column's declared type cannot hold. ``levels`` are those of an earlier fit."""
    for column in np.flatnonzero(declared > 0) if levels is not None else _contradicting(values, declared):
        cells, kind = values[:, column], TYPES[declared[column]]
        seen = ~np.isnan(cells)
        if kind in ("positive", "count"):
            wrong = (cells <= 0) if kind == "positive" else (cells < 0) | (seen & (cells != np.rint(cells)))
            reason = (
                "holds only numbers above 0" if kind == "positive" else "holds only whole numbers from 0 up"
            )
        else:
            distinct, uses = np.unique(cells[seen], return_counts=True)
            most = 2 if kind == "binary" else MOST_DECLARED_LEVELS
            allowed = distinct[np.argsort(-uses, kind="stable")[:most]] if levels is None else levels[column]
            wrong = seen & ~np.isin(cells, allowed)
            reason = (
                f"holds at most {most} different values"
                if levels is None
                else "holds only the values that it was fitted to"
            )
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"The value {cells[row]:.15g} at {places.cell(row, int(column))} contradicts the "
                "declared type: "
                f"a column of type {kind} {reason}. If it stands for a gap, name it with the missing option."
            )


def _contradicting(values: Dense, declared: Array) -> Array:
    """The columns that hold a wrong value. All are looked at together, as each look is a pass."""
    positive, count, binary = (declared == TYPES.index(kind) for kind in ("positive", "count", "binary"))
    wrong = np.zeros(len(declared), bool)
    if positive.any() or count.any():
        low = ends(values)[0]
        wrong = (positive & (low <= 0)) | (count & (low < 0))
    if count.any():
        wrong[count] |= columns_where(part(values, columns=count), lambda cells: cells > np.floor(cells))
    scales = np.flatnonzero((declared > 0) & ~positive & ~count)
    sizes = np.array([len(levels) for levels in _levels(values, scales)])
    wrong[scales] = sizes > np.where(binary[scales], 2, MOST_DECLARED_LEVELS)
    return np.flatnonzero(wrong)
